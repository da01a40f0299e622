"""Scores of many settings of a projection on many folds, from as few solvers as can be."""

import copy
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from .._base import Array, native
from .._base.checks import DomainWarning, warn
from .._base.messages import Message
from .._base.system import progress_bar
from .._base.threads import blas_threads, run_tasks, threads_per_task
from .._engine.fit import Solver, Specification, finish, make_head
from .._engine.problem import Solution, count_components
from .._engine.training import Training
from .._engine.weights import ClassWeight, weigh_classes
from .._holdout.fitting import require_room, solver_for
from .._holdout.folds import Fold
from .._holdout.scoring import (
    UNSEEN,
    HeldOutScorer,
    Outcome,
    check_scorer,
    class_scorer,
    reads_only_predictions,
    takes_weights,
    value_scorer,
)
from .._model.heads import LinearHead
from .._model.record import Head
from .._model.steps import Expansion
from .domain_scorer import per_domain
from .inputs import FitInput, read_seed
from .projection.base import KernelProjection, adopt, specification_of

# Scores of a head on features, without building an estimator for each setting.


class _HeadAsClassifier(ClassifierMixin, BaseEstimator):
    """A fold's head, for scikit-learn's scorers. Classes that the fold lacks get probability 0."""

    def __init__(self, head: Head, seen: Array, classes: Array) -> None:
        self.head, self.seen, self.classes_ = head, seen, classes

    def predict(self, Z: Array) -> Array:
        return np.asarray(self.classes_[self.seen[self.head.predict(Z, 1)]])

    def predict_proba(self, Z: Array) -> Array:
        probabilities = np.zeros((len(Z), len(self.classes_)))
        probabilities[:, self.seen] = self.head.probabilities(Z, 1)
        return probabilities

    @available_if(lambda self: isinstance(self.head, LinearHead))
    def decision_function(self, Z: Array) -> Array:
        scores = np.full((len(Z), len(self.classes_)), UNSEEN["decision_function"])
        scores[:, self.seen] = self.head.scores(Z)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


class _HeadAsRegressor(RegressorMixin, BaseEstimator):
    def __init__(self, head: Head) -> None:
        self.head = head

    def predict(self, Z: Array) -> Array:
        return self.head.predict(Z, 1)


@dataclass(frozen=True, eq=False)
class Scoring:
    """How a search scores heads and estimators on its folds."""

    held_out: HeldOutScorer
    labels: Array  # the class codes of all the rows
    is_accuracy: bool  # which is counted here, in chunks, as that is much quicker

    @staticmethod
    def of(
        scoring: Any, given: FitInput, folds: list[Fold], class_weight: ClassWeight
    ) -> "Scoring":
        """Warns if the folds' tests cannot be scored one by one."""
        scoring, classes, training = per_domain(scoring), given.classes, given.training
        check_scorer(scoring)
        if scoring is None:  # the default score is the one that the fit aims at
            training = weigh_classes(training, class_weight)
        is_accuracy = training.values is None and scoring in (None, "accuracy")
        if training.values is None:
            scorer = class_scorer(scoring or "accuracy", classes)
        else:
            scorer = value_scorer(scoring, training.values, training.weights)
        if training.weights is not None and not takes_weights(scorer):
            raise ValueError("scoring must take sample_weight, to weigh the held-out rows.")
        held_out = HeldOutScorer(scorer, training.X, training.y, classes, training.weights)
        if not is_accuracy:
            held_out = held_out.for_tests([t for f in folds for t in f.tests], "domains or folds")
        if held_out.note:
            warn(held_out.note, DomainWarning)
        return Scoring(held_out, training.labels, is_accuracy)

    @property
    def needs_estimator(self) -> bool:
        """Whether the scorer is a user's function, which may look at more than predictions."""
        return not reads_only_predictions(self.held_out.scorer)

    def mass(self, rows: Array) -> float:
        weights = self.held_out.weights
        return len(rows) if weights is None else float(weights[rows].sum())

    def of_head(self, head: Head, seen: Array, Z: Array, rows: Array) -> Outcome:
        """For a head that was fitted on the classes with the codes `seen`."""
        if self.is_accuracy:
            return self.mass(rows[seen[head.predict(Z, 1)] == self.labels[rows]]) / self.mass(rows)
        classes = self.held_out.classes
        model = _HeadAsClassifier(head, seen, classes) if len(classes) else _HeadAsRegressor(head)
        return self.of_estimator(model, Z, rows)

    def of_estimator(self, estimator: Any, X: Any, rows: Array) -> Outcome:
        """NaN where the score is undefined because the rows lack a class."""
        try:
            return self.held_out.outcome(estimator, X, rows)
        except ValueError:
            lacks_class = len(np.unique(self.labels[rows])) < len(self.held_out.classes)
            if self.held_out.pools or not lacks_class:
                raise
            return np.nan


# Scores of many settings on one fold, from one solver.
#
# The settings share the kernel. Those with equal shift share a factorisation, and those that differ
# only in `n_components` share the eigenvectors too. The held-out rows meet the kernel once.


# Held-out rows are scored this many at a time, where the score allows it.
_CHUNK_ROWS = 8192
# Settings are scored in batches that hold about this many values (64 MB).
_BATCH_VALUES = 2**23


@dataclass(frozen=True, eq=False)
class Setting:
    spec: Specification
    estimator: KernelProjection  # unfitted, for a scorer that needs more than predictions


@dataclass(frozen=True, eq=False)
class _Solved:
    solution: Solution
    settings: list[int]  # all that come to this model


@dataclass(frozen=True, eq=False)
class Sweep:
    """One fold of `data`. `solver` holds its training rows."""

    settings: Sequence[Setting]
    data: Training
    fold: Fold
    training: Training
    solver: Solver
    scoring: Scoring

    @cached_property
    def _seen(self) -> Array:
        """The codes of the classes that the training rows hold."""
        return np.searchsorted(self.data.names.classes, self.training.names.classes)

    @property
    def _shared(self) -> Specification:
        return self.settings[0].spec

    def scores(self, advance: Callable[[int], object]) -> Array:
        """The outcomes, which are settings by the fold's tests."""
        scores: Array = np.empty((len(self.settings), len(self.fold.tests)), object)
        score = self._score_estimators if self.scoring.needs_estimator else self._score_heads
        for batch in self._batches():
            with blas_threads(1):
                for model, values in zip(batch, score(batch), strict=True):
                    scores[model.settings] = values
            advance(sum(len(model.settings) for model in batch))
        return scores

    def _models(self) -> Iterator[_Solved]:
        specs = [setting.spec for setting in self.settings]
        problems = [spec.method.problem(self.solver.cells) for spec in specs]
        alike = defaultdict(list)
        for i in sorted(range(len(problems)), key=lambda i: problems[i].shift):
            alike[problems[i].key, specs[i].head].append(i)
        for members in alike.values():
            wanted = [specs[i].components(problems[i], self.solver.cells) for i in members]
            counts = [
                int(count) for count in wanted if count and isinstance(count, int | np.integer)
            ]
            most = max(counts) if len(counts) == len(wanted) else None
            solution = self.solver.solve(problems[members[0]], most)
            by_count = defaultdict(list)
            for i, share_or_count in zip(members, wanted, strict=True):
                by_count[count_components(solution.eigenvalues, share_or_count)].append(i)
            for count, settings in by_count.items():
                yield _Solved(solution.leading(count), settings)

    @property
    def _in_chunks(self) -> bool:
        return self.scoring.is_accuracy and not self._shared.center_batch

    def _batches(self) -> Iterator[list[_Solved]]:
        rows = max(map(len, self.fold.tests))
        rows = max(min(rows, _CHUNK_ROWS) if self._in_chunks else rows, self.solver.rows.shape[0])
        batch: list[_Solved] = []
        columns = 0
        for model in self._models():
            batch.append(model)
            columns += len(model.solution.eigenvalues)
            if columns * rows > _BATCH_VALUES:
                yield batch
                batch, columns = [], 0
        if batch:
            yield batch

    def _held_out(self, rows: Array) -> Any:
        X = self.data.X[rows]
        return X[:, self.fold.train] if self._shared.pairwise else X

    def _joint_projection(
        self, batch: list[_Solved]
    ) -> tuple[Expansion, list[tuple[slice, Array]]]:
        """One projection for a batch, and how each model's features follow from its columns."""
        by_space = defaultdict(list)
        for i, model in enumerate(batch):
            by_space[model.solution.space].append(i)
        recipes: dict[int, tuple[slice, Array]] = {}
        weights, offsets, width = [], [], 0
        for space, members in by_space.items():
            vectors = [batch[i].solution.vectors for i in members]
            if sum(v.shape[1] for v in vectors) >= len(space.norm):  # the space is narrower
                blocks = [(space.weights, space.offset, dict(zip(members, vectors, strict=True)))]
            else:
                blocks = [
                    (space.weights @ v, space.offset @ v, {i: np.eye(v.shape[1])})
                    for i, v in zip(members, vectors, strict=True)
                ]
            for block, offset, uses in blocks:
                columns = slice(width, width := width + len(offset))
                recipes |= {i: (columns, mix) for i, mix in uses.items()}
                weights.append(block)
                offsets.append(offset)
        joint = Expansion(
            self.solver.kernel, self.solver.rows, np.hstack(weights), np.hstack(offsets)
        )
        return joint, [recipes[i] for i in range(len(batch))]

    def _score_heads(self, batch: list[_Solved]) -> Array:
        joint, recipes = self._joint_projection(batch)
        heads = [
            make_head(self.settings[m.settings[0]].spec, self.solver, m.solution, self.training)
            for m in batch
        ]
        scores: Array = np.zeros((len(batch), len(self.fold.tests)), object)
        for t, test in enumerate(self.fold.tests):
            for rows in np.array_split(test, 1 + self._in_chunks * (len(test) // _CHUNK_ROWS)):
                Z = joint(self._held_out(rows), self._shared.threads)
                share = self.scoring.mass(rows) / self.scoring.mass(test)
                if self._shared.center_batch:
                    Z -= Z.mean(axis=0)
                for i, (head, (columns, mix)) in enumerate(zip(heads, recipes, strict=True)):
                    outcome: Any = self.scoring.of_head(head, self._seen, Z[:, columns] @ mix, rows)
                    scores[i, t] = scores[i, t] + outcome * share if self._in_chunks else outcome
        return scores

    def _score_estimators(self, batch: list[_Solved]) -> Array:
        tests = [(self._held_out(rows), rows) for rows in self.fold.tests]
        scores: Array = np.empty((len(batch), len(tests)), object)
        for i, model in enumerate(batch):
            setting, names = self.settings[model.settings[0]], self.training.names
            fit = finish(setting.spec, self.solver, model.solution, names, self.training)
            estimator = adopt(copy.copy(setting.estimator), fit)
            for t, (X, rows) in enumerate(tests):
                scores[i, t] = self.scoring.of_estimator(estimator, X, rows)
        return scores


# Scores of every setting on every fold.


def score_grid(
    base: KernelProjection,
    settings: Sequence[dict[str, Any]],
    data: Training,
    folds: Sequence[Fold],
    scoring: Scoring,
    *,
    n_jobs: int | None,
    progress: bool,
) -> tuple[list[dict[str, Any]], list[Array]]:
    """The settings that every fold could fit, and each fold's `Sweep.scores` of them.

    At most `n_jobs` threads run in all.
    """
    params = base.get_params() | {"n_jobs": n_jobs, "random_state": read_seed(base.random_state)}
    estimators = [type(base)(**params | setting) for setting in settings]
    specs = [specification_of(estimator) for estimator in estimators]
    if {spec.pairwise for spec in specs} != {specification_of(base).pairwise}:
        raise ValueError("A search cannot mix kernel='precomputed' with other kernels.")
    sharing = defaultdict(list)
    for i, spec in enumerate(specs):
        sharing[spec.solver_key, spec.center_batch].append(i)
    for members in sharing.values():  # before any other setting's work
        require_room(specs[members[0]], max(len(fold.train) for fold in folds))
    tasks = [(f, members) for members in sharing.values() for f in range(len(folds))]

    threads = native.threads_from(n_jobs)
    each = threads_per_task(threads, len(data.labels), len(tasks))
    for estimator in estimators:
        estimator.n_jobs = each or None
    # A plain transformer is scored by the nearest neighbour.
    specs = [replace(spec, threads=each, head=spec.head or "1nn") for spec in specs]

    scores: list[Array] = [np.empty((len(settings), len(fold.tests)), object) for fold in folds]
    stopped, refused = threading.Event(), dict[int, str]()
    with progress_bar(len(settings) * len(folds), "search", progress) as advance:

        def advance_or_stop(count: int) -> None:
            if stopped.is_set():
                raise CancelledError
            advance(count)

        def run(task: tuple[int, list[int]]) -> None:
            f, members = task
            shared = [Setting(specs[i], estimators[i]) for i in members]
            solver, rows = solver_for(shared[0].spec, data, folds[f].train, shared=len(members) > 1)
            sweep = Sweep(shared, data, folds[f], rows, solver, scoring)
            try:
                scores[f][members] = sweep.scores(advance_or_stop)
            except ValueError as error:  # such as a bandwidth too narrow to reach any landmark
                refused.update(dict.fromkeys(members, Message(error)))
                if len(refused) == len(settings):
                    raise

        try:
            run_tasks(run, tasks, threads, len(data.labels))
        finally:
            stopped.set()
    if refused:
        first = min(refused)
        warn(
            f"{len(refused)} of {len(settings)} settings failed on some fold, and are left out. "
            f"With {settings[first]}: {refused[first]}"
        )
    kept = [i for i in range(len(settings)) if i not in refused]
    return [settings[i] for i in kept], [fold[kept] for fold in scores]
