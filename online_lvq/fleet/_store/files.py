"""Owning a fleet's file, copying it, and reading it beside its owner."""

import contextlib
import ctypes
import os
import shutil
import sqlite3
import struct
import sys
import time
import warnings
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from online_lvq._storage.files import replacing
from online_lvq._storage.part import CheckpointError
from online_lvq.fleet._store import recovery
from online_lvq.fleet._store.migrations import VERSION, format_of, upgrade

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

LEAST_SQLITE = (3, 34)
PATIENCE = 1.0  # seconds to wait for another owner, or another writer, to leave
_SETTINGS = f"""
PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
PRAGMA journal_size_limit = {1 << 26}; PRAGMA cache_size = -16000;
"""
_owned: "weakref.WeakSet[OwnedFile]" = weakref.WeakSet()


class OwnedFile:
    """Models are held in RAM, so a second writer would silently undo the first one's learning."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        if sqlite3.sqlite_version_info < LEAST_SQLITE:
            raise OSError(f"a Fleet needs SQLite 3.34 or later, and this Python has {sqlite3.sqlite_version}")
        self.path = None if path is None else Path(path).resolve()
        self.is_inherited = False  # by a child process
        self._closing = contextlib.ExitStack()
        self._locks: list[IO[bytes]] = []
        self.close = weakref.finalize(self, self._closing.close)
        self.close.atexit = False  # a user's own exit handler may still commit
        try:
            self._open()
        except BaseException as error:
            self.close()
            if isinstance(error, BlockingIOError) or "database is locked" in str(error):
                raise OSError(f"cannot open {self.path}: another Fleet or program is using it") from error
            if isinstance(error, sqlite3.OperationalError | OSError):
                raise OSError(f"cannot open {self.path}: {error}") from error
            if isinstance(error, sqlite3.DatabaseError):
                raise recovery.refusal(self.path, error) from error
            raise
        _owned.add(self)

    def copy_to(self, path: str | os.PathLike[str]) -> None:
        target = Path(path).resolve()
        with contextlib.ExitStack() as held:
            try:
                if _beside(target, ".lock").exists():
                    held.enter_context(locked(target))
            except BlockingIOError:
                raise ValueError(f"{target} is in use, so a backup cannot replace it") from None
            with replacing(target) as temporary:
                with contextlib.closing(sqlite3.connect(temporary)) as copy:
                    self.connection.backup(copy)
                for suffix in ("-wal", "-shm"):  # or they would be applied to the new file
                    _beside(target, suffix).unlink(missing_ok=True)

    def _open(self) -> None:
        if self.path is not None:
            lock = self._closing.enter_context(locked(self.path))
            self._locks.append(lock)
            _check_not_emptied(self.path, lock)
        address = ":memory:" if self.path is None else self.path
        connection = sqlite3.connect(address, timeout=PATIENCE, isolation_level=None, check_same_thread=False)
        self.connection = self._closing.enter_context(contextlib.closing(connection))
        version = format_of(connection, self.path)
        connection.executescript(_SETTINGS)
        upgrade(connection, version)
        if version not in (0, VERSION):  # which gives back the old tables' room, and lets the file shrink
            connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")
        if self.path is not None:
            self._stay_known(self.path)
            if not os.fstat(lock.fileno()).st_size:
                lock.write(b"A fleet is stored beside this file.\n")

    def _stay_known(self, path: Path) -> None:
        """SQLite's own lock is lost once any code in this process opens and closes the file.

        A reader that then left would take itself for the last user, and delete the log that we are writing.
        """
        if sys.platform == "linux":
            self._locks.append(file := self._closing.enter_context(path.open("rb", 0)))
            set_lock_of_open_file, sqlites_shared_bytes = 37, (0x40000002, 510)
            request = struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, *sqlites_shared_bytes, 0)
            fcntl.fcntl(file, set_lock_of_open_file, request)

    def _abandon(self) -> None:
        """In a child process, closing the connection would undo the parent's transaction."""
        if self.path is not None and self.close.detach():
            self.is_inherited = True
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.connection))
            for file in self._locks:
                file.close()


@contextlib.contextmanager
def locked(path: Path) -> Iterator[IO[bytes]]:
    """The lock file of this fleet. If another owner does not leave, it raises BlockingIOError."""
    with _beside(path, ".lock").open("ab", 0) as lock:
        deadline = time.monotonic() + PATIENCE
        while not _take(lock):
            if time.monotonic() > deadline:
                raise BlockingIOError(f"a Fleet is using {path}")
            time.sleep(PATIENCE / 20)
        yield lock


def recover_file(path: Path) -> tuple[Path, set[str]]:
    """Put a sound copy in its place. Returns where the original now is, and the tables that lost rows."""
    path = path.resolve(strict=True)
    original = _beside(path, f".damaged-{time.strftime('%Y%m%d-%H%M%S')}")
    try:
        with (
            locked(path),
            contextlib.closing(sqlite3.connect(path, timeout=PATIENCE, isolation_level=None)) as damaged,
        ):
            damaged.execute("PRAGMA writable_schema = ON")  # or a file that was cut short would not open
            format_of(damaged, path)
            with recovery.salvaged(damaged, path.parent) as (copy, losses), replacing(path) as temporary:
                with contextlib.closing(sqlite3.connect(temporary)) as sound:
                    copy.backup(sound)
                damaged.close()
                shutil.copy2(path, original)
                for suffix in ("-wal", "-shm"):
                    with contextlib.suppress(FileNotFoundError):
                        _beside(path, suffix).rename(_beside(original, suffix))
    except sqlite3.DatabaseError as error:
        raise CheckpointError(f"{path} is not a fleet, or is damaged past repair: {error}") from error
    return original, losses


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(15) == b"SQLite format 3"


@contextlib.contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """The fleet as of its last commit. One of an earlier format is converted in a temporary copy."""
    # Without a log nobody has the file open, and an ordinary reader would leave a log of its own behind.
    mode = "mode=ro" if _beside(path, "-wal").exists() else "immutable=1"
    try:
        with contextlib.ExitStack() as opened:
            connection = sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True, isolation_level=None)
            opened.callback(connection.close)
            if (version := format_of(connection, path)) != VERSION:
                original = connection
                connection = sqlite3.connect("", isolation_level=None)
                opened.callback(connection.close)
                original.backup(connection)
                upgrade(connection, version)
            connection.execute("BEGIN")
            yield connection
    except sqlite3.OperationalError as error:
        raise OSError(f"cannot read {path}: {error}") from error
    except sqlite3.DatabaseError as error:
        raise recovery.refusal(path, error) from error


def _beside(path: Path, suffix: str) -> Path:
    return Path(f"{path}{suffix}")


def _take(lock: IO[bytes]) -> bool:
    try:
        if sys.platform == "win32":
            lock.seek(0)
            msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _check_not_emptied(path: Path, lock: IO[bytes]) -> None:
    """The lock file has text in it once a fleet has been stored there."""
    if not path.exists():
        lock.truncate(0)
    elif not path.stat().st_size:
        log = _beside(path, "-wal")
        if os.fstat(lock.fileno()).st_size or (log.exists() and log.stat().st_size):
            raise CheckpointError(
                f"{path} is empty, but it held a fleet. Restore a backup, or delete it to start afresh."
            )
        warnings.warn(f"{path} is an empty file, so a new fleet starts in it", stacklevel=6)


def _abandon_all() -> None:
    for file in list(_owned):
        file._abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_all)
