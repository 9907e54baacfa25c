"""`online-lvq predict`."""

import csv
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from online_lvq import LVQDetector, SignalClassifier
from online_lvq._ingest.batch import ROW, Batch
from online_lvq._ingest.notices import notice
from online_lvq._ingest.tables.columns import Columns, Kind
from online_lvq._ingest.tables.formats import open_table
from online_lvq._ingest.times.clocks import Clock
from online_lvq._ingest.times.log import Log
from online_lvq._ingest.times.pace import with_slow_channels_held
from online_lvq._inputs.frames import Targets
from online_lvq._json import to_json
from online_lvq._kernels.model import NOBODY
from online_lvq._model.engine import Engine
from online_lvq._model.storable import engine_of, from_part
from online_lvq._text import as_text_cell, printable
from online_lvq.cli._layout import lined_up, load_with_layout
from online_lvq.cli._output import announce_compilation
from online_lvq.cli._stretches import Found, Stretches, observed

OTHER_RATE = 0.1  # a sampling rate that is off by this share is worth a notice


def predict(options: Namespace) -> None:
    """Write a stored model's prediction for each row of a file, as CSV. Nothing is learned."""
    model, layout = load_with_layout(options.model)
    if isinstance(model, LVQDetector):
        raise ValueError(f"{options.model} is a detector, and predict needs a classifier")
    engine = engine_of(model)
    features = {str(name): name for name in engine.summary().features}
    nominal = engine.nominal_names()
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
        is_signal = isinstance(model, SignalClassifier)
        needs_order = is_signal or options.events or table.is_long
        log = Log(columns, windows=is_signal, events=options.events) if needs_order else None
        if log and is_signal:
            _question_rate(model.sampling_rate, log.sampling_rate)
        announce_compilation()
        batches = (
            _renamed(batch, features, one_hot)
            for batch in log or with_slow_channels_held(columns.batches(), None, windows=False)
        )
        if log and options.events:
            header = ["start", "end", "prediction", "confidence"]
            if log.clock:
                header += ["start_time", "end_time"]
            _write(header, _events(model, batches, log.clock), lines=options.json)
        else:
            answers = _window_answers(model, batches) if is_signal else _answers(engine, batches)
            _write(["row", "prediction", "probability"], answers, lines=options.json)


def _question_rate(trained: float | None, found: float | None) -> None:
    if trained and found and abs(found / trained - 1) > OTHER_RATE:
        notice(f"the model learned a signal of {trained:g} Hz, so at {found:g} Hz its answers may be wrong")


def _renamed(batch: Batch, features: dict[str, Any], one_hot: dict[str, str]) -> Batch:
    named = {features[name]: column for name, column in batch.columns.items() if name in features}
    indicators = {n: _indicator(batch, source, n) for n, source in one_hot.items() if source in batch.columns}
    return batch._replace(columns=named | indicators)


def _answers(engine: Engine, batches: Iterable[Batch]) -> Iterator[tuple[Any, ...]]:
    labels = [*engine.summary().labels, None]
    for batch in batches:
        rows = engine.columns(batch.columns, batch.n)
        answers = engine.test_then_train(rows, Targets([], np.full(rows.n, NOBODY)))
        predictions = map(labels.__getitem__, answers.predictions.tolist())
        yield from zip(batch.timing[ROW].tolist(), predictions, answers.confidences.tolist(), strict=True)


def _window_answers(model: Any, batches: Iterable[Batch]) -> Iterator[tuple[Any, ...]]:
    """For the rows at which a window ends."""
    engine, done = _at_rest(model), 0
    for part in (part for batch in batches for part in batch.unbroken()):
        for window in observed(engine, part):
            yield part.timing[ROW].item(window.end - done), window.prediction, window.probability
        done += part.n


def _events(model: Any, batches: Iterable[Batch], clock: Clock | None) -> Iterator[tuple[Any, ...]]:
    """Plain rows are windows of one reading."""
    signal = model if isinstance(model, SignalClassifier) else SignalClassifier(model, window=1)
    engine = _at_rest(signal)
    stretches = Stretches(clock, signal.window, signal.hop)

    def ended() -> Iterator[Found | None]:
        for part in (part for batch in batches for part in batch.unbroken()):
            yield stretches.take(part)
            yield from (
                stretches.see_classes((w.start, w.end), w.probabilities) for w in observed(engine, part)
            )
        yield stretches.close()

    for stretch, (start, end, *times) in filter(None, ended()):
        yield start, end, stretch.prediction, stretch.total / max(stretch.n, 1), *times


def _at_rest(signal: SignalClassifier) -> Any:
    """Its engine, without the readings and the clock that it was saved with."""
    return engine_of(from_part(engine_of(signal).template()))


def _indicator(batch: Batch, source: str, name: str) -> Any:
    return np.array([np.nan if v is None else f"{source}={v}" == name for v in batch.columns[source]], float)


def _write(header: list[str], answers: Iterable[tuple[Any, ...]], *, lines: bool) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    if not lines:
        writer.writerow(header)
    at = header.index("prediction")
    for answer in answers:
        label, probability, *times = answer[at:]
        if label is not None and lines:
            print(to_json(dict(zip(header, answer, strict=True))))
        elif label is not None:
            writer.writerow([*answer[:at], _cell(label), f"{probability:.6f}", *map(_cell, times)])


def _cell(value: Any) -> str:
    return as_text_cell(printable(value)) if isinstance(value, str) else printable(value)
