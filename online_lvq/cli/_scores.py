"""The running scores of a model and of its rivals.

A run is a series of turns. In each, a row may be asked about, and then may be taught. `asked` and `taught`
hold the label's code for each turn, or NOBODY.
"""

import math
from collections import Counter
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._ingest.batch import Batch
from online_lvq._kernels.model import NOBODY

LEAST_PROBABILITY = 1e-15  # as River's log loss clips it
MOST_POINTS = 200  # on a plotted curve
Codes = NDArray[np.int64]


class Scores:
    """No prediction counts as a wrong one."""

    def __init__(self) -> None:
        self.true: Counter[int] = Counter()
        self._predicted: Counter[int] = Counter()
        self._right: Counter[int] = Counter()
        self._surprise: float | None = None

    def add(self, asked: Codes, predicted: Codes, chances: Any = None) -> None:
        """`chances` are the probabilities that were given to the true labels."""
        scored = asked != NOBODY
        tallies = (self.true, asked[scored]), (self._predicted, predicted[scored])
        for tally, codes in (*tallies, (self._right, asked[scored & (asked == predicted)])):
            counts = np.bincount(codes - NOBODY).tolist()
            tally.update({code: count for code, count in enumerate(counts, NOBODY) if count})
        if chances is not None:
            self._surprise = (self._surprise or 0.0) - np.log(chances[scored].clip(LEAST_PROBABILITY)).sum()

    def merge(self, other: "Scores") -> None:
        self.true += other.true
        self._predicted += other._predicted
        self._right += other._right
        if other._surprise is not None:
            self._surprise = (self._surprise or 0.0) + other._surprise

    @property
    def accuracy(self) -> float | None:
        return self._right.total() / self.true.total() if self.true else None

    def recall(self, code: int) -> float | None:
        return self._right[code] / self.true[code] if self.true[code] else None

    def summary(self) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "macro_f1": fmean(2 * self._right[y] / (self.true[y] + self._predicted[y]) for y in self.true),
            "log_loss": None if self._surprise is None else self._surprise / self.true.total(),
            "balanced_accuracy": fmean(self.recall(y) or 0.0 for y in self.true),
        }


class LastLabel(Scores):
    _last = NOBODY

    def play(self, _: Batch, asked: Codes, taught: Codes) -> None:
        history = np.r_[self._last, taught]
        latest = history[np.maximum.accumulate(np.where(history == NOBODY, 0, np.arange(len(history))))]
        self.add(asked, latest[:-1])
        self._last = latest[-1]


class Majority(Scores):
    _counts = np.zeros(1, np.int64)

    def play(self, _: Batch, asked: Codes, taught: Codes) -> None:
        width = max(len(self._counts), asked.max(initial=0) + 1, taught.max(initial=0) + 1)
        counts = np.zeros((width, len(taught) + 1), np.int64)
        counts[: len(self._counts), 0] = self._counts
        counts[taught[taught != NOBODY], np.flatnonzero(taught != NOBODY) + 1] = 1
        counts.cumsum(axis=1, out=counts)
        before, self._counts = counts[:, :-1], counts[:, -1]
        totals = before.sum(axis=0)
        chances = before[asked, np.arange(len(asked))] / totals.clip(1)
        self.add(asked, np.where(totals, before.argmax(axis=0), NOBODY), chances)


class Peer(Scores):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self._model = model

    def play(self, batch: Batch, asked: Codes, taught: Codes) -> None:
        predicted, chances = np.full(batch.n, NOBODY), np.zeros(batch.n)
        turns = zip(batch.dicts(), asked.tolist(), taught.tolist(), strict=True)
        for i, (x, question, label) in enumerate(turns):
            if question != NOBODY:
                answer = self._model.predict_proba_one(x)
                predicted[i] = max(answer, key=answer.get, default=NOBODY)
                chances[i] = answer.get(question, 0.0)
            if label != NOBODY:
                self._model.learn_one(x, label)
        self.add(asked, predicted, chances)


class Curve:
    """The means of a series over stretches that double in length, so that it stays small."""

    def __init__(self) -> None:
        self.stretch, self._length = 1, 0
        self._sums, self._counts = np.zeros(MOST_POINTS), np.zeros(MOST_POINTS)

    def extend(self, values: NDArray[Any]) -> None:
        while self._length + len(values) > MOST_POINTS * self.stretch:
            for array in (self._sums, self._counts):
                array[:] = np.r_[array[::2] + array[1::2], np.zeros(MOST_POINTS // 2)]
            self.stretch *= 2
        points = (self._length + np.arange(len(values))) // self.stretch
        finite = np.isfinite(values)
        self._sums += np.bincount(points[finite], values[finite], MOST_POINTS)
        self._counts += np.bincount(points[finite], minlength=MOST_POINTS)
        self._length += len(values)

    @property
    def means(self) -> list[float]:
        means = self._sums / np.where(self._counts, self._counts, np.nan)
        return means[: math.ceil(self._length / self.stretch)].tolist()
