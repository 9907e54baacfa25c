"""The engine of `LVQDetector`, for whatever a single compiled call cannot manage alone."""

import math
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from online_lvq._detector import format2, wording
from online_lvq._detector.explaining import AnomalyExplanation, explain, findings, normal_values
from online_lvq._detector.footprints import CATEGORY, RUN, Footprint, tracks_and_cells
from online_lvq._detector.profile import LEARN, OBSERVE, SCORE, UNREAD, Profile, detect
from online_lvq._detector.verdicts import Direction, Review, Verdicts
from online_lvq._inputs import checks, fitting, times
from online_lvq._inputs.categories import code_of, new_codes
from online_lvq._inputs.dicts import CODED, LOCKED
from online_lvq._inputs.readings import in_canonical_order
from online_lvq._inputs.schema import Reader
from online_lvq._kernels.habituation import WARM_UP
from online_lvq._kernels.records import NONE
from online_lvq._model.guard import exclusive, new_lock
from online_lvq._storage.part import Part

KIND = "LVQDetector"


def in_seconds(t: Any) -> float:
    """NaN stands for no time."""
    if t is None:
        return math.nan
    kind, number = times.as_number(t)
    return float(number) if kind == times.NUMBER else number / times.MICROSECONDS


class DetectorEngine:
    def __init__(self, sensitivity: Any, nominal_attributes: Any, part: Part | None = None) -> None:
        self.named = checks.optional(checks.name_list)("nominal_attributes", nominal_attributes)
        if part is not None and "n_ranked" in part.values:
            part = format2.converted(part, self.named or ())
        self.state = Profile() if part is None else Profile().resumed(part, self.named or ())
        self.lock = new_lock()
        self.set_sensitivity(sensitivity)

    @property
    def ready(self) -> bool:
        return self.state.n_learned >= WARM_UP

    @exclusive
    def set_sensitivity(self, sensitivity: Any) -> None:
        self.state.measured = False
        self.state.sensitivity = checks.positive("sensitivity", sensitivity)

    @exclusive
    def to_part(self) -> Part:
        settings = {"sensitivity": self.state.sensitivity, "nominal_attributes": self.named}
        return self.state.to_part(KIND, settings)

    def reader(self) -> Reader:
        state = self.state
        return Reader(
            state.columns,
            state.vocabularies,
            self.named or (),
            lambda column: bool(state.spreads[column]["n_seen"]),
            state.check_growth,
            state.absent_value,
        )

    def observe_one(self, x: Any, t: Any = None) -> float:
        """For a detector that no other thread uses, as is `learn_one`."""
        return self._run(x, in_seconds(t), OBSERVE)

    def observe_message(self, x: Any, t: Any) -> float:
        """From a device, which may repeat values that it has not measured anew."""
        try:
            self.state.is_message, self.state.measured = True, False
            return self.observe_one(x, t)
        finally:
            self.state.is_message = False

    def fitted(self, x: dict[Hashable, Any]) -> dict[Hashable, Any]:
        """With each value of a checked reading in the kind that its feature has here."""
        return x if fitting.fits(self.state.vocabularies, x) else fitting.fitted(self.reader(), [x])[0]

    def knows(self, name: Hashable) -> bool:
        return name in self.state.columns and bool(self.state.spreads[self.state.columns[name]]["n_seen"])

    def forget_features(self, names: Iterable[Hashable]) -> None:
        """They are not missed, and are new if they come again."""
        self.state.forget([self.state.columns[name] for name in names if name in self.state.columns])

    def learn_one(self, x: Any, t: Any = None) -> float:
        return self._run(x, in_seconds(t), LEARN)

    def forget_alarm(self, places: bytes) -> None:
        """Those of a fault's footprint. It excuses nothing, and its next visit counts as the first."""
        state = self.state
        (tracks, cells) = tracks_and_cells(np.frombuffer(places, np.int64))
        for field in ("excuse", "alarm_peak", "once"):
            state.pasts[field][tracks[cells < RUN], cells[cells < RUN]] = NONE
        state.repeats["once"][tracks[cells == RUN] - 1] = 0
        state.category_visits[cells[cells >= CATEGORY] - CATEGORY] = 0
        state.standings["endured"][tracks], state.measured = 0.0, False

    def verdicts(
        self,
        normal: list[tuple[Footprint, int]],
        faults: dict[int, tuple[Footprint, bool]],
        unnamed: dict[int, Footprint],
        directions: Iterable[Direction],
    ) -> Verdicts:
        return Verdicts(self.state, normal, faults, unnamed, directions)

    def review(self, verdicts: Verdicts, so_far: bytes) -> Review:
        return verdicts.review(self.state, so_far)

    @property
    def features(self) -> list[Hashable]:
        return self.state.names

    @property
    def alarm_score(self) -> float:
        """The latest score, but for wear."""
        return self.state.alarm_score

    @property
    def n_concerns(self) -> int:
        """After the reading that was just observed."""
        return self.state.n_concerns

    def concerns(self) -> dict[str, dict[Any, wording.Finding]]:
        return wording.concerns(self.state)

    @exclusive
    def explain(self, x: Any, time: float) -> AnomalyExplanation:
        self.run(x, time, SCORE)
        return explain(self.state, self.reader().readings(x, only_known=True))

    def findings(
        self, x: dict[Hashable, Any], most: int
    ) -> tuple[dict[Any, float], dict[Any, wording.Finding]]:
        """For the checked reading that was just observed, in a detector that no other thread uses."""
        return findings(self.state, x, normal_values(self.state), most)

    @property
    def sensitivity(self) -> float:
        return self.state.sensitivity

    @exclusive
    def run(self, x: Any, time: float, action: int) -> float:
        return self._run(x, time, action)

    def _run(self, x: Any, time: float, action: int) -> float:
        state = self.state
        if (score := detect.call(state.address, x, time, action, LOCKED)) != UNREAD:
            return score
        reader = self.reader()
        readings = reader.readings(x, only_known=action == SCORE)
        nominal: list[Hashable] = [
            n for n, value in readings.items() if value == value and reader.is_nominal(n)
        ]
        categories = [(name, readings[name]) for name in in_canonical_order(nominal)]
        if action != SCORE:
            codes = new_codes(state.vocabularies, len(state.categories), categories)
            state = state.grown(readings, codes, self.named or ())
        coded = readings | {each[0]: code_of(state.vocabularies, each, {}) for each in categories}
        score = detect.call(state.address, coded, time, action, CODED)
        self.state = state
        return score
