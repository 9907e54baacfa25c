"""Labels that have overtaken their readings, as they can behind a broker."""

import json
import logging
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

from online_lvq.fleet._members import Member
from online_lvq.fleet._models import Models
from online_lvq.fleet._store import Store
from online_lvq.fleet._text import from_text, plain_time, to_text
from online_lvq.fleet._traffic import Traffic

LONGEST_WAIT, MOST_WAITING = 3600.0, 100_000  # in seconds, and in labels
log = logging.getLogger("online_lvq")


class EarlyLabels:
    """Each is for an id, or for an interval."""

    def __init__(self, store: Store, models: Models, traffic: Traffic) -> None:
        self._store, self._models, self._traffic = store, models, traffic

    def label_or_wait(self, name: str, id: str, y: Any) -> str:
        """Says what became of the label."""
        if self._traffic.label(name, id, y):
            return "learned"
        if self._traffic.has_seen(name, id):
            return "repeated"
        return self._keep(name, id, y)

    def label_between_or_wait(self, member: Member, start: Any, end: Any, y: Any) -> str:
        """An interval that reaches past the signal is kept for the windows still to come."""
        learned = self._traffic.label_between(member, start, end, y)
        id = json.dumps([plain_time(start), plain_time(end)])
        if not member.engine.has_passed(end):
            return self._keep(member.name, id, y)
        self._drop(member.name, id)
        return "learned" if learned else "repeated"

    def deliver(self, name: str, id: str) -> None:
        for (y,) in self._store.rows("SELECT y FROM early_labels WHERE key = ? AND id = ?", name, id):
            self._deliver(name, id, self._learn_reading, from_text(y))

    def deliver_intervals(self, name: str) -> None:
        query = "SELECT id, y FROM early_labels WHERE key = ? AND id LIKE '[%' ORDER BY kept_at"
        for id, y in self._store.rows(query, name):
            self._deliver(name, id, self._learn_interval, from_text(y))

    def expire(self) -> int:
        """Give up on those that have waited too long, and count them."""
        surplus = "SELECT rowid FROM early_labels ORDER BY kept_at DESC LIMIT -1 OFFSET ?"
        stale = f"FROM early_labels WHERE kept_at < ? OR rowid IN ({surplus})"
        limits = time.time() - LONGEST_WAIT, MOST_WAITING
        self._store.write(f"DELETE {stale}", *limits)
        return self._store.row(f"SELECT count(*) {stale}", *limits)[0]

    def _deliver(self, name: str, id: str, learn: Callable[[str, str, Any], None], y: Any) -> None:
        """Each is a change of its own, so one that is refused costs neither the reading nor the others."""
        try:
            self._store.atomically(learn, name, id, y)
        except (TypeError, ValueError) as error:
            self._store.atomically(self._drop, name, id)
            log.warning("skipped the early label %.100s of %s: %.300s", id, name, error)

    def _learn_reading(self, name: str, id: str, y: Any) -> None:
        self._traffic.label(name, id, y)
        self._drop(name, id)

    def _learn_interval(self, name: str, id: str, y: Any) -> None:
        start, end = (datetime.fromisoformat(t) if isinstance(t, str) else t for t in json.loads(id))
        self._traffic.label_between(member := self._models.keys.get(name), start, end, y)
        if member.engine.has_passed(end):
            self._drop(name, id)

    def _keep(self, name: str, id: str, y: Any) -> str:
        row = name, id, to_text(y, "a label"), time.time()
        self._store.write("INSERT OR REPLACE INTO early_labels VALUES (?, ?, ?, ?)", *row)
        return "early"

    def _drop(self, name: str, id: str) -> None:
        self._store.write("DELETE FROM early_labels WHERE key = ? AND id = ?", name, id)
