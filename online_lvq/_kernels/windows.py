"""A ring of the latest readings, and the features of the window that it holds.

Each channel has the features in `STATISTICS`, then its bands, then its correlation with each earlier channel.
So a new channel only adds features at the end.
"""

import math

import numpy as np

from online_lvq._kernels.gaps import dot, total
from online_lvq._kernels.model import LEARNED, SCRATCH, SETTING, STREAM, Sample
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import inlined, kernel

STATISTICS = ("level", "spread", "lowest", "highest", "slope")
LEVEL, SPREAD, LOWEST, HIGHEST, SLOPE, FIRST_BAND = range(6)
MOST_CORRELATED = 8  # channels; any further ones have no correlations
GAP = 1e300  # a missing reading
LOUDEST = 1e140  # readings are clipped here, so that sums of their squares are finite
FLOOR = 1e-3  # no amplitude counts as less than this share of the channel's usual spread
SPREAD_MEMORY = 200  # windows
DECIBELS = 10.0 / math.log(10.0)  # for each unit of the natural logarithm of a power


class Windows(Sample):
    """Its `n_features` counts channels."""

    window = Number(int, SETTING)
    hop = Number(int, SETTING)
    max_pause = Number(float, SETTING)
    taper = Table(np.float64, SETTING, "reading")
    ramp = Table(np.float64, SETTING, "reading")  # its dot product with a window is the slope
    band_edges = Table(np.int64, SETTING, "edge")  # in bins of the spectrum

    n_readings = Number(int, STREAM)
    n_unbroken = Number(int, STREAM)  # since the last break in the signal
    head = Number(int, STREAM)  # the place of the oldest reading, and of the next
    countdown = Number(int, STREAM)  # readings until a window is complete
    readings = Table("<f8", STREAM, "feature", "reading")
    # A time is a whole number and a fraction, which holds both nanosecond counts and floats exactly.
    wholes = Table("<i8", STREAM, "reading")
    fractions = Table("<f8", STREAM, "reading")
    usual_log_power = Table("<f8", LEARNED, "feature")
    n_lively = Table("<i8", LEARNED, "feature")  # windows in which the channel varied

    n_described = Number(int, SCRATCH)  # rows of the tables below that are filled
    centred = Table(np.float64, SCRATCH, "feature", "reading")
    powers = Table(np.float64, SCRATCH, "feature")
    tapered = Table(np.float64, SCRATCH, "batch", "feature", "reading")
    spectra = Table(np.float64, SCRATCH, "batch", "feature", "bin")  # real and imaginary parts in turn
    floors = Table(np.float64, SCRATCH, "batch", "feature")
    described = Table(np.float64, SCRATCH, "batch", "column")
    end_wholes = Table(np.int64, SCRATCH, "batch", "end")
    end_fractions = Table(np.float64, SCRATCH, "batch", "end")


@inlined
def _newest(m: Windows) -> int:
    return (m.head if m.head else m.window) - 1


@inlined
def time_since_last(m: Windows, whole: int, fraction: float) -> float:
    """0 after a break."""
    if m.n_unbroken == 0:
        return 0.0
    last = m.wholes[_newest(m)]
    wholes = float(whole - last) if (whole < 0) == (last < 0) else float(whole) - float(last)
    return wholes + (fraction - m.fractions[_newest(m)])


@inlined
def push(m: Windows, whole: int, fraction: float, timed: bool) -> bool:
    """Add `m.incoming` to the ring, and say whether that completes a window."""
    if timed and time_since_last(m, whole, fraction) > m.max_pause:
        m.n_unbroken = 0
    if m.n_unbroken == 0:
        m.countdown = m.window
    head, incoming, readings = m.head, m.incoming, m.readings
    for j in range(m.n_features):
        readings[j, head] = min(max(incoming[j], -LOUDEST), LOUDEST) if abs(incoming[j]) < np.inf else GAP
    m.wholes[head], m.fractions[head] = whole, fraction
    m.head = head + 1 if head + 1 < m.window else 0
    m.n_readings += 1
    m.n_unbroken += 1
    m.countdown -= 1
    if m.countdown > 0:
        return False
    m.countdown = m.hop
    return True


@kernel
def _bridge_gaps(values: np.ndarray, n: int) -> int:
    """A gap gets a straight line between its neighbours, or at either end the nearest reading."""
    last, n_present = -1, 0
    for i in range(n):
        if values[i] != GAP:
            for g in range(last + 1, i):
                share = (i - g) / (i - last) if last >= 0 else 0.0
                values[g] = values[i] + share * (values[max(last, 0)] - values[i]) if share else values[i]
            last, n_present = i, n_present + 1
    for g in range(last + 1, n):
        values[g] = values[max(last, 0)]
    return n_present


@kernel
def _describe_channel(m: Windows, j: int, first: int) -> None:
    n = m.window
    values = m.centred[j]
    ring = m.readings[j]
    row = m.described[m.n_described]
    older, head = n - m.head, m.head
    for i in range(older):
        values[i] = ring[np.uint64(head + i)]
    for i in range(head):
        values[np.uint64(older + i)] = ring[i]
    usable = total(values, n) < GAP / 2 or 2 * _bridge_gaps(values, n) >= n
    lowest, highest = _extremes(values, n)
    level = total(values, n) / n if lowest < highest else lowest
    tapered, taper = m.tapered[m.n_described, j], m.taper
    for i in range(n):
        values[i] = (values[i] - level) * usable
        tapered[i] = values[i] * taper[i]
    power = m.powers[j] = dot(values, values, n) / n
    if power > 0.0:
        m.n_lively[j] += 1
        m.usual_log_power[j] += (math.log(power) - m.usual_log_power[j]) / min(m.n_lively[j], SPREAD_MEMORY)
    # A channel that has never varied gives no floor, and so no spread and no bands.
    floor = FLOOR * FLOOR * math.exp(m.usual_log_power[j]) if usable and m.n_lively[j] else np.nan
    m.floors[m.n_described, j] = floor
    row[first + LEVEL] = level
    row[first + LOWEST] = lowest
    row[first + HIGHEST] = highest
    row[first + SPREAD], row[first + SLOPE] = DECIBELS * math.log(power + floor), dot(values, m.ramp, n)
    for statistic in range(0 if usable else FIRST_BAND):
        row[first + statistic] = np.nan


@kernel
def _extremes(values: np.ndarray, n: int) -> tuple[float, float]:
    """Two at a time, since each comparison has to wait for the one before."""
    lowest = highest = values[n - 1]
    for pair in range(n // 2):
        one, other = values[2 * pair], values[2 * pair + 1]
        lowest = min(lowest, min(one, other))
        highest = max(highest, max(one, other))
    return lowest, highest


@inlined
def _n_partners(j: int) -> int:
    return j if j < MOST_CORRELATED else 0


@kernel
def describe(m: Windows) -> None:
    """Add a row for the window in the ring. Its bands follow once `tapered` has been transformed."""
    i, column = m.n_described, 0
    for j in range(m.n_features):
        _describe_channel(m, j, column)
        column += FIRST_BAND + len(m.band_edges) - 1
        for other in range(_n_partners(j)):
            size = math.sqrt(m.powers[j]) * math.sqrt(m.powers[other]) * m.window
            m.described[i, column] = dot(m.centred[j], m.centred[other], m.window) / size if size else np.nan
            column += 1
    m.end_wholes[i, 0] = m.wholes[m.head]
    m.end_fractions[i, 0] = m.fractions[m.head]
    m.end_wholes[i, 1], m.end_fractions[i, 1] = m.wholes[_newest(m)], m.fractions[_newest(m)]
    m.n_described += 1


@kernel
def add_bands(m: Windows) -> None:
    edges = m.band_edges
    for i in range(m.n_described):
        column = 0
        for j in range(m.n_features):
            column += FIRST_BAND
            spectrum = m.spectra[i, j]
            for band in range(len(edges) - 1):
                power = 0.0
                for part in range(2 * edges[band], 2 * edges[band + 1]):
                    power += spectrum[part] * spectrum[part]
                m.described[i, column] = DECIBELS * math.log(power + m.floors[i, j])
                column += 1
            column += _n_partners(j)
