"""The gaps from a position to the sample at hand, and sums over the features."""

from typing import Any

from online_lvq._kernels.model import Model
from online_lvq._kernels.sketch import WIDEST
from online_lvq._native.jit import inlined, kernel, summing


@summing
def dot(left: Any, right: Any, length: int) -> float:
    result = 0.0
    for j in range(length):
        result += left[j] * right[j]
    return result


@summing
def total(values: Any, length: int) -> float:
    result = 0.0
    for j in range(length):
        result += values[j]
    return result


@inlined
def difference(value: float, position: float, nominal: int) -> float:
    return 1.0 * (value != position) if nominal else value - position


@inlined
def scaled_gap(m: Model, position: float, j: int) -> float:
    """In units of the feature's range."""
    scaled = difference(m.sample[j], position, m.is_nominal[j]) * m.scale[j]
    return min(max(scaled, -WIDEST), WIDEST) * m.damping[j]


@kernel
def measure_gap(m: Model, position: Any) -> None:
    for j in range(m.n_features):
        m.gap[j] = scaled_gap(m, position[j], j)
