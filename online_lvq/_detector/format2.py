"""Opening a detector of checkpoint format 2, which had prototypes and forecasts, and no records.

Its prototypes stay. What they span becomes the record of single readings. The other cells start blank, with
excuses for the known states, and those fade as any do.
"""

import dataclasses
from collections.abc import Collection
from typing import Any

import numpy as np

from online_lvq._detector.profile import Profile
from online_lvq._kernels.habituation import QUIET, WARM_UP
from online_lvq._kernels.records import HIGH, LOW, NONE
from online_lvq._kernels.views import LEVEL, N_SCALES, N_VIEWS, RATIO, ROUGHNESS, SWING
from online_lvq._storage.part import Part

_KEPT_NUMBERS = ("n_learned", "n_inserted")
_KEPT_TABLES = ("category_counts", "positions", "wins", "spacing", "born", "usual_gaps")
_REACH = 3.0  # deviations of the noise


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
        positions = old.arrays["positions"][j][old.arrays["wins"] > 0]
        positions, fit = positions[np.isfinite(positions)], old.arrays["fits"][j]
        if len(positions) and fit["n"]:
            noise = max(fit["deviation"], np.sqrt(old.arrays["usual_gaps"][j]["square"]))
            _seed(arrays, j + 1, spread, positions.min(), positions.max(), noise)
    return dataclasses.replace(new, values=values, arrays=arrays)


def _seed(
    arrays: dict[str, Any], track: int, spread: Any, lowest: float, highest: float, noise: float
) -> None:
    latest, span, lengths = spread["latest"], highest - lowest, RATIO ** np.arange(N_SCALES)
    arrays["clocks"][track]["n"], arrays["clocks"][track]["time"] = min(spread["n_seen"], WARM_UP), np.nan
    arrays["trends"][track]["latest"], arrays["trends"][track]["mean"] = latest, spread["mean"]
    arrays["standings"][track]["n_calm"] = QUIET
    means = arrays["means"][track].reshape(N_SCALES, N_VIEWS)
    means[:, LEVEL], means[:, ROUGHNESS] = latest, noise
    for name in ("records", "fresh", "ripe", "era_peaks"):
        arrays[name][track] = NONE
    for field in ("usual_peak", "alarm_peak", "once"):
        arrays["pasts"][field][track] = NONE
    arrays["records"][track].reshape(N_SCALES, N_VIEWS, 2)[0, LEVEL] = highest + noise, noise - lowest
    # A mean lies further inside the prototypes' range than a single reading does.
    inset = np.minimum(_REACH * noise, span / 2) * (1 - lengths**-0.5)
    excuses = np.full((N_SCALES, N_VIEWS, 2), NONE)
    excuses[:, LEVEL, HIGH], excuses[:, LEVEL, LOW] = highest - inset, -lowest - inset
    excuses[:, ROUGHNESS, HIGH] = span / lengths + 2 * noise
    excuses[:, ROUGHNESS, LOW] = excuses[:, SWING, LOW] = 0.0
    arrays["pasts"]["excuse"][track] = excuses.ravel()
