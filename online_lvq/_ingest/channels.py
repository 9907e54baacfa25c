"""Joining channels that come one by one into readings."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from online_lvq._ingest.payloads import Body, check_fields

GATHERING, LONGEST_HOLD = 1.0, 3600.0  # seconds


class Measurements(NamedTuple):
    key: str
    x: Body
    t: Any = None
    held: frozenset[str] = frozenset()  # the channels that did not come, and keep their latest values


class _Open(NamedTuple):
    since: float
    x: Body
    t: Any


class Channels:
    """A reading is complete when every known channel has come, when one comes again, or after a second."""

    def __init__(self) -> None:
        self.latest: dict[str, dict[str, tuple[float, Any]]] = {}  # for each key and channel, when and what
        self._open: dict[str, _Open] = {}  # the oldest first

    def add(self, key: str, x: Body, t: Any) -> Iterator[Measurements]:
        if key in self._open and x.keys() & self._open[key].x.keys():
            yield self._close(key)
        known = self.latest.setdefault(key, {})
        since, values, first_t = self._open.get(key) or (time.monotonic(), {}, t)
        check_fields(len(known.keys() | values.keys() | x.keys()))
        self._open[key] = _Open(since, values := values | x, t if first_t is None else first_t)
        if known and known.keys() <= values.keys():
            yield self._close(key)

    def due(self, *, everything: bool = False) -> Iterator[Measurements]:
        while (key := next(iter(self._open), None)) is not None:
            if not everything and time.monotonic() < self._open[key].since + GATHERING:
                return
            yield self._close(key)

    def _close(self, key: str) -> Measurements:
        since, x, t = self._open.pop(key)
        held = {
            n: (at, v) for n, (at, v) in self.latest[key].items() if n not in x and at > since - LONGEST_HOLD
        }
        self.latest[key] = held | {name: (since, value) for name, value in x.items()}
        return Measurements(key, {name: value for name, (_, value) in held.items()} | x, t, frozenset(held))
