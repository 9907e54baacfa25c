"""The rest of the twin: class centres, additive tables, the reservoir and the watch for drift."""

import numpy as np
from helpers import state_of
from twin import FENCED, GAP
from twin_ranges import RangedTwin


class WholeTwin(RangedTwin):
    def teach_experts(self, x, y, ballot, trusted, fresh):
        if ballot:
            self.learn_additive(x, y)
        if not fresh:
            return
        if ballot:
            capped = np.where(
                self.typical > 2e-100, np.minimum(ballot.yardsticks, 100 * self.typical), ballot.yardsticks
            )
            self.typical += (capped - self.typical) / min(self.clock - self.born + 1, 100)
            self.typical_stride += (ballot.stride - self.typical_stride) / min(self.n_measured + 1, 100)
        self.learn_centres(x, y)
        self.n_measured += 1
        old, new = (
            np.minimum([self.deviation, np.nan_to_num(abs(x - self.features["mean"]))], self.width) ** 2
        )
        self.deviation = np.sqrt(old + trusted * (new - old) / min(self.n_measured, 2000))
        if self.n_measured >= self.next_refresh or self.classes["samples"][y] + 1 in (1, 2, 4, 8, 16):
            self.refresh()

    def learn_additive(self, x, y):
        scores, (z, bins) = self.additive_scores(x), self.bins(x)
        odds = np.exp(scores - scores.max()) * (self.classes["prototypes"] > 0)
        errors = np.eye(len(odds))[y] - odds / odds.sum()
        if errors[y] < 0.05:
            return
        pace = max(self.features["awake"].sum() / 8, 1) ** -0.5
        steps = [
            (self.category_scores, self.category_squares, code, 0.25, 1) for code in self.codes(x) if code > 1
        ]
        for j in np.flatnonzero(self.near(x) & (self.frame_scale > 0)):
            steps += [
                (self.bin_scores[j], self.bin_squares[j], *rest)
                for rest in [(bins[j], 0.5, 1), (-1, 0.15, z[j])]
            ]
        for table, squares, row, rate, value in steps:
            squares[row] = min(squares[row] + (errors[y] * value) ** 2, 100)
            table[row] += pace * rate * errors * value / np.sqrt(squares[row] + 1)

    def learn_centres(self, x, y):
        near, limits = self.near(x), (self.anchor - 1.5 * self.width, self.anchor + 1.5 * self.width)
        most = 2000 / np.count_nonzero(self.classes["prototypes"])
        counts = self.centre_counts[y] = (self.centre_counts[y] + near).clip(max=most)
        old, value = self.centres[y].clip(*limits), x.clip(*limits)
        self.centres[y] = np.where(near, old + (value - old) / counts.clip(min=1), old)
        residual = np.where(near, (value - self.centres[y]) * self.frame_scale, 0).clip(-12, 12)
        self.scatter += np.outer(residual, residual)
        self.scatter_diagonal += residual**2 + ~near
        self.category_counts[[code for code in self.codes(x) if code > 1], y] += 1
        self.class_counts[y] += 1
        self.scatter_count += 1
        self.scatter_unfaded += 1

    def refresh(self):
        fade, old_scale = np.exp(-self.scatter_unfaded / 2000), self.frame_scale
        self.frame_origin = self.features["mean"].copy()
        self.frame_scale = np.divide(
            1, self.deviation, where=self.deviation > 0, out=np.zeros(len(old_scale))
        )
        change = np.divide(self.frame_scale, old_scale, where=old_scale > 0, out=np.zeros(len(old_scale)))
        change[(change <= 0.1) | (change >= 10)] = 0
        n = self.scatter_count = self.scatter_count * fade
        self.scatter_unfaded, self.class_counts, self.category_counts = (
            0,
            self.class_counts * fade,
            self.category_counts * fade,
        )
        self.scatter = self.scatter * np.outer(change, change) * fade
        self.scatter_diagonal = np.where(change > 0, self.scatter_diagonal * change**2 * fade, n)
        links = np.triu(self.scatter, 1) + np.triu(self.scatter, 1).T
        covariance = (links * (1 - self.shrinkage(links)) + np.diag(self.scatter_diagonal)) / max(n, 1)
        covariance += np.eye(len(change)) * 0.003
        centres = ((self.centres - self.frame_origin) * self.frame_scale).clip(-12, 12)
        centres = np.where(self.centre_counts > 0, centres, 12 * (self.strays > 0)).T
        self.centre_slopes = np.linalg.solve(covariance, centres)
        self.centre_offsets = -self.centre_slopes * centres / 2
        self.centre_priors = np.log(
            self.class_counts / max(n, 1) + 0.1 / np.count_nonzero(self.classes["prototypes"])
        )
        expected = np.outer(self.category_counts.sum(axis=1) / max(n, 1), self.class_counts)
        self.category_terms = np.log((self.category_counts + 2) / (expected + 2))
        self.next_refresh = self.n_measured + min(
            1 + self.n_measured // 8, max(32, 8 * self.features["awake"].sum())
        )

    def shrinkage(self, links):
        """Half of OAS, on the correlations."""
        varies = (self.frame_scale > 0) & (self.scatter_diagonal > 1e-9)
        sizes, p = np.sqrt(self.scatter_diagonal[varies]), varies.sum()
        r = links[np.ix_(varies, varies)] / np.outer(sizes, sizes) + np.eye(p)
        square = np.trace(r @ r)
        return min((square + p**2) / ((self.scatter_count + 1) * (square - p)) / 2, 1) if square > p else 1

    def quiet(self):
        return self.shares["last_seen"] < self.clock - 8 * np.count_nonzero(self.classes["prototypes"])

    def fit_inflation(self, chances, y):
        p, samples = chances / (1 + self.inflation), self.classes["samples"]
        due = np.where(self.quiet(), samples / samples.sum(), np.eye(len(p))[y])
        fitted = ((1 + self.inflation) * (1 + 0.3 * (p / p.sum() - due - 0.005)) - 1).clip(min=0)
        self.inflation = np.where(self.quiet() | (self.inflation > 0), fitted, 0)

    def draw(self, n):
        self.n_draws += 1
        bits = self.n_draws * 0x9E3779B97F4A7C15 % 2**64
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits = (bits ^ bits >> shift) * factor % 2**64
        return (bits >> 32) * int(n) >> 32

    def draw_place(self, label):
        while self.kept_labels[place := self.draw(len(self.kept))] != label:
            pass
        return place

    def offer(self, x, y):
        """`kept` is in the user's units here, with NaN for a gap."""
        shares, place = self.shares, len(self.kept)
        shares["offered"][y] += 1
        shares["last_seen"][y] = self.clock
        if place >= self.reservoir:
            donor, own = shares["kept"].argmax(), shares["kept"][y]
            if own + 1 >= shares["kept"][donor]:
                donor = y
                if self.draw(min(shares["offered"][y], 50 * own)) >= own:
                    return
            place = self.draw_place(donor)
        for name, value in {"kept": x, "kept_labels": y, "kept_times": self.clock + 1}.items():
            table = getattr(self, name)
            setattr(self, name, np.concatenate([table[:place], [value], table[place + 1 :]]))
        shares["kept"] = np.bincount(self.kept_labels, minlength=len(shares))

    def rehearse(self):
        self.replay_credit += min(self.shares["kept"][self.quiet()].sum() / len(self.kept), 0.5)
        if self.replay_credit >= 2:
            classes = np.flatnonzero(self.shares["kept"])
            place = self.draw_place(y := classes[self.draw(len(classes))])
            x, self.own_chance = self.kept[place], 0.0
            self.study(x, y, abs(x - self.anchor) < FENCED * self.width, self.kept_times[place])
            self.replay_credit -= 2 if self.own_chance > 0.995 else 1

    def watch(self, y, mistaken):
        self.n_watched += 1
        self.recent_errors += (mistaken - self.recent_errors) / min(self.n_watched, 30)
        self.usual_errors += (mistaken - self.usual_errors) / min(self.n_watched, 1000)
        self.repeats += ((y == self.last_label) - self.repeats) / min(self.n_watched, 1000)
        shares = self.classes["samples"] / self.classes["samples"].sum()
        deviation = np.sqrt((self.usual_errors * (1 - self.usual_errors) + 0.02) / 60)
        surging = (
            self.watching and self.n_watched > 200 and self.recent_errors > self.usual_errors + 3 * deviation
        )
        if not self.review_at and surging and self.repeats - shares @ shares <= 0.2:
            self.review_at = 40


def twin_of(model):
    state = state_of(model)
    lengths = {"feature": state.n_features, "linked": state.n_features, "class": state.n_classes}
    lengths |= {"prototype": state.n_prototypes, "kept": state.n_kept, "category": len(state.categories) + 2}
    fields = {name: getattr(state, name) for name, number in state.numbers.items() if number.role.is_stored}
    for name, table in state.tables.items():
        if table.role.is_stored:
            fields[name] = getattr(state, name)[tuple(slice(lengths.get(axis)) for axis in table.axes)].copy()
    kept, unit = fields["kept"], fields["kept_unit"]
    fields["kept"] = np.where((kept == GAP) | (unit == 0), np.nan, fields["kept_origin"] + kept * unit)
    pending = fields.pop("pending")[: fields.pop("n_pending")]
    fields["scatter"] = np.triu(fields["scatter"] + pending.T @ pending)
    settings = {"glvq": hasattr(model, "beta"), "reservoir": model.rehearsal}
    settings |= {name: getattr(state, name) for name in ("budget", "ceiling", "balanced", "watching")}
    return WholeTwin(**fields, **settings, lr=model.lr, nominal=state.nominal[: state.n_features])
