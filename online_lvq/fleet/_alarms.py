"""Each key's detector, and what ties it to the classes."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._detector.profile import SCORE
from online_lvq._model.engine import Assessment
from online_lvq._model.prototype_engine import PrototypeEngine
from online_lvq._storage.part import Part
from online_lvq.fleet._members import DETECTOR, Member, Members
from online_lvq.fleet._store import Store
from online_lvq.fleet._text import to_text

MOST_TAUGHT, MOST_PASSES = 500, 3  # alarms of one interval that its detector learns as normal
# A class names an anomaly if they lie in nearly the same direction from what is normal, by this cosine.
ALIKE = 0.6
CHANCE_GAP, CHANCE_SHIFT = 2.0, 1.0  # in deviations: what one sample, and a class's centre, lie off by chance
LEAST_CHANCE = 0.05
FIRMEST = 20  # of a class's leaning, so that most labels need not store it again


class Alarms:
    def __init__(self, store: Store, detectors: Members, template: Part | None) -> None:
        self._store, self._detectors, self.are_on = store, detectors, template is not None
        self._sensitivity = template and template.settings["sensitivity"]
        self.normal: dict[Any, None] = dict.fromkeys(store.listed_setting("normal_classes"))
        # For each class, how many more of its labels were on alarms than not.
        self._leanings: dict[Any, int] = dict(store.listed_setting("leanings"))

    def set_normal(self, classes: list[Any]) -> None:
        self._store.put_setting("normal_classes", to_text(classes, "a label"))
        self._store.assign(self, normal=dict.fromkeys(classes))

    def note_label(self, y: Any, scores: list[float | None]) -> None:
        if self.are_on:
            old = self._leanings.get(y, 0)
            new = old + sum(1 if (score or 0.0) > 1 else -1 for score in scores)
            if (new := min(max(new, -FIRMEST), FIRMEST)) != old:
                self._put_leanings(self._leanings | {y: new})

    def are_all_faults(self, classes: Iterable[Any]) -> bool:
        """Whether the classes are only names for alarms, so that none describes a healthy machine."""
        return self.are_on and all(self._leanings.get(y, 0) > 0 and y not in self.normal for y in classes)

    def rename_class(self, old: Any, new: Any, *, merged: bool) -> None:
        """A class that is merged into another becomes what that one is."""
        if old in self.normal:
            kept = [y for y in self.normal if y not in {old}]
            self.set_normal(list(dict.fromkeys(kept + [new] * (not merged))))
        if old in (leanings := self._leanings.copy()):
            leaning = leanings.pop(old)
            self._put_leanings(leanings if merged else leanings | {new: leaning})

    def detector(self, member: Member) -> Any:
        """Take it only once in a change, since one with a change under way would be built again."""
        if not self.are_on:
            return None
        detector = self._detectors.get(DETECTOR + member.name)
        if detector.engine.sensitivity != self._sensitivity:
            self._detectors.change(detector, ("sensitivity", self._sensitivity))
        return detector

    def observe(self, detector: Member, x: dict[Hashable, Any], *, normal: bool = False) -> float | None:
        """The score, or None while the detector is young."""
        ready, score = (
            detector.engine.ready,
            self._detectors.change(detector, ("accept" if normal else "detect", x)),
        )
        return score if ready else None

    def score(self, member: Member, x: Any) -> float | None:
        detector = self.detector(member)
        return detector.engine.run(x, SCORE) if detector and x is not None and detector.engine.ready else None

    def accept(self, member: Member, samples: list[dict[Hashable, Any]]) -> None:
        """Those that still alarm are taught again, since few windows show the way into a new state."""
        if samples and (detector := self.detector(member)):
            for _ in range(MOST_PASSES):
                samples = [x for x in samples if (self.observe(detector, x, normal=True) or 0.0) > 1]

    def features_behind(self, detector: Member, x: Any, most: int) -> tuple[dict[Any, Any], dict[Any, Any]]:
        """For the alarm just raised: their values, and what would have been normal."""
        found, (names, levels, *_) = detector.engine.explain_latest(x, most), detector.engine.deviations()
        values, usual = {name: found.x[name] for name in found.reasons}, {}
        for name, value in values.items():
            usual[name], level = found.expected[name], levels[names.index(name)].item()
            # A forecast soon follows a fault that lasts. The normal level does not.
            if level == level and abs(value - level) > abs(value - usual[name]):
                usual[name] = level
        return values, usual

    def faults(self, answer: Assessment) -> dict[Any, float]:
        """The probabilities of the classes that might name an anomaly."""
        return {
            label: chance
            for label, chance in (answer.probabilities or {}).items()
            if label not in self.normal
        }

    def name(self, detector: Member, model: PrototypeEngine, x: Any, faults: dict[Any, float]) -> Any:
        """The likeliest class that departs from normal as the alarm just raised does, or None.

        A classifier answers with some class whatever it is shown, so its word alone would name a new fault.
        """
        names, normal, unit, gaps = detector.engine.deviations()
        own, shifts = _signature(gaps, CHANCE_GAP), model.class_shifts(names, normal)
        cosines = {label: own @ _signature(shifts[label] / unit, CHANCE_SHIFT) for label in faults}
        alike = [label for label, cosine in cosines.items() if cosine >= ALIKE]
        return max(alike, key=lambda label: cosines[label] * (faults[label] + LEAST_CHANCE), default=None)

    def _put_leanings(self, leanings: dict[Any, int]) -> None:
        self._store.put_setting("leanings", to_text(list(leanings.items()), "a label"))
        self._store.assign(self, _leanings=leanings)


def _signature(gaps: NDArray[np.float64], chance: float) -> NDArray[np.float64]:
    """A unit vector. The root keeps one wild feature from drowning the rest."""
    gaps = np.nan_to_num(gaps).clip(-1e6, 1e6)
    signature = np.sign(gaps) * np.sqrt(np.maximum(abs(gaps) - chance, 0.0))
    return signature / (np.linalg.norm(signature) or 1.0)
