"""A kernel's parameters before there are rows, and its matrix once there are."""

from dataclasses import dataclass

import numpy as np

from .._base import Array, Rows, native
from .._base.checks import check_symmetric
from .._base.rows import dense, in_memory, values_per_row
from .._base.system import require_memory
from .lapack import solve_directly

# These kernels' values lie within [0, 1], and depend only on differences between rows.
SUITS_FLOAT32 = ("rbf", "laplacian")


@dataclass(frozen=True)
class KernelSpec:
    """A kernel whose bandwidth may still depend on the rows."""

    name: str
    bandwidth: float | str = "median"
    scale: float = 1.0
    degree: int = 3
    coef0: float = 1.0
    centered: bool = True  # whether the kernel will be used only after centring

    def settle(self, rows: Rows, threads: int) -> native.Kernel:
        """The kernel for these basis rows."""
        if self.name == "precomputed":
            return native.Kernel(self.name)
        if self.name == "linear":
            # Centring removes the origin anyway, but only after an offset has cost its digits.
            origin = _mean_of(rows) if self.centered else None
            return native.Kernel(self.name, origin=origin)
        bandwidth = self.bandwidth
        if isinstance(bandwidth, str):
            bandwidth = native.median_bandwidth(rows, self.name, threads)
        return native.Kernel(
            self.name, float(bandwidth * self.scale), int(self.degree), float(self.coef0)
        )


def _mean_of(rows: Rows) -> Array:
    return np.asarray(rows.sum(axis=0, dtype=np.float64) / rows.shape[0]).ravel()


def require_square_matrices(count: float, n: int) -> None:
    """Refuse unless `count` n x n matrices fit in memory."""
    require_memory(
        count * 8 * n * n,
        f"An exact fit of {n:,} rows",
        "Use landmarks, as in n_landmarks=1000, or fewer rows.",
        "Use fewer rows, or the method mda.",
    )


def _check_precomputed(K: Array) -> None:
    check_symmetric(K, "With kernel='precomputed', X")
    # Loose enough for a kernel that was computed in float32.
    tolerance = 1e-6 * abs(float(np.trace(K))) + 1e-300
    if solve_directly(K.copy(), tolerance, np.zeros((len(K), 1))) is None:
        raise ValueError(
            "With kernel='precomputed', X must be positive semidefinite, but it has a negative "
            "eigenvalue. Pass similarities from a valid kernel, not distances."
        )


def training_kernel(spec: KernelSpec, X: Rows, threads: int) -> tuple[native.Kernel, Rows, Array]:
    """Return the settled kernel, a private copy of the rows, and their raw kernel matrix."""
    n, d = X.shape[0], values_per_row(X)
    require_square_matrices(2 if spec.name == "precomputed" else 1 + 2 * d / n, n)
    rows = dense(X[:], copy=True) if spec.name == "precomputed" else in_memory(X, copy=True)
    kernel = spec.settle(rows, threads)
    if spec.name == "precomputed":
        _check_precomputed(rows)
        return kernel, np.empty((n, 0)), rows
    return kernel, rows, kernel.matrix(rows, threads=threads)
