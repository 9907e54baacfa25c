"""A maintenance log: which machine had what, from when to when."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq._ingest.notices import notice
from online_lvq._ingest.tables import cells
from online_lvq._ingest.tables.formats import open_table
from online_lvq._ingest.tables.table import Table, find_column, names_a_key
from online_lvq._ingest.times.clocks import FORMAT_CURE, Clock
from online_lvq._signals.clock import DAY

COLUMNS = ("key", "start", "end", "label")
MOST_ROWS = 10_000
Span = tuple[float, float]


class Entry(NamedTuple):
    place: str  # in the log, such as "line 7"
    key: str | None  # None in a log of one machine
    start: float  # in seconds if it is a date, and otherwise as it is written
    end: float
    label: Any


class Logbook:
    """Every cell is checked at once. What its dates mean may depend on the readings'."""

    def __init__(self, options: Namespace) -> None:
        self.name = options.labels.name
        layout = {"file": options.labels, "delimiter": None, "header": None, "skip": 0, "tag": None}
        own = Namespace(**vars(options) | layout | {"key": None, "time": [], "ignore": [], "categorical": []})
        try:
            with open_table(own, options.label_columns or COLUMNS) as table:
                self._read(table, options)
        except ValueError as error:
            raise ValueError(f"in {self.name}, {error}") from error

    def entries(self, readings: Span | None) -> list[Entry]:
        """`readings` has the first and the last date of the readings, in seconds. It is None for counts."""
        if (readings is not None) != self.clock.has_dates:
            kinds = ("dates", "plain numbers")[:: 1 if self.clock.has_dates else -1]
            raise ValueError("{} has {} for times, but the readings have {}".format(self.name, *kinds))
        starts, ends = self._times(readings)
        if readings is not None and (ends % DAY == 0).all() and not any(":" in str(e) for e in self._ends):
            ends = ends + (DAY - 0.001)  # a day counts whole
        for i in np.flatnonzero(~(starts <= ends))[:1]:
            start, end = self._starts[i], self._ends[i]
            problem = (
                "ends before it starts" if starts[i] > ends[i] else "needs a start and an end that are times"
            )
            raise ValueError(f"in {self.name}, {self._places[i]} {problem}: {start!r:.60} to {end!r:.60}")
        return [*map(Entry, self._places, self._keys, starts.tolist(), ends.tolist(), self._labels)]

    def _read(self, table: Table, options: Namespace) -> None:
        names, self._places = _names(table, options), list[str]()
        columns: dict[str, list[Any]] = {name: [] for name in COLUMNS}
        for numbers, chunk in table.chunks():
            self._places += [f"{table.unit} {number}" for number in numbers]
            if len(self._places) > MOST_ROWS:
                raise ValueError(f"there are over {MOST_ROWS:,} rows; is it the log?")
            for role, name in names.items():
                columns[role] += map(cells.trimmed, chunk[name])
        for role in names:
            for place, cell in zip(self._places, columns[role], strict=True):
                if cell is None or cell == "":
                    raise ValueError(f"{place} has no {role}; fill it in, or remove that row")
        self.has_keys = "key" in names
        self._keys: list[Any] = [*map(str, columns["key"])] or [None] * len(self._places)
        self._starts, self._ends = columns["start"], columns["end"]
        self._labels = _alike_as_one([cells.to_category(cell, ".") for cell in columns["label"]])
        self._chunk: dict[str, Any] = {"date": self._starts + self._ends}
        decimal = cells.decimal_mark([self._chunk["date"]], is_sure=True) or "."
        self.clock = Clock(["date"], self._chunk, decimal, options.time_format)
        self._first_guess = self.clock.read(self._chunk)

    def _times(self, readings: Span | None) -> NDArray[np.float64]:
        """Of the orders of day, month and year, those are left in which no row is impossible."""
        times, stamps = self._first_guess
        if self.clock.stamps is None or readings is None:
            return (times / ((readings and self.clock.unit) or 1)).reshape(2, -1)
        choices = [each.reshape(2, -1) for each in self.clock.stamps.in_each_order(stamps).values()]
        flaws = [
            (np.isnan(each).sum(), (each[1] < each[0]).sum(), _misses(each, readings)) for each in choices
        ]
        best, *others = (each for each, own in zip(choices, flaws, strict=True) if own == min(flaws))
        for other in others:
            for i in np.flatnonzero(abs(other - best).max(axis=0) > 0)[:1]:
                problem = f"{self._starts[i]!r} to {self._ends[i]!r} may have the day or the month first"
                raise ValueError(f"in {self.name}, {self._places[i]}: {problem}; {FORMAT_CURE}")
        return best


def _misses(times: NDArray[np.float64], readings: Span) -> bool:
    """Whether no row comes near the readings."""
    return not ((times[1] > readings[0] - DAY) & (times[0] < readings[1] + DAY)).any()


def _names(table: Table, options: Namespace) -> dict[str, str]:
    """The column for each role."""
    wanted = dict(zip(COLUMNS, options.label_columns or COLUMNS, strict=True))
    by_spelling = {cells.spelling(name): name for name in table.names}
    if not options.label_columns and "key" not in by_spelling:
        like_keys = [by_spelling.get(cells.spelling(options.key)), *filter(names_a_key, table.names)]
        wanted["key"] = next(filter(None, like_keys), "")
    try:
        return {
            role: find_column(table, name, f"the column for the {role}")
            for role, name in wanted.items()
            if name
        }
    except ValueError as error:
        cure = "name its columns with --label-columns KEY,START,END,LABEL"
        raise ValueError(f"{str(error).rpartition(';')[0]}; {cure}") from None


def _alike_as_one(labels: Sequence[Any]) -> list[Any]:
    """People type a log, so "Leak" is "leak"."""
    first: dict[str, Any] = {}
    for label in dict.fromkeys(labels):
        if (twin := first.setdefault(cells.spelling(label), label)) != label:
            notice(f"took the label {label!r:.60} for {twin!r:.60}")
    return [first[cells.spelling(label)] for label in labels]
