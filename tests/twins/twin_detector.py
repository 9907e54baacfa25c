"""`LVQDetector` in plain NumPy, for a fixed list of features. A category is a code, and a gap is NaN."""

from collections import Counter

import numpy as np


class Channel:
    """One feature's spread, its usual gap from the prototypes, and its runs of one value."""

    def __init__(self, nominal):
        self.nominal, self.categories = nominal, Counter()
        self.n_seen = self.n_steps = self.n_measured = self.n_gaps = self.longest_run = self.run = 0
        self.latest = self.resolution = self.mean = self.variance = self.least_variance = self.reach = 0.0
        self.gap_square = self.least_gap_square = self.run_value = 0.0
        self.in_alarm = False

    @property
    def grain(self):
        least = max(0.01 * abs(self.mean), 1e-12) if self.n_steps < 6 else 1e-100
        return 0.5 if self.nominal else max(self.resolution / 2, least)

    @property
    def unit(self):
        return max(np.sqrt(max(self.variance, self.least_variance)), self.grain)

    def stuckness(self, run):
        return run / (20 * (self.longest_run + 1)) if self.longest_run <= 10 < self.n_steps else 0.0

    def oddity(self, value):
        if not self.nominal:
            return self.stuckness(self.run + 1) if value == self.run_value else 0.0
        is_new = value == value and value not in self.categories and self.categories
        return self.n_seen / (100 * len(self.categories)) if is_new else 0.0

    def learn(self, value, gap, taught):
        self.n_seen, grain = self.n_seen + 1, self.grain
        self.reach = max(0.98 * self.reach, 5 * self.unit)
        if self.nominal:
            self.categories[value] += 1
        else:
            self.learn_number(value, taught)
        if self.nominal or self.n_steps >= 6:
            self.n_gaps += 1
            widest = 5 * max(self.gap_square**0.5, grain) if self.n_gaps > 64 else np.inf
            self.gap_square += (min(gap, self.reach, widest) ** 2 - self.gap_square) / min(self.n_gaps, 256)
            if self.n_gaps % 256 == 0:
                self.least_gap_square = max(self.least_gap_square, 0.64 * self.gap_square)

    def learn_number(self, value, taught):
        if taught or (value != self.run_value and self.stuckness(self.run) <= 1):
            self.longest_run = max(self.longest_run, self.run + (value == self.run_value))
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


class Forecast:
    """`charts` are the bias and the noise, and `squares` their variances."""

    FLOORS = np.array([0.75 * np.sqrt(0.05 / 2), 0.6 * np.sqrt(0.1 / 2)])

    def __init__(self):
        self.switches = self.n_calm = 0
        self.size = self.square = self.usual_size = self.deviation = 0.0
        self.squares, self.deviations, self.covariance = np.zeros(2), np.zeros(2), np.zeros((4, 4))
        self.start(0.0)

    def start(self, value):
        self.resume(value)
        self.n, self.intercept, self.means, self.weights = 0, value, np.full(4, value), np.zeros(3)

    def resume(self, value):
        self.n_jumps, self.loudness, self.charts, self.lags = 0, 0.0, np.zeros(2), np.full(3, value)

    def judge(self, value, channel, gap, familiar, leeway):
        self.expected = self.intercept + self.weights @ self.lags
        error, sd, trusted = value - self.expected, max(self.deviation, channel.grain), self.n >= 64
        bound, jumps = 6 * sd if trusted else channel.reach, trusted and abs(error) > 6 * sd
        self.error, self.known = np.clip(error, -bound, bound), familiar and gap < abs(error) / 3
        self.next_jumps, self.next_calm = (
            (self.n_jumps + 1) * jumps,
            (self.n_calm + 1) * (abs(error) < 2.5 * sd),
        )
        self.next_loudness = 0.85 * self.loudness + 0.15 * np.sign(error) * jumps
        excused, self.next_charts = self.known and self.switches and jumps, self.charts.copy()
        if self.n >= 32 and not excused:
            news = np.array([self.error, min(abs(self.error), 4 * sd) - self.usual_size])
            self.next_charts += [0.05, 0.1] * (news - self.charts)
        self.surprises = np.zeros(3)
        if trusted:
            leeway *= 1 + 10 / self.n
            limits = 5 * leeway * np.maximum(self.deviations, self.FLOORS * sd)
            self.next_charts[0] = np.clip(self.next_charts[0], -2 * limits[0], 2 * limits[0])
            leap = 0.0 if excused else abs(error) / (10 * leeway * sd)
            self.surprises[:] = abs(self.next_charts[0]) / limits[0], self.next_charts[1] / limits[1], leap

    def advance(self, value, channel, grain, learning):
        self.charts, self.loudness = self.next_charts, self.next_loudness
        self.n_jumps, self.n_calm = self.next_jumps, self.next_calm
        value = self.expected if 0 < self.n_jumps <= 4 else value
        if learning:
            self.fit(np.r_[self.lags, value], channel.reach, grain)
            if self.surprises[:2].max() > 1:
                self.squares = 1.1 * np.maximum(self.squares, (self.FLOORS * self.deviation) ** 2)
                self.deviations = np.sqrt(self.squares)
        self.lags = np.r_[value, self.lags[:2]]

    def fit(self, row, reach, grain):
        self.n += 1
        share, gaps = 1 / min(self.n, 2000), (row - self.means).clip(-reach, reach)
        self.means += share * gaps
        self.covariance = (1 - share) * (self.covariance + share * np.outer(gaps, gaps))
        if self.n > 16:
            fading = max(2 / (self.n - 15), 1 / 2000)
            self.size += fading * (
                min(abs(self.error), 4 * self.deviation if self.n > 64 else np.inf) - self.size
            )
            self.square += fading * (self.error**2 - self.square)
        if self.n > 32:
            bounds = np.maximum(self.deviations, self.FLOORS * max(self.deviation, grain)) * (
                3 if self.n > 64 else np.inf
            )
            self.squares += max(2 / (self.n - 31), 1 / 2000) * (
                self.charts.clip(-bounds, bounds) ** 2 - self.squares
            )
        if self.n % 16 == 0:
            ridge = 4 * max(self.covariance[3, 3], grain**2) * share * np.eye(3)
            self.weights = np.linalg.solve(self.covariance[:3, :3] + ridge, self.covariance[:3, 3]).clip(
                -6, 6
            )
            self.intercept = self.means[3] - self.weights @ self.means[:3]
            self.usual_size, self.deviation, self.deviations = (
                self.size,
                np.sqrt(self.square),
                np.sqrt(self.squares),
            )


class TwinDetector:
    def __init__(self, nominal, sensitivity=1.0):
        self.nominal, self.sensitivity = np.array(nominal), sensitivity
        self.channels, self.forecasts = [*map(Channel, nominal)], [Forecast() for _ in nominal]
        self.positions, (self.wins, self.spacing, self.born) = np.empty((0, len(nominal))), np.empty((3, 0))
        self.n_learned = self.n_inserted = self.n_ratios = self.n_ranked = self.n_switches = (
            self.n_returns
        ) = 0
        self.ratio_variance = self.worst_power = 0.0

    def gaps_from(self, x):
        gaps = np.nan_to_num(abs(self.positions - x))
        return np.where(self.nominal, gaps.clip(max=1), gaps)

    def step(self, x, taught):
        """Score the reading, and move on."""
        ready, present = self.n_learned >= 100, ~np.isnan(x)
        taught, leeway = taught or not ready, max(self.worst_power**0.25 / 0.5, 1) / self.sensitivity
        self.units, grains = np.array([(c.unit, c.grain) for c in self.channels]).T
        remoteness, farness, gaps = self.measure(x, grains, leeway)
        live = np.flatnonzero(present & ~self.nominal)
        switch = self.surprise(x, live, gaps, max(remoteness, farness.max()) < 0.7, leeway, taught)
        oddity = np.array([channel.oddity(value) for channel, value in zip(self.channels, x, strict=True)])
        own = np.maximum(farness, self.sensitivity * oddity)
        own[live] = np.maximum(own[live], [self.forecasts[j].surprises.max() for j in live])
        own, remoteness = own.clip(max=1e6), self.sensitivity * remoteness
        normal = present & (taught | ((own <= 1) & (remoteness <= 1)))
        steady = normal.copy()
        steady[live] &= taught | (
            np.array([self.forecasts[j].surprises[0] for j in live]) <= self.sensitivity
        )
        for j in np.flatnonzero(present):
            channel, forecast = self.channels[j], self.forecasts[j]
            if steady[j]:
                channel.learn(x[j], gaps[j], taught)
            forecast.switches += switch == j and not self.returning
            if self.returning:
                forecast.resume(x[j])
            elif switch is not None or (forecast.n < 16 and channel.n_steps < 6 and channel.n_seen <= 16):
                forecast.start(x[j])
            elif j in live:
                forecast.advance(x[j], channel, grains[j], normal[j])
            channel.run, channel.run_value = channel.run * (x[j] == channel.run_value) + 1, x[j]
            channel.in_alarm = not taught and own[j] > 1
        if steady.any():
            self.learn(np.where(steady, x, np.nan), whole := (steady == present).all())
            if whole and self.n_learned > 64:
                worst = (own.clip(max=min(self.sensitivity, 1)) * (oddity < 0.5))[steady].max()
                self.n_ranked += 1
                self.worst_power += ((worst * leeway) ** 4 - self.worst_power) / min(self.n_ranked, 2000)
        return ready * min(max(own.max() if own.max() > 1 else own.max() ** 16, remoteness), 1e6)

    def measure(self, x, grains, leeway):
        all_gaps = self.gaps_from(x)
        distances = (all_gaps * (1 / self.units)).sum(axis=1)
        self.order = distances.argsort(kind="stable")
        self.nearest = distances.min() if len(distances) else 0.0
        votes = np.diff(self.wins[self.order].cumsum().clip(max=10), prepend=0)
        gaps = votes @ all_gaps[self.order] / (votes.sum() or 1)
        seen, usual, held = np.array(
            [(c.n_seen, max(c.gap_square, c.least_gap_square) ** 0.5, c.in_alarm) for c in self.channels]
        ).T
        mature = (seen >= 64) & ~np.isnan(x)
        limits = 8 * np.max([usual, grains, 0.02 * self.units], axis=0) * leeway * (1 + 10 / seen.clip(min=1))
        self.usual = (np.maximum(usual, 0.02 * grains) / self.units)[mature].sum()
        self.usual = 1.0 if self.usual < 0.05 else self.usual
        self.ratio = (gaps / self.units)[mature].sum() / self.usual
        limit = max(2, 1 + 6 * self.ratio_variance**0.5) * (1 + 10 / max(self.n_ratios, 1))
        limits /= 1 + 0.5 * held
        bounded = votes @ all_gaps[self.order].clip(max=2 * limits) / (votes.sum() or 1)
        farness = np.where((gaps > limits) & (bounded <= limits), bounded, gaps) / limits
        return self.ratio / limit, mature * farness, gaps

    def surprise(self, x, live, gaps, familiar, leeway, taught):
        """The channel that shows a change to another normal state, if any."""
        forecasts = [self.forecasts[j] for j in live]
        for j, forecast in zip(live, forecasts, strict=True):
            forecast.judge(x[j], self.channels[j], gaps[j], familiar, leeway)
        steps = [j for j, f in zip(live, forecasts, strict=True) if f.next_jumps > 3 and (f.known or taught)]
        loudest = max(forecasts, key=lambda f: abs(f.next_loudness), default=None)
        recovered = loudest and abs(loudest.next_loudness) > 0.25 and loudest.next_calm >= 3
        for forecast in forecasts if steps or recovered else ():
            forecast.surprises[: 3 if steps else 2] = forecast.next_charts[:] = forecast.next_loudness = 0.0
        self.returning = not taught and any(
            np.sign(self.forecasts[j].error) * self.forecasts[j].loudness < -0.25 for j in steps
        )
        self.n_switches += bool(steps) and not self.returning
        self.n_returns += self.returning
        return steps[-1] if steps else None

    def learn(self, x, whole):
        self.n_learned += 1
        if self.ratio:
            self.n_ratios += 1
            excess = min(self.ratio - 1, max(4 * self.ratio_variance**0.5, 1))
            self.ratio_variance += (excess**2 - self.ratio_variance) / min(self.n_ratios, 2000)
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
