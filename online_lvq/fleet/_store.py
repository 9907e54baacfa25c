"""Rows in and out of a fleet's file. Keys, ids, labels and readings arrive here as JSON text.

A call of the fleet's does not write at once. It notes its writes and its changes in RAM, and `atomically`
then makes them all in one step.
"""

import functools
import itertools
import operator
import re
import sqlite3
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from online_lvq.fleet._database import Database
from online_lvq.fleet._monitor import COLUMNS
from online_lvq.fleet._text import from_text

T = TypeVar("T")
_KEYED_TABLES = ("stats", "models", "journal", "readings", "early_labels", "horizons", "events", "dismissed")
# The plus keeps SQLite from searching by label, among the samples of all keys.
WAITING = """(SELECT count(x) FROM readings WHERE readings.key = :key)
+ (SELECT count(end) FROM history WHERE history.key = :key AND +label IS NULL)"""
_STATS, _MARKS = ", ".join(COLUMNS), ", ".join("?" * len(COLUMNS))
_INSERT_STATS = f"INSERT OR REPLACE INTO stats ({_STATS}, key) VALUES ({_MARKS}, ?)"
_UPDATE_STATS = f"UPDATE stats SET ({_STATS}) = ({_MARKS}) WHERE key = ?"
_uses_history = functools.cache(re.compile(r"(FROM|INTO|UPDATE|JOIN) (history|labels)\b").search)
_MOST_BUFFERED = 1000


class Seen(NamedTuple):
    prediction: str
    x: str | None  # None once it is learned
    fingerprint: int | None  # None if its values are not known
    y: str | None = None  # its label, if that is known


class Store:
    def __init__(self, database: Database) -> None:
        self.database, self._db = database, database.connection
        self._shrinkable = False
        self.outdates_ram = False  # the file has changed behind all that the fleet holds in RAM
        self._steps: list[tuple[Any, ...]] = []
        self._buffers: dict[str, list[tuple[Any, ...]]] = {}

    def atomically(self, work: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
        """Make all the changes that `work` notes, or if it raises none. It does not see its own writes."""
        outer, self._steps = self._steps, []
        try:
            result = work(*arguments, **keywords)
            list(itertools.starmap(operator.call, self._steps))  # all in C, where no signal handler can run
            return result
        finally:
            self._steps = outer

    def later(self, *step: Any) -> None:
        """Note a function that is written in C, and its arguments."""
        self._steps.append(step)

    def assign(self, owner: Any, **attributes: Any) -> None:
        self._steps.append((vars(owner).update, attributes))

    def write(self, statement: str, *arguments: Any) -> None:
        self._prepare(statement)
        self._steps.append((self._db.execute, statement, arguments))

    def append(self, statement: str, row: tuple[Any, ...]) -> None:
        """Write a new row of the history that nothing else in this change refers to.

        Such rows wait until the history is next used, since many at once take half the time.
        """
        if len(rows := self._buffers.setdefault(statement, [])) >= _MOST_BUFFERED:
            self.atomically(self._flush)
        self._steps.append((rows.append, row))

    def _prepare(self, statement: str) -> None:
        if _uses_history(statement) and any(self._buffers.values()):
            self.atomically(self._flush)

    def _flush(self) -> None:
        for statement, rows in self._buffers.items():
            self._steps += [(self._db.executemany, statement, rows), (rows.clear,)] * bool(rows)

    def row(self, query: str, *arguments: Any) -> Any:
        return self.stream(query, *arguments).fetchone()

    def rows(self, query: str, *arguments: Any) -> list[Any]:
        return self.stream(query, *arguments).fetchall()

    def stream(self, query: str, *arguments: Any) -> sqlite3.Cursor:
        self._prepare(query)
        return self._db.execute(query, arguments)

    def setting(self, name: str) -> Any:
        return (self.row("SELECT value FROM settings WHERE name = ?", name) or [None])[0]

    def listed_setting(self, name: str) -> list[Any]:
        return list(from_text(text)) if (text := self.setting(name)) else []

    def put_setting(self, name: str, value: Any) -> None:
        self.write("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, value)

    def stats(self, key: str) -> tuple[Any, ...] | None:
        return self.row(f"SELECT {_STATS} FROM stats WHERE key = ?", key)

    def put_stats(self, key: str, row: tuple[Any, ...], *, new: bool = True) -> None:
        self.write(_INSERT_STATS if new else _UPDATE_STATS, *row, key)

    def model(self, key: str) -> tuple[str | None, bytes] | None:
        """The digest of the template that it started from, or its own checkpoint."""
        return self.row("SELECT template, checkpoint FROM models WHERE key = ?", key)

    def template(self, digest: str) -> bytes:
        return self.row("SELECT checkpoint FROM templates WHERE digest = ?", digest)[0]

    def journal(self, key: str) -> list[tuple[int, str]]:
        return self.rows("SELECT place, changes FROM journal WHERE key = ? ORDER BY place", key)

    def journalled_keys(self) -> list[str]:
        return [key for (key,) in self.rows("SELECT DISTINCT key FROM journal")]

    def enrol(self, key: str, digest: str, template: bytes) -> None:
        self.write("INSERT OR IGNORE INTO models VALUES (?, ?, NULL)", key, digest)
        if not self.row("SELECT 1 FROM templates WHERE digest = ?", digest):
            self.write("INSERT OR IGNORE INTO templates VALUES (?, ?)", digest, template)

    def put_model(self, key: str, checkpoint: bytes) -> None:
        self.write("INSERT OR REPLACE INTO models VALUES (?, NULL, ?)", key, checkpoint)
        self.write("DELETE FROM journal WHERE key = ?", key)

    def drop_model(self, key: str) -> None:
        self._shrinkable = True
        for table in ("models", "journal"):
            self.write(f"DELETE FROM {table} WHERE key = ?", key)

    def add_to_journal(self, key: str, place: int, changes: str) -> None:
        self.write("INSERT INTO journal VALUES (?, ?, ?)", key, place, changes)

    def reading(self, key: str, id: str) -> Seen | None:
        row = self.row("SELECT prediction, x, fingerprint, y FROM readings WHERE key = ? AND id = ?", key, id)
        return row and Seen(*row)

    def put_reading(self, key: str, id: str, seen: Seen, keep: int) -> None:
        place = 1 + (self.row("SELECT max(place) FROM readings WHERE key = ?", key)[0] or 0)
        self.write("INSERT OR REPLACE INTO readings VALUES (?, ?, ?, ?, ?, ?, ?)", key, id, place, *seen)
        self.write("DELETE FROM readings WHERE key = ? AND place <= ?", key, place - keep)

    def mark_learned(self, key: str, id: str, y: str) -> None:
        self.write("UPDATE readings SET x = NULL, y = ? WHERE key = ? AND id = ?", y, key, id)

    def count_waiting(self, key: str) -> int:
        return self.row(f"SELECT {WAITING.replace(':key', '?')}", key, key)[0]

    def count_keys(self) -> int:
        return self.row("SELECT count(*) FROM stats")[0]

    def key_after(self, key: str) -> str | None:
        return self.row("SELECT min(key) FROM stats WHERE key > ?", key)[0]

    def delete(self, key: str) -> None:
        self._shrinkable = True
        for table in _KEYED_TABLES:
            self.write(f"DELETE FROM {table} WHERE key = ?", key)

    def commit(self) -> None:
        self.atomically(self._flush)
        if self._shrinkable:
            used = (
                f"SELECT template FROM {table} WHERE template NOT NULL" for table in ("models", "snapshots")
            )
            self._db.execute(f"DELETE FROM templates WHERE digest NOT IN ({' UNION '.join(used)})")
        self.database.commit()
        if self._shrinkable:
            self._db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")
            self._shrinkable = False

    def rollback(self) -> None:
        self._buffers.clear()
        self._db.rollback()
