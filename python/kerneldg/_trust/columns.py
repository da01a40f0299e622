"""Whole columns of some rows, dense or sparse, under one kind of arithmetic."""

from collections.abc import Iterator

import numpy as np

from .._base import Array, Rows
from .._base.rows import column_blocks, in_memory, is_sparse
from .._engine.training import group_means

# A sparse block has about this many means of groups (4 MB).
_MEANS_AT_ONCE = 2**19


class DenseColumns:
    """`values` holds every value, and the methods take arrays like it."""

    def __init__(self, block: Array) -> None:
        self.values, self.lowest, self.highest = block, block.min(axis=0), block.max(axis=0)

    def spread(self, by_column: Array) -> Array:
        """For each of `values`, its column's number."""
        return by_column

    def mean(self, values: Array, shares: Array) -> Array:
        return np.asarray(shares @ values)

    def means(self, values: Array, group: Array, weights: Array) -> Array:
        """A row for each group."""
        return group_means(values, group, group.max() + 1, weights)


class SparseColumns:
    """`values` holds the stored values, and then one for each column that stands for its zeros."""

    def __init__(self, block: Rows) -> None:
        self._block = block = in_memory(block)
        self.lowest, self.highest = (f(axis=0).toarray().ravel() for f in (block.min, block.max))
        # A column without zeros may lie far from 0, and any value of its own will do there.
        self.values = np.append(block.data, np.clip(0, self.lowest, self.highest))
        self._column = np.append(block.indices, np.arange(block.shape[1]))

    def spread(self, by_column: Array) -> Array:
        return np.asarray(by_column[self._column])

    def mean(self, values: Array, shares: Array) -> Array:
        return np.asarray(self.means(values, np.zeros(len(shares), np.intp), shares)[0])

    def means(self, values: Array, group: Array, weights: Array) -> Array:
        block, size = self._block, group.max() + 1
        stored, zeros = np.split(values, [block.nnz])
        row, d = np.repeat(np.arange(len(group)), np.diff(block.indptr)), len(zeros)
        shares = weights / np.bincount(group, weights)[group]
        excess = (stored - zeros[block.indices]) * shares[row]
        sums = np.bincount(group[row] * d + block.indices, excess, size * d)
        return np.asarray(zeros + sums.reshape(size, d))


Columns = DenseColumns | SparseColumns


def columns_of(X: Rows, n_groups: int) -> Iterator[Columns]:
    """Blocks of columns, from left to right."""
    if not is_sparse(X):
        return map(DenseColumns, column_blocks(X))
    X, step = X.tocsc(), max(1, _MEANS_AT_ONCE // max(n_groups, X.nnz // X.shape[1]))
    return (SparseColumns(X[:, start : start + step]) for start in range(0, X.shape[1], step))
