"""Which column is a file's clock, and what it reads."""

import contextlib
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._ingest.batch import TIME, steps_of
from online_lvq._ingest.tables import cells
from online_lvq._ingest.tables.table import Column
from online_lvq._ingest.times.roles import Role, names_only_time, words_in_name
from online_lvq._ingest.times.stamps import Stamps, is_stamp
from online_lvq._inputs.times import NUMBER
from online_lvq._signals.clock import DAY, date_unit

_UNITS = {  # so many make a second
    1e9: words_in_name("ns|nanos(econds?)?"),
    1e6: words_in_name("us|µs|usecs?|micros(econds?)?"),
    1e3: words_in_name("ms|msecs?|millis(econds?)?"),
    1.0: words_in_name("s|secs?|seconds|x_value"),
    1 / 60: words_in_name("mins?|minutes"),
    1 / 3600: words_in_name("h|hrs?|hours"),
}
SPREADSHEET = "spreadsheet"  # as a --time-format, which may also be a unit
_SPREADSHEET_DAYS = 25_569, 36_526, 73_051  # to 1970, 2000 and 2100
FORMAT_CURE = "say which, as in --time-format '%d/%m/%Y %H:%M'"
_DATE = words_in_name("date(time)?|datum")


def unit_in(name: str) -> float | None:
    return next((n for n, word in _UNITS.items() if word.search(name)), None)


def guess_clock(
    roles: dict[str, Any], chunk: dict[str, Column], decimal: str, keys: Any, formats: Sequence[str]
) -> "Clock | None":
    """Dates come before numbers, unless they are coarser. A date and a time of day go together."""
    choices = [[name] for role in (Role.DATES, Role.CLOCK) for name in roles if roles[name] is role][:8]
    samples = {name: _text(chunk[name][:50]) for (name,) in choices if roles[name] is Role.DATES}
    days = [name for name, text in samples.items() if not any(":" in cell for cell in text)]
    hours = [name for name, text in samples.items() if any(re.match(r"\d\d?:", cell) for cell in text)]
    if days and hours:
        choices.insert(0, [days[0], hours[0]])
    best, finest = None, 0
    for names in choices:
        times = Clock(names, chunk, decimal, formats).read(chunk)[0]
        steps = steps_of(times, keys)
        in_order = 3 * min(np.sum(steps > 0), np.sum(steps < 0)) < np.count_nonzero(steps)
        is_plausible = 2 * np.isnan(times).sum() < len(times) and (in_order or names_only_time(names[-1]))
        if is_plausible and (fineness := int(np.count_nonzero(steps) * (1 + in_order))) > finest:
            best, finest = names, fineness
    return Clock(best, chunk, decimal, formats) if best else None


class Clock:
    """One column, or a date and a time of day side by side. It is judged from the file's first `chunk`."""

    def __init__(
        self, names: list[str], chunk: dict[str, Column], decimal: str, formats: Sequence[str]
    ) -> None:
        """It uses those of the `formats` that fit."""
        self.names = names
        self._decimal = decimal
        self._latest = dict[str, Any]()
        head = [cell for cell in self._joined(chunk) if not cells.is_blank(cell.strip())][:200]
        fitting = [each for each in formats if "%" in each and head and _fits(each, head)]
        has_stamps = fitting or 2 * sum(map(is_stamp, head)) > len(head) or len(names) > 1
        self.stamps = Stamps(fitting) if has_stamps else None
        numbers = cells.any_numbers(head, decimal) if head and not self.stamps else np.zeros(1)
        latest = np.nan_to_num(numbers).max()
        self._date_unit = date_unit(NUMBER, latest)
        # So many of its units make a second. None if nothing says.
        self.unit = 1.0 if self.stamps else self._date_unit
        words = [*(each for each in formats if "%" not in each), names[0]]
        self.unit = self.unit or next(filter(None, map(unit_in, words)), None)
        self._counts_days = self.unit is None and _are_days(names[0], numbers, SPREADSHEET in formats)
        if self._counts_days or (
            self.unit is None and latest < _SPREADSHEET_DAYS[1] and np.nansum(numbers % 1)
        ):
            self.unit = 1.0
        self._digits = 0 if _usual_step(numbers) * DAY > 0.5 else 3  # to which a spreadsheet's are rounded

    def __str__(self) -> str:
        return " and ".join(map(repr, self.names))

    @property
    def has_dates(self) -> bool:
        return self.stamps.have_dates if self.stamps else self._counts_days or self._date_unit is not None

    @property
    def is_local(self) -> bool:
        """Whether its dates name no zone."""
        return self.has_dates and (not self.stamps.have_zones if self.stamps else self._counts_days)

    @property
    def correction(self) -> float:
        return self.stamps.correction if self.stamps else 0.0

    @property
    def doubt(self) -> str | None:
        if self.stamps is None or not self.stamps.is_in_doubt:
            return None
        return f"the dates in {self} may have the day, the month or the year first; {FORMAT_CURE}"

    def read(self, chunk: dict[str, Column]) -> tuple[NDArray[np.float64], Column]:
        """The times, with NaN where there is none, and the stamps that they were read from."""
        if self.stamps is not None:
            return self.stamps.seconds(stamps := self._joined(chunk)), stamps
        times = cells.any_numbers(chunk[self.names[0]], self._decimal)
        if self._counts_days:
            times = ((times - _SPREADSHEET_DAYS[0]) * DAY).round(self._digits)
        return np.where(np.isfinite(times), times, np.nan), chunk[self.names[0]]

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
        if self.stamps:
            return self.stamps.shown(stamp)
        if self._counts_days and abs(seconds := self.read({self.names[0]: [stamp]})[0][0]) < 1e11:
            return (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat()
        whole = cells.to_category(plain := cells.trimmed(stamp), self._decimal)
        return whole if isinstance(whole, int) else cells.to_number(plain, self._decimal)

    def _joined(self, chunk: dict[str, Column]) -> Sequence[str]:
        first, *others = (_text(chunk[name]) for name in self.names)
        return [*map(" ".join, zip(first, *others, strict=True))] if others else first


def _fits(format: str, stamps: Sequence[str]) -> bool:
    return bool(2 * np.isnan(Stamps([format]).seconds(stamps)).sum() < len(stamps))


def _usual_step(numbers: NDArray[np.float64]) -> float:
    steps = abs(np.diff(numbers))
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 1.0


def _are_days(name: str, numbers: NDArray[np.float64], is_stated: bool) -> bool:
    """As a spreadsheet counts them. Seconds since midnight are as large, but do not step by 1/1440."""
    if not _SPREADSHEET_DAYS[1] <= np.nan_to_num(numbers).max() < _SPREADSHEET_DAYS[2]:
        return is_stated
    step = _usual_step(numbers) * DAY
    is_round = any(abs(step - each) < 0.02 * each for each in range(1, 3601) if 3600 % each == 0)
    return is_stated or bool(_DATE.search(name)) or is_round


def _text(column: Column) -> Sequence[str]:
    with contextlib.suppress(TypeError):
        if "'" not in "".join(column) and column[0] == column[0].strip():
            return column
    return ["" if cell is None else str(cells.to_category(cells.trimmed(cell), ".")) for cell in column]
