"""Reading a Python dict from a kernel, and calling back into Python.

Unpacking a dict in Python costs more than all the maths, so the kernel walks it through CPython's C API.
Objects travel as addresses. The caller holds the GIL and keeps them alive.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from online_lvq._kernels.jit import inlined
from online_lvq._kernels.model import Model

_WORD = ir.IntType(64)


class _AnyObject(types.Type):
    """An argument that is passed as it is, with no conversion."""

    def __init__(self) -> None:
        super().__init__("online_lvq.AnyObject")


ANY_OBJECT = _AnyObject()
register_model(_AnyObject)(models.OpaqueModel)
unbox(_AnyObject)(lambda _, pointer, context: NativeValue(pointer))


@intrinsic
def _address_of(_: Any, argument: Any) -> Any:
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
def _next_item(_: Any, mapping: Any, position: Any) -> Any:
    """The next position, key and value. The key is 0 after the last item."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        slots = [cgutils.alloca_once_value(builder, start) for start in (args[1], _WORD(0), _WORD(0))]
        _call(builder, "PyDict_Next", ir.IntType(32), args[0], *slots)
        return context.make_tuple(builder, signature.return_type, [builder.load(slot) for slot in slots])

    return types.UniTuple(types.int64, 3)(types.int64, types.int64), generate


@intrinsic
def _lookup(_: Any, mapping: Any, key: Any) -> Any:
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


# An object's header ends with the address of its type, and a float's value follows its header.
_type_of = _peek(object.__basicsize__ - 8, types.int64)
_peek_float = _peek(object.__basicsize__, types.float64)


@intrinsic
def _as_float(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "PyFloat_AsDouble", ir.DoubleType(), *args)

    return types.float64(types.int64), generate


@intrinsic
def _caught_error(_: Any) -> Any:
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


@inlined
def read_dict(m: Model, argument: Any, learning: bool, in_guard: bool) -> bool:
    """Fill `m.incoming`. False if Python must look first: an odd value, a new feature, or a busy model."""
    x = _address_of(argument)
    if (m.guarded and not in_guard) or _type_of(x) != m.dict_type:
        return False
    incoming, names, n_features, absent = m.incoming, m.name_address, m.n_features, m.absent_value
    for j in range(n_features):
        incoming[j] = absent
    position = index = 0
    while True:
        position, key, value = _next_item(x, position)
        if key == 0:
            return True
        kind = _type_of(value)
        if kind == m.float_type:
            number = _peek_float(value)
        elif value == m.none:
            number = np.nan
        elif _lookup(m.number_types, kind) >= 0:
            number = _as_float(value)
            if number == -1.0 and _caught_error():
                return False
        else:
            return False
        # Streams mostly repeat the same key objects in the same order, which spares the lookup.
        if index < n_features and key == names[index]:
            column = m.name_column[index]
        elif in_guard or _type_of(key) == m.str_type or _type_of(key) == m.int_type:
            column = _lookup(m.column_by_name, key)
        else:  # its hash might run Python code, and so let another thread in
            return False
        index += 1
        if column >= 0:
            incoming[column] = number
        elif learning:
            return False
