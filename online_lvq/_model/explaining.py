"""Why a model gave an answer: which of its parts, and which readings, spoke for it."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._kernels import additive, centres, discriminants, runs, standard, vote
from online_lvq._kernels.discriminants import RAW, RELATIVE
from online_lvq._kernels.model import DIAGONAL, LOCAL_MATRIX, MATRIX, NOBODY
from online_lvq._kernels.sketch import WIDEST
from online_lvq._model import samples
from online_lvq._model.inspection import prototype
from online_lvq._model.records import Explanation
from online_lvq._model.sharing import typical_samples
from online_lvq._model.state import State

Floats = NDArray[np.float64]
_NEGLIGIBLE = 1e-12
_ROUNDING = 1e-4  # in log-odds, since the vote adds up in float32


def explain(state: State, x: Any) -> Explanation:
    predicted = _answer(state, x)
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
        x={state.names[j]: _reading(state, j, x) for j in used},
        nearest_for=None if own == NOBODY else prototype(state, own),
        nearest_against=None if rival == NOBODY else prototype(state, rival),
        margin=math.fsum(shares.values()),
        shares=shares,
        overruled=bool(
            shares and (state.voting or state.n_views) and state.distances[rival] < state.distances[own]
        ),
        **_against_runner_up(state, predicted, used),
    )


def features_behind(state: State, x: Any, label: Any, most: int) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """The values that speak most for the class, and those of the nearest prototype of its likeliest rival."""
    _answer(state, x)
    first = state.class_indices[label]
    second = _runner_up(state, first)
    if second == NOBODY or not (state.informative and state.probabilities[first]):
        return {}, {}
    if (strengths := _weigh(state, first, second)[1]) is None:
        return {}, {}
    columns = [
        j
        for j in np.argsort(-strengths, kind="stable")[:most].tolist()
        if strengths[j] > 0 and state.present[j]
    ]
    rival = state.positions[_nearest(state, state.labels[: state.n_prototypes] == second)]
    values = {state.names[j]: _reading(state, j, x) for j in columns}
    return values, {state.names[j]: state.decoded(j, rival[j].item()) for j in columns}


def _answer(state: State, x: Any) -> int:
    """It leaves every prototype's distance in `state.distances`."""
    predicted = samples.answer(state, x)
    if state.sketching:
        state.distances[:] = state.rough_distances
    return predicted


def _runner_up(state: State, first: int) -> int:
    order = np.argsort(-state.probabilities[: state.n_classes], kind="stable").tolist()
    return next((other for other in order if other != first and state.probabilities[other]), NOBODY)


def _reading(state: State, j: int, x: Any) -> Any:
    value = state.decoded(j, float(state.sample[j]))
    return x[state.names[j]] if value is None else value


def _against_runner_up(state: State, first: int, used: list[int]) -> dict[str, Any]:
    chances, second = state.probabilities, _runner_up(state, first)
    if second == NOBODY:
        return {}
    evidence, by_column = (
        _weigh(state, first, second) if state.informative and state.n_prototypes else ({}, None)
    )
    strengths = {} if by_column is None else {j: float(by_column[j]) for j in used}
    odds = math.log(chances[first]) - math.log(chances[second])
    rest = odds - math.fsum(evidence.values())
    if evidence and abs(rest) < _ROUNDING:
        evidence["prototypes"] += rest
    else:
        evidence["prior"] = rest
    ranked = sorted(strengths, key=lambda j: -strengths[j])
    return {
        "runner_up": state.class_labels[second],
        "evidence": evidence,
        "strengths": {state.names[j]: strengths[j] for j in ranked},
        "usual": {state.class_labels[label]: _usual(state, label) for label in (first, second)},
    }


def _weigh(state: State, first: int, second: int) -> tuple[dict[str, float], Any]:
    """The log-odds from each part of the model, and from each feature."""
    labels = state.labels[: state.n_prototypes]
    own = _nearest(state, labels == first)
    rival = _nearest(state, labels == second)
    if NOBODY in (own, rival):  # a declared class that has not come yet
        return {}, None
    evidence, strengths = {}, np.zeros(len(state.sample))
    if state.voting:
        weights, row = state.gates @ state.vote_weights, 0
        by_figure = weights * (state.figures[:, first] - state.figures[:, second])
        for expert in vote.EXPERTS:
            rows = slice(row, row + len(expert.first_weights))
            row = rows.stop
            if state.settings.get(expert.name, True):
                evidence[expert.name] = float(by_figure[rows].sum())
            if state.settings.get(expert.name):
                terms = _EXPERT_TERMS[expert.name](state)
                terms = terms[:, first] - terms[:, second]
                # Where the floor has cut the expert's figure short, its terms shrink alike.
                heard = abs(state.figures[rows.start, first] - state.figures[rows.start, second])
                gain = min(heard / max(abs(terms.sum()), _NEGLIGIBLE), standard.SCORE_GAIN)
                strengths += weights[rows.start] * gain * terms
        if by_run := _gain_by_run(state, first) - _gain_by_run(state, second):
            evidence["run"] = by_run
    else:
        evidence["prototypes"] = math.log(state.probabilities[first]) - math.log(state.probabilities[second])
    shares = _distance_terms(state, rival) - _distance_terms(state, own)
    if shares.any():
        strengths += abs(evidence["prototypes"]) * shares / abs(shares).sum()
    return _weigh_shared(state, first, second, strengths) if state.n_views else (evidence, strengths)


def _gain_by_run(state: State, label: int) -> float:
    if label == state.last_label:
        return state.head_start
    return state.setback if state.setback and runs.is_rival(state, label) else 0.0


def _weigh_shared(
    state: State, first: int, second: int, by_prototypes: Floats
) -> tuple[dict[str, float], Any]:
    odds = state.voter_weights * (state.voter_figures[:, first] - state.voter_figures[:, second])
    terms = [_view_terms(state, view, second) - _view_terms(state, view, first) for view in (RAW, RELATIVE)]
    parts = zip(odds, [*terms, by_prototypes], strict=True)
    strengths = sum(abs(part) * each / max(abs(each).sum(), _NEGLIGIBLE) for part, each in parts)
    return dict(zip(("centres", "baseline", "prototypes"), odds.tolist(), strict=True)), strengths


def _view_terms(state: State, view: int, label: int) -> Floats:
    """Each feature's part of the squared distance to the class's centre."""
    gap = (state.view_sample[view] - state.standard_centres[view, label]) * state.view_near[view]
    below = state.whitening[view]
    diagonal = state.view_precision[view]
    n = state.whitening.shape[1]
    white = diagonal * gap
    white[:n] += below @ gap[:n]
    pull = diagonal * white
    pull[:n] += white[:n] @ below
    strange = state.view_far[view] * (state.strays[label] == 0)
    return gap * pull + strange * discriminants.STRAY**2


def _centre_terms(state: State) -> Floats:
    terms = state.centre_slopes * state.standardised[:, None] + state.centre_offsets * state.near[:, None]
    shares = state.strays.T / state.classes["samples"].clip(min=1)
    terms += (state.present - state.near)[:, None] * np.log(shares + centres.STRAY_SHARE)
    terms[state.nominal] = state.category_terms[state.sample[state.nominal].astype(int)]
    return terms


def _additive_terms(state: State) -> Floats:
    binned = state.bin_scores[np.arange(len(state.bins)), state.bins]
    terms = (binned + state.bin_scores[:, additive.SLOPE] * state.clipped[:, None]) * state.near[:, None]
    terms[state.nominal] = state.category_scores[state.sample[state.nominal].astype(int)]
    return terms


# Each gives a score for each feature and class.
_EXPERT_TERMS = {"centres": _centre_terms, "additive": _additive_terms}


def _nearest(state: State, among: NDArray[np.bool_]) -> int:
    candidates = np.flatnonzero(among)
    return int(candidates[state.distances[candidates].argmin()]) if len(candidates) else NOBODY


def _distance_terms(state: State, k: int) -> Floats:
    """Each feature's part of the squared distance from the sample at hand to prototype k."""
    gap = np.where(state.nominal, state.sample != state.positions[k], state.sample - state.positions[k])
    with np.errstate(over="ignore"):
        gap = (gap * state.scale).clip(-WIDEST, WIDEST) * state.damping
    if state.metric < MATRIX:
        return gap**2 * (state.relevance if state.metric == DIAGONAL else 1.0)
    omega = state.omega[state.labels[k] if state.metric == LOCAL_MATRIX else 0]
    return gap * (omega @ gap @ omega)


def _usual(state: State, label: int) -> dict[Any, Any]:
    """The median, or the commonest category, of the class's kept samples or else of its prototypes."""
    n = state.n_features
    rows, labels = typical_samples(state)
    values = rows[np.equal(labels, label)]
    kept = state.shares["kept"][label]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # for features never present
        middle = np.nanmedian(values, axis=0)
    # A kept sample has only been rounded, but a prototype may have been pushed beyond all that was seen.
    ranges = state.ranges[:n]
    slack = state.width[:n] * 1e-5 if kept else np.inf
    inside = middle.clip(ranges["low"], ranges["high"])
    usual = np.where(abs(inside - middle) <= slack, inside, middle).tolist()
    for j in np.flatnonzero(state.nominal).tolist():
        codes = values[:, j][values[:, j] > 0].astype(int)
        usual[j] = state.decoded(j, int(np.bincount(codes).argmax())) if len(codes) else None
    return {name: value if value == value else None for name, value in zip(state.names, usual, strict=True)}
