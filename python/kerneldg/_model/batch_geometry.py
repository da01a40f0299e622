"""Which rows of a batch resemble which, as two ways to carry probabilities between them.

Both go through a few reference rows, so that their cost is linear in the batch.
"""

from functools import cached_property

import numpy as np

from .._base import Array, Rows, native
from .._base.rows import row_slices, rows_differ

REFERENCE_ROWS = 1500
_NEIGHBORS = 5
_RIDGE = 0.3


class BatchGeometry:
    def __init__(self, X: Rows, threads: int) -> None:
        self.X, self.threads, self.n_rows = X, threads, X.shape[0]
        self._reference = np.arange(self.n_rows)
        if self.n_rows > REFERENCE_ROWS:
            # Evenly along one direction: a fair sample, whatever the order of the rows.
            along = X @ np.sin(np.arange(1, X.shape[1] + 1))
            places = (2 * np.arange(REFERENCE_ROWS) + 1) * self.n_rows // (2 * REFERENCE_ROWS)
            self._reference = np.argsort(along, kind="stable")[places]
        self._rows = X[self._reference]

    @cached_property
    def _nearest(self) -> Array:
        count = min(_NEIGHBORS, len(self._reference) - 1)
        parts = [
            native.nearest_neighbors(self.X[rows], self._rows, count + 1, self.threads)[0]
            for rows in row_slices(self.X)
        ]
        found = self._reference[np.concatenate(parts)]
        itself = found == np.arange(self.n_rows)[:, np.newaxis]
        itself[:, -1] |= ~itself.any(axis=1)
        return np.asarray(found[~itself].reshape(self.n_rows, count))

    def of_neighbors(self, P: Array) -> Array:
        """For each row, the mean of P over its nearest other rows."""
        return np.asarray(sum(P[column] for column in self._nearest.T) / self._nearest.shape[1])

    @cached_property
    def _regression(self) -> tuple[native.Kernel, Array] | None:
        """A kernel, and the inverse of its matrix with an intercept and a ridge."""
        if not rows_differ(self._rows):
            return None
        kernel = native.Kernel("rbf", native.median_bandwidth(self._rows, "rbf", self.threads))
        K = kernel.matrix(
            self._rows, out=np.empty((len(self._reference),) * 2), threads=self.threads
        )
        return kernel, np.linalg.inv(K + 1 + _RIDGE * np.eye(len(K)))

    def refitted(self, P: Array) -> Array:
        """Kernel ridge regression of P on the rows, with each row's own left out of its answer."""
        if self._regression is None:
            return P
        (kernel, inverse), own = self._regression, P[self._reference]
        coef, fitted = inverse @ own, np.empty(P.shape)
        if len(own) < self.n_rows:
            fitted = kernel.product(self.X, self._rows, coef, self.threads) + coef.sum(axis=0)
        fitted[self._reference] = own - coef / inverse.diagonal()[:, np.newaxis]
        return fitted
