"""Which model answers and learns for a key: its own, or its group's."""

from typing import Any

from online_lvq._detector.engine import DetectorEngine
from online_lvq._inputs.frames import Rows
from online_lvq._model.engine import Assessment, Engine
from online_lvq._model.prototype_engine import PrototypeEngine
from online_lvq._model.sharing import Baseline
from online_lvq._model.storable import engine_of
from online_lvq._signals.engine import SignalEngine
from online_lvq._storage import tagged
from online_lvq._storage.part import Part
from online_lvq.checkpoint import from_bytes
from online_lvq.fleet._members import DETECTOR, GROUP, Helpers, Member, Members
from online_lvq.fleet._monitor import Monitor
from online_lvq.fleet._store import Store
from online_lvq.fleet._text import to_text
from online_lvq.fleet._timeline import Timeline

FIRST_GROUP = "null"  # None, as the file's text
_NO_WINDOW = Assessment(None, 0.0, 1.0, 0.0, 0, probabilities={})
_KEYS_FOR_A_MODEL = 64  # keys without an engine are so small that this many more stay in RAM


class Models:
    def __init__(
        self, store: Store, template: bytes, max_loaded: int, shared: bool, detector: Part | None
    ) -> None:
        self.shared, self._store = shared, store
        engine = engine_of(from_bytes(template))
        # A template is known by its classes, because its bytes change from one release to the next.
        self._renames_name = f"renames {sorted(to_text(y, 'a label') for y in engine.summary().labels)}"
        self._renames = store.listed_setting(self._renames_name)
        for old, new in self._renames:
            engine.rename_class(old, new)
        self.template_labels = engine.summary().labels
        own, common = split(engine) if shared else (engine, None)
        max_keys = max_loaded * (_KEYS_FOR_A_MODEL if own is None else 1)
        self.keys = Members(self._store, own, max_keys, FIRST_GROUP if self.shared else None)
        self.groups = Helpers(store, common, max(max_loaded, 2), GROUP)  # a key that moves needs two at once
        self.detectors = Helpers(store, detector and _with_categories(detector, engine), max_loaded, DETECTOR)
        self.all = self.keys, self.groups, self.detectors
        self.learners = self.groups if self.shared else self.keys

    def learner_name(self, member: Member) -> str:
        return GROUP + member.monitor.key_group if member.monitor.key_group else member.name

    def learner(self, member: Member) -> Member:
        """The member whose model the key uses."""
        return self.groups.get(self.learner_name(member)) if self.shared else member

    def baseline(self, member: Member) -> Baseline | None:
        return member.tracker.baseline if self.shared else None

    def model(self, member: Member) -> PrototypeEngine:
        """Ready for this key's samples."""
        model = self.learner(member).model
        if self.shared:
            model.use_baseline(member.tracker.baseline)
            member.monitor.prototypes = model.n_prototypes
        return model

    def monitor_of(self, name: str) -> Monitor:
        """A known key's statistics, without loading its model."""
        if (member := self.keys.loaded.get(name)) is not None:
            return member.monitor
        return Monitor.from_row(self._store.stats(name) or ())

    def learner_of(self, name: str) -> str:
        return GROUP + group if (group := self.monitor_of(name).key_group) else name

    def model_of(self, name: str) -> PrototypeEngine:
        """As `model`. A key that shares is not loaded for it."""
        if name in self.keys.loaded or not self.shared:
            return self.model(self.keys.get(name))
        return self.model(Member(name, None, self.monitor_of(name), True))

    def checked(self, member: Member, x: Any) -> dict[Any, Any]:
        readings = (member.engine if member.cuts_windows else self.learner(member).model).check(x)
        if not set(map(type, readings)) <= {str, int}:
            tagged.encode(readings, "a feature name")
        return readings

    def features(self, member: Member, x: Any) -> Any:
        """What the model is asked about. For a signal it is the window that `x` would end, or None."""
        return member.engine.features_ending_with(x) if member.is_signal else x

    def assess(self, member: Member, x: Any, *, probabilities: bool = False) -> Assessment:
        if (features := self.features(member, x)) is None and member.is_signal:
            return _NO_WINDOW
        return self.model(member).assess(features, probabilities=probabilities)

    def teach(self, member: Member, samples: Rows | dict[Any, Any], y: Any) -> None:
        if self.shared or member.is_signal or isinstance(samples, Rows):
            self.learners.change(self.learner(member), ("teach", samples, y, self.baseline(member)))
        else:
            self.keys.change(member, ("learn", samples, y))  # the same, but quicker to store
        self.keys.enrol(member)

    def to_part(self, member: Member) -> Part:
        if not member.is_signal:
            return self.model(member).to_part()
        part = member.engine.to_part()
        if self.shared:
            part.parts["model"] = self.model(member).to_part()
        return part

    def assign(self, name: str, engine: Engine, timeline: Timeline | None) -> str:
        """Start the key's statistics afresh, with this model. Returns the name of the model replaced."""
        if not self.shared:
            self.keys.replace(name, engine, Monitor.of(engine.summary(), timeline=timeline))
            return name
        member, (own, common) = self.keys.get(name), split(engine)
        monitor = Monitor.of(None, member.monitor.key_group, timeline)
        monitor.baseline_names, monitor.baseline = member.tracker.stored()
        self.keys.replace(name, own, monitor)
        self.groups.replace(self.learner_name(member), common, Monitor.of(None))
        return self.learner_name(member)

    def rename_in_template(self, old: Any, new: Any) -> bool:
        """For keys and groups still to come, whenever a template with these classes is given."""
        if found := old in set(self.template_labels):
            self._store.put_setting(self._renames_name, to_text([*self._renames, (old, new)], "a label"))
        return found

    def write_all(self) -> None:
        for members in self.all:
            members.write_all()

    def store_every_model(self) -> None:
        for members in self.all:
            members.store_every_model()

    def close(self) -> None:
        for members in self.all:
            members.close()


def split(engine: Any) -> tuple[SignalEngine | None, PrototypeEngine]:
    """What a key that shares keeps of this engine, and what goes to its group."""
    if isinstance(engine, SignalEngine):
        return engine.with_model(engine.model.blank()), engine.model.shared()
    return None, engine.shared()


def _with_categories(detector: Part, template: Engine) -> DetectorEngine:
    """It must take as categories whatever the classifier does."""
    fresh = [name for name in template.nominal_names() if name not in detector.values["features"]]
    named = [*(detector.settings["nominal_attributes"] or ()), *fresh]
    return DetectorEngine(detector.settings["sensitivity"], named or None, detector)
