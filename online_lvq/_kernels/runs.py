"""A head start for the last label, where readings wander and labels come in long runs.

The vote is fitted on samples that follow the last one learned, and on replays of old ones. A sample whose
label is late is neither: the stream has moved on, but not far, and its run has probably not ended.
"""

import math

from online_lvq._kernels.metrics import distance_to
from online_lvq._kernels.model import SCRATCH, TINY
from online_lvq._kernels.standard import Standard
from online_lvq._kernels.watch import Watch
from online_lvq._native.fields import Number
from online_lvq._native.jit import inlined, kernel, summing

MOST_LOG_ODDS = 8.0
MOST_ODDS = 3.0  # against its rivals. A head start can decide, but never makes the model sure.
HORIZON = 200.0  # samples for which a run is asked to last
SHORTEST_RUN = 25.0  # samples. Shorter runs would earn next to nothing.
WANDERING = 2.0  # strides between any two samples. From here readings wander, and at twice this surely.
REACH = 25.0  # in squared distances to the nearest prototype. That far from the last sample, half is given.
RARE = 0.1  # a class with less than this share of the last label's samples is no rival, so no fault is hidden


class Runs(Standard, Watch):
    # The logarithms of what the last label's chance, and each of its rivals', have been multiplied by.
    head_start = Number(float, SCRATCH)
    setback = Number(float, SCRATCH)


def is_rival(m: Runs, label: int) -> bool:
    samples, last = m.classes[label]["samples"], m.last_label
    return label != last and samples >= RARE * m.classes[last]["samples"]


_is_rival = inlined(is_rival)


@summing
def _spread(m: Runs) -> float:
    """How far apart any two samples usually lie."""
    squares = 0.0
    for j in range(m.n_features):
        deviation = m.deviation[j] * m.scale[j]
        squares += 2.0 * deviation * deviation
    return math.sqrt(squares)


@kernel
def _earned_log_odds(m: Runs, stride: float, nearest: float) -> float:
    changes = max(1.0 - m.repeats, 1.0 / (m.n_watched + 1))  # a short record cannot show a long run
    if changes * SHORTEST_RUN > 1.0 or m.last_label >= m.n_classes:
        return 0.0
    wandering = min(_spread(m) / (WANDERING * stride + TINY) - 1.0, 1.0)
    if wandering <= 0.0:
        return 0.0
    away = distance_to(m, m.last_sample, m.last_label) / (REACH * nearest + TINY)
    return MOST_LOG_ODDS * math.exp(-changes * HORIZON) * wandering / (1.0 + away * away)


@kernel
def give_head_start(m: Runs, stride: float, nearest: float) -> None:
    """Move some of `m.probabilities` from the rivals to the last label. `stride` is the typical one."""
    chances, rivals = m.probabilities, 0.0
    m.head_start = m.setback = 0.0
    earned = _earned_log_odds(m, stride, nearest)
    for label in range(m.n_classes if earned else 0):
        rivals += chances[label] * _is_rival(m, label)
    if rivals and 0.0 < chances[m.last_label] < MOST_ODDS * rivals:
        own = chances[m.last_label]
        raised = min(own * math.exp(earned), MOST_ODDS * rivals)
        shrink = (own + rivals) / (raised + rivals)
        for label in range(m.n_classes):
            chances[label] *= shrink if _is_rival(m, label) else 1.0
        chances[m.last_label] = raised * shrink
        m.head_start, m.setback = math.log(raised * shrink / own), math.log(shrink)
