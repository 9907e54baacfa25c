"""Machines that fall silent, and what a person can do: acknowledge, mute and remove."""

import pickle
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from helpers import machine
from plants import at, play, readings, signal, watched

from online_lvq import Event, Fleet, GLVQClassifier
from online_lvq.fleet._host import Host, Reading

HOUR, DAY = 3600, 86_400


def live(fleet, clock, rows, pace=60, keys=("pump",)):
    for x in rows:
        clock.now += pace
        for key in keys:
            fleet.predict_one(key, x)
        fleet.commit()


def date(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def is_silent_after(fleet, clock, seconds, key="pump"):
    clock.now += seconds
    return fleet.conditions(key)[0].silent


@pytest.mark.parametrize(("pace", "patience"), [(1, 60), (60, 300), (600, 3000), (DAY, 5 * DAY)])
def test_a_machine_is_silent_by_its_own_pace(clock, pace, patience):
    live(fleet := watched(), clock, readings(80), pace)
    assert not is_silent_after(fleet, clock, patience - 1)
    assert is_silent_after(fleet, clock, 2)


def test_one_long_absence_barely_slows_the_pace(clock):
    live(fleet := watched(), clock, readings(80))
    live(fleet, clock, readings(1), pace=DAY)
    assert is_silent_after(fleet, clock, 600)


def test_the_pause_after_a_mute_is_no_usual_one(clock):
    live(fleet := watched(), clock, readings(80))
    fleet.mute("pump", date(clock.now + HOUR))
    live(fleet, clock, readings(1), pace=HOUR + 290)
    assert is_silent_after(fleet, clock, 301)


def test_silence_ends_an_alarm_and_a_reading_ends_the_silence(clock, path):
    heard = []
    with watched(path=path, on_event=heard.append) as fleet:
        live(fleet, clock, readings(300) + readings(20, "leak"))
        last, clock.now = clock.now, clock.now + HOUR
        fleet.commit()
        assert [(e.kind, e.ongoing) for e in heard] == [
            ("anomaly", True),
            ("anomaly", False),
            ("silent", True),
        ]
        assert heard[-1].sentence == "Its readings have stopped, where one usually comes every 60 seconds."
    with watched(path=path) as fleet:
        (condition,) = fleet.conditions()
        assert (condition.silent, condition.problem, condition.alarm) == (True, True, False)
        live(fleet, clock, readings(1))
        (event,) = fleet.events(kind="silent")
        assert (event.start, event.end, event.ongoing) == (date(last), date(clock.now), False)
        assert not fleet.conditions()[0].silent


def test_the_time_for_which_a_fleet_is_closed_makes_nobody_silent_and_nobody_slow(clock, path):
    for _ in range(4):
        with watched(path=path) as fleet:
            assert not any(each.silent for each in fleet.conditions())
            live(fleet, clock, readings(90))
        clock.now += 900
    with watched(path=path) as fleet:
        assert not is_silent_after(fleet, clock, 299)
        assert is_silent_after(fleet, clock, 2)


def test_a_pause_that_has_come_three_times_is_usual_until_it_stays_away(clock):
    fleet, nights = watched(), []
    for _ in range(6):
        live(fleet, clock, readings(48), 600)
        nights.append(is_silent_after(fleet, clock, 16 * HOUR))
    assert nights == [True] * 3 + [False] * 3
    live(fleet, clock, readings(14 * 144), 600)
    assert is_silent_after(fleet, clock, HOUR)


def test_a_device_that_loses_messages_or_reports_at_random_is_not_silent(clock):
    rng, fleet = np.random.default_rng(0), Fleet(GLVQClassifier(), history=True)
    for pauses in (60 * rng.geometric(0.9, 3000), rng.exponential(300, 3000)):
        for pause in pauses.tolist():
            clock.now += pause
            fleet.commit()
            fleet.predict_one("plug", {"watts": 1.0})
        assert len(fleet.events(kind="silent")) <= 1
        del fleet["plug"]


def test_a_past_that_is_played_at_once_has_the_pace_of_its_dates(clock):
    fleet = watched()
    for i, x in enumerate(readings(50)):
        fleet.predict_one("pump", x, t=at(2 * HOUR * i))
    assert not is_silent_after(fleet, clock, 9 * HOUR)
    assert is_silent_after(fleet, clock, 2 * HOUR)


def test_a_signal_that_counts_falls_silent_too(clock):
    fleet = watched(signal())
    for seed in range(20):
        clock.now += 30
        fleet.observe_many("fan", machine(0, 64, seed))
    assert is_silent_after(fleet, clock, 151, "fan")
    fleet.observe_many("fan", machine(0, 1))
    assert [(e.start, e.end, e.ongoing) for e in fleet.events(kind="silent")] == [(1279, 1279, False)]


def test_machines_that_stop_together_fall_silent_together(clock):
    fleet = Fleet(GLVQClassifier(), history=True)
    for i in range(200):
        live(fleet, clock, readings(1), 60, [i % 10, "steady"][: 1 + (i % 10 == 0)])
    counts = set()
    for _ in range(60):
        live(fleet, clock, readings(1), 60, ["steady"])
        counts.add(sum(each.silent for each in fleet.conditions()))
    assert counts == {0, 10}


def test_a_silent_machines_last_value_no_longer_stands(clock):
    host = Host(fleet := watched())
    for pause in [30, 30, 30, 30, 900] * 6:
        clock.now += pause
        host.observe(Reading("plug", {"watts": float(pause)}, clock.now, roles={}))
    assert not is_silent_after(fleet, clock, 3 * HOUR - 1, "plug") and host.repeat("plug", clock.now)
    assert is_silent_after(fleet, clock, 2, "plug") and host.repeat("plug", clock.now) is None


def test_a_muted_machine_is_recorded_but_makes_no_event_and_no_normal(clock, path):
    heard, twin = [], watched()
    with watched(path=path, on_event=heard.append) as fleet:
        start = clock.now
        live(fleet, clock, healthy := readings(300))
        fleet.mute("pump", until := date(clock.now + DAY))
    with watched(path=path, on_event=heard.append) as fleet:
        live(fleet, clock, readings(1000, "leak"))
        assert not is_silent_after(fleet, clock, 5 * HOUR) and fleet.conditions()[0].muted_until == until
        assert len(fleet.history("pump")) == 1300 and heard == []
        clock.now = until.timestamp()
        assert fleet.conditions()[0].muted_until is None
        for i, x in enumerate(healthy, 1):
            twin.predict_one("pump", x, t=date(start + 60 * i))
        for x in readings(5, "leak"):
            clock.now += 60
            assert fleet.answer_one("pump", x).score == twin.answer_one("pump", x).score > 1
    assert [event.kind for event in heard] == ["anomaly"]


def test_a_mute_ends_what_goes_on_and_a_machine_that_stays_away_is_then_silent(clock):
    live(fleet := watched(), clock, readings(300) + readings(20, "leak"))
    fleet.mute("pump", datetime.max)
    assert [event.ongoing for event in fleet.events()] == [False] and not fleet.conditions()[0].problem
    clock.now += HOUR
    fleet.mute("pump", None)
    assert not is_silent_after(fleet, clock, 299)
    assert is_silent_after(fleet, clock, 2)


@pytest.mark.parametrize(("fault", "n_alarms"), [(None, 1), ("leak", 2)])
@pytest.mark.parametrize("is_muted", [True, False], ids=["mute", "silence"])
def test_an_alarm_that_was_cut_short_comes_again_only_if_its_fault_is_still_there(
    clock, is_muted, fault, n_alarms
):
    live(fleet := watched(), clock, readings(300) + readings(20, "leak"))
    if is_muted:
        fleet.mute("pump", clock.now + HOUR)
    assert is_silent_after(fleet, clock, HOUR) != is_muted
    live(fleet, clock, readings(30, fault, seed=1))
    assert len(fleet.events(kind="anomaly")) == n_alarms


def test_a_played_past_is_muted_by_its_own_dates():
    play(fleet := watched(), "pump", (300, None))
    fleet.mute("pump", at(350))
    play(fleet, "pump", (100, "leak"), first=300)
    assert [event.start for event in fleet.events()] == [at(350)]


def test_an_acknowledgement_has_a_note_and_a_time_and_outlasts_the_events_end(clock, path):
    with watched(path=path) as fleet:
        live(fleet, clock, readings(300) + readings(20, "leak"))
        (event,), when = fleet.events(), date(clock.now)
        assert (event.acknowledged, event.note) == (None, "")
        assert event.ranges["flow"] == pytest.approx((-3, 3), abs=1.2)
        fleet.acknowledge(event.id, note="Seal ordered \ud800")
        assert (fleet.events()[0].acknowledged, Host(fleet).troubles()) == (when, [])
    with watched(path=path) as fleet:
        live(fleet, clock, readings(50))
        assert [(e.ongoing, e.acknowledged, e.note) for e in fleet.events()] == [
            (False, when, "Seal ordered \ud800")
        ]


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda fleet: fleet.acknowledge(99), KeyError, "no event 99"),
        (lambda fleet: fleet.acknowledge("1"), TypeError, "whole number"),
        (lambda fleet: fleet.acknowledge(1, note=None), TypeError, "text"),
        (lambda fleet: fleet.acknowledge(1, "x" * 1001), ValueError, "1,000"),
        (lambda fleet: fleet.mute("other", None), KeyError, "other"),
        (lambda fleet: fleet.mute("pump", 3600), ValueError, "must be a date"),
        (lambda fleet: fleet.mute("pump", timedelta(hours=1)), TypeError, "time"),
        (lambda _: Fleet(GLVQClassifier()).mute("pump", None), ValueError, "history"),
    ],
)
def test_a_bad_call_names_its_cause_and_changes_nothing(call, error, cause):
    play(fleet := watched(), "pump", (300, None), (20, "leak"))
    before = fleet.events(), fleet.conditions()
    with pytest.raises(error, match=cause):
        call(fleet)
    assert (fleet.events(), fleet.conditions()) == before


def test_a_deleted_key_leaves_nothing_to_be_silent_and_no_id_to_be_used_again(clock, path):
    with watched(path=path) as fleet:
        live(fleet, clock, readings(300) + readings(20, "leak"))
        (old,) = fleet.events()
        del fleet["pump"]
        clock.now += DAY
        assert fleet.events() == fleet.conditions() == []
    with watched(path=path) as fleet:
        live(fleet, clock, readings(300) + readings(20, "leak"))
        assert fleet.events()[0].id > old.id


def test_an_event_that_was_pickled_without_the_later_fields_gets_their_defaults():
    play(fleet := watched(), "pump", (300, None), (20, "leak"))
    (event,) = fleet.events()
    for name in ("ranges", "acknowledged", "note"):
        del vars(event)[name]
    opened = pickle.loads(pickle.dumps(event))
    assert isinstance(opened, Event) and (opened.ranges, opened.note) == ({}, "")


def test_a_damaged_key_that_is_overdue_stops_no_commit(clock, path, sql):
    with watched(path=path) as fleet:
        live(fleet, clock, readings(5), keys=["broken", "pump"])
    sql(path, "UPDATE machines SET stats = '{' WHERE key LIKE '%broken%'")
    with watched(path=path) as fleet:
        clock.now += HOUR
        fleet.commit()
        assert [(event.key, event.kind) for event in fleet.events()] == [("pump", "silent")]
