"""The table `events`. A row is written at the start and at the end; meanwhile the timeline has the news."""

from collections.abc import Callable
from typing import Any, NamedTuple

from online_lvq._signals import times
from online_lvq.fleet._event import Event
from online_lvq.fleet._samples import WITHIN
from online_lvq.fleet._text import from_text, to_text
from online_lvq.fleet._timeline import Stretch, Timeline


class EventRow(NamedTuple):
    id: int
    key: str
    kind: Any
    era: int
    time_kind: int
    start: Any
    end: Any
    ongoing: bool
    prediction: str
    confidence: float
    features: str

    @classmethod
    def of(cls, key: str, kind: str, era: int, time_kind: int, stretch: Stretch, ongoing: bool) -> "EventRow":
        place = key, kind, era, time_kind, stretch.start, stretch.end
        return cls(
            stretch.id or 0,
            *place,
            ongoing,
            to_text(stretch.prediction, "a label"),
            stretch.confidence(kind),
            stretch.features,
        )

    def up_to_date(self, timeline_of: Callable[[str], Timeline]) -> "EventRow":
        if not self.ongoing:
            return self
        return self.of(*self[1:5], timeline_of(self.key).ongoing()[self.kind], True)

    def event(self, label: Any = None) -> Event:
        values, usual = from_text(self.features)
        return Event(
            id=self.id,
            key=from_text(self.key),
            kind=self.kind,
            start=times.as_time(self.time_kind, self.start),
            end=times.as_time(self.time_kind, self.end),
            ongoing=bool(self.ongoing),
            prediction=from_text(self.prediction),
            confidence=self.confidence,
            features=values,
            usual=usual,
            label=label,
        )


PUT_EVENT = f"INSERT OR REPLACE INTO events VALUES ({', '.join('?' * len(EventRow._fields))})"
_LABEL = f"""
SELECT y FROM history CROSS JOIN labels ON label = labels.id WHERE {WITHIN}
GROUP BY y ORDER BY count(*) DESC, max(labels.id) DESC LIMIT 1
"""


def label_of(row: EventRow, timeline: Timeline, rows: Callable[..., list[Any]]) -> Any:
    """`rows` runs a query. Once a clock has gone back, the times of earlier events mean other samples."""
    if row.era != timeline.era:
        return None
    return next((from_text(y) for (y,) in rows(_LABEL, row.key, row.start, row.end)), None)
