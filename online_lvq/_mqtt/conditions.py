"""What the broker retains about each key: its latest event, its condition, and its discovery."""

import itertools
import math
import re
import time
from collections.abc import Iterator
from typing import Any

from online_lvq._mqtt.broker import Broker
from online_lvq._mqtt.home_assistant import configurations
from online_lvq._mqtt.payloads import encoded
from online_lvq._mqtt.topics import LONGEST_KEY, Topics, output
from online_lvq.fleet import Event, Fleet
from online_lvq.fleet._fleet import engine_of_fleet
from online_lvq.fleet._notes import Notes
from online_lvq.fleet._overview import present_state
from online_lvq.fleet._text import identifier

REFRESH = 60.0  # seconds, after which a reading brings a key's confidence up to date
KEYS_IN_A_TURN = 100
_IS_A_LEVEL = re.compile(rf"[^/+#\x00-\x1f\x7f-\x9f\ud800-\udfff]{{0,{LONGEST_KEY}}}").fullmatch


class Conditions:
    def __init__(self, fleet: Fleet, topics: Topics, broker: Broker) -> None:
        self._fleet, self._topics, self._broker = fleet, topics, broker
        self._engine = engine = engine_of_fleet(fleet)
        self._notes, self._is_on = Notes(engine), engine.history.bound > 0
        self._told: dict[str, float] = {}  # when
        self._outdated: dict[str, None] = {}
        self._round: Iterator[Any] = iter(())
        self.has_news = False  # an event has been published, and not yet committed
        engine.on_event = self._publish_event

    def note_reading(self, key: str) -> None:
        if self._is_on and time.monotonic() > self._told.get(key, -math.inf) + REFRESH:
            self._outdated[key] = None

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
                self._notes.add_retained(key, [*found, output(key, "event"), output(key, "condition")])
                for topic, body in found.items():
                    self._broker.publish(topic, encoded(body), retain=True)
            self._told[key] = time.monotonic()
            self._broker.publish(output(key, "condition"), encoded(self._condition(key)), retain=True)

    def _publish_event(self, event: Event) -> None:
        body = {name: value for name, value in vars(event).items() if name != "label"}
        self._broker.publish(output(event.key, "event"), encoded(body), retain=True)
        self._outdated[event.key] = None
        self.has_news = True

    def _condition(self, key: str) -> dict[str, Any]:
        timeline = self._engine.run(self._engine.events.timeline_of, identifier(key, "a key"))
        found = present_state(timeline, self._engine.alarms.normal)
        return {name: found[name] for name in ("state", "confidence", "problem")}

    def _clear_deleted(self) -> Iterator[None]:
        for key, topics in self._notes.retained_of_deleted_keys():
            for topic in topics:
                self._broker.publish(topic, "", retain=True)
            self._notes.drop_retained(key)
            yield
