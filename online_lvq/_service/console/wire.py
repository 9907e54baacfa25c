"""Names, times and questions, to the page and back.

A key, a class or a group travels as its *tag*: JSON text that keeps its type, so that 1 is not "1".
"""

import json
import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from werkzeug.exceptions import Conflict

from online_lvq._inputs import times
from online_lvq._signals import clock
from online_lvq._storage import tagged
from online_lvq.fleet import Event

DEFAULT_GROUP = "default group"  # as the page calls None
LONGEST_NAME = 200  # characters, of a class or a group


def tag(value: Any) -> str | None:
    return None if value is None else json.dumps(tagged.encode(value, "a name"))


def shown(value: Any) -> str:
    """As the page shows it."""
    return value if isinstance(value, str) else tag(value) or ""


def quoted(name: Any) -> str:
    return f"“{shown(name)}”"


def ask(body: Mapping[str, Any], question: str) -> None:
    """The page shows the question, and on a yes sends the request again."""
    if body.get("confirmed") is not True:
        raise Conflict(question)


def named(fields: Mapping[str, Any], field: str, *, optional: bool = False) -> Any:
    if field in fields and fields[field] is None and optional:
        return None
    try:
        if (value := tagged.decode(json.loads(fields[field]))) is not None:
            hash(value)
            return value
    except (ValueError, TypeError, LookupError, RecursionError):
        pass
    raise ValueError(f"the request needs {field!r}, as JSON text")


def new_name(fields: Mapping[str, Any], field: str, *, optional: bool = False) -> Any:
    name = named(fields, field, optional=optional)
    if isinstance(name, str) and not (name.strip() and len(name) <= LONGEST_NAME):
        raise ValueError(f"a name must have from 1 to {LONGEST_NAME} characters")
    return name


def number(fields: Mapping[str, Any], field: str, default: float | None = None) -> float:
    try:
        if abs(value := float(fields.get(field, default))) < 2**63:
            return value
    except (ValueError, TypeError, OverflowError):
        pass
    raise ValueError(f"the request needs {field!r}, as a finite number")


class Axis:
    """One key's times as numbers. A datetime is in microseconds since 1970."""

    def __init__(self, example: Any) -> None:
        self._kind, latest = times.as_number(example)
        per_second = clock.date_unit(self._kind, latest) if self._kind == times.NUMBER else 10**6
        self.description = {"perSecond": per_second, "hasZone": self._kind != times.NAIVE}

    def interval(self, first: float, last: float) -> dict[str, Any]:
        """A browser rounds a date in nanoseconds, so such an interval is widened by that much."""
        if last < first:
            raise ValueError("the stretch ends before it starts")
        if max(abs(first), abs(last)) > 2**53:
            first, last = first - math.ulp(first), last + math.ulp(last)
        try:
            ends = (times.as_time(self._kind, int(t) if t == int(t) else t) for t in (first, last))
            return dict(zip(("start", "end"), ends, strict=True))
        except OverflowError:
            raise ValueError("that time is out of range") from None


def position(t: Any) -> float:
    return times.as_number(t)[1]


def seconds(moment: datetime | None) -> float | None:
    return None if moment is None else moment.timestamp()


def span(stretch: Any) -> dict[str, float]:
    return {"start": position(stretch.start), "end": position(stretch.end)}


def measurement(value: Any) -> float | str | None:
    """A number, a category, or None for a gap."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value) if abs(value) < 1e300 else None
    return None if value is None else shown(value)


def event(found: Event) -> dict[str, Any]:
    reasons = [
        {"feature": tag(name), "value": measurement(value), "usual": measurement(found.usual.get(name))}
        | {"range": [*map(measurement, found.ranges[name])] if name in found.ranges else None}
        for name, value in found.features.items()
    ]
    plain = {
        name: getattr(found, name) for name in ("id", "kind", "ongoing", "confidence", "sentence", "note")
    }
    names = {field: tag(getattr(found, field)) for field in ("key", "prediction", "label", "name")}
    return plain | span(found) | names | {"reasons": reasons, "acknowledged": seconds(found.acknowledged)}
