"""Opening a fleet's SQLite file for one owner, and bringing it to today's format (docs/formats.md)."""

import contextlib
import ctypes
import os
import sqlite3
import sys
import weakref
from pathlib import Path

from online_lvq._storage.files import replacing
from online_lvq._storage.part import CheckpointError
from online_lvq.fleet import _locks

APPLICATION_ID = int.from_bytes(b"oLVQ")
VERSION = 4
_CHECKPOINT_PAGES = 1000  # SQLite's default
_FORMAT_1 = f"""
PRAGMA application_id = {APPLICATION_ID};
CREATE TABLE models (key TEXT PRIMARY KEY, samples INTEGER NOT NULL, prototypes INTEGER NOT NULL,
                     outcomes BLOB NOT NULL, checkpoint BLOB NOT NULL);
CREATE TABLE readings (key TEXT, id TEXT, place INTEGER NOT NULL, prediction TEXT NOT NULL, x TEXT,
                       PRIMARY KEY (key, id)) WITHOUT ROWID;
CREATE INDEX readings_by_age ON readings (key, place);
"""
_FORMAT_2 = """
CREATE TABLE stats (key TEXT PRIMARY KEY, samples INTEGER, prototypes INTEGER, windows INTEGER,
                    takeover INTEGER, reused INTEGER, n_seen INTEGER, n_ranked INTEGER, drifting INTEGER,
                    missing REAL, novel REAL, seen_at REAL, labelled_at REAL, drifted_at REAL, labels TEXT,
                    outcomes BLOB);
INSERT INTO stats (key, samples, prototypes, outcomes) SELECT key, samples, prototypes, outcomes FROM models;
ALTER TABLE models RENAME TO old_models;
CREATE TABLE models (key TEXT PRIMARY KEY, template TEXT, checkpoint BLOB);
INSERT INTO models SELECT key, NULL, checkpoint FROM old_models;
DROP TABLE old_models;
CREATE TABLE templates (digest TEXT PRIMARY KEY, checkpoint BLOB NOT NULL);
CREATE TABLE journal (key TEXT, place INTEGER, changes TEXT NOT NULL, PRIMARY KEY (key, place)) WITHOUT ROWID;
CREATE TABLE early_labels (key TEXT, id TEXT, y TEXT NOT NULL, kept_at REAL NOT NULL, PRIMARY KEY (key, id));
CREATE INDEX early_labels_by_age ON early_labels (kept_at);
ALTER TABLE readings ADD COLUMN fingerprint INTEGER;
"""
_FORMAT_3 = """
ALTER TABLE journal ADD COLUMN rule INTEGER NOT NULL DEFAULT 1;
ALTER TABLE stats ADD COLUMN key_group TEXT;
ALTER TABLE stats ADD COLUMN baseline_names TEXT;
ALTER TABLE stats ADD COLUMN baseline BLOB;
CREATE TABLE settings (name TEXT PRIMARY KEY, value);
CREATE TABLE name_lists (id INTEGER PRIMARY KEY, names TEXT NOT NULL);
CREATE TABLE history (id INTEGER PRIMARY KEY, key TEXT, start, end, reading TEXT, name_list INTEGER,
                      x NOT NULL, prediction TEXT NOT NULL, probability REAL, label INTEGER);
CREATE INDEX history_by_time ON history (key, start, end, label);
CREATE INDEX history_by_reading ON history (key, reading) WHERE reading IS NOT NULL;
CREATE INDEX history_by_label ON history (label);
CREATE TABLE labels (id INTEGER PRIMARY KEY, model TEXT NOT NULL, place INTEGER NOT NULL, key TEXT,
                     y TEXT NOT NULL, size INTEGER NOT NULL, name_list INTEGER, baseline BLOB);
CREATE INDEX labels_in_order ON labels (model, place, size);
CREATE TABLE snapshots (model TEXT, place INTEGER, renames TEXT NOT NULL, template TEXT, checkpoint BLOB,
                        UNIQUE (model, place));
CREATE TABLE horizons (key TEXT PRIMARY KEY, time NOT NULL);
"""
_FORMAT_4 = """
ALTER TABLE stats ADD COLUMN timeline TEXT;
ALTER TABLE history ADD COLUMN score REAL;
ALTER TABLE readings ADD COLUMN y TEXT;
ALTER TABLE early_labels ADD COLUMN taught INTEGER NOT NULL DEFAULT 0;
CREATE TABLE events (id INTEGER PRIMARY KEY, key TEXT NOT NULL, kind TEXT NOT NULL, era INTEGER NOT NULL,
                     time_kind INTEGER NOT NULL, start NOT NULL, end NOT NULL, ongoing INTEGER NOT NULL,
                     prediction TEXT NOT NULL, confidence REAL NOT NULL, features TEXT NOT NULL);
CREATE INDEX events_by_key ON events (key, era, start);
CREATE INDEX events_by_time ON events (start);
CREATE TABLE dismissed (key TEXT, start, end, PRIMARY KEY (key, start, end)) WITHOUT ROWID;
CREATE TABLE retained (key TEXT PRIMARY KEY, topics TEXT NOT NULL);
"""
_MIGRATIONS = (_FORMAT_1, _FORMAT_2, _FORMAT_3, _FORMAT_4)
_open: "weakref.WeakSet[Database]" = weakref.WeakSet()


class Database:
    """Models are cached in RAM, so a second writer would silently undo the first one's learning."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.path = None if path is None else Path(path).resolve()
        self.inherited = False  # by a child process
        self._closing = contextlib.ExitStack()
        self.close = weakref.finalize(self, self._closing.close)
        self.close.atexit = False  # a user's own exit handler may still commit
        try:
            self.connection = self._connect()
            self._prepare()
        except BaseException as error:
            self.close()
            if isinstance(error, BlockingIOError) or "database is locked" in str(error):
                raise OSError(f"cannot open {self.path}: another Fleet or program is using it") from error
            if isinstance(error, sqlite3.OperationalError | OSError):
                raise OSError(f"cannot open {self.path}: {error}") from error
            if isinstance(error, sqlite3.DatabaseError):
                raise CheckpointError(f"{self.path} is not a fleet, or is damaged: {error}") from error
            raise
        _open.add(self)

    def commit(self) -> None:
        """While `inspect` is reading, the log grows and the file itself stays as it is."""
        if self.path is not None and self.connection.in_transaction:
            pages = 0 if _locks.is_being_read(self.path) else _CHECKPOINT_PAGES
            self.connection.execute(f"PRAGMA wal_autocheckpoint = {pages}")
        self.connection.commit()

    def copy_to(self, path: str | os.PathLike[str]) -> None:
        target = Path(path).resolve()
        with contextlib.ExitStack() as held:
            if target.exists() and sys.platform != "win32":
                try:
                    _locks.own(held.enter_context(target.open("r+b")).fileno())
                except BlockingIOError:
                    raise ValueError(f"{target} is in use, so a backup cannot replace it") from None
            with replacing(target) as temporary:
                with contextlib.closing(sqlite3.connect(temporary)) as copy:
                    self.connection.backup(copy)
                _locks.log_of(target).unlink(missing_ok=True)  # or it would be applied to the new file

    def _connect(self) -> sqlite3.Connection:
        address, self._lock_file = ":memory:" if self.path is None else self.path.as_uri(), None
        if self.path is not None and sys.platform != "win32":
            # SQLite's own lock would be lost as soon as any code in this process closed the same file.
            descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o644)
            self._lock_file = self._closing.enter_context(os.fdopen(descriptor, "rb", 0))
            _locks.own(descriptor)
            address += "?vfs=unix-none"
        connection = sqlite3.connect(address, timeout=_locks.PATIENCE, check_same_thread=False, uri=True)
        return self._closing.enter_context(contextlib.closing(connection))

    def _prepare(self) -> None:
        run = self.connection.execute
        run("PRAGMA locking_mode = EXCLUSIVE")
        used = run("PRAGMA application_id").fetchone()[0] or run("SELECT 1 FROM sqlite_master").fetchone()
        version = format_of(self.connection, self.path) if used else 0
        settings = "auto_vacuum = INCREMENTAL", "journal_mode = WAL", "synchronous = FULL", "fullfsync = ON"
        for setting in (*settings, f"journal_size_limit = {1 << 26}", "cache_size = -16000"):
            run(f"PRAGMA {setting}")
        steps = _MIGRATIONS[version:]
        stamp = f"PRAGMA user_version = {VERSION};" if steps else ""
        self.connection.executescript(f"BEGIN EXCLUSIVE; {''.join(steps)} {stamp} COMMIT;")
        if not run("PRAGMA auto_vacuum").fetchone()[0]:  # only this gives an older file the means to shrink
            self.connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")

    def _abandon(self) -> None:
        """In a child process, closing the connection would delete the log that the parent is writing."""
        if self.path is not None and self.close.detach():
            self.inherited, self._closing = True, self._closing.pop_all()
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.connection))
            if self._lock_file is not None:
                self._lock_file.close()


def format_of(connection: sqlite3.Connection, path: Path | None) -> int:
    owner, version = connection.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
    if owner != APPLICATION_ID:
        raise CheckpointError(f"{path} is a SQLite database, but not a fleet")
    if version > VERSION:
        raise CheckpointError(f"{path} has fleet format {version}, newer than {VERSION}; upgrade online_lvq")
    return version


def _abandon_all() -> None:
    for database in list(_open):
        database._abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_all)
