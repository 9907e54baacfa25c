"""What one receiver is told, and what is held back so as not to nag."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

from online_lvq._json import to_json
from online_lvq.fleet import Event
from online_lvq.fleet._host import Notice

FIRST_GAP, LONGEST_GAP = 3600.0, 86_400.0  # seconds between two messages about one kind
LASTING = 600.0  # seconds. A return that lasts so long, and twice as long as any before, is news.


class Item(NamedTuple):
    news: Literal["start", "return", "end"]
    event: Event  # as it stands, so one that starts may be over already
    n_returns: int = 0
    cause: str = ""


@dataclass
class Kind:
    """One machine's trouble of one name. Times are seconds since 1970."""

    latest: int  # the event
    began_at: float  # when we heard of that
    told_at: float
    is_open: bool
    is_owed: bool = False  # the last message said that it was going on
    gap: float = FIRST_GAP
    n_held: int = 0
    longest: float = 0.0  # of those that have ended

    @property
    def due(self) -> float:
        """When it is summed up, or else forgotten."""
        if not self.n_held:
            return math.inf if self.is_open else max(self.told_at, self.began_at + self.longest) + LONGEST_GAP
        outlasts_at = self.began_at + max(LASTING, 2 * self.longest) if self.is_open else math.inf
        return min(self.told_at + self.gap, outlasts_at)


class Digest:
    def __init__(self, stored: dict[str, Any], find: Callable[[int], Event | None]) -> None:
        """`find` gives an event as it stands, or None if nobody is to hear of it."""
        self._kinds = {name: Kind(**fields) for name, fields in stored.items()}
        self._find = find
        self._open = {kind.latest: kind for kind in self._kinds.values() if kind.is_open}

    def stored(self) -> dict[str, Any]:
        return {name: asdict(kind) for name, kind in self._kinds.items()}

    @property
    def due(self) -> float:
        return min((kind.due for kind in self._kinds.values()), default=math.inf)

    def take(self, notices: list[Notice], now: float) -> list[Item]:
        items = []
        for notice in sorted({each.event: each for each in notices}.values(), key=lambda each: each.event):
            event, kind = self._find(notice.event), self._open.get(notice.event)
            if kind is None and event is not None and notice.is_trouble:
                items += self._begin(event, now)
            elif kind is not None and not (event and event.ongoing):
                if event is not None and kind.is_owed:
                    items.append(Item("end", event, cause=notice.cause))
                kind.is_open = kind.is_owed = False
                kind.longest = max(kind.longest, now - kind.began_at)
        return [*items, *self._sum_up(now)]

    def _begin(self, event: Event, now: float) -> list[Item]:
        kind = self._kinds.get(name := _kind_of(event))
        if kind is None or (not kind.n_held and kind.due <= now):
            self._kinds[name] = Kind(event.id, now, now, is_open=event.ongoing, is_owed=event.ongoing)
            return [Item("start", event)]
        kind.latest, kind.began_at, kind.is_open, kind.is_owed = event.id, now, event.ongoing, False
        kind.n_held += 1
        return []

    def _sum_up(self, now: float) -> Iterator[Item]:
        for name, kind in list(self._kinds.items()):
            is_lost = kind.is_open and self._find(kind.latest) is None  # with its machine
            if kind.due > now and not is_lost:
                continue
            if not kind.n_held or (event := self._find(kind.latest)) is None:
                del self._kinds[name]
                continue
            yield Item("return", event, kind.n_held)
            kind.told_at, kind.gap, kind.n_held = now, min(2 * kind.gap, LONGEST_GAP), 0
            kind.is_owed = event.ongoing


def _kind_of(event: Event) -> str:
    """Without a name, it is known by its first feature, and the side to which that went."""
    name = event.prediction if event.kind == "class" else event.name
    feature = next(iter(event.features), None) if name is None else None
    value, usual = event.features.get(feature), event.usual.get(feature)
    is_high = isinstance(value, float) and isinstance(usual, float) and value > usual
    return to_json([event.key, event.kind, name, feature, is_high])
