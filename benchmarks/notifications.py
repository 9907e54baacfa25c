"""How many messages months of readings would send, if nobody answered any. The clock is the readings' own."""

import argparse
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import pandas as pd
from common import begin, print_table

from online_lvq import Fleet, GLVQClassifier, LVQDetector
from online_lvq._service.notifications.notifier import Notifiers
from online_lvq.fleet._host import Host

MONTH, TICK = 30 * 86_400, 15  # seconds
RECENT = 1.6e9  # every set starts then


class Inbox(list):
    name, as_text = "inbox", str

    def send(self, *message):
        self.append(message)
        return True


def measure(path):
    table = pd.read_csv(path).drop(columns="label").sort_values("time", kind="stable")
    table["time"] += RECENT - table.time.min()
    spans, now, inbox, kinds = table.groupby("device").time.agg(["min", "max"]), RECENT, Inbox(), Counter()

    def count(event):
        kinds["machine" if event.kind == "silent" and not event.features else event.kind] += event.ongoing

    with mock.patch.multiple(time, time=lambda: now, monotonic=lambda: now):
        fleet = Fleet(GLVQClassifier(), history=True, detector=LVQDetector(), on_event=count)
        host, notifiers = Host(fleet), Notifiers(fleet, [inbox], None)
        for x in table.to_dict("records"):
            key, now_next = x.pop("device"), x.pop("time")
            while now < now_next:
                now = min(now + TICK, now_next)
                host.sweep(now)
                notifiers.work()
                notifiers.close()
            fleet.predict_one(key, x)
            if now == spans["max"][key]:  # its recording ends, which is no silence
                fleet.mute(key, 2 * RECENT)
    months = (spans["max"] - spans["min"]).sum() / MONTH
    counts = kinds["anomaly"], kinds["drift"] + kinds["silent"], kinds["machine"], len(inbox)
    return [path.name, len(spans), *(f"{n / months:.1f}" for n in counts)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="CSV: device, time in seconds, readings, label")
    paths = parser.parse_args().files
    begin()
    headings = [
        "For each machine-month",
        "Machines",
        "Alarms",
        "Wear, missing channels",
        "Silences",
        "Messages",
    ]
    print_table(headings, [*map(measure, paths)])
