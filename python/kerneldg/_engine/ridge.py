"""Ridge regression for many penalties at once, on the columns or on landmarks.

Each function predicts the target less its weighted mean.
"""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.linalg

from .._base import Array
from .._model.steps import Expansion
from .data.cells import group_sums
from .data.training import Training
from .linalg import lapack
from .solvers.nystrom import LandmarkSolver, noise_of

# A penalty so small that it needs more steps is regularised by stopping.
_MOST_STEPS = 300
_CHECK_EVERY = 10


def _shifted_solves(
    times: Callable[[Array], Array], right: Array, shifts: Array, tolerance: float
) -> Array:
    """``(A + shift I)^-1 right`` for each shift, from one run of Lanczos on a semidefinite A."""
    size, most = float(np.linalg.norm(right)), min(len(right), _MOST_STEPS)
    if not size:
        return np.zeros((len(right), len(shifts)))
    V, diagonal, beside = np.empty((most + 1, len(right))), np.empty(most), np.empty(most)
    V[0] = right / size
    for m in range(1, most + 1):
        w = times(V[m - 1])
        diagonal[m - 1] = V[m - 1] @ w
        for _ in range(2):  # once leaves too much of the basis
            w = w - (V[:m] @ w) @ V[:m]
        beside[m - 1] = np.linalg.norm(w)
        last = m == most or beside[m - 1] <= 1e-12 * diagonal[:m].max()
        if last or m % _CHECK_EVERY == 0:
            values, axes = scipy.linalg.eigh_tridiagonal(diagonal[:m], beside[: m - 1])
            mix = axes @ (axes[0, :, np.newaxis] / (np.maximum(values, 0)[:, np.newaxis] + shifts))
            if last or beside[m - 1] * np.abs(mix[-1]).max() <= tolerance:
                break
        V[m] = w / beside[m - 1]
    return np.asarray(size * V[:m].T @ mix)


def _centered_target(training: Training) -> Array:
    assert training.values is not None
    return np.asarray(training.values - np.average(training.values, weights=training.weights))


def linear_ridge(training: Training, shifts: Array, tolerance: float) -> tuple[Array, Array]:
    """Weights (d, shifts) and offsets, for a kernel with a mean diagonal of 1 or so."""
    masses, X = training.masses, training.X
    mean = masses @ X / masses.sum()

    def back(values: Array) -> Array:
        return np.asarray((masses * values) @ X - mean * (masses @ values))

    right, shifts = back(_centered_target(training)), shifts * X.shape[1]
    weights = _shifted_solves(lambda w: back(X @ w - mean @ w), right, shifts, tolerance)
    return weights, mean @ weights


def landmark_ridge(solver: LandmarkSolver, shifts: Array, counts: Sequence[int] = ()) -> Expansion:
    """Of a continuous target or, without one, of each class's indicator.

    The columns run over the shifts, then over `counts` of leading landmarks, by default all, and
    then over the targets. One factor serves every count.
    """
    features, moments, L = solver.features, solver.moments, len(solver.gram)
    cells, sums = moments.cells.labelled, moments.sums[moments.cells.is_labelled]
    mean = sums.sum(axis=0) / cells.total_mass
    scatter = moments.second - cells.total_mass * np.outer(mean, mean)
    right = scatter[:L, -1:]
    if features.response is None:
        right = (
            group_sums(sums, cells.label, cells.n_classes) - np.outer(cells.class_mass, mean)
        ).T
    scatter = scatter[:L, :L] + noise_of(moments, L) * np.eye(L)
    columns = []
    for shift in shifts:
        factor = lapack.positive_factor(scatter + shift * solver.gram)
        for count in counts or [L]:
            columns.append(np.zeros(right.shape))
            columns[-1][:count] = lapack.cholesky_solve(factor[:count, :count], right[:count])
    weights = np.hstack(columns)
    offset = (features.shift + mean[:L]) @ weights
    return Expansion(solver.kernel, solver.rows, weights, offset, features.free_of_rows)
