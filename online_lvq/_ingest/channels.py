"""Joining channels that come one by one into a reading for each round."""

import heapq
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from online_lvq._ingest.payloads import Body, check_fields
from online_lvq._inputs.roles import MOST_FIELDS, Role

GATHERING, LONGEST_ROUND, LONGEST_HOLD = 1.0, 300.0, 3600.0  # seconds


class Timer(Protocol):
    """The module `time`, or a replay."""

    def time(self) -> float: ...

    def monotonic(self) -> float: ...


class Measurements(NamedTuple):
    key: str
    x: Body
    roles: dict[str, Role]  # those that are settled
    t: Any = None
    held: frozenset[str] = frozenset()  # the channels that did not come, and keep their latest values


class _Round(NamedTuple):
    so_far: Measurements
    since: float
    awaited: frozenset[str]
    longest: float  # seconds, for which it awaits them

    @property
    def end(self) -> float:
        return self.since + (GATHERING if self.awaited.issubset(self.so_far.x) else self.longest)


class Channels:
    """A round awaits the channels that came around the time when its first one last did, or since."""

    def __init__(self, timer: Timer) -> None:
        self._timer = timer
        self.latest: dict[str, dict[str, tuple[float, Any]]] = {}  # for each key and channel, when and what
        self._open: dict[str, _Round] = {}
        self._aside: dict[str, dict[str, Role]] = {}
        self._ends: list[tuple[float, str]] = []  # a heap, in which some are out of date

    def waiting(self, key: str) -> Measurements | None:
        return self._open[key].so_far if key in self._open else None

    def set_aside(self, key: str, roles: dict[str, Role]) -> None:
        """The key's next reading tells of these channels, which are left out."""
        if key in self.latest and len(self._aside.get(key, ())) < MOST_FIELDS:
            self._aside[key] = self._aside.get(key, {}) | roles

    def add(self, part: Measurements) -> Iterator[Measurements]:
        key, now = part.key, self._timer.monotonic()
        known = self.latest.setdefault(key, {})
        if len(known.keys() | part.x.keys()) > len(known):
            self._forget_stale(key, now)
            check_fields(len(known.keys() | part.x.keys()))
        if key in self._open and part.x.keys() & self._open[key].so_far.x.keys():
            yield self._close(key)
        before = self._open.get(key) or self._begin(part, now)
        _, x, roles, t, _ = before.so_far
        so_far = Measurements(key, x | part.x, roles | part.roles, part.t if t is None else t)
        self._open[key] = after = before._replace(so_far=so_far)
        is_whole = known.keys() <= so_far.x.keys() and len(before.awaited) > 0
        known |= {name: (now, value) for name, value in part.x.items()}
        if is_whole:
            yield self._close(key)
        elif not x or after.end != before.end:
            heapq.heappush(self._ends, (after.end, key))

    def forget(self, key: str) -> None:
        for held in (self.latest, self._open, self._aside):
            held.pop(key, None)

    def due(self, *, everything: bool = False) -> Iterator[Measurements]:
        while self._ends and (everything or self._ends[0][0] <= self._timer.monotonic()):
            end, key = heapq.heappop(self._ends)
            if key in self._open and self._open[key].end == end:
                yield self._close(key)

    def _begin(self, part: Measurements, now: float) -> _Round:
        known = self.latest[part.key]
        last = max((known[name][0] for name in part.x if name in known), default=None)
        if last is None:
            return _Round(part._replace(x={}), now, frozenset(), GATHERING)
        since = last - max(min(now - last, LONGEST_ROUND) / 2, GATHERING)  # they may come in any order
        awaited = frozenset(name for name, (at, _) in known.items() if at >= since)
        return _Round(part._replace(x={}), now, awaited, min(max(now - last, GATHERING), LONGEST_ROUND))

    def _close(self, key: str) -> Measurements:
        so_far, since, *_ = self._open.pop(key)
        self._forget_stale(key, since)
        held = {name: value for name, (_, value) in self.latest[key].items() if name not in so_far.x}
        roles = self._aside.pop(key, {}) | so_far.roles
        return so_far._replace(x=held | so_far.x, roles=roles, held=frozenset(held))

    def _forget_stale(self, key: str, now: float) -> None:
        known = self.latest[key]
        for name in [name for name, (at, _) in known.items() if at <= now - LONGEST_HOLD]:
            del known[name]
