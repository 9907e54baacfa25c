"""`online-lvq demo`."""

import gc
import threading
import time
from argparse import Namespace
from typing import Any

from online_lvq import Fleet, GLVQClassifier, LMLVQClassifier, LVQDetector
from online_lvq.cli._console import console_of
from online_lvq.cli._output import announce_compilation, print_table
from online_lvq.cli._plant import Plant


def demo(options: Namespace) -> None:
    """Learn a real data set beside two of River's classifiers, or show a made-up plant in the console."""
    console = console_of(options)
    announce_compilation()
    if console is None:
        _race()
        return
    turn = threading.Lock()
    with Fleet(GLVQClassifier(), shared=True, history=True, history_mb=100, detector=LVQDetector()) as fleet:
        plant = Plant(fleet)
        while plant.is_behind:
            plant.step()
        with console.serving(fleet, turn, plant.describe):
            print(f"A made-up plant is running at {console.url} until Ctrl-C.", flush=True)
            while True:
                if plant.is_behind:
                    with turn:
                        plant.step()
                else:
                    time.sleep(0.1)


def _race() -> None:
    from river import datasets, forest, tree  # here, or every command would wait for them

    stream = list(datasets.ImageSegments())
    _count_right(GLVQClassifier(), stream)  # so that compiling is not timed
    gc.collect()  # nor clearing up after it
    table = [["Classifier", "Accuracy", "Samples a second"]]
    for model in (
        GLVQClassifier(),
        LMLVQClassifier(),
        tree.HoeffdingTreeClassifier(),
        forest.ARFClassifier(seed=1),
    ):
        start = time.perf_counter()
        right = _count_right(model, stream)
        rate = len(stream) / (time.perf_counter() - start)
        table.append([type(model).__name__, f"{right / len(stream):.1%}", f"{rate:,.0f}"])
    print(f"UCI image segments: {len(stream):,} samples, each predicted and then learned.\n")
    print_table(table)


def _count_right(model: Any, stream: list[Any]) -> int:
    """Each sample is predicted, and then learned."""
    right = 0
    for x, y in stream:
        right += model.predict_one(x) == y
        model.learn_one(x, y)
    return right
