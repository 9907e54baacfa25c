"""From experts' figures to probabilities: a softmax whose weights are learned online."""

import math

import numpy as np

from online_lvq._kernels import neighbours
from online_lvq._kernels.model import LEARNED, NOBODY, SCRATCH, TINY
from online_lvq._native.fields import Table
from online_lvq._native.jit import in_turn, inlined, kernel

# Stored weights follow this order, so a new expert goes last.
EXPERTS = (neighbours.EXPERT,)
FIRST_WEIGHTS = tuple(weight for expert in EXPERTS for weight in expert.first_weights)
N_FIGURES = len(FIRST_WEIGHTS)
# A figure's weight is a sum over the gates, so that a far sample can be judged otherwise than a near one.
USUAL, REMOTE = range(2)
N_GATES = 2
VOTE_RATE = 0.08

_score_experts = in_turn(expert.score for expert in EXPERTS)
_teach_experts = in_turn(expert.learn for expert in EXPERTS)


class Vote(*(expert.fields for expert in EXPERTS)):  # type: ignore[misc]
    vote_weights = Table("<f8", LEARNED, "gate", "figure")
    gates = Table(np.float64, SCRATCH, "gate")
    chances = Table(np.float64, SCRATCH, "class")


@kernel
def tally(m: Vote) -> None:
    """`m.chances`: the softmax of each class's weighted figures."""
    if m.tallied:
        return
    figures, chances, gates, n_classes = m.figures, m.chances, m.gates, m.n_classes
    for figure in range(N_FIGURES):
        for label in range(n_classes):
            figures[figure, label] = 0.0
    m.n_figures = 0
    _score_experts(m)
    gates[USUAL], gates[REMOTE] = 1.0, neighbours.remoteness(m)
    for label in range(n_classes):
        chances[label] = 0.0 if m.classes[label].prototypes > 0 else -math.inf
    for figure in range(N_FIGURES):
        weight = 0.0
        for gate in range(N_GATES):
            weight += gates[gate] * m.vote_weights[gate, figure]
        for label in range(n_classes):
            chances[label] += weight * figures[figure, label]
    top, everyone = -math.inf, 0.0
    for label in range(n_classes):
        top = max(top, chances[label])
    for label in range(n_classes):
        chances[label] = math.exp(chances[label] - top) + TINY if chances[label] > -math.inf else 0.0
        everyone += chances[label]
    for label in range(n_classes):
        chances[label] /= everyone
    m.tallied = True


@kernel
def fit_vote(m: Vote, label: int, weight: float) -> None:
    """One step down the log loss of the answer that the model had for this sample."""
    tally(m)
    for figure in range(N_FIGURES):
        surprise = m.figures[figure, label]
        for other in range(m.n_classes):
            surprise -= m.chances[other] * m.figures[figure, other]
        for gate in range(N_GATES):
            m.vote_weights[gate, figure] += VOTE_RATE * min(weight, 1.0) * surprise * m.gates[gate]
    m.lesson_label, m.lesson_weight = label, weight
    _teach_experts(m)


@inlined
def _share_by_vote(m: Vote) -> None:
    tally(m)
    # The vote is shared by all classes, so it cannot learn that one of them weighs more.
    for label in range(m.n_classes):
        m.probabilities[label] = m.chances[label] * m.classes[label].mean_weight


@inlined
def _share_by_nearest(m: Vote) -> None:
    shares, labels, distances = m.probabilities, m.labels, m.distances
    for label in range(m.n_classes):
        shares[label] = math.inf
    for k in range(m.n_prototypes):
        shares[labels[k]] = min(shares[labels[k]], distances[k])
    for label in range(m.n_classes):
        shares[label] = 1.0 / (shares[label] + TINY)


@kernel
def answer(m: Vote) -> int:
    """After a search, fill `m.probabilities` and return the first likeliest class."""
    shares = m.probabilities
    if m.n_prototypes == 0:
        for label in range(m.n_classes):
            shares[label] = m.is_declared[label]
        if m.n_declared_classes == 0:
            return NOBODY
    elif not m.informative:
        for label in range(m.n_classes):
            shares[label] = m.classes[label].samples if m.clock else m.classes[label].prototypes
    elif m.voting:
        _share_by_vote(m)
    else:
        _share_by_nearest(m)
    everyone = 0.0
    for label in range(m.n_classes):
        everyone += shares[label]
    # A declared class that has not come yet keeps a dwindling chance, or active learning would never ask.
    unseen = everyone / (m.n_declared_classes + m.clock + m.n_prototypes) if m.n_prototypes else 0.0
    for label in range(m.n_classes if m.n_declared_classes else 0):
        if m.is_declared[label] and m.classes[label].prototypes == 0:
            shares[label] += unseen
            everyone += unseen
    for label in range(m.n_classes):
        shares[label] /= everyone
    likeliest, highest = NOBODY, -1.0
    for label in range(m.n_classes):
        if shares[label] > highest:
            likeliest, highest = label, shares[label]
    return likeliest
