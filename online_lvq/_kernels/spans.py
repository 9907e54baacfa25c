"""The range of one feature's values, which a spike cannot stretch."""

from typing import Any

from online_lvq._kernels.model import LARGEST, OFF_ROUND, WARM_UP
from online_lvq._native.jit import inlined, kernel, rare

FENCE = 1.0 * OFF_ROUND  # a value this many widths beyond the range is a suspected spike
SUSPICION_DECAY = 0.98  # for each value
LASTING = 5.0  # suspects this dense are a change of range
# Of three values, one this much further from the middle than the other is a spike.
LOPSIDED = 1000.0 * OFF_ROUND


@inlined
def fences(low: float, high: float) -> tuple[float, float]:
    if high == low:  # nothing to judge by, and a rare flag has to get in
        return -LARGEST, LARGEST
    reach = FENCE * (high - low)
    return low - reach, high + reach


@rare
def _warm_up(span: Any, value: float) -> None:
    """The range so far, less the one extreme on each side if it lies far from all the rest."""
    if span.count == 1:
        span.lowest = span.highest = value
        span.second_lowest, span.second_highest = LARGEST, -LARGEST
    else:
        span.second_lowest = min(span.second_lowest, max(span.lowest, value))
        span.second_highest = max(span.second_highest, min(span.highest, value))
        span.lowest = min(span.lowest, value)
        span.highest = max(span.highest, value)
    span.low, span.high = span.lowest, span.highest
    if span.second_lowest < span.second_highest:
        floor, ceiling = fences(span.second_lowest, span.second_highest)
        if span.lowest < floor:
            span.low = span.second_lowest
        if span.highest > ceiling:
            span.high = span.second_highest
    elif span.second_lowest == span.second_highest:
        below = span.second_lowest - span.lowest
        above = span.highest - span.second_highest
        if below > LOPSIDED * above > 0.0:
            span.low = span.second_lowest
        if above > LOPSIDED * below > 0.0:
            span.high = span.second_highest


@kernel
def widen_robustly(span: Any, value: float, may_stretch: bool) -> bool:
    """Take in a value, and say whether it is believed."""
    if span.count <= WARM_UP:
        _warm_up(span, value)
        return span.low <= value <= span.high
    floor, ceiling = fences(span.low, span.high)
    believed = floor <= value <= ceiling
    if not believed:
        span.suspicion = 1.0 + span.suspicion * SUSPICION_DECAY ** float(span.count - span.last_suspect)
        span.last_suspect = span.count
    if believed or (may_stretch and span.suspicion > LASTING):
        span.low = min(span.low, max(value, floor))
        span.high = max(span.high, min(value, ceiling))
    return believed
