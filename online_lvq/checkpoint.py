"""Reading what `save` and `to_bytes` wrote. docs/formats.md describes the format."""

import io
import os
from typing import Any

from online_lvq._model.storable import from_part
from online_lvq._storage import archive
from online_lvq._storage.archive import FORMAT, VERSION
from online_lvq._storage.part import CheckpointError

__all__ = ["FORMAT", "VERSION", "CheckpointError", "from_bytes", "load"]


def load(path: str | os.PathLike[str]) -> Any:
    """Read a file written by `save`. It runs no stored code, and a bad file raises `CheckpointError`."""
    with open(path, "rb") as file:
        try:
            return from_part(archive.unpack(file))
        except CheckpointError as error:
            raise CheckpointError(f"{os.fspath(path)}: {error}") from error


def from_bytes(data: bytes) -> Any:
    """As `load`, for the result of `to_bytes`."""
    return from_part(archive.unpack(io.BytesIO(data)))
