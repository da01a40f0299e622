"""Keeping float32 moments accurate.

Kernel features are so alike that their weak directions lie far below the rounding of a float32
sum. So a few pivot features are summed as they are, and each of the others less what the pivots
predict of it. Those residuals are small, and so is their rounding. The change is undone in float64.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..._base import Array, Rows
from ..._base.native import Kernel
from ..._base.threads import blas_threads

# With 1,000 landmarks, each pivot adds 0.2% to the pass.
_PIVOTS = 32
# Features that the pivots already predict this well, relative to the first, make poor pivots.
_LEAST_VARIANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Deflation:
    """Landmarks in the order that is summed, pivots first, and what to subtract."""

    order: Array  # (L,)
    mix: Array  # (L, P), zero for the pivots themselves

    @staticmethod
    def none(count: int) -> "Deflation":
        return Deflation(np.arange(count), np.empty((count, 0)))

    @staticmethod
    def of(kernel: Kernel, rows: Rows, shift: Array) -> "Deflation":
        """Greedy pivots, with the landmarks themselves as the sample of rows."""
        sample = kernel.matrix(rows, threads=1) - shift
        left = np.einsum("ij,ij->j", sample, sample)  # each feature's unexplained variance
        least, basis = _LEAST_VARIANCE * left.max(), np.empty((0, len(shift)))
        pivots: list[int] = []
        with blas_threads(1):
            while len(pivots) < _PIVOTS and left.max() > least:
                pivots.append(int(left.argmax()))
                direction = sample[:, pivots[-1]] - (basis @ sample[:, pivots[-1]]) @ basis
                basis = np.vstack([basis, direction / np.linalg.norm(direction)])
                left -= (basis[-1] @ sample) ** 2
            order = np.concatenate([pivots, np.setdiff1d(np.arange(len(shift)), pivots)]).astype(
                int
            )
            loadings = (basis @ sample)[:, order]
            mix = np.linalg.solve(loadings[:, : len(pivots)], loadings).T
        mix[: len(pivots)] = 0
        return Deflation(order, mix.astype(np.float32).astype(np.float64))

    def shift(self, shift: Array) -> Array:
        """The shift of the deflated features that matches `shift` of the plain ones."""
        ordered = shift[self.order]
        return np.asarray(ordered - self.mix @ ordered[: self.mix.shape[1]])

    def restore(self, values: Array) -> Array:
        """Turn rows of deflated features, and any extra columns, into the plain ones."""
        count, pivots = self.mix.shape
        plain = values.copy()
        plain[:, self.order] = values[:, :count] + values[:, :pivots] @ self.mix.T
        return plain

    def rounding(self, second: Array, n_rows: int) -> float:
        """The size of float32's rounding in the weak directions of a deflated second moment.

        Each slab of rows errs on its own, and so does each entry.
        """
        count, pivots = self.mix.shape
        residual = float(second.diagonal()[pivots:count].sum())
        slabs = max(1, n_rows / 1024)
        return float(np.finfo(np.float32).eps) * residual / math.sqrt(min(count, 100) * slabs)
