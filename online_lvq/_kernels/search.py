"""Taking in a sample, and finding its nearest prototypes.

The distances are scanned as float32, many at a time. Only the few prototypes that a scan finds are compared
exactly, by their keys: the bit pattern of the distance, with the prototype's index in the lowest bits.
"""

import math

import numpy as np

from online_lvq._kernels.metrics import ROUGH_FARTHEST, measure_distances
from online_lvq._kernels.model import FARTHEST, LARGEST, NO_CATEGORY, NOBODY, Model, n_padded
from online_lvq._kernels.sketch import STRIDE
from online_lvq._native import lanes
from online_lvq._native.jit import inlined, kernel
from online_lvq._native.lanes import WIDE, at_most, filled_wide, hiding, least, load_wide

MOST_PROTOTYPES = 1 << 16
INDEX_BITS = MOST_PROTOTYPES - 1
NO_KEY = np.iinfo(np.int64).max
GROUPS = 2 * WIDE
CLOSEST = 13


@inlined
def key_of(value: float, k: int) -> int:
    """Keys sort as values of 0 or more do, and then by index."""
    return (np.float64(value).view(np.int64) & ~INDEX_BITS) | k  # type: ignore[return-value]


@kernel
def accept_sample(m: Model) -> None:
    """Make `m.incoming` the sample at hand. If it is the one just predicted, that search still holds."""
    incoming, sample, present, nominal = m.incoming, m.sample, m.present, m.is_nominal
    changes = 0
    for j in range(n_padded(m)):
        finite = (abs(incoming[j]) < np.inf) & ((nominal[j] == 0) | (incoming[j] != NO_CATEGORY))
        finite &= j < m.n_features
        value = min(max(incoming[j], -LARGEST), LARGEST) if finite else 0.0
        flag = 1.0 if finite else 0.0
        changes += (value != sample[j]) | (flag != present[j])
        sample[j], present[j] = value, flag
    if changes:
        m.searched = False


@inlined
def search(m: Model) -> None:
    if not m.searched:
        measure_distances(m)
        m.searched, m.tallied, m.examined, m.n_closest = True, False, False, 0


@inlined
def settle_distance(m: Model, k: int) -> int:
    """Make `m.distances[k]` valid, and return the prototype's key."""
    if m.sketching:
        m.distances[k] = m.rough_distances[k]
    return key_of(m.distances[k], k)


@kernel
def least_distance(m: Model) -> float:
    nearest = FARTHEST
    if m.sketching:
        minima = filled_wide(math.inf)
        for k in range(0, m.n_prototypes, WIDE):
            minima = least(minima, load_wide(m.rough_distances, k))
        return min(nearest, lanes.lowest(minima))
    for k in range(m.n_prototypes):
        nearest = min(nearest, m.distances[k])
    return nearest


@kernel
def find_within(m: Model, reach: float) -> int:
    """Put into `m.found` the index of each prototype that may be within reach, and count them."""
    rough = m.rough_distances
    found = m.found
    limit = np.float32(min(reach, ROUGH_FARTHEST))
    count = 0
    for start in range(0, m.n_prototypes, STRIDE):
        bits = 0
        for offset in range(0, STRIDE, WIDE):
            bits |= at_most(load_wide(rough, start + offset), limit) << offset
        place, count = count, count + lanes.count_bits(bits)
        while True:  # four at a time, wanted or not, since a branch for each could not be foreseen
            for i in range(place, place + 4):
                found[i] = start + lanes.first_bit(bits)
                bits &= bits - 1
            place += 4
            if not bits:
                break
    return count


@kernel
def _reach_of_closest(m: Model) -> float:
    """If n groups each have a prototype within some reach, so have the n nearest."""
    rough = m.rough_distances
    minima = m.minima
    even = filled_wide(math.inf)
    odd = even
    for k in range(0, m.n_prototypes, GROUPS):
        even = least(even, load_wide(rough, k))
        odd = least(odd, load_wide(rough, k + WIDE))
    lanes.store(minima, 0, even)
    lanes.store(minima, WIDE, odd)
    even_ranks = odd_ranks = filled_wide(0.0)
    for group in range(GROUPS):
        even_ranks = lanes.counting(even_ranks, even, minima[group])
        odd_ranks = lanes.counting(odd_ranks, odd, minima[group])
    even = hiding(even, least(even_ranks, CLOSEST), CLOSEST, True)
    return lanes.lowest(least(even, hiding(odd, least(odd_ranks, CLOSEST), CLOSEST, True)))


@kernel
def find_closest(m: Model) -> None:
    """`m.closest`: the keys of the nearest prototypes, in order."""
    count = find_within(m, _reach_of_closest(m))
    found = m.found
    closest = m.closest
    values = m.minima
    m.n_closest = min(count, CLOSEST)
    if count > GROUPS or not m.sketching:
        for i in range(count):
            found[i] = settle_distance(m, found[i])
        for i in range(m.n_closest):
            for other in range(i + 1, count):
                found[i], found[other] = min(found[i], found[other]), max(found[i], found[other])
            closest[i] = found[i]
        return
    # Each goes straight to its rank, which costs less than the branches of a sort.
    lanes.store(values, 0, filled_wide(math.inf))
    lanes.store(values, WIDE, filled_wide(math.inf))
    for i in range(count):
        values[i] = m.rough_distances[found[i]]
    first = load_wide(values, 0)
    second = load_wide(values, WIDE)
    earlier = 0
    for i in range(count):
        own = filled_wide(values[i])
        no_further = at_most(first, own) | at_most(second, own) << WIDE
        no_nearer = at_most(own, first) | at_most(own, second) << WIDE
        closest[lanes.count_bits(no_further & (~no_nearer | earlier))] = settle_distance(m, found[i])
        earlier = 2 * earlier + 1


@inlined
def first_impartial(m: Model) -> int:
    """A place in `m.closest`. A rehearsed sample must not be judged by the prototype made from it."""
    rehearsed = m.rehearsing > 0 and m.n_closest > 1
    return 1 * (rehearsed and m.histories[m.closest[0] & INDEX_BITS].created == m.taken_at)


@kernel
def _nearest_key(m: Model, label: int, own: bool) -> int:
    """Among the prototypes of this class, or among those of any other."""
    labels, nearest = m.labels, NO_KEY
    for i in range(m.n_closest):
        if (labels[m.closest[i] & INDEX_BITS] == label) == own:
            return m.closest[i]
    if not m.sketching:
        for k in range(m.n_prototypes):
            nearest = min(nearest, key_of(m.distances[k], k) if (labels[k] == label) == own else NO_KEY)
        return nearest
    rough = m.rough_distances
    classes = m.sketched_labels
    minima = filled_wide(math.inf)
    for k in range(0, m.n_prototypes, WIDE):
        minima = least(minima, hiding(load_wide(rough, k), load_wide(classes, k), label, own))
    reach = min(lanes.lowest(minima), np.float32(ROUGH_FARTHEST))
    for k in range(0, m.n_prototypes, WIDE):
        bits = at_most(hiding(load_wide(rough, k), load_wide(classes, k), label, own), reach)
        if bits:
            return settle_distance(m, k + lanes.first_bit(bits))
    return NO_KEY


@kernel
def find_winners(m: Model, label: int) -> None:
    """`m.plus` and `m.minus`: the nearest prototypes of this class and of any other."""
    own, other = _nearest_key(m, label, True), _nearest_key(m, label, False)
    m.plus = NOBODY if own == NO_KEY else own & INDEX_BITS
    m.minus = NOBODY if other == NO_KEY else other & INDEX_BITS
    m.nearest_is_right = own < other
