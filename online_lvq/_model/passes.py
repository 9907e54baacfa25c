"""Compiled passes over the rows of a batch, in chunks between which Ctrl-C gets its turn."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq._inputs.frames import Rows
from online_lvq._kernels.model import NOBODY
from online_lvq._model import entries
from online_lvq._model.state import State
from online_lvq._native.cache import thread_count

CHUNK = 1 << 14  # the most rows in one call
CHUNK_WORK = 1e8  # and the most multiplications
WORTH_A_THREAD = 2e7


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


def _work_for_a_row(state: State) -> int:
    return max(state.most_prototypes(), 32) * max(state.n_features, 8) * max(state.rank, 1)


def _chunks(state: State, rows: Rows) -> list[range]:
    length = int(min(max(CHUNK_WORK // _work_for_a_row(state), 1), CHUNK, max(rows.most_at_once, 1)))
    return [range(rows.n)[start : start + length] for start in range(0, rows.n, length)]


def _run(state: State, rows: Rows, lessons: Lessons, results: Results, chunks: Iterator[range]) -> None:
    place = {name: j for j, name in enumerate(rows.names)}
    columns = np.array([place.get(name, NOBODY) for name in state.names], np.int64)
    first_tick = state.clock
    for chunk in chunks:
        values, done = rows.take(slice(chunk.start, chunk.stop)), 0
        while done < len(chunk):
            rest, rates = slice(chunk.start + done, chunk.stop), lessons.rates[state.clock - first_tick :]
            inputs = (values[done:], columns, lessons.classes[rest], lessons.weights[rest], rates)
            done += entries.run_rows.call(state.address, *inputs, *(result[rest] for result in results))
            if lessons is not NO_LESSONS:
                if state.callback_failed:
                    return
                state.do_chores()


def learn_rows(
    state: State, rows: Rows, lessons: Lessons, *, predict: bool = False, probabilities: bool = False
) -> Results:
    results = _blank_results(state, rows.n, predict, probabilities, learn=True)
    _run(state, rows, lessons, results, iter(_chunks(state, rows)))
    return results


def predict_rows(state: State, rows: Rows, *, probabilities: bool) -> Results:
    results, chunks = _blank_results(state, rows.n, True, probabilities, learn=False), _chunks(state, rows)
    n_threads = min(thread_count(), len(chunks), int(rows.n * _work_for_a_row(state) / WORTH_A_THREAD))
    unclaimed = iter(chunks)
    if n_threads <= 1:
        _run(state, rows, NO_LESSONS, results, unclaimed)
        return results
    with ThreadPoolExecutor(n_threads) as pool:
        try:  # each thread needs working space of its own
            jobs = [
                pool.submit(_run, state.copy(), rows, NO_LESSONS, results, unclaimed)
                for _ in range(n_threads)
            ]
            for job in jobs:
                job.result()
        finally:
            chunks.clear()  # after an interrupt, the threads find nothing more to do
    return results
