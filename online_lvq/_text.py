"""Users' names and values, as text that is safe to show."""

import re
from typing import Any

_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


def printable(value: Any) -> str:
    """Users' text must not reach a terminal or a picture as control codes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def as_text_cell(value: Any) -> Any:
    """A spreadsheet must not run users' text as a formula."""
    return (
        f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
    )


def aligned(table: list[list[str]]) -> list[str]:
    """Its lines, with the first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in table
    ]


def shown(value: Any, digits: int = 6) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else "-" if value is None else printable(value)


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}" if n == 1 else f"{n:,} {noun}s"


def natural_order(name: object) -> str:
    """A key by which line-2 sorts before line-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(30), str(name))


def duration(seconds: float) -> str:
    for unit, size in _UNITS:
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    number = f"{seconds:.2g}"
    return "1 second" if number == "1" else f"{number} seconds"
