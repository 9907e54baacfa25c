"""The textbook algorithms in plain NumPy, as a check on the kernels."""

import numpy as np


def sigmoid(z):
    return 0.5 * (1 + np.tanh(z / 2))


ACTIVATIONS = {
    "identity": lambda mu, beta: mu,
    "sigmoid": lambda mu, beta: sigmoid(beta * mu),
    "soft-plus": lambda mu, beta: np.log(1 + np.exp(beta * mu)),
    "swish": lambda mu, beta: mu * sigmoid(beta * mu),
}


def nearest(distances, among):
    return distances[among][distances[among].real.argmin()]


def glvq_loss(activation="sigmoid", beta=1.0, distance="squared-euclidean"):
    def loss(distances, own):
        if own.all():
            return 0.0
        plus, minus = nearest(distances, own), nearest(distances, ~own)
        if distance == "euclidean":
            plus, minus = np.sqrt(plus), np.sqrt(minus)
        return ACTIVATIONS[activation]((plus - minus) / (plus + minus), beta)

    return loss


def lmlvq_loss(margin=0.1, C=1.0):
    def loss(distances, own):
        plus = nearest(distances, own)
        hinges = plus - distances[~own] + margin
        return plus + (hinges[hinges.real > 0] ** 2).sum() / (2 * C)

    return loss


def gradient(function, point):
    """By complex steps, which are exact and share no formula with the kernels."""
    result = np.zeros(point.shape)
    for index in np.ndindex(point.shape):
        nudged = point.astype(complex)
        nudged[index] += 1e-30j
        result[index] = np.imag(function(nudged)) / 1e-30
    return result


class NaiveLVQ:
    YOUNG = 32  # while a feature has this few values, prototypes older than it stand at its mean

    def __init__(self, loss, names, lr, per_class):
        self.loss, self.names, self.lr, self.per_class = loss, names, lr, per_class
        self.seen = [[] for _ in names]
        self.prototypes, self.labels = np.empty((0, len(names))), np.empty(0, object)
        self.older = [0] * len(names)

    def _read(self, x):
        values = np.array([x.get(name) for name in self.names], float)
        widths = np.array([np.ptp(seen) if seen else 0.0 for seen in self.seen])
        usable = np.isfinite(values) & (widths > 0)
        return values, usable, widths

    def distances(self, x):
        values, usable, widths = self._read(x)
        return (((values - self.prototypes)[:, usable] / widths[usable]) ** 2).sum(axis=1)

    def learn_one(self, x, y):
        values = self._read(x)[0]
        present = np.isfinite(values)
        for j in np.flatnonzero(present):
            if not self.seen[j]:
                self.older[j] = len(self.labels)
            self.seen[j].append(values[j])
            if len(self.seen[j]) <= self.YOUNG:
                self.prototypes[: self.older[j], j] = np.mean(self.seen[j])
        own = self.labels == y
        if own.sum() < self.per_class:
            means = [np.mean(seen) if seen else 0.0 for seen in self.seen]
            self.prototypes = np.vstack([self.prototypes, np.where(present, values, means)])
            self.labels = np.append(self.labels, y)
            return
        _, usable, widths = self._read(x)
        sample = values[usable] / widths[usable]
        slope = gradient(
            lambda w: self.loss(((sample - w) ** 2).sum(axis=1), own),
            self.prototypes[:, usable] / widths[usable],
        )
        self.prototypes[:, usable] -= self.lr * slope * widths[usable]


class Sigmoid:
    def value(self, mu):
        return sigmoid(4 * mu)

    def slope(self, mu):
        return 4 * self.value(mu) * (1 - self.value(mu))
