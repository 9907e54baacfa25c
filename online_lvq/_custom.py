"""Letting the kernels call a user's own activation or discriminant."""

import contextlib
import ctypes
import math
from collections.abc import Iterator

from online_lvq._kernels.losses import ASK_ACTIVATION
from online_lvq._kernels.model import CUSTOM
from online_lvq._state import State

_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_int64)


def is_customised(state: State) -> bool:
    return state.activation == CUSTOM or bool(state.custom_discriminant)


@contextlib.contextmanager
def answering_callbacks(state: State) -> Iterator[None]:
    """An error cannot cross a kernel, so it is held and raised when the kernel has returned."""
    if not is_customised(state):
        yield
        return
    errors: list[BaseException] = []

    def respond(request: int) -> None:
        first, second, _ = state.exchange.tolist()
        try:
            if request == ASK_ACTIVATION:
                name, function = "activation", state.settings["activation"]
                results = [function.value(first), function.slope(first)]
            else:
                name, function = "discriminant", state.settings["discriminant"]
                by_plus, by_minus = function.slope(first, second)
                results = [function.value(first, second), by_plus, by_minus]
            if not all(map(math.isfinite, results)):
                raise ValueError(f"the custom {name} gave a value or slope that is not finite: {results}")
            state.exchange[: len(results)] = results
        except BaseException as error:
            errors.append(error)
            state.callback_failed = True

    callback = _CALLBACK(respond)
    state.callback = ctypes.cast(callback, ctypes.c_void_p).value or 0
    try:
        yield
    finally:
        state.callback_failed = False
    if errors:
        raise errors[0]
