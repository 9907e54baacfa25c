"""Sound times from a device's clock, which may jitter, round, start again or jump (docs/signals.md)."""

import logging
import time
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from online_lvq._inputs.readings import is_number
from online_lvq._signals import times
from online_lvq._signals.ring import Ring
from online_lvq._signals.times import AWARE, NO_TIMES, NUMBER, Times

UNITS = {1: "seconds", 10**3: "milliseconds", 10**6: "microseconds", 10**9: "nanoseconds"}
EARLIEST, LATEST = 1e9, 1e10  # seconds since 1970. An earlier date is from a clock that was never set.
JITTER, MINUTE, DAY, WILD_JUMP = 2.0, 60.0, 86_400.0, 300 * 86_400.0  # in seconds
SLEW = 0.05  # the share by which readings are drawn closer together, until the device's clock catches up
log = logging.getLogger("online_lvq")


class Mended(NamedTuple):
    when: Times
    restart: bool = False
    remark: str | None = None
    misleading_until: float = np.inf  # after a step back, earlier samples up to this time must be forgotten


def date_unit(kind: int, number: float) -> int | None:
    """How many of its units make a second, if it is a date and not a count or an uptime."""
    units = UNITS if kind == NUMBER else [10**6]
    return next((unit for unit in units if EARLIEST <= number / unit < LATEST), None)


def is_days_back(kind: int, last: float, first: float) -> bool:
    """Then the old dates are not about to come again."""
    return (unit := date_unit(kind, last)) is not None and last - first > DAY * unit


def mend(ring: Ring, t: Any, n: int, *, broken: bool = False) -> Mended:
    """The times of a signal's next `n` readings. `t` has one for each, or is that of the first, or None."""
    last = ring.last_time() if ring.n_readings else None
    if not n or (t is None and last in (None, ring.n_readings - 1)):
        return Mended(NO_TIMES)
    if t is None:
        return _counted_on(ring, n, "a block has no time")
    is_single = is_number(t) or isinstance(t, datetime | np.datetime64)
    if is_single and n > 1 and ring.sampling_rate is None:
        raise ValueError('"t" needs a time for each reading, because the model has no sampling_rate')
    kind, wholes, fractions = times.read_times([t], 1) if is_single else times.read_times(t, n)
    stamps = wholes + fractions if fractions.any() else wholes
    first, latest, remark, until = stamps[0].item(), stamps.max().item(), None, np.inf
    unit = _unit(kind, first)
    if last is not None and kind != ring.time_kind:
        if kind == NUMBER and date_unit(kind, first) is None:
            return _counted_on(ring, n, f"the time {first} is not a date, as the earlier ones were")
        remark, until = "its times have changed their form, so the signal starts again", -np.inf
    elif last is not None:
        known = date_unit(kind, last) or unit
        if last / known <= time.time() + DAY < latest / known and latest - last > WILD_JUMP * known:
            return _counted_on(ring, n, f"the time {times.as_time(kind, latest)} lies far in the future")
        if broken or not ring.n_unbroken:
            last = None
        elif last - first > known * max(JITTER, n / (ring.sampling_rate or np.inf) / 2):
            then, now = (times.as_time(kind, number) for number in (last, first))
            remark = f"its clock has gone back from {then} to {now}, so the signal starts again"
            until = first + DAY * known if is_days_back(kind, last, first) else np.inf
    last, step = None if remark else last, unit / (ring.sampling_rate or np.inf)
    if is_single:
        return Mended(_spread(kind, first, n, step, unit, last), bool(remark), remark, until)
    ordered = np.maximum.accumulate(stamps if last is None else np.maximum(stamps, last))
    if (back := (ordered - stamps)[1:] > max(JITTER * unit, ordered[0] - first)).any():
        raise ValueError(f"time goes backwards at row {back.argmax() + 1}; nothing was observed")
    return Mended(_as_times(kind, ordered), bool(remark), remark, until)


def as_date(t: Any) -> datetime:
    """A datetime without a zone is in this machine's. A number counts from 1970, in any of the UNITS."""
    kind, number = times.as_number(t)
    try:
        if kind == NUMBER:
            return datetime.fromtimestamp(number / _unit(kind, number), UTC)
        return times.as_time(kind, number).astimezone(UTC)
    except (OverflowError, OSError, ValueError):
        raise ValueError(f"the time {t} is out of range") from None


def date_reading(t: Any, last: int | None, heard_at: float) -> tuple[int, str | None]:
    """A plain reading's time in microseconds, and any remark. The key's `last` one came at `heard_at`."""
    now, remark = time.time_ns() // 1000, None
    if t is None:
        return max(now, (last or 0) + 1), None
    try:
        moment = int(times.as_number(as_date(t))[1])
    except ValueError:
        moment = 0
    if date_unit(AWARE, moment) is None or moment > max(now, last or 0) + 1e6 * DAY:
        remark = f"the time {t} cannot be right, so ours is used"
    elif last is None or moment > last:
        return moment, None
    elif abs(moment - now) < 1e6 * MINUTE < last - now:
        return moment, f"its clock has been put right, from {times.as_time(AWARE, last)}"
    elif last - moment > 1e6 * JITTER:
        remark = f"its clock has gone back to {t}, so ours is used"
    ahead = 0 if last is None or abs(last - 1e6 * heard_at) < 1e6 * MINUTE else last - int(1e6 * heard_at)
    return max(now + ahead, (last or 0) + 1), remark


def _unit(kind: int, number: float) -> int:
    return date_unit(kind, number) or (1 if kind == NUMBER else 10**6)


def _spread(kind: int, first: float, n: int, step: float, unit: int, last: float | None) -> Times:
    """From the first reading's time. A block that would overlap the last one follows it instead."""
    rounding = unit if step and first % unit == 0 else 0
    if last is not None and (first <= last or 0 < first - last - step < rounding):
        step += max(min(first - last - step + rounding, 0) / n, -SLEW * step)
        return _evenly(kind, last, step * np.arange(1, n + 1), unit)
    return _evenly(kind, first, step * np.arange(n), unit)


def _counted_on(ring: Ring, n: int, problem: str) -> Mended:
    unit = _unit(ring.time_kind, last := ring.last_time())
    offsets = unit / (ring.sampling_rate or np.inf) * np.arange(1, n + 1)
    return Mended(_evenly(ring.time_kind, last, offsets, unit), remark=f"{problem}, so it follows the last")


def _evenly(kind: int, origin: float, offsets: Any, unit: int) -> Times:
    # A float cannot hold a date to the nanosecond, and a datetime has no finer part than a microsecond.
    return _as_times(
        kind, int(origin) + offsets.round().astype(np.int64) if unit > 1000 else origin + offsets
    )


def _as_times(kind: int, numbers: Any) -> Times:
    return times.read_times(numbers, len(numbers))._replace(kind=kind)
