"""Reading a model: its prototypes, its metric, and how novel a sample is."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq._inputs.readings import is_missing, items_of
from online_lvq._kernels.model import DIAGONAL, MATRIX, PLAIN
from online_lvq._model import entries, samples
from online_lvq._model.engine import Assessment
from online_lvq._model.records import Prototype
from online_lvq._model.state import State

Floats = NDArray[np.float64]


class Geometry(NamedTuple):
    """Of the numeric features."""

    names: list[Hashable]
    positions: Floats  # of the prototypes
    stretch: Floats  # from differences in the user's units to the learned metric: a matrix, or its diagonal
    low: Floats
    high: Floats
    class_samples: list[int]


def geometry(state: State) -> Geometry:
    n = state.n_features
    if state.metric < MATRIX:
        omega = np.sqrt(state.relevance[:n]) if state.metric == DIAGONAL else np.ones(n)
    else:
        omega = state.omega[:, :, :n].reshape(-1, n) if n else np.empty((0, 0))
    numeric = np.flatnonzero(~state.nominal[:n])
    positions = state.positions[: state.n_prototypes, numeric]
    ranges = state.ranges[numeric]
    taught = state.classes["samples"][: state.n_classes].tolist()
    names = [state.names[j] for j in numeric]
    stretch = (omega * state.scale[:n])[..., numeric]
    return Geometry(names, positions, stretch, ranges["low"], ranges["high"], taught)


def prototype(state: State, k: int) -> Prototype:
    position = dict(zip(state.names, state.positions[k].tolist(), strict=False))
    for name in state.vocabularies:
        position[name] = state.decoded(state.columns[name], position[name])
    return Prototype(position, state.class_labels[state.labels[k]])


def list_prototypes(state: State) -> list[Prototype]:
    return [prototype(state, k) for k in range(state.n_prototypes)]


def list_relevances(state: State) -> dict[Any, float]:
    if state.metric == PLAIN:
        weights = state.features["awake"].astype(float)
    else:
        weights = state.relevance if state.metric == DIAGONAL else (state.omega**2).sum(axis=(0, 1))
    weights = weights[: state.n_features] if weights.any() else np.ones(state.n_features)
    return dict(zip(state.names, (weights / weights.sum()).tolist(), strict=True))


def relevance_matrix(state: State) -> dict[Any, dict[Any, float]]:
    """With a matrix for each class, their mean."""
    omega = state.omega[:, :, : state.n_features].reshape(-1, max(state.n_features, 1))
    if state.metric < MATRIX or not omega.any():
        matrix = np.diag(list(list_relevances(state).values()))
    else:
        matrix = omega.T @ omega / (omega**2).sum()
    rows = (dict(zip(state.names, row, strict=True)) for row in matrix.tolist())
    return dict(zip(state.names, rows, strict=True))


def assess(state: State, x: Any, probabilities: bool, score: float | None = None) -> Assessment:
    prediction = samples.predict(state, x)
    chances = samples.probabilities(state) if probabilities else None
    probability, novelty, missing, n_compared, lone = entries.examine_sample.call(state.address)
    if not state.names:
        missing = sum(is_missing(value) for _, value in items_of(x)) / max(len(x), 1)
    return Assessment(prediction, probability, novelty, missing, n_compared, lone, chances, score)
