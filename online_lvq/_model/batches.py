"""Learning from many samples at a time."""

import math
import warnings
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river.optim.base import Scheduler

from online_lvq._inputs import frames
from online_lvq._inputs.categories import Category
from online_lvq._inputs.checks import at_least_zero
from online_lvq._inputs.frames import Rows, Targets
from online_lvq._inputs.readings import in_canonical_order
from online_lvq._kernels.model import FARTHEST, JUDGED, JUDGING, LARGEST, NOBODY, ROBUST, WHOLE
from online_lvq._model.custom import learning
from online_lvq._model.growth import extend
from online_lvq._model.passes import Results, Training, learn_rows, predict_rows
from online_lvq._model.starting import place
from online_lvq._model.state import State

_INNER_SHARE = 0.05  # of a class's values at each end, which do not count towards its usual range


def class_weight(state: State, label: Hashable) -> float:
    weights = state.label_weights  # users can reach this dict, so it is checked at each use
    return 1.0 if weights is None else at_least_zero(f"class_weight[{label!r}]", weights.get(label, 1.0))


def scheduled_rate(scheduler: Scheduler, tick: int) -> float:
    return at_least_zero("the scheduler's rate", scheduler.get(tick))


def learn(state: State, rows: Rows, targets: Targets, weights: NDArray[Any], **outputs: bool) -> Results:
    return learning(
        state, lambda: learn_rows(state, rows, _prepare(state, rows, targets, weights), **outputs)
    )


def learn_many(state: State, X: Any, y: Any, w: Any, *, predict: bool) -> Any:
    rows = frames.read_rows(X, state.reader())
    targets = frames.read_targets(y, rows.n, allow_missing=predict)
    weights = frames.read_weights(w, rows.n)
    results = learn(state, rows, targets, weights, predict=predict)
    return frames.labels_like(X, state.class_labels, results.predictions) if predict else None


def predict_many(state: State, X: Any, *, probabilities: bool) -> Any:
    rows = frames.read_rows(X, state.reader(), only_known=True)
    results = predict_rows(state, rows, probabilities=probabilities)
    if probabilities:
        return frames.probabilities_like(X, state.class_labels, results.probabilities)
    return frames.labels_like(X, state.class_labels, results.predictions)


def learn_interval(state: State, rows: Rows, label: Hashable) -> None:
    """Rows of one class that are near copies. The vote is judged on them all before any is learned."""
    training = _prepare(state, rows, Targets([label], np.zeros(rows.n, np.int64)), np.ones(rows.n))
    state.interval_length = rows.n
    for stage in (JUDGING, JUDGED) if rows.n > 1 else (WHOLE,):
        state.stage = stage
        learn_rows(state, rows, training)
    state.stage, state.interval_length = WHOLE, 0


def learn_epochs(state: State, X: Any, y: Any, *schedule: Any) -> list[float]:
    rows = frames.read_rows(X, state.reader())
    targets = frames.read_targets(y, rows.n)
    return learning(state, lambda: _run_epochs(state, rows, targets, *schedule))


def _run_epochs(
    state: State, rows: Rows, targets: Targets, epochs: int, rounds: Iterable[int], seed: int | None
) -> list[float]:
    generator = np.random.default_rng(seed)
    training = _prepare(state, rows, targets, np.ones(rows.n), repeats=epochs)
    if not state.budget:
        place(state, _starting_prototypes(state, rows, training.classes, generator))
    costs, first_tick = [], state.clock
    cells, epoch_cell = state.cells[int], state.places["epoch"]
    try:
        for epoch in rounds:
            state.epoch = epoch + 1
            order = generator.permutation(rows.n)
            rates = training.rates[state.clock - first_tick :]
            shuffled = Training(training.classes[order], training.weights[order], rates)
            losses = learn_rows(state, rows.reordered(order), shuffled).losses
            losses = losses[~np.isnan(losses)]
            costs.append(float(losses.mean()) if len(losses) else math.nan)
    finally:
        cells[epoch_cell] = 0  # without a call, which could be interrupted
    return costs


def _prepare(state: State, rows: Rows, targets: Targets, weights: NDArray[Any], repeats: int = 1) -> Training:
    """Work out what each row teaches, then make room for the new features and classes."""
    labels, codes = targets
    if state.label_weights is not None:
        factors = np.array([*(class_weight(state, label) for label in labels), 0.0])
        weights = (weights * factors[codes]).clip(max=FARTHEST)
    learned = labels
    if not weights.all():  # a weightless row does not even introduce its class
        codes = np.where(weights > 0, codes, NOBODY)
        learned = [labels[code] for code in dict.fromkeys(codes.tolist()) if code != NOBODY]
    rates = np.empty(0)
    if isinstance(scheduler := state.settings["lr"], Scheduler):
        ticks = range(state.clock, state.clock + repeats * int((codes != NOBODY).sum()))
        rates = np.array([scheduled_rate(scheduler, tick) for tick in ticks], float)
    if learned:
        extend(state, rows.names, learned, state.new_codes(_taught_categories(rows, codes)))
    indices = np.array([*(state.class_indices.get(label, NOBODY) for label in labels), NOBODY], np.int64)
    return Training(indices[codes], weights, rates)


def _taught_categories(rows: Rows, classes: NDArray[np.int64]) -> list[Category]:
    """In the order in which `learn_one` would meet them."""
    found = []
    for name in in_canonical_order(rows.nominal):
        values, places = rows.nominal[name]
        distinct, first_rows = np.unique(places[classes != NOBODY], return_index=True)
        found += [
            (row, (name, values[p])) for p, row in zip(distinct, first_rows, strict=True) if p != NOBODY
        ]
    return [category for _, category in sorted(found, key=lambda pair: pair[0])]


def _starting_prototypes(
    state: State, rows: Rows, classes: NDArray[np.int64], generator: np.random.Generator
) -> list[tuple[dict[Hashable, Any], Hashable]]:
    prototypes = []
    for index, label in enumerate(state.class_labels):
        members = np.flatnonzero(classes == index)
        if state.classes[index]["prototypes"] or not len(members):
            continue
        own = rows.take(members[: rows.most_at_once])
        own = np.where(np.isfinite(own), own.clip(-LARGEST, LARGEST), np.nan)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # for empty columns
            if state.scaling == ROBUST:
                own = _without_spikes(own)
            if state.per_class == 1:
                starts = np.nanmean(own, axis=0, keepdims=True)
            else:
                distinct = np.unique(np.nan_to_num(own, nan=np.inf), axis=0)
                starts = generator.permutation(distinct)[: state.per_class]
        commonest = {
            name: [*values, None][np.bincount(places[members] % (len(values) + 1)).argmax()]
            for name, (values, places) in rows.nominal.items()
        }
        prototypes += [(dict(zip(rows.names, x, strict=True)) | commonest, label) for x in starts.tolist()]
    return prototypes


def _without_spikes(values: NDArray[np.float64]) -> NDArray[np.float64]:
    low = np.nanquantile(values, _INNER_SHARE, axis=0, method="higher")
    high = np.nanquantile(values, 1 - _INNER_SHARE, axis=0, method="lower")
    reach = np.where(high > low, high - low, np.inf)
    return np.where((values < low - reach) | (values > high + reach), np.nan, values)
