"""What a device's message holds beside measurements: values from a cache, and a motor's inrush."""

import numpy as np

from online_lvq._kernels.channels import LIVELY
from online_lvq._kernels.habituation import WARM_UP
from online_lvq._kernels.records import HIGH, LOW, Records
from online_lvq._kernels.views import track_of
from online_lvq._native.jit import inlined, kernel

CACHE_SECONDS = 3600.0
OFF = 0.1  # of its highest: a channel that rests below this is switched off


@inlined
def _is_cached(m: Records, j: int) -> bool:
    """It mostly changes, and would now outstay its longest run. After an hour that is believed."""
    run, spread = m.repeats[j], m.spreads[j]
    is_stale = m.time - m.clocks[track_of(j)].time >= CACHE_SECONDS
    return run.length == run.longest < LIVELY and 2 * spread.n_steps > spread.n_seen and not is_stale


@kernel
def sift_message(m: Records) -> None:
    """After `measure_channels`."""
    for j in range(m.n_features):
        track, latest = track_of(j), m.latest_values[j]
        if m.is_nominal[j] or m.clocks[track].n < WARM_UP:
            continue
        highest, lowest = m.records[track, HIGH], -m.records[track, LOW]
        was_off = lowest >= 0 and latest < OFF * highest
        if m.reading[j] != latest:
            if was_off and m.repeats[j].longest > 1 and m.reading[j] > highest:
                m.reading[j] = highest
        elif was_off:
            m.oddity[j] = 0.0
        elif _is_cached(m, j):
            m.reading[j] = np.nan
