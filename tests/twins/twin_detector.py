"""`LVQDetector` in plain NumPy, for a fixed list of features. A category is a code, and a gap is NaN."""

from collections import Counter

import numpy as np
from twin_records import LEVEL, Track


class Run:
    def __init__(self):
        self.length = self.longest = self.once = 0

    def overdue(self, more):
        return (self.length + more) / (20 * (self.longest + 2))

    def move(self, goes_on, is_vouched):
        if goes_on:
            self.length += 1
            self.longest = max(self.longest, self.length * is_vouched)
        else:
            self.longest = max(
                self.longest, min(self.length, self.once) if self.overdue(1) > 1 else self.length
            )
            self.once, self.length = max(self.once, self.length), 0


class Channel:
    """One feature's spread, its usual gap from the prototypes, and its runs of one value or none."""

    def __init__(self, nominal):
        self.nominal, self.categories, self.is_direction = nominal, Counter(), False
        self.visits, self.repeats, self.absences = Counter(), Run(), Run()
        self.n_seen = self.n_steps = self.n_measured = self.n_gaps = self.n_calm = 0
        self.latest = self.resolution = self.mean = self.variance = self.least_variance = self.reach = 0.0
        self.gap_square = self.least_gap_square = self.run_value = 0.0

    @property
    def grain(self):
        least = max(0.1 * abs(self.mean), 1e-12) if self.n_steps < 6 else 1e-100
        return 0.5 if self.nominal else max(self.resolution / 2, least)

    @property
    def unit(self):
        return max(np.sqrt(max(self.variance, self.least_variance)), self.grain)

    def unwrapped(self, value):
        if self.is_direction and self.n_seen and abs(value) <= 360 and self.least_variance**0.5 < 45:
            return np.unwrap([self.mean, value], period=360)[1]
        return value

    def oddity(self, value):
        if not self.nominal:
            return self.repeats.overdue(2) * (
                value == self.run_value and self.repeats.longest < 10 < self.n_steps
            )
        is_known = value in self.categories or (self.visits[value] >= 2 and value != self.run_value)
        return self.n_seen / (100 * len(self.categories)) if self.categories and not is_known else 0.0

    def move_runs(self, value, is_vouched):
        self.absences.move(np.isnan(value) and self.n_seen, is_vouched)
        self.is_silent = self.n_seen > 10 and self.absences.overdue(0) > 1
        if not np.isnan(value):
            self.repeats.move(value == self.run_value, is_vouched)
            self.run_value = value

    def learn(self, value, gap):
        """`gap` is None if the prototypes do not learn."""
        self.n_seen, grain = self.n_seen + 1, self.grain
        self.reach = max(0.98 * self.reach, 5 * self.unit)
        if self.nominal:
            self.categories[value] += 1
        else:
            self.learn_number(value)
        if gap is not None and (self.nominal or self.n_steps >= 6):
            self.n_gaps += 1
            widest = 5 * max(self.gap_square**0.5, grain) if self.n_gaps > 64 else np.inf
            self.gap_square += (min(gap, self.reach, widest) ** 2 - self.gap_square) / min(self.n_gaps, 256)
            if self.n_gaps % 256 == 0:
                self.least_gap_square = max(self.least_gap_square, 0.64 * self.gap_square)

    def learn_number(self, value):
        step, self.latest = abs(value - self.latest) if self.n_seen > 1 else 0.0, value
        if not self.n_steps or 0 < step < self.resolution:
            self.resolution = step
            if self.n_steps < 6:
                self.mean, self.reach = value, 0.0
        self.n_steps += step > 0
        if self.n_steps >= 6:
            self.n_measured += 1
            deviation = np.clip(value - self.mean, -self.reach, self.reach)
            self.reach *= 3 if abs(deviation) == self.reach else 1
            self.mean += deviation / min(self.n_measured, 2000)
            self.variance += (deviation**2 - self.variance) / min(self.n_measured, 2000)
            if self.n_measured % 256 == 0:
                self.least_variance = max(self.least_variance, self.variance)


class TwinDetector:
    def __init__(self, nominal, sensitivity=1.0):
        self.nominal, self.sensitivity = np.array(nominal), sensitivity
        self.channels, self.tracks = [*map(Channel, nominal)], [Track(sensitivity) for _ in nominal]
        self.joint = Track(sensitivity, is_joint=True)
        self.positions, (self.wins, self.spacing, self.born) = np.empty((0, len(nominal))), np.empty((3, 0))
        self.n_learned = self.n_inserted = self.n_resting = 0

    def gaps_from(self, x):
        gaps = np.nan_to_num(abs(self.positions - x))
        return np.where(self.nominal, gaps.clip(max=1), gaps)

    def sifted(self, x, t):
        """A message's values without an inrush or what a cache repeats, and which channels are off."""
        x, is_off = x.copy(), np.zeros(len(x), bool)
        for j, (channel, track) in enumerate(zip(self.channels, self.tracks, strict=True)):
            if channel.nominal or track.clock.n < 100:
                continue
            (highest, lowest), run = track.record[0, LEVEL] * [1, -1], channel.repeats
            was_off, repeats = lowest >= 0 and channel.run_value < highest / 10, x[j] == channel.run_value
            is_lively = run.length == run.longest < 10 and channel.n_steps > channel.n_seen / 2
            is_off[j] = was_off and repeats
            if was_off and not repeats and run.longest > 1:
                x[j] = np.minimum(x[j], highest)
            elif repeats and not was_off and is_lively and not t - track.clock.time >= 3600:
                x[j] = np.nan
        return x, is_off

    def step(self, x, t, taught, is_message=False):
        """Score the reading, and move on."""
        x = np.array([channel.unwrapped(value) for channel, value in zip(self.channels, x, strict=True)])
        given, (x, is_off) = x, self.sifted(x, t) if is_message else (x, np.zeros(len(x), bool))
        oddities = [
            c.oddity(value) * (not off) for c, value, off in zip(self.channels, x, is_off, strict=True)
        ]
        ready, present, joint = self.n_learned >= 100, ~np.isnan(x), self.joint
        taught, crowd = taught or not ready, 1 + 0.6 * np.log(len(x))
        self.units, grains = np.array([(c.unit, c.grain) for c in self.channels]).T
        remoteness, mismatches, gaps = self.measure(x, grains)
        own, is_familiar = np.zeros(len(x)), True
        for j, (channel, track) in enumerate(zip(self.channels, self.tracks, strict=True)):
            track.clear()
            if present[j]:
                own[j] = self.judge(channel, track, x[j], t, crowd, oddities[j])
                is_familiar &= not (track.stretched or track.broken[:, LEVEL].any() or oddities[j] > 1)
        joint.clear()
        is_joint, is_near = is_familiar and not self.n_resting and len(mismatches) > 1, True
        if is_joint:
            joint.judge(mismatches.mean(), t, 6 / len(mismatches), crowd)
        worst = min(max(np.linalg.norm(own), joint.score * (joint.clock.n >= 100)), 1e6)
        score = ready * max(worst if worst > 1 else worst**16, remoteness / (remoteness + 3))
        wear = max(track.wear_score for track in self.tracks)

        if is_joint:
            is_rising = joint.clock.n >= 100 and joint.next_means[1, LEVEL] > joint.record[1, LEVEL, 0]
            is_near = (joint.learn(mismatches.mean(), t, taught) and not is_rising) or taught
        self.n_resting = max(self.n_resting - 1, 0) if is_familiar else 16
        normal = np.zeros(len(x), bool)
        for j, (channel, track) in enumerate(zip(self.channels, self.tracks, strict=True)):
            if present[j] and channel.nominal:
                track.clock.advance(t)
                is_odd = not taught and own[j] > 1
                is_odd = not track.clock.loses_patience(is_odd, 1) and is_odd
                channel.visits[x[j]] += is_odd and channel.n_calm >= 8
                normal[j], channel.n_calm = not is_odd, (channel.n_calm + 1) * (not is_odd)
            elif present[j]:
                normal[j] = track.learn(x[j], t, taught)
                track.learn_wear(taught)
            if present[j] or np.isnan(given[j]):
                channel.move_runs(x[j], taught or (normal[j] and own[j] > 1))
            if normal[j]:
                channel.learn(x[j], gaps[j] if is_near else None)
        if is_near and normal.any():
            self.learn(np.where(normal, x, np.nan), (normal == present).all())
        return min(wear, 1e6) if wear > 1 >= score else score

    def judge(self, channel, track, value, t, crowd, oddity):
        if not channel.nominal:
            track.judge(
                value, t, max(2 * channel.resolution, channel.grain), crowd, channel.repeats.longest + 1
            )
            track.measure_wear()
        if channel.n_steps < 6:
            track.loudness = min(track.loudness, 1)
        if (oddity := self.sensitivity * oddity) > 1:
            track.loudness = max(track.loudness, oddity)
            return min(max(track.score, oddity), 1e6)
        return min(track.score, 1e6) * (track.clock.n >= 100)

    def measure(self, x, grains):
        all_gaps = self.gaps_from(x)
        distances = (all_gaps * (1 / self.units)).sum(axis=1)
        self.order = distances.argsort(kind="stable")
        self.nearest = distances.min() if len(distances) else 0.0
        votes = np.diff(self.wins[self.order].cumsum().clip(max=10), prepend=0)
        gaps = votes @ all_gaps[self.order] / (votes.sum() or 1)
        seen, usual = np.array(
            [(c.n_seen, max(c.gap_square, c.least_gap_square) ** 0.5) for c in self.channels]
        ).T
        mature = (seen >= 64) & ~np.isnan(x)
        self.usual = (np.maximum(usual, 0.02 * grains) / self.units)[mature].sum()
        self.usual = 1.0 if self.usual < 0.05 else self.usual
        mismatches = gaps / np.max([usual, grains, 0.2 * self.units], axis=0)
        return self.sensitivity * (gaps / self.units)[mature].sum() / self.usual, mismatches[mature], gaps

    def learn(self, x, whole):
        self.n_learned += 1
        full = self.n_inserted >= 128
        if whole and (not self.n_inserted or self.nearest > full * 1.5 * self.usual):
            k = self.retire() if full else self.n_inserted
            if not full:
                self.positions = np.vstack([self.positions, x])
                self.wins, self.spacing, self.born = (
                    np.r_[each, 0] for each in (self.wins, self.spacing, self.born)
                )
            self.n_inserted += 1
            self.positions[k], self.wins[k], self.spacing[k], self.born[k] = (
                x,
                1,
                self.nearest,
                self.n_inserted,
            )
        else:
            old = self.positions[k := self.order[0]]
            moved = np.where(
                self.nominal | np.isnan(x), old, old + (x - old) * (1 / min(self.wins[k] + 1, 50))
            )
            self.positions[k], self.wins[k] = np.where(np.isnan(old), x, moved), min(self.wins[k] + whole, 50)

    def retire(self):
        for _ in range(4):
            costs = self.wins.clip(max=10) * self.spacing.clip(max=3 * self.usual)
            k = np.where(self.n_inserted - self.born >= 32, costs, np.inf).argmin()
            distances = (self.gaps_from(self.positions[k]) * (1 / self.units)).sum(axis=1)
            distances[k], believed = np.inf, self.spacing[k]
            self.spacing[k] = distances.min()
            if min(distances.min(), 3 * self.usual) <= 2 * believed:
                break
        self.wins[distances.argmin()] = min(self.wins[distances.argmin()] + self.wins[k], 50)
        return k
