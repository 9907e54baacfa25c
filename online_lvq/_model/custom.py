"""Letting the kernels call a user's own activation or discriminant."""

import ctypes
import math
from collections.abc import Callable
from typing import Any, TypeVar

from online_lvq._kernels.losses import ASK_ACTIVATION
from online_lvq._model.guard import atomically
from online_lvq._model.state import State

T = TypeVar("T")
_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_int64)


def learning(state: State, work: Callable[[], T], *, tables: bool = False) -> T:
    """Only a user's own function can fail in the middle of a sample. If it does, undo the whole call."""
    return atomically(state, lambda: with_callbacks(state, work), tables=tables or bool(state.customised))


def with_callbacks(state: State, work: Callable[[], T]) -> T:
    """An error cannot cross a kernel, so it is held and raised when the kernel has returned."""
    if not state.customised:
        return work()
    errors: list[BaseException] = []

    def respond(request: int) -> None:
        try:
            results = _evaluate(state.settings, request, *state.exchange[:2].tolist())
            state.exchange[: len(results)] = results
            state.callback_failed = False
        except BaseException as error:
            errors.append(error)

    callback = _CALLBACK(respond)
    state.callback, state.callback_failed = ctypes.cast(callback, ctypes.c_void_p).value or 0, False
    result = work()
    if state.callback_failed:  # without an error, an interrupt struck on the way into `respond`
        raise errors[0] if errors else KeyboardInterrupt
    return result


def _evaluate(settings: dict[str, Any], request: int, first: float, second: float) -> list[float]:
    if request == ASK_ACTIVATION:
        name, function = "activation", settings["activation"]
        results = [function.value(first), function.slope(first)]
    else:
        name, function = "discriminant", settings["discriminant"]
        by_plus, by_minus = function.slope(first, second)
        results = [function.value(first, second), by_plus, by_minus]
    if not all(map(math.isfinite, results)):
        raise ValueError(f"the custom {name} gave a value or slope that is not finite: {results}")
    return results
