"""What goes into the fleet's two inner calls, and what comes out."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from online_lvq._inputs.roles import Role
from online_lvq._model.engine import Assessment
from online_lvq._signals.waiting import Window
from online_lvq.fleet._store.events import EventRow


@dataclass(slots=True)
class Reading:
    """One reading of a key, or a block of its signal."""

    key: Any
    x: Any
    now: float  # when it came, in seconds since 1970
    id: Any = None
    t: Any = None  # by the device's clock
    y: Any = None  # a label that came with it
    # For a signal: how `x` joins it. Without a form or a label, the reading is only asked about.
    form: Literal["one", "block", "mended block"] | None = None
    restart: bool = False  # the signal breaks off before it
    mark: int = 0  # tells a block from another with its id
    # For a device's message, whose fields are to be judged: the roles that are settled already.
    roles: Mapping[str, Role] | None = None
    is_unbroken: bool = False  # none of the device's messages since its last can have been missed
    held: Collection[Any] = ()  # features that only repeat their last values, which the detector must not see
    is_repeat: bool = False  # it was not sent, but the latest one still stands
    is_queued: bool = False  # it has waited at a broker, so it is older than `now`


class Stretch(NamedTuple):
    """The samples that lie wholly from one time to another."""

    start: Any
    end: Any


@dataclass(slots=True)
class Reply:
    """The answer for a reading or a window. Its times are numbers, or None if it has none."""

    answer: Assessment
    time_kind: int = 0
    start: Any = None
    end: Any = None
    window: Window | None = None


class Receipt(NamedTuple):
    """What became of a label."""

    key: Any
    where: Any  # a Stretch, or a reading's id
    y: Any
    n_changed: int = 0  # samples
    is_waiting: bool = False  # for readings that have not come
    reason: str | None = None


@dataclass(slots=True)
class Outcome:
    replies: list[Reply]
    events: list[EventRow]
    receipts: list[Receipt]  # a call's own label has the last
    is_repeat: bool = False  # of an earlier reading, and nothing was learned
    is_on_change: bool = False  # the key reports when something changes
    roles: dict[str, Role] = field(default_factory=dict)  # of the fields that have got a new one
