"""Reading one key's history by time: its samples, thinned if need be, and its labels."""

import functools
import itertools
import math
import operator
import sqlite3
from collections.abc import Iterator
from typing import Any

import numpy as np

from online_lvq._signals import times
from online_lvq.fleet._engine import FleetEngine
from online_lvq.fleet._members import Member
from online_lvq.fleet._records import LabelledStretch, Record
from online_lvq.fleet._samples import SAMPLE, Sample
from online_lvq.fleet._text import from_text

RUN = 8  # samples in a row, from each slice of a stretch that is thinned
SEARCHED = 200  # of an anomaly's samples, for its peak
_WITHIN = "history.key = ? AND start BETWEEN ? AND ? AND ifnull(end, start) <= ?"
_LABELLED = "history LEFT JOIN labels ON label = labels.id"
_IN_ORDER, _BACKWARDS = "ORDER BY start, end", "ORDER BY start DESC, end DESC"


class Excerpt:
    """The samples that lie wholly from `start` to `end`. Either may be None."""

    def __init__(self, engine: FleetEngine, member: Member, start: Any, end: Any) -> None:
        self._store, self._samples, self._name = engine.store, engine.history.samples, member.name
        self._first, self._last = (
            bound if t is None else member.interval(t, t)[0]
            for t, bound in ((start, -math.inf), (end, math.inf))
        )
        self._time = functools.partial(times.as_time, member.time_kind)
        self._value = functools.cache(from_text)

    def records(self, most: int | None) -> list[Record]:
        columns = f"start, ifnull(end, start), probability, y, {SAMPLE}"
        if most and len(latest := list(self._select("id, start", f"{_BACKWARDS} LIMIT {most + 1}"))) > most:
            chosen = ", ".join(map(str, self._thinned(latest, most)))
            rows = self._store.stream(
                f"SELECT {columns} FROM {_LABELLED} WHERE history.id IN ({chosen}) {_IN_ORDER}"
            )
        else:
            rows = self._select(columns, _IN_ORDER, source=_LABELLED)
        return [self._record(*row) for row in rows]

    def stretches(self) -> Iterator[LabelledStretch]:
        for y, run in itertools.groupby(self._labels_in_order(), operator.itemgetter(0)):
            if y is not None:
                spans = [row[1:] for row in run]
                start, end, key = self._time(spans[0][0]), self._time(spans[-1][1]), self._value(self._name)
                yield LabelledStretch(key=key, start=start, end=end, label=self._value(y), samples=len(spans))

    def _labels_in_order(self) -> Iterator[Any]:
        """Each sample's label and times. The index skips the rest of a run that has none."""
        first = self._next_label(self._first)
        while first is not None:
            for row in self._select("y, start, ifnull(end, start)", _IN_ORDER, first, source=_LABELLED):
                yield row
                # Samples may share their start, so a label that is no later is not a reason to skip.
                if row[0] is None and (following := self._next_label(row[1])) != row[1]:
                    break
            else:
                return
            first = following

    def _next_label(self, first: float) -> float | None:
        return next(self._select("start", f"AND +label NOT NULL {_IN_ORDER} LIMIT 1", first), [None])[0]

    def _thinned(self, latest: list[Any], most: int) -> list[int]:
        """The ids of the last, the first, the anomalies' peaks, runs spread over the time, and the latest."""
        ((oldest, first),), (newest, last) = self._select("id, start", f"{_IN_ORDER} LIMIT 1"), latest[0]
        peaks = self._peaks(most // (2 * RUN))
        edges = np.linspace(first, last, max(most - len(peaks) - 2, 0) // RUN + 1).tolist()
        runs = (self._select("id", f"{_IN_ORDER} LIMIT {RUN}", *pair) for pair in itertools.pairwise(edges))
        rest = [row[0] for run in runs for row in run] + [id for id, _ in latest]
        return list(dict.fromkeys([newest, oldest, *peaks, *rest]))[:most]

    def _peaks(self, most: int) -> list[int]:
        anomalies = self._store.rows(
            "SELECT start, iif(ongoing, ?3, end) AS last FROM events WHERE key = ?1 AND kind = 'anomaly' "
            "AND start <= ?3 AND last >= ?2 ORDER BY confidence DESC LIMIT ?4",
            *(self._name, self._first, self._last, most),
        )
        scores = (
            list(self._select("ifnull(score, 0), id", f"{_IN_ORDER} LIMIT {SEARCHED}", *span))
            for span in anomalies
        )
        return [max(each)[1] for each in scores if each]

    def _select(
        self,
        columns: str,
        rest: str,
        first: float = -math.inf,
        last: float = math.inf,
        source: str = "history",
    ) -> sqlite3.Cursor:
        """From those of its samples that start from `first` to `last`."""
        bounds = max(first, self._first), min(last, self._last), self._last
        return self._store.stream(
            f"SELECT {columns} FROM {source} WHERE {_WITHIN} {rest}", self._name, *bounds
        )

    def _record(self, start: float, end: float, probability: Any, y: str | None, *stored: Any) -> Record:
        sample = Sample(*stored)
        return Record(
            start=self._time(start),
            end=self._time(end),
            x=self._samples.as_dict(sample),
            prediction=self._value(sample.prediction),
            probability=probability,
            score=sample.score,
            label=y and self._value(y),
        )
