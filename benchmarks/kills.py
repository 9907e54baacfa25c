"""`online-lvq serve` under load from 1,000 devices: its rate, its latency, and 200 kills. Needs Mosquitto."""

import argparse
import contextlib
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import paho.mqtt.client as mqtt
from common import as_stream, begin, blobs, print_table

from online_lvq import Fleet, GLVQClassifier, LVQDetector

DEVICES = 1000
STREAM = as_stream(*blobs(10_007, 8))


class Devices:
    """Each reading is followed by the label of that device's previous one."""

    def __init__(self, port):
        self.sent_at, self.latencies, self.labelled = [], {}, 0
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self.client.max_inflight_messages_set(0)
        self.client.on_message = self._hear
        self.client.connect("127.0.0.1", port)
        self.client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.subscribe("sensors/+/prediction", 1)

    def send(self):
        i = len(self.sent_at)
        self.sent_at.append(time.perf_counter())
        self.client.publish(f"sensors/{i % DEVICES}/reading", json.dumps({"id": i, "x": sample(i)[0]}), 1)
        if i >= DEVICES:
            label = {"id": i - DEVICES, "y": sample(i - DEVICES)[1]}
            self.client.publish(f"sensors/{i % DEVICES}/label", json.dumps(label), 1)
            self.labelled += 1

    def run(self, answers, ahead=500, pause=0.0):
        """Until this many more readings are answered, with at most `ahead` unanswered."""
        goal, deadline, due = len(self.latencies) + answers, time.monotonic() + 300, time.perf_counter()
        while len(self.latencies) < goal:
            assert time.monotonic() < deadline, "the service has stopped answering"
            room = len(self.sent_at) - len(self.latencies) < ahead
            if room and time.perf_counter() >= due:
                self.send()
                due += pause
            else:
                self.client.loop(0.0005)

    def drain(self):
        self.run(len(self.sent_at) - len(self.latencies), ahead=0)

    def _hear(self, _client, _data, message):
        i = json.loads(message.payload)["id"]
        self.latencies.setdefault(i, time.perf_counter() - self.sent_at[i])


def sample(i):
    return STREAM[i % len(STREAM)]


def start(stack, command, ready):
    child = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    stack.callback(lambda: (child.kill(), child.communicate()))
    assert any(ready in line for line in child.stderr), f"{command[0]} did not start"
    return child


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def start_broker(stack, folder):
    port = free_port()
    limits = "max_inflight_messages 1000\nmax_queued_messages 1000000\nset_tcp_nodelay true\n"
    (folder / "broker.conf").write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\nconnection_messages false\n{limits}"
    )
    mosquitto = shutil.which("mosquitto", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    start(stack, [mosquitto, "-c", folder / "broker.conf"], "running")
    return port


def check(path, n_labels):
    """Each model must equal, byte for byte, one that learned each of its labels once."""
    with Fleet(GLVQClassifier(), path=path) as fleet:
        for device in range(DEVICES):
            twin = GLVQClassifier()
            for i in range(device, n_labels, DEVICES):
                twin.learn_one(*sample(i))
            assert fleet[str(device)].to_bytes() == twin.to_bytes(), f"device {device} differs"


def check_shared(path, n_readings, detector):
    """Each key's model must equal, byte for byte, that of a fleet that heard each message once."""
    twin = Fleet(GLVQClassifier(), shared=True, history=True, detector=detector)
    for i in range(n_readings):
        twin.predict_one(str(i % DEVICES), sample(i)[0], id=i)
        if i >= DEVICES:
            twin.label_one(str(i % DEVICES), i - DEVICES, sample(i - DEVICES)[1])
    with Fleet(GLVQClassifier(), path=path, detector=detector) as fleet:
        assert all(fleet[key].to_bytes() == twin[key].to_bytes() for key in twin)
        assert sum(fleet.stats(key).samples for key in twin) == n_readings - DEVICES
        for key in twin:
            assert [(e.kind, e.prediction) for e in fleet.events(key)] == [
                (e.kind, e.prediction) for e in twin.events(key)
            ]
            assert fleet.answer_one(key, sample(0)[0]).score == twin.answer_one(key, sample(0)[0]).score
        for y in ("wrong", sample(0)[1]):  # this learns all again, so the history must be right too
            assert fleet.relabel_one("0", 0, y)
        assert fleet["0"].to_bytes() == twin["0"].to_bytes()


def main(stack, folder, kills, shared, detect):
    port = start_broker(stack, folder)
    command = [sys.executable, "-m", "online_lvq", "serve", "--port", str(port), *["--shared"] * shared]
    command += ["--database", folder / "fleet.db", *["--detect"] * detect]
    service, devices, rows = start(stack, command, "listening"), Devices(port), []
    devices.run(10 * DEVICES)
    for name, options in (("As fast as it answers", {}), ("1,000 messages a second", {"pause": 0.002})):
        devices.drain()
        first, began = len(devices.sent_at), time.perf_counter()
        devices.run(10 * DEVICES, **options)
        devices.drain()
        rate = 2 * (len(devices.sent_at) - first) / (time.perf_counter() - began)
        latencies = np.percentile([1000 * t for i, t in devices.latencies.items() if i >= first], [50, 99])
        rows.append([name, f"{rate:,.0f}", *(f"{latency:.0f}" for latency in latencies)])
    print_table(["Load", "Messages a second", "Median ms", "99th percentile ms"], rows)
    for _ in range(kills):
        devices.run(random.randrange(100, 900))
        service.kill()
        service.wait()
        service = start(stack, command, "listening")
    devices.drain()
    devices.client.publish("sensors/last/reading", json.dumps({"id": len(devices.sent_at), "x": {}}), 1)
    devices.sent_at.append(0.0)  # once it is answered, so is every label before it
    devices.drain()
    service.terminate()
    service.wait()
    if shared:
        check_shared(folder / "fleet.db", devices.labelled + DEVICES, LVQDetector() if detect else None)
    else:
        check(folder / "fleet.db", devices.labelled)
    print(f"{kills} kills: all readings were answered, and {devices.labelled:,} labels learned once each.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--shared", action="store_true", help="with one model, and history")
    parser.add_argument("--detect", action="store_true", help="with those, and detectors")
    options = parser.parse_args()
    begin()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        main(stack, Path(folder), options.kills, options.shared or options.detect, options.detect)
