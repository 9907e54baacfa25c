"""Learn a made-up pump, explain one answer, and draw what was learned. Needs the extra `plot`.

Usage: python explain_and_plot.py [IMAGE]
"""

import random
import sys

from online_lvq import GLVQClassifier, plot

import matplotlib.pyplot as plt  # isort: skip (without the extra, the line above says how to install it)

STATES = {"ok": (60, 2.0), "overheating": (80, 2.6), "worn": (66, 4.6)}  # celsius and vibration
noise = random.Random(0)


def sample():
    state = noise.choices(list(STATES), weights=[3, 1, 1])[0]
    celsius, vibration = STATES[state]
    x = {"celsius": noise.gauss(celsius, 5), "vibration": noise.gauss(vibration, 0.6)}
    return x | {"humidity": noise.gauss(45, 8), "shift": noise.choice(["day", "night"])}, state


stream = [sample() for _ in range(1500)]
model, costs, hits = GLVQClassifier(max_prototypes=12), [], []  # so few that a person can read them
for x, y in stream:
    hits.append(model.predict_one(x) == y)
    costs.append(model.loss_one(x, y))
    model.learn_one(x, y)

reading = {"celsius": 64.0, "vibration": 3.9, "humidity": 51.0, "shift": "night"}
print(model.debug_one(reading))

figure, axes = plt.subplots(2, 2, figsize=(11, 7), layout="constrained")
samples, labels = zip(*stream[-400:], strict=True)
plot.prototypes(model, samples, labels, features=["celsius", "vibration"], ax=axes[0, 0]).set_title(
    "Prototypes"
)
plot.explanation(model.explain_one(reading), ax=axes[0, 1])
plot.history(cost=costs, accuracy=hits, window=200, ax=axes[1, 0]).set_title("Learning")
plot.relevances(model, ax=axes[1, 1]).set_title("Relevances")
figure.savefig(sys.argv[1] if sys.argv[1:] else "explanation.png", dpi=90)
