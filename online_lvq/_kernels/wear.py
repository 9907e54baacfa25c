"""Slow wear, which the records would follow. It is measured from an anchor that stays where it was."""

import math

import numpy as np

from online_lvq._kernels.habituation import LEAST_DELAY, QUIET, WARM_UP, Habits, faded, vouch
from online_lvq._kernels.model import LEARNED, SCRATCH
from online_lvq._kernels.records import FADE, FIRST_SLOW, HIGH, LOW, NONE, YOUTH, cell_of, signed
from online_lvq._kernels.views import LEVEL, SLOWEST, place
from online_lvq._native.fields import Table
from online_lvq._native.jit import inlined

SCALE = 2
NEAR = 0.5  # of the anchor's span
EVERY_CELL = -1

WEAR = np.dtype(
    [
        ("is_anchored", "<i8"),
        ("origin", "<f8"),  # the slowest mean when the anchor was set
        ("n_left", "<i8"),  # the count and the time at which that mean was last near the origin
        ("left_at", "<f8"),
        ("direction", "<i8"),  # 0 unless it drifts
        ("onset", "<f8"),  # how far from the origin the drift was first reported
        ("furthest", "<f8"),
        ("furthest_day", "<f8"),
        ("day", "<f8"),
    ]
)


class Wear(Habits):
    wears = Table(WEAR, LEARNED, "track")
    anchors = Table("<f8", LEARNED, "track", "side")
    reported = Table("<f8", LEARNED, "track", "side")  # the next report must pass this by a margin

    wear_scores = Table(np.float64, SCRATCH, "track")


@inlined
def _reach(m: Wear, track: int, side: int) -> float:
    return max(m.anchors[track, side], m.reported[track, side])


@inlined
def measure_wear(m: Wear, track: int) -> float:
    """Above 1 if there is something to report. What comes suddenly, or with an alarm, is no slow wear."""
    level = m.next_means[track, place(LEVEL, SCALE)]
    side = HIGH if level > _reach(m, track, HIGH) else LOW
    gap = signed(level, side) - _reach(m, track, side)
    wear, n = m.wears[track], m.clocks[track].n
    if gap <= 0 or not wear.is_anchored or n - wear.n_left < m.lengths[track, SCALE + 1]:
        return 0.0
    if m.findings[track].broken or m.standings[track].n_calm < QUIET:
        return 0.0
    span = max(_reach(m, track, HIGH) + _reach(m, track, LOW), m.findings[track].grain)
    youth = 1.0 + 2.0 * YOUTH * math.sqrt(m.lengths[track, SCALE] / n)
    return m.sensitivity * gap / (span * youth * m.crowd)


@inlined
def _set_anchor(m: Wear, track: int) -> None:
    wear = m.wears[track]
    wear.direction, wear.origin = 0, m.means[track, place(LEVEL, SLOWEST)]
    wear.n_left, wear.left_at = m.clocks[track].n, m.time
    for side in range(2):
        m.anchors[track, side] = m.records[track, cell_of(LEVEL, SCALE, side)]
        m.reported[track, side] = NONE


@inlined
def learn_wear(m: Wear, track: int, taught: bool) -> None:
    """After `learn_track`. Wear is slow, so most readings are passed over."""
    if m.clocks[track].n % LEAST_DELAY and m.wear_scores[track] <= 1.0:
        return
    wear, day = m.wears[track], m.clocks[track].days
    level = m.means[track, place(LEVEL, SCALE)]
    slowest = m.means[track, place(LEVEL, SLOWEST)]
    days, wear.day = day - wear.day, day
    if not wear.is_anchored:  # not before it has seen a day's rise and fall
        has_record = m.records[track, cell_of(LEVEL, SCALE, HIGH)] > NONE
        wear.is_anchored = day >= 1.0 and m.clocks[track].n >= WARM_UP and has_record
        _set_anchor(m, track)
        return
    is_near = abs(slowest - wear.origin) <= NEAR * (m.anchors[track, HIGH] + m.anchors[track, LOW])
    if is_near and not wear.direction:
        wear.n_left, wear.left_at = m.clocks[track].n, m.time
    for side in range(2):
        past = m.pasts[track, cell_of(LEVEL, SCALE, side)]
        known = max(past.excuse, m.records[track, cell_of(LEVEL, SCALE, side)]) if taught else past.excuse
        m.reported[track, side] = max(faded(m.reported[track, side], past.usual_peak, days), known)

    if m.wear_scores[track] > 1.0 and not taught:
        side = HIGH if level > wear.origin else LOW
        m.reported[track, side] = max(signed(level, side), m.records[track, cell_of(LEVEL, SCALE, side)])
        if wear.direction != 1 - 2 * side:
            wear.direction = 1 - 2 * side
            wear.onset = abs(level - wear.origin)
            wear.furthest = NONE
    if wear.direction and not m.standings[track].broken:
        vouch(m, track, EVERY_CELL, FIRST_SLOW)  # its slow means would only say the same again
        distance = wear.direction * (slowest - wear.origin)
        if distance > wear.furthest:
            wear.furthest, wear.furthest_day = distance, day
        if max(distance, wear.direction * (level - wear.origin)) < wear.onset / 2:  # it has been mended
            wear.direction = 0
        elif day - wear.furthest_day > FADE:  # it has settled
            _set_anchor(m, track)
