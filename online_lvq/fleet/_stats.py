"""How a key is doing: its answers against its labels, and the soundness of its readings."""

from array import array
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from online_lvq._model.engine import Assessment
from online_lvq._model.prototype_engine import PrototypeEngine
from online_lvq.fleet._records import KeyStats

LABEL_MEMORY, READING_MEMORY = 1000, 100
NOVEL = 0.99
FEWEST_COMPARED = 100  # a younger model cannot rank a reading that finely
DRIFTING, SETTLED = 0.25, 0.1  # shares of novel readings
_MOST_LABELS = (1 << 15) - 1
_MOST_FRESH = 200


@dataclass
class Stats:
    """Its attributes are replaced, and never edited."""

    samples: int = 0
    prototypes: int = 0
    takeover: int = 0  # the model's count of samples when a challenger last took over
    reused: int = 0
    n_brought: int = 0  # features that were new to its group
    n_seen: int = 0
    n_ranked: int = 0
    drifting: bool = False
    missing: float = 0.0
    novel: float = 0.0
    labelled_at: float = 0.0
    drifted_at: float = 0.0
    seen_at: float = 0.0
    codes: dict[Any, int] = field(default_factory=dict)  # of the labels, from 1
    outcomes: bytes = b""  # 16 bits each: twice the label's code, or 0 if that is not known, plus 1 if right
    fresh: bytes = b""  # the latest of them, so that a label need not copy them all

    def see(self, answer: Assessment, now: float) -> None:
        self.seen_at = now
        self.n_seen = n = self.n_seen + 1
        self.missing += (answer.missing - self.missing) / min(n, READING_MEMORY)
        if answer.n_compared >= FEWEST_COMPARED:
            self.n_ranked = n = self.n_ranked + 1
            self.novel += ((answer.novelty > NOVEL) - self.novel) / min(n, READING_MEMORY)
            drifting = self.novel > (SETTLED if self.drifting else DRIFTING) and n > 1 / SETTLED
            if drifting and not self.drifting:
                self.drifted_at = now
            self.drifting = drifting

    def score(self, prediction: Any, y: Any) -> None:
        code = self.codes.get(y, 0)
        if not code and len(self.codes) < _MOST_LABELS:
            code = len(self.codes) + 1
            self.codes = self.codes | {y: code}
        is_right = prediction is y or prediction in {y}  # `==` could give an array
        self.fresh += (2 * code + is_right).to_bytes(2, "little")
        if len(self.fresh) > _MOST_FRESH:
            self.settle()

    def settle(self) -> bytes:
        """Returns the outcomes of the latest labels."""
        self.outcomes, self.fresh = (self.outcomes + self.fresh)[-2 * LABEL_MEMORY :], b""
        return self.outcomes

    def follow(self, model: PrototypeEngine) -> None:
        self.prototypes, takeover = model.progress()
        if takeover != self.takeover:
            self.takeover, self.drifted_at = takeover, self.labelled_at

    def rename_class(self, old: Any, new: Any) -> None:
        """If `new` is known too, their outcomes are merged."""
        renamed = [new if y in {old} else y for y in self.codes]
        self.codes = {y: code for code, y in enumerate(dict.fromkeys(renamed), 1)}
        codes = [0, *map(self.codes.__getitem__, renamed)]
        self.outcomes = array("H", [2 * codes[n // 2] + n % 2 for n in array("H", self.settle())]).tobytes()

    def record(self, n_waiting: int, group: Any, fields: dict[str, str]) -> KeyStats:
        outcomes = array("H", self.settle())
        codes = [outcome // 2 for outcome in outcomes if outcome > 1]
        tally = Counter(outcomes)
        counts = Counter(codes)
        repeats = sum(a == b for a, b in pairwise(codes))
        return KeyStats(
            samples=self.samples,
            accuracy=sum(outcome % 2 for outcome in outcomes) / len(outcomes) if outcomes else None,
            prototypes=self.prototypes,
            waiting=n_waiting,
            majority_accuracy=max(counts.values()) / len(codes) if codes else None,
            last_label_accuracy=repeats / len(codes) if codes else None,
            recall={y: tally[2 * code + 1] / counts[code] for y, code in self.codes.items() if counts[code]},
            missing=self.missing if self.n_seen else None,
            novel=self.novel if self.n_ranked else None,
            last_seen=as_moment(self.seen_at),
            last_labelled=as_moment(self.labelled_at),
            last_drift=as_moment(self.drifted_at),
            reused_ids=self.reused,
            group=group,
            fields=fields,
        )


def as_moment(seconds: float) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None
