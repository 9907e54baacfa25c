"""Lighter forms of `min`, `max` and `range`, which `pipeline.py` puts in the place of Numba's own."""

from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, imputils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_WORD = ir.IntType(64)


def _extreme(comparison: str) -> Any:
    """Of two numbers. Numba would compile a function for each pair of types."""

    def extreme(typing: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            compare = builder.icmp_signed if getattr(kind, "signed", False) else builder.icmp_unsigned
            compare = builder.fcmp_ordered if isinstance(kind, types.Float) else compare
            return builder.select(compare(comparison, values[1], values[0]), values[1], values[0])

        kind = typing.unify_types(first, second)
        return kind(kind, kind), generate

    return intrinsic(extreme)


class _Counter(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("online_lvq.Counter", types.int64)


@register_model(_Counter)
class _CounterModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        members = [
            ("place", types.EphemeralPointer(types.int64)),
            ("stop", types.int64),
            ("step", types.int64),
        ]
        super().__init__(manager, kind, members)


def _range(*bounds: int) -> Any:
    """For a `for` loop. Numba would first work out the number of turns, which costs more than one turn."""


@type_callable(_range)
def _type_range(_: Any) -> Any:
    return lambda first, second=None, third=None: _Counter()


@lower_builtin(_range, types.VarArg(types.Any))
def _start(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    given = [context.cast(builder, *pair, types.int64) for pair in zip(values, signature.args, strict=True)]
    start, stop, step = [_WORD(0), *given, _WORD(1)] if len(given) == 1 else [*given, _WORD(1)][:3]
    return cgutils.make_anonymous_struct(builder, [cgutils.alloca_once_value(builder, start), stop, step])


@lower_builtin("iternext", _Counter)
@imputils.iternext_impl(imputils.RefType.UNTRACKED)
def _advance(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    place, stop, step = (builder.extract_value(values[0], i) for i in range(3))
    value = builder.load(place)
    rising = builder.icmp_signed(">", step, _WORD(0))
    result.set_valid(builder.select(rising, *(builder.icmp_signed(way, value, stop) for way in "<>")))
    result.yield_(value)
    builder.store(builder.add(value, step, flags=["nsw"]), place)


_BUILTINS = {"min": _extreme("<"), "max": _extreme(">"), "_range": _range}


def with_light_builtins(function: Any) -> Any:
    code = function.__code__
    names = tuple("_range" if name == "range" else name for name in code.co_names)  # Numba guards that name
    return FunctionType(
        code.replace(co_names=names), function.__globals__ | _BUILTINS, closure=function.__closure__
    )
