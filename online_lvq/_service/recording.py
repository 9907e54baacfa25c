"""A file's times, as a fleet is given them."""

import time
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._ingest.batch import BREAK, TIME, Batch, by_device
from online_lvq._ingest.times.clocks import Clock
from online_lvq._inputs.times import AWARE, MICROSECONDS, NAIVE, as_time
from online_lvq._signals.clock import DAY

WHEN = "when"  # in `Batch.timing`: microseconds since 1970, or else a count that never goes back
UNSET = 366 * DAY  # an earlier date is from a clock that was never set
LAST_DATE = 2.5e11  # seconds
_QUARTER = 900  # seconds. No zone changes within one.


class Recording:
    """Without a clock, each device's rows are counted from 0."""

    def __init__(self, clock: Clock | None, key: str | None, step: float | None = None) -> None:
        """After a restart, the time goes on by the usual `step`."""
        self._clock, self.key, self._step = clock, key, step or 1.0
        self.is_dated = bool(clock and clock.has_dates)
        self._latest: dict[Any, tuple[float, float]] = {}  # each device's time, and what restarts have added

    @property
    def per_second(self) -> float | None:
        return MICROSECONDS if self.is_dated else self._clock.unit if self._clock else None

    @property
    def usual_step(self) -> float:
        clock: Any = self._clock
        return round(self._step / clock.unit * MICROSECONDS) or 1 if self.is_dated else self._step

    def seconds(self, batch: Batch) -> NDArray[np.float64]:
        """Of dated rows: since 1970 in UTC."""
        clock: Any = self._clock
        seconds = batch.timing[TIME] / clock.unit + clock.correction
        return from_local(seconds) if clock.is_local else seconds

    def timed(self, batch: Batch) -> Batch:
        """With WHEN."""
        if self.is_dated and not self._latest and not UNSET < self.seconds(batch)[0] < LAST_DATE:
            self.is_dated = False
        times = batch.timing.get(TIME, np.zeros(batch.n))
        if self.is_dated:
            times = (self.seconds(batch).clip(max=LAST_DATE) * MICROSECONDS).round()
        when = np.empty(batch.n)
        breaks = batch.timing.get(BREAK, np.zeros(batch.n, bool))
        for device, rows in by_device(batch.columns.get(self.key)).items():
            own = times[rows]
            latest, added = self._latest.get(device, (own[0] if self._clock else -1.0, 0.0))
            if self._clock is None:
                own = latest + 1 + np.arange(len(own))
            steps = np.diff(own, prepend=latest - added)
            shifts = added + np.where(breaks[rows] & (steps < 0), self.usual_step - steps, 0).cumsum()
            when[rows] = own = np.maximum.accumulate(own + shifts).clip(latest)
            self._latest[device] = own[-1], shifts[-1]
        return batch._replace(timing=batch.timing | {WHEN: when})

    def t(self, when: float) -> Any:
        """As a device would send it."""
        return as_time(AWARE, when) if self.is_dated else when

    def now(self, when: float) -> float:
        """By the clock of a service that had been there."""
        return when / per_second if (per_second := self.per_second) else time.time()

    def shown(self, when: float) -> Any:
        """In the file's own way: as a number, a local date, or a date in UTC."""
        if not self.is_dated:
            return int(when) if float(when).is_integer() else when
        moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=round(when / MICROSECONDS, 3))
        return moment.astimezone().replace(tzinfo=None) if self._clock and self._clock.is_local else moment


def from_local(seconds: NDArray[np.float64]) -> NDArray[np.float64]:
    """A date without a zone is in this computer's, as it is for the service."""
    quarters, places = np.unique(seconds.clip(UNSET, LAST_DATE) // _QUARTER * _QUARTER, return_inverse=True)
    behind = [as_time(NAIVE, each * MICROSECONDS).timestamp() - each for each in quarters.tolist()]
    return np.asarray(seconds + np.array(behind)[places])
