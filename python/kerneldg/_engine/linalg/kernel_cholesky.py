"""Solves with ``K + shift I`` in the memory of K itself.

K is C-contiguous and symmetric, and only its lower triangle is ever read or kept. Factors are
written over the upper one. They factor the matrix with its rows and columns reversed, because a
row of that upper triangle is a row of K's lower triangle, backwards: no transposition is needed.
"""

from collections.abc import Callable

import numpy as np

from ..._base import Array
from . import lapack

# A float32 factor takes half the time, but each refinement costs a product with K. That pays
# from about this many rows, and this many rows for each right-hand side.
_MIXED_FROM_ROWS = 1500
_MIXED_FROM_ROWS_PER_COLUMN = 50

# Refinement ends at this residual, relative to the right-hand side, and has stalled if a step
# gains less than this factor. Each step usually gains 1e-5.
_TOLERANCE = 1e-9
_LEAST_GAIN = 30


def times(K: Array, Y: Array) -> Array:
    """``K @ Y`` from the lower triangle of K."""
    return lapack.symmetric_product(K, Y)


def _factor(K: Array, diagonal: Array, shift: float, factor: Array) -> bool:
    n = len(K)
    for i in range(n - 1):
        factor[i, i + 1 :] = K[n - 1 - i, n - 2 - i :: -1]
    np.fill_diagonal(factor, diagonal[::-1] + shift)
    return lapack.cholesky_in_place(factor)


def _solve(factor: Array, right: Array) -> Array:
    return lapack.cholesky_solve(factor, right[::-1])[::-1]


def inverse(K: Array, shift: float) -> Callable[[Array], Array] | None:
    """``(K + shift I)^-1`` as a function, if it has a factor. It lasts until the next factor."""
    diagonal = K.diagonal().copy()
    factored, pivots = _factor(K, diagonal, shift, K), K.diagonal().copy()
    np.fill_diagonal(K, diagonal)

    def apply(right: Array) -> Array:
        np.fill_diagonal(K, pivots)
        solution = _solve(K, right)
        np.fill_diagonal(K, diagonal)
        return solution

    return apply if factored else None


def solve_directly(K: Array, shift: float, right: Array) -> Array | None:
    """``(K + shift I)^-1 right``, or None if that matrix is not positive definite."""
    apply = inverse(K, shift)
    return apply(right) if apply else None


def solve_by_refinement(K: Array, shift: float, right: Array) -> Array | None:
    """The same from a float32 factor, refined in float64; None if that stalls."""
    n, diagonal = len(K), K.diagonal().copy()
    if not 1e-20 < shift < 1e20 or diagonal.max() > 1e6 * shift:  # beyond float32
        return None
    # The factor borrows K's own bytes, and harms none that are read. Its entry (i, j) lies within
    # K[i, (n + j) // 2]. LAPACK touches only j >= i, and then (n + j) // 2 > i unless i = n - 1:
    # all but the last entry lie above K's diagonal, which no routine here reads. In that one
    # corner the two take turns. Each access is a separate call into numpy or LAPACK, so no
    # compiler sees both types, and none can reorder them.
    factor = K.view(np.float32)[:, n:]
    factored = _factor(K, diagonal, shift, factor)
    corner, K[-1, -1] = factor[-1, -1], diagonal[-1]
    solution, residual = np.zeros(right.shape), right
    size = target = float(np.abs(right).max())
    while factored:
        factor[-1, -1] = corner
        solution += size * _solve(factor, residual / size)
        K[-1, -1] = diagonal[-1]
        residual = right - shift * solution - times(K, solution)
        previous, size = size, float(np.abs(residual).max())
        if size <= _TOLERANCE * target:
            return solution
        if not size < previous / _LEAST_GAIN:
            break
    return None


def solve(K: Array, shift: float, right: Array) -> Array | None:
    """``(K + shift I)^-1 right`` by the faster of the two ways that works."""
    if len(K) >= max(_MIXED_FROM_ROWS, _MIXED_FROM_ROWS_PER_COLUMN * right.shape[1]):
        solution = solve_by_refinement(K, shift, right)
        if solution is not None:
            return solution
    return solve_directly(K, shift, right)
