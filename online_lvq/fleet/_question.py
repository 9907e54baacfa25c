"""What a fleet would like to be told."""

from dataclasses import dataclass
from typing import Any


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
    [^2]: docs/events.md says how questions are chosen.
    """

    key: Any
    start: Any
    end: Any
    reason: str


Question.__module__ = "online_lvq.fleet"
