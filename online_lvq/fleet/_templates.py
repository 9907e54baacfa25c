"""What new keys, groups and detectors start from."""

from typing import Any

from online_lvq._detector.engine import DetectorEngine
from online_lvq._model.prototype_engine import PrototypeEngine
from online_lvq._model.storable import engine_of
from online_lvq._signals.engine import SignalEngine
from online_lvq._storage.part import Part
from online_lvq.checkpoint import from_bytes
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.text import to_text


class Templates:
    def __init__(self, template: bytes, detector: Part | None) -> None:
        self._template = template
        engine = engine_of(from_bytes(template))
        self.cutter = split(engine)[0]
        self.detector = None if detector is None else _with_categories(detector, engine.nominal_names())
        # A template is known by its classes, because its bytes change from one release to the next.
        self._renames_name = f"renames {sorted(to_text(y, 'a label') for y in engine.summary().labels)}"

    def classifier(self, store: Store, shared: bool) -> PrototypeEngine:
        """With the classes as they have been renamed in this file."""
        engine = split(engine_of(from_bytes(self._template)))[1]
        for old, new in store.listed_setting(self._renames_name):
            engine.rename_class(old, new)
        return engine.shared() if shared else engine

    def rename_class(self, store: Store, old: Any, new: Any) -> None:
        store.put_listed_setting(self._renames_name, [*store.listed_setting(self._renames_name), (old, new)])


def split(engine: Any) -> tuple[SignalEngine | None, PrototypeEngine]:
    """What cuts its signal into windows, if it has one, and its classifier. No window waits in the first."""
    if not isinstance(engine, SignalEngine):
        return None, engine
    cutter = engine.with_model(engine.model.blank())
    cutter.waiting.clear()
    return cutter, engine.model


def _with_categories(detector: Part, nominal_names: list[Any]) -> DetectorEngine:
    """It must take as categories whatever the classifier does."""
    fresh = [name for name in nominal_names if name not in detector.values["features"]]
    named = [*(detector.settings["nominal_attributes"] or ()), *fresh]
    return DetectorEngine(detector.settings["sensitivity"], named or None, detector)
