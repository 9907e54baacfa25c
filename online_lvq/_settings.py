"""Checking the constructors' arguments, and passing them on to the kernels."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from river.optim.base import Scheduler

from online_lvq._kernels import model
from online_lvq._kernels.search import MOST_PROTOTYPES
from online_lvq._schema import as_reading, as_readings, check_label, is_number

Settings = dict[str, Any]
Check = Callable[[str, Any], Any]

LARGEST_SETTING = 1e50
_ACTIVATIONS = {
    "identity": model.IDENTITY,
    "sigmoid": model.SIGMOID,
    "soft-plus": model.SOFT_PLUS,
    "swish": model.SWISH,
}
_METRICS = {
    None: model.PLAIN,
    "diagonal": model.DIAGONAL,
    "matrix": model.MATRIX,
    "local-matrix": model.LOCAL_MATRIX,
}
_SCALINGS = {"robust": model.ROBUST, "minmax": model.MINMAX, None: model.UNSCALED}


def at_least_zero(name: str, value: Any) -> float:
    if not is_number(value):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= as_reading(name, value) <= LARGEST_SETTING:
        raise ValueError(f"{name} must be from 0 to {LARGEST_SETTING}, not {value!r}")
    return float(value)


def _positive(name: str, value: Any) -> float:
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


def _one_of(*options: str | None) -> Check:
    def check(name: str, value: Any) -> Any:
        if not isinstance(value, str | None) or value not in options:
            raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
        return options[options.index(value)]

    return check


def _optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _rate(name: str, value: Any) -> Any:
    return value if isinstance(value, Scheduler) else at_least_zero(name, value)


def _differentiable(name: str, value: Any) -> Any:
    if not all(callable(getattr(value, method, None)) for method in ("value", "slope")):
        raise TypeError(f"a custom {name} needs the methods value and slope, which {value!r} lacks")
    return value


def _activation(name: str, value: Any) -> Any:
    return (_one_of(*_ACTIVATIONS) if isinstance(value, str) else _differentiable)(name, value)


def _items(name: str, value: Any) -> Any:
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a dict, not {value!r}")
    return value.items()


def _listed(name: str, value: Any) -> list[Any]:
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        raise TypeError(f"{name} must be a list, not {value!r}")
    return list(value)


def _ranges(name: str, value: Any) -> dict[Any, tuple[float, float]]:
    ranges = {}
    for feature, pair in _items(name, value):
        ends = [as_reading(feature, end) for end in _listed(f"the range of {feature!r}", pair)]
        if len(ends) != 2 or not -model.LARGEST <= ends[0] < ends[1] <= model.LARGEST:
            raise ValueError(f"the range of {feature!r} must be finite (low, high), low first, not {pair!r}")
        ranges[feature] = (ends[0], ends[1])
    return ranges


def _class_weight(name: str, value: Any) -> dict[Any, float]:
    return {label: at_least_zero(f"{name}[{label!r}]", weight) for label, weight in _items(name, value)}


def _classes(name: str, value: Any) -> list[Any]:
    labels = _listed(name, value)
    for label in labels:
        check_label(label)
    return list(dict.fromkeys(labels))


def _prototypes(name: str, value: Any) -> list[tuple[dict[Any, float], Any]]:
    pairs = _listed(name, value)
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"{name} must be pairs of a dict and a label, not {pair!r}")
        check_label(pair[1])
    return [(as_readings(x), label) for x, label in pairs]


CHECKS: dict[str, Check] = {
    "lr": _rate,
    "activation": _activation,
    "beta": _positive,
    "distance": _one_of("squared-euclidean", "euclidean"),
    "discriminant": _optional(_differentiable),
    "margin": at_least_zero,
    "C": _positive,
    "relative_margin": _flag,
    "step": _one_of("bounded", "gradient"),
    "relevance": _one_of(*_METRICS),
    "rank": _optional(whole_number()),
    "relevance_lr": _optional(at_least_zero),
    "max_prototypes": _optional(whole_number(MOST_PROTOTYPES)),
    "prototypes_per_class": whole_number(MOST_PROTOTYPES),
    "initial_prototypes": _optional(_prototypes),
    "vote": _flag,
    "scaling": _one_of(*_SCALINGS),
    "ranges": _optional(_ranges),
    "absent": _one_of("missing", "zero"),
    "classes": _optional(_classes),
    "class_weight": _optional(_class_weight),
    "max_features": whole_number(),
    "max_classes": whole_number(),
}


def checked(settings: Settings) -> Settings:
    """The settings in their plain types, with private copies of lists and dicts."""
    settings = {name: CHECKS[name](name, value) for name, value in settings.items()}
    if settings["rank"] is not None and _METRICS[settings["relevance"]] < model.MATRIX:
        raise ValueError("rank needs relevance='matrix' or relevance='local-matrix'")
    given, budget = len(settings["initial_prototypes"] or ()), settings["max_prototypes"]
    if budget is not None and given > budget:
        raise ValueError(f"there are {given} initial_prototypes, but max_prototypes is {budget}")
    return settings


def configure(m: model.Model, settings: Settings) -> None:
    if "activation" in settings:
        activation = settings["activation"]
        m.loss_kind = model.GLVQ
        m.activation = _ACTIVATIONS[activation] if isinstance(activation, str) else model.CUSTOM
        m.beta = settings["beta"]
        m.rooted = settings["distance"] == "euclidean"
        m.custom_discriminant = settings["discriminant"] is not None
    else:
        m.loss_kind = model.LMLVQ
        m.margin, m.softness = settings["margin"], settings["C"]
        m.relative_margin = settings["relative_margin"]
    if not isinstance(settings["lr"], Scheduler):
        m.lr = settings["lr"]
    m.relevance_lr = -1.0 if settings["relevance_lr"] is None else settings["relevance_lr"]
    m.bounded = settings["step"] == "bounded"
    m.metric = _METRICS[settings["relevance"]]
    m.scaling = _SCALINGS[settings["scaling"]]
    m.budget = settings["max_prototypes"] or 0
    m.sketching = m.budget > 0 and m.metric < model.MATRIX and m.scaling != model.UNSCALED
    m.per_class = settings["prototypes_per_class"]
    m.voting = settings["vote"]
    m.absent_value = 0.0 if settings["absent"] == "zero" else math.nan
    m.n_declared_classes = len(settings["classes"] or ())
