"""What a model hands to a user who asks about it."""

from dataclasses import dataclass
from typing import Any, NamedTuple


class Prototype(NamedTuple):
    """A typical sample of the class `label`, with its features `x` in the user's units."""

    x: dict[Any, float]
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
    nearest_for, nearest_against
        The nearest prototypes of the predicted class and of any other, or None where there is none.
    margin
        The squared distance to `nearest_against` less that to `nearest_for`, in the model's metric.
    shares
        Each feature's part of the margin, largest in size first. They add up to it. A positive share speaks
        for the prediction.
    overruled
        Whether the vote chose a class other than that of the nearest prototype. The margin is then negative.
    """

    prediction: Any
    probability: float
    x: dict[Any, float]
    nearest_for: Prototype | None
    nearest_against: Prototype | None
    margin: float
    shares: dict[Any, float]
    overruled: bool

    def __str__(self) -> str:
        if self.prediction is None:
            return "No prediction: nothing has been learned yet."
        headline = f"Predicted {self.prediction!r} with probability {self.probability:.3f}."
        own, rival = self.nearest_for, self.nearest_against
        if own is None or rival is None:
            return f"{headline} Fewer than two classes have been learned."
        if not self.shares:
            return f"{headline} No feature is usable, so the commonest class wins."
        if self.overruled:
            headline += f" The vote overruled the nearest prototype, which is {rival.label!r}."
        table = [["Feature", "Value", f"For {own.label!r}", f"Against {rival.label!r}", "Share"]]
        for name, share in self.shares.items():
            values = (f"{x[name]:.6g}" for x in (self.x, own.x, rival.x))
            table.append([str(name), *values, f"{share:+.3g}"])
        table.append(["Margin", "", "", "", f"{self.margin:+.3g}"])
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table]
        return "\n".join([headline, *lines])


# Pickles name a class by its module, so that has to be the public one.
Prototype.__module__ = Explanation.__module__ = "online_lvq.explain"
