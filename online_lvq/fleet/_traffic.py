"""The way of a key's readings and labels: each is recognised, answered, recorded and learned once."""

import time
from typing import Any

from online_lvq._inputs.frames import Rows
from online_lvq._model.engine import Assessment
from online_lvq._signals import times
from online_lvq._signals.waiting import Window
from online_lvq._storage import tagged
from online_lvq.fleet._alarms import MOST_TAUGHT, Alarms
from online_lvq.fleet._history import History
from online_lvq.fleet._intake import Intake
from online_lvq.fleet._members import Member
from online_lvq.fleet._models import Models
from online_lvq.fleet._samples import Sample
from online_lvq.fleet._store import Seen, Store
from online_lvq.fleet._text import fingerprint, from_text, plain_time, to_text


class Traffic:
    """Each method runs inside `Store.atomically`. Ids come as the file's text."""

    def __init__(
        self, store: Store, models: Models, history: History, alarms: Alarms, intake: Intake, max_waiting: int
    ) -> None:
        self._store, self._models, self._history, self._samples = store, models, history, history.samples
        self._alarms, self._intake, self._records = alarms, intake, intake.records
        self._max_waiting = max_waiting

    def answer(self, member: Member, x: Any, id: str | None, t: Any, held: Any) -> Assessment:
        if id is None and t is None and self._intake.is_plain:
            return member.watch(self._models.assess(member, x))
        readings = self._models.checked(member, x)
        mark = 0 if id is None else fingerprint(readings)
        if id is not None and (seen := self._recognise(member, id, mark)):
            return self._repeat(member, readings, from_text(seen.prediction))
        answer, moment = self._intake.reading(member, readings, t, held=held)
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
        self._store.mark_learned(name, id, to_text(y, "a label"))
        return True

    def learn(self, member: Member, x: Any, y: Any, id: str | None, t: Any) -> bool:
        readings = self._models.checked(member, x)
        mark = 0 if id is None else fingerprint(readings)
        if id is not None and (seen := self._recognise(member, id, mark)):
            if seen.x is None or self._records:
                return seen.x is not None and self.label(member.name, id, y)
            self._learn(member, readings, y, (from_text(seen.prediction), None), id, None)
            self._store.mark_learned(member.name, id, to_text(y, "a label"))
            return True
        if member.is_signal:  # or the reading would be observed, and only then its label refused
            self._models.learner(member).model.check_label(y)
        answer, moment = self._intake.reading(member, readings, t, y, may_repeat=id is None)
        self._learn(member, readings, y, answer, id, None, moment)
        if answer.score is not None:
            self._alarms.note_label(y, [answer.score])
        if id is not None:
            self._remember(member, id, answer.prediction, None, mark, to_text(y, "a label"))
        member.watch(answer)
        return True

    def observe_one(self, member: Member, x: Any, t: Any) -> Window | None:
        window = self._intake.observe(member, ("observe", self._models.checked(member, x), t))
        self._intake.windows(member, [window] if window else [])
        return window

    def observe_many(self, member: Member, X: Any, t: Any, mend_clock: bool) -> list[Window]:
        rows, when = _block(member, X, None if mend_clock else t)
        if mend_clock:
            return [window for window, *_ in self._intake.mended_block(member, rows, t, False)]
        return self._intake.block(member, ("block", rows, when))

    def answer_block(
        self, member: Member, X: Any, t: Any, id: str | None, mark: int, restart: bool
    ) -> list[Any]:
        """Each window's times, prediction, probability, novelty, `unsure` and score, as first given."""
        if id is not None and (seen := self._recognise(member, id, mark)):
            return from_text(seen.prediction)
        answers = []
        for w, answer, _ in self._intake.mended_block(member, _block(member, X, None)[0], t, restart):
            span = plain_time(w.start), plain_time(w.end)
            answers.append((*span, w.prediction, w.probability, answer.novelty, w.unsure, w.score))
        if id is not None:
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
            elif self._history.bound and self._samples.has_any(member.name, *span):  # its label is confirmed
                self.dismiss(member, start, end)
        elif answers := [window.prediction for window in member.engine.between(start, end)]:
            self._models.keys.change(member, ("label", start, end, y))
        if answers:
            self._score(member, answers, y)
        return len(answers)

    def interval(self, member: Member, start: Any, end: Any) -> tuple[float, float]:
        """Its ends as numbers, once all the key's windows are in the file."""
        if member.is_signal and self._records:
            self._intake.adopt_windows(member)
        return member.interval(start, end)

    def dismiss(self, member: Member, start: Any, end: Any) -> None:
        if member.enrolled:
            span = self.interval(member, start, end)
            self._store.write("INSERT OR IGNORE INTO dismissed VALUES (?, ?, ?)", member.name, *span)

    def accept(self, member: Member, samples: list[Sample], y: Any) -> None:
        """They have got this label. If it is normal, the key's detector learns those that alarmed."""
        if y is not None:
            self._alarms.note_label(y, [sample.score for sample in samples])
        if y in self._alarms.normal:
            alarms = [sample for sample in samples if (sample.score or 0.0) > 1][-MOST_TAUGHT:]
            self._alarms.accept(member, [*map(self._samples.as_dict, alarms)])

    def mark_readings(self, member: Member, samples: list[Sample], y: Any) -> None:
        """Plain readings with ids wait for a label, unless they have one."""
        latest = (
            "SELECT max(id) FROM history WHERE key = own.key AND reading = own.reading"  # ids may be reused
        )
        reading = f"SELECT reading FROM history AS own WHERE id = ? AND id = ({latest})"
        label = None if y is None else to_text(y, "a label")
        for sample in () if member.is_signal else samples:
            x = to_text(self._samples.as_dict(sample), "a feature name") if y is None else None
            self._store.write(
                f"UPDATE readings SET x = ?, y = ? WHERE key = ? AND id = ({reading})",
                x,
                label,
                member.name,
                sample.id,
            )

    def has_seen(self, name: str, id: str) -> bool:
        return bool(self._store.reading(name, id) or self._recorded(name, id))

    def label_of(self, name: str, id: str) -> str | None:
        """As text, if the reading is among the key's latest."""
        return seen.y if (seen := self._store.reading(name, id)) else None

    def _recorded(self, name: str, id: str) -> Sample | None:
        return self._samples.reading(name, id) if self._history.bound else None

    def _repeat(self, member: Member, x: dict[Any, Any], first: Any) -> Assessment:
        answer = self._models.assess(member, x, probabilities=True)
        chances = answer.probabilities or {}
        trust = answer.probability / max(chances.values(), default=1.0)
        score = None if member.is_signal else self._alarms.score(member, x)
        return answer._replace(prediction=first, probability=trust * chances.get(first, 0.0), score=score)

    def _learn(
        self, member: Member, x: Any, y: Any, answer: Any, id: Any, sample: Sample | None, moment: Any = None
    ) -> None:
        """`answer` begins with the prediction and the probability that the reading was given."""
        if member.is_signal and not self._intake.is_plain:
            window, labelled = self._intake.observe(member, ("labelled", x, y))
            for *_, recorded in self._intake.windows(
                member, [window] * bool(window), y if labelled else None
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

    def _remember(
        self, member: Member, id: str, answer: Any, x: str | None, mark: int, y: str | None = None
    ) -> None:
        self._store.put_reading(
            member.name, id, Seen(to_text(answer, "a label"), x, mark, y), self._max_waiting
        )

    def _recognise(self, member: Member, id: str, mark: int) -> Seen | None:
        """The earlier reading that this one repeats. A known id with other values is a new reading."""
        seen = self._store.reading(member.name, id)
        if seen is None or seen.fingerprint == mark:
            return seen
        member.monitor.reused, member.touched = member.monitor.reused + 1, True
        return None


def _block(member: Member, X: Any, t: Any) -> tuple[Rows, times.Times]:
    rows, when = member.engine.block(X, t)
    tagged.encode(list(rows.names), "a feature name")
    return Rows.of(rows.names, rows.take(slice(None)).copy(), rows.nominal), when  # X may be reused
