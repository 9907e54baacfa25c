"""When to repeat the latest reading of each device that reports on change."""

import time
from collections.abc import Iterator

from online_lvq.fleet._host import REPEAT_GAP

GAP, DELAY = REPEAT_GAP / 1e6, 5.0  # seconds. The second is for a message that is still on its way.


class Silences:
    """Only of keys that were heard since we last connected, since we may have missed what the others said."""

    def __init__(self) -> None:
        self._due: dict[str, float] = {}  # the soonest first

    def __contains__(self, key: str) -> bool:
        return key in self._due

    def watch(self, key: str, ago: float = 0.0) -> None:
        """From its latest reading, or from the latest repeat of that."""
        self._due.pop(key, None)
        self._due[key] = time.monotonic() - ago + GAP

    def due(self) -> Iterator[str]:
        """Each is no longer watched."""
        while (key := next(iter(self._due), None)) is not None and self._due[key] + DELAY < time.monotonic():
            del self._due[key]
            yield key

    def clear(self) -> None:
        self._due.clear()
