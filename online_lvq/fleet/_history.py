"""The bound on what a fleet keeps of the past."""

import math

from online_lvq.fleet._models import Models
from online_lvq.fleet._store import Store

DEFAULT_MEGABYTES = 1000.0
LABELLED_SHARE = 0.75  # of the bound, past which the oldest labels can no longer be corrected
EVENT_SHARE, EVENT_BYTES = 0.1, 750  # past this share of the bound, the oldest events go
CASE_SHARE = 0.05
CHECKPOINT_GAP, TRIM_GAP = 8e6, 2e6  # in bytes, or under a small bound these shares of it:
CHECKPOINT_SHARE, TRIM_SHARE = 1 / 16, 1 / 64
OVERDUE = 4  # trims that a fleet may put off, in the hope of a commit
FEWEST_STRETCHES = 10_000  # dismissed ones that are kept, however small the bound


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._bound = 1e6 * (store.setting("history_mb") or 0)
        self.is_on = self._bound > 0
        self.checkpoint_gap = min(CHECKPOINT_GAP, CHECKPOINT_SHARE * self._bound)
        self.most_events = int(EVENT_SHARE * self._bound / EVENT_BYTES)
        self._trim_gap = min(TRIM_GAP, TRIM_SHARE * self._bound)
        # In the ids of samples. A trim that follows a commit can lose nothing, even if it meets damage.
        self.due_at = store.samples.next_id if self.is_on else math.inf
        self.overdue_at = self.due_at + OVERDUE * self._trim_gap

    def require(self, purpose: str) -> None:
        if not self.is_on:
            raise ValueError(f"{purpose} only in a fleet that was opened with history=True")

    def trim_cases(self) -> bool:
        """Says whether any went. Room is made for some more, since choosing them is slow."""
        cases, most = self._store.cases, CASE_SHARE * self._bound
        return cases.size() > most and cases.keep_within(0.8 * most)

    def trim(self, classifiers: Models) -> None:
        """Drop the oldest of what does not fit."""
        store, most = self._store, LABELLED_SHARE * self._bound
        classifiers.write_all()
        if store.log.size() > most and store.log.size(exactly=True) > most:
            self._settle(classifiers, most - self.checkpoint_gap)
        n_events = min(store.events.last_id, self.most_events)
        room = self._bound - store.log.size() - store.cases.size() - n_events * EVENT_BYTES
        store.samples.drop_before(store.samples.next_id - max(room, self._trim_gap))
        store.samples.keep_latest_stretches(max(self.most_events, FEWEST_STRETCHES))
        self.due_at = store.samples.next_id + self._trim_gap
        self.overdue_at = self.due_at + OVERDUE * self._trim_gap

    def _settle(self, classifiers: Models, goal: float) -> None:
        """Give up the oldest labels' entries. They stay learned."""
        log = self._store.log
        spared = set(log.stale_models())  # which still need theirs
        while log.size() > goal and (name := log.oldest_labels_model(spared)):
            if log.second_place(name) is None:
                classifiers.store_whole(name)
            if (place := log.second_place(name)) is None:  # it is damaged
                spared.add(name)
            else:
                log.settle(name, place)
