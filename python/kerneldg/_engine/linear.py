"""Ridge and logistic regression, on the columns or on kernel values against landmarks."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import scipy.linalg
from scipy.optimize import minimize

from .._base import Array, Rows
from .._base.rows import dense, is_sparse
from .._model.heads import LinearHead
from .._model.steps import Expansion
from . import lapack
from .lapack import positive_factor
from .nystrom import LandmarkSolver, noise_of
from .training import Training, group_sums

# Ridge regression for many penalties at once, on the columns or on landmarks.
#
# Each function predicts the target less its weighted mean.


# A penalty so small that it needs more steps is regularised by stopping.
_MOST_LANCZOS_STEPS = 300
_CHECK_EVERY = 10


def _shifted_solves(
    times: Callable[[Array], Array], right: Array, shifts: Array, tolerance: float
) -> Array:
    """``(A + shift I)^-1 right`` for each shift, from one run of Lanczos on a semidefinite A."""
    size, most = float(np.linalg.norm(right)), min(len(right), _MOST_LANCZOS_STEPS)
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

    varying = ((X.max(axis=0) - X.min(axis=0)) != 0).sum()  # a constant column adds no penalty
    right, shifts = back(_centered_target(training)), shifts * max(varying, 1)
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


# Multinomial logistic regression, on the columns or on kernel values against landmarks.


# After whitening, more steps than this change held-out probabilities by less than their noise.
_MOST_STEPS, _TOLERANCE = 30, 1e-4
# A fitted model's curvature, as a share of that at the class priors.
_CURVATURE = 0.3
# Wider rows are not whitened, which would cost more than it saves.
_MOST_WHITENED = 400
_JITTER = 1e-7


def _descend(F: Rows, mean: Array, penalty: Array | float, rows: Training, start: Array) -> Array:
    """The intercepts in the first row, and the weights of ``F - mean`` below them."""
    masses, own = rows.masses, (rows.labels, np.arange(len(rows.labels)))
    totals = np.bincount(rows.labels, masses)
    unit = (totals * (1 - totals / totals.sum()) + 1) ** -0.5  # of each intercept

    def loss(x: Array) -> tuple[float, Array]:
        bias, W = x[: len(unit)] * unit, x[len(unit) :].reshape(-1, len(unit))
        scores = W.T @ F.T + (bias - mean @ W)[:, np.newaxis]  # (c, n)
        scores -= scores.max(axis=0)
        errors = np.exp(np.maximum(scores, -50))  # subnormal results would be slow
        sums, pull = errors.sum(axis=0), np.dot(penalty, W)
        errors *= masses / sums
        errors[own] -= masses
        total = errors.sum(axis=1)
        slope = (errors @ F).T - np.outer(mean, total) + pull
        value = masses @ (np.log(sums) - scores[own]) + np.vdot(W, pull) / 2
        return float(value), np.append(total * unit, slope)

    options = {"maxiter": _MOST_STEPS, "ftol": _TOLERANCE, "maxcor": 5}
    x = np.append(start[0] / unit, start[1:])
    x = minimize(loss, x, jac=True, method="L-BFGS-B", options=options).x.reshape(start.shape)
    return np.vstack([x[0] * unit, x[1:]])


def logistic(
    F: Rows, norm: Array | float, rows: Training, costs: Sequence[float]
) -> Iterator[LinearHead]:
    """For each cost C, the least sum of log losses plus ``w' norm w / (2 C)`` over the classes.

    F has a row for each of `rows`, whose weights have a mean of 1. A number is a multiple of I.
    """
    masses, d = rows.masses, F.shape[1]
    priors = np.bincount(rows.labels, masses) / masses.sum()
    curvature = _CURVATURE * float(np.mean(priors * (1 - priors)))
    mean = np.asarray(masses @ F).ravel() / masses.sum()
    start, whiten = np.vstack([np.log(priors), np.zeros((d, len(priors)))]), d <= _MOST_WHITENED
    whiten |= isinstance(norm, np.ndarray)
    origin = np.zeros(d) if is_sparse(F) and not whiten else mean
    F = dense(F) - origin if origin is mean else F
    scatter = (F.T * masses) @ F if whiten else None
    for cost in costs:
        if scatter is None:
            unit = norm**-0.5  # so that the steps do not depend on the columns' unit
            found = _descend(F * unit, (mean - origin) * unit, 1 / cost, rows, start)
            found[1:] *= unit
        else:
            penalty = (np.dot(norm, np.eye(d)) + _JITTER * np.mean(norm) * np.eye(d)) / cost
            factor = np.triu(positive_factor(curvature * scatter + penalty))
            T = scipy.linalg.lapack.dtrtri(factor)[0]
            found = _descend(F @ T, 0 * mean, T.T @ penalty @ T, rows, start)
            found[1:] = T @ found[1:]
        yield LinearHead(found[1:], found[0] - mean @ found[1:])
