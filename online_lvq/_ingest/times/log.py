"""A table as a log: its rows in order of time, with their breaks marked."""

import itertools
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import numpy as np

from online_lvq._ingest.batch import BREAK, ROW, TIME, Batch, by_device, steps_of
from online_lvq._ingest.tables.columns import Columns
from online_lvq._ingest.times import order, pace


class Log:
    """One that has a clock is read to its end at once. Gaps matter only to `windows` and `events`.

    `as_they_came` mixes all machines' dated rows by their times.
    """

    def __init__(
        self, columns: Columns, *, windows: bool, events: bool = False, as_they_came: bool = False
    ) -> None:
        self._columns, self._key, self._notice = columns, columns.key, columns.notice
        self.sampling_rate, self.step, table = None, None, columns.table
        first, batches = _peeked(columns.batches(timed=True, stamped=events))
        self.clock = clock = columns.clock
        if clock is not None:
            # A folder's files may have been parted by anything.
            is_mixed = table.is_long or (
                clock.has_dates and (as_they_came or (table.is_folder and not self._key))
            )
            first, batches = _peeked(self._sorted(first, batches, is_mixed))
            batches = _renumbered(batches) if table.is_long else batches
            steps = self._steps(first)
            self.sampling_rate = pace.sampling_rate(steps, clock.unit)
            self.step = float(np.median(steps[steps > 0])) if (steps > 0).any() else None
            if windows and self.sampling_rate:
                self._notice(f"by {clock}, the sampling rate is {self.sampling_rate:g} Hz")
            has_gaps = windows or (events and not table.is_long)
            batches = self._with_breaks(
                batches, pace.longest_pause(steps, clock.unit) if has_gaps else np.inf
            )
        self._batches, self._windows = batches, windows

    def as_written(self) -> Iterator[Batch]:
        """For a loop that waits for slow channels by itself."""
        yield from self._batches
        if self.clock and self.clock.doubt:
            self._notice(self.clock.doubt)

    def __iter__(self) -> Iterator[Batch]:
        is_uneven = self._windows or self._columns.table.is_long
        return pace.with_slow_channels_held(self.as_written(), self._key, windows=is_uneven)

    def _steps(self, batch: Batch) -> Any:
        return steps_of(batch.timing[TIME], batch.columns.get(self._key))

    def _sorted(self, first: Batch, batches: Iterator[Batch], is_mixed: bool) -> Iterator[Batch]:
        clock: Any = self.clock
        direction = order.direction_of(first, self._key)
        if direction != order.FORWARDS and not self._columns.table.is_long:
            how = "run backwards, newest first" if direction else "are in no order"
            self._notice(f"by {clock} the rows {how}, so they are taken oldest first")
        return order.in_order(batches, order.SHUFFLED if is_mixed else direction, self._key, clock)

    def _with_breaks(self, batches: Iterator[Batch], pause: float) -> Iterator[Batch]:
        latest: dict[Any, float] = {}
        announced: set[bool] = set()
        for batch in batches:
            times, steps = batch.timing[TIME], np.empty(batch.n)
            for device, rows in by_device(batch.columns.get(self._key)).items():
                own = times[rows]
                steps[rows], latest[device] = np.diff(own, prepend=latest.get(device, own[0])), own[-1]
            for is_gap, found in ((True, steps > pause), (False, steps < 0)):
                if is_gap not in announced and found.any():
                    announced.add(is_gap)
                    self._announce(batch.numbers[found.argmax()], steps[found.argmax()])
            yield batch._replace(timing=batch.timing | {BREAK: (steps > pause) | (steps < 0)})

    def _announce(self, number: int, step: float) -> None:
        """The first gap, and the first step back."""
        clock: Any = self.clock
        place = f"{self._columns.table.unit} {number}"
        seconds = abs(step) / (clock.unit or np.nan)
        length = f"{abs(step):g}" if not seconds < 1e13 else f"{seconds:g} s"
        length = str(timedelta(seconds=round(seconds))) if 100 < seconds < 1e13 else length
        if step > 0:
            self._notice(f"{place}: a gap of {length} by {clock}. No window or event spans a gap")
        else:
            self._notice(f"{place}: {clock} goes back by {length}, which is taken as a restart")


def _renumbered(batches: Iterator[Batch]) -> Iterator[Batch]:
    done = 0
    for batch in batches:
        yield batch._replace(timing=batch.timing | {ROW: np.arange(done, done := done + batch.n) + 1})


def _peeked(batches: Iterator[Batch]) -> tuple[Batch, Iterator[Batch]]:
    return (first := next(batches)), itertools.chain([first], batches)
