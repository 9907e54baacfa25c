"""What a fleet says has happened."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Event:
    """A stretch of one key's answers: of one class, or of alarms.

    Attributes
    ----------
    id
        A number that is its own within the fleet.
    key, kind
        The kind is "class" or "anomaly".
    start, end
        In the times of the key's signal. For plain readings they are dates in UTC.
    ongoing
        Whether it is still going on. Its end and its confidence may then change.
    prediction
        The class that was announced. For an anomaly that resembled no class, it is None.
    confidence
        For a class, the mean of its probability. For an anomaly, 1 less one over its highest score.
    features, usual
        The values of the few features behind it, the weightiest first, and what is usual for each otherwise.
    label
        The commonest label that its samples have been given since, or None.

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
    [^2]: docs/events.md says when an event starts and ends.
    """

    id: int
    key: Any
    kind: Literal["class", "anomaly"]
    start: Any
    end: Any
    ongoing: bool
    prediction: Any
    confidence: float
    features: dict[Any, Any]
    usual: dict[Any, Any]
    label: Any = None


Event.__module__ = "online_lvq.fleet"
