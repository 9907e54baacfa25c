"""Each reading's message, and its answers."""

import zlib
from datetime import UTC, datetime
from typing import Any

from online_lvq._model.engine import is_unsure
from online_lvq._mqtt import payloads
from online_lvq._mqtt.channels import Channels, Reading
from online_lvq._mqtt.fields import Fields
from online_lvq._mqtt.keys import Keys
from online_lvq._mqtt.payloads import Body, Send, as_time, optional, required
from online_lvq._mqtt.topics import Route
from online_lvq._signals import times
from online_lvq.fleet._members import Member

MOST_WINDOWS = 10_000  # in one block
_ANSWER = ("y", "probability", "novelty", "unsure", "score")


class Readings:
    def __init__(self, keys: Keys, fields: Fields, send: Send) -> None:
        self._keys, self._engine, self._fields, self._send = keys, keys.engine, fields, send
        self._has_history, self.channels = self._engine.history.bound > 0, Channels()

    def take(self, route: Route, payload: bytes) -> str:
        """Says what became of it. A bad one raises one of REFUSALS."""
        body = payloads.decoded(payload, bare=route.channel is not None)
        if route.is_free and not (route.is_ours and isinstance(body, dict) and "x" in body):
            return self._take_free(route, body)
        key, x = route.key, required(payloads.as_object(body), "x")
        with self._keys.admitted(key) as member:
            # Without the history, only an id lets a label find its reading.
            id = optional(body, "id") if self._has_history or member.is_signal else required(body, "id")
            if member.is_signal:
                mark = zlib.crc32(repr((x, body.get("t"))).encode())  # a relay may add fields of its own
                rows, t = [*map(self._fields.without_ignored, payloads.rows(x))], as_time(body.get("t"))
                self._answer_block(key, member, rows, t, id, mark=mark, restart=body.get("restart") is True)
            else:
                x = self._fields.without_ignored(payloads.reading(x))
                t = as_time(body.get("t")) if self._has_history else None
                self._answer_plain(member, Reading(key, x, t), id)
        return "answered"

    def answer(self, reading: Reading) -> None:
        """For the measurements from a pattern's topic."""
        key, x, t, _ = reading
        with self._keys.admitted(key) as member:
            x = self._fields.as_block(key, x) if member.cuts_windows else _unlisted(x)
            if member.is_signal:
                rows = payloads.rows(x)
                if t is None and member.time_kind in (times.UNTIMED, times.AWARE):
                    t = [datetime.now(UTC)] * len(rows)
                self._answer_block(key, member, rows, t, None)
            else:
                self._answer_plain(member, reading._replace(x=x), None)
        self._fields.watch(key, x)

    def _take_free(self, route: Route, body: Any) -> str:
        key = route.key
        fields = payloads.free_reading(body if route.channel is None else {route.channel: body})
        x, t = self._fields.split(key, fields)
        if not x:
            return "ignored"
        if route.group is not None:
            self._keys.join(key, route.group)
        if route.channel is None:
            self.answer(Reading(key, x, t))
            return "answered"
        with self._keys.admitted(key, len(self.channels.latest) * (key not in self.channels.latest)):
            complete = list(self.channels.add(key, x, t))
        for reading in complete:
            self.answer(reading)
        return "joined"

    def _answer_plain(self, member: Member, reading: Reading, id: Any) -> None:
        key, x, t, held = reading
        found = self._engine.run(self._engine.answer, key, x, id, t, held)
        place = {"t": times.as_time(member.time_kind, member.last_time)} if id is None else {"id": id}
        unsure = is_unsure(found.probability, found.lone)
        self._send_answer(
            key, place, (found.prediction, found.probability, found.novelty, unsure, found.score)
        )

    def _answer_block(self, key: str, member: Member, rows: list[Body], t: Any, id: Any, **more: Any) -> None:
        if len(rows) > MOST_WINDOWS * member.engine.hop:
            raise ValueError(f"a block may complete {MOST_WINDOWS:,} windows")
        for start, end, *answer in self._engine.run(self._engine.answer_block, key, rows, t, id, **more):
            self._send_answer(key, ({} if id is None else {"id": id}) | {"start": start, "end": end}, answer)

    def _send_answer(self, key: str, place: Body, answer: Any) -> None:
        self._send(key, "prediction", place | dict(zip(_ANSWER, answer, strict=True)))


def _unlisted(x: Body) -> Body:
    """With a field for each value of a list."""
    payloads.check_fields(sum(len(value) if type(value) is list else 1 for value in x.values()))
    return payloads.reading({n: dict(enumerate(v, 1)) if type(v) is list else v for n, v in x.items()})
