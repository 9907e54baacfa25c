"""Turning the rows of a table into samples: which column is what, and each cell checked."""

import enum
import itertools
import re
import shlex
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from online_lvq._inputs.readings import is_missing
from online_lvq.cli import _cells
from online_lvq.cli._files import Table
from online_lvq.cli._output import notice

MOST_CATEGORIES = 200
_CLOCK_NAME = re.compile(r"(date|time|date.?time|time.?stamp|ts|epoch|unix.?time)(_\w+)?", re.I)
_EARLIEST_CLOCK = 20_000  # the year 1954 in a spreadsheet's count of days


class Kind(enum.Enum):
    NUMBER = enum.auto()
    TEXT = enum.auto()
    CODES = enum.auto()  # text, in which numbers are known to be categories
    MOMENT = enum.auto()
    IGNORED = enum.auto()


def find_column(table: Table, wanted: str, flag: str) -> str:
    names = table.names
    alike = [name for name in names if name.casefold() == wanted.strip().casefold()]
    if wanted in names or len(alike) == 1:
        return wanted if wanted in names else alike[0]
    if re.fullmatch(r"-?\d+", wanted) and 0 < abs(int(wanted)) <= len(names):
        return names[int(wanted) - (int(wanted) > 0)]
    if len(names) == 1:
        raise ValueError(f"found just one column, {names[0][:60]!r}; pass --delimiter")
    listed = ", ".join(map(repr, names if len(names) <= 20 else [*names[:15], "...", *names[-4:]]))
    raise ValueError(f"{flag} {wanted!r} is neither a position from 1 to {len(names)} nor a column: {listed}")


class Samples:
    """Yields the number, features and label of each row. `kinds` settles columns in advance."""

    def __init__(self, table: Table, options: Namespace, kinds: dict[str, Kind], target: str | None) -> None:
        self._table, self._decimal, self._target = table, options.decimal, target
        self.unit = table.unit
        self._missing = _cells.MISSING.union(options.missing)
        self._kinds = {"": Kind.IGNORED} | kinds | ({} if target is None else {target: Kind.IGNORED})
        self._categories: dict[str, dict[Any, str]] = {}
        self._labels: dict[Any, Any] = {}
        for name in table.names:
            self._settle(name, [row.get(name) for _, row in table.head])
        labels = [y for _, row in table.head if not _cells.is_blank(y := row.get(target or ""))]
        self._numeric_labels = bool(labels) and all(map(_cells.looks_numeric, labels))

    @property
    def features(self) -> list[str]:
        """The columns in use, in the file's order."""
        names = dict.fromkeys([*self._table.names, *self._kinds])
        return [name for name in names if self._kinds.get(name) not in (Kind.MOMENT, Kind.IGNORED)]

    @property
    def has_categories(self) -> bool:
        return any(kind in (Kind.TEXT, Kind.CODES) for kind in self._kinds.values())

    def __iter__(self) -> Iterator[tuple[int, dict[str, float | None], Any]]:
        for number, row in self._table.rows:
            for name in [name for name in row if name not in self._kinds]:
                self._settle(name, [row[name]])
            x: dict[str, float | None] = {}
            try:
                for name, kind in self._kinds.items():
                    if kind is not Kind.IGNORED:
                        self._read(x, name, kind, row.get(name))
                name = self._target or ""
                y = None if self._target is None else self._label(row.get(name))
            except ValueError as error:
                raise ValueError(f"{self.unit} {number}, column {name!r}: {error}") from error
            yield number, x, y

    def _is_missing(self, cell: Any) -> bool:
        return (
            cell in self._missing if isinstance(cell, str) else is_missing(cell) or str(cell) in self._missing
        )

    def _settle(self, name: str, cells: list[Any]) -> None:
        """Decide what a column holds, unless it has shown nothing yet."""
        cells = [cell for cell in cells if not (self._is_missing(cell) or _cells.is_blank(cell))]
        if name in self._kinds or not cells:
            return
        if 2 * sum(map(_cells.is_moment, cells)) > len(cells) or self._is_clock(name, cells):
            self._kinds[name] = Kind.MOMENT
            notice(f"left out the column {name!r}, which holds dates or times")
        elif any(map(_cells.looks_numeric, cells)) or all(map(_cells.is_truth, cells)):
            self._kinds[name] = Kind.NUMBER
        else:
            self._kinds[name] = Kind.TEXT
            notice(f"the column {name!r} holds text, and is one-hot encoded")

    def _is_clock(self, name: str, cells: list[Any]) -> bool:
        """A time as a count of seconds or days, which only its name and its steady rise give away."""
        if not _CLOCK_NAME.fullmatch(name) or not all(map(_cells.looks_numeric, cells)):
            return False
        try:
            values = [_cells.to_number(cell, self._decimal) or 0.0 for cell in cells]
        except ValueError:
            return False
        return values[0] > _EARLIEST_CLOCK and all(a <= b for a, b in itertools.pairwise(values))

    def _read(self, x: dict[str, float | None], name: str, kind: Kind, cell: Any) -> None:
        missing = self._is_missing(cell)
        if kind is Kind.NUMBER:
            try:
                x[name] = None if missing else _cells.to_number(cell, self._decimal)
            except (ValueError, TypeError, OverflowError):
                raise ValueError(f"{cell!r:.60} is not a number; {self._cure(name, cell)}") from None
        elif kind is Kind.MOMENT:
            if isinstance(cell, str) and not (missing or _cells.is_blank(cell) or re.search(r"\d", cell)):
                raise ValueError(
                    f"{cell!r:.60} is not a date or time; remove that row, or {_flag('drop', name)}"
                )
        elif missing:
            x.update(dict.fromkeys(self._categories.get(name, {}).values()))
        else:
            x[self._one_hot_name(name, kind, cell)] = 1.0

    def _cure(self, name: str, cell: Any) -> str:
        if isinstance(cell, str) and _cells.looks_numeric(cell):
            other = "," if self._decimal == "." else "."
            if re.fullmatch(rf"[-+]?\d*[{other}]\d*(e[-+]?\d+)?", cell, re.I):
                return f"if {other!r} is the decimal mark, pass --decimal {other}"
            return f"write numbers without units or thousands marks, or pass {_flag('categorical', name)}"
        marks = f"{_flag('missing', cell[:60])}, " if isinstance(cell, str) else ""
        return f"pass {marks}{_flag('categorical', name)} or {_flag('drop', name)}"

    def _one_hot_name(self, name: str, kind: Kind, cell: Any) -> str:
        if isinstance(cell, list | dict):
            raise ValueError(f"nested values are not read; flatten them, or pass {_flag('drop', name)}")
        known, category = self._categories.setdefault(name, {}), _cells.to_category(cell, self._decimal)
        if category not in known:
            if kind is Kind.TEXT and _cells.looks_numeric(cell):
                raise ValueError(
                    f"{cell!r} is a number among text; pass {_flag('categorical', name)}, "
                    "or name the marks for missing values with --missing"
                )
            if len(known) >= MOST_CATEGORIES:
                raise ValueError(
                    f"over {MOST_CATEGORIES} categories; if they are ids, pass {_flag('drop', name)}"
                )
            known[category] = f"{name}={category}"
        return known[category]

    def _label(self, cell: Any) -> Any:
        if self._is_missing(cell) or (self._numeric_labels and _cells.is_blank(cell)):
            return None
        if isinstance(cell, list | dict):
            raise ValueError("a label cannot be a list or an object")
        if cell not in self._labels:
            self._labels[cell] = _cells.to_category(cell, self._decimal)
        return self._labels[cell]


def _flag(name: str, value: str) -> str:
    return f"--{name}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"
