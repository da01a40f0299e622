"""The whole fit of a projection: exact or on as many landmarks as pay, and then calibrated."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from .._base import Array, Rows
from .._base.native import Kernel
from .._base.rows import divided, in_memory, members_of, stack
from .._base.threads import blas_threads
from .._engine import fit as engine
from .._engine.averages import Averages
from .._engine.fit import Specification
from .._engine.kernels import SUITS_FLOAT32, KernelSpec
from .._engine.lapack import solve_positive
from .._engine.linear import landmark_ridge
from .._engine.moments import (
    FeatureMap,
    Moments,
    ResponseMap,
    Stream,
    most_landmarks,
    require_room_for_landmarks,
)
from .._engine.nystrom import LandmarkSolver
from .._engine.sampling import Sample, row_hashes
from .._engine.training import UNLABELLED, Names, Source, Training
from .._engine.weights import ClassWeight, balancing, class_masses, weigh_classes
from .._model.record import softmax
from .._model.seen import GROUP_ROWS
from .calibration import calibrated, inverse_temperature
from .folds import Trial
from .landmarks import (
    FEWEST,
    MEDIAN_ROWS,
    MOST,
    USUAL,
    FoldMoments,
    Grouping,
    moments_of,
    sample_for,
    usual_count,
)
from .novelty import ORDINARY

# Halving the count is worth a second pass over the sample if the data is this many times as large.
_FAR_MORE = 8
# A given count is kept up to this many, or up to the number of rows.
_ALWAYS_GRANTED = 1000

# What a doubling must gain: in Brier score, where it is about a fifth of a point of accuracy,
# or as a share of a continuous target's variance.
_WORTHWHILE = 0.0035
# The most work of a pass beyond the usual count, in multiply-adds: about a minute on two cores.
_AFFORDABLE = 4e12
# Of the ridge regression that judges a count. It is the default of MDA and KFD.
_SHIFT = 0.5

# `partial_fit` adds landmarks, up to this many in all, for a domain of which they span less than
# this share of what they span of the earlier rows.
_MOST_IN_A_STREAM, _APART = 1152, 0.9
_JITTER = 1e-6
# A stream keeps about this many rows to calibrate on, and at least this many of each class.
_KEPT_ROWS, _KEPT_OF_A_CLASS = 4000, 30


def _granted(count: int, n_rows: int) -> int:
    return min(count, max(_ALWAYS_GRANTED, n_rows))


def require_room(spec: Specification, n_rows: int) -> None:
    """Refuse landmarks that memory cannot hold, before any work."""
    if isinstance(spec.landmarks, int):
        require_room_for_landmarks(_granted(spec.landmarks, n_rows))
    elif not isinstance(spec.landmarks, str | None):
        require_room_for_landmarks(spec.landmarks.shape[0])


def settled_kernel(spec: KernelSpec, sample: Sample, threads: int) -> Kernel:
    """The bandwidth is that of rows, as averages lie closer together."""
    return spec.settle(in_memory(sample.rows.X[sample.spread_evenly(MEDIAN_ROWS)]), threads)


def _errors(scores: Array, rows: Training) -> Array:
    """Each row's squared error: of a value, over the variance, or of calibrated probabilities."""
    if (values := rows.values) is not None:
        return np.asarray((scores[:, 0] - values) ** 2 / max(values.var(), 1e-300))
    # The indicators' scores lie within about [0, 1], which is too flat for log odds.
    scores, some = 10 * scores, slice(None, None, 1 + len(scores) // 1000)
    errors = softmax(
        inverse_temperature(scores[some], rows.labels[some], rows.masses[some]) * scores
    )
    errors[np.arange(len(errors)), rows.labels] -= 1
    return np.asarray(np.einsum("ij,ij->i", errors, errors))


def _gain_over_half(folds: FoldMoments) -> tuple[float, float]:
    """What the second half of the landmarks gains on held-out domains, with its standard error."""
    trial, half, parts = folds.trial, len(folds.features.shift) // 2, []
    data = trial.data
    for solver, fold, (kept, _) in zip(folds.solvers(), trial.folds, folds.landmarks, strict=True):
        counts = max(1, int(np.searchsorted(kept, half))), len(kept)
        ridge = landmark_ridge(solver, np.array([_SHIFT * solver.gram.diagonal().mean()]), counts)
        test, train = np.concatenate(fold.tests), data.take(fold.train)
        scores = ridge(data.X[test], folds.threads).reshape(len(test), 2, -1)
        if data.values is not None:
            parts.append(scores + np.average(train.answers, weights=train.weights))
            continue
        parts.append(np.full((len(test), 2, len(data.names.classes)), -np.inf))
        seen, masses = (
            np.searchsorted(data.names.classes, solver.moments.names.classes),
            solver.cells.class_mass,
        )
        parts[-1][:, :, seen] = scores + masses / masses.sum()
    scores, rows = np.vstack(parts)[trial.known], data.take(trial.rows[trial.known])
    gains, shares = (
        _errors(scores[:, 0], rows) - _errors(scores[:, 1], rows),
        rows.masses / rows.masses.sum(),
    )
    return float(shares @ gains), float(np.linalg.norm(shares * (gains - shares @ gains)))


def choose_count(
    grouping: Grouping, folds_of: Callable[[Grouping], FoldMoments], passes: int = 1
) -> tuple[Grouping, FoldMoments]:
    """Double the count for as long as that pays on held-out domains, and `passes` are affordable.

    The last trial is the fit itself, or else is of a sample, and the others cost a third of it.
    """
    n, folds, start = grouping.sample.census.cells.n_rows, folds_of(grouping), grouping.count
    if n < 2 * start or not grouping.trial.known.any():
        return grouping, folds
    while True:
        with blas_threads(folds.threads, grouping.count):
            gain, error = _gain_over_half(folds)
        count = grouping.count
        if gain + error < _WORTHWHILE and n >= _FAR_MORE * len(grouping.sample.point):
            grouping = replace(grouping, count=count // 2)
            return grouping, folds_of(grouping)
        # The next doubling gains about half as much as this one.
        too_many = 2 * count > min(n, MOST, most_landmarks())
        if (
            too_many
            or passes * n * (2 * count) ** 2 > _AFFORDABLE
            or gain < 2 * max(_WORTHWHILE, error)
        ):
            return grouping, folds
        grouping = replace(grouping, count=2 * count)
        folds = folds_of(grouping)


@np.errstate(over="ignore")
def _in_float32(X: Rows) -> Rows:
    return X.astype(np.float32).astype(np.float64)


def _count_among(hashes: Array, block: Training) -> int:
    return int(np.isin(row_hashes(block.X, 0, _in_float32), hashes).sum())


def _has_none_of(source: Source, landmarks: Rows) -> bool:
    """Whether no landmark is a training row, even one that was kept in float32."""
    return not source.total(partial(_count_among, row_hashes(landmarks, 0, _in_float32)))


class LandmarkFit:
    """What one specification makes of some rows. Each part is computed when it is first needed.

    `more_to_come` says that the landmarks must serve later rows too.
    """

    def __init__(self, spec: Specification, source: Source, *, more_to_come: bool = False) -> None:
        self.spec, self.source, self._more_to_come = spec, source, more_to_come
        self._given = None if isinstance(spec.landmarks, str | int | None) else spec.landmarks
        self._count = spec.landmarks if isinstance(spec.landmarks, int) else None
        require_room(spec, len(source.labels) if isinstance(source, Training) else 0)

    @cached_property
    def sample(self) -> Sample:
        return sample_for(self.source, self.spec.seed, self._count or USUAL)

    @cached_property
    def weigh(self) -> Callable[[Training], Training]:
        """By class, for any part of the rows."""
        weights: ClassWeight = self.spec.class_weight
        if weights == "balanced":
            weights = balancing(class_masses(self.sample.rows))
        return partial(weigh_classes, class_weight=weights)

    @cached_property
    def _response(self) -> ResponseMap | None:
        return (
            ResponseMap.of(self.sample.rows.answers) if self.spec.target == "continuous" else None
        )

    @cached_property
    def _chosen(self) -> tuple[Grouping, FoldMoments]:
        spec, sample, count = self.spec, self.sample, self._count
        if count:
            count = _granted(count, sample.census.cells.n_rows)
            require_room_for_landmarks(count)  # Dask's rows have only now been counted
        elif self._more_to_come:
            count = max(USUAL, usual_count(sample))
        grouping, rows = (
            Grouping.of(sample, spec.seed, count, spec.method.uses_ids),
            self.weigh(sample.rows),
        )
        if self._given is not None:
            every = [(np.arange(self._given.shape[0]), None)] * len(grouping.trial.folds)
            trial = replace(grouping.trial, data=rows)
            return grouping, FoldMoments(self.features, trial, list(every), spec.threads)
        kernel = settled_kernel(spec.kernel, sample, spec.threads)

        def folds_of(own: Grouping) -> FoldMoments:
            return own.folds(kernel, rows, self._response, spec.threads)

        return (grouping, folds_of(grouping)) if count else choose_count(grouping, folds_of)

    @property
    def grouping(self) -> Grouping:
        return self._chosen[0]

    @property
    def folds(self) -> FoldMoments:
        return self._chosen[1]

    @cached_property
    def features(self) -> FeatureMap:
        """Given landmarks have their own median bandwidth, which no later rows change."""
        if (given := self._given) is None:
            return self.folds.features
        if (width := self.source.n_columns) != given.shape[1]:
            raise ValueError(f"The landmarks have {given.shape[1]} columns; X has {width}.")
        kernel, free = (
            self.spec.kernel.settle(given, self.spec.threads),
            _has_none_of(self.source, given),
        )
        return FeatureMap.of(kernel, given, self._response, free, self.spec.threads)

    def _pass(self, features: FeatureMap) -> Moments:
        return moments_of(features, self.source, self.weigh, self.spec.threads, self.spec.progress)

    def stream(self, earlier: Stream | None = None) -> Stream:
        """The moments of these rows, and of the earlier ones."""
        if earlier is None:
            whole = self._given is None and self.sample.is_whole
            moments = self.folds.moments if whole else self._pass(self.features)
            return Stream(self.spec.kernel, self.features, moments)
        features, moments = earlier.features, earlier.moments
        if self._given is not None and features.free_of_rows:
            features = replace(features, free_of_rows=_has_none_of(self.source, features.rows))
        elif self._given is None and not self._count:
            features, moments = self._widened(features, moments)
        return Stream(earlier.spec, features, moments + self._pass(features))

    def solver(self) -> LandmarkSolver:
        stream = self.stream()
        return LandmarkSolver(stream.features, stream.moments, self.spec.threads)

    def _widened(self, features: FeatureMap, moments: Moments) -> tuple[FeatureMap, Moments]:
        """Add landmarks for the rows of a new class, and of a domain that lies apart.

        The earlier rows count as their projections on the earlier landmarks, as they did before.
        """
        kernel, L, threads = features.kernel, len(features.shift), self.spec.threads
        if kernel.name not in SUITS_FLOAT32 or L >= _MOST_IN_A_STREAM:
            return features, moments
        rows, gram = self.sample.rows, kernel.matrix(features.rows, threads=threads)
        inverse = solve_positive(gram + _JITTER * np.eye(L), np.eye(L))
        # Of a row's unit length in feature space, the squared part that the landmarks span.
        K = kernel.matrix(in_memory(rows.X), features.rows, threads=threads)
        spanned = np.bincount(rows.domains, ((K @ inverse) * K).sum(axis=1))[rows.domains]
        apart = spanned < _APART * np.bincount(rows.domains)[rows.domains] * _spanned(
            features, moments, inverse
        )
        if len(rows.names.classes):
            apart |= (rows.labels != UNLABELLED) & np.isin(
                rows.y, moments.names.classes, invert=True
            )
        if len(np.unique(self.sample.point[apart])) < GROUP_ROWS:
            return features, moments
        sample = sample_for(rows.subset(np.flatnonzero(apart), pairwise=False)[0], self.spec.seed)
        share = min(1, np.sqrt(self.sample.stands_for[apart].sum() / moments.cells.n_rows))
        count = int(min(max(FEWEST, share * USUAL), _MOST_IN_A_STREAM - L))
        added = Averages.of(
            sample, np.zeros(len(sample.point), np.intp), count, self.spec.seed
        ).rows
        mix, unit = (
            inverse @ kernel.matrix(features.rows, added, threads=threads),
            np.eye(features.width),
        )
        T = np.hstack([unit[:, :L], unit[:, :L] @ mix, unit[:, L:]])
        shift = np.append(features.shift, features.shift @ mix)
        return replace(features, rows=stack([features.rows, added]), shift=shift), moments.mapped(T)


def _spanned(features: FeatureMap, moments: Moments, inverse: Array) -> float:
    """The mean of ``k' inverse k`` over the rows of these moments."""
    L, shift, mass = len(inverse), features.shift, moments.cells.total_mass
    seconds = (own[:L, :L] for own in (moments.second, moments.unlabelled_second) if own.size)
    mean = moments.sums[:, :L].sum(axis=0) / mass
    return float(
        sum((own * inverse).sum() for own in seconds) / mass + (2 * mean + shift) @ inverse @ shift
    )


def _calibrated(
    spec: Specification,
    fit: engine.Fit,
    trial: Trial,
    solvers: Iterable[tuple[engine.Solver, Training]],
    grouping: Grouping | None,
) -> engine.Fit:
    """`solvers` are the folds'."""
    models = (engine.solve(spec, solver, rows.names, rows).model for solver, rows in solvers)
    answers = trial.answers(models, spec.threads, pairwise=spec.pairwise)
    # One domain tells nothing of the next, but its own rows can still give sets.
    only_sets = spec.calibration == "auto" and len(np.unique(fit.cells.labelled.domain)) < 2
    grouping = None if only_sets else grouping
    model = calibrated(
        fit.model,
        trial,
        answers,
        grouping,
        spec.class_weight,
        spec.threads,
        keep_probabilities=only_sets,
    )
    return replace(fit, model=model)


def _calibrates(spec: Specification, names: Names) -> bool:
    return spec.calibration == "domains" or (spec.calibration == "auto" and not names.without_ids)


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
    if not _calibrates(spec, training.names):
        return fit
    kernel = replace(spec.kernel, bandwidth=solver.kernel.bandwidth, scale=1.0)
    del solver  # and its matrix
    trial, same = Trial.of(training), replace(spec, kernel=kernel, landmarks=None)
    solvers = (solver_for(same, training, fold.train) for fold in trial.folds)
    grouping = None if spec.pairwise else Grouping.of(sample_for(training, spec.seed), spec.seed)
    return _calibrated(spec, fit, trial, solvers, grouping)


def _calibrated_on(landmarks: LandmarkFit, fit: engine.Fit) -> engine.Fit:
    """The folds come from the sample's moments."""
    spec, trial = landmarks.spec, landmarks.grouping.trial
    rows = (_training_rows(spec, trial.data, fold.train) for fold in trial.folds)
    solvers = zip(landmarks.folds.solvers(), rows, strict=True)
    return _calibrated(spec, fit, trial, solvers, landmarks.grouping)


def _thinned(rows: Training, seed: int) -> Training:
    """A bounded sample, in which each class keeps its weight. Heavy rows are likelier to stay."""
    most = max(_KEPT_OF_A_CLASS, _KEPT_ROWS // (rows.labels.max() + 2))
    if len(rows.labels) <= _KEPT_ROWS or np.bincount(rows.labels - UNLABELLED).max() <= most:
        return rows
    weights, kept = rows.masses.copy(), []
    priority = weights / (
        1 - np.random.default_rng([seed, int(weights.sum())]).random(len(weights))
    )
    for own in members_of(np.unique(rows.labels, return_inverse=True)[1]):
        total, ranked = weights[own].sum(), own[np.argsort(-priority[own])]
        kept.append(own := ranked[:most])
        weights[own] = np.maximum(weights[own], priority[ranked[most:]].max(initial=0))
        weights[own] *= total / weights[own].sum()
    return replace(rows, weights=weights).take(np.sort(np.concatenate(kept))).in_memory()


def with_sample(landmarks: LandmarkFit, stream: Stream, earlier: Stream | None) -> Stream:
    """The stream with rows to calibrate on, if there are such for all that it has seen."""
    if not landmarks.spec.calibration or (earlier and earlier.sample is None):
        return stream
    rows = landmarks.sample.rows
    if earlier and earlier.sample:
        rows = Training.concatenate(earlier.sample, rows)
    return replace(stream, sample=_thinned(rows, landmarks.spec.seed))


def solved(landmarks: LandmarkFit, stream: Stream, rows: Training | None = None) -> engine.Fit:
    """The fit to a stream, whose last rows are those of `landmarks`. A 1-NN head needs `rows`."""
    spec, features, moments = landmarks.spec, stream.features, stream.moments
    fit = engine.solve(spec, LandmarkSolver(features, moments, spec.threads), moments.names, rows)
    fit = replace(fit, state=stream)
    if stream.sample is None or not _calibrates(spec, moments.names):
        return fit
    if landmarks.sample.census.cells.n_rows == moments.cells.n_rows:
        return _calibrated_on(landmarks, fit)
    # The stream's landmarks have rows of every fold, so the sample's folds get their own.
    kernel = replace(spec.kernel, bandwidth=features.kernel.bandwidth, scale=1.0)
    given = not isinstance(spec.landmarks, str | int)
    own = replace(
        spec, kernel=kernel, landmarks=spec.landmarks if given else min(USUAL, len(features.shift))
    )
    fit = _calibrated_on(LandmarkFit(own, stream.sample), fit)
    if (seen := fit.model.seen) is None or seen.neighbors is None or seen.columns is None:
        return fit
    seen = replace(seen, columns=replace(seen.columns, n_rows=moments.cells.labelled.n_rows))
    if not given and (near := seen.neighbors):  # A model keeps the averages of one grouping.
        near = replace(
            near, rows=divided(features.rows, near.scale), free_of_rows=features.free_of_rows
        )
        reach = np.quantile(near(stream.sample.X, spec.threads), ORDINARY)
        seen = replace(seen, neighbors=replace(near, unit=near.unit * max(1.0, float(reach))))
    return replace(fit, model=replace(fit.model, seen=seen))


def fit_as_specified(spec: Specification, training: Source) -> engine.Fit:
    """The whole fit of a projection. Rows that are not in memory need one that `can_stream`."""
    if not isinstance(training, Training):
        with blas_threads(spec.threads):
            landmarks = LandmarkFit(spec, training)
            return solved(landmarks, with_sample(landmarks, landmarks.stream(), None))
    with blas_threads(spec.threads, n := len(training.labels)):
        if spec.is_exact(n):
            return _fit_exactly(spec, training)
        landmarks = LandmarkFit(spec, training)
        return solved(landmarks, with_sample(landmarks, landmarks.stream(), None), training)
