"""Bringing a fleet's file to today's format (docs/formats.md). No other code knows of earlier ones."""

import sqlite3
from array import array
from pathlib import Path

from online_lvq._model.engine import is_unsure
from online_lvq._storage.part import CheckpointError
from online_lvq.fleet._store import cases, format6
from online_lvq.fleet._store.text import fingerprint, from_text, to_text

APPLICATION_ID = int.from_bytes(b"oLVQ")
_FORMAT_1 = f"""
PRAGMA application_id = {APPLICATION_ID};
CREATE TABLE models (key TEXT PRIMARY KEY, samples INTEGER NOT NULL, prototypes INTEGER NOT NULL,
                     outcomes BLOB NOT NULL, checkpoint BLOB NOT NULL);
CREATE TABLE readings (key TEXT, id TEXT, place INTEGER NOT NULL, prediction TEXT NOT NULL, x TEXT,
                       PRIMARY KEY (key, id)) WITHOUT ROWID;
CREATE INDEX readings_by_age ON readings (key, place);
"""
_FORMAT_2 = """
CREATE TABLE stats (key TEXT PRIMARY KEY, samples INTEGER, prototypes INTEGER, windows INTEGER,
                    takeover INTEGER, reused INTEGER, n_seen INTEGER, n_ranked INTEGER, drifting INTEGER,
                    missing REAL, novel REAL, seen_at REAL, labelled_at REAL, drifted_at REAL, labels TEXT,
                    outcomes BLOB);
INSERT INTO stats (key, samples, prototypes, outcomes) SELECT key, samples, prototypes, outcomes FROM models;
ALTER TABLE models RENAME TO old_models;
CREATE TABLE models (key TEXT PRIMARY KEY, template TEXT, checkpoint BLOB);
INSERT INTO models SELECT key, NULL, checkpoint FROM old_models;
DROP TABLE old_models;
CREATE TABLE templates (digest TEXT PRIMARY KEY, checkpoint BLOB NOT NULL);
CREATE TABLE journal (key TEXT, place INTEGER, changes TEXT NOT NULL, PRIMARY KEY (key, place)) WITHOUT ROWID;
CREATE TABLE early_labels (key TEXT, id TEXT, y TEXT NOT NULL, kept_at REAL NOT NULL, PRIMARY KEY (key, id));
CREATE INDEX early_labels_by_age ON early_labels (kept_at);
ALTER TABLE readings ADD COLUMN fingerprint INTEGER;
"""
_FORMAT_3 = """
ALTER TABLE journal ADD COLUMN rule INTEGER NOT NULL DEFAULT 1;
ALTER TABLE stats ADD COLUMN key_group TEXT;
ALTER TABLE stats ADD COLUMN baseline_names TEXT;
ALTER TABLE stats ADD COLUMN baseline BLOB;
CREATE TABLE settings (name TEXT PRIMARY KEY, value);
CREATE TABLE name_lists (id INTEGER PRIMARY KEY, names TEXT NOT NULL);
CREATE TABLE history (id INTEGER PRIMARY KEY, key TEXT, start, end, reading TEXT, name_list INTEGER,
                      x NOT NULL, prediction TEXT NOT NULL, probability REAL, label INTEGER);
CREATE INDEX history_by_time ON history (key, start, end, label);
CREATE INDEX history_by_reading ON history (key, reading) WHERE reading IS NOT NULL;
CREATE INDEX history_by_label ON history (label);
CREATE TABLE labels (id INTEGER PRIMARY KEY, model TEXT NOT NULL, place INTEGER NOT NULL, key TEXT,
                     y TEXT NOT NULL, size INTEGER NOT NULL, name_list INTEGER, baseline BLOB);
CREATE INDEX labels_in_order ON labels (model, place, size);
CREATE TABLE snapshots (model TEXT, place INTEGER, renames TEXT NOT NULL, template TEXT, checkpoint BLOB,
                        UNIQUE (model, place));
CREATE TABLE horizons (key TEXT PRIMARY KEY, time NOT NULL);
"""
_FORMAT_4 = """
ALTER TABLE stats ADD COLUMN timeline TEXT;
ALTER TABLE history ADD COLUMN score REAL;
ALTER TABLE readings ADD COLUMN y TEXT;
ALTER TABLE early_labels ADD COLUMN taught INTEGER NOT NULL DEFAULT 0;
CREATE TABLE events (id INTEGER PRIMARY KEY, key TEXT NOT NULL, kind TEXT NOT NULL, era INTEGER NOT NULL,
                     time_kind INTEGER NOT NULL, start NOT NULL, end NOT NULL, ongoing INTEGER NOT NULL,
                     prediction TEXT NOT NULL, confidence REAL NOT NULL, features TEXT NOT NULL);
CREATE INDEX events_by_key ON events (key, era, start);
CREATE INDEX events_by_time ON events (start);
CREATE TABLE dismissed (key TEXT, start, end, PRIMARY KEY (key, start, end)) WITHOUT ROWID;
CREATE TABLE retained (key TEXT PRIMARY KEY, topics TEXT NOT NULL);
"""
# Formats 2 to 4 took over the rows of earlier ones as they were. This converts them.
_FORMAT_5 = """
ALTER TABLE journal RENAME TO old_journal;
CREATE TABLE journal (key TEXT, place INTEGER, changes TEXT NOT NULL, PRIMARY KEY (key, place)) WITHOUT ROWID;
INSERT INTO journal SELECT key, place, changes FROM old_journal;
DROP TABLE old_journal;
UPDATE stats SET (windows, takeover, reused, n_seen, n_ranked, drifting) = (0, 0, 0, 0, 0, 0),
                 (missing, novel, seen_at, labelled_at, drifted_at) = (0, 0, 0, 0, 0),
                 labels = '{"list": []}', outcomes = wide_outcomes(outcomes) WHERE labels IS NULL;
UPDATE readings SET fingerprint = fingerprint_of(x) WHERE fingerprint IS NULL AND x NOT NULL;
UPDATE readings SET prediction = whole_answers(prediction) WHERE prediction LIKE '{"list":%';
"""
_SCRIPTS = (_FORMAT_1, _FORMAT_2, _FORMAT_3, _FORMAT_4, _FORMAT_5)
# The setting has the fleet make its cases from the history. Until then any label is an alarm's name.
_FORMAT_7 = f"""{cases.TABLES}
ALTER TABLE machines ADD COLUMN roles TEXT;
ALTER TABLE events ADD COLUMN name TEXT NOT NULL DEFAULT 'null';
UPDATE events AS own SET name = ifnull((SELECT y FROM samples WHERE y NOT NULL AND key = own.key
    AND era = own.era AND start BETWEEN own.start AND own.end), prediction) WHERE kind = 'anomaly';
DELETE FROM log WHERE kind IN ('accept', 'forget');
DELETE FROM settings WHERE name = 'leanings';
INSERT INTO settings SELECT 'lacks_cases', 1 FROM samples LIMIT 1;
"""
# Until a machine is heard again, its patience follows from the pace of its dates.
_FORMAT_8 = """
ALTER TABLE machines ADD COLUMN pulse TEXT;
ALTER TABLE machines ADD COLUMN heard REAL NOT NULL DEFAULT 0;
ALTER TABLE machines ADD COLUMN patience REAL;
ALTER TABLE machines ADD COLUMN muted_until REAL;
ALTER TABLE machines ADD COLUMN muted_to;
ALTER TABLE machines ADD COLUMN is_placed INTEGER NOT NULL DEFAULT 0;
UPDATE machines SET heard = seen_at, patience = max(3600, iif(json_valid(clock),
    ifnull(5.0 * json_extract(clock, '$.pace') / json_extract(clock, '$.date_form[1]'), 0), 0))
    WHERE timeline NOT NULL;
ALTER TABLE events ADD COLUMN acknowledged_at REAL;
ALTER TABLE events ADD COLUMN note TEXT NOT NULL DEFAULT '""';
CREATE TABLE notices (id INTEGER PRIMARY KEY, event INTEGER, is_trouble INTEGER, cause TEXT);
CREATE INDEX cases_of_events ON cases (model) WHERE event NOT NULL;
"""
VERSION = 8


def format_of(connection: sqlite3.Connection, path: Path | None) -> int:
    """An empty file has the version 0."""
    owner, version = connection.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
    if not owner and not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
        return 0
    if owner != APPLICATION_ID:
        raise CheckpointError(f"{path} is a SQLite database, but not a fleet")
    if version > VERSION:
        raise CheckpointError(f"{path} has fleet format {version}, newer than {VERSION}; upgrade online_lvq")
    return version


def upgrade(connection: sqlite3.Connection, version: int) -> None:
    """In one transaction."""
    if version == VERSION:
        return
    connection.create_function("wide_outcomes", 1, _wide_outcomes)
    connection.create_function("fingerprint_of", 1, _fingerprint_of)
    connection.create_function("whole_answers", 1, _whole_answers)
    tables = format6.TABLES if version < 6 else ""
    connection.executescript(f"BEGIN IMMEDIATE; {''.join(_SCRIPTS[version:])} {tables}")
    if version < 6:
        format6.convert(connection)
    later = _FORMAT_8 if version == 7 else _FORMAT_7 + _FORMAT_8
    for statement in later.split(";"):  # `executescript` would commit first
        connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {VERSION}")
    connection.commit()


def _wide_outcomes(outcomes: bytes) -> bytes:
    """Format 1 had a byte for each."""
    return array("H", list(outcomes)).tobytes()


def _fingerprint_of(x: str) -> int | None:
    try:
        return fingerprint(from_text(x))
    except CheckpointError:  # one damaged reading must not keep the fleet shut
        return None


def _whole_answers(text: str) -> str:
    """A block's. Format 2 lacked `unsure` and the score, and format 3 the score."""
    try:
        stored = from_text(text)
    except CheckpointError:
        return text
    answers = []
    for start, end, prediction, probability, novelty, *rest in stored:
        defaults = [is_unsure(probability, lone=False), None]
        answers.append((start, end, prediction, probability, novelty, *rest, *defaults[len(rest) :]))
    return to_text(answers, "a label")
