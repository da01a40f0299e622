"""Block Lanczos on a centred kernel matrix.

One basis serves ``(K + shift I)^-1 start`` for every shift. Its iterates are those of block
conjugate gradients, kept orthogonal against rounding.
"""

import math

import numpy as np

from .._typing import Array
from .threads import blas_threads

# The residual of a unit right-hand side. Features then agree with a direct solve to about this.
TOLERANCE = 1e-8


class Krylov:
    """A growing orthonormal basis V with ``K V[:size]' = V[:end]' T[:end, :size]``."""

    def __init__(self, K: Array, start: Array, capacity: int) -> None:
        """`start` is n x b, orthonormal, and each of its columns sums to zero."""
        self.K, self.block = K, start.shape[1]
        self.V = np.empty((capacity + self.block, len(K)))
        self.T = np.zeros((capacity + self.block, capacity))
        self.V[: self.block] = start.T
        self.size, self.end = 0, self.block
        self._negligible = 1e-14 * np.trace(K)

    @property
    def can_grow(self) -> bool:
        return self.size < self.end <= self.T.shape[1]

    def grow(self) -> None:
        """Multiply the newest block by K, and add what is new in the result."""
        newest, V = slice(self.size, self.end), self.V[: self.end]
        W = V[newest] @ self.K
        overlap = V @ W.T
        W -= overlap.T @ V
        with blas_threads(1):
            Q, R = np.linalg.qr(W.T)
            directions, lengths, _ = np.linalg.svd(R)
            new = directions[:, lengths > self._negligible].T @ Q.T
        # Normalising has magnified what rounding left of V and of the constant vector.
        new -= (new @ V.T) @ V + new.mean(axis=1, keepdims=True)
        with blas_threads(1):
            new = np.linalg.inv(np.linalg.cholesky(new @ new.T)) @ new
            added = slice(self.end, self.end + len(new))
            self.V[added], self.T[added, newest] = new, new @ W.T
        self.T[: self.end, newest] = overlap
        self.size, self.end = self.end, added.stop

    def solve(self, shift: float) -> tuple[Array, Array] | None:
        """An orthonormal basis Y of ``(K + shift I)^-1 start``, and KY; None on a stall."""
        if self.size == 0:
            self.grow()
        previous = math.inf
        while True:
            T = self.T[: self.end, : self.size]
            with blas_threads(1):
                shifted = T[: self.size] + shift * np.eye(self.size)
                y = np.linalg.solve(shifted, np.eye(self.size, self.block))
            residual = float(np.linalg.norm(T[self.size :] @ y, axis=0).max())
            if residual < TOLERANCE:
                y = np.linalg.qr(y)[0]
                return self.V[: self.size].T @ y, self.V[: self.end].T @ (T @ y)
            if not self.can_grow or self._is_hopeless(residual, previous):
                return None
            previous = residual
            self.grow()

    def _is_hopeless(self, residual: float, previous: float) -> bool:
        """Whether, a third of the way in, even twice the present rate would not arrive."""
        steps_left = (self.T.shape[1] - self.size) // self.block
        if previous == math.inf or self.size < self.T.shape[1] / 3:
            return False
        return 2 * steps_left * math.log(residual / previous) > math.log(TOLERANCE / residual)
