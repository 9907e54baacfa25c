"""What a replay asks of a fleet beside its usual work. None of it is stored."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from online_lvq._detector.engine import DetectorEngine
from online_lvq._detector.verdicts import Verdicts
from online_lvq._detector.wording import Finding
from online_lvq.fleet import _changes
from online_lvq.fleet._changes import Change
from online_lvq.fleet._machine import Machine
from online_lvq.fleet._timeline import Episode


class Seen(NamedTuple):
    """A sample that has just been answered. It is good only until the next."""

    key: Any
    start: Any
    end: Any
    score: float | None  # but for wear. None while the detector is young.
    other_scores: Sequence[float]
    is_repeat: bool  # of a reading that still stands
    machine: Machine
    detector: DetectorEngine
    x: dict[Any, Any]

    @property
    def anomaly(self) -> Episode | None:
        return self.machine.timeline.anomaly

    @property
    def n_breaks(self) -> int:
        return self.machine.n_breaks

    def findings(self, most: int) -> tuple[dict[Any, float], dict[Any, Finding]]:
        return self.detector.findings(self.detector.fitted(self.x), most)


class Study:
    def __init__(self, on_sample: Callable[[Seen], None], sensitivities: Sequence[float] = ()) -> None:
        """Each key gets a twin of its detector for each of the other `sensitivities`."""
        self.on_sample, self._sensitivities = on_sample, sensitivities
        self.is_normal = False  # the next sample is known to be, so it is learned and not scored
        self.seconds_at: Callable[[Any], float] | None = None  # for times that are counts
        self._twins: dict[str, list[DetectorEngine]] = {}

    def follow(self, machine: Machine, detector: DetectorEngine, change: Change) -> None:
        """Before the key's own detector is changed."""
        if machine.name not in self._twins:
            self._twins[machine.name] = [
                DetectorEngine(each, detector.named, detector.to_part()) for each in self._sensitivities
            ]
        for twin in self._twins[machine.name]:
            _changes.apply(twin, change)

    def other_scores(self, machine: Machine, verdicts: Verdicts | None) -> list[float]:
        """The twins share the verdicts on the key's own alarms."""
        twins = self._twins[machine.name]
        if verdicts is not None:
            for twin in twins:
                twin.review(verdicts, machine.timeline.footprint)
        return [twin.alarm_score for twin in twins]
