"""Dates and times of day in any spelling, as seconds. DuckDB parses them, once we have found their form."""

import calendar
import contextlib
import re
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from typing import Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._extras import require
from online_lvq._ingest.tables.cells import COMPACT_DATE, is_moment
from online_lvq._signals.clock import DAY

MOST_FORMS = 12  # in one column
MIDNIGHT = 0.75 * DAY  # a time of day that jumps by more than this has passed midnight
DAY_FIRST, MONTH_FIRST = ("%d", "%m"), ("%m", "%d")
_DURATION = r"(\d+ days? )?\d+:\d\d(:\d\d(\.\d+)?)?"  # it stands for its own form
_ZONE = re.compile(r"(?::\d\d|T\d{6})[.,\d]*(?: ?[AP]M)? ?(Z|UTC|([-+])([01]\d):?(\d\d)?)$", re.I)
_DEFAULTS = {"Y": 1900, "m": 1, "d": 1, "H": 0, "M": 0, "S": 0, "n": 0}  # for the fields that a form lacks
_FIELDS = dict.fromkeys("mdHMS", r"\d\d") | {"Y": r"\d{4}", "n": r"\d{1,9}", "z": r"[-+][\d:]+"}
_WORDS: dict[str, Any] = {"%B": calendar.month_name, "%b": calendar.month_abbr}
_WORDS |= {"%A": calendar.day_name, "%a": calendar.day_abbr}
# Each is replaced once, in this order. The two {} are a day and a month, either way round.
_PARTS = [
    (r"^(\d{8}[T_ -]?)\d{6}", r"\1%H%M%S"),
    (r"^(\d{8}[T_ -]?)\d{4}", r"\1%H%M"),
    (r"^\d{8}", "%Y%m%d"),
    (r"\d{4}([-/.])\d\d?\1\d\d?", r"%Y\1%m\1%d"),
    (r"^\d{4}-\d\d$", "%Y-%m"),
    (r"\b\d\d?([-/.])\d\d?\1\d{4}", r"{}\1{}\1%Y"),
    (r"^\d\d?([-/.])\d\d?\1\d\d\b", r"{}\1{}\1%y"),
    (r"^\d\d?:\d\d(?=[.,]\d)", "%M:%S"),
    (r"\d\d?([:.-])\d\d\1\d\d", r"%H\1%M\1%S"),
    (r"(?<![-+\d])\d\d?:\d\d", "%H:%M"),
    (r"(?<=%S[.,:])\d+", "%n"),
    (r"%H(.*)[ap]m", r"%I\1%p"),
    (r"(%[MSnp] ?)[-+]\d\d(:?\d\d)?", r"\1%z"),
    *((rf"(?<![a-z%])({'|'.join(filter(None, names))})(?![a-z])", code) for code, names in _WORDS.items()),
    (r"\d{4}", "%Y"),
    (r"\d\d?", "%d"),
    (r"\d\d", "%y"),
]


def form_of(stamp: str) -> str | None:
    """As `strptime` takes it."""
    stamp = " ".join(stamp.split())
    if not (is_moment(stamp) or COMPACT_DATE.fullmatch(stamp)) or re.search("[%{}]|[^ -~]", stamp):
        return None
    if re.fullmatch(_DURATION, stamp):
        return _DURATION
    for pattern, code in _PARTS:
        stamp = re.sub(pattern, code, stamp, count=1, flags=re.I)
    return stamp if stamp.count("{") <= len(DAY_FIRST) else None


class Stamps:
    """Reads one column, a part at a time."""

    def __init__(self) -> None:
        self._database: Any = None
        self._forms: list[str] = []
        self._orders = [DAY_FIRST, MONTH_FIRST]  # those that every date so far allows
        self._latest: tuple[str, float] | None = None

    @property
    def have_dates(self) -> bool:
        return any("%y" in form.lower() for form in self._forms)

    def seconds(self, stamps: Sequence[str]) -> NDArray[np.float64]:
        """NaN where there is no time. While day and month are in doubt, the smaller steps are believed."""
        stamps = [self._latest[0], *stamps] if self._latest else stamps
        first, *others = self._orders
        readings = {first: self._parsed(stamps, first)}
        # Within one day, both orders give the same steps.
        if any("{" in form for form in self._forms) and not (
            self._latest and np.ptp(readings[first] // DAY) == 0
        ):
            readings |= {order: self._parsed(stamps, order) for order in others}
            unread = {order: np.isnan(times).sum() for order, times in readings.items()}
            self._orders = [order for order in readings if unread[order] == min(unread.values())]
        possible = [times for order, times in readings.items() if order in self._orders]
        times = min(possible, key=_movement) if len(possible) > 1 else possible[0]
        known = np.flatnonzero(~np.isnan(times))
        if len(known) and not any(re.search("%[dyY]|{", form) for form in self._forms):
            times[known] = _times_of_day(times[known])
        if skipped := self._latest is not None:
            times += np.nan_to_num(self._latest[1] - times[0])  # so that a change of reading makes no jump
        if len(known):
            self._latest = stamps[known[-1]], times[known[-1]]
        return times[skipped:]

    def shown(self, stamp: str) -> str:
        """As ISO 8601, if it is a whole date and there is no doubt of it."""
        form = form_of(stamp) or ""
        if "%y" not in form.lower() or ("{" in form and len(self._orders) > 1):
            return stamp
        if np.isnan(seconds := self._parsed([stamp], self._orders[0])[0]):
            return stamp
        moment = datetime(1970, 1, 1) + timedelta(seconds=seconds)
        if (ahead := _zone(stamp)) is not None:
            moment = (moment + ahead).replace(tzinfo=timezone(ahead))
        return moment.isoformat()

    def _parsed(self, stamps: Sequence[str], order: tuple[str, str]) -> NDArray[np.float64]:
        times, todo, tried = np.full(len(stamps), np.nan), np.arange(len(stamps)), 0
        while len(todo) and (tried < len(self._forms) or self._find_form(stamps)):
            times[todo] = found = self._seconds_in(self._forms[tried].format(*order), stamps)
            left = np.flatnonzero(np.isnan(found))
            todo, stamps, tried = todo[left], [stamps[i] for i in left.tolist()], tried + 1
        return times

    def _find_form(self, stamps: Sequence[str]) -> bool:
        forms = map(form_of, dict.fromkeys(stamps[:: len(stamps) // 200 + 1]))
        new = next((form for form in forms if form and form not in self._forms), None)
        if found := new is not None and len(self._forms) < MOST_FORMS:
            self._forms.append(str(new))
        return found

    def _seconds_in(self, form: str, stamps: Sequence[str]) -> NDArray[np.float64]:
        text = "\n".join([*stamps, ""])
        with contextlib.suppress(ValueError):
            return _aligned(form, text, len(stamps))
        if text.count("\n") > len(stamps) or not text.isascii():
            text = "".join(re.sub("[^ -~]", " ", stamp) + "\n" for stamp in stamps)
        parse = "try_strptime(stamp, $2)"
        if form == _DURATION:
            parse = "CASE WHEN regexp_full_match(stamp, $2) THEN try_cast(stamp AS INTERVAL) END"
        rows = "SELECT unnest(string_split((SELECT $1), chr(10))) stamp"  # a bare constant is slow to split
        query = f"SELECT coalesce(epoch({parse}), 'nan') t FROM ({rows})"
        self._database = self._database or require("duckdb", "cli").connect(config={"threads": 1})
        return np.asarray(self._database.execute(query, [text[:-1], form]).fetchnumpy()["t"])


def _aligned(form: str, text: str, n: int) -> NDArray[np.float64]:
    """The quick way, where each of `n` lines has its digits in the same places. Otherwise a ValueError."""
    codes = re.findall("%(.)", form)
    pattern = re.sub("%(.)", lambda code: f"({_FIELDS.get(code[1], '(?!)')})", re.escape(form))
    if not (first := re.match(pattern + "\n", text)):
        raise ValueError(form)
    lines = np.frombuffer(text.encode("ascii"), np.uint8).reshape(n, first.end())
    fields = {code: np.full(n, default) for code, default in _DEFAULTS.items()}
    is_fixed = np.ones(first.end(), bool)
    for group, code in enumerate(codes, 1):
        if code in fields:
            start, end = first.span(group)
            is_fixed[start:end] = False
            n_digits = 6 if code == "n" else end - start  # a fraction is read in microseconds
            digits = lines[:, start : min(end, start + n_digits)] - np.uint8(ord("0"))
            fields[code] = digits @ 10 ** np.arange(n_digits - 1, -1, -1)[: digits.shape[1]]
    if (lines - np.where(is_fixed, lines[0], ord("0")) > np.uint8(9) * ~is_fixed).any():  # bytes wrap round
        raise ValueError(form)
    ahead = _zone(first[0]) if "z" in codes else timedelta()
    if ahead is None:
        raise ValueError(form)
    return _since_1970(fields, form) - ahead.total_seconds()


def _since_1970(fields: dict[str, Any], form: str) -> NDArray[np.float64]:
    """NumPy's own parser is not used, because it can crash on an array with many impossible dates."""
    year, month, day, hour, minute, second, microsecond = (fields[code] for code in _DEFAULTS)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    first, following = (each.astype("datetime64[D]").astype(np.int64) for each in (months, months + 1))
    is_date = (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    if not np.all(is_date & (hour < 24) & (minute < 60) & (second < 60)):
        raise ValueError(form)
    seconds = (((first + day - 1) * 24 + hour) * 60 + minute) * 60 + second
    return (seconds * 10**6 + microsecond) / 1e6


def _zone(stamp: str) -> timedelta | None:
    """How far it is ahead of UTC."""
    if not (zone := _ZONE.search(stamp)):
        return None
    return int(f"{zone[2] or ''}1") * timedelta(hours=int(zone[3] or 0), minutes=int(zone[4] or 0))


def _times_of_day(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """Counted on past each midnight. Those that `strptime` read are in 1900."""
    times = np.where(times < 0, times % DAY, times)
    return np.unwrap(times, MIDNIGHT, period=DAY) if times.max() < DAY else times


def _movement(times: NDArray[np.float64]) -> float:
    return float(np.nansum(abs(np.diff(times))))
