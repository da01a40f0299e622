"""The centred kernel of all training rows, stored or in tiles, and linear systems in it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import count

import numpy as np
import scipy.linalg

from .._base import Array, Rows, native
from .._base.checks import warn
from .._base.rows import near_origin
from .._base.system import has_room, progress_bar, require_memory
from .._base.threads import blas_threads
from . import lapack
from .kernels import SUITS_FLOAT32
from .krylov import REMEMBERED_STEPS, ConjugateResiduals, Operator, System, size_of
from .moments import Response, ResponseMap
from .problem import Discriminant
from .terms import Space
from .training import Cells, Training, group_sums

# Spaces whose basis rows are the training rows.
#
# A row of weight w stands for w equal rows. With S the diagonal of the weights' square roots, the
# repeated rows' problem is that of the kernel ``S K S``, in which a vector over the repeated rows
# becomes S times its values on the distinct ones. Here and in the solvers, K and Y are in that
# form.


class RowBasis:
    def __init__(self, training: Training) -> None:
        self._weights = weights = training.weights
        self.cells, self.cell_of_row = Cells.of(training.labels, training.domains, weights)
        self.roots = np.sqrt(training.masses)[:, np.newaxis]  # what a vector of ones becomes
        self.shares = training.masses / self.cells.total_mass
        self.targets, self._mean = None, 0.0
        if training.values is not None:
            targets = ResponseMap.of(training.values)(training.values)
            self.targets = self.roots * (targets - np.average(targets, axis=0, weights=weights))
            self._mean = float(np.average(training.values, weights=weights))

    def center(self, K: Array, threads: int) -> Array:
        """Turn the raw kernel, in place, into the centred and weighted one. Return its means."""
        if self._weights is None:
            return native.center_gram(K, threads)
        means: Array = K @ self.shares
        across = means - means @ self.shares
        for row, mean, root in zip(K, means, self.roots[:, 0], strict=True):
            row -= across + mean
            row *= root * self.roots[:, 0]
        return means

    def centered(self, Y: Array) -> Array:
        """Y less the mean of each column."""
        return np.asarray(
            Y - self.roots * (np.einsum("i,ij->j", self.roots[:, 0], Y) / self.cells.total_mass)
        )

    def cell_sums(self, Y: Array) -> Array:
        roots = self.roots[:, 0].astype(Y.dtype, copy=False)  # or scipy would convert all of Y
        return group_sums(Y, self.cell_of_row, len(self.cells), roots)

    def on_rows(self, of_cells: Array) -> Array:
        """The vectors that have these values on each cell's rows."""
        return np.asarray(self.roots * of_cells[self.cell_of_row])

    def system(self, problem: Discriminant) -> System:
        def weigh(Z: Array) -> Array:
            return np.asarray(Z + self.on_rows(problem.beyond_identity(self.cell_sums(Z))))

        right = self.on_rows(problem.between / np.sqrt(self.cells.mass)[:, np.newaxis])
        return System(weigh, problem.shift, right)

    def space(self, Y: Array, KY: Array, norm: Array, raw_means: Array) -> Space:
        means = self.cell_sums(KY) / self.cells.mass[:, np.newaxis]
        weights, at_basis = (Y, KY) if self._weights is None else (Y * self.roots, KY / self.roots)
        # From residuals: total minus between-cell scatter would cancel when the fit is tight.
        residuals = at_basis - means[self.cell_of_row]
        residuals *= self.roots
        labelled = self.cells.is_labelled[self.cell_of_row]
        known, rest = residuals if labelled.all() else residuals[labelled], residuals[~labelled]
        T = self.targets
        return Space(
            cells=self.cells,
            weights=weights,
            offset=raw_means @ weights,
            at_basis=at_basis,
            means=means,
            spread=known.T @ known,
            unlabelled_spread=rest.T @ rest if len(rest) else 0.0,
            norm=norm,
            loads=self.cell_sums(Y),
            response=None if T is None else Response(T.T @ T, T.T @ KY, T.T @ Y, self._mean),
        )


# The centred kernel as a float64 matrix, and solving with it by a factorisation.


# A centred trace within this many roundings of zero holds no signal.
_LEAST_VARIATION = 100
_DIRECT_TOLERANCE = 1e-10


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
        return lapack.times(self.matrix, Y)

    def solve(self, system: System) -> tuple[Array, Array] | None:
        """X and KX. The factor leaves out only N, which takes a few steps to make up for."""
        if (inverse := lapack.inverse(self.matrix, system.shift)) is None:
            return None
        solver, steps = ConjugateResiduals(system, self.times, inverse), count()
        X, KX, size = solver.reduce(
            system.right, _DIRECT_TOLERANCE, lambda _: next(steps) < 2 * REMEMBERED_STEPS
        )
        return (X, KX) if size <= _DIRECT_TOLERANCE else None


# The centred kernel as an operator, and solving with it by iteration.
#
# The steps use float32 products, from a stored matrix or from tiles that are computed afresh. A
# float64 product, always from tiles, then gives the true residual for the next round of steps.


# Of the residual, for a right-hand side of length 1. The features then err by less.
_TOLERANCE = 1e-7
# One round gains at most this much, which float32 can vouch for.
_GAIN_OF_A_ROUND = 2e-4
_MOST_STEPS = 300
USUAL_STEPS = 20
# The rate of convergence is judged from this many steps on.
_FIRST_VERDICT = 6

# Half of the float32 matrix is kept, up to this size. Beyond it, only if it is dear to compute.
_STORED_BYTES = 1.2e9
_DEAR_COLUMNS = 100

# Of the preconditioner: its rank over the root of the rows, and what keeps its factor in float32.
_RANK_PER_ROOT = 5
_JITTER = 1e-4
_LEAST_SHIFT = 1e-6


def _rank(n: int) -> int:
    return min(n, round(_RANK_PER_ROOT * math.sqrt(n)))


def require_room_to_iterate(n: int, d: int, width: int) -> None:
    require_memory(
        n * (8 * _rank(n) + 24 * d + 24 * REMEMBERED_STEPS * width),
        f"An exact fit of {n:,} rows",
        "Use landmarks, as in n_landmarks=1000, or fewer rows.",
        "Use fewer rows, or the method mda.",
    )


def stores_matrix(n: int, d: int) -> bool:
    wanted = 2 * n * n <= _STORED_BYTES or d > _DEAR_COLUMNS
    return wanted and has_room(4 * n * n)


def work_of_a_step(n: int, d: int, width: int, *, stored: bool) -> float:
    """In float32 multiply-adds. A stored matrix comes from memory no faster than for 12 columns."""
    return n * n * (max(width, 12) if stored else (d + native.WORK_OF_A_KERNEL_VALUE) / 2 + width)


def work_of_a_solve(n: int, d: int, width: int) -> float:
    """The same for the usual steps and two float64 products, on a machine with memory to spare."""
    afresh = work_of_a_step(n, d, width, stored=False)
    stored = 2 * n * n <= _STORED_BYTES * (4 if d > _DEAR_COLUMNS else 1)
    return USUAL_STEPS * work_of_a_step(n, d, width, stored=stored) + 4 * afresh


class _Watch:
    """Counts the steps, shows them, and stops those that will take more than `budget`."""

    def __init__(self, budget: float, advance: Callable[[int], object]) -> None:
        self._budget, self._advance = budget, advance
        self._steps = self._shown = 0

    def __call__(self, size: float) -> bool:
        done = max(math.log(size) / math.log(_TOLERANCE), 1e-3)
        self.show(done)
        self._steps += 1
        # Convergence gathers speed, so half of what the rate so far foretells.
        slow = self._steps > _FIRST_VERDICT and self._steps * (1 / done - 1) / 2 > self._budget
        return self._steps <= _MOST_STEPS and not slow

    def show(self, done: float) -> None:
        self._advance(more := max(0, int(100 * done) - self._shown))
        self._shown += more


class TiledKernel:
    """It never holds the float64 matrix."""

    def __init__(
        self, kernel: native.Kernel, rows: Rows, basis: RowBasis, threads: int, progress: bool
    ) -> None:
        self._kernel, self._rows, self._basis = kernel, rows, basis
        self._threads, self._progress = threads, progress
        self._diagonal = np.ones(rows.shape[0])
        if kernel.name not in SUITS_FLOAT32:
            blocks = (rows[i : i + 64] for i in range(0, rows.shape[0], 64))
            self._diagonal = np.concatenate([kernel.matrix(b).diagonal() for b in blocks])
        self.trace = float(self._diagonal @ basis.roots[:, 0] ** 2)  # a bound on the centred one
        self.rounding = rounding_of(self.trace)
        self.raw_means = np.empty(0)  # from the first float64 product

    def _centered(self, raw: Operator, Y: Array) -> Array:
        basis = self._basis
        return basis.centered(basis.roots * raw(basis.roots * basis.centered(Y)))

    def _exact_product(self, coef: Array) -> Array:
        product = partial(self._kernel.gram_product, self._rows, threads=self._threads)
        if len(self.raw_means):
            return product(coef)
        shares = self._basis.shares
        both = product(np.column_stack([coef, shares]))
        self.raw_means = both[:, -1].copy()
        mean_square = self._basis.cells.total_mass * float(shares @ self.raw_means)
        require_variation(self.trace - mean_square, self.rounding)
        return both[:, :-1]

    def times(self, Y: Array) -> Array:
        return self._centered(self._exact_product, Y)

    @cached_property
    def _rough(self) -> tuple[native.Kernel, Rows]:
        """The same kernel in float32, where that can hold it."""
        if self._kernel.name not in SUITS_FLOAT32:
            return self._kernel, self._rows
        return replace(self._kernel, bandwidth=1.0), near_origin(self._rows, self._kernel.bandwidth)

    @cached_property
    def is_stored(self) -> bool:
        return self._kernel.name in SUITS_FLOAT32 and stores_matrix(*self._rows.shape)

    @cached_property
    def _rough_product(self) -> Operator:
        (kernel, rows), threads = self._rough, self._threads
        if self.is_stored:
            return kernel.stored_product(rows, threads)
        return partial(kernel.gram_product, rows, threads=threads)

    @cached_property
    def _nystrom(self) -> tuple[Array, Array, Array, float]:
        """F, with ``F F'`` near K; F'F; F's sums in each cell; the mean diagonal of the rest."""
        (kernel, rows), basis, n = self._rough, self._basis, len(self._diagonal)
        chosen = np.sort(np.random.default_rng(0).choice(n, _rank(n), replace=False))
        F = kernel.matrix(rows, rows[chosen], threads=self._threads)
        inner = F[chosen].astype(np.float64)
        inner[np.diag_indices_from(inner)] += _JITTER * inner.diagonal().mean() + 1e-30
        # Waking the BLAS's threads would slow the core's next calls by more than a small job takes.
        with blas_threads(self._threads, len(chosen)):
            lower = scipy.linalg.cholesky(inner, lower=True, check_finite=False).astype(F.dtype)
            gram = np.zeros(inner.shape)
            blocks = [slice(start, start + 4096) for start in range(0, n, 4096)]
            for block in blocks:
                F[block] = scipy.linalg.solve_triangular(
                    lower, F[block].T, lower=True, overwrite_b=True, check_finite=False
                ).T
            missed = (self._diagonal - np.einsum("ij,ij->i", F, F)) @ basis.roots[:, 0] ** 2 / n
            mean = basis.shares.astype(F.dtype) @ F
            for block in blocks:
                F[block] -= mean
                F[block] *= basis.roots[block].astype(F.dtype)
                gram += F[block].T @ F[block]
        return F, gram, basis.cell_sums(F).astype(np.float64), max(float(missed), 0)

    def _preconditioner(self, system: System, of_sums: Operator) -> Operator:
        """``(N F F' + shift I)^-1`` by Woodbury's identity, up to a factor."""
        F, gram, sums, missed = self._nystrom
        shift = max(system.shift + missed, _LEAST_SHIFT * float(np.trace(gram)))
        small = gram + sums.T @ of_sums(sums) + shift * np.eye(len(gram))
        factors, across = scipy.linalg.lu_factor(small, check_finite=False), F.T.copy()

        def apply(V: Array) -> Array:
            along = scipy.linalg.lu_solve(
                factors, native.matrix_product(across, V, self._threads), check_finite=False
            )
            back = native.matrix_product(F, along, self._threads).astype(np.float64)
            return np.asarray(V - system.weigh(back))

        return apply

    def solve(self, system: System, of_sums: Operator, budget: float) -> tuple[Array, Array] | None:
        """X and KX. `of_sums` is ``N - I`` on the cells' sums.

        With a finite `budget` of steps, None says that they would not do.
        """
        _ = self._nystrom
        with blas_threads(1), progress_bar(100, "solving", self._progress) as advance:
            precondition, watch = self._preconditioner(system, of_sums), _Watch(budget, advance)
            X, KX, size = np.zeros(system.right.shape), np.zeros(system.right.shape), 1.0
            rough = partial(self._centered, self._rough_product)
            for times in (rough,) if budget < math.inf else (rough, self.times):
                solver = ConjugateResiduals(system, times, precondition)
                X, KX, size = self._refine(system, solver, X, KX, watch)
                if size <= _TOLERANCE:
                    watch.show(1)
                    return X, KX
        if budget < math.inf:
            return None
        warn(
            f"The iterative solver stopped at a relative residual of {size:.1e}, so the features "
            "are no more exact than that. Use a smoother kernel or stronger regularisation, "
            "solver='direct' if memory allows, or landmarks."
        )
        return X, KX

    def _refine(
        self, system: System, solver: ConjugateResiduals, X: Array, KX: Array, watch: _Watch
    ) -> tuple[Array, Array, float]:
        """Rounds of steps, for as long as they gain. Return the residual's size too."""
        residual, drift = system.right - system.apply(X, KX), math.inf
        while (size := size_of(residual)) > _TOLERANCE:
            goal = _GAIN_OF_A_ROUND * size
            goal = _TOLERANCE if goal < 10 * _TOLERANCE else goal
            more, K_more, reached = solver.reduce(residual, goal, watch)
            if not more.any():
                break
            X, foreseen = X + more, KX + K_more
            # The last correction is so small that its float32 product is exact enough.
            if reached <= _TOLERANCE and drift * size_of(more) <= _TOLERANCE:
                return X, foreseen, reached
            KX = self.times(X)
            drift = size_of(system.weigh(KX - foreseen)) / size_of(more)
            residual = system.right - system.apply(X, KX)
            if reached > goal or size_of(residual) > size / 2:
                break
        return X, KX, size_of(residual)
