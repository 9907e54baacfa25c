"""SignalClassifier beside what River offers for raw signals: accuracy, speed and memory. Needs Linux."""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import PEERS, Tally, begin, best_times, print_table
from river import stats, utils
from soak import resident_megabytes

from online_lvq import GLVQClassifier, SignalClassifier


def generated():
    """Three pitches in noise."""
    rng, steps = np.random.default_rng(0), np.arange(1024)
    tones = [(np.sin(steps * pitch) + rng.normal(size=len(steps)), pitch) for pitch in [0.3, 0.5, 2.0] * 20]
    return {"generated": ([(pd.DataFrame({"vibration": tone}), y) for tone, y in tones], 128, 32)}


def read_signals(folder):
    signals = {}
    for name, shape in json.loads((folder / "windows.json").read_text()).items():
        groups = pd.read_csv(folder / f"{name}.csv.gz").groupby("recording")
        signals[name] = [(rows.iloc[:, 1:-1].astype(float), rows.iloc[0, -1]) for _, rows in groups], *shape
    return signals


def score_ours(model, recordings):
    tally = Tally()
    for readings, y in recordings:
        model.restart()
        windows = model.observe_many(readings)
        for window in windows:
            tally.add(window.prediction, window.probability, y)
        if windows:
            model.label_between(windows[0].start, windows[-1].end, y)
    return tally


def score_forest(recordings, window, hop):
    """The Mondrian forest, on each window's mean, deviation and extremes."""
    forest, tally = PEERS["Mondrian forest"](), Tally()
    for readings, y in recordings:
        blocks = (
            readings.to_numpy()[start : start + window] for start in range(0, len(readings) - window + 1, hop)
        )
        rows = [dict(enumerate(np.r_[b.mean(0), b.std(0), b.min(0), b.max(0)].tolist())) for b in blocks]
        for x in rows:
            tally.ask(forest, x, y)
        for x in rows:
            forest.learn_one(x, y)
    return tally


def speeds(model, frame):
    """As multiples of the speed of River's rolling mean and variance, which classify nothing."""
    rows = frame.to_dict("records")
    rolling = [
        (name, utils.Rolling(kind, window_size=model.window))
        for name in frame
        for kind in (stats.Mean, stats.Var)
    ]

    def roll():
        for x in rows:
            for name, statistic in rolling:
                statistic.update(x[name])

    def observe():
        for x in rows:
            model.observe_one(x)

    times = best_times({"river": roll, "one": observe, "many": partial(model.observe_many, frame)})
    return times["river"] / times["one"], times["river"] / times["many"]


def memory(n_readings):
    model, block = (
        SignalClassifier(GLVQClassifier(), window=256, hop=64),
        np.random.default_rng(0).normal(size=100_000),
    )
    sizes = []
    for i in range(n_readings // len(block)):
        windows = model.observe_many(block * (1 + i % 3))
        model.label_between(windows[-20].start, windows[-1].end, i % 3)
        sizes.append(resident_megabytes())
    print(f"{sizes[len(sizes) // 10]:.0f} MB after a tenth of the readings, {sizes[-1]:.0f} MB after all.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="of recordings (default: a generated signal)")
    folder, rows = parser.parse_args().folder, []
    begin()
    for name, (recordings, window, hop) in (read_signals(folder) if folder else generated()).items():
        model = SignalClassifier(GLVQClassifier(), window=window, hop=hop)
        ours, peer = score_ours(model, recordings), score_forest(recordings, window, hop)
        frame = pd.concat(readings for readings, _ in recordings).head(30_000)
        rows.append([name, ours.accuracy, ours.calibration_error, peer.accuracy, *speeds(model, frame)])
    rows.append(["Mean", *np.mean([row[1:] for row in rows], axis=0)])
    header = ["Signal", "Accuracy", "Calibration error", "Mondrian forest", "`observe_one`", "`observe_many`"]
    print_table(header, [[name, *(f"{figure:.1f}" for figure in figures)] for name, *figures in rows])
    memory(10**8)
