"""Reading a model: its prototypes, its metric, and why it gave an answer."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq._kernels.metrics import WIDEST_GAP
from online_lvq._kernels.model import DIAGONAL, LOCAL_MATRIX, MATRIX, NOBODY, PLAIN
from online_lvq._model import entries, samples
from online_lvq._model.records import Explanation, Prototype
from online_lvq._model.state import State

Floats = NDArray[np.float64]


class Geometry(NamedTuple):
    names: list[Hashable]
    positions: Floats  # of the prototypes
    stretch: Floats  # a matrix from differences in the user's units to the space of the learned metric
    low: Floats
    high: Floats
    class_samples: list[int]


def geometry(state: State) -> Geometry:
    n = state.n_features
    if state.metric < MATRIX:
        omega = np.diag(np.sqrt(state.relevance[:n]) if state.metric == DIAGONAL else np.ones(n))
    else:
        omega = state.omega[:, :, :n].reshape(-1, n) if n else np.empty((0, 0))
    positions, ranges = state.positions[: state.n_prototypes, :n].copy(), state.ranges[:n].copy()
    taught = state.classes["samples"][: state.n_classes].tolist()
    return Geometry(
        state.names.copy(), positions, omega * state.scale[:n], ranges["low"], ranges["high"], taught
    )


def _prototype(state: State, k: int) -> Prototype:
    position = dict(zip(state.names, state.positions[k].tolist(), strict=False))
    return Prototype(position, state.class_labels[state.labels[k]])


def list_prototypes(state: State) -> list[Prototype]:
    return [_prototype(state, k) for k in range(state.n_prototypes)]


def list_relevances(state: State) -> dict[Any, float]:
    if state.metric == PLAIN:
        weights = state.features["awake"].astype(float)
    else:
        weights = state.relevance if state.metric == DIAGONAL else (state.omega**2).sum(axis=(0, 1))
    weights = weights[: state.n_features] if weights.any() else np.ones(state.n_features)
    return dict(zip(state.names, (weights / weights.sum()).tolist(), strict=True))


def explain(state: State, x: Any) -> Explanation:
    predicted = samples.answer(state, x)
    used = np.flatnonzero(state.present[: state.n_features]).tolist()
    is_own = state.labels[: state.n_prototypes] == predicted
    own, rival = _nearest(state, is_own), _nearest(state, ~is_own)
    shares = {}
    if NOBODY not in (own, rival) and state.informative:
        parts = _distance_terms(state, rival) - _distance_terms(state, own)
        shares = {state.names[j]: float(parts[j]) for j in sorted(used, key=lambda j: -abs(parts[j]))}
    return Explanation(
        prediction=None if predicted == NOBODY else state.class_labels[predicted],
        probability=0.0 if predicted == NOBODY else float(state.probabilities[predicted]),
        x={state.names[j]: float(state.sample[j]) for j in used},
        nearest_for=None if own == NOBODY else _prototype(state, own),
        nearest_against=None if rival == NOBODY else _prototype(state, rival),
        margin=math.fsum(shares.values()),
        shares=shares,
        overruled=bool(shares and state.voting and state.distances[rival] < state.distances[own]),
    )


def _nearest(state: State, among: NDArray[np.bool_]) -> int:
    candidates = np.flatnonzero(among)
    return int(candidates[state.keys[candidates].argmin()]) if len(candidates) else NOBODY


def _distance_terms(state: State, k: int) -> Floats:
    """Each feature's part of the squared distance from the sample at hand to prototype k."""
    with np.errstate(over="ignore"):
        gap = ((state.sample - state.positions[k]) * (state.scale * state.present)).clip(
            -WIDEST_GAP, WIDEST_GAP
        )
    if state.metric < MATRIX:
        return gap**2 * (state.relevance if state.metric == DIAGONAL else 1.0)
    omega = state.omega[state.labels[k] if state.metric == LOCAL_MATRIX else 0]
    return gap * (omega @ gap @ omega)


def rank_novelty(state: State, x: Any) -> float:
    """The share of the latest learned samples that were less strange than `x`."""
    samples.answer(state, x)
    if not state.n_prototypes:
        return 1.0
    remembered = state.remembered[: state.n_remembered]
    strangeness = np.float32(entries.measure_strangeness.call(state.address))
    rank = float(np.count_nonzero(remembered < strangeness))
    if rank == len(remembered) and strangeness > 0:  # beyond them all, further is still stranger
        rank += 1.0 - float(remembered.max(initial=0.0)) / float(strangeness)
    return rank / (len(remembered) + 1)
