"""Showing each new reading or window to its key's detector, baseline, model and timeline."""

import math
import time
from collections.abc import Collection
from typing import Any

from online_lvq._inputs.frames import Rows
from online_lvq._model.engine import Assessment
from online_lvq._signals import clock, times
from online_lvq._signals.waiting import Window
from online_lvq.fleet._alarms import Alarms
from online_lvq.fleet._events import Events
from online_lvq.fleet._history import History
from online_lvq.fleet._journal import Change
from online_lvq.fleet._members import Member
from online_lvq.fleet._models import Models
from online_lvq.fleet._store import Store
from online_lvq.fleet._text import from_text
from online_lvq.fleet._timeline import Span, Timeline
from online_lvq.fleet._vitals import READING_MEMORY

Taken = tuple[Window, Any, Any]  # with its assessment, and its sample if the file has it


class Intake:
    """Each method runs inside `Store.atomically`. `y` is a label that came with the reading."""

    def __init__(
        self, store: Store, models: Models, history: History, alarms: Alarms, events: Events
    ) -> None:
        self._store, self._models, self._history, self._samples = store, models, history, history.samples
        self._alarms, self._events = alarms, events
        self.records = models.shared or history.bound > 0  # then windows wait in the file
        self.is_plain = not (self.records or alarms.are_on)  # then only the model sees a reading

    def reading(
        self,
        member: Member,
        x: Any,
        t: Any,
        y: Any = None,
        *,
        may_repeat: bool = False,
        held: Collection[Any] = (),
    ) -> tuple[Assessment, Any]:
        """Its answer, and if the history is to keep it its time, in microseconds.

        The `held` features only repeat their earlier values, so they are kept from the detector.
        """
        if t is not None and (member.is_signal or not self._history.bound):
            raise ValueError("t is for plain readings, in a fleet that was opened with history=True")
        self._models.keys.enrol(member)
        if member.is_signal or self.is_plain:  # of a signal, only the windows count
            return self._models.assess(member, x), None
        self._history.trim()
        detector, timeline, moment = self._alarms.detector(member), None, None
        if self._history.bound:
            timeline = self._events.draft(member)
            moment, remark = clock.date_reading(t, member.last_time, member.monitor.seen_at)
            _report(member, remark)
            if member.has_passed(moment):
                self._samples.forget_times_after(member.name, moment - 1)
        if detector and may_repeat and detector.engine.is_latest(x):  # `learn_one` after `predict_one`
            if y in self._alarms.normal and detector.engine.in_alarm:
                self._alarms.observe(detector, x, normal=True)
            detector = timeline = None
        return self._assess(member, x, y, (moment, moment), timeline, detector, held), moment

    def observe(self, member: Member, *changes: Change) -> Any:
        """Make changes to a key's signal, and return what the last gives. `windows` must follow."""
        if self.records:
            self._history.trim()
            self.adopt_windows(member)
        return [self._models.keys.change(member, change) for change in changes][-1]

    def windows(
        self,
        member: Member,
        windows: list[Window],
        y: Any = None,
        *,
        broken: bool = False,
        until: float = math.inf,
    ) -> list[Taken]:
        """Assess those just observed, and move them into the file if they wait there.

        If the clock has gone back, earlier windows are forgotten from then `until` that time.
        """
        member.monitor.seen_at = time.time()
        if self.records:
            self._release(member, until)
        timeline = self._events.draft(member) if self._history.bound and (windows or broken) else None
        if timeline and broken:
            self._events.break_off(member.name, timeline)
        detector = self._alarms.detector(member) if windows else None
        taken = [self._take(member, window, y, timeline, detector) for window in windows]
        if windows and self.records and not self._history.bound:
            self._samples.keep_latest(member.name, member.engine.settings["max_waiting"])
        return taken

    def block(self, member: Member, change: Change) -> list[Window]:
        """Where only the statistics need the assessments, the latest windows will do."""
        windows = self.observe(member, change)
        self.windows(member, windows[-2 * READING_MEMORY :] if self.is_plain else windows)
        return windows

    def mended_block(self, member: Member, rows: Rows, t: Any, restart: bool) -> list[Taken]:
        mended = member.engine.mend_clock(rows, t, broken=restart)
        breaks = [("restart", mended.when.kind if mended.restart else None)] * (restart or mended.restart)
        windows = self.observe(member, *breaks, ("block", rows, mended.when))
        _report(member, mended.remark)
        return self.windows(member, windows, broken=bool(breaks), until=mended.misleading_until)

    def restart(self, member: Member) -> None:
        self._models.keys.change(member, ("restart",))
        if self._history.bound:
            self._events.break_off(member.name, self._events.draft(member))

    def adopt_windows(self, member: Member) -> None:
        """Those that the engine held before the fleet began to record them. It is a change of its own."""
        self._store.atomically(self._adopt_windows, member)

    def _take(
        self, member: Member, window: Window, y: Any, timeline: Timeline | None, detector: Any
    ) -> Taken:
        span = times.as_number(window.start)[1], times.as_number(window.end)[1]
        answer = member.watch(self._assess(member, window.features, y, span, timeline, detector))
        window._score, chances = answer.score, answer.probabilities or {}
        if self._models.shared:
            window.prediction, window.probability, window._lone = *answer[:2], answer.lone
            window._classes, window._chances = list(chances), list(chances.values())
        if not self.records:
            return window, answer, None
        told, contents = (window.prediction, window.probability), (window._names, window._values)
        return (
            window,
            answer,
            self._samples.add(member.name, (*span, None), *contents, told, None, answer.score),
        )

    def _assess(
        self,
        member: Member,
        x: Any,
        y: Any,
        span: Span,
        timeline: Timeline | None,
        detector: Any,
        held: Any = (),
    ) -> Assessment:
        fresh = {name: value for name, value in x.items() if name not in held} if held else x
        score = detector and self._alarms.observe(detector, fresh, normal=y in self._alarms.normal)
        if self._models.shared and (score or 0.0) <= 1:  # a fault must not become what is usual
            member.tracker.see(x, self._models.learner(member).model)
        needs_all = timeline is not None or (member.is_signal and self._models.shared)
        answer = self._models.model(member).assess(x, probabilities=needs_all)
        if score is not None:
            answer = answer._replace(score=score)
        if timeline is not None:
            self._events.see(member, timeline, span, x, answer, detector)
        return answer

    def _adopt_windows(self, member: Member) -> None:
        waiting, names = member.engine.waiting, member.engine.feature_names
        self._release(member)
        for start, end, values, prediction in waiting:
            self._samples.add(member.name, (start, end, None), names, values, (prediction, None))

    def _release(self, member: Member, until: float = math.inf) -> None:
        if member.engine.reset_to is not None:
            self._samples.forget_times_after(member.name, member.engine.reset_to, until)
        if member.engine.waiting or member.engine.reset_to is not None:
            self._models.keys.change(member, ("release",))


def _report(member: Member, remark: str | None) -> None:
    if remark:
        clock.log.warning("mended the clock of %r: %.300s", from_text(member.name), remark)
