"""A reading's whole way through the fleet, from top to bottom, and then a label's."""

import copy
from collections.abc import Mapping
from typing import Any

from online_lvq._inputs import fitting, times
from online_lvq._inputs.readings import check_names, flattened
from online_lvq._inputs.roles import Role
from online_lvq._model.engine import Assessment
from online_lvq._model.records import Explanation
from online_lvq._signals.waiting import Window
from online_lvq._storage import tagged
from online_lvq.fleet._alarms import Alarms
from online_lvq.fleet._cases import Cases
from online_lvq.fleet._cutters import CUTTER, Cutters
from online_lvq.fleet._early import EarlyLabels
from online_lvq.fleet._events import LONGEST_STANDING, Events
from online_lvq.fleet._group import Groups
from online_lvq.fleet._history import History
from online_lvq.fleet._labels import Labels
from online_lvq.fleet._machine import FIRST_GROUP, Machine, Machines
from online_lvq.fleet._messages import Outcome, Reading, Receipt, Reply, Stretch
from online_lvq.fleet._repeats import Repeats
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.packing import Features
from online_lvq.fleet._store.samples import DATES, Sample
from online_lvq.fleet._store.text import check_storable_label, identifier, label_from
from online_lvq.fleet._templates import Templates
from online_lvq.fleet._watch import Watch

KEYS_FOR_A_MODEL = 64  # a machine is so much smaller that this many more stay in RAM
REPEAT_GAP = 120_000_000  # microseconds
_WATCHED_SOON = Role.MEASUREMENT, Role.TRIAL
_NO_WINDOW = Assessment(None, 0.0, 1.0, 0.0, 0, probabilities={})


class Pipeline:
    """Each method runs inside `Core.run`, which undoes it if it raises."""

    def __init__(self, store: Store, templates: Templates, max_loaded: int, max_waiting: int) -> None:
        self.store, self.history = store, History(store)
        self.groups = Groups(store, templates, max_loaded, self.history.checkpoint_gap)
        self.cutters = Cutters(store, templates.cutter, max_loaded)
        self.cases = Cases(store)
        self.alarms = Alarms(store, self.cases, templates.detector, max_loaded)
        first_group = FIRST_GROUP if self.groups.are_shared else None
        self.machines = Machines(
            store, first_group, templates.cutter is not None, KEYS_FOR_A_MODEL * max_loaded
        )
        self.events = Events(store, self.groups, self.cases, self.alarms, self.history.most_events)
        self.watch = Watch(store, self.machines, self.events)
        self.labels = Labels(store, self.history, self.groups, self.cases, self.events)
        self.early = EarlyLabels(store, self.labels)
        self.repeats = Repeats(store, self.history, max_waiting)
        self.models = self.groups.classifiers, self.cutters.models, self.alarms.detectors
        self._watches = self.history.is_on or self.groups.are_shared or self.alarms.are_on
        if store.setting("lacks_cases"):
            self.cases.make_from_history(self.machines)

    def observe(self, reading: Reading) -> Outcome:
        machine = self.machines.edit(identifier(reading.key, "a key"))
        x = reading.x
        form = reading.form
        if reading.t is not None and form is None and (machine.is_signal or not self.history.is_on):
            raise ValueError("t is for plain readings, in a fleet that was opened with history=True")
        if form is not None and not machine.is_signal:
            raise TypeError(f"the model of {reading.key!r} is no SignalClassifier")

        # A reading that the file will not remember is only answered.
        is_kept = reading.id is not None or (self._watches and not machine.is_signal)
        if not is_kept and form is None and reading.y is None:
            answer = self._assess(machine, x)
            machine.stats.see(answer, reading.now)
            return Outcome([Reply(answer)], [], [])

        outcome = Outcome([], [], [])
        if reading.is_unbroken and machine.clock.is_on_change and not machine.timeline.is_silent:
            self._repeat_until(machine, copy.copy(machine.clock).date(reading)[0], outcome)
        if reading.roles is not None:
            x = self._judge_fields(machine, x, reading.roles, outcome)
        if form is None or form == "one":
            x = self._checked(machine, x, is_message=reading.roles is not None)
        id = None if reading.id is None else identifier(reading.id, "an id")
        if id is not None and (seen := self.repeats.recognise(machine, id, reading, x)):
            self._answer_again(machine, reading, x, seen.answer, outcome)
            return outcome

        if not machine.is_enrolled:
            self.enrol(machine)
        if self.store.samples.next_id > self.history.overdue_at:
            self.trim()
        is_taken = not machine.is_signal or form is not None or reading.y is not None
        is_heard = is_taken and self.history.is_on
        before = machine.clock.seconds
        if is_heard:
            outcome.events += self.watch.welcome(machine, reading.now)
        if not machine.is_signal:
            self._take_plain(machine, reading, x, id, outcome)
        elif is_taken:
            self._take_signal(machine, reading, x, outcome)
        else:  # as in River's loop, it joins the signal only with its label
            outcome.replies.append(Reply(answer := self._assess(machine, x)))
            machine.stats.see(answer, reading.now)
            self.store.samples.add(Sample(machine.name, x, answer.prediction, reading_id=id))
        if is_heard:
            step = machine.clock.seconds - before if before and machine.clock.seconds else 0.0
            self.watch.hear(machine, reading.now, step)
        if id is not None:
            self.repeats.remember(machine, id, reading, x, outcome.replies)
        if machine.name in self.early.keys:
            outcome.receipts += self.early.deliver(machine, id, outcome.replies, reading.now)
        outcome.is_on_change = reading.roles is not None and machine.clock.is_on_change
        return outcome

    def repeat(self, key: Any, now: float) -> Outcome | None:
        """The device has said nothing until `now`. None if its latest reading no longer stands."""
        machine = self.machines.edit(identifier(key, "a key"))
        outcome = Outcome([], [], [])
        clock = machine.clock
        silence = (now - machine.clock.heard) * times.MICROSECONDS
        if not clock.is_on_change or silence > LONGEST_STANDING or machine.timeline.is_silent:
            return None
        self._repeat_until(machine, clock.latest + silence, outcome)
        return outcome

    def break_off(self, key: Any) -> Outcome:
        """No event spans the gap before the key's next reading."""
        return Outcome([], self.events.break_off(self.machines.edit(identifier(key, "a key"))), [])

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
        classifier = self.groups.classifier(machine)
        return classifier.explain(classifier.fitted(_flat(x)))

    def _assess(self, machine: Machine, x: Any, probabilities: bool = False) -> Assessment:
        """For a signal, it is about the window that `x` would end."""
        classifier = self.groups.classifier(machine)
        if machine.is_signal:
            x = self.cutters.engine(machine).features_ending_with(_flat(x))
            return _NO_WINDOW if x is None else classifier.assess(classifier.fitted(x), probabilities)
        if self._watches or not classifier.is_plain(x):
            if (own := classifier.fitted(x := _flat(x))) is not x:
                reader = classifier.reader()
                fitting.refuse_slips(reader, {name: x[name] for name in x if name in reader.columns})
            return classifier.assess(own, probabilities)
        answer = classifier.assess(x, probabilities)
        machine.latest = Sample(machine.name, x.copy(), answer.prediction)  # its label may follow
        return answer

    def _judge_fields(self, machine: Machine, x: Any, given: Mapping[str, Role], outcome: Outcome) -> Any:
        roles = machine.roles
        self.store.protect(roles)
        before, x = roles.current, roles.see(x, given)
        if roles.current is not before:
            outcome.roles = {name: role for name, role in roles.current.items() if role != before.get(name)}
            self.alarms.overlook(
                machine, [n for n, role in outcome.roles.items() if role not in _WATCHED_SOON]
            )
        return x

    def _repeat_until(self, machine: Machine, until: float, outcome: Outcome) -> None:
        """A device that reports on change means by its silence that its latest reading stands."""
        clock, latest = machine.clock, machine.timeline.latest
        if machine.is_signal or latest is None or not clock.era == machine.timeline.era == DATES:
            return
        due = range(latest[1] + REPEAT_GAP, round(min(until, clock.latest + LONGEST_STANDING)), REPEAT_GAP)
        if due:
            for last in self.store.samples.before(machine.name, DATES, until, 1):
                x = self.store.samples.features(last)
                unsent = Outcome([], outcome.events, [])
                key = label_from(machine.name)
                for t in due:
                    sample = Sample(machine.name, x, None, start=t, end=t, names=last.names, x=last.x)
                    reading = Reading(key, x, machine.stats.seen_at, t=t, roles={}, is_repeat=True)
                    self._take(machine, reading, sample, x, None, True, unsent)

    def _checked(self, machine: Machine, x: Any, is_message: bool) -> Features:
        """A flat copy in plain types. It raises if the reading could not be learned, or stored."""
        if machine.is_signal and not (cutter := self.cutters.engine(machine)).passing:
            x = cutter.check(_flat(x))
        elif (classifier := self.groups.classifier(machine)).is_plain(x):
            return x.copy()
        else:
            reader = classifier.reader()
            x = fitting.plain_copy(reader, _flat(x))
            if not is_message:
                fitting.refuse_slips(reader, x)
            check_names(x)
            # What other keys have brought to a group must not shut this one out.
            if not self.groups.are_shared or len(x) > classifier.most_features:
                reader.check_growth(list(x))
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
            answer.score = None if machine.is_signal else self.alarms.score(machine, x, reading)
            outcome.replies.append(Reply(answer))
        else:
            (receipt,) = self.label(reading.key, reading.id, reading.y, False, reading.now).receipts
            outcome.is_repeat = not receipt.n_changed

    def _take_plain(
        self, machine: Machine, reading: Reading, x: Features, id: str | None, outcome: Outcome
    ) -> None:
        """River's loop brings a reading twice: to be answered, and then with its label."""
        y, clock = reading.y, machine.clock
        sample = self.labels.answered_before(machine, x, reading.t) if y is not None and id is None else None
        if sample is None:
            sample, is_current = Sample(machine.name, x, None, reading_id=id), True
            if self.history.is_on:
                self.store.protect(clock)
                sample.start, is_current = clock.date(reading)
                sample.end = sample.start
            if self._watches:
                sample.names, sample.x = self.store.packer.pack(x)
            self._take(machine, reading, sample, x, None, is_current, outcome)
            if not self.history.is_on and id is not None and y is None:
                self.store.samples.add(sample)
        if y is None:
            machine.latest = sample
        else:
            self.labels.teach(machine, sample, y, reading.now)

    def _take_signal(self, machine: Machine, reading: Reading, x: Any, outcome: Outcome) -> None:
        self.store.protect(machine.clock)
        cut = self.cutters.cut(machine, reading, x, self.groups.classifier(machine))
        if cut.follows_break:
            outcome.events += self.events.break_off(machine)
        for window in cut.windows:
            sample = Sample(machine.name, x := window.features, None)
            sample.start, sample.end = times.as_number(window.start)[1], times.as_number(window.end)[1]
            sample.names, sample.x = self.store.packer.pack_window(window._names, window._values)
            self._take(machine, reading, sample, x, window, cut.is_current, outcome)
            if not self.history.is_on:
                self.store.samples.add(sample)
            if cut.is_labelled:
                self.labels.teach(machine, sample, reading.y, reading.now)
        if not self.history.is_on:
            self.cutters.limit_waiting(machine, len(cut.windows))
        machine.stats.seen_at = reading.now

    def _take(
        self,
        machine: Machine,
        reading: Reading,
        sample: Sample,
        x: Features,
        window: Window | None,
        is_current: bool,
        outcome: Outcome,
    ) -> None:
        """Answer one sample. One that is muted or late moves no detector, baseline or event."""
        score, review, clock, tracker = None, None, machine.clock, machine.tracker
        is_muted = machine.muted_until is not None and self.watch.is_muted(machine, sample.end, reading.now)
        is_followed = is_current and not is_muted
        if self.alarms.are_on and is_followed:
            seconds = clock.in_seconds(sample.end, reading)
            study = self.alarms.study
            if seconds is None and study is not None and study.seconds_at is not None:
                seconds = study.seconds_at(sample.end)
            review = self.alarms.observe(machine, x, reading, seconds)
            score = review.score if review else None
        elif self.alarms.are_on:
            score = self.alarms.score(machine, x, reading)

        classifier = self.groups.classifier(machine)
        if tracker is not None and is_followed and (score or 0.0) <= 1:  # a fault must not become usual
            self.store.protect(tracker)
            tracker.see(x, sample.x, classifier)

        answer = classifier.assess(classifier.fitted(x), self.history.is_on or window is not None, score)
        machine.stats.see(answer, reading.now)
        sample.prediction, sample.probability, sample.score = answer.prediction, answer.probability, score
        sample.era, sample.time_kind = clock.era, clock.kind
        outcome.replies.append(Reply(answer, clock.kind, sample.start, sample.end, window))

        if self.history.is_on:
            self.store.samples.add(sample)
        if is_muted and is_current:
            self.events.pass_over(machine, (sample.start, sample.end))
        elif self.history.is_on and is_current:
            longest_pause = None if window is None else self.cutters.engine(machine).longest_pause
            span = sample.start, sample.end
            outcome.events += self.events.see(machine, span, x, answer, review, longest_pause)
            self.alarms.show(machine, sample, x, reading)

    def label(
        self, key: Any, where: Any, y: Any, replace: bool, now: float, may_wait: bool = False
    ) -> Outcome:
        """`where` is a Stretch, or a reading's id. A label that replaces another may be None.

        A sender who cannot be given an error lets it wait for readings that it has overtaken.
        """
        if y is not None or not replace:
            check_storable_label(y)
        machine = self.machines.edit(identifier(key, "a key"))
        if replace:
            self.history.require("a label can be corrected")
        if isinstance(where, Stretch) and not machine.is_signal:
            self.history.require("plain readings can be labelled by their times")
        is_by_id = machine.is_signal and not isinstance(where, Stretch)
        if is_by_id and y is not None and (x := self.labels.release(machine, where, y)) is not None:
            outcome = Outcome([], [], [Receipt(key, where, y, 1)])
            self._take_signal(machine, Reading(key, x, now, y=y), x, outcome)
            return outcome
        if may_wait:
            return Outcome([], [], self.early.give(machine, where, y, replace, now))
        ended = self.early.replace(machine, where) if replace and machine.name in self.early.keys else []
        return Outcome([], [], [*ended, self.labels.give(machine, where, y, now, replace)])

    def enrol(self, machine: Machine) -> None:
        """A stored key keeps its own settings, whichever template the fleet is opened with."""
        if not self.groups.are_shared:
            self.groups.classifiers.enrol(machine.name)
            machine.stats.follow(self.groups.classifier(machine))
        if machine.is_signal:
            self.cutters.models.enrol(CUTTER + machine.name)
        self.machines.enrol(machine)

    def trim(self) -> None:
        if self.history.trim_cases():
            self.cases.rename_alarms([])
        self.history.trim(self.groups.classifiers)


def _flat(x: Any) -> Any:
    return flattened(x) if type(x) is dict and dict in map(type, x.values()) else x
