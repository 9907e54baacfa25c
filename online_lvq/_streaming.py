"""The part of a classifier that takes one sample at a time."""

import contextlib
from collections.abc import Hashable, Iterator
from typing import Any

from river import base
from river.optim.base import Scheduler

from online_lvq._custom import answering_callbacks, is_customised
from online_lvq._guard import Guard
from online_lvq._kernels.entries import ASSESS, UNREAD, entries
from online_lvq._kernels.model import FARTHEST, NOBODY
from online_lvq._schema import as_readings, as_weight, check_label
from online_lvq._settings import CHECKS, Settings, at_least_zero, checked, configure
from online_lvq._state import Snapshot, State

_MUTABLE = {"lr", "relevance_lr", "beta", "margin", "C", "class_weight"}


class StreamingClassifier(base.MiniBatchClassifier):
    lr: float | Scheduler
    class_weight: dict[Any, float] | None

    def _start(self, settings: Settings, snapshot: Snapshot | None = None) -> None:
        state = State(checked(settings), snapshot)
        self._guard = Guard(state)
        # The hot path reads these straight from the instance.
        self._state, self._address, self._labels = state, state.address, state.class_labels
        self._mirror_settings()

    def _mirror_settings(self) -> None:
        state = self._state
        for name, value in state.settings.items():
            object.__setattr__(self, name, value)
        plain = not (is_customised(state) or isinstance(self.lr, Scheduler) or self.class_weight is not None)
        self._plain_classes = state.class_indices if plain else {}

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in CHECKS or not hasattr(self, "_state") or name not in self._state.settings:
            object.__setattr__(self, name, value)
            return
        if name not in _MUTABLE:
            raise AttributeError(f"{name} is fixed once a model is built; use clone({{{name!r}: ...}})")
        with self._guard:
            self._state.settings[name] = CHECKS[name](name, value)
            configure(self._state, self._state.settings)
            self._mirror_settings()

    @property
    def _mutable_attributes(self) -> set[str]:
        return _MUTABLE & self._state.settings.keys()

    @property
    def _multiclass(self) -> bool:
        return True

    def mutate(self, new_attrs: dict[str, Any]) -> None:
        """Change `lr`, `relevance_lr`, `class_weight`, `beta`, `margin` or `C`, and keep what was learned."""
        base.Base.mutate(self.clone(), new_attrs)  # a bad value fails here, before any good one is applied
        with self._guard:
            super().mutate(new_attrs)

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn from the features `x` and the label `y`, with the weight `w`."""
        try:
            label = self._plain_classes[y]
        except (KeyError, TypeError):
            pass
        else:
            if w == 1.0 and entries.learn_one(self._address, x, label, 1.0, False):
                return
        with self._guard:
            self._learn_carefully(x, y, w)

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        """The likeliest label, or None before any class is known."""
        label = entries.predict_one(self._address, x, False)
        if label >= 0:
            return self._labels[label]
        with self._guard:
            label = self._answer(x)
            return None if label == NOBODY else self._labels[label]

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """The probability of every known class."""
        with self._guard:
            self._answer(x)
            return dict(zip(self._labels, self._state.probabilities.tolist(), strict=False))

    def loss_one(self, x: dict[Any, Any], y: Any) -> float:
        """The cost of a sample, without learning from it.

        It is NaN while the class `y` has no prototype, and for GLVQ also while no other class has one.
        """
        check_label(y)
        with self._guard, answering_callbacks(self._state):
            self._answer(x)
            return float(entries.examine(self._address, ASSESS, self._state.class_indices.get(y, NOBODY)))

    def _answer(self, x: Any) -> int:
        """Make `x` the sample at hand, and return the index of its likeliest class."""
        label: int = entries.predict_one(self._address, x, True)
        if label == UNREAD:
            label = entries.predict_one(self._address, as_readings(x, self._state.columns), True)
        return label

    def _learn_carefully(self, x: Any, y: Any, w: Any) -> None:
        check_label(y)
        weight = min(as_weight(w) * self._weight_of(y), FARTHEST)
        state = self._state
        if weight == 0.0:
            as_readings(x)
            return
        if isinstance(self.lr, Scheduler):
            state.lr = self._scheduled_rate(self.lr, state.clock)
        label = state.class_indices.get(y)
        direct = label is not None and not is_customised(state)
        if direct and entries.learn_one(state.address, x, label, weight, True):
            return
        readings = as_readings(x)
        with self._all_or_nothing():
            state.extend(readings, [y])
            entries.learn_one(state.address, readings, state.class_indices[y], weight, True)

    def _weight_of(self, label: Hashable) -> float:
        return 1.0 if self.class_weight is None else self.class_weight.get(label, 1.0)

    @staticmethod
    def _scheduled_rate(scheduler: Scheduler, tick: int) -> float:
        return at_least_zero("the scheduler's rate", scheduler.get(tick))

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Only a user's own function can fail in the middle of learning. If it does, undo the call."""
        state = self._state
        if not is_customised(state):
            yield
            return
        before = state.snapshot()
        try:
            with answering_callbacks(state):
                yield
        except BaseException:
            state.restore(before)
            raise
