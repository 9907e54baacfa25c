"""Every key's statistics, read from a fleet's file without changing it."""

import sqlite3
from pathlib import Path
from typing import Any

from online_lvq._storage.part import CheckpointError
from online_lvq.fleet._database import Database, InUseError
from online_lvq.fleet._monitor import KeyStats, Monitor
from online_lvq.fleet._store import Store
from online_lvq.fleet._text import from_text

SILENCE = 86_400  # seconds behind the fleet's latest reading at which a key counts as wholly lost


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(15) == b"SQLite format 3"


def survey(path: Path) -> list[tuple[Any, KeyStats]]:
    """The worst first."""
    try:
        database = Database(path, migrate=False)
    except InUseError as error:
        advice = f"inspect a backup instead. On SIGUSR1, `serve` writes {path}.backup"
        raise OSError(f"{error}, so {advice}") from error
    try:
        rows = Store(database).all_stats()
        keys = [(from_text(key), Monitor.from_row(tuple(row)).stats(waiting)) for key, waiting, *row in rows]
    except sqlite3.DatabaseError as error:
        raise CheckpointError(f"{path} is damaged: {error}") from error
    finally:
        database.close()
    latest = max((stats.last_seen.timestamp() for _, stats in keys if stats.last_seen), default=0.0)
    return sorted(keys, key=lambda item: -_trouble(item[1], latest))


def _trouble(stats: KeyStats, latest: float) -> float:
    """The largest of its shares of errors, of missing values, of novel readings and of a day's silence."""
    silence = min((latest - stats.last_seen.timestamp()) / SILENCE, 1.0) if stats.last_seen else 0.0
    errors = 0.0 if stats.accuracy is None else 1.0 - stats.accuracy
    return max(errors, stats.missing or 0.0, stats.novel or 0.0, silence)
