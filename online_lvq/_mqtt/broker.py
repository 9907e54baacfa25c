"""The connection to the broker, which is kept up and never fails in silence."""

import socket
import time
from typing import Any, NamedTuple

from online_lvq._extras import require
from online_lvq._mqtt.messages import TOPICS, log
from online_lvq._mqtt.metrics import Metrics

_mqtt = require("paho.mqtt.client", "mqtt")

POLL = 0.2  # seconds
SHORTEST_PAUSE, LONGEST_PAUSE = 0.5, 30.0  # between two attempts to connect
BATCH = 1000


class Address(NamedTuple):
    host: str
    port: int
    client_id: str
    username: str | None
    password: str | None
    tls: Any  # an ssl.SSLContext, or None


class Broker:
    def __init__(self, address: Address, metrics: Metrics) -> None:
        self._address, self._metrics = address, metrics
        self._inbox: list[Any] = []
        self._refusal: str | None = None
        self._has_listened = False
        self._attempted, self._pause, self._retry_at = 0.0, SHORTEST_PAUSE, 0.0
        # A lasting session: while we are down, the broker keeps what we have not acknowledged.
        version = _mqtt.CallbackAPIVersion.VERSION2
        client = self._client = _mqtt.Client(version, address.client_id, clean_session=False, manual_ack=True)
        client.max_inflight_messages_set(0)
        client.username_pw_set(address.username, address.password)
        if address.tls is not None:
            client.tls_set_context(address.tls)
        client.on_socket_open = lambda _c, _d, opened: opened.setsockopt(
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )
        client.on_message = lambda _c, _d, message: self._inbox.append(message)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_disconnect = self._on_disconnect
        client.connect_async(address.host, address.port)

    def receive(self) -> list[Any]:
        """Whatever has come. Waiting for a full batch would stall at the broker's in-flight limit."""
        self._inbox = []
        if self._client.socket() is None:
            self._connect()
            return []
        self._client.loop(POLL)
        count = 0
        while count < len(self._inbox) < BATCH and self._client.socket() is not None:
            count = len(self._inbox)
            self._client.loop(0)
        if self._refusal and not self._has_listened:  # a wrong setting, which waiting would not mend
            raise PermissionError(self._refusal)
        return self._inbox

    def publish(self, topic: str, payload: str) -> None:
        if self._client.publish(topic, payload, qos=1).rc == _mqtt.MQTT_ERR_QUEUE_SIZE:
            log.error("dropped an answer on %r, because the broker has not acknowledged earlier ones", topic)

    def acknowledge(self, messages: list[Any]) -> None:
        for message in messages if self._client.socket() is not None else ():
            self._client.ack(message.mid, message.qos)

    def close(self) -> None:
        self._client.on_disconnect = None
        self._client.disconnect()

    def _connect(self) -> None:
        if time.monotonic() < self._retry_at:
            time.sleep(POLL)
            return
        self._attempted, self._refusal = time.monotonic(), None
        try:
            self._client.reconnect()
        except OSError as error:
            self._fail(f"cannot connect to the broker at {self._address.host}:{self._address.port}: {error}")

    def _on_connect(self, client: Any, _data: Any, flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self._refusal = (
                f"the broker refused the login: {reason}; check --username and ONLINE_LVQ_MQTT_PASSWORD"
            )
            return
        if self._has_listened and not flags.session_present:
            log.warning("the broker has lost our session, and with it any messages that were queued")
        client.subscribe([(topic, 1) for topic in TOPICS])

    def _on_subscribe(self, client: Any, _data: Any, _mid: int, reasons: list[Any], _properties: Any) -> None:
        if any(reason.is_failure for reason in reasons):
            self._refusal = f"the broker refused the subscription to {' and '.join(TOPICS)}"
            client.disconnect()
            return
        self._has_listened = True
        self._metrics.connected.set(1)
        log.info("listening at %s:%s as %r", *self._address[:3])

    def _on_disconnect(self, *_: Any) -> None:
        causes = (
            f"it may be down, expect --tls, or have another client with the id {self._address.client_id!r}"
        )
        self._fail(self._refusal or f"lost the connection to the broker; {causes}")

    def _fail(self, problem: str) -> None:
        lasted = time.monotonic() - self._attempted > LONGEST_PAUSE
        self._pause = SHORTEST_PAUSE if lasted else min(2 * self._pause, LONGEST_PAUSE)
        self._retry_at = time.monotonic() + self._pause
        self._metrics.connected.set(0)
        self._metrics.failures.inc()
        log.error("%s (next attempt in %g s)", problem, self._pause)
