"""Changing what was learned. A prototype's steps cannot be undone, so the model learns its labels again."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from online_lvq.fleet._history import History, Label
from online_lvq.fleet._members import DETECTOR, GROUP, Member
from online_lvq.fleet._models import Models
from online_lvq.fleet._monitor import LABEL_MEMORY, Monitor
from online_lvq.fleet._samples import Sample
from online_lvq.fleet._store import Store
from online_lvq.fleet._text import from_text, to_text


class Corrections:
    """Each method runs inside `Store.atomically`, and so sees the file as it was before."""

    def __init__(self, store: Store, models: Models, history: History) -> None:
        self._store, self._models, self._history = store, models, history

    def relabel(self, member: Member, samples: list[Sample], y: Any) -> int:
        """Returns how many of the samples it changed."""
        query, history = "SELECT place, y FROM labels WHERE id = ?", self._history
        old = {id: self._store.row(query, id) for id in {sample.label for sample in samples} - {None}}
        wrong = {id: place for id, (place, text) in old.items() if from_text(text) not in {y}}
        changed = {sample.id for sample in samples if sample.label in wrong}
        fresh = [] if y is None else [sample for sample in samples if sample.label is None]
        if not (changed or fresh):
            return 0
        name, baseline = self._models.learner_name(member), self._models.baseline(member)
        added = [history.new_label(member.name, y, baseline, fresh)] if fresh else []

        def corrected(place: int) -> Iterator[Label]:
            for label in history.labels(name, place):
                yield from self._split(name, label, changed, y) if label.id in wrong else [label]
            for label in added:
                history.put_label(name, label)
                yield label

        monitor = self._rescored(member, [s for s in samples if s.id in changed] + fresh, y)
        monitor.samples += len(fresh) - len(changed) * (y is None)
        self._relearn(name, min([*wrong.values(), *(label.place for label in added)]), corrected, monitor)
        if self._models.shared:
            self._store.assign(member.monitor, **vars(monitor))
            self._models.keys.enrol(member)
        return len(changed) + len(fresh)

    def set_group(self, member: Member, group: str) -> int:
        """Returns how many labelled samples moved with the key."""
        old, new = self._models.learner_name(member), GROUP + group
        key, labels = member.name, self._history.labels
        own = "FROM history JOIN labels ON label = labels.id WHERE history.key = ?"
        n_moved, first = self._store.row(f"SELECT count(*), min(place) {own}", key) if old != new else (0, 0)
        if n_moved:
            moving = (label for label in labels(old, first) if label.key == key)
            self._relearn(old, first, lambda place: (each for each in labels(old, place) if each.key != key))
            self._relearn(new, first, lambda place: heapq.merge(labels(new, place), moving, key=_order))
            self._store.write(f"UPDATE labels SET model = ? WHERE id IN (SELECT label {own})", new, key)
        self._models.keys.enrol(member)
        self._store.assign(member.monitor, key_group=group)
        return n_moved

    def rename_class(self, old: Any, new: Any) -> bool:
        """Through each journal, so that no model has to be stored again. Says whether `new` was a class."""
        models, store = self._models, self._store
        models.write_all()
        # Equal labels, such as 1 and 1.0, may be stored as different text.
        stored = store.rows("SELECT y FROM labels UNION SELECT y FROM early_labels")
        spellings = {text for (text,) in stored if from_text(text) in {old}}
        found, merged = models.rename_in_template(old, new), False
        for (name,) in store.rows("SELECT key FROM models WHERE key NOT LIKE ?", f"{DETECTOR}%"):
            members = models.keys if models.keys.owns(name) else models.groups
            member = members.get(name)
            labels = member.engine.summary().labels
            merged |= new in set(labels) - {old}
            for label in [each for each in labels if each in {old}]:
                spellings.add(to_text(label, "a label"))
                members.note_unloaded(member, ("rename", old, new))
                found = True
        if not found:
            raise KeyError(f"no model of the fleet has a class {old!r}")
        for (name,) in store.rows("SELECT key FROM stats"):
            monitor = Monitor.from_row(before := store.stats(name) or ())
            monitor.rename_class(old, new)
            if (after := monitor.to_row()) != before:
                store.put_stats(name, after, new=False)
        places = [(table, "y") for table in ("labels", "early_labels", "readings")]
        places += [(table, "prediction") for table in ("history", "readings", "events")]
        for (table, column), text in itertools.product(places, spellings):
            store.write(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", to_text(new, "a label"), text)
        renamed = to_text((old, new), "a label")
        store.write("UPDATE snapshots SET renames = json_insert(renames, '$[#]', ?)", renamed)
        store.assign(store, outdates_ram=True)
        return merged

    def _split(self, name: str, label: Label, changed: set[int], y: Any) -> Iterator[Label]:
        """The samples that keep the label, and in the same place those that get the new one."""
        kept = label._replace(samples=[sample for sample in label.samples if sample.id not in changed])
        moved = [sample for sample in label.samples if sample.id in changed]
        self._store.write("DELETE FROM labels WHERE id = ?", label.id)
        if y is None:
            self._history.mark(moved, None)
        new = self._history.new_label(label.key, y, label.baseline, moved * (y is not None))
        for part in (kept, new._replace(place=label.place)):
            if part.samples:
                self._history.put_label(name, part)
                yield part

    def _relearn(
        self, name: str, first: int, labels: Callable[[int], Iterable[Label]], monitor: Monitor | None = None
    ) -> None:
        """From the last snapshot before the place `first`. `labels` gives those from a place on."""
        learner = self._models.learners.get(name)
        place, model = self._history.rewind(name, first, learner.model)
        self._history.replay(name, model, labels(place))
        engine = learner.engine.with_model(model) if learner.is_signal else model
        self._models.learners.replace(
            name, engine, monitor if monitor and not self._models.shared else Monitor.of(None)
        )

    def _rescored(self, member: Member, changed: list[Sample], y: Any) -> Monitor:
        """The key's statistics, with the outcomes of the labels that its history will then hold."""
        own = "history JOIN labels ON label = labels.id WHERE history.key = ? AND start NOT NULL"
        query = f"SELECT history.id, prediction, y FROM {own} ORDER BY start DESC LIMIT ?"
        rows = self._store.rows(query, member.name, LABEL_MEMORY + len(changed))
        outcomes = {id: (prediction, from_text(text)) for id, prediction, text in rows}
        outcomes |= {sample.id: (sample.prediction, y) for sample in changed}
        monitor = member.monitor.copy()
        del monitor.outcomes[:]
        for _, (prediction, truth) in sorted(outcomes.items())[-2 * LABEL_MEMORY :]:
            if truth is not None:
                monitor.outcomes = monitor.scored([from_text(prediction)], truth)["outcomes"]
        return monitor


def _order(label: Label) -> tuple[int, int]:
    return label.place, label.id
