"""The JSON that comes in. docs/service.md gives the payloads."""

import contextlib
import json
import math
from collections.abc import Callable
from typing import Any

from online_lvq._inputs.readings import LONGEST_NAME, flattened

Body = dict[str, Any]
Send = Callable[[str, str, Body], None]  # given a key, a topic's last level, and what to publish there
LARGEST_PAYLOAD, MOST_FIELDS, MOST_VALUES = 1 << 20, 1000, 1 << 23  # the last with a block's gaps filled in
REFUSALS = (ValueError, TypeError, OverflowError, RecursionError)
_MISSING = {"", "nan", "unavailable", "unknown"}
_METRIC_NAMES, _METRIC_VALUES = ("name", "id", "n"), ("value", "v")


def decoded(payload: bytes, *, bare: bool = False) -> Any:
    """A `bare` value may also be text without quotes."""
    if len(payload) > LARGEST_PAYLOAD:
        raise ValueError(f"a payload may have {LARGEST_PAYLOAD:,} bytes")
    try:
        return json.loads(payload)
    except json.JSONDecodeError:
        if not bare or (text := payload.decode().strip()).startswith(("{", "[")):
            raise
        return None if text == "None" else text  # ESPHome can send that in place of nan


def as_object(body: Any) -> Body:
    if not isinstance(body, dict):
        raise ValueError("the payload must be a JSON object")
    return body


def check_fields(n: int) -> None:
    if n > MOST_FIELDS:
        raise ValueError(f"this makes {n:,} fields, but the limit is {MOST_FIELDS:,}")


def check_block(n_rows: int, n_channels: int) -> None:
    if n_rows * n_channels > MOST_VALUES:
        raise ValueError(f"a block's readings times its channels may be {MOST_VALUES:,}")


def required(body: Body, name: str) -> Any:
    if body.get(name) is None:
        raise ValueError(f'the payload needs "{name}"')
    return optional(body, name)


def optional(body: Body, name: str) -> Any:
    """An id or a label, which is stored and sent back, so it must be small and valid JSON."""
    value = body.get(name)
    if type(value) is float and not math.isfinite(value):
        raise ValueError(f'"{name}" must be finite')
    return _limited(value)


def reading(x: Any) -> Body:
    """Flat, and with None for the words that mean a missing value."""
    flat = flattened(x)
    return flat if set(map(type, flat.values())) <= {float, int} else {n: _value(v) for n, v in flat.items()}


def free_reading(body: Any) -> Body:
    """As `reading`, for whatever a device sends. A list of metrics gives a field for each."""
    if not isinstance(body, dict | list):
        raise ValueError("the payload must be a JSON object, unless the pattern has a {channel}")
    fields: Body = {}
    for name, value in flattened(body if isinstance(body, dict) else {"": body}).items():
        is_metrics = isinstance(value, list) and (not name or any(isinstance(v, dict) for v in value))
        fields |= _metrics(value) if is_metrics else {name: value}
    check_fields(len(fields))
    return {name: _as_number(value) for name, value in reading(fields).items()}


def rows(x: Any) -> list[Body]:
    """From a list of readings, a list for each channel, or one reading."""
    if isinstance(x, list):
        readings = [*map(reading, x)]
        check_block(len(readings), len(set().union(*readings)))
        return readings
    columns = reading(x)
    lengths = {len(column) if isinstance(column, list) else None for column in columns.values()}
    if len(lengths) > 1:
        raise ValueError("the channels of a block must be lists of one length")
    if lengths <= {None}:
        return [columns]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _metrics(metrics: list[Any]) -> Body:
    fields = {}
    for metric in metrics:
        name = next((metric[n] for n in _METRIC_NAMES if n in metric), None) if type(metric) is dict else None
        if not isinstance(name, str | int) or str(name) in fields:
            raise ValueError('each metric in a list needs a "name" of its own, and a "value"')
        value = next((metric[v] for v in _METRIC_VALUES if v in metric), None)
        fields[str(name)] = None if metric.get("q") is False else value
    return fields


def _value(value: Any) -> Any:
    if type(value) is list and str in set(map(type, value)):
        return [*map(_value, value)]
    return None if type(value) is str and value.strip().lower() in _MISSING else _limited(value)


def _as_number(value: Any) -> Any:
    if type(value) is list:
        return [*map(_as_number, value)]
    if type(value) is str:
        with contextlib.suppress(ValueError):
            return float(value)
    return value


def _limited(value: Any) -> Any:
    if type(value) is str and len(value) > LONGEST_NAME:
        raise ValueError(f"the text {value[:40]!r}... has more than {LONGEST_NAME:,} characters")
    return value
