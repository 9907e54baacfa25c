"""The exported model's learning, in plain NumPy and double precision. Its slopes are found numerically."""

import types

import numpy as np

FLOATS = ["low", "high", "mean", "deviation", "last", "before_last", "recent_low", "recent_high", "n_recent"]
RANGE = [(name, "f4") for name in (*FLOATS, "suspicion")]
RANGE += [("far_lead", "i2"), ("far_label", "i2")]
ACTIVATIONS = {
    "identity": lambda mu, beta: mu,
    "sigmoid": lambda mu, beta: sigmoid(beta * mu),
    "soft-plus": lambda mu, beta: np.log(1 + np.exp(beta * mu)),
    "swish": lambda mu, beta: mu * sigmoid(beta * mu),
}


def layout(n_features, budget, n_axes):
    """Of the header's struct."""
    prototype = [
        ("position", "f4", (n_features,)),
        ("wins", "f4"),
        ("idle", "u2"),
        ("age", "u2"),
        ("label", "i4"),
    ]
    fields = [("stamp", "u2"), ("n", "i2"), ("handicap", "f4", (2,)), ("calibration", "f4", (2,))]
    fields += [("relevance", "f4", (n_axes,)), ("ranges", RANGE, (n_features,))]
    return np.dtype([*fields, ("prototypes", prototype, (budget,))])


def unpacked(struct):
    tables = {name: struct[name] for name in ("handicap", "calibration", "relevance")}
    tables |= {name: struct["ranges"][name] for name, _ in RANGE}
    tables |= {name: struct["prototypes"][name][: struct["n"]] for name in struct["prototypes"].dtype.names}
    return types.SimpleNamespace(**{name: table.astype(float) for name, table in tables.items()})


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def mu_of(d_plus, d_minus):
    return (d_plus - d_minus) / (d_plus + d_minus)


def gradient(cost, point):
    """By complex steps."""
    return np.array([cost(point + 1e-40j * unit).imag for unit in np.eye(len(point))]) / 1e-40


class Twin:
    """`source` is the exported classifier, and `unit` the size of its distances beside the header's."""

    def __init__(self, source, budget, categorical, fixed, matrices, unit):
        self.source, self.budget, self.matrices, self.unit = source, budget, matrices, unit
        self.categorical, self.fixed = categorical, fixed
        self.is_glvq = hasattr(source, "activation")

    def track(self, s, j, value, label):
        if s.low[j] > s.high[j]:
            s.low[j] = s.high[j] = s.mean[j] = s.last[j] = s.before_last[j] = s.position[:, j] = value
        if not self.fixed[j]:
            self.track_range(s, j, value, label)
        value = np.clip(value, s.low[j], s.high[j])
        s.mean[j] += (value - s.mean[j]) / 512
        s.deviation[j] += (abs(value - s.mean[j]) - s.deviation[j]) / 512

    def track_range(self, s, j, value, label):
        low, high, width = s.low[j], s.high[j], s.high[j] - s.low[j]
        median = np.median([value, s.last[j], s.before_last[j]])
        suspect, far = (not low - n * width <= value <= high + n * width for n in (1, 5))
        varies = value != s.last[j]
        s.suspicion[j] = 0.98 * s.suspicion[j] + suspect
        if width == 0:
            s.low[j], s.high[j] = min(low, median), max(high, median)
        elif not suspect or (s.suspicion[j] > 5 and varies and not far):
            s.low[j], s.high[j] = np.clip(value, low - width, low), np.clip(value, high, high + width)
        if s.n_recent[j] == 0:
            s.recent_low[j], s.recent_high[j], s.far_lead[j], s.far_label[j] = median, median, 0, -1
        s.recent_low[j], s.recent_high[j] = min(s.recent_low[j], median), max(s.recent_high[j], median)
        s.far_lead[j] += 1 if far and varies else -1
        several = len(self.source.labels)
        if far:
            s.far_label[j] = label if s.far_label[j] in (-1, label) else several
        s.before_last[j], s.last[j], s.n_recent[j] = s.last[j], value, (s.n_recent[j] + 1) % 512
        recent_width = s.recent_high[j] - s.recent_low[j]
        elsewhere = s.far_lead[j] > 0 and s.far_label[j] == several
        if (
            s.n_recent[j] == 0
            and recent_width > 0
            and (elsewhere or 16 * recent_width < s.high[j] - s.low[j])
        ):
            s.low[j], s.high[j] = s.recent_low[j], s.recent_high[j]

    def unusual(self, s, x):
        is_rare = (s.label == s.label[:, None]) @ (s.wins * (s.age < 250)) < 20
        is_there = (abs(x - s.position[is_rare]) < abs(x - s.mean) / 2).any(axis=0)
        return is_there & (abs(x - s.mean) > 5 * s.deviation) & ~self.categorical

    def measure(self, s, x):
        """The squared gaps along each axis, and the part of each distance that no relevance weighs."""
        widths, gaps = s.high - s.low, np.nan_to_num(x - s.position)
        units = np.fmax(widths, abs(x - (s.low + s.high) / 2) / 5.5)
        gaps = np.where(
            widths > 0, (gaps / np.where(widths > 0, units, 1)).clip(-1e6, 1e6), 0.5 * (gaps != 0)
        )
        rest = gaps**2 @ self.unusual(s, x) + 1e-20
        if len(self.matrices):
            gaps = np.einsum("kaj,kj->ka", self.matrices[s.label.astype(int) % len(self.matrices)], gaps)
        return gaps**2, rest

    def handicapped(self, s, x):
        figures = np.c_[s.idle / (s.idle + 20), 4 / (s.wins + 4)] * (not self.unusual(s, x).any())
        squares, rest = self.measure(s, x)
        return (squares @ s.relevance + rest) * np.exp(figures @ s.handicap), figures

    def answer(self, s, x):
        """The label, its confidence and its lead."""
        distances, _ = self.handicapped(s, x)
        label = s.label[distances.argmin()]
        lead = -mu_of(distances.min(), distances[s.label != label].min(initial=1e30))
        return label, sigmoid(s.calibration @ [1, lead]), lead

    def judge(self, s, x, label, is_quiet):
        guess, confidence, lead = self.answer(s, x)
        surprise = (guess == label) - confidence
        s.calibration = (s.calibration + surprise * np.array([0.02, 0.5 * lead])).clip([-4, 0], [4, 30])
        distances, figures = self.handicapped(s, x)
        pair = [np.where((s.label == label) == own, distances, np.inf).argmin() for own in (True, False)]
        if not is_quiet[pair[1]]:

            def cost(change):
                return sigmoid(4 * mu_of(*distances[pair] * np.exp(figures[pair] @ change)))

            s.handicap = (s.handicap - 0.2 * gradient(cost, np.zeros(2))).clip(0, 6)

    def glvq_cost(self, pair):
        if not self.is_glvq:
            return 3.3 * sigmoid(4 * mu_of(*pair))
        pair = np.sqrt(pair) if self.source.distance == "euclidean" else pair
        return ACTIVATIONS[self.source.activation](mu_of(*pair), self.source.beta)

    def shares(self, distances, plus, minus, is_rival, rate):
        """Of the way to the sample, for each prototype."""
        both = distances[plus] + distances[minus]
        if self.is_glvq:
            return rate * both * gradient(lambda d: self.glvq_cost(d[[plus, minus]]), distances)
        unit = both if self.source.relative_margin else 1 / self.unit

        def cost(d):
            hinges = (d[plus] - d + self.source.margin * unit)[is_rival]
            return d[plus] + (hinges[hinges.real > 0] ** 2).sum() / (2 * self.source.C * unit)

        slopes = gradient(cost, distances)
        return slopes / (1 / rate + 4 * slopes**2 @ distances / (2 * cost(distances)))

    def step_relevances(self, s, squares, rest, weight):
        rate = self.source.lr if self.source.relevance_lr is None else self.source.relevance_lr
        if self.source.relevance and rate:
            slopes, n = gradient(lambda r: self.glvq_cost(squares @ r + rest), s.relevance), len(s.relevance)
            change = (7 * rate * weight * (s.relevance + 0.15 / n) * slopes).clip(-0.5, 0.5)
            s.relevance = s.relevance * (1 - change + change**2 / 2) + 1e-5 / n
            s.relevance /= s.relevance.sum()

    def move(self, s, x, shares):
        widths = s.high - s.low
        trusted = (x >= s.low - widths) & (x <= s.high + widths) & ~self.categorical
        moved = s.position + shares[:, None] * np.where(trusted, x - s.position, 0)
        stopped = moved.clip(np.minimum(s.position, s.low), np.maximum(s.position, s.high))
        s.position = np.where(shares[:, None] < 0, stopped, moved)

    def insert(self, s, x, label, neighbour):
        new = {"position": np.where(np.isnan(x), s.position[neighbour], x), "wins": 1, "idle": 0, "age": 0}
        has_kin = (s.label == s.label[:, None]).sum(axis=1) > 1
        place = np.where(has_kin, s.wins / (1 + 0.03 * s.idle) / (1 + 0.001 * s.age), np.inf).argmin()
        for name, value in (new | {"label": label}).items():
            if len(table := getattr(s, name)) < self.budget:
                setattr(s, name, np.concatenate([table, [value]]))
            elif has_kin.any():
                table[place] = value

    def learn(self, s, x, label):
        weight = (self.source.class_weight or {}).get(self.source.labels[label], 1.0)
        for j in np.flatnonzero(~(np.isnan(x) | self.categorical)):
            self.track(s, j, x[j], label)
        (squares, rest), own = self.measure(s, x), s.label == label
        distances = squares @ s.relevance + rest
        plus, minus = (np.where(chosen, distances, np.inf).argmin() for chosen in (own, ~own))
        has_rivals = own.any() and not own.all()
        if has_rivals:
            self.judge(s, x, label, ~np.isin(s.label, s.label[s.age < 250]))
        s.age, s.idle = s.age + 1, s.idle + own
        if not own.any():
            return self.insert(s, x, label, minus)
        is_quiet, shares = ~np.isin(s.label, s.label[s.age < 250]), np.zeros(len(own))
        if has_rivals:
            self.step_relevances(s, squares[[plus, minus]], rest[[plus, minus]], weight)
            shares = self.shares(distances, plus, minus, ~own, self.source.lr * weight).clip(-1, 1)
            shares[~own] *= np.where(is_quiet[~own], 0, 0.5)
        mu = mu_of(distances[plus], distances[minus]) if has_rivals else -1
        if mu < 0:
            averaging = min(weight, 1) * min(100 * self.source.lr, 1) / (s.wins[plus] + 1.5)
            shares[plus], s.wins[plus] = max(shares[plus], averaging), min(s.wins[plus] + 1, 50)
        elif not is_quiet[minus]:
            s.wins[minus] = np.float32(0.9) * np.float32(s.wins[minus])  # rounded alike, since worths can tie
        self.move(s, x, shares)
        s.idle[plus] = s.age[plus] = 0
        threshold = -0.65 if len(own) < self.budget else 0.3
        if distances[plus] > 1e-20 and (mu > threshold if has_rivals else len(own) < self.budget // 8):
            self.insert(s, x, label, plus)
