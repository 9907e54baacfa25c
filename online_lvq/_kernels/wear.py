"""Slow wear, which the records would follow. It is measured from an anchor that stays where it was."""

import math

import numpy as np

from online_lvq._kernels.habituation import FADE, QUIET, WARM_UP, Habits, faded
from online_lvq._kernels.model import LEARNED, SCRATCH
from online_lvq._kernels.records import HIGH, LOW, NONE, YOUTH, signed
from online_lvq._kernels.views import LEVEL, SLOWEST
from online_lvq._native.fields import Table
from online_lvq._native.jit import inlined

SCALE = 2

_WEAR = (
    "origin",  # the slowest mean when the anchor was set
    "left_at",  # when that mean was last on the other side of the origin
    "onset",  # how far from the origin the drift was first reported
    "furthest",
    "furthest_day",
    "day",
)
WEAR = np.dtype(
    [
        *((name, "<i8") for name in ("direction", "above", "n_away")),  # `direction` is 0 unless it drifts
        *((name, "<f8") for name in _WEAR),
    ]
)


class Wear(Habits):
    wears = Table(WEAR, LEARNED, "track")
    anchors = Table("<f8", LEARNED, "track", "side")
    reported = Table(
        "<f8", LEARNED, "track", "side"
    )  # which must be passed by a margin before the next report

    wear_scores = Table(np.float64, SCRATCH, "track")


@inlined
def _is_anchored(m: Wear, track: int) -> bool:
    """Not before it has seen a day's rise and fall."""
    return m.clocks[track].n >= WARM_UP and m.clocks[track].days >= 1.0


@inlined
def _reach(m: Wear, track: int, side: int) -> float:
    return max(m.anchors[track, side], m.reported[track, side])


@inlined
def measure_wear(m: Wear, track: int) -> float:
    """Above 1 if there is something to report. What comes with an alarm is no slow wear."""
    level = m.next_means[track, LEVEL, SCALE]
    side = HIGH if level > _reach(m, track, HIGH) else LOW
    gap = signed(level, side) - _reach(m, track, side)
    if (
        gap <= 0
        or not _is_anchored(m, track)
        or m.findings[track].broken
        or m.standings[track].n_calm < QUIET
    ):
        return 0.0
    span = max(_reach(m, track, HIGH) + _reach(m, track, LOW), m.findings[track].grain)
    youth = 1.0 + 2.0 * YOUTH * math.sqrt(m.lengths[track, SCALE] / m.clocks[track].n)
    return m.sensitivity * gap / (span * youth * m.crowd)


@inlined
def _set_anchor(m: Wear, track: int) -> None:
    wear = m.wears[track]
    wear.direction, wear.origin, wear.n_away, wear.left_at = 0, m.means[track, LEVEL, SLOWEST], 0, m.time
    for side in range(2):
        m.anchors[track, side], m.reported[track, side] = m.records[track, LEVEL, SCALE, side], NONE


@inlined
def learn_wear(m: Wear, track: int, taught: bool) -> None:
    """After `learn_track`."""
    wear, day = m.wears[track], m.clocks[track].days
    level, slowest = m.means[track, LEVEL, SCALE], m.means[track, LEVEL, SLOWEST]
    days, wear.day = day - wear.day, day
    if not _is_anchored(m, track) or day - days < 1.0 or m.clocks[track].n == WARM_UP:
        _set_anchor(m, track)
        return
    if not wear.direction and (slowest > wear.origin) != wear.above:
        wear.above, wear.n_away, wear.left_at = slowest > wear.origin, 0, m.time
    wear.n_away += 1
    for side in range(2):
        past = m.pasts[track, LEVEL, SCALE, side]
        known = max(past.excuse, m.records[track, LEVEL, SCALE, side]) if taught else past.excuse
        m.reported[track, side] = max(faded(m.reported[track, side], past.usual_peak, days), known)

    if m.wear_scores[track] > 1.0 and not taught:
        side = HIGH if level > wear.origin else LOW
        m.reported[track, side] = max(signed(level, side), m.records[track, LEVEL, SCALE, side])
        if wear.direction != 1 - 2 * side:
            wear.direction, wear.onset, wear.furthest = 1 - 2 * side, abs(level - wear.origin), NONE
    if wear.direction and not m.standings[track].broken:
        distance = wear.direction * (slowest - wear.origin)
        if distance > wear.furthest:
            wear.furthest, wear.furthest_day = distance, day
        if max(distance, wear.direction * (level - wear.origin)) < wear.onset / 2:  # it has been mended
            wear.direction = 0
        elif day - wear.furthest_day > FADE:  # it has settled
            _set_anchor(m, track)
