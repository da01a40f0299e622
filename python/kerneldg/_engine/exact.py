"""The exact solver: every training row is a basis row."""

import math
from functools import cached_property

import numpy as np
import scipy.linalg

from .. import _native
from .._memory import require_memory
from .._typing import Array
from . import lapack
from .cells import Cells
from .krylov import Krylov
from .problem import Problem, Solution, solve_in
from .space import Space, space_of_rows
from .threads import blas_threads

# A Krylov basis of n / 6 vectors costs as many flops as a Cholesky factorisation. It is tried
# when that allows this many block steps; real data needs 7 to 30.
_ROWS_PER_KRYLOV_VECTOR = 6
_FEWEST_KRYLOV_STEPS = 12

# Relative to the trace of K: a smaller shift drowns in the rounding of K itself.
_SMALLEST_SHIFT = 1e-12

_REMEDY = "Use fewer rows."


def require_square_matrices(count: float, n: int) -> None:
    """Refuse unless `count` n x n matrices fit in memory."""
    require_memory(count * 8 * n * n, f"An exact fit of {n:,} rows", _REMEDY)


def _restore_upper_triangle(K: Array, diagonal: Array) -> None:
    side = 128
    for i in range(0, len(K), side):
        end = i + side
        lower = np.tril(K[i:end, i:end], -1)
        K[i:end, i:end] = lower + lower.T
        K[i:end, end:] = K[end:, i:end].T
    np.fill_diagonal(K, diagonal)


def solve_shifted(K: Array, shift: float, right: Array) -> Array | None:
    """``(K + shift I)^-1 right``, or None if that is not positive definite.

    K is factored in place, and restored from the triangle that LAPACK leaves alone.
    """
    diagonal = K.diagonal().copy()
    np.fill_diagonal(K, diagonal + shift)
    solution = lapack.cholesky_solve(K, right) if lapack.cholesky_in_place(K) else None
    _restore_upper_triangle(K, diagonal)
    return solution


class ExactSolver:
    """Solves any number of problems on one kernel matrix, which it takes over and centres.

    Consecutive problems with the same shift share their space, and so their factorisation.
    """

    def __init__(self, K: Array, labels: Array, domains: Array, threads: int) -> None:
        self.cells, self._cell_of_row = Cells.of(labels, domains)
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

    @cached_property
    def _krylov(self) -> Krylov | None:
        capacity = len(self._K) // _ROWS_PER_KRYLOV_VECTOR
        if capacity < _FEWEST_KRYLOV_STEPS * (len(self.cells) - 1):
            return None
        return Krylov(self._K, self._contrasts, capacity)

    def _shifted_space(self, shift: float) -> Space | None:
        """The span of ``(K + shift I)^-1 C``, where it can be had accurately."""
        if shift < _SMALLEST_SHIFT * self._trace:
            return None
        n, k = len(self._K), len(self.cells)
        require_square_matrices(6 * k / n + 10 * (k / n) ** 2, n)
        if shift == math.inf:
            return self._space(self._contrasts, self._K @ self._contrasts)
        if self._krylov is not None and (found := self._krylov.solve(shift)) is not None:
            return self._space(*found)
        Y = solve_shifted(self._K, shift, self._contrasts)
        if Y is None:
            return None
        with blas_threads(0, k):
            Y = scipy.linalg.qr(Y - Y.mean(axis=0), mode="economic", check_finite=False)[0]
        Y -= Y.mean(axis=0)
        return self._space(Y, scipy.linalg.blas.dgemm(1.0, self._K.T, Y))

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

    def _space(self, Y: Array, KY: Array) -> Space:
        with blas_threads(0, Y.shape[1]):
            # Y may reach into the null space of K, where Y'KY is noise of either sign.
            values, vectors = lapack.eigh(Y.T @ KY)
            norm = (vectors * np.maximum(values, self._rounding)) @ vectors.T
            return space_of_rows(self.cells, self._cell_of_row, Y, self._raw_means @ Y, KY, norm)
