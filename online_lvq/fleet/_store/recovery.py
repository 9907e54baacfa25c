"""Saving all that can still be read from a damaged file."""

import contextlib
import shlex
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from online_lvq._storage.part import CheckpointError
from online_lvq.fleet._store.database import Database
from online_lvq.fleet._store.log import Log

# No model needs these, so a fleet may go on without what it cannot read of them.
HISTORY = {"samples", "events", "dismissed", "settled", "news", "notices", "ids", "old labels"}
_LAST_ROW = (1 << 63) - 1
_TAILS = """SELECT model, (SELECT count(*) FROM log WHERE model = latest.model AND place > latest.place)
FROM (SELECT model, max(place) AS place FROM checkpoints GROUP BY model) AS latest"""


def is_damage(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_CORRUPT


def advice(path: Path | None) -> str:
    return f"to save the rest, run: online-lvq recover {shlex.quote(str(path))}"


def refusal(path: Path | None, error: sqlite3.DatabaseError) -> CheckpointError:
    if is_damage(error):
        return CheckpointError(f"{path} is damaged ({error}); {advice(path)}")
    return CheckpointError(f"{path} is not a fleet, or is damaged past repair: {error}")


@contextlib.contextmanager
def salvaged(
    damaged: sqlite3.Connection, folder: Path | None
) -> Iterator[tuple[sqlite3.Connection, set[str]]]:
    """A sound copy, and the tables that have lost rows in it."""
    with (
        tempfile.TemporaryDirectory(prefix="recovery-", dir=folder) as scratch,
        contextlib.closing(sqlite3.connect(Path(scratch, "fleet.db"), isolation_level=None)) as copy,
    ):
        for name in ("page_size", "auto_vacuum", "application_id", "user_version"):
            copy.execute(f"PRAGMA {name} = {damaged.execute(f'PRAGMA {name}').fetchone()[0]}")
        copy.execute("BEGIN")
        schema = damaged.execute("SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL").fetchall()
        for *_, statement in schema:
            copy.execute(statement)
        losses = {name for kind, name, _ in schema if kind == "table" and not _copy(damaged, copy, name)}
        if "log" in losses:
            losses.add("old labels")
            with contextlib.suppress(sqlite3.DatabaseError):
                if damaged.execute(_TAILS).fetchall() == copy.execute(_TAILS).fetchall():
                    losses.remove("log")
            _settle_all(copy)
        copy.commit()
        yield copy, losses


def _copy(damaged: sqlite3.Connection, copy: sqlite3.Connection, table: str) -> bool:
    """Says whether the table was whole. Past damage it leaps ever further, and then reads back to it."""
    columns = [row[1] for row in copy.execute(f'PRAGMA table_info("{table}")')]
    insert = f'INSERT OR IGNORE INTO "{table}" VALUES ({", ".join("?" * len(columns))})'

    def read(where: str, *bounds: int) -> tuple[int | None, bool]:
        """The last row that it copied, and whether it got to the end."""
        last = None
        query = f'SELECT rowid, * FROM "{table}" NOT INDEXED WHERE {where}'
        try:
            for row in damaged.execute(query, bounds):
                copy.execute(insert, row[1:])
                last = row[0]
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
            return last, False
        return last, True

    done, leap, is_whole = 0, 1, True
    while done + leap < _LAST_ROW:
        last, has_ended = read("rowid >= ? ORDER BY rowid", done + leap)
        if leap > 1 and (has_ended or last is not None):
            read("rowid > ? AND rowid < ? ORDER BY rowid DESC", done, done + leap)
        if has_ended:
            return is_whole
        done, leap, is_whole = (done, 2 * leap, False) if last is None else (last, 1, False)
    return False


def _settle_all(copy: sqlite3.Connection) -> None:
    """A log with holes would drop labels when it is learned again, so only the latest checkpoints stay."""
    log = Log(Database(copy))
    for model in log.models():
        log.keep_latest_checkpoint(model)
    copy.execute("UPDATE samples SET entry = NULL WHERE entry NOT IN (SELECT id FROM log)")
