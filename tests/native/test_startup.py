"""Compilation and the disk cache, each in a process of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, run_python

import online_lvq

COUNT_COMPILES = """
import contextlib
from numba.core import event
@contextlib.contextmanager
def count_compiles():
    with event.install_recorder("numba:compile") as recorder:
        yield
    print(len(recorder.buffer))
"""
# The smallest entry that does real work would take seconds, so the cache is tried on a toy in the package.
TOY = """
from online_lvq._native.cache import INT, entry
from online_lvq._kernels.deep.toy_inner import inner
@entry(INT)
def first(x): return inner(x)
@entry(INT)
def second(x): return inner(x) + 1
print(first.call(1), second.call(1))
print(sum(sum(e.dispatcher.stats.cache_hits.values()) for e in (first, second)))
"""
INNER = "from online_lvq._native.jit import kernel\n@kernel\ndef inner(x): return x * {}\n"


def test_import_compiles_nothing_and_nothing_compiles_after_warmup():
    online_lvq.warmup()
    script = """
with count_compiles():
    import helpers, online_lvq, numpy as np
    online_lvq.GLVQClassifier().to_bytes()
with count_compiles():
    online_lvq.warmup()
from online_lvq._native import cache
cache._compile = None
X, y = helpers.blobs(50)
with count_compiles():
    for kind in (online_lvq.GLVQClassifier, online_lvq.LMLVQClassifier.textbook):
        for relevance in helpers.METRICS:
            model = helpers.trained(kind(relevance=relevance), helpers.as_stream(X, y))
            model.learn_one({0: np.float32(1), 1: True, "new": 3}, "new", w=2)
            model.learn_epochs(np.asfortranarray(X, np.float32), y, epochs=1)
            model.predict_proba_many(np.broadcast_to(1.0, (3, 4)))
            model.explain_one({0: 1}), model.novelty_one({0: 1}), model.loss_one({0: 1}, 0)
"""
    # The second figure shows that a second process loads from the disk cache.
    assert run_python("-c", COUNT_COMPILES + script, cwd=ROOT / "tests/support").stdout.split() == [
        "0",
        "0",
        "0",
    ]


LOADED = """
import pathlib, sys, online_lvq
from online_lvq._model import entries
from online_lvq._native import cache
def loaded():
    print(*sorted({each._function.__module__.split(".")[-1] for each in cache._entries if each.dispatcher}))
def use(model):
    for i in range(50):
        model.learn_one({"a": i % 7, "b": i % 3}, i % 2)
        model.predict_one({"a": i % 5, "b": 1.0})
    loaded()
use(online_lvq.GLVQClassifier())
use(online_lvq.from_bytes(pathlib.Path(sys.argv[1]).read_bytes()))
fleet = online_lvq.Fleet(online_lvq.GLVQClassifier(), shared=True)
fleet.learn_one("pump", {"a": 1.0}, "ok")
loaded()
"""


def test_matrices_and_sharing_are_loaded_only_for_the_models_that_use_them(tmp_path):
    (tmp_path / "stored").write_bytes(online_lvq.GLVQClassifier(relevance="local-matrix").to_bytes())
    lines = run_python("-c", LOADED, tmp_path / "stored").stdout.splitlines()
    assert lines == ["entries", "entries matrices", "entries matrices sharing"]


@pytest.fixture
def kernels(tmp_path):
    """A copy of the package with the toy in it."""
    ignored = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(online_lvq.__file__).parent, tmp_path / "online_lvq", ignore=ignored)
    (package / "_kernels" / "toy.py").write_text(TOY)
    (package / "_kernels" / "deep").mkdir()
    (package / "_kernels" / "deep" / "__init__.py").touch()
    (package / "_kernels" / "deep" / "toy_inner.py").write_text(INNER.format(10))
    return package / "_kernels"


def run_toy(kernels, **environment):
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | environment
    result = run_python("-B", "-c", "import online_lvq._kernels.toy", cwd=kernels.parents[1], env=environment)
    return result.stdout.split(), result.stderr.count("RuntimeWarning")


def test_an_upgrade_of_an_inner_kernel_misses_the_cache(kernels):
    assert run_toy(kernels) == (["10", "11", "0"], 0)
    assert run_toy(kernels) == (["10", "11", "2"], 0)
    (kernels / "deep" / "toy_inner.py").write_text(INNER.format(20))
    assert run_toy(kernels) == (["20", "21", "0"], 0)


@pytest.mark.parametrize("pattern", ["*.nbc", "*.nbi"])
def test_a_damaged_cache_warns_once_and_heals(kernels, pattern):
    run_toy(kernels)
    for path in (kernels / "__pycache__").glob(pattern):
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 1
        path.write_bytes(data if pattern == "*.nbc" else data[:40])
    assert run_toy(kernels) == (["10", "11", "0"], 1)
    assert run_toy(kernels) == (["10", "11", "2"], 0)


def test_an_unwritable_cache_warns_once_and_works(kernels):
    blocked = kernels / "__pycache__"
    blocked.touch()  # a file in the way stops even root
    assert run_toy(kernels, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == (["10", "11", "0"], 1)


def test_an_upgrade_of_a_zipped_package_misses_the_cache(kernels, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "package.zip"), "XDG_CACHE_HOME": str(tmp_path)}
    script = "import online_lvq._kernels.toy as toy; assert 'package.zip' in toy.__file__"
    for factor in (10, 20):
        (kernels / "deep" / "toy_inner.py").write_text(INNER.format(factor))
        shutil.make_archive(tmp_path / "package", "zip", tmp_path, "online_lvq")
        os.utime(tmp_path / "package.zip", (1e9, 1e9))
        assert run_python("-c", script, cwd=kernels, env=environment).stdout.split()[0] == str(factor)


def test_switching_the_compiler_off_gets_a_clear_message():
    command = [sys.executable, "-c", "import online_lvq; online_lvq.GLVQClassifier().learn_one({}, 1)"]
    result = subprocess.run(
        command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True
    )
    assert "NUMBA_DISABLE_JIT must not be set" in result.stderr.splitlines()[-1]


UNKNOWN_INTERNALS = """
import ctypes, sys, numba, numpy, pytest
numba.__version__ = "9.9.9"
with pytest.MonkeyPatch.context() as patch:
    patch.setattr(ctypes, "c_double", ctypes.c_float)  # so that a float seems to be laid out otherwise
    from online_lvq._native import cpython, jit
assert jit.pipeline is None and not cpython.KNOWN_LAYOUT
files = ["kernels/test_twin.py", "storage/test_formats.py", "signals/test_signals.py"]
sys.exit(pytest.main(["-n0", "-m", "", *files]))
"""


@pytest.mark.slow  # it compiles everything again, the plain way
def test_unknown_internals_of_numba_and_python_give_the_same_models():
    assert " passed" in run_python("-c", UNKNOWN_INTERNALS, cwd=ROOT / "tests").stdout
