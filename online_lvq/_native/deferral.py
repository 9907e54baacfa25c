"""Calling a kernel that is compiled apart. Like `pipeline.py`, it is for one version of Numba."""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import binding as llvm
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

F = TypeVar("F", bound=Callable[..., Any])
_addresses: dict[Any, ctypes.c_void_p] = {}  # of each deferred kernel's code, once there is any


def declared_types(function: Any) -> list[Any]:
    """Of a deferred kernel's result, and of the numbers that follow its header."""
    _, *numbers, result = function.__annotations__.values()
    return [{int: types.int64, float: types.float64, None: types.none}[kind] for kind in (result, *numbers)]


def defer(function: F) -> F:
    """Callers find its address under a symbol, since code in the disk cache cannot hold one."""
    symbol = f"{function.__module__}.{function.__name__}"
    result, *numbers = declared_types(function)
    _addresses[function] = ctypes.c_void_p()
    llvm.add_symbol(symbol, ctypes.addressof(_addresses[function]))

    class Typing(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return result(arguments[0], *numbers)

    infer_global(function, types.Function(Typing))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention = context.call_conv
        pointer = convention.get_function_type(result, signature.args).as_pointer()
        if symbol not in builder.module.globals:
            cgutils.add_global_variable(builder.module, pointer, symbol)
        callee = builder.load(builder.module.get_global(symbol))
        status, value = convention.call_function(builder, callee, result, signature.args, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return value

    return function


def connect(function: Any, compiled: Any) -> None:
    _addresses[function].value = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
