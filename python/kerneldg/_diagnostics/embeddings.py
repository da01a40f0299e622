"""Inner products of groups' means in a kernel's feature space, with no kernel matrix stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .._base import Array, Rows, native
from .._base.checks import check_symmetric
from .._base.rows import dense
from .._base.system import require_memory


def kernel_diagonal(kernel: native.Kernel, X: Array, threads: int = 0) -> Array:
    """k(x, x) for each row."""
    if kernel.name == "precomputed":
        return X.diagonal()
    if kernel.name in ("rbf", "laplacian"):
        return np.ones(X.shape[0])
    diagonal, step = np.empty(X.shape[0]), 128
    for start in range(0, X.shape[0], step):
        block = kernel.matrix(X[start : start + step], threads=threads)
        diagonal[start : start + step] = block.diagonal()
    return diagonal


def _runs(group: Array) -> Iterator[slice]:
    ends = [0, *(np.flatnonzero(np.diff(group)) + 1).tolist(), len(group)]
    return (slice(*pair) for pair in pairwise(ends))


@dataclass(frozen=True, eq=False)
class Embedding:
    """Rows in feature space. Its methods take groups whose rows are adjacent."""

    kernel: native.Kernel
    X: Array
    threads: int

    @staticmethod
    def of(kernel: native.Kernel, X: Rows, rows: Array, threads: int) -> "Embedding":
        """Of some rows of X, in that order."""
        if kernel.name != "precomputed":
            return Embedding(kernel, dense(X[rows]), threads)
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"With kernel='precomputed', X must be square; got shape {X.shape}.")
        K = dense(X[np.ix_(rows, rows)])
        check_symmetric(K, "With kernel='precomputed', X")
        return Embedding(kernel, K, threads)

    def _product(self, rows: slice, others: slice, weights: Array) -> Array:
        left = self.X[rows, others] if self.kernel.name == "precomputed" else self.X[rows]
        right = weights[others, np.newaxis]
        return self.kernel.product(left, self.X[others], right, self.threads)[:, 0]

    def squares(self) -> Array:
        """Each row's inner product with itself."""
        return kernel_diagonal(self.kernel, self.X, self.threads)

    def with_own(self, group: Array, weights: Array) -> Array:
        """Each row's inner product with the weighted sum of its own group."""
        return np.concatenate([self._product(own, own, weights) for own in _runs(group)])

    def among(self, group: Array, weights: Array) -> Array:
        """The inner products of the groups' weighted sums. The groups are 0, 1, ... in order."""
        k = int(group[-1]) + 1
        require_memory(48 * k * k, f"Comparing {k:,} groups of rows", "Merge some domains.")
        inner = np.empty((k, k))
        # One group at a time, against itself and the later ones: the work does not grow with k.
        for g, own in enumerate(_runs(group)):
            later = slice(own.start, None)
            values = weights[later] * self._product(later, own, weights)
            inner[g, g:] = inner[g:, g] = np.bincount(group[later] - g, values)
        return inner


def shares_in_group(group: Array) -> Array:
    """Each row's weight in its group's mean."""
    return np.asarray(1 / np.bincount(group)[group])
