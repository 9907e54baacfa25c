"""After a surge of errors: would the model have done better, had it forgotten the classes now arriving?

The challenger is a copy that forgets them, and then learns the samples recorded since the surge. It exists
only during a review, so a trial takes no more memory than those samples.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from online_lvq._inputs.dicts import FILLED
from online_lvq._kernels.watch import LAST_REVIEW, UNRECORDED
from online_lvq._model import edits, entries
from online_lvq._model.custom import with_callbacks
from online_lvq._model.guard import atomically
from online_lvq._model.state import State

LEAD, LEAD_OVER_GUESSING = 1.5, 1.0  # in deviations, by which a challenger must be ahead
LEAST_EXCESS = 12.0  # errors above the usual, below which no challenger is built
HANDICAP = 0.02  # of an error, for each sample
ARRIVING = 3  # samples of a class in a trial. A class with fewer is quiet, and is not forgotten.


def maintain(state: State) -> None:
    """What the kernels leave to Python between two samples."""
    if entries.is_maintenance_due(state):
        atomically(state, lambda: _review_and_make_room(state))


def _review_and_make_room(state: State) -> None:
    if 0 < state.review_at <= state.n_recorded:
        _review(state)
    state.make_room()


def _review(state: State) -> None:
    n = state.n_recorded
    errors = state.recorded_errors[:n]
    if errors.sum() - state.errors_before_trial * n > LEAST_EXCESS:
        challenger = edits.having_forgotten(state, np.bincount(state.recorded_labels[:n]) >= ARRIVING, n)
        its_errors = with_callbacks(challenger, lambda: _relearn(challenger, state))
        if _has_won(its_errors, errors, state.recorded_labels[:n]):
            challenger.watching, challenger.lr, challenger.n_watched = True, state.lr, 0
            state.become(challenger)
            return
    if n < LAST_REVIEW:
        state.review_at = 2 * n
    else:
        state.review_at = state.n_recorded = 0


def _has_won(errors: NDArray[Any], rivals_errors: NDArray[Any], labels: NDArray[Any]) -> bool:
    """Judged from where it lay furthest behind. It has to beat guessing too, or noise could wipe a model."""
    start = np.cumsum(np.r_[0.0, rivals_errors - errors - HANDICAP]).argmin()
    errors = errors[start:]
    rivals_errors = rivals_errors[start:]
    labels = labels[start:]
    guessing = labels != np.bincount(labels, minlength=1).argmax()
    return _lead(errors, rivals_errors) > LEAD and _lead(errors, guessing) > LEAD_OVER_GUESSING


def _lead(errors: NDArray[Any], rivals_errors: NDArray[Any]) -> float:
    """McNemar's statistic."""
    return int(rivals_errors.sum() - errors.sum()) / np.sqrt(np.count_nonzero(rivals_errors != errors) + 1)


def _relearn(challenger: State, state: State) -> np.ndarray:
    """Whether the challenger gets each recorded sample wrong, just before it learns it."""
    n, take = state.n_recorded, entries.take_one.load()
    samples = np.where(state.recorded[:n] == UNRECORDED, np.nan, state.recorded[:n])[:, : state.n_features]
    challenger.watching, challenger.lr, errors = False, state.lr, []
    challenger.make_room()
    recorded = zip(samples, state.recorded_labels.tolist(), state.recorded_weights.tolist(), strict=False)
    incoming = challenger.incoming[: state.n_features]
    for sample, label, weight in recorded:
        incoming[:] = sample
        errors.append(take(challenger.address, None, None, None, FILLED) != label)
        if take(challenger.address, None, label, weight, FILLED) == entries.MAINTENANCE_DUE:
            challenger.make_room()
            incoming = challenger.incoming[: state.n_features]
    return np.array(errors)
