"""From the notices in the fleet's file to one receiver. A notice leaves the file only once it is told."""

import math
import threading
import time
from typing import Any

from online_lvq._ingest.notices import log
from online_lvq._service.notifications.digest import Digest
from online_lvq._service.notifications.receivers import Receiver
from online_lvq._service.notifications.wording import Message, Wording
from online_lvq.fleet import Event, Fleet
from online_lvq.fleet._host import Host

NOTE = "receiver"  # for each: the last notice that it has had, and its digest
MOST_NOTICES = 10_000  # in one message
# In seconds. Notices gather until none has come for a while, which is longer the more often they came.
QUIET, LONGEST_QUIET, LONGEST_GATHERING = 3.0, 60.0, 90.0
QUIET_AFTER = 12.0  # it is so much longer just after a message, whose alarm may be the first of many
FIRST_PAUSE, LONGEST_PAUSE = 2.0, 300.0  # after a failure, or between messages in quick succession
FAREWELL = 5.0


class Notifier:
    """Only the sending is done by another thread."""

    def __init__(self, fleet: Fleet, receiver: Receiver, console: str | None, cursor: int) -> None:
        self._fleet, self._host, self._receiver = fleet, Host(fleet), receiver
        self._wording = Wording(receiver.as_text, console)
        self.name = receiver.name
        stored: Any = self._host.note(NOTE, self.name) or (cursor, {})
        self.cursor, self._kinds = stored
        self._host.put_note(NOTE, self.name, [self.cursor, self._kinds])
        self._last, self._due, self._quiet = self.cursor, 0.0, 0.0
        self._first_at, self._last_at, self._resumes_at = 0.0, 0.0, -math.inf  # by the steady clock
        self._pause = 0.0
        self._sending: tuple[_Attempt, int, Digest] | None = None
        self.n_failures = 0  # in a row

    def work(self) -> None:
        now, last = time.monotonic(), self._host.last_notice()
        self.cursor = min(self.cursor, last)  # damage may have cost the latest
        if last != self._last:
            self._last, self._last_at, self._first_at = last, now, self._first_at or now
            self._quiet = min(self._quiet + QUIET, LONGEST_QUIET)
        if self._sending is not None:
            self.finish(0.0)
        elif now >= self._resumes_at and self._is_ready(now):
            self._start()

    def finish(self, seconds: float) -> None:
        """Wait so long for a message that is on its way."""
        if self._sending is None:
            return
        attempt, cursor, digest = self._sending
        attempt.join(seconds)
        if attempt.is_alive():
            return
        self._sending, now = None, time.monotonic()
        if attempt.is_taken:
            self._advance(cursor, digest)
            self._fleet.commit()
            is_calm = self.n_failures or now > self._resumes_at + self._pause + LONGEST_QUIET
            self.n_failures, self._pause = 0, 0.0 if is_calm else self._pause
        else:
            self.n_failures += 1
        self._pause = min(2 * self._pause or FIRST_PAUSE, LONGEST_PAUSE)
        self._resumes_at = now + self._pause
        if self.n_failures:
            log.error("%s has not taken a notification (next attempt in %g s)", self.name, self._pause)

    def _is_ready(self, now: float) -> bool:
        if self._last == self.cursor:
            return time.time() >= self._due
        quiet = self._quiet + (QUIET_AFTER if self._first_at < self._resumes_at + LONGEST_QUIET else 0.0)
        return now >= min(self._last_at + quiet, self._first_at + LONGEST_GATHERING)

    def _start(self) -> None:
        notices = self._host.notices(self.cursor, MOST_NOTICES)
        digest = Digest(self._kinds, self._find)
        items = digest.take(notices, time.time())
        cursor = notices[-1].id if notices else self.cursor
        if not items:
            self._advance(cursor, digest)
            return
        self._fleet.commit()  # nobody is told what a kill could undo
        self._sending = _Attempt(self._receiver, self._wording.message(items)), cursor, digest
        self._sending[0].start()

    def _advance(self, cursor: int, digest: Digest) -> None:
        self.cursor, self._kinds, self._due = cursor, digest.stored(), digest.due
        self._first_at, self._quiet = (0.0, 0.0) if cursor == self._last else (self._last_at, QUIET)
        self._host.put_note(NOTE, self.name, [cursor, self._kinds])

    def _find(self, id: int) -> Event | None:
        event = self._host.event(id)
        return None if event is None or self._host.state(event.key)["muted_until"] else event


class _Attempt(threading.Thread):
    def __init__(self, receiver: Receiver, message: Message) -> None:
        super().__init__(daemon=True)
        self._receiver, self._message, self.is_taken = receiver, message, False

    def run(self) -> None:
        try:
            self.is_taken = self._receiver.send(*self._message)
        except Exception as error:  # its text may hold the address
            log.error("sending to %s raised a %s", self._receiver.name, type(error).__name__)


class Notifiers:
    """Each receiver goes at its own pace, so one that is down holds up no other."""

    def __init__(self, fleet: Fleet, receivers: list[Receiver], console: str | None) -> None:
        self._host = host = Host(fleet)
        known: dict[str, Any] = host.notes(NOTE) if receivers else {}
        for name in known.keys() - {receiver.name for receiver in receivers}:
            host.put_note(NOTE, name, None)
        # A new receiver gets whatever has not reached all the others.
        self._dropped = min((cursor for cursor, _ in known.values()), default=host.last_notice())
        self._all = [Notifier(fleet, receiver, console, self._dropped) for receiver in receivers]
        if receivers:
            host.keep_notices()

    @property
    def failing(self) -> list[str]:
        return [each.name for each in self._all if each.n_failures]

    def work(self) -> None:
        for each in self._all:
            each.work()
        if (cursor := min((each.cursor for each in self._all), default=0)) > self._dropped:
            self._host.drop_notices(cursor)
            self._dropped = cursor

    def close(self) -> None:
        """Or a message that is just arriving would be sent again at the next start."""
        deadline = time.monotonic() + FAREWELL
        for each in self._all:
            each.finish(max(deadline - time.monotonic(), 0.0))
