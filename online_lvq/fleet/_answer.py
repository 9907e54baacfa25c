"""What a fleet says of one reading."""

from dataclasses import dataclass
from typing import Any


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
    [^1]: docs/sharing.md explains when a fleet is unsure.
    """

    prediction: Any
    probability: float
    novelty: float
    unsure: bool
    score: float | None = None


Answer.__module__ = "online_lvq.fleet"
