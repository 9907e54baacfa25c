"""Following a key's anomaly from sample to sample: its footprint, its description and its name."""

from typing import Any

import numpy as np

from online_lvq._detector import footprints
from online_lvq._detector.verdicts import Review
from online_lvq.fleet._alarms import Alarms
from online_lvq.fleet._cases import Cases
from online_lvq.fleet._departures import Departure
from online_lvq.fleet._machine import Machine
from online_lvq.fleet._names import Name
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.samples import Span
from online_lvq.fleet._store.text import label_from
from online_lvq.fleet._timeline import PATIENCE, Episode

NAMING_GAP = 64  # samples. A younger anomaly is named each time that its length has doubled.


class Anomalies:
    def __init__(self, store: Store, cases: Cases, alarms: Alarms) -> None:
        self._store, self._cases, self._alarms = store, cases, alarms

    def trace(self, machine: Machine, review: Review) -> None:
        """The footprint is of the anomaly, or of the excused samples in a row, so far."""
        timeline = machine.timeline
        if len(review.footprint):
            so_far = np.frombuffer(timeline.footprint, footprints.FOOTPRINT)
            timeline.footprint = footprints.merged(so_far, review.footprint).tobytes()
        elif timeline.anomaly is None:
            timeline.footprint = b""

    def follow(self, machine: Machine, anomaly: Episode, review: Review) -> Episode:
        """After each sample."""
        anomaly = anomaly._replace(is_tripped=True) if review.is_tripped else anomaly
        is_due = anomaly.n.bit_count() == 1 or anomaly.n % NAMING_GAP == 0
        if not is_due and anomaly.stamp == self._cases.stamp:
            return anomaly
        departure = None
        if self._cases.names(machine.model_name):
            departure = self._cases.measure_alarm(machine.name, _span(machine, anomaly))
        return self._named(machine, anomaly, departure)

    def labelled(self, machine: Machine, anomaly: Episode) -> Episode:
        """Its own label counts at once, since its next sample may be long in coming."""
        label = self._own_label(machine, anomaly)
        if label is None or label in {anomaly.name}:
            return anomaly
        return anomaly._replace(name=label, chance=1.0, is_corrected=True)

    def can_be_announced(self, machine: Machine, anomaly: Episode) -> bool:
        """It waits a little for its name, if there are any."""
        return anomaly.name is not None or anomaly.n >= PATIENCE or not self._cases.names(machine.model_name)

    def close(self, machine: Machine, anomaly: Episode) -> Episode:
        """It becomes a case, and has its last name."""
        timeline = machine.timeline
        case = self._cases.note_alarm(machine, anomaly.id or 0, _span(machine, anomaly), timeline.footprint)
        anomaly = self._named(machine, anomaly, self._cases.departure(case))
        if anomaly.is_tripped and anomaly.name is None:
            self._alarms.note_fault(machine, timeline.footprint)
        timeline.footprint = b""
        if anomaly.name is not None or self._cases.names(machine.model_name):
            self._store.protect(machine)
            machine.forget_verdicts()
        return anomaly

    def _named(self, machine: Machine, anomaly: Episode, departure: Departure | None) -> Episode:
        """Its prediction follows its own samples, until a label changes its name."""
        name = Name() if departure is None else self._cases.names(machine.model_name).identify([departure])[0]
        if (label := self._own_label(machine, anomaly)) is not None:
            name = Name(label, 1.0)
        has_new_names = anomaly.id is not None and anomaly.stamp != self._cases.stamp
        is_corrected = anomaly.is_corrected or (has_new_names and name.y not in {anomaly.prediction})
        if name.y is not None and name.y not in self._cases.normal:
            self._alarms.note_fault(machine, machine.timeline.footprint)
        return anomaly._replace(
            prediction=anomaly.prediction if is_corrected else name.y,
            name=name.y,
            chance=name.chance,
            stamp=self._cases.stamp,
            is_corrected=is_corrected,
        )

    def _own_label(self, machine: Machine, anomaly: Episode) -> Any:
        case = None if anomaly.id is None else self._store.cases.of_event(anomaly.id)
        if case is None or case.y is None:
            return None
        return label_from(self._store.samples.label_of_most(machine.name, _span(machine, anomaly)))


def _span(machine: Machine, anomaly: Episode) -> Span:
    return Span(machine.timeline.era, anomaly.start, anomaly.end)
