"""What a cell or a column of a user's table holds."""

import contextlib
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from online_lvq._ingest.tables.units import parted
from online_lvq._inputs.readings import is_missing, is_number

# As text, these may well be categories. They mean "missing" among numbers, and all but "none" among labels.
BLANKS = frozenset(["", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", r"\n"])
# What historians write where a sensor gave no number.
OUTAGES = BLANKS | {"unavailable", "unknown", "bad", "bad input", "no data", "i/o timeout", "comm fail", "-"}
TRUTH = {"true": 1.0, "false": 0.0}

_MONTH, _DAY = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?", r"\d{1,2}(st|nd|rd|th|\.)?"
_EIGHT_DIGITS = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d"
COMPACT_DATE = re.compile(rf"{_EIGHT_DIGITS}(\d{{4}}(\d\d)?)?")  # it may also be just a number
_DATE = (
    rf"{_EIGHT_DIGITS}(?=[T_ -]\d\d)|"
    + r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d{4}-[01]\d"
)
_DATE += rf"|{_DAY}[-/ ]{_MONTH}([-/ ,]+\d{{2,4}})?|{_MONTH}[- ]+{_DAY}(,? \d{{4}})?"
_TIME = r"(\d+ days? )?\d{1,4}:\d\d(:\d\d)?([.,:]\d+)? ?([ap]m|Z|[-+][\d:]+)?"
_MOMENT = re.compile(rf"([a-z]{{3,9}},? )?({_DATE})([T ,_-]+\d.*)?|{_TIME}", re.I)
# A number in any dress: with either decimal mark, thousands marks, a currency or a unit.
_DRESSED = r"[-+\u2212(<>'$€£ ]*[.,]?\d[\d.,'\u2019\s]*(e[-+]?\d+)?([-);%$€£]|\s?°\w?|\s[^\d\s]{1,5})?"
_WITH_MARK = r"^ *[-+\u2212]?(?:{})(?:e[-+]?\d+)?(?: ?[^\d\s.,]\S*)? *$"
_COMMA, _SURE_COMMA, _POINT = (
    re.compile(_WITH_MARK.format(digits), re.I | re.M)
    for digits in (
        r"[\d. \xa0\u202f]*,\d+",
        r"[\d. \xa0\u202f]{5,},\d+|0?,\d+|\d{4},\d+|\d+,(?:\d\d?|\d{4,})",
        r"\d*\.\d+",
    )
)
# For each decimal mark, the numbers whose thousands marks can be nothing else. 1,234 and 1.234 are not such.
_GROUPS = r"[-+\u2212]?[1-9]\d?\d?(([ \xa0\u202f'\u2019]\d\d\d)+({0}\d+)?|({1}\d\d\d)+({0}\d+|{1}\d\d\d))"
_GROUPED = {".": re.compile(_GROUPS.format(r"\.", ",")), ",": re.compile(_GROUPS.format(",", r"\."))}
_HUNDREDS = re.compile(r"[1-9]\d\d|[1-9]\d?\.\d{3}")


def trimmed(cell: Any) -> Any:
    """Without the spaces, or the pair of single quotes, around it."""
    return re.sub(r"^'(.*)'$", r"\1", cell.strip()) if isinstance(cell, str) else cell


def is_blank(cell: Any) -> bool:
    return cell.lower() in BLANKS if isinstance(cell, str) else is_missing(cell)


def is_outage(cell: Any) -> bool:
    return cell.lower() in OUTAGES if isinstance(cell, str) else is_missing(cell)


def is_moment(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_MOMENT.fullmatch(cell))


def looks_numeric(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(re.fullmatch(_DRESSED, parted(cell)[0], re.I)) and not is_moment(cell)
    return is_number(cell)


def to_number(cell: Any, decimal: str) -> float:
    if is_outage(cell) or not isinstance(cell, str):
        return float("nan" if is_outage(cell) else cell)
    if _GROUPED[decimal].fullmatch(cell):
        cell = re.sub(f"[^-+0-9{decimal}]", "", cell.replace("\u2212", "-"))
    if "_" in cell or (decimal == "," and "." in cell):
        raise ValueError(cell)
    return (
        TRUTH[cell.lower()]
        if cell.lower() in TRUTH
        else float(cell.replace(decimal, ".").replace("\u2212", "-"))
    )


def to_category(cell: Any, decimal: str) -> Any:
    """One value for 1, "1", "1." and "1.0". A code such as "007" or "1.10" stays text."""
    if isinstance(cell, str):
        whole = re.fullmatch(rf"(-?(?:0|[1-9]\d{{0,17}}))(?:[.{decimal}]0*)?", cell)
        return int(whole[1]) if whole else cell
    if isinstance(cell, int) or not is_number(cell):
        return cell if isinstance(cell, int) else str(cell)
    return int(cell) if float(cell).is_integer() else float(cell)


def spelling(value: Any) -> str:
    """Equal for values that look alike."""
    return " ".join(unicodedata.normalize("NFKC", str(value)).casefold().rstrip(".").split())


def plain_numbers(column: Sequence[Any], decimal: str) -> Any:
    """The quick way to convert a column, or None if some cell needs a closer look."""
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        text = "".join(column) if type(column[0]) is str else ""
        numbers = np.fromiter(map(float, column), float, len(column))
        if "_" not in text and (decimal == "." or "." not in text):
            return numbers
    return None


def any_numbers(column: Sequence[Any], decimal: str) -> Any:
    """NaN for whatever is none."""
    if (numbers := plain_numbers(column, decimal)) is None:
        numbers = np.full(len(column), np.nan)
        for i, cell in enumerate(column):
            with contextlib.suppress(ValueError, TypeError, OverflowError):
                numbers[i] = to_number(parted(trimmed(cell))[0], decimal)
    return np.asarray(numbers, float)


def decimal_mark(columns: Sequence[Sequence[Any]], *, is_sure: bool) -> str | None:
    """None while no number shows it. Unless a comma `is_sure` to be one, 1,234 does not."""
    text = "\n".join(cell for column in columns for cell in column if type(cell) is str)
    n_commas = len((_COMMA if is_sure else _SURE_COMMA).findall(text)) if "," in text else 0
    if n_commas > (n_points := len(_POINT.findall(text)) if "." in text else 0):
        return ","
    return "." if n_points else None


def has_thousands_marks(column: Sequence[Any]) -> bool:
    """As in 950, 990, 1.020."""
    forms = {len(cell) if type(cell) is str and _HUNDREDS.fullmatch(cell) else 0 for cell in column}
    return 0 not in forms and 3 in forms and len(forms) > 1
