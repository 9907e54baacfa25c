"""The methods of `Fleet` that only read it."""

import functools
import itertools
import sys
from collections.abc import Callable
from typing import Any, Literal, TypeVar, cast

from online_lvq._inputs import checks
from online_lvq.fleet import _overview
from online_lvq.fleet._engine import FleetEngine
from online_lvq.fleet._event import Event
from online_lvq.fleet._excerpts import Excerpt
from online_lvq.fleet._key_stats import KeyStats
from online_lvq.fleet._question import Question
from online_lvq.fleet._questions import MOST_QUESTIONS, Questions
from online_lvq.fleet._records import ClassStats, Condition, LabelledStretch, Record
from online_lvq.fleet._text import identifier

_optional_count = checks.optional(checks.whole_number(sys.maxsize - 1))
F = TypeVar("F", bound=Callable[..., Any])


def guarded(method: F) -> F:
    @functools.wraps(method)
    def whole(self: "Reports", /, *arguments: Any, **keywords: Any) -> Any:
        return self._lvq_engine.run(method, self, *arguments, **keywords)

    return cast(F, whole)


class Reports:
    _lvq_engine: FleetEngine

    @guarded
    def stats(self, key: Any) -> KeyStats:
        return self._lvq_engine.stats(key)

    @guarded
    def conditions(self, key: Any = None) -> list[Condition]:
        """How the key, or every key, is now. This needs `history`."""
        self._lvq_engine.require_history("conditions are followed")
        return _overview.conditions(self._lvq_engine, _optional_key(key))

    @guarded
    def events(
        self,
        key: Any = None,
        *,
        kind: Literal["class", "anomaly"] | None = None,
        start: Any = None,
        end: Any = None,
        after: Event | None = None,
        limit: int | None = None,
        newest_first: bool = False,
    ) -> list[Event]:
        """What has happened to the key, or to every key, oldest first. This needs `history`.

        `start` and `end` keep those that reach into that time. For the next page, pass the last as `after`.
        """
        self._lvq_engine.require_history("events are recorded")
        if not isinstance(after, Event | None):
            raise TypeError(f"after must be an Event, not {after!r}")
        checks.one_of("class", "anomaly", None)("kind", kind)
        page = after, _optional_count("limit", limit), checks.flag("newest_first", newest_first)
        return self._lvq_engine.events.listed(_optional_key(key), kind, start, end, *page)

    @guarded
    def questions(self, n: int) -> list[Question]:
        """The `n` stretches most worth a label in the fleet, or all that it has. This needs `history`."""
        engine = self._lvq_engine
        engine.require_history("questions can be asked")
        asking = Questions(engine.store, engine.models, engine.history.samples, engine.events)
        return asking.choose(checks.whole_number(MOST_QUESTIONS)("n", n))

    @guarded
    def history(
        self, key: Any, *, start: Any = None, end: Any = None, thin_to: int | None = None
    ) -> list[Record]:
        """The key's samples that lie wholly from `start` to `end`, oldest first. This needs `history`.

        If there are more than `thin_to`, just so many are chosen, for a chart: the first, the last, one from
        each of the strongest anomalies, short runs spread evenly over the time, and then the latest.
        """
        return self._excerpt(key, start, end).records(_optional_count("thin_to", thin_to))

    @guarded
    def labelled_stretches(
        self, key: Any, *, start: Any = None, end: Any = None, limit: int | None = None
    ) -> list[LabelledStretch]:
        """The labels of the samples that `history` gives, as stretches."""
        return list(
            itertools.islice(self._excerpt(key, start, end).stretches(), _optional_count("limit", limit))
        )

    @guarded
    def class_stats(self) -> list[ClassStats]:
        """For each class of each group. This needs `history`."""
        self._lvq_engine.require_history("classes are counted")
        return _overview.class_stats(self._lvq_engine)

    def _excerpt(self, key: Any, start: Any, end: Any) -> Excerpt:
        self._lvq_engine.require_history("samples are kept")
        return Excerpt(self._lvq_engine, self._lvq_engine.member(key), start, end)


def _optional_key(key: Any) -> str | None:
    return None if key is None else identifier(key, "a key")
