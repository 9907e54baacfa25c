"""The JSON that comes in. docs/service.md gives the payloads."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from online_lvq._inputs.categories import reads_as_number
from online_lvq._inputs.readings import LONGEST_NAME, as_reading, flattened
from online_lvq._inputs.roles import MOST_FIELDS

Body = dict[str, Any]
Send = Callable[[str, str, Body], None]  # given a key, a topic's last level, and what to publish there
LARGEST_PAYLOAD, MOST_VALUES = 1 << 20, 1 << 23  # the last with a block's gaps filled in
REFUSALS = (ValueError, TypeError, OverflowError, RecursionError)
UNREADABLE = object()
_MISSING = {"", "nan", "n/a", "unavailable", "unknown"}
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


def reading(x: Any, is_ignored: Callable[[str], bool]) -> Body:
    """Flat, and with None for the words that mean a missing value."""
    flat = {name: value for name, value in flattened(x).items() if not is_ignored(name)}
    return flat if set(map(type, flat.values())) <= {float, int} else {n: _value(v) for n, v in flat.items()}


def free_reading(body: Any, is_ignored: Callable[[str], bool]) -> Body:
    """Whatever a device sends, as floats, words, None, lists of those, or else UNREADABLE.

    A list of metrics gives a field for each. What is ignored is not looked into.
    """
    if not isinstance(body, dict | list):
        raise ValueError("the payload must be a JSON object, unless the pattern has a {channel}")
    if isinstance(body, list) and not _are_metrics(body):
        raise ValueError('each metric in a list needs a "name" and a "value"')
    fields: Body = {}
    _gather(_metrics(body) if isinstance(body, list) else body.items(), "", is_ignored, fields)
    return fields


def rows(x: Any, is_ignored: Callable[[str], bool]) -> list[Body]:
    """From a list of readings, a list for each channel, or one reading."""
    if isinstance(x, list):
        readings = [reading(each, is_ignored) for each in x]
        check_block(len(readings), len(set().union(*readings)))
        return readings
    columns = reading(x, is_ignored)
    lengths = {len(column) if isinstance(column, list) else None for column in columns.values()}
    if len(lengths) > 1:
        raise ValueError("the channels of a block must be lists of one length")
    if lengths <= {None}:
        return [columns]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _gather(parts: Iterable[Any], prefix: str, is_ignored: Callable[[str], bool], fields: Body) -> None:
    for part, value in parts:
        name = f"{prefix}{part}"
        if len(name) > LONGEST_NAME or name in fields:  # or it is copied for each value within it
            fields[name[:LONGEST_NAME]] = UNREADABLE
        elif is_ignored(name):
            fields[name] = None
        elif type(value) is dict:
            _gather(value.items(), f"{name}.", is_ignored, fields)
        elif type(value) is list and _are_metrics(value):
            _gather(_metrics(value), "", is_ignored, fields)
        elif type(value) is list:
            values = [*map(_measured, value)]
            fields[name] = UNREADABLE if UNREADABLE in values else values
        else:
            fields[name] = _measured(value)
        check_fields(len(fields))


def _are_metrics(values: list[Any]) -> bool:
    return any(
        type(each) is dict and _name_of(each) is not None and each.keys() & _METRIC_VALUES for each in values
    )


def _name_of(metric: Body) -> Any:
    return next((metric[n] for n in _METRIC_NAMES if isinstance(metric.get(n), str | int)), None)


def _metrics(metrics: list[Any]) -> Iterator[tuple[Any, Any]]:
    for place, metric in enumerate(metrics, 1):
        if type(metric) is not dict or (name := _name_of(metric)) is None:
            yield f"metric {place}", UNREADABLE
        else:
            value = next((metric[v] for v in _METRIC_VALUES if v in metric), None)
            yield name, None if metric.get("q") is False else value


def _measured(value: Any) -> Any:
    if type(value) is str and (len(value) > LONGEST_NAME or not reads_as_number(value)):
        return UNREADABLE if len(value) > LONGEST_NAME else _value(value)
    if value is None or not isinstance(value, str | int | float):
        return None if value is None else UNREADABLE
    number = as_reading("", float(value) if type(value) is str else value)
    return number if math.isfinite(number) else None


def _value(value: Any) -> Any:
    if type(value) is list and str in set(map(type, value)):
        return [*map(_value, value)]
    return None if type(value) is str and value.strip().lower() in _MISSING else _limited(value)


def _limited(value: Any) -> Any:
    if type(value) is str and len(value) > LONGEST_NAME:
        raise ValueError(f"the text {value[:40]!r}... has more than {LONGEST_NAME:,} characters")
    return value
