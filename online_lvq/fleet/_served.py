"""What a fleet needs behind a broker, which repeats some messages and reorders others."""

import zlib
from typing import Any

from online_lvq._model.storable import Glance
from online_lvq._native.atomic import at_once
from online_lvq.fleet._fleet import Fleet, guarded
from online_lvq.fleet._store import Seen
from online_lvq.fleet._text import from_text, identifier, to_text
from online_lvq.signals import SignalClassifier

EARLY_SECONDS, MOST_EARLY = 3600.0, 100_000  # how long, and how many, labels wait for their readings
Answer = tuple[Any, Any, Any, float, float]  # a window's start, end, prediction, probability and novelty


class ServedFleet(Fleet):
    @guarded
    def takes_signal(self, key: str) -> bool:
        return isinstance(self._member(key).model, SignalClassifier)

    @guarded
    def sampling_rate(self, key: str) -> Any:
        return self._signal(key).model.sampling_rate

    @guarded
    def take_reading(self, key: str, id: Any, x: dict[str, Any]) -> Glance:
        glance, name = self._answer(key, x, id), identifier(key, "a key")
        for ticket, y in self._store.early_labels(name, identifier(id, "an id")):
            self._store.drop_early_label(name, ticket)
            self.label_one(key, id, from_text(y))
        return glance

    @guarded
    def take_label(self, key: str, id: Any, y: Any) -> str:
        """Says what became of it."""
        if self.label_one(key, id, y):
            return "learned"
        name, ticket = identifier(key, "a key"), identifier(id, "an id")
        if self._store.reading(name, ticket):
            return "repeated"
        self._store.keep_early_label(name, ticket, to_text(y, "a label"))
        return "early"

    @guarded
    def take_block(self, key: str, id: Any, X: Any, t: Any, *, restart: bool, payload: bytes) -> list[Answer]:
        member, ticket, mark = self._signal(key), identifier(id, "an id"), zlib.crc32(payload)
        if seen := self._recognise(member, ticket, mark):
            return from_text(seen.prediction)
        if restart:
            member.model._block(X, t)  # so that a bad block does not even restart
            self.restart(key)
        windows, judge = self.observe_many(key, X, t), member.model.model.novelty_one
        answers = [
            (*map(_plain_time, (w.start, w.end)), w.prediction, w.probability, judge(w.features))
            for w in windows
        ]
        seen = Seen(to_text(answers, "a label"), None, mark)
        at_once(*self._store.putting_reading(member.name, ticket, seen, self._max_waiting))
        return answers  # type: ignore[return-value]

    @guarded
    def take_interval(self, key: str, start: Any, end: Any, y: Any, text: str) -> str:
        """An interval that reaches past the signal is kept, as `text`, for the windows still to come."""
        model = self._signal(key).model
        learned = self.label_between(key, start, end, y)
        if model._has_passed(end):
            self._store.drop_early_label(identifier(key, "a key"), text)
            return "learned" if learned else "repeated"
        self._store.keep_early_label(identifier(key, "a key"), text, to_text(y, "a label"))
        return "early"

    @guarded
    def early_intervals(self, key: str) -> list[tuple[str, Any]]:
        return [(text, from_text(y)) for text, y in self._store.early_labels(identifier(key, "a key"))]

    @guarded
    def drop_interval(self, key: str, text: str) -> None:
        self._store.drop_early_label(identifier(key, "a key"), text)

    @guarded
    def expire_early_labels(self) -> int:
        return self._store.expire_early_labels(EARLY_SECONDS, MOST_EARLY)


def _plain_time(t: Any) -> Any:
    return t.isoformat() if hasattr(t, "isoformat") else t
