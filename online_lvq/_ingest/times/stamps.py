"""Dates and times of day in any spelling, as seconds.

DuckDB reads each stamp's time of day. What is left, the *frame*, seldom changes, and dateutil reads that.
"""

import functools
import math
import re
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq._extras import require
from online_lvq._ingest.tables.cells import COMPACT_DATE, is_moment
from online_lvq._signals.clock import DAY

Seconds = NDArray[np.float64]
ORDERS = ("dmy", "mdy", "ymd")  # of a date's three numbers, unless it starts with four digits
MIDNIGHT = 0.75 * DAY  # a time of day that jumps by more than this has passed midnight
FEWEST_TELLING = 32  # rows. Fewer may as well be a month apart as a day.
NO_YEAR = datetime(1904, 1, 1)  # a leap year
_THREE_NUMBERS = re.compile(r"(?<![\d./-])(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)(?!\d)")
_ROWS = "SELECT unnest(string_split((SELECT $1), chr(10))) stamp"  # a bare constant is slow to split
_PARTED = rf"""
WITH colons AS (
    SELECT regexp_replace(
        stamp, '^(\d{{8}}[T_ -]?|[\d./-]{{8,10}}[T_ -])(\d\d)[.-]?(\d\d)[.-]?(\d\d)?', '\1 \2:\3:\4'
    ) stamp FROM ({_ROWS})
), found AS (
    SELECT stamp, regexp_extract(stamp, '\d{{1,4}}:[0-5]\d(?::(?:[0-5]\d)?)?(?:[.,:]\d+)?') clock FROM colons
), parts AS (
    SELECT stamp, clock, string_split(replace(clock, ',', '.'), ':') part FROM found
)
SELECT if(clock = '', stamp, replace(stamp, clock, '@')) AS frame,
    CASE WHEN clock = '' THEN 0
    WHEN contains(part[2], '.') THEN 60 * part[1]::DOUBLE + part[2]::DOUBLE
    ELSE 3600 * part[1]::DOUBLE + 60 * part[2]::DOUBLE
        + coalesce(try_cast(concat_ws('.', part[3], part[4]) AS DOUBLE), 0) END AS seconds
FROM parts
"""


class _Frame(NamedTuple):
    midnight: float = math.nan  # or noon, after "pm"
    hours: float = 24.0  # after which its clock starts again
    has_date: bool = False
    has_year: bool = False
    ahead: timedelta | None = None  # of UTC


def is_stamp(cell: str) -> bool:
    return is_moment(" ".join(cell.split())) or bool(COMPACT_DATE.fullmatch(cell))


class Stamps:
    """Reads one column, a part at a time. A time without a zone counts as if it were in UTC."""

    def __init__(self, formats: Sequence[str] = ()) -> None:
        """With `formats`, as `strptime` takes them, nothing is guessed."""
        self._formats = list(formats)
        self._database = _empty_database().cursor()
        self.have_dates = any("%y" in each.lower() for each in formats)
        self.have_zones = any("%z" in each for each in formats)
        self._has_days = self.have_dates or any("%d" in each for each in formats)
        self._misfits = dict.fromkeys(ORDERS, 0)
        self._movements = dict.fromkeys(ORDERS, 0.0)
        self._latest: dict[str, float] = {}  # in each order
        self._n, self._shift, self._order, self._do_orders_differ = 0, 0.0, ORDERS[0], False

    @property
    def is_in_doubt(self) -> bool:
        """Whether another order of day, month and year fits the dates so far about as well."""
        best, *others = sorted(self._movements[order] for order in self._possible())
        is_clear = not others or (self._n >= FEWEST_TELLING and others[0] > 2 * best)
        return self._do_orders_differ and not is_clear

    @property
    def correction(self) -> float:
        """To be added to each time that was given, if the order that was believed at first was wrong."""
        return -self._shift if self.have_dates else 0.0

    def seconds(self, stamps: Sequence[str]) -> Seconds:
        """NaN where there is no time. Of the orders that fit, that with the smallest steps is believed."""
        readings, before = self.in_each_order(stamps), self._latest.copy()
        for order, times in readings.items():
            known = times[~np.isnan(times)]
            if len(known) and not self._has_days and known.max() < DAY:
                start = before.get(order, known[0])
                known = times[~np.isnan(times)] = np.unwrap([start, *known], MIDNIGHT, period=DAY)[1:]
            self._misfits[order] += len(times) - len(known)
            if len(known):
                self._movements[order] += abs(np.diff(known, prepend=before.get(order, known[0]))).sum()
                self._latest[order] = known[-1]
        self._n, order = self._n + len(stamps), min(self._possible(), key=self._movements.__getitem__)
        if order in before and self._order in before:  # so that a change of mind makes no jump
            self._shift += before[self._order] - before[order]
        self._order = order
        return readings[order] + self._shift

    def in_each_order(self, stamps: Sequence[str]) -> dict[str, Seconds]:
        if self._formats:
            query = f"SELECT coalesce(epoch(try_strptime(stamp, $2)), 'nan') t FROM ({_ROWS})"
            times = self._ask(query, stamps, self._formats)["t"]
            return {order: times.copy() for order in ORDERS}
        parts = self._ask(_PARTED, stamps)
        texts = parts["frame"].tolist()
        places = {text: i for i, text in enumerate(dict.fromkeys(texts))}
        rows = np.fromiter(map(places.__getitem__, texts), int, len(texts))
        readings = {}
        for order in ORDERS:
            frames = [_frame(text, order) for text in places]
            midnights, hours = np.array([frame[:2] for frame in frames])[rows].T
            seconds = np.where(hours == 12, parts["seconds"] % (DAY / 2), parts["seconds"])
            readings[order] = np.where(seconds <= 3600 * hours, midnights + seconds.round(6), np.nan)
            self._has_days |= any(frame.has_date for frame in frames)
            self.have_dates |= any(frame.has_year for frame in frames)
            self.have_zones |= any(frame.ahead is not None for frame in frames)
        self._do_orders_differ |= any(len(_meanings(text)) > 1 for text in places)
        return readings

    def shown(self, stamp: str) -> str:
        """As ISO 8601, if it is a whole date and there is no doubt of it."""
        seconds = self.in_each_order([stamp])[self._order][0]
        if not self.have_dates or self.is_in_doubt or not -1e10 < seconds < 1e11:
            return stamp
        moment = datetime(1970, 1, 1) + timedelta(seconds=seconds)
        if self._formats:
            return moment.replace(tzinfo=UTC if self.have_zones else None).isoformat()
        if (ahead := _frame(self._ask(_PARTED, [stamp])["frame"][0], self._order).ahead) is not None:
            moment = (moment + ahead).replace(tzinfo=timezone(ahead))
        return moment.isoformat()

    def _possible(self) -> list[str]:
        return [order for order in ORDERS if self._misfits[order] == min(self._misfits.values())]

    def _ask(self, query: str, stamps: Sequence[str], *others: Any) -> dict[str, Any]:
        text = "\n".join(stamps)
        if text.count("\n") >= len(stamps) or not text.isascii():
            text = "\n".join(re.sub(r"[\s\ud800-\udfff]", " ", stamp) for stamp in stamps)
        try:
            return dict(self._database.execute(query, [text, *others]).fetchnumpy())
        except require("duckdb", "cli").Error as error:
            raise ValueError(f"check --time-format: {str(error).splitlines()[0]}") from error


@functools.cache
def _empty_database() -> Any:
    """One serves every column, since it takes longer to start than to read a short file."""
    return require("duckdb", "cli").connect(config={"threads": 1})


def _meanings(text: str) -> set[float]:
    return {midnight for order in ORDERS if (midnight := _frame(text, order).midnight) == midnight}


@functools.lru_cache(1 << 14)
def _frame(text: str, order: str) -> _Frame:
    """An @ stands where its time of day was."""
    if days := re.fullmatch(r"\s*(?:(\d{1,5}) days? )?@\s*", text):
        return _Frame(DAY * int(days[1] or 0), math.inf)
    text = " ".join(re.sub(r"(?<=\d)[T_-]*\s*@", " @", text).replace("@", "01:00:00").split())
    if not (is_stamp(text) or COMPACT_DATE.match(text)):
        return _Frame()
    if numbers := _THREE_NUMBERS.search(text):
        first, mark, second, third = numbers.groups()
        parts = dict(zip(order, (first, second, third), strict=True))
        # Nobody who writes dots puts the month first.
        if (
            len(parts["y"]) == 1
            or len(parts["d"]) > 2
            or (mark == "." and order == "mdy" and int(second) < 13)
        ):
            return _Frame()
        year = parts["y"] if len(parts["y"]) == 4 else datetime.strptime(parts["y"], "%y").year
        text = text.replace(numbers[0], f"{year}-{parts['m']}-{parts['d']}")
    try:
        with warnings.catch_warnings(action="ignore"):  # of a zone that is only named
            # The parser would take GMT+1 for a zone behind UTC.
            plain = re.sub("(GMT|UTC)(?=[-+])", "", text)
            moment = require("dateutil.parser", "cli").parse(plain, default=NO_YEAR)
        ahead = moment.utcoffset()
    except (ValueError, OverflowError):
        return _Frame()
    has_date = not re.match(r"01:00:00", text)
    has_clock = "01:00:00" in text
    since = moment.replace(tzinfo=None) - (datetime(1970, 1, 1) if has_date else NO_YEAR)
    seconds = (since - timedelta(hours=has_clock) - (ahead or timedelta())).total_seconds()
    hours = 12 if re.search(r"00 ?[ap]m", text, re.I) else 24
    return _Frame(seconds, hours, has_date, moment.year != NO_YEAR.year, ahead)
