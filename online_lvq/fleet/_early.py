"""Labels that have overtaken their readings, as they can behind a broker."""

import json
import logging
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

from online_lvq.fleet._store import Store
from online_lvq.fleet._text import from_text, plain_time, to_text

LONGEST_WAIT, MOST_WAITING = 3600.0, 100_000  # in seconds, and in labels
log = logging.getLogger("online_lvq")


class EarlyLabels:
    """Each is for an id, or for an interval. `learn` says whether the label is then used up."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def keep(self, key: str, id: str, y: Any) -> None:
        row = key, id, to_text(y, "a label"), time.time()
        self._store.write("INSERT OR REPLACE INTO early_labels VALUES (?, ?, ?, ?)", *row)

    def drop(self, key: str, id: str) -> None:
        self._store.write("DELETE FROM early_labels WHERE key = ? AND id = ?", key, id)

    def deliver(self, key: str, id: str, learn: Callable[[Any], Any]) -> None:
        for (y,) in self._store.rows("SELECT y FROM early_labels WHERE key = ? AND id = ?", key, id):
            self._deliver(key, id, learn, from_text(y))

    def deliver_intervals(self, key: str, learn: Callable[[Any, Any, Any], bool]) -> None:
        query = "SELECT id, y FROM early_labels WHERE key = ? AND id LIKE '[%' ORDER BY kept_at"
        for id, y in self._store.rows(query, key):
            ends = (datetime.fromisoformat(t) if isinstance(t, str) else t for t in json.loads(id))
            self._deliver(key, id, learn, *ends, from_text(y))

    def expire(self) -> int:
        """Give up on those that have waited too long, and count them."""
        surplus = "SELECT rowid FROM early_labels ORDER BY kept_at DESC LIMIT -1 OFFSET ?"
        stale = f"FROM early_labels WHERE kept_at < ? OR rowid IN ({surplus})"
        limits = time.time() - LONGEST_WAIT, MOST_WAITING
        self._store.write(f"DELETE {stale}", *limits)
        return self._store.row(f"SELECT count(*) {stale}", *limits)[0]

    def _deliver(self, key: str, id: str, learn: Callable[..., Any], *arguments: Any) -> None:
        """Each is a change of its own, so one that is refused costs neither the reading nor the others."""

        def learn_and_drop() -> None:
            if learn(*arguments):
                self.drop(key, id)

        try:
            self._store.atomically(learn_and_drop)
        except (TypeError, ValueError) as error:
            self._store.atomically(self.drop, key, id)
            log.warning("skipped the early label %.100s of %s: %.300s", id, key, error)


def interval_id(start: Any, end: Any) -> str:
    return json.dumps([plain_time(start), plain_time(end)])
