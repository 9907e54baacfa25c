"""Streams, timers and tables for the benchmarks."""

import argparse
import csv
import gzip
import platform
import time
from pathlib import Path

import numba
import numpy as np
import river
from river import datasets, forest, linear_model, preprocessing, tree

from online_lvq import GLVQClassifier, LMLVQClassifier, warmup

DELAY = 100
DEFAULTS = {"GLVQ": GLVQClassifier, "LMLVQ": LMLVQClassifier}
TEXTBOOKS = {"GLVQ textbook": GLVQClassifier.textbook, "LMLVQ textbook": LMLVQClassifier.textbook}
PEERS = {
    "Hoeffding tree": tree.HoeffdingTreeClassifier,
    "Adaptive forest": lambda: forest.ARFClassifier(seed=1),
    "Mondrian forest": lambda: forest.AMFClassifier(seed=1),
    "Linear": lambda: preprocessing.StandardScaler() | linear_model.SoftmaxRegression(),
}


def parser_for(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        help="of .csv.gz streams: a header, the label last (default: River's bundled sets)",
    )
    parser.add_argument("--only", nargs="+", metavar="STREAM", help="the streams to use (default: all)")
    return parser


def read_streams(folder, only=None):
    if folder is None:
        bundled = {
            "bananas": datasets.Bananas,
            "phishing": datasets.Phishing,
            "segments": datasets.ImageSegments,
        }
        return {name: list(bundled[name]()) for name in only or bundled}
    names = only or sorted(path.name.removesuffix(".csv.gz") for path in folder.glob("*.csv.gz"))
    if not names:
        raise SystemExit(f"{folder} holds no .csv.gz file")
    streams = {}
    for name in names:
        with gzip.open(folder / f"{name}.csv.gz", "rt", newline="") as file:
            rows = csv.reader(file)
            features = next(rows)[:-1]
            streams[name] = [(dict(zip(features, map(as_value, row), strict=False)), row[-1]) for row in rows]
    return streams


def as_value(cell):
    try:
        return float(cell)
    except ValueError:
        return cell or None


def suited_to(name, stream):
    """River's models get one-hot columns for text, and 0 for a gap."""
    if name not in PEERS:
        return stream
    stream = [({n: v for n, v in x.items() if v is not None}, y) for x, y in stream]
    coded = [
        ({(f"{n}={v}" if type(v) is str else n): (1.0 if type(v) is str else v) for n, v in x.items()}, y)
        for x, y in stream
    ]
    zeros = {n: 0.0 for x, _ in coded for n in x}
    return [(zeros | x, y) for x, y in coded]


class Tally:
    """Accuracy, and the gap between confidence and accuracy over ten bins. No answer counts as wrong."""

    def __init__(self):
        self.right, self.asked, self._gaps = 0, 0, [0.0] * 10

    def add(self, guess, confidence, y):
        self.right, self.asked = self.right + (guess == y), self.asked + 1
        self._gaps[min(int(10 * confidence), 9)] += confidence - (guess == y)

    def ask(self, model, x, y):
        self.add(*max(model.predict_proba_one(x).items(), key=lambda pair: pair[1], default=(None, 0.0)), y)

    @property
    def accuracy(self):
        return 100 * self.right / self.asked

    @property
    def calibration_error(self):
        return 100 * sum(map(abs, self._gaps)) / self.asked


def now_and_late(model, stream):
    """And the calibration error now."""
    now, late = Tally(), 0
    for i, (x, y) in enumerate(stream):
        if i + DELAY < len(stream):
            late += model.predict_one(stream[i + DELAY][0]) == stream[i + DELAY][1]
        now.ask(model, x, y)
        model.learn_one(x, y)
    return now.accuracy, 100 * late / (len(stream) - DELAY), now.calibration_error


def kept(model, stream):
    """Accuracy and calibration error at three stops, on every tenth sample so far, which is withheld."""
    pooled, accuracies, start = Tally(), [], 0
    for stop in (len(stream) // 2, len(stream) * 3 // 4, len(stream)):
        for i in range(start, stop):
            if i % 10 != 5:
                model.learn_one(*stream[i])
        right, asked, start = pooled.right, pooled.asked, stop
        for x, y in stream[5:stop:10]:
            pooled.ask(model, x, y)
        accuracies.append((pooled.right - right) / (pooled.asked - asked))
    return 100 * np.mean(accuracies), pooled.calibration_error


def rare_fault(model, silence, seed):
    """Recall and false alarms, for a fault six deviations out that is taught only ten times."""
    rng = np.random.default_rng(seed)

    def samples(n, fault):
        X = rng.normal(size=(n, 4)) + np.eye(4)[1] * 6 * fault
        return as_stream(X, np.full(n, 2) if fault else (X[:, 0] + rng.normal(0, 0.5, n) > 0).astype(int))

    for x, y in samples(3000, False) + samples(10, True) + samples(silence, False):
        model.learn_one(x, y)
    return [
        100 * np.mean([model.predict_one(x) == 2 for x, _ in samples(1000, fault)]) for fault in (True, False)
    ]


def as_arrays(stream):
    return np.array([list(x.values()) for x, _ in stream], float), np.array([y for _, y in stream])


def as_stream(X, y):
    names = [f"x{j}" for j in range(X.shape[1])]
    return [
        (dict(zip(names, row, strict=True)), label) for row, label in zip(X.tolist(), y.tolist(), strict=True)
    ]


def blobs(n, n_features, n_classes=4, seed=0):
    """Classes that overlap, so that a budget fills and keeps turning over."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n)
    centres = rng.normal(size=(n_classes, n_features)) * 2 / np.sqrt(n_features)
    return centres[y] + rng.normal(size=(n, n_features)), y


def test_then_train(model, stream):
    for x, y in stream:
        model.predict_one(x)
        model.learn_one(x, y)


def best_times(jobs, repeats=5, clock=time.process_time):
    """The least time of each job. They take turns, so that a busy spell of the machine hits them alike."""
    best = dict.fromkeys(jobs, np.inf)
    for _ in range(repeats):
        for name, job in jobs.items():
            start = clock()
            job()
            best[name] = min(best[name], clock() - start)
    return best


def begin():
    warmup()
    versions = f"Python {platform.python_version()}, Numba {numba.__version__}, River {river.__version__}"
    print(f"{platform.machine()}, {numba.config.NUMBA_NUM_THREADS} cores, {versions}\n")


def print_table(header, rows):
    for row in [header, ["---"] + ["--:"] * (len(header) - 1), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
