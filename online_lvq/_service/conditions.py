"""What the broker retains about each key: its latest event, its condition, and its discovery."""

import itertools
import math
import re
import time
from collections.abc import Iterable, Iterator
from typing import Any

from online_lvq._json import to_json
from online_lvq._service.broker import Broker
from online_lvq._service.home_assistant import configurations
from online_lvq._service.topics import LONGEST_KEY, Topics, output
from online_lvq.fleet import Event, Fleet
from online_lvq.fleet._host import Host

REFRESH = 60.0  # seconds, after which a reading brings a key's confidence up to date
KEYS_IN_A_TURN = 100
_FIELDS = "state", "confidence", "problem", "silent", "muted_until"
_IS_A_LEVEL = re.compile(rf"[^/+#\x00-\x1f\x7f-\x9f\ud800-\udfff]{{0,{LONGEST_KEY}}}").fullmatch


class Conditions:
    def __init__(self, fleet: Fleet, host: Host, topics: Topics, broker: Broker) -> None:
        self._fleet, self._topics, self._broker = fleet, topics, broker
        self._host = host
        self._told: dict[str, float] = {}  # when
        self._gists: dict[str, tuple[Any, ...]] = {}  # and what
        self._restless: set[str] = set()  # whose gists a reading may change without any event
        self._outdated: dict[str, None] = {}
        self._round: Iterator[Any] = iter(())
        host.listen(self._publish_event)

    def note_reading(self, key: str) -> None:
        is_old = self._host.has_history and time.monotonic() > self._told.get(key, -math.inf) + REFRESH
        if is_old or (key in self._restless and _gist(self._host.state(key)) != self._gists[key]):
            self._outdated[key] = None

    def note_keys(self, keys: Iterable[Any]) -> None:
        for key in keys:
            if _has_topic(key):
                self._outdated[key] = None

    def review(self) -> None:
        """Someone has changed the fleet, in a way that may bear on any key."""
        self.note_keys(c.key for c in self._fleet.conditions() if _gist(vars(c)) != self._gists.get(c.key))

    def forget(self, key: str) -> None:
        """It has left the fleet."""
        for held in (self._told, self._gists, self._outdated):
            held.pop(key, None)
        self._restless.discard(key)
        self._round = itertools.chain(self._clear_deleted(), self._round)

    def start_again(self) -> None:
        """The broker, or Home Assistant, may have forgotten everything."""
        self._told.clear()
        self._round = itertools.chain(
            self._clear_deleted(), self._fleet if self._topics.home_assistant else ()
        )

    def publish(self) -> None:
        if self._broker.is_connected:  # or a kill would leave a deleted key's topics there for good
            self.note_keys(itertools.islice(self._round, KEYS_IN_A_TURN))
        while self._outdated and not self._broker.is_behind:
            if (key := self._outdated.popitem()[0]) not in self._told:
                found = configurations(self._topics, key)
                self._host.add_retained(key, [*found, output(key, "event"), output(key, "condition")])
                for topic, body in found.items():
                    self._broker.publish(topic, to_json(body), retain=True)
            state = self._host.state(key)
            self._told[key], self._gists[key] = time.monotonic(), _gist(state)
            body = {name: state[name] for name in _FIELDS}
            self._broker.publish(output(key, "condition"), to_json(body), retain=True)
            if self._host.has_anomaly(key) or state["muted_until"]:
                self._restless.add(key)
            else:
                self._restless.discard(key)

    def _publish_event(self, event: Event) -> None:
        if not (_has_topic(event.key) and event.key in self._fleet):
            return
        body = {name: value for name, value in vars(event).items() if name != "label"}
        self._broker.publish(output(event.key, "event"), to_json(body), retain=True)
        self._broker.flush()  # before the fleet notes that it has been told
        self._outdated[event.key] = None

    def _clear_deleted(self) -> Iterator[None]:
        for key, topics in self._host.retained_of_deleted_keys():
            for topic in topics:
                self._broker.publish(topic, "", retain=True)
            self._host.drop_retained(key)
            yield


def _gist(condition: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(condition[name] for name in _FIELDS if name != "confidence")


def _has_topic(key: Any) -> bool:
    """A program may have added keys that no topic can name."""
    return type(key) is str and _IS_A_LEVEL(key) is not None
