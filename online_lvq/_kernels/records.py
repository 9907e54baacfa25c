"""An alarm is a record broken by a margin (docs/how-it-works.md).

Each view of a track, at each scale, remembers its highest and its lowest quiet value. Lows are kept negated,
so that one rule serves both sides. A *cell* is one side of one mean, and a set of cells is a number with a
bit for each.
"""

import math

import numpy as np

from online_lvq._kernels.model import LEARNED, SCRATCH, SETTING, STREAM
from online_lvq._kernels.views import (
    COUNTED_DAY,
    DAILY,
    DAY,
    LEVEL,
    N_MEANS,
    N_SCALES,
    N_VIEWS,
    ROUGHNESS,
    SHORTEST_DAY,
    SLOWEST,
    SWING,
    Views,
    place,
    take_views,
    wander,
)
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import inlined, kernel

HIGH, LOW = range(2)
JOINT, JOINT_SCALES = 0, 3  # the track of the distance from the prototypes, which soon learn anything slower
NONE = -np.inf

# A margin is a share of the record's span: MARGIN, and YOUTH over the root of the means that it has seen.
MARGIN, YOUTH = 0.1, 1.8
CROWD = 0.6  # it widens by this for each e-fold of channels, since some come near their limits by chance
LONE = 2.0  # and by this for single readings, whose tails are the longest
FIRST_DAYS, HALF_DAY = 2.0, 0.5  # and by this at first, for a channel that wanders and has seen no whole day
SCATTER = 0.35  # to it is added this much of the scatter of past peaks
NOISE = 3.0  # usual steps, over the root of its length: the least span of a slow mean of the level
# A mean cannot pass a bound that single values reach every day, as power does when a motor is off. So its
# margin is at most ROOM of the way there, and at least NARROWEST of its span.
ROOM, NARROWEST, AT_BOUND = 0.7, 0.04, 0.02
READY = 8  # lengths of its scale, after which a cell is judged
DAILY_READY = 2.0  # days
SWING_FLOOR = 0.5  # of the level's span
# A value this many spans beyond its record is wild. It may be excused, but it widens no record and no mean,
# unless this share of the latest readings are wild.
WILD, COMMON = 20.0, 0.1
DIED_AWAY = 0.01  # of an alarm's peak. A mean only ever nears a record that a constant has set.
STILL_BROKEN = 1.001  # the least score of a record that was broken, until the value is back inside it

N_CELLS, CELLS_PER_SCALE = 2 * N_MEANS, 2 * N_VIEWS
LEVEL_CELLS, ONE_SCALE = 0x03_03_03_03_03, 0xFF
FADE = 32.0  # days, for which it remembers
N_FAST = 2  # scales, whose score is an alarm's loudness
FIRST_SLOW = 3  # the first scale that a few dozen readings do not fill

_PAST = ("usual_peak", "scatter", "alarm_peak", "once", "excuse")
PAST = np.dtype([(name, "<f8") for name in _PAST])
STANDING = np.dtype(
    [
        *((name, "<i8") for name in ("broken", "n_calm", "vouched", "n_vouched", "era_length")),
        *(
            (name, "<f8")
            for name in ("wild_share", "endured", "era_start", "least_step", "alarm_day", "lapse_day")
        ),
    ]
)
FINDING = np.dtype(
    [
        *((name, "<i8") for name in ("beyond", "broken", "wild", "stretched")),
        *((name, "<f8") for name in ("score", "loudness", "grain", "longest_run")),
        # The cell that explains it: the first that is broken, or else the nearest to that.
        ("cause", "<i8"),
        *((name, "<f8") for name in ("seen", "level", "lowest", "highest")),
    ]
)
BREACH = np.dtype([(name, "<f8") for name in ("value", "limit", "margin")])


class Records(Views):
    sensitivity = Number(float, SETTING)
    records = Table("<f8", LEARNED, "track", "cell")
    pasts = Table(PAST, LEARNED, "track", "cell")
    standings = Table(STANDING, STREAM, "track")

    crowd = Number(float, SCRATCH)
    findings = Table(FINDING, SCRATCH, "track")
    breaches = Table(BREACH, SCRATCH, "track", "cell")  # of the cells that are `beyond` their limits


@inlined
def cell_of(view: int, scale: int, side: int) -> int:
    return 2 * place(view, scale) + side


@inlined
def signed(value: float, side: int) -> float:
    return -value if side == LOW else value


@inlined
def limit(m: Records, track: int, cell: int) -> float:
    return max(m.records[track, cell], m.pasts[track, cell].excuse)


@inlined
def _span(m: Records, track: int, cell: int, reach: float) -> float:
    """From `reach` to the other side's record. An excuse on one side must not dull the other."""
    view = cell // 2 % N_VIEWS
    scale = cell // CELLS_PER_SCALE
    floor = m.findings[track].grain
    if view == ROUGHNESS:
        floor /= math.sqrt(m.lengths[track, scale])
    else:  # a mean over many runs of one value is finer than a step, as the duty of a switch is
        floor *= min(m.findings[track].longest_run / m.lengths[track, scale], 1.0)
    if view == LEVEL and scale >= FIRST_SLOW:  # a young record may be far narrower than its noise allows
        step = m.means[track, place(ROUGHNESS, SLOWEST)]
        floor = max(floor, NOISE * step / math.sqrt(m.lengths[track, scale]))
    if view in (DAILY, SWING):  # these views speak only of what is large beside the level's own range
        level = m.records[track, cell_of(LEVEL, scale, HIGH)] + m.records[track, cell_of(LEVEL, scale, LOW)]
        floor = max(floor, SWING_FLOOR * level if view == SWING else level)
    return max(reach + m.records[track, cell ^ 1], floor)


@inlined
def _wild_bound(m: Records, track: int, cell: int) -> float:
    return m.records[track, cell] + WILD * _span(m, track, cell, m.records[track, cell])


@kernel
def room_to_bound(m: Records, track: int, cell: int, reach: float) -> float:
    """For a mean of the level. It is 0 if there is no bound."""
    if cell < CELLS_PER_SCALE or track == JOINT or not LEVEL_CELLS >> cell & 1:
        return 0.0
    single, span = cell_of(LEVEL, 0, cell % 2), _span(m, track, cell, reach)
    bound = m.records[track, single]
    is_bound = m.pasts[track, single].usual_peak > bound - AT_BOUND * span
    return max(bound - reach, 0.0) if is_bound else 0.0


@kernel
def margin(m: Records, track: int, cell: int, reach: float) -> float:
    clock, scale = m.clocks[track], cell // CELLS_PER_SCALE
    day = max(DAY / clock.pace, SHORTEST_DAY) if clock.pace else COUNTED_DAY
    share = MARGIN + YOUTH * math.sqrt(m.lengths[track, scale] / min(clock.n + 1.0, FADE * day))
    if scale == 0:
        share *= LONE
    if track != JOINT:
        share *= m.crowd
    if track != JOINT and clock.pace:
        share *= 1.0 + FIRST_DAYS * wander(m, track) / (1.0 + clock.days / HALF_DAY)
    span = _span(m, track, cell, reach)
    wide = share * span + SCATTER * m.pasts[track, cell].scatter
    room = room_to_bound(m, track, cell, reach)
    if room > NARROWEST * span:
        wide = min(wide, max(ROOM * room, NARROWEST * span))
    return wide / m.sensitivity


@inlined
def _is_judged(m: Records, track: int, view: int, scale: int, side: int) -> bool:
    clock = m.clocks[track]
    if track == JOINT and (view != LEVEL or side == LOW or scale >= JOINT_SCALES):
        return False
    if (view == SWING and side == HIGH) or (view == DAILY and clock.timed_days < DAILY_READY):
        return False
    return clock.n + 1 >= READY * m.lengths[track, scale]


@kernel
def _judge_cell(m: Records, track: int, view: int, scale: int, side: int, value: float) -> float:
    """For a signed value beyond its record. Returns what it is to be taken as."""
    finding = m.findings[track]
    standing = m.standings[track]
    cell = cell_of(view, scale, side)
    own = 1 << cell
    record = m.records[track, cell]
    reach = limit(m, track, cell)
    if scale == 0 and value > _wild_bound(m, track, cell):
        finding.wild |= own
    if scale == 0 and view == LEVEL and value > record + margin(m, track, cell, record):
        finding.stretched = True
    if value <= reach or not _is_judged(m, track, view, scale, side):
        return value
    breach = m.breaches[track, cell]
    breach.value, breach.limit, breach.margin = value, reach, margin(m, track, cell, reach)
    excess = (value - reach) / breach.margin
    if standing.broken & own:
        # A slow mean would stay out for long after its cause has gone. The next faster one shows that, and
        # a swing that had stopped is back with its first few readings.
        faster = min(scale - 1, N_FAST - 1) if view == SWING else scale - 1
        back = reach + DIED_AWAY * max(m.pasts[track, cell].alarm_peak - reach, 0.0)
        if scale and signed(m.next_means[track, place(view, faster)], side) < back:
            return reach
        excess = max(excess, STILL_BROKEN)
    if excess > 1.0:
        finding.broken |= own
    if standing.vouched & own:
        return value
    finding.beyond |= own
    if finding.score <= 1.0 and excess > finding.score:
        finding.cause, finding.seen = cell, signed(value, side)
        finding.level = finding.seen if view == LEVEL else m.next_means[track, place(LEVEL, scale)]
        other = signed(m.records[track, cell ^ 1], 1 - side)
        finding.lowest, finding.highest = (other, reach) if side == HIGH else (-reach, other)
    finding.score = max(finding.score, excess)
    if scale < N_FAST:
        finding.loudness = max(finding.loudness, excess)
    return value


@inlined
def _judge_mean(m: Records, track: int, view: int, scale: int) -> None:
    own = place(view, scale)
    for side in range(2):
        value = signed(m.next_means[track, own], side)
        if value > m.records[track, 2 * own + side] > NONE:
            m.next_means[track, own] = signed(_judge_cell(m, track, view, scale, side, value), side)


@inlined
def _breaks_a_record(m: Records, track: int, first: int, last: int) -> bool:
    """Among these means. Most readings do not, and this loop takes vector instructions."""
    n_over = 0
    for each in range(first, last):
        mean = m.next_means[track, each]
        n_over += (mean > m.records[track, 2 * each]) | (-mean > m.records[track, 2 * each + 1])
    return n_over > 0


@inlined
def _moves_about(m: Records, track: int, value: float) -> bool:
    """From one wild value to another, as a machine does that has been switched on, and no glitch."""
    side = HIGH if m.findings[track].wild & 1 << HIGH else LOW
    latest = m.trends[track].latest
    return value != latest and signed(latest, side) > _wild_bound(m, track, cell_of(LEVEL, 0, side))


@inlined
def clear_finding(m: Records, track: int) -> None:
    finding = m.findings[track]
    finding.beyond = finding.broken = finding.wild = finding.stretched = 0
    finding.score = finding.loudness = 0.0


@kernel
def judge(m: Records, track: int, value: float, grain: float, longest_run: float) -> None:
    """Fill the track's finding and its `next_means`. `grain` is the least span of its single values."""
    finding = m.findings[track]
    finding.grain, finding.longest_run = grain, longest_run
    if not m.clocks[track].n:
        return
    take_views(m, track, value)
    for view in range(N_VIEWS):
        m.next_means[track, view] = m.values[view]
    for view in range(N_VIEWS if _breaks_a_record(m, track, 0, N_VIEWS) else 0):
        _judge_mean(m, track, view, 0)
    if finding.wild & LEVEL_CELLS and _moves_about(m, track, value):
        finding.wild = 0
    for cell in range(CELLS_PER_SCALE if finding.wild else 0):
        if finding.wild & 1 << cell:
            m.values[cell // 2] = signed(_wild_bound(m, track, cell), cell % 2)
    for view in range(N_VIEWS if m.held and m.standings[track].n_calm else 0):
        m.values[view] += m.held * (m.means[track, view] - m.values[view])
    for scale in range(1, N_SCALES):
        for view in range(N_VIEWS):
            mean = m.means[track, place(view, scale)]
            m.next_means[track, place(view, scale)] = mean + m.shares[scale] * (m.values[view] - mean)
    for view in range(N_VIEWS if finding.wild and m.standings[track].wild_share < COMMON else 0):
        for scale in range(1, N_SCALES if finding.wild >> 2 * view & 3 else 0):
            m.next_means[track, place(view, scale)] = m.means[track, place(view, scale)]
    for each in range(N_VIEWS, N_MEANS if _breaks_a_record(m, track, N_VIEWS, N_MEANS) else 0):
        _judge_mean(m, track, each % N_VIEWS, each // N_VIEWS)
    was_out = m.standings[track].broken & LEVEL_CELLS & ONE_SCALE
    if was_out and -m.records[track, LOW] <= value <= m.records[track, HIGH]:
        finding.score = min(finding.score, STILL_BROKEN)  # the step back must not pass for the alarm's peak
