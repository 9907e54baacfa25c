"""Which of the waiting messages make up a batch, so that no key holds up the rest."""

import math
import time
from collections import Counter, defaultdict
from typing import Any

LONGEST_BATCH, KEYS_TURN = 2.0, 0.25  # seconds: for all, and for one key
FEWEST_IN_A_TURN = 3  # messages, so that one slow moment reorders nothing


class Turns:
    """Each key's messages stay in their order."""

    def __init__(self) -> None:
        self.taken: list[Any] = []
        self.deferred: list[Any] = []  # these go first in the next batch
        self.surplus: list[Any] = []  # of keys that have had their turn
        self._counts = Counter[str]()
        self._spent = defaultdict[str, float](float)
        self._began = self._asked_at = time.monotonic()
        self._key: str | None = None  # of the message in hand

    def admits(self, message: Any, key: str, *, held_up: bool) -> bool:
        now = time.monotonic()
        if self._key is not None:
            self._spent[self._key] += now - self._asked_at
        self._key, self._asked_at = None, now
        if held_up and self.taken and not self.deferred:
            # On a fast machine, one key's answers can swamp the broker before its time is up.
            self._spent[max(self._spent, key=self._spent.__getitem__)] = math.inf
        if self._spent[key] > (KEYS_TURN if self._counts[key] >= FEWEST_IN_A_TURN else LONGEST_BATCH / 2):
            self.surplus.append(message)
        elif held_up or self.deferred or now > self._began + LONGEST_BATCH:
            self.deferred.append(message)
        else:
            self.taken.append(message)
            self._key = key
            self._counts[key] += 1
        return self._key is not None
