"""Fleets whose keys share a model."""

import contextlib
import math
import pickle
import warnings
from operator import attrgetter

import numpy as np
import pytest
from helpers import (
    FORMATS,
    as_stream,
    blobs,
    chessboard,
    machine,
    messy_stream,
    send_block,
    send_label,
    state_of,
    teach,
    trained,
    windowed,
)

from online_lvq import Fleet, GLVQClassifier, from_bytes
from online_lvq.fleet._host import Stretch
from online_lvq.fleet._reports import survey

STREAM, LATER = as_stream(*blobs(300, spread=0.8)), as_stream(*blobs(200, spread=0.8, seed=1))


def accuracy(fleet, key, stream):
    return np.mean([fleet.predict_one(key, x) == y for x, y in stream])


def shifted(stream, offset):
    return [({name: value + offset for name, value in x.items()}, y) for x, y in stream]


@pytest.mark.parametrize("history", [False, True])
def test_a_label_on_one_key_helps_a_key_that_joins_later(make, history):
    fleet = Fleet(make(), shared=True, history=history)
    for i, (x, y) in enumerate(STREAM):
        fleet.predict_one("taught", x, id=i)
        assert fleet.label_one("taught", i, y)
    assert accuracy(fleet, "new", LATER) > 0.9
    assert (fleet.stats("taught").samples, fleet.stats("new").samples, len(fleet)) == (300, 0, 2)


@pytest.mark.parametrize("history", [False, True])
@pytest.mark.parametrize("window", [1, 64])
def test_each_key_keeps_its_own_windows_and_clock(history, window):
    fleet, alone = Fleet(windowed(window=window), shared=True, history=history), windowed(window=window)
    teach(fleet, "taught", [0, 1])
    block, windows = machine(1, 200), []
    for start in range(0, 200, 25):
        windows += fleet.observe_many("new", block[start : start + 25])
        fleet.observe_many("other", machine(0, 10))
    assert [(w.start, w.end, w.features) for w in windows] == [
        (w.start, w.end, w.features) for w in alone.observe_many(block)
    ]
    assert fleet.stats("new").waiting == len(windows) == fleet.label_between("new", 0, 200, 1)
    assert fleet.label_between("new", 0, 200, 1) == fleet.stats("new").waiting == 0


def test_a_fault_named_once_is_known_on_a_machine_that_has_had_it_all_its_life():
    fleet = Fleet(windowed(), shared=True)
    teach(fleet, "taught", [0, 2])
    windows = fleet.observe_many("new", machine(2, 5000, seed=9))
    assert {(window.prediction, window.unsure) for window in windows} == {(2, False)}


def test_a_devices_own_offset_is_taken_out():
    fleet = Fleet(GLVQClassifier(), shared=True)
    for i, (x, y) in enumerate(STREAM * 2):
        fleet.learn_one(i % 3, *shifted([(x, y)], i % 3 - 1)[0])
    far = shifted(LATER, 4.0)
    assert accuracy(fleet, "far", far) < accuracy(fleet, "far", far) > 0.85
    assert np.mean([trained(GLVQClassifier(), STREAM).predict_one(x) == y for x, y in far[:20]]) < 0.7


def test_the_prototypes_take_over_where_centres_say_nothing():
    fleet, stream = Fleet(GLVQClassifier(), shared=True), as_stream(*chessboard(2000))
    for i, (x, y) in enumerate(stream[:1500]):
        fleet.learn_one(i % 5, x, y)
    assert accuracy(fleet, "new", stream[1500:]) > 0.9
    assert accuracy(Fleet(trained(GLVQClassifier(), stream[:1500]), shared=True), "new", stream[1500:]) > 0.9


def test_categories_alone_are_enough():
    fleet = Fleet(GLVQClassifier(), shared=True)
    stream = [({"mode": "abc"[i % 3], "site": "pq"[i % 2]}, i % 3 == 2) for i in range(60)]
    for x, y in stream:
        fleet.learn_one("taught", x, y)
    assert accuracy(fleet, "new", stream) == 1


@pytest.mark.parametrize("shared", [False, True])
def test_one_class_is_never_a_sure_answer(shared):
    fleet, windows = Fleet(GLVQClassifier(), shared=shared), Fleet(windowed(), shared=shared)
    assert fleet.answer_one("k", {"a": 1.0}).unsure
    for x, _ in STREAM:
        fleet.learn_one("k", x, "ok")
    teach(windows, "k", [0])
    assert fleet.predict_proba_one("k", LATER[0][0]) == {"ok": 1.0}
    for answer in fleet.answer_one("k", LATER[0][0]), windows.observe_many("k", machine(0))[-1]:
        assert answer.unsure
        assert answer.probability <= 0.5 if shared else answer.probability == 1.0


def test_a_device_unlike_any_taught_gets_an_unsure_answer():
    fleet = Fleet(GLVQClassifier(), shared=True)
    for i, (x, y) in enumerate(STREAM):
        fleet.learn_one(i % 3, x, y)
    assert np.mean([fleet.answer_one("like", x).unsure for x, _ in LATER]) < 0.05
    strange = [{0: 40 + x[0] / 10, 1: x[1] / 10, 2: -30.0, 3: 0.0} for x, _ in LATER]
    assert all(fleet.answer_one("unlike", x).unsure for x in strange)
    first = fleet.answer_one("unlike", strange[0], id=1)
    assert fleet.answer_one("unlike", strange[0], id=1) == first


@pytest.mark.parametrize("bad", [1e300, -1e12, math.inf, None])
@pytest.mark.parametrize("place", [0, 1, 40, 299])
def test_one_bad_reading_harms_neither_the_group_nor_its_key(bad, place):
    fleet = Fleet(GLVQClassifier(), shared=True)
    for i, (x, y) in enumerate(STREAM):
        fleet.learn_one("k", dict.fromkeys(x, bad) if i == place else x, y)
    assert accuracy(fleet, "k", LATER) > 0.9
    assert np.mean([fleet.answer_one("k", x).unsure for x, _ in LATER]) < 0.1
    from_bytes(fleet["k"].to_bytes())


def test_a_keys_copy_answers_and_explains_as_the_fleet_does():
    fleet, stream = Fleet(GLVQClassifier(), shared=True), messy_stream(400)
    for i, (x, y) in enumerate(stream):
        fleet.learn_one(i % 2, x | {"mode": y[-1] + "!"}, y)
    copy = pickle.loads(pickle.dumps(fleet[1]))
    for x, _ in stream[:50]:
        chances, explanation = fleet.predict_proba_one(1, x), fleet.explain_one(1, x)
        assert (chances, explanation) == (copy.predict_proba_one(x), copy.explain_one(x))
        odds = math.log(chances[explanation.prediction] / chances[explanation.runner_up])
        assert list(explanation.evidence) == ["centres", "baseline", "prototypes"]
        assert sum(explanation.evidence.values()) == pytest.approx(odds)


def test_an_explanation_names_the_feature_that_differs():
    fleet, rng = Fleet(GLVQClassifier(), shared=True), np.random.default_rng(0)
    for i in range(200):
        fleet.learn_one("k", {"hum": rng.normal(), "heat": rng.normal(5 * (i % 2))}, i % 2)
    strengths = fleet.explain_one("k", {"hum": 1.0, "heat": 5.0}).strengths
    assert strengths["heat"] > 3 * abs(strengths["hum"])


def test_a_repair_that_is_assigned_back_serves_the_whole_group():
    fleet = Fleet(GLVQClassifier(), shared=True, history=True)
    for i, (x, y) in enumerate(STREAM):
        fleet.learn_one("a", x | {"junk": x[0] ** 2}, y, id=i)
    repaired = fleet["a"]
    repaired.drop_class(2)
    repaired.drop_feature("junk")
    fleet["a"] = repaired
    assert accuracy(fleet, "b", [(x, y) for x, y in LATER if y != 2]) > 0.9
    assert set(fleet["b"].labels) == {0, 1}
    with pytest.raises(ValueError, match="history has no reading"):
        fleet.relabel_one("a", 0, None)


@pytest.mark.parametrize("history", [False, True])
@pytest.mark.parametrize("max_loaded", [1, 256])
def test_a_key_that_moves_takes_the_labels_that_its_history_holds(history, max_loaded):
    moved, always = (Fleet(windowed(), shared=True, history=history, max_loaded=max_loaded) for _ in range(2))
    assert always.set_group("fan", "fans") == 0
    for fleet in (moved, always):
        fleet.set_group("old fan", "fans")
        teach(fleet, "pump", [0])
        teach(fleet, "fan", [1])
        teach(fleet, "old fan", [2])
    assert moved.set_group("fan", "fans") == 37 * history
    assert [moved.stats(key).group for key in ("pump", "fan")] == [None, "fans"]
    if history:
        assert all(moved[key].to_bytes() == always[key].to_bytes() for key in moved)
    else:
        assert (moved["pump"].labels, moved["fan"].labels) == ([0, 1], [2])
    with pytest.raises(ValueError, match="shared=True"):
        Fleet(windowed()).set_group("fan", "fans")


@pytest.mark.parametrize("history", [False, True])
@pytest.mark.parametrize("raw", [False, True])
def test_kills_and_evictions_change_nothing(tmp_path, history, raw):
    template, path = windowed() if raw else GLVQClassifier(), tmp_path / "f.db"
    steady = Fleet(template, shared=True, history=history)
    for step in range(6):
        options = {} if step else {"shared": True, "history": history}  # the file remembers them
        with (
            contextlib.suppress(InterruptedError),
            Fleet(template, path=path, max_loaded=1, **options) as fleet,
        ):
            for each in (fleet, steady):
                for key in range(5):
                    each.set_group(key, key % 3)
                    if raw:
                        teach(each, key, [(key + step) % 3], step)
                    for x, y in [] if raw else STREAM[50 * step + key : 50 * step + 50 : 5]:
                        each.learn_one(key, x, y)
            fleet.commit()
            if step % 3 < 2:
                raise InterruptedError
    with Fleet(template, path=path) as fleet:
        assert all(fleet[key].to_bytes() == steady[key].to_bytes() for key in range(5))
        for key, stats in survey(path).keys:
            assert (stats.samples, stats.recall, stats.group) == attrgetter("samples", "recall", "group")(
                steady.stats(key)
            )
            assert stats.prototypes > 0


def test_without_history_only_the_latest_windows_wait():
    fleet = Fleet(windowed(max_waiting=5), shared=True)
    windows = fleet.observe_many("k", machine(0))
    assert fleet.label_between("k", 0, windows[-6].end, 0) == 0
    assert fleet.label_between("k", 0, 640, 0) == 5


def test_an_early_interval_reaches_a_shared_signal():
    fleet = Fleet(windowed(), shared=True, history=True)
    assert send_label(fleet, "k", Stretch(0, 639), "ok").is_waiting
    for _ in range(2):
        answers = send_block(fleet, "k", machine(0), 1)
        assert len(answers) == fleet.stats("k").samples == 37


def test_rivers_calls_reach_a_shared_signal():
    fleet, alone = Fleet(windowed(), shared=True), windowed()
    for state in (0, 2, 0, 2):
        for x in machine(state, 200).to_dict("records"):
            fleet.learn_one("k", x, state)
            alone.learn_one(x, state)
    assert state_of(fleet["k"].model).clock == state_of(alone.model).clock
    assert fleet.predict_one("k", x) == 2


@pytest.mark.parametrize("history", [False, True])
@pytest.mark.parametrize("had_history", [False, True])
def test_an_existing_fleet_starts_to_share(tmp_path, history, had_history):
    path = tmp_path / "f.db"
    with Fleet(windowed(), path=path, history=had_history) as fleet:
        teach(fleet, "a", [0, 1])
        teach(fleet, "b", [0, 2], seed=5)
        waiting, before = fleet.observe_many("a", machine(1, 64)), fleet.stats("a")
    with pytest.warns(UserWarning, match=r"2 keys now share .* 148 samples .* classes \[.*\]"):
        fleet = Fleet(windowed(), path=path, shared=True, history=history)
    with fleet:
        assert (fleet.stats("a").samples, fleet.stats("a").accuracy) == (before.samples, before.accuracy)
        assert fleet.label_between("a", 0, 10**6, 1) == len(waiting)
        for state in range(3):
            assert fleet.observe_many(state, machine(state, seed=9))[-1].prediction == state
        assert fleet.set_group("b", "other") == 74 * (history or had_history)
    with Fleet(windowed(), path=f"{path}.unshared") as fleet:
        assert fleet["a"].labels == [0, 1]


def test_keys_that_cannot_share_are_left_as_they_were(tmp_path):
    path = tmp_path / "f.db"
    with Fleet(GLVQClassifier(), path=path) as fleet:
        fleet.learn_one("a", {"mode": "idle"}, 0)
        fleet.learn_one("b", {"mode": 1.5}, 1)
    with pytest.raises(ValueError, match=r"cannot share.*max_classes"):
        Fleet(GLVQClassifier(max_classes=1), path=path, shared=True)
    with Fleet(GLVQClassifier(), path=path) as fleet:
        assert [fleet[key].labels for key in "ab"] == [[0], [1]]


@pytest.mark.parametrize("name", ["fleet-1.db", "fleet-2.db", "fleet-2-journals.db"])
def test_a_fleet_of_an_earlier_release_starts_to_share(tmp_path, name):
    (path := tmp_path / name).write_bytes((FORMATS / name).read_bytes())
    with Fleet(GLVQClassifier(), path=path) as fleet:
        classes, keys = {y for key in fleet for y in fleet[key].labels}, list(fleet)
    with warnings.catch_warnings(action="ignore"), Fleet(GLVQClassifier(), path=path, shared=True) as fleet:
        assert (set(fleet[keys[0]].labels), list(fleet)) == (classes, keys)


def test_a_gap_does_not_become_a_zero_when_a_fleet_starts_to_share(tmp_path):
    template, path = GLVQClassifier(absent="zero"), tmp_path / "f.db"
    with Fleet(template, path=path) as fleet:
        for i in range(60):
            fleet.learn_one("a", {"count": i % 5, "bar": None if i % 3 else 50.0 + i % 2}, i % 2)
    with warnings.catch_warnings(action="ignore"), Fleet(template, path=path, shared=True) as fleet:
        usual = fleet.explain_one("a", {"count": 1, "bar": 50.0}).usual
    assert (usual[0]["bar"], usual[1]["bar"]) == pytest.approx((50, 51))


@pytest.mark.parametrize("history", [False, True])
def test_a_signals_single_readings_may_wait_for_their_labels(history):
    fleet, alone = Fleet(windowed(), history=history), windowed()
    for i, x in enumerate(machine(0, 200).to_dict("records")):
        assert fleet.predict_one("k", x, id=i) == alone.predict_one(x)
        assert fleet.label_one("k", i, "ok") if i % 2 else fleet.learn_one("k", x, "ok", id=i)
        assert not fleet.label_one("k", i, "ok")
        alone.learn_one(x, "ok")
    assert fleet["k"].model.to_bytes() == alone.model.to_bytes() and fleet.stats("k").samples == 9
