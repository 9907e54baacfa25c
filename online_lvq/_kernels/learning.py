"""Learning from one sample."""

import math
from typing import Any

import numpy as np

from online_lvq._kernels.budget import insert, is_duplicate, review_winner, shrink
from online_lvq._kernels.expert import best_score
from online_lvq._kernels.islands import Islands
from online_lvq._kernels.losses import assess
from online_lvq._kernels.model import FENCED, JUDGED, JUDGING, NOBODY, ROBUST, WHOLE, n_padded
from online_lvq._kernels.novelty import remember_strangeness
from online_lvq._kernels.payoff import Payoff, may_shrink, measure_payoff
from online_lvq._kernels.priors import fit_inflation
from online_lvq._kernels.rehearsal import is_replay_due, offer_sample, pay_for_replay, recall_sample
from online_lvq._kernels.scaling import bring_home, track_ranges
from online_lvq._kernels.search import accept_sample, find_winners, search
from online_lvq._kernels.sharing import fit_shared_vote, teach_views
from online_lvq._kernels.steps import step
from online_lvq._kernels.vote import Vote, answer, fit_vote, restart_experts, tally, teach_experts
from online_lvq._kernels.watch import watch_errors
from online_lvq._native.jit import inlined, kernel
from online_lvq._native.lanes import either

WEIGHT_MEMORY = 1000  # samples over which a class's weight is averaged
# What a sample counts for in the vote. A rehearsed one stands for all the times when no label comes.
REHEARSAL_EMPHASIS, WINDOW_EMPHASIS = 3.0, 0.1
HEAVIEST, WEIGHT_LEAP = 1e3, 10.0  # so that one absurd weight cannot tilt every later answer


class Learner(Vote, Payoff, Islands):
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


@inlined
def _is_mistaken(m: Learner, label: int) -> bool:
    if m.plus == NOBODY or not m.tallied:
        return m.plus == NOBODY or not m.nearest_is_right
    return m.chances[label] < best_score(m, m.chances)


@kernel
def _study(m: Learner, label: int, weight: float) -> bool:
    """Learn the sample at hand, fresh or rehearsed, and say whether the model had it wrong."""
    search(m)
    m.loss = math.nan
    # A sample from an earlier epoch is easier than a fresh one, and would make the model overconfident.
    judged = m.informative and m.n_prototypes > 0 and m.epoch <= 1
    if judged and m.voting and m.classes[label].prototypes > 0:
        tally(m)
        if m.stage != JUDGED:
            emphasis = REHEARSAL_EMPHASIS if m.rehearsing else 1.0 if m.stage == WHOLE else WINDOW_EMPHASIS
            fit_vote(m, label, min(weight, 1.0) * emphasis)
        if m.reservoir_size and m.stage == WHOLE and not m.rehearsing:
            fit_inflation(m, m.chances, label)
    else:
        m.tallied = False
    find_winners(m, label)
    # An interval's windows are measured as they are learned, so that it does not matter how a signal was cut.
    if judged and not m.rehearsing and m.stage != JUDGING:
        remember_strangeness(m)
    if m.stage == JUDGING:
        return False
    if judged and m.ceiling:
        measure_payoff(m, label)
    mistaken, duplicate = _is_mistaken(m, label), is_duplicate(m)
    needed = m.classes[label].prototypes < m.per_class and not duplicate
    replaced = NOBODY
    if m.informative and not needed:
        assess(m)
        if m.n_movers and (m.budget or not m.n_shunned):  # fixed prototypes cannot serve two islands
            step(m, weight)
        if m.budget:
            needed, replaced = review_winner(m)
        elif m.scaling == ROBUST and m.plus != NOBODY:
            bring_home(m, m.plus)
    if needed and not duplicate:
        insert(m, label, replaced)
    if m.voting and m.epoch <= 1:
        teach_experts(m, label, weight)
    m.searched = False
    return mistaken


@kernel
def _rehearse(m: Learner) -> None:
    loss, place = m.loss, recall_sample(m)
    accept_sample(m)
    for j in range(m.n_features):
        m.trusted[j] = m.present[j] * (abs(m.sample[j] - m.anchor[j]) < FENCED * m.width[j])
    m.rehearsing = True
    label: Any = np.int64(m.kept_labels[place])
    _study(m, label, math.exp(np.float64(m.kept_log_weights[place])))
    m.rehearsing, m.loss = False, loss
    pay_for_replay(m, m.chances[label] if m.tallied else 0.0)


@kernel
def learn(m: Learner, label: int, weight: float) -> None:
    if m.n_views and m.stage != JUDGED and m.epoch <= 1 and m.classes[label].prototypes:
        search(m)
        if m.informative:
            answer(m)
            fit_shared_vote(m, label, weight)
    if m.stage != JUDGING:
        track_ranges(m, label)
        for j in range(m.n_features if m.n_moved else 0):
            if m.moved[j]:
                restart_experts(m, j)
                m.moved[j] = False
    mistaken = _study(m, label, weight)
    if m.stage == JUDGING:
        m.searched = False
        return
    _count_sample(m.classes[label], weight)
    for j in range(m.n_features if m.n_far else 0):
        m.strays[label, j] += m.present[j] - m.near[j]
    if m.n_views and m.epoch <= 1:
        teach_views(m, label)
    for j in range(n_padded(m)):
        m.last_sample[j] = either(m.present[j] > 0.0, m.sample[j], m.last_sample[j])
    if (m.watching or m.voting) and m.epoch == 0 and m.stage == WHOLE and not m.n_shunned:
        watch_errors(m, label, weight, mistaken)
    m.last_label = label
    if m.reservoir_size and m.epoch <= 1:
        offer_sample(m, label, weight)
        if is_replay_due(m):
            _rehearse(m)
    if may_shrink(m):
        shrink(m)
    m.clock += 1
