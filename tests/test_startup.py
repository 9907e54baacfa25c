"""Compilation and the disk cache, each in a process of its own."""

import os
import shutil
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
from numba import types
from online_lvq._kernels.jit import compile_entry
from online_lvq._kernels.toy_inner import inner
def first(x): return inner(x)
def second(x): return inner(x) + 1
entries = [compile_entry(function, (types.int64,)) for function in (first, second)]
print(entries[0](1), entries[1](1), sum(sum(entry.stats.cache_hits.values()) for entry in entries))
"""
INNER = "from online_lvq._kernels.jit import kernel\n@kernel\ndef inner(x): return x * {}\n"


def test_import_compiles_nothing_and_nothing_compiles_after_warmup():
    online_lvq.warmup()
    script = """
with count_compiles():
    import helpers, online_lvq, numpy as np
    online_lvq.GLVQClassifier().to_bytes()
with count_compiles():
    online_lvq.warmup()
from online_lvq._kernels import entries
entries.compile_entry = None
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
    assert run_python("-c", COUNT_COMPILES + script, cwd=ROOT / "tests").stdout.split() == ["0", "0", "0"]


@pytest.fixture
def kernels(tmp_path):
    """A copy of the package with the toy in it."""
    ignored = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(online_lvq.__file__).parent, tmp_path / "online_lvq", ignore=ignored)
    (package / "_kernels" / "toy.py").write_text(TOY)
    (package / "_kernels" / "toy_inner.py").write_text(INNER.format(10))
    return package / "_kernels"


def run_toy(kernels, **environment):
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | environment
    result = run_python("-B", "-c", "import online_lvq._kernels.toy", cwd=kernels.parents[1], env=environment)
    return result.stdout.split(), result.stderr.count("RuntimeWarning")


def test_an_upgrade_of_an_inner_kernel_misses_the_cache(kernels):
    assert run_toy(kernels) == (["10", "11", "0"], 0)
    assert run_toy(kernels) == (["10", "11", "2"], 0)
    (kernels / "toy_inner.py").write_text(INNER.format(20))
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
