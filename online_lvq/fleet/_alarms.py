"""Each key's detector, and what ties it to the classes."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._detector.engine import DetectorEngine, in_seconds
from online_lvq._detector.profile import SCORE
from online_lvq._detector.wording import Finding
from online_lvq._model.engine import Assessment
from online_lvq._model.prototype_engine import PrototypeEngine
from online_lvq.fleet._changes import Change
from online_lvq.fleet._machine import Machine
from online_lvq.fleet._models import Models
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.packing import Features
from online_lvq.fleet._store.samples import Sample

DETECTOR = "detector "  # it begins their names
MOST_TAUGHT, MOST_PASSES = 500, 3  # alarms of one interval that its detector learns as normal
# A class names an anomaly if they lie in nearly the same direction from what is normal, by this cosine.
ALIKE = 0.6
CHANCE_GAP, CHANCE_SHIFT = 2.0, 1.0  # in deviations: what one sample, and a class's centre, lie off by chance
LEAST_CHANCE = 0.05
FIRMEST = 20  # of a class's leaning, so that most labels need not store it again


class Alarms:
    normal: dict[Any, None]  # the classes that are no faults
    _leanings: dict[Any, int]  # for each class, how many more of its labels were on alarms than not

    def __init__(self, store: Store, template: DetectorEngine | None, max_loaded: int) -> None:
        self._store, self.are_on = store, template is not None
        self.detectors = Models(store, template, max_loaded)
        self._sensitivity = template and template.sensitivity
        self._read_settings()
        store.on_rollback.append(self._read_settings)

    def set_normal(self, classes: list[Any]) -> None:
        self._store.protect(self)
        self._store.put_listed_setting("normal_classes", classes)
        self.normal = dict.fromkeys(classes)

    def note_label(self, machine: Machine, samples: list[Sample], y: Any) -> None:
        """They have got this label. If it is normal, the key's detector learns those that alarmed."""
        alarms = [sample for sample in samples if (sample.score or 0.0) > 1]
        old = self._leanings.get(y, 0)
        new = min(max(old + 2 * len(alarms) - len(samples), -FIRMEST), FIRMEST)
        if new != old:
            self._put_leanings(self._leanings | {y: new})
        if y in self.normal:
            rest = [*map(self._store.samples.features, alarms[-MOST_TAUGHT:])]
            for _ in range(MOST_PASSES):  # since few windows show the way into a new state
                rest = [x for x in rest if (self._show(machine, Change("accept", x)) or 0.0) > 1]
        elif alarms:
            self.note_fault(machine)

    def note_fault(self, machine: Machine) -> None:
        """Or its detector would come to expect it."""
        if self.are_on:
            self._show(machine, Change("forget", {}))

    def are_all_faults(self, classes: Iterable[Any]) -> bool:
        """Whether the classes are only names for alarms, so that none describes a healthy machine."""
        for y in classes:
            if self._leanings.get(y, 0) <= 0 or y in self.normal:
                return False
        return self.are_on

    def rename_class(self, old: Any, new: Any, *, merged: bool) -> None:
        """A class that is merged into another becomes what that one is."""
        if old in self.normal:
            kept = [y for y in self.normal if y not in {old}]
            self.set_normal(list(dict.fromkeys(kept + [new] * (not merged))))
        if old in (leanings := self._leanings.copy()):
            leaning = leanings.pop(old)
            self._put_leanings(leanings if merged else leanings | {new: leaning})

    def observe(self, machine: Machine, x: Features, held: Collection[Any], t: float | None) -> float | None:
        """The score, or None while the detector is young."""
        fresh = {name: value for name, value in x.items() if name not in held} if held else x
        return self._show(machine, Change("detect", fresh, t))

    def score(self, machine: Machine, x: Features) -> float | None:
        """It teaches the detector nothing."""
        if not self.are_on:
            return None
        detector = self._detector(machine)
        return detector.run(x, in_seconds(None), SCORE) if detector.ready else None

    def findings(self, machine: Machine, x: Features, most: int) -> dict[Any, Finding]:
        """Of the features behind the alarm just raised, the weightiest first."""
        return self._detector(machine).findings(x, most)[1]

    def score_without_wear(self, machine: Machine) -> float:
        """Of the reading just observed, as are the two below."""
        return self._detector(machine).alarm_score

    def n_concerns(self, machine: Machine) -> int:
        return self._detector(machine).n_concerns if self.are_on else 0

    def concerns(self, machine: Machine) -> dict[str, dict[Any, Finding]]:
        return self._detector(machine).concerns() if self.are_on else {}

    def faults(self, answer: Assessment) -> dict[Any, float]:
        """The probabilities of the classes that might name an anomaly."""
        return {
            label: chance
            for label, chance in (answer.probabilities or {}).items()
            if label not in self.normal
        }

    def name(self, machine: Machine, model: PrototypeEngine, faults: dict[Any, float]) -> Any:
        """The likeliest class that departs from normal as the alarm just raised does, or None.

        A classifier answers with some class whatever it is shown, so its word alone would name a new fault.
        """
        names, normal, unit, gaps = self._detector(machine).deviations()
        own, shifts = _signature(gaps, CHANCE_GAP), model.class_shifts(names, normal)
        cosines = {label: own @ _signature(shifts[label] / unit, CHANCE_SHIFT) for label in faults}
        alike = [label for label, cosine in cosines.items() if cosine >= ALIKE]
        return max(alike, key=lambda label: cosines[label] * (faults[label] + LEAST_CHANCE), default=None)

    def _detector(self, machine: Machine) -> DetectorEngine:
        name = DETECTOR + machine.name
        model = self.detectors.get(name)
        if model.engine.sensitivity != self._sensitivity:
            self.detectors.change(name, Change("sensitivity", {}, self._sensitivity))
            model = self.detectors.get(name)
        return model.engine

    def _show(self, machine: Machine, change: Change) -> float | None:
        is_ready = self._detector(machine).ready
        score = self.detectors.change(DETECTOR + machine.name, change)
        return score if is_ready else None

    def _read_settings(self) -> None:
        self.normal = dict.fromkeys(self._store.listed_setting("normal_classes"))
        self._leanings = dict(self._store.listed_setting("leanings"))

    def _put_leanings(self, leanings: dict[Any, int]) -> None:
        self._store.protect(self)
        self._store.put_listed_setting("leanings", list(leanings.items()))
        self._leanings = leanings


def _signature(gaps: NDArray[np.float64], chance: float) -> NDArray[np.float64]:
    """A unit vector. The root keeps one wild feature from drowning the rest."""
    gaps = np.nan_to_num(gaps).clip(-1e6, 1e6)
    signature = np.sign(gaps) * np.sqrt(np.maximum(abs(gaps) - chance, 0.0))
    return signature / (np.linalg.norm(signature) or 1.0)
