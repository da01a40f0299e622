"""From a specification and a solver to a model."""

from dataclasses import dataclass, replace
from typing import Protocol

from .._base import Array, Rows
from .._base.native import Kernel
from .._base.threads import blas_threads
from .._model.heads import NearestHead
from .._model.model import Model
from .._model.record import Head
from .._model.steps import CenterBatch, Expansion
from .data.cells import UNLABELLED, Cells
from .data.moments import Stream
from .data.names import Names
from .data.training import Training
from .heads import gaussian_head, least_squares_head
from .problems.problem import Problem, Solution
from .solvers.exact import ExactSolver, require_room_to_solve
from .solvers.nystrom import LandmarkSolver
from .solvers.paper import PaperSolver
from .specification import Specification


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
        state = Stream(spec.kernel, solver.features, solver.moments)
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
