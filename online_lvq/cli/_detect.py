"""`online-lvq detect`."""

import contextlib
import itertools
from argparse import Namespace
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np

from online_lvq import Fleet, GLVQClassifier, LVQDetector, SignalClassifier
from online_lvq._ingest.batch import Batch, joined, present
from online_lvq._ingest.fields import Fields, role_by_name
from online_lvq._ingest.notices import notice
from online_lvq._ingest.tables.columns import Columns
from online_lvq._ingest.tables.formats import open_table
from online_lvq._ingest.tables.table import find_column
from online_lvq._ingest.times.log import Log
from online_lvq._inputs.roles import Role, Roles
from online_lvq._inputs.times import NUMBER
from online_lvq._json import to_json
from online_lvq._kernels.habituation import WARM_UP
from online_lvq._kernels.model import NOBODY
from online_lvq._service.recording import Recording
from online_lvq._service.replay import LONE_KEY, Replay
from online_lvq._signals.clock import date_unit
from online_lvq._text import printable
from online_lvq.cli._files import check_outputs, new_figure, save_figure
from online_lvq.cli._output import announce_compilation, percent, print_table, watched_columns
from online_lvq.cli._watch import Watch

N_DRAWN = 4
HISTORY_MB = 5  # nothing will be labelled


def detect(options: Namespace) -> None:
    """Learn what is normal from a file's first rows, and list the anomalies in the rest."""
    check_outputs(options, plot=options.plot)
    if options.learn < WARM_UP:
        raise ValueError(f"--learn must be at least {WARM_UP}")
    if options.normal and not options.target:
        raise ValueError("--normal needs --target")
    with open_table(options) as table, contextlib.ExitStack() as stack:
        columns = Columns.chosen(
            table, options, options.target and find_column(table, options.target, "--target")
        )
        log = Log(columns, windows=bool(options.window), events=True)
        kept = list[Batch]()
        fleet = stack.enter_context(_fleet(options, columns.codes, log.sampling_rate))
        recording = Recording(None if options.window else log.clock, None, log.step)
        first = next(batches := iter(log) if options.window else log.as_written())
        fields = Fields(
            [], [], [*columns.kept, *columns.codes, *(() if options.window else _measured(first))]
        )
        replay = Replay(fleet, recording, fields, is_long=table.is_long)
        watch = Watch(
            replay, options.learn, options.window, log.clock.unit if log.clock else None, bool(options.plot)
        )
        announce_compilation()
        for batch in itertools.chain([first], batches):
            if options.plot:
                kept.append(batch)
            watch.play(recording.timed(batch))
        concerns = watch.finish()
        roles = fleet.stats(LONE_KEY).fields if LONE_KEY in fleet else {}
    unit = "windows" if options.window else "rows"
    if not (features := columns.features if options.window else watched_columns(columns.features, [roles])):
        raise ValueError("no column behaves like a measurement; name those to watch with --keep")
    if watch.n <= options.learn:
        raise ValueError(f"all {watch.n:,} {unit} went into learning; lower --learn, to as few as {WARM_UP}")
    report = {"learned": options.learn, "scored": watch.n - options.learn, "features": features}
    report |= {"time": log.clock.names if log.clock else []}
    report |= {"anomalies": [anomaly.described(log.clock) for anomaly in watch.anomalies]} | concerns
    if options.target:
        report |= _judge(watch, columns.labels, options.normal)
    for silence in report["silent"]:
        notice(f"at row {silence['row']:,}, {silence['sentence'].removesuffix('.')}")
    if options.plot:
        _draw(watch, report["anomalies"], kept, options)
    if options.json:
        print(to_json(report))
    else:
        _show(report, unit)


def _measured(batch: Batch) -> Iterator[str]:
    """The columns that come to life within it. A file can look ahead, so they are watched from the start."""
    for name, column in batch.columns.items():
        roles = Roles()
        for value in () if role_by_name(name) else column[present(column)].tolist():
            roles.see({name: value if type(value) is float else str(value)}, {})
            if roles.current[name] is Role.MEASUREMENT:
                yield name
                break


def _fleet(options: Namespace, codes: list[str], rate: float | None) -> Fleet:
    model: Any = GLVQClassifier(nominal_attributes=codes)
    if options.window:
        model = SignalClassifier(model, window=options.window, hop=options.hop, sampling_rate=rate)
    detector = LVQDetector(sensitivity=options.sensitivity, nominal_attributes=codes)
    return Fleet(model, history=True, history_mb=HISTORY_MB, detector=detector)


def _judge(watch: Watch, labels: dict[Any, int], normal: list[str]) -> dict[str, Any]:
    """By default, what is normal is the commonest label of the rows that were learned."""
    by_text = {str(label): code for label, code in labels.items()}
    if unknown := [name for name in normal if name not in by_text]:
        raise ValueError(f"--normal {unknown[0]!r} is not among the labels {list(by_text)[:20]}")
    learned = [code for code, _ in watch.learned_labels.most_common() if code != NOBODY]
    if not (healthy := [by_text[name] for name in normal] or learned[:1]):
        raise ValueError("the rows that were learned have no label, so pass --normal")
    if set(learned) - set(healthy):
        notice(
            "some rows that were learned as normal are labelled as faults; lower --learn, or pass --normal"
        )
    counts = np.zeros((2, 2))
    for (code, alarm), count in watch.outcomes.items():
        counts[int(code not in healthy), int(alarm)] += count * (code != NOBODY)
    always = np.c_[[0, 0], counts.sum(axis=1)]
    return {
        "normal": [y for y, code in labels.items() if code in healthy],
        **_figures(counts),
        "always_alarm": _figures(always),
    }


def _figures(counts: Any) -> dict[str, float | None]:
    (quiet, false), (missed, found) = counts.tolist()
    shares = {"f1": (2 * found, false + missed), "false_alarms": (false, quiet), "missed": (missed, found)}
    return {name: part / (part + rest) if part + rest else None for name, (part, rest) in shares.items()}


def _show(report: dict[str, Any], unit: str) -> None:
    print(f"Learned {report['learned']:,} {unit} as normal, and scored {report['scored']:,}.", end=" ")
    print(f"Anomalies: {len(report['anomalies']):,}.")
    for anomaly in report["anomalies"]:
        times = " to ".join(_spoken(anomaly[end]) for end in ("start_time", "end_time") if end in anomaly)
        print(f"\nRows {anomaly['start']:,} to {anomaly['end']:,}{times and f', from {times}'}", end="")
        print(f", with a score of up to {anomaly['score']:.1f}")
        for channel in anomaly["channels"]:
            print(f"  {channel['sentence']}")
    for drift in report["drift"]:
        print(f"\nSlow drift, as of row {drift['row']:,}\n  {drift['sentence']}")
    if "normal" in report:
        print(f"\nTaking {printable(' and '.join(map(repr, report['normal'])))} as normal:\n")
        rows = [
            [
                who,
                "-" if s["f1"] is None else f"{s['f1']:.2f}",
                percent(s["false_alarms"], 1),
                percent(s["missed"], 1),
            ]
            for who, s in (("LVQDetector", report), ("Always alarm", report["always_alarm"]))
        ]
        print_table([["", "F1", "False alarms", "Missed"], *rows])


def _spoken(time: Any) -> str:
    if isinstance(time, str) or not (unit := date_unit(NUMBER, time)):
        return printable(time)
    return f"{time} ({datetime.fromtimestamp(time / unit, UTC):%Y-%m-%d %H:%M:%S} UTC)"


def _draw(watch: Watch, anomalies: list[Any], batches: list[Batch], options: Namespace) -> None:
    from online_lvq import plot

    numeric = {name: column for name, column in joined(*batches).columns.items() if column.dtype == float}
    blamed = [channel["name"] for anomaly in anomalies for channel in anomaly["channels"]]
    ranked = sorted(
        numeric, key=lambda name: -sum(each == name or each.startswith(f"{name}, ") for each in blamed)
    )
    figure = new_figure(11, 3 + 1.3 * len(ranked[:N_DRAWN]))
    *above, below = np.atleast_1d(
        figure.subplots(
            len(ranked[:N_DRAWN]) + 1, sharex=True, height_ratios=[*[1] * len(ranked[:N_DRAWN]), 2]
        )
    )
    plot.scores(watch.scores, watch.rows, ax=below).set_xlabel("rows, oldest first")
    below.axvspan(1, watch.rows[0], color="0.9", label="learned as normal")
    below.legend(loc="upper left")
    for ax, name in zip(above, ranked, strict=False):
        ax.plot(np.arange(1, len(numeric[name]) + 1), numeric[name], linewidth=0.6)
        ax.set_title(printable(name), loc="left", fontsize="medium", parse_math=False)
        for span in watch.spans:
            ax.axvspan(*span, color="tab:red", alpha=0.2)
    save_figure(figure, options.plot)
