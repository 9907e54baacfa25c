"""The distance under each metric, and its gradients by a prototype and by the metric itself."""

import math
from typing import Any

from online_lvq._kernels.gaps import difference, measure_gap, scaled_gap, total
from online_lvq._kernels.islands import mark_far
from online_lvq._kernels.matrices import (
    add_matrix_gradient,
    project_gap,
    wake_in_matrices,
    weigh_gap_by_matrix,
)
from online_lvq._kernels.model import DIAGONAL, FARTHEST, LARGEST, MATRIX, PLAIN, TINY, Model, n_padded
from online_lvq._kernels.sketch import STRIDE, search_sketch
from online_lvq._native.jit import inlined, kernel, rare, summing
from online_lvq._native.lanes import WIDE, either, filled_wide, store

ROUGH_FARTHEST = 1e38


@summing
def distance_to(m: Model, position: Any, label: int) -> float:
    """The squared distance to one position, were it a prototype of that class."""
    measure_gap(m, position)
    if m.metric >= MATRIX:
        return project_gap(m, label)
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
            gap = difference(sample[j], positions[k, j], m.n_nominal and nominal[j]) * stretch[j]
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
    weight = m.metric_weight
    damping = m.damping
    diagonal = m.metric == DIAGONAL
    n_usable = 0
    for j in range(n_padded(m)):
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
    measure_gap(m, m.positions[k])
    if m.metric >= MATRIX:
        weigh_gap_by_matrix(m, m.labels[k])
        return
    for j in range(m.n_features):
        m.direction[j] = m.gap[j] if m.metric == PLAIN else m.gap[j] * m.relevance[j]


@kernel
def add_metric_gradient(m: Model, k: int, slope: float) -> None:
    """Add `slope` times the gradient of prototype k's distance by the metric."""
    if m.metric >= MATRIX:
        add_matrix_gradient(m, k, slope)
        return
    for j in range(n_padded(m)):
        gap = scaled_gap(m, m.positions[k, j], j)
        m.relevance_gradient[j] += slope * gap * gap


@kernel
def replace_relevances(m: Model, proposal: Any) -> None:
    """Take the proposal, scaled to a sum of 1, unless that cannot be done."""
    size, relevance = total(proposal, n_padded(m)), m.relevance
    if 1.0 / LARGEST < size < LARGEST:
        shrink = 1.0 / size
        for j in range(n_padded(m)):
            relevance[j] = proposal[j] * shrink


@rare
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
        wake_in_matrices(m, j, share)


@rare
def level_relevance(m: Model, j: int) -> None:
    """Give it the mean of the others, since what it earned on another scale says nothing."""
    if m.metric == DIAGONAL and m.n_awake > 1:
        m.relevance[j] = 0.0
        m.relevance[j] = max(total(m.relevance, m.n_features) / (m.n_awake - 1), TINY)
        replace_relevances(m, m.relevance)
