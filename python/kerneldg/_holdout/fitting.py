"""The whole fit of a projection: exact or on landmarks, and calibrated if that is asked for."""

from collections.abc import Iterable
from dataclasses import replace

from .._base import Array
from .._base.threads import blas_threads
from .._engine import fit as engine
from .._engine.fit import Specification
from .._engine.training import Training
from .._engine.weights import weigh_classes
from .._model.heads import Temperature
from .._model.seen import Seen
from .calibration import temper
from .folds import Trial
from .landmarks import Grouping, LandmarkFit, sample_for
from .novelty import observe


def _calibrated(
    spec: Specification,
    fit: engine.Fit,
    trial: Trial,
    solvers: Iterable[tuple[engine.Solver, Training]],
    grouping: Grouping | None,
) -> engine.Fit:
    """The same fit with a temperature, and with what was seen. `solvers` are the folds'."""
    models = (engine.solve(spec, solver, rows.names, rows).model for solver, rows in solvers)
    scores = trial.to_calibrate().scores(models, spec.threads, pairwise=spec.pairwise)
    with blas_threads(1):
        factor, held_out = temper(trial, scores, spec.class_weight)
        seen = observe(grouping, held_out, spec.threads) if grouping else Seen(held_out, None, None)
    assert fit.model.head is not None
    head = Temperature(fit.model.head, factor)
    return replace(fit, model=replace(fit.model, head=head, seen=seen))


def _training_rows(spec: Specification, data: Training, train: Array) -> Training:
    return weigh_classes(data.subset(train, pairwise=spec.pairwise)[0], spec.class_weight)


def solver_for(
    spec: Specification, data: Training, train: Array, *, shared: bool = False
) -> tuple[engine.Solver, Training]:
    """The solver that a fit to only the rows `train` would have, and those rows."""
    spec, rows = replace(spec, progress=False), _training_rows(spec, data, train)
    if spec.is_exact(len(train)):
        return engine.exact_solver(spec, rows, shared=shared), rows
    return LandmarkFit(spec, data.subset(train, pairwise=False)[0]).solver(), rows


def _fit_exactly(spec: Specification, training: Training) -> engine.Fit:
    weighted = weigh_classes(training, spec.class_weight)
    solver = engine.exact_solver(spec, weighted)
    fit = engine.solve(spec, solver, training.names, weighted)
    if not spec.calibrate:
        return fit
    kernel = replace(spec.kernel, bandwidth=solver.kernel.bandwidth, scale=1.0)
    del solver  # and its matrix
    trial, same = Trial.of(training, spec.seed), replace(spec, kernel=kernel, landmarks=None)
    solvers = (solver_for(same, training, fold.train) for fold in trial.folds)
    grouping = None if spec.pairwise else Grouping.of(sample_for(training, spec.seed), spec.seed)
    return _calibrated(spec, fit, trial, solvers, grouping)


def calibrated(landmarks: LandmarkFit, fit: engine.Fit) -> engine.Fit:
    """If that is asked for. The folds come from the sample's moments."""
    if not (spec := landmarks.spec).calibrate:
        return fit
    trial = landmarks.grouping.trial
    rows = (_training_rows(spec, trial.data, fold.train) for fold in trial.folds)
    solvers = zip(landmarks.folds.solvers(), rows, strict=True)
    return _calibrated(spec, fit, trial, solvers, landmarks.grouping)


def fit_as_specified(spec: Specification, training: Training) -> engine.Fit:
    """The whole fit of a projection to rows in memory."""
    with blas_threads(spec.threads, n := len(training.labels)):
        if spec.is_exact(n):
            return _fit_exactly(spec, training)
        landmarks = LandmarkFit(spec, training)
        fit = engine.solve(spec, landmarks.solver(), training.names, training)
        return calibrated(landmarks, fit)
