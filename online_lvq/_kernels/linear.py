"""Sums of products and a solver, for symmetric float32 matrices that are given by their upper triangle."""

import math

import numpy as np

from online_lvq._native.jit import inlined, kernel
from online_lvq._native.lanes import LANES, WIDE, filled, filled_wide, load, load_wide, multiply_add, store


@inlined
def add_products(row: np.ndarray, i: int, n: int, terms: np.ndarray, n_terms: int, sign: float) -> None:
    """Make `row`, which is row i of an n by n matrix, that of `matrix + sign * terms.T @ terms`."""
    j = i - i % LANES
    while j < n:
        if j % WIDE == 0 and j + 2 * WIDE - LANES < n:
            first = second = filled_wide(0.0)
            for p in range(n_terms):
                first = multiply_add(load_wide(terms, (p, j)), terms[p, i], first)
                second = multiply_add(load_wide(terms, (p, j + WIDE)), terms[p, i], second)
            store(row, j, load_wide(row, j) + first * sign)
            store(row, j + WIDE, load_wide(row, j + WIDE) + second * sign)
            j += 2 * WIDE
        else:
            sums = filled(0.0)
            for p in range(n_terms):
                sums = multiply_add(load(terms, (p, j)), terms[p, i], sums)
            store(row, j, load(row, j) + sums * sign)
            j += LANES


@kernel
def solve(matrix: np.ndarray, n: int, least_pivot: float, sides: np.ndarray, n_sides: int) -> None:
    """`matrix` becomes its Cholesky factor, and the columns of `sides` become the solutions."""
    for i in range(n):
        add_products(matrix[i], i, n, matrix, i, -1.0)
        root = math.sqrt(max(matrix[i, i], least_pivot))  # as it must be, but for rounding
        for j in range(i - i % LANES, n, LANES):
            store(matrix, (i, j), load(matrix, (i, j)) * (1.0 / root))
        matrix[i, i] = root
    for c in range(0, n_sides, LANES):
        for i in range(n):
            known = load(sides, (i, c)) * (1.0 / matrix[i, i])
            store(sides, (i, c), known)
            for later in range(i + 1, n):
                store(sides, (later, c), load(sides, (later, c)) - known * matrix[i, later])
        for i in range(n - 1, -1, -1):
            known = load(sides, (i, c)) * (1.0 / matrix[i, i])
            store(sides, (i, c), known)
            for earlier in range(i):
                store(sides, (earlier, c), load(sides, (earlier, c)) - known * matrix[earlier, i])
