"""Short vectors of float32, which a kernel uses like numbers.

LLVM vectorises a plain loop only behind checks of length and overlap, which cost more than a sum over a few
classes. Tables that are read in lanes are padded to a whole number of them. On a processor with narrower
registers, LLVM splits each vector up.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from online_lvq._native.access import item_pointer, touching

LANES, WIDE = 8, 16
_INDEX, _WORD = ir.IntType(32), ir.IntType(64)


class _Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.width, self.vector = width, ir.VectorType(ir.FloatType(), width)
        super().__init__(f"online_lvq.Lanes{width}")


register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _shuffled(builder: Any, vector: Any, indices: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(indices))(indices))


def _spread(context: Any, builder: Any, lanes: _Lanes, kinds: Any, values: Any) -> list[Any]:
    """Lanes stay as they are, and a number goes into every lane."""
    vectors = []
    for kind, value in zip(kinds, values, strict=True):
        if not isinstance(kind, _Lanes):
            number = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(lanes.vector(ir.Undefined), number, _INDEX(0))
            value = _shuffled(builder, first, [0] * lanes.width)
        vectors.append(value)
    return vectors


def _define_operator(function: Any, instruction: str) -> None:
    @type_callable(function)
    def result(_: Any) -> Any:
        return lambda first, second: next((k for k in (first, second) if isinstance(k, _Lanes)), None)

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*_spread(context, builder, call.return_type, call.args, values))

    for kinds in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        lower_builtin(function, *kinds)(generate)


for _function in (operator.add, operator.iadd, operator.sub, operator.mul):
    _define_operator(_function, "f" + _function.__name__.removeprefix("i"))
_define_operator(operator.truediv, "fdiv")


def _place(context: Any, builder: Any, lanes: _Lanes, call: Any, values: Any) -> Any:
    if context.enable_boundscheck:
        item_pointer(context, builder, call.args, values, lanes.width - 1)
    return builder.bitcast(item_pointer(context, builder, call.args, values), lanes.vector.as_pointer())


def _index_of(table: Any) -> Any:
    return types.UniTuple(types.int64, table.ndim) if table.ndim > 1 else types.int64


def _makers(lanes: _Lanes) -> tuple[Any, Any]:
    def load(_: Any, table: Any, index: Any) -> Any:
        """`table[index]` and the values that follow it."""

        def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
            return touching(table.field, builder.load(_place(context, builder, lanes, call, values), align=4))

        return lanes(table, _index_of(table)), generate

    def filled(_: Any, number: Any) -> Any:
        def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
            return _spread(context, builder, lanes, call.args, values)[0]

        return lanes(number), generate

    return intrinsic(load), intrinsic(filled)


load, filled = _makers(_Lanes(LANES))
load_wide, filled_wide = _makers(_Lanes(WIDE))


@intrinsic
def store(_: Any, table: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        touching(
            table.field, builder.store(values[2], _place(context, builder, lanes, call, values), align=4)
        )
        return context.get_dummy_value()

    return types.none(table, _index_of(table), lanes), generate


def _lesser(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), first, second)


def _greater(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _sum(builder: Any, first: Any, second: Any) -> Any:
    return builder.fadd(first, second)


def _lane_by_lane(combine: Any) -> Any:
    def pairwise(_: Any, lanes: Any, other: Any) -> Any:
        def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
            return combine(builder, *_spread(context, builder, lanes, call.args, values))

        return lanes(lanes, other), generate

    return intrinsic(pairwise)


def _across_lanes(combine: Any) -> Any:
    def reduced(_: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
            vector, width = values[0], lanes.width
            while width := width // 2:
                halves = (_shuffled(builder, vector, [*range(start, start + width)]) for start in (0, width))
                vector = combine(builder, *halves)
            return builder.extract_element(vector, _INDEX(0))

        return types.float32(lanes), generate

    return intrinsic(reduced)


least, greatest = map(_lane_by_lane, (_lesser, _greater))
lowest, highest, sum_of = map(_across_lanes, (_lesser, _greater, _sum))


@intrinsic
def multiply_add(_: Any, lanes: Any, factor: Any, term: Any) -> Any:
    """`lanes * factor + term`, in one instruction where the processor has it."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        first, second, third = _spread(context, builder, lanes, call.args, values)
        return builder.fadd(builder.fmul(first, second, flags=["contract"]), third, flags=["contract"])

    return lanes(lanes, factor, term), generate


@intrinsic
def indicator(_: Any, lane: Any) -> Any:
    """1 in that lane, if there is one, and 0 in the others."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        (wanted,) = _spread(context, builder, lanes, call.args, values)
        flags = builder.fcmp_ordered("==", wanted, lanes.vector([*map(float, range(LANES))]))
        return builder.uitofp(flags, lanes.vector)

    lanes = _Lanes(LANES)
    return lanes(lane), generate


@intrinsic
def where(_: Any, flags: Any, lanes: Any, otherwise: Any) -> Any:
    """`lanes` where the flags are above 0."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        given, first, second = _spread(context, builder, flags, call.args, values)
        return builder.select(builder.fcmp_ordered(">", given, flags.vector(None)), first, second)

    return flags(flags, lanes, otherwise), generate


@intrinsic
def at_most(_: Any, lanes: Any, limit: Any) -> Any:
    """An integer with a bit for each lane."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        flags = builder.fcmp_ordered("<=", *_spread(context, builder, lanes, call.args, values))
        return builder.zext(builder.bitcast(flags, ir.IntType(lanes.width)), _WORD)

    return types.int64(lanes, limit), generate


@intrinsic
def counting(_: Any, counts: Any, lanes: Any, limit: Any) -> Any:
    """One more in each lane that is at least the limit."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        flags = builder.fcmp_ordered(">=", *_spread(context, builder, lanes, call.args[1:], values[1:]))
        return builder.select(flags, builder.fadd(values[0], lanes.vector([1.0] * lanes.width)), values[0])

    return lanes(counts, lanes, limit), generate


@intrinsic
def hiding(_: Any, lanes: Any, tags: Any, tag: Any, keep_equal: Any) -> Any:
    """Infinite in the lanes whose tag differs, or else in those whose tag is equal."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        equal = builder.fcmp_ordered("==", *_spread(context, builder, lanes, call.args[1:3], values[1:3]))
        hidden = lanes.vector([float("inf")] * lanes.width)
        choices = builder.select(equal, values[0], hidden), builder.select(equal, hidden, values[0])
        return builder.select(values[3], *choices)

    return lanes(lanes, tags, tag, types.boolean), generate


@intrinsic
def either(typing: Any, condition: Any, first: Any, second: Any) -> Any:
    """`first if condition else second`, of two numbers. It has no branch, so a loop around it vectorises."""
    kind = typing.unify_types(first, second)
    return kind(types.boolean, kind, kind), lambda context, builder, call, values: builder.select(*values)


@intrinsic
def first_bit(_: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, call, values: builder.cttz(values[0], cgutils.false_bit)


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, call, values: builder.ctpop(values[0])
