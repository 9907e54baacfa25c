"""The metrics that are a matrix, or a matrix for each class. The default model runs none of this."""

import math
from typing import Any

from online_lvq._kernels.gaps import dot, measure_gap
from online_lvq._kernels.model import LARGEST, LOCAL_MATRIX, MATRIX, Model
from online_lvq._native.jit import deferred, inlined, kernel

MATRIX_GAIN = 0.1
LARGEST_CHANGE = 0.5  # of a relevance or a matrix, relative to its size, in one bounded step


@inlined
def _matrix_of(m: Model, label: int) -> int:
    return label if m.metric == LOCAL_MATRIX else 0


@inlined
def _n_matrices(m: Model) -> int:
    return m.n_classes if m.metric == LOCAL_MATRIX else 1


@kernel
def squared_norm(m: Model, matrix: Any) -> float:
    result = 0.0
    for r in range(m.rank):
        result += dot(matrix[r], matrix[r], m.n_features)
    return result


@kernel
def _replace_matrix(m: Model, index: int, proposal: Any) -> None:
    """Take the proposal, scaled so that its metric has a trace of 1, unless that cannot be done."""
    size, omega = squared_norm(m, proposal), m.omega[index]
    if 1.0 / LARGEST < size < LARGEST:
        shrink = 1.0 / math.sqrt(size)
        for r in range(m.rank):
            for j in range(m.n_features):
                omega[r, j] = proposal[r, j] * shrink


@deferred("matrices")
def project_gap(m: Model, label: int) -> float:
    """`m.projection`: `m.gap` under that class's matrix. Returns its squared length."""
    omega = m.omega[_matrix_of(m, label)]
    for r in range(m.rank):
        m.projection[r] = dot(omega[r], m.gap, m.n_features)
    return dot(m.projection, m.projection, m.rank)


@deferred("matrices")
def weigh_gap_by_matrix(m: Model, label: int) -> None:
    project_gap(m, label)
    direction, omega = m.direction, m.omega[_matrix_of(m, label)]
    for j in range(m.n_features):
        direction[j] = 0.0
    for r in range(m.rank):
        along = m.projection[r]
        for j in range(m.n_features):
            direction[j] += along * omega[r, j]
    for j in range(m.n_features):
        direction[j] *= m.present[j]


@deferred("matrices")
def clear_matrix_gradients(m: Model) -> None:
    for index in range(_n_matrices(m)):
        for r in range(m.rank):
            for j in range(m.n_features):
                m.omega_gradient[index, r, j] = 0.0


@deferred("matrices")
def add_matrix_gradient(m: Model, k: int, slope: float) -> None:
    measure_gap(m, m.positions[k])
    project_gap(m, m.labels[k])
    gradient = m.omega_gradient[_matrix_of(m, m.labels[k])]
    for r in range(m.rank):
        along = 2.0 * slope * m.projection[r]
        for j in range(m.n_features):
            gradient[r, j] += along * m.gap[j]


@deferred("matrices")
def step_matrices(m: Model, rate: float) -> None:
    for index in range(_n_matrices(m)):
        omega, proposal = m.omega[index], m.omega_gradient[index]
        size = math.sqrt(squared_norm(m, proposal))
        if size > 0.0:
            length = min(MATRIX_GAIN * rate, LARGEST_CHANGE) / (1.0 + size) if m.bounded else rate
            for r in range(m.rank):
                for j in range(m.n_features):
                    proposal[r, j] = (omega[r, j] - length * proposal[r, j]) * m.features[j].awake
            _replace_matrix(m, index, proposal)


@deferred("matrices")
def wake_in_matrices(m: Model, j: int, share: float) -> None:
    for index in range(_n_matrices(m)):
        if m.metric == MATRIX or m.classes[index].prototypes > 0:
            m.omega[index, j % m.rank, j] = math.sqrt(share)
            _replace_matrix(m, index, m.omega[index])


@deferred("matrices")
def start_local_matrix(m: Model, label: int) -> None:
    for j in range(m.n_features):
        m.omega[label, j % m.rank, j] = m.features[j].awake
    _replace_matrix(m, label, m.omega[label])
