"""Keys, ids and labels, and calls that take effect wholly or not at all."""

import contextlib
import dataclasses
import itertools
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import (
    as_stream,
    blobs,
    machine,
    messy_stream,
    run_python,
    state_of,
    strike_at,
    trained,
)

from online_lvq import CheckpointError, Fleet, GLVQClassifier, KeyStats, SignalClassifier
from online_lvq.cli import main

STREAM = messy_stream(240)
BLOBS = as_stream(*blobs(150, spread=2.0))


@pytest.mark.parametrize("max_loaded", [1, 256])
def test_each_key_equals_a_model_of_its_own(make, max_loaded):
    keys = ["a", 7, ("x", 1), "'; DROP TABLE models; --"]
    template = trained(make(), STREAM[:5])
    fleet, models = Fleet(template, max_loaded=max_loaded), {key: trained(make(), STREAM[:5]) for key in keys}
    template.learn_one({"z": 1.0}, "after the fleet was built")
    right = dict.fromkeys(keys, 0)
    for i, (x, y) in enumerate(STREAM[:200]):
        key = keys[i % 4]
        assert fleet.predict_proba_one(key, x) == models[key].predict_proba_one(x)
        prediction = fleet.predict_one(key, x, id=i)
        assert prediction == models[key].predict_one(x)
        assert fleet.label_one(key, i, y) if i % 3 else fleet.learn_one(key, x, y, id=i)
        models[key].learn_one(x, y)
        right[key] += prediction == y
        assert len(fleet._lvq_pipeline.groups.classifiers._loaded) <= max_loaded
    assert set(fleet) == set(keys)
    for key, model in models.items():
        assert fleet[key].to_bytes() == model.to_bytes()
        assert counts(fleet.stats(key)) == (50, right[key] / 50, len(model.prototypes), 0)


def test_a_redelivery_is_not_learned_twice(path):
    with Fleet(GLVQClassifier(), path=path) as fleet:
        assert fleet.predict_one("k", {"a": 1.0}, id=1) is None
        assert fleet.label_one("k", 1, "p")
        assert fleet.learn_one("k", {"a": 2.0}, "q", id=2)
    with Fleet(GLVQClassifier(), path=path) as fleet:
        assert fleet.predict_one("k", {"a": 1.0}, id=1) is None
        assert not fleet.label_one("k", np.int64(1), "p")
        assert not fleet.learn_one("k", {"a": 2.0}, "q", id=2.0)
        assert not fleet.label_one("k", "1", "p")
        assert not fleet.label_one("other", 1, "p")
        assert (fleet.stats("k").samples, len(fleet)) == (2, 1)


def test_waiting_readings_are_bounded_and_survive_a_restart(path):
    with Fleet(GLVQClassifier(), path=path, max_waiting=3) as fleet:
        for i in range(10):
            fleet.predict_one("k", {("a", 1): float(i), "gap": None}, id=i)
        assert counts(fleet.stats("k")) == (0, None, 0, 3)
    with Fleet(GLVQClassifier(), path=path) as fleet:
        assert [fleet.label_one("k", i, "p") for i in (6, 7)] == [False, True]
        assert fleet["k"].prototypes[0].x["a", 1] == 7.0


def test_a_commit_is_all_or_nothing(path):
    with pytest.raises(RuntimeError), Fleet(GLVQClassifier(), path=path, max_loaded=1) as fleet:
        fleet.predict_one("kept", {"a": 1.0}, id=1)
        fleet.commit()
        fleet.label_one("kept", 1, "p")
        fleet.learn_one("lost", {"a": 1.0}, "p")
        raise RuntimeError
    with pytest.raises(ValueError, match="closed"):
        fleet.commit()
    with Fleet(GLVQClassifier(), path=path) as fleet:
        assert list(fleet) == ["kept"]
        assert counts(fleet.stats("kept")) == (0, None, 0, 1)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda fleet, key: fleet.predict_one(key, {"new": "1.5"}, id=2), TypeError),
        (lambda fleet, key: fleet.predict_one(key, {"a": 1.0}, id=[2]), TypeError),
        (lambda fleet, key: fleet.predict_one(None, {"a": 1.0}), TypeError),
        (lambda fleet, key: fleet.learn_one(key, {"a": "1.5"}, "p", id=2), TypeError),
        (lambda fleet, key: fleet.learn_one(key, {frozenset(): 1.0}, "p"), TypeError),
        (lambda fleet, key: fleet.learn_one(key, {"a": 1.0}, frozenset()), TypeError),
        (lambda fleet, key: fleet.predict_one(key, dict.fromkeys(range(10_001), 1.0), id=2), ValueError),
        (lambda fleet, key: fleet.label_one(key, 1, None), ValueError),
    ],
)
@pytest.mark.parametrize("key", ["known", "new"])
def test_a_bad_reading_changes_nothing(call, error, key):
    fleet = Fleet(GLVQClassifier())
    fleet.predict_one("known", {"a": 1.0}, id=1)
    before = fleet.stats("known")
    with pytest.raises(error):
        call(fleet, key)
    fleet.commit()
    assert list(fleet) == ["known"]
    assert fleet.stats("known") == before


def test_a_damaged_model_stops_only_its_own_key(path, sql):
    with Fleet(GLVQClassifier(), path=path) as fleet:
        for key in ("bad", "worse", "good"):
            fleet.learn_one(key, {"a": 1.0}, "p")
    sql(path, """UPDATE checkpoints SET checkpoint = substr(checkpoint, 1, 500) WHERE model != '"good"'""")
    with Fleet(GLVQClassifier(), path=path) as fleet:
        with pytest.raises(CheckpointError, match="bad"):
            fleet.predict_one("bad", {"a": 1.0})
        assert fleet.predict_one("good", {"a": 1.0}) == "p"
        fleet["bad"] = fleet["good"]
        del fleet["worse"]
        assert (fleet.predict_one("bad", {"a": 1.0}), "worse" in fleet) == ("p", False)
        with pytest.raises(KeyError):
            fleet["worse"]


def test_threads_lose_nothing():
    fleet, stream = Fleet(GLVQClassifier(), max_loaded=2), as_stream(*blobs(150))

    def feed(_):
        for i, (x, y) in enumerate(stream):
            fleet.learn_one(i % 3, x, y)
        fleet.commit()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(feed, range(4)))
    assert [state_of(fleet[key]).clock for key in fleet] == [200, 200, 200]


@pytest.mark.parametrize("free", [0, 1 << 40], ids=["full disk", "room for the cache"])
def test_the_log_checkpoints_and_the_cache_give_one_model(path, monkeypatch, free):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    rng, models, stream = np.random.default_rng(0), {}, iter(as_stream(*blobs(2400, spread=2.0)))
    for template in (GLVQClassifier(), trained(GLVQClassifier(max_prototypes=20), STREAM)) * 2:
        with contextlib.suppress(InterruptedError), Fleet(template, path=path, max_loaded=2) as fleet:
            for x, y in itertools.islice(stream, 600):
                key = int(rng.choice([0, 1, 2, 3 + len(models)], p=[0.8, 0.1, 0.09, 0.01]))
                fleet.learn_one(key, x, y)
                models.setdefault(key, template.clone(include_attributes=True)).learn_one(x, y)
            fleet.commit()
            raise InterruptedError  # as a kill would, this leaves the log as it is
    with Fleet(GLVQClassifier(), path=path) as fleet:
        assert {key: fleet[key].to_bytes() for key in fleet} == {k: m.to_bytes() for k, m in models.items()}


def test_an_interrupted_label_is_learned_once():
    def interrupt():
        raise KeyboardInterrupt

    expected = trained(GLVQClassifier(), STREAM[:3]).to_bytes()
    for place in itertools.count():
        fleet = Fleet(trained(GLVQClassifier(), STREAM[:2]), max_loaded=1)
        fleet.predict_one("k", STREAM[2][0], id=1)
        fleet.learn_one("other", *STREAM[0])
        if not strike_at(place, interrupt, fleet.label_one, "k", 1, STREAM[2][1]):
            break
        fleet.commit()
        fleet.label_one("k", 1, STREAM[2][1])
        assert (fleet["k"].to_bytes(), fleet.stats("k").samples, fleet.stats("other").samples) == (
            expected,
            1,
            1,
        )
    assert place > 100


def test_odd_labels_are_learned_whole(path):
    with Fleet(GLVQClassifier(), path=path) as fleet:
        for value, y in enumerate([np.int64(0), ("fault", 3), 10**5000]):
            fleet.learn_one("k", {"v": value}, y)
    with Fleet(GLVQClassifier(), path=path) as fleet:
        assert len(fleet["k"].labels) == len(fleet.stats("k").recall) == 3


def counts(stats):
    return stats.samples, stats.accuracy, stats.prototypes, stats.waiting


def test_statistics_that_differ_in_any_field_are_unequal():
    figures = {"samples": 1, "accuracy": 1.0, "prototypes": 1, "waiting": 0}
    assert KeyStats(**figures) == KeyStats(**figures) != KeyStats(**figures, missing=0.5)


@pytest.mark.parametrize("history", [False, True])
def test_an_id_that_comes_with_other_values_is_a_new_reading(history):
    fleet = Fleet(trained(GLVQClassifier(), [({"a": 0.0}, "low"), ({"a": 9.0}, "high")]), history=history)
    assert fleet.predict_one("k", {"a": 1.0, "b": 2}, id=1) == "low"
    assert fleet.label_one("k", 1, "low")
    assert fleet.predict_one("k", {"b": 2.0, "a": 1.0, "gap": None}, id=1) == "low"
    assert not fleet.label_one("k", 1, "low")
    assert fleet.predict_one("k", {"a": 8.0}, id=1) == "high"
    assert fleet.label_one("k", 1, "high")
    assert fleet.learn_one("k", {"a": 7.0}, "high", id=1)
    assert (fleet.stats("k").samples, fleet.stats("k").reused_ids) == (3, 2)


def test_the_baselines_and_each_class_recall():
    fleet = Fleet(GLVQClassifier())
    for value, y in [(0, "ok"), (0, "ok"), (0, "ok"), (9, "fault"), (0, "ok")]:
        fleet.learn_one("k", {"a": value}, y)
    stats = fleet.stats("k")
    assert (stats.majority_accuracy, stats.last_label_accuracy) == (4 / 5, 2 / 5)
    assert stats.recall == {"ok": 3 / 4, "fault": 0.0}
    assert abs(stats.last_labelled - stats.last_seen).total_seconds() < 60
    assert fleet.explain_one("k", {"a": 0}) == fleet["k"].explain_one({"a": 0})
    assert fleet.novelty_one("k", {"a": 4}) == fleet["k"].novelty_one({"a": 4})


def test_a_dead_sensor_and_a_drift_show_without_labels(path, capsys):
    template, stream = trained(GLVQClassifier(), as_stream(*blobs(3000))), as_stream(*blobs(600, seed=1))
    with Fleet(template, path=path, max_loaded=2) as fleet:
        for i, (x, _) in enumerate(stream):
            fleet.predict_one("well", x, id=i)
            fleet.predict_one("dead", x | {0: None} if i > 200 else x, id=i)
            fleet.predict_one("drifted", x | {1: x[1] + 4} if i > 200 else x, id=i)
    with Fleet(template, path=path) as fleet:
        well, dead, drifted = map(fleet.stats, ["well", "dead", "drifted"])
    assert (well.missing, well.last_drift, well.last_labelled, well.accuracy) == (0, None, None, None)
    assert well.novel < 0.06
    assert dead.missing == pytest.approx(1 / 4, abs=0.01)
    assert drifted.novel > 0.5
    assert drifted.last_drift <= drifted.last_seen
    assert main(["inspect", str(path), "--json"]) == 0
    assert [row["key"] for row in json.loads(capsys.readouterr().out)] == ["drifted", "dead", "well"]
    assert main(["inspect", str(path)]) == 0
    assert capsys.readouterr().out.splitlines()[1].startswith("drifted")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_copy_of_a_fleet_in_memory_is_its_own():
    script = """
import os, online_lvq
fleet = online_lvq.Fleet(online_lvq.GLVQClassifier(), max_loaded=1)
def teach(y):
    for key in "abcabc":
        fleet.learn_one(key, {"v": 1.0}, y)
teach("parent")
if os.fork() == 0:
    teach("child")
    os._exit(0)
os.wait()
print([fleet[key].labels for key in "abc"])
"""
    assert run_python("-c", script).stdout.strip() == str([["parent"]] * 3)


@pytest.mark.parametrize("change", ["delete", "assign"])
def test_an_unloaded_model_does_not_come_back(change):
    fleet = Fleet(GLVQClassifier(), max_loaded=1)
    for key in "abc":
        fleet.learn_one(key, {"v": 1.0}, key)
    if change == "delete":
        del fleet["a"]
    else:
        fleet["a"] = GLVQClassifier()
    assert [fleet.predict_one(key, {"v": 1.0}) for key in "abc"] == [None, "b", "c"]


def test_a_takeover_counts_as_drift():
    fleet, (X, y) = Fleet(GLVQClassifier()), blobs(1500)
    for i, (x, label) in enumerate(as_stream(X, y)):
        fleet.learn_one("k", x, (label + (i >= 1200)) % 3)
        assert i != 1199 or fleet.stats("k").last_drift is None
    assert state_of(fleet["k"]).born >= 1200
    assert fleet.stats("k").novel < 0.1
    assert fleet.stats("k").last_drift is not None


def test_a_commit_by_a_signal_handler_holds_whole_calls(path):
    for place in itertools.count():
        path.unlink(missing_ok=True)
        with contextlib.suppress(InterruptedError), Fleet(GLVQClassifier(), path=path) as fleet:
            fleet.learn_one("k", {"a": 0.0}, "p")
            fleet.predict_one("k", {"a": 1.0}, id=1)
            struck = strike_at(place, fleet.commit, fleet.label_one, "k", 1, "p")
            assert state_of(fleet["k"]).clock == 2
            raise InterruptedError
        if not struck:
            break
        with Fleet(GLVQClassifier(), path=path) as fleet:
            fleet.label_one("k", 1, "p")
            assert state_of(fleet["k"]).clock == fleet.stats("k").samples == 2
    assert place > 20


def test_a_new_key_takes_only_what_its_template_learned():
    template, block = SignalClassifier(GLVQClassifier(), window=32), machine(1, 32)
    template.observe_many(machine(0, 100)[["vibration"]], np.arange(100) + 5000.5)
    template.observe_many(machine(0, 100), np.arange(100) + 6000.5)
    template.label_between(6000, 6050, "ok")
    fleet = Fleet(template)
    (window,) = fleet.observe_many("new", block)
    assert (window.start, window.end, window.prediction, fleet.stats("new").waiting) == (0, 31, "ok", 1)
    assert window.features.keys() == template.model.relevances.keys()


def contents(fleet):
    undated = {"last_seen": None, "last_labelled": None}
    stats = {key: dataclasses.asdict(fleet.stats(key)) | undated for key in fleet}
    return {
        key: (fleet[key].to_bytes(), each | {"last_drift": bool(each["last_drift"])})
        for key, each in stats.items()
    }


def fed(fleet, stream, key="k"):
    for x, y in stream:
        fleet.learn_one(key, x, y)
    return fleet


def test_a_refused_reading_and_a_closed_fleet_change_nothing():
    fleet = fed(Fleet(GLVQClassifier(max_features=4)), BLOBS)
    before = contents(fleet)
    for x in ({0: 1.0, "fifth": 1.0}, {0: "text"}, {0: [1.0]}):
        with pytest.raises((TypeError, ValueError)):
            fleet.learn_one("k", x, 1)
    assert contents(fleet) == before
    fleet.close()
    with pytest.raises(ValueError, match="closed"):
        fleet.predict_one("k", {0: 1.0})


@pytest.mark.parametrize("n", [30, 31, 60], ids=lambda n: f"after {n}")
def test_an_interrupted_reading_is_learned_and_counted_or_neither(n):
    def interrupt():
        raise KeyboardInterrupt

    outcomes = set()
    for place in itertools.count(0, 1 if n == 60 else 7):
        fleet = fed(Fleet(GLVQClassifier()), BLOBS[:n])
        if not strike_at(place, interrupt, fleet.learn_one, "k", *BLOBS[n]):
            break
        outcomes.add((fleet.stats("k").samples, fleet["k"].to_bytes()))
    assert outcomes <= {(i, trained(GLVQClassifier(), BLOBS[:i]).to_bytes()) for i in (n, n + 1)}
    assert place > 10


def test_a_nested_reading_is_its_flat_twin():
    nested, flat = Fleet(GLVQClassifier(), history=True), Fleet(GLVQClassifier(), history=True)
    for x, y in BLOBS:
        ours, theirs = (
            {"motor": {"amps": x[0], "case": {"c": x[1]}}},
            {"motor.amps": x[0], "motor.case.c": x[1]},
        )
        for method in ("answer_one", "predict_proba_one", "novelty_one", "explain_one"):
            assert getattr(nested, method)("k", ours) == getattr(flat, method)("k", theirs)
        assert nested.learn_one("k", ours, y) and flat.learn_one("k", theirs, y)
    assert contents(nested) == contents(flat)


def test_a_label_that_follows_its_answer_is_learned_with_its_own_values():
    fleet, model = Fleet(GLVQClassifier()), GLVQClassifier()
    for i, (x, y) in enumerate(BLOBS):
        fleet.predict_one("k", reused := dict(x))
        reused[0] += i % 2
        fleet.learn_one("k", reused, y)
        model.learn_one(reused, y)
    assert fleet["k"].to_bytes() == model.to_bytes()
