"""LabVIEW's measurement files (.lvm): a header, and then segments that may each have their own."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from online_lvq._ingest.tables.cells import looks_numeric
from online_lvq._ingest.tables.lines import Lines
from online_lvq._ingest.tables.table import Table

SIGNATURE = "LabVIEW Measurement"
_SPECIAL = "***Start_Special***", "***End_Special***"


def read_labview(lines: Lines, expected: Collection[str]) -> Table:
    return Table(_rows(lines, expected))


def _rows(lines: Lines, expected: Collection[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Only the first column of times is read, and the comments only if they are asked for."""
    mark, decimal, is_special = "\t", ".", False
    names: list[str] = []
    for number, line in lines:
        if stated := re.match(r"Separator(.)", line):
            mark = stated[1]
        first, *_ = cells = line.rstrip("\r\n").split(mark)
        if first in _SPECIAL:
            is_special = first == _SPECIAL[0]
        elif first == "Decimal_Separator":
            decimal = line[len(first) + 1 :][:1]
        elif first == "X_Value":
            names = [name.strip() for name in line.rstrip(f"\r\n {mark}").split(mark)]
            n_values = len(names) - (names[-1] == "Comment")
            wanted = {name: names.index(name) for name in names if name != "Comment" or name in expected}
            if repeated := [name for name in wanted if name != "X_Value" and names.count(name) > 1]:
                raise ValueError(f"line {number}: more than one channel is named {repeated[0]!r}; rename one")
        elif names and not is_special and any(cells) and (not first or looks_numeric(first)):
            if len(cells) < n_values or any(cells[len(names) :]):
                raise ValueError(
                    f"line {number} has {len(cells)} fields where {n_values} were expected; mend it"
                )
            if decimal != ".":
                cells = [cell.replace(decimal, ".") if looks_numeric(cell) else cell for cell in cells]
            yield number, {name: cells[j] for name, j in wanted.items() if j < len(cells) and (j or first)}
