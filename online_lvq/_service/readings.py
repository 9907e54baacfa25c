"""Each reading's message, and its answers."""

import zlib
from collections.abc import Callable
from typing import Any

from online_lvq._ingest import payloads
from online_lvq._ingest.channels import Timer
from online_lvq._ingest.fields import Fields
from online_lvq._ingest.notices import log
from online_lvq._ingest.payloads import Send, optional, required
from online_lvq._inputs import times
from online_lvq._model.engine import is_unsure
from online_lvq._service.keys import Keys
from online_lvq.fleet._host import Host, Outcome, Reading, Traits

MOST_WINDOWS = 10_000  # in one block
_UNDATED = "readings without a time have waited at the broker, so they are dated at each key's usual pace"


class Readings:
    def __init__(
        self,
        host: Host,
        keys: Keys,
        fields: Fields,
        timer: Timer,
        send: Send | None,
        note: Callable[[Outcome], None],
    ) -> None:
        self._host, self._keys, self._fields, self._send, self._note = host, keys, fields, send, note
        self._timer = timer
        self._is_queued = self._has_warned = False  # of the latest message, and of its backlog

    def begin(self, is_queued: bool) -> None:
        """Before each message."""
        self._is_queued, self._has_warned = is_queued, self._has_warned and is_queued

    def take(self, key: str, body: Any) -> str:
        """One in the service's own form. Says what became of it. A bad one raises one of REFUSALS."""
        x = required(payloads.as_object(body), "x")
        with self._keys.admitted(key) as traits:
            # Without the history, only an id lets a label find its reading.
            is_timed = self._host.has_history or traits.window is not None
            id = optional(body, "id") if is_timed else required(body, "id")
            reading = Reading(key, x, self._timer.time(), id, body.get("t") if is_timed else None)
            if traits.window is None:
                reading.x = payloads.reading(x, self._fields.is_ignored)
                # Or a replayed machine's meters would suddenly be watched. A list is refused later.
                if traits.is_judged and list not in map(type, reading.x.values()):
                    fields = payloads.free_reading(reading.x, self._fields.is_ignored)
                    reading.x, reading.roles, _ = self._fields.split(key, fields)
            else:
                reading.x = payloads.rows(x, self._fields.is_ignored)
                reading.mark = zlib.crc32(repr((x, reading.t)).encode())  # a relay may add fields of its own
                reading.restart = body.get("restart") is True
            self._fields.report(key, self.answer(reading, traits).roles)
        return "answered"

    def repeat(self, key: str, now: float) -> bool:
        """Says whether the key's latest reading still stands. Nothing is answered."""
        if (outcome := self._host.repeat(key, now)) is not None:
            self._note(outcome)
        return outcome is not None

    def answer(self, reading: Reading, traits: Traits) -> Outcome:
        if traits.window is not None and reading.form is None:
            reading.form = "mended block"
            if len(reading.x) > MOST_WINDOWS * traits.hop:
                raise ValueError(f"a block may complete {MOST_WINDOWS:,} windows")
        elif reading.t is None and self._host.has_history:
            reading.is_queued = self._is_queued
            self.warn_if_queued(_UNDATED)
        self._note(outcome := self._host.observe(reading))
        if self._send is not None:
            self._reply(self._send, reading, traits, outcome)
        return outcome

    def break_off(self, key: str) -> None:
        self._note(self._host.break_off(key))

    def _reply(self, send: Send, reading: Reading, traits: Traits, outcome: Outcome) -> None:
        for reply in outcome.replies:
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
            send(reading.key, "prediction", body)

    def warn_if_queued(self, message: str) -> None:
        if self._is_queued and not self._has_warned:
            log.warning("%s; only a machine's own time would be exact", message)
            self._has_warned = True
