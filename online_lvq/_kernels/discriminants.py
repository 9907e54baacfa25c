"""Class centres that never forget, in two views of a sample, for a model that many devices share.

The raw view is the sample as it is. The relative view is the sample less its device's baseline, which removes
much of what differs between mountings. Each view gives the squared Mahalanobis distance to every centre,
under the covariance within the classes (Fisher, 1936). Categories are left to the prototypes.
"""

import math

import numpy as np

from online_lvq._kernels.centres import MOST_LINKED
from online_lvq._kernels.gaps import dot
from online_lvq._kernels.islands import is_beyond, is_stuck
from online_lvq._kernels.model import FAR, FRESH_DEVIATION, LARGEST, LEARNED, SCRATCH, STREAM, Model
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import inlined, kernel

RAW, RELATIVE, N_VIEWS = range(3)
LEVEL, SPREAD, WEIGHT, N_BASELINE_ROWS = range(4)  # a feature with no weight has no baseline
SHRINKAGE = 0.3  # of the covariances, towards 0
LEVELLING = 0.015  # of the variances, towards their mean
REACH = 3.0  # in widths of a range; a spike moves a centre no further
YOUNG = 8  # a centre of fewer samples may itself be a spike, so a sample beyond its reach starts it again
WIDEST, STRAY = 50.0, 2.0  # in deviations
FARTHEST_CENTRE = 1e6  # in widths


class Discriminants(Model):
    n_views = Number(int, LEARNED)  # 0 unless the model is shared
    baseline = Table("<f8", STREAM, "baseline", "feature")

    view_counts = Table("<f8", LEARNED, "view", "class", "feature")
    view_centres = Table("<f8", LEARNED, "view", "class", "feature")  # in the user's units
    n_unsolved = Number(int, LEARNED)  # samples since the views were solved
    view_unit = Table("<f8", LEARNED, "view", "feature")  # of the two sums below, so that neither overflows
    view_squares = Table("<f8", LEARNED, "view", "feature")
    view_scatter = Table("<f8", LEARNED, "view", "pooled", "pooled")  # below the diagonal

    # What `solve_view` works out from those.
    view_origin = Table("<f8", LEARNED, "view", "feature")
    view_deviation = Table("<f8", LEARNED, "view", "feature")  # 0 if the feature has not varied
    separation = Table("<f8", LEARNED, "view", "feature")  # the share of its variance between classes
    view_precision = Table("<f8", LEARNED, "view", "feature")  # the diagonal of the whitening matrix
    whitening = Table("<f8", LEARNED, "view", "pooled", "pooled")  # and what lies below it
    standard_centres = Table("<f8", LEARNED, "view", "class", "feature")
    white_centres = Table("<f8", LEARNED, "view", "class", "feature")

    view_distances = Table(np.float64, SCRATCH, "view", "class")
    view_sizes = Table(np.float64, SCRATCH, "view")  # the features that went into those
    view_sample = Table(np.float64, SCRATCH, "view", "feature")
    view_near = Table(np.float64, SCRATCH, "view", "feature")  # 0 where missing or far
    view_far = Table(np.float64, SCRATCH, "view", "feature")
    white_sample = Table(np.float64, SCRATCH, "view", "feature")
    white_gap = Table(np.float64, SCRATCH, "view", "feature")


@inlined
def _is_seen(m: Discriminants, view: int, j: int) -> bool:
    return m.present[j] > 0.0 and m.is_nominal[j] == 0 and (view == RAW or m.baseline[WEIGHT, j] > 0.0)


@inlined
def _value(m: Discriminants, view: int, j: int) -> float:
    return min(max(m.sample[j] - view * m.baseline[LEVEL, j], -LARGEST), LARGEST)


@inlined
def _is_far(m: Discriminants, view: int, j: int, value: float) -> bool:
    """The relative view has the same range as the raw one, about 0."""
    return is_beyond(m, j, value - (view == RAW) * m.anchor[j], FAR)


@kernel
def _has_strayed(m: Discriminants, j: int) -> bool:
    for label in range(m.n_classes):
        if m.strays[label, j] > 0.0:
            return True
    return False


@inlined
def _standardised(m: Discriminants, view: int, j: int, value: float) -> float:
    deviation = m.view_deviation[view, j]
    return min(max((value - m.view_origin[view, j]) / deviation, -WIDEST), WIDEST) if deviation else 0.0


@kernel
def _whiten(m: Discriminants, view: int, standard: np.ndarray, white: np.ndarray) -> None:
    for i in range(m.n_features):
        white[i] = m.view_precision[view, i] * standard[i]
    for i in range(min(m.n_features, MOST_LINKED)):
        white[i] += dot(m.whitening[view, i], standard, i)


@kernel
def measure_view(m: Discriminants, view: int) -> None:
    """`m.view_distances[view]`. A missing feature is taken to lie at each class's own centre.

    So is a far value, once such values have been taught. It then counts against the classes that had none.
    """
    standard = m.view_sample[view]
    white = m.white_sample[view]
    gap = m.white_gap[view]
    n = m.n_features
    near = m.view_near[view]
    far = m.view_far[view]
    n_seen = 0
    n_left_out = 0
    for j in range(n):
        seen = _is_seen(m, view, j)
        useful = m.view_deviation[view, j] > 0.0
        value = _value(m, view, j)
        is_far = useful and (_is_far(m, view, j, value) or is_stuck(m, j)) and _has_strayed(m, j)
        near[j], far[j] = seen and not is_far, seen and is_far
        standard[j] = _standardised(m, view, j, value) if near[j] else 0.0
        n_seen += useful and seen
        n_left_out += useful and near[j] == 0.0
    _whiten(m, view, standard, white)
    for label in range(m.n_classes):
        n_strange = 0
        for j in range(n if n_seen else 0):
            gap[j] = white[j] - m.white_centres[view, label, j]
        for j in range(n if n_seen and n_left_out else 0):
            if not near[j]:
                n_strange += far[j] > 0.0 and m.strays[label, j] == 0.0
                gap[j] += m.view_precision[view, j] * m.standard_centres[view, label, j]
                for i in range(j + 1, min(n, MOST_LINKED)):
                    gap[i] += m.whitening[view, i, j] * m.standard_centres[view, label, j]
        m.view_distances[view, label] = dot(gap, gap, n) + n_strange * STRAY**2 if n_seen else 0.0
    m.view_sizes[view] = n_seen


@inlined
def _near_count(m: Discriminants, view: int, label: int, j: int) -> float:
    """A far centre is left out of the feature's mean and deviation."""
    return 0.0 if _is_far(m, view, j, m.view_centres[view, label, j]) else m.view_counts[view, label, j]


@kernel
def _count(m: Discriminants, view: int, j: int) -> float:
    count = 0.0
    for label in range(m.n_classes):
        count += _near_count(m, view, label, j)
    return count


@kernel
def _follow_range(m: Discriminants, view: int, j: int) -> None:
    """Express the sums in the range's present width. They start again if they came from a far wider one."""
    ratio = m.view_unit[view, j] / m.width[j]
    if not math.sqrt(m.view_squares[view, j] / max(_count(m, view, j), 1.0)) * ratio < 1.0:
        for label in range(m.n_classes):
            m.view_counts[view, label, j] = min(m.view_counts[view, label, j], 1.0)
        ratio = 0.0
        m.view_squares[view, j] = _count(m, view, j) * FRESH_DEVIATION**2
    else:
        m.view_squares[view, j] = m.view_squares[view, j] * ratio * ratio
    for i in range(min(m.n_features, MOST_LINKED) if j < MOST_LINKED else 0):
        m.view_scatter[view, max(i, j), min(i, j)] *= ratio
    m.view_unit[view, j] = m.width[j]


@kernel
def learn_view(m: Discriminants, view: int, label: int) -> bool:
    """Welford's update of the class's centre and of the scatter. False if the view shows nothing."""
    residual = m.white_gap[view]
    centre = m.view_centres[view, label]
    counts = m.view_counts[view, label]
    any_seen = False
    for j in range(m.n_features):
        residual[j], width = 0.0, m.width[j]
        if width > 1.0 / LARGEST and (width != m.view_unit[view, j] or not m.n_unsolved):
            _follow_range(m, view, j)
        if _is_seen(m, view, j):
            any_seen, value = True, _value(m, view, j)
            far = _is_far(m, view, j, value) or is_stuck(m, j)
            strayed = abs(value - centre[j]) > REACH * width
            if not _near_count(m, view, label, j) or (counts[j] < YOUNG and strayed and not far):
                centre[j], counts[j] = value, 0.0
            elif far:
                continue
            gap = min(max(value - centre[j], -REACH * width), REACH * width)
            counts[j] += 1.0
            centre[j] += gap / counts[j]
            residual[j] = gap / width * math.sqrt(1.0 - 1.0 / counts[j]) if width > 1.0 / LARGEST else 0.0
            m.view_squares[view, j] += residual[j] * residual[j]
    for i in range(min(m.n_features, MOST_LINKED)):
        row, factor = m.view_scatter[view, i], residual[i]
        for j in range(i):
            row[j] += factor * residual[j]
    return any_seen


@kernel
def _describe_feature(m: Discriminants, view: int, j: int) -> float:
    """Its mean and its deviation over all classes. Returns what turns its scatter into a share of that."""
    count, unit = max(_count(m, view, j), 1.0), m.view_unit[view, j]
    counts = m.view_counts[view]
    centres = m.view_centres[view]
    origin = 0.0
    between = 0.0
    for label in range(m.n_classes):
        origin += _near_count(m, view, label, j) / count * centres[label, j]
    for label in range(m.n_classes if unit else 0):
        gap = min(abs(centres[label, j] - origin) / unit, FARTHEST_CENTRE)
        between += _near_count(m, view, label, j) / count * gap**2
    variance = between + m.view_squares[view, j] / count
    m.view_origin[view, j], m.view_deviation[view, j] = origin, min(math.sqrt(variance) * unit, LARGEST)
    m.separation[view, j] = between / variance if variance else 0.0
    for label in range(m.n_classes):
        standard = _standardised(m, view, j, centres[label, j])
        m.standard_centres[view, label, j] = standard if counts[label, j] else 0.0
    return 1.0 / math.sqrt(variance * count) if m.view_deviation[view, j] else 0.0


@kernel
def _invert_root(lower: np.ndarray, diagonal: np.ndarray, n: int, row: np.ndarray) -> None:
    """Turn a covariance, given as its diagonal and what lies below, into its inverse Cholesky root."""
    for i in range(n):
        for j in range(i):
            lower[i, j] = (lower[i, j] - dot(lower[i], lower[j], j)) * diagonal[j]
        diagonal[i] = 1.0 / math.sqrt(max(diagonal[i] - dot(lower[i], lower[i], i), 1e-12))
    for i in range(n):
        for j in range(i):
            row[j] = lower[i, j] * diagonal[j]
        for k in range(i):
            factor, above = lower[i, k], lower[k]
            for j in range(k):
                row[j] += factor * above[j]
        for j in range(i):
            lower[i, j] = -row[j] * diagonal[i]


@kernel
def solve_view(m: Discriminants, view: int) -> None:
    factors = m.white_gap[view]
    variances = m.view_precision[view]
    n = m.n_features
    within = n_varying = most = 0.0
    for j in range(n):
        factors[j] = _describe_feature(m, view, j)
        variances[j] = m.view_squares[view, j] * factors[j] * factors[j]
        within += variances[j]
        n_varying += factors[j] > 0.0
        most = max(most, _count(m, view, j))
    ridge = LEVELLING * within / max(n_varying, 1.0) + 1.0 / (most + 1.0)  # a few samples show no spread
    for i in range(n):
        variances[i] = (1.0 - LEVELLING) * variances[i] + ridge
        if i >= MOST_LINKED:
            variances[i] = 1.0 / math.sqrt(variances[i])
        for j in range(i if i < MOST_LINKED else 0):
            m.whitening[view, i, j] = (1.0 - SHRINKAGE) * m.view_scatter[view, i, j] * factors[i] * factors[j]
    _invert_root(m.whitening[view], variances, min(n, MOST_LINKED), factors)
    for label in range(m.n_classes):
        _whiten(m, view, m.standard_centres[view, label], m.white_centres[view, label])
