"""Rows on their way from a file to a model."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Batch(NamedTuple):
    numbers: NDArray[np.int64]  # of their lines in the file
    codes: NDArray[np.int64]  # of their labels, or NOBODY
    columns: dict[Any, NDArray[Any]]  # floats, or objects for categories

    @property
    def n(self) -> int:
        return len(self.numbers)

    def take(self, rows: Any) -> "Batch":
        return Batch(
            self.numbers[rows], self.codes[rows], {name: c[rows] for name, c in self.columns.items()}
        )

    def joined(self, later: "Batch") -> "Batch":
        """A column that only one of the two has is missing in the other."""
        columns = {
            name: np.concatenate([each.columns.get(name, np.full(each.n, np.nan)) for each in (self, later)])
            for name in self.columns | later.columns
        }
        return Batch(np.r_[self.numbers, later.numbers], np.r_[self.codes, later.codes], columns)

    def dicts(self) -> Iterator[dict[Any, Any]]:
        """Without missing values, which River's trees refuse."""
        for i in range(self.n):
            values = ((name, column.item(i)) for name, column in self.columns.items())
            yield {
                name: v for name, v in values if v is not None and (type(v) is not float or np.isfinite(v))
            }


NO_ROWS = Batch(np.empty(0, np.int64), np.empty(0, np.int64), {})
