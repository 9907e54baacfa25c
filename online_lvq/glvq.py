"""Generalised learning vector quantisation."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from river.optim.base import Scheduler

from online_lvq._classifier import TEXTBOOK, LVQClassifier

_TEXTBOOK_COST: dict[str, Any] = {"beta": 1.0}


class GLVQClassifier(LVQClassifier):
    """Generalised learning vector quantisation (Sato and Yamada, 1996) for streams.

    The cost of a sample is `activation(mu)`, where `mu = (d_plus - d_minus) / (d_plus + d_minus)` compares
    its distances to the nearest prototype of its own class and of any other. The defaults need no scaler
    and no tuning. `textbook()` gives the published algorithm.

    Parameters
    ----------
    lr
        The learning rate: a number, or one of `river.optim.schedulers`.
    activation
        "identity", "sigmoid", "soft-plus", "swish", or an object with `value(mu)` and `slope(mu)`.
    beta
        The steepness of the activation. Larger values learn only near the class borders.
    distance
        "squared-euclidean" or "euclidean".
    discriminant
        In place of `mu`: an object with `value(d_plus, d_minus)`, and `slope(d_plus, d_minus)` that returns
        both partial derivatives.
    step
        "bounded" is free of scale and cannot diverge. "gradient" is exactly `w -= lr * dE/dw`.
    relevance
        The learned metric: "diagonal", "matrix", "local-matrix" (one for each class) or None.
    rank
        The number of rows of each matrix. None is full rank.
    relevance_lr
        The metric's learning rate. None follows `lr`.
    max_prototypes
        The budget within which prototypes are inserted and evicted. None keeps `prototypes_per_class` fixed.
    prototypes_per_class
        How many of a class's first distinct samples become prototypes. It never has fewer after that, even
        if the budget must stretch.
    initial_prototypes
        Pairs of a dict and a label, or another model's `prototypes`.
    vote
        Whether the nearest prototypes vote, with calibrated probabilities. If not, the nearest decides.
    scaling
        "robust" is a running min/max that ignores spikes and follows lasting changes. "minmax" is the
        all-time range. None uses the features as they are.
    ranges
        `{feature: (low, high)}` for features whose range is known.
    absent
        What an absent key means: "missing", or "zero" for one-hot and count features.
    classes
        Labels known in advance. They are equally likely until something is learned.
    class_weight
        `{label: weight}`, which multiplies the weight of each sample. Other labels weigh 1.
    max_features, max_classes
        Limits that catch an id used as a feature name or as a label.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from online_lvq import GLVQClassifier
    >>> accuracy = evaluate.progressive_val_score(datasets.Phishing(), GLVQClassifier(), metrics.Accuracy())
    >>> accuracy.get() > 0.89
    True
    """

    _kind = "GLVQClassifier"

    def __init__(
        self,
        *,
        lr: float | Scheduler = 0.1,
        activation: Any = "sigmoid",
        beta: float = 4.0,
        distance: str = "squared-euclidean",
        discriminant: Any = None,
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
        """The published algorithm: fixed prototypes, no relevances, plain min/max, and the nearest wins.

        This only picks constructor arguments, and `settings` overrides any of them.
        """
        return cls(**TEXTBOOK | _TEXTBOOK_COST | settings)
