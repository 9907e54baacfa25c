"""Putting a file's rows in order of time, by way of a temporary file.

A clock that goes back and stays back has restarted, and begins an *era*. Rows are sorted by era, and then by
time. Eras whose dates do not overlap are only parts of one log in the wrong order, and are sorted together.
"""

import itertools
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from online_lvq._ingest.batch import NO_ROWS, TIME, Batch, by_device, joined, steps_of
from online_lvq._ingest.tables.table import chunk_length
from online_lvq._ingest.times.clocks import Clock
from online_lvq._ingest.times.pace import longest_pause
from online_lvq._inputs.times import EARLIEST

ERA = "era"
NEIGHBOURS = 5  # the rows on each side of a step back that tell a restart from a late row
RUN = 8  # batches that are sorted together
PIECES = 128  # of a run of shuffled rows. One piece of each run is in memory at a time.
FORWARDS, SHUFFLED, BACKWARDS = 1, 0, -1


class _Piece(NamedTuple):
    era: int
    time: float  # of its first row
    offset: int


def direction_of(batch: Batch, key: str | None) -> int:
    steps = steps_of(batch.timing[TIME], batch.columns.get(key))
    rises, falls = np.sum(steps > 0), np.sum(steps < 0)
    return FORWARDS if rises >= 2 * falls else BACKWARDS if falls >= 2 * rises else SHUFFLED


def in_order(batches: Iterable[Batch], direction: int, key: str | None, clock: Clock) -> Iterator[Batch]:
    pieces: list[_Piece] = []
    spans: list[tuple[float, float, int]] = []  # from one gap to the next, with their eras
    marked, pause = _with_eras(batches, direction, key), np.inf
    with tempfile.TemporaryFile() as spool:
        while (run := joined(*itertools.islice(marked, RUN))).n:
            run = _sorted(run, direction)
            times, eras = run.timing[TIME], run.timing[ERA]
            pause = pause if pieces else longest_pause(steps_of(times, run.columns.get(key)), clock.unit)
            starts = np.r_[0, np.flatnonzero(np.diff(eras)) + 1]
            if direction and clock.has_dates:
                cuts = np.union1d(starts, np.flatnonzero(np.diff(times) > pause) + 1)
                spans += zip(times[cuts], times[np.r_[cuts[1:], run.n] - 1], eras[cuts], strict=True)
            starts = np.union1d(starts, np.arange(0, run.n, run.n // (RUN if direction else PIECES) + 1))
            for start, stop in itertools.pairwise([*starts, run.n]):
                pieces.append(_Piece(eras[start], times[start], spool.tell()))
                pickle.dump(run.take(slice(start, stop)), spool, pickle.HIGHEST_PROTOCOL)
        if spans and min(spans)[0] > EARLIEST * (clock.unit or 1) and not _overlap(spans):
            pieces = [piece._replace(era=0) for piece in pieces]
        yield from _merged(sorted(pieces), spool, direction)


def _with_eras(batches: Iterable[Batch], direction: int, key: str | None) -> Iterator[Batch]:
    """A new device begins one too, so that a file of one device after another stays so."""
    era, earlier = 0, dict[Any, NDArray[Any]]()
    split = ((each, by_device(each.columns.get(key))) for each in batches)
    for (batch, devices), (following, next_devices) in itertools.pairwise(
        itertools.chain(split, [(NO_ROWS, {})])
    ):
        begins = np.zeros(batch.n, bool)
        if direction:
            for device, rows in devices.items():
                times = direction * batch.timing[TIME][rows]
                later = (
                    direction * following.timing[TIME][next_devices[device]] if device in next_devices else ()
                )
                before = earlier.get(device, np.full(NEIGHBOURS, times[0]))
                restarts = _restarts(np.r_[before, times], later[:NEIGHBOURS])
                restarts[0] |= device not in earlier
                begins[rows], earlier[device] = restarts, np.r_[before, times][-NEIGHBOURS:]
        eras = era + direction * begins.cumsum()
        yield batch._replace(timing=batch.timing | {ERA: eras})
        era = eras[-1]


def _restarts(times: NDArray[Any], later: Any) -> NDArray[np.bool_]:
    """For each time but the first NEIGHBOURS."""
    restarts = np.diff(times)[NEIGHBOURS - 1 :] < 0
    around = sliding_window_view(np.pad(np.r_[times, later], (0, NEIGHBOURS), "edge"), NEIGHBOURS)
    back = np.flatnonzero(restarts)
    restarts[back] = np.median(around[back + NEIGHBOURS], axis=1) < np.median(around[back], axis=1)
    return restarts


def _overlap(spans: list[tuple[float, float, int]]) -> bool:
    reach = (-np.inf, 0)
    for start, end, era in sorted(spans):
        if start <= reach[0] and era != reach[1]:
            return True
        reach = max(reach, (end, era))
    return False


def _sorted(batch: Batch, direction: int) -> Batch:
    return batch.take(np.lexsort((batch.numbers * (direction or 1), batch.timing[TIME], batch.timing[ERA])))


def _merged(pieces: list[_Piece], spool: IO[bytes], direction: int) -> Iterator[Batch]:
    """Whatever comes before the next piece's first row is ready."""
    held = []
    n_left = 0
    n_new = 0
    for piece, following in zip(pieces, [*pieces[1:], None], strict=True):
        spool.seek(piece.offset)
        rows = pickle.load(spool)
        rows.timing[ERA] = np.full(rows.n, piece.era)
        held.append(rows)
        n_new, length = n_new + rows.n, chunk_length(len(rows.columns))
        if following is None or n_new > max(n_left, length):
            rows = _sorted(joined(*held), direction)
            eras = rows.timing[ERA]
            times = rows.timing[TIME]
            n_ready = rows.n
            if following is not None:
                n_ready = np.sum(
                    (eras < following.era) | ((eras == following.era) & (times < following.time))
                )
                n_ready -= n_ready % length
            yield from (rows.take(slice(i, min(i + length, n_ready))) for i in range(0, n_ready, length))
            held = [rows.take(slice(n_ready, None))]
            n_left = rows.n - n_ready
            n_new = 0
