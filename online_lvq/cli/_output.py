"""What the commands print."""

from collections.abc import Sequence
from typing import Any

from online_lvq._ingest.notices import flag, notice
from online_lvq._inputs.roles import Role
from online_lvq._native.cache import is_cached
from online_lvq._text import aligned, printable


def announce_compilation() -> None:
    if not is_cached():
        notice("compiling the kernels; this happens once, and takes up to half a minute")


def watched_columns(names: Sequence[str], roles: Sequence[dict[str, str]]) -> list[str]:
    """Those that some machine's detector watches. Says what became of the others."""
    found = {name: [own[name] for own in roles if name in own] for name in names}
    for name, own in found.items():
        if own and Role.MEASUREMENT not in own:
            notice(f"did not watch the column {name!r} ({own[0]}); {flag('keep', name)} watches it")
    return [name for name, own in found.items() if Role.MEASUREMENT in own]


def percent(share: float | None, decimals: int = 2) -> str:
    return "-" if share is None else f"{share:.{decimals}%}"


def print_table(rows: Sequence[Sequence[Any]]) -> None:
    print(*aligned([[printable(cell) for cell in row] for row in rows]), sep="\n")
