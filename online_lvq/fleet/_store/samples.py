"""Each key's readings and windows, with their answers and labels, and the stretches that are marked."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from online_lvq.fleet._store.database import Database
from online_lvq.fleet._store.packing import Contents, Features, Names, Packer
from online_lvq.fleet._store.text import label_from, to_text

ROW_BYTES = 120  # beside its values, with its indices
RINGING = 6  # samples, for which an alarm may outlast its cause. A label need not cover them.
DATES = 1 << 30  # the era of every date. Counts begin a new one, from 1 up, whenever they start again.


class Span(NamedTuple):
    """A stretch of one key's times, as numbers."""

    era: int
    first: float = -math.inf
    last: float = math.inf


@dataclass(slots=True)
class Sample:
    """A reading or a window. A reading ends when it starts, and without history it has no time."""

    key: str
    features: Features | None  # unless they are only at hand in their packed form
    prediction: Any
    probability: float | None = None
    score: float | None = None
    era: int = 0
    time_kind: int = 0
    start: Any = None
    end: Any = None
    names: Names = None
    x: Any = None  # packed
    reading_id: str | None = None
    id: int | None = None  # once it is stored. It counts the bytes before it, so a bound is cheap to keep.
    y: Any = None
    entry: int | None = None  # in the log. Once that has gone, the label cannot be corrected.


_COLUMNS = "probability, score, era, time_kind, start, end, names, x, reading_id, id"
_SELECT = f"SELECT key, prediction, y, entry, {_COLUMNS} FROM samples"
_MEASURED = "names, x, score"
Measured = tuple[Names, Any, float | None]
_PUT = f"INSERT OR REPLACE INTO samples VALUES ({', '.join('?' * 14)})"
_WITHIN = "key = ?1 AND era = ?2 AND start BETWEEN ?3 AND ?4 AND end <= ?4"
_ALL_LABELLED = "FROM samples INDEXED BY labelled_samples WHERE y NOT NULL"


class Samples:
    def __init__(self, database: Database, packer: Packer) -> None:
        self._database, self._packer = database, packer
        self.next_id: int = ROW_BYTES + (database.value("SELECT max(id) FROM samples") or 0)

    def add(self, sample: Sample) -> None:
        """It gets its id."""
        if sample.x is None:
            sample.names, sample.x = self._packer.pack(sample.features or {})
        sample.id = self.next_id
        self.next_id += ROW_BYTES + len(sample.x)
        self._put(sample, None, None)

    def features(self, sample: Sample) -> Features:
        return self._packer.unpack(sample.names, sample.x) if sample.features is None else sample.features

    def contents(self, samples: list[Sample]) -> Contents:
        if len(samples) == 1:
            return samples[0].features or self.features(samples[0])
        names = samples[0].names
        if names is None or any(sample.names != names for sample in samples):
            return [*map(self.features, samples)]
        return self._packer.unpack(names, b"".join(sample.x for sample in samples))

    def mark(self, samples: list[Sample], y: Any, entry: int | None) -> None:
        text = None if y is None else to_text(y, "a label")
        for sample in samples:
            self._put(sample, text, entry)

    # Finding them

    def with_reading_id(self, key: str, reading_id: str) -> Sample | None:
        return next(
            self._select("key = ? AND reading_id = ? ORDER BY id DESC LIMIT 1", key, reading_id), None
        )

    def with_ids(self, ids: list[int]) -> list[Sample]:
        return list(self._select(f"id IN ({', '.join(map(str, ids))}) ORDER BY start, end, id"))

    def of_entry(self, entry: int) -> list[Sample]:
        return list(self._select("entry = ? ORDER BY start, end, id", entry))

    def ids_of_entry(self, entry: int) -> list[int]:
        return self._database.column("SELECT id FROM samples WHERE entry = ? ORDER BY id", entry)

    def within(self, key: str, span: Span, limit: int = -1, *, backwards: bool = False) -> Iterator[Sample]:
        """Those that lie wholly in the span, in order."""
        order = "start DESC, end DESC, id DESC" if backwards else "start, end, id"
        return self._select(f"{_WITHIN} ORDER BY {order} LIMIT ?5", key, *span, limit)

    def before(self, key: str, era: int, start: float, limit: int) -> list[Sample]:
        """Those that start earlier, the latest first."""
        return list(
            self._select(
                "key = ? AND era = ? AND start < ? ORDER BY start DESC LIMIT ?", key, era, start, limit
            )
        )

    def starts(self, key: str, span: Span, limit: int, *, backwards: bool = False) -> list[tuple[int, Any]]:
        """The ids and starts of the same samples. It reads only an index."""
        order = "start DESC, end DESC, id DESC" if backwards else "start, end, id"
        query = f"SELECT id, start FROM samples WHERE {_WITHIN} ORDER BY {order} LIMIT ?5"
        return self._database.rows(query, key, *span, limit).fetchall()

    def has_any(self, key: str, span: Span) -> bool:
        return self._database.row(f"SELECT 1 FROM samples WHERE {_WITHIN}", key, *span) is not None

    def first_label(self, key: str, span: Span) -> Any:
        """The start of the first that has one, or None."""
        return self._database.value(f"SELECT start {_ALL_LABELLED} AND {_WITHIN} ORDER BY start", key, *span)

    def latest_within(self, key: str, span: Span, limit: int, only_alarms: bool) -> list[Measured]:
        """In order."""
        where = f"{_WITHIN} AND {'score > 1' if only_alarms else 1} ORDER BY start DESC LIMIT ?5"
        return self._database.rows(
            f"SELECT {_MEASURED} FROM samples WHERE {where}", key, *span, limit
        ).fetchall()[::-1]

    def quiet_before(self, key: str, span: Span, score: float, limit: int, reach: int) -> list[Measured]:
        """In order, the latest that scored less than this and raised no alarm, among the `reach` before."""
        latest = "FROM samples WHERE key = ?1 AND era = ?2 AND start < ?3 AND end <= ?3 ORDER BY start DESC"
        is_quiet = "ifnull(score < ?5 AND score <= 1, 1)"
        query = f"SELECT * FROM (SELECT {_MEASURED} {latest} LIMIT ?4) WHERE {is_quiet}"
        rows = self._database.rows(f"{query} LIMIT ?6", key, span.era, span.first, reach, score, limit)
        return rows.fetchall()[::-1]

    def label_of_most(self, key: str, span: Span, n_alarms: int = 0) -> str | None:
        """As text, the label of most of its alarms. Any of the `n_alarms` that have gone count against it."""
        if self.first_label(key, span) is None:
            return None
        query = f"SELECT y FROM samples WHERE {_WITHIN} AND score > 1 ORDER BY start"
        labels = self._database.column(query, key, *span)
        n = max(len(labels) - RINGING, n_alarms - RINGING, 1)
        return next((y for y, count in Counter(labels[:n]).items() if 2 * count > n), None)

    def labelled_spans(self) -> list[tuple[str, Span]]:
        """For each key and era, from its first label to its last."""
        rows = self._database.rows(f"SELECT key, era, min(start), max(end) {_ALL_LABELLED} GROUP BY 1, 2")
        return [(key, Span(*span)) for key, *span in rows]

    def labels_within(self, key: str, span: Span) -> Iterator[tuple[str | None, int, Any, Any]]:
        """Each one's label as text, and its times."""
        query = f"SELECT y, time_kind, start, end FROM samples WHERE {_WITHIN} ORDER BY start, end, id"
        return self._database.rows(query, key, *span)

    def commonest_label(self, key: str, span: Span) -> Any:
        order = "GROUP BY y ORDER BY count(*) DESC, max(entry) DESC"
        return label_from(self._database.value(f"SELECT y {_ALL_LABELLED} AND {_WITHIN} {order}", key, *span))

    def latest_outcomes(self, key: str, limit: int) -> list[tuple[Any, Any]]:
        """The predictions and labels of its latest labelled samples, oldest first."""
        query = f"SELECT prediction, y {_ALL_LABELLED} AND key = ? ORDER BY era DESC, start DESC LIMIT ?"
        rows = self._database.rows(query, key, limit).fetchall()
        return [(label_from(prediction), label_from(y)) for prediction, y in reversed(rows)]

    def unlabelled_ids(self) -> tuple[int | None, int | None]:
        """The first of them, and the last of all."""
        first = "SELECT min(id) FROM samples WHERE entry IS NULL"
        return self._database.row(f"SELECT ({first}), (SELECT max(id) FROM samples)")

    def next_unlabelled(self, id: int) -> tuple[str, int, Any] | None:
        """Its key, era and start."""
        free = "entry IS NULL AND +y IS NULL AND start NOT NULL"
        return self._database.row(
            f"SELECT key, era, start FROM samples WHERE id >= ? AND {free} ORDER BY id", id
        )

    def count_waiting(self, key: str, is_signal: bool) -> int:
        """Windows wait for a label, and so do readings that have ids."""
        if not is_signal:
            query = "SELECT count(*) FROM samples WHERE key = ? AND reading_id NOT NULL AND y IS NULL"
            return self._database.value(query, key)
        query = (
            f"SELECT count(*) - (SELECT count(*) {_ALL_LABELLED} AND key = ?1) FROM samples WHERE key = ?1"
        )
        return self._database.value(query, key)

    def answers_by_label(self) -> Iterator[tuple[str, str, str, int]]:
        """How often each model's samples of each label had got each prediction. Those are text."""
        source = "log CROSS JOIN samples ON entry = log.id"
        return self._database.rows(
            f"SELECT model, log.y, prediction, count(*) FROM {source} GROUP BY 1, 2, 3"
        )

    # Dropping them

    def drop(self, samples: list[Sample]) -> None:
        for sample in samples:
            if sample.id is not None:
                self._database.write("DELETE FROM samples WHERE id = ?", sample.id)

    def drop_reading(self, key: str, reading_id: str) -> None:
        self._database.write("DELETE FROM samples WHERE key = ? AND reading_id = ?", key, reading_id)

    def keep_latest_windows(self, key: str, most: int) -> None:
        older = "SELECT id FROM samples WHERE key = ? AND start NOT NULL ORDER BY id DESC LIMIT -1 OFFSET ?"
        self._database.write(f"DELETE FROM samples WHERE id IN ({older})", key, most)

    def drop_before(self, id: float) -> None:
        """But not those whose labels can still be corrected."""
        self._database.write("DELETE FROM samples WHERE entry IS NULL AND id < ?", id)

    # Stretches

    def is_settled(self, key: str, span: Span) -> bool:
        """Whether it reaches into the times whose labels are learned for good."""
        query = "SELECT 1 FROM settled WHERE key = ? AND era = ? AND end >= ? AND start <= ?"
        return self._database.row(query, key, *span) is not None

    def dismissed(self, key: str, span: Span) -> list[tuple[Any, Any]]:
        """The dismissed stretches that reach into the span. None overlap, so the index finds them."""
        own = "FROM dismissed WHERE key = ?1 AND era = ?2"
        earliest = f"ifnull((SELECT max(start) {own} AND start <= ?3), ?3)"
        query = f"SELECT start, end {own} AND start BETWEEN {earliest} AND ?4 AND end >= ?3"
        return self._database.rows(query, key, *span).fetchall()

    def dismiss(self, key: str, span: Span) -> None:
        times = [span.first, span.last, *(time for pair in self.undismiss(key, span) for time in pair)]
        self._database.write(
            "INSERT INTO dismissed VALUES (?, ?, ?, ?)", key, span.era, min(times), max(times)
        )

    def undismiss(self, key: str, span: Span) -> list[tuple[Any, Any]]:
        found = self.dismissed(key, span)
        for start, _ in found:
            self._database.write(
                "DELETE FROM dismissed WHERE key = ? AND era = ? AND start = ?", key, span.era, start
            )
        return found

    def keep_latest_stretches(self, most: int) -> None:
        for table in ("dismissed", "settled"):
            self._database.write(
                f"DELETE FROM {table} WHERE rowid <= (SELECT max(rowid) FROM {table}) - ?", most
            )

    def _put(self, sample: Sample, y: str | None, entry: int | None) -> None:
        row = (
            sample.id,
            sample.era,
            sample.time_kind,
            sample.start,
            sample.end,
            sample.names,
            sample.x,
            to_text(sample.prediction, "a label"),
            sample.probability,
            sample.score,
            y,
            entry,
            sample.key,
            sample.reading_id,
        )
        self._database.queue(_PUT, row)

    def _select(self, rest: str, *arguments: Any) -> Iterator[Sample]:
        return map(_from_row, self._database.rows(f"{_SELECT} WHERE {rest}", *arguments))


def _from_row(row: tuple[Any, ...]) -> Sample:
    key, prediction, y, entry, *others = row
    sample = Sample(key, None, label_from(prediction), *others)
    sample.y, sample.entry = label_from(y), entry
    return sample
