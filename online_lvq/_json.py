"""Records as strict JSON."""

import dataclasses
import json
import math
from datetime import datetime
from typing import Any

import numpy as np


def to_json(value: Any) -> str:
    """JSON text for any record of this library, or for lists and dicts of them.

    A datetime becomes ISO 8601 text, and a number that is not finite becomes null. A key, a label or a
    feature's name that JSON has no form for becomes its `str`.

    Examples
    --------
    >>> from online_lvq import Fleet, GLVQClassifier, to_json
    >>> to_json(Fleet(GLVQClassifier()).answer_one("pump-7", {"celsius": 21.0}))
    '{"prediction": null, "probability": 0.0, "novelty": 1.0, "unsure": true, "score": null}'
    """
    return json.dumps(_plain(value), allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {str(name): _plain(part) for name, part in value.items()}
    if hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        names += [name for name, member in vars(type(value)).items() if isinstance(member, property)]
        return {name: _plain(getattr(value, name)) for name in names if not name.startswith("_")}
    return value.isoformat() if isinstance(value, datetime) else str(value)
