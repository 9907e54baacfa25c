"""A model, or a piece of one, in the plain form in which it is stored."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray


class CheckpointError(ValueError):
    """Stored data is damaged, foreign, inconsistent or from a newer version of online_lvq.

    Attributes
    ----------
    args
        A message that names the cause.

    Examples
    --------
    >>> import online_lvq
    >>> online_lvq.from_bytes(b"not a model")
    Traceback (most recent call last):
    online_lvq.checkpoint.CheckpointError: not an online_lvq checkpoint, or a damaged one: ...

    References
    ----------
    [^1]: docs/formats.md describes what is stored.
    """

    __module__ = "online_lvq.checkpoint"


@dataclass
class Part:
    kind: str
    settings: dict[str, Any] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    parts: dict[str, "Part"] = field(default_factory=dict)


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


@contextlib.contextmanager
def refusing(problem: str) -> Iterator[None]:
    """Damage can trip a reader in any way. Callers get one kind of error."""
    try:
        yield
    except CheckpointError:
        raise
    except Exception as error:
        raise CheckpointError(f"{problem}: {error}") from error
