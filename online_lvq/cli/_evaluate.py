"""`online-lvq evaluate`."""

import contextlib
import inspect
import json
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

from online_lvq import GLVQClassifier, LMLVQClassifier, SignalClassifier
from online_lvq._ingest.notices import notice
from online_lvq._ingest.tables.columns import Columns
from online_lvq._ingest.tables.formats import open_table
from online_lvq._ingest.tables.table import find_column
from online_lvq._ingest.times.log import Log
from online_lvq._model.storable import engine_of, with_nominal
from online_lvq.cli._files import check_outputs, new_figure, save_figure
from online_lvq.cli._fleet_trial import FleetTrial
from online_lvq.cli._layout import save_with_layout
from online_lvq.cli._output import announce_compilation, percent, print_table
from online_lvq.cli._scores import LastLabel, Majority, Peer
from online_lvq.cli._trials import RowTrial, SignalTrial

AS_GOOD = 0.005  # a baseline within this of the model's accuracy does as well
SKEWED = 2  # times as many samples in the commonest class as in the rarest
NEGLECTED = 0.05  # a balanced accuracy this far below the accuracy is worth a hint


def evaluate(options: Namespace) -> None:
    """Predict each row of a file, then learn it, and report how often the predictions were right."""
    _check_flags(options)
    with contextlib.ExitStack() as files:
        table = files.enter_context(open_table(options))
        target = find_column(table, options.target, "--target")
        if (key := options.key and find_column(table, options.key, "--key")) == target:
            raise ValueError("--key and --target must be different columns")
        columns = Columns.chosen(table, options, target, key)
        log, codes = Log(columns, windows=bool(options.window)), columns.codes
        model = _build_model(options, codes, sparse=table.absent == 0)
        rivals = _rivals(options, codes)
        if (width := len(columns.features)) > model.max_features:
            raise ValueError(f"the file has {width:,} features; to allow them, --set max_features={width}")
        signal = {"window": options.window, "hop": options.hop, "sampling_rate": log.sampling_rate}
        whole = SignalClassifier(model, **signal) if options.window else model
        if key:
            spool = files.enter_context(tempfile.TemporaryFile())
            trial: Any = FleetTrial(whole, key, columns.labels, options.delay, options.shared, spool)
        else:
            trial = (SignalTrial if options.window else RowTrial)(
                whole, columns.labels, rivals, options.delay
            )
        announce_compilation()
        labelled = rows = 0
        for batch in log:
            if len(beyond := batch.numbers[batch.codes >= model.max_classes]):
                raise ValueError(
                    f"{table.unit} {beyond[0]}: too many classes; check --target, or --set max_classes"
                )
            trial.feed(batch)
            labelled = labelled + int((batch.codes >= 0).sum())
            rows = rows + batch.n
        if not labelled:
            raise ValueError(f"the column {target!r} has no labels; check --target")
        if not trial.scores.true:
            raise ValueError("no window fits between the gaps and the changes of label; lower --window")
        kept = trial.finish()
    if len(columns.labels) > max(20, labelled // 2):
        notice(f"{len(columns.labels)} classes in {labelled} rows: is --target a measurement or an id?")
    if options.save:
        save_with_layout(trial.model, options.save, table, target)
    report = {"samples": labelled, "unlabelled": rows - labelled, "delay": options.delay}
    if options.window:
        report |= {"windows": trial.scores.true.total(), "sampling_rate": log.sampling_rate}
    report |= {
        "target": target,
        "time": log.clock.names if log.clock else [],
        "features": columns.features,
        "classes": list(columns.labels) if key else model.labels,
    } | trial.scores.summary()
    report["kept"] = kept.summary()["accuracy"] if kept.true else None
    report["recall"] = [
        {
            "label": y,
            "samples": trial.scores.true[code],
            "recall": trial.scores.recall(code),
            "kept": kept.recall(code),
        }
        for y, code in columns.labels.items()
    ]
    report["others"] = {name: rival.summary() for name, rival in (trial.rivals if key else rivals).items()}
    if key:
        report |= trial.summary()
    if options.plot:
        _draw(trial, options.plot)
    _show(report, type(model).__name__, as_json=options.json)
    lags = report["balanced_accuracy"] < report["accuracy"] - NEGLECTED
    if lags and _is_skewed(report) and model.vote and model.class_weight is None:
        notice("the rarer classes are missed more often. To weigh all alike, --set class_weight=balanced")


def _check_flags(options: Namespace) -> None:
    """Fail before the work, not after it."""
    if options.shared and not options.key:
        raise ValueError("--shared needs --key, the column that names each row's machine")
    if options.key and (options.plot or options.compare or (options.save and not options.shared)):
        raise ValueError("--key cannot go with --plot or --compare, and goes with --save only if --shared")
    check_outputs(options, save=options.save, plot=options.plot)


def _build_model(options: Namespace, codes: list[str], *, sparse: bool) -> Any:
    kind = GLVQClassifier if options.classifier == "glvq" else LMLVQClassifier
    settings: dict[str, Any] = ({"absent": "zero"} if sparse else {}) | dict(options.set)
    known = inspect.signature(kind).parameters
    if unknown := settings.keys() - known.keys():
        raise ValueError(f"--set {unknown.pop()}: {kind.__name__} has only {', '.join(known)}")
    model = kind.textbook(**settings) if options.textbook else kind(**settings)
    return with_nominal(model, codes) if codes else model


def _rivals(options: Namespace, codes: list[Any]) -> dict[str, Any]:
    baselines = {"last_label": LastLabel(), "majority": Majority()}
    if not options.compare:
        return baselines
    from river import forest, tree  # here, or every command would wait for them

    peers = (
        tree.HoeffdingTreeClassifier(nominal_attributes=codes),
        forest.ARFClassifier(seed=1, nominal_attributes=codes),
    )
    return baselines | {type(peer).__name__: Peer(peer) for peer in peers}


def _show(report: dict[str, Any], name: str, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        print(f"{report['samples']:,} labelled rows, {report['unlabelled']:,} unlabelled", end=", ")
        print(f"{len(report['features'])} features, {len(report['classes'])} classes", end="")
        print(f"; scored on {report['windows']:,} windows\n" if "windows" in report else "\n")
        _show_scores({name: report} | report["others"], skewed=_is_skewed(report))
        if "keys" in report:
            _show_keys(report)
        else:
            print(f"\nKept: the final model gets {percent(report['kept'])} on a sample of what it learned.\n")
        rows = [
            [c["label"], f"{c['samples']:,}", percent(c["recall"]), percent(c["kept"])]
            for c in report["recall"]
        ]
        print_table(
            [row[: 3 if "keys" in report else 4] for row in (["Class", "Samples", "Recall", "Kept"], *rows)]
        )
    if report["others"]["last_label"]["accuracy"] >= report["accuracy"] - AS_GOOD and "windows" not in report:
        notice(
            "repeating the last label scores as well as the model, so this accuracy says little. "
            "Set --delay to the number of rows by which your labels really lag."
        )


def _is_skewed(report: dict[str, Any]) -> bool:
    counts = [each["samples"] for each in report["recall"] if each["samples"]]
    return bool(max(counts) >= SKEWED * min(counts))


def _show_scores(scores: dict[str, Any], *, skewed: bool) -> None:
    rows = [["", "Accuracy", "Macro F1", "Log loss", "Balanced accuracy"]]
    for who, s in scores.items():
        log_loss = f"{s['log_loss']:.4f}" if s["log_loss"] else "-"
        rows.append(
            [who, percent(s["accuracy"]), percent(s["macro_f1"]), log_loss, percent(s["balanced_accuracy"])]
        )
    print_table([row if skewed else row[:-1] for row in rows])


def _show_keys(report: dict[str, Any]) -> None:
    score = percent(report["withheld"])
    print(f"\nWithheld: a machine whose labels the fleet never saw gets {score}. Expect that of a new one.\n")
    rows = [
        [k["key"], f"{k['samples']:,}", percent(k["accuracy"]), percent(k["withheld"])]
        for k in report["keys"]
    ]
    print_table([["Key", "Scored", "Accuracy", "Withheld"], *rows])
    print()


def _draw(trial: RowTrial, path: Path) -> None:
    from online_lvq import plot

    model = trial.classifier
    drawable = len(model.relevances) - len(engine_of(model).nominal_names()) > 1 and bool(model.prototypes)
    figure = new_figure(15, 4.5)
    axes = figure.subplots(1, 2 + drawable)
    plot.history(cost=trial.cost.means or None, accuracy=trial.accuracy.means, ax=axes[0])
    axes[0].set_xlabel(f"answers, in steps of {trial.accuracy.stretch:,}")
    plot.relevances(model, ax=axes[1])
    if drawable:
        plot.prototypes(model, ax=axes[2])
    save_figure(figure, path)
