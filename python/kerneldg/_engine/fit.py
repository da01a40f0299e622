"""From a specification and a solver to a model."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np
import scipy.linalg

from .._base import Array, Rows, Target
from .._base.native import Kernel
from .._base.rows import fingerprint
from .._base.threads import blas_threads
from .._model.heads import LeastSquaresHead, LinearHead, NearestHead
from .._model.model import Model
from .._model.record import Head
from .._model.seen import GROUP_ROWS
from .._model.steps import CenterBatch, Expansion
from .exact import ExactSolver, PaperSolver, require_room_to_solve
from .kernels import KernelSpec
from .moments import Stream
from .nystrom import LandmarkSolver
from .problem import Method, Problem, Solution
from .terms import POOLED_WITHIN, TOTAL, pooled_class_means
from .training import UNLABELLED, Cells, Names, Training
from .weights import ClassWeight, lifted

# All that a fit depends on, apart from the data.


# Where the numerator has full rank, n_components=None keeps this many, or c - 1 if that is more.
DEFAULT_COMPONENTS = 10


@dataclass(frozen=True, eq=False)
class Specification:
    """Its values are valid, and mean what the parameters of `MDA` do."""

    method: Method
    kernel: KernelSpec
    target: Target = "classes"
    head: str | None = "gaussian"  # None for a plain transformer
    n_components: float | None = None
    center_batch: bool = False
    class_weight: ClassWeight = None
    landmarks: Literal["auto"] | int | Rows | None = "auto"
    seed: int = 0
    threads: int = 0
    progress: bool = False
    solver: str = "auto"
    calibration: str | None = None  # which the engine leaves to its caller

    @property
    def pairwise(self) -> bool:
        return self.kernel.name == "precomputed"

    @property
    def exact_only(self) -> bool:
        return self.pairwise or self.method.literal_eps is not None

    @property
    def can_stream(self) -> bool:
        """Whether moments are enough, so that rows can be added a chunk at a time."""
        return not (self.exact_only or self.landmarks is None or self.head == "1nn")

    @property
    def solver_key(self) -> Hashable:
        """Specifications with equal keys can share a solver."""
        given = self.landmarks
        landmarks = given if isinstance(given, str | int | None) else fingerprint(given)
        named = self.class_weight
        weights = named if isinstance(named, str | None) else tuple(named.items())
        return self.kernel, landmarks, self.seed, self.method.literal_eps, weights, self.solver

    def is_exact(self, n_rows: int) -> bool:
        """Whether every row is a basis row. Too few rows have no averages."""
        if self.exact_only or self.landmarks is None:
            return True
        return n_rows < GROUP_ROWS and isinstance(self.landmarks, str | int)

    def components(self, problem: Problem, cells: Cells) -> float | None:
        """A count, a share of the eigenvalues' sum, or None for all."""
        if self.n_components is None and problem.has_full_rank:
            return max(DEFAULT_COMPONENTS, cells.n_classes - 1 if self.target else 0)
        return self.n_components


# Fitting the heads that need only the moments of the features.


# The least within-class variance, as a share of a feature's whole variance. Without it, classes
# with no spread would have no covariance to invert.
_VARIANCE_FLOOR = 1e-12


def gaussian_head(solution: Solution) -> LinearHead:
    """Class means, one pooled covariance and class priors, all from the space's moments."""
    space, vectors = solution.space, solution.vectors
    counts = space.cells.class_mass
    priors = counts / counts.sum()
    means = pooled_class_means(space) @ vectors  # (c, q)
    covariance = vectors.T @ space.scatter(POOLED_WITHIN) @ vectors / counts.sum()
    # Gamma^-1/2 gives the features very different scales.
    scale = np.sqrt(np.maximum(covariance.diagonal(), 0) + priors @ means**2)
    scale[scale == 0] = 1
    variances, axes = scipy.linalg.eigh(covariance / np.outer(scale, scale), check_finite=False)
    whitening = axes / np.sqrt(np.maximum(variances, _VARIANCE_FLOOR)) / scale[:, np.newaxis]
    white_means = means @ whitening
    bias = np.log(priors) - (white_means**2).sum(axis=1) / 2
    return LinearHead(whitening @ white_means.T, bias)


def least_squares_head(solution: Solution) -> LeastSquaresHead:
    space, vectors = solution.space, solution.vectors
    assert space.response is not None
    gram = vectors.T @ space.scatter(TOTAL) @ vectors
    scale = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    inverse = scipy.linalg.pinvh(gram / np.outer(scale, scale), rtol=_VARIANCE_FLOOR)
    weights = inverse @ (space.response.on_features[-1] @ vectors / scale) / scale
    return LeastSquaresHead(weights, float(space.response.mean))


class Solver(Protocol):
    kernel: Kernel
    rows: Rows
    cells: Cells

    def solve(self, problem: Problem, n_components: float | None) -> Solution: ...


@dataclass(frozen=True, eq=False)
class Fit:
    """A model, and what else the fit found."""

    model: Model
    names: Names
    cells: Cells
    eigenvalues: Array  # (q,)
    dual_coef: Array  # (L, q)
    distortion: Array  # (q,), the diagonal of B'KB
    landmarks: Rows | None
    state: Stream | Training | None  # what more rows can be added to


def exact_solver(spec: Specification, training: Training, *, shared: bool = False) -> Solver:
    """For rows whose weights include those of their classes. `shared`: many problems will come."""
    training = lifted(training)
    if spec.method.literal_eps is not None:
        return PaperSolver(spec.kernel, training, spec.threads, spec.method.literal_eps)
    cells = Cells.of(training.labels, training.domains, training.weights)[0]
    problem = spec.method.problem(cells)
    require_room_to_solve(problem, cells, spec.components(problem, cells))
    return ExactSolver(
        spec.kernel, training, spec.threads, spec.solver, shared=shared, progress=spec.progress
    )


def solve(spec: Specification, solver: Solver, names: Names, training: Training | None) -> Fit:
    """Solve the method's problem. `training` is None if only its moments were kept."""
    problem = spec.method.problem(solver.cells)
    solution = solver.solve(problem, spec.components(problem, solver.cells))
    with blas_threads(spec.threads, len(solution.vectors)):
        return finish(spec, solver, solution, names, training)


def _expansion(solver: Solver, solution: Solution) -> Expansion:
    space, vectors = solution.space, solution.vectors
    free = isinstance(solver, LandmarkSolver) and bool(solver.features.free_of_rows)
    weights, offset = space.weights @ vectors, space.offset @ vectors
    return Expansion(solver.kernel, solver.rows, weights, offset, free)


def make_head(
    spec: Specification, solver: Solver, solution: Solution, training: Training | None
) -> Head:
    continuous = spec.target == "continuous"
    if spec.head == "gaussian":
        return least_squares_head(solution) if continuous else gaussian_head(solution)
    assert training is not None
    if isinstance(solver, LandmarkSolver):
        features = _expansion(solver, solution)(training.X, spec.threads)
    else:
        features = solution.space.at_basis @ solution.vectors
    known, n_classes = training.labels != UNLABELLED, 0 if continuous else solver.cells.n_classes
    return NearestHead(features[known], training.answers[known], n_classes)


def finish(
    spec: Specification, solver: Solver, solution: Solution, names: Names, training: Training | None
) -> Fit:
    """Turn a solution into a model."""
    expansion, vectors = _expansion(solver, solution), solution.vectors
    head = None if spec.head is None else make_head(spec, solver, solution, training)
    model = Model(
        n_inputs=solver.rows.shape[0 if spec.pairwise else 1],
        steps=(expansion, CenterBatch()) if spec.center_batch else (expansion,),
        head=head,
        classes=names.classes if head and len(names.classes) else None,
    )
    state: Stream | Training | None = None
    if isinstance(solver, LandmarkSolver):
        state = Stream(spec.kernel, solver.features, solver.as_given)
    elif spec.can_stream and training is not None:
        state = replace(training, X=solver.rows)
    norms = (vectors * (solution.space.norm @ vectors)).sum(axis=0)
    return Fit(
        model=model,
        names=names,
        cells=solver.cells,
        eigenvalues=solution.eigenvalues,
        dual_coef=expansion.weights if solution.dual_coef is None else solution.dual_coef,
        distortion=norms * (solution.eigenvalues if spec.method.whiten else 1),
        landmarks=solver.rows if isinstance(solver, LandmarkSolver) else None,
        state=state,
    )
