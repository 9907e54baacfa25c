"""The short way for a routine reading, in a fleet where only the key's own model sees it.

A reading is routine if it has no id and no time, and its key, features and label are known. Each function
does what `Traffic` would. If it returns None it has done nothing, and the reading takes the long way.
"""

import sys
import time
from array import array
from typing import Any

from online_lvq.fleet._members import MOST_PENDING, Member
from online_lvq.fleet._vitals import see_reading

_STORABLE = frozenset({float, int, bool, str, type(None)})
_END = sys.maxsize


def answer(member: Member, x: Any, _: None) -> tuple[Any, ...] | None:
    """The first fields of an `Assessment`."""
    if found := member.engine.assess_routine(x):
        see_reading.call(member.monitor.address, time.time(), found[2], found[3], found[4])
        member.touched = True
    return found


def learn(member: Member, x: Any, y: Any) -> bool | None:
    monitor, engine = member.monitor, member.engine
    if type(x) is not dict or type(y) not in _STORABLE or member.pending_weight > MOST_PENDING:
        return None
    x, code = x.copy(), monitor.codes.get(y)
    if not (code and _STORABLE.issuperset(map(type, x.values())) and (found := engine.assess_routine(x))):
        return None
    member.changing = True  # so after an interrupt, the model is built again from what is pending
    if not engine.learn_routine(x, y):
        member.changing = False
        return None
    member.touched, member.pending_weight = True, member.pending_weight + 1
    change, outcome, n = [("learn", x, y)], array("H", [2 * code + (found[0] in {y})]), monitor.samples + 1
    pending, outcomes = member.pending, monitor.outcomes
    # No signal handler can run between plain stores.
    pending[_END:], outcomes[_END:], monitor.samples, member.changing = change, outcome, n, False
    monitor.labelled_at = now = time.time()
    see_reading.call(monitor.address, now, found[2], found[3], found[4])
    return True
