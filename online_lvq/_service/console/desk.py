"""The console's share of a fleet that a service is busy with."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from werkzeug.exceptions import ServiceUnavailable

from online_lvq.fleet import Fleet
from online_lvq.fleet._host import Host

T = TypeVar("T")
REST, SHORTEST_REST = 12, 2.0  # work is not repeated for so many times its length, or so many seconds
PAUSE = 0.1  # seconds, in which the service has its turn


class Desk:
    """The service holds `turn` while it works, so the console never sees or commits half a batch.

    `about` describes the source of the readings. A backup is written in `folder`, until it has been sent.
    `on_change` is called after each change, with the key that it has removed or None.
    """

    def __init__(
        self,
        fleet: Fleet,
        turn: threading.Lock,
        about: Callable[[], dict[str, Any]],
        folder: Path | None = None,
        on_change: Callable[[Any], None] | None = None,
    ) -> None:
        self._fleet, self._turn, self.about, self.folder = fleet, turn, about, folder
        self._kept: dict[Any, tuple[float, Any]] = {}
        self._on_change, self._is_closed = on_change, False

    @contextlib.contextmanager
    def reading(self) -> Iterator[Fleet]:
        with self._turn:
            if self._is_closed:
                raise ServiceUnavailable("The service is stopping.")
            yield self._fleet

    @contextlib.contextmanager
    def changing(self, removed: Any = None) -> Iterator[Fleet]:
        with self.reading() as fleet:
            yield fleet
            self._kept.clear()
            fleet.commit()
            if self._on_change is not None:
                self._on_change(removed)
        while self._relearn():
            time.sleep(PAUSE)

    def lately(self, survey: Callable[[Fleet], T]) -> T:
        """Its result, which all viewers share for a while."""
        with self.reading() as fleet:
            if (start := time.monotonic()) > self._kept.get(survey, (0.0,))[0]:
                result, end = survey(fleet), time.monotonic()
                self._kept[survey] = end + rest_after(end - start), result
            return self._kept[survey][1]

    def _relearn(self) -> bool:
        """One step of a long correction."""
        with self._turn:
            return not self._is_closed and Host(self._fleet).relearn()

    def close(self) -> None:
        with self._turn:
            self._is_closed = True


def rest_after(seconds: float) -> float:
    return max(REST * seconds, SHORTEST_REST)
