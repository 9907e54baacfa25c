"""Numbered lines of text, for the formats that have a row on each."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

Lines = Iterable[tuple[int, str]]


def is_meant(line: str, comments: str = "%#") -> bool:
    return line.lstrip()[:1] not in comments  # which holds the empty text too


def parsed(lines: Lines, parse: Callable[[str], Any], form: str, comments: str = "%#") -> Iterator[Any]:
    for number, line in lines:
        try:
            if is_meant(line, comments):
                yield number, parse(line)
        except (ValueError, TypeError, IndexError, RecursionError) as error:
            raise ValueError(f"line {number} is not {form}: {line.strip()[:60]!r} {error}") from error
