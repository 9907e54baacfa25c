"""Each reading's message, and its answers."""

import time
import zlib
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from online_lvq._ingest import payloads
from online_lvq._ingest.channels import Channels, Measurements
from online_lvq._ingest.fields import Fields
from online_lvq._ingest.notices import log
from online_lvq._ingest.payloads import Body, Send, optional, required
from online_lvq._inputs import times
from online_lvq._model.engine import is_unsure
from online_lvq._service.keys import Keys
from online_lvq._service.topics import Route
from online_lvq.fleet._host import Outcome, Reading, Traits

MOST_WINDOWS = 10_000  # in one block
_UNDATED = "readings without a time have waited at the broker, so they are dated at each key's usual pace"


class Readings:
    def __init__(
        self, observe: Callable[[Reading], Outcome], has_history: bool, keys: Keys, fields: Fields, send: Send
    ) -> None:
        self._observe, self._keys, self._fields, self._send = observe, keys, fields, send
        self._has_history, self.channels = has_history, Channels()
        self._is_queued = self._has_warned = False  # of the latest message, and of its backlog

    def take(self, route: Route, payload: bytes, is_queued: bool) -> str:
        """Says what became of it. A bad one raises one of REFUSALS."""
        self._is_queued, self._has_warned = is_queued, self._has_warned and is_queued
        body = payloads.decoded(payload, bare=route.channel is not None)
        if route.is_free and not (route.is_ours and isinstance(body, dict) and "x" in body):
            return self._take_free(route, body)
        key, x = route.key, required(payloads.as_object(body), "x")
        with self._keys.admitted(key) as traits:
            # Without the history, only an id lets a label find its reading.
            is_timed = self._has_history or traits.window is not None
            id = optional(body, "id") if is_timed else required(body, "id")
            reading = Reading(key, x, time.time(), id, body.get("t") if is_timed else None)
            if traits.window is None:
                reading.x = self._fields.without_ignored(payloads.reading(x))
            else:
                reading.x = [*map(self._fields.without_ignored, payloads.rows(x))]
                reading.mark = zlib.crc32(repr((x, reading.t)).encode())  # a relay may add fields of its own
                reading.restart = body.get("restart") is True
            self._answer(reading, traits)
        return "answered"

    def answer(self, measurements: Measurements) -> None:
        """For those from a pattern's topic."""
        key, x, t, held = measurements
        with self._keys.admitted(key) as traits:
            x = self._fields.as_block(key, x) if (traits.window or 1) > 1 else _unlisted(x)
            reading = Reading(key, x, time.time(), t=t, held=held)
            if traits.window is not None:
                reading.x, reading.held = payloads.rows(x), ()
                if t is None and traits.time_kind in (times.UNTIMED, times.AWARE):
                    reading.t = [datetime.now(UTC)] * len(reading.x)
                    self._warn_if_queued("blocks without a time have waited at the broker, and are dated now")
            self._answer(reading, traits)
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
            self.answer(Measurements(key, x, t))
            return "answered"
        with self._keys.admitted(key, len(self.channels.latest) * (key not in self.channels.latest)):
            complete = list(self.channels.add(key, x, t))
        for measurements in complete:
            self.answer(measurements)
        return "joined"

    def _answer(self, reading: Reading, traits: Traits) -> None:
        if traits.window is not None:
            reading.form = "mended block"
            if len(reading.x) > MOST_WINDOWS * traits.hop:
                raise ValueError(f"a block may complete {MOST_WINDOWS:,} windows")
        elif reading.t is None and self._has_history:
            reading.is_queued = self._is_queued
            self._warn_if_queued(_UNDATED)
        for reply in self._observe(reading).replies:
            body = {} if reading.id is None else {"id": reading.id}
            if traits.window is not None:
                body["start"], body["end"] = (
                    times.as_time(reply.time_kind, t) for t in (reply.start, reply.end)
                )
            elif reading.id is None:
                body["t"] = times.as_time(reply.time_kind, reply.start)
            answer = reply.answer
            body |= {"y": answer.prediction, "probability": answer.probability, "novelty": answer.novelty}
            body |= {"unsure": is_unsure(answer.probability, answer.lone), "score": answer.score}
            self._send(reading.key, "prediction", body)

    def _warn_if_queued(self, message: str) -> None:
        if self._is_queued and not self._has_warned:
            log.warning("%s; only a device's own time would be exact", message)
            self._has_warned = True


def _unlisted(x: Body) -> Body:
    """With a field for each value of a list."""
    payloads.check_fields(sum(len(value) if type(value) is list else 1 for value in x.values()))
    return payloads.reading({n: dict(enumerate(v, 1)) if type(v) is list else v for n, v in x.items()})
