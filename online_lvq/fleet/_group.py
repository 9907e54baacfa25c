"""The classifier that answers and learns for a key: its own, or the one that its group shares."""

from typing import Any

from online_lvq._model.prototype_engine import PrototypeEngine
from online_lvq.fleet._changes import Change
from online_lvq.fleet._machine import GROUP, Machine
from online_lvq.fleet._models import Models
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.packing import Contents
from online_lvq.fleet._templates import Templates

STEP = 0.2  # seconds, for which learning again may keep other calls waiting


class Groups:
    def __init__(self, store: Store, templates: Templates, max_loaded: int, checkpoint_gap: float) -> None:
        self._store, self.templates, self.are_shared = store, templates, bool(store.setting("shared"))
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
        return self.classifiers.change(machine.model_name, Change("teach", x, y, baseline, machine.name))

    def move(self, machine: Machine, group: str) -> int:
        """With the labels that the history holds. Returns how many samples those are."""
        old, new, log = machine.model_name, GROUP + group, self._store.log
        self.classifiers.write_all()
        n_moved, first = log.labels_of(old, machine.name)
        self._store.protect(machine)
        machine.join(group)
        if old == new or first is None or not self.classifiers.keeps_log:
            return 0
        for name in (old, new):
            self.classifiers.outdate(name, first)
        log.move(machine.name, old, new)
        for name in (old, new):
            self.classifiers.relearn(name, STEP)
        return n_moved
