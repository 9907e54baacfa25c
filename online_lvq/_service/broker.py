"""The connection to the broker, which is kept up and never fails in silence."""

import contextlib
import math
import shlex
import socket
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from online_lvq._extras import require
from online_lvq._ingest.notices import log
from online_lvq._service.metrics import Metrics
from online_lvq._service.topics import Topics

_mqtt = require("paho.mqtt.client", "mqtt")

POLL, FAREWELL, PROBE, PING_GAP = 0.2, 5.0, 2.0, 3.0  # seconds
SHORTEST_PAUSE, LONGEST_PAUSE = 0.5, 30.0  # between two attempts to connect
BATCH, FULLEST, MOST_BYTES = 1000, 5000, 64 << 20  # of the inbox
MOST_UNACKNOWLEDGED = 5000  # MQTT can number only 65,535, and one message may be answered by many
CAUGHT_UP = 0.25  # seconds of waiting for messages, after which a backlog is over


class Address(NamedTuple):
    host: str
    port: int
    client_id: str
    username: str | None
    password: str | None
    tls: Any  # an ssl.SSLContext, or None


class Broker:
    def __init__(self, address: Address, topics: Topics, metrics: Metrics) -> None:
        self._address, self._topics, self._metrics, self._qos = address, topics, metrics, 1
        self.inbox: list[Any] = []
        self._n_bytes = 0  # in it, as last received
        # Told whether the broker has kept our session, it says to what we subscribed before.
        self.on_session: Callable[[bool], list[str]]
        self._refusal: str | None = None
        self._setback: str | None = None
        self._has_listened = self._resumed = False
        self._retains: bool | None = None  # whether the broker does, once it has been asked
        self._idle = self._backlog_ends = self._pinged_at = self._sound_at = 0.0
        self._attempted, self._pause, self._retry_at = 0.0, SHORTEST_PAUSE, 0.0
        # A lasting session: while we are down, the broker keeps what we have not acknowledged.
        version = _mqtt.CallbackAPIVersion.VERSION2
        client = self._client = _mqtt.Client(version, address.client_id, clean_session=False, manual_ack=True)
        client.max_inflight_messages_set(0)
        client.username_pw_set(address.username, address.password)
        if topics.availability:
            client.will_set(topics.availability, "offline", retain=True)
        if address.tls is not None:
            client.tls_set_context(address.tls)
        client.on_socket_open = lambda _c, _d, opened: opened.setsockopt(
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )
        client.on_socket_register_write = lambda *_: None  # so that packets wait for `flush`
        client.on_message = self._on_message
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_disconnect = self._on_disconnect
        client.connect_async(address.host, address.port)

    @property
    def is_connected(self) -> bool:
        return self._client.is_connected()

    @property
    def is_behind(self) -> bool:
        """Whether the broker must acknowledge what we have published, before we publish more."""
        return self._unacknowledged > MOST_UNACKNOWLEDGED

    @property
    def is_full(self) -> bool:
        return len(self.inbox) > FULLEST or self._n_bytes > MOST_BYTES

    def describe(self) -> dict[str, Any]:
        """For the console."""
        host, port, _, username, _, tls = self._address
        login = ["-u", username, "-P", "PASSWORD"] if username else []
        if tls:
            login += ["--cafile", "CA.pem"]
        first = ["-t", "sensors/pump-1/reading", "-m", '{"x": {"flow": 31.5, "celsius": 48.2}}']
        return {
            "broker": f"{host}:{port}",
            "connected": self.is_connected,
            "topics": self._topics.filters,
            "example": shlex.join(["mosquitto_pub", "-h", host, "-p", str(port), *login, *first]),
        }

    def receive(self) -> None:
        """Add whatever has come to the inbox. Waiting for a full batch would stall at the broker's limit."""
        if self._client.socket() is None:
            # The broker sends the others again, and would not know our acknowledgements of these.
            self.inbox = [message for message in self.inbox if not message.qos]
            self._connect()
            return
        self._n_bytes = sum(len(message.payload) for message in self.inbox)
        began = time.monotonic()
        self._client.loop(0 if self.inbox and not self.is_behind else POLL)
        if self._backlog_ends == math.inf and not self.is_behind:
            self._idle += time.monotonic() - began
            if self._idle > CAUGHT_UP:
                self._backlog_ends = began
        count, most = -1, len(self.inbox) + BATCH
        while count < len(self.inbox) < most and self._client.socket() is not None and not self.is_full:
            count = len(self.inbox)
            self._client.loop(0)
        if self._refusal and not self._has_listened:  # a wrong setting, which waiting would not mend
            raise PermissionError(self._refusal)

    def lag(self) -> float:
        """The seconds since the link was last known to be sound. One that hangs looks alive for minutes."""
        now = time.monotonic()
        if not self.is_connected:
            return math.inf
        if not self._client._ping_t:  # paho has no public ping
            self._sound_at = self._pinged_at
            if now > self._pinged_at + PING_GAP:
                self._pinged_at = now
                self._client._send_pingreq()
        return now - self._sound_at

    def was_queued(self, message: Any) -> bool:
        """Whether the broker kept it for us while we were away. MQTT does not say so, or for how long."""
        return message.qos > 0 and message.timestamp < self._backlog_ends

    def publish(self, topic: str, payload: str, *, retain: bool = False) -> None:
        retain = retain and self._retains is not False
        if self._client.publish(topic, payload, self._qos, retain).rc == _mqtt.MQTT_ERR_QUEUE_SIZE:
            log.error("dropped an answer on %r, because the broker has not acknowledged earlier ones", topic)

    def announce(self) -> None:
        if self._topics.availability:
            self.publish(self._topics.availability, "online", retain=True)

    def acknowledge(self, messages: list[Any]) -> None:
        if self._client.socket() is not None:
            for message in messages:
                self._client.ack(message.mid, message.qos)
        self.flush()

    def flush(self) -> None:
        """Send what has been published. Corked, the small packets travel together."""
        if self._client.want_write():
            self._cork(True)
            self._client.loop_write()
            self._cork(False)

    def close(self) -> None:
        self._client.on_disconnect = None
        if self._topics.availability:
            self.publish(self._topics.availability, "offline", retain=True)
        deadline = time.monotonic() + FAREWELL
        while self._unacknowledged and self._client.socket() is not None and time.monotonic() < deadline:
            self._client.loop(POLL)
        self._client.disconnect()
        self.flush()

    @property
    def _unacknowledged(self) -> int:
        return len(self._client._out_messages)  # paho has no public count

    def _cork(self, corked: bool) -> None:
        if (link := self._client.socket()) is not None and hasattr(socket, "TCP_CORK"):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, corked)

    def _connect(self) -> None:
        if time.monotonic() < self._retry_at:
            time.sleep(POLL)
            return
        self._attempted, self._refusal, self._setback = time.monotonic(), None, None
        try:
            self._client.reconnect()
        except OSError as error:
            self._fail(f"cannot connect to the broker at {self._address.host}:{self._address.port}: {error}")

    def _on_message(self, _client: Any, _data: Any, message: Any) -> None:
        self.inbox.append(message)
        self._n_bytes += len(message.payload)

    def _on_connect(self, client: Any, _data: Any, flags: Any, reason: Any, _properties: Any) -> None:
        if reason == "Server unavailable":
            self._setback = f"the broker refused the connection for now: {reason}"
            return
        if reason.is_failure:
            self._refusal = (
                f"the broker refused the login: {reason}; check --username and ONLINE_LVQ_MQTT_PASSWORD"
            )
            return
        self._resumed = flags.session_present
        self._idle, self._backlog_ends = 0.0, math.inf if self._resumed else 0.0
        client.subscribe([(topic, 1) for topic in self._topics.filters])

    def _on_subscribe(self, client: Any, _data: Any, _mid: int, reasons: list[Any], _properties: Any) -> None:
        if any(reason.is_failure for reason in reasons):
            self._refusal = f"the broker refused the subscription to {' and '.join(self._topics.filters)}"
            client.disconnect()
            return
        self._has_listened, self._qos = True, min(reason.value for reason in reasons)
        if not self._qos:
            log.warning("the broker grants only QoS 0, so messages are lost whenever the service is down")
        if unwanted := set(self.on_session(self._resumed)) - set(self._topics.filters):
            client.unsubscribe(sorted(unwanted))
        self.announce()
        self._metrics.connected.set(1)
        log.info("listening at %s:%s as %r, to %s", *self._address[:3], ", ".join(self._topics.filters))

    def _on_disconnect(self, *_: Any) -> None:
        if self._may_refuse_retained():
            self._retains = _retains(self._address)
            if self._retains is False:
                self._stop_retaining()
                return
        twin = f"have another client with the id {self._address.client_id!r}"
        causes = f"it may be down, expect --tls, refuse retained messages, or {twin}"
        self._fail(self._refusal or self._setback or f"lost the connection to the broker; {causes}")

    def _may_refuse_retained(self) -> bool:
        if self._retains is not None or self._refusal or self._setback:
            return False
        has_sent_one = any(message.retain for message in self._client._out_messages.values())
        return has_sent_one or not self._qos or bool(self._topics.availability)  # the last will is one too

    def _stop_retaining(self) -> None:
        log.warning("the broker refuses retained messages, so a new subscriber hears only what happens next")
        for message in self._client._out_messages.values():
            message.retain = False
        if self._topics.availability:
            self._client.will_set(self._topics.availability, "offline")
        self._retry_at = 0.0

    def _fail(self, problem: str) -> None:
        lasted = time.monotonic() - self._attempted > LONGEST_PAUSE
        self._pause = SHORTEST_PAUSE if lasted else min(2 * self._pause, LONGEST_PAUSE)
        self._retry_at = time.monotonic() + self._pause
        self._metrics.connected.set(0)
        self._metrics.failures.inc()
        log.error("%s (next attempt in %g s)", problem, self._pause)


def _retains(address: Address) -> bool | None:
    """None if the broker does not say. In MQTT 3.1.1 it can only hang up, so this asks in MQTT 5."""
    answers: list[bool] = []
    version = _mqtt.CallbackAPIVersion.VERSION2
    client_id = f"{address.client_id}-probe"
    client = _mqtt.Client(version, client_id, protocol=_mqtt.MQTTv5, reconnect_on_failure=False)
    client.username_pw_set(address.username, address.password)
    if address.tls is not None:
        client.tls_set_context(address.tls)
    client.on_connect = lambda *given: answers.append(bool(getattr(given[-1], "RetainAvailable", True)))
    client.connect_timeout, deadline = PROBE, time.monotonic() + PROBE
    with contextlib.suppress(OSError):
        client.connect(address.host, address.port)
        while not answers and client.socket() is not None and time.monotonic() < deadline:
            client.loop(POLL)
        client.disconnect()
    return answers[0] if answers else None
