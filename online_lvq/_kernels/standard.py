"""The sample in deviations from the mean, as the class centres and the additive tables read it."""

import math

import numpy as np

from online_lvq._kernels.expert import Figures, best_score
from online_lvq._kernels.model import LARGEST, LEARNED, SCRATCH, n_padded
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import inlined, kernel
from online_lvq._native.lanes import LANES, greatest, least, load, store

DEVIATION_MEMORY = 2000
WIDEST = 12.0  # in deviations
SCORE_GAIN = 0.25


class Standard(Figures):
    deviation = Table("<f8", LEARNED, "feature")  # in the user's units
    n_measured = Number(int, LEARNED)  # samples since the experts began
    next_refresh = Number(int, LEARNED)
    # The frame, which stays fixed between two refreshes.
    frame_origin = Table("<f8", LEARNED, "feature")
    frame_scale = Table("<f8", LEARNED, "feature")  # one over the deviation, or 0
    standardised = Table(np.float32, SCRATCH, "feature")  # 0 where missing or far
    presence = Table(np.float32, SCRATCH, "feature")  # `near`, in the experts' precision


@inlined
def in_deviations(difference: float, scale: float) -> float:
    return min(max(difference * scale, -WIDEST), WIDEST)


@kernel
def standardise(m: Standard) -> None:
    z, sample, near, origin, scale = m.standardised, m.sample, m.near, m.frame_origin, m.frame_scale
    for j in range(n_padded(m)):
        z[j], m.presence[j] = in_deviations(sample[j] - origin[j], scale[j]) * near[j], near[j]


@kernel
def track_deviations(m: Standard) -> None:
    """Squares are taken in units of the range, so that neither huge nor tiny readings overflow."""
    m.n_measured += 1
    share = 1.0 / min(m.n_measured, DEVIATION_MEMORY)
    deviation, trusted, width, gap = m.deviation, m.trusted, m.width, m.gap
    for j in range(m.n_features):  # a loop over records does not vectorise, so the next one has none
        gap[j] = m.sample[j] - m.features[j].mean
    for j in range(n_padded(m)):
        unit = 1.0 / max(width[j], 1.0 / LARGEST)
        old = min(deviation[j], width[j]) * unit
        new = min(abs(gap[j]), width[j]) * unit
        deviation[j] = width[j] * math.sqrt(old * old + share * trusted[j] * (new * new - old * old))


@inlined
def inverse_deviation(m: Standard, j: int) -> float:
    return 1.0 / m.deviation[j] if m.deviation[j] > 1.0 / LARGEST else 0.0


@inlined
def enter_scores(m: Standard, scores: np.ndarray, floor: float) -> None:
    """An expert's figure is how far a class's score lies below the best, down to a floor."""
    best = best_score(m, scores)
    for c in range(0, m.n_classes, LANES):
        store(m.figures, (m.n_figures, c), least(greatest(load(scores, c) - best, floor), 0.0) * SCORE_GAIN)
