"""How far a sample lies from the model, and the memory of how far the latest ones lay."""

from online_lvq._kernels.jit import kernel, merged
from online_lvq._kernels.metrics import dot, measure_gap, total
from online_lvq._kernels.model import NOBODY, Model

MEMORY = 1000
STRANGEST = 1e30  # fits the memory's float32


@kernel
def strangeness(m: Model) -> float:
    """The mean squared gap to the nearest prototype.

    Relevances are left out: a feature that tells no two classes apart can still show a fault.
    """
    nearest = m.plus
    if nearest == NOBODY or (m.minus != NOBODY and m.keys[m.minus] < m.keys[nearest]):
        nearest = m.minus
    measure_gap(m, nearest)
    return min(dot(m.gap, m.gap, m.n_features) / max(total(m.present, m.n_features), 1.0), STRANGEST)


@merged
def remember_strangeness(m: Model) -> None:
    m.remembered[m.n_remembered % MEMORY] = strangeness(m)
    m.n_remembered += 1
