"""Iterative linear algebra: block Lanczos, and block conjugate residuals."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.linalg.blas import dgemm

from .._base import Array
from .._base.threads import blas_threads

# Block Lanczos on a centred kernel matrix.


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


# Block conjugate residuals for ``(N K + shift I) X = right``.
#
# They are conjugate gradients' kin for a matrix that is not symmetric: each step takes the X of
# least residual among all directions so far. That needs no symmetry of the preconditioner either,
# and bears the rounding of float32 products.


Operator = Callable[[Array], Array]

# Directions are kept for this many steps, and then forgotten.
REMEMBERED_STEPS = 40
# Squares of singular values resolve no weaker direction.
_RANK = 1e-12


@dataclass(frozen=True, eq=False)
class System:
    weigh: Operator  # N
    shift: float
    right: Array  # (n, b), orthonormal

    def apply(self, X: Array, KX: Array) -> Array:
        return np.asarray(self.weigh(KX) + self.shift * X)


def size_of(residual: Array) -> float:
    """The length of the longest column."""
    return float(np.sqrt(np.einsum("ij,ij->j", residual, residual).max()))


def _whitening(V: Array, least: float = 0.0) -> Array:
    """C with V C orthonormal, leaving out directions shorter than `least`."""
    squares, axes = np.linalg.eigh(V.T @ V)
    kept = squares > max(least**2, _RANK * squares[-1])
    return np.asarray(axes[:, kept] / np.sqrt(squares[kept]))


class ConjugateResiduals:
    """Keeps, by rows, the directions Z, KZ, and an orthonormal basis ``Q = apply(Z) T``."""

    def __init__(self, system: System, times: Operator, precondition: Operator) -> None:
        self._system, self._times, self._precondition = system, times, precondition
        n, width = system.right.shape
        room = max(width, min(n, REMEMBERED_STEPS * width))
        self._Z, self._KZ, self._Q = (np.empty((room, n)) for _ in range(3))
        self._T = np.zeros((0, 0))

    def reduce(
        self, residual: Array, goal: float, go_on: Callable[[float], bool]
    ) -> tuple[Array, Array, float]:
        """X and KX that bring a residual down to `goal`, and the size that they bring it to.

        `go_on` gets that size before each step. Directions of earlier calls are used again.
        """
        X, KX = np.zeros(residual.shape), np.zeros(residual.shape)
        mix, residual = self._project(residual, 0)
        while (size := size_of(residual)) > goal and go_on(size):
            if len(self._T) + residual.shape[1] > len(self._Z):
                X, KX = X + self._Z[: len(mix)].T @ mix, KX + self._KZ[: len(mix)].T @ mix
                self._T, mix = np.zeros((0, 0)), mix[:0]
            first = self._T.shape[1]
            if not self._extend(residual @ _whitening(residual, goal / 2)):
                break
            added, residual = self._project(residual, first)
            added[: len(mix)] += mix
            mix = added
        return X + self._Z[: len(mix)].T @ mix, KX + self._KZ[: len(mix)].T @ mix, size

    def _project(self, residual: Array, first: int) -> tuple[Array, Array]:
        """Remove Q's rows from `first`. Return the mix of Z that does so, and what is left."""
        Q = self._Q[first : self._T.shape[1]]
        along = Q @ residual
        return self._T[:, first:] @ along, residual - Q.T @ along

    def _extend(self, block: Array) -> bool:
        Z = self._precondition(block)
        KZ = self._times(Z)
        if not np.isfinite(KZ).all():
            return False
        back, V = self._project(self._system.apply(Z, KZ), 0)
        C = _whitening(V)
        (held, rank), (width, added) = self._T.shape, C.shape
        self._Z[held : held + width], self._KZ[held : held + width] = Z.T, KZ.T
        self._Q[rank : rank + added] = C.T @ V.T
        self._T = np.block([[self._T, -back @ C], [np.zeros((width, rank)), C]])
        return bool(added)
