"""Getting a model ready: from a checkpoint, and with its kernels compiled."""

import io
import os
from typing import IO, cast

from online_lvq import checkpoint
from online_lvq._kernels.entries import entries
from online_lvq.glvq import GLVQClassifier
from online_lvq.lmlvq import LMLVQClassifier

Classifier = GLVQClassifier | LMLVQClassifier


def load(path: str | os.PathLike[str]) -> Classifier:
    """Read a file written by `save`. It runs no stored code, and a bad file raises `CheckpointError`."""
    with open(path, "rb") as file:
        try:
            return _read(file)
        except checkpoint.CheckpointError as error:
            raise checkpoint.CheckpointError(f"{os.fspath(path)}: {error}") from error


def from_bytes(data: bytes) -> Classifier:
    """As `load`, for the result of `to_bytes`."""
    return _read(io.BytesIO(data))


def template_bytes(model: Classifier) -> bytes:
    """The checkpoint from which each new key of a fleet or a Spark query starts."""
    if not isinstance(model, Classifier):
        raise TypeError(f"the model must be a GLVQClassifier or an LMLVQClassifier, not {model!r}")
    return model.to_bytes()


def warmup() -> None:
    """Compile every kernel now, or load it from the disk cache. Nothing compiles after this."""
    entries.load_all()


def _read(file: IO[bytes]) -> Classifier:
    contents = checkpoint.unpack(file)
    for kind in (GLVQClassifier, LMLVQClassifier):
        if contents.kind == kind._kind:
            model = cast(Classifier, object.__new__(kind))
            model._resume(contents)
            return model
    raise checkpoint.CheckpointError(f"the checkpoint holds an unknown classifier, {contents.kind!r}")
