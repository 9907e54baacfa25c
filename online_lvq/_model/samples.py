"""One sample at a time, when the compiled call cannot manage alone. The caller holds the lock."""

from typing import Any

from river.optim.base import Scheduler

from online_lvq._inputs.dicts import CODED, LOCKED
from online_lvq._inputs.readings import as_weight, check_label, in_canonical_order
from online_lvq._kernels.model import FARTHEST
from online_lvq._model import entries
from online_lvq._model.batches import class_weight, scheduled_rate
from online_lvq._model.challenger import do_chores
from online_lvq._model.custom import all_or_nothing, is_customised
from online_lvq._model.entries import UNREAD
from online_lvq._model.state import State
from online_lvq._native.atomic import at_once


def answer(state: State, x: Any) -> int:
    """Make `x` the sample at hand, and return the index of its likeliest class."""
    label: int = entries.predict_one.call(state.address, x, LOCKED)
    if label == UNREAD:
        reader = state.reader()
        readings = state.coded(reader.readings(x, only_known=True), {}, reader)
        label = entries.predict_one.call(state.address, readings, CODED)
    return label


def learn(state: State, x: Any, y: Any, w: Any) -> None:
    check_label(y)
    weight = min(as_weight(w) * class_weight(state, y), FARTHEST)
    if weight == 0.0:
        state.reader().readings(x)
        return
    do_chores(state)
    if isinstance(scheduler := state.settings["lr"], Scheduler):
        state.lr = scheduled_rate(scheduler, state.clock)
    compiled, label = entries.learn_one.load(), state.class_indices.get(y, state.n_classes)
    direct = label < state.n_classes and not is_customised(state)
    if not direct and not is_customised(state) and state.is_familiar(x):  # only the class is new
        at_once(*state.extension((), [y], {}), (compiled, state.address, x, label, weight, LOCKED))
    elif not direct or compiled(state.address, x, label, weight, LOCKED) == UNREAD:
        reader = state.reader()
        readings = reader.readings(x)
        state.warn_of_one_hot(readings)
        nominal = in_canonical_order(n for n, v in readings.items() if v == v and reader.is_nominal(n))
        codes = state.new_codes((name, readings[name]) for name in nominal)
        lesson = (compiled, state.address, state.coded(readings, codes, reader), label, weight, CODED)
        all_or_nothing(state, lambda: at_once(*state.extension(readings, [y], codes), lesson))
    do_chores(state)
