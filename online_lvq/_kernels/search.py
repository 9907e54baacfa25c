"""Taking in a sample, and finding its nearest prototypes.

A prototype's key is the bit pattern of its distance with its index in the lowest bits. Keys sort as the
distances do, so one integer minimum, which vectorises, finds both the nearest distance and its owner.
"""

from typing import Any

import numpy as np

from online_lvq._kernels.metrics import measure_distances
from online_lvq._kernels.model import FARTHEST, LARGEST, NOBODY, Model
from online_lvq._native.jit import inlined, kernel

MOST_PROTOTYPES = 1 << 16
INDEX_BITS = MOST_PROTOTYPES - 1
NO_KEY = np.iinfo(np.int64).max
GROUP = 32  # keys that one turn of a vector loop takes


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


@inlined
def _least_from(keys: Any, start: int, length: int, floor: int) -> int:
    """The least key that is at least `floor`. Lesser ones wrap around to be the largest, with no branch."""
    least = np.uint64(NO_KEY - floor)
    for k in range(length):
        least = min(least, np.uint64(keys[np.uint64(start + k)] - floor))
    return floor + np.int64(least)  # type: ignore[return-value]


@inlined
def _least_of_group(m: Model, group: int, floor: int) -> int:
    return _least_from(m.keys, group * GROUP, min(GROUP, m.n_prototypes - group * GROUP), floor)


@inlined
def first_key(m: Model) -> int:
    """The key of the nearest prototype. Each group's least key is noted on the way, for `next_key`."""
    group_keys, least = m.group_keys, NO_KEY
    for group in range(len(group_keys)):
        group_keys[group] = NO_KEY
    for group in range((m.n_prototypes + GROUP - 1) // GROUP):
        group_keys[group] = _least_of_group(m, group, 0)
        least = min(least, group_keys[group])
    return least


@inlined
def next_key(m: Model, key: int) -> int:
    """The key after the latest one returned. Only that one's group has to be searched again."""
    group = (key & INDEX_BITS) // GROUP
    elsewhere = _least_from(m.group_keys, 0, len(m.group_keys), key + 1)
    successor = m.group_keys[group] = _least_of_group(m, group, key + 1)
    return min(elsewhere, successor)
