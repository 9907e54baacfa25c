"""Which column of a table holds what, and its cells as checked values."""

import contextlib
import enum
import functools
import itertools
import re
import shlex
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from online_lvq._extras import require
from online_lvq._inputs.categories import MOST_CATEGORIES
from online_lvq.cli._batch import Batch
from online_lvq.cli._output import notice
from online_lvq.cli._tables import cells
from online_lvq.cli._tables.formats import HEAD, Table

Kind = enum.Enum("Kind", "NUMBER TEXT CODES MOMENT IGNORED")  # among CODES, numbers too are categories
_CLOCK = r"(.*[ _.])?(date|(date.?)?time(.?stamp)?|ts?|epoch|ticks?|index|idx?|row|seq|unnamed)(\W.*|_\w+)?"


def find_column(table: Table, wanted: str, flag: str) -> str:
    names = table.names
    alike = [name for name in names if name.casefold() == wanted.strip().casefold()]
    if (wanted in names and not (table.absent == 0 and wanted == "1")) or (
        len(alike) == 1 and table.absent != 0
    ):
        return wanted if wanted in names else alike[0]  # in LIBSVM, 1 is a feature's name too
    if re.fullmatch(r"-?\d+", wanted) and 0 < abs(int(wanted)) <= len(names):
        return names[int(wanted) - (int(wanted) > 0)]
    listed = ", ".join(
        f"{name!r:.60}" for name in (names if len(names) <= 20 else [*names[:15], "...", *names[-4:]])
    )
    raise ValueError(f"{flag} {wanted!r} is not among {listed}; if those are wrong, pass --delimiter")


class Columns:
    """Yields a table as batches. `kinds` settles columns in advance, and `others` all the rest."""

    def __init__(
        self,
        table: Table,
        options: Namespace,
        kinds: dict[str, Kind],
        target: str | None = None,
        keep: Any = (),
        others: Kind | None = None,
    ) -> None:
        self._others = others
        self._table, self._target, self._keep, self._mark_given = table, target, keep, options.decimal
        self._decimal, self._marks = options.decimal or ".", {"", "?", *options.missing}
        self.kinds = (
            dict.fromkeys(() if others else table.codes, Kind.CODES)
            | kinds
            | ({} if target is None else {target: Kind.IGNORED})
        )
        self.labels: dict[Any, int] = {}  # their codes, in order of first appearance
        self._notice = functools.cache(notice)

    @property
    def features(self) -> list[str]:
        return [name for name in self._table.names if self.kinds.get(name) not in (Kind.MOMENT, Kind.IGNORED)]

    def __iter__(self) -> Iterator[Batch]:
        with require("tqdm", "cli").tqdm(
            unit=" rows", unit_scale=True, disable=None, leave=False, delay=0.5
        ) as bar:
            for numbers, chunk in self._table.chunks:
                self._numbers = numbers
                read = {name: self._column(name, column) for name, column in chunk.items()}
                columns = {name: values for name, values in read.items() if values is not None}
                yield Batch(np.array(self._numbers), self._label_codes(chunk), columns)
                bar.update(len(self._numbers))

    def _column(self, name: str, column: Sequence[Any]) -> Any:
        if self._others:
            self.kinds.setdefault(name, self._others)
        numbers = self._as_numbers(column) if self.kinds.get(name) in (None, Kind.NUMBER) else None
        if name not in self.kinds:
            self._settle(name, column, numbers)
        if (kind := self.kinds.get(name, Kind.IGNORED)) is Kind.NUMBER:
            return np.array(self._each(name, column, self._number), float) if numbers is None else numbers
        if kind in (Kind.TEXT, Kind.CODES):
            values = self._each(name, column, self._category)
            if len(set(values)) > MOST_CATEGORIES:
                self._notice(f"{name!r} has too many categories; if they are ids, pass {_flag('drop', name)}")
            return np.fromiter(values, object)
        if kind is Kind.MOMENT:  # a row of totals shows itself here
            self._each(
                name,
                [cell if type(cell) is str and cell.isalpha() else None for cell in column],
                self._refuse_word,
            )
        return None

    def _as_numbers(self, column: Sequence[Any]) -> Any:
        """The quick way, or None if some cell needs a closer look."""
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            text = "".join(column) if type(column[0]) is str else ""
            numbers = np.array(column, float)
            if (
                numbers.ndim == 1
                and len(self._marks) == 2
                and "_" not in text
                and (self._decimal == "." or "." not in text)
            ):
                return numbers
        return None

    def _settle(self, name: str, column: Sequence[Any], numbers: Any) -> None:
        """Decide what a column holds, unless it has shown nothing yet."""
        given = (
            cell
            for cell in map(cells.trimmed, column)
            if not (cells.is_blank(cell) or str(cell) in self._marks)
        )
        if not (head := list(itertools.islice(given, HEAD if numbers is None else 40))):
            return
        numeric = (
            numbers is not None
            or any(map(cells.looks_numeric, head))
            or {str(c).lower() for c in head} <= {*cells.TRUTH}
        )
        self.kinds[name] = Kind.NUMBER if numeric else Kind.TEXT
        if name in self._keep:
            return
        dated = numbers is None and 2 * sum(map(cells.is_moment, head)) > len(head)
        if (
            dated
            or name in self._table.indices
            or (numeric and _is_clock(name, self._column(name, column)[:HEAD]))
        ):
            self.kinds[name] = Kind.MOMENT if dated else Kind.IGNORED
            holds = "dates or times" if dated else "a clock or row numbers"
            notice(f"left out the column {name!r}, which holds {holds}; {_flag('keep', name)} keeps it")
        elif not numeric:
            notice(f"the column {name!r} holds text, so its values are categories")
        elif (
            not self._mark_given
            and len({"." in str(c) for c in head}) > 1
            and all(re.fullmatch(r"[1-9]\d\d|[1-9]\d?\.\d{3}", str(c)) and type(c) is str for c in head)
        ):
            raise ValueError(
                f"the dots in {name!r} look like thousands marks; remove them, or pass --decimal ."
            )

    def _each(self, name: str, column: Sequence[Any], convert: Callable[[str, Any], Any]) -> list[Any]:
        """Each distinct cell is converted once, and a mark for "missing" gives None."""
        known: dict[Any, Any] = {}
        for i, cell in enumerate(column):
            try:
                if isinstance(cell, list | dict):
                    raise ValueError(
                        f"lists are not read; give each value a column, or pass {_flag('drop', name)}"
                    )
                if cell not in known:
                    plain = cells.trimmed(cell)
                    known[cell] = (
                        None
                        if plain is None or plain != plain or str(plain) in self._marks
                        else convert(name, plain)
                    )
            except ValueError as error:
                raise ValueError(f"{self._table.unit} {self._numbers[i]}, column {name!r}: {error}") from None
        return [known[cell] for cell in column]

    def _number(self, name: str, cell: Any) -> float:
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            return cells.to_number(cell, self._decimal)
        other, cure = (
            "," if self._decimal == "." else ".",
            f"pass {_flag('missing', str(cell)[:60])}, {_flag('categorical', name)} or {_flag('drop', name)}",
        )
        if cells.looks_numeric(cell):
            cure = "write numbers without units or thousands marks"
            cure += f", or if {other!r} is the decimal mark pass --decimal {other}" * (other in str(cell))
        raise ValueError(f"{cell!r:.60} is not a number; {cure}")

    def _category(self, name: str, cell: Any) -> Any:
        if self.kinds[name] is Kind.TEXT and cells.looks_numeric(cell):
            raise ValueError(
                f"{cell!r} is a number among text; pass {_flag('categorical', name)} or --missing"
            )
        return None if str(cell).lower() == "nan" else cells.to_category(cell, self._decimal)

    def _refuse_word(self, name: str, cell: str) -> None:
        if not cells.is_blank(cell) and cell != "NaT":
            raise ValueError(
                f"{cell!r:.60} is not a date or time; remove that row, or pass {_flag('drop', name)}"
            )

    def _label_codes(self, chunk: dict[str, Sequence[Any]]) -> Any:
        if self._target is None:
            return np.full(len(self._numbers), -1)
        return np.array(
            [
                -1 if code is None else code
                for code in self._each(self._target, chunk[self._target], self._label)
            ]
        )

    def _label(self, name: str, cell: Any) -> int | None:
        numbered = self.labels and all(map(cells.looks_numeric, self.labels))
        if cells.is_blank(cell) and name not in self._keep and (cell.lower() != "none" or numbered):
            self._notice(
                f"rows labelled {cell!r} count as unlabelled; if that is a class, pass {_flag('keep', name)}"
            )
            return None
        return self.labels.setdefault(cells.to_category(cell, self._decimal), len(self.labels))


def _is_clock(name: str, values: Any) -> bool:
    """It rises in even steps, or under a telling name, or steadily like a Unix time."""
    steps = np.diff(values[np.isfinite(values)])
    if len(steps) < 4 or not (steps > 0).any():
        return False
    even = len(steps) >= 19 and np.ptp(steps) <= 1e-3 * steps.max()
    unix = len(steps) >= 19 and np.nanmin(values) > 1e9 and steps.min() >= 0
    return bool(even or unix or (re.fullmatch(_CLOCK, name, re.I) and np.mean(steps >= 0) >= 0.9))


def _flag(name: str, value: str) -> str:
    return f"--{name}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"
