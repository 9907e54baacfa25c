"""Models for many sensors, in one SQLite file."""

import inspect
import itertools
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, Self, cast

from online_lvq._inputs import checks
from online_lvq._model.engine import is_unsure
from online_lvq._model.records import Explanation
from online_lvq._model.storable import engine_of, from_part, plain_engine, storable_engine
from online_lvq._storage import archive
from online_lvq.checkpoint import from_bytes
from online_lvq.detector import LVQDetector
from online_lvq.fleet import _edits, _reports
from online_lvq.fleet._core import Core
from online_lvq.fleet._excerpts import Excerpt
from online_lvq.fleet._messages import Reading, Reply, Stretch
from online_lvq.fleet._questions.choosing import MOST_QUESTIONS, choose_questions
from online_lvq.fleet._records import (
    Answer,
    ClassStats,
    Condition,
    Event,
    KeyStats,
    LabelledStretch,
    Question,
    Record,
)
from online_lvq.fleet._store.text import check_storable_label, from_text, identifier
from online_lvq.fleet._templates import Templates
from online_lvq.signals import Window

_count = checks.whole_number(sys.maxsize - 1)
_optional_count = checks.optional(_count)


class Fleet:
    """A model for each key or for each group of keys, with late labels and all-or-nothing commits.

    Keys and ids are text, numbers, bytes or tuples of those. A time is a datetime, a number or ISO 8601
    text. The names in a nested reading are joined by dots. Nothing is durable until `commit`. Leaving a
    `with` block commits and closes, unless an error ends the block.

    Parameters
    ----------
    template
        Each new key starts from a copy of this model, trained or not. Stored keys keep their own settings.
    path
        The SQLite file. With None, nothing outlasts the fleet.
    max_loaded
        How many models are held in RAM. The rest stay on disk.
    max_waiting
        How many of each key's latest ids are remembered, to await a label and to spot a redelivery.
    shared
        Whether the keys of a group share one model, so that a label on any of them helps them all. Keys that
        the file already has then pass on what they have learned, and a warning says what carried over.
    history
        Whether the file keeps each key's readings or windows, with their answers and labels. A label can then
        come days later, and can be corrected. The file remembers this and `shared`, so both stay on.
    history_mb
        About how many megabytes the history may take. By default, what the file was last given, or 1,000.
    detector
        Each key gets a copy of this `LVQDetector`, which observes its readings or its windows. Stored ones
        take over its sensitivity.
    on_event
        A function that is given each `Event` when it starts, and again when it ends. It is called after
        the `commit` that holds the event, or without a `path` at once. This needs `history`.

    Examples
    --------
    >>> from online_lvq import Fleet, GLVQClassifier
    >>> with Fleet(GLVQClassifier(), shared=True) as fleet:
    ...     fleet.predict_one("pump-7", {"celsius": 21.0}, id=17)
    ...     fleet.label_one("pump-7", 17, "ok")
    ...     fleet.predict_one("pump-8", {"celsius": 22.0})
    True
    'ok'

    References
    ----------
    [^1]: docs/fleet.md explains groups and corrections, and docs/operations.md what a crash can lose.
    [^2]: SQLite's write-ahead log: https://sqlite.org/wal.html
    """

    def __init__(
        self,
        template: Any,
        *,
        path: str | os.PathLike[str] | None = None,
        max_loaded: int = 256,
        max_waiting: int = 10_000,
        shared: bool = False,
        history: bool = False,
        history_mb: float | None = None,
        detector: LVQDetector | None = None,
        on_event: Callable[[Event], Any] | None = None,
    ) -> None:
        if not isinstance(detector, LVQDetector | None):
            raise TypeError(f"detector must be an LVQDetector, not a {type(detector).__name__}")
        if on_event is not None and not (callable(on_event) and history):
            raise ValueError("on_event must be a function, and needs history=True")
        if inspect.iscoroutinefunction(on_event) or inspect.iscoroutinefunction(type(on_event).__call__):
            raise TypeError("on_event must not be async; let a plain function put the event on a queue")
        templates = Templates(
            archive.pack(storable_engine(template).template()),
            None if detector is None else plain_engine(detector).to_part(),
        )
        max_loaded = checks.whole_number()("max_loaded", max_loaded)
        max_waiting = checks.whole_number()("max_waiting", max_waiting)
        shared = checks.flag("shared", shared)
        history = checks.flag("history", history)
        if (megabytes := checks.optional(checks.positive)("history_mb", history_mb)) and not history:
            raise ValueError("history_mb needs history=True")
        self._lvq_core = core = Core(path, templates, max_loaded, max_waiting, shared, megabytes, history)
        self._lvq_run, self._lvq_pipeline = core.run, core.pipeline  # a user's subclass may have a `_run`
        core.listen(on_event)

    # Readings

    def predict_one(self, key: Any, x: dict[Any, Any], *, id: Any = None, t: Any = None) -> Any:
        """The likeliest label.

        With an `id`, the reading waits for `label_one`, and a repeat of it gets the same answer. An id that
        comes again with other values is a new reading. The history dates it by its arrival, or by the
        device's time `t` where that can be right.
        """
        outcome = self._lvq_run(self._lvq_pipeline.observe, Reading(key, x, time.time(), id, t))
        return outcome.replies[0].answer.prediction

    def answer_one(self, key: Any, x: dict[Any, Any], *, id: Any = None, t: Any = None) -> Answer:
        """As `predict_one`, with how far the label can be trusted."""
        outcome = self._lvq_run(self._lvq_pipeline.observe, Reading(key, x, time.time(), id, t))
        found = outcome.replies[0].answer
        return Answer(
            prediction=found.prediction,
            probability=found.probability,
            novelty=found.novelty,
            unsure=is_unsure(found.probability, found.lone),
            score=found.score,
        )

    def learn_one(self, key: Any, x: dict[Any, Any], y: Any, *, id: Any = None, t: Any = None) -> bool:
        """Learn a reading that comes with its label. False if its `id` has already been learned.

        If the reading has just been answered, or was answered with this `t`, that sample gets the label.
        """
        check_storable_label(y)
        return not self._lvq_run(self._lvq_pipeline.observe, Reading(key, x, time.time(), id, t, y)).is_repeat

    def observe_one(self, key: Any, x: dict[Any, Any], t: Any = None) -> Window | None:
        """As for a `SignalClassifier`, which the template must be."""
        outcome = self._lvq_run(self._lvq_pipeline.observe, Reading(key, x, time.time(), t=t, form="one"))
        return _window(outcome.replies[0]) if outcome.replies else None

    def observe_many(self, key: Any, X: Any, t: Any = None, *, mend_clock: bool = False) -> list[Window]:
        reading = Reading(key, X, time.time(), t=t, form="block")
        if checks.flag("mend_clock", mend_clock):
            reading.form = "mended block"
        return [*map(_window, self._lvq_run(self._lvq_pipeline.observe, reading).replies)]

    def restart(self, key: Any) -> None:
        """Mark a break in the key's signal."""
        self._lvq_run(self._lvq_pipeline.observe, Reading(key, [], time.time(), form="block", restart=True))

    def predict_proba_one(self, key: Any, x: dict[Any, Any]) -> dict[Any, float]:
        """The probability of every class that the key's model knows. They add up to 1."""
        return dict(self._lvq_run(self._lvq_pipeline.ask, key, x, time.time(), True).probabilities or {})

    def novelty_one(self, key: Any, x: dict[Any, Any]) -> float:
        return self._lvq_run(self._lvq_pipeline.ask, key, x).novelty

    def explain_one(self, key: Any, x: dict[Any, Any]) -> Explanation:
        return self._lvq_run(self._lvq_pipeline.explain, key, x)

    # Labels

    def label_one(self, key: Any, id: Any, y: Any) -> bool:
        """Learn a waiting reading. False if its id is unknown, forgotten or already learned."""
        return _label(self, key, id, y, False) > 0

    def label_between(self, key: Any, start: Any, end: Any, y: Any) -> int:
        """As for a `SignalClassifier`. With `history` it also labels plain readings, by their times."""
        return _label(self, key, Stretch(start, end), y, False)

    def relabel_one(self, key: Any, id: Any, y: Any) -> bool:
        """Replace the reading's label, or with None take it back. False if that changes nothing.

        The model becomes what it would be had it never been told the old label. This needs `history`.
        """
        return _label(self, key, id, y, True) > 0

    def relabel_between(self, key: Any, start: Any, end: Any, y: Any) -> int:
        """As `relabel_one`, for each window that lies wholly from `start` to `end`. Counts those changed."""
        return _label(self, key, Stretch(start, end), y, True)

    def rename_class(self, old: Any, new: Any) -> None:
        """In every model, statistic and past label. If `new` is a class already, the two are merged."""
        check_storable_label(old)
        check_storable_label(new)
        self._lvq_run(_edits.rename_class, self._lvq_pipeline, old, new)

    def set_group(self, key: Any, group: Any) -> int:
        """Let the key share the model of this group. Every key starts in the group None.

        The labels that its history holds move with it, and their samples are counted. Any others stay behind.
        """
        n_moved = self._lvq_run(_edits.set_group, self._lvq_pipeline, key, group)
        self._lvq_core.finish_relearning()
        return n_moved

    def relearn(self, key: Any) -> None:
        """The machine was overhauled, so its normal starts afresh. Its history and the names stay."""
        self._lvq_run(_edits.start_afresh, self._lvq_pipeline, key)

    def mute(self, key: Any, until: Any) -> None:
        """Until that date the key's readings are recorded, but make no event and no normal. None ends it."""
        self._lvq_pipeline.history.require("a key can be muted")
        self._lvq_run(_edits.mute, self._lvq_pipeline, key, until, time.time())

    def acknowledge(self, id: int, note: str = "") -> None:
        """Someone has seen the event with this id. It keeps the note, and the time."""
        self._lvq_pipeline.history.require("events are recorded")
        self._lvq_run(_edits.acknowledge, self._lvq_pipeline, _count("id", id), note, time.time())

    @property
    def shared(self) -> bool:
        """Whether the keys of a group share one model."""
        return self._lvq_pipeline.groups.are_shared

    @property
    def normal_classes(self) -> list[Any]:
        """The classes that are no faults. An alarm with such a label is not raised again. They are stored."""
        return list(self._lvq_pipeline.cases.normal)

    @normal_classes.setter
    def normal_classes(self, classes: Iterable[Any]) -> None:
        self._lvq_pipeline.history.require("classes can be called normal")
        self._lvq_run(self._lvq_pipeline.cases.set_normal, checks.label_list("normal_classes", classes))

    def questions(self, n: int) -> list[Question]:
        """The `n` stretches most worth a label in the fleet, or all that it has. This needs `history`."""
        self._lvq_pipeline.history.require("questions can be asked")
        return self._lvq_run(
            choose_questions, self._lvq_pipeline, checks.whole_number(MOST_QUESTIONS)("n", n)
        )

    def dismiss(self, question: Question) -> None:
        """Never ask about this stretch again, nor about the other alarms that it stands for."""
        self._lvq_pipeline.history.require("questions can be asked")
        if not isinstance(question, Question):
            raise TypeError(f"only a Question can be dismissed, not {question!r}")
        self._lvq_run(_edits.dismiss, self._lvq_pipeline, question)

    # Reports

    def stats(self, key: Any) -> KeyStats:
        return self._lvq_run(_reports.stats, self._lvq_pipeline, key)

    def conditions(self, key: Any = None) -> list[Condition]:
        """How the key, or every key, is now. This needs `history`."""
        self._lvq_pipeline.history.require("conditions are followed")
        return self._lvq_run(_reports.conditions, self._lvq_pipeline, _optional_key(key))

    def events(
        self,
        key: Any = None,
        *,
        kind: Literal["class", "anomaly", "drift", "silent"] | None = None,
        start: Any = None,
        end: Any = None,
        after: Event | None = None,
        limit: int | None = None,
        newest_first: bool = False,
    ) -> list[Event]:
        """What has happened to the key, or to every key, oldest first. This needs `history`.

        `start` and `end` keep those that reach into that time. For the next page, pass the last as `after`.
        """
        self._lvq_pipeline.history.require("events are recorded")
        if not isinstance(after, Event | None):
            raise TypeError(f"after must be an Event, not {after!r}")
        checks.one_of("class", "anomaly", "drift", "silent", None)("kind", kind)
        page = _optional_count("limit", limit), checks.flag("newest_first", newest_first)
        query = _reports.EventQuery(_optional_key(key), kind, start, end, after.id if after else None, *page)
        return self._lvq_run(_reports.events, self._lvq_pipeline, query)

    def history(
        self, key: Any, *, start: Any = None, end: Any = None, thin_to: int | None = None
    ) -> list[Record]:
        """The key's samples that lie wholly from `start` to `end`, oldest first. This needs `history`.

        If there are more than `thin_to`, just so many are chosen, for a chart: the first, the last, one from
        each of the strongest anomalies, short runs spread evenly over the time, and then the latest. A chart
        leaves out what came before the key's counts last started again.
        """
        most = _optional_count("thin_to", thin_to)
        return self._lvq_run(lambda: Excerpt(self._lvq_pipeline, key, start, end).records(most))

    def labelled_stretches(
        self, key: Any, *, start: Any = None, end: Any = None, limit: int | None = None
    ) -> list[LabelledStretch]:
        """The labels of the samples that `history` gives, as stretches."""
        most = _optional_count("limit", limit)
        return self._lvq_run(
            lambda: [*itertools.islice(Excerpt(self._lvq_pipeline, key, start, end).stretches(), most)]
        )

    def class_stats(self) -> list[ClassStats]:
        """For each class of each group. This needs `history`."""
        self._lvq_pipeline.history.require("classes are counted")
        return self._lvq_run(_reports.class_stats, self._lvq_pipeline)

    # The file

    def commit(self) -> None:
        """Make everything since the last commit durable, in one transaction."""
        self._lvq_core.commit()

    def backup(self, path: str | os.PathLike[str], *, history: bool = True) -> None:
        """Commit, and write a copy of the fleet that is whole in one file, with every model stored whole.

        Without the `history` it has no keys either. It has each group's classifier and names, and the normal
        classes, for another site to start from. That needs a fleet that shares.
        """
        self._lvq_core.backup(path, checks.flag("history", history))

    def close(self) -> None:
        """Commit, store every model whole, and release the file."""
        self._lvq_core.close(commit=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._lvq_core.close(commit=error_type is None)

    # Its keys

    def __getitem__(self, key: Any) -> Any:
        """A copy of the key's model, to inspect or deploy. To change it, assign it back."""
        return from_part(self._lvq_run(_edits.copy_of, self._lvq_pipeline, key))

    def __setitem__(self, key: Any, model: Any) -> None:
        """Give the key, or if it shares its whole group, a copy of `model`. Its statistics start afresh."""
        engine = engine_of(from_bytes(archive.pack(storable_engine(model).to_part())))
        self._lvq_run(_edits.assign, self._lvq_pipeline, identifier(key, "a key"), engine, time.time())

    def __delitem__(self, key: Any) -> None:
        self._lvq_run(_edits.delete, self._lvq_pipeline, key)

    def __contains__(self, key: Any) -> bool:
        return self._lvq_run(self._lvq_pipeline.store.keys.has, identifier(key, "a key"))

    def __len__(self) -> int:
        return self._lvq_run(self._lvq_pipeline.store.keys.count)

    def __iter__(self) -> Iterator[Any]:
        name = ""
        # One query each, so that the caller may write between them.
        while name := self._lvq_run(self._lvq_pipeline.store.keys.after, name) or "":
            yield from_text(name)


def _label(fleet: Fleet, key: Any, where: Any, y: Any, replace: bool) -> int:
    outcome = fleet._lvq_run(fleet._lvq_pipeline.label, key, where, y, replace, time.time())
    if replace:
        fleet._lvq_core.finish_relearning()
    return outcome.receipts[-1].n_changed


def _window(reply: Reply) -> Window:
    window, answer = cast(Window, reply.window), reply.answer
    chances = answer.probabilities or {}
    window.prediction, window.probability = answer.prediction, answer.probability
    window._classes, window._chances = list(chances), list(chances.values())
    window._lone, window._score = answer.lone, answer.score
    return window


def _optional_key(key: Any) -> str | None:
    return None if key is None else identifier(key, "a key")
