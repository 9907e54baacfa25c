"""Which column of a table holds what, and its cells as checked values."""

import contextlib
import enum
import functools
import itertools
import re
import shlex
from argparse import Namespace
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from online_lvq._extras import require
from online_lvq._kernels.model import MOST_CATEGORIES, NOBODY
from online_lvq.cli._batch import Batch
from online_lvq.cli._output import notice
from online_lvq.cli._tables import cells
from online_lvq.cli._tables.table import HEAD, Table

Kind = enum.Enum("Kind", "NUMBER TEXT CODES MOMENT KEY IGNORED")  # among CODES, numbers too are categories


def find_column(table: Table, wanted: str, flag: str) -> str:
    names = table.names
    alike = [name for name in names if name.casefold() == wanted.strip().casefold()]
    if table.absent == 0 and wanted == "1" and flag == "--target":  # LIBSVM has a feature of that name too
        return names[0]
    if wanted in names or len(alike) == 1:
        return wanted if wanted in names else alike[0]
    if re.fullmatch(r"-?\d+", wanted) and 0 < abs(int(wanted)) <= len(names):
        return names[int(wanted) - (int(wanted) > 0)]
    shown = names if len(names) <= 20 else [*names[:15], "...", *names[-4:]]
    listed = ", ".join(f"{name!r:.60}" for name in shown)
    raise ValueError(f"{flag} {wanted!r} is not among {listed}; if those are wrong, pass --delimiter")


class Columns:
    """Yields a table as batches. `kinds` settles columns in advance. If `closed`, no other is read."""

    def __init__(
        self,
        table: Table,
        options: Namespace,
        kinds: dict[str, Kind],
        target: str | None = None,
        keep: Collection[str] = (),
        *,
        closed: bool = False,
    ) -> None:
        self._closed = closed
        self._table, self._options, self.kinds, self._target, self._keep = table, options, kinds, target, keep
        self._decimal, self._marks = options.decimal or ".", {"", "?", *options.missing}
        self.labels: dict[Any, int] = {}  # their codes, in order of first appearance
        self._notice = functools.cache(notice)

    @classmethod
    def chosen(
        cls, table: Table, options: Namespace, target: str | None, key: str | None = None
    ) -> "Columns":
        """As --drop, --categorical and --keep say."""
        coded = [*table.codes, *(find_column(table, name, "--categorical") for name in options.categorical)]
        dropped = [find_column(table, name, "--drop") for name in options.drop] + [target] * (
            target is not None
        )
        kinds: dict[Any, Kind] = dict.fromkeys(coded, Kind.CODES) | dict.fromkeys(dropped, Kind.IGNORED)
        kept = {find_column(table, name, "--keep") for name in options.keep}
        return cls(table, options, kinds | ({key: Kind.KEY} if key else {}), target, kept)

    @property
    def codes(self) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind is Kind.CODES]

    def started(self) -> Iterator[Batch]:
        """Its batches, once the first has shown what the columns hold."""
        batches = iter(self)
        first = next(batches)
        if not self.features:
            raise ValueError("no column is left to learn from; check --drop, --keep and --delimiter")
        return itertools.chain([first], batches)

    @property
    def features(self) -> list[str]:
        others = Kind.MOMENT, Kind.KEY, Kind.IGNORED
        return [name for name in self._table.names if self.kinds.get(name) not in others]

    def __iter__(self) -> Iterator[Batch]:
        style = {"unit": " rows", "unit_scale": True, "disable": None, "leave": False, "delay": 0.5}
        with require("tqdm", "cli").tqdm(**style) as bar:
            for numbers, chunk in self._table.chunks():
                self._numbers, codes = numbers, [NOBODY] * len(numbers)
                read = {name: self._column(name, column) for name, column in chunk.items()}
                if self._target is not None:
                    codes = self._each(self._target, chunk[self._target], self._label, NOBODY)
                yield Batch(
                    np.array(numbers), np.array(codes), {n: v for n, v in read.items() if v is not None}
                )
                bar.update(len(numbers))

    def _column(self, name: str, column: Sequence[Any]) -> Any:
        if name not in self.kinds and not self._closed:
            self._settle(name, column)
        kind = self.kinds.get(name)
        if kind is Kind.NUMBER:
            if self._decimal == "." and not self._options.missing:
                self._table.numeric.add(name)
            numbers = None if self._options.missing else cells.plain_numbers(column, self._decimal)
            return np.array(self._each(name, column, self._number), float) if numbers is None else numbers
        if kind in (Kind.TEXT, Kind.CODES):
            values = self._each(name, column, self._category)
            if len(set(values)) > MOST_CATEGORIES:
                self._notice(f"{name!r} has too many categories; if they are ids, pass {_flag('drop', name)}")
            return np.fromiter(values, object)
        if kind is Kind.KEY:  # as it is written, so that the devices "1.1" and "1.10" stay apart
            keys = self._each(name, column, lambda _, cell: str(cell))
            if None in keys:
                raise ValueError(
                    f"{self._table.unit} {self._numbers[keys.index(None)]} has no {name!r} for --key"
                )
            return np.fromiter(keys, object)
        if kind is Kind.MOMENT:  # a row of totals shows itself here
            words = [cell if type(cell) is str and cell.isalpha() else None for cell in column]
            self._each(name, words, self._refuse_word)
        return None

    def _settle(self, name: str, column: Sequence[Any]) -> None:
        """Decide what a column holds, unless it has shown nothing yet."""
        given = (c for c in map(cells.trimmed, column) if not (cells.is_blank(c) or str(c) in self._marks))
        if not (head := list(itertools.islice(given, 50))):
            return
        numeric = any(map(cells.looks_numeric, head)) or {str(c).lower() for c in head} <= {*cells.TRUTH}
        dated = not cells.looks_numeric(head[0]) and 2 * sum(map(cells.is_moment, head)) > len(head)
        self.kinds[name] = Kind.NUMBER if numeric and not dated else Kind.TEXT
        if name in self._keep:
            return
        unwanted = dated or name in self._table.indices
        if unwanted or (numeric and cells.is_clock(name, self._column(name, column[:HEAD]))):
            self.kinds[name] = Kind.MOMENT if dated else Kind.IGNORED
            holds = "dates or times" if dated else "a clock or row numbers"
            notice(f"left out the column {name!r}, which holds {holds}; {_flag('keep', name)} keeps it")
        elif not numeric:
            notice(f"the column {name!r} holds text, so its values are categories")
        elif self._options.decimal is None and cells.has_thousands_marks(head):
            raise ValueError(f"the dots in {name!r} may be thousands marks; remove them or pass --decimal .")

    def _each(
        self, name: str, column: Sequence[Any], convert: Callable[..., Any], gap: Any = None
    ) -> list[Any]:
        """Each distinct cell is converted once, and a missing one gives `gap`."""
        try:
            known = dict.fromkeys(column)
        except TypeError:
            raise ValueError(f"{name!r} holds lists; split them up, or pass {_flag('drop', name)}") from None
        for cell in known:
            plain = cells.trimmed(cell)
            missing = plain is None or plain != plain or str(plain) in self._marks
            try:
                known[cell] = gap if missing else convert(name, plain)
            except ValueError as error:
                place = f"{self._table.unit} {self._numbers[column.index(cell)]}, column {name!r}"
                raise ValueError(f"{place}: {error}") from None
        return [*map(known.get, column)]

    def _number(self, name: str, cell: Any) -> float:
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            return cells.to_number(cell, self._decimal)
        cure = (
            f"pass {_flag('missing', str(cell)[:60])}, {_flag('categorical', name)} or {_flag('drop', name)}"
        )
        if cells.looks_numeric(cell):
            cure, other = (
                "write numbers without units or thousands marks",
                "," if self._decimal == "." else ".",
            )
            if other in str(cell):
                cure += f", or if {other!r} is the decimal mark pass --decimal {other}"
        raise ValueError(f"{cell!r:.60} is not a number; {cure}")

    def _category(self, name: str, cell: Any) -> Any:
        if self.kinds[name] is Kind.TEXT and cells.looks_numeric(cell):
            raise ValueError(f"{cell!r} is a number in text; pass {_flag('categorical', name)} or --missing")
        return None if str(cell).lower() == "nan" else cells.to_category(cell, self._decimal)

    def _refuse_word(self, name: str, cell: str) -> None:
        if not cells.is_blank(cell) and cell != "NaT":
            raise ValueError(f"{cell!r:.60} is not a time; remove that row, or pass {_flag('drop', name)}")

    def _label(self, name: str, cell: Any) -> int:
        blank = cells.is_blank(cell) and name not in self._keep
        if blank and (cell.lower() != "none" or cells.looks_numeric(next(iter(self.labels), None))):
            self._notice(f"{cell!r} counts as no label; if it is a class, pass {_flag('keep', name)}")
            return NOBODY
        return self.labels.setdefault(cells.to_category(cell, self._decimal), len(self.labels))


def _flag(name: str, value: str) -> str:
    return f"--{name}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"
