"""A model that can be stored. Beside its public methods, this is all that the layers above may use."""

import abc
import io
import os
import warnings
from collections.abc import Callable, Hashable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from river import base

from online_lvq._inputs.frames import Rows, Targets, read_columns, read_rows
from online_lvq._inputs.schema import Reader
from online_lvq._storage import archive
from online_lvq._storage.files import replacing
from online_lvq._storage.part import CheckpointError, Part, refusing

_KINDS: dict[str, type["Storable"]] = {}


class Summary(NamedTuple):
    samples: int  # learned
    prototypes: int
    features: list[Hashable]
    takeover: int  # the count of samples when a challenger last took over
    waiting: int = 0  # windows


class Glance(NamedTuple):
    """A reading's answer, and how sound the reading looks."""

    prediction: Any
    probability: float
    novelty: float
    missing: float  # the share of the features that it lacks
    n_compared: int  # the samples among which its novelty is ranked


class Image(NamedTuple):
    """A model in a form that is quicker than a checkpoint, but that only this process can use."""

    frame: bytes  # equal for models that could take each other's contents
    details: Any  # to be pickled
    memory: Any


class Answers(NamedTuple):
    predictions: NDArray[np.int64]  # places in `labels`, or NOBODY
    confidences: NDArray[np.float64]
    probabilities: Any = None  # of every class; a signal gives neither these nor losses
    losses: Any = None


class Storable(abc.ABC):
    _kind: ClassVar[str]  # its name in checkpoints

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "_kind" in vars(cls):
            _KINDS.setdefault(cls._kind, cls)

    @abc.abstractmethod
    def _to_part(self) -> Part:
        """A copy of its settings and of all that it has learned."""

    @abc.abstractmethod
    def _resume(self, part: Part, *, trusted: bool = False) -> None:
        """Become the stored model. Only a part that this process has made or checked is `trusted`."""

    @abc.abstractmethod
    def _own_attributes(self) -> set[str]:
        """Those that `_resume` sets. Any others are a user's."""

    @abc.abstractmethod
    def _summary(self) -> Summary: ...

    @abc.abstractmethod
    def _check(self, x: Any) -> dict[Hashable, Any]:
        """The reading in plain types. It raises if learning the reading would."""

    @abc.abstractmethod
    def _glance(self, x: Any) -> Glance: ...

    @abc.abstractmethod
    def _reader(self) -> Reader: ...

    @abc.abstractmethod
    def _nominal_names(self) -> list[Hashable]:
        """The features whose values are known to be categories."""

    @abc.abstractmethod
    def _with_nominal(self, names: list[str]) -> Self:
        """A trained copy, which takes any value of these features as a category."""

    @abc.abstractmethod
    def _test_then_train(self, rows: Rows, targets: Targets) -> Answers:
        """Answer each row, then learn it if it has a label."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint for `online_lvq.load`. A crash leaves the old file or the new one, whole."""
        data = archive.pack(storable_part(self))
        with replacing(path) as temporary:
            temporary.write_bytes(data)

    def to_bytes(self) -> bytes:
        """The checkpoint as bytes, for `online_lvq.from_bytes`."""
        return archive.pack(storable_part(self))

    def _rows(self, X: Any, *, only_known: bool = False) -> Rows:
        return read_rows(X, self._reader(), only_known=only_known)

    def _columns(self, columns: Mapping[Any, NDArray[Any]], n_rows: int) -> Rows:
        return read_columns(columns, n_rows, self._reader())

    def _image(self) -> Image:
        return Image(self._kind.encode(), self._to_part(), b"")

    def _resume_image(self, frame: bytes, details: Any, fill: Callable[[Any], Any]) -> None:
        """On a bare object, or on a spare model of that frame. `fill` copies the memory into its argument."""
        vars(self).clear()
        self._resume(details, trusted=True)

    def _users_attributes(self) -> dict[str, Any]:
        ours = self._own_attributes()
        return {name: value for name, value in vars(self).items() if name not in ours}

    def __getstate__(self) -> dict[str, Any]:
        objects: list[Any] = []
        data = archive.pack(self._to_part(), objects)
        return {"checkpoint": data, "objects": objects, "attributes": self._users_attributes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._resume_or_refuse(archive.unpack(io.BytesIO(state["checkpoint"]), state["objects"]), False)
        for name, value in state["attributes"].items():
            setattr(self, name, value)

    def _resume_or_refuse(self, part: Part, trusted: bool) -> Self:
        with refusing("the checkpoint is damaged or inconsistent"):
            self._resume(part, trusted=trusted)
        return self


def storable_part(model: Any) -> Part:
    """What a checkpoint, a fleet or a Spark query keeps of a user's model."""
    if not isinstance(model, Storable):
        raise TypeError(
            f"a {type(model).__name__} cannot be stored; the model must be one of {', '.join(_KINDS)}. "
            "They need no scaler. Apply any other step of a pipeline to the readings first."
        )
    for each in (model, *([model._wrapped_model] if isinstance(model, base.Wrapper) else [])):
        if type(each) is not _KINDS[each._kind]:
            warnings.warn(
                f"this {type(each).__name__} is stored as a plain {each._kind}, without its own methods and "
                "attributes; only pickle keeps those",
                stacklevel=3,
            )
    return model._to_part()


def bare(kind: str) -> Any:
    return object.__new__(_KINDS[kind])


def revive(part: Part, *, trusted: bool = False) -> Any:
    if not isinstance(part.kind, str) or part.kind not in _KINDS:
        raise CheckpointError(f"the checkpoint holds an unknown classifier, {part.kind!r}")
    return bare(part.kind)._resume_or_refuse(part, trusted)
