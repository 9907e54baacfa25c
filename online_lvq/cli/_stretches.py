"""A file's windows, and its events with the rows and times at which they begin and end."""

from typing import Any, NamedTuple

from online_lvq._ingest.batch import NO_ROWS, ROW, STAMP, Batch, joined
from online_lvq._ingest.times.clocks import Clock
from online_lvq._inputs.times import NO_TIMES
from online_lvq._signals.waiting import Window
from online_lvq.fleet._timeline import PATIENCE, Chances, Episode, Interval, Timeline


def observed(signal: Any, part: Batch) -> list[Window]:
    """The windows that an unbroken part completes. Their times count the rows so far."""
    if part.follows_break:
        signal.restart()
    return list(signal.observe_block(signal.columns(part.columns, part.n), NO_TIMES))


class Found(NamedTuple):
    stretch: Episode
    place: tuple[Any, ...]  # its first and last row in the file, and with a clock their times


class Stretches:
    """Each method returns the stretch that has ended, if one has."""

    def __init__(self, clock: Clock | None, window: int, hop: int | None) -> None:
        self._clock, self._timeline = clock, Timeline()
        self._reach = window + (PATIENCE + 1) * (hop or window)  # rows after which an end is known
        self._recent, self._count = NO_ROWS, 0
        self._starts: dict[int, Batch] = {}  # which may lie further back

    def take(self, part: Batch) -> Found | None:
        """Before the windows of an unbroken part."""
        ended = self.close() if part.follows_break else None
        self._starts = {each.start: self._row(each.start) for each in self._timeline.ongoing().values()}
        self._recent = joined(self._recent.take(slice(-self._reach, None)), part._replace(columns={}))
        self._count += part.n
        return ended

    def see_classes(self, span: Interval, chances: Chances) -> Found | None:
        return self._found(self._timeline.see_classes(span, chances))

    def close(self) -> Found | None:
        ongoing, self._timeline = self._timeline.ongoing(), Timeline()
        return self._found(next(iter(ongoing.values()), None))

    def _row(self, count: int) -> Batch:
        return self._starts[count] if count in self._starts else self._recent.take([count - self._count])

    def _found(self, stretch: Episode | None) -> Found | None:
        if stretch is None:
            return None
        ends = joined(self._row(stretch.start), self._row(stretch.end)).timing
        return Found(
            stretch, (*ends[ROW].tolist(), *(map(self._clock.shown, ends[STAMP]) if self._clock else ()))
        )
