"""The reader of format 1. It is frozen: that format names no table, so this list is all that describes it."""

import math
from typing import Any

import numpy as np

from online_lvq._storage.part import Part, require
from online_lvq._storage.tagged import decode

_F, _I = "<f8", "<i8"
_EXTREMES = ("low", "high", "lowest", "second_lowest", "second_highest", "highest")
_RANGE = [("count", _I), *((name, _F) for name in _EXTREMES), ("suspicion", _F), ("last_suspect", _I)]
_HISTORY = [("created", _I), ("last_used", _I), ("wins", _F), ("error", _F)]
_CLASS = [("prototypes", _I), ("samples", _I), ("mean_weight", _F)]
_FEATURE = [("mean", _F), ("first_seen", _I), ("declared", _I), ("awake", _I)]


def read(manifest: dict[str, Any], data: bytes, objects: list[Any] | None) -> Part:
    settings = {name: decode(value, objects) for name, value in manifest["settings"].items()}
    values: dict[str, Any] = {n: [decode(v, objects) for v in manifest[n]] for n in ("features", "labels")}
    values |= {name: manifest["counts"][name] for name in ("clock", "n_prototypes", "n_remembered")}
    prototypes = values["n_prototypes"]
    features = len(values["features"])
    classes = len(values["labels"])
    matrices = {"matrix": 1, "local-matrix": classes}.get(settings["relevance"])
    rank = 0 if matrices is None else settings["rank"] or features
    tables: list[tuple[str, Any, list[int]]] = [
        ("positions", _F, [prototypes, features]),
        ("labels", _I, [prototypes]),
        ("histories", _HISTORY, [prototypes]),
        ("worth", _F, [prototypes]),
        ("isolation", _F, [prototypes]),
        ("classes", _CLASS, [classes]),
        ("features", _FEATURE, [features]),
        ("ranges", _RANGE, [features]),
        ("recent_ranges", _RANGE, [features]),
        ("scale", _F, [features]),
        ("anchor", _F, [features]),
        ("width", _F, [features]),
        ("relevance", _F, [features]),
        ("omega", _F, [matrices or 0, rank, features]),
        ("vote_weights", _F, [2, 4]),
        ("typical", _F, [2]),
        ("error_rates", _F, [2]),
        ("remembered", "<f4", [500]),
    ]
    arrays, offset = {}, 0
    for name, dtype, shape in tables:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        require(0 <= size <= len(data) - offset, f"it claims more {name} than it holds")
        arrays[name] = np.ndarray(shape, dtype, data, offset)
        offset += size
    require(offset == len(data), "it holds more than it claims")
    arrays["typical"] = np.maximum(arrays["typical"], 0.0)  # near ties could leave the spread below 0
    return Part(manifest["classifier"], settings, values, arrays)
