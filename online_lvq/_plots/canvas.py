"""What all the pictures share."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._extras import require
from online_lvq._text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

pyplot = require("matplotlib.pyplot", "plot")


def axes(ax: "Axes | None") -> "Axes":
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def text(value: Any) -> str:
    return printable(value).replace("$", r"\$")  # or Matplotlib would read it as a formula


def class_colours(n_classes: int) -> NDArray[np.float64]:
    """One row for each class, and a last, grey one for samples of none."""
    palette = pyplot.get_cmap("tab10") if n_classes <= 10 else pyplot.get_cmap("turbo", n_classes)
    return np.vstack([palette(np.arange(n_classes)), [0.5, 0.5, 0.5, 1.0]])
