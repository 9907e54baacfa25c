"""Raising an alarm without labels."""

from typing import Any, Self

from river import base

from online_lvq._detector.engine import KIND, DetectorEngine, in_seconds
from online_lvq._detector.explaining import AnomalyExplanation
from online_lvq._detector.profile import LEARN, OBSERVE, SCORE, detect
from online_lvq._inputs.dicts import UNLOCKED
from online_lvq._model.storable import Storable
from online_lvq._storage.part import Part

__all__ = ["AnomalyExplanation", "LVQDetector"]


class LVQDetector(Storable[DetectorEngine], base.AnomalyDetector):
    """Learns what is normal, and scores each reading. A score above 1 is an alarm.

    It keeps each channel's record highs and lows, and unlabelled prototypes of the normal states. So
    it serves both for a machine's readings in time order, and for rows in no order.

    Parameters
    ----------
    sensitivity
        Multiplies the score, so a higher one gives more alarms. It can be changed at any time.
    nominal_attributes
        Features whose numbers are categories. Text is a category anyway.

    Examples
    --------
    >>> import random
    >>> from online_lvq import LVQDetector
    >>> detector, noise = LVQDetector(), random.Random(0).gauss
    >>> for _ in range(500):
    ...     detector.learn_one({"celsius": noise(60, 1), "flow": noise(32, 0.5)})
    >>> detector.observe_one({"celsius": 60.3, "flow": 32.2}) > 1
    False
    >>> detector.explain_one({"celsius": 60.3, "flow": 20.0}).reasons
    {'flow': 'low'}

    References
    ----------
    [^1]: MacQueen, J. (1967). Some methods for classification and analysis of multivariate observations.
        Fifth Berkeley Symposium on Mathematical Statistics and Probability, 281-297.
    [^2]: Roberts, S. W. (1959). Control chart tests based on geometric moving averages. Technometrics 1(3),
        239-250.
    [^3]: docs/how-it-works.md describes the method, and docs/anomalies.md its limits.
    """

    _kind = KIND

    def __init__(self, *, sensitivity: float = 1.0, nominal_attributes: list[Any] | None = None) -> None:
        self._lvq_engine = DetectorEngine(sensitivity, nominal_attributes)

    def learn_one(self, x: dict[Any, Any], t: Any = None) -> None:
        """Take `x` as the next reading, and as normal whatever its score."""
        engine, time = self._lvq_engine, in_seconds(t)
        if detect.call(engine.state.address, x, time, LEARN, UNLOCKED) < 0:
            engine.run(x, time, LEARN)

    def score_one(self, x: dict[Any, Any], t: Any = None) -> float:
        """The score that `x` would get as the next reading. Nothing changes, and it is 0 until `ready`."""
        engine, time = self._lvq_engine, in_seconds(t)
        score: float = detect.call(engine.state.address, x, time, SCORE, UNLOCKED)
        return score if score >= 0 else engine.run(x, time, SCORE)

    def observe_one(self, x: dict[Any, Any], t: Any = None) -> float:
        """Score `x` as the next reading, and learn what looks normal in it.

        `t` is a datetime, or seconds. Without it, a thousand readings count as a day.
        """
        engine, time = self._lvq_engine, in_seconds(t)
        score: float = detect.call(engine.state.address, x, time, OBSERVE, UNLOCKED)
        return score if score >= 0 else engine.run(x, time, OBSERVE)

    def explain_one(self, x: dict[Any, Any], t: Any = None) -> AnomalyExplanation:
        """The result of `score_one`, in a sentence, with the features behind it and what was expected."""
        return self._lvq_engine.explain(x, in_seconds(t))

    @property
    def ready(self) -> bool:
        """Whether it has learned 100 readings. It takes those as normal, and gives them no score."""
        return self._lvq_engine.ready

    @property
    def sensitivity(self) -> float:
        return self._lvq_engine.sensitivity

    @sensitivity.setter
    def sensitivity(self, value: float) -> None:
        self._lvq_engine.set_sensitivity(value)

    @property
    def nominal_attributes(self) -> list[Any] | None:
        return self._lvq_engine.named and self._lvq_engine.named.copy()

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """A fresh detector with these settings but `new_params`. With `include_attributes`, a trained one."""
        twin = super().clone(new_params)
        if include_attributes:
            part = self._lvq_engine.to_part()
            seen = set(part.values["features"])
            if seen & (set(self.nominal_attributes or ()) ^ set(twin.nominal_attributes or ())):
                raise ValueError("nominal_attributes cannot change for a feature that has been learned")
            twin._lvq_engine = DetectorEngine(twin.sensitivity, twin.nominal_attributes, part)
            twin._copy_users_attributes(self)
        return twin

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"sensitivity"}

    def _resume(self, part: Part, *, trusted: bool = False) -> None:
        self._lvq_engine = DetectorEngine(**part.settings, part=part)

    def _own_attributes(self) -> set[str]:
        return {"_lvq_engine"}
