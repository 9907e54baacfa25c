"""One sample at a time, when the compiled call cannot manage alone. The caller holds the lock."""

from typing import Any

from river.optim.base import Scheduler

from online_lvq._inputs.readings import as_readings, as_weight, check_label
from online_lvq._kernels.model import FARTHEST
from online_lvq._model import entries
from online_lvq._model.batches import class_weight, scheduled_rate
from online_lvq._model.custom import all_or_nothing, is_customised
from online_lvq._model.entries import LOCKED, UNREAD
from online_lvq._model.state import State
from online_lvq._native.atomic import at_once


def answer(state: State, x: Any) -> int:
    """Make `x` the sample at hand, and return the index of its likeliest class."""
    label: int = entries.predict_one.call(state.address, x, LOCKED)
    if label == UNREAD:
        label = entries.predict_one.call(state.address, as_readings(x, state.columns), LOCKED)
    return label


def learn(state: State, x: Any, y: Any, w: Any) -> None:
    check_label(y)
    weight = min(as_weight(w) * class_weight(state, y), FARTHEST)
    if weight == 0.0:
        as_readings(x)
        return
    state.do_chores()
    if isinstance(scheduler := state.settings["lr"], Scheduler):
        state.lr = scheduled_rate(scheduler, state.clock)
    compiled, label = entries.learn_one.load(), state.class_indices.get(y, state.n_classes)
    direct = label < state.n_classes and not is_customised(state)
    if not direct or compiled(state.address, x, label, weight, LOCKED) == UNREAD:
        readings = as_readings(x)
        lesson = (compiled, state.address, readings, label, weight, LOCKED)
        all_or_nothing(state, lambda: at_once(*state.extension(readings, [y]), lesson))
    state.do_chores()
