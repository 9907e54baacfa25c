"""Who may use a fleet's file: one owner, and readers that the owner never waits for."""

import contextlib
import struct
import sys
import time
from collections.abc import Iterator
from pathlib import Path

if sys.platform != "win32":
    import fcntl

PATIENCE = 1.0  # seconds to wait for another owner to leave
_OFD_SETLK = 37  # on every Linux. A Python that was built on old headers lacks the name.


def log_of(path: Path) -> Path:
    return Path(f"{path}-wal")


def own(descriptor: int) -> None:
    """A lock that belongs to this open file, and that other SQLite programs respect."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            if sys.platform == "linux":  # other systems lay this request out otherwise
                fcntl.fcntl(descriptor, _OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
            else:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise
            time.sleep(PATIENCE / 20)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Ask the owner, if there is one, to leave its commits in the log for now."""
    with contextlib.ExitStack() as held:
        if sys.platform != "win32":
            with contextlib.suppress(FileNotFoundError):
                fcntl.flock(held.enter_context(log_of(path).open("rb", 0)), fcntl.LOCK_SH)
        yield


def is_being_read(path: Path) -> bool:
    try:
        if sys.platform != "win32":
            with log_of(path).open("rb", 0) as log:
                fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
