"""What is usual for one device: the running mean and deviation of each feature's medians."""

import math

import numpy as np

from online_lvq._kernels.islands import is_beyond
from online_lvq._kernels.model import FAR, LARGEST, NOBODY, Model
from online_lvq._native.jit import kernel

FEWEST_VALUES = 3  # in a batch, or one spike could be the median
MEMORY = 100_000  # batches


@kernel
def _median(batch: np.ndarray, i: int) -> float:
    """Of the finite values in that column, which it sorts. With too few, NaN."""
    n = 0
    for row in range(len(batch)):
        value, place = batch[row, i], n
        if abs(value) < math.inf:
            while place > 0 and batch[place - 1, i] > value:
                batch[place, i] = batch[place - 1, i]
                place -= 1
            batch[place, i] = value
            n += 1
    return min(max(batch[n // 2, i], -LARGEST), LARGEST) if n >= FEWEST_VALUES else math.nan


@kernel
def _is_far(m: Model, j: int, offset: float) -> bool:
    """One class shows too little of a range, so until there are two, nothing is far."""
    return j != NOBODY and m.n_taught_classes > 1 and is_beyond(m, j, offset, FAR)


@kernel
def absorb_batch(m: Model, columns: np.ndarray, batch: np.ndarray, table: np.ndarray) -> None:
    """`table` has a row of levels, of spreads and of weights. `columns` says which features they are."""
    for i in range(len(columns)):
        j = columns[i]
        median = _median(batch, i)
        level = table[0, i]
        spread = table[1, i]
        weight = table[2, i]
        # Where the baseline and the median are far apart, the one that is near the model's range is right.
        near = j == NOBODY or not _is_far(m, j, median - m.anchor[j])
        apart = weight > 0 and _is_far(m, j, median - level)
        if math.isnan(median) or (apart and not near):
            continue
        if near and (apart or _is_far(m, j, spread)):
            level = spread = weight = 0.0
        weight = min(weight + 1.0, MEMORY)
        gap, share = median - level, 1.0 / weight
        table[0, i], table[2, i] = level + share * gap, weight
        table[1, i] = math.sqrt(1.0 - share) * math.hypot(spread, gap * math.sqrt(share))
