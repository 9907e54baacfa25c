"""The roles that a field has by a flag or by a telling name. `_inputs/roles.py` judges the rest."""

import fnmatch
import functools
import re
from collections.abc import Iterable
from typing import Any

from online_lvq._ingest.notices import log
from online_lvq._ingest.payloads import UNREADABLE, Body, check_block
from online_lvq._inputs import times
from online_lvq._inputs.roles import REASONS, Role, in_words, names_a_meter
from online_lvq._signals.clock import UNITS

MOST_NOTICES = 10_000
_NOW = (1.5e9, 2.2e9)  # seconds since 1970
_SWITCH = {"ON": 1.0, "OFF": 0.0}
_DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:").match
# These may vary just as a measurement does.
_NAMES = {
    Role.TIME: r"(^|\.)(time|date|date_?time|ts|millis|elapsed|last_seen)$|time_?stamp|uptime|epoch",
    Role.METER: r"yesterday|(last|previous)_(day|week|month|year)",
    Role.ID: r"(^|[._])id$",
    Role.LINK: r"link_?quality|signal_strength|(^|[._])(lqi|rssi|snr|wi_?fi)([._]|$)",
}


def is_among(name: str, patterns: Iterable[str]) -> bool:
    """A flag names a field by any whole parts of its dotted name."""
    return any(name == each or fnmatch.fnmatchcase(f".{name}.", f"*.{each}.*") for each in patterns)


def role_by_name(name: str) -> Role | None:
    return next((role for role, signs in _NAMES.items() if re.search(signs, in_words(name))), None)


class Fields:
    def __init__(self, time: list[str], ignored: list[str], kept: list[str]) -> None:
        self._time_names, self._ignored, self._kept = time, ignored, kept
        self._role = functools.lru_cache(MOST_NOTICES)(self._role_of)
        self._noticed = set[tuple[str, str]]()
        self._reported = set[tuple[str, Role]]()

    def is_ignored(self, name: str) -> bool:
        return bool(self._ignored) and self._role(name)[0] is Role.IGNORED

    def split(self, key: str, fields: Body) -> tuple[Body, dict[str, Role], Any]:
        """The fields that may be measurements, the roles that are settled, and the device's time or None."""
        x = {}
        roles = {}
        t = None
        for name, value in fields.items():
            role, is_the_time = self._role(name)
            if is_the_time:
                t = self._time(key, name, value) if t is None else t
            elif value is UNREADABLE and role is not Role.IGNORED:
                role = Role.UNREADABLE
            elif role is None and _is_date(value):
                role = Role.TIME
            if role is not None:
                roles[name] = role
            if role in (None, Role.MEASUREMENT):
                x[name] = value
        return x, roles, t

    def without_meters(self, key: str, x: Body, roles: dict[str, Role]) -> Body:
        """For a signal. Its windows need their channels from the start, so only names can tell."""
        meters = [
            n for n, value in x.items() if type(value) is not list and n not in roles and names_a_meter(n)
        ]
        self.report(key, dict.fromkeys(meters, Role.METER))
        return {name: value for name, value in x.items() if name not in meters}

    def as_block(self, key: str, x: Body) -> Body:
        """For a signal: a list of numbers for each channel. A single value holds for the whole block."""
        n = max((len(value) for value in x.values() if type(value) is list), default=1)
        block = {}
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

    def report(self, key: str, roles: dict[str, Role]) -> None:
        """Once for each name and role, however many keys have it."""
        for name, role in roles.items():
            if (name, role) in self._reported or len(self._reported) >= MOST_NOTICES:
                continue
            self._reported.add((name, role))
            verdict = f"the field %r of %r ({role}). {REASONS[role]}"
            if role in (Role.MEASUREMENT, Role.MODE):
                self._notice(log.info, f"learning {verdict}", name, key)
            elif role is Role.UNREADABLE:
                self._notice(log.warning, f"left out {verdict}", name, key)
            elif role is not Role.TRIAL:
                cure = "" if role is Role.IGNORED else " --keep keeps it."
                self._notice(log.info, f"left out {verdict}{cure}", name, key)

    def _role_of(self, name: str) -> tuple[Role | None, bool]:
        """Also says whether it holds the device's time."""
        if is_among(name, self._time_names):
            return Role.TIME, True
        if is_among(name, self._ignored):
            return Role.IGNORED, False
        return Role.MEASUREMENT if is_among(name, self._kept) else role_by_name(name), False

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


def _is_date(value: Any) -> bool:
    if type(value) is str:
        return bool(_DATE(value))
    is_large = type(value) in (int, float) and value > _NOW[0]
    return is_large and any(_NOW[0] * unit < value < _NOW[1] * unit for unit in UNITS)
