"""Reading Python objects from a kernel through CPython's C API, and calling back into Python.

Objects travel as addresses. The caller holds the GIL and keeps them alive.
"""

import ctypes
import functools
import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

_WORD = ir.IntType(64)
# An object's header ends with the address of its type, and a float's value follows its header.
TYPE_OFFSET, FLOAT_OFFSET = object.__basicsize__ - 8, object.__basicsize__


@functools.cache
def check_object_layout() -> None:
    probe = 0.1234
    if not (
        sys.implementation.name == "cpython"
        and ctypes.sizeof(ctypes.c_void_p) == 8
        and ctypes.c_int64.from_address(id(probe) + TYPE_OFFSET).value == id(float)
        and ctypes.c_double.from_address(id(probe) + FLOAT_OFFSET).value == probe
    ):
        raise RuntimeError(
            f"online_lvq cannot read the objects of this Python ({sys.version}); use a 64-bit CPython"
        )


class _AnyObject(types.Type):
    """An argument that is passed as it is, with no conversion."""

    def __init__(self) -> None:
        super().__init__("online_lvq.AnyObject")


ANY_OBJECT = _AnyObject()
register_model(_AnyObject)(models.OpaqueModel)
unbox(_AnyObject)(lambda _, pointer, context: NativeValue(pointer))


@intrinsic
def address_of(_: Any, argument: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(args[0], _WORD)

    return types.int64(ANY_OBJECT), generate


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call a C API function all of whose arguments are pointers."""
    pointer = cgutils.voidptr_t
    pointers = [(builder.inttoptr if arg.type == _WORD else builder.bitcast)(arg, pointer) for arg in args]
    kind = ir.FunctionType(result, [pointer] * len(args))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), pointers)


@intrinsic
def next_item(_: Any, mapping: Any, position: Any) -> Any:
    """The next position, key and value. The key is 0 after the last item."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        slots = [cgutils.alloca_once_value(builder, start) for start in (args[1], _WORD(0), _WORD(0))]
        _call(builder, "PyDict_Next", ir.IntType(32), args[0], *slots)
        return context.make_tuple(builder, signature.return_type, [builder.load(slot) for slot in slots])

    return types.UniTuple(types.int64, 3)(types.int64, types.int64), generate


@intrinsic
def lookup(_: Any, mapping: Any, key: Any) -> Any:
    """The int that a dict holds for a key, or -1."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = cgutils.alloca_once_value(builder, _WORD(-1))
        found = _call(builder, "PyDict_GetItem", cgutils.voidptr_t, *args)
        with builder.if_then(cgutils.is_not_null(builder, found)):
            builder.store(_call(builder, "PyLong_AsSsize_t", _WORD, found), result)
        return builder.load(result)

    return types.int64(types.int64, types.int64), generate


def _peek(offset: int, kind: Any) -> Any:
    """An intrinsic that reads one field of an object."""

    def peek(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pointer = context.get_value_type(kind).as_pointer()
            return builder.load(builder.inttoptr(builder.add(args[0], _WORD(offset)), pointer))

        return kind(types.int64), generate

    return intrinsic(peek)


type_of = _peek(TYPE_OFFSET, types.int64)
peek_float = _peek(FLOAT_OFFSET, types.float64)


@intrinsic
def as_float(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "PyFloat_AsDouble", ir.DoubleType(), *args)

    return types.float64(types.int64), generate


@intrinsic
def as_int(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "PyLong_AsLongLong", _WORD, *args)

    return types.int64(types.int64), generate


@intrinsic
def caught_error(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        failed = cgutils.is_not_null(builder, _call(builder, "PyErr_Occurred", cgutils.voidptr_t))
        _call(builder, "PyErr_Clear", ir.VoidType())
        return failed

    return types.boolean(), generate


@intrinsic
def call_back(_: Any, address: Any, request: Any) -> Any:
    """Call a ctypes function of one int64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [_WORD])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), [args[1]])
        return context.get_dummy_value()

    return types.none(types.int64, types.int64), generate
