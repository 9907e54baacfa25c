"""What counts as a reading, a label and a weight, and the order that features and classes take."""

import math
import numbers
import reprlib
from collections.abc import Hashable, Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from online_lvq._kernels.model import FARTHEST, LARGEST

LONGEST_NAME = 1000  # characters, in JSON
# The types that a kernel converts by itself, without running Python code.
NUMBER_TYPES = dict.fromkeys([int, bool, Decimal, *(np.dtype(code).type for code in "?bBhHiIlLqQefd")], 0)


def is_missing(value: Any) -> bool:
    if value is None or type(value).__name__ in ("NAType", "NaTType"):  # pandas may not be installed
        return True
    if isinstance(value, Decimal):
        return value.is_nan()
    return isinstance(value, float | np.floating) and math.isnan(value)


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64)


def as_reading(name: Hashable, value: Any) -> float:
    if type(value) is float:
        return value
    if is_missing(value):
        return math.nan
    if not is_number(value):
        raise TypeError(
            f"feature {name!r} is {reprlib.repr(value)}, a {type(value).__name__}, not a number. "
            "Convert it, or drop it with compose.Discard."
        )
    try:
        return float(value)
    except OverflowError:
        return LARGEST if value > 0 else -LARGEST


def items_of(x: Any) -> Iterable[tuple[Hashable, Any]]:
    if not hasattr(x, "items"):
        raise TypeError(f"x must be a dict from feature names to values, not a {type(x).__name__}")
    return x.items()


def flattened(x: Any) -> dict[Any, Any]:
    """From JSON: {"pump": {"celsius": 21}} becomes {"pump.celsius": 21}."""
    flat: dict[Any, Any] = {}
    _flatten(x, "", flat)
    return flat


def _flatten(x: Any, prefix: str, flat: dict[Any, Any]) -> None:
    for name, value in items_of(x):
        name = f"{prefix}{name}" if prefix else name
        if type(name) is str and len(name) > LONGEST_NAME:  # or it is copied for each value within it
            raise ValueError(f"the name {name[:40]!r}... has more than {LONGEST_NAME:,} characters")
        if type(value) is dict:
            _flatten(value, f"{name}.", flat)
        elif name in flat:
            raise ValueError(f"two values are both named {name!r}, once nested names are joined by dots")
        else:
            flat[name] = value


def as_text(value: str) -> str:
    return str.__str__(value)  # the text of a StrEnum or a NumPy string, as a plain one


def plain_values(x: Any) -> dict[Hashable, Any]:
    """Floats and text, whatever the features' kinds."""
    return {n: as_text(v) if isinstance(v, str) else as_reading(n, v) for n, v in items_of(x)}


def check_label(y: Any) -> None:
    if type(y) in (str, int):
        return
    if is_missing(y):
        raise ValueError(f"the label is {y!r}; a sample without a label can be predicted but not learned")
    try:
        hash(y)
    except TypeError:
        raise TypeError(f"a label must be hashable, and {reprlib.repr(y)} is not") from None


def check_names(names: Iterable[Hashable]) -> None:
    for name in names:
        if name is not None and is_missing(name):  # it does not equal itself, so it would be new each time
            raise ValueError(f"a feature is named {name}; give that column a name, or drop it")


def as_weight(w: Any) -> float:
    if type(w) is float and 0 <= w <= FARTHEST:
        return w
    if not is_number(w):
        raise TypeError(f"the weight w must be a number, not {w!r}")
    if is_missing(w) or not 0 <= w < math.inf:
        raise ValueError(f"the weight w must be finite and at least 0, not {w!r}")
    return min(as_reading("w", w), FARTHEST)


def in_canonical_order(names: Iterable[Hashable]) -> list[Hashable]:
    """Sums depend on the order of their terms, so columns must not depend on the order of a dict."""

    def sort_key(name: Any) -> tuple[int, Any]:
        if isinstance(name, int | np.integer):
            return 0, int(name)
        return (1, name) if isinstance(name, str) else (2, repr(name))

    return sorted(names, key=sort_key)
