"""Cutting each key's signal into windows. A cutter is a signal's engine with a blank classifier."""

from typing import Any, NamedTuple

from online_lvq._inputs import times
from online_lvq._inputs.frames import Rows, read_signal
from online_lvq._inputs.readings import flattened
from online_lvq._model.prototype_engine import PrototypeEngine
from online_lvq._signals import clock
from online_lvq._signals.engine import SignalEngine
from online_lvq._signals.waiting import Waiting, Window
from online_lvq._storage import tagged
from online_lvq.fleet._changes import Change
from online_lvq.fleet._machine import Machine
from online_lvq.fleet._messages import Reading
from online_lvq.fleet._models import Models
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.samples import Sample, Span

CUTTER = "cutter "  # it begins their names


class Cut(NamedTuple):
    windows: list[Window]
    is_current: bool = True
    follows_break: bool = False
    is_labelled: bool = False  # all its readings came with the same label


class Cutters:
    def __init__(self, store: Store, template: SignalEngine | None, max_loaded: int) -> None:
        self._store, self.models = store, Models(store, template, max_loaded)

    def engine(self, machine: Machine) -> SignalEngine:
        return self.models.get(CUTTER + machine.name).engine

    def cut(self, machine: Machine, reading: Reading, x: Any, classifier: PrototypeEngine) -> Cut:
        """`x` is a checked reading, or a block as it came."""
        name = CUTTER + machine.name
        cutter = self.engine(machine)
        restart = reading.restart
        kind, time = times.NUMBER, None
        if reading.form in ("block", "mended block"):
            rows = _rows(x, classifier if cutter.passing else cutter)
            when = times.NO_TIMES
            if reading.form == "mended block":
                when, is_mended, remark = cutter.mend_clock(rows, reading.t, reading.now, broken=restart)
                restart = restart or is_mended
                if remark:
                    clock.log.warning("mended the clock of %.300r: %.300s", reading.key, remark)
            elif reading.t is not None:
                when = times.read_times(reading.t, rows.n)
            change = Change("block", rows, when)
            if len(when.wholes):
                kind, time = when.kind, when.at(0)
        elif reading.y is not None:
            change = Change("labelled", {} if cutter.passing else x, reading.y)
        else:
            stamp = None if reading.t is None else times.as_number(reading.t)
            change = Change("observe", {} if cutter.passing else x, stamp)
            kind, time = stamp or (kind, None)

        # No window may hold both late readings and current ones.
        if restart or (machine.clock.late and time is not None and time >= machine.clock.latest):
            is_mended = reading.form == "mended block" and time is not None
            self.models.change(name, Change("restart", {}, kind if is_mended else None))
        was_broken = self.engine(machine).is_broken
        result = self.models.change(name, change)
        cutter, is_labelled = self.engine(machine), False
        if change.kind == "labelled":
            result, is_labelled = result
        windows = result if change.kind == "block" else [result] if result else []
        if change.kind != "block" and windows and cutter.passing:
            windows[0]._values = x
        if cutter.last_time is None or cutter.is_broken:
            return Cut(windows, follows_break=restart)
        is_current = machine.clock.admit(cutter.time_kind, cutter.last_time, reading.now, was_broken)
        return Cut(windows, is_current, restart and is_current, is_labelled)

    def limit_waiting(self, machine: Machine, n_new: int) -> None:
        """Without history only the latest windows wait. A hundredth more may, to spare most calls a query."""
        most = self.engine(machine).settings["max_waiting"]
        n_seen = machine.stats.n_seen
        slack = max(most // 100, 1)
        if n_seen // slack != (n_seen - n_new) // slack:
            self._store.samples.keep_latest_windows(machine.name, most)

    def adopt(self, machine: Machine, engine: SignalEngine, now: float) -> None:
        """The clock of a signal that comes from outside the fleet, and its waiting windows."""
        if engine.last_time is None:
            return
        if engine.last_time != machine.clock.latest:
            machine.clock.admit(engine.time_kind, engine.last_time, now, True)
        era, samples = machine.clock.era, self._store.samples
        for window in engine.waiting:
            if not samples.has_any(machine.name, Span(era, window.start, window.end)):
                place = era, engine.time_kind, window.start, window.end
                packed = self._store.packer.pack_window(engine.feature_names, window.values)
                samples.add(Sample(machine.name, None, window.prediction, None, None, *place, *packed))

    def waiting(self, machine: Machine) -> list[Waiting]:
        """The key's latest windows that have no label, as a signal's engine holds them."""
        cutter = self.engine(machine)
        samples = self._store.samples
        found = []
        most = cutter.settings["max_waiting"]
        for sample in samples.within(machine.name, Span(machine.clock.era), most, backwards=True):
            values = samples.features(sample) if cutter.passing else sample.x if sample.names else b""
            found.append(Waiting(sample.start, sample.end, values, sample.prediction))
        return found[::-1]


def _rows(X: Any, engine: Any) -> Rows:
    """A copy, since the caller may use `X` again."""
    if isinstance(X, list | tuple) and X and type(X[0]) is dict and dict in map(type, X[0].values()):
        X = [*map(flattened, X)]
    rows = read_signal(X, engine.reader())
    tagged.encode(list(rows.names), "a feature name")
    return Rows.of(rows.names, rows.take(slice(None)).copy(), rows.nominal)
