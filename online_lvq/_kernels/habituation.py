"""How a detector's records get used to normal life, and forget it again (docs/how-it-works.md)."""

import math

import numpy as np

from online_lvq._kernels.model import LEARNED, STREAM
from online_lvq._kernels.records import (
    CELLS_PER_SCALE,
    COMMON,
    FADE,
    FIRST_SLOW,
    HIGH,
    JOINT,
    LEVEL_CELLS,
    LOW,
    N_CELLS,
    N_FAST,
    NONE,
    ONE_SCALE,
    Records,
    cell_of,
    limit,
    margin,
    room_to_bound,
    signed,
)
from online_lvq._kernels.views import (
    LEVEL,
    N_MEANS,
    N_SCALES,
    N_VIEWS,
    ROUGHNESS,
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
# An era is a day, or one in ERAS of the readings so far. So many of them make what is usual.
SHORTEST_ERA, ERAS = 16, 8
# An era that covers this share of the slowest mean's range, or less than one usual step, is a standstill.
# The other states are then kept as excuses, which fade SEASON times more slowly.
STANDSTILL, SEASON = 0.25, 100.0
# What stays away for so many days, and for so many times its last gap, was no habit. Its excuse lapses.
LAPSE, OVERDUE_GAPS = 8.0, 3.0
WILD_MEMORY = 1024


class Habits(Records):
    fresh = Table("<f8", LEARNED, "track", "cell")  # quiet peaks, which become ripe and then join the records
    ripe = Table("<f8", LEARNED, "track", "cell")
    era_peaks = Table("<f8", LEARNED, "track", "cell")
    calm_means = Table("<f8", STREAM, "track", "mean")  # as they were before an alarm


@kernel
def _restart(m: Habits, track: int, value: float) -> None:
    restart_views(m, track, value)
    for cell in range(N_CELLS):
        past = m.pasts[track, cell]
        m.records[track, cell] = m.fresh[track, cell] = m.ripe[track, cell] = m.era_peaks[track, cell] = NONE
        past.usual_peak = past.alarm_peak = past.once = past.excuse = NONE
    for cell in range(CELLS_PER_SCALE):  # so that a spike in the next readings is already wild
        m.records[track, cell] = signed(m.means[track, cell // 2], cell % 2)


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
def _note_outliers(m: Habits, track: int, alarmed: int) -> int:
    """Broken cells that are not `alarmed` are excused. Returns the cells whose values are no quiet ones."""
    finding = m.findings[track]
    outliers = alarmed | (finding.wild if m.standings[track].wild_share < COMMON else 0)
    creep = CREEP * wander(m, track) if track != JOINT and finding.loudness < GENTLE else 0.0
    for cell in range(N_CELLS):
        past = m.pasts[track, cell]
        own = 1 << cell
        value = signed(m.next_means[track, cell // 2], cell % 2)
        if outliers & own:
            past.alarm_peak = max(past.alarm_peak, value)
        if finding.broken & ~alarmed & own:
            past.excuse = max(past.excuse, value)
        elif alarmed & LEVEL_CELLS & own and creep:
            reach = limit(m, track, cell)
            length = max(m.lengths[track, cell // CELLS_PER_SCALE], LEAST_DELAY)
            if room_to_bound(m, track, cell, reach) == 0:  # what rests at its bound does not wander
                past.excuse = reach + creep * margin(m, track, cell, reach) / length
    return outliers


@inlined
def _note_peaks(m: Habits, track: int, left_out: int) -> None:
    for each in range(N_MEANS):
        mean = m.next_means[track, each]
        high = 2 * each
        low = 2 * each + 1
        m.fresh[track, high] = max(m.fresh[track, high], NONE if left_out & 1 << high else mean)
        m.fresh[track, low] = max(m.fresh[track, low], NONE if left_out & 1 << low else -mean)


@kernel
def _ripen(m: Habits, track: int) -> None:
    """What stayed inside the margin joins the record, between one and two lengths of its scale later."""
    turn = m.clocks[track].n // LEAST_DELAY
    for scale in range(N_SCALES):
        turns = max(int(m.lengths[track, scale] / LEAST_DELAY), 1)
        if turns == 1 or turn % turns == 0:
            is_full = turn > turns or scale == 0  # until then its mean was one of too few readings
            for cell in range(CELLS_PER_SCALE * scale, CELLS_PER_SCALE * (scale + 1)):
                m.era_peaks[track, cell] = max(m.era_peaks[track, cell], m.ripe[track, cell])
                m.records[track, cell] = max(m.records[track, cell], m.ripe[track, cell])
                m.ripe[track, cell] = m.fresh[track, cell] if is_full else NONE
                m.fresh[track, cell] = NONE


@kernel
def _end_alarm(m: Habits, track: int, is_accepted: bool) -> None:
    """What has come twice is excused, as far as it went both times."""
    standing = m.standings[track]
    day = m.clocks[track].days
    has_alarmed = False
    for cell in range(N_CELLS):
        past = m.pasts[track, cell]
        has_alarmed = has_alarmed or past.alarm_peak > NONE
        past.excuse = max(past.excuse, past.alarm_peak if is_accepted else min(past.alarm_peak, past.once))
        past.once, past.alarm_peak = max(past.once, past.alarm_peak), NONE
    if has_alarmed:
        standing.lapse_day = day + max(LAPSE, OVERDUE_GAPS * (day - standing.alarm_day))
        standing.alarm_day = day


@inlined
def faded(value: float, usual: float, days: float) -> float:
    return value - (value - usual) * days / FADE if value > usual > NONE else value


@kernel
def _end_era(m: Habits, track: int, days: float) -> None:
    """Records and excuses fade towards an era's usual peak, by `days`."""
    standing = m.standings[track]
    high = cell_of(LEVEL, SLOWEST, HIGH)
    low = cell_of(LEVEL, SLOWEST, LOW)
    era_span = m.era_peaks[track, cell_of(LEVEL, 0, HIGH)] + m.era_peaks[track, cell_of(LEVEL, 0, LOW)]
    step = limit(m, track, cell_of(ROUGHNESS, SLOWEST, HIGH))
    stands_still = era_span < max(STANDSTILL * (limit(m, track, high) + limit(m, track, low)), step)
    has_lapsed = 0 < standing.lapse_day < m.clocks[track].days
    if has_lapsed or stands_still:
        standing.lapse_day = 0.0
    for cell in range(N_CELLS):
        past, peak = m.pasts[track, cell], m.era_peaks[track, cell]
        if peak == NONE:
            continue
        if past.usual_peak == NONE:
            past.usual_peak = peak
        past.scatter += (abs(peak - past.usual_peak) - past.scatter) / ERAS
        past.usual_peak += (peak - past.usual_peak) / ERAS
        if stands_still:
            past.excuse = faded(limit(m, track, cell), past.usual_peak, days / SEASON)
        else:
            past.excuse = NONE if has_lapsed else faded(past.excuse, past.usual_peak, days)
        m.records[track, cell] = max(faded(m.records[track, cell], past.usual_peak, days), peak)
        m.era_peaks[track, cell] = NONE


@inlined
def vouch(m: Habits, track: int, cells: int, first: int) -> None:
    """From the `first` scale on, the means beside these cells may catch up with a change without an alarm."""
    standing, sides = m.standings[track], 0
    for scale in range(N_SCALES):
        sides |= cells >> CELLS_PER_SCALE * scale & ONE_SCALE
    for scale in range(first, N_SCALES):
        standing.vouched |= sides << CELLS_PER_SCALE * scale
    standing.n_vouched = math.ceil(2 * m.lengths[track, SLOWEST])


@kernel
def _shield_slow_means(m: Habits, track: int, was_alarmed: int, alarmed: int) -> None:
    """An alarm leaves no trace in the means that are slower than it, which would ring for long after."""
    for each in range(N_VIEWS * N_FAST, N_MEANS):
        faster = (1 << CELLS_PER_SCALE * (each // N_VIEWS)) - 1
        if alarmed & faster and not was_alarmed & faster:
            m.calm_means[track, each] = m.means[track, each]
        elif was_alarmed & faster and not alarmed & faster:
            m.next_means[track, each] = m.calm_means[track, each]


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
    finding = m.findings[track]
    standing = m.standings[track]
    clock = m.clocks[track]
    days = advance_clock(m, track)
    is_judged = not taught and clock.n > WARM_UP
    alarmed = finding.broken & ~standing.vouched if is_judged else 0
    is_normal = not (alarmed or (is_judged and finding.loudness > 1.0))
    if loses_patience(m, track, not is_normal, days):
        _end_alarm(m, track, True)
        taught, is_normal, alarmed = True, True, 0
    if finding.broken or finding.wild:
        _note_peaks(m, track, _note_outliers(m, track, alarmed))
    else:
        _note_peaks(m, track, 0)  # the constant spares it a test for each cell
    if taught and finding.broken and clock.n > WARM_UP:
        vouch(m, track, finding.broken, FIRST_SLOW)
    if finding.wild & ~alarmed and standing.wild_share >= COMMON:  # the means have only seen it clipped
        vouch(m, track, finding.wild & ~alarmed, 1)
    standing.n_vouched = max(standing.n_vouched - 1, 0)
    standing.vouched = standing.vouched if standing.n_vouched else 0
    if alarmed != standing.broken and not taught:
        _shield_slow_means(m, track, standing.broken, alarmed)
    for each in range(N_MEANS):
        m.means[track, each] = m.next_means[track, each]
    standing.broken = alarmed

    is_wild = finding.wild & LEVEL_CELLS != 0
    standing.wild_share += (is_wild - standing.wild_share) / min(max(clock.n, WARM_UP), WILD_MEMORY)
    is_calm = not (alarmed or finding.wild)
    if is_calm and standing.n_calm:
        learn_habits(m, track, value)
    m.trends[track].latest = value
    standing.n_calm = standing.n_calm + 1 if is_calm else 0
    if standing.n_calm == QUIET:
        _end_alarm(m, track, False)
    if clock.n % LEAST_DELAY == 0:
        _ripen(m, track)
    standing.era_length += 1
    days = clock.days - standing.era_start
    if days >= 1.0 or standing.era_length >= max(clock.n // ERAS, SHORTEST_ERA):
        _end_era(m, track, 0.0 if alarmed else days)
        standing.era_length, standing.era_start = 0, clock.days
    return is_normal
