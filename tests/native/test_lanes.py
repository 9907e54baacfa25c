"""What kernels use in place of the C library and of Numba's `range`, against NumPy and Python."""

import numpy as np

from online_lvq._native.access import opener
from online_lvq._native.cache import INT, entry
from online_lvq._native.elementary import exponential, logarithm
from online_lvq._native.fields import Header, Role, Table
from online_lvq._native.jit import kernel
from online_lvq._native.lanes import LANES, load, store


class Values(Header):
    given = Table(np.float32, Role.SCRATCH, "value")
    powers = Table(np.float32, Role.SCRATCH, "value")
    logarithms = Table(np.float32, Role.SCRATCH, "value")


values_at = opener(Values)


@kernel
def evaluate(m):
    for i in range(0, len(m.given), LANES):
        store(m.powers, i, exponential(0.0 - load(m.given, i)))
        store(m.logarithms, i, logarithm(load(m.given, i) + 1.0))


@kernel
def digits(start, stop, step):
    number = 0
    for i in range(start, stop, step):
        number = 10 * number + i
    return number


@entry(INT)
def run_evaluate(address):
    evaluate(values_at(address))


@entry(INT, INT, INT)
def run_digits(start, stop, step):
    return digits(start, stop, step)


def test_exponentials_and_logarithms_have_the_precision_of_float32():
    values = Values()
    values.allocate({"value": 8000})
    values.given[1:] = np.geomspace(1e-9, 1e12, 7999)
    run_evaluate.call(values.address)
    given = values.given
    np.testing.assert_allclose(values.powers, np.exp(-given.astype(float).clip(max=60)), rtol=4e-7)
    np.testing.assert_allclose(values.logarithms, np.log((given + np.float32(1)).astype(float)), rtol=4e-7)
    assert (values.powers[0], values.logarithms[0]) == (1.0, 0.0)


def test_a_range_counts_as_pythons_does():
    for bounds in [
        (1, 5, 1),
        (1, 9, 4),
        (1, 10, 4),
        (3, 3, 1),
        (4, 2, 1),
        (4, -1, -1),
        (9, 1, -3),
        (1, 4, -1),
    ]:
        assert run_digits.call(*bounds) == digits(*bounds)
