"""Users' times as plain numbers, and back. A datetime becomes microseconds since 1970."""

import math
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq._inputs.frames import read_column
from online_lvq._inputs.readings import is_missing, is_number

UNTIMED, NUMBER, NAIVE, AWARE = range(4)
MICROSECONDS = 10**6  # in a second
EARLIEST, LATEST = 1e9, 1e10  # seconds since 1970. An earlier date is from a clock that was never set.
_KINDS = {NUMBER: "a number", NAIVE: "a datetime without a time zone", AWARE: "a datetime with a time zone"}
_EPOCHS = {NAIVE: datetime(1970, 1, 1), AWARE: datetime(1970, 1, 1, tzinfo=UTC)}
_MICROSECOND = timedelta(microseconds=1)
_LARGEST = 2**63


class Times(NamedTuple):
    kind: int
    wholes: NDArray[np.int64]
    fractions: NDArray[np.float64]

    def at(self, row: int) -> float:
        return self.wholes[row].item() + (self.fractions[row].item() or 0)


NO_TIMES = Times(NUMBER, np.empty(0, np.int64), np.empty(0))  # the readings are counted instead


def as_number(t: Any) -> tuple[int, float]:
    """A time's kind, and its number."""
    if type(t) in (int, float) and abs(t) < _LARGEST:
        return NUMBER, t
    if isinstance(t, str):
        try:
            t = datetime.fromisoformat(t)
        except ValueError:
            raise ValueError(f"a time that is text must be in ISO 8601, and {t[:60]!r} is not") from None
    if isinstance(t, np.datetime64):
        t = t.astype("datetime64[us]").item()
    if isinstance(t, datetime) and not is_missing(t):
        kind = NAIVE if t.utcoffset() is None else AWARE
        return kind, (t - _EPOCHS[kind]) // _MICROSECOND
    if not is_number(t):
        raise TypeError(f"a time must be a number, a datetime or ISO 8601 text, not {t!r}")
    number = int(t) if isinstance(t, int | np.integer) else float(t)
    if not abs(number) < _LARGEST:
        raise ValueError(f"a time must be finite, and less than 2**63 in size, not {t!r}")
    return NUMBER, number


def as_time(kind: int, number: float) -> Any:
    return _EPOCHS[kind] + number * _MICROSECOND if kind in _EPOCHS else number


def as_json(t: Any) -> Any:
    """A number, or ISO 8601 text."""
    kind, number = as_number(t)
    return number if kind == NUMBER else as_time(kind, number).isoformat()


def split(number: float) -> tuple[int, float]:
    return math.trunc(number), float(number - math.trunc(number))


def check_kind(known: int, kind: int) -> None:
    if known not in (UNTIMED, kind):
        raise TypeError(f"this time is {_KINDS[kind]}, but each earlier one was {_KINDS[known]}")


def interval(start: Any, end: Any, known_kind: int) -> tuple[float, float]:
    (kind, first), (other_kind, last) = as_number(start), as_number(end)
    check_kind(kind, other_kind)
    check_kind(known_kind, kind)
    if last < first:
        raise ValueError(f"the stretch ends at {end}, before it starts at {start}")
    return first, last


def read_times(t: Any, n_rows: int) -> Times:
    column, kind = read_column("t", t, n_rows), NUMBER
    if isinstance(column, np.ndarray) and column.dtype.kind == "M" and not np.isnat(column).any():
        column, kind = column.astype("datetime64[us]").astype(np.int64), NAIVE
    if isinstance(column, np.ndarray) and column.dtype.kind in "iuf" and (abs(column) < _LARGEST).all():
        wholes = column.astype(np.int64)
        return Times(kind, wholes, (column - wholes).astype(np.float64))
    converted = [as_number(each) for each in column]
    for kind, _ in converted:
        check_kind(converted[0][0], kind)
    parts = [split(number) for _, number in converted]
    return Times(kind, np.array([p[0] for p in parts], np.int64), np.array([p[1] for p in parts], np.float64))


def first_step_back(times: Times) -> int | None:
    later, earlier = times.wholes[1:], times.wholes[:-1]
    back = (later < earlier) | ((later == earlier) & (np.diff(times.fractions) < 0))
    return int(back.argmax()) + 1 if back.any() else None
