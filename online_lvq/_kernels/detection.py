"""A detector's score for one reading, and what it learns from it."""

import math

import numpy as np

from online_lvq._kernels.channels import (
    OPENING_STEPS,
    learn_channel,
    measure_channels,
    move_runs,
    record_grain,
)
from online_lvq._kernels.habituation import QUIET, WARM_UP, learn_track, loses_patience
from online_lvq._kernels.messages import sift_message
from online_lvq._kernels.model import FIRST_CATEGORY, LEARNED, SCRATCH, STREAM
from online_lvq._kernels.records import CROWD, HIGH, JOINT, LEVEL_CELLS, cell_of, clear_finding, judge
from online_lvq._kernels.remoteness import learn_gap, learn_prototypes, measure_remoteness
from online_lvq._kernels.views import LEVEL, advance_clock, place, set_time, track_of
from online_lvq._kernels.wear import Wear, learn_wear, measure_wear
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import inlined, kernel

STEEPNESS = 16
HIGHEST_SCORE = 1e6
HALFWAY = 3.0  # the remoteness that scores a half
MISMATCH_GRAIN = 6.0  # usual gaps of one channel
REST = 16  # readings in which the prototypes learn a state that the channels allow, before it is judged


class Detection(Wear):
    n_learned = Number(int, LEARNED)
    n_resting = Number(int, STREAM)

    is_message = Number(int, SCRATCH)  # from a device, which may repeat values that it has not measured anew
    measured = Number(int, SCRATCH)  # nothing has changed since `reading` was scored
    is_familiar = Number(int, SCRATCH)  # no channel is at a new level
    is_joint = Number(int, SCRATCH)  # the distance from the prototypes was judged
    latest_score = Number(float, SCRATCH)
    alarm_score = Number(float, SCRATCH)  # the same, but for wear
    n_concerns = Number(int, SCRATCH)  # channels that drift or are silent, after `advance`
    channel_scores = Table(np.float64, SCRATCH, "feature")
    accepted = Table(np.float64, SCRATCH, "feature")  # the values that are learned, and NaN for the rest


@inlined
def _same(a: float, b: float) -> bool:
    return a == b or (a != a and b != b)


@kernel
def _is_measured(m: Detection, time: float) -> bool:
    """River scores a reading and then learns it, which should not cost twice."""
    for j in range(m.n_features):
        if not _same(m.incoming[j], m.reading[j]):
            return False
    return m.measured != 0 and _same(time, m.time)


@inlined
def _score_channel(m: Detection, j: int) -> float:
    track = track_of(j)
    finding = m.findings[track]
    clear_finding(m, track)
    m.wear_scores[track] = 0.0
    if m.reading[j] != m.reading[j]:
        return 0.0
    if not m.is_nominal[j]:
        judge(m, track, m.reading[j], record_grain(m, j), m.repeats[j].longest + 1.0)
        m.wear_scores[track] = measure_wear(m, track)
    if m.spreads[j].n_steps < OPENING_STEPS:  # nothing says that a setting's change is a large one
        finding.loudness = min(finding.loudness, 1.0)
    oddity = m.sensitivity * m.oddity[j]
    if oddity > 1.0:
        finding.loudness = max(finding.loudness, 1.0 if m.is_nominal[j] else oddity)
        return min(max(finding.score, oddity), HIGHEST_SCORE)
    return min(finding.score, HIGHEST_SCORE) if m.clocks[track].n >= WARM_UP else 0.0


@kernel
def score(m: Detection, time: float) -> float:
    """Above 1 is an alarm. Below that it ranks readings by their remoteness. Nothing stored changes."""
    if _is_measured(m, time):
        return m.latest_score
    set_time(m, time)
    m.crowd, m.measured = 1.0 + CROWD * math.log(max(m.n_features, 1)), True
    measure_channels(m)
    if m.is_message:
        sift_message(m)
    measure_remoteness(m)
    total, wear, is_familiar = 0.0, 0.0, True
    for j in range(m.n_features):
        m.channel_scores[j] = own = _score_channel(m, j)
        total, wear = total + own * own, max(wear, m.wear_scores[track_of(j)])
        finding = m.findings[track_of(j)]
        is_familiar = is_familiar and not (
            finding.stretched or finding.broken & LEVEL_CELLS or m.oddity[j] > 1.0
        )
    clear_finding(m, JOINT)
    m.is_familiar, m.is_joint = is_familiar, is_familiar and not m.n_resting and m.n_compared > 1
    if m.is_joint:
        judge(m, JOINT, m.mismatch, MISMATCH_GRAIN / m.n_compared, np.inf)
    worst = max(math.sqrt(total), m.findings[JOINT].score if m.clocks[JOINT].n >= WARM_UP else 0.0)
    # Inside its margin a record's score is mostly chance, which would blur the ranking.
    worst = min(worst, HIGHEST_SCORE) if worst > 1.0 else worst**STEEPNESS
    remoteness = m.sensitivity * m.remoteness
    is_ready = m.n_learned >= WARM_UP
    m.alarm_score = max(worst, remoteness / (remoteness + HALFWAY)) if is_ready else 0.0
    m.latest_score = min(wear, HIGHEST_SCORE) if wear > 1.0 >= m.alarm_score else m.alarm_score
    return m.latest_score


@inlined
def _learn_category(m: Detection, j: int, taught: bool) -> bool:
    """Returns whether it is taken as normal."""
    track, code = track_of(j), int(m.reading[j])
    standing = m.standings[track]
    is_odd = not taught and m.channel_scores[j] > 1.0
    if loses_patience(m, track, is_odd, advance_clock(m, track)):
        is_odd = False
    if is_odd and standing.n_calm >= QUIET and code >= FIRST_CATEGORY:
        m.category_visits[code] += 1
    standing.n_calm = 0 if is_odd else standing.n_calm + 1
    return not is_odd


@inlined
def _learn_distance(m: Detection, taught: bool) -> bool:
    """Returns whether the prototypes may learn. They are quick, and would hide a fault before it alarmed."""
    is_rising = (
        m.next_means[JOINT, place(LEVEL, 1)] > m.records[JOINT, cell_of(LEVEL, 1, HIGH)]
        and m.clocks[JOINT].n >= WARM_UP
    )
    is_normal = learn_track(m, JOINT, m.mismatch, taught)
    return taught or (is_normal and not is_rising)


@kernel
def advance(m: Detection, taught: bool) -> None:
    """Move past the reading just scored. Unless it is `taught`, learn only the channels that look normal."""
    taught, m.measured = taught or m.n_learned < WARM_UP, False
    is_near = not m.is_joint or _learn_distance(m, taught)
    m.n_resting = max(m.n_resting - 1, 0) if m.is_familiar else REST
    n_accepted, whole, m.n_concerns = 0, True, 0
    for j in range(m.n_features):
        is_present, is_normal = m.reading[j] == m.reading[j], False
        if is_present and m.is_nominal[j]:
            is_normal = _learn_category(m, j, taught)
        elif is_present:
            is_normal = learn_track(m, track_of(j), m.reading[j], taught)
            learn_wear(m, track_of(j), taught)
        # An oddity that is taken as normal has outlasted the patience.
        if is_present or not math.isfinite(m.incoming[j]):  # or it came from a cache
            move_runs(m, j, taught or (is_normal and m.channel_scores[j] > 1.0))
        m.n_concerns += (m.wears[track_of(j)].direction != 0) + m.silent[j]
        m.accepted[j] = m.reading[j] if is_normal and is_near else np.nan
        if is_normal:
            learn_channel(m, j)
        if is_normal and is_near:
            learn_gap(m, j)
            n_accepted += 1
        whole = whole and is_present == (is_normal and is_near)
    if n_accepted:
        learn_prototypes(m, m.accepted, whole)
        m.n_learned += 1
