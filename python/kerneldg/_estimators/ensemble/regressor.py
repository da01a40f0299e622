"""A regressor for unseen domains that needs no settings."""

from itertools import compress
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from ..._base import Array
from ..._base.result_table import ResultTable
from ..._base.text import position_names
from ..._base.threads import blas_threads
from ..._engine.training import Source, Training
from ..._holdout.calibration import calibrated, convex_weights
from ..._model.heads import WeightedSum
from ..._model.model import Model
from ..base import HoldsModel, UsesDomainsAndWeights, all_or_nothing
from ..distributed import TakesDask, read_source
from ..inputs import Reading, known_columns, read_seed
from ..trust import MeasuresNovelty, predict_interval
from .members import PENALTIES, RIDGES, Bases, Basis, Path
from .relevance import column_notes

# Of the ridges' residuals: in the folds, which only rank them, and in the model.
_ROUGH, _FINE = 1e-3, 1e-7
# A member with less weight than this is not worth its time.
_LEAST_WEIGHT = 0.01


def _sums(block: Training) -> Array:
    return np.array([(block.masses * block.answers).sum(), block.masses.sum()])


def _mean(source: Source) -> float:
    total, mass = source.total(_sums)
    return float(total / mass)


class AutoRegressor(
    UsesDomainsAndWeights, TakesDask, MeasuresNovelty, HoldsModel, RegressorMixin, BaseEstimator
):
    """A blend of kernel and linear ridge regressions and the mean, weighed on held-out domains.

    Its members are each fitted with a range of penalties, on three folds of whole source domains.
    The blend is the mix of them and the sources' mean that has the least squared error there. So
    where nothing carries over between domains, it predicts the mean. The columns may be in any
    units, and three members weigh them by their relevance to the target.

    The kernel members share one set of landmarks, which are averages of rows. Sparse input is made
    dense.

    Parameters
    ----------
    n_jobs : int or None
        The most threads in all. None uses every core.
    random_state : int, RandomState or None
        Seeds the samples and landmarks, and the small forest that finds the relevant columns.

    Attributes
    ----------
    members_ : tuple of str
        The members' names. The last is the mean.
    weights_ : ndarray of shape (n_members,)
        Their weights, which sum to 1.
    scores_ : ndarray of shape (n_members,)
        Their root mean squared error on the held-out source domains, each at its best penalty.
    column_weights_ : ndarray of shape (n_features_in_,)
        How much each column counts, from 0 to 1, once all are on one scale.
    column_names_ : tuple of str
        Their names, which are kept after a `TableEncoder`.
    domains_ : ndarray of shape (n_domains,)
        The source domains' ids, sorted.

    References
    ----------
    L. Breiman, "Stacked Regressions", Machine Learning 24, 1996.

    Examples
    --------
    >>> from kerneldg import AutoRegressor, datasets
    >>> X, _, site = datasets.make_synthetic(random_state=0)
    >>> model = AutoRegressor().fit(X, X[:, 0] * X[:, 1], groups=site)
    >>> model.predict_interval(X[:3], coverage=0.9).shape
    (3, 2)
    """

    def __init__(self, *, n_jobs: int | None = None, random_state: Any = 0) -> None:
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        sample_domain: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Weigh the members, and fit those that count on all rows.

        The arguments are those of `MDA.fit`, except that y is continuous and only the weights'
        ratios matter.
        """
        with all_or_nothing(self):
            seed, threads = read_seed(self.random_state), self._threads
            reading = Reading("continuous", makes_dense=True)
            given = read_source(self, reading, X, y, groups, sample_domain, sample_weight)
            self.domains_ = given.names.domains
            self.column_names_ = known_columns(self, X) or position_names(self.n_features_in_)
            with blas_threads(threads, given.n_rows):
                self._fit(given.source, seed)
        return self

    def _fit(self, source: Source, seed: int) -> None:
        bases = Bases.of(source, None, seed, self._threads)
        trial = bases.grouping.trial
        errors = self._held_out_errors(bases)
        masses, self.members_ = bases.rows.masses[trial.rows], (*RIDGES, "mean")
        shares = np.eye(errors.shape[1])[-1]
        squares = np.full(errors.shape[1], np.nan)
        if len(errors):
            scaled = errors.T * np.sqrt(masses / masses.sum()) / (unit := np.abs(errors).max() or 1)
            shares, squares = (
                convex_weights(scaled, 0, _LEAST_WEIGHT),
                unit**2 * (scaled**2).sum(axis=1),
            )
        by_member = shares[:-1].reshape(len(RIDGES), -1)
        self.weights_ = np.append(by_member.sum(axis=1), shares[-1])
        self.scores_ = np.sqrt(
            np.append(squares[:-1].reshape(by_member.shape).min(axis=1), squares[-1])
        )

        by_relevance = [basis.by_relevance for basis in RIDGES.values()]
        shared = self.weights_[:-1] / (self.weights_[:-1].sum() or 1)
        self.column_weights_ = bases.column_weights(shared[by_relevance].sum())
        bases.share_a_pass(compress(RIDGES.values(), by_member.any(axis=1)))
        chains = [
            Path.of(bases.whole(basis), PENALTIES[own > 0], _FINE).mixed(own[own > 0] / own.sum())
            for basis, own in zip(RIDGES.values(), by_member, strict=True)
            if own.any()
        ]
        head = WeightedSum(tuple(chains), self.weights_[:-1][by_member.any(axis=1)], _mean(source))
        answers = errors @ shares + bases.rows.answers[trial.rows]
        model = Model(0, (bases.units,), head)
        self.model_ = calibrated(model, trial, answers, bases.grouping, None, self._threads)

    def _held_out_errors(self, bases: Bases) -> Array:
        """The trial's rows, by each member's penalties and then the mean."""
        trial, rows, threads = bases.grouping.trial, bases.rows, self._threads
        tests = [np.concatenate(fold.tests) for fold in trial.folds]

        def centered(basis: Basis) -> Array:
            paths = (Path.of(on, PENALTIES, _ROUGH) for on in bases.folds(basis))
            parts = (
                path.predict(rows.X[test], threads) for path, test in zip(paths, tests, strict=True)
            )
            return np.vstack([np.empty((0, len(PENALTIES))), *parts])

        means = np.repeat(
            [_mean(rows.take(fold.train)) for fold in trial.folds], [*map(len, tests)]
        )
        columns = np.column_stack([*map(centered, RIDGES.values()), 0 * means])
        return np.asarray(columns + (means - rows.answers[trial.rows])[:, np.newaxis])

    def predict(self, X: Any) -> Array:
        """Return the value of each row, an array of shape (n_new,)."""
        return self._apply("predict", Model.predict, X)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Return each row's lower and upper bound, an array of shape (n_new, 2).

        On held-out source domains, such intervals held the true value for the share `coverage` of
        the rows. At a new domain that is an estimate, **not a guarantee**. All have one width,
        which is infinite if there were too few rows to tell.
        """
        return predict_interval(self, X, coverage)

    def summary(self) -> ResultTable:
        """Return each member's weight and held-out error, as a table that prints well."""
        check_is_fitted(self)
        values = np.column_stack([self.weights_, self.scores_])
        return ResultTable(
            values, self.members_, ("weight", "held-out RMSE"), "Members", column_notes(self)
        )
