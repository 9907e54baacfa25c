"""Recording each key's events as its answers come, and listing them."""

import functools
import itertools
import math
from collections import deque
from typing import Any

from online_lvq._model.engine import Assessment
from online_lvq._signals import clock, times
from online_lvq.fleet._alarms import Alarms
from online_lvq.fleet._event import Event
from online_lvq.fleet._event_table import PUT_EVENT, EventRow, label_of
from online_lvq.fleet._members import Member
from online_lvq.fleet._models import Models
from online_lvq.fleet._store import Store
from online_lvq.fleet._text import to_text
from online_lvq.fleet._timeline import PATIENCE, Chances, Span, Stretch, Timeline

N_FEATURES = 5
_TRIM_GAP = 20  # events
LONG_SILENCE, SILENCE_RATIO = 3600e6, 10  # plain readings break off after an hour that is ten usual pauses


class Events:
    """Each method runs inside `Store.atomically`."""

    def __init__(
        self, store: Store, models: Models, alarms: Alarms, most: int, notices: deque[EventRow]
    ) -> None:
        self._store, self._models, self._alarms = store, models, alarms
        self._most, self._notices = most, notices
        self._ids = itertools.count(1 + (store.row("SELECT max(id) FROM events")[0] or 0))

    def draft(self, member: Member) -> Timeline:
        """A copy of the key's timeline, which takes its place if the change goes through."""
        timeline = member.monitor.timeline.copy()
        self._store.assign(member.monitor, timeline=timeline)
        return timeline

    def see(
        self, member: Member, timeline: Timeline, span: Span, x: Any, answer: Assessment, detector: Any
    ) -> None:
        """The key's model and its detector have just answered `x`."""
        if (latest := timeline.latest) is not None:
            went_back = span[0] < latest[0] or span[1] < latest[1]
            if went_back or span[0] - latest[1] > _longest_pause(member, timeline):
                self.break_off(member.name, timeline)
            timeline.era += went_back and not clock.is_days_back(timeline.time_kind, latest[1], span[0])
            timeline.pause = span[0] - latest[1]
        timeline.latest, timeline.time_kind = span, member.time_kind
        if timeline.anomaly or (answer.score or 0.0) > 1:
            self._see_score(member, timeline, span, x, answer, detector)
        if (ended := timeline.see_classes(span, self._chances(answer, timeline))) is not None:
            self._record(member.name, timeline, "class", ended, ongoing=False)
            if (began := timeline.current) and began.prediction is not None:
                features = self._models.model(member).features_behind(x, began.prediction, N_FEATURES)
                began = began._replace(features=to_text(features, "a feature name"))
                timeline.current = self._record(member.name, timeline, "class", began, ongoing=True)

    def break_off(self, key: str, timeline: Timeline) -> None:
        for kind, stretch in timeline.ongoing().items():
            if kind == "anomaly" and stretch.id is None:
                stretch = self._record(key, timeline, kind, stretch, ongoing=True)
            self._record(key, timeline, kind, stretch, ongoing=False)
        vars(timeline).update(vars(timeline.broken()))

    def listed(
        self,
        key: str | None,
        kind: str | None,
        start: Any,
        end: Any,
        after: Event | None,
        limit: int | None,
        newest_first: bool,
    ) -> list[Event]:
        first, last = (
            bound if t is None else times.as_number(t)[1]
            for t, bound in ((start, -math.inf), (end, math.inf))
        )
        order, tests = "start, id", ["start <= ? AND (ongoing OR end >= ?)"]
        values: list[Any] = [last, first]
        if key is not None:
            order, tests, values = f"era, {order}", [*tests, "key = ?"], [*values, key]
        if kind is not None:
            tests, values = [*tests, "kind = ?"], [*values, kind]
        beyond, direction = ("<", " DESC") if newest_first else (">", "")
        if after is not None and (
            place := self._store.row(f"SELECT {order} FROM events WHERE id = ?", after.id)
        ):
            tests, values = [*tests, f"({order}) {beyond} ({', '.join('?' * len(place))})"], [*values, *place]
        order = ", ".join(column + direction for column in order.split(", "))
        rows = self._store.stream(
            f"SELECT * FROM events WHERE {' AND '.join(tests)} ORDER BY {order}", *values
        )
        timeline_of = functools.cache(self.timeline_of)
        current = (EventRow(*row).up_to_date(timeline_of) for row in rows)
        found = list(itertools.islice((row for row in current if row.end >= first), limit))
        for row, t in itertools.product(found, (start, end)):
            if t is not None:
                times.check_kind(row.time_kind, times.as_number(t)[0])
        return [row.event(label_of(row, timeline_of(row.key), self._store.rows)) for row in found]

    def timeline_of(self, key: str) -> Timeline:
        return self._models.monitor_of(key).timeline

    def _chances(self, answer: Assessment, timeline: Timeline) -> Chances:
        """A model that knows only faults would call every healthy machine faulty, so the detector decides."""
        chances, anomaly = answer.probabilities or {}, timeline.anomaly
        is_named = anomaly and anomaly.prediction is not None and not timeline.n_quiet
        return {None: 1.0} if not is_named and self._alarms.are_all_faults(chances) else chances

    def _see_score(
        self, member: Member, timeline: Timeline, span: Span, x: Any, answer: Assessment, detector: Any
    ) -> None:
        peak, score = timeline.anomaly.total if timeline.anomaly else 0.0, answer.score or 0.0
        if (ended := timeline.see_score(span, score)) is not None:
            self._record(member.name, timeline, "anomaly", ended, ongoing=False)
        if (anomaly := timeline.anomaly) is None:
            return
        if score > max(peak, 1.0):
            anomaly = anomaly._replace(
                features=to_text(self._alarms.features_behind(detector, x, N_FEATURES), "a feature name")
            )
        if anomaly.id is None:
            faults = self._alarms.faults(answer)
            if faults and score > 1:
                anomaly = anomaly._replace(
                    prediction=self._alarms.name(detector, self._models.model(member), x, faults)
                )
            if anomaly.prediction is not None or not faults or anomaly.n >= PATIENCE:
                anomaly = self._record(member.name, timeline, "anomaly", anomaly, ongoing=True)
        timeline.anomaly = anomaly

    def _record(self, key: str, timeline: Timeline, kind: str, stretch: Stretch, *, ongoing: bool) -> Stretch:
        """A stretch with no class is never announced."""
        if ongoing:
            stretch = stretch._replace(id=(id := next(self._ids)))
            if id % _TRIM_GAP == 0:
                self._store.write("DELETE FROM events WHERE id <= ? AND NOT ongoing", id - self._most)
        if stretch.id is not None:
            row = EventRow.of(key, kind, timeline.era, timeline.time_kind, stretch, ongoing)
            self._store.write(PUT_EVENT, *row)
            self._store.later(self._notices.append, row)
        return stretch


def _longest_pause(member: Member, timeline: Timeline) -> float:
    if not member.is_signal:
        return max(LONG_SILENCE, SILENCE_RATIO * timeline.pause)
    return member.engine.longest_pause
