"""Steps: maps from rows to rows, column by column, through a kernel, or for a whole batch."""

import numpy as np

from .._base import Array, Rows, sparse
from .._base.native import Kernel
from .._base.rows import dense, divided, is_sparse, precision, row_slices
from .record import Step, record, through

# Steps that treat each column on its own.


# Each of these values has its own copy of its column's knots.
_LEVELS_AT_ONCE = 2**15


@record
class Impute(Step):
    """Replaces NaN."""

    fill: Array  # (d,)

    def __call__(self, X: Rows, threads: int = 0) -> Array:
        return np.where(np.isnan(X), self.fill, X)


@record
class Scale(Step):
    """``(x - center) / scale``."""

    center: Array  # (d,)
    scale: Array  # (d,)

    def __call__(self, X: Rows, threads: int = 0) -> Rows:
        if is_sparse(X) and not self.center.any():
            return divided(X, self.scale)
        return np.asarray((dense(X) - self.center) / self.scale)


@record
class Arcsinh(Step):
    """``arcsinh(x / cofactor)``. NaN stays NaN."""

    cofactor: Array  # (d,)

    def __call__(self, X: Rows, threads: int = 0) -> Array:
        return np.asarray(np.arcsinh(dense(X) / self.cofactor))


@record
class Damp(Step):
    """A value t beyond plus or minus `limit` keeps only ``log(1 + t)`` of the t."""

    limit: float

    def __call__(self, X: Rows, threads: int = 0) -> Array:
        inner = np.clip(X, -self.limit, self.limit)
        return np.asarray(inner + np.copysign(np.log1p(np.abs(X - inner)), X))


@record
class Quantiles(Step):
    """Each value's level, from 0 to 1, among its column's evenly spaced quantiles.

    Where knots tie it is the middle of their levels, and in a constant column 0.
    """

    knots: Array  # (d, k), ascending
    free_of_rows: bool | None = None  # true if each knot summarises at least 10 rows

    def __call__(self, X: Rows, threads: int = 0) -> Array:
        knots, steps = self.knots, np.linspace(0, 1, self.knots.shape[1])
        levels = np.zeros(X.shape, precision(X))
        for rows in row_slices(X):
            block = dense(X[rows]).T
            for j in np.flatnonzero(knots[:, 0] < knots[:, -1]):
                up = np.interp(block[j], knots[j], steps)
                down = np.interp(-block[j], -knots[j, ::-1], steps[::-1])
                levels[rows, j] = (up + down) / 2
        return levels


def _levels(values: Array, knots: Array) -> Array:
    """As `Quantiles`, for a row of knots for each value."""
    last, every = knots.shape[1] - 1, np.arange(len(values))
    below, reached = ((test(knots.T, values)).sum(axis=0) for test in (np.less, np.less_equal))
    left, right = knots[every, np.maximum(below - 1, 0)], knots[every, np.minimum(below, last)]
    between = below - 1 + (values - left) / np.where(right > left, right - left, np.inf)
    places = np.where(reached > below, (below + reached - 1) / 2, np.maximum(between, 0))
    return np.where(knots[:, 0] < knots[:, -1], places / last, 0)


@record
class SparseQuantiles(Step):
    """The levels of `Quantiles` less each column's level of zero, so that zeros stay zeros."""

    knots: Rows  # (d, k), ascending
    free_of_rows: bool | None = None  # true if each knot summarises at least 10 rows

    def __call__(self, X: Rows, threads: int = 0) -> Rows:
        levels = sparse.canonical(X, precision(X), copy=True)
        for part in sparse.slices(levels.nnz, _LEVELS_AT_ONCE):
            columns, place = np.unique(levels.indices[part], return_inverse=True)
            knots = dense(self.knots[columns])
            of_zero = _levels(np.zeros(len(columns)), knots)
            levels.data[part] = _levels(levels.data[part], knots[place]) - of_zero[place]
        return levels


@record
class Table(Step):
    """Some columns go through `steps`, and others become a 0/1 feature for each category.

    A category comes in as its place among its column's `categories`. Any other number is none.
    """

    numeric: Array  # positions
    steps: tuple[Step, ...]
    categorical: Array  # positions
    categories: tuple[tuple[str, ...], ...]

    @property
    def n_outputs(self) -> int:
        return len(self.numeric) + sum(map(len, self.categories))

    def __call__(self, X: Rows, threads: int = 0) -> Array:
        X = dense(X)
        return self.encode(X[:, self.numeric], X[:, self.categorical])

    def missing(self, numbers: Array, codes: Array) -> Array:
        """Which features `encode` makes up: those of a missing number or an unknown category."""
        sizes = list(map(len, self.categories))
        unknown = ~((codes >= 0) & (codes < sizes) & (codes == np.floor(codes)))
        return np.hstack([np.isnan(numbers), np.repeat(unknown, sizes, axis=1)])

    def encode(self, numbers: Array, codes: Array) -> Array:
        """The same, from the two kinds of column alone."""
        out, start = np.empty((len(numbers), self.n_outputs)), len(self.numeric)
        out[:, :start] = through(self.steps, numbers)
        for column, names in zip(codes.T, self.categories, strict=True):
            out[:, start : start + len(names)] = column[:, np.newaxis] == np.arange(len(names))
            start += len(names)
        return out


@record
class LogNormalize(Step):
    """``log(1 + total * x / sum(x))``, for a cell's counts. NaN stays NaN, and adds nothing."""

    total: float

    def __call__(self, X: Rows, threads: int = 0) -> Array:
        size = np.abs(X := dense(X))
        depth = np.nansum(size, axis=1, keepdims=True)
        return np.asarray(np.copysign(np.log1p(size / (depth + (depth == 0)) * self.total), X))


# Steps that turn rows into learned features.


@record
class Expansion(Step):
    """``k(x, rows) @ weights - offset``. Centring is folded into the last two."""

    kernel: Kernel
    rows: Rows  # (L, d); no columns for a precomputed kernel
    weights: Array  # (L, q)
    offset: Array  # (q,)
    free_of_rows: bool | None = None  # true if no training row is among `rows`

    def __call__(self, X: Rows, threads: int = 0) -> Array:
        features = self.kernel.product(X, self.rows, self.weights, threads)
        features -= self.offset
        return features


@record
class Layer(Step):
    """``max(0, x @ weights + bias)``, a network's hidden layer."""

    weights: Array  # (d, q)
    bias: Array  # (q,)

    def __call__(self, X: Rows, threads: int = 0) -> Array:
        return np.asarray(np.maximum(X @ self.weights + self.bias, 0))


# Steps that take the rows of one call for one domain.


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


# A wild value is also this many times as far out as three quarters of its batch.
_WILD_IN_BATCH = 8


@record
class AlignBatch(Step):
    """Moves the batch to the sources' mean and, with a `variance`, stretches it to that.

    A small batch's own moments are noisy, so it goes only part of the way.
    """

    looks_at_batch = True

    mean: Array  # (d,)
    variance: Array | None  # (d,)
    floor: Array  # (d,), positive; added to both variances
    reach: Array | None = None  # (d,); a value further from the median counts as the median

    def __call__(self, X: Rows, threads: int = 0) -> Array:
        X = dense(X)
        tame = X
        if self.reach is not None:
            apart = np.abs(X - (middle := np.median(X, axis=0)))
            wild = apart > np.maximum(self.reach, _WILD_IN_BATCH * np.quantile(apart, 0.75, axis=0))
            tame = np.where(wild, middle, X)
        n, (mean, variance) = len(X), column_moments(tame)
        centered = X - mean
        if self.variance is not None:
            centered *= ((self.variance + self.floor) / (variance + self.floor)) ** (
                n / (2 * n + 20)
            )
        centered += (mean + n * self.mean) / (n + 1)
        return np.asarray(centered)
