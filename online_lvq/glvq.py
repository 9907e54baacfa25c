"""Generalised learning vector quantisation."""

from typing import Any

from river.optim.base import Scheduler

from online_lvq._inputs import checks
from online_lvq._kernels import model
from online_lvq._model.classifier import LVQClassifier
from online_lvq._model.settings import constant_rate, setting, with_settings

_ACTIVATIONS = {
    "identity": model.IDENTITY,
    "sigmoid": model.SIGMOID,
    "soft-plus": model.SOFT_PLUS,
    "swish": model.SWISH,
}


def _check_activation(name: str, value: Any) -> Any:
    return (checks.one_of(*_ACTIVATIONS) if isinstance(value, str) else checks.differentiable)(name, value)


@with_settings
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
        The budget within which prototypes are inserted and evicted. "auto" is 512, and grows to at most 4,096
        while more prototypes pay. A number is a hard limit. None keeps `prototypes_per_class` fixed.
    prototypes_per_class
        How many of a class's first distinct samples become prototypes. It never has fewer after that, even
        if the budget must stretch.
    initial_prototypes
        Pairs of a dict and a label, or another model's `prototypes`.
    vote
        Whether a learned vote gives the probabilities. If not, the nearest prototype decides.
    centres, additive
        Whether the class centres, and the additive tables, take part in the vote.
    rehearsal
        How many past samples are kept, to be replayed while some class is quiet. None keeps none.
    challenger
        Whether a fresh start may take over after an abrupt drift. Like rehearsal, it needs `max_prototypes`.
    nominal_attributes
        Features whose values are categories although they are, or look like, numbers. Text needs no naming.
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
        `{label: weight}`, which multiplies the weight of each sample. Other labels weigh 1. "balanced"
        leaves learning as it is, and divides each probability by the class's frequency.
    max_features, max_classes
        Limits that catch an id used as a feature name or as a label.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from online_lvq import GLVQClassifier
    >>> accuracy = evaluate.progressive_val_score(datasets.Phishing(), GLVQClassifier(), metrics.Accuracy())
    >>> accuracy.get() > 0.89
    True

    References
    ----------
    [^1]: Sato, A. and Yamada, K. (1996). Generalized learning vector quantization. NIPS 8, 423-429.
    [^2]: Schneider, P., Biehl, M. and Hammer, B. (2009). Adaptive relevance matrices in learning vector
        quantization. Neural Computation 21(12), 3532-3561.
    """

    _kind = "GLVQClassifier"
    _loss_kind = model.GLVQ

    lr: float | Scheduler = setting(default=0.1, check=checks.rate, mutable=True, lr=constant_rate)
    activation: Any = setting(
        default="sigmoid",
        check=_check_activation,
        activation=lambda value: _ACTIVATIONS[value] if isinstance(value, str) else model.CUSTOM,
    )
    beta: float = setting(default=4.0, check=checks.positive, mutable=True, textbook=1.0, beta=float)
    distance: str = setting(
        default="squared-euclidean",
        check=checks.one_of("squared-euclidean", "euclidean"),
        rooted=lambda distance: distance == "euclidean",
    )
    discriminant: Any = setting(
        default=None,
        check=checks.optional(checks.differentiable),
        custom_discriminant=lambda value: value is not None,
    )
