"""Start-up time, checkpoint sizes, a fleet's memory and rate, and the command line's scaling. Needs Linux."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import as_stream, begin, blobs, print_table

from online_lvq import Fleet, GLVQClassifier

FIRST_ANSWER = (
    "from online_lvq import *; m = GLVQClassifier(); m.learn_one({'a': 1}, 1); m.predict_one({'a': 1})"
)
FILL_FLEET = """
import sys
from online_lvq import *
with Fleet(GLVQClassifier(), path=sys.argv[1]) as fleet:
    for key in range(int(sys.argv[2])):
        for i in range(10):
            fleet.predict_one(key, dict.fromkeys("abcdefgh", i), id=i)
            fleet.label_one(key, i, i % 2)
"""
REPORT_PEAK = """
import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
"""


def measure(code, *arguments, **environment):
    """Seconds and peak megabytes of a new process."""
    command, start = [sys.executable, "-c", REPORT_PEAK + code, *map(str, arguments)], time.perf_counter()
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    return time.perf_counter() - start, int(result.stdout.split()[-1]) / 1024


def start_up(folder):
    rows = []
    for name, code in (
        ("First answer", FIRST_ANSWER),
        ("`warmup()`", "import online_lvq; online_lvq.warmup()"),
    ):
        cache = tempfile.mkdtemp(dir=folder)
        rows.append([name, *(f"{measure(code, NUMBA_CACHE_DIR=cache)[0]:.1f}" for _ in range(2))])
    print_table(["Seconds, from starting Python", "Empty cache", "Filled cache"], rows)


def checkpoints(folder):
    rows = []
    for budget, n_features in [(128, 8), (512, 8), (512, 16), (512, 128)]:
        model, path = GLVQClassifier(max_prototypes=budget), folder / "model.lvq"
        model.learn_many(*blobs(20_000, n_features))
        model.save(path)
        rows.append([f"{len(model.prototypes)} x {n_features}", f"{path.stat().st_size / 1000:.0f}"])
    print_table(["Prototypes x features", "Checkpoint KB"], rows)


def fleet_rate(path, n_keys):
    """Labelled readings a second, taken from the keys in turn, with a commit after each 10,000."""
    stream = as_stream(*blobs(30_000, 8))
    template = GLVQClassifier()
    template.learn_many(*blobs(5000, 8))
    with Fleet(template, path=path) as fleet:
        start = time.perf_counter()
        for i, (x, y) in enumerate(stream, 1):
            fleet.learn_one(i % n_keys, x, y)
            if i % 10_000 == 0:
                fleet.commit()
        return len(stream) / (time.perf_counter() - start)


def fleets(folder):
    rows = [
        [
            f"{n:,}",
            f"{measure(FILL_FLEET, folder / f'a{n}.db', n)[1]:.0f}",
            f"{fleet_rate(folder / f'b{n}.db', n):,.0f}",
        ]
        for n in (100, 1000, 10_000)
    ]
    print_table(["Fleet keys", "Peak MB", "Readings a second"], rows)


def files(folder):
    rows = []
    for n in (200_000, 2_000_000):
        path = folder / f"{n}.csv"
        np.savetxt(path, np.column_stack(blobs(n, 8)), "%.5g", ",", header="a,b,c,d,e,f,g,h,y", comments="")
        seconds, peak = measure(
            "from online_lvq.cli import main; sys.exit(main())", "evaluate", path, "--target", "y"
        )
        rows.append([f"{n:,}", f"{seconds:.1f}", f"{peak:.0f}"])
    print_table(["Rows for `evaluate`", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    begin()
    with tempfile.TemporaryDirectory() as folder:
        for part in (start_up, checkpoints, fleets, files):
            part(Path(folder))
