"""Scores of source rows, each from a fit that saw nothing of the row's domain."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._checks import DomainWarning, warn
from .._engine.data.training import Training
from .._folds import Fold, domain_splits, folds_of, row_splits
from .._model.model import Model
from .._model.seen import HeldOut
from .._typing import Array

FOLDS = 3
# At most about this many rows are scored, which is ample for a factor and a quantile.
SCORED_ROWS = 4000


@dataclass(frozen=True, eq=False)
class Trial:
    """Folds of some rows. Only rows whose class the fold has learned are scored."""

    data: Training
    folds: list[Fold]
    whole_domains: bool

    @staticmethod
    def of(data: Training, seed: int) -> "Trial":
        """Hold out whole domains or, with a warning where that cannot be done, rows."""
        by_domain = domain_splits(data, FOLDS)
        trial = Trial(data, _thinned(data, folds_of(data, by_domain)[0], seed), True)
        if trial.known.any():
            return trial
        cause = (
            "No domain can be held out, as the others lack its classes or hold only one"
            if by_domain
            else "One domain is too few to hold one out"
        )
        warn(
            f"{cause}, so calibration uses {FOLDS} folds of the rows. At a new domain, expect "
            "answers that look surer than they are, and false alarms of shift.",
            DomainWarning,
        )
        folds = folds_of(data, row_splits(data, FOLDS))[0]
        return Trial(data, _thinned(data, folds, seed), False)

    @property
    def tests(self) -> list[Array]:
        return [test for fold in self.folds for test in fold.tests]

    @cached_property
    def rows(self) -> Array:
        """The held-out rows, in the order of the folds and their tests."""
        return np.concatenate([np.empty(0, np.intp), *self.tests])

    @cached_property
    def known(self) -> Array:
        """Which of `rows` have a class that their fold was trained on."""
        labels = self.data.labels
        parts = [np.isin(labels[np.concatenate(f.tests)], labels[f.train]) for f in self.folds]
        return np.concatenate([np.empty(0, bool), *parts])

    def scores(self, models: Iterable[Model], threads: int, *, pairwise: bool = False) -> Array:
        """From each fold's model: `rows` by classes, with -inf for a class that it lacks."""
        classes, parts = self.data.names.classes, []
        for fold, model in zip(self.folds, models, strict=True):
            assert model.classes is not None
            seen = np.searchsorted(classes, model.classes)
            for test in fold.tests if model.needs_batch else [np.concatenate(fold.tests)]:
                parts.append(np.full((len(test), len(classes)), -np.inf))
                X = self.data.X[test]
                parts[-1][:, seen] = model.scores(X[:, fold.train] if pairwise else X, threads)
        return np.vstack([np.empty((0, len(classes))), *parts])

    def errors(self, models: Iterable[Model], threads: int) -> HeldOut:
        """From each fold's regression: how far off it was on `rows`."""
        pairs = zip(models, self.folds, strict=True)
        values = [m.predict(self.data.X[test], threads) for m, f in pairs for test in f.tests]
        return self.record(-np.abs(np.concatenate([[], *values]) - self.data.answers[self.rows]))

    def record(self, values: Array) -> HeldOut:
        """Summarise one value for each of `rows`, such as its true class's probability."""
        rows = self.data.take(self.rows[self.known])
        return HeldOut.of(values[self.known], rows.masses, rows.domains, self.whole_domains)

    def of_true_class(self, probabilities: Array) -> Array:
        return np.asarray(probabilities[np.arange(len(self.rows)), self.data.labels[self.rows]])


def _thinned(data: Training, folds: list[Fold], seed: int) -> list[Fold]:
    share, rng = SCORED_ROWS / len(data.labels), np.random.default_rng(seed)
    if share >= 1:
        return folds

    def some(test: Array) -> Array:
        return np.sort(rng.choice(test, max(1, round(share * len(test))), replace=False))

    return [Fold(fold.train, list(map(some, fold.tests))) for fold in folds]
