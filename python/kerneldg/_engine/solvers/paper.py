"""Algorithm 1 of Hu et al. (2019) to the letter, on dense n x n matrices."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..._base import Array, native
from ..data.cells import group_means
from ..data.kernel_spec import KernelSpec, require_square_matrices, training_kernel
from ..data.training import Training
from ..linalg.lapack import generalized_eigh
from ..problems import terms
from ..problems.problem import Problem, Skewed, Solution, count_components, scale_and_orient
from ..problems.space import Term
from .row_basis import RowBasis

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
