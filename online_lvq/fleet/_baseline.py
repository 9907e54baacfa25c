"""What is usual for one key, learned from its readings without labels."""

import math
from array import array
from collections.abc import Hashable
from typing import Any

import numpy as np

from online_lvq._kernels.discriminants import N_BASELINE_ROWS
from online_lvq._model.prototype_engine import PrototypeEngine
from online_lvq._model.sharing import NO_BASELINE, Baseline
from online_lvq.fleet._store.text import from_text, to_text

BATCH = 9  # samples, of which the median is taken. A bad reading spoils at most four windows of the nine.
MOST_FEATURES = 4096


class BaselineTracker:
    """It gathers samples into batches for `_kernels/baselines.py`. Its attributes are never edited."""

    def __init__(self, names: str | None = None, data: bytes | None = None) -> None:
        """From what `stored` gave."""
        self.baseline, self._text, self._batch = NO_BASELINE, names, b""
        if names and data:
            self.baseline = Baseline.of(from_text(names), data)
            self._batch = data[self.baseline.table.nbytes :]

    def stored(self) -> tuple[str, bytes]:
        self._text = self._text or to_text(self.baseline.names, "a feature name")
        return self._text, self.baseline.table.tobytes() + self._batch

    def see(self, x: dict[Hashable, Any], packed: bytes | str, model: PrototypeEngine) -> None:
        """For a checked reading. Its packed form is bytes if it holds only floats."""
        if type(packed) is bytes and list(x) == self.baseline.names:
            self._batch += packed
        else:
            numbers = {name: value for name, value in x.items() if type(value) is float}
            self._admit(numbers)
            self._batch += array("d", [numbers.get(name, math.nan) for name in self.baseline.names])
        if len(self._batch) >= 8 * BATCH * len(self.baseline.names) > 0:
            self.baseline, self._batch = model.updated_baseline(self.baseline, self._batch), b""
            model.use_baseline(self.baseline)

    def _admit(self, x: dict[Hashable, float]) -> None:
        names, table = self.baseline
        known = set(names)
        if new := [name for name in x if name not in known][: MOST_FEATURES - len(names)]:
            rows = np.frombuffer(self._batch).reshape(-1, len(names)) if names else np.empty((0, 0))
            batch = np.c_[rows, np.full((len(rows), len(new)), np.nan)].tobytes()
            grown = Baseline(names + new, np.c_[table, np.zeros((N_BASELINE_ROWS, len(new)))])
            self.baseline, self._batch, self._text = grown, batch, None
