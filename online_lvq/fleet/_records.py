"""Every record that a fleet gives its users."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal


class _Growing:
    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle of an earlier release lacks the later fields, which get their defaults."""
        self.__init__(**state)  # type: ignore[misc]


@dataclass(frozen=True, kw_only=True)
class Answer:
    """A fleet's answer for one reading, and how far to trust it.

    Attributes
    ----------
    prediction
        The likeliest label, or None before any is known.
    probability
        In a fleet that shares, the chance that the prediction is right, which allows for classes that nobody
        has taught yet. Otherwise it is the largest of `predict_proba_one`.
    novelty
        From 0 to 1, as `novelty_one` gives it.
    unsure
        Whether the probability is a half or less, or the model has been taught only one class.
    score
        From the key's detector: above 1 is an alarm. It is None without a detector, and until that is ready.

    Examples
    --------
    >>> from online_lvq import Fleet, GLVQClassifier
    >>> fleet = Fleet(GLVQClassifier(), shared=True)
    >>> fleet.learn_one("pump-7", {"celsius": 21.0}, "ok")
    True
    >>> answer = fleet.answer_one("pump-8", {"celsius": 95.0})
    >>> answer.prediction, answer.unsure
    ('ok', True)

    References
    ----------
    [^1]: docs/fleet.md explains when a fleet is unsure.
    """

    prediction: Any
    probability: float
    novelty: float
    unsure: bool
    score: float | None = None


@dataclass(frozen=True, kw_only=True)
class Event(_Growing):
    """A stretch of one key's answers: of one class, of alarms, of slow wear, or of silence.

    Attributes
    ----------
    id
        A number that is its own within the fleet.
    key, kind
        The kind is "class", "anomaly", "drift" or "silent".
    start, end
        In the times of the key's signal. For plain readings they are dates in UTC, or the device's counts.
    ongoing
        Whether it is still going on. Its end and its confidence may then change.
    prediction
        The class that was announced. For an anomaly it is the name that its own samples earned, or None. A
        later label does not change it.
    confidence
        For a class, the mean of its probability. For an anomaly, the chance that its prediction is right, or
        where it has none or that was corrected, 1 less one over its highest score. Otherwise 1.
    features, usual
        The values of the few features behind it, the weightiest first, and what is usual for each otherwise.
    label
        The commonest label that its samples have been given since, or None. For an anomaly, it must cover
        most of them.
    name
        What an anomaly is called by the labels as they stand: its own, or that of one like it. Or None.
    sentence
        What the detector found, in plain words. For a class it is empty.
    ranges
        For an anomaly, the lowest and the highest level that was usual for each of its features.
    acknowledged, note
        When someone acknowledged it, in UTC, or None. And what they wrote.

    Examples
    --------
    >>> from online_lvq import Fleet, GLVQClassifier
    >>> fleet = Fleet(GLVQClassifier(), history=True)
    >>> for celsius, y in [(21.0, "ok")] * 20 + [(95.0, "hot")] * 20:
    ...     _ = fleet.learn_one("pump-7", {"celsius": celsius}, y)
    >>> [(event.prediction, event.ongoing) for event in fleet.events("pump-7")]
    [('ok', False), ('hot', True)]

    References
    ----------
    [^1]: Page, E. S. (1954). Continuous inspection schemes. Biometrika 41(1/2), 100-115.
    [^2]: docs/fleet.md says when an event starts and ends.
    """

    id: int
    key: Any
    kind: Literal["class", "anomaly", "drift", "silent"]
    start: Any
    end: Any
    ongoing: bool
    prediction: Any
    confidence: float
    features: dict[Any, Any]
    usual: dict[Any, Any]
    label: Any = None
    sentence: str = ""
    name: Any = None
    ranges: dict[Any, tuple[float, float]] = field(default_factory=dict)
    acknowledged: datetime | None = None
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Question:
    """A stretch of one key's history that is worth a label.

    Answer it with `label_between`, or with `relabel_between` if it doubts a label. `dismiss` skips it.

    Attributes
    ----------
    key, start, end
        As for an `Event`.
    reason
        Why it is asked, in plain words.
    count, keys
        For a kind of alarm that has no name: how many have come, and on which keys. Otherwise 0, and none.

    Examples
    --------
    >>> from online_lvq import Fleet, GLVQClassifier
    >>> fleet = Fleet(GLVQClassifier(), shared=True, history=True)
    >>> for i in range(20):
    ...     fleet.predict_one("pump-7", {"celsius": 21.0 + i % 2})
    >>> (question,) = fleet.questions(1)
    >>> question.reason
    'Nothing of this kind has a label yet.'
    >>> fleet.label_between(question.key, question.start, question.end, "ok")
    20

    References
    ----------
    [^1]: Settles, B. (2009). Active learning literature survey. University of Wisconsin-Madison, report 1648.
    [^2]: docs/fleet.md says how questions are chosen.
    """

    key: Any
    start: Any
    end: Any
    reason: str
    count: int = 0
    keys: tuple[Any, ...] = ()


@dataclass(frozen=True, kw_only=True)
class KeyStats(_Growing):
    """How one key of a fleet is doing. A figure is None until it is known.

    Attributes
    ----------
    samples
        Labelled readings, or windows, that it has learned.
    accuracy
        Over the latest 1,000 of them, judged by the answer given when each arrived.
    prototypes
        In its model.
    waiting
        Readings and windows that await a label.
    majority_accuracy, last_label_accuracy
        What always answering the commonest of those labels, or the one before, would have scored.
    recall
        For each class among those labels, the share that was answered rightly.
    missing, novel
        Over about the latest 100 readings: the share of values that were missing, and the share of readings
        whose novelty was above 0.99.
    last_seen, last_labelled
        When a reading, and a label, last came. In UTC.
    last_drift
        When `novel` last rose past a quarter, or a challenger took over.
    reused_ids
        How often an id has come again with other values.
    group
        As given to `set_group`.
    fields
        What the service takes each field of a device's messages for, such as "measurement" or "meter".

    Examples
    --------
    >>> from online_lvq import Fleet, GLVQClassifier
    >>> fleet = Fleet(GLVQClassifier())
    >>> [fleet.learn_one("pump-7", {"celsius": 21.0}, "ok") for _ in range(2)]
    [True, True]
    >>> fleet.stats("pump-7").samples, fleet.stats("pump-7").accuracy
    (2, 0.5)

    References
    ----------
    [^1]: Bifet, A., Read, J., Zliobaite, I., Pfahringer, B. and Holmes, G. (2013). Pitfalls in benchmarking
        data stream classification and how to avoid them. ECML PKDD, 465-479.
    """

    samples: int
    accuracy: float | None
    prototypes: int
    waiting: int
    majority_accuracy: float | None = None
    last_label_accuracy: float | None = None
    recall: dict[Any, float] = field(default_factory=dict)
    missing: float | None = None
    novel: float | None = None
    last_seen: datetime | None = None
    last_labelled: datetime | None = None
    last_drift: datetime | None = None
    reused_ids: int = 0
    group: Any = None
    fields: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Condition:
    """How one key is now.

    Attributes
    ----------
    key, group
        The group is as given to `set_group`.
    state, confidence
        Those of its ongoing anomaly, if that has a name, and otherwise of its ongoing class. Or None.
    alarm
        Whether an anomaly is going on that does not have the name of a normal class.
    problem
        Whether it has an alarm or is silent. Without a detector, also whether its class is not normal while
        some other is.
    silent, drift
        Whether the whole machine is overdue, and whether slow wear is going on.
    muted_until
        When its mute ends, in UTC, or None.
    unnamed_alarms
        How many of the anomalies in its history have no name, and were not dismissed.
    last_seen
        When a reading last came, in UTC.

    Examples
    --------
    >>> from online_lvq import Fleet, GLVQClassifier
    >>> fleet = Fleet(GLVQClassifier(), history=True)
    >>> fleet.normal_classes = ["ok"]
    >>> for celsius, y in [(21.0, "ok")] * 20 + [(95.0, "hot")] * 20:
    ...     _ = fleet.learn_one("pump-7", {"celsius": celsius}, y)
    >>> [(each.key, each.state, each.problem) for each in fleet.conditions()]
    [('pump-7', 'hot', True)]

    References
    ----------
    [^1]: docs/fleet.md says when an event starts and ends.
    """

    key: Any
    group: Any
    state: Any
    confidence: float | None
    alarm: bool
    problem: bool
    unnamed_alarms: int
    last_seen: datetime | None
    silent: bool = False
    drift: bool = False
    muted_until: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Record:
    """One sample in a key's history: a reading, or a window of a signal.

    Attributes
    ----------
    start, end
        As for an `Event`. A plain reading ends when it starts.
    x
        Its features.
    prediction, probability, score
        The answer that it was given when it came. Without a detector that is ready, the score is None.
    label
        The label that it has now, or None.

    Examples
    --------
    >>> from online_lvq import Fleet, GLVQClassifier
    >>> fleet = Fleet(GLVQClassifier(), history=True)
    >>> _ = fleet.learn_one("pump-7", {"celsius": 21.0}, "ok")
    >>> _ = fleet.predict_one("pump-7", {"celsius": 22.0})
    >>> [(each.x, each.prediction, each.label) for each in fleet.history("pump-7")]
    [({'celsius': 21.0}, None, 'ok'), ({'celsius': 22.0}, 'ok', None)]

    References
    ----------
    [^1]: docs/fleet.md says what the history keeps, and for how long.
    """

    start: Any
    end: Any
    x: dict[Any, Any]
    prediction: Any
    probability: float | None
    score: float | None
    label: Any


@dataclass(frozen=True, kw_only=True)
class LabelledStretch:
    """Samples in a row that have one label.

    Attributes
    ----------
    key, start, end
        As `relabel_between` takes them.
    label
        Their class.
    samples
        How many they are.

    Examples
    --------
    >>> from online_lvq import Fleet, GLVQClassifier
    >>> fleet = Fleet(GLVQClassifier(), history=True)
    >>> for celsius, y in [(21.0, "ok")] * 3 + [(95.0, "hot")] * 2:
    ...     _ = fleet.learn_one("pump-7", {"celsius": celsius}, y)
    >>> [(each.label, each.samples) for each in fleet.labelled_stretches("pump-7")]
    [('ok', 3), ('hot', 2)]

    References
    ----------
    [^1]: docs/fleet.md says how a label is corrected.
    """

    key: Any
    start: Any
    end: Any
    label: Any
    samples: int


@dataclass(frozen=True, kw_only=True)
class ClassStats:
    """How well one group knows one class, judged by the labels that are still in the history.

    Attributes
    ----------
    group, label
        In a fleet that does not share, all keys are counted together as the group None.
    labels
        How many times it was given as a label.
    samples
        How many readings or windows those covered.
    answers
        What those samples had been answered before their label, with counts, the commonest first.

    Examples
    --------
    >>> from online_lvq import Fleet, GLVQClassifier
    >>> fleet = Fleet(GLVQClassifier(), history=True)
    >>> for _ in range(3):
    ...     _ = fleet.learn_one("pump-7", {"celsius": 21.0}, "ok")
    >>> fleet.class_stats()
    [ClassStats(group=None, label='ok', labels=3, samples=3, answers={'ok': 2, None: 1})]

    References
    ----------
    [^1]: Gama, J., Sebastiao, R. and Rodrigues, P. P. (2013). On evaluating stream learning algorithms.
        Machine Learning 90(3), 317-346.
    """

    group: Any
    label: Any
    labels: int
    samples: int
    answers: dict[Any, int]


for _record in (Answer, Event, Question, KeyStats, Condition, Record, LabelledStretch, ClassStats):
    _record.__module__ = "online_lvq.fleet"  # which pickles name
