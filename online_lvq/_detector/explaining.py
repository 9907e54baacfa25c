"""Which channels lie behind a detector's score."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from online_lvq._detector.profile import Profile
from online_lvq._kernels.detection import STEEPNESS, WARM_UP
from online_lvq._kernels.forecast import BIAS, LEAP, NOISE
from online_lvq._kernels.model import FIRST_CATEGORY
from online_lvq._text import aligned, printable, shown

_FAR, _ODD = LEAP + 1, LEAP + 2
_MOST_IN_A_TABLE = 10


@dataclass(frozen=True, kw_only=True)
class AnomalyExplanation:
    """Why a detector scored a reading as it did. `str()` gives it as a table.

    Attributes
    ----------
    score
        As `score_one` gives it.
    ready
        Whether the detector has seen enough to score. Until then the dicts below are empty.
    shares
        Each feature's part of the score, the largest first. They add up to it.
    x, expected
        Each of those features' value, and the value that would have been normal.
    reasons
        For the features behind an alarm: "high", "low", "noisy", "stuck" or "unusual".

    Examples
    --------
    >>> from online_lvq import LVQDetector
    >>> detector = LVQDetector()
    >>> print(detector.explain_one({"celsius": 21.0}))
    No score yet: the detector is silent until it has learned 100 readings.

    References
    ----------
    [^1]: docs/anomalies.md describes the parts of the score.
    """

    score: float
    ready: bool
    shares: dict[Any, float]
    x: dict[Any, Any]
    expected: dict[Any, Any]
    reasons: dict[Any, str]

    def __str__(self) -> str:
        if not self.ready:
            return f"No score yet: the detector is silent until it has learned {WARM_UP} readings."
        table = [["Feature", "Value", "Expected", "Share", ""]]
        for name, share in list(self.shares.items())[:_MOST_IN_A_TABLE]:
            values = shown(self.x[name]), shown(self.expected[name])
            table.append([printable(name), *values, f"{share:.2f}", self.reasons.get(name, "")])
        return "\n".join(
            [f"{'Alarm' if self.score > 1 else 'Normal'}: the score is {self.score:.2f}.", *aligned(table)]
        )


AnomalyExplanation.__module__ = "online_lvq.detector"


def explain(state: Profile, readings: dict[Any, Any], most: int | None = None) -> AnomalyExplanation:
    """For the reading that was just scored, with the `most` important features."""
    score = state.latest_score
    if not (ready := state.n_learned >= WARM_UP) or not np.isfinite(state.reading).any():
        return AnomalyExplanation(score=score, ready=ready, shares={}, x={}, expected={}, reasons={})
    own = state.channel_scores
    if by_channel := own.max() > 1 or own.max() ** STEEPNESS > state.sensitivity * state.remoteness:
        weights = np.where(own > 1, own, own.clip(max=1) ** STEEPNESS)
    else:
        weights = state.gaps / state.unit
    weights = score * weights / (weights.sum() or 1.0)
    shares, expected, reasons = {}, {}, {}
    for j in [
        j for j in np.argsort(-weights, kind="stable").tolist() if state.reading[j] == state.reading[j]
    ][:most]:
        name = state.names[j]
        shares[name], (expected[name], reason) = weights[j].item(), _verdict(state, j, bool(by_channel))
        if score > 1 and (own[j] > 1 if by_channel else weights[j] >= weights.max() / 2):
            reasons[name] = reason
    x = {name: readings[name] for name in shares}
    return AnomalyExplanation(score=score, ready=True, shares=shares, x=x, expected=expected, reasons=reasons)


def deviations(state: Profile) -> tuple[list[Any], Any, Any, Any]:
    """The features, their nearest normal values, their units, and the reading's gaps from those in units."""
    with np.errstate(invalid="ignore"):
        positions, votes = (
            state.positions[:, state.neighbours[: state.n_neighbours]],
            state.votes[: state.n_neighbours],
        )
        normal = np.nan_to_num(positions) @ votes / (np.isfinite(positions) @ votes)
    normal[state.is_nominal != 0] = np.nan
    return state.names, normal, state.unit, (state.reading - normal) / state.unit


def _verdict(state: Profile, j: int, by_channel: bool) -> tuple[Any, str]:
    """What was expected of the channel, and what is wrong with it."""
    positions = state.positions[j, state.neighbours[: state.n_neighbours]]
    known = np.isfinite(positions)
    if state.is_nominal[j]:
        code = int(positions[known][0]) - FIRST_CATEGORY if known.any() else -1
        return state.categories[code][1] if 0 <= code < len(state.categories) else None, "unusual"
    parts = [*state.surprises[j], state.farness[j], state.sensitivity * state.oddity[j]]
    cause, value = int(np.argmax(parts)) if by_channel else _FAR, state.reading[j]
    if cause == NOISE and parts[BIAS] > 0.5:  # an offset enlarges the errors too
        cause = BIAS
    if (cause == _FAR or parts[_FAR] > 1) and known.any():
        usual = np.average(positions[known], weights=state.votes[: state.n_neighbours][known]).item()
        return usual, "stuck" if parts[_ODD] > 1 else "high" if value > usual else "low"
    forecast = state.forecast[j].item()
    high = state.next_charts[j]["bias"] > 0 if cause == BIAS else value > forecast
    return forecast, {NOISE: "noisy", _ODD: "stuck"}.get(cause, "high" if high else "low")
