"""What time alone does to machines: they fall silent, and their mutes end."""

import math
import time
from typing import Any, NamedTuple

from online_lvq._inputs import times
from online_lvq._signals.clock import date_unit, in_microseconds, log
from online_lvq._storage.part import CheckpointError
from online_lvq.fleet._events import MUTED, Events
from online_lvq.fleet._machine import Machine, Machines
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.events import EventRow
from online_lvq.fleet._store.samples import DATES

# Of its patience. A machine that is so far gone falls silent with another, since they stopped together.
NEARLY = 2 / 3


class _Awaited(NamedTuple):
    heard: float
    patience: Any
    muted_until: float | None

    def due(self, since: float, share: float = 1.0) -> float:
        return self.muted_until or max(self.heard, since) + share * self.patience


class Watch:
    """It needs the history. Times are seconds by our clock."""

    _awaited: dict[str, _Awaited] | None  # None until it is read from the file
    _soonest: float  # none is due before

    def __init__(self, store: Store, machines: Machines, events: Events) -> None:
        self._store, self._machines, self._events = store, machines, events
        self.is_hosted = False  # then only its host knows when readings can arrive, and sweeps
        self.since = time.time()  # nothing could be heard before, so no silence counts from earlier
        self._forget()
        store.on_rollback.append(self._forget)

    def hear(self, machine: Machine, now: float, step: float) -> None:
        """A reading has been taken. It lies `step` seconds after the one before, by their own dates."""
        pulse = machine.pulse
        if machine.muted_until is not None or machine.timeline.latest is None:
            return
        self._store.protect(pulse)
        self._store.protect(machine)
        is_whole = pulse.heard > 0 and pulse.heard >= self.since and not pulse.was_muted
        pause = max(now - pulse.heard, step, 0.0) if is_whole else 0.0
        machine.patience, pulse.was_muted = pulse.beat(now, pause, machine.clock.is_on_change), False
        self._await(machine)

    def welcome(self, machine: Machine, now: float) -> list[EventRow]:
        """Before a reading is taken."""
        if machine.muted_until is not None and now >= machine.muted_until:
            self._unmute(machine, machine.muted_until)
        return self._events.end_silence(machine, now) if machine.timeline.is_silent else []

    def is_muted(self, machine: Machine, sample_time: Any, now: float) -> bool:
        if machine.muted_to is not None and sample_time >= machine.muted_to:
            self._unmute(machine, now)
        return machine.muted_until is not None

    def mute(self, machine: Machine, until: Any, now: float) -> None:
        """A time that we have passed may still lie ahead of a machine whose past is being played."""
        clock, last, end = machine.clock, None, now
        if until is not None:
            if date_unit(*(number := times.as_number(until))) is None:
                raise ValueError(f"until must be a date, not {until!r}")
            end = min(in_microseconds(*number) / times.MICROSECONDS, times.LATEST)
        if until is not None and end <= now and clock.era == DATES and clock.date_form:
            last = clock.spans(until, until)[0].last
            end = now + (last - clock.latest) / clock.date_form[1]
        if end > now:
            self._events.end_all(machine, MUTED)
            self._store.protect(machine)
            machine.muted_until, machine.muted_to = end, last
            self._await(machine)
        elif machine.muted_until is not None:
            self._unmute(machine, now)

    def sweep(self, now: float) -> list[str]:
        """Returns the machines that it has changed."""
        if now < self._soonest:
            return []
        self._store.undo.append((self._forget, None))
        if self._awaited is None:
            self._machines.write_all()
            self._awaited = {row[0]: _Awaited(*row[1:]) for row in self._store.keys.awaited()}
        awaited, since = self._awaited, self.since
        is_any_silent = any(not each.muted_until and each.due(since) <= now for each in awaited.values())
        changed = [
            name for name, each in awaited.items() if each.due(since, NEARLY if is_any_silent else 1) <= now
        ]
        for name in changed.copy():
            del awaited[name]
            try:
                self._expire(self._machines.edit(name), now)
            except CheckpointError as error:  # one damaged key must not stop every commit
                log.error("%.300s is overdue, but damaged: %.300s", name, error)
                changed.remove(name)
        self._soonest = min((each.due(since) for each in awaited.values()), default=math.inf)
        return changed

    def forget_key(self, name: str) -> None:
        self._store.undo.append((self._forget, None))
        if self._awaited is not None:
            self._awaited.pop(name, None)

    def _expire(self, machine: Machine, now: float) -> None:
        if machine.muted_until is not None:
            self._unmute(machine, now)
            return
        self._events.begin_silence(machine, now)
        self._store.protect(machine)
        machine.patience = None

    def _unmute(self, machine: Machine, now: float) -> None:
        """It is awaited as if it had just been heard."""
        self._store.protect(machine)
        self._store.protect(machine.pulse)
        machine.muted_until, machine.muted_to, machine.pulse.was_muted = None, None, True
        if machine.timeline.latest is not None:
            machine.patience = machine.pulse.beat(now, 0.0, machine.clock.is_on_change)
        self._await(machine)

    def _await(self, machine: Machine) -> None:
        self.forget_key(machine.name)
        if self._awaited is not None and (machine.patience or machine.muted_until):
            own = _Awaited(machine.pulse.heard, machine.patience, machine.muted_until)
            self._awaited[machine.name] = own
            self._soonest = min(self._soonest, own.due(self.since))

    def _forget(self, _: object = None) -> None:
        self._awaited, self._soonest = None, -math.inf
