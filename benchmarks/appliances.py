"""Two made-up weeks of four appliances through the service, as in the tests, for many households."""

import argparse
import importlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from common import print_table

SUPPORT = Path(__file__).parents[1] / "tests" / "support"
FLAGS = [
    "--detect",
    "--readings=zigbee2mqtt/{key}",
    "--readings=tele/{key}/SENSOR",
    "--normal=idle",
    "--normal=washing",
]
FIRST_SEED = 101  # lower ones were in view when the rules were chosen


def household(plug, seed, more):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, SUPPORT / "household.py", plug, str(seed), *FLAGS, *more]
        return json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)


def row(appliances):
    false = [each["false alarms"] for each in appliances]
    delays = [each["minutes to the alarm"] for each in appliances if "minutes to the alarm" in each]
    ends = [told for each in appliances for told in each.get("minutes to each end", ())]
    return [
        f"{sum(false) / len(false):.2f}",
        f"{sum(n > 1 for n in false)} of {len(false)}",
        f"{sum(delay <= 120 for delay in delays)} of {len(delays)}",
        f"{sum(len(told) == 1 and 0 <= told[0] <= 10 for told in ends)} of {len(ends)}",
        str(sum(min(told, default=0) < 0 for told in ends)),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--households", type=int, default=10)
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().households)
    sys.path.insert(0, str(SUPPORT))
    figures, rows = importlib.import_module("plugs").figures, []
    for plug in ("zigbee2mqtt", "tasmota"):
        for voltage, more in (("ignored", ["--ignore=[Vv]oltage"]), ("learned", [])):
            found = [each for seed in seeds for each in figures(household(plug, seed, more)).values()]
            rows.append([f"{plug}, voltage {voltage}", *row(found)])
    print_table(
        ["Plugs", "False alarms", "With more than one", "Faults in two hours", "Ends in time", "Ends early"],
        rows,
    )


if __name__ == "__main__":
    main()
