"""The distance under each metric, and its gradients by a prototype and by the metric itself."""

import math
from typing import Any

from online_lvq._kernels.islands import mark_far
from online_lvq._kernels.model import (
    DIAGONAL,
    FARTHEST,
    LARGEST,
    LOCAL_MATRIX,
    MATRIX,
    PLAIN,
    TINY,
    Model,
)
from online_lvq._kernels.sketch import STRIDE, WIDEST, search_sketch
from online_lvq._native.jit import inlined, kernel, summing
from online_lvq._native.lanes import WIDE, either, filled_wide, store

ROUGH_FARTHEST = 1e38


@summing
def dot(left: Any, right: Any, length: int) -> float:
    result = 0.0
    for j in range(length):
        result += left[j] * right[j]
    return result


@summing
def total(values: Any, length: int) -> float:
    result = 0.0
    for j in range(length):
        result += values[j]
    return result


@inlined
def _matrix_of(m: Model, label: int) -> int:
    return label if m.metric == LOCAL_MATRIX else 0


@inlined
def n_matrices(m: Model) -> int:
    return m.n_classes if m.metric == LOCAL_MATRIX else 1


@inlined
def _difference(value: float, position: float, nominal: int) -> float:
    return 1.0 * (value != position) if nominal else value - position


@inlined
def _gap(m: Model, position: float, j: int) -> float:
    """From a position to the sample, in units of the feature's range."""
    scaled = _difference(m.sample[j], position, m.is_nominal[j]) * m.scale[j]
    return min(max(scaled, -WIDEST), WIDEST) * m.damping[j]


@kernel
def _measure_gap(m: Model, position: Any) -> None:
    for j in range(m.n_features):
        m.gap[j] = _gap(m, position[j], j)


@kernel
def _project_gap(m: Model, label: int) -> None:
    omega = m.omega[_matrix_of(m, label)]
    for r in range(m.rank):
        m.projection[r] = dot(omega[r], m.gap, m.n_features)


@summing
def distance_to(m: Model, position: Any, label: int) -> float:
    """The squared distance to one position, were it a prototype of that class."""
    _measure_gap(m, position)
    if m.metric >= MATRIX:
        _project_gap(m, label)
        return dot(m.projection, m.projection, m.rank)
    distance = 0.0
    for j in range(m.n_features):
        distance += m.gap[j] * m.gap[j] * either(m.metric == DIAGONAL, m.relevance[j], 1.0)
    return distance


@inlined
def _set_distance(m: Model, k: int, distance: float) -> None:
    m.distances[k] = distance = min(FARTHEST, distance)
    m.rough_distances[k] = min(distance, ROUGH_FARTHEST)


@summing
def _search_exactly(m: Model) -> None:
    sample, scale, stretch, positions, nominal = m.sample, m.scale, m.stretch, m.positions, m.is_nominal
    for j in range(m.n_features):
        stretch[j] = math.sqrt(m.metric_weight[j]) * scale[j]
    for k in range(m.n_prototypes):
        distance = 0.0
        for j in range(m.n_features):
            gap = _difference(sample[j], positions[k, j], m.n_nominal and nominal[j]) * stretch[j]
            distance += gap * gap
        _set_distance(m, k, distance)


@inlined
def _mark_end(m: Model) -> None:
    for offset in range(0, STRIDE, WIDE):
        store(m.rough_distances, m.n_prototypes + offset, filled_wide(math.inf))


@kernel
def weighted_distances(m: Model) -> None:
    """Squared distances from the sample to every prototype, under `m.metric_weight`."""
    if m.sketching:
        search_sketch(m)
    else:
        _search_exactly(m)
    _mark_end(m)


@kernel
def measure_distances(m: Model) -> None:
    """Squared distances from the sample to every prototype, leaving out missing features."""
    mark_far(m)
    weight, damping, diagonal, n_usable = m.metric_weight, m.damping, m.metric == DIAGONAL, 0
    for j in range(m.n_features):
        usable = (damping[j] > 0.0) & (m.scale[j] > 0.0)
        weight[j] = usable * damping[j] * damping[j] * either(diagonal, m.relevance[j], 1.0)
        n_usable += usable
    m.informative = n_usable > 0
    if m.metric < MATRIX:
        weighted_distances(m)
    else:
        for k in range(m.n_prototypes):
            _set_distance(m, k, distance_to(m, m.positions[k], m.labels[k]))
        _mark_end(m)


@kernel
def weigh_gap(m: Model, k: int) -> None:
    """`m.direction`: the gap times the metric, which is minus half the distance's gradient by prototype k."""
    _measure_gap(m, m.positions[k])
    direction, gap = m.direction, m.gap
    if m.metric < MATRIX:
        for j in range(m.n_features):
            direction[j] = gap[j] if m.metric == PLAIN else gap[j] * m.relevance[j]
        return
    _project_gap(m, m.labels[k])
    omega = m.omega[_matrix_of(m, m.labels[k])]
    for j in range(m.n_features):
        direction[j] = 0.0
    for r in range(m.rank):
        along = m.projection[r]
        for j in range(m.n_features):
            direction[j] += along * omega[r, j]
    for j in range(m.n_features):
        direction[j] *= m.present[j]


@kernel
def add_metric_gradient(m: Model, k: int, slope: float) -> None:
    """Add `slope` times the gradient of prototype k's distance by the metric."""
    if m.metric == DIAGONAL:
        for j in range(m.n_features):
            gap = _gap(m, m.positions[k, j], j)
            m.relevance_gradient[j] += slope * gap * gap
        return
    _measure_gap(m, m.positions[k])
    _project_gap(m, m.labels[k])
    gradient = m.omega_gradient[_matrix_of(m, m.labels[k])]
    for r in range(m.rank):
        along = 2.0 * slope * m.projection[r]
        for j in range(m.n_features):
            gradient[r, j] += along * m.gap[j]


@kernel
def squared_norm(m: Model, matrix: Any) -> float:
    result = 0.0
    for r in range(m.rank):
        result += dot(matrix[r], matrix[r], m.n_features)
    return result


@kernel
def replace_relevances(m: Model, proposal: Any) -> None:
    """Take the proposal, scaled to a sum of 1, unless that cannot be done."""
    size, relevance = total(proposal, m.n_features), m.relevance
    if 1.0 / LARGEST < size < LARGEST:
        shrink = 1.0 / size
        for j in range(m.n_features):
            relevance[j] = proposal[j] * shrink


@kernel
def replace_matrix(m: Model, index: int, proposal: Any) -> None:
    """Take the proposal, scaled so that its metric has a trace of 1, unless that cannot be done."""
    size, omega = squared_norm(m, proposal), m.omega[index]
    if 1.0 / LARGEST < size < LARGEST:
        shrink = 1.0 / math.sqrt(size)
        for r in range(m.rank):
            for j in range(m.n_features):
                omega[r, j] = proposal[r, j] * shrink


@kernel
def wake_feature(m: Model, j: int) -> None:
    """Give an average share of the metric to a feature that has begun to vary. Until then it has none."""
    share = 1.0 / max(m.n_awake, 1)
    m.n_awake += 1
    m.features[j].awake = True
    m.searched = False
    if m.metric == DIAGONAL:
        m.relevance[j] = share
        replace_relevances(m, m.relevance)
    elif m.metric >= MATRIX:
        for index in range(n_matrices(m)):
            if m.metric == MATRIX or m.classes[index].prototypes > 0:
                m.omega[index, j % m.rank, j] = math.sqrt(share)
                replace_matrix(m, index, m.omega[index])


@kernel
def level_relevance(m: Model, j: int) -> None:
    """Give it the mean of the others, since what it earned on another scale says nothing."""
    if m.metric == DIAGONAL and m.n_awake > 1:
        m.relevance[j] = 0.0
        m.relevance[j] = max(total(m.relevance, m.n_features) / (m.n_awake - 1), TINY)
        replace_relevances(m, m.relevance)


@kernel
def start_local_matrix(m: Model, label: int) -> None:
    for j in range(m.n_features):
        m.omega[label, j % m.rank, j] = m.features[j].awake
    replace_matrix(m, label, m.omega[label])
