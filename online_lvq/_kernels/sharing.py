"""A shared model's answer: a second vote, among the two views and the prototypes' own answer.

With a squared distance d, a view speaks for a class by `-ln(SOFTENING + d)`, as Student's t would. So for a
sample far from every class it speaks for none. The vote is fitted on each label before that label is learned,
and an interval counts as one label, however many windows it has.
"""

import math

import numpy as np

from online_lvq._kernels.discriminants import (
    RAW,
    RELATIVE,
    SPREAD,
    Discriminants,
    learn_view,
    measure_view,
    solve_view,
)
from online_lvq._kernels.model import LEARNED, SCRATCH, SETTING
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import deferred, kernel

PROTOTYPES, N_VOTERS = 2, 3  # the views come first
VIEW_GAIN, PROTOTYPE_GAIN = 6.0, 0.4  # they put the voters' weights on one scale
FIRST_WEIGHTS = (10.0 / VIEW_GAIN, 10.0 / VIEW_GAIN, 0.1 / PROTOTYPE_GAIN)
TRAINED_WEIGHTS = (0.1, 0.1, 1.0 / PROTOTYPE_GAIN)  # for a model that had learned before it was shared
RATE, MOST_SQUARES, LEAST_WEIGHT = 0.6, 1e4, 0.01  # of AdaGrad
SOFTENING = 10.0
LEAST_CHANCE = 0.01  # so that the prototypes cannot veto a class
WIDENING = 0.4  # a class with n labels counts as (1 + 1/n) to this power wider, since its centre is unsure
CAUTION = 30.0  # labels at which the vote has half its strength
STRANGE = 5.0  # this many times the usual squared distance, an untaught class is as likely as a taught one
YOUNG_CLASS = 16  # labels, after each of which the views are solved again
SOLVING_SHARE, SOLVING_FOR_A_FEATURE = 16, 8  # later that waits for 1 sample in 16 of all, or for 8 a feature


class Sharing(Discriminants):
    interval_length = Number(int, SETTING)  # 0 for a single sample
    interval_learned = Number(int, SCRATCH)
    view_labels = Table("<f8", LEARNED, "view", "class")
    voter_weights = Table("<f8", LEARNED, "voter")
    voter_squares = Table("<f8", LEARNED, "voter")
    voter_figures = Table(np.float64, SCRATCH, "voter", "class")
    shared_chances = Table(np.float64, SCRATCH, "class")
    variety = Number(float, SCRATCH)
    doubt = Number(float, SCRATCH)  # the odds that the sample is of no class yet taught


@kernel
def _variety(m: Sharing) -> float:
    """From 0 to 1, how much of the difference between the classes this device has shown.

    A device that has been in one state all its life looks the same in the relative view, whatever that state.
    """
    shown = possible = 0.0
    for j in range(m.n_features):
        if m.separation[RAW, j]:
            spread = min(m.baseline[SPREAD, j] / m.view_deviation[RAW, j], 1.0)
            shown += min(spread**2, m.separation[RAW, j])
            possible += m.separation[RAW, j]
    return shown / possible if possible else 0.0


@kernel
def _view_figure(m: Sharing, view: int, label: int) -> float:
    """The raw view stands in for a class that only devices without a baseline have taught."""
    view = view if m.view_labels[view, label] else RAW
    widening = WIDENING * math.log(1.0 + 1.0 / max(m.view_labels[view, label], 1.0))
    return widening - math.log(SOFTENING + m.view_distances[view, label]) if m.view_sizes[view] else 0.0


@kernel
def _remoteness(m: Sharing, view: int, label: int) -> float:
    return math.log((SOFTENING + m.view_distances[view, label]) / (SOFTENING + m.view_sizes[view]))


@deferred("sharing")
def hold_shared_vote(m: Sharing) -> None:
    """`m.shared_chances` and `m.doubt`, from `m.probabilities`, which need not add up to 1."""
    figures, chances, everyone, n_labels = m.voter_figures, m.shared_chances, 0.0, 0.0
    for view in range(m.n_views):
        measure_view(m, view)
    for label in range(m.n_classes):
        everyone += m.probabilities[label]
        n_labels += m.view_labels[RAW, label]
    m.variety = _variety(m) if m.view_sizes[RELATIVE] else 0.0
    strength = n_labels / (n_labels + CAUTION)
    top = -math.inf
    likeliest = 0
    for label in range(m.n_classes):
        figures[RAW, label] = strength * VIEW_GAIN * _view_figure(m, RAW, label)
        figures[RELATIVE, label] = strength * VIEW_GAIN * _view_figure(m, RELATIVE, label) * m.variety
        chance = m.probabilities[label] / everyone + LEAST_CHANCE
        figures[PROTOTYPES, label] = strength * PROTOTYPE_GAIN * math.log(chance)
        chances[label] = 0.0 if m.classes[label].prototypes else -math.inf
        for voter in range(N_VOTERS):
            chances[label] += m.voter_weights[voter] * figures[voter, label]
        if chances[label] > top:
            top, likeliest = chances[label], label
    everyone = 0.0
    for label in range(m.n_classes):
        chances[label] = math.exp(chances[label] - top)
        everyone += chances[label]
    for label in range(m.n_classes):
        chances[label] /= everyone
    remoteness = _remoteness(m, RAW, likeliest)
    remoteness += m.variety * min(_remoteness(m, RELATIVE, likeliest) - remoteness, 0.0)
    m.doubt = (math.exp(remoteness) / STRANGE) ** 3 + (m.n_taught_classes == 1)


@deferred("sharing")
def fit_shared_vote(m: Sharing, label: int, weight: float) -> None:
    """One step down the log loss of the vote just held."""
    share = min(weight, 1.0) / max(m.interval_length, 1)
    for voter in range(N_VOTERS):
        surprise = m.voter_figures[voter, label]
        for other in range(m.n_classes):
            surprise -= m.shared_chances[other] * m.voter_figures[voter, other]
        m.voter_squares[voter] = squares = min(m.voter_squares[voter] + share * surprise**2, MOST_SQUARES)
        step = RATE * share * surprise / math.sqrt(squares + 1.0)
        m.voter_weights[voter] = max(m.voter_weights[voter] + step, LEAST_WEIGHT)


@kernel
def solve_views(m: Sharing) -> None:
    for view in range(m.n_views):
        solve_view(m, view)
    m.n_unsolved = 0


@deferred("sharing")
def teach_views(m: Sharing, label: int) -> None:
    for view in range(m.n_views):
        if learn_view(m, view, label) or view == RAW:
            m.view_labels[view, label] += 1.0 / max(m.interval_length, 1)
    m.n_unsolved += 1
    m.interval_learned += 1
    if m.interval_learned >= m.interval_length:
        m.interval_learned, longest = 0, SOLVING_FOR_A_FEATURE * m.n_features
        if m.view_labels[RAW, label] < YOUNG_CLASS or m.n_unsolved >= min(m.clock // SOLVING_SHARE, longest):
            solve_views(m)
