"""What each message means for the fleet, and what is answered."""

import contextlib
import zlib
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from online_lvq._model.engine import is_unsure
from online_lvq._mqtt import payloads
from online_lvq._mqtt.channels import Channels, Reading
from online_lvq._mqtt.fields import Fields
from online_lvq._mqtt.logs import log
from online_lvq._mqtt.payloads import Body, as_time, optional, required
from online_lvq._mqtt.topics import LONGEST_KEY, Route
from online_lvq._signals import times
from online_lvq.fleet import Fleet
from online_lvq.fleet._fleet import engine_of_fleet
from online_lvq.fleet._members import Member
from online_lvq.fleet._models import FIRST_GROUP
from online_lvq.fleet._receipts import Receipt, label_interval, label_reading
from online_lvq.fleet._text import from_text, identifier

LARGEST_PAYLOAD, MOST_WINDOWS, MOST_VALUES = 1 << 20, 10_000, 1 << 20  # in one message
REFUSALS = (ValueError, TypeError, OverflowError, RecursionError)
_ANSWER = ("y", "probability", "novelty", "unsure", "score")


class Handler:
    def __init__(
        self, fleet: Fleet, max_keys: int, fields: Fields, send: Callable[[str, str, Body], None]
    ) -> None:
        """`send` is given the key, the kind and the body of each answer and receipt."""
        self.fleet, self._max_keys, self._fields, self._send = fleet, max_keys, fields, send
        self.engine, self.n_keys, self.channels = engine_of_fleet(fleet), len(fleet), Channels()
        self._has_history = self.engine.history.bound > 0
        unwanted = ["unsure"] * (not self.engine.models.shared) + ["score"] * (not self.engine.alarms.are_on)
        self._wanted = [(place, name) for place, name in enumerate(_ANSWER) if name not in unwanted]

    def handle(self, route: Route, payload: bytes) -> str:
        """Says what became of the message. It raises one of REFUSALS if it is bad."""
        if len(route.key) > LONGEST_KEY or len(route.group or "") > LONGEST_KEY:
            raise ValueError(f"a key or a group may have {LONGEST_KEY} characters")
        if route.kind == "label":
            return self._label(route.key, payload)
        body = _body(payload, bare=route.channel is not None)
        if route.is_free and not (route.is_ours and isinstance(body, dict) and "x" in body):
            return self._free_reading(route, body)
        x, member = required(_as_object(body), "x"), self._member(route.key)
        # Without the history, only an id lets a label find its reading.
        id = optional(body, "id") if self._has_history or member.is_signal else required(body, "id")
        with self._counting(member):
            if member.is_signal:
                # A relay may add fields of its own. An earlier release took the whole payload for the mark.
                marks = [zlib.crc32(repr((x, body.get("t"))).encode()), zlib.crc32(payload)]
                rows = [*map(self._fields.without_ignored, payloads.rows(x))]
                self._answer_block(
                    route.key, member, rows, as_time(body.get("t")), id, marks, body.get("restart") is True
                )
            else:
                x = self._fields.without_ignored(payloads.reading(x))
                self._answer_reading(member, Reading(route.key, x, self._stamp(body)), id)
        return "answered"

    def answer(self, reading: Reading) -> None:
        """For the measurements from a pattern's topic."""
        member, (key, x, t, _) = self._member(reading.key), reading
        with self._counting(member):
            x = self._fields.shaped(key, x, for_windows=member.is_signal and not member.engine.passing)
            if not member.is_signal:
                self._answer_reading(member, reading._replace(x=x), None)
            elif (n := max(map(_length, x.values()), default=0)) * len(x) > MOST_VALUES:
                raise ValueError(f"a block may have {MOST_VALUES:,} values")
            else:
                self._answer_block(key, member, payloads.rows(x), [datetime.now(UTC)] * n if t is None else t)
        self._fields.watch(key, x)

    def send_late_receipts(self) -> None:
        """For the labels that have stopped waiting."""
        while self.engine.early.ended:
            label, reason = self.engine.early.ended.popleft()
            place = (
                dict(zip(("start", "end"), label.interval(), strict=True))
                if label.is_interval
                else {"id": from_text(label.id)}
            )
            self._send_receipt(
                from_text(label.key), place | {"y": from_text(label.y)}, Receipt("late", label.taught, reason)
            )

    def _free_reading(self, route: Route, body: Any) -> str:
        fields = payloads.free_reading(body if route.channel is None else {route.channel: body})
        x, t = self._fields.split(route.key, fields)
        if not x:
            return "ignored"
        if route.group is not None:
            self._join(route.key, route.group)
        if route.channel is None:
            self.answer(Reading(route.key, x, t))
            return "answered"
        if route.key not in self.channels.latest:
            self._check_room(self._member(route.key), len(self.channels.latest))
        for reading in self.channels.add(route.key, x, t):
            self.answer(reading)
        return "joined"

    def _join(self, key: str, group: str) -> None:
        """Only once, since a move makes two groups learn again."""
        with self._counting(member := self._member(key)):
            if member.monitor.key_group == FIRST_GROUP:
                self.fleet.set_group(key, group)
            elif (own := member.monitor.key_group) != identifier(group, "a group"):
                log.warning("the key %r came under the group %r, but stays in %.300s", key, group, own)

    def _member(self, key: str) -> Member:
        return self.engine.run(self.engine.member, key)

    def _check_room(self, member: Member, n_keys: int) -> None:
        if not member.enrolled and n_keys >= self._max_keys:
            raise ValueError(f"the fleet already has {n_keys:,} keys; raise --max-keys, or delete some")

    def _counting(self, member: Member) -> Any:
        return contextlib.nullcontext() if member.enrolled else self._enrolling(member)

    @contextlib.contextmanager
    def _enrolling(self, member: Member) -> Any:
        self._check_room(member, self.n_keys)
        try:
            yield
        finally:
            self.n_keys += from_text(member.name) in self.fleet

    def _stamp(self, body: Body) -> Any:
        """Earlier releases ignored a plain reading's "t", so one that is no time is no error."""
        with contextlib.suppress(*REFUSALS):
            if self._has_history and (t := as_time(body.get("t"))) is not None:
                times.as_number(t)
                return t
        return None

    def _answer_reading(self, member: Member, reading: Reading, id: Any) -> None:
        key, x, t, held = reading
        a = self.engine.run(self.engine.answer, key, x, id, t, held)
        place = {"t": times.as_time(member.time_kind, member.last_time)} if id is None else {"id": id}
        self._send_answer(
            key, place, (a.prediction, a.probability, a.novelty, is_unsure(a.probability, a.lone), a.score)
        )

    def _answer_block(
        self,
        key: str,
        member: Member,
        rows: list[Body],
        t: Any,
        id: Any = None,
        marks: Any = (),
        restart: bool = False,
    ) -> None:
        if len(rows) > MOST_WINDOWS * member.engine.hop:
            raise ValueError(f"a block may complete {MOST_WINDOWS:,} windows")
        windows = self.engine.run(self.engine.answer_block, key, rows, t, id, marks=marks, restart=restart)
        for start, end, *answer in windows:
            self._send_answer(key, ({} if id is None else {"id": id}) | {"start": start, "end": end}, answer)

    def _send_answer(self, key: str, place: Body, answer: Any) -> None:
        """One that an older format stored has fewer parts."""
        self._send(
            key, "prediction", place | {name: answer[i] for i, name in self._wanted if i < len(answer)}
        )

    def _label(self, key: str, payload: bytes) -> str:
        echo: Body = {}
        try:
            body = _as_object(_body(payload))
            echo = {name: optional(body, name) for name in ("id", "start", "end", "y") if name in body}
            receipt = self._apply_label(key, body)
        except REFUSALS as error:
            echo = {name: value for name, value in echo.items() if not isinstance(value, dict | list)}
            self._send(
                key,
                "receipt",
                echo | _receipt_fields(Receipt("skipped", 0, f"It was refused: {error!s:.300}")),
            )
            raise
        self._send_receipt(key, echo, receipt)
        return receipt.outcome

    def _apply_label(self, key: str, body: Body) -> Receipt:
        replace = body.get("replace") is True
        if body.get("y") is None and not (replace and "y" in body):
            raise ValueError('the payload needs "y", which may be null only with "replace": true')
        with self._counting(member := self._member(key)):
            if "start" in body or member.is_signal:
                start, end = (as_time(required(body, name)) for name in ("start", "end"))
                return self.engine.run(
                    label_interval, self.engine, key, start, end, body["y"], replace=replace
                )
            return self.engine.run(
                label_reading, self.engine, key, required(body, "id"), body["y"], replace=replace
            )

    def _send_receipt(self, key: str, echo: Body, receipt: Receipt) -> None:
        is_usual = "start" not in echo and receipt.outcome != "late"  # as when the broker repeats or reorders
        if not (receipt.taught or is_usual or receipt.outcome in ("early", "learned")):
            log.warning("a label for %r taught nothing. %.300s", key, receipt.reason)
        self._send(key, "receipt", echo | _receipt_fields(receipt))


def _receipt_fields(receipt: Receipt) -> Body:
    return {"taught": receipt.taught, "waiting": receipt.outcome == "early", "reason": receipt.reason}


def _body(payload: bytes, *, bare: bool = False) -> Any:
    if len(payload) > LARGEST_PAYLOAD:
        raise ValueError(f"a payload may have {LARGEST_PAYLOAD:,} bytes")
    return payloads.decoded(payload, bare=bare)


def _as_object(body: Any) -> Body:
    if not isinstance(body, dict):
        raise ValueError("the payload must be a JSON object")
    return body


def _length(value: Any) -> int:
    return len(value) if type(value) is list else 1
