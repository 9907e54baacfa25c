"""The expert that compares a sample with each class's mean: linear discriminant analysis (Fisher, 1936).

With centres u, a pooled covariance S and a sample z, all in deviations, a class scores
`w . (z - u / 2) + ln(prior)`, where `S w = u`. A category has no mean, so it adds a term of its own.
"""

import math

import numpy as np

from online_lvq._kernels.expert import Expert
from online_lvq._kernels.model import FIRST_CATEGORY, LEARNED, SCRATCH, SETTING
from online_lvq._kernels.standard import Standard, enter_scores, in_deviations, inverse_deviation
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import inlined, kernel
from online_lvq._native.lanes import LANES, filled, load, store

MEMORY = 2000.0  # samples
FLOOR = -4.0
PSEUDO_COUNT = 2.0  # added to the counts of a category
MOST_LINKED = 256  # features whose correlations count. Any further ones are taken as independent.
SHRINKAGE, EARLY_SHRINKAGE = 0.01, 0.5  # added to each variance; the second fades as samples come
LEAST_PRIOR = 0.1  # of an equal share
REACH = 1.5  # in widths from the middle of a range; a spike moves a centre no further


class Centres(Standard):
    using_centres = Number(int, SETTING)
    centres = Table("<f8", LEARNED, "class", "feature")  # in the user's units
    centre_counts = Table("<f4", LEARNED, "class", "feature")
    class_counts = Table("<f8", LEARNED, "class")  # fading
    scatter = Table("<f4", LEARNED, "linked", "linked")  # the upper triangle, summed over `scatter_count`
    scatter_diagonal = Table("<f4", LEARNED, "feature")
    scatter_count = Number(float, LEARNED)
    scatter_unfaded = Number(int, LEARNED)  # samples since the last refresh
    centre_slopes = Table("<f4", LEARNED, "feature", "class")  # w
    centre_offsets = Table("<f4", LEARNED, "feature", "class")  # -w * u / 2
    centre_priors = Table("<f4", LEARNED, "class")
    category_counts = Table("<f4", LEARNED, "category", "class")  # fading
    category_terms = Table("<f4", LEARNED, "category", "class")
    centre_scores = Table(np.float32, SCRATCH, "class")
    residual = Table(np.float32, SCRATCH, "feature")
    factors = Table(np.float32, SCRATCH, "linked", "linked")


@kernel
def score_centres(m: Centres) -> None:
    if m.using_centres:
        slopes, offsets, z, present = m.centre_slopes, m.centre_offsets, m.standardised, m.present
        for c in range(0, m.n_classes, LANES):
            score = load(m.centre_priors, c)
            for j in range(m.n_features):
                score += load(slopes, (j, c)) * z[j] + load(offsets, (j, c)) * present[j]
            for j in range(m.n_features if m.n_nominal else 0):
                if m.is_nominal[j]:
                    score += load(m.category_terms, (int(m.sample[j]), c))
            store(m.centre_scores, c, score)
        enter_scores(m, m.centre_scores, FLOOR)
    m.n_figures += 1


@inlined
def _n_linked(m: Centres) -> int:
    return min(m.n_features, MOST_LINKED)


@kernel
def learn_centres(m: Centres) -> None:
    if not m.using_centres or m.rehearsing:
        return
    label, residual, diagonal, scatter = m.sample_label, m.residual, m.scatter_diagonal, m.scatter
    centre, counts, most = m.centres[label], m.centre_counts[label], MEMORY / m.n_taught_classes
    sample, present, anchor, width, scale = m.sample, m.present, m.anchor, m.width, m.frame_scale
    for j in range(m.n_features):
        low, high = anchor[j] - REACH * width[j], anchor[j] + REACH * width[j]
        count = min(counts[j] + present[j], most)
        share, old = present[j] / max(count, 1.0), min(max(centre[j], low), high)
        gap = (min(max(sample[j], low), high) - old) * present[j]
        centre[j], counts[j] = old + share * gap, count
        residual[j] = in_deviations(gap * (1.0 - share), scale[j])
        diagonal[j] += residual[j] * residual[j] + (1.0 - present[j])  # a gap counts as a usual deviation
    n = _n_linked(m)
    for i in range(n):
        factor = residual[i]
        for j in range(i - i % LANES, n, LANES):
            store(scatter, (i, j), load(scatter, (i, j)) + load(residual, j) * factor)
    for j in range(m.n_features if m.n_nominal else 0):
        if m.is_nominal[j] and sample[j] >= FIRST_CATEGORY:
            m.category_counts[int(sample[j]), label] += 1.0
    m.class_counts[label] += 1.0
    m.scatter_count += 1.0
    m.scatter_unfaded += 1


@kernel
def reframe_scatter(m: Centres) -> None:
    """Before the frame is refreshed: express the sums in the new deviations, and let them fade."""
    fade, ratio, scatter = math.exp(-m.scatter_unfaded / MEMORY), m.residual, m.scatter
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


@kernel
def _solve(matrix: np.ndarray, n: int, sides: np.ndarray, n_sides: int) -> None:
    """Gaussian elimination of a symmetric matrix, given by its upper triangle. `sides` become solutions."""
    for p in range(n):
        matrix[p, p] = pivot = max(matrix[p, p], SHRINKAGE)  # as it must be, but for rounding
        for i in range(p + 1, n):
            factor = np.float32(matrix[p, i] / pivot)
            for j in range(i - i % LANES, n, LANES):
                store(matrix, (i, j), load(matrix, (i, j)) - load(matrix, (p, j)) * factor)
            for c in range(0, n_sides, LANES):
                store(sides, (i, c), load(sides, (i, c)) - load(sides, (p, c)) * factor)
    for p in range(n - 1, -1, -1):
        for c in range(0, n_sides, LANES):
            known = filled(0.0)
            for i in range(p + 1, n):
                known += load(sides, (i, c)) * matrix[p, i]
            store(sides, (p, c), (load(sides, (p, c)) - known) * (1.0 / matrix[p, p]))


@kernel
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
    slopes, offsets, factors, n = m.centre_slopes, m.centre_offsets, m.factors, _n_linked(m)
    per_sample, n_varying = 1.0 / max(m.scatter_count, 1.0), 0
    for j in range(m.n_features):
        n_varying += m.frame_scale[j] > 0.0
    shrinkage = SHRINKAGE + EARLY_SHRINKAGE * n_varying / (m.scatter_count + n_varying + 1.0)
    for i in range(m.n_features):
        variance = m.scatter_diagonal[i] * per_sample + shrinkage
        for label in range(m.n_classes):
            centre = in_deviations(m.centres[label, i] - m.frame_origin[i], m.frame_scale[i])
            offsets[i, label] = centre = centre if m.centre_counts[label, i] else 0.0
            slopes[i, label] = centre if i < n else centre / variance
        if i < n:
            for j in range(i - i % LANES, n, LANES):
                store(factors, (i, j), load(m.scatter, (i, j)) * per_sample)
            factors[i, i] = variance
    _solve(factors, n, slopes, m.n_classes)
    for c in range(0, m.n_classes, LANES):
        for j in range(m.n_features):
            store(offsets, (j, c), load(offsets, (j, c)) * load(slopes, (j, c)) * -0.5)
    for label in range(m.n_classes):
        prior = m.class_counts[label] * per_sample + LEAST_PRIOR / max(m.n_taught_classes, 1)
        m.centre_priors[label] = math.log(prior)
    for code in range(len(m.category_counts) if m.n_nominal else 0):
        _weigh_category(m, code)


EXPERT = Expert("centres", Centres, (1.0,), score_centres, learn_centres)
