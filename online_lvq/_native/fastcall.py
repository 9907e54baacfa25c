"""A cheaper way from Python into an entry. Like `pipeline.py`, it relies on one version of Numba.

Numba's wrapper takes its arguments in a tuple. Packing and parsing that costs as much as a small search, so
an entry gets a second wrapper, which takes them straight from the interpreter's stack (METH_FASTCALL).
"""

import ctypes
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import callwrapper, cgutils, compiler_machinery, lowering, typed_passes

_METH_FASTCALL = 0x80
_SUFFIX = ".fastcall"


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_definitions: list[_MethodDefinition] = []  # a function does not keep its own alive
_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


class _Wrapper(callwrapper.PyCallWrapper):
    def build_wrapper(self, api: Any, builder: Any, closure: Any, stack: Any, count: Any) -> None:
        """`stack` and `count` come in the places of the tuple and the keywords."""

        def unpack(_: Any, name: str, least: int, most: int, *slots: Any) -> Any:
            given = builder.ptrtoint(count, cgutils.intp_t)
            with cgutils.if_unlikely(builder, builder.icmp_signed("!=", given, given.type(len(slots)))):
                api.err_set_string("PyExc_TypeError", f"{name} takes {len(slots)} arguments")
                builder.ret(api.get_null_object())
            arguments = builder.bitcast(stack, api.pyobjptr)
            for i, slot in enumerate(slots):
                builder.store(builder.load(cgutils.gep(builder, arguments, i)), slot)
            return cgutils.int32_t(1)

        api.unpack_tuple = unpack
        super().build_wrapper(api, builder, closure, stack, count)


class _Lower(lowering.Lower):
    def create_cpython_wrapper(self, release_gil: bool = False) -> None:
        super().create_cpython_wrapper(release_gil)
        module, described = self.context.create_module("fastcall"), self.fndesc
        kind = self.call_conv.get_function_type(described.restype, described.argtypes)
        callee = ir.Function(module, kind, described.llvm_func_name)
        wrapper, _ = _Wrapper(
            self.context, module, callee, described, self.env, self.call_helper, release_gil
        ).build()
        wrapper.name += _SUFFIX
        self.library.add_ir_module(module)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class Lowering(typed_passes.NativeLowering):
    _name = "online_lvq_lowering"
    lowering_class = _Lower


def function_of(compiled: Any) -> Callable[..., Any]:
    """Of an entry that was lowered here. It does not check the types of arrays."""
    code = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cpython_wrapper_name + _SUFFIX)
    _definitions.append(_MethodDefinition(compiled.fndesc.qualname.encode(), code, _METH_FASTCALL))
    return _new_function(ctypes.addressof(_definitions[-1]), None, None)
