"""Taking in readings, and answering and labelling the windows that they complete."""

import math
from collections import deque
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._inputs.dicts import LOCKED
from online_lvq._inputs.frames import Rows
from online_lvq._inputs.readings import as_reading, items_of
from online_lvq._kernels.model import NOBODY
from online_lvq._model import repairs
from online_lvq._signals import times
from online_lvq._signals.ring import COMPLETE, UNREAD, Ring, observe_one
from online_lvq._signals.times import Times
from online_lvq._signals.waiting import Waiting, Window, as_matrix


class Observer:
    """The caller holds the lock. With a window of 1 the ring has no channel, and only keeps the time."""

    def __init__(self, model: Any, ring: Ring, waiting: deque[Waiting], max_pause: float | None) -> None:
        self.model, self.ring, self.waiting = model, ring, waiting
        self.max_pause = max_pause
        self.passing = ring.window == 1
        self._use_times(ring.time_kind)

    def check(self, x: Any) -> dict[Hashable, Any]:
        if self.passing:
            return self.model._check(x)
        readings = {name: as_reading(name, value) for name, value in items_of(x)}
        self.ring.check_channels(readings)
        return readings

    def observe_one(self, x: Any, t: Any) -> Window | None:
        kind, number = (times.NUMBER, None) if t is None else times.as_number(t)
        ring, outcome = self.ring, UNREAD
        if kind == ring.time_kind and ring.n_unbroken and not self.passing:
            outcome = observe_one.call(ring.address, x, number, LOCKED)
        if outcome == UNREAD:
            x = self.check(x)
            self._admit(() if self.passing else x, kind, ring.n_readings if number is None else number)
            outcome = observe_one.call(self.ring.address, {} if self.passing else x, number, LOCKED)
        if outcome != COMPLETE:
            return None
        return self._pass_on(x) if self.passing else self._answer_windows()[0]

    def observe_rows(self, rows: Rows, when: Times) -> list[Window]:
        if (row := times.first_step_back(when)) is not None:
            raise ValueError(f"time goes backwards at row {row}; nothing was observed")
        if rows.nominal and not self.passing:
            raise TypeError(f"the channel {next(iter(rows.nominal))!r} is text; a signal must be numbers")
        if not rows.n:
            return []
        first = when.at(0) if len(when.wholes) else self.ring.n_readings
        self._admit(() if self.passing else rows.names, when.kind, first)
        if self.passing:
            return list(self._pass_rows(rows, when))
        place = {name: j for j, name in enumerate(rows.names)}
        columns = np.array([place.get(name, NOBODY) for name in self.ring.channels], np.int64)
        values, done, windows = rows.take(slice(None)), 0, []
        while done < rows.n:
            rest = Times(when.kind, when.wholes[done:], when.fractions[done:])
            done += self.ring.observe_rows(values[done:], columns, rest)
            windows += self._answer_windows()
        return windows

    def features_ending_with(self, x: Any) -> dict[Any, Any] | None:
        """Of the window that `x` would end, or None if too few readings precede it. Nothing changes."""
        if self.passing:
            return x
        ring = self.ring.copy()
        known = {name: as_reading(name, value) for name, value in items_of(x) if name in ring.columns}
        if ring.n_unbroken + 1 < ring.window:
            return None
        ring.countdown, ring.max_pause = 1, math.inf
        observe_one.call(ring.address, known, ring.last_time(), LOCKED)
        return dict(zip(ring.names, ring.finish_windows()[0][0].tolist(), strict=True))

    def between(self, start: Any, end: Any) -> list[Waiting]:
        (kind, first), (other_kind, last) = times.as_number(start), times.as_number(end)
        times.check_kind(kind, other_kind)
        times.check_kind(self.ring.time_kind, kind)
        if last < first:
            raise ValueError(f"the interval ends at {end}, before it starts at {start}")
        return [window for window in self.waiting if first <= window.start and window.end <= last]

    def learn(self, windows: list[Waiting], y: Any) -> None:
        """They stop waiting first, so that an interrupt cannot have one learned twice."""
        chosen, before, learned = set(map(id, windows)), self.waiting, self.model._summary().samples
        self.waiting = deque((window for window in before if id(window) not in chosen), before.maxlen)
        try:
            if self.passing:
                self.model._learn_interval(self.model._rows([window.values for window in windows]), y)
            else:
                self.model._learn_interval(
                    Rows.of(self.ring.names, as_matrix(windows, len(self.ring.names))), y
                )
        finally:
            if self.model._summary().samples == learned:
                self.waiting = before

    def drop_channel(self, name: Hashable) -> None:
        if self.passing:
            self.model.drop_feature(name)
            queue = [
                w._replace(values={n: v for n, v in w.values.items() if n != name}) for w in self.waiting
            ]
            self.waiting = deque(queue, self.waiting.maxlen)
            return
        old = self.ring
        ring = old.without_channel(name)
        stays = set(ring.names)
        known = self.model._summary().features
        self.model._repair(repairs.drop_features, [n for n in old.names if n not in stays and n in known])
        columns = [old.names.index(n) if n in old.names else NOBODY for n in ring.names]
        rows = as_matrix(self.waiting, len(old.names) + 1)[:, columns]
        queue = [w._replace(values=row.tobytes()) for w, row in zip(self.waiting, rows, strict=True)]
        self.ring, self.waiting = ring, deque(queue, self.waiting.maxlen)
        self._use_times(ring.time_kind)

    def _admit(self, names: Any, kind: int, first: float) -> None:
        """Check the time, and add any new channel."""
        ring = self.ring
        times.check_kind(ring.time_kind, kind)
        if ring.n_unbroken and first < ring.last_time():
            earlier, later = (times.as_time(kind, number) for number in (first, ring.last_time()))
            raise ValueError(f"time goes backwards, from {later} to {earlier}; after a reset, call restart()")
        self.ring = ring.with_channels(names)
        self._use_times(kind)
        while self.waiting and self.waiting[-1].end > first:  # the clock was reset, so their times mislead
            self.waiting.pop()

    def _use_times(self, kind: int) -> None:
        self.ring.time_kind = kind
        if self.max_pause is not None:
            self.ring.max_pause = self.max_pause * (1e6 if kind > times.NUMBER else 1.0)

    def _answer_windows(self) -> list[Window]:
        if not self.ring.n_described:
            return []
        (features, ends), names = self.ring.finish_windows(), self.ring.names
        answers = zip(
            ends, map(np.ndarray.tobytes, features), *self.model._answer_array(names, features), strict=True
        )
        windows = [
            Window(start, end, label, chance, names, row) for (start, end), row, label, chance in answers
        ]
        return self._enqueue(windows)

    def _pass_on(self, x: dict[Hashable, Any]) -> Window:
        chances, time = self.model.predict_proba_one(x), self.ring.last_time()
        label = max(chances, key=chances.__getitem__, default=None)
        return self._enqueue([Window(time, time, label, chances.get(label, 0.0), (), x)])[0]

    def _pass_rows(self, rows: Rows, when: Times) -> Iterator[Window]:
        for i in range(rows.n):
            t = when.at(i) if len(when.wholes) else None
            if observe_one.call(self.ring.address, {}, t, LOCKED) == COMPLETE:
                yield self._pass_on(row_as_dict(rows, i))

    def _enqueue(self, windows: list[Window]) -> list[Window]:
        self.waiting.extend([Waiting(w.start, w.end, w._values, w.prediction) for w in windows])
        if (kind := self.ring.time_kind) != times.NUMBER:
            for window in windows:
                window.start, window.end = times.as_time(kind, window.start), times.as_time(kind, window.end)
        return windows


def row_as_dict(rows: Rows, i: int) -> dict[Hashable, Any]:
    values: NDArray[Any] = rows.take(slice(i, i + 1))[0]
    named = {name: [*column.values, math.nan][column.places[i]] for name, column in rows.nominal.items()}
    return dict(zip(rows.names, values.tolist(), strict=True)) | named
