"""What the commands print."""

from collections.abc import Sequence
from typing import Any

from online_lvq._ingest.notices import notice
from online_lvq._native.cache import is_cached
from online_lvq._text import aligned, printable


def announce_compilation() -> None:
    if not is_cached():
        notice("compiling the kernels; this happens once, and takes about half a minute")


def percent(share: float | None, decimals: int = 2) -> str:
    return "-" if share is None else f"{share:.{decimals}%}"


def print_table(rows: Sequence[Sequence[Any]]) -> None:
    print(*aligned([[printable(cell) for cell in row] for row in rows]), sep="\n")
