"""What every format's reader gives: rows with their numbers, and what the file says about its columns."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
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
    later: Iterable[tuple[Sequence[int], Iterable[Any]]] = ()  # chunks after `rows`, with columns in order
    numeric: set[str] = field(default_factory=set)  # columns that a reader may give as arrays of floats

    def __post_init__(self) -> None:
        head = list(itertools.islice(self.rows, 1 if self.names else HEAD))
        if not head:
            raise ValueError("the file has no rows of data")
        self.names = self.names or list(dict.fromkeys(name for _, row in head for name in row))
        self.rows = itertools.chain(head, self.rows)

    def chunks(self) -> Iterator[Chunk]:
        while chunk := list(itertools.islice(self.rows, chunk_length(len(self.names)))):
            numbers, rows = zip(*chunk, strict=True)
            if isinstance(rows[0], dict):
                self.names = list(dict.fromkeys(itertools.chain(self.names, *rows)))
                yield numbers, {name: [row.get(name, self.absent) for row in rows] for name in self.names}
            else:
                yield numbers, dict(zip(self.names, zip(*rows, strict=False), strict=False))
        for lines, columns in self.later:
            yield lines, dict(zip(self.names, columns, strict=False))


def chunk_length(width: int) -> int:
    return min(max(CHUNK_CELLS // max(width, 1), 20), CHUNK_ROWS)
