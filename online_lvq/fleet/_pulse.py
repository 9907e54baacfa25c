"""How often a machine is heard, and so when it is overdue (docs/fleet.md)."""

from dataclasses import dataclass

from online_lvq._signals.clock import DAY, MINUTE

HOUR = 60 * MINUTE
PACES, PAUSES = 5, 2  # times its usual pause, and its longest usual one, after which it is overdue
# The pauses of a device that reports on change have a long tail, and its repeats must have time to alarm.
PAUSES_ON_CHANGE, LEAST_ON_CHANGE = 3, 3 * HOUR
VISITS = 3  # after which a silence is a usual pause, such as a night
MEMORY = 16  # times its own length, over which a pause is forgotten
SHORTEST_MEMORY = 2 * DAY
UNKNOWN_PATIENCE = 2 * DAY  # for a machine that was heard only once
PACE_WEIGHT, WILDEST = 0.1, 10


@dataclass
class Pulse:
    """In seconds, by our clock. Its attributes are replaced, and never edited."""

    first: float = 0.0
    heard: float = 0.0
    was_muted: bool = False  # then `heard` is the mute's end, and the pause since is no usual one
    pace: float = 0.0  # the usual pause
    longest: tuple[tuple[float, float], ...] = ()  # some pauses, each with its end, the longest first

    def beat(self, now: float, pause: float, is_on_change: bool) -> float:
        """It is heard after this pause, which is 0 if it is unknown. Returns its patience from now."""
        if PAUSES * pause > MINUTE:
            was_in_time = pause <= self._patience(is_on_change)
            pauses = *self.longest, *[(pause, now)] * (VISITS if was_in_time else 1)
            self.longest = tuple(sorted(pauses, key=lambda each: -_faded(each, now))[:VISITS])
        if pause and self.pace:
            self.pace += PACE_WEIGHT * (min(pause, WILDEST * self.pace) - self.pace)
        self.first, self.heard, self.pace = self.first or now, now, self.pace or pause
        return self._patience(is_on_change) if self.pace else UNKNOWN_PATIENCE

    def _patience(self, is_on_change: bool) -> float:
        usual = _faded(self.longest[-1], self.heard) if len(self.longest) == VISITS else 0.0
        if is_on_change:
            return max(LEAST_ON_CHANGE, PACES * self.pace, PAUSES_ON_CHANGE * usual)
        is_young = abs(self.heard - self.first) < MINUTE  # a first burst of messages says nothing of the pace
        return max(HOUR if is_young else MINUTE, PACES * self.pace, PAUSES * usual)


def _faded(remembered: tuple[float, float], now: float) -> float:
    pause, end = remembered
    return pause * (1.0 - max(now - end, 0.0) / max(MEMORY * pause, SHORTEST_MEMORY))
