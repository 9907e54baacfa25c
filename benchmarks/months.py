"""Alarms over weeks and months of machines' readings, beside River's trees and the six-sigma rule."""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from common import begin, print_table
from river import anomaly, preprocessing

from online_lvq import Fleet, GLVQClassifier, LVQDetector

WARM_UP, QUIET, MONTH = 100, 8, 30 * 86400
EARLY, LATE = 10, 50  # readings before and after a fault, which are not counted as healthy
NAB_UNSCORED, NAB_FALSE_ALARM = 750, 0.11  # of its standard profile


def lvq(rows, times, _):
    return np.array([*map(LVQDetector().observe_one, rows.to_dict("records"), times.tolist())]) > 1


def answered(rows, times, labels):
    """In a fleet of its own, whose operator labels each alarm rightly once it has ended."""
    ended, alarms = [], []
    dates = pd.to_datetime(times, unit="s", utc=True) + pd.Timedelta(days=365 * 40 * (times[0] < 1e9))
    with Fleet(GLVQClassifier(), history=True, detector=LVQDetector(), on_event=ended.append) as fleet:
        fleet.normal_classes = ["ok"]
        for x, date in zip(rows.to_dict("records"), dates.to_pydatetime(), strict=True):
            alarms.append((fleet.answer_one("machine", x, t=date).score or 0.0) > 1)
            while ended:
                if (event := ended.pop()).kind == "anomaly" and not event.ongoing:
                    first, last = dates.searchsorted([event.start, event.end])
                    is_fault = "fault" in labels[first : last + EARLY + 1]
                    fleet.label_between("machine", event.start, event.end, "fault" if is_fault else "ok")
    return np.array(alarms)


def trees(rows, *_):
    """Above the 99.9th percentile of the scores so far."""
    model, scores = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=1), []
    for x in rows.ffill().fillna(0.0).to_dict("records"):
        scores.append(model.score_one(x))
        model.learn_one(x)
    return (pd.Series(scores) > pd.Series(scores).expanding(WARM_UP).quantile(0.999).shift()).to_numpy()


def six_sigma(rows, *_):
    """Any channel, from the mean of its readings so far."""
    past = rows.shift().expanding(WARM_UP)
    return ((rows - past.mean()).abs() > 6 * past.std()).any(axis=1).to_numpy()


RULES = {"LVQDetector": lvq, "HalfSpaceTrees": trees, "Six sigma": six_sigma}


def stretches(mask):
    edges = np.diff(np.r_[0, mask, 0])
    return list(zip(np.flatnonzero(edges > 0), np.flatnonzero(edges < 0), strict=True))


def onsets(alarms):
    recent = pd.Series(alarms).shift(fill_value=False).rolling(QUIET + 1, min_periods=1).sum().to_numpy()
    return alarms & (recent == 0)


def count(alarms, labels, times):
    new, faults, healthy = onsets(alarms), stretches(labels == "fault"), labels == "ok"
    counts = Counter(machines=1, faults=len(faults))
    for first, end in faults:
        healthy[max(first - EARLY, 0) : end + LATE] = False
        counts["caught"] += new[max(first - EARLY, 0) : end].any()
    counts.update(false=(new & healthy).sum(), alarmed=(alarms & healthy).sum(), healthy=healthy.sum())
    counts.update(months=healthy.sum() * np.median(np.diff(times)) / MONTH)
    if labels[-1] == "failure":
        counts.update(worn=1, warned=alarms[int(0.7 * len(alarms)) : int(0.98 * len(alarms))].any())
    return counts


def nab_count(alarms, labels):
    """By Lavin and Ahmad (2015): an early catch earns 1, a miss costs 1, and a false alarm up to 0.11."""
    new, windows, counts = onsets(alarms), stretches(labels == "fault"), Counter()
    new[: (unscored := min(NAB_UNSCORED, int(0.15 * len(new))))] = False
    for first, end in (window for window in windows if window[1] > unscored):
        lead = (end - first - new[first:end].argmax()) / (end - first)
        counts.update(windows=1, points=np.tanh(2.5 * lead) / np.tanh(2.5) if new[first:end].any() else -1)
    for i in np.flatnonzero(new & (labels != "fault")):
        lags = [(i + 1 - end) / (end - 1 - first) for first, end in windows if end <= i]
        counts.update(points=-NAB_FALSE_ALARM * (np.tanh(2.5 * lags[-1]) if lags else 1.0))
    return counts


def figures(counts):
    if counts["windows"]:
        return {"NAB": 50 + 50 * counts["points"] / counts["windows"]}
    if counts["worn"]:
        return {"Wear warned (%)": 100 * counts["warned"] / counts["worn"]}
    found = {"False alarms a month": counts["false"] / counts["months"]}
    found["Healthy time in alarm (%)"] = 100 * counts["alarmed"] / counts["healthy"]
    if counts["faults"]:
        found["Faults caught (%)"] = 100 * counts["caught"] / counts["faults"]
        found["F1"] = 2 * counts["caught"] / (counts["caught"] + counts["faults"] + counts["false"])
    return found


def measure(path, rule):
    counts = Counter()
    for _, rows in pd.read_csv(path, dtype={"label": str}).groupby("device", sort=False):
        times, labels = rows.time.to_numpy(float), rows.label.fillna("").to_numpy(str)
        alarms = rule(rows.drop(columns=["device", "time", "label"]).astype(float), times, labels)
        counts.update(
            nab_count(alarms, labels) if path.name.startswith("nab") else count(alarms, labels, times)
        )
    return figures(counts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of CSV files: device, time in seconds, readings, label")
    parser.add_argument(
        "--answered", action="store_true", help="compare with a fleet whose alarms are labelled"
    )
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.csv*"))
    rules = {"LVQDetector": lvq, "Answered": answered} if options.answered else RULES
    begin()
    table, means = [], defaultdict(list)
    for path in paths:
        by_rule = [measure(path, rule) for rule in rules.values()]
        for name in by_rule[0]:
            means[name].append([found[name] for found in by_rule])
            table.append([f"{path.name}: {name}", *(f"{figure:.2f}" for figure in means[name][-1])])
    table += [
        [f"Mean: {name}", *(f"{each:.2f}" for each in np.mean(rows, axis=0))] for name, rows in means.items()
    ]
    print_table(["", *rules], table)
