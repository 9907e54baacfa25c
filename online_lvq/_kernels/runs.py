"""A head start for the last label, where labels come in long runs and lag behind the samples.

The vote is fitted on samples that follow the last one learned, and on replays of old ones. A sample whose
label is late is neither: the stream has moved on, but not far, and its run has probably not ended.
"""

import math

from online_lvq._kernels.metrics import distance_to
from online_lvq._kernels.model import SCRATCH, TINY
from online_lvq._kernels.watch import Watch
from online_lvq._native.fields import Number
from online_lvq._native.jit import kernel

MOST_LOG_ODDS = 8.0
MOST_ODDS = 3.0  # against all other classes. A head start can decide, but never makes the model sure.
HORIZON = 200.0  # samples for which a run is asked to last
SHORTEST_RUN = 25.0  # samples. Shorter runs would earn next to nothing.
LEAP = 0.2  # the abruptness from which a sample does not follow the last one, and at twice which surely not
REACH = 25.0  # in squared distances to the nearest prototype. That far from the last sample, half is given.


class Runs(Watch):
    head_start = Number(float, SCRATCH)  # the log-odds that the last label has gained


@kernel
def give_head_start(m: Runs, abruptness: float, nearest: float) -> None:
    """To `m.probabilities`, which need not add up to 1."""
    m.head_start = 0.0
    # A short record without a change of label does not show that runs are long.
    changes = max(1.0 - m.repeats, 1.0 / (m.n_watched + 1))
    if abruptness <= LEAP or changes * SHORTEST_RUN > 1.0 or m.last_label >= m.n_classes:
        return
    own, others = m.probabilities[m.last_label], 0.0
    for label in range(m.n_classes):
        others += m.probabilities[label] * (label != m.last_label)
    if 0.0 < own < MOST_ODDS * others:
        lasting, leaping = math.exp(-changes * HORIZON), min(abruptness / LEAP - 1.0, 1.0)
        away = distance_to(m, m.last_sample, m.last_label) / (REACH * nearest + TINY)
        earned = MOST_LOG_ODDS * lasting * leaping / (1.0 + away * away)
        m.head_start = min(earned, math.log(MOST_ODDS * others / own))
        m.probabilities[m.last_label] *= math.exp(m.head_start)
