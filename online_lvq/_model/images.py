"""An engine as raw memory. That is far quicker than a checkpoint, but only this process can use it."""

import pickle
from typing import Any, NamedTuple

from online_lvq._inputs.dicts import NO_GIL
from online_lvq._model.guard import atomically
from online_lvq._model.prototype_engine import PrototypeEngine
from online_lvq._model.state import State

_N_NUMBERS = len(State.numbers)


class Image(NamedTuple):
    frame: bytes  # equal for engines that could take each other's contents
    numbers: bytes
    labels: list[Any]


def image(engine: PrototypeEngine) -> Image:
    """All but the tables, which are `memory(engine)`."""
    state = engine.state
    if state.prototype_room < 0:  # or each copy would have to do it
        atomically(state, state.make_room)
    if (basis := _basis(state)) != engine.frame[0]:
        shape = engine.kind, state.kernel_settings, state.room, state.block.layout.axes
        engine.frame = basis, pickle.dumps((*shape, state.names, state.categories, state.vocabularies))
    return Image(engine.frame[1], state.header[:_N_NUMBERS].tobytes(), state.class_labels)


def memory(engine: PrototypeEngine) -> Any:
    return engine.state.block.lasting


def from_frame(frame: bytes) -> PrototypeEngine:
    """An empty engine, for `refill`."""
    kind, settings, room, axes, names, categories, vocabularies = pickle.loads(frame)
    state = State(settings)
    engine = PrototypeEngine(kind, state)
    state.allocate(dict(axes))
    state.room, state.names, state.categories, state.vocabularies = room, names, categories, vocabularies
    state.use_columns({name: column for column, name in enumerate(names)})
    engine.frame = _basis(state), frame
    return engine


def refill(engine: PrototypeEngine, image: Image) -> None:
    """For an engine of the image's frame, once its `memory` has been filled."""
    state, labels = engine.state, image.labels
    state.header.data.cast("B")[: len(image.numbers)] = image.numbers
    state.class_labels, state.class_indices = labels, {label: i for i, label in enumerate(labels)}
    state.block.bytes[len(state.block.lasting) :] = 0  # the working space
    state.searched = False
    state.locked, state.given_baseline = NO_GIL, None
    state.link_names()


def _basis(state: State) -> tuple[Any, ...]:
    return state.block, state.kernel_settings, len(state.names), len(state.categories)
