"""The tables of fleet format 6, and how those of format 5 become them."""

import contextlib
import json
import sqlite3
from typing import Any

import numpy as np

from online_lvq._inputs import times
from online_lvq._inputs.frames import Column, Rows
from online_lvq._model.sharing import Baseline
from online_lvq._model.storable import engine_of
from online_lvq._signals import clock
from online_lvq._signals.engine import SignalEngine
from online_lvq._storage import archive, tagged
from online_lvq._storage.part import CheckpointError, refusing
from online_lvq.checkpoint import from_bytes
from online_lvq.fleet._store.database import Database
from online_lvq.fleet._store.log import FIRST_PLACE, Entry, Log
from online_lvq.fleet._store.packing import Packer
from online_lvq.fleet._store.samples import DATES, ROW_BYTES, Sample, Samples, Span
from online_lvq.fleet._store.text import from_text, to_text

# `settings`, `templates`, `name_lists`, `early_labels`, `events` and `retained` stay as they were.
# `samples` and `log` have no NOT NULL, for which SQLite would copy pages at each insert.
TABLES = """
CREATE TABLE machines (
    key TEXT PRIMARY KEY, key_group TEXT, is_signal INTEGER NOT NULL, seen_at REAL NOT NULL,
    stats TEXT NOT NULL, labels TEXT NOT NULL, outcomes BLOB NOT NULL, baseline_names TEXT, baseline BLOB,
    clock TEXT, timeline TEXT);
CREATE TABLE samples (
    id INTEGER PRIMARY KEY, era INTEGER, time_kind INTEGER, start, end, names, x, prediction TEXT,
    probability REAL, score REAL, y TEXT, entry INTEGER, key TEXT, reading_id TEXT);
CREATE INDEX samples_by_time ON samples (key, era, start, end);
CREATE INDEX labelled_samples ON samples (key, era, start, end, y) WHERE y NOT NULL;
CREATE INDEX samples_by_reading ON samples (key, reading_id) WHERE reading_id NOT NULL;
CREATE INDEX samples_by_entry ON samples (entry);
CREATE TABLE log (
    id INTEGER PRIMARY KEY, model TEXT, place INTEGER, kind TEXT, key TEXT, n INTEGER, size INTEGER, y TEXT,
    baseline_names, baseline BLOB, names, x);
CREATE INDEX log_in_order ON log (model, place, size);
CREATE TABLE checkpoints (
    model TEXT NOT NULL, is_stale INTEGER NOT NULL, place INTEGER NOT NULL, gap NOT NULL,
    renames TEXT NOT NULL, template TEXT, checkpoint BLOB, UNIQUE (model, is_stale, place));
CREATE INDEX stale_checkpoints ON checkpoints (model) WHERE is_stale;
CREATE TABLE ids (
    key TEXT, id TEXT, place INTEGER NOT NULL, fingerprint INTEGER, answer TEXT NOT NULL, y TEXT,
    UNIQUE (key, id));
CREATE INDEX ids_by_age ON ids (key, place);
CREATE TABLE settled (key TEXT, era INTEGER, start, end, UNIQUE (key, era));
ALTER TABLE dismissed RENAME TO old_dismissed;
CREATE TABLE dismissed (key TEXT, era INTEGER, start, end, UNIQUE (key, era, start));
CREATE TABLE news (id INTEGER PRIMARY KEY, event TEXT NOT NULL);
"""
_OLD_TABLES = "stats models journal readings history labels snapshots horizons old_dismissed"
_FIGURES = "samples prototypes takeover reused n_seen n_ranked drifting missing novel labelled_at drifted_at"


def convert(connection: sqlite3.Connection) -> None:
    """The journals are learned here, so each model ends as one checkpoint."""
    Converter(Database(connection)).convert()
    for table in _OLD_TABLES.split():
        connection.execute(f"DROP TABLE {table}")


class Converter:
    def __init__(self, database: Database) -> None:
        self._database, self._packer = database, Packer(database)
        self._log = Log(database)
        self._samples = Samples(database, self._packer)
        self._samples.next_id += database.value("SELECT max(id) FROM history") or 0
        latest = database.row("SELECT (SELECT max(id) FROM labels), (SELECT max(place) FROM snapshots)")
        self._log.last_id = max(0, *(each or 0 for each in latest))

    def convert(self) -> None:
        database = self._database
        self._convert_labels()
        database.write("INSERT INTO ids SELECT key, id, place, fingerprint, prediction, y FROM readings")
        for key in database.column("SELECT key FROM stats"):
            self._convert_key(key, self._convert_model(key))
            database.undo.clear()
        for name in database.column("SELECT key FROM models WHERE key NOT IN (SELECT key FROM stats)"):
            self._convert_model(name)
        database.rows("SELECT 1")  # which empties the queue

    def _convert_labels(self) -> None:
        database, blank = self._database, (to_text([], "a feature name"), b"")
        query = "SELECT id, model, place, key, y, size, name_list, baseline FROM labels"
        for id, model, place, key, y, size, *baseline in database.rows(query):
            query = "SELECT name_list, x FROM history WHERE label = ? ORDER BY id"
            rows = database.connection.execute(query, [id]).fetchall()
            if not rows:
                continue
            (names, x), lists = rows[0], {names for names, _ in rows}
            if len(rows) > 1 and len(lists) == 1 and names is not None:
                x = b"".join(values for _, values in rows)
            elif len(rows) > 1:
                names, x = self._packer.pack([self._packer.unpack(*row) for row in rows])
            usual = blank if baseline[1] is None and model.startswith("group ") else baseline
            row = id, model, place, "teach", key, len(rows), size + len(x), y, *usual, names, x
            self._log.put(Entry._make(row))
        # A snapshot lay before the label at its place. Each is kept, as if after a long gap.
        columns = "model, 0, max(place - 1, ?), 1e18, renames, template, checkpoint"
        database.write(f"INSERT OR REPLACE INTO checkpoints SELECT {columns} FROM snapshots", FIRST_PLACE)

    def _convert_model(self, name: str) -> SignalEngine | None:
        """Returns it if it is a signal's."""
        database = self._database
        row = database.row("SELECT template, checkpoint FROM models WHERE key = ?", name)
        digest, data = row or (None, None)
        if digest is None and data is None:
            return None
        journal = database.column("SELECT changes FROM journal WHERE key = ? ORDER BY place", name)
        try:
            with refusing("its journal is unreadable"):
                engine = engine_of(from_bytes(data or self._log.template(digest or "")))
                for text in journal:
                    _replay(engine, json.loads(text))
        except CheckpointError:  # it stays damaged, and keeps all that it has
            self._put_model(name, digest, data)
            id = self._log.new_id()
            self._log.put(
                Entry(id, name, id, "old journal", None, 0, 0, "null", None, None, None, "\n".join(journal))
            )
            return None
        if not isinstance(engine, SignalEngine):
            self._put_model(name, *((None, archive.pack(engine.to_part())) if journal else (digest, data)))
            return None
        if not database.setting("shared"):
            self._put_model(name, None, archive.pack(engine.model.to_part()))
        cutter = engine.with_model(engine.model.blank())
        cutter.waiting.clear()
        self._put_model(f"cutter {name}", None, archive.pack(cutter.to_part()))
        return engine

    def _put_model(self, name: str, digest: str | None, data: bytes | None) -> None:
        has_past = self._database.row("SELECT 1 FROM checkpoints WHERE model = ?", name)
        place = self._log.last_id if has_past else FIRST_PLACE
        statement = "INSERT OR REPLACE INTO checkpoints VALUES (?, 0, ?, 0, '[]', ?, ?)"
        self._database.write(statement, name, place, digest, data)

    def _convert_key(self, key: str, signal: SignalEngine | None) -> None:
        database, write = self._database, self._database.write
        text = database.value("SELECT timeline FROM stats WHERE key = ?", key)
        timeline = None
        with contextlib.suppress(CheckpointError):
            timeline = from_text(text) if text else None
        old_era, _, span = timeline[:3] if timeline else (0, 0, None)
        kind, latest = (signal.time_kind, signal.last_time) if signal else (times.AWARE, span and span[1])
        oldest, newest = database.row("SELECT min(start), max(start) FROM history WHERE key = ?", key)
        latest = newest if latest is None else latest
        unit = None if latest is None else clock.date_unit(kind, latest)
        era = 0 if latest is None else DATES if unit else old_era + 1
        if timeline:
            text = to_text([era, *timeline[1:]], "a label")
        state = {"kind": kind, "era": era, "n_starts": 0 if unit else era, "date_form": unit and (kind, unit)}
        state |= {"first": latest if oldest is None else oldest, "former": latest, "latest": latest}
        names = _FIGURES.split()
        query = f"SELECT seen_at, {', '.join(names)} FROM stats WHERE key = ?"
        state["heard"], *figures = database.row(query, key)
        stats = json.dumps(dict(zip(names, figures, strict=True)))
        columns = "key, key_group, ?, seen_at, ?, labels, outcomes, baseline_names, baseline, ?, ?"
        values = signal is not None, stats, json.dumps(state) if era else None, text, key
        write(f"INSERT INTO machines SELECT {columns} FROM stats WHERE key = ?", *values)

        place = "history.id, ?, ?, start, ifnull(end, start)"
        columns = f"{place}, history.name_list, x, prediction, probability, score, y, labels.id, history.key"
        source = "history LEFT JOIN labels ON label = labels.id WHERE history.key = ?"
        write(f"INSERT INTO samples SELECT {columns}, reading FROM {source}", era, kind, key)
        dated = "time_kind > 1 OR start >= 1e9" if unit else "time_kind > 1"
        write(f"UPDATE events SET era = iif({dated}, {DATES}, era + 1) WHERE key = ?", key)
        write("INSERT INTO settled SELECT key, ?, -9e999, time FROM horizons WHERE key = ?", era, key)
        for start, end in database.rows("SELECT start, end FROM old_dismissed WHERE key = ?", key).fetchall():
            self._samples.dismiss(key, Span(era, start, end))
        self._add_waiting(key, era, kind, signal)

    def _add_waiting(self, key: str, era: int, kind: int, signal: SignalEngine | None) -> None:
        """The readings and windows that waited outside the history."""
        stored = "SELECT 1 FROM history WHERE key = ?1 AND reading = readings.id AND label IS NULL"
        query = (
            f"SELECT id, prediction, x FROM readings WHERE key = ?1 AND x NOT NULL AND NOT EXISTS ({stored})"
        )
        columns = "id, era, time_kind, x, prediction, key, reading_id"
        statement = f"INSERT INTO samples ({columns}) VALUES (?, 0, 0, ?, ?, ?, ?)"
        for id, prediction, x in self._database.rows(f"{query} ORDER BY place", key).fetchall():
            self._database.write(statement, self._samples.next_id, x, prediction, key, id)
            self._samples.next_id += ROW_BYTES + len(x)
        if signal:
            for start, end, values, prediction in signal.waiting:
                packed = self._packer.pack_window(signal.feature_names if signal else (), values)
                self._samples.add(Sample(key, None, prediction, None, None, era, kind, start, end, *packed))


def _replay(engine: Any, rows: list[list[Any]]) -> None:
    """A journal was a list of calls, each a name and its arguments."""
    names: list[Any] = []
    for row in rows:
        match [*map(tagged.decode, row)]:
            case ["numbers" | "detect numbers" as call, new_names, values, *label]:
                names = new_names or names
                x = dict(zip(names, np.frombuffer(bytes.fromhex(values)).tolist(), strict=True))
                if call == "numbers":
                    engine.learn_one(x, *label)
                else:
                    engine.observe_one(x)
            case ["learn" | "accept", *arguments]:
                engine.learn_one(*arguments)
            case ["observe" | "detect", x, *t]:
                engine.observe_one(x, *(each and times.as_time(*each) for each in t))
            case ["block", columns, n, nominal, kind, values, wholes, fractions]:
                when = np.frombuffer(wholes, np.int64).copy(), np.frombuffer(fractions).copy()
                engine.observe_block(_rows(columns, n, nominal, values), times.Times(kind, *when))
            case ["label", start, end, y]:
                engine.label_between(times.as_time(*start), times.as_time(*end), y)
            case ["teach", x, y, baseline]:
                model = engine.model if isinstance(engine, SignalEngine) else engine
                model.teach(x if type(x) is dict else _rows(*x), y, baseline and Baseline.of(*baseline))
            case ["release"]:
                engine.waiting.clear()
            case [call, *arguments]:
                methods = {
                    "labelled": "observe_labelled",
                    "rename": "rename_class",
                    "sensitivity": "set_sensitivity",
                }
                getattr(engine, (methods | {"restart": "restart"})[call])(*arguments)


def _rows(names: list[Any], n: int, nominal: dict[Any, Any], values: bytes) -> Rows:
    columns = {
        name: Column(known, np.frombuffer(places, np.int64)) for name, (known, places) in nominal.items()
    }
    return Rows.of(names, np.frombuffer(values).reshape(n, len(names)).copy(), columns)
