"""Which column of a table holds what, and its cells as checked values."""

import contextlib
import enum
import functools
import itertools
from argparse import Namespace
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._extras import require
from online_lvq._ingest.batch import ROW, STAMP, TIME, Batch
from online_lvq._ingest.fields import is_among
from online_lvq._ingest.notices import flag, notice
from online_lvq._ingest.tables import cells, units
from online_lvq._ingest.tables.table import Column, Table, find_column
from online_lvq._ingest.times.clocks import Clock, guess_clock
from online_lvq._ingest.times.roles import Role, role_of
from online_lvq._kernels.model import MOST_CATEGORIES, NOBODY

Kind = enum.Enum("Kind", "NUMBER TEXT CODES KEY IGNORED")  # among CODES, numbers too are categories


def _columns_like(table: Table, pattern: str) -> list[str]:
    is_exact = pattern in table.names or pattern.isdecimal()
    alike = [] if is_exact else [name for name in table.names if is_among(name, [pattern])]
    return alike or [find_column(table, pattern, "--ignore")]


def _integers(values: Column) -> NDArray[np.int64]:
    if isinstance(values, range):
        return np.arange(values.start, values.stop)
    return np.fromiter(values, np.int64)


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
        self.table, self._options, self._closed = table, options, closed
        self._target, self.kept = target, keep
        ignored = (name for each in options.ignore for name in _columns_like(table, each))
        self.kinds = kinds | {name: Kind.IGNORED for name in ignored if kinds.get(name) is not Kind.KEY}
        self._patterns = [each for each in options.ignore if each not in table.names and not each.isdecimal()]
        self._decimal = options.decimal or "."
        self._marks = {"", "?", *options.missing}
        self._is_decimal_known = options.decimal is not None
        self._units = dict[str, str]()
        self.labels: dict[Any, int] = {}  # their codes, in order of first appearance
        self.notice = functools.cache(notice)
        self._spellings = dict[str, dict[str, Any]]()
        self.key = next((name for name, kind in kinds.items() if kind is Kind.KEY), None)
        self._time_names = [find_column(table, name, "--time") for name in options.time]
        if {target, self.key} & {*self._time_names}:
            raise ValueError("--time must be another column than --target and --key")
        self.is_clock_given = bool(options.time)
        self.clock: Clock | None = None

    @classmethod
    def chosen(
        cls, table: Table, options: Namespace, target: str | None, key: str | None = None
    ) -> "Columns":
        """As --categorical and --keep say."""
        coded = [*table.codes, *(find_column(table, name, "--categorical") for name in options.categorical)]
        kinds = dict.fromkeys(coded, Kind.CODES) | ({} if target is None else {target: Kind.IGNORED})
        kept = {find_column(table, name, "--keep") for name in options.keep}
        return cls(table, options, kinds | ({key: Kind.KEY} if key else {}), target, kept)

    @property
    def codes(self) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind is Kind.CODES]

    @property
    def features(self) -> list[str]:
        return [name for name in self.table.names if self.kinds.get(name) not in (Kind.KEY, Kind.IGNORED)]

    def batches(self, *, timed: bool = False, stamped: bool = False) -> Iterator[Batch]:
        """In the file's order. With the first, it is known what the columns hold and which is the clock."""
        style = {"unit": " rows", "unit_scale": True, "disable": None, "leave": False, "delay": 0.5}
        done = 0
        with require("tqdm", "cli").tqdm(**style) as bar:
            for numbers, chunk in self.table.chunks():
                self._numbers, codes = numbers, [NOBODY] * len(numbers)
                self._find_decimal(chunk)
                self._settle_new(chunk, find_clock=timed and not done)
                read = {name: self._column(name, column) for name, column in chunk.items()}
                if self._target is not None:
                    codes = self._each(self._target, chunk[self._target], self._label, NOBODY)
                timing = {ROW: np.arange(done, done := done + len(numbers)) + 1}
                if self.clock:
                    timing |= self._times(self.clock, chunk, stamped)
                columns = {name: column for name, column in read.items() if column is not None}
                yield Batch(_integers(numbers), _integers(codes), columns, timing)
                bar.update(len(numbers))

    def _find_decimal(self, chunk: dict[str, Column]) -> None:
        """At the first numbers that show it. Between semicolons, a comma is no thousands mark."""
        if not self._is_decimal_known:
            numbers = [c for name, c in chunk.items() if self.kinds.get(name, Kind.NUMBER) is Kind.NUMBER]
            if mark := cells.decimal_mark(numbers, is_sure=self.table.delimiter == ";"):
                self._decimal, self._is_decimal_known = mark, True

    def _settle_new(self, chunk: dict[str, Column], *, find_clock: bool) -> None:
        new = [name for name in chunk if name not in self.kinds and (find_clock or not self._closed)]
        keys = self._column(self.key, chunk[self.key]) if self.key and new else None
        roles = {n: role_of(n, chunk[n], self._decimal, keys) for n in new if n not in self.kept}
        if find_clock and self.is_clock_given:
            self.clock = Clock(self._time_names, chunk, self._decimal, self._options.time_format)
        elif find_clock and (
            clock := guess_clock(roles, chunk, self._decimal, keys, self._options.time_format)
        ):
            self.clock, cure = clock, flag("ignore" if self._closed else "keep", clock.names[0])
            notice(f"took {clock} for the time, and left it out of the features; --time or {cure} overrules")
        for name in () if self._closed else new:
            is_clock = self.clock and name in self.clock.names and name not in self.kept
            if is_clock or is_among(name, self._patterns):
                self.kinds[name] = Kind.IGNORED
            else:
                self._settle(name, chunk[name], roles.get(name))
        if new and not self.features:
            raise ValueError("no column is left to learn from; check --ignore, --keep and --delimiter")

    def _times(self, clock: Clock, chunk: dict[str, Column], stamped: bool) -> dict[str, Any]:
        (times, stamps), name = clock.read(chunk), clock.names[0]
        if (unread := np.isnan(times)).any():
            self._each(
                name, [c if bad else None for c, bad in zip(stamps, unread, strict=True)], self._no_time
            )
        return clock.filled({TIME: times} | ({STAMP: np.fromiter(stamps, object)} if stamped else {}))

    def _column(self, name: str, column: Column) -> Any:
        kind = self.kinds.get(name)
        if kind is Kind.NUMBER:
            return self._numbers_in(name, column)
        if kind in (Kind.TEXT, Kind.CODES):
            values = self._each(name, column, self._category)
            if len(set(values)) > MOST_CATEGORIES:
                self.notice(f"{name!r} has too many categories; if they are ids, pass {flag('ignore', name)}")
            return np.fromiter(values, object)
        if kind is Kind.KEY:  # as it is written, so that the devices "1.1" and "1.10" stay apart
            keys = self._each(name, column, lambda _, cell: str(cell))
            if None in keys:
                raise ValueError(
                    f"{self.table.unit} {self._numbers[keys.index(None)]} has no {name!r} for --key"
                )
            return np.fromiter(keys, object)
        return None

    def _settle(self, name: str, column: Column, role: Role | None) -> None:
        """Decide what a column holds, unless it has shown nothing yet."""
        given = (c for c in map(cells.trimmed, column) if not (cells.is_outage(c) or str(c) in self._marks))
        if not (head := list(itertools.islice(given, 50))):
            return
        numeric = any(map(cells.looks_numeric, head)) or {str(c).lower() for c in head} <= {*cells.TRUTH}
        self.kinds[name] = Kind.NUMBER if numeric and not cells.is_moment(head[0]) else Kind.TEXT
        if name in self.kept:
            return
        role = role if role is Role.DATES or name not in self.table.indices else Role.COUNTER
        if role is Role.RAMP:
            notice(
                f"{name!r} shows {role.value}, and is a feature; if it is the time, pass {flag('time', name)}"
            )
        elif role is not None:
            self.kinds[name] = Kind.IGNORED
            notice(f"left out the column {name!r}, which holds {role.value}; {flag('keep', name)} keeps it")
        elif not numeric:
            notice(f"the column {name!r} holds text, so its values are categories")
        elif self._options.decimal is None and cells.has_thousands_marks(head):
            raise ValueError(f"the dots in {name!r} may be thousands marks; remove them or pass --decimal .")

    def _each(self, name: str, column: Column, convert: Callable[..., Any], gap: Any = None) -> list[Any]:
        """Each distinct cell is converted once, and a missing one gives `gap`."""
        try:
            known = dict.fromkeys(column)
        except TypeError:
            raise ValueError(f"{name!r} holds lists; split them up, or pass {flag('ignore', name)}") from None
        for cell in known:
            plain = cells.trimmed(cell)
            missing = plain is None or plain != plain or str(plain) in self._marks
            try:
                known[cell] = gap if missing else convert(name, plain)
            except ValueError as error:
                place = f"{self.table.unit} {self._numbers[column.index(cell)]}, column {name!r}"
                raise ValueError(f"{place}: {error}") from None
        return [*map(known.get, column)]

    def _numbers_in(self, name: str, column: Column) -> Any:
        if not self._options.missing and (numbers := cells.plain_numbers(column, self._decimal)) is not None:
            self._units.setdefault(name, "")
            return numbers
        if name not in self._units and (given := [*filter(cells.looks_numeric, map(cells.trimmed, column))]):
            self._units[name] = units.unit_of(given)
        return np.array(self._each(name, column, self._number), float)

    def _number(self, name: str, cell: Any) -> float:
        (number, unit), usual = units.parted(cell), self._units.get(name, "")
        if (factor := units.factor(unit, usual)) is None:
            raise ValueError(
                f"{cell!r:.60} is not in {usual or 'plain numbers'}, as the rest is; use one unit"
            )
        if factor != 1:
            self.notice(f"the values of {name!r} in {unit} are turned into {usual or 'plain numbers'}")
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            value = cells.to_number(number, self._decimal)
            return value if factor == 1 else float(f"{value * factor:.12g}")
        cure = (
            f"pass {flag('missing', str(cell)[:60])}, {flag('categorical', name)} or {flag('ignore', name)}"
        )
        if cells.looks_numeric(cell):
            cure = "write numbers without thousands marks"
            other = "," if self._decimal == "." else "."
            if other in str(cell):
                cure += f", or if {other!r} is the decimal mark pass --decimal {other}"
        raise ValueError(f"{cell!r:.60} is not a number; {cure}")

    def _category(self, name: str, cell: Any) -> Any:
        if self.kinds[name] is Kind.TEXT and cells.looks_numeric(cell):
            raise ValueError(f"{cell!r} is a number in text; pass {flag('categorical', name)} or --missing")
        return None if str(cell).lower() == "nan" else self._distinct(name, cell, "categories")

    def _distinct(self, name: str, cell: Any, what: str) -> Any:
        value = cells.to_category(cell, self._decimal)
        seen = self._spellings.setdefault(name, {})
        if len(seen) < MOST_CATEGORIES and (twin := seen.setdefault(cells.spelling(value), value)) != value:
            self.notice(f"in {name!r}, {twin!r:.60} and {value!r:.60} look alike, yet are separate {what}")
        return value

    def _no_time(self, name: str, cell: Any) -> None:
        """In a guessed column only a word is refused, since that is how a row of totals shows itself."""
        if cells.is_blank(cell) or cell == "NaT":
            return
        if self.is_clock_given:
            raise ValueError(f"{cell!r:.60} is not a time; mend it, or check --time and --decimal")
        if str(cell).isalpha():
            raise ValueError(f"{cell!r:.60} is not a time; remove that row, or pass {flag('ignore', name)}")
        self.notice(f"some cells of {self.clock} are no times, so their rows count as at the time before")

    def _label(self, name: str, cell: Any) -> int:
        blank = cells.is_blank(cell) and name not in self.kept
        if blank and (cell.lower() != "none" or cells.looks_numeric(next(iter(self.labels), None))):
            self.notice(f"{cell!r} counts as no label; if it is a class, pass {flag('keep', name)}")
            return NOBODY
        return self.labels.setdefault(self._distinct(name, cell, "classes"), len(self.labels))
