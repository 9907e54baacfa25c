"""Labels, names and settings as JSON that keeps their types."""

import math
from typing import Any

import numpy as np
from river.optim import schedulers

_NUMPY_TYPES = {np.dtype(code).name: np.dtype(code).type for code in "?bBhHiIqQlLefd"} | {"str": np.str_}
# Two of C's types can share one name, as long and long long do.
_NUMPY_NAMES = {np.dtype(code).type: np.dtype(code).name for code in "?bBhHiIlLqQefd"} | {np.str_: "str"}
_LONGEST_INT = 2000  # bits; Python refuses to write or read much longer ones as decimals
_SEQUENCES = {"tuple": tuple, "list": list}
_SCHEDULERS = {
    "Constant": (schedulers.Constant, ["learning_rate"]),
    "InverseScaling": (schedulers.InverseScaling, ["learning_rate", "power"]),
}


def encode(value: Any, role: str, objects: list[Any] | None = None) -> Any:
    """`role` names the value in an error. Given `objects`, what JSON cannot hold is put there instead."""
    kind = type(value)
    if value is None or kind in (bool, str):
        return value
    if kind is int:
        return value if value.bit_length() <= _LONGEST_INT else {"int": hex(value)}
    if kind is float:
        return value if math.isfinite(value) else {"float": str(value)}
    if kind is bytes:
        return {"bytes": value.hex()}
    if kind in _NUMPY_NAMES:
        return {"numpy": [_NUMPY_NAMES[kind], encode(value.item(), role)]}
    if kind in _SEQUENCES.values():
        return {kind.__name__: [encode(item, role, objects) for item in value]}
    if kind is dict:
        return {"dict": [[encode(part, role, objects) for part in item] for item in value.items()]}
    for name, (scheduler, arguments) in _SCHEDULERS.items():
        if kind is scheduler:
            return {"scheduler": [name, *(encode(getattr(value, a), role, objects) for a in arguments)]}
    if objects is None:
        raise TypeError(
            f"cannot store {role}: {value!r} is a {kind.__name__}. Stored values may be None, bools, "
            "numbers, text, bytes, NumPy scalars, or tuples of those. Pickle holds anything."
        )
    objects.append(value)
    return {"object": len(objects) - 1}


def decode(encoded: Any, objects: list[Any] | None = None) -> Any:
    if isinstance(encoded, list):
        raise ValueError("a list has no type tag")
    if not isinstance(encoded, dict):
        return encoded
    ((tag, content),) = encoded.items()
    if tag == "float":
        return float(content)
    if tag == "int":
        return int(content, 16)
    if tag == "bytes":
        return bytes.fromhex(content)
    if tag == "numpy":
        return _NUMPY_TYPES[content[0]](decode(content[1]))
    if tag in _SEQUENCES:
        return _SEQUENCES[tag](decode(item, objects) for item in content)
    if tag == "dict":
        return {decode(key, objects): decode(item, objects) for key, item in content}
    if tag == "scheduler":
        return _SCHEDULERS[content[0]][0](*(decode(item, objects) for item in content[1:]))
    if tag == "object" and objects is not None:
        return objects[content]
    raise ValueError(f"unknown type tag {tag!r}")
