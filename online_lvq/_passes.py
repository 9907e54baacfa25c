"""Compiled passes over the rows of a batch."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq._frames import Rows
from online_lvq._kernels.entries import entries
from online_lvq._kernels.jit import thread_count
from online_lvq._kernels.model import NOBODY
from online_lvq._state import State

CHUNK = 1 << 14  # rows in one call, after which Ctrl-C gets its turn
WORTH_A_THREAD = 2e7  # rows x prototypes x features


class Lessons(NamedTuple):
    classes: NDArray[np.int64]  # NOBODY where a row is not to be learned
    weights: NDArray[np.float64]
    rates: NDArray[np.float64]  # one for each learned row, or none if the rate is constant


class Results(NamedTuple):
    predictions: NDArray[np.int64]
    probabilities: NDArray[np.float64]
    losses: NDArray[np.float64]


NO_LESSONS = Lessons(np.empty(0, np.int64), np.empty(0), np.empty(0))


def _blank_results(state: State, n_rows: int, predict: bool, probabilities: bool, learn: bool) -> Results:
    return Results(
        np.empty(n_rows * predict, np.int64),
        np.empty((n_rows * probabilities, state.n_classes)),
        np.full(n_rows * learn, np.nan),
    )


def _run(state: State, rows: Rows, lessons: Lessons, results: Results, starts: Any) -> None:
    place = {name: j for j, name in enumerate(rows.names)}
    columns = np.array([place.get(name, NOBODY) for name in state.names], np.int64)
    first_tick = state.clock
    for start in starts:
        part, rates = slice(start, start + CHUNK), lessons.rates[state.clock - first_tick :]
        inputs = (rows.values[part], columns, lessons.classes[part], lessons.weights[part], rates)
        entries.run_rows(state.address, *inputs, *(result[part] for result in results))
        if state.callback_failed:
            return


def learn_rows(
    state: State, rows: Rows, lessons: Lessons, *, predict: bool = False, probabilities: bool = False
) -> Results:
    results = _blank_results(state, len(rows.values), predict, probabilities, learn=True)
    _run(state, rows, lessons, results, range(0, len(rows.values), CHUNK))
    return results


def predict_rows(state: State, rows: Rows, *, probabilities: bool) -> Results:
    results = _blank_results(state, len(rows.values), True, probabilities, learn=False)
    starts = range(0, len(rows.values), CHUNK)
    work = len(rows.values) * max(state.n_prototypes, 32) * max(state.n_features, 8)
    n_threads = min(thread_count(), len(starts), int(work / WORTH_A_THREAD))
    if n_threads <= 1:
        _run(state, rows, NO_LESSONS, results, starts)
        return results
    snapshot, unclaimed = state.snapshot(), iter(starts)

    def work_on_a_copy(_: int) -> None:  # each thread needs working space of its own
        _run(State(state.settings, snapshot), rows, NO_LESSONS, results, unclaimed)

    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(work_on_a_copy, range(n_threads)))
    return results
