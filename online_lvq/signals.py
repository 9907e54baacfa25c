"""Classifying raw signals, window by window, with labels given as intervals of time."""

import copy
from collections import deque
from collections.abc import Hashable
from datetime import timedelta
from typing import Any, Self

import numpy as np
from river import base

from online_lvq._inputs import checks
from online_lvq._inputs.frames import Rows, Targets
from online_lvq._inputs.readings import check_label
from online_lvq._inputs.schema import Reader
from online_lvq._kernels.model import NOBODY
from online_lvq._model.classifier import LVQClassifier
from online_lvq._model.lock import exclusive, new_lock
from online_lvq._model.records import Explanation
from online_lvq._model.storable import Answers, Glance, Storable, Summary, revive
from online_lvq._signals import waiting
from online_lvq._signals.observer import Observer
from online_lvq._signals.ring import LONGEST_WINDOW, Ring, observe_one
from online_lvq._signals.times import NO_TIMES, Times, as_number, read_times
from online_lvq._signals.waiting import Window
from online_lvq._storage.part import Part

__all__ = ["SignalClassifier", "Window"]

_SETTINGS = ("window", "hop", "sampling_rate", "max_waiting", "max_pause")
_HOPS_IN_A_WINDOW = 4


class SignalClassifier(Storable, base.Wrapper, base.Classifier):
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
    """

    _kind = "SignalClassifier"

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
        ring = Ring(self.window, self.hop or max(self.window // _HOPS_IN_A_WINDOW, 1), self.sampling_rate)
        self._run: tuple[Any, int, int] = (None, 0, 0)  # of labelled readings: the label, from and to
        self._lock = new_lock()
        self._observer = Observer(model, ring, deque(maxlen=self.max_waiting), self.max_pause)

    def observe_one(self, x: dict[Any, Any], t: Any = None) -> Window | None:
        """Take in the reading `x` at the time `t`. Returns a window if this reading completes one.

        `t` is a number or a datetime. By default it is a count of the readings, from 0.
        """
        if observe_one.call(self._observer.ring.address, x, t, 0):
            return self._observe_carefully(x, t)
        return None

    @exclusive
    def observe_many(self, X: Any, t: Any = None) -> list[Window]:
        """As `observe_one`, for consecutive readings in a frame, a list of dicts or an array."""
        return self._observe_block(*self._block(X, t))

    @exclusive
    def label_between(self, start: Any, end: Any, y: Any) -> int:
        """Learn the waiting windows that lie wholly from `start` to `end`, and return how many they were."""
        check_label(y)
        if windows := self._observer.between(start, end):
            self._observer.learn(windows, y)
        return len(windows)

    @exclusive
    def restart(self) -> None:
        """Mark a break in the signal: no window spans it, and after it time may start again."""
        self._observer.ring.n_unbroken = 0

    @exclusive
    def learn_one(self, x: dict[Any, Any], y: Any, t: Any = None) -> None:
        """Observe the reading. If it completes a window whose readings all had the label `y`, learn that."""
        check_label(y)
        self.model._check_label(y)
        first = self._observer.ring.n_readings
        self._label_latest(self._observer.observe_one(x, t), y, first)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """For the window that `x` would end. Nothing changes, and it is empty until a window is full."""
        features = self._features(x)
        return {} if features is None else self.model.predict_proba_one(features)

    def explain_one(self, x: dict[Any, Any]) -> Explanation:
        """For the window that `x` would end. For an earlier one, ask `model` about its `features`."""
        return self.model.explain_one(self._features(x) or {})

    def novelty_one(self, x: dict[Any, Any]) -> float:
        """For the window that `x` would end, and 1 until a window is full."""
        return self.model.novelty_one(self._features(x) or {})

    @property
    def labels(self) -> list[Any]:
        return self.model.labels

    @exclusive
    def rename_class(self, old: Any, new: Any) -> None:
        self.model.rename_class(old, new)
        self._run = (None, 0, 0)

    @exclusive
    def drop_class(self, label: Any) -> None:
        self.model.drop_class(label)
        self._run = (None, 0, 0)

    @exclusive
    def drop_feature(self, name: Any) -> None:
        """Forget a channel, with every feature made from it."""
        self._observer.drop_channel(name)

    @exclusive
    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """With `include_attributes`, a trained copy. It keeps the ring unless the windows change."""
        twin = super().clone(new_params)
        if not include_attributes:
            return twin
        same_model = "model" not in (new_params or {})
        model = self.model.clone(include_attributes=True) if same_model else twin.model
        twin.__dict__["model"] = twin._observer.model = model
        if all(getattr(twin, name) == getattr(self, name) for name in ("window", "hop", "sampling_rate")):
            twin._resume_signal(self._to_part())
        theirs = {n: v for n, v in self._users_attributes().items() if n not in twin._get_params()}
        twin.__dict__.update(copy.deepcopy(theirs))
        return twin

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SETTINGS and hasattr(self, "_observer"):
            raise AttributeError(f"{name} is fixed once a model is built; use clone({{{name!r}: ...}})")
        object.__setattr__(self, name, value)
        if name == "model" and hasattr(self, "_observer"):
            self._observer.model = value

    @property
    def _wrapped_model(self) -> LVQClassifier:
        return self.model

    @property
    def _state(self) -> Ring:
        """Where `exclusive` raises its flag."""
        return self._observer.ring

    @exclusive
    def _observe_carefully(self, x: Any, t: Any) -> Window | None:
        return self._observer.observe_one(x, t)

    @exclusive
    def _features(self, x: Any) -> dict[Any, Any] | None:
        return self._observer.features_ending_with(x)

    def _block(self, X: Any, t: Any) -> tuple[Rows, Times]:
        rows = self._rows(X[:, None] if isinstance(X, np.ndarray) and X.ndim == 1 else X)
        return rows, NO_TIMES if t is None else read_times(t, rows.n)

    @exclusive
    def _observe_block(self, rows: Rows, when: Times) -> list[Window]:
        return self._observer.observe_rows(rows, when)

    def _glance(self, x: Any) -> Glance:
        features = self._features(x)
        return Glance(None, 0.0, 1.0, 0.0, 0) if features is None else self.model._glance(features)

    def _has_passed(self, t: Any) -> bool:
        ring = self._observer.ring
        return ring.n_readings > 0 and ring.last_time() >= as_number(t)[1]

    def _reader(self) -> Reader:
        if self.window == 1:
            return self.model._reader()
        ring = self._observer.ring
        return Reader(ring.columns, {}, (), lambda _: True, ring.check_channels, np.nan)

    def _nominal_names(self) -> list[Hashable]:
        return self.model._nominal_names()

    def _with_nominal(self, names: list[str]) -> Self:
        if self.window > 1:
            raise TypeError(f"the channel {names[0]!r} is text; a signal must be numbers")
        return self.clone({"model": self.model._with_nominal(names)}, include_attributes=True)

    def _label_latest(self, window: Window | None, y: Any, first: int) -> None:
        """The readings from the count `first` on had the label `y`, and the last of them gave `window`."""
        label, start, stop = self._run
        continues, count = stop == first and label in {y}, self._observer.ring.n_readings
        self._run = (y, start if continues else first, count)
        if window is not None and count - self._run[1] >= self.window:
            self._observer.learn([self._observer.waiting[-1]], y)

    @exclusive
    def _test_then_train(self, rows: Rows, targets: Targets) -> Answers:
        """Only a row that completes a window gets an answer."""
        answers = Answers(np.full(rows.n, NOBODY), np.zeros(rows.n))
        changes, done = np.r_[np.flatnonzero(np.diff(targets.codes)) + 1, rows.n], 0
        while done < rows.n:
            ring, code = self._observer.ring, targets.codes[done]
            due = ring.countdown if ring.n_unbroken else self.window
            stop, first = min(done + due, changes[changes.searchsorted(done, "right")]), ring.n_readings
            windows = self._observer.observe_rows(rows.reordered(np.arange(done, stop)), NO_TIMES)
            if windows and windows[0].prediction is not None:
                answers.predictions[stop - 1] = self.labels.index(windows[0].prediction)
                answers.confidences[stop - 1] = windows[0].probability
            if code != NOBODY:
                self._label_latest(windows[0] if windows else None, targets.labels[code], first)
            done = stop
        return answers

    @exclusive
    def _to_part(self) -> Part:
        observer = self._observer
        queue = waiting.to_part(
            list(observer.waiting), None if observer.passing else len(observer.ring.names)
        )
        parts = {"model": self.model._to_part(), "ring": observer.ring.to_part(), "waiting": queue}
        return Part(
            self._kind, {name: getattr(self, name) for name in _SETTINGS}, {"run": self._run}, {}, parts
        )

    def _resume(self, part: Part, *, trusted: bool = False) -> None:
        SignalClassifier.__init__(self, revive(part.parts["model"], trusted=trusted), **part.settings)
        self._resume_signal(part)

    def _resume_signal(self, part: Part) -> None:
        ring = self._observer.ring.resumed(part.parts["ring"])
        queue = waiting.from_part(
            part.parts["waiting"], len(ring.names) if self.window > 1 else None, self.max_waiting
        )
        label, start, stop = part.values["run"]
        self._observer, self._run = Observer(self.model, ring, queue, self.max_pause), (label, start, stop)

    def _own_attributes(self) -> set[str]:
        is_ours = "_kind" in vars(type(self.model))  # a user's subclass is pickled as the user's
        return {"_lock", "_observer", "_run", *_SETTINGS, *["model"] * is_ours}

    def _summary(self) -> Summary:
        summary = self.model._summary()
        features = summary.features if self.window == 1 else self._observer.ring.channels
        return summary._replace(features=features, waiting=len(self._observer.waiting))

    def _check(self, x: Any) -> dict[Hashable, Any]:
        return self._observer.check(x)

    def _answers_between(self, start: Any, end: Any) -> list[Any]:
        """What was predicted for the windows that `label_between` would learn."""
        return [window.prediction for window in self._observer.between(start, end)]
