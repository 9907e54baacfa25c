"""`online-lvq predict`."""

import csv
import itertools
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from online_lvq import LVQDetector, SignalClassifier
from online_lvq._inputs.frames import Rows, Targets
from online_lvq._kernels.model import NOBODY
from online_lvq._model.engine import Engine
from online_lvq._model.records import as_text_cell, printable
from online_lvq._model.storable import engine_of, from_part
from online_lvq._signals.times import NO_TIMES
from online_lvq.cli._batch import Batch
from online_lvq.cli._layout import lined_up, load_with_layout
from online_lvq.cli._output import announce_compilation, as_json, notice
from online_lvq.cli._tables.columns import Columns, Kind
from online_lvq.cli._tables.formats import open_table
from online_lvq.fleet._timeline import Stretch, Timeline


def predict(options: Namespace) -> None:
    """Write a stored model's prediction for each row of a file, as CSV. Nothing is learned."""
    model, layout = load_with_layout(options.model)
    if isinstance(model, LVQDetector):
        raise ValueError(f"{options.model} is a detector, and predict needs a classifier")
    engine = engine_of(model)
    features, nominal = {str(name): name for name in engine.summary().features}, engine.nominal_names()
    if isinstance(model, SignalClassifier):
        model.restart()
    # A feature named "column=value" is a one-hot column.
    one_hot = {name: name.partition("=")[0] for name in features if "=" in name}
    with open_table(options, {*features, *one_hot.values()}) as table:
        if not table.has_header:
            table.names = lined_up(table.names, list(features), layout)
        present = set(table.names)
        one_hot = {
            name: source
            for name in one_hot.keys() - present
            for source in present
            if name.startswith(f"{source}=")
        }
        lacking = [name for name in features if name not in present and name not in one_hot]
        if len(lacking) == len(features):
            raise ValueError(f"the file has none of the model's features, {lacking[:10]}; check its header")
        if lacking and table.absent != 0:
            notice(f"the file lacks {lacking[:10]}, so they count as missing")
        kinds = {name: Kind.CODES if features[name] in nominal else Kind.NUMBER for name in features}
        columns = Columns(table, options, kinds | dict.fromkeys(one_hot.values(), Kind.CODES), closed=True)
        announce_compilation()
        blocks = (engine.columns(_renamed(batch, features, one_hot), batch.n) for batch in columns)
        if options.events:
            _write(["start", "end", "prediction", "confidence"], _events(model, blocks), lines=options.json)
        else:
            _write(["row", "prediction", "probability"], _answers(engine, blocks), lines=options.json)


def _renamed(batch: Batch, features: dict[str, Any], one_hot: dict[str, str]) -> dict[Any, Any]:
    named = {features[name]: column for name, column in batch.columns.items() if name in features}
    return named | {name: _indicator(batch, source, name) for name, source in one_hot.items()}


def _answers(engine: Engine, blocks: Iterable[Rows]) -> Iterator[tuple[Any, ...]]:
    """A signal has them only for the rows at which a window ends."""
    labels, numbers = [*engine.summary().labels, None], itertools.count(1)
    for rows in blocks:
        answers = engine.test_then_train(rows, Targets([], np.full(rows.n, NOBODY)))
        for code, confidence, row in zip(
            answers.predictions.tolist(), answers.confidences.tolist(), numbers, strict=False
        ):
            yield row, labels[code], confidence


def _events(model: Any, blocks: Iterable[Rows]) -> Iterator[tuple[Any, ...]]:
    """Plain rows are windows of one reading."""
    signal = model if isinstance(model, SignalClassifier) else SignalClassifier(model, window=1)
    engine, timeline = engine_of(from_part(engine_of(signal).template())), Timeline()
    windows = (window for rows in blocks for window in engine.observe_block(rows, NO_TIMES))
    ended = (timeline.see_classes((w.start + 1, w.end + 1), w.probabilities) for w in windows)
    for stretch in itertools.chain(filter(None, ended), _last(timeline)):
        yield stretch.start, stretch.end, stretch.prediction, stretch.total / max(stretch.n, 1)


def _last(timeline: Timeline) -> Iterator[Stretch]:
    yield from timeline.ongoing().values()


def _indicator(batch: Batch, source: str, name: str) -> Any:
    return np.array([np.nan if v is None else f"{source}={v}" == name for v in batch.columns[source]], float)


def _write(header: list[str], answers: Iterable[tuple[Any, ...]], *, lines: bool) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    if not lines:
        writer.writerow(header)
    for *place, label, probability in answers:
        if label is not None and lines:
            print(as_json(dict(zip(header, (*place, label, probability), strict=True))))
        elif label is not None:
            cell = as_text_cell(printable(label)) if isinstance(label, str) else printable(label)
            writer.writerow([*place, cell, f"{probability:.6f}"])
