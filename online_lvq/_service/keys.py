"""Admitting keys to the fleet, up to a limit, and to their groups."""

import contextlib
import functools
from collections.abc import Iterator

from online_lvq._ingest.notices import log
from online_lvq.fleet import Fleet
from online_lvq.fleet._host import Host, Traits

MOST_WARNINGS = 10_000  # that are remembered


class Keys:
    def __init__(self, fleet: Fleet, host: Host, most: int) -> None:
        self._fleet = fleet
        self._host = host
        self._most = most
        self.count = len(fleet)
        self._warn = functools.lru_cache(MOST_WARNINGS)(log.warning)  # once for each

    @contextlib.contextmanager
    def admitted(self, key: str, n_pending: int = 0) -> Iterator[Traits]:
        """A new key counts only if the work within enrols it."""
        traits = self._host.traits(key)
        if not traits.is_known and (count := max(self.count, n_pending)) >= self._most:
            raise ValueError(f"the fleet already has {count:,} keys; raise --max-keys, or delete some")
        try:
            yield traits
        finally:
            self.count += not traits.is_known and key in self._fleet

    def join(self, key: str, group: str) -> None:
        """Only once, since a move makes two groups learn again."""
        with self.admitted(key) as traits:
            if traits.group is None and not traits.is_placed:
                self._host.set_group(key, group)
            elif traits.group != group:
                self._warn(
                    "the key %r came under the group %r, but stays in %.300r", key, group, traits.group
                )
