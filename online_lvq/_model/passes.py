"""Compiled passes over the rows of a batch, in chunks between which Ctrl-C gets its turn."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq._inputs.categories import code_of
from online_lvq._inputs.frames import Rows
from online_lvq._kernels.model import NOBODY
from online_lvq._model import entries
from online_lvq._model.challenger import maintain
from online_lvq._model.state import State
from online_lvq._native.cache import thread_count

CHUNK = 1 << 14  # the most rows in one call
CHUNK_WORK = 1e8  # and the most multiplications
WORTH_A_THREAD = 2e7


class Training(NamedTuple):
    classes: NDArray[np.int64]  # NOBODY where a row is not to be learned
    weights: NDArray[np.float64]
    rates: NDArray[np.float64]  # one for each learned row, or none if the rate is constant


class Results(NamedTuple):
    predictions: NDArray[np.int64]
    probabilities: NDArray[np.float64]
    losses: NDArray[np.float64]


NO_TRAINING = Training(np.empty(0, np.int64), np.empty(0), np.empty(0))


def _blank_results(state: State, n_rows: int, predict: bool, probabilities: bool, learn: bool) -> Results:
    return Results(
        np.empty(n_rows if predict else 0, np.int64),
        np.empty((n_rows if probabilities else 0, state.n_classes)),
        np.full(n_rows if learn else 0, np.nan),
    )


def _work_for_a_row(state: State) -> int:
    return max(state.most_prototypes(), 32) * max(state.n_features, 8) * max(state.rank, 1)


def _chunks(state: State, rows: Rows) -> list[range]:
    length = int(min(max(CHUNK_WORK // _work_for_a_row(state), 1), CHUNK, max(rows.most_at_once, 1)))
    return [range(rows.n)[start : start + length] for start in range(0, rows.n, length)]


def coded_rows(state: State, rows: Rows) -> Callable[[Any], NDArray[np.float64]]:
    """As `rows.take`, with the model's codes for categories."""
    codes = {}
    for name, (values, places) in rows.nominal.items():
        by_place = [code_of(state.vocabularies, (name, value), {}) for value in values]
        codes[rows.names.index(name)] = np.array([*by_place, np.nan]), places

    def take(part: Any) -> NDArray[np.float64]:
        values = rows.take(part).copy()
        for j, (by_place, places) in codes.items():
            values[:, j] = by_place[places[part]]
        return values

    return take if codes else rows.take


def columns_among(state: State, names: Sequence[Hashable]) -> NDArray[np.int64]:
    place = {name: j for j, name in enumerate(names)}
    return np.array([place.get(name, NOBODY) for name in state.names], np.int64)


def answer_array(
    state: State, columns: NDArray[Any], values: NDArray[Any]
) -> tuple[list[Any], list[list[float]]]:
    if not state.n_classes:
        return [None] * len(values), [[]] * len(values)
    predictions = np.empty(len(values), np.int64)
    probabilities = np.empty((len(values), state.n_classes))
    inputs = values, columns, *NO_TRAINING
    entries.run_rows.call(state.address, *inputs, predictions, probabilities, NO_TRAINING.weights)
    labels = [*state.class_labels, None]
    return [labels[i] for i in predictions.tolist()], probabilities.tolist()


def _run(state: State, rows: Rows, training: Training, results: Results, chunks: Iterator[range]) -> None:
    columns = columns_among(state, rows.names)
    first_tick, take = state.clock, coded_rows(state, rows)
    for chunk in chunks:
        values, done = take(slice(chunk.start, chunk.stop)), 0
        while done < len(chunk):
            rest = slice(chunk.start + done, chunk.stop)
            rates = training.rates[state.clock - first_tick :]
            inputs = (values[done:], columns, training.classes[rest], training.weights[rest], rates)
            done += entries.run_rows.call(state.address, *inputs, *(result[rest] for result in results))
            if training is not NO_TRAINING:
                if state.callback_failed:
                    return
                maintain(state)


def learn_rows(
    state: State, rows: Rows, training: Training, *, predict: bool = False, probabilities: bool = False
) -> Results:
    results = _blank_results(state, rows.n, predict, probabilities, learn=True)
    _run(state, rows, training, results, iter(_chunks(state, rows)))
    return results


def predict_rows(state: State, rows: Rows, *, probabilities: bool) -> Results:
    results = _blank_results(state, rows.n, True, probabilities, learn=False)
    chunks = _chunks(state, rows)
    n_threads = min(thread_count(), len(chunks), int(rows.n * _work_for_a_row(state) / WORTH_A_THREAD))
    arguments = rows, NO_TRAINING, results, iter(chunks)
    if n_threads <= 1:
        _run(state, *arguments)
        return results
    with ThreadPoolExecutor(n_threads) as pool:
        try:  # each thread needs working space of its own
            jobs = [pool.submit(_run, state.copy(), *arguments) for _ in range(n_threads)]
            for job in jobs:
                job.result()
        finally:
            chunks.clear()  # after an interrupt, the threads find nothing more to do
    return results
