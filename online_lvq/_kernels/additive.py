"""The expert that adds up what each feature says alone: softmax regression, learned by AdaGrad.

A numeric feature has a slope, and a table over bins of its standardised value. A nominal one has a table over
its categories.
"""

import math
from typing import Any

import numpy as np

from online_lvq._kernels.expert import Expert, softmax
from online_lvq._kernels.model import FIRST_CATEGORY, LEARNED, SCRATCH, SETTING, n_padded
from online_lvq._kernels.standard import Standard, enter_scores
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import inlined, kernel, rare
from online_lvq._native.lanes import LANES, filled, indicator, load, multiply_add, store

BINS = 17
SLOPE = BINS  # its row, after those of the bins
REACH = 6.0  # in deviations
BEND = 1.5  # bins are evenly spaced in z / (BEND + |z|), so they are finest near the mean
SLOPE_RATE, BIN_RATE, CATEGORY_RATE = 0.15, 0.5, 0.25
FEATURES_AT_FULL_RATE = 8.0  # with more, the rates fall as the root of their number
MOST_SQUARES = 100.0  # AdaGrad's sums stop here, so that an old model still adapts
FLOOR = -6.0
NEGLIGIBLE = 0.05  # a smaller error teaches nothing


class Additive(Standard):
    using_additive = Number(int, SETTING)
    bin_scores = Table("<f4", LEARNED, "feature", "bin", "class")
    bin_squares = Table("<f4", LEARNED, "feature", "bin")
    category_scores = Table("<f4", LEARNED, "category", "class")
    category_squares = Table("<f4", LEARNED, "category")
    bins = Table(np.int32, SCRATCH, "feature")
    clipped = Table(np.float32, SCRATCH, "feature")
    additive_scores = Table(np.float32, SCRATCH, "class")
    additive_errors = Table(np.float32, SCRATCH, "class")


@inlined
def _find_bins(m: Additive) -> None:
    standardised, clipped, bins = m.standardised, m.clipped, m.bins
    half = np.float32((BINS - 1) / 2)
    reach = np.float32(REACH)
    bend = np.float32(BEND)
    for j in range(n_padded(m)):
        z = clipped[j] = min(max(standardised[j], -reach), reach)
        bins[j] = z / (bend + abs(z)) * np.float32((BEND + REACH) / REACH) * half + half + np.float32(0.5)


@inlined
def _numeric_terms(m: Additive, j: int, c: int) -> Any:
    binned = load(m.bin_scores, (j, m.bins[j], c)) * m.presence[j]
    return multiply_add(load(m.bin_scores, (j, SLOPE, c)), m.clipped[j], binned)


@rare
def restart_bins(m: Additive, j: int) -> None:
    for row in range(BINS + 1 if m.using_additive else 0):
        m.bin_squares[j, row] = 0.0
        for label in range(m.n_classes):
            m.bin_scores[j, row, label] = 0.0


@kernel
def score_additive(m: Additive) -> None:
    if m.using_additive:
        _find_bins(m)
        for c in range(0, m.n_classes, LANES):
            score = filled(0.0)
            for j in range(0, m.n_features, 2):  # in pairs, since each sum must wait for the last
                score += _numeric_terms(m, j, c) + _numeric_terms(m, j + 1, c)
            for j in range(m.n_features if m.n_nominal else 0):
                if m.is_nominal[j]:
                    score += load(m.category_scores, (int(m.sample[j]), c))
            store(m.additive_scores, c, score)
        enter_scores(m, m.additive_scores, FLOOR)
    m.n_figures += 1


@inlined
def _measure_errors(m: Additive) -> float:
    """`m.additive_errors`: the label's indicator less the softmax of the scores. Returns the label's own."""
    errors = m.additive_errors
    label = m.sample_label
    weight = min(m.sample_weight, 1.0)
    softmax(m, m.additive_scores, errors)
    for c in range(0, m.n_classes, LANES):
        store(errors, c, (indicator(label - c) - load(errors, c)) * weight)
    return errors[label]


@inlined
def _adagrad(squares: Any, gradient: float) -> tuple[Any, Any]:
    """The new sum of squares, and the factor of the step."""
    squares = min(squares + gradient * gradient, np.float32(MOST_SQUARES))
    return squares, np.float32(1.0) / math.sqrt(squares + np.float32(1.0))


@inlined
def _move(scores: np.ndarray, place: Any, errors: Any, rate: float) -> None:
    store(scores, place, multiply_add(errors, rate, load(scores, place)))


@kernel
def learn_additive(m: Additive) -> None:
    if not m.using_additive or not m.tallied:
        return
    error = _measure_errors(m)
    if error < NEGLIGIBLE:
        return
    pace = 1.0 / math.sqrt(max(m.n_awake / FEATURES_AT_FULL_RATE, 1.0))
    slope_rate = np.float32(pace * SLOPE_RATE)
    bin_rate = np.float32(pace * BIN_RATE)
    tables, squares, errors, n_classes = m.bin_scores, m.bin_squares, m.additive_errors, m.n_classes
    near, frame_scale, bins, clipped = m.near, m.frame_scale, m.bins, m.clipped
    for j in range(m.n_features):
        if near[j] * frame_scale[j] > 0.0:
            row, z = bins[j], clipped[j]
            squares[j, row], step = _adagrad(squares[j, row], error)
            squares[j, SLOPE], slope_step = _adagrad(squares[j, SLOPE], error * z)
            for c in range(0, n_classes, LANES):
                _move(tables, (j, row, c), load(errors, c), bin_rate * step)
                _move(tables, (j, SLOPE, c), load(errors, c), slope_rate * slope_step * z)
    for j in range(m.n_features if m.n_nominal else 0):
        if m.is_nominal[j] and m.sample[j] >= FIRST_CATEGORY:
            code = int(m.sample[j])
            m.category_squares[code], step = _adagrad(m.category_squares[code], error)
            for c in range(0, n_classes, LANES):
                _move(m.category_scores, (code, c), load(errors, c), pace * CATEGORY_RATE * step)


EXPERT = Expert("additive", Additive, (1.0,), score_additive, learn_additive)
