"""How a detector's records get used to normal life, and forget it again (docs/anomalies.md)."""

import math

import numpy as np

from online_lvq._kernels.model import STREAM
from online_lvq._kernels.records import (
    BYTE,
    COMMON,
    HIGH,
    JOINT,
    LOW,
    N_FAST,
    NONE,
    Records,
    bit,
    limit,
    margin,
    n_views,
    signed,
)
from online_lvq._kernels.views import (
    LEVEL,
    N_SCALES,
    N_VIEWS,
    SLOWEST,
    advance_clock,
    learn_habits,
    restart_views,
    wander,
)
from online_lvq._native.fields import Table
from online_lvq._native.jit import inlined, kernel

WARM_UP = 100  # readings, which are taken as normal
OPENING = 6  # readings, among which a track starts again at each smaller step, in case the first was a spike
QUIET = 8  # readings, after which an alarm is over
LEAST_DELAY = 4  # readings, by which a quiet value waits to join its record, or a ramp would never alarm
CREEP, GENTLE = 0.5, 2.0  # margins for each length by which a wandering level yields, up to this loudness
MOST_PATIENCE = 30.0  # days. An alarm is normal after one day for each margin of its loudness.
RECOVERY = 4.0  # quiet time undoes so many times as much time in alarm
FADE = 32.0  # days
SHORTEST_ERA, ERAS = (
    16,
    8,
)  # an era is a day, or one in ERAS of the readings so far. So many make what is usual.
WILD_MEMORY = 1024
FIRST_SLOW = 3  # the first scale that a few dozen readings do not fill


class Habits(Records):
    calm_means = Table("<f8", STREAM, "track", "view", "scale")  # as they were before an alarm


@kernel
def _restart(m: Habits, track: int, value: float) -> None:
    restart_views(m, track, value)
    for view in range(N_VIEWS):
        for scale in range(N_SCALES):
            for side in range(2):
                cell = track, view, scale, side
                past = m.pasts[cell]
                m.records[cell] = m.fresh[cell] = NONE
                past.ripe = past.era_peak = past.usual_peak = past.excuse = NONE
                past.alarm_peak = past.once = NONE


@inlined
def _opens(m: Habits, track: int, value: float) -> bool:
    standing, n = m.standings[track], m.clocks[track].n
    step = abs(value - m.trends[track].latest) if n else np.inf
    if n >= OPENING or (n and step >= standing.least_step):
        return False
    standing.least_step = step
    _restart(m, track, value)
    return True


@kernel
def _note_outliers(m: Habits, track: int, excused: int) -> None:
    """Like `_note_quiet`, where some cells are broken or wild. Those that are `excused` are so for good."""
    finding, is_rare = m.findings[track], m.standings[track].wild_share < COMMON
    creep = CREEP * wander(m, track) if track != JOINT and finding.loudness < GENTLE else 0.0
    for view in range(n_views(track)):
        for scale in range(N_SCALES):
            for side in range(2):
                cell, own = (track, view, scale, side), bit(view, scale, side)
                past, value = m.pasts[cell], signed(m.next_means[track, view, scale], side)
                is_alarm, is_glitch = (
                    finding.broken & ~excused & own != 0,
                    finding.wild & own != 0 and is_rare,
                )
                if is_alarm or is_glitch:
                    past.alarm_peak = max(past.alarm_peak, value)
                elif m.clocks[track].n >= m.lengths[track, scale]:
                    m.fresh[cell] = max(m.fresh[cell], value)
                if excused & own:
                    past.excuse = max(past.excuse, value)
                elif is_alarm and view == LEVEL and creep:
                    reach = limit(m, cell)
                    past.excuse = reach + creep * margin(m, cell, reach) / max(
                        m.lengths[track, scale], LEAST_DELAY
                    )


@inlined
def _note_quiet(m: Habits, track: int) -> None:
    for scale in range(N_SCALES):
        if m.clocks[track].n >= m.lengths[track, scale]:
            for view in range(n_views(track)):
                mean = m.next_means[track, view, scale]
                m.fresh[track, view, scale, HIGH] = max(m.fresh[track, view, scale, HIGH], mean)
                m.fresh[track, view, scale, LOW] = max(m.fresh[track, view, scale, LOW], -mean)


@kernel
def _ripen(m: Habits, track: int) -> None:
    """What stayed inside the margin joins the record, between one and two lengths of its scale later."""
    turn = m.clocks[track].n // LEAST_DELAY
    for scale in range(N_SCALES):
        if turn % max(int(m.lengths[track, scale] / LEAST_DELAY), 1) == 0:
            for view in range(n_views(track)):
                for side in range(2):
                    cell = track, view, scale, side
                    past = m.pasts[cell]
                    past.era_peak, m.records[cell] = (
                        max(past.era_peak, past.ripe),
                        max(m.records[cell], past.ripe),
                    )
                    past.ripe, m.fresh[cell] = m.fresh[cell], NONE


@kernel
def _end_alarm(m: Habits, track: int, is_accepted: bool) -> None:
    """What has come twice is excused, as far as it went both times."""
    for view in range(n_views(track)):
        for scale in range(N_SCALES):
            for side in range(2):
                past = m.pasts[track, view, scale, side]
                past.excuse = max(
                    past.excuse, past.alarm_peak if is_accepted else min(past.alarm_peak, past.once)
                )
                past.once, past.alarm_peak = max(past.once, past.alarm_peak), NONE


@inlined
def faded(value: float, usual: float, days: float) -> float:
    return value - (value - usual) * days / FADE if value > usual > NONE else value


@kernel
def _end_era(m: Habits, track: int, days: float) -> None:
    """Records and excuses fade towards an era's usual peak, by `days`."""
    for view in range(n_views(track)):
        for scale in range(N_SCALES):
            for side in range(2):
                cell = track, view, scale, side
                past = m.pasts[cell]
                if past.era_peak == NONE:
                    continue
                if past.usual_peak == NONE:
                    past.usual_peak = past.era_peak
                past.scatter += (abs(past.era_peak - past.usual_peak) - past.scatter) / ERAS
                past.usual_peak += (past.era_peak - past.usual_peak) / ERAS
                m.records[cell] = max(faded(m.records[cell], past.usual_peak, days), past.era_peak)
                past.excuse, past.era_peak = faded(past.excuse, past.usual_peak, days), NONE


@inlined
def _vouch(m: Habits, track: int, cells: int) -> None:
    """The slow means of these views have yet to catch up with a new normal, which must not alarm again."""
    standing, sides = m.standings[track], 0
    for scale in range(N_SCALES):
        sides |= (cells >> (BYTE * scale)) & 0xFF
    for scale in range(FIRST_SLOW, N_SCALES):
        standing.vouched |= sides << (BYTE * scale)
    standing.n_vouched = math.ceil(2 * m.lengths[track, SLOWEST])


@inlined
def _move_means(m: Habits, track: int, broken: int) -> None:
    """An alarm leaves no trace in the means that are slower than it, which would ring for long after."""
    for scale in range(N_FAST, N_SCALES if broken or m.standings[track].broken else 0):
        faster = (1 << (BYTE * scale)) - 1
        was_broken, is_broken = m.standings[track].broken & faster != 0, broken & faster != 0
        for view in range(n_views(track) if was_broken != is_broken else 0):
            if is_broken:
                m.calm_means[track, view, scale] = m.means[track, view, scale]
            else:
                m.next_means[track, view, scale] = m.calm_means[track, view, scale]
    for view in range(N_VIEWS):
        for scale in range(N_SCALES):
            m.means[track, view, scale] = m.next_means[track, view, scale]


@inlined
def loses_patience(m: Habits, track: int, is_alarm: bool, days: float) -> bool:
    standing = m.standings[track]
    if is_alarm:
        standing.endured += days / min(max(m.findings[track].loudness, 1.0), MOST_PATIENCE)
    else:
        standing.endured = max(standing.endured - RECOVERY * days, 0.0)
    if standing.endured <= 1.0:
        return False
    standing.endured = 0.0
    return True


@kernel
def learn_track(m: Habits, track: int, value: float, taught: bool) -> bool:
    """Move past the value that was just judged. Returns whether it is taken as normal."""
    if _opens(m, track, value):
        return True
    finding, standing, clock = m.findings[track], m.standings[track], m.clocks[track]
    days = advance_clock(m, track)
    is_young = clock.n <= WARM_UP
    is_alarm = not (taught or is_young) and finding.broken & ~standing.vouched != 0
    is_odd = not (taught or is_young) and finding.loudness > 1.0
    if loses_patience(m, track, is_alarm or is_odd, days):
        _end_alarm(m, track, True)
        taught, is_alarm, is_odd = True, False, False
    broken = finding.broken if is_alarm else 0
    if finding.broken or finding.wild:
        _note_outliers(m, track, finding.broken & ~broken)
    else:
        _note_quiet(m, track)
    if taught and finding.broken and not is_young:
        _vouch(m, track, finding.broken)
    standing.n_vouched = max(standing.n_vouched - 1, 0)
    standing.vouched = standing.vouched if standing.n_vouched else 0
    if taught:  # or the slow means would be put back to the old normal
        standing.broken = 0
    _move_means(m, track, broken)
    standing.broken = broken

    is_wild = finding.wild & (bit(LEVEL, 0, HIGH) | bit(LEVEL, 0, LOW)) != 0
    standing.wild_share += (is_wild - standing.wild_share) / min(max(clock.n, WARM_UP), WILD_MEMORY)
    is_calm = not (broken or finding.wild)
    if is_calm and standing.n_calm:
        learn_habits(m, track, value)
    m.trends[track].latest, standing.n_calm = value, standing.n_calm + 1 if is_calm else 0
    if standing.n_calm == QUIET:
        _end_alarm(m, track, False)
    if clock.n % LEAST_DELAY == 0:
        _ripen(m, track)
    standing.era_length += 1
    days = clock.days - standing.era_start
    if days >= 1.0 or standing.era_length >= max(clock.n // ERAS, SHORTEST_ERA):
        _end_era(m, track, 0.0 if broken else days)
        standing.era_length, standing.era_start = 0, clock.days
    return not (is_alarm or is_odd)
