"""Fitting readings to the kinds that a fleet's model has learned, which any of its keys may have settled."""

import math
from collections import Counter
from collections.abc import Hashable
from typing import Any

from online_lvq._inputs.categories import Vocabularies, reads_as_number
from online_lvq._inputs.readings import is_missing, is_number, items_of, plain_values
from online_lvq._inputs.schema import Reader


def plain_copy(reader: Reader, x: Any) -> dict[Hashable, Any]:
    """Floats and text as they came, whatever their features have held so far."""
    named = {name: reader.value(name, value) for name, value in items_of(x) if reader.is_named(name)}
    return plain_values(x) | named


def refuse_slips(reader: Reader, x: Any) -> None:
    """A program has forgotten to parse its numbers, or has sent nothing but words in their place."""
    texts = {name: value for name, value in items_of(x) if isinstance(value, str)}
    is_lost = len(texts) == len(x) and all(map(reader.has_had_numbers, texts))
    for name, text in texts.items():
        if is_lost or reads_as_number(text):
            reader.value(name, text)


def fits(vocabularies: Vocabularies, x: Any) -> bool:
    """Whether `fitted` would change nothing, as far as a quick look can tell."""
    for name, value in items_of(x):
        if isinstance(value, str):
            if value not in vocabularies.get(name, ()):
                return False
        elif name in vocabularies:
            return False
    return True


def fitted(reader: Reader, readings: list[Any]) -> list[dict[Hashable, Any]]:
    """No value costs more than itself. A feature that is new takes the kind of most of its values."""
    lead = Counter[Hashable]()  # of numbers over words
    for x in readings:
        for name, value in items_of(x):
            lead[name] += _is_given_number(value) - isinstance(value, str)
    numeric = {
        name
        for name, n in lead.items()
        if reader.has_had_numbers(name) or (n >= 0 and not reader.is_nominal(name))
    }
    return [dict(_fitted(reader, n, value, n in numeric) for n, value in items_of(x)) for x in readings]


def _fitted(reader: Reader, name: Hashable, value: Any, is_numeric: bool) -> tuple[Hashable, Any]:
    if reader.is_named(name):
        return name, value
    if not isinstance(value, str):
        if is_numeric or not _is_given_number(value):
            return name, value
        other = f"{name} (number)"
        return other, math.nan if reader.is_nominal(other) else value
    if not reads_as_number(value):
        return name, math.nan if is_numeric else value
    if is_numeric:
        return name, float(value)
    return name, value if reader.has_category(name, value) else f"#{value}"  # a model refuses bare digits


def _is_given_number(value: Any) -> bool:
    return is_number(value) and not is_missing(value)
