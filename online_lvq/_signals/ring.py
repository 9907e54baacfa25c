"""The ring of readings as Python sees it: its channels, its compiled calls and its stored form."""

import copy
import math
from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from online_lvq._inputs import times
from online_lvq._inputs.dicts import LOCKED, NO_GIL, UNLOCKED, DictReader, read_dict
from online_lvq._inputs.readings import as_reading, check_names, in_canonical_order, items_of
from online_lvq._kernels.model import NOBODY, STREAM
from online_lvq._kernels.windows import GAP, Windows, add_bands, describe, push, time_since_last
from online_lvq._native import cpython
from online_lvq._native.access import opener
from online_lvq._native.cache import ANY_ROWS, FLOATS, INT, INTS, OBJECT, entry
from online_lvq._native.fields import Number
from online_lvq._signals.names import band_edges, feature_names
from online_lvq._storage.part import Part, require

LONGEST_WINDOW, MOST_CHANNELS = 1 << 16, 64
HELD, COMPLETE, UNREAD = range(3)
_BATCH_CELLS = 1 << 15  # readings that are transformed at once; so few stay in the processor's cache


class _Fields(Windows, DictReader):
    time_kind = Number(int, STREAM)


_ring_at = opener(_Fields)


@entry(INT, OBJECT, OBJECT, INT)
def observe_one(address: int, x: Any, t: Any, access: int) -> int:
    """Without the lock it takes only a plain reading that completes no window."""
    m, time = _ring_at(address), cpython.address_of(t)
    whole, fraction = m.n_readings, 0.0
    if access == UNLOCKED and (m.countdown <= 1 or m.n_unbroken == 0 or m.time_kind != times.NUMBER):
        return UNREAD
    if cpython.type_of(time) == m.float_type and abs(cpython.peek_float(time)) < 2.0**63:
        whole = int(cpython.peek_float(time))
        fraction = cpython.peek_float(time) - whole
    elif cpython.type_of(time) == m.int_type:
        whole = cpython.as_int(time)
        if whole == -1 and cpython.caught_error():
            return UNREAD
    elif time != m.none:
        return UNREAD
    if time_since_last(m, whole, fraction) < 0.0 or not read_dict(m, x, True, access):
        return UNREAD
    if not push(m, whole, fraction, time != m.none):
        return HELD
    m.n_described = 0
    describe(m)
    return COMPLETE


@entry(INT, ANY_ROWS, INTS, INTS, FLOATS)
def _observe_rows(address: int, rows: Any, columns: Any, wholes: Any, fractions: Any) -> int:
    """Returns how many rows it took before the batch of windows was full."""
    m, timed = _ring_at(address), len(wholes) > 0
    m.n_described = 0
    for i in range(len(rows)):
        for j in range(m.n_features):
            m.incoming[j] = rows[i, columns[j]] if columns[j] != NOBODY else np.nan
        if push(m, wholes[i] if timed else m.n_readings, fractions[i] if timed else 0.0, timed):
            describe(m)
            if m.n_described == len(m.described):
                return i + 1
    return len(rows)


@entry(INT)
def _add_bands(address: int) -> None:
    add_bands(_ring_at(address))


class Ring(_Fields):
    def __init__(self, window: int, hop: int, sampling_rate: float | None) -> None:
        super().__init__()
        self.window, self.hop, self.sampling_rate = window, hop, sampling_rate
        self.absent_value, self.max_pause = math.nan, math.inf
        self.channels: list[Hashable] = []
        self.names: list[str] = []  # of a window's features
        self.use_columns({})
        self._resize(1)
        taper = np.hanning(window + 2)[1:-1]
        ramp = np.arange(window) - (window - 1) / 2
        # Scaled so that the bands' powers add up to the window's variance, and a slope is for a whole window.
        self.taper[:] = taper * math.sqrt(2 / (window * (taper**2).sum()))
        self.ramp[:] = ramp * window / max((ramp**2).sum(), 0.5)
        self.band_edges[:] = band_edges(window)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.copy_fields(self)
        twin.locked = NO_GIL
        twin._keep_views()
        return twin

    def emptied(self) -> Self:
        """A copy that keeps only what it has learned about its channels."""
        twin = self.copy()
        twin.n_described = 0
        twin.clear(STREAM)
        return twin

    def check_channels(self, names: Iterable[Hashable]) -> list[Hashable]:
        """Those that are new, in order of arrival."""
        new = [name for name in names if name not in self.columns]
        check_names(new)
        if (count := len(self.channels) + len(new)) > MOST_CHANNELS:
            raise ValueError(f"this would make {count} channels, but the limit is {MOST_CHANNELS}")
        return new

    def with_channels(self, names: Iterable[Hashable], *, ordered: bool = False) -> Self:
        """Itself, or a copy that also has the new ones, whose earlier readings are missing."""
        if not (new := self.check_channels(names)):
            return self
        twin, added = self.copy(), slice(len(self.channels), None)
        twin.channels = self.channels + (new if ordered else in_canonical_order(new))
        twin.names = feature_names(twin.channels, self.window, self.sampling_rate)
        twin.use_columns({name: j for j, name in enumerate(twin.channels)})
        twin.n_features = len(twin.channels)
        twin._resize(len(self.described))
        twin.readings[added] = GAP
        twin.expect_last(new)
        return twin

    def without_channel(self, name: Hashable) -> "Ring":
        if name not in self.columns:
            raise KeyError(f"the model has no channel {name!r}")
        part = self.to_part()
        del part.values["channels"][self.columns[name]]
        for table in self.stored_tables:
            if self.tables[table].axes[0] == "feature":
                part.arrays[table] = np.delete(part.arrays[table], self.columns[name], axis=0)
        return Ring(self.window, self.hop, self.sampling_rate).resumed(part)

    def observe_rows(self, rows: NDArray[Any], columns: NDArray[Any], when: times.Times) -> int:
        batch = min(len(rows) // self.hop + 1, max(_BATCH_CELLS // max(self.readings.size, 1), 1))
        if batch > len(self.described):
            self._resize(batch)
        return _observe_rows.call(self.address, rows, columns, when.wholes, when.fractions)

    def finish_windows(self) -> tuple[NDArray[np.float64], list[list[float]]]:
        """The features of the windows just completed, and each one's first and last time."""
        tapered, spectra, described, wholes, fractions = self._views
        n = self.n_described
        np.fft.rfft(tapered[:n], out=spectra[:n])
        _add_bands.call(self.address)
        ends = wholes[:n] + fractions[:n] if np.count_nonzero(fractions[:n]) else wholes[:n]
        return described[:n], ends.tolist()

    def features_ending_with(self, x: Any) -> dict[Any, Any] | None:
        known = {name: as_reading(name, value) for name, value in items_of(x) if name in self.columns}
        if self.n_unbroken + 1 < self.window:
            return None
        ring = self.copy()
        ring.countdown, ring.max_pause = 1, math.inf
        observe_one.call(ring.address, known, ring.last_time(), LOCKED)
        return dict(zip(ring.names, ring.finish_windows()[0][0].tolist(), strict=True))

    def last_time(self) -> float:
        whole = self.wholes[self.head - 1].item()
        fraction = self.fractions[self.head - 1].item()
        return whole + fraction if fraction else whole

    def to_part(self) -> Part:
        values = {"channels": self.channels.copy()} | {
            name: getattr(self, name) for name in self.stored_numbers
        }
        return Part(
            "ring", values=values, arrays={name: getattr(self, name).copy() for name in self.stored_tables}
        )

    def resumed(self, part: Part) -> Self:
        ring = self.with_channels(part.values["channels"], ordered=True)
        for name in self.stored_numbers:
            require(type(part.values[name]) is int and part.values[name] >= 0, f"the count {name} is wrong")
            setattr(ring, name, part.values[name])
        for name in self.stored_tables:
            stored, table = part.arrays[name], getattr(ring, name)
            require(stored.shape == table.shape and np.isfinite(stored).all(), f"the table {name} is wrong")
            table[...] = stored
        require(ring.head < ring.window and ring.time_kind <= times.AWARE, "its ring is impossible")
        return ring

    def _resize(self, batch: int) -> None:
        lengths = {"feature": len(self.channels), "reading": self.window, "column": len(self.names), "end": 2}
        spectrum = {"edge": len(band_edges(self.window)), "bin": 2 * (self.window // 2 + 1)}
        self.allocate(lengths | spectrum | {"batch": batch})
        self._keep_views()

    def _keep_views(self) -> None:
        spectra = self.spectra.view(np.complex128)
        self._views = self.tapered, spectra, self.described, self.end_wholes, self.end_fractions
