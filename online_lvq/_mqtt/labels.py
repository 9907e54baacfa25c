"""Each label's message, and its receipt."""

from online_lvq._mqtt.keys import Keys
from online_lvq._mqtt.logs import log
from online_lvq._mqtt.payloads import REFUSALS, Body, Send, as_object, as_time, decoded, optional, required
from online_lvq.fleet._receipts import Receipt, label_interval, label_reading
from online_lvq.fleet._text import from_text

MOST_AT_ONCE = 1000  # late receipts


class Labels:
    def __init__(self, keys: Keys, send: Send) -> None:
        self._keys, self._engine, self._send = keys, keys.engine, send

    def take(self, key: str, payload: bytes) -> str:
        """Says what became of it. A bad one raises one of REFUSALS, after its receipt."""
        echo: Body = {}
        try:
            body = as_object(decoded(payload))
            echo = {name: optional(body, name) for name in ("id", "start", "end", "y") if name in body}
            receipt = self._apply(key, body)
        except REFUSALS as error:
            echo = {name: value for name, value in echo.items() if not isinstance(value, dict | list)}
            self._send_receipt(key, echo, Receipt("skipped", 0, f"It was refused: {error!s:.300}"))
            raise
        if receipt.outcome == "repeated" and "start" in echo:  # for an id, that is the broker's doing
            log.warning("a label for %r taught nothing. %.300s", key, receipt.reason)
        self._send_receipt(key, echo, receipt)
        return receipt.outcome

    def send_late_receipts(self) -> None:
        """For the labels that have stopped waiting."""
        for _ in range(min(len(ended := self._engine.early.ended), MOST_AT_ONCE)):
            label, reason = ended.popleft()
            if not label.taught:
                log.warning("a label for %r taught nothing. %.300s", from_text(label.key), reason)
            names, place = (
                (("start", "end"), label.interval()) if label.is_interval else (["id"], [from_text(label.id)])
            )
            echo = dict(zip(names, place, strict=True), y=from_text(label.y))
            self._send_receipt(from_text(label.key), echo, Receipt("learned", label.taught, reason))

    def _apply(self, key: str, body: Body) -> Receipt:
        engine, y, replace = self._engine, body.get("y"), body.get("replace") is True
        if y is None and not (replace and "y" in body):
            raise ValueError('the payload needs "y", which may be null only with "replace": true')
        with self._keys.admitted(key) as member:
            if "start" in body or member.is_signal:
                start, end = (as_time(required(body, name)) for name in ("start", "end"))
                return engine.run(label_interval, engine, key, start, end, y, replace=replace)
            return engine.run(label_reading, engine, key, required(body, "id"), y, replace=replace)

    def _send_receipt(self, key: str, echo: Body, receipt: Receipt) -> None:
        outcome, taught, reason = receipt
        self._send(key, "receipt", echo | {"taught": taught, "waiting": outcome == "early", "reason": reason})
