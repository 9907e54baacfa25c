"""Where a feature's range belongs when its values lie in clusters far apart: where the classes meet.

An island is such a cluster, as the prototypes show it. Its contest is the number of its prototypes that are
not of its commonest class. So a far cluster of one class or of one value has none, however long it lasts.
"""

import math

import numpy as np

from online_lvq._kernels.model import (
    FAR,
    FENCED,
    LEARNED,
    OFF_ROUND,
    ROBUST,
    SCRATCH,
    WARM_UP,
    Model,
    n_padded,
)
from online_lvq._kernels.sketch import WIDEST
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import inlined, kernel, rare

GAP = FAR - 0.5  # in an island's own widths: a prototype this near to its edge belongs to it
HOLLOW = 16.0 * OFF_ROUND  # a range that is this many times wider than an island may be cut down to it
LEAD, LEAST_CONTEST = 2, 4  # an island needs this many times the contest of all the rest, and this much more
LATELY = 1024  # samples. The rest counts only as far as it is still in use.


BOUNDS = np.dtype([("low", "<f8"), ("high", "<f8")])


class Islands(Model):
    former_ranges = Table(BOUNDS, LEARNED, "feature")  # before a change of units; empty without one
    # The values that leave a feature's robust ranges as they are. In plain tables, a loop can vectorise.
    calm_low = Table(np.float64, SCRATCH, "feature")
    calm_high = Table(np.float64, SCRATCH, "feature")
    calm_turns = Table(np.int64, SCRATCH, "feature")  # how many may come before a review; 0 if unknown
    island_counts = Table("<i8", SCRATCH, "class")
    n_moved = Number(int, SCRATCH)  # ranges that the sample at hand has moved
    moved = Table("<i8", SCRATCH, "feature")
    n_shunned = Number(int, SCRATCH)  # its values that were kept out of their ranges, however dense


@inlined
def is_beyond(m: Model, j: int, offset: float, widths: float) -> bool:
    """For an offset from the middle of the feature's range. Only a robust range that has warmed up says."""
    return abs(offset) > widths * m.width[j] > 0.0 and m.scaling == ROBUST and m.ranges[j].count > WARM_UP


@inlined
def is_far(m: Model, j: int, value: float) -> bool:
    return is_beyond(m, j, value - m.anchor[j], FAR)


@inlined
def is_stuck(m: Model, j: int) -> bool:
    """Whether the sample repeats a suspect value. A sentinel such as 0 may lie quite near the range."""
    return m.sample[j] == m.last_sample[j] and is_beyond(m, j, m.sample[j] - m.anchor[j], FENCED)


@kernel
def mark_far(m: Model) -> None:
    """`m.near` and `m.damping`. A far value's gaps shrink as if the range were just wide enough for it.

    Otherwise the noise of a wide far cluster would drown the other features there.
    """
    sample, present, anchor, width, n_suspects = m.sample, m.present, m.anchor, m.width, 0
    for j in range(n_padded(m)):  # this loop vectorises, and mostly is enough
        m.near[j] = m.damping[j] = present[j]
        n_suspects += (abs(sample[j] - anchor[j]) * present[j] > FENCED * width[j]) & (width[j] > 0.0)
    m.n_far = 0
    for j in range(m.n_features if n_suspects else 0):
        if present[j] and (is_far(m, j, sample[j]) or is_stuck(m, j)):
            widths = min(abs(sample[j] - anchor[j]) / width[j], WIDEST)
            m.near[j], m.damping[j] = 0.0, min(FAR / widths, 1.0)
            m.n_far += 1


@kernel
def contest(m: Islands, j: int, low: float, high: float, inside: bool, since: int) -> int:
    """Among the prototypes inside or outside these bounds that have been used since that time."""
    counts, previous, everyone, commonest = m.island_counts, math.nan, 0, 0
    for label in range(m.n_classes):
        counts[label] = 0
    for k in range(m.n_prototypes):
        position, label = m.positions[k, j], m.labels[k]
        if (low <= position <= high) == inside and position != previous and m.histories[k].last_used >= since:
            counts[label] += 1
            previous = position
            everyone += 1
            commonest = max(commonest, counts[label])
    return everyone - commonest


@rare
def may_leave_for(m: Islands, j: int, low: float, high: float, since: int) -> bool:
    """Whether classes have met within these bounds since that time, or have never met within the range."""
    span = m.ranges[j]
    if not m.budget:  # fixed prototypes do not go where the samples are, so they cannot tell
        return True
    return contest(m, j, low, high, True, since) > 0 or not contest(m, j, span.low, span.high, True, 0)


@kernel
def _grown(m: Model, j: int, low: float, high: float) -> tuple[float, float, float]:
    """The bounds with the prototypes that are near them, and the nearest position of the others, or NaN."""
    next_gap, next_position = math.inf, math.nan
    for k in range(m.n_prototypes):
        position = m.positions[k, j]
        gap = max(low - position, position - high)
        if gap <= GAP * (high - low):
            low, high = min(low, position), max(high, position)
            if HOLLOW * (high - low) >= m.width[j]:  # too wide already, as it mostly is after a few
                break
        elif gap < next_gap:
            next_gap, next_position = gap, position
    return low, high, next_position


@kernel
def blurred_island(m: Islands, j: int) -> tuple[float, float]:
    """The island of the last two values, if the range should be cut down to it. Otherwise an empty range.

    It starts from real values, since a prototype may lie between the only two that a flag has.
    """
    low = min(m.sample[j], m.last_sample[j])
    high = max(m.sample[j], m.last_sample[j])
    while 0.0 < HOLLOW * (high - low) < m.width[j] and not is_far(m, j, low):
        new_low, new_high, next_position = _grown(m, j, low, high)
        if new_low < low or new_high > high:
            low, high = new_low, new_high
            continue
        own = contest(m, j, low, high, True, 0)
        if own >= LEAST_CONTEST + LEAD * contest(m, j, low, high, False, m.clock - LATELY):
            return low, high
        if own > 0 or math.isnan(next_position):
            break
        low, high = min(low, next_position), max(high, next_position)  # its class may border on another
    return 0.0, 0.0
