"""The pictures in docs/how-it-works.md: a model with each part, and without it. Needs the extra `plot`.

Usage: python mechanism.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np

from online_lvq import GLVQClassifier, LMLVQClassifier, plot

import matplotlib.pyplot as plt  # isort: skip (without the extra, the line above says how to install it)

FOLDER = Path(sys.argv[1] if sys.argv[1:] else ".")
rng = np.random.default_rng(0)


def clouds(n, centres, spread=0.6):
    y = rng.integers(len(centres), size=n)
    return np.array(centres)[y] + rng.normal(scale=spread, size=(n, 2)), y


def taught(X, y, make=GLVQClassifier, **settings):
    model = make(**settings)
    model.learn_many(X, y)
    return model


def regions(name, X, y, models):
    figure, axes = plt.subplots(1, len(models), figsize=(8, 3), layout="constrained")
    for ax, (title, model) in zip(axes, models.items(), strict=True):
        plot.prototypes(
            model, X[:: len(X) // 300 or 1], y[:: len(X) // 300 or 1], ax=ax
        ).get_legend().remove()
        ax.set(title=title, xlabel="", ylabel="", xticks=[], yticks=[])
    figure.savefig(FOLDER / f"{name}.png", dpi=80)


def curves(name, X, y, models, shown, xlabel="samples"):
    figure, ax = plt.subplots(figsize=(8, 2.8), layout="constrained")
    for title, model in models.items():
        right = model.predict_learn_many(X, y) == y
        ax.plot(np.arange(100, len(y) + 1), np.convolve(right, np.ones(100) / 100, "valid"), label=title)
    ax.set(xlim=shown, xlabel=xlabel, ylabel="accuracy of the last 100")
    ax.legend()
    figure.savefig(FOLDER / f"{name}.png", dpi=80)


X, y = clouds(600, [(0, 0), (2.5, 0.5), (1, 2.5)])
astray = [({0: -1.5, 1: 1.0}, 0), ({0: 0.0, 1: -1.0}, 1), ({0: 2.5, 1: 2.0}, 2)]
start = {"make": GLVQClassifier.textbook, "initial_prototypes": astray}
regions("steps", X, y, {"Before": taught(X[:0], y[:0], **start), "After 600 samples": taught(X, y, **start)})

X = rng.uniform(-1, 1, (3000, 2))
y = (np.hypot(X[:, 0] - 0.25, X[:, 1]) < 0.7).astype(int)
nearest = {"make": LMLVQClassifier, "vote": False, "relevance": None}
budgets = {"One prototype for each class": None, "A budget of 24": 24}
regions("budget", X, y, {title: taught(X, y, max_prototypes=n, **nearest) for title, n in budgets.items()})

y = (X[:, 0] > 0).astype(int)
metrics = {"Both features count": None, "With relevances": "diagonal"}
staggered = [({0: -0.4, 1: 0.6}, 0), ({0: 0.4, 1: -0.6}, 1)]
fixed = {"make": GLVQClassifier.textbook, "initial_prototypes": staggered, "lr": 0, "relevance_lr": 0.1}
regions("relevances", X, y, {title: taught(X, y, relevance=r, **fixed) for title, r in metrics.items()})

X, y = clouds(2000, [(0, 0), (1.6, 0.8)], spread=0.9)
votes = {"The nearest prototype decides": False, "The vote decides": True}
regions("vote", X, y, {title: taught(X, y, max_prototypes=30, vote=on) for title, on in votes.items()})

X, y = clouds(6000, [(0, 0), (2, 0.3), (1, 1.8)])
X, y = X[y.argsort(kind="stable")], np.sort(y)
sizes = {"Without rehearsal": None, "With rehearsal": 512}
regions(
    "rehearsal", X, y, {title: taught(X, y, max_prototypes=30, rehearsal=n) for title, n in sizes.items()}
)

X = rng.random((3000, 12))
y = (X - 0.5) @ rng.normal(size=12) > 0
experts = {
    "all three experts": GLVQClassifier(),
    "prototypes alone": GLVQClassifier(centres=False, additive=False),
}
curves("experts", X, y, experts, (0, 3000))

X = rng.random((7000, 4))
y = np.where(np.arange(len(X)) < 5000, X[:, 0] * 4, X[:, 1] * 4).astype(int)
models = {"with a challenger": GLVQClassifier(), "without": GLVQClassifier(challenger=False)}
curves("challenger", X, y, models, (4700, 6500), "samples; from 5,000 on, another feature decides the class")

X, y = clouds(2000, [(0, 0), (3, 0), (0, 3), (3, 3)])
X[1000, 0] = -999999
models = {
    "robust ranges": GLVQClassifier.textbook(scaling="robust"),
    "plain min/max": GLVQClassifier.textbook(),
}
curves("ranges", X, y, models, (0, 2000), "samples; one reading is -999999 at 1,000")
