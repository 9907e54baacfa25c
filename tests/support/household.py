"""Plays a household through `online-lvq serve`, with a scripted broker and clock, and prints what came of it.

Its arguments are the kind of plug, a seed, and the service's flags. The washes of the first week are labelled
at its end. After the second, the fridge's compressor never stops, and the freezer dies.
"""

import collections
import itertools
import json
import signal
import sys
import time
import types

import numpy as np
import plugs
from plugs import DAY, N_STEPS, at

from online_lvq._service import broker
from online_lvq.cli import main

TURN = 5.0  # seconds that pass while no message comes


class Script:
    """Stands in for the connection to the broker."""

    is_behind = is_full = False
    is_connected = True

    def __init__(self, messages):
        self.now, self.inbox, self.events = at(0), [], []
        self._messages = collections.deque(sorted(messages, key=lambda message: message[0]))

    def receive(self):
        if self._messages and self._messages[0][0] <= self.now + TURN:
            self.now, topic, body = self._messages.popleft()
            payload = json.dumps(body).encode()
            self.inbox.append(types.SimpleNamespace(topic=topic, payload=payload, qos=0, retain=False))
        elif self.now < at(N_STEPS):
            self.now += TURN
        else:
            signal.raise_signal(signal.SIGTERM)

    def publish(self, topic, payload, retain=False):
        if topic.endswith("/event"):
            self.events.append(json.loads(payload) | {"told": self.now})

    def lag(self):
        return 0.0

    def was_queued(self, message):
        return False

    def acknowledge(self, messages=()):
        """There is nobody to tell."""

    flush = close = acknowledge


def labels(key, washes):
    edges = [0, *(edge for wash in washes for edge in wash if wash[1] < 7 * DAY), 7 * DAY]
    for (first, last), y in zip(itertools.pairwise(edges), itertools.cycle(["idle", "washing"])):
        yield at(7 * DAY), f"sensors/{key}/label", {"start": at(first), "end": at(last) - 0.001, "y": y}


def play(plug, seed, flags):
    rng, messages, truth = np.random.default_rng(seed), [], {"washes": {}, "faults": {}}
    volts = plugs.mains(rng)
    for key in ("washer", "dishwasher", "fridge", "freezer"):
        power, washes = getattr(plugs, key)(rng)
        if washes:
            messages += labels(key, washes)
            truth["washes"][key] = [[*map(at, wash)] for wash in washes]
        else:
            failure = 14 * DAY + int(rng.integers(DAY // 2))
            power[failure:] = rng.normal(70, 1, N_STEPS - failure) if key == "fridge" else power.min()
            truth["faults"][key] = at(failure)
        messages += getattr(plugs, plug)(rng, key, power, volts)
    script = Script(messages)
    time.time = time.monotonic = lambda: script.now
    broker.Broker = lambda *_: script
    assert main(["serve", *flags]) == 0
    return truth | {"events": script.events}


if __name__ == "__main__":
    print(json.dumps(play(sys.argv[1], int(sys.argv[2]), sys.argv[3:])))
