"""A float32 sketch of the prototypes, which makes the search of a large budget twice as fast.

The prototypes themselves stay in float64 and in the user's units. The sketch holds each value relative to
an anchor in its feature's range, so that a large offset does not use up float32's seven digits.
"""

from typing import Any

import numpy as np

from online_lvq._kernels.model import Model, n_padded
from online_lvq._native.jit import inlined, kernel, rare
from online_lvq._native.lanes import LANES, WIDE, filled_wide, least, load_wide, multiply_add, store

STRIDE = 4 * WIDE  # prototypes that one turn of a loop takes
WIDEST = 1e15  # in ranges; its square fits a float32


@inlined
def _sketched(value: float, anchor: float, scale: float) -> float:
    return min(max((value - anchor) * scale, -WIDEST), WIDEST)


@kernel
def sketch_prototype(m: Model, k: int) -> None:
    if m.sketching:
        m.sketched_labels[k] = m.labels[k]
        for j in range(n_padded(m)):  # this loop vectorises, and the next cannot
            m.sketched_position[j] = _sketched(m.positions[k, j], m.anchor[j], m.scale[j])
        panel, place = k // STRIDE, k % STRIDE
        for start in range(0, m.n_features, LANES):
            for j in range(LANES):
                m.sketch[panel, start + j, place] = m.sketched_position[start + j]


@rare
def _refresh_sketch(m: Model) -> None:
    sketch, is_current = m.sketch, m.sketch_is_current
    for j in range(m.n_features):
        if not is_current[j]:
            for k in range(m.n_prototypes):
                sketch[k // STRIDE, j, k % STRIDE] = _sketched(m.positions[k, j], m.anchor[j], m.scale[j])
                m.sketched_labels[k] = m.labels[k]
            is_current[j] = True


@inlined
def _add_square(m: Model, sums: Any, place: tuple[int, int, int], nominal: bool) -> Any:
    j = place[1]
    gaps = m.sketched_sample[j] - load_wide(m.sketch, place)
    squares = least(gaps * gaps, m.sketched_limit[j]) if nominal else gaps * gaps
    return multiply_add(squares, m.sketched_weight[j], sums)


@inlined
def _add_up(m: Model, nominal: bool) -> None:
    """Prototypes lie along the inner axis, so each instruction serves several of them."""
    sums, zero = m.rough_distances, filled_wide(0.0)
    for panel in range((m.n_prototypes + STRIDE - 1) // STRIDE):
        a = b = c = d = zero
        for j in range(m.n_features):
            a = _add_square(m, a, (panel, j, 0), nominal)
            b = _add_square(m, b, (panel, j, WIDE), nominal)
            c = _add_square(m, c, (panel, j, 2 * WIDE), nominal)
            d = _add_square(m, d, (panel, j, 3 * WIDE), nominal)
        store(sums, panel * STRIDE, a)
        store(sums, panel * STRIDE + WIDE, b)
        store(sums, panel * STRIDE + 2 * WIDE, c)
        store(sums, panel * STRIDE + 3 * WIDE, d)


@kernel
def search_sketch(m: Model) -> None:
    """`m.rough_distances`, under the weights in `m.metric_weight`."""
    x, weight, sample, anchor, scale = m.sketched_sample, m.sketched_weight, m.sample, m.anchor, m.scale
    is_current, n_current = m.sketch_is_current, 0
    for j in range(n_padded(m)):
        x[j] = _sketched(sample[j], anchor[j], scale[j])
        weight[j] = m.metric_weight[j]
        n_current += is_current[j]
    if n_current < m.n_features:
        _refresh_sketch(m)
    if m.n_nominal:
        for j in range(m.n_features):  # two categories are equal or not
            m.sketched_limit[j] = scale[j] ** 2 if m.is_nominal[j] else np.inf
        _add_up(m, True)
    else:
        _add_up(m, False)
