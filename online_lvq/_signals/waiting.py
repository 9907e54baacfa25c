"""Windows that have been answered, and the store in which they wait for a label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq._model.engine import is_unsure
from online_lvq._storage.part import Part, require


@dataclass(slots=True)
class Window:
    """A stretch of signal, and the answer for it.

    Attributes
    ----------
    start, end
        The times of its first reading and of its last.
    prediction, probability
        The likeliest class. They are None and 0 until the model knows one.

    Examples
    --------
    >>> from online_lvq import GLVQClassifier, SignalClassifier
    >>> model = SignalClassifier(GLVQClassifier(), window=4)
    >>> (window,) = model.observe_many([{"volts": v} for v in (1, 2, 3, 4)])
    >>> window.start, window.end, window.prediction
    (0, 3, None)

    References
    ----------
    [^1]: docs/signals.md lists the features.
    """

    start: Any
    end: Any
    prediction: Any
    probability: float
    _names: Sequence[str] = field(default=(), repr=False, compare=False)
    _values: Any = field(default=b"", repr=False, compare=False)
    _lone: bool = field(default=False, repr=False, compare=False)
    _classes: Sequence[Any] = field(default=(), repr=False, compare=False)
    _chances: Sequence[float] = field(default=(), repr=False, compare=False)
    _score: float | None = field(default=None, repr=False, compare=False)

    @property
    def probabilities(self) -> dict[Any, float]:
        """Of every class that the model knew. They add up to 1."""
        return dict(zip(self._classes, self._chances, strict=False))

    @property
    def score(self) -> float | None:
        """From a fleet's detector, once that is ready. Above 1 is an alarm."""
        return self._score

    @property
    def unsure(self) -> bool:
        """Whether the probability is a half or less, or the model has been taught only one class."""
        return is_unsure(self.probability, self._lone)

    @property
    def features(self) -> dict[Any, Any]:
        """What the wrapped model saw, as for its `explain_one` or `novelty_one`."""
        if isinstance(self._values, dict):
            return self._values.copy()
        return dict(zip(self._names, np.frombuffer(self._values).tolist(), strict=False))

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """A field that a pickle lacks gets its default."""
        Window.__init__(self, **state[1])


Window.__module__ = "online_lvq.signals"


class Waiting(NamedTuple):
    start: float
    end: float
    values: Any  # the bytes of its features; with a window of 1, the reading itself
    prediction: Any


def to_wait(windows: list[Window]) -> list[Waiting]:
    return [Waiting(w.start, w.end, w._values, w.prediction) for w in windows]


def as_matrix(windows: Sequence[Waiting], width: int) -> NDArray[np.float64]:
    """A window from before some channel appeared lacks that channel's features."""
    gap = np.full(width, np.nan).tobytes()
    data = b"".join(window.values + gap[len(window.values) :] for window in windows)
    return np.frombuffer(data).reshape(len(windows), width)


def to_part(windows: Sequence[Waiting], width: int | None) -> Part:
    """`width` is None where the values are readings."""
    values = {name: [getattr(window, name) for window in windows] for name in ("start", "end", "prediction")}
    if width is None:
        return Part("waiting", values=values | {"features": [window.values for window in windows]})
    return Part("waiting", values=values, arrays={"features": as_matrix(windows, width)})


def from_part(part: Part, width: int | None) -> list[Waiting]:
    rows: Iterable[Any]
    if width is None:
        rows = map(dict, part.values["features"])
    else:
        matrix = part.arrays["features"]
        require(matrix.shape[1:] == (width,) and matrix.dtype == float, "its windows have the wrong shape")
        rows = (row.tobytes() for row in matrix)
    columns = part.values["start"], part.values["end"], rows, part.values["prediction"]
    return [*map(Waiting._make, zip(*columns, strict=True))]
