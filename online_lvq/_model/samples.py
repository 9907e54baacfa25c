"""One sample at a time, when the compiled call cannot manage alone. The caller holds the lock."""

from typing import Any

from online_lvq._inputs.categories import Category
from online_lvq._inputs.dicts import CODED, LOCKED
from online_lvq._inputs.readings import as_weight, check_label, in_canonical_order
from online_lvq._kernels.model import FARTHEST, NOBODY
from online_lvq._model import entries, growth
from online_lvq._model.batches import class_weight, scheduled_rate
from online_lvq._model.challenger import maintain
from online_lvq._model.custom import learning, with_callbacks
from online_lvq._model.entries import UNREAD
from online_lvq._model.state import State


def answer(state: State, x: Any) -> int:
    """Make `x` the sample at hand, and return the index of its likeliest class."""
    label: int = entries.take_one.call(state.address, x, None, None, LOCKED)
    if label == UNREAD:
        reader = state.reader()
        readings = state.coded(reader.readings(x, only_known=True), {}, reader)
        label = entries.take_one.call(state.address, readings, None, None, CODED)
    return label


def predict(state: State, x: Any) -> Any:
    index = answer(state, x)
    return None if index == NOBODY else state.class_labels[index]


def predict_probabilities(state: State, x: Any) -> dict[Any, float]:
    answer(state, x)
    return probabilities(state)


def probabilities(state: State) -> dict[Any, float]:
    """Of the sample at hand."""
    return dict(zip(state.class_labels, state.probabilities.tolist(), strict=False))


def loss(state: State, x: Any, y: Any) -> float:
    check_label(y)
    answer(state, x)
    label = state.class_indices.get(y, NOBODY)
    return with_callbacks(state, lambda: entries.measure_loss.call(state.address, label))


def _coded(state: State, x: Any) -> tuple[dict[Any, float], dict[Category, int]]:
    """The reading with codes for its categories, and those among the codes that are new."""
    reader = state.reader()
    readings = reader.readings(x)
    growth.warn_of_one_hot(state, readings)
    nominal = in_canonical_order(n for n, v in readings.items() if v == v and reader.is_nominal(n))
    codes = state.new_codes((name, readings[name]) for name in nominal)
    return state.coded(readings, codes, reader), codes


def learn(state: State, x: Any, y: Any, w: Any) -> None:
    check_label(y)
    learn_weighted(state, x, y, min(as_weight(w) * class_weight(state, y), FARTHEST))


def learn_weighted(state: State, x: Any, y: Any, weight: float) -> None:
    """With a label and a weight that have been checked."""
    if weight == 0.0:
        state.reader().readings(x)
        return
    if type(scheduler := state.settings["lr"]) is not float:
        state.lr = scheduled_rate(scheduler, state.clock)
    label, outcome = state.class_indices.get(y), UNREAD
    if label is not None and not state.customised:
        outcome = entries.take_one.call(state.address, x, label, weight, LOCKED)
    if outcome == UNREAD:
        outcome = _extend_and_learn(state, x, y, weight)
    if outcome != entries.DONE:
        maintain(state)


def _extend_and_learn(state: State, x: Any, y: Any, weight: float) -> int:
    compiled = entries.take_one.load()
    label = state.class_indices.get(y, len(state.class_labels))
    maintain(state)
    coded, codes = (x.copy(), {}) if state.is_plain(x) else _coded(state, x)

    def work() -> int:
        growth.extend(state, coded, [y], codes)
        return compiled(state.address, coded, label, weight, CODED)

    return learning(state, work)
