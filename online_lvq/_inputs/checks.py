"""Checks of arguments. Each takes a name and a value, and returns the value in its plain type."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from river.optim.base import Scheduler

from online_lvq._inputs.readings import as_reading, check_label, is_number, plain_values
from online_lvq._kernels.model import LARGEST

Check = Callable[[str, Any], Any]
LARGEST_SETTING = 1e50


def at_least_zero(name: str, value: Any) -> float:
    if not is_number(value):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= as_reading(name, value) <= LARGEST_SETTING:
        raise ValueError(f"{name} must be from 0 to {LARGEST_SETTING}, not {value!r}")
    return float(value)


def positive(name: str, value: Any) -> float:
    if at_least_zero(name, value) < 1 / LARGEST_SETTING:
        raise ValueError(f"{name} must be above 0, not {value!r}")
    return float(value)


def whole_number(most: float = math.inf) -> Check:
    def check(name: str, value: Any) -> int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise TypeError(f"{name} must be a whole number, not {value!r}")
        if not 1 <= int(value) <= most:
            allowed = "at least 1" if most == math.inf else f"from 1 to {most}"
            raise ValueError(f"{name} must be {allowed}, not {value!r}")
        return int(value)

    return check


def one_of(*options: str | None) -> Check:
    def check(name: str, value: Any) -> Any:
        if not isinstance(value, str | None) or value not in options:
            raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
        return options[options.index(value)]

    return check


def word_or(word: str, check: Check) -> Check:
    def checked(name: str, value: Any) -> Any:
        if not isinstance(value, str):
            return check(name, value)
        if value != word:
            raise ValueError(f"the only word that {name} takes is {word!r}, not {value!r}")
        return word

    return checked


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def rate(name: str, value: Any) -> Any:
    return value if isinstance(value, Scheduler) else at_least_zero(name, value)


def differentiable(name: str, value: Any) -> Any:
    if not all(callable(getattr(value, method, None)) for method in ("value", "slope")):
        raise TypeError(f"a custom {name} needs the methods value and slope, which {value!r} lacks")
    return value


def _items(name: str, value: Any) -> Any:
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a dict, not {value!r}")
    return value.items()


def listed(name: str, value: Any) -> list[Any]:
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        raise TypeError(f"{name} must be a list, not {value!r}")
    return list(value)


def feature_ranges(name: str, value: Any) -> dict[Any, tuple[float, float]]:
    ranges = {}
    for feature, pair in _items(name, value):
        ends = [as_reading(feature, end) for end in listed(f"the range of {feature!r}", pair)]
        if len(ends) != 2 or not -LARGEST <= ends[0] < ends[1] <= LARGEST:
            raise ValueError(f"the range of {feature!r} must be finite (low, high), low first, not {pair!r}")
        ranges[feature] = (ends[0], ends[1])
    return ranges


def class_weights(name: str, value: Any) -> dict[Any, float]:
    return {label: at_least_zero(f"{name}[{label!r}]", weight) for label, weight in _items(name, value)}


def label_list(name: str, value: Any) -> list[Any]:
    labels = listed(name, value)
    for label in labels:
        check_label(label)
    return list(dict.fromkeys(labels))


def name_list(name: str, value: Any) -> list[Any]:
    return list(dict.fromkeys(listed(name, value)))


def prototype_list(name: str, value: Any) -> list[tuple[dict[Any, float], Any]]:
    pairs = listed(name, value)
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"{name} must be pairs of a dict and a label, not {pair!r}")
        check_label(pair[1])
    return [(plain_values(x), label) for x, label in pairs]
