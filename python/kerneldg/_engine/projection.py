"""The fitted map from rows to features."""

from dataclasses import dataclass

from .._native import Kernel
from .._typing import Array, Rows


@dataclass(frozen=True, eq=False)
class Projection:
    """``x -> k(x, rows) @ weights - offset``. Centring is folded into the last two."""

    kernel: Kernel
    rows: Array  # (L, d); no columns for a precomputed kernel
    weights: Array  # (L, q)
    offset: Array  # (q,)

    def __call__(self, X: Rows, threads: int = 0) -> Array:
        features = self.kernel.product(X, self.rows, self.weights, threads)
        features -= self.offset
        return features
