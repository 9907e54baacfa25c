"""Numbers with a unit in each cell, as dashboards export them. They switch from W to kW as values grow."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

_NUMBER = r"[-+\u2212]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?"
_WITH_UNIT = re.compile(rf"({_NUMBER})(?:\s*([%‰°]\s?[A-Za-z]*)|\s+([^\W\d_]\S{{0,11}})|([A-Za-zµΩ]{{1,4}}))")
_PREFIXES = {"n": 1e-9, "µ": 1e-6, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "h": 1e2, "k": 1e3, "K": 1e3, "M": 1e6}
_PREFIXES |= {"G": 1e9, "T": 1e12, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "": 1.0}
_COUNTS = {"K": 1e3, "Mil": 1e6, "Bil": 1e9}  # among numbers that have no unit


def parted(cell: Any) -> tuple[Any, str]:
    """Its number, and its unit if it has one."""
    found = _WITH_UNIT.fullmatch(cell) if isinstance(cell, str) else None
    return (found[1], found[found.lastindex or 0]) if found else (cell, "")


def unit_of(cells: Iterable[Any]) -> str:
    """The commonest, or the same without its prefix if that occurs too."""
    units = Counter(parted(cell)[1] for cell in cells)
    usual = units.most_common(1)[0][0]
    return min((unit for unit in units if usual.endswith(unit) and factor(usual, unit)), key=len)


def factor(unit: str, usual: str) -> float | None:
    """What one of `unit` is in the usual one. None if they do not differ just by a prefix."""
    if unit == usual or not unit:
        return 1.0
    if not usual:
        return _COUNTS.get(unit)
    for prefix, size in _PREFIXES.items():
        base = unit.removeprefix(prefix) if unit.startswith(prefix) else ""
        if base and usual.endswith(base) and usual.removesuffix(base) in _PREFIXES:
            return size / _PREFIXES[usual.removesuffix(base)]
    return None
