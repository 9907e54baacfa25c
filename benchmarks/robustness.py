"""What bad values, noise features and other units cost; rare faults; few labels; novelty; warm starts."""

import itertools
from statistics import fmean

import numpy as np
from common import DEFAULTS, PEERS, as_arrays, begin, parser_for, print_table, rare_fault, read_streams
from river import active, anomaly, preprocessing
from sklearn import datasets, metrics, model_selection

from online_lvq import GLVQClassifier

SPIKE = -999999
SENTINELS = (65535, -9999, 2**32 - 1)


def spiked(X, row):
    X = X.copy()
    X[row, : round(X.shape[1] * 2 / 3)] = SPIKE
    return X


HARMS = {
    "Spike in the first sample": lambda X, rng: spiked(X, 0),
    "Spike in the eighth": lambda X, rng: spiked(X, 7),
    "Spike mid-stream": lambda X, rng: spiked(X, len(X) // 2),
    "Units from 1e-12 to 1e12": lambda X, rng: X * 10.0 ** rng.integers(-12, 13, X.shape[1]),
    "Spread 0.001 on an offset of 1e6": lambda X, rng: X * 0.001 / np.maximum(X.std(axis=0), 1e-9) + 1e6,
    "Ten noise features": lambda X, rng: np.c_[X, rng.random((len(X), 10))],
}


def accuracy(make, X, y):
    return 100 * np.mean(make().predict_learn_many(X, y) == y)


def harms(streams):
    arrays, rows = [as_arrays(stream) for stream in streams.values()], []
    for name, harm in HARMS.items():
        rows.append([name])
        for make in DEFAULTS.values():
            rng = np.random.default_rng(0)
            costs = [accuracy(make, X, y) - accuracy(make, harm(X, rng), y) for X, y in arrays]
            rows[-1].append(f"{fmean(costs):.2f} / {max(costs):.1f}")
    print_table(["Points lost (mean / worst stream)", *DEFAULTS], rows)


def clean_accuracy(make, X, y, value, first):
    """On the other samples, when 40 in every 600 have this value in every third feature."""
    X, glitched = X.copy(), (np.arange(len(X)) - first) % 600 < 40
    X[glitched, ::3] = value
    return 100 * np.mean((make().predict_learn_many(X, y) == y)[~glitched])


def glitches(streams):
    """Against the same values missing."""
    arrays, rows = {name: as_arrays(stream) for name, stream in streams.items()}, []
    for sentinel, first in itertools.product(SENTINELS, (0, 300)):
        rows.append([f"{sentinel:,}, from sample {first}"])
        for make in DEFAULTS.values():
            costs = {
                name: clean_accuracy(make, X, y, np.nan, first) - clean_accuracy(make, X, y, sentinel, first)
                for name, (X, y) in arrays.items()
            }
            worst = max(costs, key=costs.get)
            rows[-1].append(f"{fmean(costs.values()):.2f} / {costs[worst]:.1f} ({worst})")
    print_table(["Points lost to a sentinel (mean / worst stream)", *DEFAULTS], rows)


def rare_faults():
    rows, silences = [], (0, 3000, 100_000)
    for name, make in (
        DEFAULTS | {name: PEERS[name] for name in ("Adaptive forest", "Mondrian forest")}
    ).items():
        seeds = range(5 if name in DEFAULTS else 1)
        means = (
            np.mean([rare_fault(make(), silence, seed) for seed in seeds], axis=0) for silence in silences
        )
        rows.append([name, *(f"{recall:.1f} / {alarms:.2f}" for recall, alarms in means)])
    print_table(["Recall / false alarms (%)", *(f"After {silence:,}" for silence in silences)], rows)


def few_labels(streams):
    """Each pair of figures used about the same number of labels."""
    rows = []
    for name in sorted(streams.keys() & {"elec2", "letter", "segments", "bananas", "phishing", "wall_robot"}):
        stream = streams[name]
        classes = sorted({y for _, y in stream})
        sampler = active.EntropySampler(GLVQClassifier(classes=classes), discount_factor=3, seed=1)
        right = asked = 0
        for x, y in stream:
            guess, ask = sampler.query_one(x)
            right, asked = right + (guess == y), asked + ask
            if ask:
                sampler.learn_one(x, y)
        periodic, right_periodic = GLVQClassifier(classes=classes), 0
        for i, (x, y) in enumerate(stream):
            right_periodic += periodic.predict_one(x) == y
            if i * asked % len(stream) < asked:
                periodic.learn_one(x, y)
        rows.append([name, *(f"{count / len(stream):.1%}" for count in (asked, right, right_periodic))])
    print_table(["Stream", "Labels used", "`EntropySampler`", "Fixed period"], rows)


def novelty_aucs(stream, withheld):
    """Each sample after the first fifth is scored. All but the withheld class are learned."""
    ours, scaler, trees = GLVQClassifier(), preprocessing.MinMaxScaler(), anomaly.HalfSpaceTrees(seed=1)
    novel, scores = [], []
    for i, (x, y) in enumerate(stream):
        if i >= len(stream) // 5:
            novel.append(y == withheld)
            scores.append((ours.novelty_one(x), trees.score_one(scaler.transform_one(x))))
        if y != withheld:
            ours.learn_one(x, y)
            scaler.learn_one(x)
            trees.learn_one(scaler.transform_one(x))
    return [metrics.roc_auc_score(novel, column) for column in np.transpose(scores)]


def novelty(streams):
    rows = []
    for name in sorted(streams.keys() & {"segments", "gas_drift"}):
        aucs = [novelty_aucs(streams[name], label) for label in {y for _, y in streams[name]}]
        rows.append([name, *(f"{auc:.3f}" for auc in np.mean(aucs, axis=0))])
    print_table(["ROC AUC of a withheld class", "novelty_one", "HalfSpaceTrees"], rows)


def warm_starts():
    means = {}
    for name in ("iris", "wine", "breast_cancer", "digits"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        scores = []
        for train, test in model_selection.StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
            model = GLVQClassifier()
            model.learn_epochs(X[train], y[train], epochs=10)
            scores.append(100 * np.mean(model.predict_many(X[test]) == y[test]))
        means[name] = fmean(scores)
    means["Mean"] = fmean(means.values())
    print_table(["", *means], [["Ten epochs, five folds", *(f"{mean:.1f}" for mean in means.values())]])


if __name__ == "__main__":
    options = parser_for(__doc__).parse_args()
    streams = read_streams(options.folder, options.only)
    begin()
    harms(streams)
    glitches(streams)
    rare_faults()
    few_labels(streams)
    novelty(streams)
    warm_starts()
