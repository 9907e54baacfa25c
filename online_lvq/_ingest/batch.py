"""Rows on their way from a file to a model."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# What `Batch.timing` may hold for each row:
ROW = "row"  # its place among the file's rows, from 1
TIME, STAMP = "time", "stamp"  # its time as a number, and as the file writes it
BREAK = "break"  # whether its device's clock shows a gap or a restart just before it


class Batch(NamedTuple):
    numbers: NDArray[np.int64]  # of their lines in the file
    codes: NDArray[np.int64]  # of their labels, or NOBODY
    columns: dict[Any, NDArray[Any]]  # floats, or objects for categories
    timing: dict[str, NDArray[Any]]

    @property
    def n(self) -> int:
        return len(self.numbers)

    @property
    def follows_break(self) -> bool:
        return BREAK in self.timing and bool(self.timing[BREAK][0])

    def take(self, rows: Any) -> "Batch":
        tables = ({name: c[rows] for name, c in table.items()} for table in (self.columns, self.timing))
        return Batch(self.numbers[rows], self.codes[rows], *tables)

    def unbroken(self) -> Iterator["Batch"]:
        """Its parts between breaks."""
        cuts = np.flatnonzero(self.timing.get(BREAK, ())).tolist()
        return (self.take(slice(*ends)) for ends in itertools.pairwise(sorted({0, *cuts, self.n})))

    def dicts(self, *, with_gaps: bool = False) -> Iterator[dict[Any, Any]]:
        """A missing value is None, or else left out, since River's trees refuse it."""
        columns = [np.where(present(c), c, np.array(None)).tolist() for c in self.columns.values()]
        rows = (zip(self.columns, row, strict=True) for row in zip(*columns, strict=True))
        return map(dict, rows) if with_gaps else ({n: v for n, v in row if v is not None} for row in rows)


NO_ROWS = Batch(np.empty(0, np.int64), np.empty(0, np.int64), {}, {})


def present(column: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(
        (column == column) & (column != np.array(None)) if column.dtype == object else np.isfinite(column)
    )


def joined(*batches: Batch) -> Batch:
    """A column that only some of them have is missing in the others."""
    some = [each for each in batches if each.n] or [NO_ROWS]
    columns = {
        name: np.concatenate([b.columns[name] if name in b.columns else np.full(b.n, np.nan) for b in some])
        for name in dict.fromkeys(name for each in batches for name in each.columns)
    }
    timing = {name: np.concatenate([each.timing[name] for each in some]) for name in some[0].timing}
    numbers, codes, *_ = zip(*some, strict=True)
    return Batch(np.concatenate(numbers), np.concatenate(codes), columns, timing)


def by_device(keys: Any) -> dict[Any, Any]:
    """The places of each device's rows. Without `keys`, all are one device's."""
    if keys is None:
        return {None: slice(None)}
    places: dict[Any, list[int]] = {}
    for i, key in enumerate(keys):
        places.setdefault(key, []).append(i)
    return {key: np.array(rows) for key, rows in places.items()}


def steps_of(values: NDArray[Any], keys: Any) -> NDArray[Any]:
    """From each of a device's values to its next."""
    own = (values[rows] for rows in by_device(keys).values())
    return np.concatenate([np.diff(each[np.isfinite(each)]) for each in own])
