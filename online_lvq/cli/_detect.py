"""`online-lvq detect`."""

from argparse import Namespace
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from online_lvq import GLVQClassifier, LVQDetector, SignalClassifier
from online_lvq._kernels.detection import WARM_UP
from online_lvq._kernels.model import NOBODY
from online_lvq._model.records import printable, shown
from online_lvq._model.storable import engine_of
from online_lvq._signals.times import NO_TIMES
from online_lvq.cli._batch import Batch
from online_lvq.cli._files import check_outputs, new_figure, save_figure
from online_lvq.cli._output import announce_compilation, as_json, notice, percent, print_table
from online_lvq.cli._tables.columns import Columns, find_column
from online_lvq.cli._tables.formats import open_table
from online_lvq.fleet._timeline import Timeline

N_CHANNELS, N_DRAWN = 3, 4
MINOR = 0.1  # a channel that alarms this much less often than an anomaly's first is not listed
Sample = tuple[int, int, dict[Any, Any], int]  # its first and last row, its features, and its label's code


def detect(options: Namespace) -> None:
    """Learn what is normal from a file's first rows, and list the anomalies in the rest."""
    check_outputs(options, plot=options.plot)
    if options.learn < WARM_UP:
        raise ValueError(f"--learn must be at least {WARM_UP}")
    if options.normal and not options.target:
        raise ValueError("--normal needs --target")
    named = [name for name in [options.target, *options.drop] if name and not name.lstrip("-").isdecimal()]
    with open_table(options, named) as table:
        columns = Columns.chosen(
            table, options, options.target and find_column(table, options.target, "--target")
        )
        batches, kept = columns.started(), list[Batch]()
        watch = _Watch(
            LVQDetector(sensitivity=options.sensitivity, nominal_attributes=columns.codes), options.learn
        )
        if options.plot:
            batches = (kept.append(batch) or batch for batch in batches)  # type: ignore[func-returns-value]
        announce_compilation()
        for sample in _windows(batches, options) if options.window else _rows(batches):
            watch.see(sample, keep=bool(options.plot))
    unit = "windows" if options.window else "rows"
    if watch.n <= options.learn:
        raise ValueError(f"all {watch.n:,} {unit} went into learning; lower --learn, to as few as {WARM_UP}")
    report = {"learned": options.learn, "scored": watch.n - options.learn, "features": columns.features}
    report |= {"anomalies": watch.finish()} | (
        _judge(watch, columns.labels, options.normal) if options.target else {}
    )
    if options.plot:
        _draw(watch, kept, options)
    print(as_json(report)) if options.json else _show(report, unit)


def _rows(batches: Iterable[Batch]) -> Iterator[Sample]:
    rows = (pair for batch in batches for pair in zip(batch.dicts(), batch.codes.tolist(), strict=True))
    return ((row, row, x, code) for row, (x, code) in enumerate(rows, 1))


def _windows(batches: Iterable[Batch], options: Namespace) -> Iterator[Sample]:
    """Each has the label of its middle row."""
    signal = engine_of(
        SignalClassifier(GLVQClassifier(), window=options.window, hop=options.hop, max_waiting=1)
    )
    codes, n_rows = list[int](), 0
    for batch in batches:
        codes, n_rows = codes[-options.window :] + batch.codes.tolist(), n_rows + batch.n
        for w in signal.observe_block(signal.columns(batch.columns, batch.n), NO_TIMES):
            yield w.start + 1, w.end + 1, w.features, codes[(w.start + w.end) // 2 - n_rows]


class _Watch:
    def __init__(self, detector: LVQDetector, n_learned: int) -> None:
        self._detector, self._n_learned, self._timeline, self.n = detector, n_learned, Timeline(), 0
        self._anomalies: list[dict[str, Any]] = []
        self._tally, self._worst = (
            Counter[Any](),
            dict[Any, Any](),
        )  # of the channels in the anomaly under way
        self.learned_labels, self.outcomes = Counter[int](), Counter[tuple[int, bool]]()
        self.rows, self.scores = array("q"), array("d")

    def see(self, sample: Sample, *, keep: bool) -> None:
        first, last, x, code = sample
        self.n += 1
        if self.n <= self._n_learned:
            self.learned_labels[code] += 1
            return self._detector.learn_one(x)
        score = self._detector.observe_one(x)
        self.outcomes[code, score > 1] += 1
        if keep:
            self.rows.append(last)
            self.scores.append(score)
        if score > 1:
            found = engine_of(self._detector).explain_latest(x, N_CHANNELS)
            for name, reason in found.reasons.items():
                self._tally[name, reason] += 1
                seen = found.shares[name], found.x[name], found.expected[name]
                self._worst[name, reason] = max(
                    self._worst.get((name, reason), seen), seen, key=lambda each: each[0]
                )
        self._close(self._timeline.see_score((first, last), score))

    def finish(self) -> list[dict[str, Any]]:
        self._close(self._timeline.anomaly)
        self._timeline.anomaly = None
        return self._anomalies

    def _close(self, anomaly: Any) -> None:
        if anomaly is not None:
            channels: dict[Any, Any] = {}
            for (name, reason), count in self._tally.most_common():
                if len(channels) < N_CHANNELS and count >= MINOR * max(self._tally.values()):
                    _, value, expected = self._worst[name, reason]
                    channels.setdefault(
                        name, {"name": name, "reason": reason, "value": value, "expected": expected}
                    )
            self._anomalies.append(
                {
                    "start": anomaly.start,
                    "end": anomaly.end,
                    "score": anomaly.total,
                    "channels": list(channels.values()),
                }
            )
            self._tally, self._worst = Counter(), {}


def _judge(watch: _Watch, labels: dict[Any, int], normal: list[str]) -> dict[str, Any]:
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
        print(
            f"\nRows {anomaly['start']:,} to {anomaly['end']:,}, with a score of up to {anomaly['score']:.1f}"
        )
        for name, reason, value, expected in map(dict.values, anomaly["channels"]):
            example = f"such as {shown(value, 4)} where {shown(expected, 4)} was expected"
            print(f"  {printable(name)}: {reason}, {example}")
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


def _draw(watch: _Watch, batches: list[Batch], options: Namespace) -> None:
    from online_lvq import plot

    names = [name for name, column in batches[-1].columns.items() if column.dtype == float]
    numeric = {n: np.concatenate([b.columns.get(n, np.full(b.n, np.nan)) for b in batches]) for n in names}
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
    plot.scores(watch.scores, watch.rows, ax=below).set_xlabel("row")
    below.axvspan(1, watch.rows[0], color="0.9", label="learned as normal")
    below.legend(loc="upper left")
    for ax, name in zip(above, ranked, strict=False):
        ax.plot(np.arange(1, len(numeric[name]) + 1), numeric[name], linewidth=0.6)
        ax.set_title(printable(name), loc="left", fontsize="medium", parse_math=False)
        for anomaly in watch.finish():
            ax.axvspan(anomaly["start"], anomaly["end"], color="tab:red", alpha=0.2)
    save_figure(figure, options.plot)
