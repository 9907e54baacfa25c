"""What was done to a model since its checkpoint. Noting a change costs far less than storing the model."""

import json
from array import array
from typing import Any

import numpy as np

from online_lvq._inputs.frames import Column, Rows
from online_lvq._model.engine import Engine
from online_lvq._signals import times
from online_lvq._storage import tagged

Change = tuple[Any, ...]  # its name, then its arguments
_METHODS = {
    "learn": "learn_one",
    "observe": "observe_one",
    "block": "observe_block",
    "label": "label_between",
    "restart": "restart",
}
_TIMES = {"observe": (2,), "label": (1, 2)}  # their places in a change
_CELLS_LIKE_A_READING = 64


def apply(engine: Engine, change: Change) -> Any:
    return getattr(engine, _METHODS[change[0]])(*change[1:])


def replay(engine: Engine, changes: list[Change], rule: int) -> None:
    engine.follow_rule(rule)
    for change in changes:
        apply(engine, change)


def weight(change: Change) -> int:
    """Roughly how many single readings would take as much room."""
    return 1 + change[1].n * len(change[1].names) // _CELLS_LIKE_A_READING if change[0] == "block" else 1


def to_text(changes: list[Change]) -> str:
    rows: list[Any] = []
    names: list[Any] = []
    for change in changes:
        if change[0] == "learn" and set(map(type, change[1].values())) == {float}:  # worth a quicker form
            earlier, names = names, list(change[1])
            values = array("d", change[1].values()).tobytes().hex()
            rows.append(["numbers", None if names == earlier else _encode(names), values, _encode(change[2])])
        else:
            rows.append([*map(_encode, _flattened(change))])
    return json.dumps(rows)


def from_text(text: str) -> list[Change]:
    changes: list[Change] = []
    names: list[Any] = []
    for row in json.loads(text):
        parts = [*map(tagged.decode, row)]
        if parts[0] == "numbers":
            names = parts[1] or names
            parts = ["learn", dict(zip(names, array("d", bytes.fromhex(parts[2])), strict=True)), parts[3]]
        changes.append(_restored(parts))
    return changes


def _encode(part: Any) -> Any:
    return tagged.encode(part, "a reading")


def _flattened(change: Change) -> Change:
    if change[0] == "block":
        name, rows, when = change
        nominal = {feature: (values, places.tobytes()) for feature, (values, places) in rows.nominal.items()}
        buffers = rows.take(slice(None)).tobytes(), when.wholes.tobytes(), when.fractions.tobytes()
        return name, list(rows.names), rows.n, nominal, when.kind, *buffers
    timed = _TIMES.get(change[0], ())
    return tuple(times.as_number(p) if i in timed and p is not None else p for i, p in enumerate(change))


def _restored(parts: list[Any]) -> Change:
    if parts[0] == "block":
        name, names, n, nominal, kind, values, wholes, fractions = parts
        columns = {
            feature: Column(v, np.frombuffer(places, np.int64)) for feature, (v, places) in nominal.items()
        }
        rows = Rows.of(names, np.frombuffer(values).reshape(n, len(names)).copy(), columns)
        when = times.Times(kind, np.frombuffer(wholes, np.int64).copy(), np.frombuffer(fractions).copy())
        return name, rows, when
    timed = _TIMES.get(parts[0], ())
    return tuple(times.as_time(*p) if i in timed and p is not None else p for i, p in enumerate(parts))
