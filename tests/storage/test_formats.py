"""What earlier releases stored must open. The files in formats/ are never rewritten."""

import contextlib
import dataclasses
import json
import pickle
import shutil
import sqlite3
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import FORMATS, machine, send_block, state_of, tiles
from plants import watched
from pump_hall import CLEANING, LEAK, Hall

from online_lvq import Fleet, GLVQClassifier, LVQDetector, Window, from_bytes, load
from online_lvq.fleet._host import Host
from online_lvq.fleet._reports import survey
from online_lvq.fleet._store.text import to_text

EXPECTED = json.loads((FORMATS / "expected.json").read_text())
X = {"a": 0.1, "b": -1.0, "c": 5.0, "d": 0.1, "e": 0.5}


def assert_whole(model, expected):
    assert repr(model.labels) == expected["labels"]
    assert state_of(model).clock == expected["samples"]
    assert model.prototypes[0].x == expected["first_prototype"]
    assert model.relevances == pytest.approx(expected["relevances"])
    assert list(model.predict_proba_one(X).values()) == pytest.approx(expected["probabilities"])
    assert model.novelty_one(X) == pytest.approx(expected["novelty"])
    model.learn_one(X, "new")
    assert model.labels[-1] == "new"


@pytest.mark.parametrize("name", ["glvq-1.lvq", "lmlvq-1.lvq", "glvq-2.lvq"])
def test_checkpoints(name):
    assert_whole(load(FORMATS / name), EXPECTED[name])


@pytest.mark.parametrize("name", ["glvq-1.pickle", "lmlvq-2.pickle"])
def test_pickles(name):
    assert_whole(pickle.loads((FORMATS / name).read_bytes()), EXPECTED[name])


def test_a_signal_in_mid_window():
    model = load(FORMATS / "signal-2.lvq")
    (window,) = model.observe_many(machine(1, 8))
    assert [window.start, window.end, window.prediction, window.probability] == pytest.approx(
        EXPECTED["signal-2.lvq"]
    )
    assert model.label_between(0, window.end, 1) == 3


def test_a_fleet_of_format_1(tmp_path):
    key = ("site", 7)
    path = Path(shutil.copy(FORMATS / "fleet-1.db", tmp_path))
    surveyed = survey(path).keys
    assert path.read_bytes() == (FORMATS / "fleet-1.db").read_bytes()
    with Fleet(GLVQClassifier(), path=path) as fleet:
        assert surveyed == [(key, fleet.stats(key))]
        assert_whole(fleet[key], EXPECTED["fleet-1.db"])
        assert (list(fleet), fleet.stats(key).samples, fleet.stats(key).waiting) == ([key], 200, 1)
        assert fleet.stats(key).accuracy == surveyed[0][1].accuracy > 0.5
        assert not fleet.label_one(key, 199, 0)
        assert fleet.label_one(key, "waiting", 0)


def test_a_fleet_of_format_2(tmp_path):
    """It has a template, every kind of journal entry and an early label."""
    key = ("site", 7)
    with Fleet(GLVQClassifier(), path=shutil.copy(FORMATS / "fleet-2.db", tmp_path)) as fleet:
        assert (fleet.stats(key).samples, fleet.stats(key).waiting, len(fleet.stats(key).recall)) == (
            21,
            1,
            3,
        )
        assert state_of(fleet[key]).clock == EXPECTED["fleet-2.db"]["samples"]
        assert repr(fleet[key].labels) == EXPECTED["fleet-2.db"]["labels"]
        assert (fleet.label_one(key, 19, 0), fleet.label_one(key, "waiting", 0)) == (False, True)
        assert fleet.label_between("fan", 0, 400, 0) == 1
        fleet.predict_one("late", X, id=1)
        assert fleet["late"].labels == ["class 2"]


def assert_same_labels(ours, theirs):
    """Journals are learned by today's rule. So every sample is there, but a prototype may differ."""
    ours, theirs = (state_of(getattr(model, "model", model)) for model in (ours, theirs))
    assert (ours.class_labels, ours.names, ours.clock) == (theirs.class_labels, theirs.names, theirs.clock)
    n = ours.n_classes
    assert ours.classes["samples"][:n].tolist() == theirs.classes["samples"][:n].tolist()
    assert ours.n_prototypes == pytest.approx(theirs.n_prototypes, rel=0.2)


def assert_models_whole(fleet, name):
    """The archive has each key's model, as the release that wrote the fleet saved it."""
    with zipfile.ZipFile(FORMATS / name) as models:
        assert models.namelist()
        for key in models.namelist():
            assert_same_labels(fleet[key], from_bytes(models.read(key)))


@pytest.fixture
def journals(tmp_path):
    """Its keys are journals alone. They were closed cleanly, but for "killed", which is only in the log."""
    shutil.copy(FORMATS / "fleet-2-journals.db-wal", tmp_path)
    return shutil.copy(FORMATS / "fleet-2-journals.db", tmp_path)


def test_journals_keep_every_label(journals):
    with zipfile.ZipFile(FORMATS / "fleet-2-journals.zip") as models:
        keys = models.namelist()
    for _ in ("replayed", "stored whole"):
        with Fleet(GLVQClassifier(), path=journals) as fleet:
            assert_models_whole(fleet, "fleet-2-journals.zip")
            assert set(fleet) == {"idle", *keys}
            assert state_of(fleet["takeover"]).born


def test_an_early_interval_of_format_2_still_labels_its_windows(journals):
    with Fleet(GLVQClassifier(), path=journals) as fleet:
        before = fleet.stats("killed").samples
        answers = send_block(fleet, "killed", machine(1, 200), 1)
        assert fleet.stats("killed").samples - before == sum(answer.start >= 950 for answer in answers) > 10


def test_a_fleet_of_format_3(tmp_path):
    """It shares and keeps history. It is a backup, whose journals have every new kind of entry."""
    path, expected = shutil.copy(FORMATS / "fleet-3.db", tmp_path), EXPECTED["fleet-3.db"]
    with Fleet(GLVQClassifier(), path=path) as fleet:
        assert_models_whole(fleet, "fleet-3.zip")
        answers = [[w.prediction, w.probability] for w in fleet.observe_many("pump", machine(1, 16, seed=9))]
        assert answers == [pytest.approx(each, abs=0.02) for each in expected["answers"]]
        assert fleet.relabel_between("pump", 0, 199, None) == expected["taken_back"]
        assert fleet["fan"].labels == expected["labels"]
        assert (fleet.label_one("meter", "waiting", 0), fleet.stats("meter").group) == (True, "meters")


def test_journals_in_which_budgets_grow_and_shrink(tmp_path):
    with Fleet(GLVQClassifier(), path=shutil.copy(FORMATS / "fleet-4-rule-3.db", tmp_path)) as fleet:
        assert set(fleet) == {"growing", "shrinking", "skewed"}
        assert_models_whole(fleet, "fleet-4-rule-3.zip")


@pytest.mark.parametrize("sample", sorted(FORMATS.glob("*.db")), ids=lambda path: path.name)
def test_a_fleet_is_surveyed_as_it_is_and_converted_when_opened(sample, tmp_path):
    for file in FORMATS.glob(f"{sample.name}*"):
        shutil.copy(file, tmp_path)
    surveyed = dict(survey(path := tmp_path / sample.name).keys)
    assert surveyed and path.read_bytes() == sample.read_bytes()
    with Fleet(GLVQClassifier(), path=path) as fleet:
        assert {key: fleet.stats(key).recall for key in fleet} == {k: s.recall for k, s in surveyed.items()}
    with contextlib.closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (8,)
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)


@pytest.mark.parametrize(("stored", "whole"), [((), [True, None]), ((False,), [False, None])])
def test_a_stored_blocks_answers_get_the_parts_that_they_lacked(tmp_path, stored, whole):
    path, answer = shutil.copy(FORMATS / "fleet-3.db", tmp_path), (0, 31, "idle", 0.4, 0.1)
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        row = to_text([(*answer, *stored)], "a label")
        database.execute("""INSERT INTO readings VALUES ('"pump"', '99', 99, ?, NULL, 0)""", [row])
    with Fleet(GLVQClassifier(), path=path) as fleet:
        (reply,) = send_block(fleet, "pump", machine(0, 32), 99)
    assert (reply.start, reply.end, *dataclasses.astuple(reply.answer)[:3]) == answer
    assert [reply.answer.lone, reply.answer.score] == whole


def test_a_window_that_was_pickled_with_fewer_fields():
    window = Window.__new__(Window)
    window.__setstate__((None, {"start": 0, "end": 3, "prediction": "ok", "probability": 0.9}))
    window = pickle.loads(pickle.dumps(window))
    assert (window.prediction, window.unsure, window.score, window.probabilities) == ("ok", False, None, {})


def test_a_stored_budget_stays_a_hard_limit():
    model = load(FORMATS / "glvq-2.lvq")
    model.learn_many(pd.DataFrame(tiles(4000)[0], columns=["a", "b"]), tiles(4000)[1])
    assert len(model.prototypes) == model.max_prototypes <= 512


def test_a_detector_of_format_2_opens_ready_and_knows_its_normal():
    """Three normal readings are followed by five of a fault."""
    detector, expected = load(FORMATS / "detector-2.lvq"), EXPECTED["detector-2.lvq"]
    assert detector.ready
    alarms = [detector.observe_one(x) > 1 for x in expected["readings"]]
    assert not any(alarms[:3]) and all(alarms[-2:])


def test_a_detector_of_format_2_keeps_its_normal_states():
    """It was taught three states, 20 deviations apart, and one spike."""
    detector, noise = load(FORMATS / "detector-2-states.lvq"), np.random.default_rng(1).normal(size=(3000, 2))
    rows = (noise + 20 * (np.arange(3000) // 500 % 3)[:, None]).tolist()
    assert detector.score_one({"a": 200.0, "b": 0.0}) > 1
    assert not any(detector.observe_one({"a": a, "b": b}) > 1 for a, b in rows)


def test_a_detector_of_format_3():
    """It was saved while it drifted, with a silent feature."""
    detector, expected = load(FORMATS / "detector-3.lvq"), EXPECTED["detector-3.lvq"]
    found = detector.explain_one(expected["readings"][0])
    assert (list(found.drift), list(found.silent)) == (["a"], ["b"])
    scores = [*map(detector.observe_one, expected["readings"], expected["times"])]
    assert scores == pytest.approx(expected["scores"], rel=1e-6)


def test_a_fleet_of_format_4(tmp_path):
    """It is a backup from the middle of an anomaly, with journals of models and of detectors."""
    path, expected = shutil.copy(FORMATS / "fleet-4.db", tmp_path), EXPECTED["fleet-4.db"]
    with Fleet(GLVQClassifier(), path=path, detector=LVQDetector(sensitivity=0.9)) as fleet:
        assert_models_whole(fleet, "fleet-4.zip")
        assert fleet.normal_classes == ["idle"]
        assert all(0 < w.score < 1 for w in fleet.observe_many("pump", machine(0, 200, seed=9)))
        events = [[e.kind, e.start, e.end, e.prediction, e.label] for e in fleet.events("pump")]
        assert events == expected["events"]
        assert 0 < fleet.answer_one("meter", X).score < 1 < fleet.answer_one("meter", X | {"a": 99.0}).score


def test_a_fleet_of_format_5(tmp_path):
    """It was killed, so it has journals. Its model has been taught a far class."""
    with Fleet(GLVQClassifier(), path=shutil.copy(FORMATS / "fleet-5.db", tmp_path)) as fleet:
        assert_models_whole(fleet, "fleet-5.zip")
        assert [(s.label, s.samples) for s in fleet.labelled_stretches("a")][-2:] == [
            ("sensor fault", 20),
            ("ok", 30),
        ]
        assert fleet.predict_one("a", {"flow": 65535.0, "celsius": 60.0, "amps": 3.0}) == "sensor fault"
        assert fleet.label_one("a", "waiting", "ok")


def test_a_fleet_of_format_6(tmp_path):
    """It was killed after a commit, with a log to learn again and an event that nobody had heard of."""
    path, heard = shutil.copy(FORMATS / "fleet-6.db", tmp_path), []
    with Fleet(
        GLVQClassifier(), path=path, history=True, detector=LVQDetector(), on_event=heard.append
    ) as fleet:
        assert_models_whole(fleet, "fleet-6.zip")
        assert [(s.label, s.samples) for s in fleet.labelled_stretches("pump")] == [("ok", 30), ("leak", 10)]
        assert [record.label for record in fleet.history("fan")] == [*[None] * 6, "worn", "worn"]
        assert fleet.label_one("pump", "old", "ok") and fleet.relabel_between("fan", 0, 39, None) == 2
        assert fleet.answer_one("pump", {"flow": 0.0}, id="early").score is not None
        assert fleet["pump"].labels == ["ok", "leak", "hot"]
    assert (heard[0].key, heard[0].kind) == ("pump", "anomaly")


@pytest.mark.parametrize("sample", ["fleet-4-named.db", "fleet-7.db"])
def test_a_stored_fleets_names_and_verdicts_hold(sample, tmp_path):
    """On "a", a leak was named, a cleaning was called normal, and an overheating was left unanswered."""
    hall = Hall("", seed=1)
    with watched(path=shutil.copy(FORMATS / sample, tmp_path)) as hall.fleet:
        alarms = hall.fleet.events("a", kind="anomaly")
        assert [event.name for event in alarms if event.confidence > 0.5] == ["leak", "ok", None]
        assert max(question.count for question in hall.fleet.questions(4)) == 1
        hall.now = 2000
        hall.run("a", 200), hall.run("b", 500)
        assert [hall.event(hall.visit(key, LEAK)).prediction for key in "ab"] == ["leak", "leak"]
        hall.run("a", 40, CLEANING)
        assert not hall.condition("a").problem


def test_a_stored_fleets_silence_mute_acknowledgement_and_notices_hold(clock, tmp_path):
    """Three keys sent a reading a minute. "dead" stopped. "leaky" alarmed, and was muted for a day."""
    with watched(path=shutil.copy(FORMATS / "fleet-8.db", tmp_path)) as fleet:
        dead, leaky, well = fleet.conditions()
        assert (dead.silent, leaky.muted_until.timestamp(), well.problem) == (True, clock.now + 86_400, False)
        (alarm,) = fleet.events("leaky")
        assert (alarm.note, alarm.acknowledged.timestamp(), list(alarm.ranges)) == (
            "Seen.",
            clock.now,
            ["flow"],
        )
        assert [(each.event, each.cause) for each in Host(fleet).notices(0, 9)] == [
            (1, ""),
            (2, ""),
            (1, "mute"),
        ]
        clock.now += 301
        assert [each.silent for each in fleet.conditions()] == [True, False, True]


@pytest.mark.parametrize("sample", ["fleet-4-named.db", "fleet-7.db"])
def test_a_key_of_an_earlier_format_falls_silent_unless_it_is_heard(clock, sample, tmp_path):
    clock.now = 2e9  # after the samples were made
    with watched(path=shutil.copy(FORMATS / sample, tmp_path)) as fleet:
        assert not fleet.conditions("a")[0].silent
        clock.now += 3601
        assert fleet.conditions("a")[0].silent
