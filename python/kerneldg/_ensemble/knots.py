"""The knots of the quantile scaling."""

import numpy as np

from .. import _sparse
from .._model.columns import Quantiles, SparseQuantiles
from .._rows import dense, is_sparse
from .._typing import Rows

_KNOTS = np.linspace(0, 1, 33)


def quantiles_of(X: Rows) -> Quantiles | SparseQuantiles:
    """Evenly spaced quantiles of each column. They are values that occur in it."""
    ranks = np.round(_KNOTS * (X.shape[0] - 1)).astype(np.intp)
    if is_sparse(X):
        return SparseQuantiles(_sparse.order_statistics(X, ranks))
    return Quantiles(dense(np.sort(X.T, axis=1)[:, ranks]))
