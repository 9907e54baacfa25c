"""Which column is a file's clock, and what it reads."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._ingest.batch import TIME, steps_of
from online_lvq._ingest.tables import cells
from online_lvq._ingest.tables.table import Column
from online_lvq._ingest.times.roles import Role, names_only_time, words_in_name
from online_lvq._ingest.times.stamps import Stamps, form_of
from online_lvq._inputs.times import NUMBER
from online_lvq._signals.clock import date_unit

_UNITS = {  # so many make a second
    1e9: words_in_name("ns|nanos(econds?)?"),
    1e6: words_in_name("us|µs|usecs?|micros(econds?)?"),
    1e3: words_in_name("ms|msecs?|millis(econds?)?"),
    1.0: words_in_name("s|secs?|seconds|x_value"),
    1 / 60: words_in_name("mins?|minutes"),
    1 / 3600: words_in_name("h|hrs?|hours"),
}
_SPREADSHEET_DAYS = 36_526  # in the year 2000. Such a number may count days.


def guess_clock(roles: dict[str, Any], chunk: dict[str, Column], decimal: str, keys: Any) -> "Clock | None":
    """Dates come before numbers, unless they are coarser. A date and a time of day go together."""
    choices = [[name] for role in (Role.DATES, Role.CLOCK) for name in roles if roles[name] is role][:8]
    samples = {name: _text(chunk[name][:50]) for (name,) in choices if roles[name] is Role.DATES}
    days = [name for name, text in samples.items() if not any(":" in cell for cell in text)]
    hours = [name for name, text in samples.items() if any(re.match(r"\d\d?:", cell) for cell in text)]
    best, finest = None, 0
    for names in [[*days[:1], *hours[:1]]] * bool(days and hours) + choices:
        times = Clock(names, chunk, decimal).read(chunk)[0]
        steps = steps_of(times, keys)
        in_order = 3 * min(np.sum(steps > 0), np.sum(steps < 0)) < np.count_nonzero(steps)
        is_plausible = 2 * np.isnan(times).sum() < len(times) and (in_order or names_only_time(names[-1]))
        if is_plausible and (fineness := int(np.count_nonzero(steps) * (1 + in_order))) > finest:
            best, finest = names, fineness
    return Clock(best, chunk, decimal) if best else None


class Clock:
    """One column, or a date and a time of day side by side. It is judged from the file's first `chunk`."""

    def __init__(self, names: list[str], chunk: dict[str, Column], decimal: str) -> None:
        self.names, self._decimal, self._latest = names, decimal, dict[str, Any]()
        head = [cell for cell in _text(chunk[names[0]]) if not cells.is_blank(cell)][:50]
        n_stamps = sum(form_of(cell) is not None for cell in head)
        self._stamps = Stamps() if 2 * n_stamps > len(head) or len(names) > 1 else None
        numbers = cells.any_numbers(head, decimal) if head and not self._stamps else np.zeros(1)
        latest = np.nan_to_num(numbers).max()
        self._date_unit = date_unit(NUMBER, latest)
        self.fits_floats = not self._stamps and latest < 2**53
        # So many of its units make a second. None if nothing says.
        self.unit = 1.0 if self._stamps else self._date_unit
        self.unit = self.unit or next((n for n, word in _UNITS.items() if word.search(names[0])), None)
        self.unit = self.unit or (1.0 if latest < _SPREADSHEET_DAYS and np.nansum(numbers % 1) else None)

    def __str__(self) -> str:
        return " and ".join(map(repr, self.names))

    @property
    def has_dates(self) -> bool:
        return self._stamps.have_dates if self._stamps else self._date_unit is not None

    def read(self, chunk: dict[str, Column]) -> tuple[NDArray[np.float64], Column]:
        """The times, with NaN where there is none, and the stamps that they were read from."""
        if self._stamps is None:
            times = cells.any_numbers(chunk[self.names[0]], self._decimal)
            return np.where(np.isfinite(times), times, np.nan), chunk[self.names[0]]
        first, *others = (_text(chunk[name]) for name in self.names)
        stamps = [*map(" ".join, zip(first, *others, strict=True))] if others else first
        return self._stamps.seconds(stamps), stamps

    def filled(self, timing: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """A row without a time gets that of the row before."""
        if (unread := np.isnan(timing[TIME])).any():
            if not self._latest and unread.all():
                raise ValueError(f"the first rows have no time in {self}; check --time")
            before = self._latest or {what: each[unread.argmin()] for what, each in timing.items()}
            sources = np.maximum.accumulate(np.where(unread, 0, np.arange(len(unread)) + 1))
            timing = {what: np.insert(each, 0, before[what])[sources] for what, each in timing.items()}
        self._latest = {what: each[-1] for what, each in timing.items()}
        return timing

    def shown(self, stamp: Any) -> Any:
        """For the output. A number stays one."""
        if self._stamps:
            return self._stamps.shown(stamp)
        whole = cells.to_category(plain := cells.trimmed(stamp), self._decimal)
        return whole if isinstance(whole, int) else cells.to_number(plain, self._decimal)


def _text(column: Column) -> Sequence[str]:
    with contextlib.suppress(TypeError):
        if "'" not in "".join(column) and column[0] == column[0].strip():
            return column
    return ["" if cell is None else str(cells.to_category(cells.trimmed(cell), ".")) for cell in column]
