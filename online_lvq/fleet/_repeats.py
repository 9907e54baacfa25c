"""Each key's latest ids, by which a reading that is delivered twice is known."""

import dataclasses
from typing import Any

from online_lvq._inputs import times
from online_lvq._model.engine import Assessment, is_unsure
from online_lvq.fleet._history import History
from online_lvq.fleet._machine import Machine
from online_lvq.fleet._messages import Reading, Reply
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.keys import Seen
from online_lvq.fleet._store.text import fingerprint, from_text, to_text


class Repeats:
    def __init__(self, store: Store, history: History, most: int) -> None:
        self._store, self._history, self._most = store, history, most

    def recognise(self, machine: Machine, id: str, reading: Reading, x: Any) -> Seen | None:
        """The earlier reading that this one repeats. A known id with other values is a new reading."""
        seen = self._store.keys.seen(machine.name, id)
        if seen is None or seen.fingerprint == _mark(reading, x):
            return seen
        machine.stats.reused += 1
        self._stop_waiting(machine, id)
        return None

    def remember(self, machine: Machine, id: str, reading: Reading, x: Any, replies: list[Reply]) -> None:
        if reading.form is None:
            answer = replies[0].answer.prediction if replies else None
        else:
            answer = [*map(_stored, replies)]
        y = None if reading.y is None else to_text(reading.y, "a label")
        seen = Seen(_mark(reading, x), to_text(answer, "a label"), y)
        for forgotten in self._store.keys.remember(machine.name, id, seen, self._most):
            self._stop_waiting(machine, forgotten)

    @staticmethod
    def as_before(answer: Assessment, first: str) -> Assessment:
        """With the prediction that was first given, and that one's probability now."""
        chances, prediction = answer.probabilities or {}, from_text(first)
        trust = answer.probability / max(chances.values(), default=1.0)
        return dataclasses.replace(
            answer, prediction=prediction, probability=trust * chances.get(prediction, 0.0)
        )

    @staticmethod
    def block_replies(first: str) -> list[Reply]:
        replies = []
        for start, end, prediction, probability, novelty, unsure, score in from_text(first):
            answer = Assessment(prediction, probability, novelty, 0.0, 0, lone=unsure, score=score)
            replies.append(Reply(answer, *times.as_number(start), times.as_number(end)[1]))
        return replies

    def _stop_waiting(self, machine: Machine, id: str) -> None:
        if not self._history.is_on:
            self._store.samples.drop_reading(machine.name, id)


def _mark(reading: Reading, x: Any) -> int:
    return fingerprint(x) if reading.form is None else reading.mark


def _stored(reply: Reply) -> tuple[Any, ...]:
    start, end = (times.as_json(times.as_time(reply.time_kind, time)) for time in (reply.start, reply.end))
    answer = reply.answer
    unsure = is_unsure(answer.probability, answer.lone)
    return start, end, answer.prediction, answer.probability, answer.novelty, unsure, answer.score
