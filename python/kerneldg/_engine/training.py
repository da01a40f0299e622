"""Training rows with their codes, and what follows from them alone."""

from dataclasses import dataclass

import numpy as np

from .. import _native
from .._checks import check_symmetric
from .._memory import require_memory
from .._typing import Array, Rows
from .cells import UNLABELLED
from .shifted import solve_directly


@dataclass(frozen=True, eq=False)
class Training:
    """Validated rows. Labels and domains are codes from 0, and every code occurs."""

    X: Rows  # (n, d), or (n, n) for a precomputed kernel
    labels: Array  # (n,), or UNLABELLED
    domains: Array  # (n,)
    values: Array | None = None  # (n,), a continuous target; every label is then 0

    @property
    def answers(self) -> Array:
        """What a model is to predict."""
        return self.labels if self.values is None else self.values

    def subset(self, rows: Array, *, pairwise: bool) -> tuple["Training", Array]:
        """These rows with their codes renumbered, and the old code of each remaining class."""
        labels = self.labels[rows]
        classes = np.unique(labels[labels != UNLABELLED])
        labels = np.where(labels == UNLABELLED, UNLABELLED, np.searchsorted(classes, labels))
        domains = np.unique(self.domains[rows], return_inverse=True)[1]
        X = self.X[rows][:, rows] if pairwise else self.X[rows]
        values = None if self.values is None else self.values[rows]
        return Training(X, labels, domains, values), classes


@dataclass(frozen=True)
class KernelSpec:
    """A kernel whose bandwidth may still depend on the rows."""

    name: str
    bandwidth: float | str = "median"
    scale: float = 1.0
    degree: int = 3
    coef0: float = 1.0
    centered: bool = True  # whether the kernel will be used only after centring

    def settle(self, rows: Array, threads: int) -> _native.Kernel:
        """The kernel for these basis rows."""
        if self.name == "precomputed":
            return _native.Kernel(self.name)
        if self.name == "linear":
            # Centring removes the origin anyway, but only after an offset has cost its digits.
            origin = rows.mean(axis=0, dtype=np.float64) if self.centered else None
            return _native.Kernel(self.name, origin=origin)
        bandwidth = self.bandwidth
        if isinstance(bandwidth, str):
            bandwidth = _native.median_bandwidth(rows, self.name, threads)
        return _native.Kernel(
            self.name, float(bandwidth * self.scale), int(self.degree), float(self.coef0)
        )


def require_square_matrices(count: float, n: int) -> None:
    """Refuse unless `count` n x n matrices fit in memory."""
    require_memory(count * 8 * n * n, f"An exact fit of {n:,} rows", "Use fewer rows.")


def _check_precomputed(K: Array) -> None:
    check_symmetric(K, "With kernel='precomputed', X")
    # Loose enough for a kernel that was computed in float32.
    tolerance = 1e-6 * abs(float(np.trace(K))) + 1e-300
    if solve_directly(K.copy(), tolerance, np.zeros((len(K), 1))) is None:
        raise ValueError(
            "With kernel='precomputed', X must be positive semidefinite, but it has a negative "
            "eigenvalue. Pass similarities from a valid kernel, not distances."
        )


def training_kernel(spec: KernelSpec, X: Rows, threads: int) -> tuple[_native.Kernel, Array, Array]:
    """Return the settled kernel, a private copy of the rows, and their raw kernel matrix."""
    n, d = X.shape
    require_square_matrices(2 if spec.name == "precomputed" else 1 + 2 * d / n, n)
    rows = _native.dense(X, copy=True)
    if (rows[-1] == rows[0]).all() and (rows[0] == rows).all():
        raise ValueError(f"All rows of X are identical (n_samples={n}): there is nothing to learn.")
    kernel = spec.settle(rows, threads)
    if spec.name == "precomputed":
        _check_precomputed(rows)
        return kernel, np.empty((n, 0)), rows
    return kernel, rows, kernel.matrix(rows, threads=threads)
