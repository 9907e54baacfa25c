"""A file as the loop's source. Its rows arrive at their own times, and nothing waits for the real clock."""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from online_lvq._ingest.batch import BREAK, Batch, present
from online_lvq._ingest.fields import Fields
from online_lvq._kernels.model import NOBODY
from online_lvq._service.lessons import Lesson, Runs, Timetable
from online_lvq._service.loop import Loop
from online_lvq._service.recording import WHEN, Recording
from online_lvq.fleet import Fleet
from online_lvq.fleet._host import Outcome, Reading, Stretch

MOST_KEYS = 10_000  # in one file
LONE_KEY = "machine"


def _ignore(*_: Any) -> None:
    """Nobody listens."""


def check_key_count(n_keys: int) -> None:
    if n_keys > MOST_KEYS:
        raise ValueError(f"--key has more than {MOST_KEYS:,} values; is it a measurement or a row's id?")


class Replay:
    """A row comes as a device's message, whose `fields` are judged, or else in the service's form."""

    def __init__(
        self, fleet: Fleet, recording: Recording, fields: Fields | None = None, *, is_long: bool = False
    ) -> None:
        """In a file that `is_long`, each channel comes by itself."""
        self._fleet, self._recording, self._fields, self._is_long = fleet, recording, fields, is_long
        self._now, self._keys = time.time(), set[str]()
        self._loop = Loop(fleet, fields or Fields([], [], []), len(fleet) + MOST_KEYS, self, self._note)
        self.host = self._loop.host
        self.timetable = Timetable(is_one_clock=recording.is_dated)
        self.host.listen_since(0.0)  # a gap may be the export's, so no machine is called silent
        self.lone_key, self.place = LONE_KEY, 0  # the latter: of the row in hand, in its batch
        self.on_outcome: Callable[[Outcome], None] = _ignore
        self.on_answer: Callable[[str, int, Any], None] = _ignore  # a key, the true code, the prediction
        self.on_lesson: Callable[[Lesson, int], None] = _ignore  # with the samples that it taught
        self._labels: dict[Any, int] = {}
        self._delay: int | None = None
        self._runs: dict[str, Runs] = {}

    def time(self) -> float:
        return self._now

    monotonic = time

    def teach_own_labels(self, labels: dict[Any, int], delay: int) -> None:
        """Each follows its row, or its run of a signal, by so many of its key's rows."""
        self._labels, self._delay = labels, delay

    def play(self, batch: Batch) -> None:
        """One that the recording has timed."""
        column = batch.columns.get(self._recording.key)
        when = batch.timing[WHEN].tolist()
        keys = [self.lone_key] * batch.n if column is None else column.tolist()
        self._keys.update(keys)
        check_key_count(len(self._keys))
        batch = batch._replace(columns={n: c for n, c in batch.columns.items() if c is not column})
        if self.host.traits(keys[0]).window is not None:
            for key, rows in _by_key(keys, batch):
                self._play_signal(key, rows)
        else:
            self._play_rows(keys, when, batch)
        self._fleet.commit()

    def finish(self) -> None:
        """Whatever still waits is answered, and then taught."""
        self._catch_up(everything=True)
        for runs in self._runs.values():
            runs.finish()
        for lesson in self.timetable.rest():
            self._teach(lesson)

    def has_readings(self, lesson: Lesson) -> bool:
        key, (start, end), *_ = lesson
        return key in self._fleet and bool(self._fleet.history(key, start=start, end=end, thin_to=1))

    def _play_rows(self, keys: list[str], times: list[float], batch: Batch) -> None:
        breaks = batch.timing[BREAK].tolist() if BREAK in batch.timing else [False] * batch.n
        readings = (
            batch.dicts() if self._fields is None else _in_words(batch).dicts(with_gaps=not self._is_long)
        )
        recording, devices = self._recording, self._loop.devices
        for self.place, (key, when, x, code) in enumerate(
            zip(keys, times, readings, batch.codes.tolist(), strict=True)
        ):
            self._now = recording.now(when)
            self._catch_up(everything=breaks[self.place])
            self._teach_before(key, when)
            if breaks[self.place] and self.host.has_history:
                devices.break_off(key)
            if self._fields is None:
                self._play_labelled(key, int(when), x, code)
            elif (found := devices.split(key, x)) is not None:
                devices.take(found._replace(t=recording.t(when)), is_part=self._is_long)

    def _play_labelled(self, key: str, count: int, x: dict[Any, Any], code: int) -> None:
        id = None if code == NOBODY or self._delay is None else count
        (reply,) = self._answer(Reading(key, x, self._now, id)).replies
        self.on_answer(key, code, reply.answer.prediction)
        if id is not None:
            self.timetable.add(count + (self._delay or 0), Lesson(key, id, list(self._labels)[code], code))
            self._teach_before(key, count + 1)

    def _play_signal(self, key: str, rows: Batch) -> None:
        """Only a window that lies within a run of one label has a true answer."""
        if key not in self._runs:
            self._runs[key] = Runs(functools.partial(self._teach_run, key), self._delay or 0)
        runs, self._now = self._runs[key], self._recording.now(0)
        for part in runs.parts(rows):
            block = Reading(
                key, [*part.dicts(with_gaps=True)], self._now, form="block", restart=part.follows_break
            )
            for reply in self._answer(block).replies:
                if reply.start >= runs.start:
                    self.on_answer(key, runs.code, reply.answer.prediction)

    def _answer(self, reading: Reading) -> Outcome:
        with self._loop.keys.admitted(reading.key) as traits:
            return self._loop.readings.answer(reading, traits)

    def _catch_up(self, *, everything: bool) -> None:
        for _, work in self._loop.due(everything=everything, is_quiet=not everything):
            work()

    def _teach_before(self, key: str, when: float) -> None:
        while (lesson := self.timetable.next_before(key, when)) is not None:
            self._teach(lesson)

    def _teach_run(self, key: str, first: int, last: int, code: int) -> None:
        if self._delay is not None:
            self._teach(Lesson(key, Stretch(first, last), list(self._labels)[code], code))

    def _teach(self, lesson: Lesson) -> None:
        outcome = self._loop.labels.give(lesson.key, lesson.where, lesson.y)
        self.on_lesson(lesson, outcome.receipts[-1].n_changed)

    def _note(self, outcome: Outcome) -> None:
        self.on_outcome(outcome)


def _in_words(batch: Batch) -> Batch:
    """A device's categories are text, even where a file's are codes."""
    texts = {
        n: np.where(present(c), c.astype(str), np.array(None))
        for n, c in batch.columns.items()
        if c.dtype == object
    }
    return batch._replace(columns=batch.columns | texts)


def _by_key(keys: list[str], batch: Batch) -> Iterator[tuple[str, Batch]]:
    cuts = [i for i in range(1, batch.n) if keys[i] != keys[i - 1]]
    for start, stop in zip([0, *cuts], [*cuts, batch.n], strict=True):
        yield keys[start], batch.take(slice(start, stop))
