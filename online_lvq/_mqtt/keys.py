"""Admitting keys to the fleet, up to a limit, and to their groups."""

import contextlib
from collections.abc import Iterator

from online_lvq._mqtt.logs import log
from online_lvq.fleet import Fleet
from online_lvq.fleet._fleet import engine_of_fleet
from online_lvq.fleet._members import Member
from online_lvq.fleet._models import FIRST_GROUP
from online_lvq.fleet._text import identifier


class Keys:
    def __init__(self, fleet: Fleet, most: int) -> None:
        self._fleet, self._most, self.count, self.engine = fleet, most, len(fleet), engine_of_fleet(fleet)

    @contextlib.contextmanager
    def admitted(self, key: str, n_pending: int = 0) -> Iterator[Member]:
        """A new key counts only if the work within enrols it."""
        member = self.engine.run(self.engine.member, key)
        if (is_new := not member.enrolled) and (count := max(self.count, n_pending)) >= self._most:
            raise ValueError(f"the fleet already has {count:,} keys; raise --max-keys, or delete some")
        try:
            yield member
        finally:
            self.count += is_new and key in self._fleet

    def join(self, key: str, group: str) -> None:
        """Only once, since a move makes two groups learn again."""
        with self.admitted(key) as member:
            if (own := member.monitor.key_group) == FIRST_GROUP:
                self._fleet.set_group(key, group)
            elif own != identifier(group, "a group"):
                log.warning("the key %r came under the group %r, but stays in %.300s", key, group, own)
