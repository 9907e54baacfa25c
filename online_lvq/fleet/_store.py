"""A fleet's SQLite file, which docs/formats.md describes."""

import os
import sqlite3
from collections.abc import Iterator
from typing import Any

from online_lvq._storage.part import CheckpointError

APPLICATION_ID = int.from_bytes(b"oLVQ")
VERSION = 1
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE models (key TEXT PRIMARY KEY, samples INTEGER NOT NULL, prototypes INTEGER NOT NULL,
                     outcomes BLOB NOT NULL, checkpoint BLOB NOT NULL);
CREATE TABLE readings (key TEXT, id TEXT, place INTEGER NOT NULL, prediction TEXT NOT NULL, x TEXT,
                       PRIMARY KEY (key, id)) WITHOUT ROWID;
CREATE INDEX readings_by_age ON readings (key, place);
COMMIT;
"""


class Store:
    """Rows in and out. Keys, ids, predictions and readings arrive here as JSON text."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        location = ":memory:" if path is None else os.path.abspath(path)
        try:
            self._db = sqlite3.connect(location, timeout=1.0, check_same_thread=False)
        except sqlite3.OperationalError as error:
            raise OSError(f"cannot open {location}: {error}") from error
        try:
            self._open(location)
        except BaseException as error:
            self._db.close()
            if isinstance(error, sqlite3.OperationalError):
                cause = "another Fleet or program is using it" if "locked" in str(error) else error
                raise OSError(f"cannot open {location}: {cause}") from error
            if isinstance(error, sqlite3.DatabaseError):
                raise CheckpointError(f"{location} is not a fleet, or is damaged: {error}") from error
            raise

    def _open(self, location: str) -> None:
        # Models are cached in RAM, so a second writer would silently undo the first one's learning.
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        owner, version = self._value("PRAGMA application_id"), self._value("PRAGMA user_version")
        blank = owner == 0 and not self._value("SELECT count(*) FROM sqlite_master")
        if not blank and owner != APPLICATION_ID:
            raise CheckpointError(f"{location} is a SQLite database, but not a fleet")
        if version > VERSION:
            raise CheckpointError(
                f"{location} has fleet format {version}, newer than {VERSION}; upgrade online_lvq"
            )
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = FULL")
        self._db.executescript(_SCHEMA if blank else "BEGIN EXCLUSIVE; COMMIT;")

    def _value(self, query: str, *arguments: Any) -> Any:
        return self._db.execute(query, arguments).fetchone()[0]

    def model(self, key: str) -> tuple[int, bytes, bytes] | None:
        query = "SELECT samples, outcomes, checkpoint FROM models WHERE key = ?"
        return self._db.execute(query, [key]).fetchone()

    def summary(self, key: str) -> tuple[int, int, bytes] | None:
        query = "SELECT samples, prototypes, outcomes FROM models WHERE key = ?"
        return self._db.execute(query, [key]).fetchone()

    def put_model(self, key: str, samples: int, prototypes: int, outcomes: bytes, checkpoint: bytes) -> None:
        row = (key, samples, prototypes, outcomes, checkpoint)
        self._db.execute("INSERT OR REPLACE INTO models VALUES (?, ?, ?, ?, ?)", row)

    def reading(self, key: str, id: str) -> tuple[str, str | None] | None:
        """The prediction, and the features unless they have been learned."""
        query = "SELECT prediction, x FROM readings WHERE key = ? AND id = ?"
        return self._db.execute(query, [key, id]).fetchone()

    def put_reading(self, key: str, id: str, prediction: str, x: str | None, keep: int) -> None:
        place = 1 + (self._value("SELECT max(place) FROM readings WHERE key = ?", key) or 0)
        self._db.execute("INSERT INTO readings VALUES (?, ?, ?, ?, ?)", (key, id, place, prediction, x))
        self._db.execute("DELETE FROM readings WHERE key = ? AND place <= ?", (key, place - keep))

    def mark_learned(self, key: str, id: str) -> None:
        self._db.execute("UPDATE readings SET x = NULL WHERE key = ? AND id = ?", (key, id))

    def count_waiting(self, key: str) -> int:
        return self._value("SELECT count(x) FROM readings WHERE key = ?", key)

    def count_keys(self) -> int:
        return self._value("SELECT count(*) FROM models")

    def keys(self) -> Iterator[str]:
        """One query for each key, so that the caller may write in between."""
        key = ""
        while (key := self._value("SELECT min(key) FROM models WHERE key > ?", key)) is not None:
            yield key

    def delete(self, key: str) -> None:
        self._db.execute("DELETE FROM models WHERE key = ?", [key])
        self._db.execute("DELETE FROM readings WHERE key = ?", [key])

    def commit(self) -> None:
        self._db.commit()

    def rollback(self) -> None:
        self._db.rollback()

    def close(self) -> None:
        self._db.close()
