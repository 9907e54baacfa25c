"""The twin's robust ranges, and its islands."""

import numpy as np
from twin import FAR, OFF, Twin


def widen(span, value, may_stretch):
    """Take a value into a robust range, and say whether it is believed."""
    if span["count"] <= 32:
        ends = [span["lowest"], span["second_lowest"]], [span["highest"], span["second_highest"]]
        if span["count"] == 1:
            ends = [1e300], [-1e300]
        span["lowest"], span["second_lowest"] = sorted([*ends[0], value])[:2]
        span["highest"], span["second_highest"] = sorted([*ends[1], value], reverse=True)[:2]
        inner = span["second_highest"] - span["second_lowest"]
        below, above = span["second_lowest"] - span["lowest"], span["highest"] - span["second_highest"]
        far_below = below > OFF * inner > 0 or (inner == 0 and below > 1000 * OFF * above > 0)
        far_above = above > OFF * inner > 0 or (inner == 0 and above > 1000 * OFF * below > 0)
        span["low"] = span["second_lowest" if far_below else "lowest"]
        span["high"] = span["second_highest" if far_above else "highest"]
        return span["low"] <= value <= span["high"]
    reach = OFF * (span["high"] - span["low"]) or np.inf
    fenced = np.clip(value, span["low"] - reach, span["high"] + reach)
    if fenced != value:
        span["suspicion"] = 1 + span["suspicion"] * 0.98 ** (span["count"] - span["last_suspect"])
        span["last_suspect"] = span["count"]
    if fenced == value or (may_stretch and span["suspicion"] > 5):
        span["low"], span["high"] = min(span["low"], fenced), max(span["high"], fenced)
    return fenced == value


class RangedTwin(Twin):
    moves = ()  # the reasons for those that this sample made

    def track_ranges(self, x, y):
        """Which values are believed, and whether any was shunned."""
        if self.clock % max(61, 2 * len(x) + 1) == 0 or self.classes["samples"][y] + 1 in (
            1,
            2,
            4,
            8,
            16,
            32,
        ):
            for j in np.flatnonzero(~np.isnan(x) & (self.ranges["count"] > 32)):
                if island := self.blurred_island(j, x[j]):
                    self.move(j, *island, "cut")
        outcomes = np.array([self.track_range(j, v) if v == v else (False, False) for j, v in enumerate(x)])
        return outcomes[:, 0], outcomes[:, 1].any()

    def contest(self, j, low, high, inside=True, since=0):
        positions = self.positions[:, j]
        among = (((low <= positions) & (positions <= high)) == inside) & (
            self.histories["last_used"] >= since
        )
        distinct = np.diff(positions[among], prepend=np.nan) != 0
        return distinct.sum() - np.bincount(self.labels[among][distinct], minlength=1).max()

    def blurred_island(self, j, value):
        positions, (low, high) = self.positions[:, j], sorted([value, self.last_sample[j]])
        while (
            0 < 16 * OFF * (high - low) < self.width[j] and abs(low - self.anchor[j]) <= FAR * self.width[j]
        ):
            gaps = np.maximum(low - positions, positions - high)
            joining = positions[(gaps > 0) & (gaps <= (FAR - 0.5) * (high - low))]
            if not len(joining):
                own = self.contest(j, low, high)
                if own >= 4 + 2 * self.contest(j, low, high, False, self.clock - 1024):
                    return low, high
                if own or not (gaps > 0).any():
                    return None
                joining = [positions[gaps > 0][gaps[gaps > 0].argmin()]]
            low, high = min(low, *joining), max(high, *joining)
        return None

    def move(self, j, low, high, reason):
        span, middle, width = self.ranges[j], low + (high - low) / 2, high - low
        span["low"], span["high"], span["suspicion"], self.features["mean"][j] = low, high, 0, middle
        self.scale[j], self.anchor[j], self.width[j] = 1 / width, middle, width
        if (n := self.features["awake"].sum()) > 1:
            self.relevance[j] = np.delete(self.relevance, j).sum() / (n - 1)
            self.relevance /= self.relevance.sum()
        self.deviation[j], self.frame_scale[j], self.next_refresh = 0.2 * width, 0, 0
        self.bin_scores[j] = self.bin_squares[j] = 0
        self.centre_counts[:, j] = self.centre_counts[:, j].clip(max=1)
        self.moves = (*self.moves, reason)

    def review_range(self, j):
        span, recent, former = self.ranges[j], self.recent_ranges[j], self.former_ranges[j]
        old, (low, high) = (span["low"], span["high"]), (recent["low"], recent["high"])
        narrower = high - low < (OFF / 4 if recent["count"] >= 1024 else OFF / 100) * (old[1] - old[0])
        elsewhere = low > old[1] or high < old[0]
        contested = self.contest(j, low, high, since=self.clock - recent["count"]) or not self.contest(
            j, *old
        )
        if low < high and (narrower or elsewhere):
            if not elsewhere and 16 * OFF * (high - low) > old[1] - old[0]:
                span["low"], span["high"] = low, high
            elif contested:
                self.move(j, low, high, "elsewhere" if elsewhere else "narrower")
                if elsewhere:
                    former["low"], former["high"] = old
        recent["count"] = recent["last_suspect"] = recent["suspicion"] = 0

    def track_range(self, j, value):
        span, recent, feature = self.ranges[j], self.recent_ranges[j], self.features[j]
        span["count"] += 1
        if self.nominal[j]:
            if not feature["awake"]:
                span["lowest"] = min(span["lowest"], value) if span["count"] > 1 else value
                span["highest"] = max(span["highest"], value)
                if span["lowest"] < span["highest"]:
                    self.scale[j] = 0.5
                    self.wake(j)
            return False, False
        recent["count"] += 1
        if span["count"] == 1:
            feature["first_seen"] = self.clock + 1
        former = self.former_ranges[j]
        returning = former["low"] < value < former["high"] and value != self.last_sample[j]
        if returning and span["suspicion"] > 5 and span["last_suspect"] == span["count"] - 1:
            self.move(j, former["low"], former["high"], "return")
            former["low"] = former["high"] = 0
        shunned = (
            self.far(np.full(len(self.width), value))[j] and self.contest(j, span["low"], span["high"]) > 0
        )
        believed = widen(span, value, not shunned)
        widen(recent, value, not shunned)
        if recent["count"] >= 1024 or 2 * recent["count"] >= span["count"] >= 32:
            self.review_range(j)
        mean, inside = np.clip([feature["mean"], value], span["low"], span["high"])
        feature["mean"] = mean + (inside - mean) / min(span["count"], 1024)
        width = span["high"] - span["low"]
        scale = 1 / width if width else 0.0
        if (
            not width
            or abs(width - self.width[j]) > 0.05 * OFF * width
            or abs(scale - self.scale[j]) > 0.05 * OFF * scale
        ):
            self.scale[j], self.anchor[j], self.width[j] = scale, span["low"] + width / 2, width
        if width and not feature["awake"]:
            self.wake(j)
        if span["count"] <= 32:
            self.positions[self.histories["created"] < feature["first_seen"], j] = feature["mean"]
        return believed, shunned

    def wake(self, j):
        self.relevance[j] = 1 / max(self.features["awake"].sum(), 1)
        self.relevance /= self.relevance.sum()
        self.features["awake"][j] = 1
