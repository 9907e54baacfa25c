"""The services that take notifications, through Apprise. Their addresses are secrets, and stay in here."""

import logging
import os
import re
from collections import Counter
from typing import Any

from online_lvq._extras import require
from online_lvq._text import printable

VARIABLE = "ONLINE_LVQ_NOTIFY"
PATIENCE = 30.0  # seconds, for an answer. To give up sooner would send a slow receiver its message twice.
_READ_MARKDOWN = ("Discord", "Guilded", "Mattermost", "Zulip")  # even in what Apprise sends as plain text
_MARKDOWN = re.compile(r"[\\`*_~|#<>\[\]]")
_MENTION = re.compile(r"(?<!\w)@|@(?=everyone|here)")


class Receiver:
    def __init__(self, service: Any, name: str) -> None:
        self._service, self.name = service, name
        service.socket_read_timeout = max(service.socket_read_timeout, PATIENCE)
        if service.overflow_mode == "upstream":  # which would refuse a long message at every attempt
            service.overflow_mode = type(service.overflow_mode).TRUNCATE

    def as_text(self, value: Any) -> str:
        """Apprise escapes HTML and Markdown where it knows of them, but never a mention."""
        text = _MENTION.sub("@\N{ZERO WIDTH SPACE}", printable(value))
        return _MARKDOWN.sub(r"\\\g<0>", text) if self._service.service_name in _READ_MARKDOWN else text

    def send(self, title: str, body: str, is_trouble: bool) -> bool:
        """Says whether it was taken."""
        sender = require("apprise", "notify").Apprise(self._service)
        kind = "warning" if is_trouble else "info"
        return bool(sender.notify(body, title, kind, body_format="text"))


def receivers(addresses: list[str]) -> list[Receiver]:
    """Those, and any in the environment. Each is named by its kind, so a mended address keeps its queue."""
    found, counts = [], Counter[str]()
    for place, address in enumerate(dict.fromkeys([*addresses, *os.environ.get(VARIABLE, "").split()]), 1):
        apprise = require("apprise", "notify")
        for name in ("apprise", "urllib3"):  # they log addresses, and whatever a receiver echoes
            logging.getLogger(name).propagate = False
            logging.getLogger(name).handlers = [logging.NullHandler()]
        service = apprise.Apprise.instantiate(address)
        if service is None:
            raise ValueError(f"Apprise does not understand address {place} of --notify and {VARIABLE}")
        counts[kind := str(service.service_name)] += 1
        found.append(Receiver(service, kind if counts[kind] == 1 else f"{kind} {counts[kind]}"))
    return found
