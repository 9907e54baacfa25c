"""Taking in a sample, and finding its nearest prototypes.

A prototype's key is the bit pattern of its distance with its index in the lowest bits. Keys sort as the
distances do, so one integer minimum, which vectorises, finds both the nearest distance and its owner.
"""

import numpy as np

from online_lvq._kernels.jit import inlined, kernel
from online_lvq._kernels.metrics import measure_distances
from online_lvq._kernels.model import FARTHEST, LARGEST, NOBODY, Model

MOST_PROTOTYPES = 1 << 16
INDEX_BITS = MOST_PROTOTYPES - 1
NO_KEY = np.iinfo(np.int64).max
GROUPS = 32


@inlined
def owner(key: int) -> int:
    return NOBODY if key == NO_KEY else key & INDEX_BITS


@kernel
def accept_sample(m: Model) -> None:
    """Make `m.incoming` the sample at hand. If it is the one just predicted, that search still holds."""
    incoming, sample, present = m.incoming, m.sample, m.present
    changes = 0
    for j in range(m.n_features):
        finite = abs(incoming[j]) < np.inf
        value = min(max(incoming[j], -LARGEST), LARGEST) if finite else 0.0
        flag = 1.0 if finite else 0.0
        changes += (value != sample[j]) | (flag != present[j])
        sample[j], present[j] = value, flag
    if changes:
        m.searched = False


@kernel
def search(m: Model) -> None:
    if m.searched:
        return
    measure_distances(m)
    distances, keys = m.distances, m.keys
    for k in range(m.n_prototypes):
        distances[k] = min(distances[k], FARTHEST)
        keys[k] = (np.float64(distances[k]).view(np.int64) & ~INDEX_BITS) | k
    m.searched, m.tallied = True, False


@kernel
def find_winners(m: Model, label: int) -> None:
    """`m.plus` and `m.minus`: the nearest prototypes of this class and of any other."""
    keys, labels = m.keys, m.labels
    own = other = NO_KEY
    for k in range(m.n_prototypes):
        hide = NO_KEY * (labels[k] != label)  # arithmetic, because a choice here does not vectorise
        own, other = min(own, keys[k] | hide), min(other, keys[k] | (NO_KEY ^ hide))
    m.plus, m.minus = owner(own), owner(other)


@kernel
def start_ranking(m: Model) -> None:
    """Deal the prototypes into groups and find the nearest of each, ready for `next_nearest`."""
    keys, group_keys = m.keys, m.group_keys
    n_groups = len(group_keys)
    for g in range(n_groups):
        group_keys[g] = NO_KEY
    for row in range((m.n_prototypes + GROUPS - 1) // GROUPS):
        dealt = keys[row * GROUPS :]
        for g in range(min(n_groups, m.n_prototypes - row * GROUPS)):
            group_keys[g] = min(group_keys[g], dealt[g])


@inlined
def next_nearest(m: Model) -> int:
    """The nearest prototype not yet returned. Only its own group has to be searched again."""
    keys, group_keys = m.keys, m.group_keys
    best = NO_KEY
    for g in range(len(group_keys)):
        best = min(best, group_keys[g])
    nearest = best & INDEX_BITS
    group, successor = nearest % GROUPS, NO_KEY
    for k in range(group, m.n_prototypes, GROUPS):
        key = keys[np.uint64(k)]
        successor = min(successor, key if key > best else NO_KEY)
    group_keys[group] = successor
    return nearest
