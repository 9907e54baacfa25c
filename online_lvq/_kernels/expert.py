"""What the vote asks of an expert: figures that speak for or against each class."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from online_lvq._kernels.model import SCRATCH, Model
from online_lvq._native.elementary import exponential
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import inlined
from online_lvq._native.lanes import LANES, filled, greatest, highest, load, store, sum_of, where


class Figures(Model):
    """The fields through which experts and the vote talk."""

    figures = Table("<f4", SCRATCH, "figure", "class")
    n_figures = Number(int, SCRATCH)  # the rows filled so far; each expert takes the next ones
    sample_label = Number(int, SCRATCH)
    sample_weight = Number(float, SCRATCH)


class Expert(NamedTuple):
    name: str
    fields: type[Figures]
    first_weights: tuple[float, ...]  # one for each of its figures
    score: Callable[[Any], None]  # fills its rows of `figures` for the sample at hand
    learn: Callable[[Any], None]  # learns from that sample, after `score`


@inlined
def best_score(m: Figures, scores: np.ndarray) -> float:
    """Among the classes that have been taught."""
    best = filled(-math.inf)
    for c in range(0, m.n_classes, LANES):
        best = greatest(best, where(load(m.is_taught, c), load(scores, c), -math.inf))
    return highest(best)


@inlined
def softmax(m: Figures, scores: np.ndarray, chances: np.ndarray) -> None:
    """A class that has not been taught gets 0."""
    best, everyone = best_score(m, scores), filled(0.0)
    for c in range(0, m.n_classes, LANES):
        odds = exponential(where(load(m.is_taught, c), load(scores, c) - best, 0.0)) * load(m.is_taught, c)
        everyone += odds
        store(chances, c, odds)
    total = sum_of(everyone)
    for c in range(0, m.n_classes, LANES):
        store(chances, c, load(chances, c) / total)
