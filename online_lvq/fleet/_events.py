"""Recording each key's events as its answers come."""

import math
from typing import Any

from online_lvq._detector.verdicts import EXCUSED, Review
from online_lvq._detector.wording import CONCERNS, REWORDING_GAP, SILENT, Finding
from online_lvq._inputs import times
from online_lvq._model.engine import Assessment
from online_lvq._text import duration
from online_lvq.fleet._alarms import Alarms
from online_lvq.fleet._anomalies import Anomalies
from online_lvq.fleet._cases import Cases
from online_lvq.fleet._group import Groups
from online_lvq.fleet._machine import Machine
from online_lvq.fleet._records import Event
from online_lvq.fleet._stats import as_moment
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.events import EventRow
from online_lvq.fleet._store.samples import DATES, RINGING
from online_lvq.fleet._store.text import from_text, to_text
from online_lvq.fleet._timeline import Chances, Episode, Interval

N_FEATURES = 5
_TRIM_GAP = 20  # events
LONG_SILENCE, SILENCE_RATIO = 3600e6, 10  # dated readings break off after an hour that is ten usual pauses
LONGEST_STANDING = 86_400e6  # or after a day, if the device reports on change
# Why an event ends, if not by itself.
BREAK, FELL_SILENT, MUTED, OVERHAULED = "break", "silence", "mute", "overhaul"


class Events:
    def __init__(self, store: Store, groups: Groups, cases: Cases, alarms: Alarms, most: int) -> None:
        self._store, self._groups, self._alarms, self._most = store, groups, alarms, most
        self._cases, self._anomalies = cases, Anomalies(store, cases, alarms)
        self.has_listener = self.has_news = self.has_receivers = False

    def see(
        self,
        machine: Machine,
        span: Interval,
        x: Any,
        answer: Assessment,
        review: Review | None,
        longest_pause: float | None,
    ) -> list[EventRow]:
        """The key's classifier and detector have just answered `x`. Returns the events that start or end."""
        timeline = machine.timeline
        clock = machine.clock
        found = list[EventRow]()
        self._store.protect(timeline)
        is_dated = longest_pause is None and clock.era == DATES
        until = -math.inf
        if (latest := timeline.latest) is not None:
            pause = span[0] - latest[1]
            if is_dated and timeline.era == DATES:
                until = span[0] + pause
                if pause > SILENCE_RATIO * timeline.pause and timeline.doubtful:
                    self._see_silence(machine, span[0], found)
            if is_dated:
                shortest = LONGEST_STANDING if clock.is_on_change else LONG_SILENCE
                longest_pause = max(shortest, SILENCE_RATIO * timeline.pause)
            starts_again = span[0] < latest[0] or span[1] < latest[1] or clock.era != timeline.era
            if starts_again or (longest_pause is not None and pause > longest_pause):
                found += self.break_off(machine)
                until = -math.inf
            for kind in CONCERNS if starts_again else ():
                self._end_concern(machine, kind, found)
            timeline.pause = pause
        timeline.latest, timeline.era, timeline.time_kind = span, clock.era, clock.kind
        if timeline.n_ringing:
            timeline.n_ringing -= 1
        elif timeline.anomaly or timeline.footprint or (review and review.score >= EXCUSED):
            self._see_score(machine, span, x, review or Review(0.0), found)
        if (n_concerns := self._alarms.n_concerns(machine)) or timeline.drift or timeline.silent:
            self._see_concerns(machine, span, n_concerns, found)
        if (ended := timeline.see_classes(span, self._chances(machine, answer), until)) is not None:
            self._change_class(machine, ended, x, found)
        return found

    def pass_over(self, machine: Machine, span: Interval) -> None:
        """In place of `see`, while the key is muted."""
        timeline, clock = machine.timeline, machine.clock
        self._store.protect(timeline)
        timeline.latest, timeline.era, timeline.time_kind = span, clock.era, clock.kind

    def is_trouble(self, row: EventRow) -> bool:
        """Where there is a detector, the classifier's word alone is none."""
        normal = self._cases.normal
        if row.kind == "class":
            return not self._alarms.are_on and bool(normal) and from_text(row.prediction) not in normal
        return row.kind != "anomaly" or from_text(row.name) not in normal

    def begin_silence(self, machine: Machine, now: float) -> None:
        """Of the whole machine. It takes the place of any feature's."""
        self.break_off(machine, FELL_SILENT)
        self._end_concern(machine, SILENT, [], FELL_SILENT)
        pace, latest = machine.pulse.pace, machine.timeline.latest or (0, 0)
        usual = f", where one usually comes every {duration(pace)}" if pace else ""
        features = to_text(({}, {}, f"Its readings have stopped{usual}."), "a feature name")
        episode = Episode(None, latest[1], _time_at(machine, now), features=features)
        machine.timeline.silent = self._record(machine, SILENT, episode, True, [])

    def end_silence(self, machine: Machine, now: float) -> list[EventRow]:
        timeline, found = machine.timeline, list[EventRow]()
        self._store.protect(timeline)
        timeline.silent = timeline.silent and timeline.silent._replace(end=_time_at(machine, now))
        self._end_concern(machine, SILENT, found)
        return found

    def break_off(self, machine: Machine, cause: str = BREAK) -> list[EventRow]:
        found: list[EventRow] = []
        self._store.protect(machine.timeline)
        for kind, episode in machine.timeline.ongoing().items():
            if kind == "anomaly" and episode.id is None:
                episode = self._record(machine, kind, episode, True, found)
            if kind == "anomaly":
                episode = self._anomalies.close(machine, episode)
                machine.timeline.n_ringing = 0 if cause == BREAK else RINGING
            if kind not in CONCERNS:
                self._record(machine, kind, episode, False, found, cause)
        machine.timeline.break_off()
        machine.n_breaks += 1
        return found

    def end_all(self, machine: Machine, cause: str) -> None:
        """A machine that is overhauled is still silent, until it is heard."""
        self.break_off(machine, cause)
        for kind in CONCERNS:
            if kind != SILENT or cause == MUTED or not machine.timeline.is_silent:
                self._end_concern(machine, kind, [], cause)

    def _see_silence(self, machine: Machine, until: float, found: list[EventRow]) -> None:
        """A value stands until the next."""
        if (ended := machine.timeline.see_silence(until)) is not None:
            samples = self._store.samples.before(machine.name, DATES, until, 1)
            self._change_class(
                machine, ended, self._store.samples.features(samples[0]) if samples else {}, found
            )

    def _change_class(self, machine: Machine, ended: Episode, x: Any, found: list[EventRow]) -> None:
        self._record(machine, "class", ended, False, found)
        if (began := machine.timeline.current) and began.prediction is not None:
            classifier = self._groups.classifier(machine)
            features = classifier.features_behind(classifier.fitted(x), began.prediction, N_FEATURES)
            began = began._replace(features=to_text(features, "a feature name"))
            machine.timeline.current = self._record(machine, "class", began, True, found)

    def _chances(self, machine: Machine, answer: Assessment) -> Chances:
        """A classifier gives some class whatever it is shown, so a fault needs an anomaly of its name."""
        chances, anomaly = answer.probabilities or {}, machine.timeline.anomaly
        if not self._alarms.are_on or not (faults := self._cases.names(machine.model_name).faults):
            return chances
        # Until some class is called normal, they may all be states of a healthy machine.
        if not (self._cases.normal or faults.issuperset(chances)):
            return chances
        name = anomaly.name if anomaly and not machine.timeline.n_quiet else None
        kept = {y: chance for y, chance in chances.items() if y not in faults or y in {name}}
        return kept | {None: 1.0 - sum(kept.values())}

    def _see_score(
        self, machine: Machine, span: Interval, x: Any, review: Review, found: list[EventRow]
    ) -> None:
        timeline, score = machine.timeline, review.score
        if score > 1:  # wear has an event of its own
            score = self._alarms.score_without_wear(machine)
        before = timeline.anomaly
        self._anomalies.trace(machine, review)
        if (ended := timeline.see_score(span, score)) is not None:
            self._record(machine, "anomaly", self._anomalies.close(machine, ended), False, found)
        if (anomaly := timeline.anomaly) is None:
            return
        if score > (before.total if before else 1.0):
            anomaly = anomaly._replace(features=_described(self._alarms.findings(machine, x, N_FEATURES), 1))
        anomaly = self._anomalies.follow(machine, anomaly, review)
        if anomaly.id is None and self._anomalies.can_be_announced(machine, anomaly):
            anomaly = self._record(machine, "anomaly", anomaly, True, found)
        elif before is not None:
            self._note_name(machine, before, anomaly)
        timeline.anomaly = anomaly

    def announce(self, machine: Machine) -> None:
        """An anomaly that still waits for its name, since a label may be about to reach it."""
        if (anomaly := machine.timeline.anomaly) is not None and anomaly.id is None:
            self._store.protect(machine.timeline)
            machine.timeline.anomaly = self._record(machine, "anomaly", anomaly, True, [])

    def follow_label(self, machine: Machine) -> None:
        """A stretch has been labelled, which may name the anomaly under way."""
        if (before := machine.timeline.anomaly) is not None:
            self._store.protect(machine.timeline)
            machine.timeline.anomaly = anomaly = self._anomalies.labelled(machine, before)
            self._note_name(machine, before, anomaly)

    def _note_name(self, machine: Machine, before: Episode, anomaly: Episode) -> None:
        if anomaly.id is not None and anomaly.name not in {before.name}:
            self._store.events.put_name(anomaly.id, to_text(anomaly.name, "a label"))
            self._give_notice(_row(machine, "anomaly", anomaly, True), "")  # it may have passed for normal

    def _see_concerns(self, machine: Machine, span: Interval, n_concerns: int, found: list[EventRow]) -> None:
        """Wear spreads from one feature to the next, and is one event. A second dead sensor is news."""
        timeline = machine.timeline
        known = {kind: episode for kind in CONCERNS if (episode := getattr(timeline, kind))}
        is_due = any(episode.n % REWORDING_GAP == 0 for episode in known.values())
        if is_due or n_concerns != sum(episode.total for episode in known.values()):
            concerns = self._alarms.concerns(machine)
            for kind in CONCERNS:
                findings = concerns.get(kind, {})
                if not findings or (kind == SILENT and kind in known and len(findings) > known[kind].total):
                    self._end_concern(machine, kind, found)
                if findings:
                    episode = getattr(timeline, kind) or Episode(None, *span)
                    episode = episode._replace(total=len(findings), features=_described(findings, N_FEATURES))
                    if episode.id is None:
                        episode = self._record(machine, kind, episode, True, found)
                    setattr(timeline, kind, episode)
        for kind in CONCERNS:
            if episode := getattr(timeline, kind):
                setattr(timeline, kind, episode._replace(end=span[1], n=episode.n + 1))

    def _end_concern(self, machine: Machine, kind: str, found: list[EventRow], cause: str = "") -> None:
        if episode := getattr(machine.timeline, kind):
            self._record(machine, kind, episode, False, found, cause)
            setattr(machine.timeline, kind, None)

    def _record(
        self,
        machine: Machine,
        kind: str,
        episode: Episode,
        ongoing: bool,
        found: list[EventRow],
        cause: str = "",
    ) -> Episode:
        """An episode with no class is never announced."""
        table = self._store.events
        if ongoing:
            table.last_id += 1
            episode = episode._replace(id=table.last_id)
            if table.last_id % _TRIM_GAP == 0:
                table.keep_latest(self._most)
        if episode.id is not None:
            row = _row(machine, kind, episode, ongoing)
            if not ongoing and (stored := table.get(episode.id)) is not None:
                row = _acknowledged_as(stored, row)
            found.append(row)
            table.put(row)
            self._give_notice(row, cause)
            if self.has_listener:
                table.add_news(row)
                self.has_news = True
        return episode

    def _give_notice(self, row: EventRow, cause: str) -> None:
        """Also of what is no trouble, since it may have been so until now. Under a detector no class is."""
        if self.has_receivers and not (row.kind == "class" and self._alarms.are_on):
            self._store.events.add_notice(row.id, self.is_trouble(row) and cause != MUTED, cause)


def _time_at(machine: Machine, now: float) -> Any:
    """What the key's own clock says by now. A count stands still."""
    timeline, form = machine.timeline, machine.clock.date_form
    latest = timeline.latest[1] if timeline.latest else 0
    if timeline.era != DATES or form is None:
        return latest
    return latest + round(max(now - machine.clock.heard, 0) * form[1])


def _acknowledged_as(stored: EventRow, row: EventRow) -> EventRow:
    return row._replace(acknowledged_at=stored.acknowledged_at, note=stored.note)


def _described(findings: dict[Any, Finding], n_sentences: int) -> str:
    first = list(findings.items())[:N_FEATURES]
    values = {name: each.value for name, each in first}
    usual = {name: each.expected for name, each in first}
    sentences = [each.sentence for _, each in first[:n_sentences]]
    ranges = {name: each.bounds for name, each in first if each.bounds}
    return to_text((values, usual, *sentences, ranges), "a feature name")


def up_to_date(row: EventRow, machine: Machine) -> EventRow:
    episode = machine.timeline.ongoing().get(row.kind) if row.ongoing else None
    if episode and episode.id == row.id:
        return _acknowledged_as(row, _row(machine, row.kind, episode, True))
    return row


def as_event(row: EventRow, label: Any = None) -> Event:
    values, usual, *sentences = from_text(row.features)  # a class has none
    ranges = sentences.pop() if sentences and isinstance(sentences[-1], dict) else {}
    return Event(
        id=row.id,
        key=from_text(row.key),
        kind=row.kind,
        start=times.as_time(row.time_kind, row.start),
        end=times.as_time(row.time_kind, row.end),
        ongoing=bool(row.ongoing),
        prediction=from_text(row.prediction),
        confidence=row.confidence,
        features=values,
        usual=usual,
        label=label,
        name=from_text(row.name),
        sentence=" ".join(sentences),
        ranges=ranges,
        acknowledged=as_moment(row.acknowledged_at or 0.0),
        note=from_text(row.note),
    )


def _row(machine: Machine, kind: str, episode: Episode, ongoing: bool) -> EventRow:
    place = machine.timeline.era, machine.timeline.time_kind, episode.start, episode.end
    verdict = to_text(episode.prediction, "a label"), episode.confidence(kind), episode.features
    name = to_text(episode.name, "a label")
    return EventRow(episode.id or 0, machine.name, kind, *place, ongoing, *verdict, name)
