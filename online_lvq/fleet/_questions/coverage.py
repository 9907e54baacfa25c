"""Choosing the samples that best stand for the rest: greedy facility location (Nemhauser et al., 1978)."""

import warnings
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
QUANTILES, SPAN = (0.02, 0.5, 0.98), 4.0  # the outer two lie about so many deviations apart
OWN_LEVEL = 0.5  # the share of a key's mean that is taken from its points, since mountings differ


class Space:
    """Runs of windows as points."""

    def __init__(self, runs: list[Floats], keys: list[str]) -> None:
        rows, lengths = np.vstack(runs), np.array([*map(len, runs)])
        quantile = np.nanquantile if np.isnan(rows).any() else np.quantile
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of features never present
            low, self._origin, high = np.nan_to_num(quantile(rows, QUANTILES, axis=0)).reshape(3, -1)
        self._scale = SPAN / np.where(high - low > 1e-100, high - low, np.inf)
        rows, starts = self.standard(rows), lengths.cumsum() - lengths
        points = np.add.reduceat(rows, starts) / lengths[:, None]
        # Of each run's windows about its point.
        self.scatter = (
            np.add.reduceat(((rows - points.repeat(lengths, axis=0)) ** 2).sum(axis=1), starts) / lengths
        )
        same_key = np.equal.outer(*[np.unique(keys, return_inverse=True)[1]] * 2)
        points -= OWN_LEVEL * (same_key @ points) / (same_key.sum(axis=1, keepdims=True) + 2)
        squares = (points**2).sum(axis=1)
        distances = (squares[:, None] + squares - 2 * points @ points.T).clip(min=0)
        self.distances = distances / (distances.mean() or 1.0)  # squared

    def standard(self, rows: Floats) -> Floats:
        return np.nan_to_num((rows - self._origin) * self._scale).clip(-SPAN, SPAN)


def cover(distances: Floats, weights: Floats, merits: Floats, nearest: Floats) -> Iterator[tuple[float, int]]:
    """Each point in turn that most shortens the weighted distances to a chosen one, with that gain.

    `nearest` has each point's distance to those chosen before. A gain counts times the point's merit.
    """
    merits = merits.copy()
    for _ in range(len(merits)):
        gains = merits * ((nearest - distances).clip(min=0) @ weights + 1e-9)
        best = int(gains.argmax())
        yield float(gains[best]), best
        nearest, merits[best] = np.minimum(nearest, distances[best]), -1.0
