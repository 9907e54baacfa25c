"""The engine of `SignalClassifier`: it takes in readings, and answers and labels their windows."""

import copy
from collections import deque
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from online_lvq._inputs import times
from online_lvq._inputs.dicts import LOCKED
from online_lvq._inputs.frames import Rows, Targets, read_signal
from online_lvq._inputs.readings import as_reading, check_label, items_of
from online_lvq._inputs.schema import Reader, numeric_reader
from online_lvq._inputs.times import NO_TIMES, Times
from online_lvq._kernels.model import NOBODY
from online_lvq._model import repairs, samples
from online_lvq._model.engine import Answers, Engine, Summary
from online_lvq._model.guard import Savepoint, atomically, exclusive, new_lock, settled
from online_lvq._model.prototype_engine import PrototypeEngine
from online_lvq._signals import clock, waiting
from online_lvq._signals.ring import UNREAD, Ring, observe_one
from online_lvq._signals.waiting import Waiting, Window, as_matrix
from online_lvq._storage.part import Part

KIND = "SignalClassifier"
_HOPS_IN_A_WINDOW = 4
NO_RUN = (None, 0, 0)


class SignalEngine(Engine):
    """With a window of 1 the ring has no channel, and only keeps the time."""

    def __init__(self, model: PrototypeEngine, settings: dict[str, Any], part: Part | None = None) -> None:
        """It takes up the signal where the stored `part` left it."""
        self.model, self.settings, self.lock = model, settings, new_lock()
        window, self.passing = settings["window"], settings["window"] == 1
        hop = settings["hop"] or max(window // _HOPS_IN_A_WINDOW, 1)
        self.state = Ring(window, hop, settings["sampling_rate"])
        self.waiting: deque[Waiting] = deque(maxlen=settings["max_waiting"])
        self.run: tuple[Any, int, int] = NO_RUN  # of labelled readings: the label, from and to
        self.savepoints: tuple[Savepoint, ...] = ()
        self._reading: dict[Hashable, Any] = {}  # the latest, if it is passing through
        if part is not None:
            self.state = self.state.resumed(part.parts["ring"])
            self.waiting.extend(waiting.from_part(part.parts["waiting"], self._width()))
            label, start, stop = part.values["run"]
            self.run = label, start, stop
        self._use_times(self.state.time_kind)

    # For `atomically`: the model undoes its own part of a change, and the ring and the queue follow it.
    def progress(self) -> Any:
        model = settled(self.model.state)
        return model.clock, model.n_features

    def copy(self, *, tables: bool = True) -> Self:
        return copy.copy(self)

    def become(self, other: Self) -> None:
        self.state, self.waiting = other.state, other.waiting

    @exclusive
    def to_part(self) -> Part:
        signal = settled(self)
        windows = deque(signal.waiting, signal.waiting.maxlen)
        windows += waiting.to_wait(signal._completed())
        queue = waiting.to_part(windows, signal._width())
        parts = {"model": self.model.to_part(), "ring": signal.state.to_part(), "waiting": queue}
        return Part(KIND, self.settings.copy(), {"run": signal.run}, {}, parts)

    def template(self) -> Part:
        """Without this signal's readings, clock and waiting windows."""
        fresh = SignalEngine(self.model, self.settings)
        fresh.state = self.state.emptied()
        return fresh.to_part()

    def summary(self) -> Summary:
        summary = self.model.summary()
        features = summary.features if self.passing else self.state.channels
        return summary._replace(features=features)

    def reader(self) -> Reader:
        if self.passing:
            return self.model.reader()
        return numeric_reader(self.state.columns, self.state.check_channels)

    def nominal_names(self) -> list[Hashable]:
        return self.model.nominal_names()

    def check(self, x: Any) -> dict[Hashable, Any]:
        if self.passing:
            return self.model.check(x)
        readings = {name: as_reading(name, value) for name, value in items_of(x)}
        self.state.check_channels(readings)
        return readings

    def rename_class(self, old: Any, new: Any) -> None:
        self.model.rename_class(old, new)
        renamed = [w._replace(prediction=new) if w.prediction in {old} else w for w in self.waiting]
        self.run, self.waiting = NO_RUN, deque(renamed, self.waiting.maxlen)

    def with_model(self, model: PrototypeEngine) -> "SignalEngine":
        return SignalEngine(model, self.settings, self.to_part())

    @exclusive
    def features_ending_with(self, x: Any) -> dict[Any, Any] | None:
        """Of the window that `x` would end, or None if too few readings precede it. Nothing changes."""
        return x if self.passing else self.state.features_ending_with(x)

    def block(self, X: Any, t: Any) -> tuple[Rows, Times]:
        rows = read_signal(X, self.reader())
        return rows, NO_TIMES if t is None else times.read_times(t, rows.n)

    def check_block(self, rows: Rows) -> None:
        if rows.nominal and not self.passing:
            raise TypeError(f"the channel {next(iter(rows.nominal))!r} is text; a signal must be numbers")
        self.state.check_channels(() if self.passing else rows.names)

    @exclusive
    def observe_one(self, x: Any, t: Any = None) -> Window | None:
        kind, number = (times.NUMBER, None) if t is None else times.as_number(t)
        ring = self.state
        usual = kind == ring.time_kind and ring.n_unbroken and not (self.passing or ring.n_described)
        if not usual or observe_one.call(ring.address, x, number, LOCKED) == UNREAD:
            x = self.check(x)
            self._admit(() if self.passing else x, kind, ring.n_readings if number is None else number)
            self._reading = x
            observe_one.call(self.state.address, {} if self.passing else x, number, LOCKED)
        return next(iter(self._enqueue()), None)

    @exclusive
    def observe_block(self, rows: Rows, when: Times) -> list[Window]:
        if (row := times.first_step_back(when)) is not None:
            raise ValueError(f"time goes backwards at row {row}; nothing was observed")
        self.check_block(rows)
        if not rows.n:
            return []
        first = when.at(0) if len(when.wholes) else self.state.n_readings
        self._admit(() if self.passing else rows.names, when.kind, first)
        ring = self.state
        done = 0
        windows = []
        if self.passing:
            for i in range(rows.n):
                self._reading = rows.as_dict(i)
                observe_one.call(ring.address, {}, when.at(i) if len(when.wholes) else None, LOCKED)
                windows += self._enqueue()
            return windows
        place = {name: j for j, name in enumerate(rows.names)}
        values = rows.take(slice(None))
        columns = np.array([place.get(name, NOBODY) for name in ring.channels], np.int64)
        while done < rows.n:
            rest = Times(when.kind, when.wholes[done:], when.fractions[done:])
            done += ring.observe_rows(values[done:], columns, rest)
            windows += self._enqueue()
        return windows

    @exclusive
    def restart(self, time_kind: int | None = None) -> None:
        """The times that follow may be of another kind."""
        self.state.n_unbroken = 0
        self._use_times(time_kind or self.state.time_kind)

    @property
    def feature_names(self) -> list[str]:
        return self.state.names

    @property
    def hop(self) -> int:
        return self.state.hop

    @property
    def time_kind(self) -> int:
        return self.state.time_kind

    @property
    def longest_pause(self) -> float:
        """From the end of one window to the start of the next, in an unbroken signal."""
        return self.state.max_pause * max(self.state.hop - self.state.window + 1, 1)

    def interval(self, start: Any, end: Any) -> tuple[float, float]:
        return times.interval(start, end, self.state.time_kind)

    @property
    def last_time(self) -> float | None:
        return self.state.last_time() if self.state.n_readings else None

    @property
    def is_broken(self) -> bool:
        """Whether the next reading starts the signal afresh."""
        return not self.state.n_unbroken

    def mend_clock(self, rows: Rows, t: Any, now: float, *, broken: bool = False) -> clock.Mended:
        return clock.mend(self.state, t, rows.n, now, broken=broken)

    @exclusive
    def between(self, start: Any, end: Any) -> list[Waiting]:
        first, last = self.interval(start, end)
        self._enqueue()
        return [window for window in self.waiting if first <= window.start and window.end <= last]

    @exclusive
    def label_between(self, start: Any, end: Any, y: Any) -> int:
        check_label(y)
        if windows := self.between(start, end):
            self._learn(windows, y)
        return len(windows)

    @exclusive
    def learn_one(self, x: Any, y: Any, t: Any = None) -> None:
        check_label(y)
        self.model.check_label(y)
        if self.observe_labelled(x, y, t)[1]:
            self._learn([self.waiting[-1]], y)

    def observe_labelled(self, x: Any, y: Any, t: Any = None) -> tuple[Window | None, bool]:
        """Any window that the reading completes, and whether all of its readings had this label."""
        first, window = self.state.n_readings, self.observe_one(x, t)
        return window, self._extend_run(y, first) and window is not None

    @exclusive
    def test_then_train(self, rows: Rows, targets: Targets) -> Answers:
        """Only a row that completes a window gets an answer."""
        answers = Answers(np.full(rows.n, NOBODY), np.zeros(rows.n))
        changes = np.r_[np.flatnonzero(np.diff(targets.codes)) + 1, rows.n]
        done = 0
        while done < rows.n:
            ring, code = self.state, targets.codes[done]
            due = ring.countdown if ring.n_unbroken else ring.window
            stop = min(done + due, changes[changes.searchsorted(done, "right")])
            first = ring.n_readings
            windows = self.observe_block(rows.reordered(np.arange(done, stop)), NO_TIMES)
            if windows and windows[0].prediction is not None:
                answers.predictions[stop - 1] = self.model.state.class_indices[windows[0].prediction]
                answers.confidences[stop - 1] = windows[0].probability
            if code != NOBODY and self._extend_run(targets.labels[code], first) and windows:
                self._learn([self.waiting[-1]], targets.labels[code])
            done = stop
        return answers

    @exclusive
    def drop_channel(self, name: Hashable) -> None:
        self._enqueue()
        old = ring = self.state
        if self.passing:
            dropped = [name]
            kept = [{n: v for n, v in window.values.items() if n != name} for window in self.waiting]
        else:
            ring = old.without_channel(name)
            dropped = [n for n in old.names if n not in ring.names and n in self.model.state.columns]
            columns = [old.names.index(n) if n in old.names else NOBODY for n in ring.names]
            kept = [row.tobytes() for row in as_matrix(self.waiting, len(old.names) + 1)[:, columns]]
        windows = [window._replace(values=values) for window, values in zip(self.waiting, kept, strict=True)]

        def drop() -> None:
            self.state, self.waiting = ring, deque(windows, self.waiting.maxlen)
            self._use_times(ring.time_kind)
            self.model.repair(repairs.drop_features, dropped)

        self._with_model(drop)

    def _with_model(self, work: Any) -> None:
        """Change the ring or the queue and then the model, all or none."""
        self.model.run(lambda _: atomically(self, work))

    def _learn(self, windows: list[Waiting], y: Any) -> None:
        chosen, names = set(map(id, windows)), self.state.names
        if self.passing:
            rows = self.model.rows([window.values for window in windows])
        else:
            rows = Rows.of(names, as_matrix(windows, len(names)))

        def learn() -> None:
            self.waiting = deque((w for w in self.waiting if id(w) not in chosen), self.waiting.maxlen)
            self.model.learn_interval(rows, y)

        self._with_model(learn)

    def _extend_run(self, y: Any, first: int) -> bool:
        """The readings from the count `first` on had the label `y`. Says whether the run fills a window."""
        label, start, stop = self.run
        continues, count = stop == first and label in {y}, self.state.n_readings
        self.run = (y, start if continues else first, count)
        return count - self.run[1] >= self.state.window

    def _width(self) -> int | None:
        return None if self.passing else len(self.state.names)

    def _admit(self, names: Any, kind: int, first: float) -> None:
        """Check the time, and add any new channel."""
        ring = self.state
        times.check_kind(ring.time_kind, kind)
        if ring.n_unbroken and first < ring.last_time():
            earlier, later = (times.as_time(kind, number) for number in (first, ring.last_time()))
            raise ValueError(f"time goes backwards, from {later} to {earlier}; after a reset, call restart()")
        self._enqueue()
        self.state = ring.with_channels(names)
        self._use_times(kind)
        while self.waiting and self.waiting[-1].end > first:  # the clock was reset, so their times mislead
            self.waiting.pop()

    def _use_times(self, kind: int) -> None:
        self.state.time_kind = kind
        if (pause := self.settings["max_pause"]) is not None:
            self.state.max_pause = pause * (1e6 if kind > times.NUMBER else 1.0)

    def _completed(self) -> list[Window]:
        """The windows that the ring has described, and that do not wait yet. Their times are numbers."""
        ring = self.state
        if not ring.n_described:
            return []
        lone = self.model.state.n_taught_classes < 2
        classes = self.model.state.class_labels
        if self.passing:
            shares = self.model.run(samples.predict_probabilities, self._reading)
            time = ring.last_time()
            label = max(shares, key=shares.__getitem__, default=None)
            told = (lone, list(shares), list(shares.values()))
            return [Window(time, time, label, shares.get(label, 0.0), (), self._reading, *told)]
        (features, ends), names = ring.finish_windows(), ring.names
        rows = zip(
            ends, map(np.ndarray.tobytes, features), *self.model.answer_array(names, features), strict=True
        )
        return [
            Window(start, end, label, max(chances) if chances else 0.0, names, row, lone, classes, chances)
            for (start, end), row, label, chances in rows
        ]

    def _enqueue(self) -> list[Window]:
        windows, ring = self._completed(), self.state
        if windows:
            # Nothing is called between these two, so no interrupt can lose a window or repeat it.
            self.waiting += waiting.to_wait(windows)
            ring.cells[int][ring.places["n_described"]] = 0
            if (kind := ring.time_kind) != times.NUMBER:
                for w in windows:
                    w.start, w.end = times.as_time(kind, w.start), times.as_time(kind, w.end)
        return windows
