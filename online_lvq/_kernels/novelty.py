"""How far a sample lies from the model, and the memory of how far the latest ones lay."""

import numpy as np

from online_lvq._kernels.gaps import total
from online_lvq._kernels.metrics import weighted_distances
from online_lvq._kernels.model import Model
from online_lvq._kernels.search import least_distance
from online_lvq._native.jit import kernel
from online_lvq._native.lanes import WIDE, load_wide, store

MEMORY, YOUNGEST = 500, 16
STRANGEST = 1e30  # fits the memory's float32
# Measuring costs a search, so an older model measures ever fewer samples, down to one in a prime number.
THINNING, LONGEST_STRIDE = 250, 13


@kernel
def _swap_distances(m: Model) -> None:
    """With the spare ones, so that a second search leaves the first as it was."""
    rough = m.rough_distances
    spare_rough = m.spare_rough_distances
    exact = m.distances
    spare = m.spare_distances
    for k in range(0, m.n_prototypes, WIDE):
        first = load_wide(rough, k)
        store(rough, k, load_wide(spare_rough, k))
        store(spare_rough, k, first)
    for k in range(0 if m.sketching else m.n_prototypes):
        exact[k], spare[k] = spare[k], exact[k]


@kernel
def strangeness(m: Model) -> float:
    """The mean squared gap to the nearest prototype.

    Relevances are left out: a feature that tells no two classes apart can still show a fault.
    """
    weight, n_usable = m.metric_weight, 0
    for j in range(m.n_features):
        weight[j] = m.present[j] * (m.scale[j] > 0.0)
        n_usable += weight[j] > 0.0
    _swap_distances(m)
    weighted_distances(m)
    nearest = min(least_distance(m), STRANGEST)
    _swap_distances(m)
    return nearest / max(n_usable, 1)


@kernel
def novelty(m: Model) -> float:
    """The share of the latest learned samples that were less strange than the one at hand."""
    if not m.n_prototypes or not total(m.present, m.n_features):
        return 1.0
    own = np.float32(strangeness(m))
    n = min(m.n_remembered, MEMORY)
    rank = 0
    strangest = 0.0
    for i in range(n):
        rank += m.remembered[i] < own
    if rank < n or own == 0.0:
        return rank / (n + 1)
    for i in range(n):
        strangest = max(strangest, m.remembered[i])
    return (n + 1.0 - strangest / np.float64(own)) / (n + 1)  # beyond them all, further is still stranger


@kernel
def remember_strangeness(m: Model) -> None:
    if m.epoch or m.clock % min(1 + m.clock // THINNING, LONGEST_STRIDE) == 0:
        m.remembered[m.n_remembered % MEMORY] = strangeness(m)
        m.n_remembered += 1
        # A young model fits ever better, so each time its memory doubles, the newer half replaces the older.
        n = m.n_remembered
        for i in range(n // 2 if YOUNGEST <= n < MEMORY and not n & (n - 1) else 0):
            m.remembered[i] = m.remembered[n // 2 + i]
