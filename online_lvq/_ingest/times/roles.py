"""Which columns only keep time or count, by their values and their names."""

import enum
import itertools
import re
from typing import Any

import numpy as np

from online_lvq._ingest.batch import by_device, steps_of
from online_lvq._ingest.tables import cells
from online_lvq._ingest.tables.table import Column
from online_lvq._inputs.roles import is_named_meter, names_a_meter
from online_lvq._inputs.times import NUMBER
from online_lvq._signals.clock import date_unit

FEWEST_STEPS, LONG_RISE = 4, 19  # to be judged at all, and to be judged without a telling name


class Role(enum.Enum):
    DATES = "dates or times"
    CLOCK = "a clock"
    COUNTER = "a count or an index"
    METER = "a meter"
    RAMP = "a steady rise or fall"  # which may well be measured


def words_in_name(words: str) -> re.Pattern[str]:
    """Any of the words in a name, however its words are joined."""
    return re.compile(rf"((?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{words})(?![a-z])")


_TIME = words_in_name(
    r"date|(date|up|run|unix)?time(stamp)?s?|stamp|ts|epoch|unix|utc|clock|elapsed|ticks?|x_value|\w*zeit|datum"
    r"|(milli|micro|nano)?seconds|millis|micros|nanos|[mun]?secs?|^[mun]s$|minutes|hours"
    r"|^(?-i:t)(_[mun]?s)?(?!\w)"  # a capital T is a temperature
)
_COUNT = words_in_name(
    "index|(row)?idx?|row|line|seq(uence)?|unnamed|sample|record|frame|scan|step|count(er)?|n[or]|^n$"
)
_MEASURED = re.compile(
    r"temp|celsius|kelvin|fahrenheit|°|\bdeg|volt|(?<![a-z])amp|current|press|level|speed|rpm|flow|load|force"
    r"|torque|humid|power|angle|position|depth|weight|strain|wear|(?-i:^T\d*$)",
    re.I,
)


def names_time(name: str) -> bool:
    return bool(_TIME.search(name))


def names_only_time(name: str) -> bool:
    """As "Time (UTC)" does, and "date of birth" does not."""
    return bool(_TIME.fullmatch(re.sub(r"[(\[].*|[\W_]", "", name)))


def role_of(name: str, column: Column, decimal: str, keys: Any) -> Role | None:
    """None for an ordinary column. It is judged on each device's own rows.

    A classifier may have use for an hour or a ramp, so a meter must also have a meter's name.
    """
    role = _role_in_time(name, column, decimal, keys)
    if role in (Role.DATES, Role.COUNTER) or _TIME.search(name) or not names_a_meter(name):
        return role
    values = cells.any_numbers(column, decimal)
    own = max((values[rows] for rows in by_device(keys).values()), key=len)
    return Role.METER if is_named_meter(name, own[np.isfinite(own)].tolist()) else role


def _role_in_time(name: str, column: Column, decimal: str, keys: Any) -> Role | None:
    given = (cell for cell in map(cells.trimmed, column) if not cells.is_blank(cell))
    if not (head := list(itertools.islice(given, 50))):
        return None
    if not cells.looks_numeric(head[0]):
        return Role.DATES if 2 * sum(map(cells.is_moment, head)) > len(head) else None
    values = cells.any_numbers(column, decimal)
    if len(steps := steps_of(values, keys)) < FEWEST_STEPS:
        return None
    values, sizes = values[np.isfinite(values)], abs(steps[steps != 0])
    strays = min(int(np.sum(steps > 0)), int(np.sum(steps < 0)))  # steps against the trend
    is_orderly = 10 * strays < len(sizes)
    is_named = bool(_TIME.search(name))
    if (is_named or is_orderly) and all(cells.COMPACT_DATE.fullmatch(str(cell)) for cell in head):
        return Role.DATES
    is_unix = date_unit(NUMBER, np.median(values)) is not None
    is_measured = bool(_MEASURED.search(name))
    restarts_often = len(sizes) >= max(4 * strays, LONG_RISE)
    stands = names_only_time(name) and not len(sizes)
    if sum([is_named, is_orderly, is_unix]) >= 2 or (is_named and restarts_often) or stands:
        return Role.CLOCK
    if is_orderly and _COUNT.search(name) and not is_measured:
        return Role.COUNTER
    if len(sizes) < LONG_RISE or 100 * strays > len(sizes):
        return None
    if is_measured or strays:
        return Role.RAMP
    usual = np.median(sizes)
    is_even = np.ptp(abs(steps)) <= usual / 1000
    from_zero = 0 <= values.min() <= 2 * usual
    if is_even and (usual == 1 if from_zero else re.fullmatch(r"column\d+", name)):
        return Role.COUNTER
    return Role.CLOCK if from_zero and np.median(abs(abs(steps) - usual)) < usual / 5 else Role.RAMP
