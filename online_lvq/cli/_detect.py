"""`online-lvq detect`."""

from argparse import Namespace
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any

import numpy as np

from online_lvq import GLVQClassifier, LVQDetector, SignalClassifier
from online_lvq._ingest.batch import TIME, Batch, joined
from online_lvq._ingest.notices import notice
from online_lvq._ingest.tables.columns import Columns
from online_lvq._ingest.tables.formats import open_table
from online_lvq._ingest.tables.measurements import WatchedColumns
from online_lvq._ingest.tables.table import find_column
from online_lvq._ingest.times.log import Log
from online_lvq._inputs.times import NUMBER
from online_lvq._json import to_json
from online_lvq._kernels.habituation import WARM_UP
from online_lvq._kernels.model import NOBODY
from online_lvq._model.storable import engine_of
from online_lvq._signals.clock import date_unit
from online_lvq._text import printable
from online_lvq.cli._files import check_outputs, new_figure, save_figure
from online_lvq.cli._output import announce_compilation, percent, print_table
from online_lvq.cli._stretches import Stretches, observed
from online_lvq.cli._watch import Sample, Watch

N_DRAWN = 4


def detect(options: Namespace) -> None:
    """Learn what is normal from a file's first rows, and list the anomalies in the rest."""
    check_outputs(options, plot=options.plot)
    if options.learn < WARM_UP:
        raise ValueError(f"--learn must be at least {WARM_UP}")
    if options.normal and not options.target:
        raise ValueError("--normal needs --target")
    with open_table(options) as table:
        columns = Columns.chosen(
            table, options, options.target and find_column(table, options.target, "--target")
        )
        log, kept = Log(columns, windows=bool(options.window), events=True), list[Batch]()
        detector = LVQDetector(sensitivity=options.sensitivity, nominal_attributes=columns.codes)
        watch = Watch(detector, options.learn, Stretches(log.clock, options.window or 1, options.hop))
        per_second = log.clock and log.clock.unit
        samples = _windows(options, log.sampling_rate) if options.window else _rows
        watched = WatchedColumns({*columns.kept, *columns.codes})
        announce_compilation()
        for batch in log if options.window else map(watched.of, log):
            kept += [batch] * bool(options.plot)
            for part in batch.unbroken():
                seconds = (part.timing[TIME] / per_second).tolist() if per_second else [None] * part.n
                watch.see(part, samples(part, watch.n_rows), seconds, keep=bool(options.plot))
    unit = "windows" if options.window else "rows"
    if watch.n <= options.learn:
        raise ValueError(f"all {watch.n:,} {unit} went into learning; lower --learn, to as few as {WARM_UP}")
    if not (features := columns.features if options.window else watched.features(columns.features)):
        raise ValueError("no column behaves like a measurement; name those to watch with --keep")
    report = {"learned": options.learn, "scored": watch.n - options.learn, "features": features}
    report |= (
        {"time": log.clock.names if log.clock else [], "anomalies": watch.finish()}
        | watch.concerns
        | (_judge(watch, columns.labels, options.normal) if options.target else {})
    )
    for silence in report["silent"]:
        notice(f"at row {silence['row']:,}, {silence['sentence'].removesuffix('.')}")
    if options.plot:
        _draw(watch, kept, options)
    print(to_json(report)) if options.json else _show(report, unit)


def _rows(part: Batch, done: int) -> Iterable[Sample]:
    rows = enumerate(zip(part.dicts(), part.codes.tolist(), strict=True), done)
    return (((row, row), x, code) for row, (x, code) in rows)


def _windows(options: Namespace, rate: float | None) -> Callable[[Batch, int], Iterable[Sample]]:
    """Each has the label of its middle row."""
    shape = {"window": options.window, "hop": options.hop, "sampling_rate": rate}
    signal, codes = engine_of(SignalClassifier(GLVQClassifier(), **shape, max_waiting=1)), list[int]()

    def windows(part: Batch, done: int) -> Iterable[Sample]:
        codes[:], seen = codes[-options.window :] + part.codes.tolist(), observed(signal, part)
        return [((w.start, w.end), w.features, codes[(w.start + w.end) // 2 - done - part.n]) for w in seen]

    return windows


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


def _draw(watch: Watch, batches: list[Batch], options: Namespace) -> None:
    from online_lvq import plot

    numeric = {name: column for name, column in joined(*batches).columns.items() if column.dtype == float}
    blamed = [channel["name"] for anomaly in watch.finish() for channel in anomaly["channels"]]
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
