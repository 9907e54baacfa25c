"""What the vote asks of an expert: figures that speak for or against each class."""

from collections.abc import Callable
from typing import Any, NamedTuple

from online_lvq._kernels.model import SCRATCH, Model
from online_lvq._native.fields import Number, Table


class Figures(Model):
    """The fields through which experts and the vote talk."""

    figures = Table("<f8", SCRATCH, "figure", "class")
    n_figures = Number(int, SCRATCH)  # the rows filled so far; each expert takes the next ones
    sample_label = Number(int, SCRATCH)
    sample_weight = Number(float, SCRATCH)


class Expert(NamedTuple):
    name: str
    fields: type[Figures]
    first_weights: tuple[float, ...]  # one for each of its figures
    score: Callable[[Any], None]  # fills its rows of `figures` for the sample at hand
    learn: Callable[[Any], None]  # learns from that sample, after `score`
