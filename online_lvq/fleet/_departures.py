"""How a stretch of a machine's samples departs from those before it (docs/how-it-works.md)."""

from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq._detector.verdicts import EXCUSED
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.samples import Measured, Span

LEVEL, ROUGHNESS, SPREAD = range(3)
N_USUAL, N_LATEST = 400, 512  # samples before a stretch, and in it
FEWEST_USUAL, FURTHEST_BACK = 20, 4000
GREATEST, MOST_SHIFT, CONSTANT_SHIFT = 1e100, 1000.0, 10.0  # the last two in units
STRAY_SHARE = 0.02  # of the usual values, on each side, which may be glitches
DRIFT = 4.0  # a feature's unit is its deviation, and so many times its own recent drift
CHANCE_SHIFT, CHANCE_RATIO = 0.5, 0.4  # in units, and as a logarithm. Few samples add to both.
ROUGHNESS_FLOOR, SPREAD_FLOOR = 0.05, 0.3  # in deviations
SPREAD_WEIGHT = 0.5
# Its radius grows with the share by which it varies in itself.
LEAST_RADIUS, RADIUS_GROWTH, MOST_RADIUS = 0.1, 1.4, 0.7
CATEGORY = "category"  # it begins the column that says whether a feature has a certain category


class Departure(NamedTuple):
    columns: tuple[Hashable, ...]
    parts: NDArray[np.float64]  # each column's shift in level, in roughness and in spread, all as logarithms
    radius: float  # within which another is like it
    n: int  # samples


def departure_of(store: Store, key: str, span: Span, *, only_alarms: bool) -> Departure | None:
    """None if the history holds too little of it, or of what came before."""
    own = store.samples.latest_within(key, span, N_LATEST, only_alarms)
    usual = _usual(store, key, span)
    if not own or len(usual) < FEWEST_USUAL:
        return None
    columns, table = _table(store, usual, own)
    with np.errstate(invalid="ignore", divide="ignore"):
        parts, radius = _measure(_without_glitches(table[: len(usual)]), table[len(usual) :])
    return Departure(tuple(columns), parts, radius, len(own))


def _usual(store: Store, key: str, span: Span) -> list[Measured]:
    """The latest quiet ones. Excused ones are another state, unless the machine has long been in it."""
    found = store.samples.quiet_before(key, span, EXCUSED, N_USUAL, FURTHEST_BACK)
    if len(found) < FEWEST_USUAL:
        found = store.samples.quiet_before(key, span, np.inf, N_USUAL, FURTHEST_BACK)
    # A detector gives no scores at its start. What came before that is from before an overhaul.
    is_young = [score is None for *_, score in found]
    starts = (i for i in range(len(found) - 1, 0, -1) if is_young[i] and not is_young[i - 1])
    return found[next(starts, 0) :]


def _table(store: Store, usual: list[Measured], own: list[Measured]) -> tuple[list[Hashable], NDArray[Any]]:
    lists, packed, _ = zip(*usual, *own, strict=True)
    if lists[0] is not None and len(set(lists)) == 1:
        columns = store.packer.names(lists[0])
        table = np.frombuffer(b"".join(packed)).reshape(len(packed), -1)
    else:
        rows = [*map(store.packer.unpack, lists, packed)]
        columns, values = [], []
        for name in dict.fromkeys(name for x in rows[len(usual) :] for name in x):
            column = [x.get(name, np.nan) for x in rows]
            categories = Counter(value for value in column[len(usual) :] if type(value) is not float)
            if categories:
                ((commonest, _),) = categories.most_common(1)
                column = [value == commonest if value == value else np.nan for value in column]
            columns.append((CATEGORY, name, commonest) if categories else name)
            values.append([value if isinstance(value, float | bool) else np.nan for value in column])
        table = np.array(values, float).reshape(len(columns), len(rows)).T
    return columns, np.where(np.isfinite(table), table.clip(-GREATEST, GREATEST), np.nan)


def _without_glitches(usual: NDArray[Any]) -> NDArray[Any]:
    ordered, n = np.sort(usual, axis=0), np.isfinite(usual).sum(axis=0)  # gaps go last
    n_strays = (STRAY_SHARE * n).astype(int)
    columns = np.arange(usual.shape[1])
    low = ordered[n_strays, columns]
    high = ordered[n - 1 - n_strays, columns]
    return usual.clip(low - (high - low), high + (high - low))


def _measure(usual: NDArray[Any], own: NDArray[Any]) -> tuple[NDArray[Any], float]:
    (usual_mean, deviation, usual_step) = _moments(usual)
    (mean, spread, step) = _moments(own)
    half = len(usual) // 2
    shift = mean - usual_mean
    chance = len(own) ** -0.5
    drift = np.nan_to_num(abs(_mean(usual[half:]) - _mean(usual[:half])))
    is_constant = np.fmax.reduce(usual) == np.fmin.reduce(usual)
    deviation = np.where(is_constant, (abs(shift) + spread) / CONSTANT_SHIFT, deviation)
    deviation = np.maximum(deviation, np.maximum(abs(shift) / MOST_SHIFT, 1e-12 * abs(usual_mean)))
    shift_in_units = shift / (deviation + DRIFT * drift)
    rougher = (step + ROUGHNESS_FLOOR * deviation) / (usual_step + ROUGHNESS_FLOOR * deviation)
    wider = (spread / deviation + SPREAD_FLOOR) / (1 + SPREAD_FLOOR)

    parts = np.zeros((3, usual.shape[1]))
    parts[LEVEL] = np.sign(shift) * np.log1p(_beyond(abs(shift_in_units), CHANCE_SHIFT + chance))
    if len(own) > 3:
        parts[ROUGHNESS] = _beyond(np.log(rougher), CHANCE_RATIO + chance / 2)
    parts[SPREAD] = SPREAD_WEIGHT * _beyond(np.log(wider).clip(0), CHANCE_RATIO + chance / 2)
    parts = np.nan_to_num(parts, posinf=0.0, neginf=0.0)
    unsteadiness = np.ones_like(parts)
    unsteadiness[LEVEL] = np.fmin(spread / abs(shift), 1.0)
    share = np.nan_to_num((unsteadiness * parts**2).sum() / (parts**2).sum())
    return parts, min(LEAST_RADIUS + RADIUS_GROWTH * float(share), MOST_RADIUS)


def _moments(rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    mean = _mean(rows)
    return mean, np.sqrt(_mean((rows - mean) ** 2)), _mean(abs(np.diff(rows, axis=0)))


def _mean(rows: NDArray[Any]) -> NDArray[Any]:
    """NaN for a column of gaps, without NumPy's warning."""
    return np.nansum(rows, axis=0) / np.isfinite(rows).sum(axis=0)


def _beyond(values: NDArray[Any], chance: float) -> NDArray[Any]:
    return np.sign(values) * np.maximum(abs(values) - chance, 0.0)
