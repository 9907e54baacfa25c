"""What `Fleet.stats` returns."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any


@dataclass(frozen=True, kw_only=True)
class KeyStats:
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


KeyStats.__module__ = "online_lvq.fleet"
