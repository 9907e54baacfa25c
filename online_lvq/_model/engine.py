"""All that the layers above may ask of a model. Public classes and fleets each hold such an engine."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from online_lvq._inputs.frames import Rows, Targets, read_columns, read_rows
from online_lvq._inputs.schema import Reader
from online_lvq._storage.part import Part


class Summary(NamedTuple):
    samples: int  # learned
    prototypes: int
    features: list[Hashable]
    labels: list[Hashable]


@dataclass(slots=True)
class Assessment:
    """A reading's answer, and how sound the reading looks."""

    prediction: Any
    probability: float
    novelty: float
    missing: float  # the share of the features that it lacks
    n_compared: int  # the samples among which its novelty is ranked
    lone: bool = True  # the model has been taught fewer than two classes
    probabilities: dict[Any, float] | None = None  # if they were asked for
    score: float | None = None  # from a fleet's detector


def is_unsure(probability: float, lone: bool) -> bool:
    return lone or probability <= 0.5


class Answers(NamedTuple):
    predictions: NDArray[np.int64]  # places in `labels`, or NOBODY
    confidences: NDArray[np.float64]
    probabilities: Any = None  # of every class; a signal gives neither these nor losses
    losses: Any = None


class Stored(Protocol):
    def to_part(self) -> Part:
        """A copy of its settings and of all that it has learned."""


class Engine(Stored, Protocol):
    """A classifier's."""

    def summary(self) -> Summary: ...

    def reader(self) -> Reader: ...

    def nominal_names(self) -> list[Hashable]:
        """The features whose values are known to be categories."""

    def check(self, x: Any) -> dict[Hashable, Any]:
        """The reading in plain types. It raises if learning the reading would."""

    def learn_one(self, x: Any, y: Any) -> None: ...

    def test_then_train(self, rows: Rows, targets: Targets) -> Answers:
        """Answer each row, then learn it if it has a label."""

    def rename_class(self, old: Any, new: Any) -> None:
        """If it has that class."""

    def template(self) -> Part:
        """What another source of samples should start from."""
        return self.to_part()

    def rows(self, X: Any, *, only_known: bool = False) -> Rows:
        return read_rows(X, self.reader(), only_known=only_known)

    def columns(self, columns: Mapping[Any, NDArray[Any]], n_rows: int) -> Rows:
        return read_columns(columns, n_rows, self.reader())
