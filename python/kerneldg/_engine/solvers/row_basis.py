"""Spaces whose basis rows are the training rows.

A row of weight w stands for w equal rows. With S the diagonal of the weights' square roots, the
repeated rows' problem is that of the kernel ``S K S``, in which a vector over the repeated rows
becomes S times its values on the distinct ones. Here and in the solvers, K and Y are in that form.
"""

import numpy as np

from ..._base import Array, native
from ..data.cells import Cells, group_sums
from ..data.continuous_target import Response, ResponseMap
from ..data.training import Training
from ..linalg.conjugate_residuals import System
from ..problems.discriminant import Discriminant
from ..problems.space import Space


class RowBasis:
    def __init__(self, training: Training) -> None:
        self._weights = weights = training.weights
        self.cells, self.cell_of_row = Cells.of(training.labels, training.domains, weights)
        self.roots = np.sqrt(training.masses)[:, np.newaxis]  # what a vector of ones becomes
        self.shares = training.masses / self.cells.total_mass
        self.targets, self._mean = None, 0.0
        if training.values is not None:
            targets = ResponseMap.of(training.values)(training.values)
            self.targets = self.roots * (targets - np.average(targets, axis=0, weights=weights))
            self._mean = float(np.average(training.values, weights=weights))

    def center(self, K: Array, threads: int) -> Array:
        """Turn the raw kernel, in place, into the centred and weighted one. Return its means."""
        if self._weights is None:
            return native.center_gram(K, threads)
        means: Array = K @ self.shares
        across = means - means @ self.shares
        for row, mean, root in zip(K, means, self.roots[:, 0], strict=True):
            row -= across + mean
            row *= root * self.roots[:, 0]
        return means

    def centered(self, Y: Array) -> Array:
        """Y less the mean of each column."""
        return np.asarray(
            Y - self.roots * (np.einsum("i,ij->j", self.roots[:, 0], Y) / self.cells.total_mass)
        )

    def cell_sums(self, Y: Array) -> Array:
        roots = self.roots[:, 0].astype(Y.dtype, copy=False)  # or scipy would convert all of Y
        return group_sums(Y, self.cell_of_row, len(self.cells), roots)

    def on_rows(self, of_cells: Array) -> Array:
        """The vectors that have these values on each cell's rows."""
        return np.asarray(self.roots * of_cells[self.cell_of_row])

    def system(self, problem: Discriminant) -> System:
        def weigh(Z: Array) -> Array:
            return np.asarray(Z + self.on_rows(problem.beyond_identity(self.cell_sums(Z))))

        right = self.on_rows(problem.between / np.sqrt(self.cells.mass)[:, np.newaxis])
        return System(weigh, problem.shift, right)

    def space(self, Y: Array, KY: Array, norm: Array, raw_means: Array) -> Space:
        means = self.cell_sums(KY) / self.cells.mass[:, np.newaxis]
        weights, at_basis = (Y, KY) if self._weights is None else (Y * self.roots, KY / self.roots)
        # From residuals: total minus between-cell scatter would cancel when the fit is tight.
        residuals = at_basis - means[self.cell_of_row]
        residuals *= self.roots
        labelled = self.cells.is_labelled[self.cell_of_row]
        known, rest = residuals if labelled.all() else residuals[labelled], residuals[~labelled]
        T = self.targets
        return Space(
            cells=self.cells,
            weights=weights,
            offset=raw_means @ weights,
            at_basis=at_basis,
            means=means,
            spread=known.T @ known,
            unlabelled_spread=rest.T @ rest if len(rest) else 0.0,
            norm=norm,
            loads=self.cell_sums(Y),
            response=None if T is None else Response(T.T @ T, T.T @ KY, T.T @ Y, self._mean),
        )
