"""Prototypes follow three drifting classes, beside the falling cost. Needs the extra `plot`.

Usage: python drift_animation.py [GIF]
"""

import sys

import numpy as np

from online_lvq import GLVQClassifier, plot

from matplotlib import animation, pyplot  # isort: skip (without the extra, the line above says how to install it)

FRAMES, SAMPLES = 36, 60
rng, costs = np.random.default_rng(0), []
model = GLVQClassifier(max_prototypes=15, classes=["idle", "load", "fault"])
figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 4), layout="constrained")


def draw(frame: int) -> None:
    classes = rng.integers(3, size=SAMPLES)
    angles = 2 * np.pi * classes / 3 + frame / 24 + rng.normal(scale=0.25, size=SAMPLES)
    radii = rng.normal(0.2 + frame / FRAMES, 0.2, SAMPLES)  # the classes circle and move apart
    xs = [{"current": r * np.cos(a), "vibration": r * np.sin(a)} for r, a in zip(radii, angles, strict=True)]
    ys = [model.labels[index] for index in classes]
    for x, y in zip(xs, ys, strict=True):
        costs.append(model.loss_one(x, y))
        model.learn_one(x, y)
    left.clear()
    right.clear()
    left.set(xlim=(-1.7, 1.7), ylim=(-1.7, 1.7))
    plot.prototypes(model, xs, ys, ax=left)
    plot.history(cost=costs, window=200, ax=right).set(xlim=(0, FRAMES * SAMPLES), ylim=(0, 0.5))


movie = animation.FuncAnimation(figure, draw, FRAMES, init_func=list)
movie.save(sys.argv[1] if sys.argv[1:] else "drift.gif", writer="pillow", fps=6, dpi=70)
