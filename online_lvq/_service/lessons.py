"""When a replay teaches each label."""

import heapq
import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from online_lvq._ingest.batch import Batch
from online_lvq._kernels.model import NOBODY


class Lesson(NamedTuple):
    key: str
    where: Any  # a Stretch, or a reading's id
    y: Any
    source: Any = None  # for whoever is told what it taught


class Timetable:
    def __init__(self, *, is_one_clock: bool) -> None:
        """Unless all keys have one clock, a lesson waits for a later reading of its own key."""
        self._is_one_clock, self._order = is_one_clock, itertools.count()
        self._heaps = defaultdict[str | None, list[tuple[float, int, Lesson]]](list)

    def add(self, after: float, lesson: Lesson) -> None:
        heapq.heappush(
            self._heaps[None if self._is_one_clock else lesson.key], (after, next(self._order), lesson)
        )

    def next_before(self, key: str, when: float) -> Lesson | None:
        heap = self._heaps[None if self._is_one_clock else key]
        return heapq.heappop(heap)[-1] if heap and heap[0][0] < when else None

    def rest(self) -> list[Lesson]:
        return [lesson for heap in self._heaps.values() for *_, lesson in sorted(heap)]


class Runs:
    """Follows a signal's runs of one label. Each is taught `delay` rows after its end."""

    def __init__(self, teach: Callable[[int, int, int], None], delay: int) -> None:
        """`teach` gets a run's first and last row, and its label's code."""
        self._teach, self._delay = teach, delay
        self._count, self.start, self.code = 0, 0, NOBODY  # rows so far, and the run in progress
        self._ended: deque[tuple[int, int, int]] = deque()

    def parts(self, batch: Batch) -> Iterator[Batch]:
        """Within each, no label changes or falls due, and the signal does not break."""
        for rows in batch.unbroken():
            changes = np.r_[np.flatnonzero(np.diff(rows.codes)) + 1, rows.n]
            done = 0
            while done < rows.n:
                if rows.codes[done] != self.code:
                    self._end_run(int(rows.codes[done]))
                self._teach_until(self._count - self._delay)
                stop = int(changes[changes.searchsorted(done, "right")])
                if self._ended:
                    stop = min(stop, done + self._ended[0][1] + 1 + self._delay - self._count)
                yield rows.take(slice(done, stop))
                self._count, done = self._count + stop - done, stop

    def finish(self) -> None:
        self._end_run(NOBODY)
        self._teach_until(self._count)

    def _end_run(self, next_code: int) -> None:
        if self.code != NOBODY:
            self._ended.append((self.start, self._count - 1, self.code))
        self.start, self.code = self._count, next_code

    def _teach_until(self, row: int) -> None:
        while self._ended and self._ended[0][1] < row:
            self._teach(*self._ended.popleft())
