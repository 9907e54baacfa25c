"""Made-up machines with faults, and fleets that watch them."""

from datetime import UTC, datetime, timedelta

import numpy as np

from online_lvq import Fleet, GLVQClassifier, LVQDetector, SignalClassifier

START = datetime(2026, 3, 1, 12, tzinfo=UTC)
WINDOW, HOP = 32, 8
FAULTS = {None: (0, 0, 0), "leak": (-12, 0, 0), "flood": (12, 0, 0), "hot": (0, 12, 0), "boost": (0, 0, 12)}


def signal(**settings):
    return SignalClassifier(GLVQClassifier(), window=WINDOW, hop=HOP, **settings)


def readings(n, fault=None, seed=0, offset=0.0):
    values = np.random.default_rng(seed).normal(size=(n, 3)) + FAULTS[fault] + offset
    return [dict(zip(("flow", "celsius", "amps"), row, strict=True)) for row in values.tolist()]


def watched(template=None, **settings):
    return Fleet(
        template or GLVQClassifier(),
        **{"shared": True, "history": True, "detector": LVQDetector()} | settings,
    )


def feed(fleet, key, rows):
    return [fleet.answer_one(key, x) for x in rows]


def at(second):
    return START + timedelta(seconds=second)


def play(fleet, key, *parts, first=0):
    """Each part is a count of readings and their fault. They come a second apart."""
    rows = [x for seed, (n, fault) in enumerate(parts, first) for x in readings(n, fault, seed)]
    for second, x in enumerate(rows, first):
        fleet.predict_one(key, x, t=at(second))
