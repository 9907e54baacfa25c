"""What the public classes share: an engine, and being stored."""

import abc
import copy
import io
import os
import warnings
from typing import Any, ClassVar, Generic, TypeVar

from river import base

from online_lvq._model.engine import Engine, Stored
from online_lvq._storage import archive
from online_lvq._storage.files import replacing
from online_lvq._storage.part import CheckpointError, Part, refusing

E = TypeVar("E", bound=Stored)
_KINDS: dict[str, type["Storable[Any]"]] = {}
_DAMAGED = "the checkpoint is damaged or inconsistent"


class Storable(abc.ABC, Generic[E]):
    _kind: ClassVar[str]  # its name in checkpoints
    _lvq_engine: E  # a user's subclass may well have an `_engine` of its own

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "_kind" in vars(cls):
            _KINDS.setdefault(cls._kind, cls)

    @abc.abstractmethod
    def _resume(self, part: Part, *, trusted: bool = False) -> None:
        """Become the stored model."""

    @abc.abstractmethod
    def _own_attributes(self) -> set[str]:
        """Those that `_resume` sets. Any others are a user's."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint for `online_lvq.load`. A crash leaves the old file or the new one, whole."""
        data = self.to_bytes()
        with replacing(path) as temporary:
            temporary.write_bytes(data)

    def to_bytes(self) -> bytes:
        """The checkpoint as bytes, for `online_lvq.from_bytes`."""
        return archive.pack(plain_engine(self).to_part())

    def _users_attributes(self) -> dict[str, Any]:
        ours = self._own_attributes()
        return {name: value for name, value in vars(self).items() if name not in ours}

    def _copy_users_attributes(self, original: "Storable[E]") -> None:
        parameters = self._get_params()  # type: ignore[attr-defined]
        theirs = {
            name: value for name, value in original._users_attributes().items() if name not in parameters
        }
        vars(self).update(copy.deepcopy(theirs))

    def __getstate__(self) -> dict[str, Any]:
        objects: list[Any] = []
        data = archive.pack(self._lvq_engine.to_part(), objects)
        return {"checkpoint": data, "objects": objects, "attributes": self._users_attributes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with refusing(_DAMAGED):
            self._resume(archive.unpack(io.BytesIO(state["checkpoint"]), state["objects"]))
        for name, value in state["attributes"].items():
            setattr(self, name, value)


def engine_of(model: Storable[E]) -> E:
    return model._lvq_engine


def with_nominal(model: Any, names: list[str]) -> Any:
    """A trained copy, which takes any value of these features as a category."""
    changes: dict[str, Any]
    if not isinstance(model, base.Wrapper):
        changes = {"nominal_attributes": list(dict.fromkeys([*(model.nominal_attributes or ()), *names]))}
    elif model.window > 1:  # type: ignore[attr-defined]
        raise TypeError(f"the channel {names[0]!r} is text; a signal must be numbers")
    else:
        changes = {"model": with_nominal(model._wrapped_model, names)}
    return model.clone(changes, include_attributes=True)


def storable_engine(model: Any) -> Engine:
    """What a fleet or a Spark query keeps of a user's classifier."""
    if isinstance(model, base.AnomalyDetector):
        raise TypeError(f"a {type(model).__name__} is no classifier; a Fleet takes one as detector=")
    if not isinstance(model, Storable):
        kinds = ", ".join(name for name, kind in _KINDS.items() if issubclass(kind, base.Classifier))
        raise TypeError(
            f"a {type(model).__name__} cannot be stored; the model must be one of {kinds}. "
            "They need no scaler. Apply any other step of a pipeline to the readings first."
        )
    return plain_engine(model)


def plain_engine(model: Storable[E]) -> E:
    """All that a checkpoint keeps."""
    for each in (model, *([model._wrapped_model] if isinstance(model, base.Wrapper) else [])):
        if type(each) is not _KINDS[each._kind]:
            warnings.warn(
                f"this {type(each).__name__} is stored as a plain {each._kind}, without its own methods and "
                "attributes; only pickle keeps those",
                stacklevel=4,
            )
    return engine_of(model)


def from_part(part: Part, *, trusted: bool = False) -> Any:
    if not isinstance(part.kind, str) or part.kind not in _KINDS:
        raise CheckpointError(f"the checkpoint holds an unknown classifier, {part.kind!r}")
    model = object.__new__(_KINDS[part.kind])
    with refusing(_DAMAGED):
        model._resume(part, trusted=trusted)
    return model
