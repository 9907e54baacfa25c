"""Sound times from a device's clock, which may jitter, round, start again or jump (docs/signals.md)."""

import logging
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from online_lvq._inputs import times
from online_lvq._inputs.readings import is_number
from online_lvq._inputs.times import AWARE, EARLIEST, LATEST, MICROSECONDS, NAIVE, NO_TIMES, NUMBER, Times
from online_lvq._signals.ring import Ring

UNITS = 1, 10**3, 10**6, 10**9  # in a second
JITTER, MINUTE, DAY, WILD_JUMP = 2.0, 60.0, 86_400.0, 300 * 86_400.0  # in seconds
SLEW = 0.05  # the share by which readings are drawn closer together, until the device's clock catches up
log = logging.getLogger("online_lvq")


class Mended(NamedTuple):
    when: Times
    restart: bool = False
    remark: str | None = None


def date_unit(kind: int, number: float) -> int | None:
    """How many of its units make a second, if it is a date and not a count or an uptime."""
    if kind != NUMBER:
        return MICROSECONDS
    for unit in UNITS:
        if EARLIEST <= number / unit < LATEST:
            return unit
    return None


def in_microseconds(kind: int, number: float) -> int:
    """Since 1970 in UTC. A datetime without a zone is in this machine's, and a small number is seconds."""
    if kind == NAIVE:
        try:
            return int(times.as_number(times.as_time(kind, number).astimezone(UTC))[1])
        except (OverflowError, OSError, ValueError):
            return int(number)  # at the calendar's ends, where no zone is known
    unit = _unit(kind, number)
    return number * MICROSECONDS // unit if isinstance(number, int) else round(number * (MICROSECONDS / unit))


def in_form(kind: int, number: float, new_kind: int, new_unit: int) -> float:
    """A date, as a number of that kind and unit."""
    if kind == new_kind and _unit(kind, number) == new_unit:
        return number
    moment = in_microseconds(kind, number)
    if new_kind == NAIVE and abs(moment) < LATEST * MICROSECONDS:
        return times.as_number(times.as_time(AWARE, moment).astimezone().replace(tzinfo=None))[1]
    whole, rest = divmod(moment * new_unit, MICROSECONDS)
    return moment * new_unit / MICROSECONDS if rest else whole


def mend(ring: Ring, t: Any, n: int, now: float, *, broken: bool = False) -> Mended:
    """The times of a signal's next `n` readings. `t` has one for each, or is that of the first, or None."""
    last = ring.last_time() if ring.n_readings else None
    if not n or (t is None and last in (None, ring.n_readings - 1)):
        return Mended(NO_TIMES)
    if t is None:
        return _counted_on(ring, n, "a block has no time")
    is_single = is_number(t) or isinstance(t, str | datetime | np.datetime64)
    if is_single and n > 1 and ring.sampling_rate is None:
        raise ValueError('"t" needs a time for each reading, because the model has no sampling_rate')
    kind, wholes, fractions = times.read_times([t], 1) if is_single else times.read_times(t, n)
    stamps = wholes + fractions if fractions.any() else wholes
    first, remark = stamps[0].item(), None
    known = None if last is None else date_unit(ring.time_kind, last)
    if known and (unit := date_unit(kind, first)) and (kind, unit) != (ring.time_kind, known):
        stamps = np.array([in_form(kind, stamp, ring.time_kind, known) for stamp in stamps.tolist()])
        kind, first = ring.time_kind, stamps[0].item()
    unit, latest = _unit(kind, first), stamps.max().item()
    if last is not None and kind != ring.time_kind:
        if kind == NUMBER and date_unit(kind, first) is None:
            return _counted_on(ring, n, f"the time {first} is not a date, as the earlier ones were")
        remark = "its counts have become dates, so the signal starts again"
    elif last is not None:
        known = known or unit
        if last / known <= now + DAY < latest / known and latest - last > WILD_JUMP * known:
            return _counted_on(ring, n, f"the time {times.as_time(kind, latest)} lies far in the future")
        if broken or not ring.n_unbroken:
            last = None
        elif last - first > known * max(JITTER, n / (ring.sampling_rate or np.inf) / 2):
            old, new = (times.as_time(kind, number) for number in (last, first))
            remark = f"its clock has gone back from {old} to {new}, so the signal starts again"
    last = None if remark else last
    step = unit / (ring.sampling_rate or np.inf)
    if is_single:
        return Mended(_spread(kind, first, n, step, unit, last), bool(remark), remark)
    ordered = np.maximum.accumulate(stamps if last is None else np.maximum(stamps, last))
    if (back := (ordered - stamps)[1:] > max(JITTER * unit, ordered[0] - first)).any():
        raise ValueError(f"time goes backwards at row {back.argmax() + 1}; nothing was observed")
    return Mended(_as_times(kind, ordered), bool(remark), remark)


def _unit(kind: int, number: float) -> int:
    return date_unit(kind, number) or 1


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
