"""Sole use of a model, among threads and across `fork`, and changes that are made wholly or not at all.

A plain `learn_one` or `predict_one` is a single compiled call that holds the GIL and runs no Python code, so
it is atomic without a lock. Everything else takes the lock, and also raises a flag in the model. A plain
call that finds the flag up does nothing, and then queues at the lock like the rest.
"""

import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
U = TypeVar("U", bound="Undoable")

_locks: "weakref.WeakSet[Any]" = weakref.WeakSet()
_registry_lock = threading.RLock()
_held_for_fork: list[Any] = []


def new_lock() -> Any:
    """Re-entrant, so that a signal handler can save the model that its own thread is using."""
    lock = threading.RLock()
    with _registry_lock:
        _locks.add(lock)
    return lock


def exclusive(method: F) -> F:
    """For a method of an engine, which has a `lock` and a `state`.

    An interrupt can strike just after a `with` block has taken its lock, and leave it held. So one C call
    both takes the lock and notes that it did.
    """

    @functools.wraps(method)
    def locked(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        lock = self.lock
        held: list[bool] = []
        try:
            held.extend(map(lock.acquire, [True]))
            cells, flag = self.state.cells[int], self.state.places["locked"]
            outer = cells[flag]
            try:
                cells[flag] = 1
                return method(self, *arguments, **keywords)
            finally:
                cells[flag] = outer
        finally:
            if held:
                lock.release()

    return cast(F, locked)


class Savepoint(NamedTuple):
    before: Any
    progress: Any  # None if the tables were copied too

    def can_undo(self, owner: "Undoable") -> bool:
        return self.progress is None or self.progress == owner.progress()


class Undoable(Protocol):
    savepoints: tuple[Savepoint, ...]

    def progress(self) -> Any: ...
    def copy(self, *, tables: bool = True) -> Self: ...
    def become(self, other: Self) -> None: ...


def atomically(owner: Undoable, work: Callable[[], T], *, tables: bool = False) -> T:
    """If `work` raises, even for Ctrl-C, put the owner back as it was.

    Copying the `tables` is dear. Without them, `work` may write only in their spare room, and all stays done
    once a kernel has learned a sample, which changes the owner's `progress`.
    """
    savepoint = Savepoint(owner.copy(tables=tables), None if tables else owner.progress())
    outer = owner.savepoints
    try:
        owner.savepoints = (*outer, savepoint)
        return work()
    except BaseException:
        if savepoint.can_undo(owner):
            owner.become(savepoint.before)
        raise
    finally:
        owner.savepoints = outer


def settled(owner: U) -> U:
    """The owner without any change in progress, for a signal handler that saves it."""
    return next((savepoint.before for savepoint in owner.savepoints if savepoint.can_undo(owner)), owner)


def _hold_all() -> None:
    """No model may be copied into a child process in the middle of an update."""
    _registry_lock.acquire()
    for lock in list(_locks):
        lock.acquire()
        _held_for_fork.append(lock)


def _release_all() -> None:
    while _held_for_fork:
        _held_for_fork.pop().release()
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold_all, after_in_parent=_release_all, after_in_child=_release_all)
