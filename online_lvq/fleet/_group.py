"""The classifier that answers and learns for a key: its own, or the one that its group shares."""

from collections import Counter
from typing import Any

from online_lvq._inputs.frames import Rows
from online_lvq._inputs.roles import LEARNED
from online_lvq._model.prototype_engine import PrototypeEngine
from online_lvq._signals.clock import log
from online_lvq.fleet._changes import Change
from online_lvq.fleet._machine import GROUP, Machine
from online_lvq.fleet._models import Models
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.packing import Contents
from online_lvq.fleet._templates import Templates

STEP = 0.2  # seconds, for which learning again may keep other calls waiting


class Groups:
    def __init__(self, store: Store, templates: Templates, max_loaded: int, checkpoint_gap: float) -> None:
        self._store = store
        self.templates = templates
        self.are_shared = bool(store.setting("shared"))
        self.classifiers = Models(store, None, max_loaded, checkpoint_gap)
        self.renew_template()
        store.on_rollback.append(self.renew_template)

    def renew_template(self) -> None:
        self.classifiers.use_template(self.templates.classifier(self._store, self.are_shared))

    def classifier(self, machine: Machine) -> PrototypeEngine:
        """Ready for this key's samples."""
        engine = self.classifiers.get(machine.model_name).engine
        if machine.tracker is not None:
            engine.use_baseline(machine.tracker.baseline)
        return engine

    def teach(self, machine: Machine, x: Contents, y: Any) -> PrototypeEngine:
        """Returns the classifier. The label's entry is the log's latest."""
        baseline = machine.tracker.baseline if machine.tracker else None
        change = Change("teach", self.lesson(machine, x), y, baseline, machine.name)
        return self.classifiers.change(machine.model_name, change)

    def lesson(self, machine: Machine, x: Contents) -> Contents:
        """Without fields that have since proved to be no measurements, or that are more than its share."""
        left_out: set[Any] = {name for name, role in machine.roles.current.items() if role not in LEARNED}
        if not (left_out or self.are_shared):
            return x
        readings: Any = [x] if isinstance(x, dict) else [x.names] if isinstance(x, Rows) else x
        if self.are_shared and not (isinstance(x, dict) and self.classifier(machine).is_plain(x)):
            left_out.update(
                self._surplus(machine, [n for each in readings for n in each if n not in left_out])
            )
        if not left_out or all(map(left_out.isdisjoint, readings)):
            return x
        readings = [*map(x.as_dict, range(x.n))] if isinstance(x, Rows) else readings
        kept = [{name: value for name, value in each.items() if name not in left_out} for each in readings]
        return kept[0] if isinstance(x, dict) else kept

    def _surplus(self, machine: Machine, names: list[Any]) -> list[Any]:
        """A key takes no more of its group's room for features than it leaves. Its rarest lose."""
        classifier = self.classifier(machine)
        known = classifier.reader().columns
        new = [name for name, _ in Counter(names).most_common() if name not in known]
        share = max((classifier.most_features - len(known) - machine.stats.n_brought) // 2, 0)
        machine.stats.n_brought += len(new[:share])
        if new[share:]:
            message = "the key %.300s has had its share of its group's max_features, so %.100r is not learned"
            log.warning(message, machine.name, new[share])
        return new[share:]

    def move(self, machine: Machine, group: str) -> int:
        """With the labels that the history holds. Returns how many samples those are."""
        old = machine.model_name
        new = GROUP + group
        entries = self._store.log
        self.classifiers.write_all()
        n_moved, first = entries.labels_of(old, machine.name)
        self._store.protect(machine)
        machine.join(group)
        if old == new or first is None or not self.classifiers.keeps_log:
            return 0
        for name in (old, new):
            self.classifiers.outdate(name, first)
        entries.move(machine.name, old, new)
        for name in (old, new):
            self.classifiers.relearn(name, STEP)
        return n_moved
