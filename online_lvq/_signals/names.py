"""The bands of a window's spectrum, and what its features are called."""

import itertools
from collections.abc import Hashable

import numpy as np

from online_lvq._kernels.windows import MOST_CORRELATED, STATISTICS

MOST_BANDS, READINGS_FOR_A_BAND = 32, 8


def band_edges(window: int) -> list[int]:
    """In bins of the spectrum. They are spaced as squares, so the low bands are the narrow ones."""
    n = min(max(window // READINGS_FOR_A_BAND, 1), MOST_BANDS)
    return [1 + k + (window // 2 - n) * k * k // (n * n) for k in range(n + 1)]


def feature_names(channels: list[Hashable], window: int, sampling_rate: float | None) -> list[str]:
    kinds, names = [*STATISTICS, *_band_names(window, sampling_rate)], []
    for j, channel in enumerate(channels):
        names += [f"{channel}, {kind}" for kind in kinds]
        names += [f"{other} with {channel}, correlation" for other in channels[: j * (j < MOST_CORRELATED)]]
    if len(set(names)) < len(names):
        raise ValueError(f"the channels' names must differ as text, and {channels} do not")
    return names


def _band_names(window: int, sampling_rate: float | None) -> list[str]:
    edges = band_edges(window)
    if sampling_rate is None:
        return [f"{low} to {high - 1} cycles a window" for low, high in itertools.pairwise(edges)]
    hertz = ((np.array(edges) - 0.5) * sampling_rate / window).clip(max=sampling_rate / 2).tolist()
    digits = next(n for n in itertools.count(2) if len({_rounded(edge, n) for edge in hertz}) == len(hertz))
    names = []
    for low, high in itertools.pairwise(hertz):
        factor, unit = (1000, "kHz") if low >= 1000 else (1, "Hz")
        names.append(f"{_rounded(low / factor, digits)} to {_rounded(high / factor, digits)} {unit}")
    return names


def _rounded(value: float, digits: int) -> str:
    return np.format_float_positional(value, digits, fractional=False, trim="-")
