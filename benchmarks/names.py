"""Name a fault once: how often do other machines get that name, and is its confidence honest?"""

import argparse
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from common import begin, print_table

from online_lvq import Fleet, GLVQClassifier, LVQDetector

HEALTHY, N_HEALTHY, DAY, START = "ok", 300, 86400, 1_700_000_000
BINS = (0.0, 0.4, 0.6, 0.8, 1.0)


def play(machines, seed):
    """Yields each fault's class, whether that had been named, and what was said for most of it."""
    fleet, named = Fleet(GLVQClassifier(), shared=True, history=True, detector=LVQDetector()), set()
    fleet.normal_classes = [HEALTHY]
    for day, key in enumerate(random.Random(seed).sample(range(len(machines)), len(machines))):
        rows, times = machines[key], START + day * DAY + np.arange(len(machines[key]))
        for x, t in zip(
            rows.drop(columns=["device", "label"]).to_dict("records"), times.tolist(), strict=True
        ):
            fleet.predict_one(key, x, t=t)
        faulty = times[rows.label != HEALTHY].tolist()
        fault, said, confidence = rows.label[rows.label != HEALTHY].iloc[0], Counter(), Counter()
        for event in fleet.events(key, kind="anomaly", start=faulty[0], end=faulty[-1]):
            seconds = min(event.end.timestamp(), faulty[-1]) - max(event.start.timestamp(), faulty[0]) + 1
            said[event.prediction] += seconds
            confidence[event.prediction] += seconds * event.confidence
        if not named:
            fleet.label_between(key, times[0].item(), min(times[N_HEALTHY].item(), faulty[0]) - 1, HEALTHY)
        else:
            name = max(said, key=said.get, default=None)
            yield fault, fault in named, name, confidence[name] / max(said[name], 1)
        if fault not in named:
            fleet.label_between(key, faulty[0], faulty[-1], fault)
            named.add(fault)


def figures(found):
    known, new, is_named = found.known, ~found.known, found.name.notna()
    is_right = found.name == found.fault
    return [100 * each.mean() for each in (is_right[known], (is_named & ~is_right)[known], is_named[new])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="of CSV files: device, readings, label. Each has one fault."
    )
    parser.add_argument("--orders", type=int, default=20, help="in which the machines come")
    options = parser.parse_args()
    begin()
    results = {}
    for path in sorted(options.folder.glob("*.csv*")):
        machines = [rows for _, rows in pd.read_csv(path).groupby("device", sort=False)]
        found = [row for seed in range(options.orders) for row in play(machines, seed)]
        results[path.name] = pd.DataFrame(found, columns=["fault", "known", "name", "confidence"])
    table = {name: figures(found) for name, found in results.items()}
    table["Mean"] = np.mean(list(table.values()), axis=0)
    headings = ["", "Right (%)", "Wrong (%)", "New kinds misnamed (%)"]
    print_table(headings, [[name, *(f"{each:.1f}" for each in row)] for name, row in table.items()])
    named = pd.concat(results.values(), ignore_index=True).dropna()
    named["right"] = named.name == named.fault
    bins = named.groupby(pd.cut(named.confidence, BINS), observed=True)
    table = [
        [str(b), len(r), f"{100 * r.confidence.mean():.0f}", f"{100 * r.right.mean():.0f}"] for b, r in bins
    ]
    print_table(["Confidence", "Names", "Mean confidence (%)", "Right (%)"], table)
