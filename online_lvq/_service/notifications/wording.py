"""The text of a notification."""

import re
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from online_lvq._inputs import times
from online_lvq._service.notifications.digest import Item
from online_lvq._signals.clock import date_unit, in_microseconds
from online_lvq._text import duration
from online_lvq.fleet import Event
from online_lvq.fleet._host import BREAK, FELL_SILENT, OVERHAULED

MOST_LINES, MOST_NAMED = 8, 100  # items that are told in full, and machines that are only named
LONGEST_NAME, LONGEST_SENTENCE = 200, 500
_CAUSES = {
    BREAK: "its readings broke off",
    FELL_SILENT: "the machine fell silent",
    OVERHAULED: "the machine was overhauled",
}
_IS_PLAIN = re.compile(r"[^\W_](?:[\w -]{0,58}[^\W_])?").fullmatch


class Message(NamedTuple):
    title: str
    body: str
    is_trouble: bool


class Wording:
    def __init__(self, as_text: Callable[[Any], str], console: str | None) -> None:
        self._as_text, self._console = as_text, console

    def message(self, items: list[Item]) -> Message:
        items = sorted(items, key=lambda item: (item.news == "end", item.event.kind != "anomaly"))
        keys = dict.fromkeys(item.event.key for item in items)
        is_trouble = items[0].news != "end"
        parts = [self._line(item) for item in items[:MOST_LINES]]
        if len(keys) == 1:
            return Message(_title(items[0]), "\n\n".join(parts), is_trouble)
        counts = Counter(_heading(item).lower() for item in items)
        title = f"{len(keys):,} machines: " + ", ".join(f"{what} ({n:,})" for what, n in counts.items())
        if rest := list(dict.fromkeys(item.event.key for item in items[MOST_LINES:])):
            names = ", ".join(self._cut(key, LONGEST_NAME) for key in rest[:MOST_NAMED])
            more = f", and {len(rest) - MOST_NAMED:,} more" if len(rest) > MOST_NAMED else ""
            parts.append(f"Also: {names}{more}.")
        overview = [f"All of them: {self._console}"] if self._console else []
        return Message(title, "\n\n".join(overview + parts), is_trouble)

    def _line(self, item: Item) -> str:
        event, what = item.event, self._what(item.event)
        since, length = _since(event), _length(event)
        if item.news == "end" and item.cause in _CAUSES:
            text = f"{what} is no longer followed, since {_CAUSES[item.cause]}."
        elif item.news == "end":
            text = f"{what} has ended{length}."
        elif item.news == "return":
            times_over = "once" if item.n_returns == 1 else f"{item.n_returns:,} times"
            latest = f"is going on{since}" if event.ongoing else f"has ended{length}"
            text = f"{what} has come back {times_over}. The latest {latest}."
        else:
            text = f"{what}{since}." if event.ongoing else f"{what}{since}. It has ended{length}."
        if item.news != "end" and event.sentence:
            text += f" {self._cut(event.sentence, LONGEST_SENTENCE)}"
        link = f"\n{self._console}#/machine?event={event.id}" if self._console else ""
        return f"{self._cut(event.key, LONGEST_NAME)}: {text}{link}"

    def _what(self, event: Event) -> str:
        if event.kind not in ("anomaly", "class"):
            return _noun(event)
        name = _name(event)
        return f"{_noun(event)} ({'unknown' if name is None else self._cut(name, LONGEST_NAME)})"

    def _cut(self, value: Any, most: int) -> str:
        text = str(value)
        return self._as_text(text if len(text) <= most else f"{text[: most - 1]}…")


def _noun(event: Event) -> str:
    if event.kind == "silent":
        return "missing channel" if event.features else "silence"
    return {"anomaly": "alarm", "class": "fault", "drift": "wear"}[event.kind]


def _name(event: Event) -> Any:
    return event.prediction if event.kind == "class" else event.name


def _heading(item: Item) -> str:
    suffix = {"start": "", "return": " again", "end": " ended"}[item.news]
    return _noun(item.event).capitalize() + suffix


def _title(item: Item) -> str:
    """Not every service escapes a title, so it has only names that need none."""
    key, name = str(item.event.key), _name(item.event)
    title = f"{_heading(item)} on {key if _IS_PLAIN(key) else 'a machine'}"
    return f"{title}: {name}" if name is not None and _IS_PLAIN(str(name)) else title


def _seconds(t: Any) -> float | None:
    """Since 1970, unless it is a count."""
    number = times.as_number(t)
    return in_microseconds(*number) / times.MICROSECONDS if date_unit(*number) else None


def _since(event: Event) -> str:
    start = _seconds(event.start)
    return f" since {datetime.fromtimestamp(start).astimezone():%Y-%m-%d %H:%M %Z}" if start else ""


def _length(event: Event) -> str:
    start, end = _seconds(event.start), _seconds(event.end)
    return f" after {duration(end - start)}" if start and end and end > start else ""
