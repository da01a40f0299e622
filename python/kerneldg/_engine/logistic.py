"""Multinomial logistic regression, on the columns or on kernel values against landmarks."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.linalg
from scipy.optimize import minimize

from .._base import Array, Rows
from .._base.rows import dense, is_sparse
from .._model.heads import LinearHead
from .data.training import Training
from .linalg.lapack import positive_factor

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
