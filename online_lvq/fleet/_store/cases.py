"""The *cases*: each past alarm and each labelled stretch, with how it departed from the normal."""

from typing import Any, NamedTuple

from online_lvq.fleet._store.database import Database
from online_lvq.fleet._store.packing import Names
from online_lvq.fleet._store.samples import ROW_BYTES, Span

TABLES = """
CREATE TABLE cases (
    model TEXT NOT NULL, key TEXT, era INTEGER, start, end, y TEXT, n INTEGER NOT NULL, radius REAL NOT NULL,
    names, parts BLOB NOT NULL, is_alarm INTEGER NOT NULL, event INTEGER UNIQUE, footprint BLOB NOT NULL);
CREATE INDEX cases_by_model ON cases (model, y);
CREATE INDEX cases_by_time ON cases (key, era, end);
"""
_SIZE = f"{2 * ROW_BYTES} + length(parts) + length(footprint)"
_TOUCHING = "key = ? AND era = ? AND end >= ? AND start <= ?"


class Case(NamedTuple):
    model: str  # whose names it belongs to
    key: str | None  # until that is deleted
    era: int
    start: Any
    end: Any
    y: str | None
    n: int
    radius: float
    names: Names
    parts: bytes
    is_alarm: bool = False
    event: int | None = None
    footprint: bytes = b""

    @property
    def span(self) -> Span:
        return Span(self.era, self.start, self.end)


class CaseTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, case: Case) -> None:
        self._database.write(f"INSERT OR REPLACE INTO cases VALUES ({', '.join('?' * len(case))})", *case)

    def of_event(self, id: int) -> Case | None:
        return next(iter(self._select("event = ?", id)), None)

    def touching(self, key: str, span: Span, *, alarms: bool) -> list[Case]:
        return self._select(f"{_TOUCHING} AND is_alarm = ? ORDER BY start", key, *span, alarms)

    def drop_stretch(self, case: Case) -> None:
        where = "key = ? AND era = ? AND start = ? AND end = ? AND NOT is_alarm"
        self._database.write(f"DELETE FROM cases WHERE {where}", case.key, *case.span)

    def labelled(self, model: str, most: int) -> list[Case]:
        """So many of the latest alarms of each class, and of its stretches."""
        rank = "row_number() OVER (PARTITION BY y, is_alarm ORDER BY end DESC, key) AS rank"
        ranked = f"SELECT rowid AS id, {rank} FROM cases WHERE model = ? AND y NOT NULL"
        chosen = f"rowid IN (SELECT id FROM ({ranked}) WHERE rank <= ?)"
        return self._select(f"{chosen} ORDER BY end DESC, key, is_alarm", model, most)

    def alarms_of(self, model: str) -> list[tuple[Case, str]]:
        """Each with its event's name."""
        columns = ", ".join(f"cases.{name}" for name in Case._fields[:-1])
        where = "model = ? AND event NOT NULL"  # so that its index passes over the stretches
        query = f"SELECT {columns}, name FROM cases JOIN events ON id = event WHERE {where}"
        return [(Case(*row), name) for *row, name in self._database.rows(query, model)]

    def verdicts(self, key: str, most: int) -> list[tuple[int, str, bool, int, bytes]]:
        """The latest alarms, those with labels first.

        Each has its event, its name, whether that is its own label, `n` and its footprint.
        """
        source, where = "cases LEFT JOIN events ON id = event", "cases.key = ? AND length(footprint)"
        query = f"SELECT event, coalesce(y, name), y NOT NULL, n, footprint FROM {source} WHERE {where}"
        order = "y IS NULL, event DESC"
        return self._database.rows(f"{query} ORDER BY {order} LIMIT ?", key, most).fetchall()

    def models(self) -> list[str]:
        return self._database.column("SELECT DISTINCT model FROM cases")

    def move(self, key: str, model: str) -> None:
        self._database.write("UPDATE cases SET model = ? WHERE key = ?", model, key)

    def drop_footprints(self, key: str) -> None:
        self._database.write("UPDATE cases SET footprint = x'' WHERE key = ?", key)

    def forget_key(self, key: str) -> None:
        """What it has named stays with its group."""
        self._database.write("DELETE FROM cases WHERE key = ? AND (y IS NULL OR model = key)", key)
        self._database.write(
            "UPDATE cases SET (key, event, footprint) = (NULL, NULL, x'') WHERE key = ?", key
        )

    def size(self) -> float:
        return self._database.value(f"SELECT total({_SIZE}) FROM cases")

    def keep_within(self, most: float) -> bool:
        """The last to go are the latest of each class. Says whether any went."""
        rank = "row_number() OVER (PARTITION BY model, y, is_alarm ORDER BY rowid DESC) AS rank"
        ranked = f"SELECT rowid AS id, y, {_SIZE} AS size, {rank} FROM cases"
        summed = f"SELECT id, sum(size) OVER (ORDER BY y IS NULL, rank, id) AS total FROM ({ranked})"
        surplus = f"SELECT id FROM ({summed}) WHERE total > ?"
        return self._database.write(f"DELETE FROM cases WHERE rowid IN ({surplus})", most) > 0

    def _select(self, rest: str, *arguments: Any) -> list[Case]:
        return [*map(Case._make, self._database.rows(f"SELECT * FROM cases WHERE {rest}", *arguments))]
