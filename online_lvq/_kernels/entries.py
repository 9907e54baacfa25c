"""The calls that Python makes. Each is compiled, or loaded from the disk cache, on first use."""

from collections.abc import Callable
from typing import Any

from numba import types

from online_lvq._kernels.cpython import ANY_OBJECT, read_dict
from online_lvq._kernels.fields import header_at
from online_lvq._kernels.jit import compile_entry
from online_lvq._kernels.learning import learn
from online_lvq._kernels.losses import assess
from online_lvq._kernels.metrics import weigh_gap
from online_lvq._kernels.model import NOBODY
from online_lvq._kernels.novelty import strangeness
from online_lvq._kernels.scaling import adopt_given_prototypes
from online_lvq._kernels.search import accept_sample, find_winners, search
from online_lvq._kernels.vote import answer

UNREAD = -2  # the dict needs a look from Python
FIND_WINNERS, ASSESS, STRANGENESS, WEIGH_GAP, ADOPT_PROTOTYPES = range(5)


def predict_one(address: int, x: Any, in_guard: bool) -> int:
    m = header_at(address)
    if not read_dict(m, x, False, in_guard):
        return UNREAD
    accept_sample(m)
    search(m)
    return answer(m)


def learn_one(address: int, x: Any, label: int, weight: float, in_guard: bool) -> bool:
    m = header_at(address)
    if not read_dict(m, x, True, in_guard):
        return False
    accept_sample(m)
    learn(m, label, weight)
    return True


def run_rows(
    address: int,
    rows: Any,
    columns: Any,
    labels: Any,
    weights: Any,
    rates: Any,
    predictions: Any,
    probabilities: Any,
    losses: Any,
) -> None:
    """Predict each row, then learn it if it has a label. An empty array switches its part off."""
    m = header_at(address)
    first_tick = m.clock
    for i in range(len(rows)):
        for j in range(m.n_features):
            m.incoming[j] = rows[i, columns[j]] if columns[j] != NOBODY else m.absent_value
        accept_sample(m)
        if len(predictions):
            search(m)
            predictions[i] = answer(m)
        if len(probabilities):
            for label in range(m.n_classes):
                probabilities[i, label] = m.probabilities[label]
        if len(labels) and labels[i] != NOBODY:
            if len(rates):
                m.lr = rates[m.clock - first_tick]
            learn(m, labels[i], weights[i])
            losses[i] = m.loss
            if m.callback_failed:
                return


def examine(address: int, request: int, index: int) -> float:
    """The rarer requests, which share one entry to save compile time. Most follow a `predict_one`."""
    m = header_at(address)
    if request == ADOPT_PROTOTYPES:
        adopt_given_prototypes(m)
        return 0.0
    if request == WEIGH_GAP:
        weigh_gap(m, index)
        return m.distances[index]
    if request == STRANGENESS:
        return strangeness(m)
    find_winners(m, index)
    if request == ASSESS:
        assess(m)
    return m.loss


_INT, _FLOAT = types.int64, types.float64
_ROWS = types.Array(_FLOAT, 2, "A", readonly=True)
_SIGNATURES: dict[Callable[..., Any], Any] = {
    predict_one: (_INT, ANY_OBJECT, types.boolean),
    learn_one: (_INT, ANY_OBJECT, _INT, _FLOAT, types.boolean),
    run_rows: (_INT, _ROWS, _INT[::1], _INT[::1], *[_FLOAT[::1]] * 2, _INT[::1], _FLOAT[:, ::1], _FLOAT[::1]),
    examine: (_INT, _INT, _INT),
}


class _Entries:
    """Stand-ins that replace themselves with the compiled calls."""

    predict_one: Any
    learn_one: Any
    run_rows: Any
    examine: Any

    def __init__(self) -> None:
        self._pending = {function.__name__: function for function in _SIGNATURES}
        for name in self._pending:
            setattr(self, name, lambda *args, name=name: self.load(name)(*args))

    def load(self, name: str) -> Any:
        function = self._pending.get(name)
        if function is not None:
            signature, batch = _SIGNATURES[function], function is run_rows
            dispatcher = compile_entry(function, signature, nogil=batch)
            # Numbers need no dispatch on their types, which would double the cost of a call.
            setattr(self, name, dispatcher if batch else dispatcher.get_overload(signature))
            self._pending.pop(name, None)
        return getattr(self, name)

    def load_all(self) -> None:
        for function in _SIGNATURES:
            self.load(function.__name__)


entries = _Entries()
