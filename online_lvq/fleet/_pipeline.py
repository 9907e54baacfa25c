"""A reading's whole way through the fleet, from top to bottom, and then a label's."""

from typing import Any

from online_lvq._inputs.readings import flattened
from online_lvq._model.engine import Assessment
from online_lvq._model.records import Explanation
from online_lvq._signals import times
from online_lvq._signals.waiting import Window
from online_lvq._storage import tagged
from online_lvq.fleet._alarms import DETECTOR, Alarms
from online_lvq.fleet._cutters import CUTTER, Cutters
from online_lvq.fleet._early import EarlyLabels
from online_lvq.fleet._events import Events
from online_lvq.fleet._group import Groups
from online_lvq.fleet._history import History
from online_lvq.fleet._labels import Labels
from online_lvq.fleet._machine import FIRST_GROUP, Machine, Machines
from online_lvq.fleet._messages import Outcome, Reading, Reply, Stretch
from online_lvq.fleet._models import Models
from online_lvq.fleet._repeats import Repeats
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.packing import Features
from online_lvq.fleet._store.samples import Sample
from online_lvq.fleet._store.text import check_storable_label, identifier
from online_lvq.fleet._templates import Templates

KEYS_FOR_A_MODEL = 64  # a machine is so much smaller that this many more stay in RAM
_NO_WINDOW = Assessment(None, 0.0, 1.0, 0.0, 0, probabilities={})


class Pipeline:
    """Each method runs inside `Core.run`, which undoes it if it raises."""

    def __init__(self, store: Store, templates: Templates, max_loaded: int, max_waiting: int) -> None:
        self.store, self.history = store, History(store)
        self.groups = Groups(store, templates, max_loaded, self.history.checkpoint_gap)
        self.cutters = Cutters(store, templates.cutter, max_loaded)
        self.alarms = Alarms(store, templates.detector, max_loaded)
        first_group = FIRST_GROUP if self.groups.are_shared else None
        self.machines = Machines(
            store, first_group, templates.cutter is not None, KEYS_FOR_A_MODEL * max_loaded
        )
        self.events = Events(store, self.groups, self.alarms, self.history.most_events)
        self.labels = Labels(store, self.history, self.groups, self.alarms)
        self.early = EarlyLabels(store, self.labels)
        self.repeats = Repeats(store, self.history, max_waiting)
        self.models = self.groups.classifiers, self.cutters.models, self.alarms.detectors
        self._watches = self.history.is_on or self.groups.are_shared or self.alarms.are_on

    def observe(self, reading: Reading) -> Outcome:
        machine, outcome = self.machines.edit(identifier(reading.key, "a key")), Outcome()
        if reading.t is not None and reading.form is None and (machine.is_signal or not self.history.is_on):
            raise ValueError("t is for plain readings, in a fleet that was opened with history=True")
        if reading.form is not None and not machine.is_signal:
            raise TypeError(f"the model of {reading.key!r} is no SignalClassifier")

        # A reading that nothing will remember is only answered.
        is_question = reading.y is None and reading.form is None and (reading.id is None or machine.is_signal)
        if is_question and (machine.is_signal or not self._watches):
            outcome.replies.append(Reply(answer := self._assess(machine, reading.x)))
            machine.stats.see(answer, reading.now)
            return outcome

        x = reading.x if reading.form in ("block", "mended block") else self._checked(machine, reading.x)
        id = None if reading.id is None else identifier(reading.id, "an id")
        if id is not None and (seen := self.repeats.recognise(machine, id, reading, x)):
            self._answer_again(machine, reading, x, seen.answer, outcome)
            return outcome

        if not machine.is_enrolled:
            self.enrol(machine)
        if self.store.samples.next_id > self.history.overdue_at:
            self.trim()
        if machine.is_signal:
            self._take_signal(machine, reading, x, outcome)
        else:
            self._take_plain(machine, reading, x, id, outcome)
        if id is not None:
            self.repeats.remember(machine, id, reading, x, outcome.replies)
        if machine.name in self.early.keys:
            outcome.receipts += self.early.deliver(machine, id, outcome.replies, reading.now)
        return outcome

    def ask(self, key: Any, x: Any, now: float | None = None, probabilities: bool = False) -> Assessment:
        """Nothing remembers the reading. Given the time, it counts in the key's statistics."""
        machine = self.machines.edit(identifier(key, "a key"))
        answer = self._assess(machine, x, probabilities)
        if now is not None:
            machine.stats.see(answer, now)
        return answer

    def explain(self, key: Any, x: Any) -> Explanation:
        machine = self.machines.get(identifier(key, "a key"))
        if machine.is_signal:
            x = self.cutters.engine(machine).features_ending_with(_flat(x)) or {}
        return self.groups.classifier(machine).explain(_flat(x))

    def _assess(self, machine: Machine, x: Any, probabilities: bool = False) -> Assessment:
        """For a signal, it is about the window that `x` would end."""
        x = _flat(x)
        if machine.is_signal and (x := self.cutters.engine(machine).features_ending_with(x)) is None:
            return _NO_WINDOW
        return self.groups.classifier(machine).assess(x, probabilities=probabilities)

    def _checked(self, machine: Machine, x: Any) -> Features:
        """A flat copy in plain types. It raises if the reading could not be learned, or stored."""
        if machine.is_signal and not (cutter := self.cutters.engine(machine)).passing:
            x = cutter.check(_flat(x))
        else:
            x = self.groups.classifier(machine).check(_flat(x))
        if not set(map(type, x)) <= {str, int}:
            tagged.encode(x, "a feature name")
        return x

    def _answer_again(self, machine: Machine, reading: Reading, x: Any, first: str, outcome: Outcome) -> None:
        """A reading that is delivered twice gets its first answer, and is learned at most once."""
        outcome.is_repeat = True
        if reading.form is not None:
            outcome.replies = self.repeats.block_replies(first)
        elif reading.y is None:
            answer = self.repeats.as_before(self._assess(machine, x, True), first)
            outcome.replies.append(Reply(answer._replace(score=self.alarms.score(machine, x))))
        else:
            outcome.is_repeat = not self.labels.give(machine, reading.id, reading.y, reading.now).n_changed

    def _take_plain(
        self, machine: Machine, reading: Reading, x: Features, id: str | None, outcome: Outcome
    ) -> None:
        """River's loop brings a reading twice: to be answered, and then with its label."""
        is_labelled = reading.y is not None
        sample = self.labels.answered_before(machine, x, reading.t) if is_labelled and id is None else None
        if sample is None:
            time, is_current = None, True
            if self.history.is_on:
                self.store.protect(machine.clock)
                time, is_current = machine.clock.date(reading)
            sample = self._take(machine, reading, x, None, time, time, is_current, id, outcome)
        if is_labelled:
            self.labels.teach(machine, [sample], reading.y, reading.now)
        else:
            machine.latest = sample

    def _take_signal(self, machine: Machine, reading: Reading, x: Any, outcome: Outcome) -> None:
        self.store.protect(machine.clock)
        cut = self.cutters.cut(machine, reading, x, self.groups.classifier(machine))
        if cut.follows_break:
            outcome.events += self.events.break_off(machine)
        for window in cut.windows:
            start, end = times.as_number(window.start)[1], times.as_number(window.end)[1]
            sample = self._take(
                machine, reading, window.features, window, start, end, cut.is_current, None, outcome
            )
            if cut.is_labelled:
                self.labels.teach(machine, [sample], reading.y, reading.now)
        if not self.history.is_on:
            self.cutters.limit_waiting(machine, len(cut.windows))
        machine.stats.seen_at = reading.now

    def _take(
        self,
        machine: Machine,
        reading: Reading,
        x: Features,
        window: Window | None,
        start: Any,
        end: Any,
        is_current: bool,
        id: str | None,
        outcome: Outcome,
    ) -> Sample:
        """One sample. One that is older than its key's latest is answered and stored, but moves nothing."""
        score = None
        if self.alarms.are_on:
            score = (
                self.alarms.observe(machine, x, reading.held) if is_current else self.alarms.score(machine, x)
            )

        if (
            machine.tracker is not None and is_current and (score or 0.0) <= 1
        ):  # a fault must not become usual
            self.store.protect(machine.tracker)
            machine.tracker.see(x, self.groups.classifier(machine))

        needs_chances = self.history.is_on or window is not None
        answer = self.groups.classifier(machine).assess(x, probabilities=needs_chances, score=score)
        machine.stats.see(answer, reading.now)
        era, kind = machine.clock.era, machine.clock.kind
        outcome.replies.append(Reply(answer, kind, start, end, window))

        if self.history.is_on and is_current:
            longest_pause = None if window is None else self.cutters.engine(machine).longest_pause
            outcome.events += self.events.see(machine, (start, end), x, answer, longest_pause)

        names, values = (None, x) if window is None else self.cutters.packed(window._names, window._values)
        fields = era, kind, start, end, names, values, answer.prediction, answer.probability, score
        waits = window is not None or (id is not None and reading.y is None)
        if self.history.is_on or waits:
            return Sample(self.store.samples.add(machine.name, fields, id), *fields)
        return Sample(None, *fields)

    def label(
        self, key: Any, where: Any, y: Any, replace: bool, now: float, may_wait: bool = False
    ) -> Outcome:
        """`where` is a Stretch, or a reading's id. A label that replaces another may be None.

        A sender who cannot be given an error lets it wait for readings that it has overtaken.
        """
        if y is not None or not replace:
            check_storable_label(y)
        machine, outcome = self.machines.edit(identifier(key, "a key")), Outcome()
        if replace:
            self.history.require("a label can be corrected")
        if isinstance(where, Stretch) and not machine.is_signal:
            self.history.require("plain readings can be labelled by their times")
        if may_wait:
            outcome.receipts = self.early.give(machine, where, y, replace, now)
        else:
            outcome.receipts.append(self.labels.give(machine, where, y, now, replace))
        return outcome

    def enrol(self, machine: Machine) -> None:
        """A stored key keeps its own settings, whichever template the fleet is opened with."""
        if not self.groups.are_shared:
            self.groups.classifiers.enrol(machine.name)
            machine.stats.follow(self.groups.classifier(machine))
        if machine.is_signal:
            self.cutters.models.enrol(CUTTER + machine.name)
        self.machines.enrol(machine)

    def relearn(self, seconds: float) -> bool:
        names = self.store.log.stale_models()
        for name in names[:1]:
            is_done = self.groups.classifiers.relearn(name, seconds, strictly=False)
            if is_done and not self.groups.are_shared:
                self.machines.edit(name).stats.follow(self.groups.classifiers.get(name).engine)
        return bool(names)

    def models_of(self, name: str) -> Models:
        if name.startswith(DETECTOR):
            return self.alarms.detectors
        return self.cutters.models if name.startswith(CUTTER) else self.groups.classifiers

    def write_all(self) -> None:
        """Put all that has changed in RAM into the open transaction."""
        for models in self.models:
            models.write_all()
        self.machines.write_all()

    def trim(self) -> None:
        self.history.trim(self.groups.classifiers)


def _flat(x: Any) -> Any:
    return flattened(x) if type(x) is dict and dict in map(type, x.values()) else x
