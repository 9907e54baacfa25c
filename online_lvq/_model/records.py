"""What a model hands to a user who asks about it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from online_lvq._text import aligned, printable, shown


class Prototype(NamedTuple):
    """A typical sample of a class.

    Attributes
    ----------
    x
        Its features, in the user's units.
    label
        Its class.

    Examples
    --------
    >>> from online_lvq import GLVQClassifier
    >>> model = GLVQClassifier()
    >>> model.learn_many([{"celsius": 21.0}, {"celsius": 95.0}], ["ok", "fault"])
    >>> model.prototypes[1]
    Prototype(x={'celsius': 95.0}, label='fault')

    References
    ----------
    [^1]: Kohonen, T. (1990). The self-organizing map. Proceedings of the IEEE 78(9), 1464-1480.
    """

    x: dict[Any, Any]
    label: Any


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Why a model answered as it did. `str()` gives it as a table.

    Attributes
    ----------
    prediction, probability
        As `predict_one` and `predict_proba_one` give them.
    x
        The features that the model used.
    runner_up
        The next likeliest class, or None.
    evidence
        The log-odds of the prediction against the runner-up, by the part of the model that gave them. They
        add up to the logarithm of the ratio of the two probabilities.
    strengths
        Roughly how much of those log-odds each reading gave, the strongest for the prediction first.
    usual
        `usual[label][feature]`, for the prediction and the runner-up: a value typical of that class.
    nearest_for, nearest_against
        The nearest prototypes of the predicted class and of any other, or None where there is none.
    margin
        The squared distance to `nearest_against` less that to `nearest_for`, in the model's metric.
    shares
        Each feature's part of the margin, largest in size first. They add up to it. A positive share speaks
        for the prediction.
    overruled
        Whether the vote chose a class other than that of the nearest prototype. The margin is then negative.

    Examples
    --------
    >>> from online_lvq import GLVQClassifier
    >>> model = GLVQClassifier()
    >>> model.learn_many([{"celsius": 21.0}, {"celsius": 95.0}], ["ok", "fault"])
    >>> explanation = model.explain_one({"celsius": 88.0})
    >>> explanation.prediction, explanation.runner_up, list(explanation.strengths)
    ('fault', 'ok', ['celsius'])

    References
    ----------
    [^1]: docs/how-it-works.md describes the parts that give the evidence.
    """

    prediction: Any
    probability: float
    x: dict[Any, Any]
    nearest_for: Prototype | None
    nearest_against: Prototype | None
    margin: float
    shares: dict[Any, float]
    overruled: bool
    runner_up: Any = None
    evidence: dict[str, float] = field(default_factory=dict)
    strengths: dict[Any, float] = field(default_factory=dict)
    usual: dict[Any, dict[Any, Any]] = field(default_factory=dict)

    def __str__(self) -> str:
        if self.prediction is None:
            return "No prediction: nothing has been learned yet."
        headline = f"Predicted {self.prediction!r} with probability {self.probability:.3f}"
        if self.nearest_against is None or self.runner_up is None:
            return f"{headline}. Fewer than two classes have been learned."
        if not self.shares:
            return f"{headline}. No feature is usable, so the commonest class wins."
        headline += f", ahead of {self.runner_up!r}."
        if self.overruled:
            headline += f" The vote overruled the nearest prototype, which is {self.nearest_against.label!r}."
        table = [["Feature", "Value", *(f"Usual for {label!r}" for label in self.usual), "Strength"]]
        for name, strength in self.strengths.items():
            values = (shown(x[name]) for x in (self.x, *self.usual.values()))
            table.append([printable(name), *values, f"{strength:+.2f}"])
        parts = ", ".join(f"{part} {odds:+.2f}" for part, odds in self.evidence.items())
        return "\n".join([headline, *aligned(table), f"Log-odds by part: {parts}."])


# Pickles name a class by its module, so that has to be the public one.
Prototype.__module__ = Explanation.__module__ = "online_lvq.explain"
