"""The pooled classifiers that every comparison of classifiers includes."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import euclidean_distances, get_scorer
from sklearn.model_selection import GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import _safe_indexing
from sklearn.utils.metaestimators import available_if

from .._base import Array, Rows
from .._base.checks import as_rows, encode
from .._base.rows import is_sparse
from .._engine.sampling import covering_sample
from .._engine.weights import weights_of
from .._holdout.scoring import Judge, methods_read, reads_only_predictions, score_or_reason
from .ids import fit_with_ids

NEAREST, SVM = "pooled 1-NN", "pooled SVM"
# An SVM's fit grows faster than the square of its rows, and its search makes 72 of them.
BASELINE_ROWS = 10_000
SEARCH_ROWS = 1_500
SEARCH_FOLDS = 3
# Ties go to the earlier value. A width multiplies the median squared distance.
STANDARDIZE = (False, True)
WIDTHS = (1.0, 4.0, 0.5)
COSTS = (1.0, 10.0, 100.0, 0.1)


def may_need_probabilities(scorer: Any) -> bool:
    """True also for a plain function, which does not say what it will call."""
    return not reads_only_predictions(scorer) or list(methods_read(scorer)) == ["predict_proba"]


def choices(given: dict[str, Any] | None, name: str, usual: Sequence[Any]) -> Sequence[Any]:
    """The values of a parameter that a search tries."""
    return [given[name]] if given and name in given else usual


def best_setting(scores: Sequence[Sequence[float]]) -> int:
    """From settings by folds: the first with the best sum, over the folds that score them all."""
    table = np.array(scores)
    return int(table[:, np.isfinite(table).all(axis=0)].sum(axis=1).argmax())


def real_rows(X: Any) -> Rows:
    return as_rows(X).astype(np.float64, copy=False)


def training_weights(y: Array, weights: Array | None, class_weight: Any) -> Array | None:
    """Each row's weight in training, its class's included. Their mean is 1, as it scales C."""
    if class_weight is not None:
        weights = np.ones(len(y)) if weights is None else weights
        classes, labels = np.unique(y, return_inverse=True)
        if class_weight == "balanced":
            factors = 1 / np.bincount(labels, weights)
        else:
            factors = np.array([class_weight.get(c, 1.0) for c in classes.tolist()])
        weights = weights * factors[labels]
    return None if weights is None else weights / weights.mean()


def search_folds(y: Array, groups: Array) -> list[tuple[Array, Array]]:
    """Folds of whole source domains, less those with one value of y to train on."""
    names, domains = encode(groups, "groups")
    if len(names) == 1:  # deal each class's rows into the folds instead
        domains[np.argsort(y, kind="stable")] = np.arange(len(y)) % SEARCH_FOLDS
    if not domains.any():
        return []
    splitter = GroupKFold(min(SEARCH_FOLDS, domains.max() + 1))
    return [fold for fold in splitter.split(y, y, domains) if len(set(y[fold[0]])) > 1]


def _scaler(X: Rows, standardize: bool) -> Any:
    # Centring changes no distance, but keeps a large offset from swamping them in rounding.
    return StandardScaler(with_mean=not is_sparse(X), with_std=standardize)


def _fit_svm(K: Array, y: Array, weights: Array | None, cost: float, train: Array) -> Any:
    svm = SVC(C=cost, kernel="precomputed")
    return svm.fit(K[np.ix_(train, train)], y[train], sample_weight=weights_of(weights, train))


class _Pooled(ClassifierMixin, BaseEstimator):
    """A classifier on the rows of all source domains together, or a sample of them."""

    def __init__(
        self,
        max_rows: int,
        seed: int,
        scorer: Any = None,
        class_weight: Any = None,
        calibrate: bool = False,
        given: dict[str, Any] | None = None,
    ) -> None:
        self.given = given  # the parameters that are not searched for
        self.calibrate = calibrate
        self.max_rows = max_rows
        self.seed = seed
        self.scorer = scorer
        self.class_weight = class_weight

    def _fit(self, X: Rows, y: Array, groups: Array, weights: Array | None) -> Any:
        raise NotImplementedError

    def fit(self, X: Any, y: Array, groups: Array, sample_weight: Array | None = None) -> Self:
        rows = covering_sample(y, self.max_rows, self.seed)
        X, weights = real_rows(_safe_indexing(X, rows)), weights_of(sample_weight, rows)
        with config_context(enable_metadata_routing=False):
            self.model_ = self._fit(X, y[rows], groups[rows], weights)
        self.classes_ = self.model_.classes_
        return self

    def predict(self, X: Any) -> Any:
        return self.model_.predict(real_rows(X))


class PooledNearest(_Pooled):
    """The nearest neighbour, on which a positive weight has no effect."""

    def _fit(self, X: Rows, y: Array, groups: Array, weights: Array | None) -> Any:
        return make_pipeline(_scaler(X, False), KNeighborsClassifier(1)).fit(X, y)

    def predict_proba(self, X: Any) -> Any:
        return self.model_.predict_proba(real_rows(X))


class PooledSVM(_Pooled):
    """An RBF SVM whose scaling, width and cost are chosen on held-out source domains."""

    def _has_probabilities(self) -> bool:
        return self.calibrate or may_need_probabilities(self.scorer)

    def _fit(self, X: Rows, y: Array, groups: Array, weights: Array | None) -> Any:
        rows = covering_sample(y, SEARCH_ROWS, self.seed)
        sample = X[rows], y[rows], groups[rows], weights_of(weights, rows)
        standardize, gamma, cost = self._search(*sample)
        self.choice_ = {"standardize": standardize, "gamma": gamma, "C": cost}
        weights = training_weights(y, weights, self.class_weight)
        model = make_pipeline(_scaler(X, standardize), SVC(C=cost, gamma=gamma))
        rarest = np.unique(y, return_counts=True)[1].min()
        if self._has_probabilities():
            everything = np.arange(len(y))  # a class of one row cannot be held out
            folds = min(SEARCH_FOLDS, rarest) if rarest > 1 else [(everything, everything)]
            calibrated = CalibratedClassifierCV(model, cv=folds, ensemble=False)
            self.calibrated_ = fit_with_ids(calibrated, X, y, groups, weights)
        return model.fit(X, y, standardscaler__sample_weight=weights, svc__sample_weight=weights)

    def _search(
        self, X: Rows, y: Array, groups: Array, weights: Array | None
    ) -> tuple[bool, float, float]:
        given = self.given or {}
        if given.keys() == {"standardize", "gamma", "C"}:
            return given["standardize"], given["gamma"], given["C"]
        folds, costs = search_folds(y, groups), choices(given, "C", COSTS)
        scorer = get_scorer("accuracy") if may_need_probabilities(self.scorer) else self.scorer
        judge = Judge(scorer, X, y, np.unique(y), weights)
        pool = judge.ruling([test for _, test in folds]).pool
        weights = training_weights(y, weights, self.class_weight)
        settings, scores = [], []
        for standardize in choices(given, "standardize", STANDARDIZE):
            scaled = _scaler(X, standardize).fit(X, sample_weight=weights).transform(X)
            distances = euclidean_distances(scaled, squared=True)
            apart = distances[distances > 1e-12 * distances.max()]
            median = float(np.median(apart)) if apart.size else 1.0
            for gamma in choices(given, "gamma", [1 / (width * median) for width in WIDTHS]):
                K = np.exp(-gamma * distances)
                settings += [(standardize, gamma, cost) for cost in costs]
                for cost in costs:
                    svms = (_fit_svm(K, y, weights, cost, train) for train, _ in folds)
                    answers = [
                        (svm, K[np.ix_(test, train)], test)
                        for svm, (train, test) in zip(svms, folds, strict=True)
                    ]
                    with warnings.catch_warnings(action="ignore"):  # about classes a fold lacks
                        if pool:
                            scores.append([judge.together([judge.keep(*a) for a in answers])])
                        else:
                            scores.append(
                                [score_or_reason(judge.score_model, *a)[0] for a in answers]
                            )
        return settings[best_setting(scores)]

    def decision_function(self, X: Any) -> Any:
        return self.model_.decision_function(real_rows(X))

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Any:
        return self.calibrated_.predict_proba(real_rows(X))
