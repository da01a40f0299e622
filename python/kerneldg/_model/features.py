"""Steps that turn rows into learned features."""

import numpy as np

from .._base import Array, Rows
from .._base.native import Kernel
from .record import Step, record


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
