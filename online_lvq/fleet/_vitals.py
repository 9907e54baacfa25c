"""The statistics that each of a key's readings changes, as a kernel keeps them."""

from typing import Any

from online_lvq._kernels.model import STREAM
from online_lvq._native.access import opener
from online_lvq._native.cache import FLOAT, OBJECT, entry
from online_lvq._native.cpython import plain_int
from online_lvq._native.fields import Header, Number

READING_MEMORY = 100
NOVEL = 0.99
FEWEST_COMPARED = 100  # a younger model cannot rank a reading that finely
DRIFTING, SETTLED = 0.25, 0.1  # shares of novel readings


class Vitals(Header):
    n_seen = Number(int, STREAM)
    n_ranked = Number(int, STREAM)
    drifting = Number(int, STREAM)
    missing = Number(float, STREAM)
    novel = Number(float, STREAM)
    seen_at = Number(float, STREAM)
    drifted_at = Number(float, STREAM)


_vitals_at = opener(Vitals)


@entry(OBJECT, FLOAT, FLOAT, FLOAT, OBJECT)
def see_reading(address: Any, now: float, novelty: float, missing: float, n_compared: Any) -> None:
    m = _vitals_at(plain_int(address))
    m.seen_at = now
    m.n_seen += 1
    m.missing += (missing - m.missing) / min(m.n_seen, READING_MEMORY)
    if plain_int(n_compared) >= FEWEST_COMPARED:
        m.n_ranked += 1
        m.novel += ((novelty > NOVEL) - m.novel) / min(m.n_ranked, READING_MEMORY)
        drifting = m.novel > (SETTLED if m.drifting else DRIFTING) and m.n_ranked > 1 / SETTLED
        if drifting and not m.drifting:
            m.drifted_at = now
        m.drifting = drifting
