"""Every key's statistics, read from a fleet's file without changing it, even while it is in use."""

import contextlib
import shutil
import sqlite3
import tempfile
import time
from pathlib import Path
from typing import Any

from online_lvq._storage.part import CheckpointError
from online_lvq.fleet import _locks
from online_lvq.fleet._database import format_of
from online_lvq.fleet._monitor import COLUMNS, N_COLUMNS_IN_FORMAT_2, KeyStats, Monitor
from online_lvq.fleet._store import WAITING, WAITING_READINGS
from online_lvq.fleet._text import from_text

SILENCE = 86_400  # seconds behind the fleet's latest reading at which a key counts as wholly lost
_PATIENCE = 30.0  # seconds
_LOG_HEADER = 32  # bytes, which change whenever the log starts again


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(15) == b"SQLite format 3"


def survey(path: Path) -> list[tuple[Any, KeyStats]]:
    """The worst first."""
    rows = _read_steadily(path.resolve())
    keys = [(from_text(key), Monitor.from_row(tuple(row)).stats(waiting)) for key, waiting, *row in rows]
    latest = max((stats.last_seen.timestamp() for _, stats in keys if stats.last_seen), default=0.0)
    return sorted(keys, key=lambda item: -_trouble(item[1], latest))


def _read_steadily(path: Path) -> list[Any]:
    """Again, if meanwhile the owner has moved its log into the file."""
    with _locks.reading(path), tempfile.TemporaryDirectory() as folder:
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline:
            before = _signature(path)
            try:
                rows = _read(
                    path, _copy(path, Path(folder)) if before[-1] else f"{path.as_uri()}?immutable=1"
                )
                if _signature(path) == before:
                    return rows
            except (sqlite3.DatabaseError, FileNotFoundError) as error:
                if _signature(path) == before:
                    raise CheckpointError(f"{path} is damaged: {error}") from error
    raise OSError(f"{path} keeps changing; inspect a backup instead")


def _copy(path: Path, folder: Path) -> str:
    """SQLite must never open the owner's log: without the owner's locks, even a reader may delete it."""
    copy = folder / "fleet.db"
    shutil.copyfile(_locks.log_of(path), _locks.log_of(copy))
    return shutil.copyfile(path, copy).as_uri()


def _signature(path: Path) -> tuple[int, int, bytes]:
    header = b""
    with contextlib.suppress(FileNotFoundError), _locks.log_of(path).open("rb") as log:
        header = log.read(_LOG_HEADER)
    return path.stat().st_mtime_ns, path.stat().st_size, header


def _read(path: Path, address: str) -> list[Any]:
    with contextlib.closing(sqlite3.connect(address, uri=True)) as connection:
        version = format_of(connection, path)
        table, columns = "stats", COLUMNS[: N_COLUMNS_IN_FORMAT_2 if version == 2 else None]
        if version == 1:
            table, columns = "models", ("samples", "prototypes", "outcomes")
        waiting = (WAITING if version > 2 else WAITING_READINGS).replace(":key", f"{table}.key")
        return connection.execute(f"SELECT key, {waiting}, {', '.join(columns)} FROM {table}").fetchall()


def _trouble(stats: KeyStats, latest: float) -> float:
    """The largest of its shares of errors, of missing values, of novel readings and of a day's silence."""
    silence = min((latest - stats.last_seen.timestamp()) / SILENCE, 1.0) if stats.last_seen else 0.0
    errors = 0.0 if stats.accuracy is None else 1.0 - stats.accuracy
    return max(errors, stats.missing or 0.0, stats.novel or 0.0, silence)
