"""A quicker way through Numba's compiler, which relies on the internals of one version of it.

Numba would optimise each function and make machine code of it, and then do both again inside every caller.
Here a kernel stays as plain LLVM code until an entry links it, so the first answer comes far sooner.
"""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType
from typing import Any, TypeVar

from llvmlite import binding as llvm
from llvmlite import ir
from numba import config, types
from numba.core import codegen, compiler, cpu_options, registry, typed_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from online_lvq._native import fastcall
from online_lvq._native.builtins import with_light_builtins

F = TypeVar("F", bound=Callable[..., Any])
# They serve parts of Python that no kernel uses.
_NEEDLESS_PASSES = {
    *("WithLifting", "InlineClosureLikes", "RewriteSemanticConstants", "DeadBranchPrune", "LiteralUnroll"),
    *("RewriteDynamicRaises", "MakeFunctionToJitFunction", "InlineInlinables", "FindLiterallyCalls"),
    *("InlineOverloads", "LiteralPropagationSubPipelinePass", "NopythonRewrites"),
    "NoPythonSupportedFeatureValidation",
}


def _parsed(module: Any) -> Any:
    """With hints for LLVM. Most loops here take one turn or two, so unrolling one would only add checks."""
    hint = module.add_metadata(["llvm.loop.unroll.runtime.disable"])
    for function in module.functions:
        set.add(function.attributes, '"prefer-vector-width"="512"')  # or only half of a register is used
        passed = set()
        for block in function.blocks:
            passed.add(block)
            if any(isinstance(to, ir.Block) and to in passed for to in block.terminator.operands):
                loop = module.add_metadata([f"{function.name}.{block.name}"])
                loop.operands = loop, hint  # a loop's node starts with itself
                block.terminator.set_metadata("llvm.loop", loop)
    return llvm.parse_assembly(str(module))


class _Unoptimised(codegen.JITCodeLibrary):
    """A kernel's code, which names its callees but does not hold them."""

    attributes: tuple[str, ...]

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            for attribute in self.attributes if function.blocks else ():
                function.attributes.add(attribute)
        self._final_module = _parsed(module)

    def finalize(self) -> None:
        self._finalized = True


class _OptimisedOnce(codegen.JITCodeLibrary):
    """An entry's code, with each kernel that it reaches."""

    _linking_libraries: list[Any]

    def add_ir_module(self, module: Any) -> None:
        self._final_module.link_in(_parsed(module))

    def finalize(self) -> None:
        self._exported = {function.name for function in self.get_defined_functions()}
        reached = [*dict.fromkeys(self._linking_libraries)]
        self._linking_libraries = []
        for library in reached:
            if isinstance(library, _Unoptimised):
                reached += [each for each in dict.fromkeys(library._linking_libraries) if each not in reached]
                self._final_module.link_in(library._final_module, preserve=True)
            else:
                self.add_linking_library(library)
        super().finalize()

    def _optimize_final_module(self) -> None:
        for function in self.get_defined_functions():
            if function.name not in self._exported:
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
    resolve = types.BaseFunction.get_call_type
    signatures = {}
    collecting = gc.isenabled()

    def remembering(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or not isinstance(function.typing_key, BuiltinFunctionType):
            return resolve(function, context, arguments, keywords)
        if (key := (function, tuple(arguments))) not in signatures:
            signatures[key] = resolve(function, context, arguments, keywords)
        return signatures[key]

    with global_compiler_lock:
        try:
            types.Function.get_call_type = remembering
            gc.disable()
            yield
        finally:
            types.Function.get_call_type = resolve
            if collecting:
                gc.enable()


class _EntryCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _OptimisedOnce(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        (pipeline,) = super().define_pipelines()
        swapped = {typed_passes.NativeLowering: fastcall.Lowering}
        pipeline.passes = [(swapped.get(step, step), purpose) for step, purpose in pipeline.passes]
        return [pipeline]


def register(function: F, *, forceinline: bool = False, fastmath: Any = False, rare: bool = False) -> F:
    @functools.cache
    def compiled(arguments: tuple[Any, ...]) -> Any:
        flags, target = compiler.Flags(), registry.cpu_target
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        # Kernels allocate nothing, so they need no reference counts. Division by zero gives inf.
        flags.nrt, flags.error_model, flags.boundscheck = False, "numpy", bool(config.BOUNDSCHECK)
        flags.forceinline, flags.fastmath = forceinline, cpu_options.FastMathOptions(fastmath)
        library = _Unoptimised(target.target_context.codegen(), function.__name__)
        library.attributes = ("cold", "noinline", "optsize") if rare else ()
        contexts = target.typing_context, target.target_context
        source = with_light_builtins(function)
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
