"""Checking the columns that a Spark query is given."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from online_lvq._extras import require

_types = require("pyspark.sql.types", "spark")


def check_columns(
    readings: Any, key: str, order: str, label: str | None, is_detector: bool
) -> dict[str, Any]:
    kinds = {field.name: field.dataType for field in readings.schema}
    roles = {"key": key, "order": order} | ({} if is_detector and label is None else {"label": label})
    for role, name in roles.items():
        if not isinstance(name, str) or name not in kinds:
            raise ValueError(f"{role}={name!r} is not a column; choose one of {list(kinds)}")
        if not isinstance(kinds[name], _types.AtomicType):
            raise TypeError(
                f"the {role} column {name!r} is {kinds[name].simpleString()}; cast it to a plain type"
            )
    if len({key, order, label}) < 3:
        raise ValueError("key, order and label must be three different columns")
    if clashes := {key, order} & ({"score", "sentence"} if is_detector else {"prediction", "confidence"}):
        raise ValueError(
            f"the result has its own column {clashes.pop()!r}; rename yours with withColumnRenamed"
        )
    return kinds


def choose_features(
    kinds: dict[str, Any], features: Sequence[str] | None, taken: list[Any], known: list[Any]
) -> list[str]:
    if features is None:
        text = {n for n in known if isinstance(kinds.get(n), _types.StringType)}
        numeric = {n for n, kind in kinds.items() if isinstance(kind, _types.NumericType)}
        features = [n for n in kinds if n in text | numeric and n not in taken]
    if isinstance(features, str) or not features:
        raise ValueError(
            "there is no feature: cast a column to a number, or pass a list of names as features"
        )
    for name in features:
        if name not in kinds or name == taken[-1]:
            raise ValueError(
                f"the feature {name!r} must be a column other than the label: one of {list(kinds)}"
            )
        if not isinstance(kinds[name], _types.NumericType | _types.BooleanType | _types.StringType):
            raise TypeError(
                f"the feature {name!r} is {kinds[name].simpleString()}; cast it to double or string"
            )
    return list(dict.fromkeys(features))


def check_labels(name: str, kind: Any, model: Any) -> None:
    families: list[tuple[Any, Any]] = [
        (_types.StringType, str),
        (_types.IntegralType, int | np.integer),
        (_types.BooleanType, bool | np.bool_),
        (_types.DoubleType | _types.FloatType, float | np.floating | int | np.integer),
    ]
    python_type = next((each for family, each in families if isinstance(kind, family)), None)
    if python_type is None:
        raise TypeError(f"the label column {name!r} is {kind.simpleString()}; cast it to string or long")
    for known in model.labels:
        if not isinstance(known, python_type) or (
            type(known) is bool and not isinstance(kind, _types.BooleanType)
        ):
            raise TypeError(
                f"the model's label {known!r} is no {kind.simpleString()}; cast the column {name!r}"
            )
