"""The default model in plain NumPy, written from docs/how-it-works.md and slow on purpose.

A `Twin` is made from a model's stored numbers. It works out the answer to one sample and the numbers after
learning it. The tests compare both after every sample, and then start a new twin from the model's numbers, so
that rounding cannot build up.
"""

from types import SimpleNamespace

import numpy as np

UNRANKED, TINY, GAP = 1e300, 1e-100, np.float32(3e38)
OFF = 1.0001
FENCED, FAR = 1.5 * OFF, 5.5 * OFF
BY_PROTOTYPE = ("positions", "labels", "histories", "worth", "isolation")


def sigmoid_slope(mu, beta=4.0):
    s = 1 / (1 + np.exp(-beta * mu))
    return beta * s * (1 - s)


def glvq_slopes(d_plus, d_minus):
    both = d_plus + d_minus
    if both < TINY:
        return np.zeros(2)
    return sigmoid_slope((d_plus - d_minus) / both) * np.array([2 * d_minus, -2 * d_plus]) / both**2


class Twin(SimpleNamespace):
    """Its attributes are the model's tables, cut to size, and its learned numbers."""

    # Answering.

    def widths_out(self, x):
        """From the middle of each range, or 0 if that is too young to say."""
        judged = (self.ranges["count"] > 32) & (self.width > 0) & ~np.isnan(x)
        return np.divide(abs(x - self.anchor), self.width, where=judged, out=np.zeros(len(x)))

    def far(self, x):
        return self.widths_out(x) > np.where(x == self.last_sample, FENCED, FAR)

    def near(self, x):
        return ~np.isnan(x) & ~self.far(x)

    def squares(self, x, damped=True, positions=None):
        positions = self.positions if positions is None else positions
        gaps = np.where(self.nominal, x != positions, x - positions) * self.scale
        damping = FAR / self.widths_out(x).clip(min=FAR) if damped else 1
        return np.where(np.isnan(x), 0, (gaps * damping) ** 2)

    def distances(self, x):
        return self.squares(x) @ self.relevance

    def ranked(self, d, hidden):
        order = d.argsort(kind="stable")
        return order[1:] if len(order) > 1 and self.histories["created"][order[0]] == hidden else order

    def neighbour_figures(self, x, hidden):
        d, h = self.distances(x) + TINY, self.histories
        order = self.ranked(d, hidden)
        figures, nearest, spread = np.zeros((4, len(self.classes))), d[order[0]], 0.0
        for k in order[:12]:
            spread = d[k] - nearest
            if self.clock - self.born > 100 and d[k] > 2 * nearest + 3 * self.typical[1]:
                break
            q, trust, c = nearest / d[k], 1.02 - h["error"][k], self.labels[k]
            figures[0, c] = max(figures[0, c], 2 * q / (1 + q))
            figures[1, c] += trust * h["wins"][k] * q**4
            figures[2, c] += trust * q * 20 / (20 + self.clock - h["last_used"][k])
            figures[3, c] += trust**2 * min(h["wins"][k] / 20, 1)
        figures[1:] = 0.3 * np.log1p(200 * figures[1:])
        return figures, np.array([nearest, spread])

    def standardised(self, x):
        return np.nan_to_num((x - self.frame_origin) * self.frame_scale).clip(-12, 12) * self.near(x)

    def codes(self, x):
        return x[self.nominal & ~np.isnan(x)].astype(int)

    def centre_scores(self, x):
        numeric = self.standardised(x) @ self.centre_slopes + self.near(x) @ self.centre_offsets
        numeric += np.log(self.strays / self.classes["samples"].clip(min=1)[:, None] + 1e-6) @ self.far(x)
        return self.centre_priors + numeric + self.category_terms[self.codes(x)].sum(axis=0)

    def bins(self, x):
        z = self.standardised(x).clip(-6, 6).astype(np.float32)  # which decides at the edge of a bin
        return z, (z / (1.5 + abs(z)) * 1.25 * 8 + 8 + 0.5).astype(int)

    def additive_scores(self, x):
        (z, bins), scores = self.bins(x), self.category_scores[self.codes(x)].sum(axis=0).astype(float)
        for j in np.flatnonzero(self.near(x) & ~self.nominal):
            scores += self.bin_scores[j, bins[j]] + z[j] * self.bin_scores[j, -1]
        return scores

    def tally(self, x, hidden=None):
        taught = self.classes["prototypes"] > 0
        figures, yardsticks = self.neighbour_figures(x, hidden)
        for scores, floor in ((self.centre_scores(x), -4), (self.additive_scores(x), -6)):
            figures = np.vstack([figures, 0.25 * (scores - scores[taught].max()).clip(floor, 0)])
        moves = np.where(self.nominal, x != self.last_sample, x - self.last_sample) * self.scale
        stride = np.sqrt(np.nansum((moves**2).clip(max=1) * np.where(np.isnan(x), np.nan, 1))) + TINY
        pairs = ((yardsticks[0], self.typical[0]), (stride, self.typical_stride))
        gates = np.array([1, *((now - usual) / (now + usual) for now, usual in pairs)])
        odds = np.exp(gates @ self.vote_weights @ figures) * taught
        return SimpleNamespace(
            figures=figures, gates=gates, chances=odds / odds.sum(), yardsticks=yardsticks, stride=stride
        )

    def probabilities(self, x):
        ballot = self.tally(x)
        weighted = ballot.chances / (1 + self.inflation) * self.classes["mean_weight"]
        if self.balanced:
            weighted /= self.classes["samples"] / self.classes["samples"].sum() + 0.02
        samples, last = self.classes["samples"], self.last_label
        rivals = (samples >= 0.1 * samples[last]) & (np.arange(len(samples)) != last)
        own, against = weighted[last], weighted[rivals].sum()
        if 0 < own < 3 * against:
            odds = min(own / against * np.exp(self.head_start(x, ballot)), 3)
            weighted[last] = (own + against) * odds / (1 + odds)
            weighted[rivals] *= (own + against) / (1 + odds) / against
        return weighted / weighted.sum()

    def head_start(self, x, ballot):
        run = 1 / max(1 - self.repeats, 1 / (self.n_watched + 1))
        to_last = self.squares(x, positions=self.last_sample) @ self.relevance
        away = to_last / (25 * min(ballot.yardsticks[0], self.typical[0]) + TINY)
        spread = np.sqrt(2) * np.linalg.norm(self.deviation * self.scale)
        wandering = np.interp(spread / (self.typical_stride + TINY), [2, 4], [0, 1])
        return 8 * (run >= 25) * np.exp(-200 / run) * wandering / (1 + min(away, 1e100) ** 2)

    # Learning.

    def learn(self, x, y):
        trusted, shunned = self.track_ranges(x, y)
        mistaken = self.study(x, y, trusted)
        self.classes["samples"][y] += 1
        self.classes["mean_weight"][y] = 1.0
        self.strays[y] += self.far(x)
        self.last_sample = np.where(np.isnan(x), self.last_sample, x)
        if not shunned:
            self.watch(y, mistaken)
        self.last_label = y
        self.offer(x, y)
        self.rehearse()
        self.shrink()
        self.clock += 1

    def study(self, x, y, trusted, taken_at=None):
        fresh, taught = taken_at is None, self.classes["prototypes"][y] > 0
        informative = (~np.isnan(x) & (self.scale > 0)).any()
        ballot = self.tally(x, taken_at) if informative and taught else None
        if ballot:
            self.fit_vote(ballot, y, 1.0 if fresh else 3.0)
            self.own_chance = ballot.chances[y]
            if fresh:
                self.fit_inflation(ballot.chances, y)
        if fresh and informative and len(self.labels):
            self.remember_strangeness(x)
        d = self.distances(x)
        if self.ceiling and informative and len(self.labels):
            self.measure_payoff(d, y, taken_at)
        own, other = (np.flatnonzero(among) for among in (self.labels == y, self.labels != y))
        plus, minus = (among[d[among].argmin()] if len(among) else None for among in (own, other))
        right = taught and (minus is None or (d[plus], plus) < (d[minus], minus))
        duplicate = taught and (
            ((x == self.positions[plus]) | np.isnan(x)).all() if fresh else d[plus] < 1e-12
        )
        needed, replaced = not taught, None
        if informative and taught:
            self.step(x, d, plus, minus, right, trusted, fresh)
            needed, replaced = self.review(d, plus, minus, right, fresh)
        if needed and not duplicate:
            self.insert(x, y, replaced, taken_at)
        self.teach_experts(x, y, ballot, trusted, fresh)
        return ballot.chances[y] < ballot.chances.max() if ballot else not right

    def fit_vote(self, ballot, y, emphasis):
        gradient = emphasis * np.outer(ballot.gates, ballot.figures[:, y] - ballot.figures @ ballot.chances)
        self.vote_squares = (self.vote_squares + gradient**2).clip(max=400)
        self.vote_weights += 0.4 * gradient / np.sqrt(self.vote_squares + 1)

    def remember_strangeness(self, x):
        if self.clock % min(1 + self.clock // 250, 13) == 0:
            usable = ~np.isnan(x) & (self.scale > 0)
            self.remembered[self.n_remembered % 500] = (self.squares(x, False) @ usable).min() / usable.sum()
            self.n_remembered += 1
            if (n := self.n_remembered) in (16, 32, 64, 128, 256):
                self.remembered[: n // 2] = self.remembered[n // 2 : n]

    def slopes(self, d, plus, minus):
        """Who moves, the loss's slope by each one's distance, and the bounded rate."""
        if self.glvq:
            if minus is None:
                return [], [], 0.0
            return [plus, minus], glvq_slopes(d[plus], d[minus]), self.lr * (d[plus] + d[minus])
        movers, slopes, loss = [plus], [1.0], d[plus]
        for k in np.flatnonzero(self.labels != self.labels[plus]):
            unit = max(d[plus] + d[minus], TINY)
            if (hinge := d[plus] + 0.2 * unit - d[k]) > 0:
                push = hinge / (0.3 * unit)
                movers, slopes, loss = (
                    [*movers, k],
                    [slopes[0] + push, *slopes[1:], -push],
                    loss + hinge * push / 2,
                )
        squared_gradient = 4 * np.square(slopes) @ d[movers]
        return movers, slopes, 1 / (1 / self.lr + squared_gradient / (2 * loss)) if loss > TINY else 0.0

    def step(self, x, d, plus, minus, right, trusted, fresh):
        movers, slopes, rate = self.slopes(d, plus, minus)
        if not movers:
            return
        squares = self.squares(x)
        gradient = 0.0 if minus is None else glvq_slopes(d[plus], d[minus]) @ squares[[plus, minus]]
        for k, slope in zip(movers, slopes, strict=True):
            wins, old = self.histories["wins"][k], self.positions[k]
            share = np.clip(2 * rate * slope, -1, 1) * 10 / (10 + wins) * (1 if k == plus else 0.5)
            if k == plus and right:
                share = max(share, 1 / (wins + 1.5))
            new = np.where(trusted, old + share * (x - old), old)
            if share < 0:
                reach = 0.499 * self.width
                new = new.clip(np.minimum(old, self.anchor - reach), np.maximum(old, self.anchor + reach))
            self.positions[k] = new
        self.step_relevances(gradient * (1 if self.glvq else 3.3), right, fresh)

    def step_relevances(self, gradient, right, fresh):
        age, n = self.clock - self.born, self.features["awake"].sum()
        rate = self.lr * (1 + 2 * 500 / (500 + age))
        if fresh:
            self.error_rates += ((not right) - self.error_rates) / np.minimum(age + 1, [100, 2000])
        surge = max(self.error_rates[0] - self.error_rates[1] - 0.2, 0)
        change = (4.5 * rate * (self.relevance + 0.15 / n) * gradient).clip(-0.5, 0.5)
        may_lag = self.watching and self.n_watched and age < 300
        lag = max(self.error_rates[0] - self.usual_errors - 0.15, 0) if may_lag else 0
        shared = 1e-5 + 0.2 * min(rate, 1) * surge + 0.1 * lag
        grown = self.relevance * (1 - change + change**2 / 2) + shared / n
        grown[self.relevance == 0] = 0
        self.relevance = grown / grown.sum()

    # The budget.

    def appraise(self, k):
        h = self.histories[k]
        merit = np.log(h["wins"] * (1.01 - h["error"]))
        merit *= max(len(self.labels) / self.budget, 1) if self.ceiling and merit > 0 else 1
        self.worth[k] = merit + 7e-4 * max(h["last_used"], h["last_rehearsed"])
        self.isolation[k] = UNRANKED

    def review(self, d, plus, minus, right, fresh):
        winner = plus if right else minus
        h = self.histories[winner]
        h["error"] += 0.25 * ((not right) - h["error"])
        h["wins"] = min(h["wins"] + right, 100)
        self.histories[plus]["last_used" if fresh else "last_rehearsed"] = self.clock + 1
        self.appraise(winner)
        if not right:
            spare = self.classes["prototypes"][self.labels[winner]] > 1
            return True, winner if spare and h["error"] > 0.7 else None
        if minus is None and fresh:
            usual = self.lone_distance
            self.lone_distance += (min(d[plus], 1) - usual) / min(self.clock + 1, 100)
            return d[plus] > usual * (1 if len(d) < self.budget / 8 else 16), None
        roomy = fresh and len(d) < self.budget
        return roomy and (d[plus] - d[minus]) / max(d[plus] + d[minus], TINY) > -0.65, None

    def measure_payoff(self, d, y, taken_at):
        order = self.ranked(d, taken_at)[:4]
        h, (own, *others) = self.histories[order[0]], self.labels[order].tolist()
        idle = len(order) == 4 and self.clock - h["last_used"] > len(d) / 4
        gain = int(own == y) - int(max(others, key=others.count) == y) if idle else 0
        new = h["wins"] < 10 and taken_at is None
        self.payoffs += ([gain, gain * new] - self.payoffs) / min(self.clock - self.born + 400, 1600)

    def shrink(self):
        if not (self.ceiling and len(self.labels) > self.budget and self.clock % 4 == 0):
            return
        k = self.worth.argmin()
        forsaken = self.histories["wins"][k] < 10 and self.clock - self.histories["last_used"][k] > len(
            self.labels
        )
        if self.payoffs[1] < 0.005 and (forsaken or self.payoffs[0] < 0.005):
            for name in BY_PROTOTYPE:
                table = getattr(self, name)
                table[k] = table[-1]
                setattr(self, name, table[:-1])
            self.classes["prototypes"] = np.bincount(self.labels, minlength=len(self.classes))

    def evict(self, y):
        spare = np.flatnonzero(self.classes["prototypes"][self.labels] + (self.labels == y) > 1)
        while len(spare):
            k = spare[self.worth[spare].argmin()]
            if (
                self.worth[k] == UNRANKED
                or self.histories["wins"][k] * (1.01 - self.histories["error"][k]) < 5
            ):
                return k
            own = np.where(self.nominal & (self.positions[k] == 0), 0.0, self.positions[k])
            isolation, rival = np.delete(self.distances(own), k).min(), spare[self.isolation[spare].argmin()]
            full = (self.isolation < UNRANKED).sum() + 1 > self.budget / 8
            if full and self.isolation[rival] >= isolation:
                return k
            self.worth[k], self.isolation[k] = UNRANKED, isolation
            if full:
                return rival
        return None

    def insert(self, x, y, k, taken_at):
        growing = len(self.labels) < self.ceiling and self.payoffs[1] > 0.02
        if k is None and len(self.labels) >= self.budget and not growing:
            k = self.evict(y)
        if k is None:
            k = len(self.labels)
            for name in BY_PROTOTYPE:
                table = getattr(self, name)
                setattr(self, name, np.concatenate([table, np.zeros((1, *table.shape[1:]), table.dtype)]))
        self.positions[k], self.labels[k] = np.where(np.isnan(x), self.features["mean"], x), y
        now = self.clock + 1
        self.histories[k] = (now, now, 0, 1, 0) if taken_at is None else (taken_at, 0, now, 1, 0)
        self.classes["prototypes"] = np.bincount(self.labels, minlength=len(self.classes))
        self.appraise(k)
