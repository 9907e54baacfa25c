"""Each label's message, and its receipts."""

from collections import deque
from typing import Any

from online_lvq._ingest.channels import Timer
from online_lvq._ingest.notices import log
from online_lvq._ingest.payloads import REFUSALS, Body, Send, as_object, decoded, optional, required
from online_lvq._service.keys import Keys
from online_lvq.fleet._host import Host, Outcome, Receipt, Stretch

MOST_AT_ONCE = 1000  # late receipts


class Labels:
    def __init__(self, host: Host, keys: Keys, timer: Timer, send: Send | None) -> None:
        self._host, self._keys, self._timer, self._send = host, keys, timer, send
        self.late: deque[Receipt] = deque()  # of labels that have stopped waiting

    def take(self, key: str, payload: bytes) -> str:
        """Says what became of it. A bad one raises one of REFUSALS, after its receipt."""
        echo: Body = {}
        try:
            body = as_object(decoded(payload))
            echo = {name: optional(body, name) for name in ("id", "start", "end", "y") if name in body}
            *ended, receipt = self._apply(key, body).receipts
        except REFUSALS as error:
            echo = {name: value for name, value in echo.items() if not isinstance(value, dict | list)}
            self._send_receipt(echo, Receipt(key, None, None, reason=f"It was refused: {error!s:.300}"))
            raise
        self.late += ended
        self._send_receipt(echo, receipt)
        if receipt.is_waiting:
            return "early"
        if receipt.n_changed or ended:
            return "learned"
        if "start" in echo:  # for an id, that is the broker's doing
            log.warning("a label for %r taught nothing. %.300s", key, receipt.reason)
        return "repeated"

    def give(self, key: str, where: Any, y: Any, replace: bool = False) -> Outcome:
        """Only a sender that gets receipts may let it wait for its readings."""
        return self._host.label(
            key, where, y, replace, may_wait=self._send is not None, now=self._timer.time()
        )

    def send_late_receipts(self) -> None:
        for _ in range(min(len(self.late), MOST_AT_ONCE)):
            receipt = self.late.popleft()
            if not receipt.n_changed:
                log.warning("a label for %r taught nothing. %.300s", receipt.key, receipt.reason)
            place = receipt.where._asdict() if isinstance(receipt.where, Stretch) else {"id": receipt.where}
            self._send_receipt(place | {"y": receipt.y}, receipt)

    def _apply(self, key: str, body: Body) -> Outcome:
        y, replace = body.get("y"), body.get("replace") is True
        if y is None and not (replace and "y" in body):
            raise ValueError('the payload needs "y", which may be null only with "replace": true')
        with self._keys.admitted(key) as traits:
            if "start" in body or traits.window:
                where = Stretch(required(body, "start"), required(body, "end"))
            else:
                where = required(body, "id")
            return self.give(key, where, y, replace)

    def _send_receipt(self, echo: Body, receipt: Receipt) -> None:
        taught = 0 if receipt.y is None else receipt.n_changed
        result = {"taught": taught, "waiting": receipt.is_waiting, "reason": receipt.reason}
        if self._send is not None:
            self._send(receipt.key, "receipt", echo | result)
