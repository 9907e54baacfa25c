"""A float32 sketch of the prototypes, which makes the search of a large budget twice as fast.

The prototypes themselves stay in float64 and in the user's units. The sketch holds each value relative to
an anchor in its feature's range, so that a large offset does not use up float32's seven digits.
"""

from typing import Any

import numpy as np

from online_lvq._kernels.model import Model
from online_lvq._native.jit import inlined, kernel
from online_lvq._native.lanes import WIDE, filled_wide, least, load_wide, store

STRIDE = 4 * WIDE  # prototypes that one turn of a loop takes
WIDEST = 1e15  # in ranges; its square fits a float32


@inlined
def _sketched(value: float, anchor: float, scale: float) -> float:
    return min(max((value - anchor) * scale, -WIDEST), WIDEST)


@kernel
def sketch_prototype(m: Model, k: int) -> None:
    if m.sketching:
        m.sketched_labels[k] = m.labels[k]
        sketch, position, anchor, scale = m.sketch, m.positions[k], m.anchor, m.scale
        for j in range(m.n_features):
            sketch[j, k] = _sketched(position[j], anchor[j], scale[j])


@kernel
def _refresh_sketch(m: Model) -> None:
    sketch, is_current = m.sketch, m.sketch_is_current
    for j in range(m.n_features):
        if not is_current[j]:
            for k in range(m.n_prototypes):
                sketch[j, k] = _sketched(m.positions[k, j], m.anchor[j], m.scale[j])
                m.sketched_labels[k] = m.labels[k]
            is_current[j] = True


@inlined
def _squared_gaps(m: Model, j: int, k: int, nominal: bool) -> Any:
    gaps = (m.sketched_sample[j] - load_wide(m.sketch, (j, k))) * m.sketched_stretch[j]
    return least(gaps * gaps, m.sketched_limit[j]) if nominal else gaps * gaps


@inlined
def _four_features(m: Model, j: int, k: int, nominal: bool) -> Any:
    first_two = _squared_gaps(m, j, k, nominal) + _squared_gaps(m, j + 1, k, nominal)
    return first_two + (_squared_gaps(m, j + 2, k, nominal) + _squared_gaps(m, j + 3, k, nominal))


@inlined
def _add_up(m: Model, nominal: bool) -> None:
    """Prototypes lie along the inner axis, so each instruction serves several of them."""
    sums, zero = m.rough_distances, filled_wide(0.0)
    for k in range(0, m.n_prototypes, STRIDE):
        a = b = c = d = zero
        for j in range(0, m.n_features, 4):
            a += _four_features(m, j, k, nominal)
            b += _four_features(m, j, k + WIDE, nominal)
            c += _four_features(m, j, k + 2 * WIDE, nominal)
            d += _four_features(m, j, k + 3 * WIDE, nominal)
        store(sums, k, a)
        store(sums, k + WIDE, b)
        store(sums, k + 2 * WIDE, c)
        store(sums, k + 3 * WIDE, d)


@kernel
def search_sketch(m: Model) -> None:
    """`m.rough_distances`, under the weights in `m.stretch`."""
    x, stretch, sample, anchor, scale = m.sketched_sample, m.sketched_stretch, m.sample, m.anchor, m.scale
    is_current, n_current = m.sketch_is_current, 0
    for j in range(m.n_features):
        x[j], stretch[j] = _sketched(sample[j], anchor[j], scale[j]), m.stretch[j]
        n_current += is_current[j]
    if n_current < m.n_features:
        _refresh_sketch(m)
    if m.n_nominal:
        for j in range(m.n_features):  # two categories are equal or not
            m.sketched_limit[j] = (scale[j] * stretch[j]) ** 2 if m.is_nominal[j] else np.inf
        _add_up(m, True)
    else:
        _add_up(m, False)
