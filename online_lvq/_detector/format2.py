"""Opening a detector of checkpoint format 2, which had prototypes and forecasts, and no records.

Its prototypes stay. Their range, and the forecasts' errors, give the first records of the fast means. The
slow means start blank, with excuses for the known states, which fade as any do.
"""

import dataclasses
from collections.abc import Collection
from typing import Any

import numpy as np

from online_lvq._detector.profile import Profile
from online_lvq._kernels.habituation import QUIET
from online_lvq._kernels.records import CELLS_PER_SCALE, FIRST_SLOW, HIGH, LOW, NONE
from online_lvq._kernels.views import LEVEL, N_SCALES, N_VIEWS, RATIO, ROUGHNESS, SWING
from online_lvq._storage.part import Part

_KEPT_NUMBERS = ("n_learned", "n_inserted")
_KEPT_TABLES = ("category_counts", "positions", "wins", "spacing", "born", "usual_gaps")
_OLDEST = 200  # readings: its margins are no narrower than after so many, since most of its records are new
_REACH, _STRAY = 3.0, 4.0  # deviations of the noise, and of the channel


def converted(old: Part, named: Collection[Any]) -> Part:
    new = Profile().with_features_of(old, named).to_part(old.kind, old.settings)
    values = new.values | {name: old.values[name] for name in _KEPT_NUMBERS}
    arrays = new.arrays | {name: old.arrays[name] for name in _KEPT_TABLES if name in old.arrays}
    for j in range(len(old.values["features"])):
        spread = old.arrays["spreads"][j]
        for field in arrays["spreads"].dtype.names or ():
            arrays["spreads"][j][field] = spread[field]
        arrays["repeats"][j]["longest"] = max(spread["longest_run"] - 1, 0)
        arrays["latest_values"][j] = old.arrays["runs"][j]["value"]
        positions = old.arrays["positions"][j, : old.values["n_inserted"]]
        if spread["n_seen"] and np.isfinite(positions).any():
            # A prototype that won only once may be a spike.
            reach = _STRAY * np.sqrt(max(spread["variance"], spread["least_variance"]))
            near = positions.clip(spread["mean"] - reach, spread["mean"] + reach)
            positions = np.where(old.arrays["wins"][: len(positions)] > 1, positions, near)
            _seed(arrays, old, j, np.nanmin(positions), np.nanmax(positions))
    return dataclasses.replace(new, values=values, arrays=arrays)


def _seed(arrays: dict[str, Any], old: Part, j: int, lowest: float, highest: float) -> None:
    track = j + 1
    spread = old.arrays["spreads"][j]
    error = old.arrays["fits"][j]["deviation"]
    noise = max(error, np.sqrt(old.arrays["usual_gaps"][j]["square"]))
    lengths = RATIO ** np.arange(N_SCALES)

    clock, trend = arrays["clocks"][track], arrays["trends"][track]
    clock["n"], clock["time"] = min(spread["n_seen"], _OLDEST), np.nan
    trend["latest"], trend["mean"], trend["variance"] = spread["latest"], spread["mean"], spread["variance"]
    trend["covariance"] = np.sqrt(spread["variance"] * max(spread["variance"] - error**2, 0.0))
    arrays["standings"][track]["n_calm"] = QUIET
    means = arrays["means"][track].reshape(N_SCALES, N_VIEWS)
    means[:, LEVEL], means[:, ROUGHNESS] = old.arrays["means"][j, 0], error  # of the state that it is in
    means[0, LEVEL] = spread["latest"]

    # A mean lies further inside the prototypes' range than a single reading does.
    inset = np.minimum(_REACH * noise, (highest - lowest) / 2) * (1 - lengths**-0.5) - noise / lengths
    known = np.full((N_SCALES, N_VIEWS, 2), NONE)
    known[:, LEVEL, HIGH], known[:, LEVEL, LOW] = highest - inset, -lowest - inset
    known[:, ROUGHNESS, HIGH] = (highest - lowest) / lengths**0.5 + 2 * noise
    known[:, ROUGHNESS, LOW] = known[:, SWING, LOW] = 0.0
    is_fast = np.arange(known.size) < FIRST_SLOW * CELLS_PER_SCALE
    for name in ("fresh", "ripe", "era_peaks"):
        arrays[name][track] = NONE
    for field in ("usual_peak", "alarm_peak", "once"):
        arrays["pasts"][field][track] = NONE
    arrays["records"][track] = np.where(is_fast, known.ravel(), NONE)
    arrays["pasts"]["excuse"][track] = np.where(is_fast, NONE, known.ravel())
