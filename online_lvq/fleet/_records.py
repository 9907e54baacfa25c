"""What a fleet reports about its keys, its history and its classes."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any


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
        Whether an anomaly is going on.
    problem
        Whether there is an alarm, or its class is not normal while some other is.
    unnamed_alarms
        How many of the anomalies in its history have no name and no label, and were not dismissed.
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
    [^1]: docs/events.md says when an event starts and ends.
    """

    key: Any
    group: Any
    state: Any
    confidence: float | None
    alarm: bool
    problem: bool
    unnamed_alarms: int
    last_seen: datetime | None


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
    [^1]: docs/sharing.md says what the history keeps, and for how long.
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
    [^1]: docs/sharing.md says how a label is corrected.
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


Condition.__module__ = Record.__module__ = "online_lvq.fleet"
LabelledStretch.__module__ = ClassStats.__module__ = "online_lvq.fleet"
