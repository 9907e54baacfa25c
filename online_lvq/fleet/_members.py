"""Each key's or group's model: in RAM while it is busy, and otherwise in the cache or in the file.

A model is always its checkpoint, plus the changes in the file's journal, plus those still pending. So one
whose change did not go through is simply built again.
"""

import contextlib
import hashlib
from collections import OrderedDict
from typing import Any

from online_lvq._model.engine import Assessment, Engine
from online_lvq._model.prototype_engine import PrototypeEngine
from online_lvq._model.storable import engine_of
from online_lvq._signals import clock, times
from online_lvq._signals.engine import SignalEngine
from online_lvq._storage import archive
from online_lvq._storage.part import CheckpointError, refusing
from online_lvq.checkpoint import from_bytes
from online_lvq.fleet import _journal
from online_lvq.fleet._baseline import BaselineTracker
from online_lvq.fleet._cache import Cache
from online_lvq.fleet._journal import Change
from online_lvq.fleet._monitor import Monitor
from online_lvq.fleet._store import Store

# In readings. A longer journal would take too long to replay, so a checkpoint takes its place.
LONGEST_JOURNAL, MOST_PENDING = 400, 2000
_MODELS_IN_A_COMMIT = 256
# They begin the names of groups' models and of keys' detectors. No key's name does, since those are JSON.
GROUP, DETECTOR = "group ", "detector "


class Member:
    """A key or a group. A key that shares has an engine only if it needs one to cut a signal into windows."""

    def __init__(self, name: str, engine: Any, monitor: Monitor, enrolled: bool, journalled: int = 0) -> None:
        self.name, self.engine, self.monitor = name, engine, monitor
        self.enrolled = enrolled  # whether the file has it
        self.journalled, self.pending_weight = journalled, 0
        self.pending: list[Change] = []
        self.changing = False  # its engine has had a change that is not pending yet
        self.touched = False  # its statistics have changed
        self.is_signal = isinstance(engine, SignalEngine)
        self.tracker: Any = monitor.key_group and BaselineTracker(monitor.baseline_names, monitor.baseline)

    @property
    def model(self) -> PrototypeEngine:
        return self.engine.model if self.is_signal else self.engine

    @property
    def cuts_windows(self) -> bool:
        return self.is_signal and not self.engine.passing

    @property
    def time_kind(self) -> int:
        return self.engine.time_kind if self.is_signal else times.AWARE

    @property
    def last_time(self) -> Any:
        """Of its latest reading, as a number, or None. A plain reading has one only in the history."""
        return self.engine.last_time if self.is_signal else (self.monitor.timeline.latest or [None])[-1]

    def interval(self, start: Any, end: Any) -> tuple[float, float]:
        """Its ends as numbers."""
        if not self.is_signal:
            start, end = clock.as_date(start), clock.as_date(end)
        return times.interval(start, end, self.time_kind)

    def has_passed(self, time: float) -> bool:
        return self.last_time is not None and self.last_time >= time

    def summarise(self) -> None:
        if self.tracker:
            self.monitor.baseline_names, self.monitor.baseline = self.tracker.stored()
        elif not self.changing:
            self.monitor.summarise(self.engine.summary())

    def watch(self, answer: Assessment) -> Assessment:
        self.monitor.see(answer)
        self.touched = True
        return answer


class Members:
    def __init__(
        self, store: Store, template: Engine | None, max_loaded: int, group: str | None = None
    ) -> None:
        """New members start from the template, and join the group."""
        self._store, self._max_loaded, self._group = store, max_loaded, group
        self.loaded: OrderedDict[str, Member] = OrderedDict()
        self._cache = Cache(None if store.database.path is None else store.database.path.parent)
        self._template, self._checkpoint = template, archive.pack(template.to_part()) if template else b""
        self._digest = hashlib.sha256(self._checkpoint).hexdigest()

    def get(self, name: str) -> Member:
        if (member := self.loaded.get(name)) is None:
            if len(self.loaded) >= self._max_loaded:
                self._unload(next(iter(self.loaded.values())))
            member = self.loaded[name] = self._load(name)
        self.loaded.move_to_end(name)
        if member.changing:
            member.engine, member.changing = self._rebuild(name, member.pending)[0], False
        return member

    def change(self, member: Member, change: Change) -> Any:
        if member.pending_weight > MOST_PENDING and not member.changing:
            self._store.atomically(self._write, member)
        engine, was_changing, member.changing = member.engine, member.changing, True
        try:
            result = _journal.apply(engine, change)
        except (TypeError, ValueError):  # a refusal, which changes nothing
            member.changing = was_changing
            raise
        self.enrol(member)
        member.pending_weight += _journal.weight(change)
        self._store.later(member.pending.append, change)
        self._store.assign(member, engine=engine, changing=False)
        return result

    def enrol(self, member: Member) -> None:
        """Give a new key its rows, so that the file alone says which keys exist."""
        member.touched = True
        if not member.enrolled:
            if member.engine is not None:
                self._store.enrol(member.name, self._digest, self._checkpoint)
            self._put_stats(member, new=True)
            self._store.assign(member, enrolled=True)

    def write_all(self) -> None:
        """Put all that has changed into the open transaction."""
        for member in [each for each in self.loaded.values() if each.touched or each.pending]:
            self._store.atomically(self._write, member)

    def store_every_model(self) -> None:
        """Replace each journal by a checkpoint. Those of damaged models are left as they are."""
        names = sorted(
            filter(self.owns, self._store.journalled_keys()), key=lambda name: name not in self.loaded
        )
        for count, name in enumerate(names, 1):
            with contextlib.suppress(CheckpointError):
                self._store.atomically(self._write, self.get(name), longest=0)
                del self.loaded[name]
            if count % _MODELS_IN_A_COMMIT == 0:
                self._store.commit()
        self._store.commit()

    def owns(self, name: str) -> bool:
        return not name.startswith((GROUP, DETECTOR))

    def replace(self, name: str, engine: Engine | None, monitor: Monitor) -> None:
        """Its old engine is never opened, so it may be a damaged one."""
        member = Member(name, engine, monitor, True)
        self._put_stats(member, new=True)
        if engine is None:
            self._store.drop_model(name)
        else:
            self._store.put_model(name, archive.pack(engine.to_part()))
        self._forget(name)

    def delete(self, name: str) -> None:
        self._store.delete(name)
        self._forget(name)

    def note_unloaded(self, member: Member, change: Change) -> None:
        """Add a change straight to the journal. The caller has written all, and will forget all."""
        self._store.add_to_journal(member.name, member.journalled + 1, _journal.to_text([change]))

    def close(self) -> None:
        self.loaded.clear()
        self._cache.clear()

    def _forget(self, name: str) -> None:
        self._cache.discard(name)
        self._store.later(self.loaded.pop, name, None)

    def _put_stats(self, member: Member, *, new: bool) -> None:
        member.summarise()
        self._store.put_stats(member.name, member.monitor.to_row(), new=new)

    def _write(self, member: Member, longest: int = LONGEST_JOURNAL) -> None:
        """Put what has changed into the open transaction."""
        length = member.journalled + sum(map(_journal.weight, member.pending))
        if not member.enrolled or not (member.touched or member.pending or length > longest):
            return
        self._put_stats(member, new=False)
        if length > longest and not member.changing:
            self._store.put_model(member.name, archive.pack(member.engine.to_part()))
            length = 0
        elif member.pending:
            self._store.add_to_journal(member.name, length, _journal.to_text(member.pending))
        self._store.later(member.pending.clear)
        self._store.assign(member, journalled=length, pending_weight=0, touched=False)

    def _unload(self, member: Member) -> None:
        self._store.atomically(self._write, member)
        del self.loaded[member.name]
        if member.enrolled and member.engine is not None and not member.changing:
            extras = member.monitor.to_row(), member.monitor.codes, member.journalled
            self._cache.put(member.name, member.engine, extras)

    def _load(self, name: str) -> Member:
        if (cached := self._cache.take(name)) is not None:
            kept, (row, codes, journalled) = cached
            return Member(name, kept, Monitor(row, codes), True, journalled)
        if (monitor := self._stored_monitor(name)) is None:
            engine = self._template and self._cache.copy_of(self._template)
            return Member(name, engine, self._new_monitor(engine), False)
        if monitor.key_group and self._store.model(name) is None:
            return Member(name, None, monitor, True)
        engine, journalled = self._rebuild(name, [])
        return Member(name, engine, monitor, True, journalled)

    def _new_monitor(self, engine: Any) -> Monitor:
        return Monitor.of(engine.summary() if engine else None, self._group)

    def _stored_monitor(self, name: str) -> Monitor | None:
        return Monitor.from_row(row) if (row := self._store.stats(name)) else None

    def _rebuild(self, name: str, pending: list[Change]) -> tuple[Engine, int]:
        digest, checkpoint = self._store.model(name) or (self._digest, b"")
        journal = self._store.journal(name)
        try:
            with refusing("its journal is unreadable"):
                if digest == self._digest and self._template:
                    engine = self._cache.copy_of(self._template)
                else:
                    engine = engine_of(from_bytes(self._store.template(digest) if digest else checkpoint))
                for _, text in journal:
                    _journal.replay(engine, _journal.from_text(text))
                _journal.replay(engine, pending)
        except CheckpointError as error:
            raise CheckpointError(
                f"the model of key {name} is damaged; replace or delete it: {error}"
            ) from error
        return engine, journal[-1][0] if journal else 0


class Helpers(Members):
    """Groups' models, or detectors. They have no statistics of their own."""

    def __init__(self, store: Store, template: Any, max_loaded: int, prefix: str) -> None:
        super().__init__(store, template, max_loaded)
        self._prefix = prefix

    def owns(self, name: str) -> bool:
        return name.startswith(self._prefix)

    def _new_monitor(self, engine: Any) -> Monitor:
        return Monitor.of(None)

    def _put_stats(self, member: Member, *, new: bool) -> None:
        pass

    def _stored_monitor(self, name: str) -> Monitor | None:
        return Monitor.of(None) if self._store.row("SELECT 1 FROM models WHERE key = ?", name) else None
