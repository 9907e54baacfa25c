"""From distances to probabilities: a softmax, learned online, over what the nearest prototypes say."""

import math

from online_lvq._kernels.jit import inlined, kernel, merged
from online_lvq._kernels.model import NOBODY, TINY, Model
from online_lvq._kernels.search import INDEX_BITS, first_key, next_key

NEIGHBOURS = 12
CLOSENESS, SUPPORT, RECENCY, CROWD = range(4)
N_FIGURES = 4
# Each figure's weight is USUAL + remoteness * REMOTE, for a far sample is judged otherwise than a near one.
USUAL, REMOTE = range(2)
FIRST_CLOSENESS_WEIGHT = 2.0
VOTE_RATE = 0.08
RECENCY_SPAN = 20.0  # samples after which a prototype is half as recent
SEASONED = 20.0  # wins at which a prototype counts in full towards a crowd
LOG_GAIN, LOG_SCALE = 0.3, 200.0  # sums enter as LOG_GAIN * log(1 + LOG_SCALE * sum)
NEAREST, SPREAD = range(2)  # yardsticks: the nearest distance, and how much further the last neighbour is
TYPICAL_MEMORY = 100  # samples over which they are averaged
EARSHOT = 3.0  # in typical spreads; a crowd beyond it cannot outvote a small class that is near


@merged
def _gather_figures(m: Model) -> None:
    """The classes of the nearest prototypes are the candidates. Any other class has figures of 0."""
    figures, candidates, places = m.figures, m.candidates, m.places
    key = first_key(m)
    n_candidates, nearest = 0, m.distances[key & INDEX_BITS] + TINY
    earshot = 2.0 * nearest + EARSHOT * m.typical[SPREAD] if m.clock > TYPICAL_MEMORY else math.inf
    distance = nearest
    for _ in range(min(NEIGHBOURS, m.n_prototypes)):
        k, key = key & INDEX_BITS, next_key(m, key)
        history, label, distance = m.histories[k], m.labels[k], m.distances[k] + TINY
        if distance > earshot:
            break
        nearness, c = nearest / distance, places[label]
        if c >= n_candidates or candidates[c] != label:
            c = places[label] = n_candidates
            n_candidates += 1
            candidates[c] = label
            figures[c, CLOSENESS] = 2.0 * nearness / (1.0 + nearness)
            figures[c, SUPPORT] = figures[c, RECENCY] = figures[c, CROWD] = 0.0
        trust, age = 1.02 - history.error, m.clock - history.last_used
        figures[c, SUPPORT] += trust * history.wins * nearness**4
        figures[c, RECENCY] += trust * nearness * RECENCY_SPAN / (RECENCY_SPAN + age)
        figures[c, CROWD] += trust**2 * min(history.wins * (1.0 / SEASONED), 1.0)
    for c in range(n_candidates):
        for figure in range(SUPPORT, N_FIGURES):
            figures[c, figure] = LOG_GAIN * math.log(1.0 + LOG_SCALE * figures[c, figure])
    m.n_candidates, m.yardsticks[NEAREST], m.yardsticks[SPREAD] = n_candidates, nearest, distance - nearest
    m.remoteness = (nearest - m.typical[NEAREST]) / (nearest + m.typical[NEAREST])


@kernel
def tally(m: Model) -> None:
    """The chance of each candidate, and of each other class."""
    if m.tallied:
        return
    _gather_figures(m)
    chances, weights, top = m.chances, m.vote_weights, 0.0
    for c in range(m.n_candidates):
        score = 0.0
        for figure in range(N_FIGURES):
            score += (weights[USUAL, figure] + m.remoteness * weights[REMOTE, figure]) * m.figures[c, figure]
        chances[c], top = score, max(top, score)
    n_outsiders = -m.n_candidates
    for label in range(m.n_classes):
        n_outsiders += m.classes[label].prototypes > 0
    outsider = math.exp(-top) if n_outsiders else 0.0
    everyone = n_outsiders * outsider
    for c in range(m.n_candidates):
        chances[c] = math.exp(chances[c] - top) + TINY
        everyone += chances[c]
    for c in range(m.n_candidates):
        chances[c] /= everyone
    m.outsider_chance = outsider / everyone
    m.tallied = True


@merged
def fit_vote(m: Model, label: int, weight: float) -> None:
    """One step down the log loss of the answer that the model had for this sample."""
    tally(m)
    for c in range(m.n_candidates):
        surprise = VOTE_RATE * min(weight, 1.0) * ((m.candidates[c] == label) - m.chances[c])
        for figure in range(N_FIGURES):
            m.vote_weights[USUAL, figure] += surprise * m.figures[c, figure]
            m.vote_weights[REMOTE, figure] += surprise * m.figures[c, figure] * m.remoteness
    share = 1.0 / min(m.clock + 1, TYPICAL_MEMORY)
    for yardstick in range(len(m.typical)):
        typical, value = m.typical[yardstick], m.yardsticks[yardstick]
        if typical > 2 * TINY:  # or one spike would make every later sample look near
            value = min(value, TYPICAL_MEMORY * typical)
        m.typical[yardstick] += share * (value - typical)


@merged
def _share_by_vote(m: Model) -> None:
    tally(m)
    shares, classes = m.probabilities, m.classes
    for label in range(m.n_classes):
        shares[label] = m.outsider_chance if classes[label].prototypes > 0 else 0.0
    for c in range(m.n_candidates):
        shares[m.candidates[c]] = m.chances[c]
    # The vote is shared by all classes, so it cannot learn that one of them weighs more.
    for label in range(m.n_classes):
        shares[label] *= classes[label].mean_weight


@inlined
def _share_by_nearest(m: Model) -> None:
    shares, labels, distances = m.probabilities, m.labels, m.distances
    for label in range(m.n_classes):
        shares[label] = math.inf
    for k in range(m.n_prototypes):
        shares[labels[k]] = min(shares[labels[k]], distances[k])
    for label in range(m.n_classes):
        shares[label] = 1.0 / (shares[label] + TINY)


@kernel
def answer(m: Model) -> int:
    """After a search, fill `m.probabilities` and return the first likeliest class."""
    shares = m.probabilities
    if m.n_prototypes == 0:
        for label in range(m.n_classes):
            shares[label] = label < m.n_declared_classes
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
    for label in range(m.n_declared_classes):
        if m.classes[label].prototypes == 0:
            shares[label] += unseen
            everyone += unseen
    for label in range(m.n_classes):
        shares[label] /= everyone
    likeliest, highest = NOBODY, -1.0
    for label in range(m.n_classes):
        if shares[label] > highest:
            likeliest, highest = label, shares[label]
    return likeliest
