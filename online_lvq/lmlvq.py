"""Large-margin learning vector quantisation."""

from river.optim.base import Scheduler

from online_lvq._inputs import checks
from online_lvq._kernels import model
from online_lvq._model.classifier import LVQClassifier
from online_lvq._model.settings import constant_rate, setting, with_settings


@with_settings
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

    References
    ----------
    [^1]: Weinberger, K. and Saul, L. (2009). Distance metric learning for large margin nearest neighbor
        classification. JMLR 10, 207-244. Its cost pulls and pushes in the same way.
    [^2]: Schneider, P., Biehl, M. and Hammer, B. (2009). Adaptive relevance matrices in learning vector
        quantization. Neural Computation 21(12), 3532-3561.
    """

    _kind = "LMLVQClassifier"
    _loss_kind = model.LMLVQ

    lr: float | Scheduler = setting(default=0.03, check=checks.rate, mutable=True, lr=constant_rate)
    margin: float = setting(default=0.2, check=checks.at_least_zero, mutable=True, textbook=0.1, margin=float)
    C: float = setting(default=0.3, check=checks.positive, mutable=True, textbook=1.0, softness=float)
    relative_margin: bool = setting(default=True, check=checks.flag, textbook=False, relative_margin=bool)
