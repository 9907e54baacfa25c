"""Seeded streams, and shorthands that several test files use."""

import dataclasses
import itertools
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from online_lvq import GLVQClassifier, SignalClassifier
from online_lvq._model.storable import engine_of
from online_lvq.fleet._host import Host, Reading

ROOT = Path(__file__).parents[2]
FORMATS = ROOT / "tests/formats"
METRICS = [None, "diagonal", "matrix", "local-matrix"]


def blobs(n=600, n_features=4, n_classes=3, spread=0.5, seed=0):
    """The classes lie in the same places whatever the seed."""
    centres = np.random.default_rng(99).normal(scale=1.5, size=(n_classes, n_features))
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n)
    return centres[y] + rng.normal(scale=spread, size=(n, n_features)), y


def chessboard(n, seed=0, squares=2, noise=0.0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 2))
    y = (X * squares).astype(int).sum(axis=1) % 2
    return X, np.where(rng.random(n) < noise, 1 - y, y)


def tiles(n, seed=0, squares=30):
    """Four classes in a pattern that, with this many squares, is too fine for 512 prototypes."""
    X = np.random.default_rng(seed).random((n, 2))
    return X, (X * squares).astype(int) % 2 @ [1, 2]


def skewed(n, share=0.01, shift=1.0, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < share).astype(int)
    return rng.normal(size=(n, 6)) + shift * y[:, None] * [1, 1, 0, 0, 0, 0], y


def as_stream(X, y):
    return [(dict(enumerate(row)), label) for row, label in zip(X.tolist(), y.tolist(), strict=True)]


def messy_stream(n=300, seed=0):
    """Gaps of every kind, shuffled keys, and a class and a feature that turn up late."""
    rng = np.random.default_rng(seed)
    stream = []
    for i, (row, label) in enumerate(zip(*blobs(n, 5, 4, spread=1.0, seed=seed), strict=True)):
        x = {}
        for j in rng.permutation(5 if i > n // 3 else 4):
            if rng.random() > 0.05:
                gap = [None, np.nan, np.inf][rng.integers(3)]
                x["abcde"[j]] = gap if rng.random() < 0.05 else float(row[j]) * 10.0 ** (j % 3 - 1)
        if label < 3 or i > n // 2:
            stream.append((x, f"class {label}"))
    return stream


def machine(state, n=640, seed=0):
    """A raw signal whose states 0, 1 and 2 differ only in pitch."""
    rng = np.random.default_rng(seed)
    tone = np.sin(np.arange(n) * [0.3, 1.0, 2.2][state] + rng.random())
    return pd.DataFrame({"vibration": tone + rng.normal(scale=0.3, size=n), "current": rng.normal(size=n)})


def state_of(model):
    return engine_of(model).state


def send_block(fleet, key, X, id):
    """As the service does. Returns the replies."""
    return Host(fleet).observe(Reading(key, X, time.time(), id, form="mended block")).replies


def send_label(fleet, key, where, y, replace=False):
    """As the service does. Returns the receipt."""
    return Host(fleet).label(key, where, y, replace, may_wait=True).receipts[-1]


def windowed(**settings):
    return SignalClassifier(GLVQClassifier(), **({"window": 64, "hop": 16} | settings))


def teach(fleet, key, states, seed=0):
    for i, state in enumerate(states):
        fleet.restart(key)
        windows = fleet.observe_many(key, machine(state, seed=seed + i))
        assert fleet.label_between(key, windows[0].start, windows[-1].end, state) == len(windows)


def undated(stats):
    """Two runs agree in all but their times."""
    return dataclasses.replace(stats, last_seen=None, last_labelled=None, last_drift=None)


def trained(model, stream):
    for x, y in stream:
        model.learn_one(x, y)
    return model


def hits(model, X, y):
    """Whether each row was predicted rightly just before it was learned."""
    return model.predict_learn_many(X, y) == y


def positions(model):
    return np.array([[p.x[name] for name in sorted(p.x)] for p in model.prototypes])


def run_python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert result.returncode == 0, result.stderr
    return result


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def strike_at(place, handler, function, *arguments):
    """Run `handler` as a signal would: when the call enters a Python function or leaves any, the nth time.

    False if the call ended before that.
    """
    events = itertools.count()

    def profile(frame, event, _):
        ours = "online_lvq" in frame.f_globals.get("__name__", "")
        if ours and event in ("call", "return", "c_return") and next(events) == place:
            handler()

    try:
        sys.setprofile(profile)
        function(*arguments)
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return next(events) > place
