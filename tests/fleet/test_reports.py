"""What a fleet reports: its keys' conditions, its history, its labels and its classes."""

import itertools
import json
import pickle
from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from helpers import machine
from plants import feed, readings, signal, watched

from online_lvq import Fleet, GLVQClassifier, Question, to_json


def test_conditions_follow_the_events_and_outlast_the_process(tmp_path):
    with watched(path=tmp_path / "fleet.db") as fleet:
        fleet.normal_classes = ["ok"]
        fleet.set_group("idle", "fans")
        for x in readings(300):
            fleet.learn_one("pump", x, "ok")
        (calm,) = fleet.conditions("pump")
        feed(fleet, "pump", readings(30, "leak"))
        idle, pump = before = fleet.conditions()
        stretch = fleet.events("pump", kind="class")[-1]
    assert (calm.state, calm.alarm, calm.problem, calm.unnamed_alarms) == ("ok", False, False, 0)
    assert (pump.state, pump.confidence) == (stretch.prediction, stretch.confidence)
    assert (pump.alarm, pump.problem, pump.unnamed_alarms) == (True, True, 1)
    assert (idle.key, idle.group, idle.state, idle.last_seen) == ("idle", "fans", None, None)
    with watched(path=tmp_path / "fleet.db") as fleet:
        assert fleet.conditions() == before == pickle.loads(pickle.dumps(before))
        assert (fleet.conditions("unknown"), len(fleet)) == ([], 2)


@pytest.mark.parametrize("is_over", [False, True])
@pytest.mark.parametrize("answer", ["label", "dismiss"])
def test_an_alarm_is_unnamed_until_it_is_labelled_or_dismissed(answer, is_over):
    fleet = watched()
    feed(fleet, "pump", readings(300) + readings(30, "leak") + readings(60 * is_over, seed=1))
    (alarm,) = fleet.events("pump", kind="anomaly")
    assert (fleet.conditions()[0].unnamed_alarms, alarm.ongoing) == (1, not is_over)
    if answer == "label":
        fleet.label_between("pump", alarm.start, alarm.end, "leak")
    else:
        fleet.dismiss(Question(key="pump", start=alarm.end, end=alarm.end, reason=""))
    assert fleet.conditions()[0].unnamed_alarms == 0


def test_the_history_gives_back_each_reading_with_its_answer():
    fleet, rows = watched(), [x | {"mode": "auto"} for x in readings(150)]
    dates = [datetime(2026, 3, 1, tzinfo=UTC) + timedelta(seconds=i) for i in range(150)]
    answers = [fleet.answer_one("pump", x, t=t) for x, t in zip(rows[:100], dates, strict=False)]
    fleet.label_between("pump", dates[10], dates[19], "ok")
    answers += [fleet.answer_one("pump", x, t=t) for x, t in zip(rows[100:], dates[100:], strict=True)]
    found = fleet.history("pump")
    assert [(r.start, r.end, r.x) for r in found] == list(zip(dates, dates, rows, strict=True))
    assert [(r.prediction, r.probability, r.score) for r in found] == [
        (a.prediction, a.probability, a.score) for a in answers
    ]
    assert [r.label for r in found] == [None] * 10 + ["ok"] * 10 + [None] * 130
    assert fleet.history("pump", start=dates[5], end=dates[7].timestamp()) == found[5:8]
    assert fleet.history("unknown") == fleet.labelled_stretches("unknown") == [] and list(fleet) == ["pump"]


@pytest.mark.parametrize("most", [1, 2, 9, 40, 333, 2999, 3000, 3001])
def test_thinning_keeps_the_ends_the_alarms_and_an_even_spread(most):
    fleet, rows, start = watched(), readings(3000), datetime(2026, 3, 1, tzinfo=UTC)
    rows[1717]["flow"] = 99.0
    for i, x in enumerate(rows):
        fleet.predict_one("pump", x, t=start + timedelta(seconds=i))
    everything, found = fleet.history("pump"), fleet.history("pump", thin_to=most)
    places = [(each.start - start).seconds for each in found]
    assert found == [everything[i] for i in sorted(set(places))] and len(found) == min(most, 3000)
    assert (places[0], places[-1]) == (0 if most > 1 else 2999, 2999)
    if most >= 40:
        assert 1717 in places and max(np.diff(places)) <= 2 * 8 * 3000 / most


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("readings_a_tick", [1, 20])  # with 20, several windows start at one time
def test_labels_are_the_runs_of_the_history(seed, readings_a_tick):
    fleet, rng = Fleet(signal(), history=True), np.random.default_rng(seed)
    fleet.observe_many("pump", machine(0, 4000), np.arange(4000) // readings_a_tick)
    for start, y in zip(rng.integers(3600, size=25), itertools.cycle(["a", "a", 7, None]), strict=False):
        fleet.relabel_between(
            "pump", start // readings_a_tick, (start + rng.integers(90, 300)) // readings_a_tick, y
        )
    for bounds in ({}, {"start": 1000 // readings_a_tick, "end": 2500 // readings_a_tick}):
        runs = [
            list(run) for y, run in itertools.groupby(fleet.history("pump", **bounds), lambda r: r.label) if y
        ]
        found = fleet.labelled_stretches("pump", **bounds)
        assert [(s.start, s.end, s.label, s.samples) for s in found] == [
            (run[0].start, run[-1].end, run[0].label, len(run)) for run in runs
        ]
        assert len(found) > 2 and fleet.labelled_stretches("pump", **bounds, limit=2) == found[:2]


@pytest.mark.parametrize("shared", [False, True])
def test_class_stats_count_the_answers_given_before_each_label(shared):
    template = GLVQClassifier()
    template.learn_one(readings(1, "boost")[0], "boost")
    fleet, expected = Fleet(template, shared=shared, history=True), {}
    if shared:
        fleet.set_group("b", "fans")
    for i, key in enumerate("ab" * 40):
        x, y = readings(1, fault := [None, "leak", "hot"][i % 3], seed=i)[0], fault or "ok"
        group = "fans" if shared and key == "b" else None
        expected.setdefault((group, y), Counter())[fleet.predict_one(key, x, id=i)] += 1
        fleet.label_one(key, i, y)
    found = {(each.group, each.label): each for each in fleet.class_stats()}
    assert {name: each.answers for name, each in found.items() if each.labels} == expected
    assert all(each.labels == each.samples == sum(each.answers.values()) for each in found.values())
    assert found[None, "boost"].labels == 0
    fleet.rename_class("hot", "leak")
    assert {each.label for each in fleet.class_stats()} == {"boost", "leak", "ok"}


@pytest.mark.parametrize("shared", [False, True])
def test_a_class_goes_with_its_last_label(shared):
    fleet = Fleet(GLVQClassifier(), shared=shared, history=True)
    for id, y in enumerate(["ok", "typo"]):
        fleet.learn_one("pump", {"flow": float(id)}, y, id=id)
    fleet.relabel_one("pump", 1, None)
    fleet.commit()
    assert [each.label for each in fleet.class_stats()] == ["ok"]


def test_events_can_be_read_by_kind_and_backwards():
    fleet = watched()
    for turn, fault in enumerate([None, "leak", None, "hot", None]):
        for x in readings(200 if fault is None else 30, fault, turn):
            fleet.learn_one("pump", x, fault or "ok")
    events = fleet.events("pump")
    assert fleet.events("pump", newest_first=True) == events[::-1]
    assert fleet.events("pump", newest_first=True, after=events[3], limit=2) == [events[2], events[1]]
    assert fleet.events(kind="anomaly") == [each for each in events if each.kind == "anomaly"] != []
    with pytest.raises(ValueError, match="kind must be"):
        fleet.events(kind="alarm")


def test_what_is_usual_does_not_follow_a_fault_that_lasts():
    fleet, swell = watched(), 3 * np.sin(np.arange(700) / 20)
    noise = np.random.default_rng(0).normal(scale=0.3, size=(700, 2))
    growing = np.maximum(np.arange(700) - 599, 0) ** 0.3
    for values in noise + swell[:, None] + np.c_[12 * growing, 3 * growing]:
        fleet.predict_one("pump", dict(enumerate(values.tolist())))
    (alarm,) = fleet.events(kind="anomaly")
    assert len(alarm.usual) == 2 and all(abs(usual) < 4 for usual in alarm.usual.values())


@pytest.mark.parametrize("report", ["conditions", "history", "labelled_stretches", "class_stats"])
def test_reports_need_the_history(report):
    with pytest.raises(ValueError, match="history=True"):
        getattr(Fleet(GLVQClassifier()), report)(*["pump"] * (report != "class_stats"))


def test_every_record_turns_into_strict_json():
    fleet, key = watched(), ("site", 7)
    feed(fleet, key, readings(300) + readings(30, "leak") + [{"flow": None}])
    fleet.learn_one(key, readings(1)[0], np.int64(3))
    x = readings(1)[0]
    records = [fleet.answer_one(key, x), fleet.stats(key), fleet.explain_one(key, x), *fleet.events()]
    records += [*fleet.conditions(), *fleet.history(key), *fleet.labelled_stretches(key)]
    records += [*fleet.class_stats(), *fleet.questions(1), *watched(signal()).observe_many(key, readings(32))]
    parsed = json.loads(to_json(records), parse_constant=pytest.fail)
    assert len({type(record) for record in records}) == 10 and all(type(each) is dict for each in parsed)
    assert (parsed[3]["key"], parsed[3]["start"]) == (["site", 7], records[3].start.isoformat())
