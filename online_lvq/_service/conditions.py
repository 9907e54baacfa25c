"""What the broker retains about each key: its latest event, its condition, and its discovery."""

import itertools
import math
import re
import time
from collections.abc import Iterator
from typing import Any

from online_lvq._json import to_json
from online_lvq._service.broker import Broker
from online_lvq._service.home_assistant import configurations
from online_lvq._service.topics import LONGEST_KEY, Topics, output
from online_lvq.fleet import Event, Fleet
from online_lvq.fleet._host import Host

REFRESH = 60.0  # seconds, after which a reading brings a key's confidence up to date
KEYS_IN_A_TURN = 100
_IS_A_LEVEL = re.compile(rf"[^/+#\x00-\x1f\x7f-\x9f\ud800-\udfff]{{0,{LONGEST_KEY}}}").fullmatch


class Conditions:
    def __init__(self, fleet: Fleet, host: Host, topics: Topics, broker: Broker) -> None:
        self._fleet, self._topics, self._broker = fleet, topics, broker
        self._host = host
        self._told: dict[str, float] = {}  # when
        self._in_anomaly: dict[str, Any] = {}  # what was last told of these keys
        self._outdated: dict[str, None] = {}
        self._round: Iterator[Any] = iter(())
        host.listen(self._publish_event)

    def note_reading(self, key: str) -> None:
        if self._host.has_history and time.monotonic() > self._told.get(key, -math.inf) + REFRESH:
            self._outdated[key] = None
        elif key in self._in_anomaly and _gist(self._condition(key)) != self._in_anomaly[key]:
            self._outdated[key] = None  # its name has changed, which is no event

    def start_again(self) -> None:
        """The broker, or Home Assistant, may have forgotten everything."""
        self._told.clear()
        self._round = itertools.chain(
            self._clear_deleted(), self._fleet if self._topics.home_assistant else ()
        )

    def publish(self) -> None:
        for key in itertools.islice(self._round, KEYS_IN_A_TURN):
            if type(key) is str and _IS_A_LEVEL(key):  # a program may have added others
                self._outdated[key] = None
        while self._outdated:
            if (key := self._outdated.popitem()[0]) not in self._told:
                found = configurations(self._topics, key)
                self._host.add_retained(key, [*found, output(key, "event"), output(key, "condition")])
                for topic, body in found.items():
                    self._broker.publish(topic, to_json(body), retain=True)
            self._told[key] = time.monotonic()
            self._broker.publish(output(key, "condition"), to_json(body := self._condition(key)), retain=True)
            if self._host.has_anomaly(key):
                self._in_anomaly[key] = _gist(body)
            else:
                self._in_anomaly.pop(key, None)

    def _publish_event(self, event: Event) -> None:
        body = {name: value for name, value in vars(event).items() if name != "label"}
        self._broker.publish(output(event.key, "event"), to_json(body), retain=True)
        self._broker.flush()  # before the fleet notes that it has been told
        self._outdated[event.key] = None

    def _condition(self, key: str) -> dict[str, Any]:
        found = self._host.state(key)
        return {name: found[name] for name in ("state", "confidence", "problem")}

    def _clear_deleted(self) -> Iterator[None]:
        for key, topics in self._host.retained_of_deleted_keys():
            for topic in topics:
                self._broker.publish(topic, "", retain=True)
            self._host.drop_retained(key)
            yield


def _gist(condition: dict[str, Any]) -> tuple[Any, bool]:
    return condition["state"], condition["problem"]
