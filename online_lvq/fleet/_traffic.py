"""The way of a key's readings and labels: each is recognised, answered, recorded and learned once."""

import time
import warnings
from typing import Any

from online_lvq._inputs.frames import Rows
from online_lvq._model.engine import Assessment
from online_lvq._signals.waiting import Window
from online_lvq._storage import tagged
from online_lvq.fleet._members import Member, Members
from online_lvq.fleet._monitor import READING_MEMORY
from online_lvq.fleet._store import Seen, Store
from online_lvq.fleet._text import fingerprint, from_text, plain_time, to_text


class Traffic:
    """Each method runs inside `Store.atomically`. Ids come as the file's text."""

    def __init__(self, store: Store, members: Members, max_waiting: int, reuse_ids: bool) -> None:
        self._store, self._members = store, members
        self._max_waiting, self._reuse_ids = max_waiting, reuse_ids

    def answer(self, member: Member, x: Any, id: str) -> Assessment:
        readings = member.checked(x)
        if seen := self._recognise(member, id, mark := fingerprint(readings)):
            first, answer = from_text(seen.prediction), member.engine.assess(readings, probabilities=True)
            return answer._replace(prediction=first, probability=answer.probabilities.get(first, 0.0))
        answer = member.engine.assess(readings)
        self._members.enrol(member)
        self._remember(member, id, answer.prediction, to_text(readings, "a feature name"), mark)
        return member.watch(answer)

    def label(self, name: str, id: str, y: Any) -> bool:
        seen = self._store.reading(name, id)
        if seen is None or seen.x is None:
            return False
        self._learn(self._members.get(name), from_text(seen.x), y, from_text(seen.prediction))
        self._store.mark_learned(name, id)
        return True

    def learn(self, member: Member, x: Any, y: Any, id: str | None) -> bool:
        readings = member.checked(x)
        if id is not None and (seen := self._recognise(member, id, fingerprint(readings))):
            if seen.x is not None:
                self._learn(member, readings, y, from_text(seen.prediction))
                self._store.mark_learned(member.name, id)
            return seen.x is not None
        answer = member.engine.assess(readings)
        self._learn(member, readings, y, answer.prediction)
        if id is not None:
            self._remember(member, id, answer.prediction, None, fingerprint(readings))
        member.watch(answer)
        return True

    def observe_one(self, member: Member, x: Any, t: Any) -> Window | None:
        window = self._members.change(member, ("observe", member.checked(x), t))
        self._watch_windows(member, [window] if window else [])
        return window

    def observe_many(self, member: Member, X: Any, t: Any) -> list[Window]:
        windows = self._observe(member, X, t)
        self._watch_windows(member, windows[-2 * READING_MEMORY :])
        return windows

    def answer_block(self, member: Member, X: Any, t: Any, id: str, mark: int, restart: bool) -> list[Any]:
        """Each window's start, end, prediction, probability and novelty. A repeat gets the same again."""
        if seen := self._recognise(member, id, mark):
            return from_text(seen.prediction)
        windows = self._observe(member, X, t, restart)
        answers = [
            (plain_time(w.start), plain_time(w.end), w.prediction, w.probability, answer.novelty)
            for w, answer in zip(windows, self._watch_windows(member, windows), strict=True)
        ]
        self._remember(member, id, answers, None, mark)
        return answers

    def label_between(self, member: Member, start: Any, end: Any, y: Any) -> int:
        if answers := [window.prediction for window in member.engine.between(start, end)]:
            self._members.change(member, ("label", start, end, y))
            self._store.assign(member.monitor, **member.monitor.scored(answers, y))
        return len(answers)

    def _observe(self, member: Member, X: Any, t: Any, restart: bool = False) -> list[Window]:
        rows, when = member.engine.block(X, t)
        tagged.encode(list(rows.names), "a feature name")
        rows = Rows.of(rows.names, rows.take(slice(None)).copy(), rows.nominal)  # the caller may reuse X
        if restart:
            self._members.change(member, ("restart",))
        return self._members.change(member, ("block", rows, when))

    def _watch_windows(self, member: Member, windows: list[Window]) -> list[Assessment]:
        member.monitor.seen_at = time.time()
        return [member.watch(member.engine.model.assess(window.features)) for window in windows]

    def _learn(self, member: Member, x: dict[Any, Any], y: Any, prediction: Any) -> None:
        self._members.change(member, ("learn", x, y))
        self._store.assign(member.monitor, **member.monitor.scored([prediction], y))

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
