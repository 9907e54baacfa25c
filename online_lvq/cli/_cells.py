"""What a cell of a user's table holds."""

import datetime
import re
from typing import Any

from online_lvq._inputs.readings import is_missing, is_number

MISSING = frozenset(["", "?"])
# Only among numbers: as text, "None" or "NA" may well be a category.
MISSING_NUMBER = frozenset(["na", "n/a", "#n/a", "nan", "null", "none", r"\n"])
_TRUTH = {"true": 1.0, "false": 0.0}

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(st|nd|rd|th|\.)?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d{4}-[01]\d|\d{8}(?=T)"
    rf"|{_DAY}[-/ ]{_MONTH}([-/ ,]+\d{{2,4}})?|{_MONTH}[- ]{_DAY}(,? \d{{4}})?"
)
_TIME = r"\d\d?:\d\d(:\d\d)?([.,]\d+)?"
_MOMENT = re.compile(rf"([a-z]{{3,9}},? )?({_DATE})([T ,_]+\d.*)?|{_TIME} ?([ap]m|Z|[-+][\d:]+)?", re.I)
# A number in any dress: with either decimal mark, thousands marks, a currency or a unit.
_NUMBER_LIKE = re.compile(
    r"[-+\u2212(<>'$€£ ]*[.,]?\d[\d.,'\u2019\s]*(e[-+]?\d+)?([-)%$€£]|\s?°\w?|\s[^\d\s]{1,5})?", re.I
)


def is_moment(cell: Any) -> bool:
    if isinstance(cell, str):
        return _MOMENT.fullmatch(cell) is not None
    return isinstance(cell, datetime.date | datetime.time | datetime.timedelta)


def looks_numeric(cell: Any) -> bool:
    if isinstance(cell, str):
        return _NUMBER_LIKE.fullmatch(cell) is not None and not is_moment(cell)
    return is_number(cell)


def is_truth(cell: Any) -> bool:
    return isinstance(cell, str) and cell.lower() in _TRUTH


def is_blank(cell: Any) -> bool:
    """Missing by any of the usual marks."""
    return (cell in MISSING or cell.lower() in MISSING_NUMBER) if isinstance(cell, str) else is_missing(cell)


def to_number(cell: Any, decimal: str) -> float | None:
    """None if missing. Raises ValueError or TypeError if it is no number."""
    if not isinstance(cell, str):
        return None if cell is None else float(cell)
    try:
        if "_" in cell or (decimal == "," and "." in cell):
            raise ValueError(cell)
        return float(cell.replace(decimal, "."))
    except ValueError:
        if is_blank(cell):
            return None
        if is_truth(cell):
            return _TRUTH[cell.lower()]
        raise


def to_category(cell: Any, decimal: str) -> Any:
    """One value for 1, "1", "1." and "1.0". A code such as "007" or "1.10" stays text."""
    if isinstance(cell, str):
        whole = re.fullmatch(rf"(-?(?:0|[1-9]\d{{0,17}}))(?:[.{decimal}]0*)?", cell)
        return int(whole[1]) if whole else cell
    if isinstance(cell, int):
        return cell
    if is_number(cell):
        return int(cell) if float(cell).is_integer() else float(cell)
    return str(cell)
