"""Telling apart two machines whose topics give them the same key."""

import functools
from collections.abc import Collection

from online_lvq._ingest.notices import log
from online_lvq._service.topics import LONGEST_KEY, Route, Topics
from online_lvq.fleet._host import ORIGIN, Host

MOST_CACHED = 10_000
_APART = "%.300r and %.300r send the same fields, so the second has the key %.300r"
_TOGETHER = "%.300r and %.300r are taken for one machine; if they are two, rename one"


class Origins:
    """A key's *home* is the first topic that it came on, for as long as we read that."""

    def __init__(self, host: Host, topics: Topics) -> None:
        self._host, self._topics = host, topics
        self._home = functools.lru_cache(MOST_CACHED)(functools.partial(host.note, ORIGIN))
        self._warn = functools.lru_cache(MOST_CACHED)(log.warning)  # once for each

    def key_of(self, route: Route, names: Collection[str], channels: Collection[str]) -> str:
        """`names` are the message's fields, and `channels` those that have lately come under its key."""
        key = route.key
        home = self._home(route.key)
        own = [route.before, route.after]
        if home is None or home == own:
            return key
        other = "_".join([*(each for each in route.before.split("/") if each not in home[0].split("/")), key])
        if self._home(other) == own:
            return other
        topics = ["/".join(filter(None, [before, key, after])) for before, after in (home, own)]
        is_read = (old := self._topics.route(topics[0])) is not None and old.is_free
        if not (is_read and (channels or self._host.traits(key).is_known)):
            self._move(key, own)
            return key
        is_alike = 2 * len({*self._host.fields(key), *channels}.intersection(names)) > len(names)
        has_same_end = route.after == home[1]
        is_free = len(other) <= LONGEST_KEY and not self._host.traits(other).is_known
        if is_alike and has_same_end and route.is_spelled_out and is_free:
            self._warn(_APART, *topics, other)
            return other
        if has_same_end or (is_alike and route.channel is None):
            self._warn(_TOGETHER, *topics)
        return key

    def settle(self, key: str, route: Route) -> None:
        """Once its message has been taken."""
        if self._home(key) is None:
            self._move(key, [route.before, route.after])

    def read_again(self) -> None:
        self._home.cache_clear()

    def _move(self, key: str, home: list[str]) -> None:
        self._host.put_note(ORIGIN, key, home)
        self._home.cache_clear()
