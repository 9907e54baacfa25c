"""Start-up time, checkpoint sizes, a fleet's memory and rate, and the command line's scaling. Needs Linux."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from common import as_stream, begin, best_times, blobs, print_table, test_then_train

from online_lvq import Fleet, GLVQClassifier, LVQDetector, SignalClassifier

FIRST_ANSWER = (
    "from online_lvq import *; m = GLVQClassifier(); m.learn_one({'a': 1}, 1); m.predict_one({'a': 1})"
)
FLEET_RATE = "import service; service.fleet_rate(sys.argv[1], int(sys.argv[2]), *sys.argv[3:])"
REPORT_PEAK = """
import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
"""


def measure(code, *arguments, **environment):
    """The seconds, peak megabytes and printed words of a new process."""
    command, start = [sys.executable, "-c", REPORT_PEAK + code, *map(str, arguments)], time.perf_counter()
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    *printed, peak = result.stdout.split()
    return time.perf_counter() - start, int(peak) / 1024, printed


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


def fleet_rate(path, n_keys, *switches):
    """Labelled readings a second, taken from the keys in turn, with a commit after each 10,000.

    The first 30,000 include starting each key.
    """
    stream = as_stream(*blobs(30_000, 8))
    template, rates = GLVQClassifier(), []
    test_then_train(template, stream[:5000])
    with Fleet(template, path=path, **dict.fromkeys(switches, True)) as fleet:
        for _ in range(3):
            start = time.perf_counter()
            for i, (x, y) in enumerate(stream, 1):
                fleet.learn_one(i % n_keys, x, y)
                if i % 10_000 == 0:
                    fleet.commit()
            rates.append(len(stream) / (time.perf_counter() - start))
    print(rates[0], max(rates[1:]))


def fleets(folder):
    rows, usual = [], None
    settings = [((), n) for n in (100, 257, 2000, 10_000)]
    settings += [(each, n) for each in (("shared",), ("shared", "history")) for n in (100, 10_000)]
    for i, (switches, n) in enumerate(settings):
        arguments = folder / f"{i}.db", n, *switches
        _, peak, printed = measure(FLEET_RATE, *arguments, PYTHONPATH=str(Path(__file__).parent))
        rates = np.array(printed, float)
        for file in folder.glob(f"{i}.db*"):
            file.unlink()
        usual = rates if n == 100 else usual
        ratios = (f"{ratio:.2f}" for ratio in rates / usual)
        rows.append([", ".join(switches) or "default", f"{n:,}", f"{peak:.0f}", f"{rates[1]:,.0f}", *ratios])
    print_table(
        ["Fleet", "Keys", "Peak MB", "Readings a second", "÷ 100 keys, at first", "÷ 100 keys, later"], rows
    )


def overhead(folder):
    """Ten keys. The fleet and its bare models take turns, so that a busy spell hits them alike."""
    X, y = blobs(45_000, 8)
    streams = {"steady": as_stream(X + 4 * np.eye(8)[y], y), "restless": as_stream(X, y)}
    full, rows = {"shared": True, "history": True, "detector": LVQDetector()}, []

    def bare(models, detectors, stream, learns):
        for i, (x, y) in enumerate(stream):
            models[i % 10].predict_one(x)
            if detectors:
                detectors[i % 10].observe_one(x)
            if learns:
                models[i % 10].learn_one(x, y)

    def through(fleet, stream, learns):
        for i, (x, y) in enumerate(stream):
            fleet.predict_one(i % 10, x)
            if learns:
                fleet.learn_one(i % 10, x, y)
        fleet.commit()

    for settings, (name, stream) in itertools.product(({}, full), streams.items()):
        test_then_train(template := GLVQClassifier(), stream[:3000])
        stream, ratios = [(x, y) for x, y in stream if y == 0 or name == "restless"][-10_000:], []
        for learns in (False, True):
            models = [template.clone(include_attributes=True) for _ in range(10)]
            parts = ([models[0]] * 10, [LVQDetector() for _ in models]) if settings else (models, None)
            with Fleet(template, path=folder / f"{len(rows)}-{learns}.db", **settings) as fleet:
                jobs = {"bare": partial(bare, *parts, stream, learns)}
                jobs["fleet"] = partial(through, fleet, stream, learns)
                times = best_times(jobs, 9, time.perf_counter)
            ratios.append(f"{times['fleet'] / times['bare']:.1f}")
        rows.append([", ".join(settings) or "default", name, *ratios])
    print_table(["Fleet", "Machines", "Time ÷ bare, answered", "÷ bare, answered and learned"], rows)


def correction(folder):
    """Ten keys fill the default bound with labelled windows of six channels, in stretches of 20."""
    template, rng, rows = SignalClassifier(GLVQClassifier(), window=32, hop=32), np.random.default_rng(0), []
    with Fleet(template, path=folder / "corrected.db", shared=True, history=True) as fleet:
        spans = []
        for i in range(26_000):
            windows = fleet.observe_many(i % 10, rng.normal(scale=1 + i % 7 / 50, size=(20 * 32, 6)))
            spans.append((i % 10, windows[0].start, windows[-1].end))
            fleet.label_between(*spans[-1], i % 7)
            if i % 100 == 0:
                fleet.commit()
        fleet.commit()
        print(f"{(folder / 'corrected.db').stat().st_size / 1e6:.0f} MB\n")
        changes = {
            "An early label is taken back": partial(fleet.relabel_between, *spans[6000], None),
            "The latest label is taken back": partial(fleet.relabel_between, *spans[-1], None),
            "A class is renamed": partial(fleet.rename_class, 0, "ok"),
        }
        for name, change in changes.items():
            with ThreadPoolExecutor(1) as pool:
                moments, done = [time.perf_counter()], pool.submit(change)
                while not done.done() or len(moments) == 1:
                    time.sleep(0.01)
                    fleet.observe_many("other", rng.normal(size=(32, 6)))
                    fleet.commit()
                    moments.append(time.perf_counter())
                done.result()
            rows.append([name, f"{moments[-1] - moments[0]:.1f}", f"{np.diff(moments).max():.1f}"])
    print_table(["Correction", "Seconds in all", "Longest wait for an answer and its commit"], rows)


def files(folder):
    import duckdb  # here, so that it does not count towards a fleet's memory

    rows, path, many = [], folder / "log.csv", 2_000_000
    cases = [(200_000, "none"), (many, "none"), (many, "dates"), (many, "newest first"), (many, "shuffled")]
    for n, clock in cases:
        X, y = blobs(n, 8)
        table = dict(zip("abcdefgh", X.round(4).T.copy(), strict=True), y=y)
        ticks = np.random.default_rng(0).permutation(n) if clock == "shuffled" else np.arange(n)
        if clock != "none":
            table["time"] = (
                np.datetime64("2026-01-01", "us") + 10**6 * ticks[:: -1 if "first" in clock else 1]
            )
        duckdb.sql('FROM "table"').write_csv(str(path))
        command = "from online_lvq.cli import main; sys.exit(main())", "evaluate", path, "--target", "y"
        (seconds, peak, _), start = measure(*command), time.perf_counter()
        read = duckdb.read_csv(str(path)).fetchnumpy()
        GLVQClassifier().predict_learn_many(np.column_stack([read[name] for name in "abcdefgh"]), read["y"])
        rows.append([f"{n:,}", clock, f"{seconds / (time.perf_counter() - start):.1f}", f"{peak:.0f}"])
    print_table(
        ["Rows for `evaluate`", "Clock", "Time ÷ DuckDB's read and `predict_learn_many`", "Peak MB"], rows
    )


if __name__ == "__main__":
    begin()
    with tempfile.TemporaryDirectory() as folder:
        for part in (start_up, checkpoints, fleets, overhead, correction, files):
            part(Path(folder))
