"""One model for each sensor, in one SQLite file."""

import contextlib
import functools
import os
import sqlite3
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar, cast

from online_lvq._inputs import checks
from online_lvq._inputs.frames import Rows
from online_lvq._inputs.readings import check_label
from online_lvq._model.records import Explanation
from online_lvq._model.storable import Glance, storable_part
from online_lvq._native.atomic import at_once
from online_lvq._storage import archive, tagged
from online_lvq.checkpoint import from_bytes
from online_lvq.fleet._database import Database
from online_lvq.fleet._members import Member, Members
from online_lvq.fleet._monitor import READING_MEMORY, KeyStats, Monitor
from online_lvq.fleet._store import Seen, Store
from online_lvq.fleet._text import fingerprint, from_text, identifier, to_text
from online_lvq.signals import SignalClassifier, Window

F = TypeVar("F", bound=Callable[..., Any])


def guarded(method: F) -> F:
    @functools.wraps(method)
    def with_lock(self: "Fleet", /, *arguments: Any, **keywords: Any) -> Any:
        if self._database.inherited:
            raise ValueError(
                "the fleet belongs to the parent process; open a Fleet in the process that uses it"
            )
        held: list[bool] = []
        try:
            held.extend(map(self._lock.acquire, [True]))  # as in `exclusive`, so that no interrupt keeps it
            if self._closed:
                raise ValueError("the fleet is closed")
            return method(self, *arguments, **keywords)
        except sqlite3.DatabaseError as error:
            # SQLite may have dropped the transaction, so the models in RAM must go back with it.
            self._members.forget_all()
            self._store.rollback()
            raise OSError(f"the fleet's file failed ({error}); it is back at its last commit") from error
        finally:
            if held:
                self._lock.release()

    return cast(F, with_lock)


class Fleet:
    """One model for each key, with late labels and all-or-nothing commits.

    Keys and ids are text, numbers, bytes or tuples of those. Nothing is durable until `commit`. Leaving
    a `with` block commits and closes, unless an error ends the block.

    Parameters
    ----------
    template
        Each new key starts from a copy of this model, trained or not. Stored keys keep their own settings.
    path
        The SQLite file. With None, nothing outlasts the fleet.
    max_loaded
        How many models are held in RAM. The rest stay on disk.
    max_waiting
        How many of each key's latest ids are remembered, to await a label and to spot a redelivery.
    reuse_ids
        Whether a known id that comes with other values is a new reading, as after a device's reboot.
        Otherwise it counts as the old reading, with a warning.

    Examples
    --------
    >>> from online_lvq import Fleet, GLVQClassifier
    >>> with Fleet(GLVQClassifier()) as fleet:
    ...     fleet.predict_one("pump-7", {"celsius": 21.0}, id=17)
    ...     fleet.label_one("pump-7", 17, "ok")
    ...     fleet.predict_one("pump-7", {"celsius": 22.0})
    True
    'ok'
    """

    def __init__(
        self,
        template: Any,
        *,
        path: str | os.PathLike[str] | None = None,
        max_loaded: int = 256,
        max_waiting: int = 10_000,
        reuse_ids: bool = False,
    ) -> None:
        checkpoint = archive.pack(storable_part(template))
        max_loaded = checks.whole_number()("max_loaded", max_loaded)
        self._max_waiting = checks.whole_number()("max_waiting", max_waiting)
        self._reuse_ids = checks.flag("reuse_ids", reuse_ids)
        self._lock, self._closed = threading.RLock(), False
        self._database = Database(path)
        self._store = Store(self._database)
        self._members = Members(self._store, checkpoint, max_loaded)
        self._loaded = self._members.loaded

    def predict_one(self, key: Any, x: dict[Any, Any], *, id: Any = None) -> Any:
        """The likeliest label.

        With an `id`, the reading waits for `label_one`, and a repeat of it gets the same answer.
        """
        return self._answer(key, x, id).prediction

    @guarded
    def predict_proba_one(self, key: Any, x: dict[Any, Any]) -> dict[Any, float]:
        """The probability of every class that the key's model knows."""
        member = self._member(key)
        self._watch(member, member.model._glance(x))
        return member.model.predict_proba_one(x)

    @guarded
    def explain_one(self, key: Any, x: dict[Any, Any]) -> Explanation:
        return self._member(key).model.explain_one(x)

    @guarded
    def novelty_one(self, key: Any, x: dict[Any, Any]) -> float:
        return self._member(key).model.novelty_one(x)

    @guarded
    def label_one(self, key: Any, id: Any, y: Any) -> bool:
        """Learn a waiting reading. False if its id is unknown, forgotten or already learned."""
        name, ticket = identifier(key, "a key"), identifier(id, "an id")
        _check_storable_label(y)
        seen = self._store.reading(name, ticket)
        if seen is None or seen.x is None:
            return False
        steps = [self._store.marking_learned(name, ticket)]
        self._learn(self._members.get(name), from_text(seen.x), y, from_text(seen.prediction), steps)
        return True

    @guarded
    def learn_one(self, key: Any, x: dict[Any, Any], y: Any, *, id: Any = None) -> bool:
        """Learn a reading that comes with its label. False if its `id` has already been learned."""
        member, ticket = self._member(key), None if id is None else identifier(id, "an id")
        _check_storable_label(y)
        readings = _checked(member, x)
        if ticket is not None and (seen := self._recognise(member, ticket, fingerprint(readings))):
            if seen.x is not None:
                steps = [self._store.marking_learned(member.name, ticket)]
                self._learn(member, readings, y, from_text(seen.prediction), steps)
            return seen.x is not None
        glance, steps = member.model._glance(readings), []
        if ticket is not None:
            seen = Seen(to_text(glance.prediction, "a label"), None, fingerprint(readings))
            steps = self._store.putting_reading(member.name, ticket, seen, self._max_waiting)
        self._learn(member, readings, y, glance.prediction, steps)
        self._watch(member, glance)
        return True

    @guarded
    def observe_one(self, key: Any, x: dict[Any, Any], t: Any = None) -> Window | None:
        """As for a `SignalClassifier`, which the template must be."""
        member = self._signal(key)
        window = self._members.change(member, ("observe", _checked(member, x), t))
        self._watch_windows(member, [window] if window else [])
        return window

    @guarded
    def observe_many(self, key: Any, X: Any, t: Any = None) -> list[Window]:
        member = self._signal(key)
        rows, when = member.model._block(X, t)
        tagged.encode(list(rows.names), "a feature name")
        rows = Rows.of(rows.names, rows.take(slice(None)).copy(), rows.nominal)  # the caller may reuse X
        windows = self._members.change(member, ("block", rows, when))
        self._watch_windows(member, windows)
        return windows

    @guarded
    def label_between(self, key: Any, start: Any, end: Any, y: Any) -> int:
        member = self._signal(key)
        _check_storable_label(y)
        if answers := member.model._answers_between(start, end):
            self._members.change(member, ("label", start, end, y), lambda: member.monitor.scoring(answers, y))
        return len(answers)

    @guarded
    def restart(self, key: Any) -> None:
        """Mark a break in the key's signal."""
        self._members.change(self._signal(key), ("restart",))

    @guarded
    def stats(self, key: Any) -> KeyStats:
        name = identifier(key, "a key")
        if (row := self._store.stats(name)) is None:
            raise KeyError(key)
        if name not in self._loaded:
            return Monitor.from_row(row).stats(self._store.count_waiting(name))
        member = self._members.get(name)
        member.summarise()
        return member.monitor.stats(self._store.count_waiting(name))

    @guarded
    def commit(self) -> None:
        """Make everything since the last commit durable, in one transaction."""
        self._commit(whole=False)

    @guarded
    def backup(self, path: str | os.PathLike[str]) -> None:
        """Commit, and write a copy of the fleet that is whole in one file."""
        self._commit(whole=False)
        try:
            self._database.copy_to(path)
        except sqlite3.Error as error:
            raise OSError(f"cannot write the backup {path}: {error}") from error

    def close(self) -> None:
        """Commit, and release the file."""
        self.__exit__(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._database.inherited:
            return
        with self._lock:
            if not self._closed and error_type is None:
                self.commit()
                with contextlib.suppress(OSError):  # it only spares the next owner a replay
                    self._commit(whole=True)
            self._closed = True
            self._database.close()
            self._members.forget_all()

    @guarded
    def __getitem__(self, key: Any) -> Any:
        """A copy of the key's model, to inspect or deploy. To change it, assign it back."""
        if key not in self:
            raise KeyError(key)
        return from_bytes(self._member(key).model.to_bytes())

    @guarded
    def __setitem__(self, key: Any, model: Any) -> None:
        """Give the key a copy of `model`, and start its statistics afresh."""
        self._members.replace(identifier(key, "a key"), archive.pack(storable_part(model)))

    @guarded
    def __delitem__(self, key: Any) -> None:
        if key not in self:
            raise KeyError(key)
        self._members.delete(identifier(key, "a key"))

    @guarded
    def __contains__(self, key: Any) -> bool:
        return self._store.stats(identifier(key, "a key")) is not None

    @guarded
    def __len__(self) -> int:
        return self._store.count_keys()

    def __iter__(self) -> Iterator[Any]:
        name: str | None = ""
        while (name := self._key_after(name)) is not None:  # one query each, so the caller may write between
            yield from_text(name)

    @guarded
    def _key_after(self, name: Any) -> str | None:
        return self._store.key_after(name)

    @guarded
    def _commit(self, *, whole: bool) -> None:
        for member in list(self._loaded.values()):
            self._members.write(member, whole=whole)
        self._store.commit()

    @guarded
    def _answer(self, key: Any, x: dict[Any, Any], id: Any) -> Glance:
        member = self._member(key)
        if id is None:
            return self._watch(member, member.model._glance(x))
        ticket, readings = identifier(id, "an id"), _checked(member, x)
        glance, mark = member.model._glance(readings), fingerprint(readings)
        if seen := self._recognise(member, ticket, mark):
            first = from_text(seen.prediction)
            chance = member.model.predict_proba_one(readings).get(first, 0.0)
            return glance._replace(prediction=first, probability=chance)
        seen = Seen(to_text(glance.prediction, "a label"), to_text(readings, "a feature name"), mark)
        steps = self._store.putting_reading(member.name, ticket, seen, self._max_waiting)
        at_once(*self._members.enrolling(member), *steps)
        return self._watch(member, glance)

    def _member(self, key: Any) -> Member:
        return self._members.get(identifier(key, "a key"))

    def _signal(self, key: Any) -> Member:
        member = self._member(key)
        if not isinstance(member.model, SignalClassifier):
            raise TypeError(
                f"the model of {key!r} is a {type(member.model).__name__}, not a SignalClassifier"
            )
        return member

    def _recognise(self, member: Member, ticket: str, mark: int) -> Seen | None:
        """The earlier reading that this one repeats."""
        if (seen := self._store.reading(member.name, ticket)) is None:
            return None
        known = fingerprint(from_text(seen.x)) if seen.fingerprint is None and seen.x else seen.fingerprint
        if known in (None, mark):
            return seen
        member.monitor.reused, member.touched = member.monitor.reused + 1, True
        if self._reuse_ids:
            return None
        warnings.warn(
            "an id came again with other values, and was taken for the old reading. `stats` counts these. "
            "If devices reuse their ids, as after a reboot, pass reuse_ids=True to Fleet.",
            stacklevel=1,
        )
        return seen

    def _learn(self, member: Member, x: dict[Any, Any], y: Any, prediction: Any, steps: list[Any]) -> None:
        self._members.change(member, ("learn", x, y), lambda: steps + member.monitor.scoring([prediction], y))

    def _watch(self, member: Member, glance: Glance) -> Glance:
        member.monitor.see(glance)
        member.touched = True
        return glance

    def _watch_windows(self, member: Member, windows: list[Window]) -> None:
        member.monitor.seen_at = time.time()
        for window in windows[-2 * READING_MEMORY :]:
            self._watch(member, member.model.model._glance(window.features))


def _check_storable_label(y: Any) -> None:
    check_label(y)
    tagged.encode(y, "a label")  # what could not be committed later has to be refused now


def _checked(member: Member, x: Any) -> dict[Any, Any]:
    readings = member.model._check(x)
    if not set(map(type, readings)) <= {str, int}:
        tagged.encode(readings, "a feature name")
    return readings
