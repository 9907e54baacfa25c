"""One key's clock: which time a reading gets, and whether it is the latest (docs/fleet.md)."""

import math
from dataclasses import dataclass
from typing import Any

from online_lvq._inputs import times
from online_lvq._inputs.times import AWARE, MICROSECONDS, NUMBER, UNTIMED
from online_lvq._signals.clock import DAY, MINUTE, date_unit, in_form, in_microseconds, log
from online_lvq.fleet._messages import Reading
from online_lvq.fleet._store.samples import DATES, Span

NEAR = 0.1  # of a stretch of time: so close to its start is a return to it
LONGEST_LATE_COUNT = 100  # readings in a row, after which a lower count is believed
MOST_ERAS = 100  # through which a stretch is looked for
FASTEST_ARRIVAL = 0.1 * MICROSECONDS  # undated readings that come faster are a replay
# A pause is long at twice the mean. A device on change has had so many, and spends this share of its time so.
FEWEST_LONG, LONG_SHARE, SHORTEST_LONG, PAUSE_MEMORY = 3, 0.25, MINUTE, 7 * DAY
_UNSET = 366 * DAY * MICROSECONDS  # a date in 1970 is from a clock that was never set
_OLD = 1e9 * MICROSECONDS  # and so is one before 2001, from a device that has sent later ones


@dataclass
class Clock:
    """Times are numbers: a signal's own, and a plain reading's count or its microseconds since 1970."""

    kind: int = UNTIMED
    era: int = 0  # DATES, or the count of `n_starts` when the present counts began
    n_starts: int = 0
    date_form: tuple[int, int] | None = None  # the kind and the unit of its dates, once it has had one
    first: Any = None  # of this era
    former: Any = None  # the time before the latest
    latest: Any = None
    heard: float = 0.0  # when the latest came, by our clock
    pace: float = 0.0  # the usual step from one time to the next
    late: tuple[Any, float, int] | None = None  # of the older times since: the first, when it came, how many
    # Of about the last week's pauses between dates: how many, their seconds, and the same for the long ones.
    pauses: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 0.0)

    @property
    def is_on_change(self) -> bool:
        """Whether the device reports when something changes, and not at a steady pace."""
        _, seconds, n_long, long_seconds = self.pauses
        return n_long >= FEWEST_LONG and long_seconds > LONG_SHARE * seconds

    @property
    def seconds(self) -> float | None:
        """The latest time, if it is a date."""
        return self.latest / self.date_form[1] if self.era == DATES and self.date_form else None

    def date(self, reading: Reading) -> tuple[Any, bool]:
        """A plain reading's time, and whether it is current."""
        t, now = reading.t, reading.now
        if t is None:
            return self._by_arrival(now, reading.is_queued), True
        kind, number = times.as_number(t)
        if self._is_date(kind, number, now):
            time = in_microseconds(kind, number)
            known = self.latest if self.era == DATES else 0
            is_unset = 0 <= time < _UNSET or time < _OLD <= known
            if not is_unset and time <= max(now * MICROSECONDS, known) + DAY * MICROSECONDS:
                return time, self._admit(AWARE, MICROSECONDS, time, now, False)
        elif self.era != DATES:
            return number, self._admit(NUMBER, None, number, now, False)
        log.warning("the time %.100s of %.300r cannot be right, so ours is used", t, reading.key)
        if self.latest is None:
            return self._by_arrival(now, False), True
        if self.era != DATES:
            return self.latest, True
        return round(min(self.latest + max(now - self.heard, 0) * MICROSECONDS, now * MICROSECONDS)), True

    def admit(self, kind: int, time: Any, now: float, follows_break: bool) -> bool:
        """Take in the time that a signal has reached, and say whether it is current."""
        unit = date_unit(kind, time) if self._is_date(kind, time, now) else None
        return self._admit(kind, unit, time, now, follows_break)

    def in_seconds(self, time: Any, reading: Reading) -> float | None:
        """For a detector. None for a count or a replay's arrival, which say nothing of the machine's time."""
        if self.era != DATES or self.date_form is None:
            return None
        is_by_arrival = reading.t is None and reading.form is None
        # The pace alone would lag behind a replay whose first reading was slow.
        if is_by_arrival and (self.pace < FASTEST_ARRIVAL or time - self.former < FASTEST_ARRIVAL):
            return None
        return time / self.date_form[1]

    def spans(self, start: Any, end: Any) -> list[Span]:
        """What the stretch may mean, the latest meaning first. One end may be None, and is then open."""
        given = [times.as_number(t) for t in (start, end) if t is not None]
        eras = [*range(self.n_starts, max(self.n_starts - MOST_ERAS, 0), -1)]
        if self.date_form and not (eras and all(date_unit(*each) is None for each in given)):
            numbers = [in_form(*each, *self.date_form) for each in given]
            eras = [DATES]
        elif eras and any(kind != NUMBER for kind, _ in given):
            raise TypeError("this time is a datetime, but the key's times are counts")
        else:
            numbers = [number for _, number in given]
            if not eras:  # the key has sent nothing, so only their order matters
                numbers, eras = [in_microseconds(*each) for each in given], [DATES]
        numbers = [max(min(number, 2.0**63), -(2.0**63)) for number in numbers]
        first = -math.inf if start is None else numbers[0]
        last = math.inf if end is None else numbers[-1]
        if last < first:
            raise ValueError(f"the stretch ends at {end}, before it starts at {start}")
        return [Span(era, first, last) for era in eras]

    def eras(self) -> list[int]:
        return [*range(1, self.n_starts + 1), DATES]

    def has_reached(self, era: int, time: float) -> bool:
        return self.latest is not None and (self.latest >= time if era == self.era else era < self.era)

    def _is_date(self, kind: int, number: float, now: float) -> bool:
        """A count may grow as large as a date. It has become one only if it leaps to the present."""
        unit = date_unit(kind, number)
        if unit is None or kind != NUMBER or self.date_form or not self.era:
            return unit is not None
        return number > 2 * self.latest and abs(number / unit - now) < DAY

    def _by_arrival(self, now: float, is_queued: bool) -> Any:
        if self.era not in (0, DATES):
            return self.latest
        time, pace = round(now * MICROSECONDS), self.pace
        if self.latest is not None:
            if is_queued and pace:
                time = min(time, self.latest + round(pace))
            if 0 <= self.latest - time < MICROSECONDS:  # so that readings keep their order
                time = self.latest + 1
        self._advance(AWARE, MICROSECONDS, time, now, False)
        return time

    def _admit(self, kind: int, unit: int | None, time: Any, now: float, follows_break: bool) -> bool:
        goes_back = self.latest is not None and (self.era == DATES) == bool(unit) and time < self.latest
        starts_again = goes_back and not unit and (follows_break or self._is_back_at_start(time))
        if goes_back and not (starts_again or self._was_wrong(unit, time, now)):
            first, heard, n = self.late or (time, now, 0)
            self.late = first, heard, n + 1
            return False
        self._advance(kind, unit, time, now, starts_again)
        return True

    def _advance(self, kind: int, unit: int | None, time: Any, now: float, starts_again: bool) -> None:
        if starts_again or self.latest is None or (self.era == DATES) != bool(unit):
            self.n_starts += not unit
            self.era, self.first, self.latest, self.pace = DATES if unit else self.n_starts, time, time, 0.0
        if unit:
            self.date_form = kind, unit
        step, pace = time - self.latest, self.pace
        if step > 0:
            self.pace = pace + NEAR * (min(step, 10 * pace) - pace) if pace else step
        if step > 0 and unit:
            self._note_pause(min(step / unit, DAY))
        self.kind, self.former, self.latest, self.heard, self.late = kind, self.latest, time, now, None

    def _note_pause(self, pause: float) -> None:
        n, seconds, n_long, long_seconds = self.pauses
        kept = PAUSE_MEMORY / (PAUSE_MEMORY + pause)
        if pause > SHORTEST_LONG and pause * n > 2 * seconds:
            n_long, long_seconds = n_long + 1, long_seconds + pause
        self.pauses = kept * (n + 1), kept * (seconds + pause), n_long, kept * long_seconds

    def _is_back_at_start(self, count: float) -> bool:
        """As an uptime is after a reboot. Counts that merely come late lie further on."""
        return self.late is None and abs(count - self.first) <= NEAR * (self.latest - self.first)

    def _was_wrong(self, unit: int | None, time: Any, now: float) -> bool:
        """Whether the latest time is to be doubted, and not this older one."""
        was_on_time = False
        if unit:
            lead = in_microseconds(self.kind, self.latest) / MICROSECONDS - self.heard
            if lead > MINUTE and abs(in_microseconds(self.kind, time) / MICROSECONDS - now) < lead / 2:
                return True  # it ran ahead of ours, and has been put right
            was_on_time = abs(lead) <= MINUTE
        if not was_on_time and 0 <= time - self.former < NEAR * (self.latest - self.former):
            return True  # one wild stamp
        if self.late is None:
            return False
        # A buffer is sent much faster than it was filled. A clock that was set back keeps pace with ours.
        first, heard, n = self.late
        if not unit:
            return now - heard >= MINUTE or n >= LONGEST_LATE_COUNT
        return now - heard >= MINUTE and 0.5 <= (time - first) / unit / (now - heard) <= 2
