"""A detector's unlabelled prototypes, and how far a reading lies from them.

They learn by online k-means (MacQueen, 1967), under the sum of the absolute gaps in each channel's unit.
"""

import math

import numpy as np

from online_lvq._kernels.channels import OPENING_STEPS, RATCHET, Channels
from online_lvq._kernels.model import LEARNED, SCRATCH
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import inlined, kernel

BUDGET = 128
QUORUM = 10.0  # wins that the nearest prototypes must hold together, so that no stray vouches for the next
MOST_WINS = 50.0  # so that a prototype can still follow a drift
GAP_REACH = 5.0  # a gap is learned as no more times the usual, or a new normal state would hide all faults
FINEST_GAP = 0.02  # in grains
LEAST_GAP = 0.2  # in units: a channel that the prototypes fit more closely must not make a trifle an alarm
SHORTEST_USUAL = 0.05
RATCHET_SHARE = 0.64  # of a squared gap. The first prototypes fit less well than later ones.
INSERTION = 1.5  # usual distances from its nearest prototype, at which a reading becomes one
WIDEST_SPACING, N_PROTECTED, N_TRIES = 3.0, 32, 4
MATURE = 64  # readings of a channel

GAP = np.dtype([("n", "<i8"), ("square", "<f8"), ("least_square", "<f8")])


class Prototypes(Channels):
    n_inserted = Number(int, LEARNED)
    positions = Table("<f8", LEARNED, "feature", "prototype")  # NaN until it has won with that feature
    wins = Table("<f8", LEARNED, "prototype")
    spacing = Table("<f8", LEARNED, "prototype")  # to the nearest other one, when that was last measured
    born = Table("<i8", LEARNED, "prototype")
    usual_gaps = Table(GAP, LEARNED, "feature")

    distances = Table(np.float64, SCRATCH, "prototype")
    neighbours = Table(np.int64, SCRATCH, "prototype")  # the nearest first
    votes = Table(np.float64, SCRATCH, "prototype")  # each neighbour's share of the quorum
    n_neighbours = Number(int, SCRATCH)
    nearest_distance = Number(float, SCRATCH)
    usual_distance = Number(float, SCRATCH)
    remoteness = Number(float, SCRATCH)  # the distance from the neighbours, over the usual one
    mismatch = Number(float, SCRATCH)  # the mean of each gap over its usual one, so that no noise hides it
    n_compared = Number(int, SCRATCH)
    gaps = Table(np.float64, SCRATCH, "feature")  # from the neighbours
    mismatches = Table(np.float64, SCRATCH, "feature")
    point = Table(np.float64, SCRATCH, "feature")


@inlined
def _gap(position: float, value: float, nominal: bool) -> float:
    gap = abs(position - value)
    return (min(gap, 1.0) if nominal else gap) if gap == gap else 0.0


@kernel
def _measure_distances(m: Prototypes, point: np.ndarray) -> None:
    distances = m.distances
    positions = m.positions
    n = min(m.n_inserted, BUDGET)
    for k in range(BUDGET):
        distances[k] = 0.0 if k < n else np.inf
    for j in range(m.n_features):
        value, scale = point[j], 1.0 / m.unit[j]
        if m.is_nominal[j]:
            for k in range(BUDGET):
                distances[k] += _gap(positions[j, k], value, True) * scale
        else:  # a loop of its own, which takes vector instructions
            for k in range(BUDGET):
                distances[k] += _gap(positions[j, k], value, False) * scale


@inlined
def _take_nearest(m: Prototypes) -> tuple[int, float]:
    distances, nearest, least = m.distances, 0, np.inf
    for k in range(BUDGET):
        if distances[k] < least:
            nearest, least = k, distances[k]
    distances[nearest] = np.inf
    return nearest, least


@kernel
def _find_neighbours(m: Prototypes) -> None:
    _measure_distances(m, m.reading)
    held, m.n_neighbours, m.nearest_distance = 0.0, 0, 0.0
    while held < QUORUM and m.n_neighbours < min(m.n_inserted, BUDGET):
        nearest, distance = _take_nearest(m)
        m.nearest_distance = m.nearest_distance if m.n_neighbours else distance
        m.neighbours[m.n_neighbours] = nearest
        m.votes[m.n_neighbours] = min(m.wins[nearest], QUORUM - held)
        held += m.votes[m.n_neighbours]
        m.n_neighbours += 1
    for i in range(m.n_neighbours):
        m.votes[i] /= held


@kernel
def measure_remoteness(m: Prototypes) -> None:
    _find_neighbours(m)
    distance = usual_distance = mismatch = 0.0
    m.n_compared = 0
    for j in range(m.n_features):
        gap, usual = 0.0, m.usual_gaps[j]
        for i in range(m.n_neighbours):
            gap += m.votes[i] * _gap(m.positions[j, m.neighbours[i]], m.reading[j], m.is_nominal[j] != 0)
        m.gaps[j], m.mismatches[j] = gap, 0.0
        if m.spreads[j].n_seen >= MATURE and m.reading[j] == m.reading[j]:
            usual_gap = math.sqrt(max(usual.square, usual.least_square))
            distance += gap / m.unit[j]
            usual_distance += max(usual_gap, FINEST_GAP * m.grain[j]) / m.unit[j]
            m.mismatches[j] = gap / max(max(usual_gap, m.grain[j]), LEAST_GAP * m.unit[j])
            mismatch += m.mismatches[j]
            m.n_compared += 1
    # Channels that rarely change must not make their least change remote.
    m.usual_distance = max(usual_distance, 1.0 if usual_distance < SHORTEST_USUAL else 0.0)
    m.remoteness = distance / m.usual_distance
    m.mismatch = mismatch / max(m.n_compared, 1)


@inlined
def learn_gap(m: Prototypes, j: int) -> None:
    usual, spread = m.usual_gaps[j], m.spreads[j]
    if spread.n_steps >= OPENING_STEPS or m.is_nominal[j]:
        usual.n += 1
        widest = GAP_REACH * max(math.sqrt(usual.square), m.grain[j]) if usual.n > MATURE else np.inf
        gap = min(m.gaps[j], min(spread.reach, widest))
        usual.square += (gap**2 - usual.square) / min(usual.n, RATCHET)
        if usual.n % RATCHET == 0:
            usual.least_square = max(usual.least_square, RATCHET_SHARE * usual.square)


@kernel
def _retire_prototype(m: Prototypes) -> int:
    """The one with the fewest wins and the closest neighbour, to which it leaves them."""
    widest = WIDEST_SPACING * m.usual_distance
    cheapest = 0
    heir = 0
    for _ in range(N_TRIES):
        least = np.inf
        for k in range(BUDGET):
            cost = min(m.wins[k], QUORUM) * min(m.spacing[k], widest)
            if cost < least and m.n_inserted - m.born[k] >= N_PROTECTED:
                cheapest, least = k, cost
        for j in range(m.n_features):
            m.point[j] = m.positions[j, cheapest]
        _measure_distances(m, m.point)
        m.distances[cheapest], believed = np.inf, m.spacing[cheapest]
        heir, spacing = _take_nearest(m)
        m.spacing[cheapest] = spacing
        if min(spacing, widest) <= 2.0 * believed:
            break
    m.wins[heir] = min(m.wins[heir] + m.wins[cheapest], MOST_WINS)
    return cheapest


@kernel
def learn_prototypes(m: Prototypes, values: np.ndarray, whole: bool) -> None:
    """`values` is NaN where nothing is to be learned. Only a `whole` reading counts as a win."""
    has_room = m.n_inserted < BUDGET
    least_distance = 0.0 if has_room else INSERTION * m.usual_distance
    if whole and (not m.n_inserted or m.nearest_distance > least_distance):
        k = m.n_inserted if has_room else _retire_prototype(m)
        m.n_inserted += 1
        m.wins[k] = 1.0
        m.spacing[k] = m.nearest_distance
        m.born[k] = m.n_inserted
        for j in range(m.n_features):
            m.positions[j, k] = values[j]
    elif m.n_inserted:
        k = m.neighbours[0]
        share = 1.0 / min(m.wins[k] + 1.0, MOST_WINS)
        m.wins[k] = min(m.wins[k] + whole, MOST_WINS)
        for j in range(m.n_features):
            position = m.positions[j, k]
            if position != position:
                m.positions[j, k] = values[j]
            elif values[j] == values[j] and not m.is_nominal[j]:
                m.positions[j, k] = position + share * (values[j] - position)
