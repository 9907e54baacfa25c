"""What a detector gets used to, what it never does, and how it keeps time."""

import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from pumps import alarms, only, readings, taught

from online_lvq import LVQDetector

DAY = 86400


def watch(values, step, detector=None):
    """One channel at a steady pace, or at these times."""
    detector, times = detector or LVQDetector(), step if np.ndim(step) else step * np.arange(len(values))
    rows = ({"x": value} for value in np.asarray(values, float).tolist())
    return np.array([*map(detector.observe_one, rows, np.asarray(times, float).tolist())]) > 1


def noise(n, seed=0):
    return np.random.default_rng(seed).normal(size=n)


def fridge(minutes, seed=0):
    random = np.random.default_rng(seed)
    lengths = np.c_[random.integers(25, 36, minutes // 30), random.integers(14, 21, minutes // 30)].ravel()
    return np.repeat(np.arange(len(lengths)) % 2, lengths)[:minutes] * (85 + 2 * noise(minutes, seed))


def test_a_fault_alarms_on_two_visits_and_is_then_expected():
    detector = taught()
    visits = [alarms(detector, readings(60, i, only("flow", -20)) + readings(200, 9 + i)) for i in range(4)]
    assert [visit[:60].sum() for visit in visits] == [60, 60, 0, 0]
    assert alarms(detector, readings(60, 5, only("flow", -60))).all()


def test_the_larger_a_lasting_change_the_longer_it_alarms():
    small, large = (alarms(taught(), readings(8000, shift=only("flow", size))) for size in (3, 30))
    assert small[20:900].all() and not small[1200:].any() and large.all()


def test_a_setting_that_changes_for_good_is_normal_after_a_day():
    found = watch([0.0] * 500 + [1.0] * 1500, 600)
    assert found[500:640].all() and not found[660:].any()
    assert not watch([100.0] * 700 + [98.0] * 700 + [97.0] * 700, 300).any()


@pytest.mark.parametrize("step", [20, 300, 1800])
def test_a_daily_job_is_quiet_from_its_third_day_at_any_pace_and_a_higher_peak_is_not(step):
    t = np.arange(0, 12 * DAY, step)
    is_job, is_fault = abs(t % DAY - 6 * 3600) < 1800, abs(t - 11.5 * DAY) < 3600
    found = watch(10 + noise(len(t)) + 40 * is_job + 120 * is_fault, t)
    assert found[is_fault].all() and found[(t > 3 * DAY) & (t < 11 * DAY)].mean() < 0.001


@pytest.mark.parametrize("step", [120, 1800])
def test_it_forgets_by_the_day_and_not_by_the_reading(step):
    def highest_after(days):
        values, detector = noise(days * DAY // step), LVQDetector()
        values[50:53] = 25.0
        watch(values, step, detector)
        return detector._lvq_engine.state.records[1, 0]

    assert highest_after(4) > 21 and 8 < highest_after(32) < 15 and highest_after(120) < 5


@pytest.mark.parametrize("stuck_at", [0.0, 85.0])
def test_a_fridge_that_never_starts_or_never_stops(stuck_at):
    found = watch(np.r_[fridge(6000), stuck_at * (1 + noise(400) / 40)], 60)
    assert not found[1500:6000].any() and found[6000:].any()


@pytest.mark.parametrize("stuck_at", [0.0, 1.0])
def test_a_switch_that_stays_in_one_position(stuck_at):
    found = watch(np.r_[fridge(6000) > 0, np.full(600, stuck_at)], 60)
    assert not found[1500:6000].any() and found[6000:].any()


def test_readings_count_by_their_time():
    """It reports every minute while it runs, and once when it stops."""
    watts = fridge(9000)
    kept = np.flatnonzero((watts > 0) | (np.diff(watts, prepend=1) < 0))
    detector = LVQDetector()
    assert not watch(watts[kept], 60 * kept, detector)[500:].any()
    slowest = detector._lvq_engine.state.means[1, -4]
    assert watts[kept].mean() > 75 and slowest == pytest.approx(watts.mean(), rel=0.15)


def test_a_working_day_spent_at_the_night_level():
    t = np.arange(0, 17 * DAY, 300)
    is_work, is_missed = abs(t % DAY - 13 * 3600) < 4 * 3600, t // DAY == 14
    values = 20 + 3 * noise(len(t)) + 60 * (is_work & ~is_missed)
    found = watch(values, t)
    assert found[is_work & is_missed].mean() > 0.9 and found[(t > 3 * DAY) & ~is_missed].mean() < 0.002


def test_a_swing_that_halts_at_its_middle():
    i = np.arange(3000)
    found = watch(noise(3000) + 20 * np.sin(i / 16) * (abs(i - 2200) > 200), 1)
    assert found[2000:2400].sum() > 100 and not found[:2000].any() and not found[2430:].any()


def test_a_sensor_that_reads_zero_each_night():
    t = np.arange(7 * 3600, 8 * DAY, 120)
    sun = np.sin((t % DAY / 3600 - 6) / 12 * np.pi).clip(0) * 4000 * (1 + 0.03 * noise(len(t)))
    assert not watch(sun.round(), t)[t > 4 * DAY].any()


@pytest.mark.parametrize("side", [-1, 1])
def test_a_glitch_that_keeps_coming_is_excused_and_hides_nothing(side):
    detector, glitch = taught(), [readings(1)[0] | {"flow": 65535.0}] * 3
    visits = [alarms(detector, glitch + readings(200, i)) for i in range(10)]
    assert [visit.any() for visit in visits] == [True] * 2 + [False] * 8
    assert alarms(detector, readings(60, 2, only("flow", 10 * side)))[2:].all()


def test_features_that_are_each_normal_but_do_not_go_together():
    both = 20 * (only("flow", 1) + only("amps", 1))
    detector = taught([x for i in range(20) for x in readings(50, i, both * (i % 2))])
    assert not alarms(detector, readings(50, 1) + readings(50, 2, both)).any()
    odd = readings(100, 3, only("flow", 20))
    assert alarms(detector, odd)[3:].all() and "goes with the other" in detector.explain_one(odd[0]).sentence


def test_an_outage_and_a_wild_time_are_harmless():
    t = 60.0 * np.arange(6000) + 30 * DAY * (np.arange(6000) > 3000)
    t[[4000, 5000]] = 0, 1e12
    assert not watch(fridge(6000), t)[1500:].any()


def test_a_time_is_seconds_or_a_datetime():
    start, rows = datetime(2025, 2, 3, tzinfo=UTC), readings(900) + readings(9, 1, 9)
    dates = [start + timedelta(minutes=10 * i) for i in range(len(rows))]
    forms = dates, [d.replace(tzinfo=None) for d in dates], [d.timestamp() for d in dates]
    first, *others = ([*map(LVQDetector().observe_one, rows, times)] for times in forms)
    assert others == [first, first] and first != [*map(LVQDetector().observe_one, rows)]


@pytest.mark.parametrize("t", [math.nan, math.inf, "noon", [1]])
def test_a_bad_time_is_refused_and_changes_nothing(t):
    detector = taught()
    before = detector.to_bytes()
    with pytest.raises((TypeError, ValueError), match="a time"):
        detector.observe_one(readings(1)[0], t)
    assert detector.to_bytes() == before


def test_a_first_time_that_was_never_set_does_not_set_the_pace():
    t = 1.7e9 + 60.0 * np.arange(1000)
    t[0] = 0
    assert watch(noise(1000) + 2.5 * (np.arange(1000) > 900), t)[940:].all()


@pytest.mark.parametrize(
    ("days_between", "days_away", "alarms"), [(1, 2, False), (1, 12, True), (7, 12, False)]
)
def test_an_alarm_that_came_twice_and_then_stayed_away_is_no_habit(days_between, days_away, alarms):
    detector, noise, steps = LVQDetector(), np.random.default_rng(0).normal, iter(range(10_000))

    def run(n, flow):
        return [detector.observe_one({"flow": noise(flow, 0.5)}, 600 * next(steps)) > 1 for _ in range(n)]

    for days in (5, days_between, days_away):
        run(144 * days, 32)
        last = run(12, 25)
    assert last[0] == alarms


def test_a_machine_that_mostly_draws_nothing_is_soon_known_and_no_alarm_outlasts_its_run():
    random, watts = np.random.default_rng(0), np.zeros(20 * 300)
    for start in np.arange(20) * 300 + random.integers(120, 220, 20):
        watts[start : start + 20] = random.uniform(50, 2000, 20)
    detector = LVQDetector()
    alarmed = np.flatnonzero(
        [detector.observe_one({"power": w}, 300 * i) > 1 for i, w in enumerate(watts.tolist())]
    )
    assert 20 <= len(alarmed) <= 80 and alarmed.max() < 4 * 300
