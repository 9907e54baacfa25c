"""What each field of a device is, by what its values do (docs/devices.md).

A name only says what to expect, where the values have not told yet or never can.
"""

import enum
import functools
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

MOST_FIELDS = 1000  # of one device
TRIAL = 30  # readings
LIVELY, OCCASIONAL = 10, 3  # changes, of which each is remembered for about MEMORY readings
MEMORY = 2000
RESET = 0.25  # a meter that starts again falls below this share of its value
RISES_FOR_A_DIP, RISES_FOR_A_RESET = 10, 2
DIPS, DIP_MEMORY = 4, 100  # so many falls within about so many readings belie a meter's name
MOST_CODES = 8  # whole numbers that a mode may have among its words


class Role(enum.StrEnum):
    MEASUREMENT = "measurement"
    MODE = "mode"
    TRIAL = "on trial"
    METER = "meter"
    SETTING = "setting"
    TIME = "time"
    ID = "id"
    LINK = "link quality"
    UNREADABLE = "unreadable"
    IGNORED = "ignored"


LEARNED = frozenset([Role.MEASUREMENT, Role.MODE, Role.TRIAL])  # a detector watches only the first
_LEARNED_ONLY = "It helps to tell classes apart, and raises no alarm."
REASONS = {
    Role.MEASUREMENT: "It is learned and watched.",
    Role.MODE: f"It is text, or seldom changes. {_LEARNED_ONLY}",
    Role.TRIAL: f"It is too new to judge. {_LEARNED_ONLY}",
    Role.METER: "It is left out while it only rises or starts again.",
    Role.SETTING: "It is left out while it hardly changes.",
    Role.TIME: "It is left out.",
    Role.ID: "It is left out.",
    Role.LINK: "It is left out.",
    Role.UNREADABLE: "It is left out, since it is neither a number nor a short text.",
    Role.IGNORED: "It is left out, as --ignore says.",
}


class _Hint(enum.Enum):
    """For a name in lower case, with underscores between its words. The first that fits counts."""

    TROUBLE = (
        r"(^|[._])(error|err|fault|alarm|alert|warning|failure|leak|smoke|tamper|tripped)s?(_?code)?$"
        r"|^(state|status)$"
    )
    METER = (
        r"(^|[._])(total|sum|today|yesterday|month|year)([._]|\d*$)|(^|\.)(count|counter\..*)$|k?wh$"
        r"|(^|[._])(energy|seq|sequence|counter|f_?cnt)$|(boot|message|msg|packet|outage)_?count"
    )
    QUANTITY = (
        r"(^|[._])(temp|temperature|celsius|kelvin|fahrenheit|humidity|pressure|bar|flow|vibration|speed|rpm"
        r"|torque|force|load|weight|a?power|watts?|current|amps?|voltage|volts?|frequency|co2)"
        r"([._]?([a-c]|l?\d+)|_f)?$"
    )


def in_words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", name).lower().replace("/", ".")


@functools.lru_cache(10_000)
def _hint(name: str) -> _Hint | None:
    return next((hint for hint in _Hint if re.search(hint.value, in_words(name))), None)


def names_a_meter(name: str) -> bool:
    return _hint(name) is _Hint.METER


@dataclass
class _Trace:
    """What one field has done."""

    n: int = 0
    latest: Any = None
    changes: float = 0.0
    rises: float = 0.0
    resets: float = 0.0
    dips: float = 0.0  # other falls
    recent_dips: float = 0.0
    is_measured: bool = False  # it stays so, since a fault may well hold it still or make it climb
    has_words: bool = False
    codes: list[int] | None = None  # its whole numbers so far, or None once it is known to hold numbers

    def take(self, value: float | str) -> float | str | None:
        """The value in the field's own kind. A word among numbers is missing."""
        if isinstance(value, str):
            self.has_words = self.has_words or not (self.codes is None or self.is_measured)
            return value if self.has_words else None
        if self.codes is not None and value not in self.codes:
            is_code = value.is_integer() and len(self.codes) < MOST_CODES
            self.codes = [*self.codes, int(value)] if is_code else None
            self.has_words = self.has_words and is_code
        return str(int(value)) if self.has_words else value

    def follow(self, value: Any) -> None:
        before, self.latest, self.n = self.latest, value, self.n + 1
        kept = 1.0 - 1.0 / MEMORY
        self.changes, self.recent_dips = kept * self.changes, (1.0 - 1.0 / DIP_MEMORY) * self.recent_dips
        if before is None or value == before:
            return
        self.changes += 1
        self.rises, self.resets, self.dips = kept * self.rises, kept * self.resets, kept * self.dips
        if type(value) is str or type(before) is str:
            return
        if value > before:
            self.rises += 1
        elif 0 <= value < RESET * before:
            self.resets += 1
        else:
            self.dips, self.recent_dips = self.dips + 1, self.recent_dips + 1

    @property
    def only_rises(self) -> bool:
        return self.rises > max(RISES_FOR_A_DIP * self.dips, RISES_FOR_A_RESET * self.resets)

    def role(self, hint: _Hint | None) -> Role:
        only_rises = self.only_rises
        if hint is _Hint.METER and not self.has_words:
            return Role.METER if only_rises or round(self.recent_dips) < DIPS else Role.MEASUREMENT
        if hint is _Hint.TROUBLE or (hint is _Hint.QUANTITY and not self.has_words):
            return Role.MEASUREMENT
        n_changes = round(self.changes)
        if n_changes >= LIVELY and not self.has_words:
            return Role.METER if only_rises else Role.MEASUREMENT
        if self.n < TRIAL:
            return Role.TRIAL
        if n_changes < OCCASIONAL:
            return Role.SETTING
        return Role.METER if only_rises and not self.has_words else Role.MODE


class Roles:
    """Of one device's fields. `current` is replaced, and never edited."""

    def __init__(self) -> None:
        self.current: dict[str, Role] = {}
        self._traces: dict[str, _Trace] = {}

    def see(self, x: Mapping[str, Any], given: Mapping[str, Role]) -> dict[str, Any]:
        """What is to be learned of a reading of floats, words and None. Some roles may be `given`."""
        roles, learned = dict(given), {}
        for name, value in x.items():
            if name not in self._traces and len(self._traces) >= MOST_FIELDS:
                continue
            roles[name], value = self._judge(name, value, given.get(name))
            if roles[name] in LEARNED:
                learned[name] = value
        if not roles.items() <= self.current.items():
            merged = self.current | roles
            self.current = {name: merged[name] for name in list(merged)[: 2 * MOST_FIELDS]}
        return learned

    def to_text(self) -> str:
        return json.dumps(
            [self.current, {name: [*vars(each).values()] for name, each in self._traces.items()}]
        )

    @classmethod
    def from_text(cls, text: str) -> Self:
        roles, (current, traces) = cls(), json.loads(text)
        roles.current = {name: Role(role) for name, role in current.items()}
        roles._traces = {name: _Trace(*trace) for name, trace in traces.items()}
        return roles

    def _judge(self, name: str, value: Any, given: Role | None) -> tuple[Role, Any]:
        trace, hint = self._traces.get(name), _hint(name)
        if trace is None:
            trace = self._traces[name] = _Trace(has_words=hint is _Hint.TROUBLE, codes=[])
        if hint in (_Hint.QUANTITY, _Hint.METER) and type(value) is float:
            trace.has_words, trace.codes = False, None
        if value is not None:
            value = trace.take(value)
        if trace.is_measured:
            return Role.MEASUREMENT, value
        if value is not None:
            trace.follow(value)
        role = trace.role(hint)
        trace.is_measured = role is Role.MEASUREMENT and trace.n > 0
        return given or role, value


def is_meter(name: str, values: Iterable[float]) -> bool:
    """As `Roles` would find. A file shows its values at once, so a name alone does not make one."""
    trace, hint, role = _Trace(), _hint(name), Role.TRIAL
    for value in values:
        trace.follow(value)
        if (role := trace.role(hint)) is Role.MEASUREMENT:
            break
    return role is Role.METER and trace.only_rises and trace.rises > LIVELY
