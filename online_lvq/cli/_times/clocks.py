"""Which columns only keep time or count, which of them is the file's clock, and what it reads."""

import contextlib
import enum
import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._signals.clock import date_unit
from online_lvq._signals.times import NUMBER
from online_lvq.cli._batch import TIME, steps_of
from online_lvq.cli._tables import cells
from online_lvq.cli._tables.table import Column
from online_lvq.cli._times.stamps import Stamps


class Role(enum.Enum):
    DATES = "dates or times"
    CLOCK = "a clock"
    COUNTER = "a count or an index"
    RAMP = "a steady rise or fall"  # which may well be measured


def _named(words: str) -> re.Pattern[str]:
    """Any of the words in a name, however its words are joined."""
    return re.compile(rf"((?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{words})(?![a-z])")


_UNITS = {  # so many make a second
    1e9: _named("ns|nanos(econds?)?"),
    1e6: _named("us|µs|usecs?|micros(econds?)?"),
    1e3: _named("ms|msecs?|millis(econds?)?"),
    1.0: _named("s|secs?|seconds|x_value"),
    1 / 60: _named("mins?|minutes"),
    1 / 3600: _named("h|hrs?|hours"),
}
_TIME = _named(  # a capital T is a temperature
    r"date|(date|up|run|unix)?time(stamp)?s?|stamp|ts|^(?-i:t)(_[mun]?s)?(?!\w)|epoch|unix|utc|clock|elapsed|ticks?|x_value"
    r"|(milli|micro|nano)?seconds|millis|micros|nanos|[mun]?secs?|^[mun]s$|minutes|hours|\w*zeit|datum"
)
_COUNT = _named("index|idx?|row|seq(uence)?|unnamed|sample|record|frame|scan|step|counter|no|nr|^n$")
_MEASURED = re.compile(
    r"temp|celsius|kelvin|fahrenheit|°|\bdeg|volt|(?<![a-z])amp|current|press|level|speed|rpm|flow|load|force|torque|humid"
    r"|power|angle|position|depth|weight|strain|wear|(?-i:^T\d*$)",
    re.I,
)
_SPREADSHEET_DAYS = 36_526  # in the year 2000. Such a number may count days.


def role_of(name: str, column: Column, decimal: str, keys: Any) -> Role | None:
    """None for an ordinary column. It is judged on each device's own rows."""
    given = (cell for cell in map(cells.trimmed, column) if not cells.is_blank(cell))
    if not (head := list(itertools.islice(given, 50))):
        return None
    if not cells.looks_numeric(head[0]):
        return Role.DATES if 2 * sum(map(cells.is_moment, head)) > len(head) else None
    values = _numbers(column, decimal)
    if len(steps := steps_of(values, keys)) < 4:
        return None
    finite, strays = values[np.isfinite(values)], min(np.sum(steps > 0), np.sum(steps < 0))
    is_steady = len(steps) >= 19 and not strays and steps.any()
    is_orderly, is_named = 10 * strays < np.count_nonzero(steps), bool(_TIME.search(name))
    if all(cells.COMPACT_DATE.fullmatch(str(cell)) for cell in head) and (is_named or is_orderly):
        return Role.DATES
    unit = date_unit(NUMBER, finite.min())
    if (is_named and (is_orderly or unit)) or (is_steady and unit):
        return Role.CLOCK
    if is_orderly and _COUNT.search(name) and not _MEASURED.search(name):
        return Role.COUNTER
    if not (is_steady and steps.all()):
        return None
    usual = np.median(sizes := abs(steps))
    is_even, from_zero = np.ptp(sizes) <= usual / 1000, 0 <= finite.min() <= 2 * usual
    if _MEASURED.search(name):
        return Role.RAMP if is_even else None
    if is_even and ((usual == 1 and from_zero) or (re.fullmatch(r"column\d+", name) and not from_zero)):
        return Role.COUNTER
    return Role.CLOCK if from_zero and np.median(abs(sizes - usual)) < usual / 5 else Role.RAMP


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
        is_named = _TIME.fullmatch(re.sub(r"[(\[].*|[\W_]", "", names[-1]))  # unlike "date of birth"
        is_plausible = 2 * np.isnan(times).sum() < len(times) and (in_order or is_named)
        if is_plausible and (fineness := int(np.count_nonzero(steps) * (1 + in_order))) > finest:
            best, finest = names, fineness
    return best and Clock(best, chunk, decimal)  # type: ignore[return-value]


class Clock:
    """One column, or a date and a time of day side by side. It is judged from the file's first `chunk`."""

    def __init__(self, names: list[str], chunk: dict[str, Column], decimal: str) -> None:
        self.names, self._decimal, self._latest = names, decimal, dict[str, Any]()
        head = [cell for cell in _text(chunk[names[0]]) if not cells.is_blank(cell)][:50]
        is_text = 2 * sum(cells.is_moment(c) or bool(cells.COMPACT_DATE.fullmatch(c)) for c in head) > len(
            head
        )
        self._stamps = Stamps() if is_text or len(names) > 1 else None
        numbers = _numbers(head, decimal) if head and not self._stamps else np.zeros(1)
        first = np.nan_to_num(numbers).max()
        self._date_unit = date_unit(NUMBER, first)
        self.fits_floats = not self._stamps and first < 2**53
        # So many of its units make a second. None if nothing says.
        self.unit = 1.0 if self._stamps else self._date_unit
        self.unit = self.unit or next((n for n, word in _UNITS.items() if word.search(names[0])), None)
        self.unit = self.unit or (1.0 if first < _SPREADSHEET_DAYS and np.nansum(numbers % 1) else None)

    def __str__(self) -> str:
        return " and ".join(map(repr, self.names))

    @property
    def has_dates(self) -> bool:
        return self._stamps.have_dates if self._stamps else self._date_unit is not None

    def read(self, chunk: dict[str, Column]) -> tuple[NDArray[np.float64], Column]:
        """The times, with NaN where there is none, and the stamps that they were read from."""
        if self._stamps is None:
            times = _numbers(chunk[self.names[0]], self._decimal)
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


def _numbers(column: Column, decimal: str) -> NDArray[np.float64]:
    """NaN for whatever is none."""
    if (numbers := cells.plain_numbers(column, decimal)) is None:
        numbers = np.full(len(column), np.nan)
        for i, cell in enumerate(column):
            with contextlib.suppress(ValueError, TypeError, OverflowError):
                numbers[i] = cells.to_number(cells.trimmed(cell), decimal)
    return np.asarray(numbers, float)
