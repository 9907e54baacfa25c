"""What each message means for the fleet, and what is answered. docs/service.md gives the payloads."""

import json
import logging
import zlib
from datetime import datetime, timedelta
from typing import Any

from online_lvq._inputs.readings import flattened
from online_lvq.fleet import Fleet
from online_lvq.fleet._fleet import engine_of_fleet

TOPICS = ("sensors/+/reading", "sensors/+/label")
LARGEST_PAYLOAD, LONGEST_KEY = 1 << 20, 200
REFUSALS = (ValueError, TypeError, OverflowError, RecursionError)
_ANSWER = ("y", "probability", "novelty", "unsure", "score")
Body = dict[str, Any]
log = logging.getLogger("online_lvq.serve")


class Handler:
    def __init__(self, fleet: Fleet, max_keys: int) -> None:
        self.fleet, self._max_keys = fleet, max_keys
        self.engine, self.n_keys = engine_of_fleet(fleet), len(fleet)

    def handle(self, key: str, kind: str, payload: bytes) -> tuple[str, list[Body]]:
        """What became of the message, and the answers to publish. It raises one of REFUSALS if it is bad."""
        if len(payload) > LARGEST_PAYLOAD or len(key) > LONGEST_KEY:
            raise ValueError(
                f"the limits are {LARGEST_PAYLOAD:,} bytes of payload and {LONGEST_KEY} characters of key"
            )
        body = json.loads(payload)
        if not isinstance(body, dict):
            raise ValueError("the payload must be a JSON object")
        is_new = key not in self.fleet
        if is_new and self.n_keys >= self._max_keys:
            raise ValueError(f"the fleet already has {self.n_keys:,} keys; raise --max-keys, or delete some")
        try:
            if kind == "label":
                return self._label(key, body), []
            if self._signal_settings(key):
                return "answered", self._block(key, body, payload)
            return "answered", self._reading(key, body)
        finally:
            self.n_keys += is_new and key in self.fleet

    def _signal_settings(self, key: str) -> dict[str, Any] | None:
        return self.engine.run(self.engine.signal_settings, key)

    def _reading(self, key: str, body: Body) -> list[Body]:
        id = _field(body, "id")
        answer = self.fleet.answer_one(key, flattened(_field(body, "x")), id=id)
        return [
            self._body(
                id, [answer.prediction, answer.probability, answer.novelty, answer.unsure, answer.score]
            )
        ]

    def _body(self, id: Any, answer: Any) -> Body:
        body = {"id": id} | dict(zip(_ANSWER, answer, strict=False))  # an older format stored fewer
        unwanted = ["unsure"] * (not self.engine.models.shared) + ["score"] * (not self.engine.alarms.are_on)
        return {name: value for name, value in body.items() if name not in unwanted}

    def _label(self, key: str, body: Body) -> str:
        if "start" in body or self._signal_settings(key):
            start, end = _time(_field(body, "start")), _time(_field(body, "end"))
            return self.engine.run(self.engine.label_between_or_wait, key, start, end, _field(body, "y"))
        return self.engine.run(self.engine.label_or_wait, key, _field(body, "id"), _field(body, "y"))

    def _block(self, key: str, body: Body, payload: bytes) -> list[Body]:
        rows, restart = _rows(_field(body, "x")), body.get("restart") is True
        times, id = self._times(key, body.get("t"), len(rows)), _field(body, "id")
        mark = zlib.crc32(payload)
        windows = self.engine.run(self.engine.answer_block, key, rows, times, id, mark=mark, restart=restart)
        return [
            {"id": id, "start": start, "end": end} | self._body(id, rest) for start, end, *rest in windows
        ]

    def _times(self, key: str, t: Any, n: int) -> list[Any] | None:
        if t is None or isinstance(t, list):
            return t and [*map(_time, t)]
        first, rate = _time(t), (self._signal_settings(key) or {})["sampling_rate"]
        if n > 1 and rate is None:
            raise ValueError('"t" needs a time for each reading, because the model has no sampling_rate')
        second = timedelta(seconds=1) if isinstance(first, datetime) else 1.0
        return [first, *(first + second * (i / rate) for i in range(1, n))][:n]


def _field(body: Body, name: str) -> Any:
    if body.get(name) is None:
        raise ValueError(f'the payload needs "{name}"')
    return body[name]


def _time(t: Any) -> Any:
    return datetime.fromisoformat(t) if isinstance(t, str) else t


def _rows(x: Any) -> list[dict[str, Any]]:
    """From a list of readings, a list for each channel, or one reading."""
    if isinstance(x, list):
        return [*map(flattened, x)]
    columns = flattened(x)
    lengths = {len(column) if isinstance(column, list) else None for column in columns.values()}
    if len(lengths) > 1:
        raise ValueError("the channels of a block must be lists of one length")
    if lengths <= {None}:
        return [columns]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
