"""Results go to standard output, and notices to standard error."""

import shlex
import sys
from collections.abc import Sequence
from typing import Any

from online_lvq._native.cache import is_cached
from online_lvq._text import aligned, printable


def notice(message: str) -> None:
    print(f"online-lvq: {printable(message)}", file=sys.stderr, flush=True)


def flag(name: str, value: str) -> str:
    """As it would be typed."""
    return f"--{name}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def announce_compilation() -> None:
    if not is_cached():
        notice("compiling the kernels; this happens once, and takes about half a minute")


def percent(share: float | None, decimals: int = 2) -> str:
    return "-" if share is None else f"{share:.{decimals}%}"


def print_table(rows: Sequence[Sequence[Any]]) -> None:
    print(*aligned([[printable(cell) for cell in row] for row in rows]), sep="\n")
