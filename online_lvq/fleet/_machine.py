"""One key: its group, clock, pulse, fields, statistics, baseline and timeline. Its models have its name."""

import json
from typing import Any, Self

from online_lvq._inputs.roles import Roles
from online_lvq._storage.part import refusing
from online_lvq.fleet._baseline import BaselineTracker
from online_lvq.fleet._clock import Clock
from online_lvq.fleet._pulse import Pulse
from online_lvq.fleet._records import KeyStats
from online_lvq.fleet._stats import Stats
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.keys import MachineRow
from online_lvq.fleet._store.samples import Sample
from online_lvq.fleet._store.text import from_text, identifier, label_from, to_text
from online_lvq.fleet._timeline import Timeline

GROUP = "group "  # it begins the name of a group's model. No key's name does, since that is JSON.
FIRST_GROUP = "null"  # None, as the file's text


class Machine:
    def __init__(self, name: str, group: str | None, is_signal: bool) -> None:
        """The name is the key as the file's text. There is a group only in a fleet that shares."""
        self.name, self.is_signal, self.is_enrolled = name, is_signal, False
        self.stats, self.clock, self.timeline = Stats(), Clock(), Timeline()
        self.roles = Roles()  # of its fields, if it is a device that sends messages of its own
        self.pulse = Pulse()
        self.patience: float | None = None  # seconds after which it is silent, unless it is so already
        self.muted_until: float | None = None  # by our clock
        self.muted_to: Any = None  # a time of its own, which ends the mute sooner
        self.is_placed = False  # someone has chosen its group, even if that is the first
        self.n_breaks = 0  # in its timeline, since it was loaded
        self.tracker: BaselineTracker | None = None
        self.latest: Sample | None = None  # the reading just answered, which may come again with its label
        self.forget_verdicts()
        self.join(group)

    def forget_verdicts(self) -> None:
        self.verdicts: tuple[Any, Any] = None, None  # the names that they follow from, and they

    def join(self, group: str | None) -> None:
        self.group, self.model_name = group, self.name if group is None else GROUP + group
        if group is not None and self.tracker is None:
            self.tracker = BaselineTracker()

    @classmethod
    def from_row(cls, row: MachineRow) -> Self:
        machine = cls(row.key, row.key_group, bool(row.is_signal))
        with refusing(f"the record of key {row.key} is damaged; delete the key"):
            codes = {y: code for code, y in enumerate(from_text(row.labels), 1)}
            machine.stats = Stats(
                **json.loads(row.stats), seen_at=row.seen_at, codes=codes, outcomes=row.outcomes
            )
            machine.clock = Clock(**json.loads(row.clock or "{}"))
            machine.timeline = Timeline.from_text(row.timeline)
            machine.pulse = Pulse(**json.loads(row.pulse or "{}"), heard=row.heard)
            if row.roles is not None:
                machine.roles = Roles.from_text(row.roles)
            if machine.tracker is not None:
                machine.tracker = BaselineTracker(row.baseline_names, row.baseline)
        machine.patience, machine.muted_until, machine.muted_to = row.patience, row.muted_until, row.muted_to
        machine.is_placed, machine.is_enrolled = bool(row.is_placed), True
        return machine

    def to_row(self) -> MachineRow:
        outcomes, figures = self.stats.settle(), vars(self.stats).copy()
        seen_at, codes, *_ = map(figures.pop, ("seen_at", "codes", "outcomes", "fresh"))
        names, baseline = self.tracker.stored() if self.tracker else (None, None)
        clock = json.dumps(vars(self.clock)) if self.clock.era else None
        timeline = self.timeline.to_text() if self.timeline.latest else None
        roles = self.roles.to_text() if self.roles.current else None
        pulse = vars(self.pulse).copy()
        heard = pulse.pop("heard")
        return MachineRow(
            key=self.name,
            key_group=self.group,
            is_signal=self.is_signal,
            seen_at=seen_at,
            stats=json.dumps(figures),
            labels=to_text(list(codes), "a label"),
            outcomes=outcomes,
            baseline_names=names,
            baseline=baseline,
            clock=clock,
            timeline=timeline,
            roles=roles,
            pulse=json.dumps(pulse) if heard else None,
            heard=heard,
            patience=self.patience,
            muted_until=self.muted_until,
            muted_to=self.muted_to,
            is_placed=self.is_placed,
        )

    def key_stats(self, store: Store) -> KeyStats:
        fields = {name: str(role) for name, role in self.roles.current.items()}
        n_waiting = store.samples.count_waiting(self.name, self.is_signal)
        return self.stats.record(n_waiting, label_from(self.group), fields)


class Machines:
    """Those in RAM, and which of them are ahead of the file."""

    def __init__(self, store: Store, first_group: str | None, are_signals: bool, most: int) -> None:
        self._store, self._first_group, self._are_signals, self._most = store, first_group, are_signals, most
        self._loaded: dict[str, Machine] = {}
        self._changed: dict[str, Machine] = {}
        store.on_rollback.append(self.forget_all)

    def get(self, name: str) -> Machine:
        """Only to be read. An unknown key gets a new one, which is not enrolled."""
        if name in self._loaded:
            return self._loaded[name]
        row = self._store.keys.machine(name)
        return Machine.from_row(row) if row else Machine(name, self._first_group, self._are_signals)

    def known(self, key: Any) -> str:
        """Its name."""
        name = identifier(key, "a key")
        if not self._store.keys.has(name):
            raise KeyError(key)
        return name

    def edit(self, name: str) -> Machine:
        """If the call fails, its statistics and latest sample are put back. Protect any other change."""
        machine = self._changed.get(name)
        if machine is None:
            if len(self._loaded) >= self._most:
                self.write_all()
                self.forget_all()
            machine = self._loaded[name] = self._changed[name] = self.get(name)
        self._store.undo.append((_put_back, (machine, machine.latest, machine.stats.__dict__.copy())))
        return machine

    def enrol(self, machine: Machine) -> None:
        """Give a new key its row, so that the file alone says which keys exist."""
        self._store.protect(machine)
        machine.is_enrolled = True
        self._store.keys.put_machine(machine.to_row())

    def write_all(self) -> None:
        self._store.protect(self)
        for machine in self._changed.values():
            if machine.is_enrolled:
                self._store.keys.put_machine(machine.to_row())
        self._changed = {}

    def forget_all(self) -> None:
        self._loaded, self._changed = {}, {}

    def forget(self, name: str) -> None:
        for machines in (self._loaded, self._changed):
            if name in machines:
                self._store.undo.append((machines.update, {name: machines[name]}))
                del machines[name]


def _put_back(before: tuple[Machine, Sample | None, dict[str, Any]]) -> None:
    machine, latest, figures = before
    machine.latest = latest
    vars(machine.stats).update(figures)
