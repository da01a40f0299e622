"""Pooled logistic and ridge regression."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from ..._base import Array
from ..._base.rows import dense
from ..._estimators.parameters import with_parameters
from ..._estimators.trust import MeasuresNovelty, predict_interval
from ..._model.heads import LeastSquaresHead, LinearHead
from ..._model.model import Model
from ..baselines import BASELINE_ROWS
from ..tuned_baselines import PooledLogistic, PooledRidge
from .front import Deployed, DeployedClassifier, behind


@with_parameters
class PooledLogisticClassifier(DeployedClassifier):
    """The "pooled logistic" of `compare`: logistic regression, tuned on held-out source domains.

    Its labels and probabilities are the baseline's. Only its prediction sets are calibrated.

    Parameters
    ----------
    C : float or "auto"
        The inverse of the penalty. "auto" tries the powers of ten from 0.0001 to 100.
    standardize : bool or "auto"
        Whether every column gets a variance of 1, or all share one scale. "auto" tries both.
    scoring : str, scorer or None
        What the search goes by: the first score given to `compare`. None is accuracy. The log loss
        stands in for ROC AUC and average precision.
    pos_label, n_jobs, random_state, class_weight
        As for `PooledSVMClassifier`.

    Attributes
    ----------
    C_ : float
        The value in use.
    standardize_ : bool
        Whether each column has its own scale.
    coef_ : ndarray of shape (n_classes, d), or (1, d) for two classes
        The weights, in the units of the columns that `fit` was given.
    intercept_ : ndarray of shape (n_classes,) or (1,)
        The offsets.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    domains_ : ndarray of shape (n_domains,)
        The source domains' ids, sorted.

    Examples
    --------
    >>> from kerneldg import PooledLogisticClassifier, datasets
    >>> X, y, site = datasets.make_synthetic(random_state=0)
    >>> PooledLogisticClassifier().fit(X, y, groups=site).coef_.shape
    (3, 2)
    """

    C: float | str = "auto"

    def _baseline(self, seed: int, scorer: Any) -> PooledLogistic:
        return PooledLogistic(BASELINE_ROWS, seed, scorer, self.class_weight, self._given("C"))

    def _note_choice(self, baseline: PooledLogistic) -> None:
        choice = baseline.choice_
        self.standardize_, self.C_ = bool(choice["standardize"]), float(choice["C"])
        self.coef_, self.intercept_ = _in_given_units(baseline)

    def _as_model(self, baseline: PooledLogistic) -> Model:
        weights, bias = baseline.model_.coef_.T, baseline.model_.intercept_
        if len(bias) == 1:  # the second class's log odds
            weights, bias = np.hstack([np.zeros_like(weights), weights]), np.append(0.0, bias)
        return behind(baseline.preparation_, LinearHead(dense(weights), bias), baseline.classes_)


@with_parameters
class PooledRidgeRegressor(MeasuresNovelty, RegressorMixin, Deployed):
    """The "pooled ridge" of `compare`: ridge regression, tuned on held-out source domains.

    Parameters
    ----------
    alpha : float or "auto"
        The penalty. "auto" tries the powers of ten from 0.01 to 10,000.
    standardize : bool or "auto"
        Whether every column gets a variance of 1, or all share one scale. "auto" tries both.
    scoring : str, scorer or None
        What the search goes by: the first score given to `compare`. None is the RMSE.
    n_jobs, random_state
        As for `PooledSVMClassifier`.

    Attributes
    ----------
    alpha_ : float
        The value in use.
    standardize_ : bool
        Whether each column has its own scale.
    coef_ : ndarray of shape (d,)
        The weights, in the units of the columns that `fit` was given.
    intercept_ : float
        The offset.
    domains_ : ndarray of shape (n_domains,)
        The source domains' ids, sorted.

    Examples
    --------
    >>> from kerneldg import PooledRidgeRegressor, datasets
    >>> X, _, site = datasets.make_synthetic(random_state=0)
    >>> PooledRidgeRegressor().fit(X, X @ [2, -1], groups=site).coef_.round(2)
    array([ 2., -1.])
    """

    alpha: float | str = "auto"

    def _baseline(self, seed: int, scorer: Any) -> PooledRidge:
        return PooledRidge(BASELINE_ROWS, seed, scorer, given=self._given("alpha"))

    def _note_choice(self, baseline: PooledRidge) -> None:
        choice = baseline.choice_
        self.standardize_, self.alpha_ = bool(choice["standardize"]), float(choice["alpha"])
        self.coef_, intercept = _in_given_units(baseline)
        self.intercept_ = float(intercept)

    def _as_model(self, baseline: PooledRidge) -> Model:
        ridge = baseline.model_
        return behind(baseline.preparation_, LeastSquaresHead(ridge.coef_, float(ridge.intercept_)))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Return each row's lower and upper bound. See `AutoRegressor.predict_interval`."""
        return predict_interval(self, X, coverage)


def _in_given_units(baseline: PooledLogistic | PooledRidge) -> tuple[Array, Array]:
    scaler, linear = baseline.preparation_, baseline.model_
    weights = linear.coef_ / scaler.scale_
    return weights, linear.intercept_ - (weights @ scaler.mean_ if scaler.with_mean else 0)
