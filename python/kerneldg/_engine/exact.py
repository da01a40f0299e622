"""The exact solvers, for which every training row is a basis row."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.linalg

from .._base import Array, native
from .._base.rows import in_memory, values_per_row
from .._base.system import has_room
from .._base.threads import blas_threads, interruptibly
from . import lapack, operators, terms
from .kernels import SUITS_FLOAT32, KernelSpec, require_square_matrices, training_kernel
from .krylov import Krylov, System
from .lapack import generalized_eigh
from .operators import RowBasis, StoredKernel, TiledKernel
from .problem import (
    Discriminant,
    Problem,
    Skewed,
    Solution,
    count_components,
    scale_and_orient,
    solve_in,
)
from .terms import Space, Term
from .training import Cells, Training, group_means

# The exact solver: every training row is a basis row.
#
# It finds the smallest space that holds a problem's solutions. A numerator of low rank needs one
# linear system, which is solved directly or by iteration. One of full rank needs a Krylov space.
# What neither suits gets the whole range of K.


# Relative to the trace of K: a smaller shift drowns in the rounding of K itself.
SMALLEST_SHIFT = 1e-12

# With fewer rows, a factorisation is as fast as iterating.
_ITERATE_FROM_ROWS = 2000
# Up to this many cells, a right-hand side for each costs little beside the factorisation. Their
# space then serves every problem with that shift.
_FEW_CELLS = 150

# Y'KY this much above its rounding leaves no doubt that KY has full rank.
_CLEAR_OF_ROUNDING = 1e8

# A Krylov space beyond this share of the rows is no cheaper than the whole range of K. It is
# tried if that leaves room for this many blocks, and checked each time it grows by this factor.
_KRYLOV_SHARE = 0.4
_FEWEST_BLOCKS = 8
_GROWTH = 1.3
# It has converged when its newest block adds less than this share to every feature.
_KRYLOV_TOLERANCE = 1e-8

# Of n x n, beside the kernel: its eigenvectors, LAPACK's work space and the problem's terms.
_MATRICES_FOR_WHOLE_SPACE = 10


def require_room_to_solve(problem: Problem, cells: Cells, n_components: float | None) -> None:
    """Refuse, before the kernel is computed, a problem that will need all of its eigenvectors."""
    counted = isinstance(n_components, int | np.integer)
    if not problem.is_function_of_kernel(cells) or (problem.has_full_rank and not counted):
        require_square_matrices(1 + _MATRICES_FOR_WHOLE_SPACE, cells.n_rows)


class ExactSolver:
    """Solves any number of problems on one kernel. Consecutive ones may share their space.

    `way` is "auto", "direct" or "iterative". `shared` says that many problems will come.
    """

    def __init__(
        self,
        spec: KernelSpec,
        training: Training,
        threads: int,
        way: str = "direct",
        *,
        shared: bool = False,
        progress: bool = False,
    ) -> None:
        self._basis, self._threads = RowBasis(training), threads
        self.cells, self._shared = self._basis.cells, shared
        n, d = training.X.shape[0], values_per_row(training.X)
        self._may_store = way == "direct" or (way == "auto" and has_room(8 * n * (n + 2 * d)))
        suits = n >= _ITERATE_FROM_ROWS and spec.name in SUITS_FLOAT32
        self._tiled: TiledKernel | None = None
        if spec.name == "precomputed" or (self._may_store and not (way == "auto" and suits)):
            self.kernel, self.rows, raw = training_kernel(spec, training.X, threads)
            self._stored = StoredKernel(raw, self._basis, threads)
        else:
            operators.require_room_to_iterate(n, d, self.cells.n_classes)
            self.rows = in_memory(training.X, copy=True)
            self.kernel = spec.settle(self.rows, threads)
            self._tiled = TiledKernel(self.kernel, self.rows, self._basis, threads, progress)
        self._last: tuple[Hashable, Space | None] | None = None
        self._krylov: tuple[int, Krylov, Space] | None = None

    @cached_property
    def _stored(self) -> StoredKernel:
        self._tiled = None  # and with it the float32 matrix
        require_square_matrices(1, self.cells.n_rows)
        raw = self.kernel.matrix(self.rows, threads=self._threads)
        return StoredKernel(raw, self._basis, self._threads)

    @property
    def _operator(self) -> StoredKernel | TiledKernel:
        """For many float64 products."""
        return self._stored if self._may_store or self._tiled is None else self._tiled

    def solve(self, problem: Problem, n_components: float | None) -> Solution:
        space = None
        if problem.is_function_of_kernel(self.cells):
            if not problem.has_full_rank:
                space = self._low_rank_space(problem)
            elif isinstance(n_components, int | np.integer):
                solution = self._solve_in_krylov_space(problem, int(n_components))
                if solution is not None:
                    return solution
        return solve_in(space or self._whole_space, problem, n_components)

    def _orthonormal(self, *blocks: Array) -> Array:
        """An orthonormal basis that spans the blocks' centred columns, and is centred."""
        columns = np.hstack([self._basis.roots, *blocks])
        with blas_threads(0, columns.shape[1]):
            Q = lapack.orthonormal(columns)
        return np.asarray(Q[:, 1:])

    def _signals(self, problem: Problem) -> Array:
        """An orthonormal basis of the centred indicators that a problem needs, and of targets."""
        cells, targets = self.cells, self._basis.targets
        n, k, root = cells.n_rows, len(cells), np.sqrt(cells.mass)[:, np.newaxis]
        margins = np.unique(cells.label), np.arange(cells.n_domains)
        if by_margins := problem.by_margins and k > max(_FEW_CELLS, sum(map(len, margins))):
            k = sum(map(len, margins))
        require_square_matrices(6 * k / n + 10 * (k / n) ** 2, n)
        if by_margins:
            member = (
                cells.label[:, np.newaxis] == margins[0],
                cells.domain[:, np.newaxis] == margins[1],
            )
            columns = root * np.hstack(member)
            axes = scipy.linalg.orth(columns - root * (root.T @ columns) / cells.total_mass, 1e-10)
        else:
            axes = scipy.linalg.qr(root)[0][:, 1:]
        contrasts = self._basis.on_rows(axes / root)
        return contrasts if targets is None else self._orthonormal(contrasts, targets[:, :-1])

    def _low_rank_space(self, problem: Problem) -> Space | None:
        trace = (self._tiled or self._stored).trace
        if problem.shift <= SMALLEST_SHIFT * trace:
            return None
        many = len(self.cells) > max(_FEW_CELLS, 4 * self.cells.n_classes)
        narrow = None
        if many or (self._tiled and not (self._shared and self._may_store)):
            narrow = Discriminant.of(problem, self.cells)
        key = narrow.key if narrow else (problem.shift, problem.ridge > 0, problem.by_margins)
        if self._last is None or self._last[0] != key:
            space = self._narrow_space(narrow, many) if narrow else None
            self._last = key, space or self._shifted_space(problem)
        return self._last[1]

    def _iterate(self, system: System, narrow: Discriminant | None) -> tuple[Array, Array] | None:
        """None where a factorisation is expected to be faster, or turns out to be."""
        if self._tiled is None:
            return None
        budget, (n, d), width = math.inf, self.rows.shape, system.right.shape[1]
        if self._may_store:
            step = operators.work_of_a_step(n, d, width, stored=self._tiled.is_stored)
            # A float32 factor, and the products and passes in float64 that go with it.
            budget = n * n * (n / 4 + 100 + 8 * max(width, min(len(self.cells), _FEW_CELLS))) / step
            if budget < operators.USUAL_STEPS:
                return None
        else:
            operators.require_room_to_iterate(n, values_per_row(self.rows), width)
        of_sums = narrow.beyond_identity if narrow else np.zeros_like
        solved = self._tiled.solve(system, of_sums, budget)
        if solved is None:  # nor will it do better on another system
            self._tiled = None
        return solved

    def _narrow_space(self, problem: Discriminant, many_cells: bool) -> Space | None:
        system = self._basis.system(problem)
        solved = self._iterate(system, problem)
        if solved is None and many_cells:
            solved = self._stored.solve(system)
        if solved is None:
            return None
        with blas_threads(1):
            Y, R = np.linalg.qr(self._basis.centered(solved[0]))
            return self._space(Y, solved[1] @ np.linalg.inv(R), self._tiled or self._stored)

    def _shifted_space(self, problem: Problem) -> Space | None:
        """The span of ``(K + shift I)^-1 C``, and with a ridge that of K times it too."""
        C, shift, ridged = self._signals(problem), problem.shift, problem.ridge > 0
        if shift == math.inf:
            kernel = self._operator
            Y = self._orthonormal(C, kernel.times(C)) if ridged else C
        else:
            solved = self._iterate(System(lambda Z: Z, shift, C), None)
            X = solved[0] if solved else lapack.solve(self._stored.matrix, shift, C)
            if X is None:
                return None
            kernel = self._tiled or self._stored
            Y = self._orthonormal(C, X) if ridged else self._orthonormal(X)
        return self._space(Y, kernel.times(Y), kernel)

    def _solve_in_krylov_space(self, problem: Problem, count: int) -> Solution | None:
        n, kernel = self.cells.n_rows, self._operator
        if self._krylov is None or self._krylov[0] < count:
            capacity = int(_KRYLOV_SHARE * n)
            if capacity < _FEWEST_BLOCKS * (self.cells.n_domains + count):
                return None
            signals = self._signals(problem)
            if capacity < _FEWEST_BLOCKS * (signals.shape[1] + 1 + count):
                return None
            require_square_matrices(5 * _KRYLOV_SHARE, n)
            # Any start will do that is not orthogonal to K's leading eigenvectors.
            start = self._orthonormal(signals, np.random.default_rng(0).normal(size=(n, count)))
            krylov = Krylov(kernel.times, kernel.trace, start, capacity, self._basis.centered)
            if not krylov.grow_to(_FEWEST_BLOCKS * start.shape[1]):
                return None
            self._krylov = count, krylov, self._space(krylov.V, krylov.KV, kernel)
        width, krylov, space = self._krylov
        while True:
            solution = solve_in(space, problem, count)
            with blas_threads(1):
                roots = self._basis.roots
                Y = space.weights @ solution.vectors / roots
                in_newest = krylov.V[:, krylov.newest].T @ Y
                added = np.linalg.norm(krylov.KV[:, krylov.newest] @ in_newest, axis=0)
                whole = np.linalg.norm(space.at_basis @ solution.vectors * roots, axis=0)
            if krylov.is_invariant or (added <= _KRYLOV_TOLERANCE * whole).all():
                return solution
            size = krylov.size
            if not krylov.grow_to(_GROWTH * size) and krylov.size == size:
                return None
            space = self._space(krylov.V, krylov.KV, kernel)
            self._krylov = width, krylov, space

    @cached_property
    def _whole_space(self) -> Space:
        """The range of K, from its eigenvectors. It holds the solutions of every problem."""
        require_square_matrices(_MATRICES_FOR_WHOLE_SPACE, self.cells.n_rows)
        kernel = self._stored
        values, vectors = lapack.eigh(kernel.matrix)
        rank = max(1, np.count_nonzero(values > max(10 * kernel.rounding, -2 * values[-1])))
        values, Y = np.maximum(values[:rank], kernel.rounding), vectors[:, :rank]
        Y = self._basis.centered(Y)
        return interruptibly(
            lambda: self._basis.space(Y, Y * values, np.diag(values), kernel.raw_means),
            long=Y.size * Y.shape[1] > lapack.LONG_WORK,
        )

    def _space(self, Y: Array, KY: Array, kernel: StoredKernel | TiledKernel) -> Space:
        def build() -> Space:
            norm = Y.T @ KY
            margin = _CLEAR_OF_ROUNDING * kernel.rounding * np.eye(len(norm))
            if lapack.cholesky_in_place(norm - margin):
                return self._basis.space(Y, KY, norm, kernel.raw_means)
            return self._basis.space(*_without_null_space(Y, KY, kernel.rounding), kernel.raw_means)

        with blas_threads(0, 2 * Y.shape[1]):
            return interruptibly(build, long=Y.size * Y.shape[1] > lapack.LONG_WORK)


def _without_null_space(Y: Array, KY: Array, rounding: float) -> tuple[Array, Array, Array]:
    """Drop the directions that K sends to zero, where each side of a problem is noise."""
    _, sizes, axes = scipy.linalg.svd(np.linalg.qr(KY, "r"), lapack_driver="gesvd")
    kept = axes[: max(1, np.count_nonzero(sizes > 10 * rounding))].T
    Y, KY = Y @ kept, KY @ kept
    values, vectors = lapack.eigh(Y.T @ KY)
    return Y, KY, (vectors * np.maximum(values, rounding)) @ vectors.T


# Algorithm 1 of Hu et al. (2019) to the letter, on dense n x n matrices.


_TERMS = (
    terms.DOMAIN_DISCREPANCY,
    terms.CLASS_DISCREPANCY,
    terms.MULTIDOMAIN_BETWEEN,
    terms.MULTIDOMAIN_WITHIN,
)


class PaperSolver:
    """Takes G, F, P and Q from the raw K, then centres K and adds ``eps I`` to it."""

    def __init__(self, spec: KernelSpec, training: Training, threads: int, eps: float) -> None:
        require_square_matrices(9 if training.weights is None else 12, len(training.labels))
        self.kernel, self.rows, K = training_kernel(
            replace(spec, centered=False), training.X, threads
        )
        self._basis = basis = RowBasis(training)
        self.cells = basis.cells
        if training.weights is None:
            G, F, P, Q = native.scatter_matrices(K, training.labels, training.domains, threads)
            Q *= len(K)
        else:  # the core's dense matrices take no weights, but they are the terms on all of K
            raw = basis.roots * K * basis.roots.T
            whole = basis.space(np.eye(len(K)), raw, raw, np.zeros(len(K)))
            G, F, P, Q = map(whole.scatter, _TERMS)
        self._matrices = dict(zip(_TERMS, (G, F, P, Q), strict=True))
        # With only eps beneath them, directions beyond the numerator's rank can look like signal.
        means = group_means(K, basis.cell_of_row, len(self.cells), training.masses)
        u = terms.representations(self.cells).forward(means)
        noise = 1e-14 * float(np.linalg.norm(u))
        self._rank = max(1, int(np.linalg.matrix_rank(u[1:] - u[0], tol=noise)))
        self._K, self._eps = K, eps
        self._raw_means = basis.center(K, threads)

    def _add(self, total: Array, weights: Mapping[Term, float]) -> Array:
        for term, weight in weights.items():
            total += weight * self._matrices[term]
        return total

    def solve(self, problem: Problem, n_components: float | None) -> Solution:
        assert not isinstance(problem.numerator, Skewed)
        numerator = self._add(np.zeros_like(self._K), problem.numerator)
        denominator = self._add(problem.norm * self._K, problem.denominator)
        np.fill_diagonal(denominator, denominator.diagonal() + self._eps)
        eigenvalues, B = generalized_eigh(numerator, denominator, self._rank)
        q = count_components(eigenvalues, n_components)
        eigenvalues, B = np.maximum(eigenvalues[:q], 0), B[:, :q]

        weights, Z = self._basis.centered(B), self._K @ B  # as centring a new row's kernel does
        space = self._basis.space(weights, Z, B.T @ Z, self._raw_means)
        vectors = scale_and_orient(np.eye(q), eigenvalues, space.at_basis, problem.whiten)
        return Solution(space, vectors, eigenvalues, self._basis.roots * B @ vectors)
