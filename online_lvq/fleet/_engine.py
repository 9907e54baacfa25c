"""An open fleet: its file, the parts that work on it, and sole use of them."""

import contextlib
import math
import os
import sqlite3
import threading
import warnings
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from online_lvq._model.engine import Assessment, Engine
from online_lvq._signals import times
from online_lvq._storage.part import Part
from online_lvq.fleet import _merging
from online_lvq.fleet._alarms import Alarms
from online_lvq.fleet._corrections import Corrections
from online_lvq.fleet._database import Database
from online_lvq.fleet._early import EarlyLabels
from online_lvq.fleet._event import Event
from online_lvq.fleet._event_table import EventRow
from online_lvq.fleet._events import Events
from online_lvq.fleet._history import DEFAULT_MEGABYTES, History
from online_lvq.fleet._intake import Intake
from online_lvq.fleet._key_stats import KeyStats
from online_lvq.fleet._members import DETECTOR, Member
from online_lvq.fleet._models import Models
from online_lvq.fleet._monitor import Monitor
from online_lvq.fleet._samples import Sample
from online_lvq.fleet._store import Store
from online_lvq.fleet._text import check_storable_label, from_plain_time, identifier
from online_lvq.fleet._traffic import Traffic

T = TypeVar("T")


class Options(NamedTuple):
    template: bytes
    max_loaded: int
    max_waiting: int
    detector: Part | None


class FleetEngine:
    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        options: Options,
        shared: bool,
        history: bool,
        megabytes: Any,
    ) -> None:
        self._options, self._lock, self._closed = options, threading.RLock(), False
        self._notices: deque[EventRow] = deque()
        self._announcing = False
        self.on_event: Callable[[Event], Any] | None = None
        self.database = Database(path)
        self.store = Store(self.database)
        try:
            self._switch_on(shared, history, megabytes)
        except BaseException as error:
            self.database.close()
            if isinstance(error, sqlite3.DatabaseError):
                raise OSError(f"cannot open {path}: {error}") from error
            raise

    def run(self, work: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
        """With sole use of the fleet. It takes effect wholly or not at all."""
        if self.database.inherited:
            raise ValueError(
                "the fleet belongs to the parent process; open a Fleet in the process that uses it"
            )
        held: list[bool] = []
        try:
            held.extend(map(self._lock.acquire, [True]))  # as in `exclusive`, so that no interrupt keeps it
            if self._closed:
                raise ValueError("the fleet is closed")
            result = self._change(work, arguments, keywords)
            if self._notices and not self._announcing:
                self._announce()
            return result
        finally:
            if held:
                self._lock.release()

    def shortcut(self, work: Callable[[Member, Any, Any], T | None], key: Any, x: Any, y: Any) -> T | None:
        """With a function from `_shortcut`, if it suits the fleet and the key."""
        if not self.intake.is_plain or self.database.inherited:
            return None
        held: list[bool] = []
        try:
            held.extend(map(self._lock.acquire, [True]))
            loaded = self.models.keys.loaded
            member = loaded.get(identifier(key, "a key"))
            if self.store.outdates_ram or member is None:
                return None
            if member.is_signal or member.changing or not member.enrolled:
                return None
            loaded.move_to_end(member.name)
            return work(member, x, y)
        finally:
            if held:
                self._lock.release()

    def member(self, key: Any) -> Member:
        return self.models.keys.get(identifier(key, "a key"))

    def signal(self, key: Any) -> Member:
        if not (member := self.member(key)).is_signal:
            kind = self.models.learner(member).model.kind._kind
            raise TypeError(f"the model of {key!r} is a {kind}, not a SignalClassifier")
        return member

    def timed(self, key: Any) -> Member:
        """A key whose samples can be labelled by their times."""
        return self.member(key) if self.history.bound else self.signal(key)

    def answer(self, key: Any, x: Any, id: Any, t: Any = None, held: Any = ()) -> Assessment:
        member, id = self.member(key), None if id is None else identifier(id, "an id")
        if not self.early.may_have(member.name):
            return self.traffic.answer(member, x, id, t, held)
        answer = self.store.atomically(self.traffic.answer, member, x, id, t, held)
        if id is not None:
            self.early.deliver(member.name, id)
        if not member.is_signal and member.last_time is not None:
            self.early.deliver_intervals(member, member.last_time)
        return answer

    def learn(self, key: Any, x: Any, y: Any, id: Any, t: Any) -> bool:
        check_storable_label(y)
        id = None if id is None else identifier(id, "an id")
        return self.traffic.learn(self.member(key), x, y, id, t)

    def answer_block(
        self, key: Any, X: Any, t: Any, id: Any, *, mark: int = 0, restart: bool = False
    ) -> list[Any]:
        member, id = self.signal(key), None if id is None else identifier(id, "an id")
        answers = self.store.atomically(self.traffic.answer_block, member, X, t, id, mark, restart)
        if self.early.may_have(member.name):
            self.early.deliver_intervals(
                member, times.as_number(from_plain_time(answers[0][0]))[1] if answers else math.inf
            )
        return answers

    def stats(self, key: Any) -> KeyStats:
        name = identifier(key, "a key")
        if (row := self.store.stats(name)) is None:
            raise KeyError(key)
        if name not in self.models.keys.loaded and not self.models.shared:
            return Monitor.from_row(row).stats(self.store.count_waiting(name))
        member = self.models.keys.get(name)
        member.summarise()
        self.models.model(member)  # which brings the count of a group's prototypes up to date
        return member.monitor.stats(self.store.count_waiting(name))

    def relabel_between(self, key: Any, start: Any, end: Any, y: Any) -> int:
        self.require_history("a label can be corrected")
        member = self.member(key)
        first, last = self.traffic.interval(member, start, end)
        if (horizon := self.history.horizon(member.name)) is not None and first <= horizon:
            moment = times.as_time(member.time_kind, horizon)
            raise ValueError(f"the labels of {key!r} up to {moment} have left the history; start after that")
        if not (windows := self.history.samples.windows(member.name, first, last)):
            raise ValueError(f"the history has no whole window of {key!r} from {start} to {end}")
        if y is None:
            self.store.write(
                "DELETE FROM dismissed WHERE key = ? AND start <= ? AND end >= ?", member.name, last, first
            )
        else:  # a label that someone has looked at twice is not doubted again
            self.traffic.dismiss(member, start, end)
        return self._relabel(member, windows, y)

    def relabel_one(self, key: Any, id: Any, y: Any) -> bool:
        self.require_history("a label can be corrected")
        member, ticket = self.member(key), identifier(id, "an id")
        sample = self.history.samples.reading(member.name, ticket)
        seen = self.store.reading(member.name, ticket)
        if sample is None or (sample.label is None and seen is not None and seen.x is None):
            raise ValueError(f"the history has no reading of {key!r} with the id {id!r}")
        return self._relabel(member, [sample], y) > 0

    def rename_class(self, old: Any, new: Any) -> None:
        self.alarms.rename_class(old, new, merged=self.corrections.rename_class(old, new))

    def assign(self, key: Any, engine: Engine) -> None:
        name, timeline = identifier(key, "a key"), None
        if self.history.bound and self.store.stats(name):
            timeline = self.events.timeline_of(name).copy()
            self.events.break_off(name, timeline)
        self.history.settle(self.models.assign(name, engine, timeline), everything=True)

    def delete(self, name: str) -> None:
        self.history.delete(name)
        self.models.keys.delete(name)
        self.models.detectors.delete(DETECTOR + name)

    def commit(self) -> None:
        self.models.write_all()
        self.store.commit()

    def close(self, *, commit: bool) -> None:
        if self.database.inherited:
            return
        with self._lock:
            if commit and not self._closed:
                self.run(self.commit)
                with contextlib.suppress(sqlite3.DatabaseError):  # the journals are safe too
                    if self.database.path:
                        self.models.store_every_model()
            self._closed = True
            self.database.close()
            self.models.close()

    def require_history(self, purpose: str) -> None:
        if not self.history.bound:
            raise ValueError(f"{purpose} only in a fleet that was opened with history=True")

    def _relabel(self, member: Member, samples: list[Sample], y: Any) -> int:
        self.traffic.mark_readings(member, samples, y)
        if changed := self.corrections.relabel(member, samples, y):
            self.traffic.accept(member, samples, y)
        return changed

    def _change(self, work: Callable[..., T], arguments: Any, keywords: Any) -> T:
        try:
            if self.store.outdates_ram:
                self.models.close()
                self._start()
            return self.store.atomically(work, *arguments, **keywords)
        except sqlite3.DatabaseError as error:
            self.store.outdates_ram = True  # SQLite may have dropped the transaction
            self.store.rollback()
            raise OSError(f"the fleet's file failed ({error}); it is back at its last commit") from error

    def _announce(self) -> None:
        """The listener may use the fleet. Any events that it causes wait for their turn."""
        try:
            self._announcing = True
            while self._notices:
                row = self._notices.popleft()
                if self.on_event:
                    self.on_event(row.event())
        finally:
            self._announcing = False

    def _switch_on(self, shared: bool, history: bool, megabytes: Any) -> None:
        """The file remembers both, since a fleet opened without them would leave its history incomplete."""
        store, report = self.store, None
        megabytes = megabytes or store.setting("history_mb") or DEFAULT_MEGABYTES * history
        if shared and not store.setting("shared"):
            if store.count_keys() and self.database.path:
                backup = f"{self.database.path}.unshared"
                self.database.copy_to(backup)
                separate, together = (self._models(each) for each in (False, True))
                report = _merging.start_sharing(store, separate, together, megabytes > 0)
                report += f", but {backup} has them"
                separate.close()
            store.atomically(store.put_setting, "shared", True)
        if megabytes:
            store.atomically(store.put_setting, "history_mb", megabytes)
        self._start()
        if report:
            warnings.warn(report, stacklevel=4)  # before the commit, since a warning may be set to raise
        store.commit()

    def _models(self, shared: bool) -> Models:
        return Models(
            self.store, self._options.template, self._options.max_loaded, shared, self._options.detector
        )

    def _start(self) -> None:
        """From what the file holds."""
        store, options = self.store, self._options
        self.models = models = self._models(bool(store.setting("shared")))
        self.history = History(store, 1e6 * (store.setting("history_mb") or 0))
        self.alarms = Alarms(store, models.detectors, options.detector)
        self.events = Events(store, models, self.alarms, self.history.most_events, self._notices)
        self.intake = Intake(store, models, self.history, self.alarms, self.events)
        self.traffic = Traffic(store, models, self.history, self.alarms, self.intake, options.max_waiting)
        self.early = EarlyLabels(store, self.traffic)
        self.corrections = Corrections(store, models, self.history)
        store.outdates_ram = False
