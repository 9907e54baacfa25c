"""One track of `LVQDetector` in plain NumPy. Its arrays go by scale, view and side, with lows negated."""

import numpy as np

LEVEL, DAILY, ROUGHNESS, SWING = range(4)
SIGNS, SHAPE, NONE = np.array([1.0, -1.0]), (5, 4, 2), -np.inf


class Clock:
    def __init__(self):
        self.n, self.time = 0, np.nan
        self.pace = self.longest = self.days = self.timed_days = self.endured = 0.0

    def pause(self, t):
        if not t > self.time:
            return self.pace
        return min(t - self.time, self.longest) if self.pace else t - self.time

    def advance(self, t):
        self.n, pause = self.n + 1, self.pause(t)
        if t > self.time:
            if not self.pace or (self.n <= 8 and pause < self.pace):
                self.pace = self.longest = pause
            self.longest *= 1 + max(0.1, 4 / self.n) if t - self.time > self.longest * 1.001 else 0.999
            self.pace += (pause - self.pace) / min(self.n, 256)
            self.longest, self.timed_days = (
                max(self.longest, self.pace),
                self.timed_days + min(pause / 86400, 1 / 24),
            )
        self.step = min(pause / 86400, 1 / 24) if pause else 1 / 1000
        self.time, self.days = t, self.days + self.step

    def loses_patience(self, is_alarm, loudness):
        self.endured += self.step / np.clip(loudness, 1, 30) if is_alarm else -4 * self.step
        is_over, self.endured = self.endured > 1, max(self.endured, 0) * (self.endured <= 1)
        return is_over


class Track:
    def __init__(self, sensitivity, is_joint=False):
        self.sensitivity, self.is_joint, self.clock = sensitivity, is_joint, Clock()
        self.slots, self.slot_counts, self.scatter = np.zeros(48), np.zeros(48), np.zeros(SHAPE)
        self.alarmed, self.vouched = np.zeros(SHAPE, bool), np.zeros(SHAPE, bool)
        self.n_calm = self.n_vouched = self.era_length = 0
        self.wild_share = self.era_start = self.wear_day = self.alarm_day = self.lapse_day = 0.0
        self.is_anchored, self.direction = False, 0
        self.calm_means, self.happened = np.zeros((5, 4)), set()
        self.clear()

    def restart(self, value, t):
        self.clock.n, self.clock.time = self.clock.n + 1, t
        self.latest, self.mean, self.variance, self.covariance = value, value, 0.0, 0.0
        self.means = np.tile([value, 0.0, 0.0, 0.0], (5, 1))
        self.record, self.fresh, self.ripe, self.era_peak = np.full((4, *SHAPE), NONE)
        self.usual_peak, self.alarm_peak, self.once, self.excuse = np.full((4, *SHAPE), NONE)
        self.record[0] = np.outer(self.means[0], SIGNS)

    def clear(self):
        self.broken, self.wild = np.zeros((2, *SHAPE), bool)
        self.stretched, self.score, self.loudness, self.wear_score = False, 0.0, 0.0, 0.0

    @property
    def limit(self):
        return np.maximum(self.record, self.excuse)

    @property
    def wander(self):
        return np.clip(self.covariance / self.variance, 0, 1) ** 4 if self.variance > 0 else 0.0

    def spans(self, reach):
        level, grain = self.record[:, LEVEL].sum(axis=1), np.full(5, self.grain)
        fine = grain * np.minimum(self.longest_run / self.lengths, 1)
        noise = 3 * self.means[4, ROUGHNESS] / self.lengths**0.5 * [0, 0, 0, 1, 1]
        floors = np.c_[noise, level, grain / self.lengths**0.5, level / 2]
        floors[:, [LEVEL, DAILY, SWING]] = np.maximum(floors[:, [LEVEL, DAILY, SWING]], fine[:, None])
        return np.maximum(reach + self.record[:, :, ::-1], floors[:, :, None])

    def margins(self, reach):
        clock = self.clock
        memory = 32 * (max(86400 / clock.pace, 24) if clock.pace else 1000)
        shares = (0.1 + 1.8 * np.sqrt(self.lengths / min(clock.n + 1, memory))) * [2, 1, 1, 1, 1]
        if not self.is_joint:
            shares *= self.crowd * (1 + 2 * self.wander / (1 + 2 * clock.days) * bool(clock.pace))
        spans, rooms = self.spans(reach), self.rooms(reach)
        margins = shares[:, None, None] * spans + 0.35 * self.scatter
        narrow = np.minimum(margins, np.maximum(0.7 * rooms, 0.04 * spans))
        return np.where(rooms > 0.04 * spans, narrow, margins) / self.sensitivity

    def rooms(self, reach):
        """From each mean of the level to a bound that single values reach every day."""
        rooms, spans, bound = np.zeros(SHAPE), self.spans(reach)[1:, LEVEL], self.record[0, LEVEL]
        room, is_bound = bound - reach[1:, LEVEL], self.usual_peak[0, LEVEL] > bound - 0.02 * spans
        rooms[1:, LEVEL] = np.where(is_bound & (room > 0) & (not self.is_joint), room, 0)
        return rooms

    def daily_gap(self, value, t):
        if np.isnan(t) or self.clock.timed_days < 1 or not self.slot_counts[slot := int(t % 86400 / 1800)]:
            return 0.0
        offset = t % 86400 / 1800 - slot - 0.5
        other = (slot + (1 if offset > 0 else -1)) % 48
        lean = abs(offset) * bool(self.slot_counts[other])
        return value - (self.slots[slot] + lean * (self.slots[other] - self.slots[slot]))

    def judge(self, value, t, grain, crowd, longest_run=np.inf):
        clock, self.grain, self.crowd, self.longest_run = self.clock, grain, crowd, longest_run
        if not clock.n:
            return
        age, ratio, weight = clock.n + 1, 4.0, 1.0
        if clock.pace:
            ratio, weight = (
                max(4, np.sqrt(min(14400 / clock.pace, age / 16) ** 0.5)),
                clock.pause(t) / clock.pace,
            )
        self.lengths = np.cumprod([1.0, *[ratio] * 4])
        shares = weight / (weight + np.minimum(self.lengths, age) - 1)
        seen = np.array(
            [value, self.daily_gap(value, t), abs(value - self.latest), abs(value - self.means[4, 0])]
        )

        bounds = (self.record + 20 * self.spans(self.record))[0]
        self.wild[0] = np.outer(seen, SIGNS) > bounds
        if value != self.latest and (self.wild[0, LEVEL] & (self.latest * SIGNS > bounds[LEVEL])).any():
            self.wild[0], bounds = False, np.full((4, 2), np.inf)
        self.stretched = (value * SIGNS > (self.record + self.margins(self.record))[0, LEVEL]).any()
        moves = np.outer(shares, ~self.wild[0].any(axis=1) | (self.wild_share >= 0.1))
        counted = seen.clip(-bounds[:, 1], bounds[:, 0])
        if weight > 1 and self.n_calm:
            counted += (1 - 1 / weight) * (self.means[0] - counted)
        self.next_means = self.means + moves * (counted - self.means)
        self.next_means[0] = seen

        judged = (self.record > NONE) & (age >= 8 * self.lengths)[:, None, None]
        judged[:, SWING, 0], judged[:, DAILY] = False, judged[:, DAILY] & (clock.timed_days >= 2)
        if self.is_joint:
            judged[3:] = judged[:, 1:] = judged[:, :, 1] = False
        limit, margins = self.limit, self.margins(self.limit)
        for cell in map(tuple, np.argwhere(judged)):
            scale, view, side = cell
            excess = (SIGNS[side] * self.next_means[scale, view] - limit[cell]) / margins[cell]
            if excess > 0 and self.alarmed[cell]:
                faster = min(scale - 1, 1) if view == SWING else scale - 1
                back = limit[cell] + max(self.alarm_peak[cell] - limit[cell], 0) / 100
                is_over = scale and SIGNS[side] * self.next_means[faster, view] < back
                excess = 0.0 if is_over else max(excess, 1.001)
                self.next_means[scale, view] = (
                    SIGNS[side] * limit[cell] if is_over else self.next_means[scale, view]
                )
            self.broken[cell] = excess > 1
            if not self.vouched[cell]:
                self.score, self.loudness = max(self.score, excess), max(self.loudness, excess * (scale < 2))
        if self.alarmed[0, LEVEL].any() and (value * SIGNS <= self.record[0, LEVEL]).all():
            self.score = min(self.score, 1.001)

    def learn(self, value, t, taught):
        """Returns whether the value is taken as normal."""
        clock = self.clock
        step = abs(value - self.latest) if clock.n else np.inf
        if not clock.n or (clock.n < 6 and step < self.least_step):
            self.least_step = step
            self.restart(value, t)
            return True
        clock.advance(t)
        is_judged = not taught and clock.n > 100
        alarmed = self.broken & ~self.vouched & is_judged
        is_normal = not (alarmed.any() or (is_judged and self.loudness > 1))
        if clock.loses_patience(not is_normal, self.loudness):
            self.end_alarm(self.alarm_peak, "accepted")
            taught, is_normal, alarmed = True, True, np.zeros(SHAPE, bool)
        self.note_peaks(alarmed)
        if taught and self.broken.any() and clock.n > 100:
            self.vouch(self.broken.any(axis=0), 3)
        if (self.wild & ~alarmed).any() and self.wild_share >= 0.1:
            self.vouch((self.wild & ~alarmed)[0], 1)
        self.n_vouched = max(self.n_vouched - 1, 0)
        self.vouched &= self.n_vouched > 0
        for scale in range(2, 2 if taught else 5):
            if alarmed[:scale].any() and not self.alarmed[:scale].any():
                self.calm_means[scale] = self.means[scale]
            elif self.alarmed[:scale].any() and not alarmed[:scale].any():
                self.next_means[scale] = self.calm_means[scale]
        self.means, self.alarmed = self.next_means, alarmed
        self.wild_share += (self.wild[0, LEVEL].any() - self.wild_share) / np.clip(clock.n, 100, 1024)
        is_calm = not (alarmed.any() or self.wild.any())
        if is_calm and self.n_calm:
            self.learn_habits(value, t)
        self.latest, self.n_calm = value, (self.n_calm + 1) * is_calm
        if self.n_calm == 8:
            self.end_alarm(np.minimum(self.alarm_peak, self.once), "twice")
        if clock.n % 4 == 0:
            self.ripen(clock.n // 4)
        self.era_length += 1
        if (days := clock.days - self.era_start) >= 1 or self.era_length >= max(clock.n // 8, 16):
            self.end_era(0.0 if alarmed.any() else days)
            self.era_length, self.era_start = 0, clock.days
        return is_normal

    def note_peaks(self, alarmed):
        values = self.next_means[:, :, None] * SIGNS
        outliers = alarmed | (self.wild & (self.wild_share < 0.1))
        self.alarm_peak = np.where(outliers, np.maximum(self.alarm_peak, values), self.alarm_peak)
        self.fresh = np.where(outliers, self.fresh, np.maximum(self.fresh, values))
        if not self.is_joint and self.loudness < 2 and self.wander and alarmed[:, LEVEL].any():
            yields = 0.5 * self.wander * self.margins(self.limit) / self.lengths.clip(4)[:, None, None]
            wanders = alarmed & (self.rooms(self.limit) == 0)
            self.excuse[:, LEVEL] = np.where(wanders, self.limit + yields, self.excuse)[:, LEVEL]
            self.happened.add("crept")
        self.excuse = np.where(self.broken & ~alarmed, np.maximum(self.excuse, values), self.excuse)

    def vouch(self, sides, first):
        self.vouched[first:] |= sides
        self.n_vouched = np.ceil(2 * self.lengths[4])

    def end_alarm(self, excuse, why):
        self.happened |= {why} if (excuse > self.limit).any() else set()
        if (self.alarm_peak > NONE).any():
            day = self.clock.days
            self.lapse_day, self.alarm_day = day + max(8, 3 * (day - self.alarm_day)), day
        self.excuse, self.once = np.maximum(self.excuse, excuse), np.maximum(self.once, self.alarm_peak)
        self.alarm_peak = np.full(SHAPE, NONE)

    def learn_habits(self, value, t):
        share, before, now = 1 / min(self.clock.n, 2000), self.latest - self.mean, value - self.mean
        self.variance += share * (before**2 - self.variance)
        self.covariance += share * (before * now - self.covariance)
        self.mean += share * now
        if not np.isnan(t) and self.clock.pace:
            slot, memory = int(t % 86400 / 1800), 4 * max(1800 / self.clock.pace, 1)
            self.slot_counts[slot] += 1
            self.slots[slot] += (value - self.slots[slot]) / min(self.slot_counts[slot], memory)

    def ripen(self, turn):
        for scale, turns in enumerate((self.lengths / 4).astype(int).clip(1)):
            if turn % turns == 0:
                for peaks in (self.era_peak, self.record):
                    peaks[scale] = np.maximum(peaks[scale], self.ripe[scale])
                self.ripe[scale] = self.fresh[scale] if turn > turns or not scale else NONE
                self.fresh[scale] = NONE

    def end_era(self, days):
        limit, has = self.limit, self.era_peak > NONE
        is_still = self.era_peak[0, LEVEL].sum() < max(limit[4, LEVEL].sum() / 4, limit[4, ROUGHNESS, 0])
        peak = self.era_peak[has]
        usual = np.where(self.usual_peak[has] == NONE, peak, self.usual_peak[has])
        self.scatter[has] += (abs(peak - usual) - self.scatter[has]) / 8
        self.usual_peak[has] = usual = usual + (peak - usual) / 8
        self.excuse[has] = (
            faded(limit[has], usual, days / 100) if is_still else faded(self.excuse[has], usual, days)
        )
        if not is_still and 0 < self.lapse_day < self.clock.days:
            self.happened |= {"lapsed"} if (self.excuse > self.record).any() else set()
            self.excuse[has], self.lapse_day = NONE, 0.0
        self.lapse_day *= not is_still
        self.record[has], self.era_peak[has] = np.maximum(faded(self.record[has], usual, days), peak), NONE
        self.happened |= {"still"} if is_still else set()

    def measure_wear(self):
        n = self.clock.n
        if (
            self.is_anchored
            and n - self.n_left >= self.lengths[3]
            and not self.broken.any()
            and self.n_calm >= 8
        ):
            reach = np.maximum(self.anchor, self.reported)
            margin = max(reach.sum(), self.grain) * (1 + 3.6 * np.sqrt(self.lengths[2] / n)) * self.crowd
            self.wear_score = self.sensitivity * (self.next_means[2, LEVEL] * SIGNS - reach).max() / margin

    def set_anchor(self):
        self.direction, self.origin, self.n_left = 0, self.means[4, LEVEL], self.clock.n
        self.anchor, self.reported = self.record[2, LEVEL].copy(), np.full(2, NONE)

    def learn_wear(self, taught):
        clock, (level, slowest), record = self.clock, self.means[[2, 4], LEVEL], self.record[2, LEVEL]
        if clock.n % 4 and self.wear_score <= 1:
            return
        days, self.wear_day = clock.days - self.wear_day, clock.days
        if not self.is_anchored:
            self.is_anchored = clock.days >= 1 and clock.n >= 100 and record[0] > NONE
            return self.set_anchor()
        if not self.direction and abs(slowest - self.origin) <= self.anchor.sum() / 2:
            self.n_left = clock.n
        known = (self.limit if taught else self.excuse)[2, LEVEL]
        self.reported = np.maximum(faded(self.reported, self.usual_peak[2, LEVEL], days), known)
        if self.wear_score > 1 and not taught:
            side = int(level <= self.origin)
            self.reported[side] = max(SIGNS[side] * level, record[side])
            if self.direction != SIGNS[side]:
                self.direction, self.onset, self.furthest = SIGNS[side], abs(level - self.origin), NONE
        if self.direction and not self.alarmed.any():
            self.vouch(True, 3)
            near, far = self.direction * (np.array([level, slowest]) - self.origin)
            if far > self.furthest:
                self.furthest, self.furthest_day = far, clock.days
            if max(near, far) < self.onset / 2:
                self.direction = 0
                self.happened.add("mended")
            elif clock.days - self.furthest_day > 32:
                self.set_anchor()
                self.happened.add("settled")


def faded(values, usual, days):
    with np.errstate(invalid="ignore"):
        return np.where((values > usual) & (usual > NONE), values - (values - usual) * days / 32, values)
