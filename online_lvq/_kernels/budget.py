"""Which samples become prototypes, and which prototypes make room.

Each prototype is in one of two rankings, and has the score UNRANKED in the other. The working set is ranked
by worth. The long-term set holds proven prototypes that have gone quiet, and is ranked by isolation, so that
it comes to cover every region seen.
"""

import math

from online_lvq._kernels.islands import mark_far
from online_lvq._kernels.losses import relative_distance
from online_lvq._kernels.matrices import start_local_matrix
from online_lvq._kernels.metrics import measure_distances
from online_lvq._kernels.model import FARTHEST, LOCAL_MATRIX, NOBODY, UNRANKED, Model
from online_lvq._kernels.payoff import Payoff, is_needless, may_grow
from online_lvq._kernels.search import INDEX_BITS, NO_KEY, accept_sample, key_of, least_distance
from online_lvq._kernels.sketch import sketch_prototype
from online_lvq._native.jit import inlined, kernel, rare

ERROR_RATE = 0.25  # of the running average of a prototype's errors
DISCREDITED = 0.7  # a wrong winner with more error than this is replaced at once
MOST_WINS = 100.0  # so that an old model adapts as fast as a young one
FORGETTING = 7e-4  # worth decays by this share for each sample that passes a prototype by
NARROW_WIN = -0.65  # while there is room, a sample with a larger mu is inserted too
FULL_MERIT = 1.01  # of a win, less the error. It is above 1, so that a merit has a logarithm.
WORTH_LIFT = 5.0  # makes any worth positive
PROVEN = 5.0  # the merit that the long-term set asks for
LONG_TERM_SHARE = 1 / 8
LONE_SHARE = 1 / 8  # of the budget, which a lone class fills freely
LONE_FAR = 16.0  # after that, it takes only samples this many times further than usual
LONE_MEMORY = 100
BLUR = 1e-12  # a rehearsed sample has been rounded, so this near counts as equal


@inlined
def _merit(m: Model, k: int) -> float:
    return m.histories[k].wins * (FULL_MERIT - m.histories[k].error)


@kernel
def _appraise(m: Payoff, k: int) -> None:
    # The logarithm of the decayed merit, plus a term that all prototypes share. It never needs refreshing.
    history, merit = m.histories[k], math.log(_merit(m, k))
    # Among more prototypes each has its turn less often, so its merit must last longer.
    if m.ceiling and merit > 0.0:
        merit *= max(m.n_prototypes / m.budget, 1.0)
    m.worth[k] = merit + FORGETTING * max(history.last_used, history.last_rehearsed)
    m.isolation[k] = UNRANKED


@inlined
def _mark_used(m: Model, k: int) -> None:
    """A rehearsal keeps a prototype from eviction, but must not make it look recent to the vote."""
    if m.rehearsing:
        m.histories[k].last_rehearsed = m.clock + 1
    else:
        m.histories[k].last_used = m.clock + 1


@inlined
def _can_spare(m: Model, k: int, label: int) -> bool:
    return m.classes[m.labels[k]].prototypes + (m.labels[k] == label) > m.per_class


@kernel
def _lowest(m: Model, long_term: bool, label: int) -> int:
    """The last in one of the rankings, of those that their class can spare for a newcomer of `label`."""
    scores, lift = (m.isolation, 0.0) if long_term else (m.worth, WORTH_LIFT)
    lowest = NO_KEY
    for k in range(m.n_prototypes):  # this loop vectorises, and mostly is enough
        lowest = min(lowest, key_of(scores[k] + lift, k))
    if _can_spare(m, lowest & INDEX_BITS, label):
        return lowest & INDEX_BITS
    lowest = NO_KEY
    for k in range(m.n_prototypes):
        if key_of(scores[k] + lift, k) < lowest and _can_spare(m, k, label):
            lowest = key_of(scores[k] + lift, k)
    return NOBODY if lowest == NO_KEY else lowest & INDEX_BITS


@kernel
def _measure_isolation(m: Model, k: int) -> float:
    """The distance to the nearest other prototype, found by letting k stand in for the sample."""
    for j in range(m.n_features):
        m.sample[j], m.present[j] = m.positions[k, j], 1.0
    measure_distances(m)
    accept_sample(m)
    mark_far(m)
    m.distances[k], m.rough_distances[k] = FARTHEST, math.inf
    return least_distance(m)


@kernel
def _evict(m: Model, label: int) -> int:
    """The place for a newcomer, or NOBODY if no class can spare one."""
    while True:
        k = _lowest(m, False, label)
        if k == NOBODY or m.worth[k] == UNRANKED or _merit(m, k) < PROVEN:
            return k
        isolation, n_long_term = _measure_isolation(m, k), 0
        for other in range(m.n_prototypes):
            n_long_term += m.isolation[other] < UNRANKED
        full = n_long_term + 1 > LONG_TERM_SHARE * m.budget
        rival = _lowest(m, True, label) if full else NOBODY
        if full and m.isolation[rival] >= isolation:
            return k
        m.worth[k], m.isolation[k] = UNRANKED, isolation
        if full:
            return rival


@kernel
def insert(m: Payoff, label: int, k: int) -> None:
    """Make the sample a prototype, in place of k if that is given."""
    if k == NOBODY and 0 < m.budget <= m.n_prototypes and not may_grow(m):
        k = _evict(m, label)
    if m.classes[label].prototypes == 0:
        m.n_taught_classes, m.is_taught[label] = m.n_taught_classes + 1, True
        if m.metric == LOCAL_MATRIX:
            start_local_matrix(m, label)
    if k == NOBODY:
        k = m.n_prototypes
        m.n_prototypes += 1
    else:
        m.classes[m.labels[k]].prototypes -= 1
    m.labels[k] = label
    m.classes[label].prototypes += 1
    for j in range(m.n_features):
        value = m.sample[j] if m.present[j] else m.features[j].mean
        if m.budget == 0 and m.near[j] and not (m.trusted[j] or m.is_nominal[j]):  # no repair would come
            value = min(max(value, m.ranges[j].low), m.ranges[j].high)
        m.positions[k, j] = value
    sketch_prototype(m, k)
    history = m.histories[k]
    history.created = m.taken_at if m.rehearsing else m.clock + 1
    history.last_used = history.last_rehearsed = 0
    _mark_used(m, k)
    history.wins, history.error = 1.0, 0.0
    _appraise(m, k)


@rare
def shrink(m: Payoff) -> None:
    """Give up the least worthy prototype, if it is needless. The last one takes its place."""
    k, last = _lowest(m, False, NOBODY), m.n_prototypes - 1
    if k != NOBODY and is_needless(m, k):
        m.classes[m.labels[k]].prototypes -= 1
        for j in range(m.n_features):
            m.positions[k, j] = m.positions[last, j]
        m.labels[k], m.histories[k] = m.labels[last], m.histories[last]
        m.worth[k] = m.worth[last]
        m.isolation[k] = m.isolation[last]
        m.n_prototypes = last
        sketch_prototype(m, k)


@inlined
def is_duplicate(m: Model) -> bool:
    """Whether the nearest prototype of the sample's class already stands on it."""
    if m.plus == NOBODY:
        return False
    if m.rehearsing:
        return m.distances[m.plus] < BLUR
    for j in range(m.n_features):
        if m.present[j] and m.sample[j] != m.positions[m.plus, j]:
            return False
    return True


@kernel
def _is_uncovered(m: Model) -> bool:
    """With one class there are no errors to learn from, so prototypes go where samples lie far from all."""
    distance, usual = m.distances[m.plus], m.lone_distance
    m.lone_distance += (min(distance, 1.0) - usual) / min(m.clock + 1, LONE_MEMORY)
    return distance > usual * (1.0 if m.n_prototypes < LONE_SHARE * m.budget else LONE_FAR)


@inlined
def review_winner(m: Payoff) -> tuple[bool, int]:
    """Credit or blame the nearest prototype. Says whether the sample is needed, and in whose place."""
    right = m.nearest_is_right > 0
    winner = m.plus if right else m.minus
    history = m.histories[winner]
    history.error += ERROR_RATE * ((not right) - history.error)
    history.wins = min(history.wins + right, MOST_WINS)
    _mark_used(m, m.plus)
    _appraise(m, winner)
    if not right:
        spare = m.classes[m.labels[winner]].prototypes > m.per_class
        return True, winner if spare and history.error > DISCREDITED else NOBODY
    if m.minus == NOBODY and not m.rehearsing:
        return _is_uncovered(m), NOBODY
    if m.rehearsing or m.n_prototypes >= m.budget:
        return False, NOBODY
    return relative_distance(m.distances[m.plus], m.distances[m.minus])[0] > NARROW_WIN, NOBODY
