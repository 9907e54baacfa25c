"""A quicker way through Numba's compiler, which relies on the internals of one version of it.

Numba would optimise each function and make machine code of it, and then do both again inside every caller.
Here a kernel stays as plain LLVM code until an entry links it, which halves the time to the first answer.
"""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FunctionType
from typing import Any, TypeVar

from llvmlite import binding as llvm
from numba import config, types
from numba.core import codegen, compiler, cpu_options, registry
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin

F = TypeVar("F", bound=Callable[..., Any])
# They serve parts of Python that no kernel uses.
_NEEDLESS_PASSES = {
    *("WithLifting", "InlineClosureLikes", "RewriteSemanticConstants", "DeadBranchPrune", "LiteralUnroll"),
    *("RewriteDynamicRaises", "MakeFunctionToJitFunction", "InlineInlinables", "FindLiterallyCalls"),
    *("InlineOverloads", "LiteralPropagationSubPipelinePass", "NopythonRewrites"),
    "NoPythonSupportedFeatureValidation",
}


class _Unoptimised(codegen.JITCodeLibrary):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:  # by itself, LLVM uses only half of a 512-bit register
            set.add(function.attributes, '"prefer-vector-width"="512"')
        codegen.JITCodeLibrary.add_ir_module(self, module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Left to the entry."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _OptimisedOnce(codegen.JITCodeLibrary):
    _optimize_functions = _Unoptimised._optimize_functions
    add_ir_module = _Unoptimised.add_ir_module

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.internal
        # Most loops here are short, so interleaving them would only add checks and compile time.
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization, options.loop_interleaving, options.loop_unrolling = True, False, True
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _KernelCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [step for step in pipeline.passes if step[0].__name__ not in _NEEDLESS_PASSES]
        return [pipeline]


@contextlib.contextmanager
def memoised_typing() -> Iterator[None]:
    """Around a compilation, in which Numba would try every overload of an operator at each of its uses."""
    context, collecting = registry.cpu_target.typing_context, gc.isenabled()
    resolve, signatures = context.resolve_function_type, {}

    def remembering(function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or not isinstance(getattr(function, "typing_key", function), BuiltinFunctionType):
            return resolve(function, arguments, keywords)
        if (key := (function, tuple(arguments))) not in signatures:
            signatures[key] = resolve(function, arguments, keywords)
        return signatures[key]

    with global_compiler_lock:
        try:
            context.resolve_function_type = remembering
            gc.disable()
            yield
        finally:
            vars(context).pop("resolve_function_type", None)
            if collecting:
                gc.enable()


class _EntryCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _OptimisedOnce(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        return super().define_pipelines()


def _extreme(comparison: str) -> Any:
    """`min` or `max` of two numbers. Numba's own compile a function for each pair of types."""

    def extreme(typing: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            compare = builder.icmp_signed if getattr(kind, "signed", False) else builder.icmp_unsigned
            compare = builder.fcmp_ordered if isinstance(kind, types.Float) else compare
            return builder.select(compare(comparison, values[1], values[0]), values[1], values[0])

        kind = typing.unify_types(first, second)
        return kind(kind, kind), generate

    return intrinsic(extreme)


_BUILTINS = {"min": _extreme("<"), "max": _extreme(">")}


def register(function: F, *, forceinline: bool = False, fastmath: Any = False) -> F:
    @functools.cache
    def compiled(arguments: tuple[Any, ...]) -> Any:
        flags, target = compiler.Flags(), registry.cpu_target
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        # Kernels allocate nothing, so they need no reference counts. Division by zero gives inf.
        flags.nrt, flags.error_model, flags.boundscheck = False, "numpy", bool(config.BOUNDSCHECK)
        flags.forceinline, flags.fastmath = forceinline, cpu_options.FastMathOptions(fastmath)
        library = _Unoptimised(target.target_context.codegen(), function.__name__)
        contexts = target.typing_context, target.target_context
        scope = function.__globals__ | _BUILTINS
        source = FunctionType(function.__code__, scope, closure=function.__closure__)
        return compiler.compile_extra(*contexts, source, arguments, None, flags, {}, library, _KernelCompiler)

    class Typing(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return compiled(tuple(map(types.unliteral, arguments))).signature

    infer_global(function, types.Function(Typing))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)

    return function


ENTRY_OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True, "pipeline_class": _EntryCompiler}
