"""One model for each sensor, in one SQLite file."""

import contextlib
import json
import os
import sqlite3
import threading
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from online_lvq._inputs.checks import whole_number
from online_lvq._inputs.readings import check_label
from online_lvq._model.storable import storable_part
from online_lvq._storage import archive, tagged
from online_lvq._storage.part import CheckpointError, refusing
from online_lvq.checkpoint import from_bytes
from online_lvq.fleet._store import Store

ACCURACY_WINDOW = 1000


@dataclass(frozen=True, kw_only=True)
class KeyStats:
    """How one key of a fleet is doing.

    Attributes
    ----------
    samples
        Labelled readings that it has learned.
    accuracy
        Over the latest 1,000 of them, judged by the answer given when each arrived. None before the first.
    prototypes
        In its model.
    waiting
        Readings that await a label.
    """

    samples: int
    accuracy: float | None
    prototypes: int
    waiting: int


@dataclass
class _Member:
    model: Any
    samples: int
    outcomes: bytearray  # 1 for right and 0 for wrong, oldest first
    changed: bool = False


class Fleet:
    """One model for each key, with late labels and all-or-nothing commits.

    Keys and ids are text, numbers, bytes or tuples of those. Nothing is durable until `commit`. Leaving
    a `with` block commits and closes, unless an error ends the block.

    Parameters
    ----------
    template
        Each new key starts from a copy of this model, trained or not. Stored keys keep their own settings.
    path
        The SQLite file. None keeps everything in memory.
    max_loaded
        How many models are held in RAM. The rest stay in the file.
    max_waiting
        How many of each key's latest ids are remembered, to await a label and to spot a redelivery.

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
    ) -> None:
        self._template = archive.pack(storable_part(template))
        self._max_loaded = whole_number()("max_loaded", max_loaded)
        self._max_waiting = whole_number()("max_waiting", max_waiting)
        self._loaded: OrderedDict[str, _Member] = OrderedDict()
        self._lock = threading.RLock()
        self._store = Store(path)
        self._closed = False

    def predict_one(self, key: Any, x: dict[Any, Any], *, id: Any = None) -> Any:
        """The likeliest label.

        With an `id`, the reading waits for `label_one`, and a repeat of it gets the same answer.
        """
        name = _identifier(key, "a key")
        with self._using_store():
            if id is None:
                return self._member(name).model.predict_one(x)
            ticket = _identifier(id, "an id")
            if (seen := self._store.reading(name, ticket)) is not None:
                return _from_text(seen[0])
            member = self._member(name)
            readings = member.model._check(x)
            stored = _to_text(readings, "a feature name")
            prediction = member.model.predict_one(readings)
            self._enrol(name, member)
            self._store.put_reading(name, ticket, _to_text(prediction, "a label"), stored, self._max_waiting)
            return prediction

    def predict_proba_one(self, key: Any, x: dict[Any, Any]) -> dict[Any, float]:
        """The probability of every class that the key's model knows."""
        with self._using_store():
            return self._member(_identifier(key, "a key")).model.predict_proba_one(x)

    def label_one(self, key: Any, id: Any, y: Any) -> bool:
        """Learn a waiting reading. False if its id is unknown, forgotten or already learned."""
        name, ticket = _identifier(key, "a key"), _identifier(id, "an id")
        check_label(y)
        with self._using_store():
            seen = self._store.reading(name, ticket)
            if seen is None or seen[1] is None:
                return False
            self._learn(name, _from_text(seen[1]), y, _from_text(seen[0]))
            self._store.mark_learned(name, ticket)
            return True

    def learn_one(self, key: Any, x: dict[Any, Any], y: Any, *, id: Any = None) -> bool:
        """Learn a reading that comes with its label. False if its `id` has already been learned."""
        name = _identifier(key, "a key")
        ticket = None if id is None else _identifier(id, "an id")
        check_label(y)
        with self._using_store():
            seen = None if ticket is None else self._store.reading(name, ticket)
            if seen is not None and seen[1] is None:
                return False
            prediction = self._member(name).model.predict_one(x) if seen is None else _from_text(seen[0])
            self._learn(name, x, y, prediction)
            if ticket is not None and seen is not None:
                self._store.mark_learned(name, ticket)
            elif ticket is not None:
                self._store.put_reading(
                    name, ticket, _to_text(prediction, "a label"), None, self._max_waiting
                )
            return True

    def stats(self, key: Any) -> KeyStats:
        name = _identifier(key, "a key")
        with self._using_store():
            if (summary := self._store.summary(name)) is None:
                raise KeyError(key)
            member = self._loaded.get(name)
            samples, prototypes, outcomes = summary if member is None else _summarise(member)
            accuracy = outcomes.count(1) / len(outcomes) if outcomes else None
            waiting = self._store.count_waiting(name)
            return KeyStats(samples=samples, accuracy=accuracy, prototypes=prototypes, waiting=waiting)

    def commit(self) -> None:
        """Make everything since the last commit durable, in one transaction."""
        with self._using_store():
            for name, member in self._loaded.items():
                self._write_back(name, member)
            self._store.commit()

    def close(self) -> None:
        """Commit, and release the file."""
        self.__exit__(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._lock:
            if self._closed:
                return
            if error_type is None:
                self.commit()
            self._store.close()
            self._loaded.clear()
            self._closed = True

    def __getitem__(self, key: Any) -> Any:
        """A copy of the key's model, to inspect or deploy. To change it, assign it back."""
        with self._using_store():
            if key not in self:
                raise KeyError(key)
            return from_bytes(self._member(_identifier(key, "a key")).model.to_bytes())

    def __setitem__(self, key: Any, model: Any) -> None:
        """Give the key a copy of `model`, and start its statistics afresh."""
        name, member = (
            _identifier(key, "a key"),
            _Member(from_bytes(archive.pack(storable_part(model))), 0, bytearray(), True),
        )
        with self._using_store():
            self._write_back(name, member)
            self._loaded.pop(name, None)

    def __delitem__(self, key: Any) -> None:
        with self._using_store():
            if key not in self:
                raise KeyError(key)
            name = _identifier(key, "a key")
            self._store.delete(name)
            self._loaded.pop(name, None)

    def __contains__(self, key: Any) -> bool:
        with self._using_store():
            return self._store.summary(_identifier(key, "a key")) is not None

    def __len__(self) -> int:
        with self._using_store():
            return self._store.count_keys()

    def __iter__(self) -> Iterator[Any]:
        names = self._store.keys()
        while True:
            with self._using_store():
                name = next(names, None)
            if name is None:
                return
            yield _from_text(name)

    @contextlib.contextmanager
    def _using_store(self) -> Iterator[None]:
        with self._lock:
            if self._closed:
                raise ValueError("the fleet is closed")
            try:
                yield
            except sqlite3.DatabaseError as error:
                # SQLite may have dropped the transaction, so the models in RAM must go back with it.
                self._loaded.clear()
                self._store.rollback()
                raise OSError(f"the fleet's file failed ({error}); it is back at its last commit") from error

    def _member(self, name: str) -> _Member:
        if name in self._loaded:
            self._loaded.move_to_end(name)
            return self._loaded[name]
        samples, outcomes, checkpoint = self._store.model(name) or (0, b"", self._template)
        try:
            member = _Member(from_bytes(checkpoint), samples, bytearray(outcomes))
        except (CheckpointError, TypeError) as error:
            raise CheckpointError(
                f"the model of key {name} is damaged; replace or delete it: {error}"
            ) from error
        if len(self._loaded) >= self._max_loaded:
            self._write_back(*next(iter(self._loaded.items())))
            self._loaded.popitem(last=False)
        self._loaded[name] = member
        return member

    def _learn(self, name: str, x: dict[Any, Any], y: Any, prediction: Any) -> None:
        member = self._member(name)
        # What could not be committed later has to be refused now.
        tagged.encode(y, "a label")
        tagged.encode(member.model._check(x), "a feature name")
        member.model.learn_one(x, y)
        member.samples += 1
        member.outcomes.append(bool(prediction == y))
        del member.outcomes[:-ACCURACY_WINDOW]
        self._enrol(name, member)
        member.changed = True

    def _enrol(self, name: str, member: _Member) -> None:
        """Give a new key its row, so that the file alone says which keys exist."""
        if not member.changed and self._store.summary(name) is None:
            member.changed = True
            self._write_back(name, member)

    def _write_back(self, name: str, member: _Member) -> None:
        if member.changed:
            self._store.put_model(name, *_summarise(member), member.model.to_bytes())
            member.changed = False


def _summarise(member: _Member) -> tuple[int, int, bytes]:
    return member.samples, member.model._summary().prototypes, bytes(member.outcomes)


def _to_text(value: Any, role: str) -> str:
    return json.dumps(tagged.encode(value, role))


def _from_text(text: str) -> Any:
    with refusing("a stored reading is damaged"):
        return tagged.decode(json.loads(text))


def _identifier(value: Any, role: str) -> str:
    return _to_text(_plain(value, role), role)


def _plain(value: Any, role: str) -> Any:
    """Values that a dict takes for one key, such as 7, 7.0 and np.int64(7), become one."""
    if isinstance(value, tuple):
        return tuple(_plain(part, role) for part in value)
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, str | int | float | bytes) or value != value:
        raise TypeError(f"{role} must be text, a number, bytes or a tuple of those, not {value!r}")
    return (
        int(value) if isinstance(value, int) or (isinstance(value, float) and value.is_integer()) else value
    )
