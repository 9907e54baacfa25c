"""What a detector has found, as plain sentences in the user's units."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from online_lvq._detector.profile import Profile, parts_of
from online_lvq._inputs.times import EARLIEST, LATEST
from online_lvq._kernels.model import FIRST_CATEGORY
from online_lvq._kernels.records import HIGH, JOINT, LOW
from online_lvq._kernels.views import DAILY, LEVEL, ROUGHNESS, SLOWEST, place, track_of
from online_lvq._kernels.wear import SCALE
from online_lvq._text import duration, printable, shown

CONCERNS = DRIFT, SILENT = "drift", "silent"
REWORDING_GAP = 32  # readings, after which the figures of a concern are worth bringing up to date
_FEWEST_DIGITS, _MOST_DIGITS = 3, 17


class Finding(NamedTuple):
    """A "high" value always lies above the expected one, and a "low" one below it."""

    reason: str
    value: Any
    expected: Any
    sentence: str
    bounds: tuple[float, float] | None = None  # of a number's usual level


def of_channel(state: Profile, j: int, given: Any, usual: Any) -> Finding:
    """The feature's own alarm, in the reading that was just scored. `usual` is its nearest normal value."""
    name, track = printable(state.names[j]), track_of(j)
    if state.is_nominal[j]:
        return Finding("unusual", given, usual, f"{name} is {shown(given)}, which is new for it.")
    finding, value = state.findings[track], state.reading[j].item()
    if state.sensitivity * state.oddity[j] > 1:
        stretch = _stretch(state, track, state.repeats[j]["length"] + 1)
        sentence = f"{name} has stood at {shown(value)} for {stretch}, where it usually keeps changing."
        return Finding("stuck", given, usual, sentence, _bounds(state, j))
    scale, view, side = parts_of(finding["cause"])
    is_high = side == HIGH
    seen, lowest, highest = (finding[field].item() for field in ("seen", "lowest", "highest"))
    stretch = _stretch(state, track, state.lengths[track, scale])
    if view in (LEVEL, DAILY):
        level = finding["level"].item() if scale else value
        bounds = (lowest, highest) if view == LEVEL else _bounds(state, j)
        if view == LEVEL:
            usual = min(max(usual, lowest), highest)
            now, low, high = _apart(level, lowest, highest)
            contrast = f"{low if low == high else f'{low} to {high}'} was usual"
        else:
            usual = level - seen
            now, expected = _apart(level, usual)
            contrast = f"{expected} is usual at this time of day"
        state_now = f"has averaged {now} over {stretch}" if scale else f"is {now}"
        reason = "high" if level > usual else "low"
        return Finding(reason, level, usual, f"{name} {state_now}, where {contrast}.", bounds)
    now, record = _apart(seen, highest if is_high else lowest)
    if view != ROUGHNESS:
        movement = f"has stayed about {now} from its mean over {stretch}"
    elif scale:
        movement = f"has moved by {now} from reading to reading over {stretch}"
    else:
        movement = f"has moved by {now} in one reading"
    sentence = f"{name} {movement}, where {'at most' if is_high else 'at least'} {record} was usual."
    return Finding("noisy" if is_high else "stuck", given, usual, sentence, _bounds(state, j))


def beside_the_others(state: Profile, j: int, given: Any, usual: Any) -> Finding:
    """For a reading whose features are each normal, but do not go together."""
    name = printable(state.names[j])
    scale = parts_of(state.findings[JOINT]["cause"])[0]
    lately = f"at odds for {_stretch(state, JOINT, state.lengths[JOINT, scale])}"
    value = given if state.is_nominal[j] else state.reading[j].item()
    if value == usual:  # the readings before this one raised the alarm
        return Finding("unusual", given, usual, f"{name} and the other features have been {lately}.")
    if state.is_nominal[j]:
        reason = "unusual"
        now = shown(given)
        expected = shown(usual)
    else:
        reason = "high" if value > usual else "low"
        (now, expected) = _apart(value, usual)
    sentence = f"{name} is {now}, where {expected} goes with the other features"
    sentence += f", and they have been {lately}." if scale else "."
    return Finding(reason, given, usual, sentence, _bounds(state, j))


def concerns(state: Profile) -> dict[str, dict[Any, Finding]]:
    """By kind and feature, what lasts without being an alarm."""
    found: dict[str, dict[Any, Finding]] = {DRIFT: {}, SILENT: {}}
    for j, name in enumerate(state.names):
        if state.wears[track_of(j)]["direction"]:
            found[DRIFT][name] = _drift(state, j)
        if state.silent[j]:
            found[SILENT][name] = _silence(state, j)
    return found


def category(state: Profile, code: float) -> Any:
    index = int(code) - FIRST_CATEGORY if code == code else -1
    return state.categories[index][1] if 0 <= index < len(state.categories) else None


def _drift(state: Profile, j: int) -> Finding:
    """The slowest mean is the steadiest, but it may lag behind the one that reported the drift."""
    wear = state.wears[track_of(j)]
    level = state.means[track_of(j), place(LEVEL, SLOWEST)].item()
    lags = wear["direction"] * (level - wear["origin"]) < wear["onset"] / 2
    return of_wear(state, j, state.means[track_of(j), place(LEVEL, SCALE)].item() if lags else level)


def of_wear(state: Profile, j: int, level: float) -> Finding:
    wear = state.wears[track_of(j)]
    is_high = level > (origin := wear["origin"].item())
    now, before = _apart(level, origin)
    left_at = wear["left_at"].item()
    time = state.clocks[track_of(j)]["time"].item()
    stretch = (
        duration(time - left_at)
        if time > left_at
        else _stretch(state, track_of(j), state.clocks[track_of(j)]["n"] - wear["n_left"])
    )
    since = f", since {datetime.fromtimestamp(left_at, UTC):%Y-%m-%d}" if EARLIEST <= left_at < LATEST else ""
    movement = f"{'risen' if is_high else 'fallen'} from {before} to {now} over {stretch}{since}"
    return Finding(
        "high" if is_high else "low", level, origin, f"{printable(state.names[j])} has {movement}."
    )


def _silence(state: Profile, j: int) -> Finding:
    last = state.latest_values[j].item()
    last = category(state, last) if state.is_nominal[j] else last
    missed = f"has been missing from the last {state.absences[j]['length']:,} readings"
    return Finding(SILENT, None, last, f"{printable(state.names[j])} {missed}, and was last {shown(last)}.")


def _bounds(state: Profile, j: int) -> tuple[float, float] | None:
    """Of its single readings."""
    records = state.records[track_of(j)].reshape(-1, 2)[place(LEVEL, 0)].tolist()
    lowest, highest = -records[LOW], records[HIGH]
    return (lowest, highest) if lowest <= highest and not state.is_nominal[j] else None


def _stretch(state: Profile, track: int, n_readings: float) -> str:
    pace = state.clocks[track]["pace"]
    return duration(n_readings * pace) if pace else f"{n_readings:,.0f} readings"


def _apart(value: float, *others: float) -> list[str]:
    """With as many digits as show that the first differs from the rest."""
    whole_digits = len(f"{min(abs(value), 1e6):.0f}")
    for digits in range(max(_FEWEST_DIGITS, whole_digits), _MOST_DIGITS + 1):
        texts = [shown(each + 0.0, digits) for each in (value, *others)]
        if texts[0] not in texts[1:]:
            break
    return texts
