"""Accuracy of a fleet whose labels are scarce, with a model for each key and with one that they share."""

import argparse
import itertools
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import begin, print_table, read_streams
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from online_lvq import Fleet, GLVQClassifier, SignalClassifier

DRAWS, HOPS_IN_A_BLOCK, KEYS_FOR_A_STREAM = 6, 16, 10


class Refitted:
    """The peer: scikit-learn's discriminant analysis on our windows, fitted again after every label."""

    def __init__(self, template):
        self.cutter, self.windows, self.X, self.y, self.model = Fleet(template), {}, [], [], None

    def observe_many(self, key, readings):
        windows = self.cutter.observe_many(key, readings)
        self.windows.setdefault(key, []).extend(windows)
        if windows and self.model:
            for window, chances in zip(windows, self.model.predict_proba(matrix(windows)), strict=True):
                window.prediction, window.probability = self.model.classes_[chances.argmax()], chances.max()
        return windows

    def label_between(self, key, start, end, y):
        if inside := [w for w in self.windows[key] if start <= w.start and w.end <= end]:
            self.X.append(matrix(inside))
            self.y += [y] * len(inside)
        if inside and 1 < len(set(self.y)) < len(self.y):
            with warnings.catch_warnings(action="ignore"):  # of classes with one window
                self.model = LinearDiscriminantAnalysis("lsqr", shrinkage="auto").fit(
                    np.vstack(self.X), self.y
                )


def matrix(windows):
    return np.nan_to_num([list(window.features.values()) for window in windows])


def play(fleet, devices, hop, rng):
    """For each scored window: whether it was right, its probability, `unsure`, and whether withheld."""
    withheld, turns, rows = set(rng.permutation(list(devices))[: len(devices) // 4]), [], []
    for key, table in devices.items():
        starts, joining = range(0, len(table), HOPS_IN_A_BLOCK * hop), rng.random()
        turns += [(joining + (start + starts.step) / len(table), key, start, starts.step) for start in starts]
    told = {key: [] for key in devices}
    for key in sorted(devices.keys() - withheld):
        first = 0
        for y, run in itertools.groupby(devices[key].label):
            length = len(list(run))
            told[key] += [(first, first + length - 1, y)] * (rng.random() < 0.25 and y != "")
            first += length
    for _, key, start, length in sorted(turns):
        table = devices[key]
        for w in fleet.observe_many(key, table.iloc[start : start + length, 1:-1].astype(float)):
            middle = (w.start + w.end) // 2
            if 2 * middle >= len(table) and (truth := table.label.iat[middle]):
                rows.append((w.prediction == truth, w.probability, w.unsure, key in withheld))
        while told[key] and told[key][0][1] < start + length:
            fleet.label_between(key, *told[key].pop(0))
    return np.array(rows, float)


def figures(rows):
    right, confidence, unsure, withheld = rows.T
    gaps = np.bincount((10 * confidence).astype(int).clip(max=9), confidence - right)
    by_trust = [(right * part).sum() / max(part.sum(), 1) for part in (1 - unsure, unsure)]
    return right.mean(), right[withheld > 0].mean(), abs(gaps).sum() / len(rows), *by_trust, unsure.mean()


def event_figures(fleet, devices, hop):
    """Over each device's second half: the accuracy of its events, and their number for each true stretch."""
    right, n_events, n_stretches = [], 0, 0
    for key, table in devices.items():
        truth, half = table.label.to_numpy(), len(table) // 2
        said, events = np.full(len(table), None), fleet.events(key, start=half)
        for event in events:
            said[event.start : event.end + 1] = event.prediction
        right += (said == truth)[half::hop][truth[half::hop] != ""].tolist()
        n_events, n_stretches = n_events + len(events), n_stretches + len([*itertools.groupby(truth[half:])])
    return np.mean(right), n_events / n_stretches


def devices(folder):
    table, by_events = [], []
    for name, (window, hop) in json.loads((folder / "windows.json").read_text()).items():
        rows = pd.read_csv(folder / f"{name}.csv.gz", dtype={"device": str, "label": str}).fillna(
            {"label": ""}
        )
        each = dict([*rows.groupby("device")])
        template = SignalClassifier(GLVQClassifier(), window=window, hop=hop)
        sharing = [Fleet(template, shared=True, history=True) for _ in range(DRAWS)]
        shared, own, peer = (
            np.mean([figures(play(f, each, hop, np.random.default_rng(i))) for i, f in enumerate(fleets)], 0)
            for fleets in (sharing, map(Fleet, [template] * DRAWS), map(Refitted, [template] * DRAWS))
        )
        by_events.append([name, shared[0], *np.mean([event_figures(f, each, hop) for f in sharing], axis=0)])
        table.append([name, *shared[:3], own[0], peer[0], shared[5], *shared[3:5]])
    table.append(["Mean", *np.mean([row[1:] for row in table], axis=0)])
    header = ["Fleet", "Shared", "Never labelled", "Calibration error", "Own models", "Refitted LDA"]
    header += ["Share unsure", "Right when sure", "Right when unsure"]
    print_table(header, [[name, *(f"{100 * value:.1f}" for value in values)] for name, *values in table])
    by_events.append(["Mean", *np.mean([row[1:] for row in by_events], axis=0)])
    rows = [[name, f"{100 * a:.1f}", f"{100 * b:.1f}", f"{n:.2f}"] for name, a, b, n in by_events]
    print_table(["Fleet", "By windows", "By events", "Events for each true stretch"], rows)


def streams(folders):
    """What sharing costs where all the keys are alike and every sample is labelled."""
    table = []
    for folder in folders:
        scores = []
        for stream in read_streams(folder).values():
            fleets = Fleet(GLVQClassifier(), shared=True), Fleet(GLVQClassifier()), Fleet(GLVQClassifier())
            right = np.zeros(len(fleets))
            for i, (x, y) in enumerate(stream):
                for j, key in enumerate((i % KEYS_FOR_A_STREAM, i % KEYS_FOR_A_STREAM, 0)):
                    right[j] += fleets[j].predict_one(key, x, id=i) == y
                    fleets[j].label_one(key, i, y)
            scores.append(100 * right / len(stream))
        table.append([folder.name if folder else "bundled", *(f"{v:.1f}" for v in np.mean(scores, axis=0))])
    print_table(["Streams", "10 keys that share", "10 keys with their own models", "One model"], table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=Path, metavar="FOLDER")
    parser.add_argument("--streams", type=Path, metavar="FOLDER", nargs="*", default=[None])
    options = parser.parse_args()
    begin()
    if options.devices:
        devices(options.devices)
    streams(options.streams)
