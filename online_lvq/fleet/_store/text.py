"""Keys, ids, labels and readings as the JSON text that a fleet's file holds."""

import functools
import json
import zlib
from json.encoder import encode_basestring_ascii as _quoted  # what `json.dumps` does with text
from typing import Any

import numpy as np

from online_lvq._inputs.readings import as_text, check_label
from online_lvq._storage import tagged
from online_lvq._storage.part import refusing


def to_text(value: Any, role: str) -> str:
    if type(value) is int and value.bit_length() < 63:
        return str(value)
    return _quoted(value) if type(value) is str else json.dumps(tagged.encode(value, role))


def from_text(text: str) -> Any:
    with refusing("a stored reading is damaged"):
        return tagged.decode(json.loads(text))


@functools.lru_cache(1 << 12)
def label_from(text: str | None) -> Any:
    """As `from_text`, for what comes often and is never edited."""
    return text and from_text(text)


def identifier(value: Any, role: str) -> str:
    if type(value) is str:
        return _quoted(value)
    if type(value) is int and value.bit_length() < 64:
        return str(value)
    return to_text(_plain(value, role), role)


def check_storable_label(y: Any) -> None:
    if type(y) in (str, int):
        return
    check_label(y)
    tagged.encode(y, "a label")  # what could not be committed later has to be refused now


def fingerprint(readings: dict[Any, Any]) -> int:
    """Equal for readings that differ only in their order, or in how they mark a gap."""
    return zlib.crc32(ascii(sorted(ascii(item) for item in readings.items() if item[1] == item[1])).encode())


def _plain(value: Any, role: str) -> Any:
    """Values that a dict takes for one key, such as 7, 7.0 and np.int64(7), become one."""
    if isinstance(value, str):
        return as_text(value)
    if isinstance(value, tuple):
        return tuple(_plain(part, role) for part in value)
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, int | float | bytes) or value != value:
        raise TypeError(f"{role} must be text, a number, bytes or a tuple of those, not {value!r}")
    whole = isinstance(value, int) or (isinstance(value, float) and value.is_integer())
    return int(value) if whole else value
