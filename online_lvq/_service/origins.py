"""Telling apart two machines whose topics give them the same key."""

import functools
from collections.abc import Collection

from online_lvq._ingest.notices import log
from online_lvq._service.topics import Route
from online_lvq.fleet._host import Host

NOTE = "origin"
MOST_CACHED = 10_000


class Origins:
    """A key belongs to the first topic that it came on."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._home = functools.lru_cache(MOST_CACHED)(functools.partial(host.note, NOTE))
        self._warn = functools.lru_cache(MOST_CACHED)(log.warning)  # once for each

    def key_of(self, route: Route, names: Collection[str], known: Collection[str]) -> str:
        """`names` are the message's fields, and `known` those that its key has had."""
        home, own = self._home(route.key), [route.before, route.after]
        if home is None or home == own:
            return route.key
        other = "_".join(
            [*(level for level in route.before.split("/") if level not in home[0].split("/")), route.key]
        )
        if other != route.key and self._home(other) == own:
            return other
        is_alike, has_same_end = 2 * len(set(names) & set(known)) > len(names), route.after == home[1]
        topics = [f"{before}/{route.key}/{after}".strip("/") for before, after in (home, own)]
        if is_alike and has_same_end and route.is_spelled_out and not self._host.traits(other).is_known:
            self._warn(
                "%.300r and %.300r send the same fields, so the second has the key %.300r", *topics, other
            )
            return other
        if has_same_end or (is_alike and route.channel is None):
            self._warn("%.300r and %.300r are taken for one machine; if they are two, rename one", *topics)
        return route.key

    def settle(self, key: str, route: Route, is_new: bool) -> None:
        """A key that was deleted may come back on another topic."""
        own = [route.before, route.after]
        if (home := self._home(key)) is None or (is_new and home != own):
            self._host.put_note(NOTE, key, own)
            self._home.cache_clear()
