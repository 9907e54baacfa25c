"""Compiler options, and the disk cache of the entry points."""

import functools
import hashlib
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts. Division by zero gives inf, not an error.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_compiling = threading.Lock()
_warned = False


def kernel(function: F) -> F:
    """Compile with strict floating point, for calls from other kernels."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """A small kernel that inner loops call."""
    return cast(F, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def merged(function: F) -> F:
    """A large kernel, pasted into its caller: each level of calls would compile all below it again."""
    return cast(F, numba.njit(inline="always", **_OPTIONS)(function))


def summing(function: F) -> F:
    """A kernel whose sums may be reordered and fused, as vector instructions need. NaN keeps its meaning."""
    fastmath = {"reassoc", "contract"}
    return cast(F, numba.njit(no_cpython_wrapper=True, fastmath=fastmath, **_OPTIONS)(function))


def compile_entry(function: Callable[..., Any], signature: Any, *, nogil: bool = False) -> Any:
    """Compile a function for calls from Python, or load it from the disk cache."""
    # Numba watches only the entry's own file. With this name, an edit to any kernel misses the cache.
    function.__qualname__ = f"{function.__name__}_{_source_digest()}"
    jit = functools.partial(numba.njit, nogil=nogil, **_OPTIONS)
    with _compiling:
        try:
            dispatcher = jit(cache=True)(function)
            _compile_through_cache(dispatcher, signature)
        except (RuntimeError, OSError) as error:
            _warn_once(f"cannot be written ({error}); set NUMBA_CACHE_DIR to a writable folder")
            dispatcher = jit()(function)
            dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


def thread_count() -> int:
    """The cores that this process may use, or NUMBA_NUM_THREADS."""
    return int(numba.config.NUMBA_NUM_THREADS)


def is_cached() -> bool:
    """Whether any entry point of this version is in the disk cache."""
    try:
        folder = Path(numba.njit(cache=True)(is_cached).stats.cache_path)
    except RuntimeError:
        return False
    return any(folder.glob(f"*_{_source_digest()}*.nbc"))


def _compile_through_cache(dispatcher: Any, signature: Any) -> None:
    # Numba would run damaged machine code unchecked, so each entry's files are sealed with a checksum.
    folder, name = Path(dispatcher.stats.cache_path), dispatcher.py_func.__qualname__
    seal = folder / f"{name}.sha256"

    def files() -> list[Path]:
        return sorted(folder.glob(f"*.{name}-*.nb[ic]"))

    if not seal.exists() or seal.read_bytes() != _digest(files()).encode():
        if seal.exists():
            _warn_once("was damaged and is being rebuilt")
        for path in files():
            path.unlink(missing_ok=True)
    dispatcher.compile(signature)
    if dispatcher.stats.cache_misses:
        seal.write_text(_digest(files()))


def _digest(paths: list[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


@functools.cache
def _source_digest() -> str:
    checked = "checked" if numba.config.BOUNDSCHECK else ""
    return _digest(sorted(Path(__file__).parent.glob("*.py")))[:16] + checked


def _warn_once(problem: str) -> None:
    global _warned
    if not _warned:
        _warned = True
        warnings.warn(f"online_lvq's cache of compiled kernels {problem}", RuntimeWarning, stacklevel=2)
