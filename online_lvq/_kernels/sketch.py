"""A float32 sketch of the prototypes, which makes the search of a large budget twice as fast.

The prototypes themselves stay in float64 and in the user's units. The sketch holds each value relative to
an anchor in its feature's range, so that a large offset does not use up float32's seven digits.
"""

from typing import Any

import numpy as np

from online_lvq._kernels.model import FEATURE_BLOCK, Model
from online_lvq._native.jit import inlined, kernel

WIDEST = 1e15  # in ranges; its square fits a float32


@inlined
def _sketched(value: float, anchor: float, scale: float) -> float:
    return min(max((value - anchor) * scale, -WIDEST), WIDEST)


@kernel
def sketch_prototype(m: Model, k: int) -> None:
    if m.sketching:
        sketch, position, anchor, scale = m.sketch, m.positions[k], m.anchor, m.scale
        for j in range(m.n_features):
            sketch[j, k] = _sketched(position[j], anchor[j], scale[j])


@kernel
def search_sketch(m: Model, distances: Any) -> None:
    x, w, stretch, sums = m.sketched_sample, m.sketch, m.sketched_stretch, m.sketched_distances
    sample, anchor, scale, n_prototypes = m.sample, m.anchor, m.scale, m.n_prototypes
    for j in range(m.n_features):
        if not m.sketch_is_current[j]:
            for k in range(n_prototypes):
                w[j, k] = _sketched(m.positions[k, j], anchor[j], scale[j])
            m.sketch_is_current[j] = True
    for j in range(m.n_features):
        x[j], stretch[j] = _sketched(sample[j], anchor[j], scale[j]), m.stretch[j]
    for k in range(n_prototypes):
        sums[k] = np.float32(0.0)
    # Prototypes lie along the inner axis, so each instruction serves several of them. Taking the features
    # in blocks saves most of the loads and stores of the running sums.
    for block in range((m.n_features + FEATURE_BLOCK - 1) // FEATURE_BLOCK):
        j = block * FEATURE_BLOCK
        x0, x1, x2, x3 = x[j], x[j + 1], x[j + 2], x[j + 3]
        s0, s1, s2, s3 = stretch[j], stretch[j + 1], stretch[j + 2], stretch[j + 3]
        w0, w1, w2, w3 = w[j], w[j + 1], w[j + 2], w[j + 3]
        for k in range(n_prototypes):
            a, b, c, d = (x0 - w0[k]) * s0, (x1 - w1[k]) * s1, (x2 - w2[k]) * s2, (x3 - w3[k]) * s3
            sums[k] += (a * a + b * b) + (c * c + d * d)
    for k in range(n_prototypes):
        distances[k] = sums[k]
