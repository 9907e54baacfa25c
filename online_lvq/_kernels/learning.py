"""Learning from one sample."""

import math
from typing import Any

from online_lvq._kernels.budget import insert, is_duplicate, review_winner
from online_lvq._kernels.losses import assess
from online_lvq._kernels.model import NOBODY
from online_lvq._kernels.novelty import remember_strangeness
from online_lvq._kernels.scaling import track_ranges
from online_lvq._kernels.search import find_winners, search
from online_lvq._kernels.steps import step
from online_lvq._kernels.vote import Vote, fit_vote
from online_lvq._native.jit import inlined, kernel

WEIGHT_MEMORY = 1000  # samples over which a class's weight is averaged
HEAVIEST, WEIGHT_LEAP = 1e3, 10.0  # so that one absurd weight cannot tilt every later answer


class Learner(Vote):
    """The fields of every part that learns."""


@inlined
def _count_sample(group: Any, weight: float) -> None:
    group.samples += 1
    weight = min(max(weight, 1.0 / HEAVIEST), HEAVIEST)
    if group.samples == 1:
        group.mean_weight = weight
    else:
        excess = min(weight, WEIGHT_LEAP * group.mean_weight) - group.mean_weight
        group.mean_weight += excess / min(group.samples, WEIGHT_MEMORY)


@kernel
def learn(m: Learner, label: int, weight: float) -> None:
    track_ranges(m)
    search(m)
    find_winners(m, label)
    m.loss = math.nan
    # A sample seen before is easier than a fresh one, and would make the model overconfident.
    if m.informative and m.n_prototypes > 0 and m.epoch <= 1:
        remember_strangeness(m)
        if m.voting and m.plus != NOBODY:
            fit_vote(m, label, weight)
    group, duplicate = m.classes[label], is_duplicate(m)
    needed, replaced = group.prototypes < m.per_class and not duplicate, NOBODY
    if m.informative and not needed:
        assess(m)
        if m.n_movers:
            step(m, weight)
        if m.budget:
            needed, replaced = review_winner(m)
    if needed and not duplicate:
        insert(m, label, replaced)
    _count_sample(group, weight)
    m.clock += 1
    m.searched = False
