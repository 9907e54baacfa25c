"""A trained classifier as a C header, which goes on learning on a microcontroller."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from online_lvq._export.header import header, memory, prefix_for
from online_lvq._export.small import exportable_copy
from online_lvq._export.teaching import cut_down
from online_lvq._inputs.checks import whole_number
from online_lvq._model.classifier import LVQClassifier
from online_lvq._model.storable import plain_engine
from online_lvq._storage.files import replacing
from online_lvq.detector import LVQDetector
from online_lvq.signals import SignalClassifier

__all__ = ["Report", "to_c"]

USUAL_PROTOTYPES, MOST_PROTOTYPES = 64, 4096


class Report(NamedTuple):
    """What a header needs, and how well it starts."""

    features: list[Any]  # in the order of `x`
    labels: list[Any]  # a label in C is a place in this list
    prototypes: int  # that it starts with
    ram: int  # the most bytes on a Cortex-M4, with the stack
    flash: int  # likewise, with the code
    agreement: float  # the share of test samples that it answers as the full model does
    samples: int  # how many those were
    made_up: bool  # they are, if the model kept no samples


def to_c(model: Any, path: str | os.PathLike[str], *, prototypes: int = USUAL_PROTOTYPES) -> Report:
    """Write a `GLVQClassifier` or an `LMLVQClassifier` as one C99 header.

    Every name in the header starts with the file's stem. `prototypes` is the budget on the chip, and a
    larger model is cut down to it. The model itself stays as it is.
    """
    path = Path(path)
    budget = whole_number(MOST_PROTOTYPES)("prototypes", prototypes)
    prefix = prefix_for(path)
    state = plain_engine(_classifier(model)).run(exportable_copy, budget)
    small, agreement, n_samples, made_up = cut_down(state, budget)
    text = header(state, small, budget, prefix)
    (ram, flash) = memory(small, budget)
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="ascii")
    return Report(
        state.names[:], small.labels[:], len(small.classes), ram, flash, agreement, n_samples, made_up
    )


def _classifier(model: Any) -> LVQClassifier:
    if isinstance(model, SignalClassifier):
        raise TypeError(
            "a SignalClassifier cannot be exported, because the header has no code for a signal's windows. "
            "Train a GLVQClassifier on features that the chip works out itself."
        )
    if isinstance(model, LVQDetector):
        raise TypeError("an LVQDetector cannot be exported, because the header only classifies")
    if not issubclass(type(model), LVQClassifier):  # a pipeline would pass for its last step
        raise TypeError(
            f"a {type(model).__name__} cannot be exported; give a GLVQClassifier or an LMLVQClassifier. "
            "They need no scaler, and fleet[key] is a fleet's."
        )
    return model
