"""The landmark solver: the exact problem for the Nyström approximation of the kernel.

A `Discriminant` takes one Cholesky factorisation of the moments. For other problems they give
that kernel's eigenvectors. In their basis it is diagonal, so a shifted solve is a division.
"""

import math
from collections.abc import Hashable
from functools import cached_property, partial

import numpy as np
import scipy.linalg

from .._base import Array
from .._base.threads import blas_threads
from . import lapack
from .exact import SMALLEST_SHIFT
from .moments import FeatureMap, Moments, Response
from .problem import Discriminant, Problem, Solution, solve_in
from .terms import Space

_EPS = float(np.finfo(np.float64).eps)

# A direction is kept if it stands this far above the rounding of the moments.
_ABOVE_NOISE = 2
# Solutions this much weaker than the strongest are rounding.
_RANK = 1e-7


def _spread(second: Array, sums: Array, mass: Array) -> Array | float:
    if not second.size:
        return 0.0
    scaled = sums / np.sqrt(mass)[:, np.newaxis]
    return np.asarray(second - scaled.T @ scaled)


def noise_of(moments: Moments, L: int) -> float:
    """The size of the second moment's rounding, in its weakest directions."""
    trace = sum(np.trace(part[:L, :L]) for part in (moments.second, moments.unlabelled_second))
    return max(float(2 * _EPS * trace + moments.rounding), 1e-300)


def _whole_space(features: FeatureMap, moments: Moments, gram: Array) -> Space:
    cells, L = moments.cells, len(features.shift)
    known, mass = cells.is_labelled, cells.mass
    mean = moments.sums.sum(axis=0) / cells.total_mass
    means = moments.sums / mass[:, np.newaxis] - mean
    spreads = [
        _spread(moments.second, moments.sums[known], mass[known]),
        _spread(moments.unlabelled_second, moments.sums[~known], mass[~known]),
    ]
    total = (means.T * mass) @ means + spreads[0] + spreads[1]

    # An orthonormal basis of the landmarks' span in feature space.
    sizes, basis = lapack.eigh(gram)
    noise, signal = noise_of(moments, L), (basis * (total[:L, :L] @ basis)).sum(axis=0)
    kept = (sizes > 10 * _EPS * np.trace(gram)) & (signal + sizes > _ABOVE_NOISE * noise)
    if not kept.any() or signal.max() <= noise:
        raise ValueError(
            "All rows are identical, as far as the kernel at the landmarks tells. Check the "
            "bandwidth, which may be far too small or too large, or scale X."
        )
    basis, floor = basis[:, kept] / np.sqrt(sizes[kept]), noise / sizes[kept]

    # Adding the noise's size to the scatter keeps it positive definite.
    values, axes = lapack.eigh(basis.T @ total[:L, :L] @ basis + np.diag(floor))
    values = np.maximum(values, _EPS * values[0])
    axes = axes * np.sqrt(values)
    weights, floor = basis @ axes, (axes.T * floor) @ axes
    labelled, unlabelled = (
        weights.T @ part[:L, :L] @ weights if isinstance(part, np.ndarray) else 0.0
        for part in spreads
    )
    response = None
    if features.response is not None:
        cross = total[L:, :L] @ weights
        response = Response(
            total[L:, L:], cross, cross / values, features.response.middle + mean[-1]
        )
    offset, means = (features.shift + mean[:L]) @ weights, means[:, :L] @ weights
    return Space(
        cells=cells,
        weights=weights,
        offset=offset,
        at_basis=gram @ weights - offset,
        means=means,
        spread=labelled + floor,
        unlabelled_spread=unlabelled,
        norm=np.diag(values),
        loads=means * mass[:, np.newaxis] / values,
        response=response,
    )


def _narrow_space(
    problem: Discriminant, features: FeatureMap, moments: Moments, gram: Array
) -> Space | None:
    """The span of the solutions, in the landmarks' own weights. None if rounding spoils it.

    Duplicate and nearly dependent landmarks leave directions in which both the moments and the
    kernel are only rounding. Adding its size to the diagonal damps them.
    """
    cells, sums, second = moments.cells, moments.sums, moments.second
    noise, mass = noise_of(moments, len(gram)), cells.mass[:, np.newaxis]
    mean = sums.sum(axis=0) / cells.total_mass
    means = sums / mass - mean
    if (second.diagonal() - cells.total_mass * mean**2).sum() <= len(gram) * noise:
        return None
    M = sums.T @ problem.beyond_identity(sums)
    for start in range(0, len(M), 64):  # without a temporary of its size
        rows = slice(start, start + 64)
        M[rows] += second[rows] + problem.shift * gram[rows]
    np.fill_diagonal(M, M.diagonal() + noise + problem.shift * _EPS * np.trace(gram))
    if not lapack.cholesky_in_place(M):
        return None
    triangle = partial(scipy.linalg.solve_triangular, M, check_finite=False)
    right = means.T @ (problem.between * np.sqrt(mass))
    axes, sizes, _ = np.linalg.svd(triangle(right, trans="T"), full_matrices=False)
    W = triangle(axes[:, : max(1, np.count_nonzero(sizes > _RANK * sizes[0]))])
    offset, KW, scaled = (features.shift + mean) @ W, gram @ W, sums @ W / np.sqrt(mass)
    return Space(
        cells=cells,
        weights=W,
        offset=offset,
        at_basis=KW - offset,
        means=means @ W,
        spread=W.T @ (second @ W + noise * W) - scaled.T @ scaled,
        unlabelled_spread=0.0,
        norm=W.T @ KW + _EPS * np.trace(gram) * W.T @ W,
        loads=np.full((len(cells), W.shape[1]), np.nan),  # only problems with a ridge use them
        response=None,
    )


class LandmarkSolver:
    """Solves any number of problems on one set of moments."""

    def __init__(self, features: FeatureMap, moments: Moments, threads: int) -> None:
        self.features, self.as_given, self._threads = features, moments, threads
        self.moments = moments.lifted()
        self.kernel, self.rows, self.cells = features.kernel, features.rows, self.moments.cells
        self.gram = self.kernel.matrix(self.rows, threads=threads)
        self._last: tuple[Hashable, Space] | None = None

    @cached_property
    def _whole(self) -> Space:
        with blas_threads(self._threads, len(self.gram)):
            return _whole_space(self.features, self.moments, self.gram)

    def solve(self, problem: Problem, n_components: float | None) -> Solution:
        if problem.has_full_rank or not problem.is_function_of_kernel(self.cells):
            return solve_in(self._whole, problem, n_components)
        narrow, shifted = None, (problem.shift, problem.ridge > 0)
        if self.features.response is None:
            narrow = Discriminant.of(problem, self.cells)
        key = narrow.key if narrow else shifted
        if self._last is None or self._last[0] != key:
            with blas_threads(self._threads, len(self.gram) / 2):
                space = narrow and _narrow_space(narrow, self.features, self.moments, self.gram)
            self._last = key, space or self._shifted_space(*shifted)
        return solve_in(self._last[1], problem, n_components)

    def _shifted_space(self, shift: float, ridged: bool) -> Space:
        whole = self._whole
        values, C = whole.norm.diagonal(), whole.loads / np.sqrt(self.cells.mass)[:, np.newaxis]
        if whole.response is not None:
            C = np.vstack([C, whole.response.on_weights[:-1]])
        if shift <= SMALLEST_SHIFT * values.sum() or 4 * len(C) > len(values):
            return whole
        Y = C if shift == math.inf else C / (values + shift)
        with blas_threads(1):
            Y = scipy.linalg.qr(np.vstack([Y, Y * values] if ridged else [Y]).T, mode="economic")[0]
            # With nearly null directions on axes of their own, rounding in the others spares them.
            return whole.restricted(Y @ lapack.eigh((Y.T * values) @ Y)[1])
