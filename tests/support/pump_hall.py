"""Pumps in one fleet, whose readings come a second apart and follow a script."""

from typing import NamedTuple

import numpy as np
from plants import at, watched

USUAL = {"flow": (32.0, 0.5), "celsius": (60.0, 1.0), "amps": (10.0, 0.2)}
LEAK, HOT, CLEANING = {"flow": 25.0}, {"celsius": 75.0}, {"amps": 14.0}


class Visit(NamedTuple):
    key: str
    start: object
    end: object
    n_alarms: int


class Hall:
    def __init__(self, keys="ab", seed=0, **settings):
        self.fleet, self.random, self.now = watched(**settings), np.random.default_rng(seed), 0
        self.fleet.normal_classes = ["ok"]
        for key in keys:
            self.run(key, 500)

    def scores(self, key, n, state=None):
        """A state gives other levels, each a number, a value for each reading, or a word."""
        found = []
        for i in range(n):
            x = {name: self.random.normal(*usual) for name, usual in USUAL.items()} | {"mode": "run"}
            for name, level in (state or {}).items():
                is_number = name in USUAL
                x[name] = x[name] - USUAL[name][0] + np.broadcast_to(level, n)[i] if is_number else level
            found.append(self.fleet.answer_one(key, x, t=at(self.now)).score or 0.0)
            self.now += 1
        return np.array(found)

    def run(self, key, n, state=None):
        start, n_alarms = at(self.now), int((self.scores(key, n, state) > 1).sum())
        return Visit(key, start, at(self.now - 1), n_alarms)

    def visit(self, key, state, n=40):
        found = self.run(key, n, state)
        self.run(key, 150)
        return found

    def label(self, visit, y):
        self.fleet.relabel_between(visit.key, visit.start, visit.end, y)

    def event(self, visit):
        return self.fleet.events(visit.key, kind="anomaly", start=visit.start, end=visit.end)[-1]

    def condition(self, key):
        return self.fleet.conditions(key)[0]
