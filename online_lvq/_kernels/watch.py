"""Noticing a surge of errors, and recording the samples that follow it for a challenger to learn.

It also notes how often labels repeat, which `runs.py` reads.
"""

import math

from online_lvq._kernels.model import LARGEST, SETTING, STREAM, Model
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import kernel, rare

SHORT_RUN, LONG_RUN = 30, 1000  # samples over which errors are averaged
DEVIATIONS = 3.0  # by which the recent errors must exceed the usual ones
LASTING = 1.0  # and by which a trial's must, for it to go on
LEAST_VARIANCE = 0.02  # of an error, so that a faultless model is not alarmed by one
YOUNGEST = 200  # samples before which a model is not challenged
STICKY = 0.2  # labels that repeat this much more often than by chance are coming in runs
FIRST_REVIEW, LAST_REVIEW = 40, 640  # samples into a trial. Each review comes twice as late as the last.
UNRECORDED = 1.5 * LARGEST  # a missing value


class Watch(Model):
    watching = Number(int, SETTING)  # a surge starts a trial
    recent_errors = Number(float, STREAM)
    usual_errors = Number(float, STREAM)
    repeats = Number(float, STREAM)  # how often a label equals the one before
    last_label = Number(int, STREAM)
    n_watched = Number(int, STREAM)
    review_at = Number(int, STREAM)  # the length at which Python reviews the trial; 0 without one
    errors_before_trial = Number(float, STREAM)
    n_recorded = Number(int, STREAM)
    recorded = Table("<f8", STREAM, "recorded", "feature")
    recorded_labels = Table("<i4", STREAM, "recorded")
    recorded_weights = Table("<f8", STREAM, "recorded")
    recorded_errors = Table("<i4", STREAM, "recorded")


@rare
def _comes_in_runs(m: Watch) -> bool:
    total = squares = 0.0
    for label in range(m.n_classes):
        samples = float(m.classes[label].samples)
        total, squares = total + samples, squares + samples * samples
    return m.repeats - squares / (total * total) > STICKY


@rare
def _is_lasting(m: Watch) -> bool:
    n, errors = m.n_recorded, 0
    for i in range(n):
        errors += m.recorded_errors[i]
    return errors - m.errors_before_trial * n > LASTING * math.sqrt(n) / 2


@kernel
def watch_errors(m: Watch, label: int, weight: float, wrong: bool) -> None:
    m.n_watched += 1
    slow = 1.0 / min(m.n_watched, LONG_RUN)
    m.recent_errors += (wrong - m.recent_errors) * max(slow, 1.0 / SHORT_RUN)
    m.usual_errors += (wrong - m.usual_errors) * slow
    m.repeats += ((label == m.last_label) - m.repeats) * slow
    if m.review_at:
        i = m.n_recorded
        for j in range(m.n_features):
            m.recorded[i, j] = m.sample[j] if m.present[j] else UNRECORDED
        m.recorded_labels[i] = label
        m.recorded_weights[i] = weight
        m.recorded_errors[i] = wrong
        m.n_recorded += 1
        if m.n_recorded == m.review_at and not _is_lasting(m):
            m.review_at = m.n_recorded = 0
    elif m.watching and m.n_watched > YOUNGEST:
        variance = (m.usual_errors * (1.0 - m.usual_errors) + LEAST_VARIANCE) / (2 * SHORT_RUN)
        if m.recent_errors > m.usual_errors + DEVIATIONS * math.sqrt(variance) and not _comes_in_runs(m):
            m.review_at, m.errors_before_trial = FIRST_REVIEW, m.usual_errors
