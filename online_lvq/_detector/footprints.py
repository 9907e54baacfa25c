"""An alarm's *footprint*: which of its detector's limits it passed, and how far.

It has a row for each such cell, in the order of their places. As in the records, lows are negated.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._detector.profile import Profile
from online_lvq._kernels.habituation import WARM_UP
from online_lvq._kernels.records import CELLS_PER_SCALE, JOINT, N_CELLS, NONE

# After a track's own cells comes one for a run of one value, and then one for each category.
RUN, CATEGORY = N_CELLS, N_CELLS + 1
PLACES_IN_A_TRACK = 1 << 32
ORIGIN_SCALE = 2

# `nearest` is the least value that broke the limit. The last three are as they were when it first passed it.
FOOTPRINT = np.dtype(
    [("place", "<i8"), *((name, "<f8") for name in ("nearest", "furthest", "limit", "margin", "origin"))]
)
Footprint = NDArray[Any]
NO_FOOTPRINT = np.empty(0, FOOTPRINT)


def tracks_and_cells(places: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    return np.divmod(places, PLACES_IN_A_TRACK)


def of_reading(state: Profile) -> Footprint:
    """For the reading that was just scored."""
    beyond = state.findings["beyond"] * (state.clocks["n"] >= WARM_UP)
    tracks = beyond.nonzero()[0]
    rows, cells = (beyond[tracks, None] >> np.arange(N_CELLS) & 1).nonzero()
    tracks = tracks[rows]
    breaches = state.breaches[tracks, cells]
    places = tracks * PLACES_IN_A_TRACK + cells
    found = footprint(state, places, breaches["value"], breaches["limit"], breaches["margin"])
    odd = (state.sensitivity * state.oddity > 1).nonzero()[0]
    if not len(odd):
        return found
    cells = np.where(state.is_nominal[odd] != 0, CATEGORY + state.reading[odd], RUN).astype(np.int64)
    values = values_at(state, odd + 1, cells)
    margins = values / (state.sensitivity * state.oddity[odd])
    return merged(found, footprint(state, (odd + 1) * PLACES_IN_A_TRACK + cells, values, 0.0, margins))


def footprint(state: Profile, places: NDArray[Any], values: Any, limits: Any, margins: Any) -> Footprint:
    found = np.empty(len(places), FOOTPRINT)
    found["place"], found["furthest"], found["limit"], found["margin"] = places, values, limits, margins
    found["nearest"] = np.where(values - limits > margins, values, np.inf)
    found["origin"] = origins(state, *tracks_and_cells(places))
    return found


def merged(earlier: Footprint, later: Footprint) -> Footprint:
    if not len(earlier):
        return later
    rows = earlier["place"].searchsorted(later["place"])
    is_known = earlier["place"].take(rows, mode="clip") == later["place"]
    both, known = earlier.copy(), rows[is_known]
    np.minimum.at(both["nearest"], known, later["nearest"][is_known])
    np.maximum.at(both["furthest"], known, later["furthest"][is_known])
    return both if is_known.all() else np.insert(both, rows[~is_known], later[~is_known])


def furthest_at(found: Footprint, places: NDArray[Any]) -> NDArray[Any]:
    """NONE where it has no row."""
    if not len(found):
        return np.full(len(places), NONE)
    rows = found["place"].searchsorted(places).clip(max=len(found) - 1)
    return np.where(found["place"][rows] == places, found["furthest"][rows], NONE)


def excesses(found: Footprint) -> NDArray[Any]:
    """In margins."""
    return (found["furthest"] - found["limit"]) / found["margin"]


def values_at(state: Profile, tracks: NDArray[Any], cells: NDArray[Any]) -> NDArray[Any]:
    """Of the reading that was just scored, or NaN. A run has its length, and a category that is present 1."""
    readings = np.append(0.0 if state.is_joint else np.nan, state.reading)[tracks]
    values = state.next_means[tracks, cells.clip(max=N_CELLS - 1) // 2] * (1 - 2 * (cells % 2))
    if cells.max(initial=0) >= RUN:
        values = np.where(cells == RUN, state.repeats["length"][tracks - JOINT - 1], values)
        values = np.where(cells >= CATEGORY, readings == cells - CATEGORY, values)
    return np.where(readings == readings, values, np.nan)


def origins(state: Profile, tracks: NDArray[Any], cells: NDArray[Any]) -> NDArray[Any]:
    """What is usual on the other side, or NaN. It follows the seasons, and not the visits of a fault."""
    own = cells.clip(max=N_CELLS - 1)
    opposite = np.maximum(own, own % CELLS_PER_SCALE + ORIGIN_SCALE * CELLS_PER_SCALE) ^ 1
    usual = state.pasts["usual_peak"][tracks, opposite]
    return np.where((usual > NONE) & (cells < N_CELLS), -usual, np.nan)
