"""Scores of source rows, each from a fit that saw nothing of the row's domain."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._base import Array
from .._base.checks import DomainWarning, warn
from .._engine.training import Training
from .._folds import Fold, domain_splits, folds_of, row_splits
from .._model.model import Model
from .._model.seen import HeldOut

FOLDS = 3
# At most about this many rows are scored, which is ample for a factor and a quantile.
SCORED_ROWS = 4000


@dataclass(frozen=True, eq=False)
class Trial:
    """Folds of some rows. Only rows whose class the fold has learned are scored."""

    data: Training
    folds: list[Fold]
    obstacle: str | None  # why rows are held out in place of whole domains

    @staticmethod
    def of(data: Training, seed: int, marks: Array | None = None) -> "Trial":
        """Hold out whole domains or, where that cannot be done, rows. See `domain_splits`."""
        by_domain = domain_splits(data, FOLDS, marks)
        trial = Trial(data, _thinned(data, folds_of(data, by_domain)[0], seed), None)
        if trial.known.any():
            return trial
        obstacle = (
            "No domain can be held out, as the others lack its classes or hold only one"
            if by_domain
            else "One domain is too few to hold one out"
        )
        folds = folds_of(data, row_splits(data, FOLDS, marks))[0]
        return Trial(data, _thinned(data, folds, seed), obstacle)

    def to_calibrate(self) -> "Trial":
        """The same, with a warning if it holds out rows."""
        if self.obstacle:
            warn(
                f"{self.obstacle}, so calibration uses {FOLDS} folds of the rows. At a new domain, "
                "expect answers that look surer than they are, and false alarms of shift.",
                DomainWarning,
            )
        return self

    @property
    def whole_domains(self) -> bool:
        return self.obstacle is None

    @cached_property
    def fold_of_row(self) -> Array:
        """The number of the fold that holds each row out, or the number of folds if none does."""
        found = np.full(len(self.data.labels), len(self.folds))
        for number, fold in enumerate(self.folds):
            found[np.isin(np.arange(len(found)), fold.train, invert=True)] = number
        return found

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
    """A fold's tests come in the order of their rows, which renaming domains does not change."""
    share, rng = min(1, SCORED_ROWS / len(data.labels)), np.random.default_rng(seed)

    lots = rng.random(len(data.labels))

    def some(test: Array) -> Array:
        return np.sort(test[np.argsort(lots[test])[: max(1, round(share * len(test)))]])

    return [Fold(fold.train, sorted(map(some, fold.tests), key=min)) for fold in folds]
