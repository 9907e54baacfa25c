"""What a few labels buy when they answer a fleet's questions, and when they go to random stretches."""

import argparse
import itertools
import json
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import begin, print_table

from online_lvq import Fleet, GLVQClassifier, LVQDetector, SignalClassifier

BUDGETS, SEEDS, AT_ONCE = (10, 20, 40), range(5), 5


class Plant:
    """Three quarters of the devices are in the fleet's history. All windows of all the devices are scored."""

    def __init__(self, path, window, hop):
        rows = pd.read_csv(path, dtype={"device": str, "label": str}).fillna({"label": ""})
        self.template = SignalClassifier(GLVQClassifier(), window=window, hop=hop)
        self.tables, self.truths = dict([*rows.groupby("device")]), {}
        for key, table in self.tables.items():
            lengths = [len(list(run)) for _, run in itertools.groupby(table.label)]
            ends = np.cumsum(lengths).tolist()
            self.truths[key] = [
                (end - n, end - 1, table.label.iat[end - 1]) for n, end in zip(lengths, ends, strict=True)
            ]

    def readings(self, key):
        return self.tables[key].iloc[:, 1:-1].astype(float)

    def record(self, path, keys):
        with Fleet(self.template, path=path, shared=True, history=True) as fleet:
            for key in keys:
                fleet.observe_many(key, self.readings(key))

    def accuracy(self, fleet, keys):
        """Of devices that the fleet has never met."""
        right = []
        for key in keys:
            truth = self.tables[key].label
            for w in fleet.observe_many(key, self.readings(key)):
                right += [w.prediction == y for y in [truth.iat[(w.start + w.end) // 2]] if y]
            del fleet[key]
        return 100 * np.mean(right)


def at_random(plant, fleet, rng):
    stretches = [(key, *each) for key in fleet for each in plant.truths[key] if each[2]]
    for i in rng.permutation(len(stretches)):
        yield fleet.label_between(*stretches[i])
    yield from itertools.repeat(0)


def by_questions(plant, fleet, rng, whole=True):
    """The person labels the true stretch at the question's middle: all of it, or the part that was shown.

    A question that they cannot answer costs a label too.
    """
    while True:
        for question in fleet.questions(AT_ONCE) or [None]:
            if question:
                middle = (question.start + question.end) // 2
                start, end, y = next(each for each in plant.truths[question.key] if each[1] >= middle)
                if not whole:
                    start, end = max(start, question.start), min(end, question.end)
                if y:
                    fleet.label_between(question.key, start, end, y)
                fleet.dismiss(question)
            yield


def by_parts(plant, fleet, rng):
    return by_questions(plant, fleet, rng, whole=False)


def trial(plant, seed, folder, ways):
    keys = np.random.default_rng(seed).permutation(list(plant.tables)).tolist()
    unseen, recorded = keys[: len(keys) // 4], folder / f"recorded {seed}.db"
    if not recorded.exists():
        plant.record(recorded, keys[len(unseen) :])
    scores = []
    for way in ways:
        with Fleet(plant.template, path=shutil.copy(recorded, folder / "trial.db")) as fleet:
            labels = way(plant, fleet, np.random.default_rng(seed))
            for spent, budget in itertools.pairwise((0, *BUDGETS)):
                list(itertools.islice(labels, budget - spent))
                scores.append(plant.accuracy(fleet, unseen))
    return scores


def accuracies(folder):
    ways, table = {"Random": at_random, "Questions": by_questions, "Part shown": by_parts}, []
    for name, (window, hop) in json.loads((folder / "windows.json").read_text()).items():
        plant = Plant(folder / f"{name}.csv.gz", window, hop)
        with tempfile.TemporaryDirectory() as scratch:
            table.append(
                [name, *np.mean([trial(plant, seed, Path(scratch), ways.values()) for seed in SEEDS], 0)]
            )
    table.append(["Mean", *np.mean([row[1:] for row in table], axis=0)])
    header = ["Fleet", *(f"{way}, {budget}" for way in ways for budget in BUDGETS)]
    print_table(header, [[name, *(f"{value:.1f}" for value in values)] for name, *values in table])


def times(n_keys=1000, n_windows=1000):
    """On made-up machines, each of which changes between three states every 25 windows."""
    rng, template = np.random.default_rng(0), SignalClassifier(GLVQClassifier(), window=32, hop=8)
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "path": Path(folder) / "fleet.db",
            "shared": True,
            "history": True,
            "detector": LVQDetector(),
        }
        with Fleet(template, **settings) as fleet:
            for key in range(n_keys):
                states = rng.integers(3, size=n_windows // 25).repeat(200)
                fleet.observe_many(key, rng.normal(size=(len(states), 3)) + 2.0 * states[:, None])
                for start in range(0, 2000, 200) if key < 30 else ():
                    fleet.label_between(key, start, start + 199, int(states[start]))
                fleet.commit()
        with Fleet(template, **settings) as fleet:
            calls = {
                "events(key)": lambda i: fleet.events(n_keys - 1 - i),
                "questions(10)": lambda _: fleet.questions(10),
            }
            rows = []
            for name, call in calls.items():
                starts = [(time.perf_counter(), len(call(i)), time.perf_counter()) for i in range(10)]
                rows.append(
                    [name, starts[0][1], f"{1000 * max(end - start for start, _, end in starts):.0f}"]
                )
    print_table([f"{n_keys:,} keys, {n_keys * n_windows:,} windows", "Results", "Slowest of 10, in ms"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--devices", type=Path, metavar="FOLDER", help="without it, only the times are measured"
    )
    options = parser.parse_args()
    begin()
    accuracies(options.devices) if options.devices else times()
