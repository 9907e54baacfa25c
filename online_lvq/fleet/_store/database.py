"""The connection, on which each call of the fleet's takes effect wholly or not at all."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from online_lvq.fleet._store.text import from_text, to_text

Undo = list[tuple[Callable[[Any], Any], Any]]  # functions, each with its argument
_MOST_QUEUED = 1000


class Database:
    """A call's rows lie behind a savepoint. For what it changes in RAM, it adds steps to `undo`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.undo: Undo = []
        self.in_call = False
        self.on_rollback: list[Callable[[], None]] = []  # these forget whatever RAM holds of the file
        self.has_freed_space = False
        self._queue: list[tuple[str, tuple[Any, ...]]] = []
        self._n_earlier = 0  # rows in the queue that are from finished calls
        self._saved: Undo | None = None  # stands for the call whose savepoint is open

    def begin_call(self) -> None:
        """It ends well when `in_call` is cleared, which is one step that no interrupt can part."""
        if self.in_call:  # a second Ctrl-C cut its undoing short
            self.undo_call()
        self.undo, self._n_earlier, self.in_call = [], len(self._queue), True

    def undo_call(self) -> None:
        if not self.in_call:  # it was interrupted before it began, or after it had ended
            return
        del self._queue[self._n_earlier :]
        if self._saved is self.undo and self.connection.in_transaction:
            self.connection.execute("ROLLBACK TO call")
        for function, argument in reversed(self.undo):
            function(argument)
        self.in_call = False

    def protect(self, owner: object) -> None:
        """Before the call changes an object whose attributes are replaced, and never edited."""
        attributes = owner.__dict__
        self.undo.append((attributes.update, attributes.copy()))

    def write(self, statement: str, *arguments: Any) -> int:
        """Returns how many rows it changed."""
        self._save()
        return self.connection.execute(statement, arguments).rowcount

    def queue(self, statement: str, row: tuple[Any, ...]) -> None:
        """For an INSERT OR REPLACE of a row that begins with its id. It runs before any other statement.

        Many at once take half the time, and need no savepoint.
        """
        if len(self._queue) >= _MOST_QUEUED:
            self._save()
        self._queue.append((statement, row))

    def rows(self, query: str, *arguments: Any) -> sqlite3.Cursor:
        if self._queue:
            self._save()
        return self.connection.execute(query, arguments)

    def row(self, query: str, *arguments: Any) -> Any:
        return self.rows(query, *arguments).fetchone()

    def value(self, query: str, *arguments: Any) -> Any:
        row = self.row(query, *arguments)
        return row[0] if row else None

    def column(self, query: str, *arguments: Any) -> list[Any]:
        return [value for (value,) in self.rows(query, *arguments)]

    def setting(self, name: str) -> Any:
        return self.value("SELECT value FROM settings WHERE name = ?", name)

    def put_setting(self, name: str, value: Any) -> None:
        self.write("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, value)

    def drop_setting(self, name: str) -> None:
        self.write("DELETE FROM settings WHERE name = CAST(? AS TEXT)", name.encode(errors="surrogatepass"))

    def settings_from(self, prefix: str) -> dict[str, Any]:
        """Those whose names begin so, by the rest of their names."""
        rows = self.rows(
            "SELECT name, value FROM settings WHERE name >= ?1 AND name < ?1 || char(1114111)", prefix
        )
        return {name.removeprefix(prefix): value for name, value in rows}

    def listed_setting(self, name: str) -> list[Any]:
        text = self.setting(name)
        return list(from_text(text)) if text else []

    def put_listed_setting(self, name: str, values: list[Any]) -> None:
        self.put_setting(name, to_text(values, "a label"))

    def begin(self) -> None:
        self.connection.execute("BEGIN IMMEDIATE")

    def commit(self) -> None:
        if self._queue:
            self._save()
        if self.has_freed_space:
            used = "SELECT template FROM checkpoints WHERE template NOT NULL"
            self.write(f"DELETE FROM templates WHERE digest NOT IN ({used})")
        self._saved = None
        self.connection.commit()
        if self.has_freed_space:
            self.connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")
            self.has_freed_space = False

    def rollback(self) -> None:
        """To the last commit."""
        self._queue, self._saved, self.in_call = [], None, False
        self.connection.rollback()
        for forget in self.on_rollback:
            forget()

    def _save(self) -> None:
        """Open this call's savepoint, and empty the queue."""
        if self._saved is not self.undo:
            was_open, self._saved = self._saved is not None, None
            if not self.connection.in_transaction:
                self.begin()
            elif was_open:
                self.connection.execute("RELEASE call")
            self._run(self._queue[: self._n_earlier])
            self._queue, self._n_earlier = self._queue[self._n_earlier :], 0
            self.connection.execute("SAVEPOINT call")
            self._saved = self.undo
        self._run(self._queue)
        self._queue = []

    def _run(self, queued: list[tuple[str, tuple[Any, ...]]]) -> None:
        if queued:
            latest: dict[str, dict[int, Any]] = defaultdict(dict)
            for statement, row in queued:
                latest[statement][row[0]] = row
            for statement, rows in latest.items():
                self.connection.executemany(statement, rows.values())
