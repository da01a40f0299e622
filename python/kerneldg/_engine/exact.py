"""The exact solver: every training row is a basis row."""

import math
from functools import cached_property

import numpy as np
import scipy.linalg

from .. import _native
from .._typing import Array
from . import lapack, shifted
from .cells import Cells
from .problem import Problem, Solution, solve_in
from .space import Space, space_of_rows
from .threads import blas_threads
from .training import KernelSpec, Training, require_square_matrices, training_kernel

# Relative to the trace of K: a smaller shift drowns in the rounding of K itself.
_SMALLEST_SHIFT = 1e-12

# Y'KY this much above its rounding leaves no doubt that KY has full rank.
_CLEAR_OF_ROUNDING = 1e8


class ExactSolver:
    """Solves any number of problems on one kernel matrix.

    Consecutive problems with the same shift share their space, and so their factorisation.
    """

    def __init__(self, spec: KernelSpec, training: Training, threads: int) -> None:
        self.kernel, self.rows, K = training_kernel(spec, training.X, threads)
        self.cells, self._cell_of_row = Cells.of(training.labels, training.domains)
        self._K = K
        self._raw_means = _native.center_gram(K, threads)
        self._trace = float(np.trace(K))
        self._last: tuple[float, Space] | None = None

    def solve(self, problem: Problem, n_components: float | None) -> Solution:
        shift = problem.shift
        if self._last is None or self._last[0] != shift:
            self._last = shift, self._shifted_space(shift) or self._whole_space
        space = self._last[1]
        with blas_threads(0, len(space.norm)):
            return solve_in(space, problem, n_components)

    @cached_property
    def _contrasts(self) -> Array:
        """An orthonormal basis of the vectors that are constant in each cell and sum to zero."""
        root = np.sqrt(self.cells.count)[:, np.newaxis]
        return np.asarray((scipy.linalg.qr(root)[0][:, 1:] / root)[self._cell_of_row])

    def _shifted_space(self, shift: float) -> Space | None:
        """The span of ``(K + shift I)^-1 C``, where it can be had accurately."""
        if shift < _SMALLEST_SHIFT * self._trace:
            return None
        n, k = len(self._K), len(self.cells)
        require_square_matrices(6 * k / n + 10 * (k / n) ** 2, n)
        if shift == math.inf:
            return self._space(self._contrasts)
        Y = shifted.solve(self._K, shift, self._contrasts)
        if Y is None:
            return None
        with blas_threads(0, k):
            Y = scipy.linalg.qr(Y - Y.mean(axis=0), mode="economic", check_finite=False)[0]
        return self._space(Y - Y.mean(axis=0))

    @cached_property
    def _whole_space(self) -> Space:
        """The range of K, from its eigenvectors. It holds the solutions of every problem."""
        require_square_matrices(9, len(self._K))
        values, vectors = lapack.eigh(self._K)
        rank = max(1, np.count_nonzero(values > max(10 * self._rounding, -2 * values[-1])))
        values, Y = np.maximum(values[:rank], self._rounding), vectors[:, :rank]
        Y = Y - Y.mean(axis=0)
        offset = self._raw_means @ Y
        return space_of_rows(self.cells, self._cell_of_row, Y, offset, Y * values, np.diag(values))

    @property
    def _rounding(self) -> float:
        """The size of the eigenvalues that rounding gives the centred K."""
        raw_trace = self._trace + abs(float(self._raw_means.sum()))
        return max(float(np.finfo(float).eps) * raw_trace, 1e-150)

    def _space(self, Y: Array) -> Space:
        KY = shifted.times(self._K, Y)
        with blas_threads(0, Y.shape[1]):
            norm = Y.T @ KY
            if scipy.linalg.eigvalsh(norm)[0] < _CLEAR_OF_ROUNDING * self._rounding:
                Y, KY, norm = self._without_null_space(Y, KY)
            return space_of_rows(self.cells, self._cell_of_row, Y, self._raw_means @ Y, KY, norm)

    def _without_null_space(self, Y: Array, KY: Array) -> tuple[Array, Array, Array]:
        """Drop the directions that K sends to zero, where each side of a problem is noise."""
        _, sizes, axes = scipy.linalg.svd(KY, full_matrices=False, lapack_driver="gesvd")
        kept = axes[: max(1, np.count_nonzero(sizes > 10 * self._rounding))].T
        Y, KY = Y @ kept, KY @ kept
        values, vectors = lapack.eigh(Y.T @ KY)
        return Y, KY, (vectors * np.maximum(values, self._rounding)) @ vectors.T
