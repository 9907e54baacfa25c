"""How each key is doing: its answers against its labels, and the soundness of its readings."""

import functools
import operator
import time
from array import array
from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, Self

from online_lvq._model.engine import Assessment, Summary
from online_lvq._storage.part import refusing
from online_lvq.fleet._key_stats import KeyStats
from online_lvq.fleet._text import from_text, to_text
from online_lvq.fleet._timeline import Timeline
from online_lvq.fleet._vitals import Vitals, see_reading

LABEL_MEMORY = 1000
_MOST_LABELS = (1 << 15) - 1
# The columns of the table `stats`, after its key.
COLUMNS = (
    *("samples", "prototypes", "windows", "takeover", "reused", "n_seen", "n_ranked", "drifting"),
    *("missing", "novel", "seen_at", "labelled_at", "drifted_at", "labels", "outcomes"),
    *("key_group", "baseline_names", "baseline", "timeline"),
)
_BLANK = (*[0] * 13, to_text([], "labels"), b"", None, None, None, None)
_OUTCOMES = COLUMNS.index("outcomes")
_figures = operator.attrgetter(*COLUMNS[:-1])


class Monitor(Vitals):
    samples: int
    takeover: int
    reused: int
    labelled_at: float
    key_group: str | None  # None unless the fleet shares
    baseline_names: str | None
    baseline: bytes | None
    stored_timeline: str | None
    # Twice the label's code, or 0 if that is not known, plus 1 if right. Only the latest ones count.
    outcomes: "array[int]"

    def __init__(self, row: tuple[Any, ...], codes: dict[Any, int]) -> None:
        super().__init__()
        for name, value in zip(COLUMNS[:-1], row, strict=False):
            setattr(self, name, value)
        self.outcomes, self.stored_timeline = array("H", row[_OUTCOMES]), row[-1]
        self.codes = codes  # of the labels, from 1

    @classmethod
    def of(cls, summary: Summary | None, group: str | None = None, timeline: Timeline | None = None) -> Self:
        """For a key that starts from this model, or joins this group."""
        monitor = cls(_BLANK, {})
        monitor.key_group, monitor.stored_timeline = group, timeline.to_text() if timeline else None
        if summary is not None and group is None:
            monitor.takeover = summary.takeover
            monitor.summarise(summary)
        return monitor

    @classmethod
    def from_row(cls, row: tuple[Any, ...]) -> Self:
        with refusing("a key's statistics are damaged"):
            return cls(row, {y: code for code, y in enumerate(from_text(row[13]), 1)})

    @functools.cached_property
    def timeline(self) -> Timeline:
        with refusing("a key's events are damaged"):
            return Timeline.from_text(self.stored_timeline)

    def to_row(self) -> tuple[Any, ...]:
        row = [*_figures(self), self.timeline.to_text() if "timeline" in vars(self) else self.stored_timeline]
        row[_OUTCOMES] = self.outcomes[-LABEL_MEMORY:].tobytes()
        return tuple(row)

    def summarise(self, summary: Summary) -> None:
        self.prototypes, self.windows = summary.prototypes, summary.waiting
        if summary.takeover != self.takeover:
            self.takeover, self.drifted_at = summary.takeover, self.labelled_at

    def see(self, answer: Assessment) -> None:
        see_reading.call(self.address, time.time(), answer.novelty, answer.missing, answer.n_compared)

    def scored(self, predictions: list[Any], y: Any) -> dict[str, Any]:
        """The attributes that change once these answers get the label `y`."""
        if y not in self.codes and len(self.codes) < _MOST_LABELS:
            self.labels = to_text([*self.codes, y], "a label")
            self.codes[y] = len(self.codes) + 1
        code = self.codes.get(y, 0)
        outcomes = array("H", [2 * code + (each in {y}) for each in predictions])  # `==` could give an array
        latest = (self.outcomes + outcomes)[-LABEL_MEMORY:]
        return {"samples": self.samples + len(outcomes), "labelled_at": time.time(), "outcomes": latest}

    def copy(self) -> "Monitor":
        return Monitor(self.to_row(), self.codes.copy())

    def rename_class(self, old: Any, new: Any) -> None:
        """If `new` is known too, their outcomes are merged."""
        if self.stored_timeline:
            self.timeline = self.timeline.renamed(old, new)
        renamed = [new if y in {old} else y for y in self.codes]
        self.codes = {y: code for code, y in enumerate(dict.fromkeys(renamed), 1)}
        codes = [0, *map(self.codes.__getitem__, renamed)]
        self.labels = to_text(list(self.codes), "a label")
        self.outcomes = array("H", [2 * codes[each // 2] + each % 2 for each in self.outcomes])

    def stats(self, readings_waiting: int) -> KeyStats:
        outcomes = self.outcomes[-LABEL_MEMORY:]
        codes, tally = [outcome // 2 for outcome in outcomes if outcome > 1], Counter(outcomes)
        counts, repeats = Counter(codes), sum(a == b for a, b in pairwise(codes))
        return KeyStats(
            samples=self.samples,
            accuracy=sum(outcome % 2 for outcome in outcomes) / len(outcomes) if outcomes else None,
            prototypes=self.prototypes,
            waiting=readings_waiting + self.windows,
            majority_accuracy=max(counts.values()) / len(codes) if codes else None,
            last_label_accuracy=repeats / len(codes) if codes else None,
            recall={y: tally[2 * code + 1] / counts[code] for y, code in self.codes.items() if counts[code]},
            missing=self.missing if self.n_seen else None,
            novel=self.novel if self.n_ranked else None,
            last_seen=as_moment(self.seen_at),
            last_labelled=as_moment(self.labelled_at),
            last_drift=as_moment(self.drifted_at),
            reused_ids=self.reused,
            group=from_text(self.key_group) if self.key_group else None,
        )


def as_moment(seconds: float) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None
