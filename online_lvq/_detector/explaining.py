"""Which channels lie behind a detector's score."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from online_lvq._detector import wording
from online_lvq._detector.profile import Profile
from online_lvq._kernels.habituation import WARM_UP
from online_lvq._kernels.records import JOINT
from online_lvq._kernels.views import LEVEL, place, track_of
from online_lvq._kernels.wear import SCALE
from online_lvq._text import aligned, printable, shown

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
        Each of those features' value, and the value that would have been normal. Where a mean is "high" or
        "low", they are that mean and a normal one.
    reasons
        For the features behind an alarm: "high", "low", "noisy", "stuck" or "unusual".
    sentence
        The alarm in plain words, or "" if there is none.
    drift, silent
        A sentence for each feature that is slowly wearing, and for each that has stopped coming.

    Examples
    --------
    >>> from online_lvq import LVQDetector
    >>> detector = LVQDetector()
    >>> print(detector.explain_one({"celsius": 21.0}))
    No score yet: the detector is silent until it has learned 100 readings.

    References
    ----------
    [^1]: docs/how-it-works.md describes the parts of the score.
    """

    score: float
    ready: bool
    shares: dict[Any, float]
    x: dict[Any, Any]
    expected: dict[Any, Any]
    reasons: dict[Any, str]
    sentence: str = ""
    drift: dict[Any, str] = field(default_factory=dict)
    silent: dict[Any, str] = field(default_factory=dict)

    def __str__(self) -> str:
        if not self.ready:
            return f"No score yet: the detector is silent until it has learned {WARM_UP} readings."
        table = [["Feature", "Value", "Expected", "Share", ""]]
        for name, share in list(self.shares.items())[:_MOST_IN_A_TABLE]:
            values = shown(self.x[name]), shown(self.expected[name])
            table.append([printable(name), *values, f"{share:.2f}", self.reasons.get(name, "")])
        verdict = f"{'Alarm' if self.score > 1 else 'Normal'}: the score is {self.score:.2f}."
        sentences = filter(None, [self.sentence, *self.drift.values(), *self.silent.values()])
        return "\n".join([verdict, *sentences, *aligned(table)])


AnomalyExplanation.__module__ = "online_lvq.detector"


def explain(state: Profile, readings: dict[Any, Any]) -> AnomalyExplanation:
    """For the reading that was just scored."""
    normal, concerns = normal_values(state), wording.concerns(state)
    shares, found = findings(state, readings, normal, None)
    x = {name: readings[name] for name in shares}
    expected = {name: _as_given(state, state.columns[name], normal) for name in shares}
    return AnomalyExplanation(
        score=state.latest_score,
        ready=state.n_learned >= WARM_UP,
        shares=shares,
        x=x | {name: finding.value for name, finding in found.items()},
        expected=expected | {name: finding.expected for name, finding in found.items()},
        reasons={name: finding.reason for name, finding in found.items()},
        sentence=next((finding.sentence for finding in found.values()), ""),
        drift={name: finding.sentence for name, finding in concerns[wording.DRIFT].items()},
        silent={name: finding.sentence for name, finding in concerns[wording.SILENT].items()},
    )


def findings(
    state: Profile, readings: dict[Any, Any], normal: Any, most: int | None
) -> tuple[dict[Any, float], dict[Any, wording.Finding]]:
    """The `most` largest shares of the score, and what is wrong with those behind an alarm."""
    score, own = state.latest_score, state.channel_scores
    is_wear = score > state.alarm_score
    is_joint = state.findings[JOINT]["score"] > np.linalg.norm(own)
    if is_wear:
        weights = state.wear_scores[1:] * (state.wear_scores[1:] > 1)
    else:
        weights = own**2 if score > 1 and not is_joint else state.mismatches
    weights = score * weights / (weights.sum() or 1.0)
    is_present = np.isfinite(state.reading) & (state.n_learned >= WARM_UP)
    shares, found = {}, {}
    for j in [j for j in np.argsort(-weights, kind="stable").tolist() if is_present[j]][:most]:
        name = state.names[j]
        shares[name] = weights[j].item()
        if score <= 1 or (weights[j] < weights.max() / 2 and own[j] <= 1):
            continue
        if is_wear:
            found[name] = wording.of_wear(state, j, state.next_means[track_of(j), place(LEVEL, SCALE)].item())
        else:
            words = wording.beside_the_others if is_joint and own[j] <= 1 else wording.of_channel
            found[name] = words(state, j, readings[name], _as_given(state, j, normal))
    return shares, found


def _as_given(state: Profile, j: int, values: Any) -> Any:
    return wording.category(state, values[j]) if state.is_nominal[j] else values[j].item()


def normal_values(state: Profile) -> Any:
    """The mean of the nearest prototypes, or for a category the code of the very nearest."""
    n = state.n_neighbours
    positions = state.positions[:, state.neighbours[:n]]
    votes = state.votes[:n]
    with np.errstate(invalid="ignore"):
        means = np.nan_to_num(positions) @ votes / (np.isfinite(positions) @ votes)
    means = np.where(np.isnan(means), state.spreads["mean"], means)
    return np.where(state.is_nominal != 0, positions[:, 0], means) if n else means
