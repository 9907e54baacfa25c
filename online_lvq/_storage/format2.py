"""Format 2: nested parts, whose arrays have names, types and shapes."""

import functools
import math
from typing import Any

import numpy as np

from online_lvq._storage.part import Part, require
from online_lvq._storage.tagged import decode, encode

_ROLES = {"features": "a feature name", "labels": "a label", "categories": "a category"}
_PLAIN_TYPES = ("<f8", "<f4", "<i8", "<i4", "|u1")


def write(part: Part, data: bytearray, objects: list[Any] | None) -> dict[str, Any]:
    """Describe the part as JSON, and add its arrays to `data`."""
    arrays = {}
    for name, array in part.arrays.items():
        arrays[name] = [_type_name(array.dtype), array.shape, len(data)]
        data += array.tobytes()
    return {
        "kind": part.kind,
        "settings": {name: encode(v, f"the setting {name}", objects) for name, v in part.settings.items()},
        "values": {name: encode(v, _ROLES.get(name, name), objects) for name, v in part.values.items()},
        "arrays": arrays,
        "parts": {name: write(inner, data, objects) for name, inner in part.parts.items()},
    }


def read(described: dict[str, Any], data: bytes, objects: list[Any] | None) -> Part:
    arrays = {}
    for name, (type_name, shape, offset) in described["arrays"].items():
        dtype = _named_type(type_name)
        if not 0 <= offset <= offset + math.prod(shape) * dtype.itemsize <= len(data):
            raise ValueError(f"it claims more {name} than it holds")
        arrays[name] = np.ndarray(shape, dtype, data, offset)
    return Part(
        described["kind"],
        {name: decode(value, objects) for name, value in described["settings"].items()},
        {name: decode(value, objects) for name, value in described["values"].items()},
        arrays,
        {name: read(inner, data, objects) for name, inner in described["parts"].items()},
    )


@functools.cache
def _type_name(dtype: np.dtype[Any]) -> str:
    return ",".join(f"{name}:{dtype[name].str}" for name in dtype.names) if dtype.names else dtype.str


@functools.lru_cache
def _named_type(name: str) -> np.dtype[Any]:
    fields = [tuple(field.split(":")) for field in name.split(",")]
    require(all(field[-1] in _PLAIN_TYPES for field in fields), f"an array has the unknown type {name}")
    return np.dtype(fields if ":" in name else name)
