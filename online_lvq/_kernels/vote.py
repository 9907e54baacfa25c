"""From distances to probabilities: a softmax, learned online, over what the nearest prototypes say."""

import math

from online_lvq._kernels.jit import kernel
from online_lvq._kernels.model import NOBODY, TINY, Model
from online_lvq._kernels.search import next_nearest, search, start_ranking

NEIGHBOURS = 64
CLOSENESS, BLAME, CROWD, SUPPORT, RECENCY, SHARP, BROAD, SLOW, CENT = range(9)
FIRST_WEIGHTS = (2.0,) + (0.0,) * 17
N_FIGURES = len(FIRST_WEIGHTS)


@kernel
def _gather_figures(m: Model) -> None:
    """The classes of the nearest prototypes are the candidates. Any other class has figures of 0."""
    figures, candidates = m.figures, m.candidates
    start_ranking(m)
    n_candidates, nearest = 0, 0.0
    for place in range(min(int(m.tune[7]), m.n_prototypes)):
        k = next_nearest(m)
        history, distance = m.histories[k], m.distances[k] + TINY
        if place == 0:
            nearest = distance
        nearness = nearest / distance
        c = 0
        while c < n_candidates and candidates[c] != m.labels[k]:
            c += 1
        if c == n_candidates:
            n_candidates += 1
            candidates[c] = m.labels[k]
            figures[c, CLOSENESS] = 2.0 * nearness / (1.0 + nearness)
            figures[c, BLAME] = -history.error * figures[c, CLOSENESS]
            for f in range(2, 9):
                figures[c, f] = 0.0
        m.near[place], m.nearness[place], m.n_near = k, nearness, place + 1
        say = nearness * (1.02 - history.error)
        figures[c, CROWD] += say * nearness
        figures[c, SUPPORT] += say * nearness**3 * min(history.use, m.tune[8])
        figures[c, RECENCY] += say / (1.0 + m.tune[9] * (m.clock - history.last_win))
        figures[c, SHARP] += say * nearness**3 / (1.0 + m.tune[13] * (m.clock - history.last_win))
        figures[c, BROAD] += (1.02 - history.error) ** 2 * min(history.use, m.tune[14]) / m.tune[14]
        figures[c, SLOW] += say * nearness / (1.0 + m.tune[15] * (m.clock - history.last_win))
    m.dmin = nearest
    m.gate = (nearest / (nearest + m.typical * m.tune[17]) - m.tune[18]) * m.tune[16]
    best = 1e300
    for c in range(n_candidates):
        for figure in range(CROWD, CENT):
            figures[c, figure] = m.tune[10] * math.log(1.0 + figures[c, figure] * m.tune[11])
        d = TINY
        for j in range(m.n_features):
            d += ((m.sample[j] - m.centroid[candidates[c], j]) * m.stretch[j]) ** 2
        figures[c, CENT] = d
        best = min(best, d)
    for c in range(n_candidates):
        figures[c, CENT] = 2 * best / (best + figures[c, CENT])
        for f in range(9):
            figures[c, f] *= m.tune[40 + f]
            figures[c, 9 + f] = figures[c, f] * m.gate
    m.n_candidates = n_candidates


@kernel
def _tally(m: Model) -> None:
    """The chance of each candidate, and of each other class."""
    if m.tallied:
        return
    _gather_figures(m)
    chances, top = m.chances, 0.0
    for c in range(m.n_candidates):
        score = 0.0
        for figure in range(N_FIGURES):
            score += m.vote_weights[figure] * m.figures[c, figure]
        chances[c], top = score, max(top, score)
    n_outsiders = -m.n_candidates
    for label in range(m.n_classes):
        n_outsiders += m.classes[label].prototypes > 0
    outsider = math.exp(-top)
    everyone = n_outsiders * outsider + TINY
    for c in range(m.n_candidates):
        chances[c] = math.exp(chances[c] - top) + TINY
        everyone += chances[c]
    for c in range(m.n_candidates):
        chances[c] /= everyone
    m.outsider_chance = outsider / everyone
    m.tallied = True


@kernel
def fit_vote(m: Model, label: int, weight: float) -> None:
    """One step down the log loss of the answer that the model had for this sample."""
    _tally(m)
    m.typical += (m.dmin - m.typical) / min(m.clock, 100)
    for figure in range(N_FIGURES):
        g = 0.0
        for c in range(m.n_candidates):
            g += ((m.candidates[c] == label) - m.chances[c]) * m.figures[c, figure]
        m.sq[figure] = m.sq[figure] * (1 - m.tune[28]) + g * g
        if m.tune[27] > 0:
            m.vote_weights[figure] += m.tune[27] * g / math.sqrt(m.tune[29] + m.sq[figure])
        else:
            m.vote_weights[figure] += m.tune[12] * g


@kernel
def _share_by_vote(m: Model) -> None:
    _tally(m)
    shares, classes = m.probabilities, m.classes
    for label in range(m.n_classes):
        shares[label] = m.outsider_chance if classes[label].prototypes > 0 else 0.0
    for c in range(m.n_candidates):
        shares[m.candidates[c]] = m.chances[c]
    # The vote is shared by all classes, so it cannot learn that one of them weighs more.
    for label in range(m.n_classes):
        shares[label] *= classes[label].mean_weight


@kernel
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
    """Fill `m.probabilities` and return the first likeliest class."""
    shares = m.probabilities
    search(m)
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
    likeliest, highest = NOBODY, -1.0
    for label in range(m.n_classes):
        shares[label] /= everyone
        if shares[label] > highest:
            likeliest, highest = label, shares[label]
    return likeliest
