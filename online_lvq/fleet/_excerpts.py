"""Reading one key's history by time: its samples, thinned if need be, and its labels."""

import itertools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from online_lvq._inputs import times
from online_lvq.fleet._pipeline import Pipeline
from online_lvq.fleet._records import LabelledStretch, Record
from online_lvq.fleet._store.samples import Sample, Span
from online_lvq.fleet._store.text import from_text, identifier, label_from

RUN = 8  # samples in a row, from each slice of a stretch that is thinned
SEARCHED = 200  # of an anomaly's samples, for its peak


class Excerpt:
    """The samples that lie wholly from `start` to `end`. Either may be None."""

    def __init__(self, pipeline: Pipeline, key: Any, start: Any, end: Any) -> None:
        pipeline.history.require("samples are kept")
        self._store = pipeline.store
        self._samples = pipeline.store.samples
        self._name = identifier(key, "a key")
        machine = pipeline.machines.get(self._name)
        if start is None and end is None:
            self._spans = [*map(Span, machine.clock.eras())]
            self._present = Span(machine.clock.era)
        else:
            self._present = pipeline.labels.choose(machine, machine.clock.spans(start, end))
            self._spans = [self._present]

    def records(self, most: int | None) -> list[Record]:
        samples: Any
        if most is None:
            samples = itertools.chain(*(self._samples.within(self._name, span) for span in self._spans))
        elif len(latest := self._samples.starts(self._name, self._present, most + 1, backwards=True)) > most:
            samples = self._samples.with_ids(self._thinned(latest, most))
        else:
            samples = self._samples.within(self._name, self._present)
        return [*map(self._record, samples)]

    def stretches(self) -> Iterator[LabelledStretch]:
        for span in self._spans:
            for y, run in itertools.groupby(self._labels_in_order(span), operator.itemgetter(0)):
                if y is not None:
                    rows = list(run)
                    (_, kind, first, _), (_, _, _, last) = rows[0], rows[-1]
                    start, end = times.as_time(kind, first), times.as_time(kind, last)
                    key = from_text(self._name)
                    yield LabelledStretch(
                        key=key, start=start, end=end, label=label_from(y), samples=len(rows)
                    )

    def _labels_in_order(self, span: Span) -> Iterator[Any]:
        """Each sample's label and times. An index skips the rest of a run that has none."""
        first = self._samples.first_label(self._name, span)
        while first is not None:
            for row in self._samples.labels_within(self._name, span._replace(first=first)):
                yield row
                y, _, start, _ = row
                if y is None:
                    following = self._samples.first_label(self._name, span._replace(first=start))
                    if following != start:  # samples may share their start, and then none is skipped
                        break
            else:
                return
            first = following

    def _thinned(self, latest: list[tuple[int, Any]], most: int) -> list[int]:
        """The ids of the last, the first, the anomalies' peaks, runs spread over the time, and the latest."""
        span = self._present
        ((oldest, first),) = self._samples.starts(self._name, span, 1)
        (newest, last) = latest[0]
        peaks = self._peaks(most // (2 * RUN))
        edges = np.linspace(first, last, max(most - len(peaks) - 2, 0) // RUN + 1).tolist()
        slices = (Span(span.era, max(edge, first), span.last) for edge in edges[:-1])
        rest = [id for each in slices for id, _ in self._samples.starts(self._name, each, RUN)]
        return list(dict.fromkeys([newest, oldest, *peaks, *rest, *(id for id, _ in latest)]))[:most]

    def _peaks(self, most: int) -> list[Any]:
        peaks, (era, first, last) = [], self._present
        for event in self._store.events.strongest_anomalies(self._name, self._present, most):
            span = Span(era, max(event.start, first), last if event.ongoing else min(event.end, last))
            if samples := list(self._samples.within(self._name, span, SEARCHED)):
                peaks.append(max(samples, key=lambda sample: sample.score or 0.0).id)
        return peaks

    def _record(self, sample: Sample) -> Record:
        return Record(
            start=times.as_time(sample.time_kind, sample.start),
            end=times.as_time(sample.time_kind, sample.end),
            x=self._samples.features(sample),
            prediction=sample.prediction,
            probability=sample.probability,
            score=sample.score,
            label=sample.y,
        )
