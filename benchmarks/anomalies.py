"""The detector: its alarms on short recordings, its ranking of strays, slow faults, and its cost."""

import argparse
import resource
from pathlib import Path

import numpy as np
import pandas as pd
from common import as_stream, begin, best_times, print_table
from river import anomaly, preprocessing
from sklearn.metrics import roc_auc_score

from online_lvq import GLVQClassifier, LVQDetector, SignalClassifier

HEALTHY, UNSCORED, N_SEEDS = 400, 500, 20


def half_space_trees():
    return preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=1)


def as_dicts(X):
    return [x for x, _ in as_stream(X, np.zeros(len(X)))]


def alarms(rows, n_taught, **settings):
    """For the rows after the healthy ones."""
    detector = LVQDetector(**settings)
    for x in rows[:n_taught]:
        detector.learn_one(x)
    return np.array([detector.observe_one(x) > 1 for x in rows[n_taught:]])[HEALTHY - n_taught :]


def machines(paths):
    table = []
    ways = {"defaults": (HEALTHY, 1.0), "only observe_one": (0, 1.0), "sensitivity 0.7": (HEALTHY, 0.7)}
    for path in paths:
        devices = [rows for _, rows in pd.read_csv(path).groupby("device")]
        faulty = np.concatenate([rows.label[HEALTHY:] == "fault" for rows in devices])
        for way, (n_taught, sensitivity) in ways.items():
            recordings = (rows.iloc[:, 1:-1].to_dict("records") for rows in devices)
            found = np.concatenate([alarms(rows, n_taught, sensitivity=sensitivity) for rows in recordings])
            f1 = 2 * (found & faulty).sum() / max(found.sum() + faulty.sum(), 1)
            missed = f"{100 * (~found[faulty]).mean():.1f}" if faulty.any() else "-"
            table.append(
                [
                    f"{path.name}, {way}",
                    f"{f1:.2f}" if faulty.any() else "-",
                    f"{100 * found[~faulty].mean():.1f}",
                    missed,
                ]
            )
    print_table(["Recordings", "F1", "False alarms (%)", "Missed (%)"], table)


def score_then_learn(detector, rows):
    scores = []
    for x in rows:
        scores.append(detector.score_one(x))
        detector.learn_one(x)
    return scores


def strays(paths):
    table = []
    for path in paths:
        frame = pd.read_csv(path)
        rows, odd = frame.iloc[:, :-1].astype(float).to_dict("records"), frame.iloc[UNSCORED:, -1] == "fault"
        areas = [
            roc_auc_score(odd, score_then_learn(make(), rows)[UNSCORED:])
            for make in (LVQDetector, half_space_trees)
        ]
        table.append([path.name, *areas])
    table.append(["Mean", *np.mean([row[1:] for row in table], axis=0)])
    print_table(
        ["ROC AUC", "LVQDetector", "HalfSpaceTrees"],
        [[n, *(f"{100 * a:.1f}" for a in rest)] for n, *rest in table],
    )


def slow_faults():
    """One of four noisy channels drifts, after 2,000 healthy readings."""
    table = []
    for length in (5, 50, 500, 5000):
        drifts = []
        for seed in range(N_SEEDS):
            X = np.random.default_rng(seed).normal(size=(2000 + 20 * length, 4))
            X[2000:, 0] += np.arange(20 * length) / length
            detector = LVQDetector()
            told = (i for i, x in enumerate(as_dicts(X), -2000) if detector.observe_one(x) > 1 and i > 0)
            drifts.append(next(told, np.inf) / length)
        table.append([f"{length:,}", f"{np.median(drifts):.1f}", f"{max(drifts):.1f}"])
    print_table(
        ["Readings for each deviation of drift", "Deviations at the first alarm, median", "worst"], table
    )


def chance_alarms(n=50_000):
    rng, table = np.random.default_rng(0), []
    windows = SignalClassifier(GLVQClassifier(), window=64).observe_many(rng.normal(size=(16 * n, 3)))
    streams = {
        "8 Gaussian channels": as_dicts(rng.normal(size=(n, 8))),
        "8 heavy-tailed channels (Student's t, 4)": as_dicts(rng.standard_t(4, size=(n, 8))),
        "Windows of 3 Gaussian channels": [window.features for window in windows],
    }
    for name, rows in streams.items():
        found = np.flatnonzero(alarms(rows, 0))
        table.append(
            [name, f"{100 * len(found) / n:.2f}", f"{(np.diff(found, prepend=-9) > 8).sum() * 1e4 / n:.1f}"]
        )
    print_table(["Healthy", "Alarms (%)", "Anomalies in 10,000"], table)


def speed():
    table = []
    for n_features in (8, 32, 128):
        rows = as_dicts(np.random.default_rng(0).normal(size=(5000, n_features)))
        jobs = {
            "peer": lambda rows=rows: score_then_learn(half_space_trees(), rows),
            "both": lambda rows=rows: score_then_learn(LVQDetector(), rows),
            "observe": lambda rows=rows: list(map(LVQDetector().observe_one, rows)),
            "timed": lambda rows=rows: list(map(LVQDetector().observe_one, rows, range(0, 10**9, 60))),
        }
        peer, *ours = best_times(jobs, 3).values()
        table.append([n_features, *(f"{peer / each:.1f}" for each in ours)])
    print_table(["Features", "score_one and learn_one, times the peer", "observe_one", "with t"], table)


def memory():
    rows, detector, table, done = (
        as_dicts(np.random.default_rng(0).normal(size=(10_007, 8))),
        LVQDetector(),
        [],
        0,
    )
    for n in (10**5, 10**7):
        for i in range(done, done := n):
            detector.observe_one(rows[i % len(rows)])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        table.append([f"{n:,}", f"{len(detector.to_bytes()):,}", f"{peak:.0f}"])
    print_table(["Readings", "Checkpoint (bytes)", "Peak of the process (MB)"], table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--machines", type=Path, nargs="+", metavar="FILE", help="columns: device, readings, label"
    )
    parser.add_argument(
        "--strays", type=Path, nargs="+", metavar="FILE", help="the last column is ok or fault"
    )
    options = parser.parse_args()
    begin()
    memory()
    speed()
    slow_faults()
    chance_alarms()
    for measure, paths in ((machines, options.machines), (strays, options.strays)):
        if paths:
            measure(paths)
