"""Playing a file and its log into a fleet, which may have had some of both before."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from online_lvq._ingest.batch import Batch
from online_lvq._ingest.logbook import Entry
from online_lvq._ingest.tables.cells import spelling, to_category
from online_lvq._service.lessons import Lesson
from online_lvq._service.recording import WHEN, Recording
from online_lvq._service.replay import Replay
from online_lvq.cli._tally import Alarm, Fault, Track
from online_lvq.fleet._host import REPLAYED, Outcome, Seen, Stretch, Study
from online_lvq.fleet._store.text import label_from

LONGEST_LESSON = 4096  # usual steps. A longer stretch is taught in parts, so that memory stays flat.


class Past:
    def __init__(
        self,
        replay: Replay,
        recording: Recording,
        entries: list[Entry],
        classes: tuple[Sequence[Any], Sequence[Any]],
        sensitivities: Sequence[float],
    ) -> None:
        """The entries' times are the recording's. `classes` has those that are known, and the normal ones."""
        self._replay, self._host, self._recording = replay, replay.host, recording
        known, normal = classes
        self._spellings = {spelling(y): y for y in (*known, *normal)}
        self._normal = set(normal)
        self._taught_at = dict.fromkeys(known, -np.inf)
        self._unclaimed = defaultdict[Any, list[Entry]](list)  # by how their keys are spelled
        for entry in entries:
            y = self._spellings.get(spelling(entry.label), entry.label)
            self._unclaimed[_loosely(entry.key)].append(entry._replace(label=y))
        self.tracks: dict[str, Track] = {}
        self.n_old = 0  # rows that the database had
        self._entries: dict[str, list[Entry]] = {}
        self._ahead: dict[str, list[Entry]] = {}  # that no reading has reached, the next one last
        self._met: set[Entry] = set()  # that have readings
        self._done: dict[str, list[list[Any]]] = {}
        self._latest: dict[str, float] = {}
        study = Study(self._see, sensitivities)
        if not recording.is_dated and recording.per_second:
            study.seconds_at = recording.now
        self._host.study(study)
        replay.on_outcome, replay.on_lesson = self._note_events, self._note_lesson

    def admit(self, spans: dict[str, tuple[float, float]]) -> None:
        """All the file's keys, each with its first and last time. Nothing changes if one is refused."""
        for key, span in spans.items():
            traits = self._host.traits(key)
            (latest, is_dated) = self._host.latest(key)
            if traits.window is not None or (latest is not None and is_dated != self._recording.is_dated):
                kind = (
                    "a raw signal" if traits.window else "dated readings" if is_dated else "counted readings"
                )
                raise ValueError(f"the database has {kind} of {key!r}, so this file cannot follow them")
            last, self._done[key] = (traits.is_known and self._host.note(REPLAYED, key)) or (-np.inf, [])
            self.tracks[key] = Track(since=max(last, -np.inf if latest is None else latest))
            self._latest[key] = max(span[1], last)
            self._entries[key] = []
        alike = defaultdict[Any, list[str]](list, {None: [*spans]})
        for key in spans:
            alike[_loosely(key)].append(key)
        for name, entries in self._unclaimed.items():
            for entry in entries.copy():
                if len(keys := [entry.key] if entry.key in spans else alike[name]) == 1:
                    entries.remove(entry)
                    self._schedule(entry._replace(key=keys[0]), keys[0], spans[keys[0]])
        self._ahead = {key: sorted(own, key=lambda e: -e.start) for key, own in self._entries.items()}

    def play(self, batch: Batch) -> None:
        keys = batch.columns.get(self._recording.key, [self._replay.lone_key] * batch.n)
        is_new = batch.timing[WHEN] > np.array([self.tracks[key].since for key in keys])
        self.n_old += batch.n - int(is_new.sum())
        if is_new.any():
            self._replay.play(batch.take(is_new))

    def finish(self) -> list[tuple[Entry, str]]:
        """Returns the log's rows that were of no use, each with the reason."""
        self._replay.finish()
        self._host.study(None)
        unused = [(entry, "matches no machine") for own in self._unclaimed.values() for entry in own]
        for key, track in self.tracks.items():
            track.break_off()
            for kind, episode in self._host.ongoing(key).items():
                self._add(track, kind, Alarm(episode.start, episode.end, episode.prediction))
            unused += [
                (entry, "matches no readings") for entry in self._entries[key] if entry not in self._met
            ]
            for entry in self._entries[key]:
                if entry in self._met and entry.label not in self._normal:
                    was_known = self._taught_at.get(entry.label, np.inf) < entry.start
                    track.faults.append(Fault(entry.start, entry.end, entry.label, entry.place, was_known))
            self._host.put_note(REPLAYED, key, [self._latest[key], self._done[key]])
        return sorted(unused, key=lambda each: int(each[0].place.split()[-1]))

    def _schedule(self, entry: Entry, key: str, span: tuple[float, float]) -> None:
        """One that was taught before is not taught again, since someone may have corrected it."""
        if any(entry[1:] == other[1:] for other in self._entries[key]):
            return
        self._entries[key].append(entry)
        if [entry.start, entry.end, entry.label] in self._done[key]:
            self._met.add(entry)
            return
        length = LONGEST_LESSON * self._recording.usual_step
        cuts = np.arange(max(entry.start, span[0]) + length, min(entry.end, span[1]), length).round().tolist()
        for start, end in zip([entry.start, *cuts], [*cuts, entry.end], strict=True):
            where = Stretch(self._recording.t(start), self._recording.t(end))
            self._replay.timetable.add(entry.end, Lesson(key, where, entry.label, entry))

    def _see(self, seen: Seen) -> None:
        if (track := self.tracks.get(seen.key)) is not None:
            track.see(seen)
            ahead = self._ahead[seen.key]
            while ahead and ahead[-1].start <= seen.end:
                if seen.end <= (entry := ahead.pop()).end:
                    self._met.add(entry)

    def _note_events(self, outcome: Outcome) -> None:
        for row in outcome.events:
            if not row.ongoing and (track := self.tracks.get(label_from(row.key))) is not None:
                self._add(track, row.kind, Alarm(row.start, row.end, label_from(row.prediction)))

    def _add(self, track: Track, kind: str, event: Alarm) -> None:
        if kind != "class" and event.start > track.since:
            track.events[kind].append(event)

    def _note_lesson(self, lesson: Lesson, n: int) -> None:
        entry: Entry = lesson.source
        if n or self._replay.has_readings(lesson):
            self._met.add(entry)
            self._taught_at.setdefault(entry.label, entry.end)
        record = [entry.start, entry.end, entry.label]
        done = self._done[lesson.key]
        if entry in self._met and entry.end <= self._latest[lesson.key] and record not in done:
            done.append(record)


def _loosely(key: str | None) -> str | None:
    """A spreadsheet writes 7 for 007, and people write Pump-1 for pump-1."""
    return key and spelling(to_category(key.lstrip("0") or key, "."))
