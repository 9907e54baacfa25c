"""What each machine did in a replay, and how its alarms compare with the log."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq.fleet._host import Seen
from online_lvq.fleet._timeline import Timeline

# In usual steps between readings. An alarm so long before a fault has caught it, and one so long after it is
# not false, since a machine takes a while to settle.
BEFORE, AFTER = 10, 50


class Alarm(NamedTuple):
    start: float
    end: float
    name: Any = None


@dataclass
class Fault:
    start: float
    end: float
    label: Any
    place: str
    was_known: bool = False  # its label had been taught before it began


class Counts(NamedTuple):
    """They add up over machines. Times are in the recording's unit."""

    alarms: int = 0
    false_alarms: int = 0
    faults: int = 0
    caught: int = 0
    watched: float = 0.0
    healthy: float = 0.0
    in_alarm: float = 0.0


@dataclass
class Track:
    """Of one machine. It grows with its alarms and gaps, and not with its readings."""

    n_readings: int = 0
    n_scored: int = 0
    watched: list[list[float]] = field(default_factory=list)  # from one gap to the next
    events: dict[str, list[Alarm]] = field(default_factory=lambda: defaultdict(list))  # by kind
    faults: list[Fault] = field(default_factory=list)
    since: float = -np.inf  # the database had its readings until then
    _n_breaks: int = 0
    _twins: list[tuple[Timeline, list[Alarm]]] = field(default_factory=list)

    @property
    def step(self) -> float:
        return sum(end - start for start, end in self.watched) / max(self.n_scored - len(self.watched), 1)

    def see(self, seen: Seen) -> None:
        self.n_readings += not seen.is_repeat
        if seen.score is None:
            return
        if not self.watched or seen.n_breaks != self._n_breaks:
            self.break_off()
            self._n_breaks = seen.n_breaks
            self._twins = self._twins or [(Timeline(), []) for _ in seen.other_scores]
            self.watched.append([seen.end, seen.end])
        self.n_scored += 1
        self.watched[-1][1] = seen.end
        for (timeline, alarms), score in zip(self._twins, seen.other_scores, strict=True):
            if score > 1 or timeline.anomaly:
                ended = timeline.see_score((seen.start, seen.end), score)
                if ended:
                    alarms.append(Alarm(ended.start, ended.end))

    def break_off(self) -> None:
        for timeline, alarms in self._twins:
            if timeline.anomaly:
                alarms.append(Alarm(timeline.anomaly.start, timeline.anomaly.end))
            timeline.break_off()

    def alarms(self, twin: int | None = None) -> list[Alarm]:
        """Its own, or those at another sensitivity."""
        if twin is None:
            return self.events["anomaly"]
        return self._twins[twin][1] if self._twins else []

    @property
    def new_faults(self) -> list[Fault]:
        return [fault for fault in self.faults if fault.start > self.since]

    def during(self, fault: Fault, alarms: Sequence[Alarm]) -> list[Alarm]:
        """One that has gone on since an earlier fault says nothing of this one."""
        earliest = fault.start - BEFORE * self.step
        former = max((other.end for other in self.faults if other.end < earliest), default=-np.inf)
        first = bisect.bisect_left(alarms, earliest, key=lambda alarm: alarm.end)
        near = alarms[first : bisect.bisect_right(alarms, fault.end, key=lambda alarm: alarm.start)]
        return [alarm for alarm in near if alarm.start > former]

    def are_false(self, alarms: Sequence[Alarm]) -> NDArray[np.bool_]:
        starts, ends = np.array([alarm[:2] for alarm in alarms], float).reshape(-1, 2).T
        zones = np.array([*self._zones(), [np.inf, np.inf]])
        return np.asarray(ends < zones[zones[:, 1].searchsorted(starts), 0])

    def counts(self, twin: int | None = None) -> Counts:
        alarms = self.alarms(twin)
        step = self.step
        faults = self.new_faults
        watched = sum(end - start + step for start, end in self.watched)
        spans = np.array(self.watched).reshape(-1, 2).T
        ill = sum(
            (spans[1].clip(max=end) - spans[0].clip(start)).clip(0).sum() for start, end in self._zones()
        )
        caught = sum(bool(self.during(fault, alarms)) for fault in faults)
        in_alarm = sum(alarm.end - alarm.start + step for alarm in alarms)
        false = int(self.are_false(alarms).sum())
        return Counts(len(alarms), false, len(faults), caught, watched, float(watched - ill), in_alarm)

    def _zones(self) -> list[list[float]]:
        """The times around its faults, in order and apart."""
        zones, step = list[list[float]](), self.step
        for start, end in sorted((f.start - BEFORE * step, f.end + AFTER * step) for f in self.faults):
            if zones and start <= zones[-1][1]:
                zones[-1][1] = max(zones[-1][1], end)
            else:
                zones.append([start, end])
        return zones


def total(counts: Sequence[Counts]) -> Counts:
    return Counts(*map(sum, zip(*counts, strict=True)))
