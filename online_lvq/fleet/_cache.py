"""Models that have left RAM, as raw memory in a nameless file, from which they come back quickly.

The fleet's own file has all that is in it, and it vanishes with the process.
"""

import contextlib
import os
import pickle
import shutil
import tempfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from online_lvq._model import images
from online_lvq._model.engine import Engine
from online_lvq._model.prototype_engine import PrototypeEngine
from online_lvq._model.storable import engine_of, from_part

MOST_BYTES = 1 << 33
SHARE_OF_FREE_DISK = 0.25
_MOST_SPARES = 8
_GRAIN = 1 << 14  # places come in multiples of this, so that a model that grows a little still fits


class Cache:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self.clear()

    def clear(self) -> None:
        self._places: dict[str, tuple[int, int, int]] = {}  # the offset, the room and the pickle's length
        self._free: dict[int, list[int]] = {}  # offsets by room
        self._spares: dict[bytes, PrototypeEngine] = {}  # refilling a model is quicker than building one
        self._end = self._most = 0
        self._owner = os.getpid()
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def put(self, name: str, engine: Engine) -> None:
        """The caller gives the engine up."""
        self._leave_parents_file()
        image, buffer = _image(engine)
        head = pickle.dumps(image, pickle.HIGHEST_PROTOCOL)
        size = len(head) + len(buffer)
        if len(self._spares) >= _MOST_SPARES:
            self._spares.clear()
        if isinstance(engine, PrototypeEngine):
            self._spares[image.frame] = engine
        room = size + -size % _GRAIN
        with contextlib.suppress(OSError):
            file = self._file or self._open()
            if self._free.get(room):
                offset = self._free[room].pop()
            elif self._end + room <= self._most:
                offset, self._end = self._end, self._end + room
            else:
                return
            file.seek(offset)
            if file.write(head) + file.write(buffer) == size:
                self._places[name] = offset, room, len(head)

    def take(self, name: str) -> Engine | None:
        """The engine, which then leaves the cache."""
        self._leave_parents_file()
        if self._file is None or (place := self.discard(name)) is None:
            return None
        self._file.seek(place[0])
        image = pickle.loads(self._file.read(place[2]))
        return self._fill(image, self._file.readinto)  # type: ignore[attr-defined]

    def copy_of(self, engine: Engine) -> Engine:
        image, buffer = _image(engine)
        return self._fill(image, lambda memory: np.copyto(memory, buffer))

    def _fill(self, image: Any, fill: Any) -> Engine:
        if not isinstance(image, images.Image):
            return engine_of(from_part(image, trusted=True))
        engine = self._spares.pop(image.frame, None) or images.from_frame(image.frame)
        fill(images.memory(engine))
        images.refill(engine, image)
        return engine

    def discard(self, name: str) -> tuple[int, int, int] | None:
        if (place := self._places.pop(name, None)) is not None:
            self._free.setdefault(place[1], []).append(place[0])
        return place

    def _leave_parents_file(self) -> None:
        if self._owner != os.getpid():  # a fleet without a path can be used after a fork
            self.clear()

    def _open(self) -> IO[bytes]:
        free = shutil.disk_usage(self._folder or tempfile.gettempdir()).free
        self._most = min(MOST_BYTES, int(SHARE_OF_FREE_DISK * free))
        self._file = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
        return self._file


def _image(engine: Engine) -> tuple[Any, Any]:
    if isinstance(engine, PrototypeEngine):
        return images.image(engine), images.memory(engine)
    return engine.to_part(), b""
