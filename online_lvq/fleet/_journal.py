"""What was done to a model since its checkpoint. Noting a change costs far less than storing the model."""

import json
from array import array
from typing import Any

import numpy as np

from online_lvq._inputs.frames import Column, Rows
from online_lvq._model.engine import Stored
from online_lvq._model.sharing import Baseline
from online_lvq._signals import times
from online_lvq._storage import tagged

Change = tuple[Any, ...]  # its name, then its arguments
_METHODS = {
    "learn": "learn_one",
    "observe": "observe_one",
    "block": "observe_block",
    "label": "label_between",
    "restart": "restart",
    "labelled": "observe_labelled",
    "release": "release",
    "teach": "teach",
    "rename": "rename_class",
    "detect": "observe_one",
    "accept": "learn_one",
    "sensitivity": "set_sensitivity",
}
_QUICK_FORMS = {"learn": "numbers", "detect": "detect numbers"}  # for a reading of nothing but floats
_FROM_QUICK_FORM = {form: name for name, form in _QUICK_FORMS.items()}
_TIMES = {"observe": (2,), "label": (1, 2)}  # their places in a change
_CELLS_LIKE_A_READING = 64


def apply(engine: Stored, change: Change) -> Any:
    return getattr(engine, _METHODS[change[0]])(*change[1:])


def replay(engine: Stored, changes: list[Change]) -> None:
    for change in changes:
        apply(engine, change)


def weight(change: Change) -> int:
    """Roughly how many single readings would take as much room."""
    rows = change[1] if change[0] in ("block", "teach") else None
    return 1 + rows.n * len(rows.names) // _CELLS_LIKE_A_READING if isinstance(rows, Rows) else 1


def to_text(changes: list[Change]) -> str:
    rows: list[Any] = []
    names: list[Any] = []
    for change in changes:
        if change[0] in _QUICK_FORMS and set(map(type, change[1].values())) == {float}:
            earlier, names = names, list(change[1])
            values = array("d", change[1].values()).tobytes().hex()
            new_names = None if names == earlier else _encode(names)
            rows.append([_QUICK_FORMS[change[0]], new_names, values, *map(_encode, change[2:])])
        else:
            rows.append([*map(_encode, _flattened(change))])
    return json.dumps(rows)


def from_text(text: str) -> list[Change]:
    changes: list[Change] = []
    names: list[Any] = []
    for row in json.loads(text):
        parts = [*map(tagged.decode, row)]
        if parts[0] in _FROM_QUICK_FORM:
            names = parts[1] or names
            x = dict(zip(names, array("d", bytes.fromhex(parts[2])), strict=True))
            parts = [_FROM_QUICK_FORM[parts[0]], x, *parts[3:]]
        changes.append(_restored(parts))
    return changes


def _encode(part: Any) -> Any:
    return tagged.encode(part, "a reading")


def _flattened(change: Change) -> Change:
    if change[0] == "block":
        name, rows, when = change
        names, n, nominal, values = _flat_rows(rows)
        return name, names, n, nominal, when.kind, values, when.wholes.tobytes(), when.fractions.tobytes()
    if change[0] == "teach":
        name, samples, y, baseline = change
        flat_baseline = baseline and (baseline.names, baseline.table.tobytes())
        return name, _flat_rows(samples) if isinstance(samples, Rows) else samples, y, flat_baseline
    timed = _TIMES.get(change[0], ())
    return tuple(times.as_number(p) if i in timed and p is not None else p for i, p in enumerate(change))


def _restored(parts: list[Any]) -> Change:
    if parts[0] == "block":
        name, names, n, nominal, kind, values, wholes, fractions = parts
        when = times.Times(kind, np.frombuffer(wholes, np.int64).copy(), np.frombuffer(fractions).copy())
        return name, _rows(names, n, nominal, values), when
    if parts[0] == "teach":
        name, samples, y, baseline = parts
        return (
            name,
            samples if type(samples) is dict else _rows(*samples),
            y,
            baseline and Baseline.of(*baseline),
        )
    timed = _TIMES.get(parts[0], ())
    return tuple(times.as_time(*p) if i in timed and p is not None else p for i, p in enumerate(parts))


def _flat_rows(rows: Rows) -> tuple[Any, ...]:
    nominal = {feature: (values, places.tobytes()) for feature, (values, places) in rows.nominal.items()}
    return list(rows.names), rows.n, nominal, rows.take(slice(None)).tobytes()


def _rows(names: list[Any], n: int, nominal: dict[Any, Any], values: bytes) -> Rows:
    columns = {
        name: Column(known, np.frombuffer(places, np.int64)) for name, (known, places) in nominal.items()
    }
    return Rows.of(names, np.frombuffer(values).reshape(n, len(names)).copy(), columns)
