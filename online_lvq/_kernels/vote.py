"""From experts' figures to probabilities: a softmax whose weights are learned online."""

import math

import numpy as np

from online_lvq._kernels import additive, centres, neighbours, standard
from online_lvq._kernels.expert import softmax
from online_lvq._kernels.model import (
    FRESH_DEVIATION,
    LEARNED,
    NOBODY,
    SCRATCH,
    STREAM,
    TINY,
    is_milestone,
    n_padded,
)
from online_lvq._kernels.priors import Priors, apply_priors
from online_lvq._kernels.runs import Runs, give_head_start
from online_lvq._kernels.sharing import Sharing, hold_shared_vote
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import in_turn, inlined, kernel, rare, summing
from online_lvq._native.lanes import LANES, filled, indicator, load, multiply_add, store, sum_of

# Stored weights follow this order, so a new expert goes last.
EXPERTS = (neighbours.EXPERT, centres.EXPERT, additive.EXPERT)
FIRST_WEIGHTS = tuple(weight for expert in EXPERTS for weight in expert.first_weights)
N_FIGURES = len(FIRST_WEIGHTS)
# A figure's weight is a sum over the gates, so that a far sample can be judged otherwise than a near one.
USUAL, REMOTE, ABRUPT = range(3)
N_GATES = 3
VOTE_RATE, MOST_SQUARES = 0.4, 400.0  # of AdaGrad, whose sums stop so that an old vote still adapts
YOUNG_CLASS = 16  # a class's 1st, 2nd, 4th... sample up to this refreshes the frame, so that it is soon known
STRIDE_MEMORY = 100  # samples over which the distance from one to the next is averaged
# Samples between two refreshes of the frame. A young model's frame lasts for only a share of its age.
SHORTEST_REFRESH, REFRESH_FOR_A_FEATURE, EARLY_REFRESH = 32, 8, 8

_score_experts = in_turn(expert.score for expert in EXPERTS)
_teach_experts = in_turn(expert.learn for expert in EXPERTS)


class Vote(*(expert.fields for expert in EXPERTS), Sharing, Priors, Runs):  # type: ignore[misc]
    vote_weights = Table("<f8", LEARNED, "gate", "figure")
    vote_squares = Table("<f8", LEARNED, "gate", "figure")
    typical_stride = Number(float, STREAM)
    stride = Number(float, SCRATCH)
    vote_gradients = Table(np.float64, SCRATCH, "gate", "figure")
    vote_errors = Table(np.float32, SCRATCH, "class")
    gates = Table(np.float64, SCRATCH, "gate")
    chances = Table(np.float32, SCRATCH, "class")


@summing
def _abruptness(m: Vote) -> float:
    """From -1 to 1: how far the sample lies from the last one learned, and 0 at the typical distance."""
    sample, last, scale, present = m.sample, m.last_sample, m.scale, m.present
    squares = 0.0
    for j in range(n_padded(m)):
        gap = min(abs(sample[j] - last[j]), 1.0 if m.is_nominal[j] else math.inf) * scale[j] * present[j]
        squares += min(gap * gap, 1.0)
    m.stride = math.sqrt(squares) + TINY
    return (m.stride - m.typical_stride) / (m.stride + m.typical_stride)


@kernel
def tally(m: Vote) -> None:
    """`m.chances`: the softmax of each class's weighted figures."""
    if m.tallied:
        return
    figures, chances, gates = m.figures, m.chances, m.gates
    m.n_figures = 0
    standard.standardise(m)
    gates[USUAL], gates[ABRUPT] = 1.0, _abruptness(m)
    _score_experts(m)
    gates[REMOTE] = neighbours.remoteness(m)
    for c in range(0, m.n_classes, LANES):
        score = filled(0.0)
        for figure in range(N_FIGURES):
            weight = 0.0
            for gate in range(N_GATES):
                weight += gates[gate] * m.vote_weights[gate, figure]
            score = multiply_add(load(figures, (figure, c)), weight, score)
        store(chances, c, score)
    softmax(m, chances, chances)
    m.tallied = True


@kernel
def fit_vote(m: Vote, label: int, weight: float) -> None:
    """One step down the log loss of the answer that the model had for this sample."""
    gradients, squares, weights = m.vote_gradients, m.vote_squares, m.vote_weights
    for c in range(0, m.n_classes, LANES):
        store(m.vote_errors, c, indicator(label - c) - load(m.chances, c))
    for figure in range(N_FIGURES):
        surprises = filled(0.0)
        for c in range(0, m.n_classes, LANES):
            surprises = multiply_add(load(m.vote_errors, c), load(m.figures, (figure, c)), surprises)
        surprise = sum_of(surprises)
        for gate in range(N_GATES):
            gradients[gate, figure] = weight * surprise * m.gates[gate]
    for i in range(N_GATES * N_FIGURES):  # one long loop vectorises
        gradient = gradients.flat[i]
        squares.flat[i] = total = min(squares.flat[i] + gradient * gradient, MOST_SQUARES)
        weights.flat[i] += np.float32(VOTE_RATE * gradient) / math.sqrt(np.float32(total + 1.0))


@kernel
def _refresh_frame(m: Vote) -> None:
    centres.reframe_scatter(m)
    for j in range(m.n_features):
        m.frame_origin[j], m.frame_scale[j] = m.features[j].mean, standard.inverse_deviation(m, j)
    if m.using_centres:
        centres.solve_centres(m)
    longest = max(SHORTEST_REFRESH, REFRESH_FOR_A_FEATURE * m.n_awake)
    m.next_refresh = m.n_measured + min(1 + m.n_measured // EARLY_REFRESH, longest)


@rare
def restart_experts(m: Vote, j: int) -> None:
    """After the feature's range has moved. Only the centres still say something, until the next samples."""
    m.deviation[j] = FRESH_DEVIATION * m.width[j]
    m.frame_scale[j] = 0.0
    m.next_refresh = 0
    additive.restart_bins(m, j)
    for label in range(m.n_classes):
        m.centre_counts[label, j] = min(m.centre_counts[label, j], 1.0)


@kernel
def teach_experts(m: Vote, label: int, weight: float) -> None:
    m.sample_label, m.sample_weight = label, weight
    _teach_experts(m)
    if m.rehearsing:
        return
    if m.tallied:
        m.typical_stride += (m.stride - m.typical_stride) / min(m.n_measured + 1, STRIDE_MEMORY)
    standard.track_deviations(m)
    if m.n_measured >= m.next_refresh or is_milestone(m, label, YOUNG_CLASS):
        _refresh_frame(m)


@inlined
def _weigh_classes(m: Vote, chances: np.ndarray) -> None:
    """A vote is shared by all classes, so it cannot learn that one of them weighs more."""
    for label in range(m.n_classes):
        m.probabilities[label] = chances[label] * m.classes[label].mean_weight


@inlined
def _share_by_vote(m: Vote) -> None:
    tally(m)
    apply_priors(m, m.chances)
    if not m.n_views:
        _weigh_classes(m, m.probabilities)
        nearest = min(m.yardsticks[neighbours.NEAREST], m.typical[neighbours.NEAREST])
        give_head_start(m, m.typical_stride, nearest)


@inlined
def _share_by_nearest(m: Vote) -> None:
    shares, labels, distances = m.probabilities, m.labels, m.distances
    for label in range(m.n_classes):
        shares[label] = math.inf
    for k in range(m.n_prototypes):
        distance = m.rough_distances[k] if m.sketching else distances[k]
        shares[labels[k]] = min(shares[labels[k]], distance)
    for label in range(m.n_classes):
        shares[label] = 1.0 / (shares[label] + TINY)


@kernel
def _share_among_devices(m: Vote) -> None:
    hold_shared_vote(m)
    _weigh_classes(m, m.shared_chances)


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
    if m.n_views:
        m.doubt = 1.0
        if m.n_prototypes and m.informative:
            _share_among_devices(m)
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
