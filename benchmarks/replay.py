"""The rate and the memory of `online-lvq replay`, and what a log of faults does to its alarms."""

import argparse
import gc
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import begin, print_table

from online_lvq import Fleet, GLVQClassifier, LVQDetector

N_MACHINES, STEPS_IN_A_YEAR, STEP, FAULT_LENGTH = 12, 365 * 144, 600, 36
CHANNELS = {
    "flow": 32.0,
    "pressure": 4.2,
    "vibration": 2.1,
    "current": 11.5,
    "bearing": 46.0,
    "speed": 1450.0,
}
FAULTS = {
    "cavitation": (-8, -6, 12, 0, 0, 0),
    "worn bearing": (0, 0, 8, 3, 12, 0),
}  # in multiples of the noise
PEAK = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr))"


def made_up(years):
    """The readings, one machine after another, and the log. Each machine has four faults a year."""
    rng, n, machines, log = np.random.default_rng(0), int(years * STEPS_IN_A_YEAR), [], []
    times = pd.date_range(end="2026-01-01", periods=n, freq=f"{STEP}s", tz="UTC")
    for key in (f"pump-{i + 1}" for i in range(N_MACHINES)):
        gaps = rng.normal(size=(n, len(CHANNELS))) + np.sin(np.arange(n) / 144 * 2 * np.pi)[:, None]
        for start in rng.integers(1000, n - FAULT_LENGTH, round(4 * years)):
            label = str(rng.choice(list(FAULTS)))
            gaps[start : start + FAULT_LENGTH] += FAULTS[label]
            log.append((key, times[start], times[start + FAULT_LENGTH - 1], label))
        values = (np.array([*CHANNELS.values()]) * (1 + gaps / 100)).round(3)
        machines.append(pd.DataFrame(values, columns=list(CHANNELS)).assign(machine=key, time=times))
    return pd.concat(machines), pd.DataFrame(log, columns=["key", "start", "end", "label"])


def own_rate(readings, log, path):
    """With the same labels at the same times. Making the dicts is not timed."""
    readings, due = (
        readings.sort_values("time", kind="stable"),
        sorted(log.to_numpy().tolist(), key=lambda row: row[2]),
    )
    rows = [
        *zip(
            readings.machine,
            readings[list(CHANNELS)].to_dict("records"),
            readings.time.dt.to_pydatetime(),
            strict=True,
        )
    ]
    due = [(key, start.to_pydatetime(), end.to_pydatetime(), y) for key, start, end, y in due]
    gc.freeze()
    began = time.perf_counter()
    with Fleet(GLVQClassifier(), path=path, shared=True, history=True, detector=LVQDetector()) as fleet:
        for i, (key, x, t) in enumerate(rows):
            while due and due[0][2] < t:
                fleet.label_between(*due.pop(0))
            fleet.answer_one(key, x, t=t)
            if i % 4096 == 0:
                fleet.commit()
    return len(rows) / (time.perf_counter() - began)


def replayed(readings, log, folder):
    """Its rate with the start of Python, and its peak in megabytes."""
    readings.to_csv(folder / "readings.csv", index=False)
    log.to_csv(folder / "log.csv", index=False)
    code = f"import sys; {PEAK}; from online_lvq.cli import main; sys.exit(main())"
    flags = "--key", "machine", "--labels", "log.csv", "--database", f"{len(readings)}.db"
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", code, "replay", "readings.csv", *flags],
        cwd=folder,
        check=True,
        capture_output=True,
        text=True,
    )
    return len(readings) / (time.perf_counter() - began), int(
        done.stderr.split("VmHWM:")[1].split()[0]
    ) / 1024


def taught(path, folder):
    """A set's faults as a log. Its alarms without that, with it, and at the other sensitivities."""
    faults = []
    for key, rows in pd.read_csv(path, dtype={"label": str}).groupby("device"):
        edges = np.flatnonzero(np.diff(rows.label == "fault", prepend=False, append=False)).reshape(-1, 2)
        faults += [(key, rows.time.iloc[start], rows.time.iloc[end - 1], "fault") for start, end in edges]
    pd.DataFrame(faults, columns=["key", "start", "end", "label"]).to_csv(
        log := folder / "log.csv", index=False
    )

    def report(*flags):
        command = sys.executable, "-m", "online_lvq", "replay", path, "--ignore", "label", "--json"
        done = subprocess.run([*command, "--time-format", "seconds", *flags], capture_output=True, check=True)
        return json.loads(done.stdout)

    logged = report("--labels", log)
    found = {"no log": report(), "log": logged}
    for estimate in logged["sensitivities"][::2]:
        factor = f"{estimate['sensitivity']:g}"
        found[f"log, at {factor}: estimated"] = estimate
        found[f"log, at {factor}: replayed"] = report("--labels", log, "--sensitivity", factor)
    for name, each in found.items():
        scores = [f"{each['false_alarms_per_month']:.1f}", f"{each['caught']} of {each['faults']}"]
        shares = f"{100 * each['time_in_alarm']:.1f}"
        yield [f"{path.name}, {name}", each["alarms"], shares, *(scores if each["faults"] else ["", ""])]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--taught", type=Path, nargs="+", metavar="FILE", help="sets as for months.py")
    options, rows = parser.parse_args(), []
    begin()
    with tempfile.TemporaryDirectory() as name:
        if options.taught:
            rows = [row for path in options.taught for row in taught(path, Path(name))]
            return print_table(["", "Alarms", "Time in alarm (%)", "False a month", "Faults caught"], rows)
        own = own_rate(*made_up(options.years[0]), Path(name, "own.db"))
        for years in options.years:
            readings, log = made_up(years)
            rate, peak = replayed(readings, log, Path(name))
            rows.append([f"{years:g}", f"{len(readings):,}", f"{rate / own:.2f}", f"{peak:.0f}"])
    print_table(["Years", "Readings", "Rate ÷ the fleet's own", "Peak MB"], rows)


if __name__ == "__main__":
    main()
