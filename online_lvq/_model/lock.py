"""Sole use of a model, among threads and across `fork`.

A plain `learn_one` or `predict_one` is a single compiled call that holds the GIL and runs no Python code, so
it is atomic without a lock. Everything else takes the lock, and also raises a flag in the model. A plain
call that finds the flag up does nothing, and then queues at the lock like the rest.
"""

import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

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
    """For a method of an object with a `_lock` and a `_state`.

    An interrupt can strike just after a `with` block has taken its lock, and leave it held. So one C call
    both takes the lock and notes that it did.
    """

    @functools.wraps(method)
    def locked(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        lock = self._lock
        held: list[bool] = []
        try:
            held.extend(map(lock.acquire, [True]))
            cells, flag = self._state.cells[int], self._state.places["locked"]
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
