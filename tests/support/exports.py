"""A made-up plant's export and its maintenance log."""

import numpy as np
import pandas as pd

N, LENGTH = 1500, 30
TIMES = pd.date_range("2025-03-10", periods=N, freq="10min")
LEAK, HOT = (-8.0, 0.0), (0.0, 300.0)
# The second pump's heat is not in the log, and the first one's noise is not in the readings.
VISITS = {"pump-1": {500: LEAK}, "pump-2": {800: LEAK, 1200: HOT}}
LOGGED = [("pump-1", 503, 529, "leak"), ("pump-2", 798, 829, "leak"), ("pump-1", 1000, 1010, "odd noise")]


def _pump(key, seed):
    values = np.random.default_rng(seed).normal((32, 1500), (0.5, 20), (N, 2))
    for start, change in VISITS[key].items():
        values[start : start + LENGTH] += change
    return pd.DataFrame(
        {"time": TIMES, "machine": key, "flow": values[:, 0].round(2), "power": values[:, 1].round(1)}
    )


IN_TURN = pd.concat([_pump("pump-1", 1), _pump("pump-2", 2)], ignore_index=True)
READINGS = IN_TURN.sort_values("time", kind="stable")
LOG = pd.DataFrame(
    [(k, TIMES[a], TIMES[b], y) for k, a, b, y in LOGGED], columns=["key", "start", "end", "label"]
)
