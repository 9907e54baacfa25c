"""Sole use of a model, among threads and across `fork`.

A plain `learn_one` or `predict_one` is a single compiled call that holds the GIL and runs no Python code, so
it is atomic without a lock. Everything else enters the guard, which also raises a flag in the model. A plain
call that finds the flag up does nothing, and then queues at the guard like the rest.
"""

import os
import sys
import threading
import weakref

from online_lvq._kernels.model import Model

_guards: "weakref.WeakSet[Guard]" = weakref.WeakSet()
_registry_lock = threading.RLock()
_held_for_fork: list["Guard"] = []


class Guard:
    def __init__(self, model: Model) -> None:
        # Re-entrant, so that a signal handler can save the model that its own thread is using.
        self._lock = threading.RLock()
        self._cells, self._flag = model.cells[int], model.numbers_by_name["guarded"].cell
        model.guarded = not getattr(sys, "_is_gil_enabled", lambda: True)()  # with no GIL, it stays up
        with _registry_lock:
            _guards.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()
        self._cells[self._flag] += 1

    def __exit__(self, *_: object) -> None:
        self._cells[self._flag] -= 1
        self._lock.release()


def _hold_all() -> None:
    """No model may be copied into a child process in the middle of an update."""
    _registry_lock.acquire()
    for guard in list(_guards):
        guard.__enter__()
        _held_for_fork.append(guard)


def _release_all() -> None:
    while _held_for_fork:
        _held_for_fork.pop().__exit__()
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold_all, after_in_parent=_release_all, after_in_child=_release_all)
