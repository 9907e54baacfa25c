"""All that the service and the console may use of a fleet, beside its public methods."""

import functools
import json
import threading
import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from online_lvq._model.storable import plain_engine
from online_lvq.detector import LVQDetector
from online_lvq.fleet import _edits, _reports
from online_lvq.fleet._edits import ORIGIN, REPLAYED, ROUND
from online_lvq.fleet._events import BREAK, FELL_SILENT, OVERHAULED
from online_lvq.fleet._fleet import Fleet
from online_lvq.fleet._messages import Outcome, Reading, Receipt, Reply, Stretch
from online_lvq.fleet._pipeline import REPEAT_GAP
from online_lvq.fleet._records import Event
from online_lvq.fleet._reports import Trouble
from online_lvq.fleet._stats import NOVEL, as_moment
from online_lvq.fleet._store.events import Notice
from online_lvq.fleet._store.samples import DATES
from online_lvq.fleet._store.text import from_text, identifier, label_from
from online_lvq.fleet._study import Seen, Study
from online_lvq.fleet._timeline import Episode

__all__ = [
    "BREAK",
    "FELL_SILENT",
    "NOVEL",
    "ORIGIN",
    "OVERHAULED",
    "REPEAT_GAP",
    "REPLAYED",
    "ROUND",
    "Host",
    "Notice",
    "Outcome",
    "Reading",
    "Receipt",
    "Reply",
    "Seen",
    "Stretch",
    "Study",
    "Traits",
    "Trouble",
]

_group = functools.lru_cache(1024)(label_from)


class Traits(NamedTuple):
    """What a source must know of a key, to make readings for it."""

    is_known: bool
    group: Any
    is_placed: bool  # its group has been chosen
    is_judged: bool  # its fields have been given roles
    window: int | None = None  # None unless it is a signal
    hop: int = 1
    time_kind: int = 0


class Host:
    """Unlike the public methods, these never wait for a long correction. `relearn` finishes those."""

    def __init__(self, fleet: Fleet) -> None:
        self._core = core = fleet._lvq_core
        self._run, self._pipeline, self._store = core.run, core.pipeline, core.store
        self.has_history = core.pipeline.history.is_on

    def observe(self, reading: Reading) -> Outcome:
        return self._run(self._pipeline.observe, reading)

    def repeat(self, key: Any, now: float) -> Outcome | None:
        return self._run(self._pipeline.repeat, key, now)

    def label(
        self,
        key: Any,
        where: Any,
        y: Any,
        replace: bool = False,
        *,
        may_wait: bool = False,
        now: float | None = None,
    ) -> Outcome:
        now = time.time() if now is None else now
        return self._run(self._pipeline.label, key, where, y, replace, now, may_wait)

    def break_off(self, key: Any) -> Outcome:
        return self._run(self._pipeline.break_off, key)

    def use_detector(self, detector: LVQDetector) -> None:
        """Before the first reading, in a fleet with history."""
        self._pipeline.alarms.use(plain_engine(detector))

    def study(self, study: Study | None) -> None:
        self._pipeline.alarms.study = study

    def set_group(self, key: Any, group: Any) -> int:
        return self._run(_edits.set_group, self._pipeline, key, group)

    def relearn(self) -> bool:
        return self._core.relearn()

    def expire_labels(self, now: float) -> list[Receipt]:
        return self._run(self._pipeline.early.expire, now)

    def listen(self, listener: Callable[[Event], Any]) -> None:
        """It is called in this thread alone, since no other may use the link to the broker."""
        self._core.listen(listener, threading.current_thread())

    def listen_since(self, now: float) -> None:
        """Readings could not reach us before. From here on, only `sweep` finds that a key is silent."""
        self._pipeline.watch.since, self._pipeline.watch.is_hosted = now, True

    def sweep(self, now: float) -> list[Any]:
        """Returns the keys that have fallen silent, or whose mutes have ended."""
        return [*map(from_text, self._run(self._pipeline.watch.sweep, now))] if self.has_history else []

    def event(self, id: int) -> Event | None:
        return self._run(_reports.event, self._pipeline, id)

    def troubles(self, key: Any = None) -> list[Trouble]:
        name = None if key is None else identifier(key, "a key")
        return self._run(_reports.troubles, self._pipeline, name)

    def classes(self) -> list[tuple[Any, Any]]:
        """Each with its group."""
        return self._run(lambda: list(_reports.known_classes(self._pipeline)))

    def traits(self, key: Any) -> Traits:
        return self._run(self._traits, identifier(key, "a key"))

    def state(self, key: Any) -> dict[str, Any]:
        """The fields of its Condition that are quick to find."""
        machine = self._run(self._pipeline.machines.get, identifier(key, "a key"))
        state = _reports.present_state(
            machine.timeline, self._pipeline.cases.normal, self._pipeline.alarms.are_on
        )
        return state | {"muted_until": as_moment(machine.muted_until or 0.0)}

    def has_anomaly(self, key: Any) -> bool:
        return self._run(self._pipeline.machines.get, identifier(key, "a key")).timeline.anomaly is not None

    def ongoing(self, key: Any) -> dict[str, Episode]:
        return self._run(self._pipeline.machines.get, identifier(key, "a key")).timeline.ongoing()

    def latest(self, key: Any) -> tuple[Any, bool]:
        """The time of its latest reading or None, and whether that is a date."""
        clock = self._run(self._pipeline.machines.get, identifier(key, "a key")).clock
        return clock.latest, clock.era == DATES

    # Notices, which wait in the file for the receivers of notifications

    def keep_notices(self) -> None:
        self._pipeline.events.has_receivers = True

    def notices(self, after: int, limit: int) -> list[Notice]:
        return self._run(self._store.events.notices, after, limit)

    def last_notice(self) -> int:
        return self._run(self._store.events.last_notice)

    def drop_notices(self, before: int) -> None:
        self._run(self._store.events.drop_notices, before)

    # What the service must remember about its broker

    def notes(self, kind: str) -> dict[str, Any]:
        """All of that kind, by key."""
        found = self._run(self._store.settings_from, f"{kind} ")
        return {key: json.loads(text) for key, text in found.items()}

    def note(self, kind: str, key: str) -> Any:
        return json.loads(self._run(self._store.setting, f"{kind} {key}") or "null")

    def put_note(self, kind: str, key: str, value: Any) -> None:
        """None removes it."""
        if value is None:
            self._run(self._store.drop_setting, f"{kind} {key}")
        else:
            self._run(self._store.put_setting, f"{kind} {key}", json.dumps(value))

    def fields(self, key: Any) -> Collection[str]:
        return self._run(self._pipeline.machines.get, identifier(key, "a key")).roles.current.keys()

    def add_retained(self, key: str, topics: list[str]) -> None:
        self._run(self._store.keys.add_retained, identifier(key, "a key"), topics)

    def retained_of_deleted_keys(self) -> list[tuple[Any, list[str]]]:
        return [(from_text(name), topics) for name, topics in self._run(self._store.keys.retained_of_deleted)]

    def drop_retained(self, key: str) -> None:
        self._run(self._store.keys.drop_retained, identifier(key, "a key"))

    def _traits(self, name: str) -> Traits:
        machine = self._pipeline.machines.get(name)
        known = machine.is_enrolled, _group(machine.group), machine.is_placed, bool(machine.roles.current)
        if not machine.is_signal:
            return Traits(*known)
        cutter = self._pipeline.cutters.engine(machine)
        shape = cutter.settings["window"], cutter.hop, cutter.time_kind
        return Traits(*known, *shape)
