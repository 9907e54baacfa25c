"""A reservoir of past samples, shared equally among the classes and replayed while some class is quiet.

Within a class it is reservoir sampling (Vitter, 1985), up to a horizon past which old samples fade out.
"""

import math
from typing import Any

import numpy as np

from online_lvq._kernels.chance import draw
from online_lvq._kernels.model import LARGEST, LEARNED, NOBODY, SETTING, Model
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import inlined, kernel
from online_lvq._native.lanes import either

PATIENCE = 8  # a class is quiet once it has been absent for this many samples for each class
MOST_REPLAYS = 0.5  # for each fresh sample
SURE, SURE_PRICE = 0.995, 2.0  # a replay whose class got this chance taught little, so it counts double
HORIZON = 50  # a sample has at least one chance in this many of being kept
GAP = np.float32(3e38)  # a missing value
WIDEST = 1e15  # in widths
REFRAME = 16.0  # a change of a range by this factor moves the frame
BLURRED = 1e4  # and one by this factor leaves too few digits

SHARE = np.dtype([("kept", "<i8"), ("offered", "<i8"), ("last_seen", "<i8")])


class Rehearsal(Model):
    reservoir_size = Number(int, SETTING)
    n_kept = Number(int, LEARNED)
    replay_credit = Number(float, LEARNED)
    shares = Table(SHARE, LEARNED, "class")
    # float32 halves the size. A value is kept as (reading - origin) / unit, so that seven digits are enough.
    kept = Table("<f4", LEARNED, "kept", "feature")
    kept_labels = Table("<i4", LEARNED, "kept")
    kept_times = Table("<i8", LEARNED, "kept")
    kept_log_weights = Table("<f4", LEARNED, "kept")
    kept_origin = Table("<f8", LEARNED, "feature")
    kept_unit = Table("<f8", LEARNED, "feature")  # 0 until the feature has had a value


@inlined
def _recalled(m: Rehearsal, i: int, j: int) -> float:
    value, unit = m.kept[i, j], m.kept_unit[j]
    reading = min(max(m.kept_origin[j] + value * unit, -LARGEST), LARGEST)
    return either((value == GAP) | (unit == 0.0), np.nan, reading)


@inlined
def _packed(value: float, origin: float, unit: float) -> Any:
    return either(value == value, min(max((value - origin) / unit, -WIDEST), WIDEST), GAP)


@inlined
def _frame(m: Rehearsal, j: int) -> tuple[float, float]:
    """The origin and the unit that would suit the feature now."""
    nominal = m.is_nominal[j] > 0
    return either(nominal, 0.0, m.anchor[j]), either(nominal, 1.0, max(m.width[j], 1.0 / LARGEST))


@inlined
def _has_left_frame(m: Rehearsal, j: int) -> bool:
    (origin, unit), old_unit = _frame(m, j), m.kept_unit[j]
    resized = (old_unit <= unit / REFRAME) | (old_unit >= unit * REFRAME)
    return (m.present[j] > 0.0) & (resized | (abs(origin - m.kept_origin[j]) > unit * REFRAME))


@kernel
def _follow_ranges(m: Rehearsal) -> None:
    n_left = 0
    for j in range(m.n_features):  # this loop vectorises, and mostly is enough
        n_left += _has_left_frame(m, j)
    for j in range(m.n_features if n_left else 0):
        if _has_left_frame(m, j):
            origin, unit = _frame(m, j)
            blurred = m.kept_unit[j] >= unit * BLURRED
            for i in range(m.n_kept):
                m.kept[i, j] = GAP if blurred else _packed(_recalled(m, i, j), origin, unit)
            m.kept_origin[j], m.kept_unit[j] = origin, unit


@kernel
def _draw_place(m: Rehearsal, label: int) -> int:
    place = draw(m, m.n_kept)
    while m.kept_labels[place] != label:
        place = draw(m, m.n_kept)
    return place


@kernel
def _choose_place(m: Rehearsal, label: int) -> int:
    shares = m.shares
    if m.n_kept < m.reservoir_size:
        return m.n_kept
    donor = 0
    for other in range(m.n_classes):
        if shares[other].kept > shares[donor].kept:
            donor = other
    own = shares[label]
    if own.kept + 1 >= shares[donor].kept:
        donor = label
        if draw(m, min(own.offered, HORIZON * own.kept)) >= own.kept:
            return NOBODY
    shares[donor].kept -= 1
    return _draw_place(m, donor)


@kernel
def offer_sample(m: Rehearsal, label: int, weight: float) -> None:
    m.shares[label].offered += 1
    m.shares[label].last_seen = m.clock
    place = _choose_place(m, label)
    if place == NOBODY:
        return
    _follow_ranges(m)
    for j in range(m.n_features):
        value = _packed(m.sample[j], m.kept_origin[j], m.kept_unit[j])
        m.kept[place, j] = either(m.kept_unit[j] > 0.0, either(m.present[j] > 0.0, value, GAP), 0.0)
    m.kept_labels[place], m.kept_log_weights[place] = label, math.log(weight)
    m.shares[label].kept += 1
    m.kept_times[place] = m.clock + 1
    m.n_kept = max(m.n_kept, place + 1)


@inlined
def is_quiet(m: Rehearsal, label: int) -> bool:
    return m.shares[label].last_seen < m.clock - PATIENCE * m.n_taught_classes


@inlined
def is_replay_due(m: Rehearsal) -> bool:
    """Replays come as often as the quiet classes' share of the reservoir."""
    quiet = 0
    for label in range(m.n_classes):
        quiet += m.shares[label].kept * is_quiet(m, label)
    if quiet:
        m.replay_credit += min(quiet / m.n_kept, MOST_REPLAYS)
    return m.replay_credit >= SURE_PRICE


@inlined
def pay_for_replay(m: Rehearsal, chance: float) -> None:
    """`chance` is what the model gave to the sample's own class."""
    m.replay_credit -= SURE_PRICE if chance > SURE else 1.0


@kernel
def recall_sample(m: Rehearsal) -> int:
    """Put a kept sample of a random class into `m.incoming`, and return its place."""
    n_present = 0
    for label in range(m.n_classes):
        n_present += m.shares[label].kept > 0
    label, to_pass = -1, draw(m, n_present)
    while to_pass >= 0:
        label += 1
        to_pass -= m.shares[label].kept > 0
    place = _draw_place(m, label)
    m.taken_at = m.kept_times[place]
    for j in range(m.n_features):
        m.incoming[j] = _recalled(m, place, j)
    return place
