"""Heads: classifiers and regressors on features, and heads that are made of other heads.

Classifiers work with class codes.
"""

import numpy as np

from .._base import Array, Rows, native
from .record import Head, Step, record, softmax, through

# Classifiers and regressors on features. Classifiers work with class codes.


# Exemplars' outputs are computed this many at a time (8 MB).
_BLOCK_VALUES = 2**20


@record
class LinearHead(Head):
    """Scores ``z @ weights + bias``."""

    weights: Array  # (q, c)
    bias: Array  # (c,)

    def scores(self, Z: Array, threads: int = 0) -> Array:
        return np.asarray(Z @ self.weights + self.bias)


@record
class NearestHead(Head):
    """The label of the nearest training row. It scores 1, and so does its probability."""

    features: Array  # (n, q)
    labels: Array  # (n,), class codes or continuous values
    n_classes: int  # 0 for values

    def predict(self, Z: Array, threads: int = 0) -> Array:
        return np.asarray(self.labels[native.nearest_neighbor(Z, self.features, threads)])

    def scores(self, Z: Array, threads: int = 0) -> Array:
        chosen = self.predict(Z, threads)[:, np.newaxis]
        return np.asarray(chosen == np.arange(self.n_classes), np.float64)

    def normalize(self, scores: Array) -> Array:
        return scores


@record
class LeastSquaresHead(Head):
    """Predicts a continuous target as ``z @ weights + mean``."""

    weights: Array  # (q,)
    mean: float

    def predict(self, Z: Array, threads: int = 0) -> Array:
        return np.asarray(Z @ self.weights + self.mean)


@record
class ExemplarHead(Head):
    """A class scores the mean of its `count` highest logistic outputs, one for each exemplar."""

    weights: Array  # (n, q)
    bias: Array  # (n,)
    labels: Array  # (n,)
    count: int

    def scores(self, Z: Array, threads: int = 0) -> Array:
        from scipy.special import expit

        members = [np.flatnonzero(self.labels == code) for code in range(self.labels.max() + 1)]
        scores = np.empty((len(Z), len(members)))
        step = max(1, _BLOCK_VALUES // max(self.weights.shape))
        for start in range(0, len(Z), step):
            margins = Z[start : start + step] @ self.weights.T + self.bias
            for code, own in enumerate(members):
                count = min(self.count, len(own))
                best = np.partition(margins[:, own], -count, axis=1)[:, -count:]
                scores[start : start + step, code] = expit(best).mean(axis=1)
        return scores


# Heads that are made of other heads.


# Keeps the logarithm of a probability finite.
LEAST_PROBABILITY = 1e-300


@record
class Temperature(Head):
    """Multiplies a head's scores by a positive factor, and adds an offset for each class."""

    head: Head
    factor: float
    offsets: Array | None = None  # (c,)

    def scores(self, Z: Rows, threads: int = 0) -> Array:
        return self.adjusted(self.head.scores(Z, threads))

    def adjusted(self, scores: Array) -> Array:
        return self.factor * scores + (0 if self.offsets is None else self.offsets)

    def predict(self, Z: Rows, threads: int = 0) -> Array:
        if self.offsets is None:
            return self.head.predict(Z, threads)
        return np.asarray(self.scores(Z, threads).argmax(axis=1))


@record
class Chain(Head):
    """A head behind steps of its own."""

    steps: tuple[Step, ...]
    head: Head

    def scores(self, Z: Rows, threads: int = 0) -> Array:
        return self.head.scores(through(self.steps, Z, threads), threads)

    def predict(self, Z: Rows, threads: int = 0) -> Array:
        return self.head.predict(through(self.steps, Z, threads), threads)


def log_mean(scores: Array, weights: Array) -> Array:
    """The logarithm of the weighted mean of probabilities, from members by rows by classes."""
    return np.asarray(np.log(np.einsum("m,mnc->nc", weights, softmax(scores)) + LEAST_PROBABILITY))


@record
class Blend(Head):
    """A weighted mean of its members' probabilities."""

    members: tuple[Chain, ...]
    weights: Array  # (members,)
    leading: int  # the member whose steps give the model's features
    smallest_batch: int = 0  # members that need their batch sit out a smaller one; in old files

    def scores(self, Z: Rows, threads: int = 0) -> Array:
        small = Z.shape[0] < self.smallest_batch
        voters = [i for i, member in enumerate(self.members) if not (small and member.needs_batch)]
        scores = np.array([self.members[i].scores(Z, threads) for i in voters])
        return log_mean(scores, self.weights[voters])


@record
class WeightedSum(Head):
    """``constant`` plus a weighted sum of its members' values."""

    members: tuple[Head, ...]
    weights: Array  # (members,)
    constant: float

    def predict(self, Z: Rows, threads: int = 0) -> Array:
        total = np.full(Z.shape[0], self.constant)
        for member, weight in zip(self.members, self.weights, strict=True):
            total += weight * member.predict(Z, threads)
        return total
