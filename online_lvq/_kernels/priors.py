"""How common each class is: keeping the probabilities true to that, or making them ignore it.

Rehearsal shows a rare class far more often than the stream does. So each class's chance is divided by
`1 + inflation`, which is fitted to the fresh samples.
"""

import numpy as np

from online_lvq._kernels.model import LEARNED, SETTING
from online_lvq._kernels.rehearsal import Rehearsal, is_quiet
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import inlined, kernel

RATE = 0.3
TOLERANCE = 0.005  # this much is left uncorrected, or a fault would fade for as long as it stayed away
BALANCING_FLOOR = 0.02  # added to each frequency, so that a trace of a chance cannot decide for a rare class


class Priors(Rehearsal):
    balanced = Number(int, SETTING)
    inflation = Table("<f8", LEARNED, "class")


@inlined
def _per_sample(m: Priors) -> float:
    n_samples = 0
    for label in range(m.n_classes):
        n_samples += m.classes[label].samples
    return 1.0 / max(n_samples, 1)


@inlined
def _deflate(m: Priors, chances: np.ndarray) -> float:
    """Into `m.probabilities`, whose sum is returned."""
    everyone = 0.0
    for label in range(m.n_classes):
        m.probabilities[label] = chances[label] / (1.0 + m.inflation[label])
        everyone += m.probabilities[label]
    return everyone


@kernel
def apply_priors(m: Priors, chances: np.ndarray) -> None:
    """`m.probabilities`, which do not add up to 1 yet."""
    _deflate(m, chances)
    if m.balanced:
        per_sample = _per_sample(m)
        for label in range(m.n_classes):
            m.probabilities[label] /= m.classes[label].samples * per_sample + BALANCING_FLOOR


@kernel
def fit_inflation(m: Priors, chances: np.ndarray, own: int) -> None:
    """A quiet class is held to its frequency in the whole stream, since it may well come back."""
    n_concerned = 0
    for label in range(m.n_classes):
        n_concerned += is_quiet(m, label) | (m.inflation[label] > 0.0)
    if not n_concerned:
        return
    norm, per_sample = 1.0 / _deflate(m, chances), _per_sample(m)
    for label in range(m.n_classes):
        quiet = is_quiet(m, label)
        if quiet or m.inflation[label] > 0.0:
            due = m.classes[label].samples * per_sample if quiet else 1.0 * (label == own)
            excess = m.probabilities[label] * norm - due - TOLERANCE
            m.inflation[label] = max((1.0 + m.inflation[label]) * (1.0 + RATE * excess) - 1.0, 0.0)
