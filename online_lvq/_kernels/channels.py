"""What a detector knows of each channel by itself: how widely it varies, and whether it is stuck or new."""

import math

import numpy as np

from online_lvq._kernels.model import (
    FIRST_CATEGORY,
    LEARNED,
    MOST_CATEGORIES,
    SCRATCH,
    STREAM,
    Sample,
)
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import inlined, kernel

MEMORY = 2000  # readings
GREATEST = 1e100  # readings are clipped here, so that their squares are finite
SMALLEST_UNIT = 1e-12
STEADY_SHARE = 0.01  # of its value: the unit of a channel that has hardly ever changed
OPENING_STEPS = 6  # a spike makes only two steps, so the least of these is a sound first unit
# A value is learned as at most REACH units from the mean. Each one further out widens that for a while.
REACH, WIDENING, NARROWING = 5.0, 3.0, 0.98
RATCHET = 256  # readings, after each run of which a yardstick can no longer shrink
CATEGORY_UNIT = 0.5
LIVELY, STUCK = 10, 20.0  # a channel whose runs of one value are this short is stuck after so many times one
CATEGORY_PATIENCE = 100.0  # readings for each known category, after which a new one is an alarm
YOUTH = 10.0  # an estimate from n readings is allowed to be wrong by YOUTH / n of itself

SPREAD = np.dtype(
    [
        *((name, "<i8") for name in ("n_seen", "n_steps", "n_measured", "longest_run")),
        *((name, "<f8") for name in ("latest", "resolution", "mean", "variance", "least_variance", "reach")),
    ]
)
RUN = np.dtype([("value", "<f8"), ("length", "<i8")])


class Channels(Sample):
    spreads = Table(SPREAD, LEARNED, "feature")  # for a nominal feature, `n_steps` counts its categories
    category_counts = Table("<i8", LEARNED, "category")
    runs = Table(RUN, STREAM, "feature")  # of equal values

    leeway = Number(float, SCRATCH)  # by which every channel's limits are widened
    reading = Table(np.float64, SCRATCH, "feature")  # NaN where missing
    grain = Table(np.float64, SCRATCH, "feature")  # no yardstick is finer than this
    unit = Table(np.float64, SCRATCH, "feature")  # its standard deviation, or its grain
    oddity = Table(np.float64, SCRATCH, "feature")  # above 1 if it is stuck, or a new category


@inlined
def clipped(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


@inlined
def allowance(n_readings: int) -> float:
    return 1.0 + YOUTH / max(n_readings, 1)


@inlined
def _stuckness(m: Channels, j: int, length: int) -> float:
    spread = m.spreads[j]
    lively = spread.longest_run <= LIVELY and spread.n_steps > LIVELY
    return length / (STUCK * (spread.longest_run + 1)) if lively else 0.0


@kernel
def measure_channels(m: Channels) -> None:
    """From `incoming`, fill `reading`, `grain`, `unit` and `oddity`."""
    for j in range(m.n_features):
        spread, value, oddity = m.spreads[j], m.incoming[j], 0.0
        m.reading[j] = value = clipped(value, GREATEST) if math.isfinite(value) else np.nan
        if m.is_nominal[j]:
            grain = CATEGORY_UNIT
            if value == value and not m.category_counts[int(value)] and 0 < spread.n_steps < MOST_CATEGORIES:
                oddity = spread.n_seen / (CATEGORY_PATIENCE * spread.n_steps)
        else:
            least = max(STEADY_SHARE * abs(spread.mean), SMALLEST_UNIT)
            grain = max(spread.resolution / 2, least if spread.n_steps < OPENING_STEPS else 1.0 / GREATEST)
            oddity = _stuckness(m, j, m.runs[j].length + 1) if value == m.runs[j].value else 0.0
        m.grain[j], m.oddity[j] = grain, oddity
        m.unit[j] = max(math.sqrt(max(spread.variance, spread.least_variance)), grain)


@kernel
def learn_channel(m: Channels, j: int, taught: bool) -> None:
    spread, run, value = m.spreads[j], m.runs[j], m.reading[j]
    spread.n_seen += 1
    spread.reach = max(NARROWING * spread.reach, REACH * m.unit[j])
    if m.is_nominal[j]:
        spread.n_steps += m.category_counts[int(value)] == 0
        m.category_counts[int(value)] += value >= FIRST_CATEGORY
        return
    # A run that nobody vouches for counts only once it has ended, or it would excuse itself.
    if taught or (value != run.value and _stuckness(m, j, run.length) <= 1.0):
        spread.longest_run = max(spread.longest_run, run.length + (value == run.value))
    step, spread.latest = abs(value - spread.latest) * (spread.n_seen > 1), value
    if spread.n_steps == 0 or 0 < step < spread.resolution:
        spread.resolution = step
        if spread.n_steps < OPENING_STEPS:
            spread.mean, spread.reach = value, 0.0
    spread.n_steps += step > 0
    if spread.n_steps >= OPENING_STEPS:
        spread.n_measured += 1
        share, deviation = 1.0 / min(spread.n_measured, MEMORY), clipped(value - spread.mean, spread.reach)
        spread.reach *= WIDENING if abs(deviation) == spread.reach else 1.0
        spread.mean += share * deviation
        spread.variance += share * (deviation * deviation - spread.variance)
        if spread.n_measured % RATCHET == 0:  # or a long standstill would make normal running an alarm
            spread.least_variance = max(spread.least_variance, spread.variance)


@inlined
def extend_run(m: Channels, j: int) -> None:
    run = m.runs[j]
    run.length = run.length + 1 if m.reading[j] == run.value else 1
    run.value = m.reading[j]
