"""Fields that Python and the kernels both read and write, as attributes of one object.

Each argument of a compiled call costs as much as a small search, so a kernel gets a single address: that
of a header of 8-byte cells. A number lives in one cell. A table's cells hold its address and its shape.
"""

import enum
from math import prod
from typing import Any, Generic, TypeVar

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64
_CELL = ir.IntType(64)
T = TypeVar("T", int, float)


class Role(enum.Enum):
    SETTING = "derived from the constructor's arguments and the schema"
    LEARNED = "stored in checkpoints"
    SCRATCH = "working space"


class Number(Generic[T]):
    cell: int

    def __init__(self, kind: type[T], role: Role) -> None:
        self.kind: type[T] = kind
        self.role = role

    def __get__(self, owner: "Header", _: object = None) -> T:
        return owner.cells[self.kind][self.cell]

    def __set__(self, owner: "Header", value: T) -> None:
        owner.cells[self.kind][self.cell] = self.kind(value)


class Table:
    """An array with named axes. Its owner says how long each axis is."""

    cell: int

    def __init__(self, dtype: DTypeLike, role: Role, *axes: str) -> None:
        self.dtype, self.role, self.axes = np.dtype(dtype), role, axes

    def __get__(self, owner: "Header", _: object = None) -> NDArray[Any]:
        return owner.tables[self]

    def __set__(self, owner: "Header", array: NDArray[Any]) -> None:
        if array.dtype != self.dtype or array.ndim != len(self.axes) or not array.flags.c_contiguous:
            raise TypeError(f"a table of {self.dtype} over {self.axes} cannot take this array")
        owner.tables[self] = array
        for offset, value in enumerate((array.ctypes.data, *array.shape)):
            owner.cells[int][self.cell + offset] = value

    def zeros(self, shape: tuple[int, ...]) -> NDArray[Any]:
        """Aligned, because a vector load that straddles two cache lines costs double."""
        memory = np.zeros(prod(shape) * self.dtype.itemsize + CACHE_LINE, np.uint8)
        return np.ndarray(shape, self.dtype, memory, -memory.ctypes.data % CACHE_LINE)


class Header:
    numbers_by_name: dict[str, Number[Any]]
    tables_by_name: dict[str, Table]
    n_cells: int

    @classmethod
    def lay_out(cls) -> None:
        """Give each field of the class its cells, and show the fields to Numba."""
        cls.numbers_by_name = {name: f for name, f in vars(cls).items() if isinstance(f, Number)}
        cls.tables_by_name = {name: f for name, f in vars(cls).items() if isinstance(f, Table)}
        cls.n_cells = 0
        for name, field in (cls.numbers_by_name | cls.tables_by_name).items():
            field.cell = cls.n_cells
            cls.n_cells += 1 + len(getattr(field, "axes", ()))
            _FIELDS[name] = field

    def __init__(self) -> None:
        header = np.zeros(self.n_cells, np.int64)
        self.address: int = header.ctypes.data
        self.cells: dict[type, Any] = {int: header.data, float: header.view(np.float64).data}
        self.tables: dict[Table, NDArray[Any]] = {}


_FIELDS: dict[str, Number[Any] | Table] = {}


class _HeaderType(types.Type):
    def __init__(self) -> None:
        super().__init__("online_lvq.Header")


register_model(_HeaderType)(models.OpaqueModel)


def _numba_type(field: Number[Any] | Table) -> Any:
    if isinstance(field, Table):
        return types.Array(from_dtype(field.dtype), len(field.axes), "C")
    return types.int64 if field.kind is int else types.float64


def _pointer(builder: Any, header: Any, cell: int, pointee: Any = _CELL) -> Any:
    cells = builder.bitcast(header, _CELL.as_pointer())
    return builder.bitcast(builder.gep(cells, [_CELL(cell)]), pointee.as_pointer())


@infer_getattr
class _Attributes(AttributeTemplate):
    key = _HeaderType

    def generic_resolve(self, _: Any, name: str) -> Any:
        return _numba_type(_FIELDS[name]) if name in _FIELDS else None


@lower_getattr_generic(_HeaderType)
def _load(context: Any, builder: Any, _: Any, header: Any, name: str) -> Any:
    field = _FIELDS[name]
    kind = _numba_type(field)
    if isinstance(field, Number):
        return builder.load(_pointer(builder, header, field.cell, context.get_value_type(kind)))
    array = context.make_array(kind)(context, builder)
    shape = [builder.load(_pointer(builder, header, field.cell + 1 + axis)) for axis in range(kind.ndim)]
    strides = [_CELL(field.dtype.itemsize)]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.load(_pointer(builder, header, field.cell, array.data.type))
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


@lower_setattr_generic(_HeaderType)
def _store(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    field = _FIELDS[name]
    value = context.cast(builder, args[1], signature.args[1], _numba_type(field))
    builder.store(value, _pointer(builder, args[0], field.cell, value.type))


@intrinsic
def header_at(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return _HeaderType()(types.int64), generate
