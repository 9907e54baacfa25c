"""What can be done to a model, and how its log holds that."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from online_lvq._inputs import times
from online_lvq._inputs.frames import Rows
from online_lvq._model.sharing import Baseline
from online_lvq.fleet._store.log import Entry
from online_lvq.fleet._store.packing import Contents, Packer
from online_lvq.fleet._store.samples import ROW_BYTES
from online_lvq.fleet._store.text import from_text, to_text

_CELLS_LIKE_A_READING = 64


@dataclass(slots=True)
class Change:
    kind: str
    x: Contents
    y: Any = None  # a label, or whatever else the kind needs
    baseline: Baseline | None = None
    key: str | None = None  # that gave the label


def apply(engine: Any, change: Change) -> Any:
    kind, x, y = change.kind, change.x, change.y
    match kind:
        case "teach":  # a classifier
            engine.teach(x, y, change.baseline)
            return engine
        case "detect":  # a detector
            return engine.observe_one(x, y)
        case "normal":  # only in a study, whose fleet is not kept
            return engine.learn_one(x, y)
        case "message":
            return engine.observe_message(x, y)
        case "overlook":
            return engine.forget_features(y)
        case "forget":
            return engine.forget_alarm(y)
        case "sensitivity":
            return engine.set_sensitivity(y)
        case "observe":  # a signal's cutter
            result = engine.observe_one(x, y and times.as_time(*y))
        case "labelled":
            result = engine.observe_labelled(x, y)
        case "block":
            result = engine.observe_block(x, y)
        case "restart":
            result = engine.restart(y)
        case _:
            raise ValueError(f"no change is called {kind!r}")
    engine.waiting.clear()  # a fleet's windows wait in its file
    return result


def weight(change: Change) -> int:
    """Roughly how many single readings would take as long to replay."""
    x = change.x
    if isinstance(x, dict):
        return 1
    return len(x) if isinstance(x, list) else 1 + x.n * len(x.names) // _CELLS_LIKE_A_READING


def to_entry(change: Change, id: int, model: str, packer: Packer) -> Entry:
    kind, x, y, baseline = change.kind, change.x, change.y, change.baseline
    n = 1 if isinstance(x, dict) else len(x) if isinstance(x, list) else x.n
    if isinstance(x, Rows) and kind == "block":
        y = y.kind, y.wholes.tobytes(), y.fractions.tobytes()
        if x.nominal:  # its readings pass through one by one, and the cutter keeps only their times
            x = {}
    names, data = packer.pack(x)
    usual_names, usual = None, None
    if baseline:
        usual_names = packer.pack_names(baseline.names)
        usual = baseline.table.tobytes()
    # A label's values are held twice: here, and with its samples.
    size = ROW_BYTES * (n + 1) + 2 * len(data) + len(usual or b"") if kind == "teach" else 0
    return Entry(
        id, model, id, kind, change.key, n, size, to_text(y, "a label"), usual_names, usual, names, data
    )


def from_entry(entry: Entry, packer: Packer) -> Change:
    x: Any
    y = from_text(entry.y)
    if entry.kind == "block":
        names, data = ([], b"") if entry.names is None else (packer.names(entry.names), entry.x)
        x = Rows.of(names, np.frombuffer(data).reshape(entry.n, len(names)))
        kind, wholes, fractions = y
        y = times.Times(kind, np.frombuffer(wholes, np.int64).copy(), np.frombuffer(fractions).copy())
    else:
        x = packer.unpack(entry.names, entry.x)
    baseline = (
        None if entry.baseline is None else Baseline.of(packer.names(entry.baseline_names), entry.baseline)
    )
    return Change(entry.kind, x, y, baseline, entry.key)
