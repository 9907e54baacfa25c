"""Which samples become prototypes, and which prototypes make room."""

import math

from online_lvq._kernels.jit import inlined, kernel
from online_lvq._kernels.losses import relative_distance
from online_lvq._kernels.metrics import start_local_matrix
from online_lvq._kernels.model import LOCAL_MATRIX, NOBODY, Model


@inlined
def _is_right(m: Model) -> bool:
    return m.minus == NOBODY or m.keys[m.plus] < m.keys[m.minus]


@inlined
def averaging_share(m: Model, weight: float) -> float:
    """The share of its gap that keeps a right winner at the mean of the samples that it won."""
    return min(weight, 1.0) / min(m.histories[m.plus].wins + m.tune[23], m.tune[24]) if _is_right(m) else 0.0


@inlined
def _appraise(m: Model, k: int) -> None:
    # The logarithm of a use that decays with age, plus a term that all share. It never needs refreshing.
    history = m.histories[k]
    m.worth[k] = m.tune[25] * math.log(history.use) + math.log(1.01 - history.error) + m.tune[2] * history.last_win


@kernel
def _cheapest(m: Model, label: int) -> int:
    """The prototype least worth keeping, of those that their class can spare."""
    worth, lowest, cheapest = m.worth, math.inf, NOBODY
    for k in range(m.n_prototypes):
        if worth[k] < lowest and m.classes[m.labels[k]].prototypes + (m.labels[k] == label) > m.per_class:
            lowest, cheapest = worth[k], k
    return cheapest


@kernel
def insert(m: Model, label: int, k: int) -> None:
    """Make the sample a prototype, in place of k if that is given."""
    if k == NOBODY and 0 < m.budget <= m.n_prototypes:
        k = _cheapest(m, label)
    if k == NOBODY:
        k = m.n_prototypes
        m.n_prototypes += 1
    else:
        m.classes[m.labels[k]].prototypes -= 1
    if m.metric == LOCAL_MATRIX and m.classes[label].samples == 0 and m.classes[label].prototypes == 0:
        start_local_matrix(m, label)
    m.labels[k] = label
    m.classes[label].prototypes += 1
    for j in range(m.n_features):
        value = m.sample[j] if m.present[j] else m.features[j].mean
        if m.budget == 0 and m.present[j] and not m.trusted[j]:  # nothing would replace a misplaced one
            value = min(max(value, m.ranges[j].low), m.ranges[j].high)
        m.positions[j, k] = value
    history = m.histories[k]
    history.created = history.last_win = m.clock + 1
    history.wins, history.use, history.error = 1.0, 1.0, (0.0 if m.plus == NOBODY or _is_right(m) else m.tune[39])
    _appraise(m, k)


@kernel
def is_duplicate(m: Model) -> bool:
    """Whether the nearest prototype of the sample's class already stands on it."""
    if m.plus == NOBODY:
        return False
    for j in range(m.n_features):
        if m.present[j] and m.sample[j] != m.positions[j, m.plus]:
            return False
    return True


@kernel
def review_winner(m: Model, label: int, duplicate: bool) -> None:
    """Credit or blame the nearest prototype, and insert the sample if the model needs it."""
    right = _is_right(m)
    winner = m.plus if right else m.minus
    history = m.histories[winner]
    history.error += m.tune[3] * ((not right) - history.error)
    if right:
        history.wins += 1.0
        gain = 1.0
        if m.n_near > 1 and m.labels[m.near[1]] == label:
            gain = m.tune[30]
        history.use = gain + history.use * math.exp(-m.tune[26] * (m.clock + 1 - history.last_win))
        history.last_win = m.clock + 1
    _appraise(m, winner)
    if m.tune[31] > 0:
        for i in range(1, min(m.n_near, int(m.tune[33]))):
            k = m.near[i]
            h = m.histories[k]
            h.error += m.tune[31] * m.nearness[i] ** m.tune[32] * ((m.labels[k] != label) - h.error)
            _appraise(m, k)
    if m.tune[34] > 0 and not right:
        h = m.histories[m.plus]
        h.last_win = m.clock + 1
    if duplicate:
        return
    p = m.outsider_chance
    for c in range(m.n_candidates):
        if m.candidates[c] == label:
            p = m.chances[c]
    if not right and m.n_prototypes >= m.budget and (p > m.tune[36] or p < m.tune[37]) and history.error <= m.tune[4]:
        return
    if right and p < m.tune[38]:
        insert(m, label, NOBODY)
    elif not right:
        discredited = history.error > m.tune[4] and m.classes[m.labels[winner]].prototypes > m.per_class
        insert(m, label, winner if discredited else NOBODY)
    elif m.minus != NOBODY:
        mu = relative_distance(m.distances[m.plus], m.distances[m.minus])[0]
        if mu > (m.tune[5] if m.n_prototypes < m.budget else m.tune[6]):
            insert(m, label, NOBODY)
