"""Rows in and out of a fleet's file. Keys, ids, labels and readings arrive here as JSON text.

A write is returned as steps, so that the caller can join it to a change in RAM with `at_once`.
"""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from online_lvq._native.atomic import Step
from online_lvq.fleet._database import Database
from online_lvq.fleet._monitor import COLUMNS

_KEYED_TABLES = ("stats", "models", "journal", "readings", "early_labels")
_STATS, _MARKS = ", ".join(COLUMNS), ", ".join("?" * len(COLUMNS))
_INSERT_STATS = f"INSERT OR REPLACE INTO stats ({_STATS}, key) VALUES ({_MARKS}, ?)"
_UPDATE_STATS = f"UPDATE stats SET ({_STATS}) = ({_MARKS}) WHERE key = ?"


class Seen(NamedTuple):
    prediction: str
    x: str | None  # None once it is learned
    fingerprint: int | None  # None in format 1


class Store:
    def __init__(self, database: Database) -> None:
        self.database, self._db = database, database.connection
        self._shrinkable = False

    def _row(self, query: str, *arguments: Any) -> Any:
        return self._db.execute(query, arguments).fetchone()

    def _step(self, statement: str, *arguments: Any) -> Step:
        return self._db.execute, statement, arguments

    def stats(self, key: str) -> tuple[Any, ...] | None:
        return self._row(f"SELECT {_STATS} FROM stats WHERE key = ?", key)

    def all_stats(self) -> Iterator[tuple[Any, ...]]:
        """Each key, its waiting readings and its statistics, in any format."""
        columns, table = (
            (_STATS, "stats") if self.database.version > 1 else ("samples, prototypes, outcomes", "models")
        )
        waiting = f"(SELECT count(x) FROM readings WHERE readings.key = {table}.key)"
        return self._db.execute(f"SELECT key, {waiting}, {columns} FROM {table}")

    def putting_stats(self, key: str, row: tuple[Any, ...], *, new: bool = True) -> Step:
        return self._db.execute, _INSERT_STATS if new else _UPDATE_STATS, (*row, key)

    def model(self, key: str) -> tuple[str | None, bytes | None] | None:
        """The digest of the template that it started from, or its own checkpoint."""
        return self._row("SELECT template, checkpoint FROM models WHERE key = ?", key)

    def template(self, digest: str) -> bytes:
        return self._row("SELECT checkpoint FROM templates WHERE digest = ?", digest)[0]

    def journal(self, key: str) -> list[tuple[int, str]]:
        return self._db.execute(
            "SELECT place, changes FROM journal WHERE key = ? ORDER BY place", [key]
        ).fetchall()

    def enrolling(self, key: str, digest: str, template: bytes) -> list[Step]:
        steps = [self._step("INSERT INTO models VALUES (?, ?, NULL)", key, digest)]
        if not self._row("SELECT 1 FROM templates WHERE digest = ?", digest):
            steps.append(self._step("INSERT INTO templates VALUES (?, ?)", digest, template))
        return steps

    def putting_model(self, key: str, checkpoint: bytes) -> list[Step]:
        return [
            self._step("INSERT OR REPLACE INTO models VALUES (?, NULL, ?)", key, checkpoint),
            self._step("DELETE FROM journal WHERE key = ?", key),
        ]

    def noting(self, key: str, place: int, changes: str) -> Step:
        return self._step("INSERT INTO journal VALUES (?, ?, ?)", key, place, changes)

    def reading(self, key: str, id: str) -> Seen | None:
        row = self._row("SELECT prediction, x, fingerprint FROM readings WHERE key = ? AND id = ?", key, id)
        return row and Seen(*row)

    def putting_reading(self, key: str, id: str, seen: Seen, keep: int) -> list[Step]:
        place = 1 + (self._row("SELECT max(place) FROM readings WHERE key = ?", key)[0] or 0)
        return [
            self._step("INSERT OR REPLACE INTO readings VALUES (?, ?, ?, ?, ?, ?)", key, id, place, *seen),
            self._step("DELETE FROM readings WHERE key = ? AND place <= ?", key, place - keep),
        ]

    def marking_learned(self, key: str, id: str) -> Step:
        return self._step("UPDATE readings SET x = NULL WHERE key = ? AND id = ?", key, id)

    def count_waiting(self, key: str) -> int:
        return self._row("SELECT count(x) FROM readings WHERE key = ?", key)[0]

    def keep_early_label(self, key: str, id: str, y: str) -> None:
        self._db.execute("INSERT OR REPLACE INTO early_labels VALUES (?, ?, ?, ?)", (key, id, y, time.time()))

    def early_labels(self, key: str, id: str | None = None) -> list[tuple[str, str]]:
        """The id and the label of each, or only of this id."""
        query = f"SELECT id, y FROM early_labels WHERE key = ? {'AND id = ?' if id else ''} ORDER BY kept_at"
        return self._db.execute(query, (key, id) if id else (key,)).fetchall()

    def drop_early_label(self, key: str, id: str) -> None:
        self._db.execute("DELETE FROM early_labels WHERE key = ? AND id = ?", (key, id))

    def expire_early_labels(self, seconds: float, most: int) -> int:
        surplus = "SELECT rowid FROM early_labels ORDER BY kept_at DESC LIMIT -1 OFFSET ?"
        statement = f"DELETE FROM early_labels WHERE kept_at < ? OR rowid IN ({surplus})"
        return self._db.execute(statement, (time.time() - seconds, most)).rowcount

    def count_keys(self) -> int:
        return self._row("SELECT count(*) FROM stats")[0]

    def key_after(self, key: str) -> str | None:
        return self._row("SELECT min(key) FROM stats WHERE key > ?", key)[0]

    def deleting(self, key: str) -> list[Step]:
        self._shrinkable = True
        return [self._step(f"DELETE FROM {table} WHERE key = ?", key) for table in _KEYED_TABLES]

    def commit(self) -> None:
        if self._shrinkable:
            self._db.execute(
                "DELETE FROM templates WHERE digest NOT IN (SELECT ifnull(template, '') FROM models)"
            )
        self._db.commit()
        if self._shrinkable:
            self._db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")
            self._shrinkable = False

    def rollback(self) -> None:
        self._db.rollback()
