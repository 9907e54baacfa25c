"""Reading a model: its prototypes, its relevances, and why it gave an answer."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from online_lvq._kernels.entries import FIND_WINNERS, STRANGENESS, WEIGH_GAP, entries
from online_lvq._kernels.model import DIAGONAL, NOBODY, PLAIN
from online_lvq._state import State


class Prototype(NamedTuple):
    """A typical sample of the class `label`, with its features `x` in the user's units."""

    x: dict[Any, float]
    label: Any


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Why a model answered as it did. `str()` gives it as a table.

    Attributes
    ----------
    prediction, probability
        As `predict_one` and `predict_proba_one` give them.
    x
        The features that the model used.
    nearest_for, nearest_against
        The nearest prototypes of the predicted class and of any other, or None where there is none.
    margin
        The squared distance to `nearest_against` less that to `nearest_for`, in the model's metric.
    shares
        Each feature's part of the margin, largest in size first. They add up to it. A positive share speaks
        for the prediction.
    overruled
        Whether the vote chose a class other than that of the nearest prototype. The margin is then negative.
    """

    prediction: Any
    probability: float
    x: dict[Any, float]
    nearest_for: Prototype | None
    nearest_against: Prototype | None
    margin: float
    shares: dict[Any, float]
    overruled: bool

    def __str__(self) -> str:
        if self.prediction is None:
            return "No prediction: nothing has been learned yet."
        headline = f"Predicted {self.prediction!r} with probability {self.probability:.3f}."
        own, rival = self.nearest_for, self.nearest_against
        if own is None or rival is None:
            return f"{headline} Fewer than two classes have been learned."
        if not self.shares:
            return f"{headline} No feature is usable, so the commonest class wins."
        if self.overruled:
            headline += f" The vote overruled the nearest prototype, which is {rival.label!r}."
        table = [["Feature", "Value", f"For {own.label!r}", f"Against {rival.label!r}", "Share"]]
        for name, share in self.shares.items():
            values = (f"{x[name]:.6g}" for x in (self.x, own.x, rival.x))
            table.append([str(name), *values, f"{share:+.3g}"])
        table.append(["Margin", "", "", "", f"{self.margin:+.3g}"])
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table]
        return "\n".join([headline, *lines])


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


def explain_answer(state: State, predicted: int) -> Explanation:
    """Explain the sample at hand."""
    used = np.flatnonzero(state.present[: state.n_features]).tolist()
    entries.examine(state.address, FIND_WINNERS, predicted)
    own, rival = state.plus, state.minus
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


def _distance_terms(state: State, k: int) -> Any:
    entries.examine(state.address, WEIGH_GAP, k)
    return state.gap * state.direction


def rank_novelty(state: State) -> float:
    """The share of the latest learned samples that were less strange than the sample at hand."""
    if not state.n_prototypes:
        return 1.0
    remembered = state.remembered[: state.n_remembered]
    strangeness = np.float32(entries.examine(state.address, STRANGENESS, NOBODY))
    rank = float(np.count_nonzero(remembered < strangeness))
    if rank == len(remembered) and strangeness > 0:  # beyond them all, further is still stranger
        rank += 1.0 - float(remembered.max(initial=0.0)) / float(strangeness)
    return rank / (len(remembered) + 1)
