"""Steps that take the rows of one call for one domain."""

import numpy as np

from .._base import Array, Rows
from .._base.rows import dense
from .record import Step, record


def column_moments(block: Array) -> tuple[Array, Array]:
    """Mean and variance, exact for a constant column and unharmed by a large offset."""
    shifted = block - block[0]
    return block[0] + shifted.mean(axis=0), shifted.var(axis=0)


@record
class CenterBatch(Step):
    """Subtracts the batch's mean."""

    looks_at_batch = True

    def __call__(self, X: Rows, threads: int = 0) -> Array:
        X = dense(X)
        return np.asarray(X - X.mean(axis=0))


@record
class ScaleBatch(Step):
    """Subtracts the batch's mean and divides by its deviation, or by `typical_scale` for none."""

    looks_at_batch = True

    with_scale: bool
    typical_scale: Array  # (d,)

    def divisor(self, variances: Array) -> Array:
        return np.where((variances > 0) & self.with_scale, np.sqrt(variances), self.typical_scale)

    def __call__(self, X: Rows, threads: int = 0) -> Array:
        X = dense(X)
        mean, variance = column_moments(X)
        return np.asarray((X - mean) / self.divisor(variance))


@record
class AlignBatch(Step):
    """Moves the batch to the sources' mean and, with a `variance`, stretches it to that.

    A small batch's own moments are noisy, so it goes only part of the way.
    """

    looks_at_batch = True

    mean: Array  # (d,)
    variance: Array | None  # (d,)
    floor: Array  # (d,), positive; added to both variances

    def __call__(self, X: Rows, threads: int = 0) -> Array:
        X = dense(X)
        n, (mean, variance) = len(X), column_moments(X)
        centered = X - mean
        if self.variance is not None:
            centered *= ((self.variance + self.floor) / (variance + self.floor)) ** (
                n / (2 * n + 20)
            )
        centered += (mean + n * self.mean) / (n + 1)
        return np.asarray(centered)
