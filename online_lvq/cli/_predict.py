"""`online-lvq predict`."""

import csv
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

from online_lvq import SignalClassifier
from online_lvq._inputs.frames import Targets
from online_lvq._kernels.model import NOBODY
from online_lvq._model.engine import Engine
from online_lvq._model.records import printable
from online_lvq._model.storable import engine_of
from online_lvq.cli._batch import Batch
from online_lvq.cli._layout import lined_up, load_with_layout
from online_lvq.cli._output import announce_compilation, as_json, notice
from online_lvq.cli._tables.columns import Columns, Kind
from online_lvq.cli._tables.formats import open_table

_FORMULA_STARTS = ("=", "+", "-", "@")


def predict(options: Namespace) -> None:
    """Write a stored model's prediction for each row of a file, as CSV. Nothing is learned."""
    model, layout = load_with_layout(options.model)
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
        columns = Columns(table, options, kinds | dict.fromkeys(one_hot.values(), Kind.CODES))
        announce_compilation()
        _write(_answers(engine, columns, features, one_hot), lines=options.json)


def _answers(
    engine: Engine, columns: Columns, features: dict[str, Any], one_hot: dict[str, str]
) -> Iterator[Any]:
    """The label and the probability for each row. A signal has them only where a window ends."""
    for batch in columns:
        named = {features[name]: column for name, column in batch.columns.items() if name in features}
        named |= {name: _indicator(batch, source, name) for name, source in one_hot.items()}
        answers = engine.test_then_train(
            engine.columns(named, batch.n), Targets([], np.full(batch.n, NOBODY))
        )
        labels = [*engine.summary().labels, None]
        yield from zip(
            (labels[i] for i in answers.predictions.tolist()), answers.confidences.tolist(), strict=True
        )


def _indicator(batch: Batch, source: str, name: str) -> Any:
    return np.array([np.nan if v is None else f"{source}={v}" == name for v in batch.columns[source]], float)


def _write(answers: Iterator[Any], *, lines: bool) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    if not lines:
        writer.writerow(["row", "prediction", "probability"])
    for row, (label, probability) in enumerate(answers, 1):
        if label is not None and lines:
            print(as_json({"row": row, "prediction": label, "probability": probability}))
        elif label is not None:
            writer.writerow([row, _as_text_cell(label), f"{probability:.6f}"])


def _as_text_cell(label: Any) -> str:
    """A spreadsheet must not run a label as a formula."""
    text = printable(label)
    return f"'{text}" if isinstance(label, str) and text.lstrip().startswith(_FORMULA_STARTS) else text
