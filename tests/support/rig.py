"""A real Mosquitto and `online-lvq serve`, on loopback."""

import collections
import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
import urllib.request

import pytest
from helpers import ROOT, wait_until

from online_lvq import Fleet, GLVQClassifier

MOSQUITTO = shutil.which("mosquitto", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
ROOMY = "max_inflight_messages 1000\nmax_queued_messages 1000000\n"
HEARD = [f"sensors/+/{kind}" for kind in ("prediction", "receipt", "event", "condition")] + [
    "homeassistant/#"
]

MINUTE = 10  # seconds, by the clocks of a hasty service
HASTY_SERVICE = f"""
import sys, time
for name in ("time", "monotonic"):
    real = getattr(time, name)
    setattr(time, name, lambda real=real, start=real(): start + (real() - start) * 60 / {MINUTE})
from online_lvq.cli import main
sys.exit(main(["serve", *sys.argv[1:]]))
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _new_client():
    mqtt = pytest.importorskip("paho.mqtt.client")
    return mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)


class Rig:
    def __init__(self, folder):
        self.folder, self.children, self.predictions = folder, [], {}
        self.port, self.answers, self.client = free_port(), [], None
        self.heard = collections.defaultdict(list)  # payloads, by topic

    def start_broker(self, settings):
        (self.folder / "broker.conf").write_text(
            f"user {getpass.getuser()}\nper_listener_settings true\n"
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\n{settings}"
        )
        self.broker = self._start([MOSQUITTO, "-c", self.folder / "broker.conf"], "running")
        if self.client:
            self.client.loop_stop()
        subscribed, self.client = [], _new_client()
        self.client.on_subscribe = lambda *_: subscribed.append(True)
        self.client.on_message = self._hear
        self.client.connect("127.0.0.1", self.port)
        self.client.subscribe([(topic, 1) for topic in HEARD])
        self.client.loop_start()
        wait_until(lambda: subscribed)

    def start_service(self, *more, ready="listening", is_hasty=False):
        flags = ["--port", self.port, "--database", self.folder / "fleet.db", *more]
        program = ["-c", HASTY_SERVICE] if is_hasty else [ROOT / "examples" / "mqtt_service.py"]
        return self._start([sys.executable, *program, *map(str, flags)], ready)

    def stop(self, service):
        service.terminate()
        assert service.wait(60) == 0
        return Fleet(GLVQClassifier(), path=self.folder / "fleet.db")

    def send(self, key, kind, body, **options):
        return self.publish(f"sensors/{key}/{kind}", body, **options)

    def publish(self, topic, body, qos=1, retain=False):
        return self.client.publish(topic, body if isinstance(body, bytes) else json.dumps(body), qos, retain)

    def wait_for(self, key, kind, n):
        """The first `n` bodies on that topic."""
        wait_until(lambda: len(self.heard[f"sensors/{key}/{kind}"]) >= n)
        return self.bodies(key, kind)[:n]

    def bodies(self, key, kind):
        return [json.loads(each, parse_constant=pytest.fail) for each in self.heard[f"sensors/{key}/{kind}"]]

    def settle(self, x=1.0):
        """Until the service has handled all that was sent before."""
        n = len(self.heard["sensors/last/prediction"])
        self.send("last", "reading", {"id": f"last {n}", "x": {"a": x}})
        self.wait_for("last", "prediction", n + 1)

    def metrics(self, port):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return direct.open(f"http://127.0.0.1:{port}/metrics").read().decode()

    def retained(self):
        """What a new subscriber is sent, by topic."""
        client, found = _new_client(), {}
        client.on_message = lambda _c, _d, message: found.setdefault(message.topic, message.payload)
        client.connect("127.0.0.1", self.port)
        client.subscribe("#")
        client.publish("the end", b"")
        wait_until(lambda: client.loop(0.05) or "the end" in found)
        client.disconnect()
        return {topic: payload for topic, payload in found.items() if payload}

    def _start(self, command, ready):
        self.log = self.folder / f"{len(self.children)}.log"
        with self.log.open("w") as log:
            child = subprocess.Popen(command, stderr=log)
        self.children.append(child)
        wait_until(lambda: ready in self.log.read_text() or child.poll() is not None)
        assert ready in self.log.read_text()
        return child

    def _hear(self, _client, _data, message):
        if message.topic.endswith("/prediction"):
            self.answers.append(body := json.loads(message.payload))
            self.predictions[body.get("id")] = body["y"]
        self.heard[message.topic].append(message.payload)
