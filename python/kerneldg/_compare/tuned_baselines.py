"""The pooled linear and boosted baselines, for classes and for a continuous outcome."""

import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import f_classif, f_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import average_precision_score, get_scorer, roc_auc_score
from sklearn.preprocessing import StandardScaler
from sklearn.utils import _safe_indexing
from threadpoolctl import threadpool_limits

from .._base import Array, Rows
from .._base.rows import dense, is_sparse
from .._engine.sampling import covering_sample
from .._engine.weights import weights_of
from .._holdout.scoring import RMSE, Judge, metric_of, reads_only_predictions, score_or_reason
from .baselines import best_setting, choices, real_rows, search_folds, training_weights

# Ties go to the earlier value. A penalty is ridge's alpha, or 1 / C, for columns of variance 1.
PENALTIES = (1.0, 10.0, 100.0, 1e3, 1e4, 0.1, 0.01)
LEAVES = (4, 31)
ROUNDS = (25, 100, 300)
# Boosting takes dense rows, and its time grows with the columns.
BOOSTED_COLUMNS = 1_000
# On fewer cells than this, boosting's threads mostly wait for each other.
_THREADED_CELLS = 1_000_000

# How the columns are prepared, and the model's parameters.
Setting = tuple[bool, dict[str, Any]]


class _Tuned(BaseEstimator):
    """Chosen on held-out source domains of up to `search_rows` rows, then trained on all rows."""

    def __init__(
        self,
        search_rows: int,
        seed: int,
        scorer: Any = None,
        class_weight: Any = None,
        given: dict[str, Any] | None = None,
    ) -> None:
        self.given = given  # a linear model's parameters that are not searched for
        self.search_rows = search_rows
        self.seed = seed
        self.scorer = scorer
        self.class_weight = class_weight

    def _model(self) -> Any:
        raise NotImplementedError

    def _criterion(self) -> Any:
        return self.scorer

    def _paths(self, n_rows: int) -> Iterator[tuple[bool, list[dict[str, Any]]]]:
        """Runs of settings. One model goes along each run for as long as its score rises."""
        raise NotImplementedError

    def _preparation(self, X: Rows, y: Array, weights: Array | None, standardize: bool) -> Any:
        """Something fitted on these rows, with a `transform`."""
        raise NotImplementedError

    def fit(self, X: Any, y: Array, groups: Array, sample_weight: Array | None = None) -> Self:
        X, strata = real_rows(X), y if is_classifier(self) else np.zeros(len(y))
        rows = covering_sample(strata, self.search_rows, self.seed)
        sample = _safe_indexing(X, rows), y[rows], groups[rows], weights_of(sample_weight, rows)
        weights = training_weights(y, sample_weight, self.class_weight)
        with (
            config_context(enable_metadata_routing=False),
            threadpool_limits(1 if X.shape[0] * X.shape[1] < _THREADED_CELLS else None, "openmp"),
        ):
            with warnings.catch_warnings(action="ignore"):  # about classes that a fold lacks
                standardize, parameters = self._search(*sample)
                self.choice_ = {"standardize": standardize, **parameters}
                self.preparation_ = self._preparation(X, y, weights, standardize)
            self.model_ = self._model().set_params(**parameters)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                self.model_.fit(self._prepared(X), y, sample_weight=weights)
        if is_classifier(self):
            self.classes_ = self.model_.classes_
        return self

    def _search(self, X: Rows, y: Array, groups: Array, weights: Array | None) -> Setting:
        paths = list(self._paths(len(y)))
        if len(paths) == 1 and len(paths[0][1]) == 1:
            return paths[0][0], paths[0][1][0]
        classes = np.unique(y) if is_classifier(self) else np.empty(0)
        scorer = self._criterion()
        if not reads_only_predictions(scorer):
            scorer = get_scorer("accuracy" if len(classes) else RMSE)
        judge, folds = Judge(scorer, X, y, classes, weights), search_folds(y, groups)
        pool = judge.ruling([test for _, test in folds]).pool
        weights = training_weights(y, weights, self.class_weight)
        settings, table = [], []
        for standardize, path in paths:
            models = [clone(self._model()) for _ in folds]
            for step, parameters in enumerate(path):
                kept = []
                for model, (train, test) in zip(models, folds, strict=True):
                    own = weights_of(weights, train)
                    ready = self._preparation(X[train], y[train], own, standardize).transform
                    model.set_params(**parameters).fit(ready(X[train]), y[train], sample_weight=own)
                    kept.append(judge.keep(model, ready(X[test]), test).widened(classes))
                settings.append((standardize, parameters))
                if pool:
                    table.append([judge.together(kept)])
                else:
                    table.append([score_or_reason(judge.score, part)[0] for part in kept])
                if step and np.nansum(table[-1]) <= np.nansum(table[-2]):
                    break
        return settings[best_setting(table)]

    def _prepared(self, X: Any) -> Any:
        return self.preparation_.transform(real_rows(X))

    def predict(self, X: Any) -> Any:
        return self.model_.predict(self._prepared(X))


class _TunedClassifier(ClassifierMixin, _Tuned):
    def predict_proba(self, X: Any) -> Any:
        return self.model_.predict_proba(self._prepared(X))


class _Linear(_Tuned):
    def _paths(self, n_rows: int) -> Iterator[tuple[bool, list[dict[str, Any]]]]:
        name, usual = (
            ("C", [1 / p for p in PENALTIES]) if is_classifier(self) else ("alpha", [*PENALTIES])
        )
        for standardize in choices(self.given, "standardize", (True, False)):
            for value in choices(self.given, name, usual):
                yield standardize, [{name: value}]

    def _preparation(self, X: Rows, y: Array, weights: Array | None, standardize: bool) -> Any:
        scaler = StandardScaler(with_mean=not is_sparse(X)).fit(X, sample_weight=weights)
        if not standardize:  # one scale for all, which suits columns that share a unit
            scaler.scale_[:] = np.sqrt(scaler.var_.mean()) or 1.0
        return scaler


class _DenseColumns:
    def __init__(self, columns: Any) -> None:
        self.columns = columns

    def transform(self, X: Rows) -> Array:
        return dense(X[:, self.columns])


class _Boosted(_Tuned):
    def _model(self) -> Any:
        kind = (
            HistGradientBoostingClassifier if is_classifier(self) else HistGradientBoostingRegressor
        )
        return kind(early_stopping=False, warm_start=True, random_state=self.seed)

    def _paths(self, n_rows: int) -> Iterator[tuple[bool, list[dict[str, Any]]]]:
        for leaves in LEAVES:
            # scikit-learn's 20 rows in a leaf would leave a small table no split to make.
            shape = {"max_leaf_nodes": leaves, "min_samples_leaf": min(20, 1 + n_rows // 20)}
            yield False, [shape | {"max_iter": rounds} for rounds in ROUNDS]

    def _preparation(self, X: Rows, y: Array, weights: Array | None, standardize: bool) -> Any:
        if X.shape[1] <= BOOSTED_COLUMNS:
            return _DenseColumns(slice(None))
        strength = np.nan_to_num((f_classif if is_classifier(self) else f_regression)(X, y)[0])
        return _DenseColumns(np.sort(np.argsort(-strength, kind="stable")[:BOOSTED_COLUMNS]))


class PooledLogistic(_Linear, _TunedClassifier):
    def _model(self) -> Any:
        return LogisticRegression(max_iter=300)

    def _criterion(self) -> Any:
        # A score of ranks cannot see that a heavy penalty has put every row in one class.
        ranks = metric_of(self.scorer) in (roc_auc_score, average_precision_score)
        return get_scorer("neg_log_loss") if ranks else self.scorer


class PooledRidge(RegressorMixin, _Linear):
    def _model(self) -> Any:
        return Ridge()


class PooledBoosting(_Boosted, _TunedClassifier):
    pass


class PooledBoostingRegressor(RegressorMixin, _Boosted):
    pass
