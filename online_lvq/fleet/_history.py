"""The labels that each model has learned, kept so that they can be corrected, and the bound on the history.

A model that keeps history is always one of its snapshots, plus the labels from that snapshot's place on.
"""

import hashlib
import itertools
import json
import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from online_lvq._model.prototype_engine import PrototypeEngine
from online_lvq._model.sharing import NO_BASELINE, Baseline
from online_lvq._model.storable import engine_of
from online_lvq._storage import archive
from online_lvq.checkpoint import from_bytes
from online_lvq.fleet._members import GROUP, Member
from online_lvq.fleet._samples import ROW_BYTES, SAMPLE, Sample, Samples
from online_lvq.fleet._store import Store
from online_lvq.fleet._text import from_text, to_text

DEFAULT_MEGABYTES = 1000.0
LABELLED_SHARE = 0.75  # of the bound, past which the oldest labels can no longer be corrected
EVENT_SHARE, EVENT_BYTES = 0.1, 750  # past this share of the bound, the oldest events go
SNAPSHOT_GAP, TRIM_GAP = 8e6, 2e6  # in bytes, or under a small bound these shares of it:
SNAPSHOT_SHARE, TRIM_SHARE = 1 / 16, 1 / 64
_INSERT = "INSERT INTO labels VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
FIRST_PLACE, LAST_PLACE = -(1 << 62), 1 << 62


class Label(NamedTuple):
    id: int
    place: int  # in the order of learning
    key: str | None  # None once the key is deleted
    y: Any
    baseline: Baseline | None
    samples: list[Sample]

    @property
    def size(self) -> int:
        own = ROW_BYTES + (self.baseline.table.nbytes if self.baseline else 0)
        return own + sum([ROW_BYTES + len(sample.x) for sample in self.samples])


class History:
    """With no `bound` it keeps only the windows that wait for a label, for a fleet that shares."""

    def __init__(self, store: Store, bound: float) -> None:
        self._store, self.bound, self.samples = store, bound, Samples(store)
        self._snapshot_gap = min(SNAPSHOT_GAP, SNAPSHOT_SHARE * bound)
        self.most_events = int(EVENT_SHARE * bound / EVENT_BYTES)
        self._trim_at: float = 0 if bound else LAST_PLACE
        latest = store.row("SELECT (SELECT max(id) FROM labels), (SELECT max(place) FROM snapshots)")
        self._label_ids = itertools.count(1 + max(0, *(each or 0 for each in latest)))
        self._since_snapshot: dict[str, int] = {}
        self._labelled: float | None = None  # bytes, if they have been counted

    # Labels

    def new_label(self, key: str | None, y: Any, baseline: Baseline | None, samples: list[Sample]) -> Label:
        id = next(self._label_ids)
        return Label(id, id, key, y, baseline, samples)

    def record(self, learner: Member, label: Label) -> None:
        """Before the key or group learns the label."""
        name = learner.name
        if not self.bound:
            for sample in label.samples:
                self._store.write("DELETE FROM history WHERE id = ?", sample.id)
            return
        if (since := self._since_snapshot.get(name)) is None:
            since = self._count_since_snapshot(name)
        if since is None or since > self._snapshot_gap:
            self.put_snapshot(name, FIRST_PLACE if since is None else label.place, learner.model)
            since = 0
        size = self.put_label(name, label, is_new=True)
        self._store.later(self._since_snapshot.__setitem__, name, since + size)

    def put_label(self, name: str, label: Label, *, is_new: bool = False) -> int:
        """Returns its size."""
        size, baseline = label.size, label.baseline
        stored = (
            (self.samples.name_list(baseline.names), baseline.table.tobytes()) if baseline else (None, None)
        )
        row = label.id, name, label.place, label.key, to_text(label.y, "a label"), size, *stored
        if label.samples[0].label == label.id and is_new:  # the sample came with it
            self._store.append(_INSERT, row)
        else:
            self._store.write(_INSERT, *row)
            self.mark(label.samples, label.id)
        self._add_labelled(size)
        return size

    def mark(self, samples: list[Sample], label: int | None) -> None:
        for sample in samples:
            self._store.write("UPDATE history SET label = ? WHERE id = ?", label, sample.id)

    def labels(self, name: str, place: int) -> Iterator[Label]:
        """Those of this model, from this place on."""
        columns = f"labels.id, place, labels.key, y, labels.name_list, baseline, {SAMPLE}"
        source = "labels CROSS JOIN history ON label = labels.id WHERE model = ? AND place >= ?"
        query = f"SELECT {columns} FROM {source} ORDER BY place, labels.id, history.id"
        rows = self._store.stream(query, name, place)
        for (id, at, key, y, names, table), group in itertools.groupby(rows, operator.itemgetter(slice(6))):
            baseline = None if table is None else Baseline.of(self.samples.names[names], table)
            yield Label(id, at, key, from_text(y), baseline, [Sample(*row[6:]) for row in group])

    # Snapshots

    def put_snapshot(self, name: str, place: int, model: PrototypeEngine) -> None:
        checkpoint = archive.pack(model.to_part())
        digest = hashlib.sha256(checkpoint).hexdigest()
        is_template = self._store.row("SELECT 1 FROM templates WHERE digest = ?", digest)
        stored = (digest, None) if is_template else (None, checkpoint)
        self._store.write("INSERT INTO snapshots VALUES (?, ?, '[]', ?, ?)", name, place, *stored)
        self._add_labelled(len(stored[1] or b""))

    def rewind(self, name: str, place: int, present: PrototypeEngine) -> tuple[int, PrototypeEngine]:
        """Drop the snapshots after this place. Returns the place of the last one left, and its model."""
        checkpoint = "ifnull(checkpoint, (SELECT checkpoint FROM templates WHERE digest = template))"
        query = f"SELECT place, renames, {checkpoint} FROM snapshots WHERE model = ? AND place <= ?"
        if (row := self._store.row(f"{query} ORDER BY place DESC LIMIT 1", name, place)) is None:
            self.put_snapshot(name, FIRST_PLACE, present)
            row = FIRST_PLACE, "[]", archive.pack(present.to_part())
        self._store.write("DELETE FROM snapshots WHERE model = ? AND place > ?", name, row[0])
        self._recount(name)
        model = engine_of(from_bytes(row[2]))
        for text in json.loads(row[1]):
            model.rename_class(*from_text(text))
        return row[0], model

    def replay(self, name: str, model: PrototypeEngine, labels: Iterable[Label]) -> None:
        since, place = 0, FIRST_PLACE
        no_baseline = NO_BASELINE if name.startswith(GROUP) else None  # for labels from before it shared
        for label in labels:
            if since > self._snapshot_gap and label.place > place:
                self.put_snapshot(name, label.place, model)
                since = 0
            model.teach(self.samples.contents(label.samples, model), label.y, label.baseline or no_baseline)
            since, place = since + label.size, label.place

    def _count_since_snapshot(self, name: str) -> int | None:
        (place,) = self._store.row("SELECT max(place) FROM snapshots WHERE model = ?", name)
        query = "SELECT total(size) FROM labels WHERE model = ? AND place >= ?"
        return None if place is None else self._store.row(query, name, place)[0]

    def _recount(self, name: str) -> None:
        self._store.later(self._since_snapshot.pop, name, None)
        self._store.assign(self, _labelled=None)

    # The bound

    def trim(self) -> None:
        """Now and then, drop the oldest of what does not fit. Each drop is a change of its own."""
        if self.samples.next_id < self._trim_at:
            return
        if (labelled := self._count_labelled()) > LABELLED_SHARE * self.bound:
            self._labelled = None  # a change that did not go through may have been counted
            labelled, goal = self._count_labelled(), LABELLED_SHARE * self.bound - self._snapshot_gap
            while labelled > goal and (row := self._store.row("SELECT model FROM snapshots ORDER BY rowid")):
                labelled -= self._store.atomically(self.settle, row[0])
        n_events = min(self._store.row("SELECT max(id) FROM events")[0] or 0, self.most_events)
        oldest = self.samples.next_id - (self.bound - labelled - n_events * EVENT_BYTES)
        self._store.atomically(
            self._store.write, "DELETE FROM history WHERE label IS NULL AND id < ?", oldest
        )
        self._trim_at = self.samples.next_id + min(TRIM_GAP, TRIM_SHARE * self.bound)

    def settle(self, name: str, *, everything: bool = False) -> float:
        """Drop the model's oldest snapshot and the labels after it, which stay learned. Counts the bytes."""
        second = self._store.row(
            "SELECT place FROM snapshots WHERE model = ? ORDER BY 1 LIMIT 1 OFFSET 1", name
        )
        old = name, LAST_PLACE if everything or not second else second[0]
        where = "WHERE model = ? AND place < ?"
        samples = f"FROM history WHERE label IN (SELECT id FROM labels {where})"
        self._store.write(
            f"INSERT INTO horizons SELECT key, max(end) {samples} AND key NOT NULL AND end NOT NULL "
            "GROUP BY key ON CONFLICT (key) DO UPDATE SET time = max(time, excluded.time)",
            *old,
        )
        for rows in (samples, f"FROM labels {where}", f"FROM snapshots {where}"):
            self._store.write(f"DELETE {rows}", *old)
        self._store.write("UPDATE snapshots SET place = ? WHERE model = ? AND place = ?", FIRST_PLACE, *old)
        self._recount(name)
        return self._size(where, *old)

    def delete(self, key: str) -> None:
        """What the key has taught a group stays with the group."""
        self.settle(key, everything=True)
        labels = "SELECT label FROM history WHERE key = ?"
        self._store.write(f"UPDATE labels SET key = NULL WHERE id IN ({labels})", key)
        self._store.write("DELETE FROM history WHERE key = ? AND +label IS NULL", key)
        self._store.write("UPDATE history SET key = NULL WHERE key = ?", key)

    def horizon(self, key: str) -> float | None:
        """The end of the key's latest window that is learned for good."""
        return (self._store.row("SELECT time FROM horizons WHERE key = ?", key) or [None])[0]

    def _add_labelled(self, size: int) -> None:
        if self._labelled is not None:
            self._labelled += size

    def _count_labelled(self) -> float:
        if self._labelled is None:
            self._labelled = self._size("")
        return self._labelled

    def _size(self, where: str, *arguments: Any) -> float:
        totals = "total(size) FROM labels", "total(length(checkpoint)) FROM snapshots"
        return sum(self._store.row(f"SELECT {total} {where}", *arguments)[0] for total in totals)
