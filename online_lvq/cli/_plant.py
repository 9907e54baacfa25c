"""The made-up plant that the demo's console shows. Only its readings are scripted, never the answers."""

import time
from datetime import UTC, datetime
from typing import Any

import numpy as np

from online_lvq import Fleet
from online_lvq.fleet._host import Host, Reading

PAST, ONSET = 1800, 1760  # in seconds, each with a reading: the start of the demo, and of its first alarm
# For each channel: its usual value, and its noise.
KINDS = {
    "pumps": {
        "flow, m³/h": (32, 0.4),
        "pressure, bar": (4.2, 0.04),
        "vibration, mm/s": (2.1, 0.08),
        "current, A": (11.5, 0.1),
    },
    "fans": {"speed, rpm": (1450, 4), "vibration, mm/s": (1.6, 0.07), "bearing, °C": (46, 0.2)},
}
MACHINES = {f"{kind[:-1]}-{i + 1}": kind for kind, n in (("pumps", 6), ("fans", 3)) for i in range(n)}
# In multiples of each channel's noise.
FAULTS = {"cavitation": (-14, -9, 22, -5), "clogged filter": (-16, 15, 0, 9), "imbalance": (-3, 24, 8)}
# One pump cavitates until that is named. Then the others take turns.
FIRST, OTHERS = "pump-3", ("pump-5", "pump-1", "pump-6", "pump-4")
PAUSE, FAULT_LENGTH, TURN = 4, 40, 60  # seconds
DEAD, DEATH = "pump-2", 1560  # it stops sending
# One fan reports every ten minutes, and has done so for weeks. Its bearing has been warming for a while.
WORN, WORN_STEP, WORN_PAST, WEAR_ONSET = "fan-4", 600, 3000, -1600  # the last two count its readings
WEAR = (0, 0, 0.004)  # of the noise, at each reading
# The stretches of the past that have labels, in seconds from its start.
LABELLED = {
    "pump-1": [(360, 420, "running")],
    "pump-2": [(420, 480, "running"), (700, 790, "clogged filter")],
    "pump-4": [(500, 560, "running"), (1250, 1320, "clogged filter")],
    "pump-6": [(940, 1000, "running")],
    "fan-1": [(390, 450, "running"), (820, 900, "imbalance")],
    "fan-2": [(1400, 1480, "imbalance")],
    "fan-3": [(560, 620, "running")],
}


class Plant:
    """Each `step` plays one second."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._rng = np.random.default_rng(0)
        self._began = int(time.time()) - PAST
        self._offsets = {
            key: self._rng.normal(scale=1.5, size=len(KINDS[kind])) for key, kind in MACHINES.items()
        }
        self._second = 0
        self._named_at: int | None = None
        self._host = Host(fleet)
        self._host.listen_since(0.0)
        fleet.normal_classes = ["running"]
        for key, kind in MACHINES.items():
            fleet.set_group(key, kind)
        fleet.set_group(WORN, "fans")
        for n in range(-WORN_PAST, 0):
            self._play_worn(n * WORN_STEP)

    @property
    def is_behind(self) -> bool:
        return self._began + self._second < time.time()

    def step(self) -> None:
        now, fleet = self._second, self._fleet
        if self._named_at is None and fleet.labelled_stretches(FIRST, start=self._date(ONSET), limit=1):
            self._named_at = now
        for key in MACHINES:
            if key != DEAD or now < DEATH:
                self._send(key, self._reading(key), now)
            for start, end, label in LABELLED.get(key, ()):
                if now == end + 20:
                    fleet.label_between(key, self._date(start), self._date(end - 1), label)
        if now % WORN_STEP == 0:
            self._play_worn(now)
        self._host.sweep(self._began + now)
        self._second += 1

    def describe(self) -> dict[str, Any]:
        """For the console: how far the visitor has come."""
        if self._named_at is None:
            return {"madeUp": {"step": "alarm", "key": FIRST}}
        for alarm in self._fleet.events(kind="anomaly", limit=1, newest_first=True):
            if alarm.key in OTHERS and alarm.name is not None and alarm.label is None:
                return {"madeUp": {"step": "known", "key": alarm.key, "name": alarm.name}}
            if alarm.key in OTHERS:
                return {"madeUp": {"step": "named", "key": alarm.key}}
        return {"madeUp": {"step": "named", "key": OTHERS[0]}}

    def _state(self, key: str) -> str:
        now, named_at = self._second, self._named_at
        if key == FIRST and now >= ONSET and (named_at is None or now < named_at + FAULT_LENGTH):
            return "cavitation"
        if named_at is not None and now >= named_at + PAUSE:
            turn, within = divmod(now - named_at - PAUSE, TURN)
            if key == OTHERS[turn % len(OTHERS)] and within < FAULT_LENGTH:
                return "cavitation"
        return next((name for start, end, name in LABELLED.get(key, ()) if start <= now < end), "running")

    def _reading(self, key: str) -> dict[Any, float]:
        channels = KINDS[MACHINES[key]]
        offset = self._offsets[key]
        state = self._state(key)
        jitter = self._rng.normal(size=len(channels)) * (1.6 if state in FAULTS else 1)
        gaps = offset + np.sin(self._second / 13 + 3 * offset) + jitter + FAULTS.get(state, 0)
        return _in_units(channels, gaps)

    def _play_worn(self, second: int) -> None:
        channels = KINDS["fans"]
        n_worn = np.clip(second // WORN_STEP - WEAR_ONSET, 0, WORN_PAST)
        self._send(
            WORN,
            _in_units(channels, self._rng.normal(size=len(channels)) + np.multiply(WEAR, n_worn)),
            second,
        )

    def _send(self, key: str, x: dict[Any, float], second: int) -> None:
        self._host.observe(Reading(key, x, self._began + second, t=self._date(second)))

    def _date(self, second: int) -> datetime:
        return datetime.fromtimestamp(self._began + second, UTC)


def _in_units(channels: dict[str, Any], gaps: Any) -> dict[Any, float]:
    """The gaps are in multiples of each channel's noise."""
    pairs = zip(channels.items(), gaps.tolist(), strict=True)
    return {name: round(usual + noise * gap, 3) for (name, (usual, noise)), gap in pairs}
