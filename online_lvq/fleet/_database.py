"""Opening a fleet's SQLite file for one owner."""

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
from online_lvq.fleet._migrations import format_of, upgrade

_CHECKPOINT_PAGES = 1000  # SQLite's default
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
        upgrade(self.connection, version)
        if not run("PRAGMA auto_vacuum").fetchone()[0]:  # only this gives an older file the means to shrink
            self.connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")

    def _abandon(self) -> None:
        """In a child process, closing the connection would delete the log that the parent is writing."""
        if self.path is not None and self.close.detach():
            self.inherited, self._closing = True, self._closing.pop_all()
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.connection))
            if self._lock_file is not None:
                self._lock_file.close()


def _abandon_all() -> None:
    for database in list(_open):
        database._abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_all)
