"""What both classifiers share: on top of learning and predicting, being read and being stored."""

import copy
import inspect
import io
import os
from typing import Any, ClassVar, Self

from online_lvq import checkpoint, explain
from online_lvq._batches import BatchClassifier
from online_lvq.explain import Explanation, Prototype

# What sets the published algorithms apart from the defaults.
TEXTBOOK: dict[str, Any] = {"max_prototypes": None, "relevance": None, "scaling": "minmax", "vote": False}
_RUNTIME_ATTRIBUTES = {"_guard", "_state", "_address", "_labels", "_plain_classes"}


class LVQClassifier(BatchClassifier):
    _kind: ClassVar[str]  # its name in checkpoints
    _setting_names: ClassVar[list[str]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "_kind" in vars(cls):
            cls._setting_names = list(inspect.signature(cls).parameters)

    def _start_with(self, arguments: dict[str, Any]) -> None:
        self._start({name: arguments[name] for name in self._setting_names})

    @property
    def labels(self) -> list[Any]:
        """The known classes, in order of first appearance."""
        with self._guard:
            return self._labels.copy()

    @property
    def prototypes(self) -> list[Prototype]:
        """Copies of the prototypes. Each keeps its place in the list until it is replaced."""
        with self._guard:
            return explain.list_prototypes(self._state)

    @property
    def relevances(self) -> dict[Any, float]:
        """Each feature's share of the metric. They sum to 1, and a feature that never varied has none."""
        with self._guard:
            return explain.list_relevances(self._state)

    def explain_one(self, x: dict[Any, Any]) -> Explanation:
        """The prediction for `x`, with the prototypes and the features behind it."""
        with self._guard:
            return explain.explain_answer(self._state, self._answer(x))

    def debug_one(self, x: dict[Any, Any]) -> str:
        """`explain_one` as a table."""
        return str(self.explain_one(x))

    def novelty_one(self, x: dict[Any, Any]) -> float:
        """From 0 to 1, how unlike the learned samples `x` is. About 1% of normal samples exceed 0.99."""
        with self._guard:
            self._answer(x)
            return explain.rank_novelty(self._state)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint for `online_lvq.load`. A crash leaves the old file or the new one, whole."""
        checkpoint.write_atomically(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        """The checkpoint as bytes, for `online_lvq.from_bytes`."""
        return checkpoint.pack(self._contents())

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """A fresh model with the same settings, or with `include_attributes` a trained copy."""
        if not include_attributes:
            return super().clone(new_params)
        twin = copy.deepcopy(self)
        twin.mutate(new_params or {})
        return twin

    def __getstate__(self) -> dict[str, Any]:
        objects: list[Any] = []
        data = checkpoint.pack(self._contents(), objects)
        ours = _RUNTIME_ATTRIBUTES.union(self._setting_names)
        attributes = {name: value for name, value in vars(self).items() if name not in ours}
        return {"checkpoint": data, "objects": objects, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._resume(checkpoint.unpack(io.BytesIO(state["checkpoint"]), state["objects"]))
        for name, value in state["attributes"].items():
            setattr(self, name, value)

    def _contents(self) -> checkpoint.Contents:
        with self._guard:
            return checkpoint.Contents(self._kind, dict(self._state.settings), self._state.snapshot())

    def _resume(self, contents: checkpoint.Contents) -> None:
        with checkpoint.refusing("the checkpoint's settings are inconsistent"):
            if contents.kind != self._kind or contents.settings.keys() != set(self._setting_names):
                raise ValueError(f"they are not those of a {self._kind}")
            self._start(contents.settings, contents.snapshot)
