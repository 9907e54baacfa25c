"""What every format's reader gives: rows with their numbers, and what the file says about its columns."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

HEAD = 500  # rows from which a layout and the columns' kinds are judged
CHUNK_ROWS, CHUNK_CELLS = 4096, 1 << 18
Column = Sequence[Any]
Chunk = tuple[Sequence[int], dict[str, Column]]  # the rows' numbers, and the columns


@dataclass
class Table:
    rows: Iterator[tuple[int, Any]]  # lists in the order of `names`, or dicts, which add to them
    names: list[str] = field(default_factory=list)
    unit: str = "line"  # what the number of a row counts
    has_header: bool = True
    is_folder: bool = False
    absent: float | None = None  # the value of a cell that a dict leaves out
    codes: Sequence[str] = ()  # columns that the file declares to be categories
    indices: Sequence[str] = ("",)  # and row numbers
    is_long: bool = False  # it had a row for each tag and time, so each channel has times of its own
    delimiter: str | None = None

    def __post_init__(self) -> None:
        head = list(itertools.islice(self.rows, 1 if self.names else HEAD))
        if not head:
            raise ValueError("the file has no rows of data")
        self.names = self.names or list(dict.fromkeys(name for _, row in head for name in row))
        self.rows = itertools.chain(head, self.rows)

    def chunks(self) -> Iterator[Chunk]:
        while chunk := list(itertools.islice(self.rows, chunk_length(len(self.names)))):
            numbers, rows = zip(*chunk, strict=True)
            yield numbers, self.columns_of(rows)

    def columns_of(self, rows: Sequence[Any]) -> dict[str, Column]:
        if not isinstance(rows[0], dict):
            return dict(zip(self.names, zip(*rows, strict=False), strict=False))
        self.names = list(dict.fromkeys(itertools.chain(self.names, *rows)))
        return {name: [row.get(name, self.absent) for row in rows] for name in self.names}


def chunk_length(width: int) -> int:
    return min(max(CHUNK_CELLS // max(width, 1), 20), CHUNK_ROWS)


def find_column(table: Table, wanted: str, option: str) -> str:
    names = table.names
    alike = [name for name in names if name.casefold() == wanted.strip().casefold()]
    if table.absent == 0 and wanted == "1" and option == "--target":  # LIBSVM has a feature of that name too
        return names[0]
    if wanted in names or len(alike) == 1:
        return wanted if wanted in names else alike[0]
    if re.fullmatch(r"-?\d+", wanted) and 0 < abs(int(wanted)) <= len(names):
        return names[int(wanted) - (int(wanted) > 0)]
    shown = names if len(names) <= 20 else [*names[:15], "...", *names[-4:]]
    listed = ", ".join(f"{name!r:.60}" for name in shown)
    raise ValueError(f"{option} {wanted!r} is not among {listed}; if those are wrong, pass --delimiter")


def names_a_key(name: str) -> bool:
    return bool(re.fullmatch(r"key|(machine|device|asset|equipment|host)[ _-]?(id|name|no\.?)?", name, re.I))
