"""A made-up pump's readings, for a detector."""

import numpy as np

from online_lvq import LVQDetector

NAMES = ["flow", "celsius", "amps", "bar"]
LEVELS, NOISE = np.array([32.0, 60.0, 8.0, 2.0]), np.array([0.5, 0.3, 0.2, 0.05])


def readings(n, seed=0, shift=0.0, noise=1.0):
    """`shift` and `noise` are in deviations, for each channel or for each reading and channel."""
    values = LEVELS + NOISE * (shift + noise * np.random.default_rng(seed).normal(size=(n, 4)))
    return [dict(zip(NAMES, row, strict=True)) for row in values.tolist()]


def taught(rows=None, **settings):
    detector = LVQDetector(**settings)
    for x in readings(600, 99) if rows is None else rows:
        detector.learn_one(x)
    return detector


def alarms(detector, rows):
    return np.array([detector.observe_one(x) > 1 for x in rows])


def only(channel, amount, others=0.0):
    return np.array([amount if name == channel else others for name in NAMES])
