"""How widely each of a detector's channels varies, and whether it is stuck, silent or new."""

import math
from typing import Any

import numpy as np

from online_lvq._kernels.model import (
    FIRST_CATEGORY,
    LEARNED,
    MOST_CATEGORIES,
    SCRATCH,
    SETTING,
    STREAM,
    Sample,
)
from online_lvq._native.fields import Table
from online_lvq._native.jit import inlined, kernel

MEMORY = 2000  # readings
GREATEST = 1e100  # readings are clipped here, so that their squares are finite
SMALLEST_UNIT = 1e-12
STEADY_SHARE = 0.1  # of its value: the unit of a channel that has hardly ever changed
OPENING_STEPS = 6  # a spike makes only two steps, so the least of these is a sound first unit
# A value is learned as at most REACH units from the mean. Each one further out widens that for a while.
REACH, WIDENING, NARROWING = 5.0, 3.0, 0.98
RATCHET = 256  # readings, after each run of which a yardstick can no longer shrink
CATEGORY_UNIT = 0.5
# A run of one value, or of none, is too long at OVERDUE times the longest so far. The first matters only in a
# channel whose runs are shorter than LIVELY, and the second in one that has come that often.
LIVELY, OVERDUE = 10, 20.0
CATEGORY_PATIENCE = 100.0  # readings for each known category, after which a new one is an alarm
TURN = 360.0  # degrees
ROAMING = 45.0  # a direction with this deviation has no side that it keeps to, so it is read as it comes
N_VISITS = 2  # of a new category, after which it is expected

SPREAD = np.dtype(
    [
        *((name, "<i8") for name in ("n_seen", "n_steps", "n_measured")),
        *((name, "<f8") for name in ("latest", "resolution", "mean", "variance", "least_variance", "reach")),
    ]
)
RUN = np.dtype([(name, "<i8") for name in ("length", "longest", "once")])  # `once` is the longest of all


class Channels(Sample):
    is_direction = Table(np.int64, SETTING, "feature")
    spreads = Table(SPREAD, LEARNED, "feature")  # for a nominal feature, `n_steps` counts its categories
    category_counts = Table("<i8", LEARNED, "category")
    category_visits = Table("<i8", LEARNED, "category")  # alarms that it has raised
    latest_values = Table("<f8", STREAM, "feature")
    repeats = Table(RUN, STREAM, "feature")
    absences = Table(RUN, STREAM, "feature")
    silent = Table("<i8", STREAM, "feature")

    reading = Table(np.float64, SCRATCH, "feature")  # NaN where missing
    grain = Table(np.float64, SCRATCH, "feature")  # no yardstick is finer than this
    unit = Table(np.float64, SCRATCH, "feature")  # its standard deviation, or its grain
    oddity = Table(np.float64, SCRATCH, "feature")  # above 1 if it is stuck, or a new category


@inlined
def clipped(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


@inlined
def _stuckness(m: Channels, j: int) -> float:
    run = m.repeats[j]
    is_lively = run.longest < LIVELY and m.spreads[j].n_steps > LIVELY
    return (run.length + 2) / (OVERDUE * (run.longest + 2)) if is_lively else 0.0


@inlined
def _is_new(m: Channels, j: int, code: int) -> bool:
    """Its second visit goes on being an alarm to its end."""
    is_expected = m.category_visits[code] >= N_VISITS and m.latest_values[j] != code
    return not (m.category_counts[code] or is_expected)


@inlined
def record_grain(m: Channels, j: int) -> float:
    """The least span of its records: two of its steps, or a share of a value that has hardly changed."""
    return max(2.0 * m.spreads[j].resolution, m.grain[j])


@kernel
def measure_channels(m: Channels) -> None:
    """From `incoming`, fill `reading`, `grain`, `unit` and `oddity`."""
    for j in range(m.n_features):
        spread = m.spreads[j]
        value = m.incoming[j]
        oddity = 0.0
        if m.is_direction[j] and spread.n_seen and abs(value) <= TURN and spread.least_variance < ROAMING**2:
            value += TURN * math.floor((spread.mean - value) / TURN + 0.5)  # so after 359, 1 is 361
        m.reading[j] = value = clipped(value, GREATEST) if math.isfinite(value) else np.nan
        if m.is_nominal[j]:
            grain = CATEGORY_UNIT
            if value == value and _is_new(m, j, int(value)) and 0 < spread.n_steps < MOST_CATEGORIES:
                oddity = spread.n_seen / (CATEGORY_PATIENCE * spread.n_steps)
        else:
            least = max(STEADY_SHARE * abs(spread.mean), SMALLEST_UNIT)
            grain = max(spread.resolution / 2, least if spread.n_steps < OPENING_STEPS else 1.0 / GREATEST)
            oddity = _stuckness(m, j) if value == m.latest_values[j] else 0.0
        m.grain[j], m.oddity[j] = grain, oddity
        m.unit[j] = max(math.sqrt(max(spread.variance, spread.least_variance)), grain)


@kernel
def learn_channel(m: Channels, j: int) -> None:
    spread, value = m.spreads[j], m.reading[j]
    spread.n_seen += 1
    spread.reach = max(NARROWING * spread.reach, REACH * m.unit[j])
    if m.is_nominal[j]:
        spread.n_steps += m.category_counts[int(value)] == 0
        m.category_counts[int(value)] += value >= FIRST_CATEGORY
        return
    step = abs(value - spread.latest) * (spread.n_seen > 1)
    spread.latest = value
    if spread.n_steps == 0 or 0 < step < spread.resolution:
        spread.resolution = step
        if spread.n_steps < OPENING_STEPS:
            spread.mean, spread.reach = value, 0.0
    spread.n_steps += step > 0
    if spread.n_steps >= OPENING_STEPS:
        spread.n_measured += 1
        share = 1.0 / min(spread.n_measured, MEMORY)
        deviation = clipped(value - spread.mean, spread.reach)
        spread.reach *= WIDENING if abs(deviation) == spread.reach else 1.0
        spread.mean += share * deviation
        spread.variance += share * (deviation * deviation - spread.variance)
        if spread.n_measured % RATCHET == 0:  # or a long standstill would make normal running an alarm
            spread.least_variance = max(spread.least_variance, spread.variance)


@inlined
def _move_run(run: Any, goes_on: bool, is_vouched: bool) -> None:
    """A run counts only at its end, or it would excuse itself. One that was too long must come twice."""
    if goes_on:
        run.length += 1
        run.longest = max(run.longest, run.length) if is_vouched else run.longest
    elif run.length:
        was_overdue = run.length + 1 > OVERDUE * (run.longest + 2)
        run.longest = max(run.longest, min(run.length, run.once) if was_overdue else run.length)
        run.once, run.length = max(run.once, run.length), 0


@inlined
def move_runs(m: Channels, j: int, is_vouched: bool) -> None:
    value = m.reading[j]
    absence = m.absences[j]
    n_seen = m.spreads[j].n_seen
    _move_run(absence, value != value and n_seen > 0, is_vouched)
    m.silent[j] = n_seen > LIVELY and absence.length > OVERDUE * (absence.longest + 2)
    if value == value:
        _move_run(m.repeats[j], value == m.latest_values[j], is_vouched)
        m.latest_values[j] = value
