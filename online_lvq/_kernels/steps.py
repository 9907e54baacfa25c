"""Turning slopes into moves of the prototypes and of the metric."""

import math

from online_lvq._kernels.chance import draw
from online_lvq._kernels.losses import activate, relative_distance
from online_lvq._kernels.matrices import LARGEST_CHANGE, clear_matrix_gradients, step_matrices
from online_lvq._kernels.metrics import add_metric_gradient, replace_relevances, weigh_gap
from online_lvq._kernels.model import DIAGONAL, GLVQ, LARGEST, NOBODY, PLAIN, SIGMOID, TINY, Model, n_padded
from online_lvq._kernels.sketch import sketch_prototype
from online_lvq._kernels.watch import Watch
from online_lvq._native.jit import inlined, kernel, rare

# These shape the bounded step only.
RELEVANCE_GAIN = 4.5
RELEVANCE_FLOOR = 1e-5  # shared out at each step, so that an ignored feature can come back
RELEVANCE_INERTIA = 0.15  # even a tiny relevance responds like this fraction of an average one
LATELY, USUALLY = range(2)
SHORT_RUN, LONG_RUN = 100, 2000  # samples over which errors are averaged
SURGE, SURGE_GAIN = 0.2, 0.2  # errors this far above the usual share out much more than the floor
LAG, LAG_GAIN = 0.15, 0.1  # and so do errors of the prototypes this far above those of the vote
LAG_SAMPLES = 300  # only in a young model. Later it would keep useless features relevant.
FINENESS = 1 << 20  # of a random share
# A matrix of low rank learns slowly from neighbours, and at first quickly from prototypes chosen at random.
RANK_ONE_GAIN, LOST_GAIN, LOST_SLOPE, LOST_SAMPLES = 0.3, 6.0, 2.0, 1000.0
PATIENCE, STUCK = 3000, 0.3  # the samples, and the error rate, past which several rows count as lost
EARLY_BOOST, EARLY_SAMPLES = 2.0, 500.0  # a young metric learns faster
MARGIN_SHARPNESS, MARGIN_GAIN = 4.0, 3.3  # make LMLVQ's metric learn as GLVQ's does, at their default rates
AVERAGING_DELAY = 1.5  # a winner moves by at least 1 / (wins + this) of its gap
SETTLING = 10.0  # wins after which a prototype moves half as far
# In widths from the middle of a range. Where prototypes stand for samples, none leaves the range.
PUSH_REACH, BUDGET_PUSH_REACH = 1.5, 0.499
SLOWEST_AVERAGING = 0.01  # below this rate, the pull towards the mean fades too
PUSH = 0.5  # the strength of a push, beside a pull


@inlined
def _clip(value: float, limit: float) -> float:
    """Into [-limit, limit], and NaN to 0."""
    return min(max(value, -limit), limit) if value == value else 0.0


@kernel
def _descend(m: Model, k: int, rate: float) -> None:
    """The exact gradient step, taken in normalised coordinates."""
    weigh_gap(m, k)
    for j in range(m.n_features):
        if m.scale[j] > 0.0 and m.trusted[j]:
            moved = m.positions[k, j] + 2.0 * rate * m.direction[j] / m.scale[j]
            if abs(moved) <= LARGEST:
                m.positions[k, j] = moved


@kernel
def _close_gap(m: Model, k: int, share: float) -> None:
    """Move by a share of the way to the sample. A push goes only so far."""
    position = m.positions[k]
    sample = m.sample
    trusted = m.trusted
    anchor = m.anchor
    width = m.width
    widths = BUDGET_PUSH_REACH if m.budget else PUSH_REACH
    for j in range(n_padded(m)):
        old = position[j]
        reach = widths * width[j] if share < 0.0 else math.inf
        floor = min(old, max(anchor[j] - reach, -LARGEST))
        ceiling = max(old, min(anchor[j] + reach, LARGEST))
        position[j] = min(max(old + share * trusted[j] * (sample[j] - old), floor), ceiling)


@kernel
def _bounded_rate(m: Model, rate: float) -> float:
    """The rate, made independent of how large the distances are."""
    if m.loss_kind == GLVQ:
        return rate * (m.distances[m.plus] + m.distances[m.minus])
    # A step that would carry the linearised loss below zero is damped.
    squared_gradient = 0.0
    for i in range(m.n_movers):
        squared_gradient += 4.0 * m.slopes[i] ** 2 * m.distances[m.movers[i]]
    return 1.0 / (1.0 / rate + squared_gradient / (2.0 * m.loss)) if m.loss > TINY else 0.0


@inlined
def _temper(m: Model, k: int, share: float, weight: float) -> float:
    """Where errors bring new prototypes, the old ones had better settle than chase every sample."""
    wins = m.histories[k].wins
    share *= SETTLING / (SETTLING + wins)
    if k != m.plus:
        return share * PUSH
    # At least enough to keep a right winner near the mean of the samples that it won.
    averaging = min(weight, 1.0) * min(m.lr / SLOWEST_AVERAGING, 1.0) / (wins + AVERAGING_DELAY)
    return max(share, averaging) if m.nearest_is_right else share


@kernel
def _add_margin_gradient(m: Model, own: int, other: int) -> None:
    mu, by_plus, by_minus = relative_distance(m.distances[own], m.distances[other])
    by_mu = activate(SIGMOID, MARGIN_SHARPNESS, mu)[1] * MARGIN_GAIN
    add_metric_gradient(m, own, by_mu * by_plus)
    add_metric_gradient(m, other, by_mu * by_minus)


@rare
def _is_lost(m: Model) -> bool:
    """True twice as often as the nearest prototype has lately been wrong.

    A matrix that mixes the classes up leaves the nearest prototypes nothing to say. Any two, from wherever
    they lie, still show where the classes differ.
    """
    _track_errors(m)
    errors = m.error_rates[LATELY]
    if m.rank > 1 and (m.clock - m.born < PATIENCE or errors < STUCK):
        return False  # such steps turn all rows the same way, so here they are a last resort
    return draw(m, FINENESS) < FINENESS * 2.0 * errors


@rare
def _any_prototype(m: Model, label: int) -> int:
    k = draw(m, m.n_prototypes)
    while m.labels[k] != label:
        k = (k + 1) % m.n_prototypes
    return k


@kernel
def _gather_metric_gradient(m: Model, lost: bool) -> None:
    if m.metric == DIAGONAL:
        for j in range(n_padded(m)):
            m.relevance_gradient[j] = 0.0
    else:
        clear_matrix_gradients(m)
    if lost:
        add_metric_gradient(m, _any_prototype(m, m.labels[m.plus]), LOST_SLOPE)
        add_metric_gradient(m, _any_prototype(m, m.labels[m.minus]), -LOST_SLOPE)
    elif m.loss_kind == GLVQ or not m.bounded:
        for i in range(m.n_movers):
            add_metric_gradient(m, m.movers[i], m.slopes[i])
    elif m.minus != NOBODY:
        # LMLVQ's own loss is least when the metric collapses onto the quietest feature.
        _add_margin_gradient(m, m.plus, m.minus)


@inlined
def _track_errors(m: Model) -> None:
    wrong, rates = not m.nearest_is_right, m.error_rates
    if not m.rehearsing:
        rates[LATELY] += (wrong - rates[LATELY]) / min(m.clock - m.born + 1, SHORT_RUN)
        rates[USUALLY] += (wrong - rates[USUALLY]) / min(m.clock - m.born + 1, LONG_RUN)


@inlined
def _shared_relevance(m: Watch, rate: float) -> float:
    """It grows where a feature that has lost its relevance may well be needed."""
    lately = m.error_rates[LATELY]
    surge = max(lately - m.error_rates[USUALLY] - SURGE, 0.0)
    may_lag = m.watching > 0 and m.n_watched > 0 and m.clock - m.born < LAG_SAMPLES
    lag = max(lately - m.usual_errors - LAG, 0.0) if may_lag else 0.0
    return RELEVANCE_FLOOR + SURGE_GAIN * min(rate, 1.0) * surge + LAG_GAIN * lag


@kernel
def _step_relevances(m: Watch, rate: float) -> None:
    relevance, proposal = m.relevance, m.relevance_gradient  # the proposal overwrites the gradient
    if m.bounded:
        _track_errors(m)
        floor = _shared_relevance(m, rate) / m.n_awake
        inertia = RELEVANCE_INERTIA / m.n_awake
        for j in range(n_padded(m)):
            change = _clip(RELEVANCE_GAIN * rate * (relevance[j] + inertia) * proposal[j], LARGEST_CHANGE)
            factor = 1.0 - change + change * change / 2.0  # exp(-change), in a form that vectorises
            proposal[j] = relevance[j] * factor + floor if relevance[j] > 0.0 else 0.0
    else:
        for j in range(m.n_features):
            proposal[j] = max(relevance[j] - rate * proposal[j], 0.0) * m.features[j].awake
    replace_relevances(m, proposal)


@kernel
def step(m: Watch, weight: float) -> None:
    """Move the movers and the metric, all from the gradients at their present values."""
    rate = m.lr * weight
    metric_rate = rate if m.relevance_lr < 0.0 else m.relevance_lr * weight
    learning_metric = m.metric != PLAIN and metric_rate > 0.0 and m.n_awake > 0
    if learning_metric:
        low_rank = 0 < m.rank < m.n_awake and m.bounded and m.budget > 0
        lost = bool(low_rank) and m.minus != NOBODY and _is_lost(m)
        _gather_metric_gradient(m, lost)
        if lost:
            gain = LOST_GAIN * (1.0 if m.loss_kind == GLVQ else MARGIN_GAIN)
            metric_rate *= gain * LOST_SAMPLES / (LOST_SAMPLES + min(m.clock - m.born, 10 * LOST_SAMPLES))
        elif low_rank and m.rank == 1:
            metric_rate *= RANK_ONE_GAIN
    if m.bounded:
        rate = _bounded_rate(m, rate)
        metric_rate *= 1.0 + EARLY_BOOST * EARLY_SAMPLES / (EARLY_SAMPLES + m.clock - m.born)
    for i in range(m.n_movers):
        k = m.movers[i]
        if m.bounded:
            share = _clip(2.0 * rate * m.slopes[i], 1.0)
            _close_gap(m, k, _temper(m, k, share, weight) if m.budget else share)
        else:
            _descend(m, k, rate * m.slopes[i])
        sketch_prototype(m, k)
    if learning_metric and m.metric == DIAGONAL:
        _step_relevances(m, metric_rate)
    elif learning_metric:
        step_matrices(m, metric_rate)
