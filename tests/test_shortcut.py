"""A fleet's routine readings take a short way, which must end where the long one does."""

import dataclasses
import itertools
import threading

import numpy as np
import pytest
from helpers import as_stream, blobs, messy_stream, state_of, strike_at, trained
from online_lvq.fleet._engine import FleetEngine
from online_lvq.fleet._traffic import Traffic

from online_lvq import Fleet, GLVQClassifier

STREAM = as_stream(*blobs(150, spread=2.0))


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


@pytest.mark.parametrize("settings", [{}, {"class_weight": {"class 1": 3, "class 2": 0}}], ids=str)
def test_both_ways_give_the_same_answers_models_and_statistics(settings, monkeypatch, tmp_path):
    def run(name):
        fleet, answers = Fleet(GLVQClassifier(**settings), path=tmp_path / name, max_loaded=2), []
        for i, (x, y) in enumerate(messy_stream(5000)):
            key, x = (
                i // 700 % 3 if i < 2500 else 0,
                x | {"mode": "uv"[i % 2], "count": i % 5, "on": i % 3 == 0},
            )
            x |= {"a": np.float32(1.5)} if i % 50 == 0 else {"b": 1e4 + i} if i > 4900 else {}
            answers += [fleet.predict_one(key, x), fleet.answer_one(key, x), fleet.learn_one(key, x, y)]
            x.clear()  # the journal must have a copy
        fleet.backup(tmp_path / f"{name}.copy")
        with fleet, Fleet(GLVQClassifier(), path=tmp_path / f"{name}.copy") as replayed:
            assert contents(replayed) == contents(fleet)
            return answers, contents(fleet)

    short = run("short")
    monkeypatch.setattr(FleetEngine, "shortcut", lambda *_: None)
    assert short == run("long")


def test_routine_readings_do_take_it(monkeypatch):
    fleet = fed(Fleet(GLVQClassifier()), STREAM[:20])
    monkeypatch.delattr(Traffic, "learn")
    monkeypatch.delattr(Traffic, "answer")
    model = trained(GLVQClassifier(), STREAM)
    assert fed(fleet, STREAM[20:]).predict_one("k", {0: 1.0}) == model.predict_one({0: 1.0})


def test_a_refused_reading_and_a_closed_fleet_change_nothing():
    fleet = fed(Fleet(GLVQClassifier(max_features=4)), STREAM)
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
        fleet = fed(Fleet(GLVQClassifier()), STREAM[:n])
        if not strike_at(place, interrupt, fleet.learn_one, "k", *STREAM[n]):
            break
        outcomes.add((fleet.stats("k").samples, fleet["k"].to_bytes()))
    assert outcomes <= {(i, trained(GLVQClassifier(), STREAM[:i]).to_bytes()) for i in (n, n + 1)}
    assert place > 10


def test_threads_lose_no_reading():
    fleet = Fleet(GLVQClassifier(), max_loaded=2)
    threads = [threading.Thread(target=fed, args=(fleet, STREAM * 10, key)) for key in "aabc"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert fleet.stats("a").samples == state_of(fleet["a"]).clock == 3000
    assert fleet["b"].to_bytes() == trained(GLVQClassifier(), STREAM * 10).to_bytes()
