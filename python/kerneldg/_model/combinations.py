"""Heads that are made of other heads."""

import numpy as np

from .._base import Array, Rows
from .record import Head, Step, record, softmax, through

# Keeps the logarithm of a probability finite.
LEAST_PROBABILITY = 1e-300


@record
class Temperature(Head):
    """Multiplies a head's scores by a positive factor, which leaves its classes as they are."""

    head: Head
    factor: float

    def scores(self, Z: Rows, threads: int = 0) -> Array:
        return self.factor * self.head.scores(Z, threads)

    def predict(self, Z: Rows, threads: int = 0) -> Array:
        return self.head.predict(Z, threads)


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
