"""Block Lanczos on a centred kernel matrix."""

from collections.abc import Callable

import numpy as np
import scipy.linalg
from scipy.linalg.blas import dgemm

from ..._base import Array
from ..._base.threads import blas_threads


class Krylov:
    """A growing orthonormal basis V of ``start, K start, K^2 start, ...``, and KV.

    It takes in K's leading eigenvectors and ``(K + s I)^-1 start`` for every s at once.
    """

    def __init__(
        self,
        times: Callable[[Array], Array],
        trace: float,
        start: Array,
        capacity: int,
        centered: Callable[[Array], Array],
    ) -> None:
        """`start` is orthonormal, and `centered` leaves it as it is."""
        self._times, self._next, self._centered = times, start, centered
        self._V, self._KV = (np.empty((len(start), capacity), order="F") for _ in range(2))
        self._negligible = 1e-14 * trace
        self.size, self.newest = 0, slice(0, 0)

    @property
    def V(self) -> Array:
        return self._V[:, : self.size]

    @property
    def KV(self) -> Array:
        return self._KV[:, : self.size]

    @property
    def is_invariant(self) -> bool:
        """Whether K adds nothing more, so that solutions in this basis are exact."""
        return bool(self._next.shape[1] == 0)

    def grow_to(self, size: float) -> bool:
        """Add blocks until there are `size` vectors or no more; False if they would not fit."""
        while self.size < size and not self.is_invariant:
            end = self.size + self._next.shape[1]
            if end > self._V.shape[1]:
                return False
            self.size, self.newest = end, slice(self.size, end)
            self._V[:, self.newest] = self._next
            self._KV[:, self.newest] = self._times(self._next)
            self._next = self._new_in(self._KV[:, self.newest])
        return True

    def _without_basis(self, W: Array) -> Array:
        overlap = dgemm(1.0, self.V, W, trans_a=True)
        return np.asarray(dgemm(-1.0, self.V, overlap, 1.0, self._centered(W)))

    def _new_in(self, W: Array) -> Array:
        W = self._without_basis(W)
        with blas_threads(1):
            Q, R, _ = scipy.linalg.qr(W, mode="economic", pivoting=True, check_finite=False)
        Q = Q[:, np.abs(R.diagonal()) > self._negligible]
        if not Q.shape[1]:
            return np.asarray(Q)
        # Normalising has magnified what rounding left of the basis.
        Q = self._without_basis(Q)
        with blas_threads(1):
            return np.asarray(scipy.linalg.qr(Q, mode="economic", check_finite=False)[0])
