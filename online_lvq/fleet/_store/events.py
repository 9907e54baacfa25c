"""The events. A row is written at the start and at the end, and meanwhile the key's timeline has the news."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from online_lvq.fleet._store.database import Database
from online_lvq.fleet._store.samples import Span


class EventRow(NamedTuple):
    id: int
    key: str
    kind: Any
    era: int
    time_kind: int
    start: Any
    end: Any
    ongoing: bool
    prediction: str
    confidence: float
    features: str
    name: str = "null"
    acknowledged_at: float | None = None
    note: str = '""'

    @property
    def span(self) -> Span:
        return Span(self.era, self.start, self.end)


class Notice(NamedTuple):
    """An event has begun or ended, or has got another name."""

    id: int
    event: int
    is_trouble: bool  # otherwise it matters only to those who were told of it before
    cause: str  # of an end that did not come by itself


_UNNAMED = "kind = 'anomaly' AND name = 'null'"
_REACH = "era = own.era AND start BETWEEN own.start AND iif(own.ongoing, 9e999, own.end)"
_UNDISMISSED = """ifnull((SELECT end < own.start FROM dismissed WHERE key = own.key AND era = own.era
    AND start <= iif(own.ongoing, 9e999, own.end) ORDER BY start DESC), 1)"""
_UNANSWERED = f"EXISTS (SELECT 1 FROM samples WHERE key = own.key AND {_REACH}) AND {_UNDISMISSED}"
_UNLABELLED = "NOT EXISTS (SELECT 1 FROM cases WHERE event = own.id AND y NOT NULL)"
_OPEN = f"""acknowledged_at IS NULL
AND (ongoing OR kind = 'drift' OR kind = 'anomaly' AND {_UNLABELLED} AND {_UNDISMISSED})
AND (SELECT muted_until IS NULL FROM machines WHERE key = own.key)"""


class EventTable:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.last_id: int = max(
            database.value("SELECT max(id) FROM events") or 0, database.setting("last_event") or 0
        )

    def keep_last_id(self) -> None:
        """The latest may have been deleted, and links and notices still name them."""
        self._database.put_setting("last_event", self.last_id)

    def get(self, id: int) -> EventRow | None:
        return next(self._select("id = ?", id), None)

    def put(self, row: EventRow) -> None:
        self._database.write(f"INSERT OR REPLACE INTO events VALUES ({', '.join('?' * len(row))})", *row)

    def acknowledge(self, id: int, now: float, note: str) -> bool:
        """Says whether there is such an event."""
        statement = "UPDATE events SET acknowledged_at = ?, note = ? WHERE id = ?"
        return self._database.write(statement, now, note, id) > 0

    def put_name(self, id: int | None, name: str) -> None:
        self._database.write("UPDATE events SET name = ? WHERE id = ?", name, id)

    def keep_latest(self, most: int) -> None:
        self._database.write("DELETE FROM events WHERE id <= ? AND NOT ongoing", self.last_id - most)
        self._database.write("DELETE FROM news WHERE id <= (SELECT max(id) FROM news) - ?", 2 * most)
        self.drop_notices(self.last_notice() - most)

    def listed(
        self, key: str | None, kind: str | None, span: Span | None, after: int | None, newest_first: bool
    ) -> Iterator[EventRow]:
        """Of one key or of all. One that is ongoing may not reach the span yet."""
        order = ["start", "id"] if key is None else ["era", "start", "id"]
        tests: dict[str, Any] = {"1": ()}
        if key is not None:
            tests["key = ?"] = [key]
        if kind is not None:
            tests["kind = ?"] = [kind]
        if span is not None:
            tests["(ongoing OR end >= ?) AND start <= ?"] = span.first, span.last
        columns = ", ".join(order)
        if place := self._database.row(f"SELECT {columns} FROM events WHERE id = ?", after):
            tests[f"({columns}) {'<' if newest_first else '>'} ({', '.join('?' * len(place))})"] = place
        order = [f"{column} DESC" for column in order] if newest_first else order
        values = [value for each in tests.values() for value in each]
        return self._select(f"{' AND '.join(tests)} ORDER BY {', '.join(order)}", *values)

    def latest(self, limit: int) -> list[EventRow]:
        return list(self._select("1 ORDER BY id DESC LIMIT ?", limit))

    def unanswered(self, limit: int) -> list[EventRow]:
        """The latest anomalies in the history that have no name and no dismissal."""
        return list(self._select(f"{_UNNAMED} AND {_UNANSWERED} ORDER BY id DESC LIMIT ?", limit))

    def open(self, key: str | None) -> Iterator[EventRow]:
        """Those of unmuted keys that nobody has dealt with. After its end only an alarm or wear is so."""
        chosen, keys = ("1", []) if key is None else ("key = ?", [key])
        return self._select(f"{chosen} AND {_OPEN} ORDER BY id", *keys)

    def strongest_anomalies(self, key: str, span: Span, limit: int) -> list[EventRow]:
        where = "key = ? AND kind = 'anomaly' AND era = ? AND (ongoing OR end >= ?) AND start <= ?"
        return list(self._select(f"{where} ORDER BY confidence DESC LIMIT ?", key, *span, limit))

    def count_unnamed(self, key: str | None) -> dict[tuple[str, int], int]:
        """By key and era: how many are unanswered."""
        chosen, keys = ("1", []) if key is None else ("key = ?", [key])
        where = f"{chosen} AND {_UNNAMED} AND {_UNANSWERED}"
        rows = self._database.rows(
            f"SELECT key, era, count(*) FROM events AS own WHERE {where} GROUP BY 1, 2", *keys
        )
        return {(key, era): n for key, era, n in rows}

    # News is stored with its event, so that a kill between the commit and the telling loses none.

    def add_news(self, row: EventRow) -> None:
        self._database.write("INSERT INTO news (event) VALUES (?)", json.dumps(row))

    def news(self) -> list[tuple[int, EventRow]]:
        return [(id, EventRow(*json.loads(text))) for id, text in self._database.rows("SELECT * FROM news")]

    def drop_news(self, last_id: int) -> None:
        self._database.write("DELETE FROM news WHERE id <= ?", last_id)

    # So is a notice, which waits until every receiver of notifications has had it.

    def add_notice(self, event: int, is_trouble: bool, cause: str) -> None:
        self._database.write("INSERT INTO notices VALUES (NULL, ?, ?, ?)", event, is_trouble, cause)

    def notices(self, after: int, limit: int) -> list[Notice]:
        rows = self._database.rows("SELECT * FROM notices WHERE id > ? ORDER BY id LIMIT ?", after, limit)
        return [*map(Notice._make, rows)]

    def last_notice(self) -> int:
        return self._database.value("SELECT max(id) FROM notices") or 0

    def drop_notices(self, before: int) -> None:
        """The latest stays, so that no id is used twice."""
        self._database.write("DELETE FROM notices WHERE id < ?", min(before, self.last_notice()))

    def _select(self, rest: str, *arguments: Any) -> Iterator[EventRow]:
        return map(
            EventRow._make, self._database.rows(f"SELECT * FROM events AS own WHERE {rest}", *arguments)
        )
