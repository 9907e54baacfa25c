"""The part of a classifier that takes many samples at a time."""

import math
import warnings
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river.optim.base import Scheduler

from online_lvq import _frames
from online_lvq._extras import require
from online_lvq._frames import Rows, Targets
from online_lvq._kernels.model import FARTHEST, LARGEST, NOBODY, ROBUST
from online_lvq._passes import Lessons, Results, learn_rows, predict_rows
from online_lvq._settings import whole_number
from online_lvq._streaming import StreamingClassifier


class BatchClassifier(StreamingClassifier):
    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn the rows in order, as `learn_one` would.

        `X` is a pandas or polars frame, a list of dicts, or a 2-D array whose features are named 0, 1, 2...
        `w` is one weight, or one for each row.
        """
        with self._guard:
            rows = _frames.read_rows(X, self._state)
            targets = _frames.read_targets(y, len(rows.values))
            self._learn_rows(rows, targets, _frames.read_weights(w, len(rows.values)))

    def predict_many(self, X: Any) -> Any:
        """The likeliest label of each row: a series for a frame, an array for an array."""
        labels, results = self._predict_rows(X, probabilities=False)
        return _frames.labels_like(X, labels, results.predictions)

    def predict_proba_many(self, X: Any) -> Any:
        """The probabilities of each row, with one column for each of `labels`, in that order."""
        labels, results = self._predict_rows(X, probabilities=True)
        return _frames.probabilities_like(X, labels, results.probabilities)

    def predict_learn_many(self, X: Any, y: Any, w: Any = None) -> Any:
        """Test then train: predict each row, then learn it unless its label is None or NaN.

        Returns the predictions, as `predict_many` does.
        """
        with self._guard:
            rows = _frames.read_rows(X, self._state)
            targets = _frames.read_targets(y, len(rows.values), allow_missing=True)
            results = self._learn_rows(rows, targets, _frames.read_weights(w, len(rows.values)), predict=True)
            return _frames.labels_like(X, self._labels, results.predictions)

    def learn_epochs(
        self, X: Any, y: Any, *, epochs: int = 20, seed: int | None = 0, progress: bool = False
    ) -> list[float]:
        """Warm-start from history in shuffled passes, and return the mean cost of each.

        With `max_prototypes=None`, a class without prototypes starts from its mean, or from distinct random
        samples if it is to have several. `progress` shows a bar, and needs the extra `cli`.
        """
        rounds: Iterable[int] = range(whole_number()("epochs", epochs))
        if progress:
            rounds = require("tqdm", "cli").tqdm(rounds, unit="epoch")
        generator = np.random.default_rng(seed)
        with self._guard, self._all_or_nothing():
            state = self._state
            rows = _frames.read_rows(X, state)
            targets = _frames.read_targets(y, len(rows.values))
            lessons = self._prepare(rows, targets, np.ones(len(rows.values)), repeats=epochs)
            if not state.budget:
                state.place(self._starting_prototypes(rows, lessons.classes, generator))
            costs, first_tick = [], state.clock
            try:
                for epoch in rounds:
                    state.epoch = epoch + 1
                    order = generator.permutation(len(rows.values))
                    rates = lessons.rates[state.clock - first_tick :]
                    shuffled = Lessons(lessons.classes[order], lessons.weights[order], rates)
                    losses = learn_rows(state, Rows(rows.names, rows.values[order]), shuffled).losses
                    losses = losses[~np.isnan(losses)]
                    costs.append(float(losses.mean()) if len(losses) else math.nan)
            finally:
                state.epoch = 0
        return costs

    def _predict_rows(self, X: Any, *, probabilities: bool) -> tuple[list[Hashable], Results]:
        with self._guard:
            rows = _frames.read_rows(X, self._state, only_known=True)
            return self._labels.copy(), predict_rows(self._state, rows, probabilities=probabilities)

    def _learn_rows(self, rows: Rows, targets: Targets, weights: NDArray[Any], **outputs: bool) -> Results:
        with self._all_or_nothing():
            return learn_rows(self._state, rows, self._prepare(rows, targets, weights), **outputs)

    def _prepare(self, rows: Rows, targets: Targets, weights: NDArray[Any], repeats: int = 1) -> Lessons:
        """Work out what each row teaches, then make room for the new features and classes."""
        state, (labels, codes) = self._state, targets
        if self.class_weight is not None:
            weights = (weights * np.array([*map(self._weight_of, labels), 0.0])[codes]).clip(max=FARTHEST)
        learned = labels
        if not weights.all():  # a weightless row does not even introduce its class
            codes = np.where(weights > 0, codes, NOBODY)
            learned = [labels[code] for code in dict.fromkeys(codes.tolist()) if code != NOBODY]
        rates = np.empty(0)
        if isinstance(self.lr, Scheduler):
            ticks = range(state.clock, state.clock + repeats * int((codes != NOBODY).sum()))
            rates = np.array([self._scheduled_rate(self.lr, tick) for tick in ticks], float)
        if learned:
            state.extend(rows.names, learned)
        indices = np.array([*(state.class_indices.get(label, NOBODY) for label in labels), NOBODY], np.int64)
        return Lessons(indices[codes], weights, rates)

    def _starting_prototypes(
        self, rows: Rows, classes: NDArray[np.int64], generator: np.random.Generator
    ) -> list[tuple[dict[Hashable, float], Hashable]]:
        state, prototypes = self._state, []
        for index, label in enumerate(self._labels):
            own = rows.values[classes == index]
            if state.classes[index]["prototypes"] or not len(own):
                continue
            own = np.where(np.isfinite(own), own.clip(-LARGEST, LARGEST), np.nan)
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # for empty columns
                if state.scaling == ROBUST:
                    own = _without_spikes(own)
                if state.per_class == 1:
                    starts = np.nanmean(own, axis=0, keepdims=True)
                else:
                    distinct = np.unique(np.nan_to_num(own, nan=np.inf), axis=0)
                    starts = generator.permutation(distinct)[: state.per_class]
            prototypes += [(dict(zip(rows.names, start, strict=True)), label) for start in starts.tolist()]
        return prototypes


def _without_spikes(values: NDArray[np.float64]) -> NDArray[np.float64]:
    low = np.nanquantile(values, 0.05, axis=0, method="higher")
    high = np.nanquantile(values, 0.95, axis=0, method="lower")
    reach = np.where(high > low, high - low, np.inf)
    return np.where((values < low - reach) | (values > high + reach), np.nan, values)
