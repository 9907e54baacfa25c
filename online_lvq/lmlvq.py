"""Large-margin learning vector quantisation."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from river.optim.base import Scheduler

from online_lvq._classifier import TEXTBOOK, LVQClassifier

_TEXTBOOK_COST: dict[str, Any] = {"margin": 0.1, "C": 1.0, "relative_margin": False}


class LMLVQClassifier(LVQClassifier):
    """Large-margin learning vector quantisation (credited to Benjamin Paassen) for streams.

    With squared distances, the cost of a sample is `d_plus + sum(h**2) / (2 * C)`. It pulls the nearest
    prototype of the sample's class, and pushes every prototype of another class whose hinge
    `h = d_plus - d + margin` is positive. `textbook()` gives the algorithm without our additions.

    Parameters
    ----------
    margin
        How much further than the nearest right prototype every wrong one should be.
    C
        The softness of the margin. A larger C pushes less, which is the opposite of an SVM's C.
    relative_margin
        Whether `margin` and `C` are multiples of each sample's `d_plus + d_minus`, which suits any scale and
        any number of prototypes. If not, they are squared distances.

    The other parameters are those of `GLVQClassifier`.

    Examples
    --------
    >>> from online_lvq import LMLVQClassifier
    >>> model = LMLVQClassifier()
    >>> model.learn_one({"celsius": 21.0}, "ok")
    >>> model.learn_one({"celsius": 95.0}, "fault")
    >>> model.predict_one({"celsius": 88.0})
    'fault'
    """

    _kind = "LMLVQClassifier"

    def __init__(
        self,
        *,
        lr: float | Scheduler = 0.03,
        margin: float = 0.2,
        C: float = 0.3,
        relative_margin: bool = True,
        step: str = "bounded",
        relevance: str | None = "diagonal",
        rank: int | None = None,
        relevance_lr: float | None = None,
        max_prototypes: int | None = 512,
        prototypes_per_class: int = 1,
        initial_prototypes: Iterable[tuple[Mapping[Any, float], Any]] | None = None,
        vote: bool = True,
        scaling: str | None = "robust",
        ranges: Mapping[Any, tuple[float, float]] | None = None,
        absent: str = "missing",
        classes: Iterable[Any] | None = None,
        class_weight: Mapping[Any, float] | None = None,
        max_features: int = 10_000,
        max_classes: int = 1_000,
    ) -> None:
        self._start_with(locals())

    @classmethod
    def textbook(cls, **settings: Any) -> Self:
        """The plain algorithm: fixed prototypes, no relevances, plain min/max, and the nearest wins.

        This only picks constructor arguments, and `settings` overrides any of them.
        """
        return cls(**TEXTBOOK | _TEXTBOOK_COST | settings)
