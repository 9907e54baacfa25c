"""The exponential and the logarithm of lanes. The C library would take one number at a time."""

import math
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from online_lvq._native.jit import inlined
from online_lvq._native.lanes import greatest, multiply_add

LEAST_EXPONENT = -60.0  # further down, products of the result could be subnormal, and so very slow
_MANTISSA_BITS = 23
_ROOT_OF_HALF = 0x3F3504F3  # as a float32's bits
_LN2 = math.log(2.0)
_LN2_HIGH = 355 / 512  # its multiples are exact


def _words(lanes: Any) -> Any:
    return ir.VectorType(ir.IntType(32), lanes.width)


def _all(lanes: Any, word: int) -> Any:
    return _words(lanes)([word] * lanes.width)


@intrinsic
def _truncated(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.sitofp(builder.fptosi(values[0], _words(lanes)), lanes.vector)

    return lanes(lanes), generate


@intrinsic
def _doubled(_: Any, lanes: Any, times: Any) -> Any:
    """`lanes * 2 ** times`, for whole `times` that keep the result normal."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        shift = builder.shl(builder.fptosi(values[1], _words(lanes)), _all(lanes, _MANTISSA_BITS))
        return builder.bitcast(builder.add(builder.bitcast(values[0], _words(lanes)), shift), lanes.vector)

    return lanes(lanes, times), generate


@intrinsic
def _nearest_power(_: Any, lanes: Any) -> Any:
    """The exponent of the power of 2 that is within a factor of root 2."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        bits = builder.sub(builder.bitcast(values[0], _words(lanes)), _all(lanes, _ROOT_OF_HALF))
        return builder.sitofp(builder.ashr(bits, _all(lanes, _MANTISSA_BITS)), lanes.vector)

    return lanes(lanes), generate


@inlined
def exponential(x: Any) -> Any:
    """Of values up to 0. Taylor's series serves for what is left after the nearest multiple of ln 2."""
    x = greatest(x, LEAST_EXPONENT)
    times = _truncated(multiply_add(x, 1.0 / _LN2, -0.5))
    r = multiply_add(times, _LN2_HIGH - _LN2, multiply_add(times, -_LN2_HIGH, x))
    square = r * r
    high = multiply_add(square, 1 / 720, multiply_add(r, 1 / 120, 1 / 24))
    middle = multiply_add(square, high, multiply_add(r, 1 / 6, 1 / 2))
    return _doubled(multiply_add(square, middle, r + 1.0), times)


@inlined
def logarithm(x: Any) -> Any:
    """Of values from 1. Near 1, ln x = 2 artanh s, where s = (x - 1) / (x + 1)."""
    power = _nearest_power(x)
    near_one = _doubled(x, 0.0 - power)
    s = (near_one - 1.0) / (near_one + 1.0)
    square = s * s
    series = multiply_add(
        square * square, multiply_add(square, 2 / 7, 2 / 5), multiply_add(square, 2 / 3, 2.0)
    )
    return multiply_add(s, series, power * _LN2)
