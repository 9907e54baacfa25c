"""Random numbers whose whole state is a count, so that a stored model resumes bit for bit."""

import numpy as np

from online_lvq._kernels.model import Model
from online_lvq._native.jit import kernel


@kernel
def draw(m: Model, n: int) -> int:
    """A whole number below n, from the SplitMix64 generator (Steele, Lea and Flood, 2014)."""
    m.n_draws += 1
    bits = np.uint64(m.n_draws) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((bits >> np.uint64(32)) * np.uint64(n) >> np.uint64(32)))
