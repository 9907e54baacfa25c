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
from river import datasets, forest, neighbors, preprocessing, tree

from online_lvq import GLVQClassifier, LMLVQClassifier, warmup

DELAY = 100
DEFAULTS = {"GLVQ": GLVQClassifier, "LMLVQ": LMLVQClassifier}
TEXTBOOKS = {"GLVQ textbook": GLVQClassifier.textbook, "LMLVQ textbook": LMLVQClassifier.textbook}
PEERS = {
    "Hoeffding tree": tree.HoeffdingTreeClassifier,
    "Adaptive forest": lambda: forest.ARFClassifier(seed=1),
    "Mondrian forest": lambda: forest.AMFClassifier(seed=1),
    "k-NN": lambda: preprocessing.StandardScaler() | neighbors.KNNClassifier(engine=neighbors.SWINN(seed=1)),
}


def parser_for(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        help="of .csv.gz streams: a header, numeric features, the label last (default: River's bundled sets)",
    )
    parser.add_argument("--only", nargs="+", metavar="STREAM", help="the streams to use (default: all)")
    return parser


def read_streams(options):
    if options.folder is None:
        bundled = {
            "bananas": datasets.Bananas,
            "phishing": datasets.Phishing,
            "segments": datasets.ImageSegments,
        }
        return {name: list(bundled[name]()) for name in options.only or bundled}
    names = options.only or sorted(
        path.name.removesuffix(".csv.gz") for path in options.folder.glob("*.csv.gz")
    )
    if not names:
        raise SystemExit(f"{options.folder} holds no .csv.gz file")
    streams = {}
    for name in names:
        with gzip.open(options.folder / f"{name}.csv.gz", "rt", newline="") as file:
            rows = csv.reader(file)
            features = next(rows)[:-1]
            streams[name] = [(dict(zip(features, map(float, row), strict=False)), row[-1]) for row in rows]
    return streams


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
