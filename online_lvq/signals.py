"""Classifying raw signals, window by window, with labels given as intervals of time."""

import time
from datetime import timedelta
from typing import Any, Self

from river import base

from online_lvq._inputs import checks
from online_lvq._inputs.dicts import UNLOCKED
from online_lvq._model.classifier import LVQClassifier
from online_lvq._model.records import Explanation
from online_lvq._model.storable import Storable, engine_of, from_part
from online_lvq._signals import clock
from online_lvq._signals.engine import KIND, NO_RUN, SignalEngine
from online_lvq._signals.ring import LONGEST_WINDOW, observe_one
from online_lvq._signals.waiting import Window
from online_lvq._storage.part import Part

__all__ = ["SignalClassifier", "Window"]

_SETTINGS = ("window", "hop", "sampling_rate", "max_waiting", "max_pause")


class SignalClassifier(Storable[SignalEngine], base.Wrapper, base.Classifier):
    """Turns raw readings into windows of named features, and classifies those.

    Parameters
    ----------
    model
        A `GLVQClassifier` or an `LMLVQClassifier`, which learns the windows.
    window
        The readings in a window. With 1, readings pass through unchanged.
    hop
        The readings from one window's end to the next one's. By default, a quarter of a window.
    sampling_rate
        Readings a second. It names the bands of the spectrum in Hz.
    max_waiting
        How many of the latest windows wait for a label.
    max_pause
        A longer time between two readings breaks the signal, as `restart` does. It is in the units of `t`, or
        for datetimes in seconds.

    Examples
    --------
    >>> import math
    >>> from online_lvq import GLVQClassifier, SignalClassifier
    >>> model = SignalClassifier(GLVQClassifier(), window=64)
    >>> def hum(pitch):
    ...     model.restart()
    ...     return model.observe_many([{"microphone": math.sin(pitch * i)} for i in range(500)])
    >>> for pitch, label in [(0.3, "low"), (2.0, "high")]:
    ...     windows = hum(pitch)
    ...     model.label_between(windows[0].start, windows[-1].end, label)
    28
    28
    >>> hum(0.31)[-1].prediction
    'low'

    References
    ----------
    [^1]: Harris, F. (1978). On the use of windows for harmonic analysis with the discrete Fourier
        transform. Proceedings of the IEEE 66(1), 51-83.
    [^2]: docs/signals.md lists the features.
    """

    _kind = KIND

    def __init__(
        self,
        model: LVQClassifier,
        *,
        window: int,
        hop: int | None = None,
        sampling_rate: float | None = None,
        max_waiting: int = 2000,
        max_pause: float | timedelta | None = None,
    ) -> None:
        if not isinstance(model, LVQClassifier):
            raise TypeError(
                f"model must be a GLVQClassifier or an LMLVQClassifier, not a {type(model).__name__}"
            )
        if isinstance(max_pause, timedelta):
            max_pause = max_pause.total_seconds()
        self.model = model
        self.window = checks.whole_number(LONGEST_WINDOW)("window", window)
        self.hop = checks.optional(checks.whole_number(1 << 62))("hop", hop)
        self.sampling_rate = checks.optional(checks.positive)("sampling_rate", sampling_rate)
        self.max_waiting = checks.whole_number(1 << 62)("max_waiting", max_waiting)
        self.max_pause = checks.optional(checks.positive)("max_pause", max_pause)
        self._start()

    def observe_one(self, x: dict[Any, Any], t: Any = None) -> Window | None:
        """Take in the reading `x` at the time `t`. Returns a window if this reading completes one.

        `t` is a number or a datetime. By default it is a count of the readings, from 0.
        """
        if observe_one.call(self._lvq_engine.state.address, x, t, UNLOCKED):
            return self._lvq_engine.observe_one(x, t)
        return None

    def observe_many(self, X: Any, t: Any = None, *, mend_clock: bool = False) -> list[Window]:
        """As `observe_one`, for consecutive readings in a frame, a list of dicts or an array.

        With `mend_clock`, `t` is from a device's clock, which may jitter, start again or jump. It may then
        also be the time of the first reading alone.
        """
        engine = self._lvq_engine
        if not checks.flag("mend_clock", mend_clock):
            return engine.observe_block(*engine.block(X, t))
        with engine.lock:
            engine.check_block(rows := engine.block(X, None)[0])
            mended = engine.mend_clock(rows, t, time.time())
            if mended.restart:
                engine.restart(mended.when.kind)
            if mended.remark:
                clock.log.warning("mended the clock of a signal: %.300s", mended.remark)
            return engine.observe_block(rows, mended.when)

    def label_between(self, start: Any, end: Any, y: Any) -> int:
        """Learn the waiting windows that lie wholly from `start` to `end`, and return how many they were."""
        return self._lvq_engine.label_between(start, end, y)

    def restart(self) -> None:
        """Mark a break in the signal: no window spans it, and after it time may start again."""
        self._lvq_engine.restart()

    def learn_one(self, x: dict[Any, Any], y: Any, t: Any = None) -> None:
        """Observe the reading. If it completes a window whose readings all had the label `y`, learn that."""
        self._lvq_engine.learn_one(x, y, t)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """For the window that `x` would end. Nothing changes, and it is empty until a window is full."""
        features = self._lvq_engine.features_ending_with(x)
        return {} if features is None else self.model.predict_proba_one(features)

    def explain_one(self, x: dict[Any, Any]) -> Explanation:
        """For the window that `x` would end. For an earlier one, ask `model` about its `features`."""
        return self.model.explain_one(self._lvq_engine.features_ending_with(x) or {})

    def novelty_one(self, x: dict[Any, Any]) -> float:
        """For the window that `x` would end, and 1 until a window is full."""
        return self.model.novelty_one(self._lvq_engine.features_ending_with(x) or {})

    @property
    def labels(self) -> list[Any]:
        return self.model.labels

    def rename_class(self, old: Any, new: Any) -> None:
        self.model.rename_class(old, new)
        self._lvq_engine.run = NO_RUN

    def drop_class(self, label: Any) -> None:
        self.model.drop_class(label)
        self._lvq_engine.run = NO_RUN

    def drop_feature(self, name: Any) -> None:
        """Forget a channel, with every feature made from it."""
        self._lvq_engine.drop_channel(name)

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """With `include_attributes`, a trained copy. It keeps the ring unless the windows change."""
        twin = super().clone(new_params)
        if not include_attributes:
            return twin
        with self._lvq_engine.lock:
            if "model" not in (new_params or {}):
                twin.model = self.model.clone(include_attributes=True)
            if all(getattr(twin, name) == getattr(self, name) for name in ("window", "hop", "sampling_rate")):
                twin._start(self._lvq_engine.to_part())
        twin._copy_users_attributes(self)
        return twin

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SETTINGS and hasattr(self, "_lvq_engine"):
            raise AttributeError(f"{name} is fixed once a model is built; use clone({{{name!r}: ...}})")
        object.__setattr__(self, name, value)
        if name == "model" and hasattr(self, "_lvq_engine"):
            self._lvq_engine.model = engine_of(value)

    @property
    def _wrapped_model(self) -> LVQClassifier:
        return self.model

    def _start(self, signal: Part | None = None) -> None:
        settings = {name: getattr(self, name) for name in _SETTINGS}
        self._lvq_engine = SignalEngine(engine_of(self.model), settings, signal)

    def _resume(self, part: Part, *, trusted: bool = False) -> None:
        SignalClassifier.__init__(self, from_part(part.parts["model"], trusted=trusted), **part.settings)
        self._start(part)

    def _own_attributes(self) -> set[str]:
        is_ours = "_kind" in vars(type(self.model))  # a user's subclass is pickled as the user's
        own = {"_lvq_engine", *_SETTINGS}
        return own | {"model"} if is_ours else own
