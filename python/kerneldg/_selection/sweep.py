"""Scores of many settings on one fold, from one solver.

The settings share the kernel. Those with equal shift share a factorisation, and those that differ
only in `n_components` share the eigenvectors too. The held-out rows meet the kernel once.
"""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._base import Array
from .._base.threads import blas_threads
from .._engine.fit import Solver, Specification, finish, make_head
from .._engine.problem import Solution, count_components
from .._engine.training import Training
from .._estimators.projection.base import KernelProjection
from .._holdout.folds import Fold
from .._model.steps import Expansion
from .scoring import Scoring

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
        """Settings by the fold's tests: scores or, if they are to be pooled, `Predictions`."""
        scores: Array = np.empty((len(self.settings), len(self.fold.tests)), self.scoring.dtype)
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
        return self.scoring.is_mean_over_rows and not self._shared.center_batch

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
        scores: Array = np.zeros((len(batch), len(self.fold.tests)), self.scoring.dtype)
        for t, test in enumerate(self.fold.tests):
            for rows in np.array_split(test, 1 + self._in_chunks * (len(test) // _CHUNK_ROWS)):
                Z = joint(self._held_out(rows), self._shared.threads)
                share = self.scoring.mass(rows) / self.scoring.mass(test)
                if self._shared.center_batch:
                    Z -= Z.mean(axis=0)
                for i, (head, (columns, mix)) in enumerate(zip(heads, recipes, strict=True)):
                    features = Z[:, columns] @ mix
                    if judge := self.scoring.judge:
                        model = self.scoring.as_model(head, self._seen)
                        scores[i, t] = judge.keep(model, features, rows)
                    else:
                        score = self.scoring.of_head(head, self._seen, features, rows)
                        scores[i, t] += score * share
        return scores

    def _score_estimators(self, batch: list[_Solved]) -> Array:
        tests = [(self._held_out(rows), rows) for rows in self.fold.tests]
        scores: Array = np.empty((len(batch), len(tests)), self.scoring.dtype)
        for i, model in enumerate(batch):
            setting, names = self.settings[model.settings[0]], self.training.names
            fit = finish(setting.spec, self.solver, model.solution, names, self.training)
            estimator = copy.copy(setting.estimator).adopt(fit)
            for t, (X, rows) in enumerate(tests):
                if judge := self.scoring.judge:
                    scores[i, t] = judge.keep(estimator, X, rows)
                else:
                    scores[i, t] = self.scoring.of_estimator(estimator, X, rows)
        return scores
