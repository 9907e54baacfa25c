"""What each field of a device is, by what its values do (docs/broker.md).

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
LIVELY_TEXT = 0.05  # the share of its readings in which text must change, to be watched
MOST_CODES = 8  # whole numbers that a mode may have among its words
_DIRECTION = re.compile(
    r"(^|[._])(direction|wind_?dir|wind_bearing|heading|azimuth|yaw)(_angle)?(_\W?(°|deg|degrees)\W?)?$"
)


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
    Role.MODE: f"It seldom changes. {_LEARNED_ONLY}",
    Role.TRIAL: f"It is too new to judge. {_LEARNED_ONLY}",
    Role.METER: "It adds something up, and so says nothing of the machine's state.",
    Role.SETTING: "It hardly ever changes.",
    Role.TIME: "It says when, and not how the machine is.",
    Role.ID: "It names a message or a part.",
    Role.LINK: "It tells of the radio, and not of the machine.",
    Role.UNREADABLE: "It is neither a number nor a short text.",
    Role.IGNORED: "The flag --ignore names it.",
}


class _Hint(enum.Enum):
    """For a name in lower case, with underscores between its words. The first that fits counts."""

    TROUBLE = (
        r"(^|[._])(error|err|fault|alarm|alert|warning|failure|leak|smoke|tamper|tripped)s?(_?code)?$"
        r"|^(state|status)$"
    )
    METER = (
        r"(^|[._])(total|sum|energy|today|month|year)(_[^.]*|\d*)(\.\d+)?$|(^|\.)(count|counter\..*)$|k?wh$"
        r"|(^|[._])(seq|sequence|counter|f_?cnt)$|(boot|message|msg|packet|outage)_?count"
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


def names_a_direction(name: str) -> bool:
    """Its values cannot tell: until it first passes north, it looks like any other number."""
    return bool(_DIRECTION.search(in_words(name)))


@dataclass
class _Trace:
    """What one field has done."""

    n: int = 0
    latest: Any = None
    changes: float = 0.0
    rises: float = 0.0
    resets: float = 0.0
    dips: float = 0.0  # other falls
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
        self.changes *= kept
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
            self.dips += 1

    def role(self, hint: _Hint | None) -> Role:
        n_changes = round(self.changes)
        hardly_dips = self.rises > RISES_FOR_A_DIP * max(self.dips - 1, 0)
        if hint is _Hint.TROUBLE or (hint is _Hint.QUANTITY and not self.has_words):
            return Role.MEASUREMENT
        if self.has_words:
            if n_changes >= max(LIVELY, LIVELY_TEXT * min(self.n, MEMORY)):
                return Role.MEASUREMENT
        elif hint is _Hint.METER:
            return Role.METER if n_changes < LIVELY or hardly_dips else Role.MEASUREMENT
        elif n_changes >= LIVELY:
            is_meter = hardly_dips and self.rises > RISES_FOR_A_RESET * self.resets
            return Role.METER if is_meter else Role.MEASUREMENT
        if self.n < TRIAL:
            return Role.TRIAL
        return Role.SETTING if n_changes < OCCASIONAL else Role.MODE


class Roles:
    """Of one device's fields. `current` is replaced, and never edited."""

    def __init__(self) -> None:
        self.current: dict[str, Role] = {}
        self._traces: dict[str, _Trace] = {}

    def see(self, x: Mapping[str, Any], given: Mapping[str, Role]) -> dict[str, Any]:
        """What is to be learned of a reading of floats, words and None. Some roles may be `given`."""
        roles = {name: role for name, role in given.items() if not self._is_stray(name, role)}
        learned = {}
        for name, value in x.items():
            trace = self._traces.get(name)
            if (
                trace
                and trace.is_measured
                and trace.codes is None
                and type(value) is float
                and name not in given
            ):
                roles[name], learned[name] = Role.MEASUREMENT, value  # nothing is left to judge
            elif trace or len(self._traces) < MOST_FIELDS:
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

    def _is_stray(self, name: str, role: Role) -> bool:
        """One value that cannot be read, or that looks like a date, says nothing of the field."""
        return role in (Role.UNREADABLE, Role.TIME) and name in self._traces and self._traces[name].n > 0

    def _judge(self, name: str, value: Any, given: Role | None) -> tuple[Role, Any]:
        trace, hint = self._traces.get(name), _hint(name)
        if trace is None:
            trace = self._traces[name] = _Trace(has_words=hint is _Hint.TROUBLE, codes=[])
        if hint in (_Hint.QUANTITY, _Hint.METER) and type(value) is float:
            trace.has_words, trace.codes = False, None
        if value is not None:
            value = trace.take(value)
        if trace.is_measured:
            return given or Role.MEASUREMENT, value
        if value is not None:
            trace.follow(value)
        role = trace.role(hint)
        trace.is_measured = role is Role.MEASUREMENT and trace.n > 0
        return given or role, value


def is_named_meter(name: str, values: Iterable[float]) -> bool:
    """By its name and by its values, both."""
    trace = _Trace()
    if names_a_meter(name):
        for value in values:
            trace.follow(value)
    return trace.rises >= LIVELY and trace.role(_Hint.METER) is Role.METER
