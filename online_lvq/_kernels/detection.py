"""A detector's score for one reading, and what it learns from it."""

import math

import numpy as np

from online_lvq._kernels.channels import MEMORY, extend_run, learn_channel, measure_channels
from online_lvq._kernels.forecast import (
    BIAS,
    LEAP,
    TRUSTED,
    Forecasts,
    advance_forecast,
    is_forecast,
    measure_surprises,
)
from online_lvq._kernels.model import LEARNED, SCRATCH, SETTING
from online_lvq._kernels.remoteness import learn_gap, learn_prototypes, measure_remoteness
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import kernel

WARM_UP = 100  # readings, which are taken as normal
STEEPNESS = 16
# Among many channels, or unruly ones, some come near their limits by chance. So the limits are widened until
# the worst channel's score is usually this, as the fourth root of the mean of its fourth power.
USUAL_WORST = 0.5
HIGHEST_SCORE = 1e6


class Detection(Forecasts):
    sensitivity = Number(float, SETTING)
    n_learned = Number(int, LEARNED)
    n_ranked = Number(int, LEARNED)
    worst_power = Number(float, LEARNED)  # the mean behind USUAL_WORST, before any widening
    measured = Number(int, SCRATCH)  # nothing has changed since `reading` was measured
    latest_score = Number(float, SCRATCH)
    channel_scores = Table(np.float64, SCRATCH, "feature")
    accepted = Table(np.float64, SCRATCH, "feature")  # the values that are learned, and NaN for the rest


@kernel
def _is_measured(m: Detection) -> bool:
    """River scores a reading and then learns it, which should not cost two searches."""
    for j in range(m.n_features):
        if m.incoming[j] != m.reading[j] and (m.incoming[j] == m.incoming[j] or m.reading[j] == m.reading[j]):
            return False
    return m.measured != 0


@kernel
def score(m: Detection, taught: bool) -> float:
    """The remoteness of the whole reading, or the score of its worst channel. Above 1 is an alarm."""
    m.leeway = max(math.sqrt(math.sqrt(m.worst_power)) / USUAL_WORST, 1.0) / m.sensitivity
    if not _is_measured(m):
        measure_channels(m)
        measure_remoteness(m)
        m.measured = True
    measure_surprises(m, taught or m.n_learned < WARM_UP)
    worst = 0.0
    for j in range(m.n_features):
        own = max(m.farness[j], m.sensitivity * m.oddity[j])
        for kind in range(LEAP + 1):
            own = max(own, m.surprises[j, kind])
        m.channel_scores[j] = min(own, HIGHEST_SCORE)
        worst = max(worst, m.channel_scores[j])
    # Below its limit a channel's score is mostly chance, which would blur the ranking by remoteness.
    worst = worst if worst > 1.0 else worst**STEEPNESS
    m.latest_score = min(max(worst, m.sensitivity * m.remoteness), HIGHEST_SCORE) * (m.n_learned >= WARM_UP)
    return m.latest_score


@kernel
def advance(m: Detection, taught: bool) -> None:
    """Move past the reading just scored. Unless it is `taught`, learn only the channels that look normal."""
    taught = taught or m.n_learned < WARM_UP
    near, n_accepted, whole = taught or m.sensitivity * m.remoteness <= 1.0, 0, True
    worst, m.measured = 0.0, False
    for j in range(m.n_features):
        present = m.reading[j] == m.reading[j]
        normal = present and (taught or (near and m.channel_scores[j] <= 1.0))
        # At a low sensitivity, the prototypes would learn a step as a known state before it became an alarm.
        steady = normal and (taught or m.surprises[j, BIAS] <= m.sensitivity)
        m.accepted[j] = m.reading[j] if steady else np.nan
        n_accepted, whole = n_accepted + steady, whole and steady == present
        if steady:
            learn_channel(m, j, taught)
            learn_gap(m, j)
            worst = max(worst, min(m.channel_scores[j], 1.0) * (m.oddity[j] < USUAL_WORST))
        if is_forecast(m, j):
            advance_forecast(m, j, normal)
        if present:
            extend_run(m, j)
            m.in_alarm[j] = not taught and m.channel_scores[j] > 1.0
    if n_accepted:
        learn_prototypes(m, m.accepted, whole)
        m.n_learned += 1
    if whole and n_accepted and m.n_learned > TRUSTED:
        m.n_ranked += 1
        worst = min(worst, m.sensitivity)  # or at a low one, a fault's onset would widen its own limit
        m.worst_power += ((worst * m.leeway) ** 4 - m.worst_power) / min(m.n_ranked, MEMORY)
