"""examples/mqtt_service.py against a real Mosquitto on loopback."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys

import pytest
from helpers import ROOT, blobs, wait_until

from online_lvq import Fleet, GLVQClassifier, warmup

mqtt = pytest.importorskip("paho.mqtt.client", reason="paho-mqtt, the extra 'mqtt', is not installed")
MOSQUITTO = shutil.which("mosquitto", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
pytestmark = pytest.mark.skipif(MOSQUITTO is None, reason="the Mosquitto broker is not installed")


class Rig:
    def __init__(self, folder):
        self.folder, self.children, self.predictions = folder, [], {}
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]

    def start_broker(self, settings):
        (self.folder / "broker.conf").write_text(
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\n{settings}"
        )
        self._start([MOSQUITTO, "-c", self.folder / "broker.conf"], "running")
        subscribed = []
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self.client.on_subscribe = lambda *_: subscribed.append(True)
        self.client.on_message = self._note_prediction
        self.client.connect("127.0.0.1", self.port)
        self.client.subscribe("sensors/+/prediction", 1)
        self.client.loop_start()
        wait_until(lambda: subscribed)

    def start_service(self):
        flags = ["--port", str(self.port), "--database", self.folder / "fleet.db"]
        return self._start([sys.executable, ROOT / "examples" / "mqtt_service.py", *flags], "listening")

    def send(self, key, kind, body):
        return self.client.publish(
            f"sensors/{key}/{kind}", body if isinstance(body, bytes) else json.dumps(body), 1
        )

    def _start(self, command, ready):
        self.log = self.folder / f"{len(self.children)}.log"
        with self.log.open("w") as log:
            child = subprocess.Popen(command, stderr=log)
        self.children.append(child)
        wait_until(lambda: ready in self.log.read_text() or child.poll() is not None)
        assert child.poll() is None, self.log.read_text()
        return child

    def _note_prediction(self, _client, _data, message):
        body = json.loads(message.payload)
        self.predictions[body["id"]] = body["y"]


@pytest.fixture
def rig(tmp_path):
    warmup()
    rig = Rig(tmp_path)
    yield rig
    for child in rig.children:
        child.kill()
        child.wait()
    rig.client.loop_stop()


def test_three_kills_in_20_000_messages_change_nothing(rig):
    rig.start_broker(
        re.search(r"```conf\n(.*?)```", (ROOT / "docs/operations.md").read_text(), re.S)[1].replace(
            "persistence", "#"
        )
    )
    service, (X, y) = rig.start_service(), blobs(10_000, spread=1.5)
    unbroken, expected = Fleet(GLVQClassifier()), {}
    messages = sorted(
        [(i, "reading", i) for i in range(len(y))] + [(i + 30.5, "label", i) for i in range(len(y))]
    )
    for start in range(0, len(messages), 5000):
        for _, kind, i in messages[start : start + 5000]:
            key, x = f"sensor-{i % 5}", dict(zip("abcd", X[i].tolist(), strict=True))
            if kind == "reading":
                expected[i] = unbroken.predict_one(key, x, id=i)
                rig.send(key, kind, {"id": i, "x": x})
            else:
                unbroken.label_one(key, i, int(y[i]))
                rig.send(key, kind, {"id": i, "y": int(y[i])})
        if start < 15_000:
            wait_until(lambda start=start: len(rig.predictions) > start / 2 + 1000)
            service.kill()
            service.wait()
            service = rig.start_service()
    rig.send("last", "reading", {"id": "last", "x": {}})
    wait_until(lambda: "last" in rig.predictions)
    service.terminate()
    assert service.wait(60) == 0
    assert rig.predictions == expected | {"last": None}
    with Fleet(GLVQClassifier(), path=rig.folder / "fleet.db") as fleet:
        for key in unbroken:
            assert fleet[key].to_bytes() == unbroken[key].to_bytes()
            assert fleet.stats(key) == unbroken.stats(key)


def test_malformed_messages_are_skipped_under_the_brokers_defaults(rig):
    rig.start_broker("")
    service = rig.start_service()
    malformed = [
        b"\xff",
        b"not json",
        b"[" * 100_000,
        [1],
        {"id": 1},
        {"id": None, "x": {}},
        {"id": 1, "x": {"a": "b"}},
    ]
    for body in malformed:
        rig.send("k", "reading", body)
    rig.send("k", "label", {"id": 1, "y": ["a"]})
    for i in range(100):  # well past the 20 that may be unacknowledged
        rig.send("k", "reading", {"id": i, "x": {"a": i}})
    wait_until(lambda: len(rig.predictions) == 100)
    service.terminate()
    assert service.wait(60) == 0
    assert rig.log.read_text().count("skipped") == len(malformed) + 1
