"""The way of a key's readings and labels: each is recognised, answered, recorded and learned once."""

import time
import warnings
from typing import Any

from online_lvq._inputs.frames import Rows
from online_lvq._model.engine import Assessment
from online_lvq._signals import times
from online_lvq._signals.waiting import Window
from online_lvq._storage import tagged
from online_lvq.fleet._alarms import MOST_TAUGHT, Alarms
from online_lvq.fleet._events import Events
from online_lvq.fleet._history import History
from online_lvq.fleet._journal import Change
from online_lvq.fleet._members import Member
from online_lvq.fleet._models import Models
from online_lvq.fleet._monitor import READING_MEMORY
from online_lvq.fleet._samples import Sample
from online_lvq.fleet._store import Seen, Store
from online_lvq.fleet._text import fingerprint, from_text, plain_time, to_text
from online_lvq.fleet._timeline import Span, Timeline


class Traffic:
    """Each method runs inside `Store.atomically`. Ids come as the file's text."""

    def __init__(
        self, store: Store, models: Models, history: History, alarms: Alarms, events: Events, options: Any
    ) -> None:
        self._store, self._models, self._history, self._samples = store, models, history, history.samples
        self._alarms, self._events = alarms, events
        self._max_waiting, self._reuse_ids = options.max_waiting, options.reuse_ids
        self._records = models.shared or history.bound > 0  # then windows wait in the file

    def answer(self, member: Member, x: Any, id: str | None) -> Assessment:
        if id is None and not (self._records or self._alarms.are_on):
            return member.watch(self._models.assess(member, x))
        readings = self._models.checked(member, x)
        mark = 0 if id is None else fingerprint(readings)
        if id is not None and (seen := self._recognise(member, id, mark)):
            return self._repeat(member, readings, from_text(seen.prediction))
        answer, moment = self._arrive(member, readings)
        if moment is not None:
            self._samples.add(member.name, (moment, None, id), (), readings, answer, None, answer.score)
        if id is not None:
            text = to_text(readings, "a feature name")
            self._remember(member, id, answer.prediction, text, mark)
        return member.watch(answer)

    def label(self, name: str, id: str, y: Any) -> bool:
        seen, sample = self._store.reading(name, id), self._recorded(name, id)
        if sample is not None and sample.label is None and (seen is None or seen.x is not None):
            x, prediction = self._samples.as_dict(sample), sample.prediction
        elif seen is not None and seen.x is not None:
            x, prediction = from_text(seen.x), seen.prediction
        else:
            return False
        self._learn(member := self._models.keys.get(name), x, y, (from_text(prediction), None), id, sample)
        self.accept(member, [sample] if sample else [], y)
        self._store.mark_learned(name, id)
        return True

    def learn(self, member: Member, x: Any, y: Any, id: str | None) -> bool:
        readings = self._models.checked(member, x)
        mark = 0 if id is None else fingerprint(readings)
        if id is not None and (seen := self._recognise(member, id, mark)):
            if seen.x is None or self._records:
                return seen.x is not None and self.label(member.name, id, y)
            self._learn(member, readings, y, (from_text(seen.prediction), None), id, None)
            self._store.mark_learned(member.name, id)
            return True
        if member.is_signal:  # or the reading would be observed, and only then its label refused
            self._models.learner(member).model.check_label(y)
        answer, moment = self._arrive(member, readings, y, may_repeat=id is None)
        self._learn(member, readings, y, answer, id, None, moment)
        if id is not None:
            self._remember(member, id, answer.prediction, None, mark)
        member.watch(answer)
        return True

    def observe_one(self, member: Member, x: Any, t: Any) -> Window | None:
        window = self._observe(member, ("observe", self._models.checked(member, x), t))
        self._take_windows(member, [window] if window else [])
        return window

    def observe_many(self, member: Member, X: Any, t: Any) -> list[Window]:
        windows = self._observe(member, _block(member, X, t))
        self._take_windows(
            member, windows if self._records or self._alarms.are_on else windows[-2 * READING_MEMORY :]
        )
        return windows

    def answer_block(self, member: Member, X: Any, t: Any, id: str, mark: int, restart: bool) -> list[Any]:
        """Each window's times, prediction, probability, novelty, `unsure` and score, as first given."""
        if seen := self._recognise(member, id, mark):
            return from_text(seen.prediction)
        windows = self._observe(member, *[("restart",)] * restart, _block(member, X, t))
        answers = [
            (
                *map(plain_time, (w.start, w.end)),
                w.prediction,
                w.probability,
                answer.novelty,
                w.unsure,
                w.score,
            )
            for w, (answer, _) in zip(
                windows, self._take_windows(member, windows, broken=restart), strict=True
            )
        ]
        self._remember(member, id, answers, None, mark)
        return answers

    def label_between(self, member: Member, start: Any, end: Any, y: Any) -> int:
        if self._records:
            span = self.interval(member, start, end)
            windows = self._samples.windows(member.name, *span, waiting=True)
            if answers := [from_text(window.prediction) for window in windows]:
                self._teach(member, self._samples.contents(windows, self._models.model(member)), y, windows)
                self.accept(member, windows, y)
                self.mark_readings(member, windows, y)
            elif self._history.bound and self._samples.windows(member.name, *span):  # its label is confirmed
                self.dismiss(member, start, end)
        elif answers := [window.prediction for window in member.engine.between(start, end)]:
            self._models.keys.change(member, ("label", start, end, y))
        if answers:
            self._score(member, answers, y)
        return len(answers)

    def interval(self, member: Member, start: Any, end: Any) -> tuple[float, float]:
        """Its ends as numbers, once all the key's windows are in the file."""
        if member.is_signal:
            self._store.atomically(self._adopt_windows, member)
        return times.interval(start, end, member.time_kind)

    def dismiss(self, member: Member, start: Any, end: Any) -> None:
        if member.enrolled:
            self._store.write(
                "INSERT OR IGNORE INTO dismissed VALUES (?, ?, ?)",
                member.name,
                *self.interval(member, start, end),
            )

    def restart(self, member: Member) -> None:
        self._models.keys.change(member, ("restart",))
        if self._history.bound:
            self._events.break_off(member.name, self._events.draft(member))

    def accept(self, member: Member, samples: list[Sample], y: Any) -> None:
        """If the label is a normal class, the key's detector learns those that it took for alarms."""
        if y in self._alarms.normal:
            alarms = [sample for sample in samples if (sample.score or 0.0) > 1][-MOST_TAUGHT:]
            self._alarms.accept(member, [*map(self._samples.as_dict, alarms)])

    def mark_readings(self, member: Member, samples: list[Sample], y: Any) -> None:
        """Plain readings with ids wait for a label, unless they have one."""
        update = "UPDATE readings SET x = ? WHERE key = ? AND id = (SELECT reading FROM history WHERE id = ?)"
        for sample in () if member.is_signal else samples:
            x = to_text(self._samples.as_dict(sample), "a feature name") if y is None else None
            self._store.write(update, x, member.name, sample.id)

    def has_seen(self, name: str, id: str) -> bool:
        return bool(self._store.reading(name, id) or self._recorded(name, id))

    def _recorded(self, name: str, id: str) -> Sample | None:
        return self._samples.reading(name, id) if self._history.bound else None

    def _arrive(
        self, member: Member, x: Any, y: Any = None, *, may_repeat: bool = False
    ) -> tuple[Assessment, int | None]:
        """Answer a new reading. If the history is to keep it, also give its time, in microseconds."""
        self._models.keys.enrol(member)
        if member.is_signal or not (self._records or self._alarms.are_on):  # of a signal, only windows count
            return self._models.assess(member, x), None
        self._history.trim()
        detector, timeline, moment = self._alarms.detector(member), None, None
        if self._history.bound:
            timeline = self._events.draft(member)
            moment = max(time.time_ns() // 1000, timeline.latest[1] + 1 if timeline.latest else 0)
        if detector and may_repeat and detector.engine.is_latest(x):  # `learn_one` after `predict_one`
            if y in self._alarms.normal and detector.engine.in_alarm:
                self._alarms.observe(detector, x, normal=True)
            detector = timeline = None
        return self._assess(member, x, y, (moment, moment), timeline, detector), moment

    def _assess(
        self, member: Member, x: Any, y: Any, span: Span, timeline: Timeline | None, detector: Any
    ) -> Assessment:
        """Show a reading or a window to the key's detector, its baseline, its model and its timeline."""
        score = detector and self._alarms.observe(detector, x, normal=y in self._alarms.normal)
        if self._models.shared and (score or 0.0) <= 1:  # a fault must not become what is usual
            member.tracker.see(x)
        answer = self._models.model(member).assess(x, probabilities=timeline is not None or member.is_signal)
        if score is not None:
            answer = answer._replace(score=score)
        if timeline is not None:
            self._events.see(member, timeline, span, x, answer, detector)
        return answer

    def _repeat(self, member: Member, x: dict[Any, Any], first: Any) -> Assessment:
        answer = self._models.assess(member, x, probabilities=True)
        chances = answer.probabilities or {}
        trust = answer.probability / max(chances.values(), default=1.0)
        score = None if member.is_signal else self._alarms.score(member, x)
        return answer._replace(prediction=first, probability=trust * chances.get(first, 0.0), score=score)

    def _learn(
        self,
        member: Member,
        x: Any,
        y: Any,
        answer: Any,
        id: str | None,
        sample: Sample | None,
        moment: int | None = None,
    ) -> None:
        """`answer` begins with the prediction and the probability that the reading was given."""
        if member.is_signal and (self._records or self._alarms.are_on):
            window, labelled = self._observe(member, ("labelled", x, y))
            for _, recorded in self._take_windows(
                member, [window] if window else [], y if labelled else None
            ):
                if labelled and self._records:
                    self._teach(member, window.features, y, [recorded])
                elif labelled:
                    self._models.keys.change(member, ("label", window.start, window.end, y))
        elif not self._records:
            self._models.keys.change(member, ("learn", x, y))
        elif self._history.bound:
            label = self._history.new_label(member.name, y, self._models.baseline(member), [])
            if sample is None or sample.label is not None:
                place, score = (moment or time.time_ns() // 1000, None, id), getattr(answer, "score", None)
                sample = self._samples.add(member.name, place, (), x, answer, label.id, score)
            label.samples.append(sample)
            self._history.record(self._models.learner(member), label)
            self._models.teach(member, x, y)
        else:
            self._models.teach(member, x, y)
        self._score(member, [answer[0]], y)

    def _teach(self, member: Member, contents: Any, y: Any, windows: list[Sample]) -> None:
        label = self._history.new_label(member.name, y, self._models.baseline(member), windows)
        self._history.record(self._models.learner(member), label)
        self._models.teach(member, contents, y)

    def _score(self, member: Member, predictions: list[Any], y: Any) -> None:
        self._store.assign(member.monitor, **member.monitor.scored(predictions, y))

    def _observe(self, member: Member, *changes: Change) -> Any:
        """Returns what the last change gives."""
        if self._records:
            self._history.trim()
            self._store.atomically(self._adopt_windows, member)
        return [self._models.keys.change(member, change) for change in changes][-1]

    def _take_windows(
        self, member: Member, windows: list[Window], y: Any = None, *, broken: bool = False
    ) -> list[tuple[Assessment, Any]]:
        """Assess the windows just observed, and move them into the file if they wait there."""
        member.monitor.seen_at, taken = time.time(), []
        if self._records:
            self._release(member)
        timeline = self._events.draft(member) if self._history.bound and (windows or broken) else None
        if timeline and broken:
            self._events.break_off(member.name, timeline)
        detector = self._alarms.detector(member) if windows else None
        for window in windows:
            span, sample = (times.as_number(window.start)[1], times.as_number(window.end)[1]), None
            answer = member.watch(self._assess(member, window.features, y, span, timeline, detector))
            window._score = answer.score
            if self._models.shared:
                window.prediction, window.probability, window._lone = *answer[:2], answer.lone
                window._classes, window._chances = (
                    list(answer.probabilities or ()),
                    list((answer.probabilities or {}).values()),
                )
            if self._records:
                told = window.prediction, window.probability
                sample = self._samples.add(
                    member.name, (*span, None), window._names, window._values, told, None, answer.score
                )
            taken.append((answer, sample))
        if windows and self._records and not self._history.bound:
            self._samples.keep_latest(member.name, member.engine.settings["max_waiting"])
        return taken

    def _adopt_windows(self, member: Member) -> None:
        """Those that the engine held before the fleet began to record them."""
        waiting, names = member.engine.waiting, member.engine.feature_names
        self._release(member)
        for start, end, values, prediction in waiting:
            self._samples.add(member.name, (start, end, None), names, values, (prediction, None))

    def _release(self, member: Member) -> None:
        if member.engine.reset_to is not None:
            self._samples.forget_times_after(member.name, member.engine.reset_to)
        if member.engine.waiting or member.engine.reset_to is not None:
            self._models.keys.change(member, ("release",))

    def _remember(self, member: Member, id: str, answer: Any, x: str | None, mark: int) -> None:
        self._store.put_reading(member.name, id, Seen(to_text(answer, "a label"), x, mark), self._max_waiting)

    def _recognise(self, member: Member, id: str, mark: int) -> Seen | None:
        """The earlier reading that this one repeats."""
        if (seen := self._store.reading(member.name, id)) is None:
            return None
        known = fingerprint(from_text(seen.x)) if seen.fingerprint is None and seen.x else seen.fingerprint
        if known in (None, mark):
            return seen
        member.monitor.reused, member.touched = member.monitor.reused + 1, True
        if self._reuse_ids:
            return None
        warnings.warn(
            "an id came again with other values, and was taken for the old reading. `stats` counts these. "
            "If devices reuse their ids, as after a reboot, pass reuse_ids=True to Fleet.",
            stacklevel=1,
        )
        return seen


def _block(member: Member, X: Any, t: Any) -> Change:
    rows, when = member.engine.block(X, t)
    tagged.encode(list(rows.names), "a feature name")
    return "block", Rows.of(rows.names, rows.take(slice(None)).copy(), rows.nominal), when  # X may be reused
