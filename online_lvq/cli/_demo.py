"""`online-lvq demo`."""

import time
from argparse import Namespace

from river import datasets, forest, tree

from online_lvq import GLVQClassifier, LMLVQClassifier
from online_lvq.cli._output import announce_compilation, print_table


def demo(_: Namespace) -> None:
    """Learn a real data set that comes with River, beside two of River's classifiers."""
    announce_compilation()
    first = GLVQClassifier()  # so that compiling is not timed
    first.learn_one({}, "compiled")
    first.predict_one({})
    stream = list(datasets.ImageSegments())
    table = [["Classifier", "Accuracy", "Samples a second"]]
    for model in (
        GLVQClassifier(),
        LMLVQClassifier(),
        tree.HoeffdingTreeClassifier(),
        forest.ARFClassifier(seed=1),
    ):
        right, start = 0, time.perf_counter()
        for x, y in stream:
            right += model.predict_one(x) == y
            model.learn_one(x, y)
        rate = len(stream) / (time.perf_counter() - start)
        table.append([type(model).__name__, f"{right / len(stream):.1%}", f"{rate:,.0f}"])
    print(f"UCI image segments: {len(stream):,} samples, each predicted and then learned.\n")
    print_table(table)
