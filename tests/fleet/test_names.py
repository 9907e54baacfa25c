"""The names of alarms, and the kinds of those that have none."""

import itertools

import numpy as np
import pytest
from helpers import strike_at
from plants import at, feed, readings, watched
from pump_hall import CLEANING, HOT, LEAK, Hall

from online_lvq import Fleet, GLVQClassifier
from online_lvq.fleet._departures import Departure
from online_lvq.fleet._names import Names, Prototype


def alarm_questions(fleet):
    return [question for question in fleet.questions(10) if question.count]


def test_a_name_goes_with_the_way_of_departing_and_not_with_its_size():
    hall = Hall("abcdef")
    hall.label(hall.visit("a", LEAK), "leak")
    shaking = {"flow": 32 + 5 * (-1) ** np.arange(40)}
    states = {"b": {"flow": 12.0}, "c": {"flow": 39.0}, "d": LEAK | HOT, "e": shaking, "f": HOT}
    names = [hall.event(hall.visit(key, state)).prediction for key, state in states.items()]
    assert names == ["leak", None, None, None, None]


def test_a_name_is_less_sure_on_few_readings_far_from_its_prototype_or_beside_a_rival():
    hall = Hall("abcde")
    hall.label(hall.visit("a", LEAK), "leak")
    sure, brief, far = (
        hall.event(hall.visit(key, state, n))
        for key, state, n in (("b", LEAK, 40), ("c", LEAK, 2), ("d", {"flow": 5.0}, 40))
    )
    assert 1 > sure.confidence > max(brief.confidence + 0.05, far.confidence + 0.05, 0.9)
    hall.fleet.label_between("b", sure.start, sure.end, "valve")
    torn = hall.event(hall.visit("e", LEAK))
    assert torn.prediction in ("leak", "valve") and torn.confidence < sure.confidence


def test_the_very_same_departure_is_less_sure_on_fewer_readings():
    leak = Departure(("flow",), np.array([[-2.0], [0.0], [0.0]]), radius=0.5, n=40)
    names = Names([Prototype("leak", leak, is_alarm=True)], normal=[])
    found = names.identify([leak._replace(n=n) for n in (1, 2, 40)])
    assert [name.chance for name in found] == pytest.approx([2 / 3, 4 / 5, 80 / 81])


@pytest.mark.parametrize(("before", "after"), [(None, "leak"), ("typo", "leak"), ("typo", None)])
def test_an_alarm_under_way_is_renamed_by_its_next_reading_and_keeps_its_prediction(before, after):
    hall = Hall()
    hall.label(first := hall.visit("a", LEAK), before)
    alarm = hall.run("b", 21, LEAK)
    assert hall.condition("b").state == before
    hall.label(first, after)
    hall.run("b", 1, LEAK)
    assert hall.condition("b").state == after and hall.condition("b").alarm
    hall.visit("b", LEAK, 100)
    event = hall.event(alarm)
    assert (event.prediction, event.name, event.label, event.ongoing) == (before, after, None, False)


@pytest.mark.parametrize(("n_covered", "y"), [(1, None), (15, None), (25, "warm-up")])
def test_a_label_names_an_alarm_only_if_it_covers_most_of_it(n_covered, y):
    hall = Hall("a")
    alarm = hall.visit("a", LEAK)
    hall.fleet.label_between("a", at(400), at(499 + n_covered), "warm-up")
    assert (hall.event(alarm).label, hall.event(alarm).name) == (y, y)
    assert hall.condition("a").unnamed_alarms == len(alarm_questions(hall.fleet)) == (y is None)


@pytest.mark.parametrize("way", ["id", "loop"])
def test_labels_on_single_readings_name_an_alarm_too(way):
    fleet = watched()
    feed(fleet, "a", readings(300))
    for i, x in enumerate(readings(30, "leak")):
        fleet.predict_one("a", x, id=i if way == "id" else None)
        fleet.label_one("a", i, "leak") if way == "id" else fleet.learn_one("a", x, "leak")
    feed(fleet, "b", readings(300, seed=1) + readings(20, "leak", 2))
    assert [each.state for each in fleet.conditions()] == ["leak", "leak"]


def test_a_labelled_stretch_is_a_name_though_it_raised_no_alarm():
    hall = Hall()
    *_, expected = (hall.visit("a", LEAK, 12) for _ in range(3))
    assert not expected.n_alarms
    hall.label(expected, "leak")
    assert hall.event(hall.visit("b", LEAK)).prediction == "leak"


def test_gaps_glitches_and_constant_features_do_not_spoil_a_name():
    fleet = watched()
    for key, level in (("a", 0.0), ("b", 1e9)):
        rows = readings(400, seed=len(fleet), offset=level) + readings(40, "leak", 5, level)
        for i, x in enumerate(rows):
            x |= {"volts": 230.0, "dead": None, "amps": None if i % 3 else x["amps"]}
            fleet.predict_one(key, x | ({"flow": 1e300} if i in (50, 300) else {}), t=at(i))
        assert fleet.conditions(key)[0].state == {"a": None, "b": "leak"}[key]
        fleet.label_between(key, at(400), at(439), "leak")


def test_names_follow_their_group_a_renaming_and_outlast_their_key():
    hall = Hall("abc")
    hall.fleet.set_group("c", "fans")
    hall.label(hall.visit("a", LEAK), "leek")
    visits = [hall.visit(key, LEAK) for key in "bc"]
    hall.fleet.rename_class("leek", "leak")
    assert [hall.event(each).name for each in visits] == ["leak", None]
    hall.fleet.set_group("a", "fans")
    assert [hall.event(each).name for each in visits] == [None, "leak"]
    del hall.fleet["a"]
    assert hall.event(hall.visit("c", LEAK)).prediction == "leak"


@pytest.mark.parametrize("answer", ["leak", "ok", "dismiss"])
def test_unnamed_alarms_that_are_alike_are_one_question_which_one_answer_settles(answer):
    hall = Hall("abc")
    for key, state in (("a", LEAK), ("b", LEAK), ("a", HOT), ("a", LEAK)):
        hall.visit(key, state)
    hall.run("c", 30, LEAK)
    hot, leak = sorted(alarm_questions(hall.fleet), key=lambda question: question.count)
    assert (hot.count, hot.keys, leak.count, sorted(leak.keys)) == (1, ("a",), 4, ["a", "b", "c"])
    hall.fleet.dismiss(leak) if answer == "dismiss" else hall.label(leak, answer)
    assert alarm_questions(hall.fleet) == [hot]
    hall.run("c", 1, LEAK)
    assert [each.unnamed_alarms for each in hall.fleet.conditions()] == [1, 0, 0]
    hall.label(leak, None)
    hall.run("c", 1, LEAK)
    assert answer == "dismiss" or [each.unnamed_alarms for each in hall.fleet.conditions()] == [3, 1, 1]


def test_ctrl_c_leaves_a_label_with_its_name_or_neither():
    def interrupt():
        raise KeyboardInterrupt

    outcomes = set()
    for place in itertools.count(0, 97):
        fleet = watched()
        for i, x in enumerate(readings(120) + readings(10, "leak") + readings(10, seed=1)):
            fleet.predict_one("a", x, t=at(i))
        was_struck = strike_at(place, interrupt, fleet.label_between, "a", at(120), at(129), "leak")
        for i, x in enumerate(readings(10, "leak", 2), 140):
            fleet.predict_one("a", x, t=at(i))
        outcomes.add((len(fleet.labelled_stretches("a")), fleet.conditions()[0].state))
        if not was_struck:
            break
    assert outcomes == {(0, None), (1, "leak")}


def test_another_site_starts_with_this_ones_knowledge_and_none_of_its_history(path):
    home = Hall(["pump at home"])
    home.fleet.set_group("pump at home", "pumps")
    home.fleet.normal_classes = ["ok", "cleaning"]
    for state, y in ((None, "ok"), (LEAK, "leak"), (CLEANING, "cleaning")):
        home.label(home.visit("pump at home", state), y)
    home.fleet.backup(path, history=False)
    assert b"at home" not in path.read_bytes()
    away = Hall("", seed=1)
    with watched(path=path) as away.fleet:
        assert (list(away.fleet), away.fleet.events(), away.fleet.normal_classes) == (
            [],
            [],
            ["ok", "cleaning"],
        )
        away.fleet.set_group("b", "pumps")
        assert away.fleet["b"].labels == ["ok", "leak", "cleaning"]
        away.run("b", 500)
        assert [away.event(away.visit("b", each)).name for each in (LEAK, CLEANING, HOT)] == [
            "leak",
            "cleaning",
            None,
        ]
        with pytest.raises(ValueError, match="in use"):
            away.fleet.backup(path, history=False)
    with pytest.raises(ValueError, match="shared=True"):
        Fleet(GLVQClassifier()).backup(path, history=False)


def test_a_label_takes_no_more_work_after_many_labelled_stretches():
    fleet, steps, counts = Fleet(GLVQClassifier(), shared=True, history=True), [], []
    connection = fleet._lvq_core.store.connection
    connection.set_progress_handler(lambda: steps.append(1), 10)
    for second, x in enumerate(readings(1500)):
        fleet.predict_one("pump", x, t=at(second))
        steps.clear()
        fleet.label_between("pump", at(second), at(second), second % 2)
        counts.append(len(steps))
    assert 0 < np.median(counts[-100:]) < 1.05 * np.median(counts[600:700])
