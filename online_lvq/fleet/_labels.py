"""The rules for labels, whoever gives them."""

import dataclasses
from typing import Any

from online_lvq._inputs import times
from online_lvq.fleet import _changes
from online_lvq.fleet._cases import Cases
from online_lvq.fleet._events import Events
from online_lvq.fleet._group import STEP, Groups
from online_lvq.fleet._history import History
from online_lvq.fleet._machine import Machine
from online_lvq.fleet._messages import Receipt, Stretch
from online_lvq.fleet._stats import LABEL_MEMORY
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.packing import Features
from online_lvq.fleet._store.samples import Sample, Span
from online_lvq.fleet._store.text import identifier, label_from, to_text

HOW_TO_REPLACE = 'To change a label, send it with "replace": true.'
LEARNED_ALREADY = "This reading has been learned already."


class Labels:
    def __init__(self, store: Store, history: History, groups: Groups, cases: Cases, events: Events) -> None:
        self._store, self._samples, self._history = store, store.samples, history
        self._groups, self._cases, self._events = groups, cases, events

    def give(self, machine: Machine, where: Any, y: Any, now: float, replace: bool = False) -> Receipt:
        """To a Stretch, or to the reading with that id. An earlier label stays, unless this replaces it."""
        if isinstance(where, Stretch):
            span = self.span(machine, *where)
            if replace and not self._samples.has_any(machine.name, span):
                self._check_unsettled(machine, span)
                raise ValueError(
                    f"the history has no whole window of {machine.name} from {where[0]} to {where[1]}"
                )
            n, reason = self.give_span(machine, span, y, now, replace)
        else:
            n, reason = self._give_reading(machine, where, y, now, replace)
        if replace and y is None:
            reason = (
                f"The label was taken back from {n:,} samples." if n else "There is no label to take back."
            )
        elif replace and not n:
            reason = "It has this label already."
        return Receipt(label_from(machine.name), where, y, n, reason=reason)

    def span(self, machine: Machine, start: Any, end: Any) -> Span:
        """Counts that have started again mean the latest samples that have them."""
        for time in (start, end):
            times.as_number(time)  # which refuses None
        return self.choose(machine, machine.clock.spans(start, end))

    def choose(self, machine: Machine, spans: list[Span]) -> Span:
        if len(spans) == 1:
            return spans[0]
        return next((span for span in spans if self._samples.has_any(machine.name, span)), spans[0])

    def give_span(
        self, machine: Machine, span: Span, y: Any, now: float, replace: bool = False
    ) -> tuple[int, str | None]:
        """How many samples it changed, and why not all."""
        samples = list(self._samples.within(machine.name, span))
        waiting = [sample for sample in samples if sample.y is None]
        if replace:
            self._check_unsettled(machine, span)
            n = self._replace(machine, samples, y, now)
        elif n := len(waiting):
            self._teach(machine, waiting, y, now)
        if n and self._history.is_on:
            self._review(machine, span)
        if y is None:
            self._samples.undismiss(machine.name, span)
        elif samples and (replace or not waiting):  # a label that was looked at twice is not doubted again
            self._samples.dismiss(machine.name, span)
        if len(waiting) < len(samples) and not replace:
            return n, f"Samples that have a label already keep it. {HOW_TO_REPLACE}"
        if samples:
            return n, None
        if self._history.is_on or not machine.clock.has_reached(span.era, span.first):
            return 0, f"No whole sample lies in this stretch. {latest_reading(machine)}"
        reason = "No window here awaits a label: the stretch is too short or too old, or has one already."
        return 0, f"{reason} {HOW_TO_REPLACE} That needs the history."

    def label_of(self, machine: Machine, id: str) -> tuple[bool, Any]:
        """Whether the reading has come, and its label if that is known."""
        sample = self._samples.with_reading_id(machine.name, id)
        if sample is not None:
            return True, sample.y
        seen = self._store.keys.seen(machine.name, id)
        return seen is not None, seen and label_from(seen.y)

    def answered_before(self, machine: Machine, x: Features, t: Any) -> Sample | None:
        """The sample of this very reading, if it has been answered and has no label yet."""
        latest = machine.latest
        if latest is not None and latest.features != x and not _are_equal(latest.features or {}, x):
            latest = None
        if t is None:
            return latest
        if machine.clock.latest is None:
            return None
        try:
            span = machine.clock.spans(t, t)[0]
        except TypeError:  # its counts are becoming dates
            return None
        if latest is not None and latest.start == span.first:
            return latest
        if span.first > machine.clock.latest:
            return None
        waiting = (sample for sample in self._samples.within(machine.name, span) if sample.y is None)
        return next((sample for sample in waiting if _are_equal(self._samples.features(sample), x)), None)

    def release(self, machine: Machine, id: Any, y: Any) -> Features | None:
        """A signal's single reading that has waited for this label. It is no sample, and only joins one."""
        sample = self._samples.with_reading_id(machine.name, text := identifier(id, "an id"))
        if sample is None:
            return None
        self._samples.drop([sample])
        self._store.keys.mark_learned(machine.name, text, to_text(y, "a label"))
        return self._samples.features(sample)

    def teach(self, machine: Machine, sample: Sample, y: Any, now: float) -> None:
        """One that has no label yet."""
        self._teach(machine, [sample], y, now)
        if self._history.is_on and (sample.score or 0.0) > 1:
            self._events.announce(machine)
            self._cases.review_sample(machine, sample, y)

    def _review(self, machine: Machine, span: Span) -> None:
        anomaly = machine.timeline.anomaly
        if anomaly is not None and span.last >= anomaly.start:
            self._events.announce(machine)
        self._cases.review(machine, span)
        self._events.follow_label(machine)

    def _teach(self, machine: Machine, samples: list[Sample], y: Any, now: float) -> None:
        """Those that have no label yet. If the classifier refuses them, nothing has changed."""
        classifier = self._groups.teach(machine, self._samples.contents(samples), y)
        if self._history.is_on:
            self._samples.mark(samples, y, self._store.log.last_id)
        else:
            self._samples.drop(samples)
        stats, machine.latest = machine.stats, None
        for sample in samples[-LABEL_MEMORY:]:
            stats.score(sample.prediction, y)
        stats.samples, stats.labelled_at = stats.samples + len(samples), now
        stats.follow(classifier)

    def _give_reading(
        self, machine: Machine, id: Any, y: Any, now: float, replace: bool
    ) -> tuple[int, str | None]:
        text, n = identifier(id, "an id"), 0
        sample = self._samples.with_reading_id(machine.name, text)
        if replace:
            if sample is None or (sample.y is not None and sample.entry is None):
                raise ValueError(
                    f"the history has no reading of {machine.name} with the id {id!r} to correct"
                )
            if (n := self._replace(machine, [sample], y, now)) and sample.start is not None:
                self._review(machine, Span(sample.era, sample.start, sample.end))
        elif sample is not None and sample.y is None:
            self.teach(machine, sample, y, now)
            n = 1
        if n:
            self._store.keys.mark_learned(machine.name, text, None if y is None else to_text(y, "a label"))
        return n, None if n else LEARNED_ALREADY

    def _replace(self, machine: Machine, samples: list[Sample], y: Any, now: float) -> int:
        """A prototype's steps cannot be undone, so the log is edited and the model learns it again."""
        wrong = [sample for sample in samples if sample.y is not None and sample.y not in {y}]
        fresh = [] if y is None else [sample for sample in samples if sample.y is None]
        if fresh:
            self._teach(machine, fresh, y, now)
        if not wrong:
            return len(fresh)
        if any(sample.entry is None for sample in wrong):
            raise ValueError(
                f"some of these labels of {machine.name} have left the history, and are learned for good"
            )
        classifiers = self._groups.classifiers
        log = self._store.log
        ids = {sample.id for sample in wrong}
        if y is not None:
            self._groups.classifier(machine).check_label(y)
        classifiers.write_all()
        entries = [log.entry(id) for id in dict.fromkeys(sample.entry or 0 for sample in wrong)]
        names = dict.fromkeys(entry.model for entry in entries)
        for name in names:
            classifiers.outdate(name, min(entry.place for entry in entries))
        for entry in entries:
            self._split(machine, entry, ids, y)
        for name in names:
            classifiers.relearn(name, STEP)

        stats, machine.latest = machine.stats, None
        stats.outcomes = stats.fresh = b""
        stats.samples -= len(wrong) if y is None else 0
        for prediction, truth in self._samples.latest_outcomes(machine.name, LABEL_MEMORY):
            stats.score(prediction, truth)
        stats.follow(self._groups.classifier(machine))
        return len(wrong) + len(fresh)

    def _split(self, machine: Machine, entry: Any, ids: set[int | None], y: Any) -> None:
        """Into the samples that keep their label, and in the same place those that get the new one."""
        log, packer = self._store.log, self._store.packer
        samples = self._samples.of_entry(entry.id)
        change = _changes.from_entry(entry, packer)
        kept, moved = ([sample for sample in samples if (sample.id in ids) == side] for side in (False, True))
        log.drop(entry.id)
        new_id = None if y is None else log.new_id() if kept else entry.id
        self._samples.mark(moved, y, new_id)
        for id, part, label in ((entry.id, kept, change.y), (new_id, moved, y)):
            if part and id is not None:
                x = self._groups.lesson(machine, self._samples.contents(part))
                corrected = dataclasses.replace(change, x=x, y=label)
                log.put(_changes.to_entry(corrected, id, entry.model, packer)._replace(place=entry.place))

    def _check_unsettled(self, machine: Machine, span: Span) -> None:
        if self._samples.is_settled(machine.name, span):
            raise ValueError(
                f"labels of {machine.name} in this stretch have left the history; start after them"
            )


def latest_reading(machine: Machine) -> str:
    clock = machine.clock
    if clock.latest is None:
        return "This key has sent no reading."
    return f"The latest reading is at {times.as_json(times.as_time(clock.kind, clock.latest))}."


def _are_equal(a: Features, b: Features) -> bool:
    """Gaps are equal too."""
    return a.keys() == b.keys() and all(
        v == b[name] or (v != v and b[name] != b[name]) for name, v in a.items()
    )
