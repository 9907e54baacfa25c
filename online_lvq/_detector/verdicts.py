"""What people have said of a machine's past alarms, laid over its detector's score (docs/how-it-works.md).

The detector learns nothing from this layer. It is worked out anew whenever a verdict changes, so the order
of the verdicts does not matter, and each can be undone.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq._detector import footprints
from online_lvq._detector.excuses import (
    EXCUSE,
    Excuses,
    excuses_of,
    holding,
    is_new_level,
    known_levels,
    reaches_in,
)
from online_lvq._detector.footprints import NO_FOOTPRINT, PLACES_IN_A_TRACK, Footprint, tracks_and_cells
from online_lvq._detector.profile import Profile
from online_lvq._detector.tripwires import Screen, blame, lowest_of, tripped_by, tripwires_of, trusted
from online_lvq._kernels.detection import HIGHEST_SCORE
from online_lvq._kernels.records import (
    CELLS_PER_SCALE,
    HIGH,
    JOINT,
    LOW,
    N_CELLS,
    NONE,
    STILL_BROKEN,
)
from online_lvq._kernels.views import LEVEL, ROUGHNESS

EXCUSED = 0.9999  # the score of a reading that would alarm, were it not like one that was called normal
KEENNESS = 1.5  # a margin is so many times narrower in the direction of a named fault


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
        faults: dict[int, tuple[Footprint, bool]],
        unnamed: dict[int, Footprint],
        directions: Iterable[Direction],
    ) -> None:
        """A normal alarm comes with its number of readings, and a fault with whether it is labelled.

        The faults, and the alarms that have no name, are numbered in the order in which they came.
        """
        self.n_features = state.n_features
        self._excuses = np.concatenate([np.empty(0, EXCUSE), *(excuses_of(*each) for each in normal)])
        levels = np.concatenate([NO_FOOTPRINT, *(each[is_new_level(each)] for each, _ in normal)])
        wires = trusted({when: tripwires_of(*each, self._excuses) for when, each in faults.items()}, unnamed)
        # A detector that was lost to damage may not have all their tracks yet.
        end = (state.n_features + 1) * PLACES_IN_A_TRACK
        self._wires = lowest_of(wires[wires["place"] < end])
        self._levels = levels[levels["place"] < end]
        self._screen = Screen(self._wires)
        self._keenness = np.ones((state.n_features + 1, N_CELLS + 1))
        self._is_keen = False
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
        is_near = self._is_keen and KEENNESS * max(state.channel_scores.tolist(), default=0.0) > 1
        tripped = tripped_by(state, self._wires) if self._screen.may_trip(state) else NO_FOOTPRINT
        if not (own > 1 or is_near or len(tripped)):
            return Review(state.latest_score)
        found = footprints.of_reading(state)
        before = np.frombuffer(so_far, footprints.FOOTPRINT)
        if len(self._levels):
            found = footprints.merged(found, known_levels(state, self._levels))
        excuses = holding(self._excuses, found, before)
        if len(tripped):  # a leap that was called normal passes the wires of any smaller fault
            reaches = reaches_in(excuses[excuses["least"] > NONE], tripped)
            tripped = tripped[tripped["furthest"] > reaches + tripped["margin"]]
        if len(excuses) or len(self._levels) or len(tripped) or own <= 1:
            scores = self._scores(state, found, before, excuses)
            if _total(scores) <= 1 and len(tripped):
                blame(state, tripped, scores)
            score = min(_total(scores), HIGHEST_SCORE)
            if score <= 1 and own <= 1:
                return Review(state.latest_score)
            state.channel_scores[:], state.findings["score"][JOINT] = scores[1:], scores[JOINT]
            state.alarm_score = state.latest_score = score if score > 1 else EXCUSED
            state.measured = False
        # A tripwire must not lay another, or each would lie lower than the last.
        tripped["limit"], tripped["nearest"] = tripped["furthest"], np.inf
        return Review(state.latest_score, footprints.merged(found, tripped), len(tripped) > 0)

    def _scores(self, state: Profile, found: Footprint, so_far: Footprint, excuses: Excuses) -> NDArray[Any]:
        """For each track."""
        (tracks, cells) = tracks_and_cells(found["place"])
        reaches = reaches_in(excuses, found)
        excess = (found["furthest"] - np.maximum(reaches, found["limit"])) / found["margin"]
        is_broken = state.findings["broken"][tracks] >> cells.clip(max=N_CELLS) & 1 == 1
        excess = np.where(is_broken & (reaches <= found["limit"]), excess.clip(STILL_BROKEN), excess)
        excess = np.minimum(excess, np.append(state.findings["score"][JOINT], state.channel_scores)[tracks])
        scores, keenest = np.zeros((2, state.n_features + 1))
        np.maximum.at(scores, tracks, excess)
        np.maximum.at(keenest, tracks, excess * self._keenness[tracks, cells.clip(max=N_CELLS)])
        # The prototypes take many visits to learn a level that the records already allow.
        at_levels = [footprints.furthest_at(each, self._levels["place"]) for each in (found, so_far)]
        if np.max(at_levels, initial=NONE) > NONE:
            scores[JOINT] = keenest[JOINT] = 0.0
        return keenest if keenest.max() > 1 >= _total(scores) else scores


def _total(scores: NDArray[Any]) -> float:
    """As the detector adds up its tracks."""
    return float(max(np.linalg.norm(scores[1:]), scores[JOINT]))
