"""What is usual for one key, learned from its readings without labels."""

import math
from array import array
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._kernels.discriminants import N_BASELINE_ROWS
from online_lvq._kernels.model import LARGEST
from online_lvq._model.prototype_engine import PrototypeEngine
from online_lvq._model.sharing import NO_BASELINE, Baseline
from online_lvq.fleet._text import from_text, to_text

BATCH = 9  # samples, of which the median is taken. A bad reading spoils at most four windows of the nine.
MEMORY = 100_000  # batches
MOST_FEATURES = 4096


class BaselineTracker:
    """The running mean and deviation of each numeric feature's medians."""

    def __init__(self, names: str | None = None, data: bytes | None = None) -> None:
        """From what `stored` gave."""
        self.baseline, self._text, self._batch = NO_BASELINE, names, array("d")
        if names and data:
            self.baseline, self._batch = Baseline.of(from_text(names), data), array("d", data)
            del self._batch[: self.baseline.table.size]

    def stored(self) -> tuple[str, bytes]:
        self._text = self._text or to_text(self.baseline.names, "a feature name")
        return self._text, self.baseline.table.tobytes() + self._batch.tobytes()

    def see(self, x: dict[Hashable, Any], model: PrototypeEngine) -> None:
        """For a checked reading. The group's model says which values are far."""
        if list(x) == self.baseline.names and set(map(type, x.values())) == {float}:
            self._batch.extend(x.values())
        else:
            numbers = {name: value for name, value in x.items() if type(value) is float}
            self._admit(numbers)
            self._batch.extend([numbers.get(name, math.nan) for name in self.baseline.names])
        if len(self._batch) >= BATCH * len(self.baseline.names) > 0:
            self._absorb(*model.near_values(self.baseline.names))

    def _admit(self, x: dict[Hashable, float]) -> None:
        names, table = self.baseline
        known = set(names)
        if new := [name for name in x if name not in known][: MOST_FEATURES - len(names)]:
            rows = np.array(self._batch).reshape(-1, len(names)) if names else np.empty((0, 0))
            batch = array("d", np.c_[rows, np.full((len(rows), len(new)), np.nan)].tobytes())
            grown = Baseline(names + new, np.c_[table, np.zeros((N_BASELINE_ROWS, len(new)))])
            self.baseline, self._batch, self._text = grown, batch, None

    def _absorb(self, middle: NDArray[Any], reach: NDArray[Any]) -> None:
        names, (level, spread, weight) = self.baseline
        rows = np.array(self._batch).reshape(-1, len(names))
        finite = np.isfinite(rows)
        counts = finite.sum(axis=0)
        ordered = np.sort(np.where(finite, rows, np.nan), axis=0)  # what is missing comes last
        medians = ordered[counts // 2, np.arange(len(names))].clip(-LARGEST, LARGEST)
        seen = counts >= 3  # or one spike could be the median
        # Where the baseline and the median are far apart, the one that is near the model's range is right.
        near, apart = abs(medians - middle) <= reach, (abs(medians - level) > reach) & (weight > 0)
        seen &= near | ~apart
        afresh = seen & near & (apart | (spread > reach))
        level, spread, weight = np.where(afresh, 0.0, self.baseline.table)
        weight = np.minimum(weight + seen, MEMORY)
        gap, share = np.where(seen, medians - level, 0.0), seen / np.maximum(weight, 1.0)
        spread = np.sqrt(1.0 - share) * np.hypot(spread, gap * np.sqrt(share))
        table = np.array([level + share * gap, spread, weight])
        self.baseline, self._batch = Baseline(names, table), array("d")
