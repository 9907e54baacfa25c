"""How a kernel reads and writes a header's fields.

Each access tells LLVM which field it touches. No two fields overlap, so LLVM may keep numbers in registers,
and vectorises a loop over several tables without first comparing their addresses.
"""

import functools
import operator
from typing import Any

from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_cast,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from online_lvq._native.fields import Header, Number, Table

_CELL = ir.IntType(64)


class _TableType(types.Array):
    """An array that knows its field. A negative index does not count from its end."""

    def __init__(self, field: str, dtype: Any, ndim: int) -> None:
        self.field = field
        super().__init__(dtype, ndim, "C", name=f"online_lvq.Table({field}, {dtype}, {ndim})")

    @property
    def key(self) -> Any:
        return self.field, self.dtype, self.ndim

    def copy(self, *arguments: Any, **keywords: Any) -> Any:
        """The type of a view, such as one of its rows."""
        view = super().copy(*arguments, **keywords)
        return _TableType(self.field, view.dtype, view.ndim) if view.layout == "C" else view


register_model(_TableType)(models.ArrayModel)
lower_cast(_TableType, types.Array)(lambda context, builder, source, target, value: value)


def touching(field: str, instruction: Any) -> Any:
    """Mark a load or a store for LLVM's type-based alias analysis."""
    node = instruction.module.add_metadata
    kind = node([field, node(["online_lvq"]), _CELL(0)])
    instruction.set_metadata("tbaa", node([kind, kind, _CELL(0)]))
    return instruction


def item_pointer(context: Any, builder: Any, kinds: Any, values: Any, offset: int = 0) -> Any:
    """Of `table[index]`, or of the item that lies `offset` further along the row."""
    table, index = kinds[:2]
    several = isinstance(index, types.BaseTuple)
    given = (
        zip(index, cgutils.unpack_tuple(builder, values[1]), strict=True) if several else [(index, values[1])]
    )
    indices = [context.cast(builder, value, kind, types.int64) for kind, value in given]
    if offset:
        indices[-1] = builder.add(indices[-1], _CELL(offset))
    model, place = context.data_model_manager[table], None
    for axis, position in enumerate(indices):
        if axis or context.enable_boundscheck:
            length = builder.extract_value(values[0], [model.get_field_position("shape"), axis])
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, position, length, axis)
        place = builder.add(builder.mul(place, length), position) if axis else position
    return builder.gep(model.get(builder, values[0], "data"), [place])


def _as_for_an_array(function: Any, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    table, *others = signature.args
    plain = signature.replace(args=(types.Array(table.dtype, table.ndim, "C"), *others))
    return context.get_function(function, plain)(builder, values)


@lower_builtin(operator.getitem, _TableType, types.Integer)
@lower_builtin(operator.getitem, _TableType, types.BaseTuple)
def _get_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    if isinstance(signature.return_type, types.Array):
        return _as_for_an_array(operator.getitem, context, builder, signature, values)
    pointer = item_pointer(context, builder, signature.args, values)
    if isinstance(signature.return_type, types.Record):
        return context.unpack_value(builder, signature.return_type, pointer)
    return touching(signature.args[0].field, builder.load(pointer))


@lower_builtin(operator.setitem, _TableType, types.Integer, types.Any)
@lower_builtin(operator.setitem, _TableType, types.BaseTuple, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, values: Any) -> None:
    table, _, kind = signature.args
    pointer = item_pointer(context, builder, signature.args, values)
    if isinstance(table.dtype, types.Record):
        context.pack_value(builder, table.dtype, values[2], pointer)
    else:
        touching(table.field, builder.store(context.cast(builder, values[2], kind, table.dtype), pointer))


class HeaderType(types.Type):
    def __init__(self, header: type[Header]) -> None:
        self.places, self.fields = header.places, header.numbers | header.tables
        super().__init__(f"{header.__module__}.{header.__qualname__}")


register_model(HeaderType)(models.OpaqueModel)


def _numba_type(field: Number[Any] | Table) -> Any:
    if isinstance(field, Table):
        return _TableType(field.name, from_dtype(field.dtype), len(field.axes))
    return types.int64 if field.kind is int else types.float64


def _pointer(builder: Any, header: Any, cell: int, pointee: Any = _CELL) -> Any:
    cells = builder.bitcast(header, _CELL.as_pointer())
    return builder.bitcast(builder.gep(cells, [_CELL(cell)]), pointee.as_pointer())


@infer_getattr
class _Attributes(AttributeTemplate):
    key = HeaderType

    def generic_resolve(self, header: HeaderType, name: str) -> Any:
        return _numba_type(header.fields[name]) if name in header.fields else None


@lower_getattr_generic(HeaderType)
def _load(context: Any, builder: Any, header_type: HeaderType, header: Any, name: str) -> Any:
    field, cell = header_type.fields[name], header_type.places[name]
    kind = _numba_type(field)
    if isinstance(field, Number):
        return touching(name, builder.load(_pointer(builder, header, cell, context.get_value_type(kind))))

    def constant(offset: int, pointee: Any = _CELL) -> Any:
        """Tables neither move nor grow during a compiled call."""
        load = builder.load(_pointer(builder, header, cell + offset, pointee))
        load.set_metadata("invariant.load", builder.module.add_metadata([]))
        return load

    shape = [constant(1 + axis) for axis in range(kind.ndim)]
    strides = [_CELL(field.dtype.itemsize)]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    # Numba's own way to build an array goes through memory, which takes far longer to compile.
    model = context.data_model_manager[kind]
    members = {
        "data": constant(0, context.get_data_type(kind.dtype).as_pointer()),
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, strides),
        "itemsize": strides[-1],
        "nitems": functools.reduce(builder.mul, shape),
    }
    array = model.get_value_type()(None)
    for member, value in members.items():
        array = model.set(builder, array, value, member)
    return array


@lower_setattr_generic(HeaderType)
def _store(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    header_type = signature.args[0]
    value = context.cast(builder, args[1], signature.args[1], _numba_type(header_type.fields[name]))
    touching(name, builder.store(value, _pointer(builder, args[0], header_type.places[name], value.type)))


def opener(header: type[Header]) -> Any:
    """The function by which a kernel gets a header of this class from its address."""

    def header_at(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return HeaderType(header)(types.int64), generate

    return intrinsic(header_at)
