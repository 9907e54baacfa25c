"""What the alarms that were called normal excuse."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._detector import footprints
from online_lvq._detector.footprints import PLACES_IN_A_TRACK, RUN, Footprint, tracks_and_cells
from online_lvq._detector.profile import Profile, parts_of
from online_lvq._kernels.habituation import QUIET
from online_lvq._kernels.records import (
    CELLS_PER_SCALE,
    JOINT,
    LOW,
    N_FAST,
    NONE,
)
from online_lvq._kernels.views import DAILY, LEVEL, N_SCALES, ROUGHNESS, SWING, place

SLACK = 0.15  # of how far a normal alarm went, by which its next visit may differ
_STILL_CELLS = [
    RUN,
    *(2 * place(view, scale) + LOW for view in (ROUGHNESS, SWING) for scale in range(N_SCALES)),
]

# An excuse holds only while the single values, in the cell `guard`, reach `least`. So a glitch hides no leak.
EXCUSE = np.dtype([("place", "<i8"), ("guard", "<i8"), ("least", "<f8"), ("reach", "<f8")])

Excuses = NDArray[Any]


def excuses_of(normal: Footprint, n: int) -> Excuses:
    """As far as it went. A level that it stayed at, or a standstill, is excused however long it lasts."""
    tracks, cells = tracks_and_cells(normal["place"])
    scales, views, _ = parts_of(cells)
    is_broken = normal["nearest"] < np.inf
    is_state = is_broken & (scales < N_FAST) & np.isin(views, (LEVEL, DAILY)) & (n >= QUIET)
    firsts = (normal["place"] - scales * CELLS_PER_SCALE)[is_state]
    places = np.append(normal["place"], firsts[:, None] + CELLS_PER_SCALE * np.arange(1, N_SCALES))
    reaches = normal["furthest"] + SLACK * (normal["furthest"] - normal["limit"])
    reaches = np.append(reaches, reaches[is_state].repeat(N_SCALES - 1))
    stills = (tracks[cells == RUN, None] * PLACES_IN_A_TRACK + _STILL_CELLS).ravel()
    places = np.append(places, stills)
    reaches = np.append(reaches, np.full(len(stills), np.inf))
    excuses = np.zeros(len(places), EXCUSE)
    excuses["place"], excuses["least"], excuses["reach"] = places, NONE, reaches
    is_leap = is_new_level(normal) & (normal["nearest"] > normal["limit"] + 2 * normal["margin"])
    is_leap &= normal["nearest"] > (normal["limit"] + normal["furthest"]) / 2
    is_alone = np.bincount(tracks, is_new_level(normal))[tracks] == 1
    for leap in normal[is_leap & is_alone]:
        own = places // PLACES_IN_A_TRACK == leap["place"] // PLACES_IN_A_TRACK
        excuses["guard"][own], excuses["least"][own] = leap["place"], _least(leap)
    return excuses


def holding(excuses: Excuses, found: Footprint, so_far: Footprint) -> Excuses:
    """Those whose guards the present values reach, or where those are back to normal, the earlier ones."""
    guards = footprints.furthest_at(found, excuses["guard"])
    guards = np.where(guards > NONE, guards, footprints.furthest_at(so_far, excuses["guard"]))
    return excuses[guards >= excuses["least"]]


def reaches_in(excuses: Excuses, found: Footprint) -> NDArray[Any]:
    """How far each row of the footprint is excused."""
    reaches = np.full(len(found), NONE)
    excuses = excuses[footprints.furthest_at(found, excuses["place"]) > NONE]
    np.maximum.at(reaches, found["place"].searchsorted(excuses["place"]), excuses["reach"])
    return reaches


def is_new_level(found: Footprint) -> NDArray[Any]:
    """The rows in which a feature's single values broke their limit."""
    tracks, cells = tracks_and_cells(found["place"])
    return (tracks != JOINT) & (cells // 2 == place(LEVEL, 0)) & (found["nearest"] < np.inf)


def _least(rows: Footprint) -> Any:
    """Short of this, a value is not at their level."""
    return rows["nearest"] - np.maximum(rows["margin"], SLACK * (rows["nearest"] - rows["limit"]))


def known_levels(state: Profile, levels: Footprint) -> Footprint:
    """A row for each value that is at one of these levels. It passes no limit."""
    values = footprints.values_at(state, *tracks_and_cells(levels["place"]))
    rows = (values > np.maximum(levels["limit"], _least(levels))).nonzero()[0]
    rows = rows[np.unique(levels["place"][rows], return_index=True)[1]]
    levels, values = levels[rows], values[rows]
    return footprints.footprint(state, levels["place"], values, values, levels["margin"])
