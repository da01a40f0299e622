"""What the projection methods share: fitting through the engine, and applying the result."""

from collections.abc import Callable, Hashable
from numbers import Integral
from typing import Any, Protocol, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)

from .. import _native
from .._checks import check_choice, check_kernel, check_number, warn
from .._engine.cells import UNLABELLED, Cells
from .._engine.exact import ExactSolver
from .._engine.heads import Head, NearestHead
from .._engine.problem import Problem, Solution
from .._engine.projection import Projection
from .._engine.threads import blas_threads
from .._engine.training import KernelSpec, Training
from .._typing import Array
from .validation import FitInput, Target, UsesDomains, all_or_nothing, read_fit_input, read_rows

# Where the numerator has full rank, n_components=None keeps this many, or c - 1 if that is more.
DEFAULT_COMPONENTS = 10


class Solver(Protocol):
    kernel: _native.Kernel
    rows: Array
    cells: Cells

    def solve(self, problem: Problem, n_components: float | None) -> Solution: ...


class KernelProjection(
    UsesDomains, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """A method supplies its parameters, `_check_weights` and `_problem`."""

    n_components: float | None
    kernel: str
    bandwidth: float | str
    bandwidth_scale: float
    degree: int
    coef0: float
    target_centering: str
    n_jobs: int | None

    # Whether unlabelled target rows take part in the fit.
    _uses_unlabelled = False
    _needs_ids = True

    @property
    def _target(self) -> Target:
        return None

    def _check_weights(self) -> None:
        """Refuse bad values of the method's own parameters."""
        raise NotImplementedError

    def _problem(self, cells: Cells) -> Problem:
        """The method's weights on the scatter terms."""
        raise NotImplementedError

    def _check_params(self) -> None:
        if isinstance(self.n_components, Integral):
            check_number("n_components", self.n_components, 1, integer=True)
        else:
            name = "n_components, unless it is an integer count,"
            check_number(name, self.n_components, 0, 1, strict=True, also=[None])
        kernels = (*_native.KERNELS, "precomputed")
        check_kernel(self.kernel, self.bandwidth, self.degree, self.coef0, kernels)
        check_number("bandwidth_scale", self.bandwidth_scale, strict=True)
        check_choice("target_centering", self.target_centering, ("source", "batch"))
        _native.threads_from(self.n_jobs)
        self._check_weights()

    @property
    def _threads(self) -> int:
        return _native.threads_from(self.n_jobs)

    @property
    def _pairwise(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "precomputed"

    def _kernel_spec(self) -> KernelSpec:
        return KernelSpec(
            self.kernel, self.bandwidth, self.bandwidth_scale, self.degree, self.coef0
        )

    def _solver_key(self) -> Hashable:
        """Estimators with equal keys can share a solver."""
        return self._kernel_spec()

    def _automatic(self, n_rows: int) -> dict[str, float]:
        """What each parameter that may be "auto" then stands for."""
        return {}

    def _weight(self, name: str, n_rows: int) -> float:
        value = getattr(self, name)
        return self._automatic(n_rows)[name] if isinstance(value, str) else float(value)

    def _solver(self, training: Training) -> Solver:
        return ExactSolver(self._kernel_spec(), training, self._threads)

    def fit(self, X: Any, y: Any = None, groups: Any = None, *, sample_domain: Any = None) -> Self:
        """Learn the projection. If this fails, an earlier fit stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)
            The rows of all source domains, or their (n, n) kernel if it is precomputed.
        y : array-like of shape (n,)
            Their labels or values. Unsupervised methods ignore it.
        groups : array-like of shape (n,), optional
            Their domain ids, of any sortable type.
        sample_domain : array-like of shape (n,), optional
            The same, under a name that cross-validation passes on without metadata routing. It
            wins over `groups`. Here a negative id marks an unlabelled target row, whose label is
            never read.

        Returns
        -------
        self
        """
        with all_or_nothing(self):
            self._check_params()
            self._fit(self._read(X, y, groups, sample_domain, self._target))
        return self

    def _read(self, X: Any, y: Any, groups: Any, sample_domain: Any, target: Target) -> FitInput:
        options = {
            "pairwise": self._pairwise,
            "uses_unlabelled": self._uses_unlabelled,
            "needs_ids": self._needs_ids,
        }
        return read_fit_input(self, X, y, groups, sample_domain, target=target, **options)

    def _components(self, problem: Problem, cells: Cells) -> float | None:
        if self.n_components is None and problem.has_full_rank:
            return max(DEFAULT_COMPONENTS, cells.n_classes - 1 if self._target else 0)
        return self.n_components

    def _fit(self, given: FitInput) -> None:
        training = given.training
        with blas_threads(self._threads, len(training.labels)):
            solver = self._solver(training)
            problem = self._problem(solver.cells)
            solution = solver.solve(problem, self._components(problem, solver.cells))
        self.domains_ = given.domains
        with blas_threads(self._threads, len(solution.vectors)):
            self._adopt(solver, solution, given.kept)
            if self._target is not None:
                self._head_ = self._make_head(solution, training)
        if self._target == "classes":
            self.classes_ = given.classes

    def _adopt(self, solver: Solver, solution: Solution, kept: Array | None) -> None:
        kernel, q = solver.kernel, len(solution.eigenvalues)
        if isinstance(self.n_components, Integral) and q < self.n_components:
            warn(f"n_components={self.n_components} is more than the rank, {q}; keeping {q}.")
        weights = solution.space.weights @ solution.vectors
        self.dual_coef_ = weights if solution.dual_coef is None else solution.dual_coef
        if self._pairwise and kept is not None:  # new rows bring a column for each given row
            weights, compact = np.zeros((self.n_features_in_, q)), weights
            weights[kept] = compact
        offset = solution.space.offset @ solution.vectors
        self._projection_ = Projection(kernel, solver.rows, weights, offset)
        self.eigenvalues_, self.n_components_ = solution.eigenvalues, q
        self.cell_counts_ = solver.cells.table
        whiten = self._problem(solver.cells).whiten
        norms = (solution.vectors * (solution.space.norm @ solution.vectors)).sum(axis=0)
        self._distortion_ = norms * (solution.eigenvalues if whiten else 1)  # diag(B'KB)
        self.bandwidth_ = None if kernel.name in ("linear", "precomputed") else kernel.bandwidth

    def _make_head(self, solution: Solution, training: Training) -> Head:
        """The nearest labelled training row. A search scores plain transformers with it too."""
        known = training.labels != UNLABELLED
        features = (solution.space.at_basis @ solution.vectors)[known]
        return NearestHead(features, training.answers[known], solution.space.cells.n_classes)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _map_features(self, X: Any, function: Callable[[Array], Array]) -> Array:
        """Apply `function` to the features of X, a chunk of rows at a time."""
        X, threads = read_rows(self, X), self._threads
        if self.target_centering == "batch":
            features = self._projection_(X, threads)
            return function(features - features.mean(axis=0))
        out = None
        # The head's small products must not wake the BLAS's threads between native calls.
        with blas_threads(threads if self._pairwise else int(X.shape[0] > 256)):
            for rows in _native.row_slices(X):
                values = function(self._projection_(X[rows], threads))
                if out is None:
                    out = np.empty((X.shape[0], *values.shape[1:]), values.dtype)
                out[rows] = values
        return np.asarray(out)

    def transform(self, X: Any) -> Array:
        """Project rows from any domain.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new, d)
            New rows, or their (n_new, n) kernel against the training rows if it is precomputed.

        Returns
        -------
        ndarray of shape (n_new, n_components_)
            The features, in float64.
        """
        return self._map_features(X, lambda Z: Z)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self._pairwise
        return tags
