"""The views that a detector takes of each channel, each averaged over five lengths of time.

A *track* is one series that is watched. The first is the distance from the prototypes. The features follow.
"""

import math

import numpy as np

from online_lvq._kernels.model import LEARNED, SCRATCH, STREAM
from online_lvq._kernels.remoteness import Prototypes
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import inlined, kernel

# The value, its gap from what is usual at that hour, its latest step, and its gap from its slowest mean.
LEVEL, DAILY, ROUGHNESS, SWING = range(4)
N_VIEWS, N_SCALES = 4, 5
N_MEANS, SLOWEST = N_VIEWS * N_SCALES, N_SCALES - 1
RATIO = 4.0  # of one scale's length to the last, so they are 1, 4, 16, 64 and 256 readings
# Where readings come fast, the scales spread until the slowest has these seconds, or this share of all.
SLOWEST_SECONDS, SLOWEST_SHARE = 4 * 3600.0, 1 / 16
DAY = 86400.0
COUNTED_DAY, SHORTEST_DAY = 1000, 24  # readings that make a day where there are no times, and at the least
# The longest pause that counts in full follows about the 99th percentile. Anything longer is an outage.
PAUSE_RISE, PAUSE_FALL, PACE_MEMORY = 0.1, 0.001, 256
FIRST_PAUSES = 8  # of which the shortest sets the pace, since the very first is often an outage
N_SLOTS, SLOT_DAYS = 48, 4.0  # parts of a day, and the days over which each is averaged
INERTIA_MEMORY = 2000

CLOCK = np.dtype(
    [("n", "<i8"), *((name, "<f8") for name in ("time", "pace", "longest", "days", "timed_days"))]
)
TREND = np.dtype([(name, "<f8") for name in ("latest", "mean", "variance", "covariance")])
SLOT = np.dtype([("n", "<i8"), ("mean", "<f8")])


class Views(Prototypes):
    clocks = Table(CLOCK, STREAM, "track")  # one each, since features may come at different rates
    trends = Table(TREND, LEARNED, "track")
    slots = Table(SLOT, LEARNED, "track", "slot")
    means = Table("<f8", STREAM, "track", "mean")

    time = Number(float, SCRATCH)  # in seconds, or NaN
    hour = Number(float, SCRATCH)  # the time of day, in slots
    held = Number(float, SCRATCH)  # the share of a long pause in which the value before it still stood
    values = Table(np.float64, SCRATCH, "view")
    shares = Table(np.float64, SCRATCH, "scale")  # of the reading in each mean
    lengths = Table(np.float64, SCRATCH, "track", "scale")  # in readings at the usual pace
    next_means = Table(np.float64, SCRATCH, "track", "mean")


@inlined
def track_of(j: int) -> int:
    return j + 1


@inlined
def place(view: int, scale: int) -> int:
    """Among a track's means."""
    return N_VIEWS * scale + view


@inlined
def set_time(m: Views, time: float) -> None:
    m.time, m.hour = time, min(time % DAY * (N_SLOTS / DAY), N_SLOTS - 1e-9) if time == time else np.nan


@inlined
def _pause(m: Views, track: int) -> float:
    """The seconds for which the reading counts. One without a sound time counts as a usual one."""
    clock = m.clocks[track]
    pause = m.time - clock.time
    if not pause > 0:
        return clock.pace
    return min(pause, clock.longest) if clock.pace else pause


@inlined
def _usual_for_the_hour(m: Views, track: int) -> float:
    """NaN if that is unknown. It runs straight from the middle of one slot to the next."""
    slot = int(m.hour)
    offset = m.hour - slot - 0.5
    own = m.slots[track, slot]
    next_door = m.slots[track, (slot + (1 if offset > 0 else -1)) % N_SLOTS]
    if not own.n:
        return np.nan
    return own.mean + abs(offset) * (next_door.mean - own.mean) if next_door.n else own.mean


@inlined
def take_views(m: Views, track: int, value: float) -> None:
    """Fill `values`, `lengths` and `shares`."""
    clock = m.clocks[track]
    age = clock.n + 1.0
    ratio = RATIO
    weight = 1.0
    if clock.pace:
        slowest = min(SLOWEST_SECONDS / clock.pace, SLOWEST_SHARE * age)
        weight = _pause(m, track) / clock.pace
        if slowest > RATIO**SLOWEST:
            ratio = math.sqrt(math.sqrt(slowest))
    length = 1.0
    m.held = 1.0 - 1.0 / weight if weight > 1.0 else 0.0
    for scale in range(N_SCALES):
        m.lengths[track, scale] = length
        m.shares[scale] = weight / (weight + min(length, age) - 1.0)
        length *= ratio
    gap = value - _usual_for_the_hour(m, track) if m.time == m.time and clock.timed_days >= 1 else 0.0
    m.values[LEVEL] = value
    m.values[DAILY] = gap if gap == gap else 0.0
    m.values[ROUGHNESS] = abs(value - m.trends[track].latest)
    m.values[SWING] = abs(value - m.means[track, place(LEVEL, SLOWEST)])


@inlined
def wander(m: Views, track: int) -> float:
    """Near 1 for a channel that goes where it will, as a temperature does, and 0 for noise about a level."""
    trend = m.trends[track]
    inertia = min(max(trend.covariance / trend.variance, 0.0), 1.0) if trend.variance > 0 else 0.0
    return (inertia * inertia) * (inertia * inertia)


@inlined
def learn_habits(m: Views, track: int, value: float) -> None:
    """From a quiet reading that follows another."""
    trend, clock = m.trends[track], m.clocks[track]
    share = 1.0 / min(clock.n, INERTIA_MEMORY)
    before = trend.latest - trend.mean
    now = value - trend.mean
    trend.variance += share * (before * before - trend.variance)
    trend.covariance += share * (before * now - trend.covariance)
    trend.mean += share * now
    if m.time == m.time and clock.pace:
        slot = m.slots[track, int(m.hour)]
        slot.n += 1
        slot.mean += (value - slot.mean) / min(slot.n, SLOT_DAYS * max(DAY / N_SLOTS / clock.pace, 1.0))


@inlined
def advance_clock(m: Views, track: int) -> float:
    """Returns the days for which the reading counts."""
    clock, pause = m.clocks[track], _pause(m, track)
    days = min(pause / DAY, 1.0 / SHORTEST_DAY) if pause else 1.0 / COUNTED_DAY
    clock.n += 1
    if m.time > clock.time:
        if not clock.pace or (clock.n <= FIRST_PAUSES and pause < clock.pace):
            clock.pace = clock.longest = pause
        rises = m.time - clock.time > clock.longest * (1.0 + PAUSE_FALL)
        clock.longest *= 1.0 + max(PAUSE_RISE, RATIO / clock.n) if rises else 1.0 - PAUSE_FALL
        clock.pace += (pause - clock.pace) / min(clock.n, PACE_MEMORY)
        clock.longest = max(clock.longest, clock.pace)
        clock.timed_days += days
    clock.time, clock.days = m.time, clock.days + days
    return days


@kernel
def restart_views(m: Views, track: int, value: float) -> None:
    clock, trend = m.clocks[track], m.trends[track]
    clock.n, clock.time = clock.n + 1, m.time
    trend.latest = trend.mean = value
    trend.variance = trend.covariance = 0.0
    for each in range(N_MEANS):
        m.means[track, each] = value if each % N_VIEWS == LEVEL else 0.0
