"""Each key's detector, under the verdicts on its past alarms."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from online_lvq._detector.engine import DetectorEngine, in_seconds
from online_lvq._detector.footprints import FOOTPRINT
from online_lvq._detector.profile import SCORE
from online_lvq._detector.verdicts import Review, Verdicts
from online_lvq._detector.wording import Finding
from online_lvq._inputs.roles import Role
from online_lvq.fleet._cases import Cases
from online_lvq.fleet._changes import Change
from online_lvq.fleet._machine import Machine
from online_lvq.fleet._messages import Reading
from online_lvq.fleet._models import Models
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.packing import Features
from online_lvq.fleet._store.samples import Sample
from online_lvq.fleet._store.text import label_from
from online_lvq.fleet._study import Seen, Study

DETECTOR = "detector "  # it begins their names
MOST_VERDICTS = 256  # of one key, that bear on its score


class Alarms:
    def __init__(self, store: Store, cases: Cases, template: DetectorEngine | None, max_loaded: int) -> None:
        self._store = store
        self._cases = cases
        self.detectors = Models(store, None, max_loaded)
        self._has_verdicts = bool(store.setting("history_mb"))
        self.study: Study | None = None
        self.use(template)

    def use(self, template: DetectorEngine | None) -> None:
        """Before the first reading."""
        self.are_on, self._sensitivity = template is not None, template and template.sensitivity
        self.detectors.use_template(template)

    def observe(self, machine: Machine, x: Features, reading: Reading, t: float | None) -> Review | None:
        """None while the detector is young."""
        detector = self._detector(machine)
        is_ready = detector.ready
        x = detector.fitted(_watched(machine, x, reading))
        kind = "detect" if reading.roles is None else "message"
        if self.study is not None and self.study.is_normal:
            kind, is_ready = "normal", False
        score = self._change(machine, Change(kind, x, t))
        return self._review(machine, score) if is_ready else None

    def show(self, machine: Machine, sample: Sample, x: Features, reading: Reading) -> None:
        """To the study, if there is one: the sample that was just observed."""
        if (study := self.study) is not None:
            detector = self._detector(machine)
            score = None
            others = list[float]()
            if sample.score is not None:
                has_any = self._cases.normal or self._cases.names(machine.model_name)
                verdicts = self._held_verdicts(machine, detector) if has_any else None
                score = detector.alarm_score
                others = study.other_scores(machine, verdicts)
            place = reading.key, sample.start, sample.end
            study.on_sample(Seen(*place, score, others, reading.is_repeat, machine, detector, x))

    def score(self, machine: Machine, x: Features, reading: Reading) -> float | None:
        """It teaches the detector nothing."""
        if not self.are_on or not (detector := self._detector(machine)).ready:
            return None
        x = detector.fitted(_watched(machine, x, reading))
        return self._review(machine, detector.run(x, in_seconds(None), SCORE)).score

    def overlook(self, machine: Machine, names: Iterable[str]) -> None:
        """These fields are no longer watched, so they must not count as silent."""
        if self.are_on and (known := [*filter(self._detector(machine).knows, names)]):
            self._change(machine, Change("overlook", {}, known))

    def note_fault(self, machine: Machine, footprint: bytes) -> None:
        """Or its detector would come to expect it, and learn it as normal."""
        if self.are_on and footprint:
            places = np.frombuffer(footprint, FOOTPRINT)["place"].tobytes()
            self._change(machine, Change("forget", {}, places))

    def findings(self, machine: Machine, x: Features, most: int) -> dict[Any, Finding]:
        """Of the features behind the alarm just raised, the weightiest first."""
        detector = self._detector(machine)
        return detector.findings(detector.fitted(x), most)[1]

    def score_without_wear(self, machine: Machine) -> float:
        """Of the reading just observed, as are the two below."""
        return self._detector(machine).alarm_score

    def n_concerns(self, machine: Machine) -> int:
        return self._detector(machine).n_concerns if self.are_on else 0

    def concerns(self, machine: Machine) -> dict[str, dict[Any, Finding]]:
        return self._detector(machine).concerns() if self.are_on else {}

    def _change(self, machine: Machine, change: Change) -> Any:
        if self.study is not None:
            self.study.follow(machine, self.detectors.get(DETECTOR + machine.name).engine, change)
        return self.detectors.change(DETECTOR + machine.name, change)

    def _review(self, machine: Machine, score: float) -> Review:
        if not self._has_verdicts:
            return Review(score)
        detector = self._detector(machine)
        return detector.review(self._held_verdicts(machine, detector), machine.timeline.footprint)

    def _held_verdicts(self, machine: Machine, detector: DetectorEngine) -> Verdicts:
        names, verdicts = machine.verdicts
        if names is not self._cases.held or verdicts.n_features != len(detector.features):
            self._store.protect(machine)
            machine.verdicts = self._cases.held, (verdicts := self._verdicts(machine, detector))
        return verdicts

    def _verdicts(self, machine: Machine, detector: DetectorEngine) -> Verdicts:
        """Alarms that are only like a fault stand in for it until the key has one with that label.

        To be excused, an alarm must have the label itself.
        """
        normal = []
        faults = {}
        unnamed = {}
        labelled = set()
        for event, text, is_own, n, data in self._store.cases.verdicts(machine.name, MOST_VERDICTS):
            name, footprint = label_from(text), np.frombuffer(data, FOOTPRINT)
            if name is None:
                unnamed[event] = footprint
            elif name in self._cases.normal:
                if is_own:
                    normal.append((footprint, n))
            elif is_own or name not in labelled:
                faults[event] = footprint, is_own
            if is_own:
                labelled |= {name}
        return detector.verdicts(normal, faults, unnamed, self._cases.names(machine.model_name).directions)

    def _detector(self, machine: Machine) -> DetectorEngine:
        name = DETECTOR + machine.name
        model = self.detectors.get(name)
        if model.engine.sensitivity != self._sensitivity:
            self.detectors.change(name, Change("sensitivity", {}, self._sensitivity))
            model = self.detectors.get(name)
        return model.engine


def _watched(machine: Machine, x: Features, reading: Reading) -> Features:
    fresh = {name: value for name, value in x.items() if name not in reading.held} if reading.held else x
    if reading.roles is None:
        return fresh
    roles: dict[Any, Role] = machine.roles.current
    return {name: value for name, value in fresh.items() if roles.get(name) is Role.MEASUREMENT}
