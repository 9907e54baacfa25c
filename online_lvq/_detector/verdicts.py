"""What people have said of a machine's past alarms, laid over its detector's score (docs/events.md).

The detector learns nothing from this layer. It is worked out anew whenever a verdict changes, so the order
of the verdicts does not matter, and each can be undone.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq._detector import footprints
from online_lvq._detector.footprints import NO_FOOTPRINT, PLACES_IN_A_TRACK, RUN, Footprint, tracks_and_cells
from online_lvq._detector.profile import Profile, parts_of
from online_lvq._kernels.detection import HIGHEST_SCORE
from online_lvq._kernels.habituation import QUIET
from online_lvq._kernels.records import (
    CELLS_PER_SCALE,
    HIGH,
    JOINT,
    LOW,
    N_CELLS,
    N_FAST,
    NONE,
    STILL_BROKEN,
)
from online_lvq._kernels.views import DAILY, LEVEL, N_SCALES, ROUGHNESS, SWING, place

EXCUSED = 0.9999  # the score of a reading that would alarm, were it not like one that was called normal
KEENNESS = 1.5  # a margin is so many times narrower in the direction of a named fault
LEADING = 0.9  # of the greatest excess, in an alarm that broke no one limit
SLACK = 0.15  # of how far a normal alarm went, by which its next visit may differ
FAR_STEP = 4.0  # times a fault's step
DWELLING = 2  # the scale at which a state that is stayed in differs from one that is passed through
_STEP_CELL = 2 * place(ROUGHNESS, 0) + HIGH
_STILL_CELLS = [
    RUN,
    *(2 * place(view, scale) + LOW for view in (ROUGHNESS, SWING) for scale in range(N_SCALES)),
]

# An excuse holds only while the single values, in the cell `guard`, reach `least`. So a glitch hides no leak.
EXCUSE = np.dtype([("place", "<i8"), ("guard", "<i8"), ("least", "<f8"), ("reach", "<f8")])
# A tripwire raises an alarm beyond its level, whatever the detector has got used to.
TRIPWIRE = np.dtype(
    [("place", "<i8"), *((name, "<f8") for name in ("level", "ceiling", "limit", "margin", "origin"))]
)


class Direction(NamedTuple):
    """A way in which a named fault leaves the normal."""

    feature: Any
    is_rough: bool  # or else it is a shift in level
    is_up: bool


class Review(NamedTuple):
    score: float
    footprint: Footprint = NO_FOOTPRINT  # of a reading that alarms, or is excused
    is_tripped: bool = False


class Verdicts:
    def __init__(
        self,
        state: Profile,
        normal: list[tuple[Footprint, int]],
        faults: Iterable[tuple[Footprint, bool]],
        directions: Iterable[Direction],
    ) -> None:
        """A normal alarm comes with its number of readings, and a fault with whether it is labelled."""
        self.n_features = state.n_features
        self._excuses = np.concatenate([np.empty(0, EXCUSE), *(_excuses(*each) for each in normal)])
        self._levels = np.concatenate([NO_FOOTPRINT, *(each[_is_new_level(each)] for each, _ in normal)])
        wires = np.concatenate(
            [np.empty(0, TRIPWIRE), *(_tripwires(*each, self._excuses) for each in faults)]
        )
        self._wires = _lowest(wires[wires["place"] // PLACES_IN_A_TRACK <= state.n_features])
        self._wired = tracks_and_cells(self._wires["place"])
        self._keenness, self._is_keen = np.ones((state.n_features + 1, N_CELLS + 1)), False
        for feature, is_rough, is_up in directions:
            if feature in state.columns:
                cell = 2 * (ROUGHNESS if is_rough else LEVEL) + (HIGH if is_up else LOW)
                self._keenness[state.columns[feature] + 1, cell:N_CELLS:CELLS_PER_SCALE] = KEENNESS
                self._is_keen = True

    def review(self, state: Profile, so_far: bytes) -> Review:
        """Of the reading that was just scored, after those that left the footprint `so_far`.

        The scores in `state` are revised too, so that its explanation agrees.
        """
        own = state.alarm_score
        is_near = self._is_keen and KEENNESS * state.channel_scores.max() > 1
        tripped = self._tripped(state) if len(self._wires) else NO_FOOTPRINT
        if not (own > 1 or is_near or len(tripped)):
            return Review(state.latest_score)
        found, before = footprints.of_reading(state), np.frombuffer(so_far, footprints.FOOTPRINT)
        if len(self._levels):
            found = footprints.merged(found, self._known_levels(state))
        excuses = _holding(self._excuses, found, before)
        if len(tripped):  # a leap that was called normal passes the wires of any smaller fault
            reaches = _reaches(excuses[excuses["least"] > NONE], tripped)
            tripped = tripped[tripped["furthest"] > reaches + tripped["margin"]]
        if len(excuses) or len(self._levels) or len(tripped) or own <= 1:
            scores = self._scores(state, found, before, excuses)
            if max(np.linalg.norm(scores[1:]), scores[JOINT]) <= 1 and len(tripped):
                _blame(state, tripped, scores)
            score = min(max(float(np.linalg.norm(scores[1:])), scores[JOINT].item()), HIGHEST_SCORE)
            if score <= 1 and own <= 1:
                return Review(state.latest_score)
            state.channel_scores[:], state.findings["score"][JOINT] = scores[1:], scores[JOINT]
            state.alarm_score = state.latest_score = score if score > 1 else EXCUSED
            state.measured = False
        # A tripwire must not lay another, or each would lie lower than the last.
        tripped["limit"], tripped["nearest"] = tripped["furthest"], np.inf
        return Review(state.latest_score, footprints.merged(found, tripped), len(tripped) > 0)

    def _scores(
        self, state: Profile, found: Footprint, so_far: Footprint, excuses: NDArray[Any]
    ) -> NDArray[Any]:
        """For each track."""
        (tracks, cells), reaches = tracks_and_cells(found["place"]), _reaches(excuses, found)
        excess = (found["furthest"] - np.maximum(reaches, found["limit"])) / found["margin"]
        is_broken = state.findings["broken"][tracks] >> cells.clip(max=N_CELLS) & 1 == 1
        excess = np.where(is_broken & (reaches <= found["limit"]), excess.clip(STILL_BROKEN), excess)
        excess = np.minimum(excess, np.append(state.findings["score"][JOINT], state.channel_scores)[tracks])
        scores, keenest = np.zeros((2, state.n_features + 1))
        np.maximum.at(scores, tracks, excess)
        np.maximum.at(keenest, tracks, excess * self._keenness[tracks, cells.clip(max=N_CELLS)])
        # The prototypes take many visits to learn a level that the records already allow.
        if any(
            (footprints.furthest_at(each, self._levels["place"]) > NONE).any() for each in (found, so_far)
        ):
            scores[JOINT] = keenest[JOINT] = 0.0
        is_alarm = max(np.linalg.norm(scores[1:]), scores[JOINT]) > 1
        return keenest if keenest.max() > 1 and not is_alarm else scores

    def _known_levels(self, state: Profile) -> Footprint:
        """A row for each value at a level that only a normal alarm has shown. It passes no limit."""
        levels = self._levels
        values = footprints.values_at(state, *tracks_and_cells(levels["place"]))
        rows = (values > np.maximum(levels["limit"], _least(levels))).nonzero()[0]
        rows = rows[np.unique(levels["place"][rows], return_index=True)[1]]
        return footprints.footprint(
            state, levels["place"][rows], values[rows], values[rows], levels["margin"][rows]
        )

    def _tripped(self, state: Profile) -> Footprint:
        values = footprints.values_at(state, *self._wired)
        is_over = values > self._wires["level"]
        if not is_over.any():
            return NO_FOOTPRINT
        wires, values = self._wires[is_over], values[is_over]
        tracks, cells = tracks_and_cells(wires["place"])
        # It gives way as the machine's normal moves towards it. A slow mean is over when the next faster is.
        shifts = np.fmax(footprints.origins(state, tracks, cells) - wires["origin"], 0.0)
        is_mean = (cells >= CELLS_PER_SCALE) & (cells < N_CELLS)
        faster = footprints.values_at(state, tracks, cells - is_mean * CELLS_PER_SCALE)
        single = footprints.values_at(state, tracks, np.where(is_mean, cells % CELLS_PER_SCALE, cells))
        holds = np.minimum(values, faster) > wires["level"] + shifts
        holds &= np.maximum(values, single) < wires["ceiling"] + shifts
        holds &= (
            abs(values - single) < (wires["ceiling"] - wires["level"]) / 2
        )  # it stays, and is not passing
        # The step back to normal is no second fault.
        swings = state.next_means[tracks, place(SWING, 0)]
        holds &= (cells != _STEP_CELL) | (swings > values / 2)
        wires, limits = wires[holds], (wires["limit"] + shifts)[holds]
        return footprints.footprint(state, wires["place"], values[holds], limits, wires["margin"])


def _holding(excuses: NDArray[Any], found: Footprint, so_far: Footprint) -> NDArray[Any]:
    guards = footprints.furthest_at(found, excuses["guard"])
    guards = np.where(guards > NONE, guards, footprints.furthest_at(so_far, excuses["guard"]))
    return excuses[guards >= excuses["least"]]


def _reaches(excuses: NDArray[Any], found: Footprint) -> NDArray[Any]:
    """How far each row of the footprint is excused."""
    reaches = np.full(len(found), NONE)
    excuses = excuses[footprints.furthest_at(found, excuses["place"]) > NONE]
    np.maximum.at(reaches, found["place"].searchsorted(excuses["place"]), excuses["reach"])
    return reaches


def _is_new_level(found: Footprint) -> NDArray[Any]:
    """The rows in which a feature's single values broke their limit."""
    tracks, cells = tracks_and_cells(found["place"])
    return (tracks != JOINT) & (cells // 2 == place(LEVEL, 0)) & (found["nearest"] < np.inf)


def _least(rows: Footprint) -> Any:
    """Short of this, a value is not at their level."""
    return rows["nearest"] - np.maximum(rows["margin"], SLACK * (rows["nearest"] - rows["limit"]))


def _excuses(normal: Footprint, n: int) -> NDArray[Any]:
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
    places, reaches = np.append(places, stills), np.append(reaches, np.full(len(stills), np.inf))
    excuses = np.zeros(len(places), EXCUSE)
    excuses["place"], excuses["least"], excuses["reach"] = places, NONE, reaches
    is_leap = _is_new_level(normal) & (normal["nearest"] > normal["limit"] + 2 * normal["margin"])
    is_leap &= normal["nearest"] > (normal["limit"] + normal["furthest"]) / 2
    is_alone = np.bincount(tracks, _is_new_level(normal))[tracks] == 1
    for leap in normal[is_leap & is_alone]:
        own = places // PLACES_IN_A_TRACK == leap["place"] // PLACES_IN_A_TRACK
        excuses["guard"][own], excuses["least"][own] = leap["place"], _least(leap)
    return excuses


def _tripwires(fault: Footprint, is_labelled: bool, excuses: NDArray[Any]) -> NDArray[Any]:
    """Halfway to where it went, in the fastest means that tell it from all that is normal."""
    excess, excuses = footprints.excesses(fault), _holding(excuses, fault, NO_FOOTPRINT)
    # A mean passes through all values on its way, but a single step can be told from a far larger one.
    is_far = excuses["reach"] > FAR_STEP * footprints.furthest_at(fault, excuses["place"])
    is_far &= tracks_and_cells(excuses["place"])[1] == _STEP_CELL
    reaches, is_dwarfed = _reaches(excuses[~is_far], fault), _reaches(excuses[is_far], fault) > NONE
    _, cells = tracks_and_cells(fault["place"])
    scales, views, _ = parts_of(cells)
    wires, is_telling = np.empty(len(fault), TRIPWIRE), excess > min(LEADING * excess.max(initial=0.0), 1.0)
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


def _lowest(wires: NDArray[Any]) -> NDArray[Any]:
    """Of those that have one place and one ceiling."""
    wires = np.sort(wires, order=["place", "ceiling", "level"])
    return wires[np.unique(wires[["place", "ceiling"]], return_index=True)[1]]


def _blame(state: Profile, tripped: Footprint, scores: NDArray[Any]) -> None:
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
