"""Kernels that most models never run. They are compiled, or read from the cache, once a model needs them."""

from collections.abc import Callable
from typing import Any

from online_lvq._native.access import HeaderType
from online_lvq._native.cache import Entry
from online_lvq._native.fields import Header
from online_lvq._native.jit import DEFERRED, deferral


class _Member(Entry):
    def __init__(self, function: Callable[..., Any], header: type[Header]) -> None:
        super().__init__(function, (HeaderType(header), *deferral.declared_types(function)[1:]), False)

    def _connect(self, dispatcher: Any) -> None:
        deferral.connect(self._function, dispatcher.overloads[self._signature])


class OptionalPart:
    """All the kernels that were deferred under a name. No model may reach one before `load`."""

    def __init__(self, name: str, header: type[Header]) -> None:
        self._members = [_Member(function, header) for function in DEFERRED[name]]

    def load(self) -> None:
        for member in self._members:
            member.load()
