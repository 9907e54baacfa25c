"""How often rows come, and how often each channel does."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._ingest.batch import BREAK, Batch, by_device, present, steps_of
from online_lvq._ingest.notices import notice

GAP = 5  # times the step that nine in ten do not exceed
# Rows that come in packets are one signal. Bursts are not: they lie this many steps, and seconds, apart.
BURST, LONGEST_PACKET = 100, 10
HOLD = 3  # of its usual intervals, after which a slow channel counts as missing


def longest_pause(steps: NDArray[Any], unit: float | None) -> float:
    """Any longer step is a gap."""
    if not len(rises := steps[steps > 0]):
        return np.inf
    usual, long = np.quantile(rises, [0.5, 0.9], method="lower")
    return float(min(GAP * long, max(BURST * usual, LONGEST_PACKET * (unit or 1))))


def sampling_rate(steps: NDArray[Any], unit: float | None) -> float | None:
    """Rows a second. They are counted from one tick to another, since many rows may share a coarse time."""
    steps = steps[(steps >= 0) & (steps <= longest_pause(steps, unit))]
    if unit is None or len(ticks := np.flatnonzero(steps)) < 2:
        return None
    return float(f"{unit / steps[ticks[0] + 1 : ticks[-1] + 1].mean():.4g}")


def with_slow_channels_held(batches: Iterable[Batch], key: str | None, *, windows: bool) -> Iterator[Batch]:
    """Each keeps its value until its next. Windows need that, however unevenly the values come."""
    limits: dict[Any, float] = {}
    latest: dict[Any, tuple[Any, int]] = {}  # each device's last value of a channel, and its place
    for batch in batches:
        keys = batch.columns.get(key)
        for name, column in batch.columns.items():
            if name not in limits and (has_value := present(column)).any():
                limits[name] = _holding_time(has_value, keys, windows)
                if limits[name]:
                    notice(
                        f"{name!r} is logged less often than the rest, so each value stands until the next"
                    )
        slow = [name for name in batch.columns if limits.get(name)]
        columns = batch.columns | {name: batch.columns[name].copy() for name in slow}
        if slow:
            for device, rows in by_device(keys).items():
                for name in slow:
                    own = columns[name][rows]
                    breaks = batch.timing[BREAK][rows] if BREAK in batch.timing else False
                    value, place = latest.get((device, name), (np.nan, -1))
                    places = np.arange(len(own))
                    # A break stands as a value would, so nothing is held across it.
                    sources = np.maximum.accumulate(np.where(present(own) | breaks, places, place))
                    held = np.where(sources < 0, np.array(value, own.dtype), own[sources.clip(0)])
                    columns[name][rows] = np.where(places - sources <= limits[name], held, own)
                    latest[device, name] = held[-1], sources[-1] - len(own)
        yield batch._replace(columns=columns)


def _holding_time(has_value: NDArray[np.bool_], keys: Any, windows: bool) -> float:
    """In rows. It is 0 unless the channel is slow, as one with values missing at random is not."""
    if has_value.mean() > 0.55:
        return 0
    places = np.empty(len(has_value))
    for rows in by_device(keys).values():
        places[rows] = np.arange(len(has_value[rows]))
    intervals = steps_of(np.where(has_value, places, np.nan), keys)
    if not len(intervals):
        return HOLD * len(has_value) * windows
    usual = np.median(intervals)
    is_even = len(intervals) > 3 and np.mean(abs(intervals - usual) <= usual / 4) > 0.9
    return HOLD * float(np.quantile(intervals, 0.9)) if usual > 1 and (is_even or windows) else 0
