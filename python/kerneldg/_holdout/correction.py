"""Correcting a model from a new domain's first labels, and learning from the sources how far to.

With s the model's scores or values, the correction is ``(1 + a) s + b + f(x)``. The slope a, the
offsets b and the function f have Gaussian priors, f's with a Laplacian kernel. Each held-out source
domain shows how a few of its own labels would have served it, and so which variances suit.
"""

from itertools import product

import numpy as np

from .._base import Array, Rows, native
from .._base.rows import divided, in_memory, rows_differ
from .._engine.sampling import generator
from .._model.record import softmax
from .._model.seen import Prior
from .folds import Trial

# Variances of b and of f: in log odds or, for values, in units of the noise's variance.
_OF_OFFSETS, _OF_FUNCTION = (0.05, 1.0), (0.1, 1.0, 4.0, 16.0, 64.0)
# For a model from an earlier release, or whose source domains are too small to tell.
_CAUTIOUS = 0.3, 1.0
_SLOPE_VARIANCE, _SLOPES = 0.1, (-0.8, 1.0)
# The kernel is 1/e at this share of the median distance.
_WIDTH, _MEDIAN_ROWS = 2 / 3, 200
# A rehearsal labels this many rows of a domain, or half, and scores up to this many others.
_LABELLED, _SCORED, _FEWEST_ROWS, _REHEARSALS = 30, 70, 14, 12
# Of accelerated descent. A rehearsal only ranks the variances.
STEPS, _ROUGH_STEPS = 150, 20


def kernel_for(rows: Rows, threads: int) -> native.Kernel:
    """For rows whose columns are in the scale of novelty."""
    some = rows[:: 1 + rows.shape[0] // _MEDIAN_ROWS]
    median = native.median_bandwidth(some, "laplacian", threads) if rows_differ(some) else 1.0
    return native.Kernel("laplacian", _WIDTH * median)


def cautious_prior(kernel: native.Kernel) -> Prior:
    return Prior(kernel.bandwidth, *_CAUTIOUS)


def posterior(
    axes: Array, variances: Array, scores: Array, labels: Array, steps: int
) -> tuple[Array, Array]:
    """The most probable slope a, and weights u such that ``b + f = axes @ u`` on these rows.

    The prior covariance of b + f has these orthonormal axes (..., n, k) and variances (..., k).
    `scores` (..., n, c) are log-probabilities. Leading axes hold separate problems.
    """
    truth, across = labels[..., np.newaxis] == np.arange(scores.shape[-1]), axes.swapaxes(-1, -2)
    # The loss curves by at most a half in any direction.
    shrink = (variances / (variances / 2 + 1))[..., np.newaxis]
    u = ahead = np.zeros((*shrink.shape[:-1], scores.shape[-1]))
    a = np.zeros((*u.shape[:-2], 1, 1))
    for step in range(steps):
        P = softmax((1 + a) * scores + axes @ ahead)
        u, before = shrink * (ahead / 2 + across @ (truth - P)), u
        ahead = u + step / (step + 3) * (u - before)
        if step % 2:
            apart = scores - (P * scores).sum(axis=-1, keepdims=True)
            slope = (truth * apart).sum(axis=(-1, -2), keepdims=True) - a / _SLOPE_VARIANCE
            curve = (P * apart**2).sum(axis=(-1, -2), keepdims=True) + 1 / _SLOPE_VARIANCE
            a = np.clip(a + np.clip(slope / curve / 2, -0.1, 0.1), *_SLOPES)
    return a, u


def log_probabilities(scores: Array) -> Array:
    """A class that a fold lacked is merely improbable."""
    return np.asarray(np.log(softmax(scores) + 1e-12))


def _rehearsals(trial: Trial, seed: int) -> tuple[Array, int] | None:
    """Places among the trial's rows, each line from one domain, and how many are labelled."""
    ends, rng = np.cumsum([len(test) for test in trial.tests], dtype=int), generator(seed)
    domains = [own[trial.known[own]] for own in np.split(np.arange(len(trial.rows)), ends[:-1])]
    domains = [own for own in domains if len(own) >= _FEWEST_ROWS]
    if not (domains and trial.whole_domains):
        return None
    size = min(int(np.median([len(own) for own in domains])), _LABELLED + _SCORED)
    domains = sorted(
        (own for own in domains if len(own) >= size), key=lambda own: trial.rows[own[0]]
    )
    chosen = np.resize(rng.permutation(len(domains)), _REHEARSALS)
    return np.array([rng.permutation(domains[i])[:size] for i in chosen]), min(_LABELLED, size // 2)


def learn_prior(trial: Trial, answers: Array, scale: Array, seed: int, threads: int) -> Prior:
    """From the held-out rows' calibrated scores, or their predicted values."""
    data, values = trial.data, trial.data.values
    step = 1 + len(data.labels) // _MEDIAN_ROWS
    kernel = kernel_for(divided(in_memory(data.X[::step]), scale), threads)
    if (found := _rehearsals(trial, seed)) is None:
        return cautious_prior(kernel)
    places, n = found
    batches = (divided(in_memory(data.X[trial.rows[own]]), scale) for own in places)
    K = np.array([kernel.matrix(X, X[:n], threads=1) for X in batches])
    grid = np.array([*product(_OF_OFFSETS, _OF_FUNCTION)]).reshape(-1, 2, 1, 1, 1)
    covariance = grid[:, 0] + grid[:, 1] * K  # (grid, rehearsals, rows, labelled)
    if values is None:
        scores, labels = log_probabilities(answers[places]), data.labels[trial.rows[places]]
        variances, axes = np.linalg.eigh(covariance[..., :n, :] + 1e-6 * np.eye(n))
        a, u = posterior(axes, variances, scores[:, :n], labels[:, :n], _ROUGH_STEPS)
        added = covariance[..., n:, :] @ (axes @ (u / variances[..., np.newaxis]))
        P = softmax((1 + a) * scores[:, n:] + added)
        losses = -np.log(np.take_along_axis(P, labels[np.newaxis, :, n:, np.newaxis], -1) + 1e-3)
    else:
        errors = (values[trial.rows] - answers)[places][..., np.newaxis]
        weights = np.linalg.solve(covariance[..., :n, :] + np.eye(n), errors[np.newaxis, :, :n])
        losses = (covariance[..., n:, :] @ weights - errors[:, n:]) ** 2
    of_offsets, of_function = grid[losses.mean(axis=(1, 2, 3)).argmin()].ravel().tolist()
    return Prior(kernel.bandwidth, of_offsets, of_function)
