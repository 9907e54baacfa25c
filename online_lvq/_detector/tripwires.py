"""A *tripwire* raises an alarm where a fault has been, whatever the detector has got used to."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._detector import footprints
from online_lvq._detector.excuses import Excuses, holding, reaches_in
from online_lvq._detector.footprints import NO_FOOTPRINT, PLACES_IN_A_TRACK, RUN, Footprint, tracks_and_cells
from online_lvq._detector.profile import Profile, parts_of
from online_lvq._kernels.records import (
    CELLS_PER_SCALE,
    HIGH,
    N_CELLS,
    NONE,
    STILL_BROKEN,
)
from online_lvq._kernels.views import LEVEL, ROUGHNESS, SWING, place

LEADING = 0.9  # of the greatest excess, in an alarm that broke no one limit
FAR_STEP = 4.0  # times a fault's step
FALSE_TRIPS = 3
DWELLING = 2  # the scale at which a state that is stayed in differs from one that is passed through
_STEP_CELL = 2 * place(ROUGHNESS, 0) + HIGH

TRIPWIRE = np.dtype(
    [("place", "<i8"), *((name, "<f8") for name in ("level", "ceiling", "limit", "margin", "origin"))]
)
Tripwires = NDArray[Any]


def tripwires_of(fault: Footprint, is_labelled: bool, excuses: Excuses) -> Tripwires:
    """Halfway to where it went, in the fastest means that tell it from all that is normal."""
    excess = footprints.excesses(fault)
    excuses = holding(excuses, fault, NO_FOOTPRINT)
    # A mean passes through all values on its way, but a single step can be told from a far larger one.
    is_far = excuses["reach"] > FAR_STEP * footprints.furthest_at(fault, excuses["place"])
    is_far &= tracks_and_cells(excuses["place"])[1] == _STEP_CELL
    reaches = reaches_in(excuses[~is_far], fault)
    is_dwarfed = reaches_in(excuses[is_far], fault) > NONE
    _, cells = tracks_and_cells(fault["place"])
    scales, views, _ = parts_of(cells)
    wires = np.empty(len(fault), TRIPWIRE)
    is_telling = excess > min(LEADING * excess.max(initial=0.0), 1.0)
    for name in ("place", "limit", "margin", "origin"):
        wires[name] = fault[name]
    is_apart = is_telling & (fault["furthest"] > reaches)
    start = np.where(is_apart, np.maximum(fault["limit"], reaches), fault["limit"])
    wires["level"] = np.maximum((start + fault["furthest"]) / 2, fault["limit"] + fault["margin"] / 2)
    between = np.maximum((reaches + fault["furthest"]) / 2, fault["furthest"] + fault["margin"])
    wires["ceiling"] = np.where(is_apart, np.inf, between)
    wires["ceiling"][is_dwarfed] = FAR_STEP / 2 * fault["furthest"][is_dwarfed]
    sides = fault["place"] - np.where(cells < N_CELLS, scales * CELLS_PER_SCALE, 0)
    fastest = wires[is_apart][np.unique(sides[is_apart], return_index=True)[1]]
    if (is_apart & (views == LEVEL)).any() or not is_labelled:  # only a label may overrule a label
        return fastest
    # A normal state passes through it, as a stop does through a leak's flow. The fault is to stay there.
    return np.append(fastest, wires[is_telling & (views == LEVEL) & (scales == DWELLING)])


def trusted(laid: dict[int, Tripwires], unnamed: dict[int, Footprint]) -> Tripwires:
    """Without those that have since been passed by FALSE_TRIPS alarms that are like no named one."""
    wires = np.concatenate([np.empty(0, TRIPWIRE), *laid.values()])
    since = np.repeat([*laid], [*map(len, laid.values())])
    trips = np.zeros(len(wires))
    for when, alarm in unnamed.items():
        trips += (when > since) & (footprints.furthest_at(alarm, wires["place"]) > wires["level"])
    return wires[trips < FALSE_TRIPS]


def lowest_of(wires: Tripwires) -> Tripwires:
    """Of those that have one place and one ceiling."""
    wires = np.sort(wires, order=["place", "ceiling", "level"])
    return wires[np.unique(wires[["place", "ceiling"]], return_index=True)[1]]


class Screen:
    """Most readings are far from every wire, which takes one comparison to see."""

    def __init__(self, wires: Tripwires) -> None:
        tracks, cells = tracks_and_cells(wires["place"])
        self._is_empty = not len(wires)
        self._are_means = cells.max(initial=0) < N_CELLS
        self._places, self._signs = (tracks, cells // 2), 1.0 - 2 * (cells % 2)
        self._levels = wires["level"].copy()

    def may_trip(self, state: Profile) -> bool:
        if self._is_empty or not self._are_means:
            return not self._is_empty
        return True in (state.next_means[self._places] * self._signs > self._levels).tolist()


def tripped_by(state: Profile, wires: Tripwires) -> Footprint:
    """The reading that was just scored."""
    values = footprints.values_at(state, *tracks_and_cells(wires["place"]))
    is_over = values > wires["level"]
    if not is_over.any():
        return NO_FOOTPRINT
    wires, values = wires[is_over], values[is_over]
    tracks, cells = tracks_and_cells(wires["place"])
    # It gives way as the machine's normal moves towards it. A slow mean is over when the next faster is.
    shifts = np.fmax(footprints.origins(state, tracks, cells) - wires["origin"], 0.0)
    is_mean = (cells >= CELLS_PER_SCALE) & (cells < N_CELLS)
    faster = footprints.values_at(state, tracks, cells - is_mean * CELLS_PER_SCALE)
    single = footprints.values_at(state, tracks, np.where(is_mean, cells % CELLS_PER_SCALE, cells))
    holds = np.minimum(values, faster) > wires["level"] + shifts
    holds &= np.maximum(values, single) < wires["ceiling"] + shifts
    # Under a ceiling, it must stay and not pass through.
    holds &= abs(values - single) < (wires["ceiling"] - wires["level"]) / 2
    # The step back to normal is no second fault.
    swings = state.next_means[tracks, place(SWING, 0)]
    holds &= (cells != _STEP_CELL) | (swings > values / 2)
    wires, limits = wires[holds], (wires["limit"] + shifts)[holds]
    return footprints.footprint(state, wires["place"], values[holds], limits, wires["margin"])


def blame(state: Profile, tripped: Footprint, scores: NDArray[Any]) -> None:
    """Fill the scores and the findings, as the detector does for a record that is broken."""
    excess = footprints.excesses(tripped).clip(STILL_BROKEN)
    for row in excess.argsort(kind="stable"):
        track, cell = divmod(tripped["place"][row].item(), PLACES_IN_A_TRACK)
        scores[track], finding = excess[row], state.findings[track]
        if cell == RUN:
            state.oddity[track - 1] = excess[row] / state.sensitivity
        elif cell < N_CELLS:
            scale, _, side = parts_of(cell)
            sign, other = 1 - 2 * side, state.records[track, cell ^ 1]
            finding["cause"], finding["seen"] = cell, sign * tripped["furthest"][row]
            finding["level"] = state.next_means[track, place(LEVEL, scale)]
            finding["lowest"], finding["highest"] = sorted([-sign * other, sign * tripped["limit"][row]])
