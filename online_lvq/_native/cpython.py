"""Reading Python objects from a kernel through CPython's C API, and calling back into Python.

Objects travel as addresses. The caller holds the GIL and keeps them alive.
"""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, box, intrinsic, models, register_model, unbox

from online_lvq._native.jit import inlined

_WORD = ir.IntType(64)
# An object's header ends with the address of its type, and a float's value follows its header.
TYPE_OFFSET, FLOAT_OFFSET = object.__basicsize__ - 8, object.__basicsize__
_PROBE = 0.1234
# On a Python that lays its objects out otherwise, the C API reads them, a little more slowly.
KNOWN_LAYOUT = (
    ctypes.c_int64.from_address(id(_PROBE) + TYPE_OFFSET).value == id(float)
    and ctypes.c_double.from_address(id(_PROBE) + FLOAT_OFFSET).value == _PROBE
)
# Offsets in a dict, and in its table of keys, whose items follow its index.
_KEYS, _SHARED_VALUES = 32, 40
_LOG_INDEX_SIZE, _KIND, _N_ITEMS, _INDEX = 9, 10, 24, 32
_TEXT_KEYS = 1


def _finds_items(probe: dict[str, float]) -> bool:
    keys = ctypes.c_int64.from_address(id(probe) + _KEYS).value
    items = keys + _INDEX + (1 << ctypes.c_uint8.from_address(keys + _LOG_INDEX_SIZE).value)
    return [*(ctypes.c_int64 * 2).from_address(items)] == [*map(id, [*probe, *probe.values()])]


# This probe follows a pointer, so it is only tried on versions where that is known to be safe.
KNOWN_DICT_LAYOUT = (
    KNOWN_LAYOUT and FLOAT_OFFSET == 16 and sys.version_info < (3, 15) and _finds_items({"a": 1.0})
)


class _AnyObject(types.Type):
    """An argument or a result that is passed as it is, with no conversion."""

    def __init__(self) -> None:
        super().__init__("online_lvq.AnyObject")


ANY_OBJECT = _AnyObject()
register_model(_AnyObject)(models.OpaqueModel)
unbox(_AnyObject)(lambda _, pointer, context: NativeValue(pointer))
box(_AnyObject)(lambda _, pointer, context: pointer)


@intrinsic
def address_of(_: Any, argument: Any) -> Any:
    return types.int64(ANY_OBJECT), lambda context, builder, signature, args: builder.ptrtoint(args[0], _WORD)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call a C API function all of whose arguments are pointers."""
    pointer = cgutils.voidptr_t
    pointers = [(builder.inttoptr if arg.type == _WORD else builder.bitcast)(arg, pointer) for arg in args]
    kind = ir.FunctionType(result, [pointer] * len(args))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), pointers)


def _has_failed(builder: Any) -> Any:
    return cgutils.is_not_null(builder, _call(builder, "PyErr_Occurred", cgutils.voidptr_t))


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
    """The int that a dict holds for a key, or -1. An error in the key's hash, such as Ctrl-C, is raised."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = cgutils.alloca_once_value(builder, _WORD(-1))
        found = _call(builder, "PyDict_GetItemWithError", cgutils.voidptr_t, *args)
        with builder.if_else(cgutils.is_not_null(builder, found)) as (present, absent):
            with present:
                builder.store(_call(builder, "PyLong_AsSsize_t", _WORD, found), result)
            with absent, builder.if_then(_has_failed(builder), likely=False):
                context.call_conv.return_exc(builder)
        return builder.load(result)

    return types.int64(types.int64, types.int64), generate


@intrinsic
def plain_int(_: Any, argument: Any) -> Any:
    """The value of an argument that is an int. Anything else raises a TypeError."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = _call(builder, "PyLong_AsSsize_t", _WORD, args[0])
        with (
            builder.if_then(builder.icmp_signed("==", value, _WORD(-1)), likely=False),
            builder.if_then(_has_failed(builder)),
        ):
            context.call_conv.return_exc(builder)
        return value

    return types.int64(ANY_OBJECT), generate


@intrinsic
def new_int(_: Any, number: Any) -> Any:
    """For an entry to return."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_python_api(builder).long_from_ssize_t(args[0])

    return ANY_OBJECT(types.int64), generate


@intrinsic
def new_reference(_: Any, address: Any) -> Any:
    """For an entry to return."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _call(builder, "Py_IncRef", ir.VoidType(), args[0])
        return builder.inttoptr(args[0], cgutils.voidptr_t)

    return ANY_OBJECT(types.int64), generate


def _of_object(kind: Any, read: Callable[[Any, Any, Any], Any]) -> Any:
    """An intrinsic that reads a number of this kind from an object."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return read(builder, context.get_value_type(kind), args[0])

    return intrinsic(lambda _, address: (kind(types.int64), generate))


def _at(offset: int) -> Callable[[Any, Any, Any], Any]:
    return lambda b, kind, start: b.load(b.inttoptr(b.add(start, _WORD(offset)), kind.as_pointer()))


def _ask_type(builder: Any, _: Any, address: Any) -> Any:
    kind = _call(builder, "PyObject_Type", cgutils.voidptr_t, address)
    _call(builder, "Py_DecRef", ir.VoidType(), kind)
    return builder.ptrtoint(kind, _WORD)


_word_at, _byte_at = _of_object(types.int64, _at(0)), _of_object(types.uint8, _at(0))
as_float = _of_object(types.float64, lambda builder, *rest: _call(builder, "PyFloat_AsDouble", *rest))
as_int = _of_object(types.int64, lambda builder, *rest: _call(builder, "PyLong_AsLongLong", *rest))
type_of = _of_object(types.int64, _at(TYPE_OFFSET) if KNOWN_LAYOUT else _ask_type)
peek_float = _of_object(types.float64, _at(FLOAT_OFFSET)) if KNOWN_LAYOUT else as_float


@inlined
def text_items(mapping: int) -> tuple[int, int]:
    """The address and the number of a dict's items, if its keys are text and its own. Otherwise none."""
    if not KNOWN_DICT_LAYOUT:
        return 0, 0
    keys = _word_at(mapping + _KEYS)
    if _word_at(mapping + _SHARED_VALUES) or _byte_at(keys + _KIND) != _TEXT_KEYS:
        return 0, 0
    return keys + _INDEX + (1 << _byte_at(keys + _LOG_INDEX_SIZE)), _word_at(keys + _N_ITEMS)


@inlined
def item_at(items: int, position: int) -> tuple[int, int]:
    """A key and its value. The key is 0 where an item was deleted."""
    return _word_at(items + 16 * position), _word_at(items + 16 * position + 8)


@intrinsic
def caught_error(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        failed = _has_failed(builder)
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
