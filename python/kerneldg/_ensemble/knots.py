"""The knots of the quantile scaling."""

import numpy as np

from .._base import Rows, sparse
from .._base.rows import dense, is_sparse, ranked_means
from .._model.seen import GROUP_ROWS
from .._model.steps import Quantiles, SparseQuantiles

_MOST_KNOTS = 33
# With fewer knots, over a quarter of the rows would lie beyond the outer ones, all at one level.
_FEWEST_KNOTS = 4
# The scaling is then linear, to this many deviations from the mean.
_LINEAR_REACH = 2.2


def quantiles_of(X: Rows) -> Quantiles | SparseQuantiles:
    """Evenly spaced quantiles of each column, each the mean of its own `GROUP_ROWS` values."""
    n = X.shape[0]
    if (count := min(_MOST_KNOTS, n // GROUP_ROWS)) >= _FEWEST_KNOTS:
        knots = ranked_means(X, np.arange(count) * (n - GROUP_ROWS) // (count - 1), GROUP_ROWS)
    else:
        ordered = np.sort(dense(X), axis=0)
        above = ordered - ordered[0]  # a constant column is exactly 0
        unit = np.maximum(above[-1], 1e-300)
        reach = np.outer((above / unit).std(axis=0) * unit, [-_LINEAR_REACH, _LINEAR_REACH])
        knots = (ordered[0] + above.mean(axis=0))[:, np.newaxis] + reach
    if is_sparse(X):
        return SparseQuantiles(sparse.canonical(knots), n >= GROUP_ROWS)
    return Quantiles(knots, n >= GROUP_ROWS)
