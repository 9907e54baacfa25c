"""No device can flood the service's log."""

import logging
import time
from collections import Counter
from typing import Any

MOST_ALIKE, PERIOD = 30, 60.0  # lines, and seconds


class Throttle(logging.Filter):
    def __init__(self) -> None:
        self._counts, self._since = Counter[Any](), time.monotonic()

    def filter(self, record: logging.LogRecord) -> bool:
        if time.monotonic() > self._since + PERIOD:
            self._counts, self._since = Counter(), time.monotonic()
        self._counts[record.msg] += 1
        if (count := self._counts[record.msg]) == MOST_ALIKE:
            record.msg = f"{record.msg} (more like this are left out for up to a minute)"
        return count <= MOST_ALIKE
