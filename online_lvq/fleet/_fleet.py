"""One model for each sensor, in one SQLite file."""

import contextlib
import functools
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar, cast

from online_lvq._inputs import checks
from online_lvq._model.engine import Assessment
from online_lvq._model.records import Explanation
from online_lvq._model.storable import from_part, storable_engine
from online_lvq._signals.engine import SignalEngine
from online_lvq._storage import archive
from online_lvq.fleet._database import Database
from online_lvq.fleet._early import EarlyLabels, interval_id
from online_lvq.fleet._members import Member, Members
from online_lvq.fleet._monitor import KeyStats, Monitor
from online_lvq.fleet._store import Store
from online_lvq.fleet._text import check_storable_label, from_text, identifier
from online_lvq.fleet._traffic import Traffic
from online_lvq.signals import Window

F = TypeVar("F", bound=Callable[..., Any])


def guarded(method: F) -> F:
    """The method has sole use of the fleet, and takes effect wholly or not at all."""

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
            return self._store.atomically(method, self, *arguments, **keywords)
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

    References
    ----------
    [^1]: docs/operations.md says what a crash can lose, and docs/formats.md describes the file.
    [^2]: SQLite's write-ahead log: https://sqlite.org/wal.html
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
        checkpoint = archive.pack(storable_engine(template).template())
        max_loaded = checks.whole_number()("max_loaded", max_loaded)
        max_waiting = checks.whole_number()("max_waiting", max_waiting)
        reuse_ids = checks.flag("reuse_ids", reuse_ids)
        self._lock, self._closed = threading.RLock(), False
        self._database = Database(path)
        self._store = Store(self._database)
        self._members = Members(self._store, checkpoint, max_loaded)
        self._traffic = Traffic(self._store, self._members, max_waiting, reuse_ids)
        self._early = EarlyLabels(self._store)

    def predict_one(self, key: Any, x: dict[Any, Any], *, id: Any = None) -> Any:
        """The likeliest label.

        With an `id`, the reading waits for `label_one`, and a repeat of it gets the same answer.
        """
        return self._answer(key, x, id).prediction

    @guarded
    def predict_proba_one(self, key: Any, x: dict[Any, Any]) -> dict[Any, float]:
        """The probability of every class that the key's model knows."""
        member = self._member(key)
        return member.watch(member.engine.assess(x, probabilities=True)).probabilities or {}

    @guarded
    def explain_one(self, key: Any, x: dict[Any, Any]) -> Explanation:
        return self._member(key).engine.explain(x)

    @guarded
    def novelty_one(self, key: Any, x: dict[Any, Any]) -> float:
        return self._member(key).engine.assess(x).novelty

    @guarded
    def label_one(self, key: Any, id: Any, y: Any) -> bool:
        """Learn a waiting reading. False if its id is unknown, forgotten or already learned."""
        check_storable_label(y)
        return self._traffic.label(identifier(key, "a key"), identifier(id, "an id"), y)

    @guarded
    def learn_one(self, key: Any, x: dict[Any, Any], y: Any, *, id: Any = None) -> bool:
        """Learn a reading that comes with its label. False if its `id` has already been learned."""
        check_storable_label(y)
        return self._traffic.learn(self._member(key), x, y, None if id is None else identifier(id, "an id"))

    @guarded
    def observe_one(self, key: Any, x: dict[Any, Any], t: Any = None) -> Window | None:
        """As for a `SignalClassifier`, which the template must be."""
        return self._traffic.observe_one(self._signal(key), x, t)

    @guarded
    def observe_many(self, key: Any, X: Any, t: Any = None) -> list[Window]:
        return self._traffic.observe_many(self._signal(key), X, t)

    @guarded
    def label_between(self, key: Any, start: Any, end: Any, y: Any) -> int:
        check_storable_label(y)
        return self._traffic.label_between(self._signal(key), start, end, y)

    @guarded
    def restart(self, key: Any) -> None:
        """Mark a break in the key's signal."""
        self._members.change(self._signal(key), ("restart",))

    @guarded
    def stats(self, key: Any) -> KeyStats:
        name = identifier(key, "a key")
        if (row := self._store.stats(name)) is None:
            raise KeyError(key)
        if name not in self._members.loaded:
            return Monitor.from_row(row).stats(self._store.count_waiting(name))
        member = self._members.get(name)
        member.summarise()
        return member.monitor.stats(self._store.count_waiting(name))

    @guarded
    def commit(self) -> None:
        """Make everything since the last commit durable, in one transaction."""
        self._members.commit()

    @guarded
    def backup(self, path: str | os.PathLike[str]) -> None:
        """Commit, and write a copy of the fleet that is whole in one file."""
        self._members.commit()
        try:
            self._database.copy_to(path)
        except sqlite3.Error as error:
            raise OSError(f"cannot write the backup {path}: {error}") from error

    def close(self) -> None:
        """Commit, store every model whole, and release the file."""
        self.__exit__(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._database.inherited:
            return
        with self._lock:
            if not self._closed and error_type is None:
                self.commit()
                with contextlib.suppress(sqlite3.DatabaseError):  # the journals are safe too
                    if self._database.path is not None:
                        self._members.store_every_model()
            self._closed = True
            self._database.close()
            self._members.forget_all()

    @guarded
    def __getitem__(self, key: Any) -> Any:
        """A copy of the key's model, to inspect or deploy. To change it, assign it back."""
        if key not in self:
            raise KeyError(key)
        return from_part(self._member(key).engine.to_part())

    @guarded
    def __setitem__(self, key: Any, model: Any) -> None:
        """Give the key a copy of `model`, and start its statistics afresh."""
        self._members.replace(identifier(key, "a key"), archive.pack(storable_engine(model).to_part()))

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

    # For a service, whose broker repeats some messages and lets labels overtake their readings.

    @guarded
    def _answer(self, key: Any, x: dict[Any, Any], id: Any) -> Assessment:
        member = self._member(key)
        if id is None:
            return member.watch(member.engine.assess(x))
        id = identifier(id, "an id")
        answer = self._store.atomically(self._traffic.answer, member, x, id)
        self._early.deliver(member.name, id, functools.partial(self._traffic.label, member.name, id))
        return answer

    @guarded
    def _answer_block(self, key: Any, X: Any, t: Any, id: Any, *, mark: int, restart: bool) -> list[Any]:
        member, id = self._signal(key), identifier(id, "an id")
        answers = self._store.atomically(self._traffic.answer_block, member, X, t, id, mark, restart)
        self._early.deliver_intervals(member.name, lambda *label: self._label_until_passed(key, *label)[1])
        return answers

    @guarded
    def _label_or_wait(self, key: Any, id: Any, y: Any) -> str:
        """Says what became of the label."""
        if self.label_one(key, id, y):
            return "learned"
        name, id = identifier(key, "a key"), identifier(id, "an id")
        if self._store.reading(name, id):
            return "repeated"
        self._early.keep(name, id, y)
        return "early"

    @guarded
    def _label_between_or_wait(self, key: Any, start: Any, end: Any, y: Any) -> str:
        """An interval that reaches past the signal is kept for the windows still to come."""
        learned, passed = self._label_until_passed(key, start, end, y)
        if passed:
            self._early.drop(identifier(key, "a key"), interval_id(start, end))
            return "learned" if learned else "repeated"
        self._early.keep(identifier(key, "a key"), interval_id(start, end), y)
        return "early"

    def _label_until_passed(self, key: Any, start: Any, end: Any, y: Any) -> tuple[int, bool]:
        check_storable_label(y)
        member = self._signal(key)
        return self._traffic.label_between(member, start, end, y), member.engine.has_passed(end)

    @guarded
    def _expire_early_labels(self) -> int:
        return self._early.expire()

    @guarded
    def _signal_settings(self, key: Any) -> dict[str, Any] | None:
        engine = self._member(key).engine
        return engine.settings if isinstance(engine, SignalEngine) else None

    def _member(self, key: Any) -> Member:
        return self._members.get(identifier(key, "a key"))

    def _signal(self, key: Any) -> Member:
        member = self._member(key)
        if not isinstance(member.engine, SignalEngine):
            raise TypeError(f"the model of {key!r} is a {member.engine.kind._kind}, not a SignalClassifier")
        return member
