"""Models for many sensors, in one SQLite file."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from online_lvq._inputs import checks
from online_lvq._model.engine import Assessment, is_unsure
from online_lvq._model.records import Explanation
from online_lvq._model.storable import engine_of, from_part, plain_engine, storable_engine
from online_lvq._storage import archive
from online_lvq.checkpoint import from_bytes
from online_lvq.detector import LVQDetector
from online_lvq.fleet import _shortcut
from online_lvq.fleet._answer import Answer
from online_lvq.fleet._engine import FleetEngine, Options
from online_lvq.fleet._event import Event
from online_lvq.fleet._models import FIRST_GROUP
from online_lvq.fleet._question import Question
from online_lvq.fleet._reports import Reports, guarded
from online_lvq.fleet._text import check_storable_label, from_text, identifier
from online_lvq.signals import Window


class Fleet(Reports):
    """A model for each key or for each group of keys, with late labels and all-or-nothing commits.

    Keys and ids are text, numbers, bytes or tuples of those. Nothing is durable until `commit`. Leaving
    a `with` block commits and closes, unless an error ends the block.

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
        A function that is given each `Event` when it starts, and again when it ends. This needs `history`.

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
    [^1]: docs/sharing.md explains groups and corrections, and docs/operations.md what a crash can lose.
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
        options = Options(
            archive.pack(storable_engine(template).template()),
            checks.whole_number()("max_loaded", max_loaded),
            checks.whole_number()("max_waiting", max_waiting),
            None if detector is None else plain_engine(detector).to_part(),
        )
        shared, history = checks.flag("shared", shared), checks.flag("history", history)
        if (megabytes := checks.optional(checks.positive)("history_mb", history_mb)) and not history:
            raise ValueError("history_mb needs history=True")
        self._lvq_engine = FleetEngine(path, options, shared, history, megabytes)
        self._lvq_engine.on_event = on_event

    def predict_one(self, key: Any, x: dict[Any, Any], *, id: Any = None, t: Any = None) -> Any:
        """The likeliest label.

        With an `id`, the reading waits for `label_one`, and a repeat of it gets the same answer. An id that
        comes again with other values is a new reading. The history dates it by its arrival, or by the
        device's time `t` where that can be right.
        """
        engine = self._lvq_engine
        found = engine.shortcut(_shortcut.answer, key, x, None) if id is None and t is None else None
        return (found or engine.run(engine.answer, key, x, id, t))[0]

    def answer_one(self, key: Any, x: dict[Any, Any], *, id: Any = None, t: Any = None) -> Answer:
        """As `predict_one`, with how far the label can be trusted."""
        engine = self._lvq_engine
        fields = engine.shortcut(_shortcut.answer, key, x, None) if id is None and t is None else None
        found = Assessment(*fields) if fields else engine.run(engine.answer, key, x, id, t)
        return Answer(
            prediction=found.prediction,
            probability=found.probability,
            novelty=found.novelty,
            unsure=is_unsure(found.probability, found.lone),
            score=found.score,
        )

    @guarded
    def predict_proba_one(self, key: Any, x: dict[Any, Any]) -> dict[Any, float]:
        """The probability of every class that the key's model knows. They add up to 1."""
        member = self._lvq_engine.member(key)
        return dict(
            member.watch(self._lvq_engine.models.assess(member, x, probabilities=True)).probabilities or {}
        )

    @guarded
    def explain_one(self, key: Any, x: dict[Any, Any]) -> Explanation:
        models, member = self._lvq_engine.models, self._lvq_engine.member(key)
        return models.model(member).explain((models.features(member, x) or {}) if member.is_signal else x)

    @guarded
    def novelty_one(self, key: Any, x: dict[Any, Any]) -> float:
        return self._lvq_engine.models.assess(self._lvq_engine.member(key), x).novelty

    @guarded
    def label_one(self, key: Any, id: Any, y: Any) -> bool:
        """Learn a waiting reading. False if its id is unknown, forgotten or already learned."""
        check_storable_label(y)
        return self._lvq_engine.traffic.label(identifier(key, "a key"), identifier(id, "an id"), y)

    def learn_one(self, key: Any, x: dict[Any, Any], y: Any, *, id: Any = None, t: Any = None) -> bool:
        """Learn a reading that comes with its label. False if its `id` has already been learned."""
        engine = self._lvq_engine
        learned = id is None and t is None and engine.shortcut(_shortcut.learn, key, x, y)
        return learned or engine.run(engine.learn, key, x, y, id, t)

    @guarded
    def observe_one(self, key: Any, x: dict[Any, Any], t: Any = None) -> Window | None:
        """As for a `SignalClassifier`, which the template must be."""
        return self._lvq_engine.traffic.observe_one(self._lvq_engine.signal(key), x, t)

    @guarded
    def observe_many(self, key: Any, X: Any, t: Any = None, *, mend_clock: bool = False) -> list[Window]:
        engine = self._lvq_engine
        return engine.traffic.observe_many(engine.signal(key), X, t, checks.flag("mend_clock", mend_clock))

    @guarded
    def label_between(self, key: Any, start: Any, end: Any, y: Any) -> int:
        """As for a `SignalClassifier`. With `history` it also labels plain readings, by their dates."""
        check_storable_label(y)
        return self._lvq_engine.traffic.label_between(self._lvq_engine.timed(key), start, end, y)

    @guarded
    def restart(self, key: Any) -> None:
        """Mark a break in the key's signal."""
        self._lvq_engine.intake.restart(self._lvq_engine.signal(key))

    @guarded
    def relabel_one(self, key: Any, id: Any, y: Any) -> bool:
        """Replace the reading's label, or with None take it back. False if that changes nothing.

        The model becomes what it would be had it never been told the old label. This needs `history`.
        """
        if y is not None:
            check_storable_label(y)
        return self._lvq_engine.relabel_one(key, id, y)

    @guarded
    def relabel_between(self, key: Any, start: Any, end: Any, y: Any) -> int:
        """As `relabel_one`, for each window that lies wholly from `start` to `end`. Counts those changed."""
        if y is not None:
            check_storable_label(y)
        return self._lvq_engine.relabel_between(key, start, end, y)

    @guarded
    def rename_class(self, old: Any, new: Any) -> None:
        """In every model, statistic and past label. If `new` is a class already, the two are merged."""
        check_storable_label(old)
        check_storable_label(new)
        self._lvq_engine.rename_class(old, new)

    @guarded
    def set_group(self, key: Any, group: Any) -> int:
        """Let the key share the model of this group. Every key starts in the group None.

        The labels that its history holds move with it, and their samples are counted. Any others stay behind.
        """
        if not self._lvq_engine.models.shared:
            raise ValueError("only a fleet that was opened with shared=True has groups")
        name = FIRST_GROUP if group is None else identifier(group, "a group")
        return self._lvq_engine.corrections.set_group(self._lvq_engine.member(key), name)

    @property
    @guarded
    def shared(self) -> bool:
        """Whether the keys of a group share one model."""
        return self._lvq_engine.models.shared

    @property
    @guarded
    def normal_classes(self) -> list[Any]:
        """The classes that are no faults: such a label also teaches the key's detector. They are stored."""
        return list(self._lvq_engine.alarms.normal)

    @normal_classes.setter
    @guarded
    def normal_classes(self, classes: Iterable[Any]) -> None:
        self._lvq_engine.require_history("classes can be called normal")
        self._lvq_engine.alarms.set_normal(checks.label_list("normal_classes", classes))

    @guarded
    def dismiss(self, question: Question) -> None:
        """Never ask about this stretch again."""
        self._lvq_engine.require_history("questions can be asked")
        if not isinstance(question, Question):
            raise TypeError(f"only a Question can be dismissed, not {question!r}")
        self._lvq_engine.traffic.dismiss(self._lvq_engine.member(question.key), question.start, question.end)

    @guarded
    def commit(self) -> None:
        """Make everything since the last commit durable, in one transaction."""
        self._lvq_engine.commit()

    @guarded
    def backup(self, path: str | os.PathLike[str]) -> None:
        """Commit, and write a copy of the fleet that is whole in one file, with every model stored whole."""
        self._lvq_engine.commit()
        self._lvq_engine.models.store_every_model()
        try:
            self._lvq_engine.database.copy_to(path)
        except sqlite3.Error as error:
            raise OSError(f"cannot write the backup {path}: {error}") from error

    def close(self) -> None:
        """Commit, store every model whole, and release the file."""
        self._lvq_engine.close(commit=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._lvq_engine.close(commit=error_type is None)

    @guarded
    def __getitem__(self, key: Any) -> Any:
        """A copy of the key's model, to inspect or deploy. To change it, assign it back."""
        if key not in self:
            raise KeyError(key)
        return from_part(self._lvq_engine.models.to_part(self._lvq_engine.member(key)))

    @guarded
    def __setitem__(self, key: Any, model: Any) -> None:
        """Give the key, or if it shares its whole group, a copy of `model`. Its statistics start afresh."""
        self._lvq_engine.assign(key, engine_of(from_bytes(archive.pack(storable_engine(model).to_part()))))

    @guarded
    def __delitem__(self, key: Any) -> None:
        if key not in self:
            raise KeyError(key)
        self._lvq_engine.delete(identifier(key, "a key"))

    @guarded
    def __contains__(self, key: Any) -> bool:
        return self._lvq_engine.store.stats(identifier(key, "a key")) is not None

    @guarded
    def __len__(self) -> int:
        return self._lvq_engine.store.count_keys()

    def __iter__(self) -> Iterator[Any]:
        engine, name = self._lvq_engine, ""
        # One query each, so that the caller may write between them.
        while name := engine.run(engine.store.key_after, name) or "":
            yield from_text(name)


def engine_of_fleet(fleet: Fleet) -> FleetEngine:
    """For the service, whose broker repeats some messages and lets labels overtake their readings."""
    return fleet._lvq_engine
