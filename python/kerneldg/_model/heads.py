"""Classifiers and regressors on features. Classifiers work with class codes."""

import numpy as np

from .._base import Array, native
from .record import Head, record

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
