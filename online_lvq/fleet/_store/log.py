"""What rebuilds a model: its checkpoints, and the log of its changes."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from online_lvq.fleet._store.database import Database
from online_lvq.fleet._store.packing import Names
from online_lvq.fleet._store.text import from_text, to_text

FIRST_PLACE, LAST_PLACE = -(1 << 62), 1 << 62  # a model's oldest checkpoint is always at the first


class Entry(NamedTuple):
    id: int
    model: str
    place: int  # in the order of learning. It is the id, unless the entry was split from another.
    kind: str
    key: str | None  # that gave the label, until it is deleted
    n: int  # samples
    size: int  # bytes that count towards the history's bound
    y: str
    baseline_names: Names
    baseline: bytes | None
    names: Names
    x: Any


class Checkpoint(NamedTuple):
    """A model with all its entries up to `place`."""

    place: int
    is_stale: bool  # it has a label that was corrected since, and serves until the model is learned again
    gap: float  # the size of the entries since the checkpoint before
    renames: list[tuple[Any, Any]]  # of classes, since it was stored
    template: str | None  # the digest of one that stands for the `data`
    data: bytes | None


_LABELS = "FROM log WHERE kind = 'teach'"


class Log:
    def __init__(self, database: Database) -> None:
        self._database = database
        latest = database.row("SELECT (SELECT max(id) FROM log), (SELECT max(place) FROM checkpoints)")
        self.last_id: int = max(0, *(each or 0 for each in latest))
        self._size: float | None = None  # roughly, if it has been counted

    # Entries

    def new_id(self) -> int:
        self.last_id += 1
        return self.last_id

    def put(self, entry: Entry) -> None:
        self._database.queue("INSERT OR REPLACE INTO log VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", entry)
        if self._size is not None:
            self._size += entry.size

    def entry(self, id: int) -> Entry:
        return Entry._make(self._database.row("SELECT * FROM log WHERE id = ?", id))

    def drop(self, id: int) -> None:
        self._database.write("DELETE FROM log WHERE id = ?", id)

    def after(self, model: str, place: int) -> Iterator[Entry]:
        query = "SELECT * FROM log WHERE model = ? AND place > ? ORDER BY place, id"
        return map(Entry._make, self._database.rows(query, model, place))

    def labels_of(self, model: str, key: str) -> tuple[int, int | None]:
        """How many samples the key has taught the model, and its first place."""
        query = f"SELECT ifnull(sum(n), 0), min(place) {_LABELS} AND model = ? AND key = ?"
        return self._database.row(query, model, key)

    def move(self, key: str, old: str, new: str) -> None:
        self._database.write("UPDATE log SET model = ? WHERE model = ? AND key = ?", new, old, key)

    def give_blank_baselines(self, model: str) -> None:
        blank = to_text([], "a feature name")
        self._database.write(
            "UPDATE log SET baseline_names = ?, baseline = x'' WHERE model = ?", blank, model
        )

    def forget_key(self, key: str) -> None:
        self._database.write("UPDATE log SET key = NULL WHERE key = ?", key)

    def latest_labels(self, limit: int) -> list[tuple[int, str]]:
        """Their ids and keys."""
        query = f"SELECT id, key {_LABELS} AND key NOT NULL ORDER BY id DESC LIMIT ?"
        return self._database.rows(query, limit).fetchall()

    def count_labels(self) -> Iterator[tuple[str, str, int]]:
        """For each model and label. Those of deleted keys have left the history."""
        return self._database.rows(f"SELECT model, y, count(key) {_LABELS} GROUP BY 1, 2")

    # Checkpoints

    def checkpoint(self, model: str, *, stale_too: bool, until: int = LAST_PLACE) -> Checkpoint | None:
        """The latest."""
        columns = "place, is_stale, gap, renames, template, checkpoint"
        where = "model = ? AND is_stale <= ? AND place <= ? ORDER BY is_stale DESC, place DESC"
        row = self._database.row(f"SELECT {columns} FROM checkpoints WHERE {where}", model, stale_too, until)
        if row is None:
            return None
        return Checkpoint(*row)._replace(renames=[*map(from_text, json.loads(row[3]))])

    def template(self, digest: str) -> bytes:
        return self._database.value("SELECT checkpoint FROM templates WHERE digest = ?", digest)

    def start_from(self, model: str, digest: str, template: bytes) -> None:
        if not self._database.row("SELECT 1 FROM templates WHERE digest = ?", digest):
            self._database.write("INSERT INTO templates VALUES (?, ?)", digest, template)
        statement = "INSERT OR IGNORE INTO checkpoints VALUES (?, 0, ?, 0, '[]', ?, NULL)"
        self._database.write(statement, model, FIRST_PLACE, digest)

    def add_checkpoint(
        self, model: str, place: int, is_stale: bool, gap: float, data: bytes, least: float
    ) -> None:
        """It takes the place of the one before, unless that lies at least so far from its own forerunner."""
        needless = "model = ? AND is_stale = ? AND (is_stale OR place > ? AND gap < ?)"
        self._database.write(f"DELETE FROM checkpoints WHERE {needless}", model, is_stale, FIRST_PLACE, least)
        statement = "INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?, ?, '[]', NULL, ?)"
        self._database.write(statement, model, is_stale, place, gap, data)
        if self._size is not None and gap >= least:
            self._size += len(data)

    def drop_checkpoints(self, model: str, place: int, *, is_stale: bool = False) -> None:
        """From this place on."""
        where = "model = ? AND is_stale = ? AND place >= ?"
        self._database.write(f"DELETE FROM checkpoints WHERE {where}", model, is_stale, place)

    def replace(self, model: str, data: bytes | None) -> None:
        """All that the file has of the model, by one checkpoint or by none."""
        self._settle(model, LAST_PLACE)
        if data is not None:
            self.add_checkpoint(model, FIRST_PLACE, False, 0, data, LAST_PLACE)

    def models(self) -> list[str]:
        return self._database.column("SELECT DISTINCT model FROM checkpoints")

    def stale_models(self) -> list[str]:
        return self._database.column("SELECT model FROM checkpoints WHERE is_stale")

    def models_with_tails(self) -> list[str]:
        """Those that have entries after their latest checkpoint."""
        latest = "SELECT model, max(place) AS place FROM checkpoints GROUP BY model"
        later = "SELECT 1 FROM log WHERE model = latest.model AND place > latest.place"
        return self._database.column(f"SELECT model FROM ({latest}) AS latest WHERE EXISTS ({later})")

    def rename_class(self, old: Any, new: Any, spared_prefix: str) -> None:
        """In every table. Equal labels, such as 1 and 1.0, may be stored as different text."""
        places = [(table, "y") for table in ("log", "samples", "early_labels", "ids", "cases")]
        places += [("samples", "prediction"), ("events", "prediction"), ("events", "name"), ("ids", "answer")]
        for table, column in places:
            only = "kind IN ('teach', 'labelled')" if table == "log" else f"{column} NOT LIKE '{{\"list\":%'"
            texts = self._database.column(f"SELECT DISTINCT {column} FROM {table} WHERE {only}")
            for text in [text for text in texts if from_text(text) in {old}]:
                statement = f"UPDATE {table} SET {column} = ? WHERE {column} = ? AND {only}"
                self._database.write(statement, to_text(new, "a label"), text)
        statement = "UPDATE checkpoints SET renames = json_insert(renames, '$[#]', ?) WHERE model NOT LIKE ?"
        self._database.write(statement, to_text((old, new), "a label"), f"{spared_prefix}%")

    # The bound

    def size(self, *, exactly: bool = False) -> float:
        """Of the labels, and of the checkpoints that are kept for their sake."""
        if self._size is None or exactly:
            self._size = self._measure("1")
        return self._size

    def oldest_labels_model(self, spared: set[str]) -> str | None:
        rows = self._database.rows(f"SELECT model {_LABELS} ORDER BY id")
        return next((model for (model,) in rows if model not in spared), None)

    def second_place(self, model: str) -> int | None:
        query = "SELECT min(place) FROM checkpoints WHERE model = ? AND is_stale = 0 AND place > ?"
        return self._database.value(query, model, FIRST_PLACE)

    def settle(self, model: str, place: int) -> None:
        """Make the checkpoint at this place the oldest. The labels before it stay learned."""
        size = self.size() - self._measure("model = ?1 AND place <= ?2", model, place)
        self._settle(model, place)
        self._database.write(
            "UPDATE checkpoints SET place = ? WHERE model = ? AND place = ?", FIRST_PLACE, model, place
        )
        self._size = size

    def keep_latest_checkpoint(self, model: str) -> None:
        """For a model whose earlier past is damaged. A correction that was under way is given up."""
        latest = self.checkpoint(model, stale_too=True)
        if latest is not None and latest.is_stale:
            self.drop_checkpoints(model, FIRST_PLACE)
            self._database.write("UPDATE checkpoints SET is_stale = 0 WHERE model = ?", model)
        if latest is not None and latest.place > FIRST_PLACE:
            self.settle(model, latest.place)

    def _settle(self, model: str, place: int) -> None:
        write = self._database.write
        theirs = "entry IN (SELECT id FROM log WHERE model = ? AND place <= ?)"
        spans = f"SELECT key, era, min(start), max(end) FROM samples WHERE {theirs} AND start NOT NULL"
        widened = "start = min(start, excluded.start), end = max(end, excluded.end)"
        write(
            f"INSERT INTO settled {spans} GROUP BY 1, 2 ON CONFLICT (key, era) DO UPDATE SET {widened}",
            model,
            place,
        )
        write(f"UPDATE samples SET entry = NULL WHERE {theirs}", model, place)
        write("DELETE FROM log WHERE model = ? AND place <= ?", model, place)
        write("DELETE FROM checkpoints WHERE model = ? AND place < ?", model, place)

    def _measure(self, where: str, *arguments: Any) -> float:
        entries = f"SELECT total(size) FROM log WHERE {where}"
        later = f"SELECT total(length(checkpoint)) FROM checkpoints WHERE {where} AND place > {FIRST_PLACE}"
        return self._database.value(f"SELECT ({entries}) + ({later})", *arguments)
