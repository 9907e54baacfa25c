"""When to repeat the latest reading of each device that reports on change."""

from collections.abc import Iterator

from online_lvq._ingest.channels import Timer
from online_lvq.fleet._host import REPEAT_GAP

GAP, DELAY = REPEAT_GAP / 1e6, 5.0  # seconds. The second is for a message that is still on its way.


class Standing:
    """Only of keys that were heard since we last connected, since we may have missed what the others said."""

    def __init__(self, timer: Timer) -> None:
        self._timer = timer
        self._due: dict[str, float] = {}  # the soonest first

    def __contains__(self, key: str) -> bool:
        return key in self._due

    def watch(self, key: str, ago: float = 0.0) -> None:
        """From its latest reading, or from the latest repeat of that."""
        self.forget(key)
        self._due[key] = self._timer.monotonic() - ago + GAP

    def forget(self, key: str) -> None:
        self._due.pop(key, None)

    def due(self) -> Iterator[str]:
        """Each is no longer watched."""
        now = self._timer.monotonic()
        while (key := next(iter(self._due), None)) is not None and self._due[key] + DELAY < now:
            del self._due[key]
            yield key

    def clear(self) -> None:
        self._due.clear()
