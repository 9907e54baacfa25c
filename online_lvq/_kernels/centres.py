"""The expert that compares a sample with each class's mean: linear discriminant analysis (Fisher, 1936).

With centres u, a pooled covariance S and a sample z, all in deviations, a class scores
`w . (z - u / 2) + ln(prior)`, where `S w = u`. A category has no mean, so it adds a term of its own.
"""

import math
from typing import Any

import numpy as np

from online_lvq._kernels.expert import Expert
from online_lvq._kernels.linear import add_products, solve
from online_lvq._kernels.model import FIRST_CATEGORY, LEARNED, SCRATCH, SETTING, n_padded
from online_lvq._kernels.standard import WIDEST, Standard, enter_scores, in_deviations, inverse_deviation
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import inlined, kernel, rare, summing
from online_lvq._native.lanes import LANES, load, multiply_add, store

MEMORY = 2000.0  # samples
MOST_PENDING = 16  # residuals that enter the scatter together, in one pass over it
FLOOR = -4.0
PSEUDO_COUNT = 2.0  # added to the counts of a category
STRAY_SHARE = 1e-6  # of far values, that every class is taken to have
MOST_LINKED = 256  # features whose correlations count. Any further ones are taken as independent.
RIDGE = 0.003  # added to each variance
OAS_SHARE = 0.5  # the vote can discount an expert that is too sure, but cannot sharpen a blurred one
LEAST_SCATTER = 1e-9
LEAST_PRIOR = 0.1  # of an equal share
REACH = 1.5  # in widths from the middle of a range; a spike moves a centre no further


class Centres(Standard):
    using_centres = Number(int, SETTING)
    centres = Table("<f8", LEARNED, "class", "feature")  # in the user's units
    centre_counts = Table("<f4", LEARNED, "class", "feature")
    class_counts = Table("<f8", LEARNED, "class")  # fading
    scatter = Table("<f4", LEARNED, "linked", "linked")  # the upper triangle, summed over `scatter_count`
    pending = Table("<f4", LEARNED, "pending", "feature")  # residuals that `scatter` still lacks
    n_pending = Number(int, LEARNED)
    scatter_diagonal = Table("<f4", LEARNED, "feature")
    scatter_count = Number(float, LEARNED)
    scatter_unfaded = Number(int, LEARNED)  # samples since the last refresh
    centre_slopes = Table("<f4", LEARNED, "feature", "class")  # w
    centre_offsets = Table("<f4", LEARNED, "feature", "class")  # -w * u / 2
    centre_priors = Table("<f4", LEARNED, "class")
    category_counts = Table("<f4", LEARNED, "category", "class")  # fading
    category_terms = Table("<f4", LEARNED, "category", "class")
    centre_scores = Table(np.float32, SCRATCH, "class")
    feature_factors = Table(np.float32, SCRATCH, "feature")
    factors = Table(np.float32, SCRATCH, "linked", "linked")


@rare
def _score_far_values(m: Centres) -> None:
    """Like a category, a far value speaks for the classes in which such values are common."""
    for j in range(m.n_features):
        for label in range(m.n_classes if m.near[j] < m.present[j] else 0):
            share = m.strays[label, j] / max(m.classes[label].samples, 1)
            m.centre_scores[label] += math.log(share + STRAY_SHARE)


@inlined
def _numeric_terms(m: Centres, j: int, c: int) -> Any:
    offset = load(m.centre_offsets, (j, c)) * m.presence[j]
    return multiply_add(load(m.centre_slopes, (j, c)), m.standardised[j], offset)


@kernel
def score_centres(m: Centres) -> None:
    if m.using_centres:
        for c in range(0, m.n_classes, LANES):
            score = load(m.centre_priors, c)
            for j in range(0, m.n_features, 2):  # in pairs, since each sum must wait for the last
                score += _numeric_terms(m, j, c) + _numeric_terms(m, j + 1, c)
            for j in range(m.n_features if m.n_nominal else 0):
                if m.is_nominal[j]:
                    score += load(m.category_terms, (int(m.sample[j]), c))
            store(m.centre_scores, c, score)
        if m.n_far:
            _score_far_values(m)
        enter_scores(m, m.centre_scores, FLOOR)
    m.n_figures += 1


@inlined
def _n_linked(m: Centres) -> int:
    return min(m.n_features, MOST_LINKED)


@kernel
def _add_pending(m: Centres) -> None:
    n = _n_linked(m)
    for i in range(n if m.n_pending else 0):
        add_products(m.scatter[i], i, n, m.pending, m.n_pending, 1.0)
    m.n_pending = 0


@kernel
def learn_centres(m: Centres) -> None:
    if not m.using_centres or m.rehearsing:
        return
    label = m.sample_label
    residual = m.pending[m.n_pending]
    diagonal = m.scatter_diagonal
    centre = m.centres[label]
    counts = m.centre_counts[label]
    most = MEMORY / m.n_taught_classes
    sample, near, anchor, width, scale = m.sample, m.near, m.anchor, m.width, m.frame_scale
    for j in range(n_padded(m)):
        low, high = anchor[j] - REACH * width[j], anchor[j] + REACH * width[j]
        count = min(counts[j] + near[j], most)
        share, old = near[j] / max(count, 1.0), min(max(centre[j], low), high)
        gap = (min(max(sample[j], low), high) - old) * near[j]
        centre[j], counts[j] = old + share * gap, count
        residual[j] = in_deviations(gap * (1.0 - share), scale[j])
        unknown = (j < m.n_features) - near[j]  # which counts as a usual deviation
        diagonal[j] += residual[j] * residual[j] + unknown
    m.n_pending += 1
    if m.n_pending == MOST_PENDING:
        _add_pending(m)
    for j in range(m.n_features if m.n_nominal else 0):
        if m.is_nominal[j] and sample[j] >= FIRST_CATEGORY:
            m.category_counts[int(sample[j]), label] += 1.0
    m.class_counts[label] += 1.0
    m.scatter_count += 1.0
    m.scatter_unfaded += 1


@kernel
def reframe_scatter(m: Centres) -> None:
    """Before the frame is refreshed: express the sums in the new deviations, and let them fade."""
    _add_pending(m)
    fade = math.exp(-m.scatter_unfaded / MEMORY)
    ratio = m.feature_factors
    scatter = m.scatter
    m.scatter_count *= fade
    m.scatter_unfaded = 0
    for label in range(m.n_classes):
        m.class_counts[label] *= fade
        for code in range(len(m.category_counts) if m.n_nominal else 0):
            m.category_counts[code, label] *= fade
    for j in range(m.n_features):
        old = m.frame_scale[j]
        change = inverse_deviation(m, j) / old if old > 0.0 else 0.0
        # After a leap, the sums tell nothing of the new scale.
        ratio[j] = change * math.sqrt(fade) if 0.1 < change < 10.0 else 0.0
        m.scatter_diagonal[j] = m.scatter_diagonal[j] * ratio[j] * ratio[j] if ratio[j] else m.scatter_count
    n = _n_linked(m) if m.using_centres else 0
    for i in range(n):
        for j in range(i - i % LANES, n, LANES):
            store(scatter, (i, j), load(scatter, (i, j)) * load(ratio, j) * ratio[i])


@summing
def _shrinkage(m: Centres) -> float:
    """The share of each correlation to take for chance: OAS (Chen, Wiesel, Eldar and Hero, 2010)."""
    inverse = m.feature_factors
    n = _n_linked(m)
    p = 0
    squares = 0.0
    for j in range(n):
        varies = m.frame_scale[j] > 0.0 and m.scatter_diagonal[j] > LEAST_SCATTER
        inverse[j] = 1.0 / m.scatter_diagonal[j] if varies else 0.0
        p += varies
    for i in range(n):
        row = np.float32(0.0)
        for j in range(i + 1, n):
            row += m.scatter[i, j] * m.scatter[i, j] * inverse[j]
        squares += 2.0 * row * inverse[i]
    if squares == 0.0:
        return 1.0
    return min(OAS_SHARE * (squares + p + p * p) / ((m.scatter_count + 1.0) * squares), 1.0)


@rare
def _weigh_category(m: Centres, code: int) -> None:
    """The logarithm of how much more common the category is in each class than in all (naive Bayes)."""
    counts, share = m.category_counts[code], 0.0
    for label in range(m.n_classes):
        share += counts[label] / max(m.scatter_count, 1.0)
    for label in range(m.n_classes):
        ratio = (counts[label] + PSEUDO_COUNT) / (m.class_counts[label] * share + PSEUDO_COUNT)
        m.category_terms[code, label] = math.log(ratio)


@kernel
def solve_centres(m: Centres) -> None:
    """After the frame is refreshed: work out the slopes, the offsets and the priors."""
    slopes = m.centre_slopes
    offsets = m.centre_offsets
    factors = m.factors
    n = _n_linked(m)
    per_sample = 1.0 / max(m.scatter_count, 1.0)
    believed = 1.0 - _shrinkage(m)
    for i in range(m.n_features):
        variance = m.scatter_diagonal[i] * per_sample + RIDGE
        for label in range(m.n_classes):
            centre = in_deviations(m.centres[label, i] - m.frame_origin[i], m.frame_scale[i])
            if not m.centre_counts[label, i]:  # all its values were missing or far
                centre = WIDEST if m.strays[label, i] else 0.0
            offsets[i, label] = centre
            slopes[i, label] = centre if i < n else centre / variance
        if i < n:
            for j in range(i - i % LANES, n, LANES):
                store(factors, (i, j), load(m.scatter, (i, j)) * (per_sample * believed))
            factors[i, i] = variance
    solve(factors, n, RIDGE, slopes, m.n_classes)
    for c in range(0, m.n_classes, LANES):
        for j in range(m.n_features):
            store(offsets, (j, c), load(offsets, (j, c)) * load(slopes, (j, c)) * -0.5)
    for label in range(m.n_classes):
        prior = m.class_counts[label] * per_sample + LEAST_PRIOR / max(m.n_taught_classes, 1)
        m.centre_priors[label] = math.log(prior)
    for code in range(len(m.category_counts) if m.n_nominal else 0):
        _weigh_category(m, code)


EXPERT = Expert("centres", Centres, (1.0,), score_centres, learn_centres)
