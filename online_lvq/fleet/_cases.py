"""Keeping the cases, and the names that follow from them, in step with the labels as they stand."""

import itertools
import math
from typing import Any

import numpy as np

from online_lvq.fleet._departures import N_LATEST, Departure, departure_of
from online_lvq.fleet._machine import Machine, Machines
from online_lvq.fleet._names import Names, Prototype
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.cases import Case
from online_lvq.fleet._store.samples import Sample, Span
from online_lvq.fleet._store.text import label_from, to_text

MOST_PROTOTYPES = 64  # of a class's alarms, and of its stretches
MOST_RUNS = 256  # the latest in one reviewed span
MOST_GROUPS = 256  # whose names are held in RAM
_UNMEASURED = Departure((), np.zeros((3, 0)), 1.0, 0)


class Cases:
    normal: dict[Any, None]  # the classes that are no faults
    stamp: int  # it counts the changes to any name
    held: dict[str, Names]  # by model. Each change makes it a new dict.

    def __init__(self, store: Store) -> None:
        self._store, self._table = store, store.cases
        self._read_settings()
        store.on_rollback.append(self._read_settings)

    def names(self, model: str) -> Names:
        if model not in self.held:
            if len(self.held) >= MOST_GROUPS:
                self.held.clear()
            found = self._table.labelled(model, MOST_PROTOTYPES)
            prototypes = [
                Prototype(label_from(each.y), self.departure(each), each.is_alarm) for each in found
            ]
            self.held[model] = Names(prototypes, self.normal)
        return self.held[model]

    def departure(self, case: Case) -> Departure:
        columns = tuple(self._store.packer.names(case.names))
        return Departure(columns, np.frombuffer(case.parts).reshape(3, len(columns)), case.radius, case.n)

    def measure_alarm(self, key: str, span: Span) -> Departure:
        return departure_of(self._store, key, span, only_alarms=True) or _UNMEASURED

    def note_alarm(self, machine: Machine, event: int, span: Span, footprint: bytes) -> Case:
        """One that has ended, or that a label has reached while it goes on."""
        before = self._table.of_event(event)
        case = self._put_alarm(machine, event, span, footprint)
        if case.y is not None or (before is not None and before.y is not None):
            self.rename_alarms([machine.model_name])
        return case

    def review(self, machine: Machine, span: Span) -> None:
        """The labels in this span have changed."""
        self._review_stretches(machine, span)
        self._review_alarms(machine, span)
        self.rename_alarms([machine.model_name])

    def review_sample(self, machine: Machine, sample: Sample, y: Any) -> None:
        """One sample's label is no stretch. It only adds to the verdict on an alarm."""
        span = Span(sample.era, sample.start, sample.end)
        anomaly = machine.timeline.anomaly
        if anomaly is not None and anomaly.id is not None and sample.start >= anomaly.start:
            case = self._table.of_event(anomaly.id)
            # Each look reads the whole alarm, so while the verdict stands they grow rarer.
            if case is not None and label_from(case.y) in {y} and anomaly.n.bit_count() > 1:
                return
        if self._review_alarms(machine, span):
            self.rename_alarms([machine.model_name])

    def make_from_history(self, machines: Machines) -> None:
        """For a file of an earlier format. Its alarms have left no footprints."""
        for row in self._store.events.listed(None, "anomaly", None, None, False):
            if not row.ongoing and self._store.samples.has_any(row.key, row.span):
                self._put_alarm(machines.get(row.key), row.id, row.span, b"")
        for key, span in self._store.samples.labelled_spans():
            self._review_stretches(machines.get(key), span)
        self.rename_alarms(self._table.models())
        self._store.put_setting("lacks_cases", None)

    def set_normal(self, classes: list[Any]) -> None:
        if classes != list(self.normal):
            self._store.protect(self)
            self._store.put_listed_setting("normal_classes", classes)
            self.normal = dict.fromkeys(classes)
            self.rename_alarms(self._table.models())

    def rename_class(self, old: Any, new: Any, *, merged: bool) -> None:
        """After the tables have it. A class that is merged into another becomes what that one is."""
        if old in self.normal:
            kept = [y for y in self.normal if y not in {old}]
            self.set_normal(kept if merged or new in kept else [*kept, new])
        self.rename_alarms(self._table.models())

    def rename_alarms(self, models: list[str]) -> None:
        """The names of these have changed. Each past alarm gets its own label, or else a like one's."""
        self._store.protect(self)
        self.held, self.stamp = {}, self.stamp + 1
        self._store.put_setting("names", self.stamp)
        for model in models:
            alarms = self._table.alarms_of(model)
            names = self.names(model).identify([self.departure(case) for case, _ in alarms]) if alarms else []
            for (case, before), name in zip(alarms, names, strict=True):
                if (text := case.y or to_text(name.y, "a label")) != before:
                    self._store.events.put_name(case.event, text)

    def _put_alarm(self, machine: Machine, event: int, span: Span, footprint: bytes) -> Case:
        y = self._store.samples.label_of_most(machine.name, span)
        case = self._case(machine, span, y, self.measure_alarm(machine.name, span))
        self._table.put(case := case._replace(is_alarm=True, event=event, footprint=footprint))
        return case

    def _review_alarms(self, machine: Machine, span: Span) -> bool:
        """Says whether the label of any has changed."""
        timeline, has_changed = machine.timeline, False
        ongoing = timeline.anomaly if timeline.era == span.era else None
        for case in self._table.touching(machine.name, span, alarms=True):
            if ongoing is None or case.event != ongoing.id:
                y = self._store.samples.label_of_most(machine.name, case.span, case.n)
                if y != case.y:
                    self._table.put(case._replace(y=y))
                    has_changed = True
        if ongoing is not None and ongoing.id is not None and span.last >= ongoing.start:
            so_far = Span(span.era, ongoing.start, ongoing.end)
            self.note_alarm(machine, ongoing.id, so_far, timeline.footprint)
        return has_changed

    def _review_stretches(self, machine: Machine, span: Span) -> None:
        """A stretch is a whole run of one label, however many calls it took. Neighbours may join it."""
        key, samples = machine.name, self._store.samples
        pieces = [(y, start, end) for y, _, start, end in samples.labels_within(key, span)]
        if not pieces:
            return
        first, last = pieces[0][1], pieces[-1][2]
        for earlier in samples.before(key, span.era, first, 1):
            for case in self._stretches_with(earlier):
                pieces.insert(0, (case.y, case.start, earlier.end))
        for later in samples.within(key, Span(span.era, math.nextafter(pieces[-1][1], math.inf)), 1):
            for case in self._stretches_with(later):
                pieces.append((case.y, later.start, case.end))
        first, last = min(first, pieces[0][1]), max(last, pieces[-1][2])
        for case in self._table.touching(key, Span(span.era, first, last), alarms=False):
            if first <= case.start and case.end <= last:
                self._table.drop_stretch(case)
        grouped = itertools.groupby(pieces, lambda piece: piece[0])
        runs = [(y, list(run)) for y, run in grouped if y is not None]
        for y, run in runs[-MOST_RUNS:]:
            stretch = Span(span.era, run[0][1], run[-1][2])
            departure = departure_of(self._store, key, stretch, only_alarms=False)
            count = len(samples.starts(key, stretch, N_LATEST))
            self._table.put(self._case(machine, stretch, y, departure or _UNMEASURED._replace(n=count)))

    def _stretches_with(self, sample: Sample) -> list[Case]:
        found = self._table.touching(sample.key, Span(sample.era, sample.start, sample.end), alarms=False)
        return [case for case in found if case.start <= sample.start and sample.end <= case.end][:1]

    def _case(self, machine: Machine, span: Span, y: str | None, departure: Departure) -> Case:
        (columns, parts, radius, n), place = departure, (span.era, span.first, span.last)
        names = self._store.packer.pack_names(columns)
        return Case(machine.model_name, machine.name, *place, y, n, radius, names, parts.tobytes())

    def _read_settings(self) -> None:
        self.normal = dict.fromkeys(self._store.listed_setting("normal_classes"))
        self.held, self.stamp = {}, self._store.setting("names") or 0
