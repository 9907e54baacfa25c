"""The memory of `online-lvq serve` in a small plant, and what it writes. Needs Linux and Mosquitto."""

import contextlib
import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import paho.mqtt.client as mqtt
from common import begin, print_table
from kills import sample, start, start_broker

DEVICES, PERIOD, SECONDS = 20, 10.0, 240


def figure(service, file, name):
    return int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{service.pid}/{file}").read_text())[1])


def measure(stack, folder, qos):
    port = start_broker(stack, folder)
    flags = ["--port", str(port), "--database", folder / f"{qos}.db", "--readings", "plant/{key}", "--shared"]
    service = start(stack, [sys.executable, "-m", "online_lvq", "serve", *flags, "--detect"], "listening")
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", port)
    client.loop_start()
    stack.callback(client.loop_stop)
    for n, pause in ((200 * DEVICES, 0.002), (int(SECONDS / PERIOD) * DEVICES, PERIOD / DEVICES)):
        written = figure(service, "io", "wchar")  # only the second, slow run counts
        for i in range(n):
            client.publish(f"plant/{i % DEVICES}", json.dumps(sample(i)[0]), qos)
            time.sleep(pause)
    daily = (figure(service, "io", "wchar") - written) * 86_400 / SECONDS
    peak = figure(service, "status", "VmHWM")
    return [qos, f"{peak / 1000:.0f}", f"{daily / 1e9:.1f}"]


if __name__ == "__main__":
    begin()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["NUMBA_CACHE_DIR"], rows = f"{scratch}/cache", []
        for cache, qos in (("Empty", 1), ("Filled", 0)):
            with contextlib.ExitStack() as stack:
                rows.append([cache, *measure(stack, Path(scratch), qos)])
    print_table(["Cache", "QoS", "Peak MB", "GB written a day"], rows)
