"""Locks that are safe across `fork`: no model is copied into a child in the middle of an update."""

import os
import threading
import weakref
from typing import Any

_locks: "weakref.WeakSet[Any]" = weakref.WeakSet()
_registry_lock = threading.RLock()
_held: list[Any] = []


def new_lock() -> Any:
    # Re-entrant, so that a signal handler can save the model that its own thread is using.
    lock = threading.RLock()
    with _registry_lock:
        _locks.add(lock)
    return lock


def _hold_all() -> None:
    _registry_lock.acquire()
    for lock in list(_locks):
        lock.acquire()
        _held.append(lock)


def _release_all() -> None:
    while _held:
        _held.pop().release()
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold_all, after_in_parent=_release_all, after_in_child=_release_all)
