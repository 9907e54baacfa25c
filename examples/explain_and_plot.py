"""Explain one answer, and draw what the model has learned. Needs the extra `plot`.

Usage: python explain_and_plot.py [IMAGE]
"""

import sys

from river import datasets

from online_lvq import GLVQClassifier, plot

import matplotlib.pyplot as plt  # isort: skip (without the extra, the line above says how to install it)

*stream, (last, truth) = datasets.ImageSegments()
model, costs, hits = GLVQClassifier(), [], []
for x, y in stream:
    hits.append(model.predict_one(x) == y)
    costs.append(model.loss_one(x, y))
    model.learn_one(x, y)

print(model.debug_one(last))
print(f"It is really {truth!r}, and its novelty is {model.novelty_one(last):.2f}.")

figure, axes = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
plot.prototypes(model, [x for x, _ in stream], [y for _, y in stream], ax=axes[0, 0]).set_title("Prototypes")
plot.history(cost=costs, accuracy=hits, window=200, ax=axes[0, 1]).set_title("Learning")
plot.relevances(model, top=8, ax=axes[1, 0]).set_title("Relevances")
plot.explanation(model.explain_one(last), top=8, ax=axes[1, 1])
figure.savefig(sys.argv[1] if sys.argv[1:] else "explanation.png", dpi=90)
