"""Statistics and the latest events, read from a fleet's file without changing it, even while in use."""

import contextlib
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from online_lvq._storage.part import CheckpointError
from online_lvq.fleet import _locks
from online_lvq.fleet._event import Event
from online_lvq.fleet._event_table import EventRow, label_of
from online_lvq.fleet._key_stats import KeyStats
from online_lvq.fleet._migrations import VERSION, format_of, upgrade
from online_lvq.fleet._monitor import COLUMNS, Monitor
from online_lvq.fleet._store import WAITING
from online_lvq.fleet._text import from_text

SILENCE = 86_400  # seconds behind the fleet's latest reading at which a key counts as wholly lost
N_EVENTS = 20
_PATIENCE = 30.0  # seconds
_LOG_HEADER = 32  # bytes, which change whenever the log starts again


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(15) == b"SQLite format 3"


class Survey(NamedTuple):
    keys: list[tuple[Any, KeyStats]]  # the worst first
    events: list[Event]  # the latest, oldest first


def survey(path: Path) -> Survey:
    keys, events = _read_steadily(path.resolve())
    latest = max((stats.last_seen.timestamp() for _, stats in keys if stats.last_seen), default=0.0)
    return Survey(sorted(keys, key=lambda item: -_trouble(item[1], latest)), events)


def _read_steadily(path: Path) -> Survey:
    """Again, if meanwhile the owner has moved its log into the file."""
    with _locks.reading(path), tempfile.TemporaryDirectory() as folder:
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline:
            before = _signature(path)
            try:
                found = _read(
                    path, _copy(path, Path(folder)) if before[-1] else f"{path.as_uri()}?immutable=1"
                )
                if _signature(path) == before:
                    return found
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


@contextlib.contextmanager
def _in_todays_format(path: Path, address: str) -> Iterator[sqlite3.Connection]:
    """A file of an earlier one is converted in a temporary copy."""
    with contextlib.closing(sqlite3.connect(address, uri=True)) as connection:
        if (version := format_of(connection, path)) == VERSION:
            yield connection
            return
        with contextlib.closing(sqlite3.connect("")) as copy:
            connection.backup(copy)
            upgrade(copy, version)
            yield copy


def _read(path: Path, address: str) -> Survey:
    with _in_todays_format(path, address) as connection:

        def rows(query: str, *arguments: Any) -> list[Any]:
            return connection.execute(query, arguments).fetchall()

        stored = rows(f"SELECT key, {WAITING.replace(':key', 'stats.key')}, {', '.join(COLUMNS)} FROM stats")
        monitors = {key: Monitor.from_row(tuple(row)) for key, _, *row in stored}
        latest = rows("SELECT * FROM events ORDER BY id DESC LIMIT ?", N_EVENTS)
        current = [EventRow(*row).up_to_date(lambda key: monitors[key].timeline) for row in reversed(latest)]
        events = [row.event(label_of(row, monitors[row.key].timeline, rows)) for row in current]
    return Survey([(from_text(key), monitors[key].stats(n_waiting)) for key, n_waiting, *_ in stored], events)


def _trouble(stats: KeyStats, latest: float) -> float:
    """The largest of its shares of errors, of missing values, of novel readings and of a day's silence."""
    silence = min((latest - stats.last_seen.timestamp()) / SILENCE, 1.0) if stats.last_seen else 0.0
    errors = 0.0 if stats.accuracy is None else 1.0 - stats.accuracy
    return max(errors, stats.missing or 0.0, stats.novel or 0.0, silence)
