"""From distances to probabilities: a softmax, learned online, over what the nearest prototypes say."""

import math

from online_lvq._kernels.jit import kernel
from online_lvq._kernels.model import NOBODY, TINY, Model
from online_lvq._kernels.search import next_nearest, search, start_ranking

NEIGHBOURS = 64
CLOSENESS, BLAME, CROWD, SUPPORT, RECENCY, EXTRA = range(6)
FIRST_WEIGHTS = (2.0, 0.0, 0.0, 0.0, 0.0, 0.0)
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
            figures[c, CROWD] = figures[c, SUPPORT] = figures[c, RECENCY] = figures[c, EXTRA] = 0.0
        say = nearness * (1.02 - history.error)
        figures[c, CROWD] += say * nearness
        figures[c, SUPPORT] += say * nearness**3 * min(history.use, m.tune[8])
        figures[c, RECENCY] += say / (1.0 + m.tune[9] * (m.clock - history.last_win))
    for c in range(n_candidates):
        for figure in range(CROWD, N_FIGURES):
            figures[c, figure] = m.tune[10] * math.log(1.0 + figures[c, figure] * m.tune[11])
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
    for c in range(m.n_candidates):
        surprise = m.tune[12] * min(weight, 1.0) * ((m.candidates[c] == label) - m.chances[c])
        for figure in range(N_FIGURES):
            m.vote_weights[figure] += surprise * m.figures[c, figure]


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
