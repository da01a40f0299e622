"""The centred kernel as a float64 matrix, and solving with it by a factorisation."""

from itertools import count

import numpy as np

from ..._base import Array
from ..linalg import kernel_cholesky
from ..linalg.conjugate_residuals import REMEMBERED_STEPS, ConjugateResiduals, System
from .row_basis import RowBasis

# A centred trace within this many roundings of zero holds no signal.
_LEAST_VARIATION = 100
_TOLERANCE = 1e-10


def rounding_of(raw_trace: float) -> float:
    """The size of the eigenvalues that rounding gives the centred K."""
    return max(float(np.finfo(float).eps) * abs(raw_trace), 1e-150)


def require_variation(trace: float, rounding: float) -> None:
    if trace <= _LEAST_VARIATION * rounding:
        raise ValueError(
            "The kernel is the same for all rows, up to rounding. Use a smaller bandwidth, or "
            "scale X."
        )


class StoredKernel:
    """It takes over the raw matrix. Only the lower triangle stays valid."""

    def __init__(self, raw: Array, basis: RowBasis, threads: int) -> None:
        self.rounding = rounding_of(float(raw.diagonal() @ basis.roots[:, 0] ** 2))
        self.raw_means = basis.center(raw, threads)
        self.matrix, self.trace = raw, float(np.trace(raw))
        require_variation(self.trace, self.rounding)

    def times(self, Y: Array) -> Array:
        return kernel_cholesky.times(self.matrix, Y)

    def solve(self, system: System) -> tuple[Array, Array] | None:
        """X and KX. The factor leaves out only N, which takes a few steps to make up for."""
        if (inverse := kernel_cholesky.inverse(self.matrix, system.shift)) is None:
            return None
        solver, steps = ConjugateResiduals(system, self.times, inverse), count()
        X, KX, size = solver.reduce(
            system.right, _TOLERANCE, lambda _: next(steps) < 2 * REMEMBERED_STEPS
        )
        return (X, KX) if size <= _TOLERANCE else None
