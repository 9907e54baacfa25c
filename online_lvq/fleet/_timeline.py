"""Cutting one key's answers into stretches of one class, and its alarms into anomalies.

A change of class is found as by Page's cumulative sum (1954), over the latest windows only.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from online_lvq._detector.wording import CONCERNS
from online_lvq.fleet._store.text import from_text, to_text

PATIENCE = 8  # windows, by the last of which an event is announced. So many quiet ones end an anomaly.
# Another class takes over once its leads in probability add up to this. It takes five windows at least.
DECISIVE, WIDEST_LEAD = 0.9, 0.2
LASTING = 450e6  # microseconds, for which a clear lead must stand to take over without those five

Interval = tuple[Any, Any]  # a window's first and last time, as numbers
Chances = dict[Any, float]  # None stands for whatever has no class


class Episode(NamedTuple):
    """An event as it stands."""

    prediction: Any
    start: Any
    end: Any
    n: int = 0  # windows
    # Of their probabilities for the prediction. An anomaly has its top score, and a concern its features.
    total: float = 0.0
    id: int | None = None  # until it is announced
    features: str = ""
    # The rest is for an anomaly.
    name: Any = None  # by the names as they stood at the `stamp`
    chance: float = 0.0
    stamp: int = 0
    is_corrected: bool = False  # a label has changed its name, so its prediction stays
    is_tripped: bool = False  # it went where an earlier fault of this key did

    def confidence(self, kind: str) -> float:
        if kind in CONCERNS:
            return 1.0
        if kind == "class":
            return self.total / self.n
        return self.chance if self.name is not None and not self.is_corrected else 1.0 - 1.0 / self.total


@dataclass
class Timeline:
    """Its attributes are replaced and never edited, so a shallow copy will do."""

    era: int = 0  # of the key's clock
    time_kind: int = 0
    latest: Interval | None = None
    pause: float = 0  # before the latest window
    settled: Interval | None = None  # the last window that `current` has for good
    current: Episode | None = None
    doubtful: tuple[tuple[Interval, Chances], ...] = ()  # the windows since, which may begin another class
    anomaly: Episode | None = None
    n_quiet: int = 0
    drift: Episode | None = None
    silent: Episode | None = None
    footprint: bytes = b""
    n_ringing: int = 0  # windows to come, whose scores may only be the end of an anomaly that was cut short

    @property
    def is_silent(self) -> bool:
        """The whole machine is. That is a silence of no feature in particular."""
        return self.silent is not None and not self.silent.total

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = vars(self).copy()
        return twin

    def to_text(self) -> str:
        plain = {name: tuple(v) if isinstance(v, Episode) else v for name, v in vars(self).items()}
        return to_text(list(plain.values()), "a label")

    @classmethod
    def from_text(cls, text: str | None) -> Self:
        timeline = cls(*from_text(text)) if text else cls()
        for name in ("current", "anomaly", *CONCERNS):
            if (fields := getattr(timeline, name)) is not None:
                setattr(timeline, name, Episode(*fields))
        return timeline

    def see_classes(self, span: Interval, chances: Chances, until: float = -math.inf) -> Episode | None:
        """If the window decides a change, `current` is a new stretch, and the old one is returned.

        A dated reading is expected to stand `until` the next.
        """
        if self.current is None:
            self.current = Episode(None, *span)
        own = chances.get(self.current.prediction, 0.0)
        if not self.doubtful and own >= max(chances.values(), default=0.0):
            self._settle([(span, chances)])
            return None
        windows = (*self.doubtful, (span, chances))
        lead, first, rival = self._strongest_rival(windows)
        if lead < DECISIVE and not (len(windows) - first > 1 and _has_lasted(windows[first:], lead, until)):
            first = max(first, len(windows) + 1 - PATIENCE) if lead > 0 else len(windows)
            self._settle(windows[:first])
            self.doubtful = windows[first:]
            return None
        return self._hand_over(windows, first, rival)

    def see_silence(self, until: float) -> Episode | None:
        """As `see_classes`, where the latest reading has stood until then."""
        lead, first, rival = self._strongest_rival(self.doubtful)
        if lead > 0 and _has_lasted(self.doubtful[first:], lead, until):
            return self._hand_over(self.doubtful, first, rival)
        return None

    def see_score(self, span: Interval, score: float) -> Episode | None:
        """Returns the anomaly that this window shows to have ended."""
        anomaly = self.anomaly
        if score > 1:
            anomaly, self.n_quiet = anomaly or Episode(None, *span), 0
            self.anomaly = anomaly._replace(end=span[1], n=anomaly.n + 1, total=max(anomaly.total, score))
        elif anomaly is not None:
            self.anomaly, self.n_quiet = anomaly._replace(n=anomaly.n + 1), self.n_quiet + 1
            if self.n_quiet >= PATIENCE:
                self.anomaly = None
                return anomaly
        return None

    def ongoing(self) -> dict[str, Episode]:
        """By kind. The class has all the windows that no other has won yet."""
        twin = self.copy()
        twin._settle(self.doubtful)
        kinds = {"class": twin.current, "anomaly": self.anomaly, "drift": self.drift, "silent": self.silent}
        return {kind: each for kind, each in kinds.items() if each}

    def break_off(self) -> None:
        self.settled, self.current, self.doubtful, self.anomaly, self.n_quiet = None, None, (), None, 0
        self.footprint = b""

    def renamed(self, old: Any, new: Any) -> Self:
        twin = self.copy()
        twin.current, twin.anomaly = (
            each._replace(prediction=new) if each and each.prediction in {old} else each
            for each in (self.current, self.anomaly)
        )
        if twin.anomaly and twin.anomaly.name in {old}:
            twin.anomaly = twin.anomaly._replace(name=new)
        twin._settle(self.doubtful)
        twin.doubtful = ()
        return twin

    def _hand_over(self, windows: Any, first: int, rival: Any) -> Episode | None:
        self._settle(windows[:first])
        end, start = _boundary(self.settled, windows[first][0])
        ended = self.current and self.current._replace(end=end)
        self.current, self.doubtful = Episode(rival, start, start), ()
        self._settle(windows[first:])
        return ended

    def _settle(self, windows: Any) -> None:
        if (current := self.current) is not None and windows:
            prediction, start, _, n, total, id, features, *_ = current
            for _, chances in windows:
                total += chances.get(prediction, 0.0)
            self.settled = windows[-1][0]
            self.current = Episode(prediction, start, self.settled[1], n + len(windows), total, id, features)

    def _strongest_rival(self, windows: Any) -> tuple[float, int, Any]:
        """The greatest sum of leads up to now, the window at which it starts, and whose it is."""
        own = self.current and self.current.prediction
        best: tuple[float, int, Any] = 0.0, len(windows), None
        latest_first = [(i, chances, chances.get(own, 0.0)) for i, (_, chances) in enumerate(windows)][::-1]
        for rival in dict.fromkeys([max(each, key=each.get, default=None) for _, each in windows]):
            lead = 0.0
            for i, chances, own_chance in latest_first if rival not in {own} else ():
                gap = chances.get(rival, 0.0) - own_chance
                lead += gap if abs(gap) < WIDEST_LEAD else math.copysign(WIDEST_LEAD, gap)
                if lead > best[0]:
                    best = lead, i, rival
        return best


def _has_lasted(windows: Any, lead: float, until: float) -> bool:
    return until - windows[0][0][0] >= LASTING and lead >= DECISIVE * WIDEST_LEAD * len(windows)


def _boundary(before: Interval | None, after: Interval) -> Interval:
    """The end of one event and the start of the next. Windows that overlap are parted at their middles."""
    if before is None or before[1] < after[0]:
        return before[1] if before else after[0], after[0]
    if all(type(time) is int for time in (*before, *after)):
        return (whole := (sum(before) + sum(after)) // 4), min(whole + 1, after[1])
    return (end := (sum(before) + sum(after)) / 4), min(math.nextafter(end, math.inf), after[1])
