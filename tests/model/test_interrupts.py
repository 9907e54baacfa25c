"""A signal's handler may run between any two lines. These tests try each place in turn."""

import itertools
import signal
import sys
import threading
import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import as_stream, blobs, machine, state_of, strike_at, trained

from online_lvq import GLVQClassifier, SignalClassifier, from_bytes

STREAM = as_stream(*blobs(80, spread=2.0))
SAMPLES = {
    "known": ({0: 1.0, 1: 2.0}, 1, 2.0),
    "new features": ({0: 1.0, "a": 2.0, "b": 3.0}, 1, 1.0),
    "new category": ({0: 1.0, "mode": "idle"}, 1, 1.0),
    "new class": ({0: 1.0, "a": 2.0}, "new", 1.0),
}


def is_free(model):
    other = threading.Thread(target=model.predict_proba_one, args=[{}], daemon=True)
    other.start()
    other.join(30)
    return not other.is_alive() and not state_of(model).locked


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES.keys())
@pytest.mark.parametrize(
    "settings",
    [{"absent": "zero"}, pytest.param({"relevance": "local-matrix"}, marks=pytest.mark.slow)],
    ids=str,
)
def test_a_sample_is_learned_wholly_or_not_at_all(settings, sample):
    before = trained(GLVQClassifier(**settings), STREAM).to_bytes()
    (whole := from_bytes(before)).learn_one(*sample)
    after, outcomes = whole.to_bytes(), set()
    for place in itertools.count():
        model, saved = from_bytes(before), []

        def save_and_interrupt(model=model, saved=saved):
            saved.append(model.to_bytes())
            interrupt()

        if not strike_at(place, save_and_interrupt, model.learn_one, *sample):
            break
        outcomes.update([*saved, model.to_bytes()])
        assert is_free(model)
        if model.to_bytes() == before:
            model.learn_one(*sample)
        assert model.to_bytes() == after
    assert outcomes == {before, after}


def outcomes_of_interrupting(stored, change, step=1):
    """What a handler would save, and what Ctrl-C would leave, at each place in the change."""
    outcomes = set()
    for place in itertools.count(0, step):
        model = from_bytes(stored)

        def save_and_interrupt(model=model):
            outcomes.add(model.to_bytes())
            interrupt()

        if not strike_at(place, save_and_interrupt, change, model):
            return outcomes, model.to_bytes()
        outcomes.add(model.to_bytes())
        assert getattr(model, "lr", 0) == getattr(from_bytes(model.to_bytes()), "lr", 0)


@pytest.mark.parametrize(
    "change",
    [lambda m: setattr(m, "lr", 0.5), lambda m: m.rename_class(0, 1), lambda m: m.drop_feature(0)],
    ids=["setting", "merge", "feature"],
)
def test_an_edit_is_made_wholly_or_not_at_all(change):
    before = trained(GLVQClassifier(), STREAM).to_bytes()
    outcomes, after = outcomes_of_interrupting(before, change, step=3)
    assert outcomes == {before, after}


@pytest.mark.parametrize("window", [1, 64])
@pytest.mark.parametrize(
    "change",
    [
        lambda m: m.label_between(90, 200, "new"),
        lambda m: m.observe_one({"vibration": 1.0, "current": 0.0}),
        lambda m: m.observe_many(machine(0, 1)),
        lambda m: m.drop_feature("current"),
    ],
    ids=["label", "reading", "block", "channel"],
)
def test_no_window_is_lost_or_learned_twice(window, change):
    model = SignalClassifier(GLVQClassifier(), window=window, max_waiting=20)
    model.observe_many(machine(0, 191))
    model.label_between(0, 80 if window > 1 else 175, "ok")
    outcomes, after = outcomes_of_interrupting(before := model.to_bytes(), change, step=5)
    assert outcomes | {after} == {before, after}


@pytest.mark.parametrize("role", ["label", "name"])
def test_an_interrupt_inside_a_hash_is_not_swallowed(role):
    class State(tuple):
        def __hash__(self):
            return interrupt() if armed and armed.pop() else 1

    armed, name, label = [], *(("a", State) if role == "label" else (State(), str))
    model = trained(GLVQClassifier(), [({name: 1.0, "b": 1.0}, label())] * 3)
    x = {"b": 1.0, name: 1.0}
    armed.append(True)
    with pytest.raises(KeyboardInterrupt):
        model.learn_one(x, label())  # a label that is the very same object would not be hashed
    assert state_of(model).clock == 3


@pytest.mark.parametrize("method", ["predict_proba_one", "explain_one", "novelty_one"])
def test_no_lock_stays_held(method):
    model = trained(GLVQClassifier(), STREAM)
    for place in itertools.count():
        if not strike_at(place, interrupt, getattr(model, method), {0: 1.0}):
            break
        assert is_free(model)
    assert place > 5


@pytest.mark.skipif(sys.platform == "win32", reason="needs an alarm signal")
@pytest.mark.parametrize("learning", [False, True])
def test_a_batch_stops_early_and_keeps_whole_rows(learning):
    X = np.lib.stride_tricks.sliding_window_view(np.random.default_rng(0).random(20_000_000), 64)
    y, model = np.arange(len(X)) % 3, GLVQClassifier()
    model.learn_many(X[:2000], y[:2000])
    twin, started = from_bytes(model.to_bytes()), time.monotonic()

    def when_under_way(*_):
        if state_of(model).clock > 2000 or (not learning and time.monotonic() > started + 1):
            signal.setitimer(signal.ITIMER_REAL, 0)
            interrupt()

    previous = signal.signal(signal.SIGALRM, when_under_way)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
        with pytest.raises(KeyboardInterrupt):
            model.learn_many(X, y) if learning else model.predict_many(X)
    finally:
        signal.signal(signal.SIGALRM, previous)
    done = state_of(model).clock - 2000
    twin.learn_many(X[: done + 100], y[: done + 100])
    model.learn_many(X[done : done + 100], y[done : done + 100])
    assert done < len(X) / 10
    assert is_free(model)
    assert model.to_bytes() == twin.to_bytes()


def peak_megabytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_sparse_dicts_are_never_all_made_dense():
    model = GLVQClassifier.textbook(absent="zero")
    model.learn_many([{0: 1.0}], [0])

    def refused():
        with pytest.raises(ValueError, match="max_features"):
            model.learn_many([{i: 1.0} for i in range(11_000)], [0] * 11_000)

    assert peak_megabytes(refused) < 20
    rows = [{i % 2000: 1.0} for i in range(30_000)]
    assert peak_megabytes(lambda: model.learn_many(rows, np.arange(len(rows)) % 2)) < 200  # dense: 480
    assert state_of(model).clock == 30_001


def test_odd_batches_get_a_result_or_a_clean_refusal():
    model = trained(GLVQClassifier(), [({"v": 0.0}, 2**63 + 1), ({"v": 1.0}, -1)])
    assert model.predict_many([{"v": 0}, pd.Series({"v": 1.0})]).tolist() == [2**63 + 1, -1]
    model.learn_many([], [])
    assert len(model.predict_many([])) == 0
    with pytest.raises(ValueError, match="named nan"):
        model.learn_many(pd.DataFrame({0.5: [0, 1], np.nan: [1, 2]}), [0, 1])
    assert (list(model.relevances), model.labels) == (["v"], [2**63 + 1, -1])
