"""Labels that have overtaken their readings, as they can behind a broker."""

import json
import time
from collections import deque
from typing import Any, NamedTuple

from online_lvq._signals import times
from online_lvq.fleet._members import Member
from online_lvq.fleet._store import Store
from online_lvq.fleet._text import from_plain_time, from_text, plain_time, to_text
from online_lvq.fleet._traffic import Traffic

LONGEST_WAIT, MOST_WAITING = 3600.0, 100_000  # in seconds, and in labels
MOST_INTERVALS = 100  # for one key, since each of its readings is held against them all
_INTERVALS = "FROM early_labels WHERE key = ? AND id >= '[' AND id < '\\'"  # no reading's id begins so
_ROW = "key, id, y, taught"
# Those of the keys that have the most go first.
_SURPLUS = """SELECT rowid FROM early_labels
ORDER BY row_number() OVER (PARTITION BY key ORDER BY kept_at DESC), kept_at DESC LIMIT -1 OFFSET ?"""


class Waiting(NamedTuple):
    key: str
    id: str  # a reading's, or the two ends of an interval
    y: str
    taught: int  # so far

    @property
    def is_interval(self) -> bool:
        return self.id.startswith("[")

    def interval(self) -> list[Any]:
        return [*map(from_plain_time, json.loads(self.id))]


class EarlyLabels:
    def __init__(self, store: Store, traffic: Traffic) -> None:
        self._store, self._traffic = store, traffic
        self.ended: deque[tuple[Waiting, str | None]] = deque()  # each with any reason, for the service
        self._keys = self._stored_keys()

    def may_have(self, name: str) -> bool:
        """It spares most readings a query."""
        return name in self._keys

    def keep(self, name: str, id: str, y: Any, taught: int = 0) -> None:
        """If the very same label waits already, so does its count."""
        text = to_text(y, "a label")
        same = "SELECT taught FROM early_labels WHERE key = ? AND id = ? AND y = ?"
        taught += (self._store.row(same, name, id, text) or [0])[0]
        row = name, id, text, time.time(), taught
        self._keys.add(name)
        self._store.write("INSERT OR REPLACE INTO early_labels VALUES (?, ?, ?, ?, ?)", *row)

    def check_room(self, name: str, id: str) -> None:
        if self._store.row(f"SELECT count(*) {_INTERVALS} AND id != ?", name, id)[0] >= MOST_INTERVALS:
            raise ValueError(f"{MOST_INTERVALS} intervals of this key already wait for their readings")

    def deliver(self, name: str, id: str) -> None:
        for label in self._for_reading(name, id):
            self._attempt(self._teach_reading, label)

    def deliver_intervals(self, member: Member, since: float) -> None:
        """To the key's new samples, which start at that time."""
        for label in self._intervals(member.name):
            self._attempt(self._teach_interval, label, member, since)

    def withdraw(self, name: str, id: str) -> int:
        """Give up on any label for this reading, and count them."""
        return self._end_all(self._for_reading(name, id), "It was replaced.")

    def withdraw_between(self, member: Member, start: Any, end: Any) -> int:
        first, last = self._traffic.interval(member, start, end)
        spans = [
            (each, self._traffic.interval(member, *each.interval())) for each in self._intervals(member.name)
        ]
        return self._end_all([each for each, (a, b) in spans if a <= last and first <= b], "It was replaced.")

    def expire(self) -> int:
        """Give up on those that have waited too long, and count them."""
        self._keys, where, limits = self._stored_keys(), "kept_at < ?", [time.time() - LONGEST_WAIT]
        if self._store.row("SELECT count(*) FROM early_labels")[0] > MOST_WAITING:
            where, limits = f"{where} OR rowid IN ({_SURPLUS})", [*limits, MOST_WAITING]
        stale = self._labels(f"FROM early_labels WHERE {where}", *limits)
        return self._end_all(stale, "It has waited as long as it may for readings that did not come.")

    def _stored_keys(self) -> set[str]:
        return {key for (key,) in self._store.rows("SELECT DISTINCT key FROM early_labels")}

    def _labels(self, source: str, *arguments: Any) -> list[Waiting]:
        return [*map(Waiting._make, self._store.rows(f"SELECT {_ROW} {source}", *arguments))]

    def _for_reading(self, name: str, id: str) -> list[Waiting]:
        return self._labels("FROM early_labels WHERE key = ? AND id = ?", name, id)

    def _intervals(self, name: str) -> list[Waiting]:
        return self._labels(f"{_INTERVALS} ORDER BY kept_at", name)

    def _attempt(self, teach: Any, label: Waiting, *arguments: Any) -> None:
        """Each is a change of its own, so one that is refused costs neither the reading nor the others."""
        try:
            self._store.atomically(teach, label, *arguments)
        except (TypeError, ValueError) as error:
            self._store.atomically(self._end_all, [label], f"It was refused: {error}")

    def _teach_reading(self, label: Waiting) -> None:
        if self._traffic.label(label.key, label.id, from_text(label.y)):  # or the reading was a repeat
            self._end_all([label._replace(taught=1)], None)

    def _teach_interval(self, label: Waiting, member: Member, since: float) -> None:
        (first, last), n = self._traffic.interval(member, *label.interval()), 0
        if (first := max(first, since)) <= last:
            start, end = (times.as_time(member.time_kind, number) for number in (first, last))
            n = self._traffic.label_between(member, start, end, from_text(label.y))
        if member.has_passed(last):
            reason = None if label.taught + n else "No unlabelled sample lay wholly in this interval."
            self._end_all([label._replace(taught=label.taught + n)], reason)
        elif n:
            count = "UPDATE early_labels SET taught = taught + ? WHERE key = ? AND id = ?"
            self._store.write(count, n, label.key, label.id)

    def _end_all(self, labels: list[Waiting], reason: str | None) -> int:
        for label in labels:
            self._store.write("DELETE FROM early_labels WHERE key = ? AND id = ?", label.key, label.id)
            self._store.later(self.ended.append, (label, reason))
        return len(labels)


def interval_id(start: Any, end: Any) -> str:
    return json.dumps([plain_time(start), plain_time(end)])
