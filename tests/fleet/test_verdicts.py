"""What alarms follows from the labels as they stand."""

import math
import random

import numpy as np
import pytest
from plants import at, watched
from pump_hall import CLEANING, HOT, LEAK, Hall, Visit

from online_lvq import Fleet, GLVQClassifier, LVQDetector

STATES = {"leak": LEAK, "hot": HOT, "cleaning": CLEANING, "mode": {"mode": "purge"}}


def parts(visit, n):
    """Cut into so many stretches."""
    seconds = np.array_split(np.arange((visit.end - visit.start).seconds + 1), n)
    first = (visit.start - at(0)).seconds
    return [Visit(visit.key, at(first + int(each[0])), at(first + int(each[-1])), 0) for each in seconds]


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 6))]
)
def test_any_order_of_verdicts_with_the_same_end_gives_the_same_later_alarms(seed):
    choose, classes = random.Random(seed), ["ok", "leak", "hot", "cleaning", None]
    script = [
        (choose.choice("ab"), choose.choice(list(STATES)), choose.choice([1, 12, 40])) for _ in range(7)
    ]
    last_labels, last_normal = choose.choices(classes, k=len(script)), ["ok", *["cleaning"] * (seed % 2)]

    def outcome(n_detours):
        hall = Hall(seed=seed)
        visits = [hall.visit(key, STATES[state], n) for key, state, n in script]
        for _ in range(n_detours):
            hall.label(
                choose.choice(parts(choose.choice([v for v in visits if v.end > v.start]), 3)),
                choose.choice(classes),
            )
            hall.fleet.normal_classes = choose.sample(classes[:-1], choose.randrange(3))
        steps = [
            (part, y)
            for visit, y in zip(visits, last_labels, strict=True)
            for part in parts(visit, choose.choice([1, 2, 3]) if n_detours and visit.end > visit.start else 1)
        ]
        for step in choose.sample([*steps, None], len(steps) + 1):
            if step is None:
                hall.fleet.normal_classes = last_normal
            else:
                hall.label(*step)
        later = [
            hall.scores(key, 30, state) for key in "ab" for each in STATES.values() for state in (each, None)
        ]
        return np.concatenate(later), [event.name for event in hall.fleet.events(kind="anomaly")]

    scores, names = outcome(0)
    assert 0 < np.mean(scores > 1) < 1 and any(names)
    for n_detours in (4, 16):
        other_scores, other_names = outcome(n_detours)
        assert np.array_equal(scores, other_scores) and names == other_names


@pytest.mark.parametrize("state", STATES.values(), ids=STATES)
@pytest.mark.parametrize("n_unanswered", [0, pytest.param(5, marks=pytest.mark.slow)])
def test_a_named_fault_alarms_every_time_on_every_machine(state, n_unanswered):
    hall = Hall()
    first = hall.visit("a", state)
    silent = [hall.visit(key, state).n_alarms for _ in range(n_unanswered) for key in "ab"]
    assert sum(silent[-2:]) < 5
    hall.label(first, "fault")
    assert min(hall.visit(key, state).n_alarms for _ in range(6) for key in "ab") >= 35
    assert hall.run("a", 500).n_alarms + hall.run("b", 500).n_alarms < 5


def test_a_tripwire_that_keeps_raising_alarms_like_no_fault_is_given_up():
    hall = Hall("a")
    hall.label(hall.visit("a", LEAK | HOT | CLEANING), "seizure")
    raised = [hall.visit("a", CLEANING).n_alarms for _ in range(8)]
    assert min(raised[:3]) >= 35 and max(raised[-2:]) < 5
    assert hall.visit("a", LEAK | HOT | CLEANING).n_alarms >= 35


def test_a_guess_lays_no_tripwire_beside_a_label():
    hall, mild = Hall("a"), {"amps": 12.0}
    hall.label(hall.visit("a", {"flow": 5.0}), "leak")
    assert hall.event(hall.visit("a", {"flow": 5.0} | mild)).name == "leak"
    for _ in range(2):
        hall.visit("a", mild)
    assert hall.visit("a", mild).n_alarms < 15


def test_a_named_fault_that_only_breaks_the_link_between_features_alarms_every_time():
    hall, loads = Hall(""), np.random.default_rng(0).uniform(-1, 1, 1500)

    def state(load, slip=0.0):
        return {"flow": 32 + 10 * load, "amps": 10 + 4 * load + slip, "celsius": 60 + 20 * load}

    def visit():
        found = hall.run("a", 40, state(-abs(loads[:40]), 4.0))
        hall.run("a", 150, state(loads[40:190]))
        return found

    hall.run("a", 1500, state(loads))
    first = visit()
    assert "the other features" in hall.event(first).sentence
    hall.label(first, "slip")
    assert min(visit().n_alarms for _ in range(6)) >= 30


def test_a_named_fault_alarms_sooner_on_another_machine():
    delays = []
    for y in (None, "leak"):
        hall = Hall()
        hall.label(hall.visit("a", LEAK), y)
        delays.append(np.argmax(hall.scores("b", 200, {"flow": np.linspace(32, 25, 200)}) > 1))
    assert 0 < delays[1] < delays[0]


@pytest.mark.parametrize(("y", "n_left"), [(None, 0), ("leak", 24)])
def test_a_named_fault_that_lasts_is_never_accepted(y, n_left):
    fleet, noise = watched(), np.random.default_rng(0).normal

    def run(first, n, flow):
        hours = range(first, first + n)
        return [fleet.answer_one("a", {"flow": noise(flow, 0.5)}, t=at(3600 * h)).score or 0 for h in hours]

    run(0, 500, 32), run(500, 40, 25), run(540, 100, 32)
    fleet.relabel_between("a", at(3600 * 500), at(3600 * 539), y)
    assert sum(score > 1 for score in run(640, 24 * 40, 25)[-24:]) == n_left


@pytest.mark.parametrize("state", STATES.values(), ids=STATES)
@pytest.mark.parametrize("n", [1, 12, 40])
def test_an_alarm_that_is_called_normal_stops_and_that_can_be_undone(state, n):
    hall = Hall("a")
    hall.label(first := hall.visit("a", state, n), "ok")
    assert first.n_alarms == n
    assert [hall.visit("a", state, n).n_alarms for _ in range(6)] == [0] * 6
    hall.label(first, "fault")
    assert hall.visit("a", state, n).n_alarms == n


@pytest.mark.parametrize("undo", ["take back", "correct", "unmark"])
def test_an_alarm_under_way_is_silenced_for_as_long_as_its_label_stands(undo):
    hall = Hall("a")
    hall.label(alarm := hall.run("a", 20, LEAK), "ok")
    assert hall.run("a", 1, LEAK).n_alarms == 0 and not hall.condition("a").problem
    assert hall.run("a", 400, LEAK).n_alarms == 0
    if undo == "unmark":
        hall.fleet.normal_classes = []
    else:
        hall.label(alarm, None if undo == "take back" else "leak")
    assert hall.run("a", 20, LEAK).n_alarms == 20 and hall.condition("a").problem


def test_a_normal_state_hides_no_other_fault_and_no_worse_one():
    hall = Hall("a")
    hall.label(hall.visit("a", LEAK), "ok")
    assert hall.visit("a", LEAK | HOT).n_alarms == hall.visit("a", {"flow": 10.0}).n_alarms == 40


def test_a_stuck_feature_can_be_called_normal_or_a_fault():
    for y, is_alarm in (("ok", False), ("stuck", True)):
        fleet, values = watched(), np.random.default_rng(0).normal(size=500).tolist()
        fleet.normal_classes, scores = ["ok"], []
        for i, flow in enumerate(values + ([0.1] * 60 + values[:200]) * 5):
            scores.append(fleet.answer_one("a", {"flow": flow}, t=at(i)).score or 0.0)
            if i == 700:
                assert max(scores[500:560]) > 1
                fleet.label_between("a", at(500), at(559), y)
        assert [max(scores[500 + 260 * k :][:60]) > 1 for k in range(1, 5)] == [is_alarm] * 4


@pytest.mark.parametrize("glitch", [65535.0, -65535.0, 0.0, 64.0])
@pytest.mark.parametrize("fault", [25.0, 39.0])
def test_a_glitch_in_a_healthy_stretch_does_not_blind_the_detector(glitch, fault):
    hall = Hall("a")
    last = hall.visit("a", {"flow": glitch}, 5)
    hall.fleet.label_between("a", at(0), last.end + (at(100) - at(0)), "ok")
    assert hall.visit("a", {"flow": fault}).n_alarms >= 36


def test_a_fault_short_of_a_normal_state_still_alarms():
    hall, stop = Hall("a"), {"flow": np.r_[np.linspace(32, 0, 6), np.zeros(28), np.linspace(0, 32, 6)]}
    hall.label(hall.visit("a", {"flow": 20.0}), "leak")
    hall.label(hall.visit("a", stop), "ok")
    for _ in range(6):
        assert hall.visit("a", stop).n_alarms == 0 and hall.visit("a", {"flow": 20.0}).n_alarms >= 25


def test_a_normal_class_is_no_problem_on_another_machine_unless_it_goes_much_further():
    hall = Hall("abc")
    hall.fleet.normal_classes = ["ok", "cleaning"]
    hall.label(hall.visit("a", CLEANING), "cleaning")
    for _ in range(40):
        hall.run("b", 1, CLEANING)
        assert not hall.condition("b").problem
    assert (hall.condition("b").state, hall.condition("b").unnamed_alarms) == ("cleaning", 0)
    hall.run("c", 20, {"amps": 22.0})
    assert hall.condition("c").problem


def test_a_spike_that_is_called_normal_does_not_excuse_a_lasting_change():
    hall = Hall()
    hall.label(hall.visit("a", LEAK, 1), "ok")
    for key in "ab":
        hall.run(key, 70, LEAK)
        assert hall.condition(key).problem


@pytest.mark.parametrize("has_detector", [True, False])
def test_with_a_detector_a_season_is_no_fault(has_detector):
    fleet = Fleet(
        GLVQClassifier(), shared=True, history=True, detector=LVQDetector() if has_detector else None
    )
    fleet.normal_classes, noise, problems = ["ok"], np.random.default_rng(0).normal, []
    for hour in range(24 * 200):
        is_hot = 24 * 30 <= hour < 24 * 31
        celsius = 40 - 9 * math.cos(hour * math.pi / 4380) + noise() + 12 * is_hot
        fleet.predict_one("a", {"celsius": celsius, "flow": noise(30)}, t=at(3600 * hour))
        if hour == 24 * 32:
            fleet.label_between("a", at(0), at(3600 * 24 * 12), "ok")
            fleet.label_between("a", at(3600 * 24 * 30), at(3600 * 24 * 31 - 1), "hot")
        if hour > 24 * 32 and hour % 5 == 0:
            problems.append((now := fleet.conditions("a")[0]).problem or now.state == "hot")
    assert np.mean(problems) < 0.01 if has_detector else np.mean(problems) > 0.3


def test_verdicts_outlast_a_kill_and_the_history_of_their_readings(path):
    hall = Hall("a", path=path, history_mb=1)
    hall.label(hall.visit("a", CLEANING), "ok")
    hall.label(hall.visit("a", LEAK), "leak")
    first = hall.visit("a", HOT)
    hall.run("a", 8000)
    hall.fleet.commit()
    hall.fleet.__exit__(InterruptedError)
    with watched(path=path) as hall.fleet:
        assert not hall.fleet.history("a", start=first.start, end=first.end)
        assert hall.visit("a", CLEANING).n_alarms == 0
        assert hall.event(hall.visit("a", LEAK)).prediction == "leak"


def test_after_an_overhaul_the_normal_starts_afresh_and_the_history_and_names_stay():
    hall, mended = Hall("a"), {"flow": 50.0, "amps": 6.0}
    hall.label(hall.visit("a", LEAK), "leak")
    hall.run("a", 30, mended)
    before = hall.fleet.history("a"), hall.fleet.labelled_stretches("a")
    hall.fleet.relearn("a")
    assert (hall.fleet.history("a"), hall.fleet.labelled_stretches("a")) == before
    assert not hall.condition("a").alarm and hall.run("a", 150, mended).n_alarms == 0
    assert hall.event(hall.run("a", 40, mended | {"flow": 43.0})).prediction == "leak"
    with pytest.raises(KeyError, match="nobody"):
        hall.fleet.relearn("nobody")
