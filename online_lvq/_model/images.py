"""A state as raw memory, which is far quicker to put away and fetch than a checkpoint."""

import pickle
from collections.abc import Callable
from typing import Any

from online_lvq._model.state import State
from online_lvq._model.storable import Image

_N_NUMBERS = len(State.numbers)


def image(state: State) -> Image:
    if state.prototype_room < 0:  # or each copy would have to do it
        state.make_room()
    basis = state.block, state.kernel_settings, len(state.names), len(state.categories)
    if basis != state.frame[0]:
        shape = state.kernel_settings, state.room, state.block.layout.axes
        state.frame = basis, pickle.dumps((*shape, state.names, state.categories, state.vocabularies))
    return Image(
        state.frame[1], (state.header[:_N_NUMBERS].tobytes(), state.class_labels), state.block.lasting
    )


def from_frame(frame: bytes) -> State:
    """An empty state, for `refill`."""
    settings, room, axes, names, categories, vocabularies = pickle.loads(frame)
    state = State(settings)
    state.allocate(dict(axes))
    state.room, state.names, state.categories, state.vocabularies = room, names, categories, vocabularies
    state.columns.update((name, column) for column, name in enumerate(names))
    state.frame = (state.block, settings, len(names), len(categories)), frame
    return state


def refill(state: State, details: Any, fill: Callable[[Any], Any]) -> None:
    """Give a state of the same frame the image's contents."""
    numbers, labels = details
    fill(state.block.lasting)
    state.header.data.cast("B")[: len(numbers)] = numbers
    state.class_labels, state.class_indices = list(labels), {label: i for i, label in enumerate(labels)}
    state.searched = state.block.bytes[len(state.block.lasting) :] = False
    state.point_at_names()
