"""What the file holds for each key: its own row, its latest ids, and its labels that came early."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from online_lvq.fleet._store.database import Database


class MachineRow(NamedTuple):
    key: str
    key_group: str | None  # None unless the fleet shares
    is_signal: bool
    seen_at: float
    stats: str
    labels: str
    outcomes: bytes
    baseline_names: str | None
    baseline: bytes | None
    clock: str | None
    timeline: str | None
    roles: str | None
    pulse: str | None
    heard: float
    patience: float | None
    muted_until: float | None
    muted_to: Any
    is_placed: bool


class Seen(NamedTuple):
    """A reading or a block that came with an id."""

    fingerprint: int | None
    answer: str
    y: str | None


class Early(NamedTuple):
    key: str
    id: str  # a reading's, or the two ends of a stretch
    y: str
    taught: int  # so far


_STRETCHES = "key = ? AND id >= '[' AND id < '\\'"  # no reading's id begins so
# Those of the keys that have the most go first.
_SURPLUS = """SELECT rowid FROM early_labels
ORDER BY row_number() OVER (PARTITION BY key ORDER BY kept_at DESC), kept_at DESC LIMIT -1 OFFSET ?"""


class Keys:
    def __init__(self, database: Database) -> None:
        self._database = database

    def machine(self, key: str) -> Any:
        """Its MachineRow, or None."""
        row = self._database.row("SELECT * FROM machines WHERE key = ?", key)
        return row and MachineRow._make(row)

    def machines(self) -> Iterator[MachineRow]:
        return map(MachineRow._make, self._database.rows("SELECT * FROM machines ORDER BY key"))

    def put_machine(self, row: MachineRow) -> None:
        columns = ", ".join(MachineRow._fields)
        marks = ", ".join(f"?{i}" for i, _ in enumerate(row, 1))
        statement = (
            f"INSERT INTO machines VALUES ({marks}) ON CONFLICT (key) DO UPDATE SET ({columns}) = ({marks})"
        )
        self._database.write(statement, *row)

    def states(self, key: str | None) -> Iterator[tuple[str, str | None, float, str | None, float | None]]:
        """Of one key or of all."""
        chosen, keys = ("1", []) if key is None else ("key = ?", [key])
        columns = "key, key_group, seen_at, timeline, muted_until"
        return self._database.rows(f"SELECT {columns} FROM machines WHERE {chosen} ORDER BY key", *keys)

    def awaited(self) -> Iterator[tuple[str, float, float | None, float | None]]:
        """Those that may fall silent, or are muted."""
        where = "patience NOT NULL OR muted_until NOT NULL"
        return self._database.rows(f"SELECT key, heard, patience, muted_until FROM machines WHERE {where}")

    def names(self) -> list[str]:
        return self._database.column("SELECT key FROM machines")

    def has(self, key: str) -> bool:
        return self._database.row("SELECT 1 FROM machines WHERE key = ?", key) is not None

    def count(self) -> int:
        return self._database.value("SELECT count(*) FROM machines")

    def after(self, key: str) -> str | None:
        return self._database.value("SELECT min(key) FROM machines WHERE key > ?", key)

    def groups(self) -> list[str]:
        return self._database.column("SELECT DISTINCT key_group FROM machines ORDER BY 1")

    def one_for_each_set_of_labels(self, limit: int) -> list[str]:
        return self._database.column("SELECT min(key) FROM machines GROUP BY labels LIMIT ?", limit)

    def delete(self, key: str) -> None:
        self._database.has_freed_space = True
        for table in ("machines", "samples", "ids", "early_labels", "settled", "events", "dismissed"):
            self._database.write(f"DELETE FROM {table} WHERE key = ?", key)

    # Ids

    def seen(self, key: str, id: str) -> Seen | None:
        row = self._database.row("SELECT fingerprint, answer, y FROM ids WHERE key = ? AND id = ?", key, id)
        return row and Seen._make(row)

    def remember(self, key: str, id: str, seen: Seen, most: int) -> list[str]:
        """Returns the ids that are forgotten for it."""
        place = 1 + (self._database.value("SELECT max(place) FROM ids WHERE key = ?", key) or 0)
        self._database.write("INSERT OR REPLACE INTO ids VALUES (?, ?, ?, ?, ?, ?)", key, id, place, *seen)
        if place <= most:
            return []
        oldest = "FROM ids WHERE key = ? AND place <= ?"
        forgotten = self._database.column(f"SELECT id {oldest}", key, place - most)
        self._database.write(f"DELETE {oldest}", key, place - most)
        return forgotten

    def mark_learned(self, key: str, id: str, y: str | None) -> None:
        self._database.write("UPDATE ids SET y = ? WHERE key = ? AND id = ?", y, key, id)

    # Early labels

    def keys_with_early_labels(self) -> list[str]:
        return self._database.column("SELECT DISTINCT key FROM early_labels")

    def early_label(self, key: str, id: str) -> Early | None:
        return next(iter(self._early("key = ? AND id = ?", key, id)), None)

    def early_stretches(self, key: str) -> list[Early]:
        return self._early(f"{_STRETCHES} ORDER BY kept_at", key)

    def overdue_labels(self, kept_before: float, most: int) -> list[Early]:
        if self._database.value("SELECT count(*) FROM early_labels") <= most:
            return self._early("kept_at < ?", kept_before)
        return self._early(f"kept_at < ? OR rowid IN ({_SURPLUS})", kept_before, most)

    def put_early(self, label: Early, now: float) -> None:
        statement = "INSERT OR REPLACE INTO early_labels (key, id, y, taught, kept_at) VALUES (?, ?, ?, ?, ?)"
        self._database.write(statement, *label, now)

    def count_taught(self, label: Early) -> None:
        statement = "UPDATE early_labels SET taught = ? WHERE key = ? AND id = ?"
        self._database.write(statement, label.taught, label.key, label.id)

    def drop_early(self, label: Early) -> None:
        self._database.write("DELETE FROM early_labels WHERE key = ? AND id = ?", label.key, label.id)

    # The topics that a broker retains

    def add_retained(self, key: str, topics: list[str]) -> None:
        known = json.loads(self._database.value("SELECT topics FROM retained WHERE key = ?", key) or "[]")
        if not set(topics) <= set(known):
            text = json.dumps(sorted({*known, *topics}))
            self._database.write("INSERT OR REPLACE INTO retained VALUES (?, ?)", key, text)

    def retained_of_deleted(self) -> list[tuple[str, list[str]]]:
        rows = self._database.rows("SELECT * FROM retained WHERE key NOT IN (SELECT key FROM machines)")
        return [(key, json.loads(topics)) for key, topics in rows]

    def drop_retained(self, key: str) -> None:
        self._database.write("DELETE FROM retained WHERE key = ?", key)

    def _early(self, where: str, *arguments: Any) -> list[Early]:
        rows = self._database.rows(f"SELECT key, id, y, taught FROM early_labels WHERE {where}", *arguments)
        return [*map(Early._make, rows)]
