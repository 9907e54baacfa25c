"""A broker as the loop's source: answer, commit, and only then acknowledge."""

import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from online_lvq._ingest.fields import Fields
from online_lvq._ingest.notices import log
from online_lvq._ingest.payloads import REFUSALS, Body, decoded, free_reading
from online_lvq._json import to_json
from online_lvq._service.broker import Broker
from online_lvq._service.conditions import Conditions
from online_lvq._service.loop import Loop
from online_lvq._service.metrics import Metrics
from online_lvq._service.notifications.notifier import Notifiers
from online_lvq._service.origins import Origins
from online_lvq._service.topics import LONGEST_KEY, Route, Topics, output
from online_lvq._service.turns import Turns
from online_lvq.fleet import Fleet
from online_lvq.fleet._host import NOVEL, Outcome

SWEEP = 10.0  # seconds between two looks for labels that have waited too long
LOOK = 0.5  # and for machines that are silent, and notifications that are due
LONGEST_STALL = 15.0  # seconds, after which the service or the broker counts as down
LONGEST_UNCOMMITTED = 60.0  # seconds
FLUSH_GAP = 32  # messages, whose answers leave together


class Service:
    def __init__(
        self,
        fleet: Fleet,
        topics: Topics,
        fields: Fields,
        max_keys: int,
        broker: Broker,
        metrics: Metrics,
        notifiers: Notifiers,
    ) -> None:
        self._fleet, self._topics, self._broker, self._metrics = fleet, topics, broker, metrics
        loop = Loop(fleet, fields, max_keys, time, self._note, self._send)
        self._host, self._keys, self._due, self._fields = loop.host, loop.keys, loop.due, fields
        self._readings, self._devices, self._labels = loop.readings, loop.devices, loop.labels
        self._origins = Origins(loop.host, topics)
        self._conditions = Conditions(fleet, loop.host, topics, broker)
        self._takes_retained = self._has_news = False  # the latter: an event awaits its commit
        self._committed_at, self._swept_at = time.monotonic(), 0.0
        self._notifiers, self._looked_at = notifiers, (0.0, 0.0)  # by the steady clock, and by the wall's
        self._host.listen_since(time.time())
        self.turn = threading.Lock()  # any other thread takes this before it uses the fleet

    def run(self, backup: Path) -> None:
        """Until SIGTERM or Ctrl-C. SIGUSR1 asks for a backup."""
        signals: set[str] = set()
        for name in {"SIGTERM", "SIGINT", "SIGUSR1"} & set(vars(signal)):
            signal.signal(getattr(signal, name), lambda number, _: signals.add(signal.Signals(number).name))
        self._broker.on_session = self._begin_session
        while not signals & {"SIGTERM", "SIGINT"}:
            self._broker.receive()
            with self.turn:
                self._work()
                if "SIGUSR1" in signals:
                    signals.discard("SIGUSR1")
                    self._back_up(backup)
        with self.turn:
            self._finish_readings(everything=True)
            self._commit()
            self._finish_readings(everything=True)  # with the conditions that its events have changed
            self._notifiers.close()
        self._broker.close()
        log.info("stopped")

    def describe(self) -> dict[str, Any]:
        """For the console."""
        return self._broker.describe() | {"failing": self._notifiers.failing}

    def follow_change(self, removed: Any) -> None:
        """The console has committed one, and holds the turn. `removed` is a key, or None."""
        if removed is not None:
            self._keys.count -= 1
            self._devices.forget(removed)
            self._origins.read_again()
            self._conditions.forget(removed)
        self._conditions.review()
        self._has_news = True

    def _work(self) -> None:
        if self._broker.inbox and not self._broker.is_behind:
            with self._metrics.batches.time():
                self._take_batch()
        if not self._broker.is_behind:
            self._finish_readings(everything=False)
        if time.monotonic() > self._swept_at + SWEEP:
            self._swept_at = time.monotonic()
            self._labels.late += (expired := self._host.expire_labels(time.time()))
            self._metrics.expired.inc(len(expired))
        if time.monotonic() > self._looked_at[0] + LOOK:
            self._find_silences()
            self._guarded("a notification", self._notifiers.work)
            self._metrics.failing.set(len(self._notifiers.failing))
        self._host.relearn()
        if self._has_news or time.monotonic() > self._committed_at + LONGEST_UNCOMMITTED:
            self._commit()
        self._metrics.keys.set(self._keys.count)

    def _find_silences(self) -> None:
        """No machine is to blame for a time in which we could not hear, or by which our clock has leapt."""
        now, (steady, wall) = time.time(), self._looked_at
        self._looked_at, lag = (time.monotonic(), now), self._broker.lag()
        has_leapt = not 0 <= now - wall < LONGEST_STALL or self._looked_at[0] - steady > LONGEST_STALL
        if is_deaf := has_leapt or lag > LONGEST_STALL:
            self._host.listen_since(now)
        if changed := self._host.sweep(now if is_deaf else now - lag):
            self._conditions.note_keys(changed)
            self._has_news = True

    def _begin_session(self, resumed: bool) -> list[str]:
        """Returns the topics to which we subscribed before."""
        before = self._host.note("session", self._topics.client_id)
        if before != self._topics.filters:
            self._host.put_note("session", self._topics.client_id, self._topics.filters)
        self._fleet.commit()
        if before is not None and not resumed:
            log.warning("the broker has lost our session, and with it any messages that were queued")
        # The broker sends what it retains again at each connection.
        self._takes_retained = before is None and not resumed
        self._conditions.start_again()
        return before or []

    def _take_batch(self) -> None:
        broker = self._broker
        turns = Turns()
        durable = False
        for message in broker.inbox:
            route = self._route(message)
            if turns.admits(message, route.key if route else "", held_up=broker.is_behind) and route:
                self._take(message, route)
                durable = durable or message.qos or route.is_ours
                if len(turns.taken) % FLUSH_GAP == 0:
                    broker.flush()
        broker.inbox = turns.deferred + turns.surplus
        if broker.is_full and (n_dropped := sum(not message.qos for message in turns.surplus)):
            broker.inbox = turns.deferred + [message for message in turns.surplus if message.qos]
            log.warning(
                "dropped %d messages of QoS 0 from keys that send more than can be handled", n_dropped
            )
            self._metrics.count("reading", "skipped", n_dropped)
        self._labels.send_late_receipts()
        # What the broker would not send again can wait for a later commit. That spares a flash card.
        if durable:
            self._commit()
        broker.acknowledge(turns.taken)

    def _commit(self) -> None:
        self._broker.flush()  # first, or a kill just after the commit would lose the answers
        self._fleet.commit()
        self._committed_at, self._has_news = time.monotonic(), False

    def _route(self, message: Any) -> Route | None:
        try:
            return self._topics.route(message.topic)
        except UnicodeDecodeError:
            return Route("other")

    def _take(self, message: Any, route: Route) -> None:
        if route.kind == "birth":
            if message.payload == b"online" and not message.retain:
                self._broker.announce()
                self._conditions.start_again()
            return
        if route.kind == "other":  # an older subscription of the same client id
            outcome = "skipped"
            log.warning("skipped a message on a topic that matches no pattern")
        elif message.retain and not self._takes_retained:
            outcome = "repeated"
        else:
            outcome = self._guarded(message.topic, self._handle, route, message)
        self._metrics.count(route.kind, outcome)

    def _handle(self, route: Route, message: Any) -> str:
        if max(len(route.key), len(route.group or "")) > LONGEST_KEY:
            raise ValueError(f"a key or a group may have {LONGEST_KEY} characters")
        if route.kind == "label":
            return self._labels.take(route.key, message.payload)
        self._readings.begin(self._broker.was_queued(message))
        body = decoded(message.payload, bare=route.channel is not None)
        if route.is_free and not (route.is_ours and isinstance(body, dict) and "x" in body):
            return self._take_from_device(route, body, is_durable=message.qos > 0)
        return self._readings.take(route.key, body)

    def _take_from_device(self, route: Route, body: Any, is_durable: bool) -> str:
        body = body if route.channel is None else {route.channel: body}
        if (found := self._devices.split(route.key, free_reading(body, self._fields.is_ignored))) is None:
            return "ignored"
        key = self._origins.key_of(route, found.x, self._devices.channels(route.key))
        if route.group is not None:
            self._keys.join(key, route.group)
        self._devices.take(found._replace(key=key), is_part=route.channel is not None, is_durable=is_durable)
        self._origins.settle(key, route)
        return "answered" if route.channel is None else "joined"

    def _note(self, outcome: Outcome) -> None:
        self._has_news = self._has_news or bool(outcome.events)

    def _finish_readings(self, *, everything: bool) -> None:
        if not self._broker.is_connected:
            self._devices.standing.clear()
        for key, work in self._due(everything=everything, is_quiet=not self._broker.inbox):
            self._guarded(key, work)
        self._labels.send_late_receipts()
        self._guarded("a condition", self._conditions.publish)
        self._broker.flush()

    def _guarded(self, source: str, work: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return work(*arguments)
        except OSError:  # the file has failed, and has undone messages that the broker must send again
            raise
        except Exception as error:
            log.warning(
                "skipped a message on %.300r: %.300r", source, error, exc_info=not isinstance(error, REFUSALS)
            )
            return "skipped"

    def _send(self, key: str, kind: str, body: Body) -> None:
        self._broker.publish(output(key, kind), to_json(body))
        if kind == "prediction":
            self._metrics.answers.inc()
            if body["novelty"] > NOVEL:
                self._metrics.novel.inc()
            self._conditions.note_reading(key)

    def _back_up(self, path: Path) -> None:
        self._fleet.commit()
        try:
            self._fleet.backup(path)
            log.info("wrote the backup %s", path)
        except (OSError, ValueError) as error:
            log.error("no backup was written: %s", error)
