"""Which of a device's fields are measurements, and which holds its time."""

import fnmatch
import functools
import re
from collections import Counter
from typing import Any

from online_lvq._ingest.notices import log
from online_lvq._ingest.payloads import Body, check_block
from online_lvq._inputs import times
from online_lvq._signals.clock import UNITS

MOST_NOTICES = 10_000
WATCHED = 50  # readings of each key, in which a field that never falls and often rises is reported
_NOW = (1.5e9, 2.2e9)  # seconds since 1970
_SWITCH = {"ON": 1.0, "OFF": 0.0}
_DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:").match
# For a name in lower case, with underscores between its words.
_NO_MEASUREMENTS = {
    "a time": r"(^|\.)(time|date|date_?time|ts|millis|elapsed|last_seen)$|time_?stamp|uptime|epoch",
    "a counter": r"(^|\.)(today|yesterday|count|f_?cnt)$|(^|[._])(id|seq|sequence|counter|total|energy)$"
    r"|(boot|message|msg|packet|outage)_?count|(^|\.)counter\.",
    "link quality": r"link_?quality|signal_strength|(^|[._])(lqi|rssi|snr|wi_?fi)([._]|$)",
}


class Fields:
    def __init__(self, time: list[str], ignored: list[str], kept: list[str]) -> None:
        self._flags = {"--time": time, "--ignore": ignored, "--keep": kept}
        self._judge = functools.lru_cache(MOST_NOTICES)(self._judge_name)
        self._noticed: set[tuple[str, str]] = set()
        self._watches: dict[str, tuple[int, Body, Counter[str]]] = {}

    def without_ignored(self, x: Body) -> Body:
        return {n: v for n, v in x.items() if self._judge(n) != "--ignore"} if self._flags["--ignore"] else x

    def split(self, key: str, fields: Body) -> tuple[Body, Any]:
        """The measurements, and the device's time or None. The log says what becomes of each name."""
        x, t = {}, None
        for name, value in fields.items():
            verdict = self._judge(name) or ("a time" if _is_date(value) else "--keep")
            if verdict == "--keep":
                x[name] = value
                self._notice(log.info, "learning the field %r, as in %r; --ignore leaves it out", name, key)
            elif verdict == "--time":
                t = self._time(key, name, value) if t is None else t
            elif verdict != "--ignore":
                message = f"left out the field %r of %r, which looks like {verdict}; --keep keeps it"
                self._notice(log.warning, message, name, key)
        return x, t

    def as_block(self, key: str, x: Body) -> Body:
        """For a signal: a list of numbers for each channel. A single value holds for the whole block."""
        n, block = max((len(value) for value in x.values() if type(value) is list), default=1), {}
        check_block(n, len(x))
        for name, value in x.items():
            if type(value) is list:
                block[name] = value
            elif type(value) is not str or value in _SWITCH:
                block[name] = [_SWITCH.get(value, value)] * n
            else:
                self._notice(
                    log.warning, "left out the field %r of %r, since a signal has no text", name, key
                )
        return block

    def watch(self, key: str, x: Body) -> None:
        """It may be a motor that warms up, so it is only reported."""
        n, latest, rises = self._watches.get(key) or (
            0,
            {n: v for n, v in x.items() if _is_number(v)},
            Counter(),
        )
        if n < WATCHED:
            new = {name: x[name] if _is_number(x.get(name)) else old for name, old in latest.items()}
            rises.update(name for name in latest if new[name] > latest[name])
            latest = {name: value for name, value in new.items() if value >= latest[name]}
            for name in latest if n + 1 == WATCHED else ():
                if rises[name] > WATCHED / 5 and self._judge(name) is None:
                    message = "the field %r of %r only ever rises; if it is a counter or a clock, --ignore it"
                    self._notice(log.warning, message, name, key)
            self._watches[key] = (n + 1, latest, rises) if n + 1 < WATCHED else (WATCHED, {}, Counter())

    def _judge_name(self, name: str) -> str | None:
        """A flag names a field by any whole parts of its dotted name."""
        for flag, patterns in self._flags.items():
            if any(fnmatch.fnmatchcase(f".{name}.", f"*.{pattern}.*") for pattern in patterns):
                return flag
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", name).lower().replace("/", ".")
        return next((kind for kind, signs in _NO_MEASUREMENTS.items() if re.search(signs, words)), None)

    def _time(self, key: str, name: str, value: Any) -> Any:
        try:
            for each in value if type(value) is list else [value]:
                if each is not None:
                    times.as_number(each)
            return value
        except (TypeError, ValueError):
            pass
        self._notice(log.warning, "the field %r of %r is neither a number nor an ISO 8601 time", name, key)
        return None

    def _notice(self, write: Any, message: str, name: str, key: str) -> None:
        if (message, name) not in self._noticed and len(self._noticed) < MOST_NOTICES:
            self._noticed.add((message, name))
            write(message % (name[:200], key))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_date(value: Any) -> bool:
    if type(value) is str:
        return bool(_DATE(value))
    return _is_number(value) and value > _NOW[0] and any(_NOW[0] * u < value < _NOW[1] * u for u in UNITS)
