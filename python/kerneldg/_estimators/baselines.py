"""The baselines: models of the pooled rows, tuned on held-out source domains."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import f_classif, f_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import (
    average_precision_score,
    euclidean_distances,
    get_scorer,
    get_scorer_names,
    roc_auc_score,
)
from sklearn.model_selection import GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import _safe_indexing
from sklearn.utils.metaestimators import available_if
from threadpoolctl import threadpool_limits

from .._base import Array, Rows
from .._base.checks import as_rows, check_choice, check_number, encode
from .._base.native import Kernel
from .._base.rows import dense, is_sparse
from .._base.text import listed
from .._engine.sampling import covering_sample
from .._engine.training import Training
from .._engine.weights import check_class_weight, weights_of
from .._holdout.calibration import calibrated
from .._holdout.landmarks import Grouping, sample_for
from .._holdout.scoring import (
    ONE_SIDED,
    RMSE,
    Judge,
    methods_read,
    metric_of,
    reads_only_predictions,
    score_or_reason,
    scorer_about,
)
from .._model.heads import LeastSquaresHead, LinearHead, Temperature
from .._model.model import Model
from .._model.record import Head
from .._model.svm import Machines, OddsHead, Summand
from .base import HoldsModel, UsesDomainsAndWeights, all_or_nothing, model_of, with_parameters
from .distribution_svm import support_duals
from .inputs import Reading, read_seed
from .routing import fit_with_ids
from .trust import GivesSets, MeasuresNovelty, predict_interval

# The pooled classifiers that every comparison of classifiers includes.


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


# The pooled linear and boosted baselines, for classes and for a continuous outcome.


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


# Fitting a baseline as `compare` does, and keeping it as records.


# Squares and reciprocals of such parameters stay finite.
_RANGE = (1e-100, 1e100)
_PROBED_ROWS = 200


def behind(scaler: StandardScaler, head: Head, classes: Array | None = None) -> Model:
    scaling = model_of(scaler)
    assert scaling is not None
    return replace(scaling, head=head, classes=classes)


def _fitted(baseline: Any, rows: Training) -> Any:
    return baseline.fit(rows.X[:], rows.y, rows.domains, rows.weights)


@with_parameters
class Deployed(UsesDomainsAndWeights, HoldsModel, BaseEstimator):
    """A subclass names its baseline, and turns a fitted one into a model."""

    standardize: bool | str = "auto"
    scoring: Any = None
    n_jobs: int | None = None
    random_state: Any = 0

    def _baseline(self, seed: int, scorer: Any) -> Any:
        raise NotImplementedError

    def _note_choice(self, baseline: Any) -> None:
        """Set the fitted attributes."""
        raise NotImplementedError

    def _as_model(self, baseline: Any) -> Model:
        raise NotImplementedError

    def _given(self, *numbers: str) -> dict[str, Any]:
        """`standardize` and those of these parameters that are not left to the search."""
        check_choice("standardize", self.standardize, ("auto", False, True))
        for name in numbers:
            check_number(name, getattr(self, name), *_RANGE, also=["auto"])
        values = {name: getattr(self, name) for name in ("standardize", *numbers)}
        return {name: value for name, value in values.items() if value != "auto"}

    def _scorer(self) -> Any:
        if self.scoring is None:
            return get_scorer("accuracy" if is_classifier(self) else RMSE)
        if not callable(self.scoring) and self.scoring not in get_scorer_names():
            raise ValueError(
                f"scoring must be a scikit-learn scorer or its name; got {self.scoring!r}."
            )
        return get_scorer(self.scoring)

    def _reading(self) -> Reading:
        return Reading("continuous")

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        sample_domain: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Choose the "auto" parameters on held-out domains, and train on the pooled rows.

        The arguments are those of `MDA.fit`, except that only the weights' ratios matter.
        """
        with all_or_nothing(self):
            seed, threads = read_seed(self.random_state), self._threads
            given = self._reading().whole(self, X, y, groups, sample_domain, sample_weight)
            training, self.domains_ = given.training, given.domains
            if is_classifier(self):
                self.classes_ = given.classes
            baseline = _fitted(self._baseline(seed, self._scorer()), training)
            self._note_choice(baseline)
            model, settled = self._as_model(baseline), clone(baseline)
            settled.set_params(given=baseline.choice_)
            grouping = Grouping.of(sample_for(training, seed), seed)
            trial = grouping.trial
            parts = (trial.data.take(fold.train) for fold in trial.folds)
            assert model.head is not None
            with warnings.catch_warnings(action="ignore"):  # they would speak of a fold as of all
                models = (self._as_model(_fitted(settled, part)) for part in parts)
                answers = trial.answers(models, threads)
            weights = check_class_weight(getattr(self, "class_weight", None))
            keep = not isinstance(model.head, Temperature)
            self.model_ = calibrated(
                model, trial, answers, grouping, weights, threads, keep_probabilities=keep
            )
            if self.scoring is not None:
                self._check_scoring(
                    training.take(covering_sample(training.labels, _PROBED_ROWS, seed))
                )
        return self

    def _check_scoring(self, rows: Training) -> None:
        """The search passes over folds that have no score, so it would hide an unfit scorer."""
        try:
            with warnings.catch_warnings(action="ignore"):
                self._scorer()(self, rows.X[:], rows.y)
        except (ValueError, AttributeError) as error:
            raise ValueError(f"scoring {self.scoring!r} cannot score this y: {error}") from None

    def predict(self, X: Any) -> Array:
        """Return the class, or the value, of each row: an array of shape (n_new,)."""
        return self._answer(Model.predict, X)


@with_parameters
class DeployedClassifier(GivesSets, ClassifierMixin, Deployed):
    pos_label: Any = None
    class_weight: Any = None

    def _reading(self) -> Reading:
        return Reading(class_weight=check_class_weight(self.class_weight))

    def _scorer(self) -> Any:
        scorer, classes = super()._scorer(), self.classes_.tolist()
        if not (isinstance(self.scoring, str) and self.scoring in ONE_SIDED):
            if self.pos_label is not None:
                raise ValueError(f"pos_label applies only to scoring {', '.join(ONE_SIDED)}.")
            return scorer
        if len(classes) != 2:
            raise ValueError(f"scoring {self.scoring} needs two classes, not {len(classes)}.")
        # The command reads labels as text, and a parameter that looks like a number as one.
        wanted = 1 if self.pos_label is None else self.pos_label
        for label in classes:
            if label in (wanted, str(wanted)):
                return scorer_about(self.scoring, label)
        raise ValueError(f"scoring {self.scoring} needs pos_label, with one of {listed(classes)}.")

    def predict_proba(self, X: Any) -> Array:
        """Return probabilities of shape (n_new, n_classes), in the order of `classes_`."""
        return self._answer(Model.probabilities, X)

    def decision_function(self, X: Any) -> Array:
        """Return each class's score; for two classes, the log odds of the second."""
        return self._answer(Model.decisions, X)


# Pooled logistic and ridge regression.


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


# The pooled SVM.


# With odds this steep a class scores its worst margin, or 0 if it beats all the others. So it wins
# then, as it does in libsvm's vote. The temperature undoes the factor.
_STEEP = 1e6


def _bandwidth(gamma: float) -> float:
    return float((2 * gamma) ** -0.5)


@with_parameters
class PooledSVMClassifier(DeployedClassifier):
    """The "pooled SVM" of `compare`: an RBF SVM, tuned on held-out source domains.

    The search and the SVM are the baseline's, so it trains on at most 10,000 rows. Two things
    differ. Its probabilities are calibrated on held-out domains. And where no class beats all the
    others, it predicts the one whose worst defeat is the narrowest, where the baseline counts wins.

    Parameters
    ----------
    C : float or "auto"
        The cost of a row's hinge loss. "auto" tries 0.1, 1, 10 and 100.
    bandwidth : float or "auto"
        The kernel's width, after any standardizing; see `gram`. "auto" tries three around the
        median distance.
    standardize : bool or "auto"
        Whether to give every column a variance of 1. "auto" tries both.
    scoring : str, scorer or None
        What the search goes by: the first score given to `compare`. None is accuracy, which also
        stands in for a score that needs probabilities.
    pos_label : label or None
        The class that a `scoring` such as "f1" or "recall" is about. None is the class 1.
    n_jobs : int or None
        Threads for predicting. None uses every core.
    random_state : int, RandomState or None
        Seeds the samples of large data.
    class_weight : dict, "balanced" or None
        As for `MDA`.

    Attributes
    ----------
    C_, bandwidth_ : float
        The values in use.
    standardize_ : bool
        Whether the columns are standardized.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    domains_ : ndarray of shape (n_domains,)
        The source domains' ids, sorted.

    Examples
    --------
    >>> from kerneldg import PooledSVMClassifier, datasets
    >>> X, y, site = datasets.make_synthetic(random_state=0)
    >>> PooledSVMClassifier(C=10).fit(X, y, groups=site).C_
    10.0
    """

    C: float | str = "auto"
    bandwidth: float | str = "auto"

    def _baseline(self, seed: int, scorer: Any) -> PooledSVM:
        given = self._given("C", "bandwidth")
        if "bandwidth" in given:
            given["gamma"] = 0.5 / given.pop("bandwidth") ** 2
        if may_need_probabilities(scorer):  # the search is the same, and nothing is calibrated
            scorer = get_scorer("accuracy")
        return PooledSVM(BASELINE_ROWS, seed, scorer, self.class_weight, given=given)

    def _note_choice(self, baseline: PooledSVM) -> None:
        choice = baseline.choice_
        self.standardize_, self.C_ = bool(choice["standardize"]), float(choice["C"])
        self.bandwidth_ = _bandwidth(choice["gamma"])

    def _as_model(self, baseline: PooledSVM) -> Model:
        scaler, svm = baseline.model_
        labels, duals = support_duals(svm)
        kernel = Kernel("rbf", _bandwidth(svm.gamma))
        machines = Machines((Summand(kernel),), dense(svm.support_vectors_), labels, *duals)
        return behind(scaler, Temperature(OddsHead(machines, _STEEP), 1 / _STEEP), svm.classes_)
