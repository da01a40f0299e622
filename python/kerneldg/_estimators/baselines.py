"""The baselines: models of the pooled rows, tuned on held-out source domains.

The SVM and the linear models are public, and `compare` scores those very classes, less the work
that no score reads. The nearest neighbour and the boosting serve only `compare`.
"""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import f_classif, f_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import (
    average_precision_score,
    euclidean_distances,
    get_scorer,
    get_scorer_names,
    make_scorer,
    roc_auc_score,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import _safe_indexing
from threadpoolctl import threadpool_limits

from .._base import Array, Rows
from .._base.checks import as_rows, check_choice, check_number
from .._base.native import Kernel
from .._base.rows import dense, is_sparse
from .._base.text import listed
from .._base.threads import blas_threads
from .._engine.sampling import covering_sample
from .._engine.training import Training
from .._engine.weights import check_class_weight, weigh_classes, weights_of
from .._holdout.calibration import calibrated
from .._holdout.folds import domain_splits, folds_of, row_splits
from .._holdout.landmarks import Grouping, sample_for
from .._holdout.scoring import (
    ONE_SIDED,
    RMSE,
    HeldOutScorer,
    class_scorer,
    methods_read,
    metric_of,
    reads_only_predictions,
    scorer_about,
)
from .._model.heads import LeastSquaresHead, LinearHead, Temperature
from .._model.model import Model
from .._model.record import Head
from .._model.steps import Scale
from .._model.svm import Machines, OddsHead, Summand
from .base import HoldsModel, UsesDomainsAndWeights, all_or_nothing, answers_of
from .distribution_svm import support_duals
from .inputs import Reading, read_rows, read_seed
from .parameters import with_parameters
from .trust import GivesSets, MeasuresNovelty, predict_interval

NEAREST, SVM = "pooled 1-NN", "pooled SVM"
# An SVM's fit grows faster than the square of its rows, and its search makes 72 of them.
BASELINE_ROWS = 10_000
SEARCH_ROWS = 1_500
SEARCH_FOLDS = 3

# The grids. Ties go to the earlier value. A width multiplies the median squared distance.
STANDARDIZE = (False, True)
WIDTHS = (1.0, 4.0, 0.5)
COSTS = (1.0, 10.0, 100.0, 0.1)
# A penalty is ridge's alpha, or 1 / C, for columns of variance 1.
PENALTIES = (1.0, 10.0, 100.0, 1e3, 1e4, 0.1, 0.01)
LEAVES = (4, 31)
ROUNDS = (25, 100, 300)

# Boosting takes dense rows, and its time grows with the columns.
BOOSTED_COLUMNS = 1_000
# On fewer values than this, a solver's threads mostly wait for each other.
_THREADED_VALUES = 1_000_000
# Squares and reciprocals of such parameters stay finite.
_RANGE = (1e-100, 1e100)
_PROBED_ROWS = 200
# With odds this steep a class scores its worst margin, or 0 if it beats all the others. So it wins
# then, as it does in libsvm's vote. The temperature undoes the factor.
_STEEP = 1e6

Parameters = dict[str, Any]


# The search that they share.


def _real(X: Any) -> Rows:
    return as_rows(X).astype(np.float64, copy=False)


def _sample(rows: Training, size: int, seed: int) -> Training:
    return rows.take(covering_sample(rows.labels, size, seed))


def _arrays(rows: Training, class_weight: Any) -> tuple[Rows, Array, Array | None]:
    """X, y and the weights, the classes' included. Their mean is 1, as it scales the penalty."""
    weighted = weigh_classes(rows, check_class_weight(class_weight)).with_mean_weight_one()
    return _real(rows.X[:]), rows.y, weighted.weights


def _fold_rows(estimator: Any, X: Any, y: Any, groups: Any, weights: Any) -> Training:
    """The rows of one of `compare`'s folds. It has checked all rows, and words its own notes."""
    reading = Reading("classes" if is_classifier(estimator) else "continuous")
    given = reading.part(estimator, read_rows(estimator, X, reset=True), y, groups, None, weights)
    assert given is not None
    return given.training


def _blas_for(X: Rows) -> AbstractContextManager[None]:
    """L-BFGS alternates between numpy's BLAS and scipy's, whose idle threads stall each other."""
    return blas_threads(1) if X.size < _THREADED_VALUES else nullcontext()


class _Tuning:
    """Scores settings on folds of whole source domains, or of rows if there is one domain."""

    def __init__(self, rows: Training, scorer: Any, class_weight: Any) -> None:
        self.X, self.y, self.weights = _arrays(rows, class_weight)
        splits = domain_splits(rows, SEARCH_FOLDS) or row_splits(rows, SEARCH_FOLDS)
        folds = folds_of(rows, splits)[0]
        self.trains = [fold.train for fold in folds]
        self.tests = [np.concatenate(fold.tests) for fold in folds]
        classes = rows.names.classes
        if not reads_only_predictions(scorer):  # the models here take other rows than the user's
            scorer = get_scorer("accuracy" if len(classes) else RMSE)
        held_out = HeldOutScorer(scorer, self.X, self.y, classes, rows.weights)
        self._scorer = held_out.for_tests(self.tests)
        self._settings: list[Parameters] = []
        self._scores: list[Array] = []

    def score(self, setting: Parameters, models: Iterable[Any], inputs: Sequence[Any]) -> float:
        """Fit a model on each fold, whose `inputs` are its training and held-out rows, prepared."""
        asked = []
        with _blas_for(self.X), config_context(skip_parameter_validation=True):
            for model, (seen, unseen), train, test in zip(
                models, inputs, self.trains, self.tests, strict=True
            ):
                model.fit(seen, self.y[train], sample_weight=weights_of(self.weights, train))
                asked.append((model, unseen, test))
            self._scores.append(self._scorer.scores(asked))
        self._settings.append(setting)
        return float(np.nansum(self._scores[-1]))

    def best(self) -> Parameters:
        """The first setting with the best sum, over the folds that score them all."""
        table = np.array(self._scores)
        return self._settings[int(table[:, np.isfinite(table).all(axis=0)].sum(axis=1).argmax())]


# The public baselines.


@with_parameters
class PooledModel(UsesDomainsAndWeights, HoldsModel, BaseEstimator):
    """A subclass names its numeric parameters, searches for them, and trains with them."""

    standardize: bool | str = "auto"
    scoring: Any = None
    n_jobs: int | None = None
    random_state: Any = 0

    _numbers: tuple[str, ...] = ()
    # Whether the fit serves only the scores of one of `compare`'s folds.
    _only_scored = False
    # Whether held-out domains change the probabilities, and not just the sets or intervals.
    _tempers = False

    def _search(self, rows: Training, scorer: Any, seed: int) -> Parameters:
        raise NotImplementedError

    def _train(self, rows: Training, choice: Parameters, seed: int) -> Model:
        raise NotImplementedError

    def _describe(self, model: Model) -> None:
        """Set any further fitted attributes."""

    @property
    def _class_weight(self) -> Any:
        return check_class_weight(getattr(self, "class_weight", None))

    def _tried(self, name: str, usual: Sequence[Any]) -> Sequence[Any]:
        return usual if getattr(self, name) == "auto" else [getattr(self, name)]

    def _scorer(self) -> Any:
        if self.scoring is None:
            return get_scorer("accuracy" if is_classifier(self) else RMSE)
        if not callable(self.scoring) and self.scoring not in get_scorer_names():
            raise ValueError(
                f"scoring must be a scikit-learn scorer or its name; got {self.scoring!r}."
            )
        return class_scorer(self.scoring, getattr(self, "classes_", np.empty(0)))

    def _behind(self, scaler: StandardScaler, head: Head, rows: Training) -> Model:
        d, classes = rows.n_columns, rows.names.classes
        center = scaler.mean_ if scaler.with_mean else np.zeros(d)
        step = Scale(center, scaler.scale_ if scaler.with_std else np.ones(d))
        known = classes[np.unique(rows.labels)] if len(classes) else None
        return Model(d, (step,), head, known)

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
            check_choice("standardize", self.standardize, ("auto", False, True))
            for name in self._numbers:
                check_number(name, getattr(self, name), *_RANGE, also=["auto"])
            seed, threads = read_seed(self.random_state), self._threads
            rows = self._read(X, y, groups, sample_domain, sample_weight)
            self.domains_ = rows.names.domains
            if is_classifier(self):
                self.classes_ = rows.names.classes
            scorer = self._scorer()
            choice = {name: getattr(self, name) for name in ("standardize", *self._numbers)}
            if "auto" in choice.values():
                with warnings.catch_warnings(action="ignore"):  # about classes that a fold lacks
                    choice = self._search(rows, scorer, seed)
            self.standardize_ = bool(choice["standardize"])
            for name in self._numbers:
                setattr(self, f"{name}_", float(choice[name]))
            model = self._train(rows, choice, seed)
            self._describe(model)
            if self._tempers or not self._only_scored:
                model = self._calibrated(model, rows, choice, seed, threads)
            self.model_ = model
            if self.scoring is not None and not self._only_scored:
                self._check_scoring(scorer, _sample(rows, _PROBED_ROWS, seed))
        return self

    def _read(self, X: Any, y: Any, groups: Any, sample_domain: Any, weights: Any) -> Training:
        if self._only_scored:
            return _fold_rows(self, X, y, groups, weights)
        reading = Reading("continuous")
        if is_classifier(self):
            reading = Reading(class_weight=self._class_weight)
        return reading.whole(self, X, y, groups, sample_domain, weights).training

    def _calibrated(
        self, model: Model, rows: Training, choice: Parameters, seed: int, threads: int
    ) -> Model:
        grouping = Grouping.of(sample_for(rows, seed), seed)
        trial = grouping.trial
        with warnings.catch_warnings(action="ignore"):  # they would speak of a fold as of all
            models = (self._train(trial.data.take(f.train), choice, seed) for f in trial.folds)
            answers = trial.answers(models, threads)
        with warnings.catch_warnings(action="ignore" if self._only_scored else None):
            return calibrated(
                model,
                trial,
                answers,
                None if self._only_scored else grouping,  # which is for novelty
                self._class_weight,
                threads,
                keep_probabilities=not self._tempers,
            )

    def _check_scoring(self, scorer: Any, rows: Training) -> None:
        """The search passes over folds that have no score, so it would hide an unfit scorer."""
        try:
            with warnings.catch_warnings(action="ignore"):
                scorer(self, rows.X[:], rows.y)
        except (ValueError, AttributeError) as error:
            raise ValueError(f"scoring {self.scoring!r} cannot score this y: {error}") from None

    def predict(self, X: Any) -> Array:
        """Return the class, or the value, of each row: an array of shape (n_new,)."""
        return self._answer(Model.predict, X)


@with_parameters
class PooledClassifier(GivesSets, ClassifierMixin, PooledModel):
    pos_label: Any = None
    class_weight: Any = None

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
        return answers_of(self, X).probabilities

    def decision_function(self, X: Any) -> Array:
        """Return each class's score; for two classes, the log odds of the second."""
        return self._answer(Model.decisions, X)


def _scaler(X: Rows, standardize: bool) -> Any:
    # Centring changes no distance, but keeps a large offset from swamping them in rounding.
    return StandardScaler(with_mean=not is_sparse(X), with_std=standardize)


@with_parameters
class PooledSVMClassifier(PooledClassifier):
    """The "pooled SVM" of `compare`: an RBF SVM, tuned on held-out source domains.

    It trains on at most 10,000 rows, and its probabilities are calibrated on held-out domains.
    It predicts the most probable class.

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
        A factor on the weights of each class's rows, by label. "balanced" gives every class the
        same total.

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

    References
    ----------
    S. Hu, K. Zhang, Z. Chen and L. Chan, "Domain Generalization via Multidomain Discriminant
    Analysis", UAI 2019, section 5.1, on baselines that pool the source domains.

    B. Schölkopf and A. J. Smola, "Learning with Kernels", MIT Press, 2001.

    Examples
    --------
    >>> from kerneldg import PooledSVMClassifier, datasets
    >>> X, y, site = datasets.make_synthetic(random_state=0)
    >>> PooledSVMClassifier(C=10).fit(X, y, groups=site).C_
    10.0
    """

    C: float | str = "auto"
    bandwidth: float | str = "auto"

    _numbers = ("C", "bandwidth")
    _tempers = True

    def _search(self, rows: Training, scorer: Any, seed: int) -> Parameters:
        if list(methods_read(scorer)) == ["predict_proba"]:
            scorer = get_scorer("accuracy")
        sample = _sample(_sample(rows, BASELINE_ROWS, seed), SEARCH_ROWS, seed)
        tuning = _Tuning(sample, scorer, self._class_weight)
        X, splits = tuning.X, list(zip(tuning.trains, tuning.tests, strict=True))
        for standardize in self._tried("standardize", STANDARDIZE):
            scaled = _scaler(X, standardize).fit(X, sample_weight=tuning.weights).transform(X)
            distances = euclidean_distances(scaled, squared=True)
            apart = distances[distances > 1e-12 * distances.max()]
            median = float(np.median(apart)) if apart.size else 1.0
            for bandwidth in self._tried("bandwidth", [(w * median / 2) ** 0.5 for w in WIDTHS]):
                K = np.exp(-0.5 / bandwidth**2 * distances)
                blocks = [(K[np.ix_(a, a)], K[np.ix_(b, a)]) for a, b in splits]
                for C in self._tried("C", COSTS):
                    setting = {"standardize": standardize, "bandwidth": bandwidth, "C": C}
                    tuning.score(setting, [SVC(C=C, kernel="precomputed") for _ in blocks], blocks)
        return tuning.best()

    def _train(self, rows: Training, choice: Parameters, seed: int) -> Model:
        X, y, weights = _arrays(_sample(rows, BASELINE_ROWS, seed), self._class_weight)
        scaler = _scaler(X, choice["standardize"]).fit(X, sample_weight=weights)
        kernel = Kernel("rbf", float(choice["bandwidth"]))
        svm = SVC(C=choice["C"], gamma=0.5 / kernel.bandwidth**2)
        labels, duals = support_duals(svm.fit(scaler.transform(X), y, sample_weight=weights))
        vectors = svm.support_vectors_ if self._only_scored else dense(svm.support_vectors_)
        head = OddsHead(Machines((Summand(kernel),), vectors, labels, *duals), _STEEP)
        return self._behind(scaler, Temperature(head, 1 / _STEEP), rows)


def _unit_scaler(X: Rows, weights: Array | None, standardize: bool) -> Any:
    scaler = StandardScaler(with_mean=not is_sparse(X)).fit(X, sample_weight=weights)
    if not standardize:  # one scale for all, which suits columns that share a unit
        scaler.scale_[:] = np.sqrt(scaler.var_[_filled(X)].mean()) or 1.0
    return scaler


def _filled(X: Rows) -> Any:
    """The columns to fit. An empty one gets no weight, yet would cost the solver as much as any."""
    return np.unique(X.indices) if is_sparse(X) and X.nnz else slice(None)


def _log_likelihood(y: Array, p: Array, classes: Array, sample_weight: Any = None) -> float:
    """Minus scikit-learn's log loss, whose checks take longer than a small fit."""
    p = np.column_stack([1 - p, p]) if p.ndim == 1 else p
    own, eps = p[y[:, None] == classes], np.finfo(float).eps
    return float(np.average(np.log(own.clip(eps, 1 - eps)), weights=sample_weight))


class PooledLinear(PooledModel):
    """The search and the training of logistic and ridge regression."""

    def _regression(self, value: float) -> Any:
        if not is_classifier(self):
            return Ridge(value)
        model = LogisticRegression(solver="lbfgs", max_iter=300)
        # scikit-learn 1.10 replaces C by its inverse.
        penalty = {"alpha": 1 / value} if hasattr(model, "alpha") else {"C": value}
        return model.set_params(**penalty)

    def _search(self, rows: Training, scorer: Any, seed: int) -> Parameters:
        sample, class_weight = _sample(rows, BASELINE_ROWS, seed), self._class_weight
        # Neither accuracy nor a score of ranks sees that a heavy penalty has flattened the risks.
        ranks = metric_of(scorer) in (roc_auc_score, average_precision_score)
        if is_classifier(self) and (self.scoring is None or ranks):
            scorer = make_scorer(
                _log_likelihood, response_method="predict_proba", classes=rows.names.classes
            )
            sample, class_weight = weigh_classes(sample, class_weight), None  # in the loss too
        tuning = _Tuning(sample, scorer, class_weight)
        X, (name,) = tuning.X[:, _filled(tuning.X)], self._numbers
        for standardize in self._tried("standardize", (True, False)):
            scaled = []
            for train, test in zip(tuning.trains, tuning.tests, strict=True):
                scaler = _unit_scaler(X[train], weights_of(tuning.weights, train), standardize)
                scaled.append((scaler.transform(X[train]), scaler.transform(X[test])))
            for value in self._tried(name, [1 / p if name == "C" else p for p in PENALTIES]):
                models = [self._regression(value) for _ in scaled]
                tuning.score({"standardize": standardize, name: value}, models, scaled)
        return tuning.best()

    def _train(self, rows: Training, choice: Parameters, seed: int) -> Model:
        X, y, weights = _arrays(rows, self._class_weight)
        scaler = _unit_scaler(X, weights, choice["standardize"])
        linear, filled = self._regression(choice[self._numbers[0]]), _filled(X)
        with _blas_for(X), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            linear.fit(scaler.transform(X)[:, filled], y, sample_weight=weights)
        coef, bias = np.zeros((X.shape[1], *linear.coef_.shape[:-1])), linear.intercept_
        coef[filled] = linear.coef_.T
        if not is_classifier(self):
            return self._behind(scaler, LeastSquaresHead(coef, float(bias)), rows)
        if len(bias) == 1:  # the second class's log odds
            coef, bias = np.hstack([np.zeros_like(coef), coef]), np.append(0.0, bias)
        return self._behind(scaler, LinearHead(dense(coef), bias), rows)

    def _describe(self, model: Model) -> None:
        (step,), head = model.steps, model.head
        assert isinstance(step, Scale)
        assert isinstance(head, LinearHead | LeastSquaresHead)
        self.coef_ = head.weights.T / step.scale
        if isinstance(head, LeastSquaresHead):
            self.intercept_: Any = float(head.mean - self.coef_ @ step.center)
            return
        first = int(len(head.bias) == 2)  # of two classes, only the second has weights
        self.coef_ = self.coef_[first:]
        self.intercept_ = head.bias[first:] - self.coef_ @ step.center


@with_parameters
class PooledLogisticClassifier(PooledClassifier, PooledLinear):
    """The "pooled logistic" of `compare`: logistic regression, tuned on held-out source domains.

    Its probabilities are the regression's own. Only its prediction sets are calibrated.

    Parameters
    ----------
    C : float or "auto"
        The inverse of the penalty. "auto" tries the powers of ten from 0.0001 to 100.
    standardize : bool or "auto"
        Whether every column gets a variance of 1, or all share one scale. "auto" tries both.
    scoring : str, scorer or None
        What the search goes by. None is the log loss, which `compare` always uses, and which also
        stands in for ROC AUC and average precision.
    pos_label : label or None
        The class that a `scoring` such as "f1" or "recall" is about. None is the class 1.
    n_jobs : int or None
        Threads for predicting. None uses every core.
    random_state : int, RandomState or None
        Seeds the samples of large data.
    class_weight : dict, "balanced" or None
        A factor on the weights of each class's rows, by label. "balanced" gives every class the
        same total.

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

    References
    ----------
    S. Hu, K. Zhang, Z. Chen and L. Chan, "Domain Generalization via Multidomain Discriminant
    Analysis", UAI 2019, section 5.1, on baselines that pool the source domains.

    Examples
    --------
    >>> from kerneldg import PooledLogisticClassifier, datasets
    >>> X, y, site = datasets.make_synthetic(random_state=0)
    >>> PooledLogisticClassifier().fit(X, y, groups=site).coef_.shape
    (3, 2)
    """

    C: float | str = "auto"

    _numbers = ("C",)


@with_parameters
class PooledRidgeRegressor(MeasuresNovelty, RegressorMixin, PooledLinear):
    """The "pooled ridge" of `compare`: ridge regression, tuned on held-out source domains.

    Parameters
    ----------
    alpha : float or "auto"
        The penalty. "auto" tries the powers of ten from 0.01 to 10,000.
    standardize : bool or "auto"
        Whether every column gets a variance of 1, or all share one scale. "auto" tries both.
    scoring : str, scorer or None
        What the search goes by: the first score given to `compare`. None is the RMSE.
    n_jobs : int or None
        Threads for predicting. None uses every core.
    random_state : int, RandomState or None
        Seeds the samples of large data.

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

    References
    ----------
    S. Hu, K. Zhang, Z. Chen and L. Chan, "Domain Generalization via Multidomain Discriminant
    Analysis", UAI 2019, section 5.1, on baselines that pool the source domains.

    Examples
    --------
    >>> from kerneldg import PooledRidgeRegressor, datasets
    >>> X, _, site = datasets.make_synthetic(random_state=0)
    >>> PooledRidgeRegressor().fit(X, X @ [2, -1], groups=site).coef_.round(2)
    array([ 2., -1.])
    """

    alpha: float | str = "auto"

    _numbers = ("alpha",)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Return each row's lower and upper bound. See `AutoRegressor.predict_interval`."""
        return predict_interval(self, X, coverage)


# The same as `compare` fits them: with no sets, intervals or novelty, and so no flattening of the
# probabilities far from the training rows.


class ScoredLogistic(PooledLogisticClassifier):
    _only_scored = True


class ScoredRidge(PooledRidgeRegressor):
    _only_scored = True


class ScoredSVM(PooledSVMClassifier):
    _only_scored = True


# The baselines that cannot be deployed.


class PooledNearest(ClassifierMixin, BaseEstimator):
    """The nearest neighbour in a sample of the rows. A positive weight has no effect on it."""

    def __init__(self, max_rows: int, seed: int) -> None:
        self.max_rows, self.seed = max_rows, seed

    def fit(self, X: Any, y: Array) -> Self:
        rows = covering_sample(y, self.max_rows, self.seed)
        X = _real(_safe_indexing(X, rows))
        self.model_ = make_pipeline(_scaler(X, False), KNeighborsClassifier(1)).fit(X, y[rows])
        self.classes_, self.n_features_in_ = self.model_.classes_, X.shape[1]
        return self

    def predict(self, X: Any) -> Any:
        return self.model_.predict(_real(X))

    def predict_proba(self, X: Any) -> Any:
        return self.model_.predict_proba(_real(X))


@with_parameters
class _Boosting(BaseEstimator):
    """scikit-learn's histogram gradient boosting, tuned on a sample and trained on all rows."""

    scoring: Any = None
    random_state: int = 0
    class_weight: Any = None

    def _trees(self) -> Any:
        kind = (
            HistGradientBoostingClassifier if is_classifier(self) else HistGradientBoostingRegressor
        )
        return kind(early_stopping=False, warm_start=True, random_state=self.random_state)

    def _columns(self, X: Rows, y: Array) -> Any:
        if X.shape[1] <= BOOSTED_COLUMNS:
            return slice(None)
        strength = np.nan_to_num((f_classif if is_classifier(self) else f_regression)(X, y)[0])
        return np.sort(np.argsort(-strength, kind="stable")[:BOOSTED_COLUMNS])

    def _search(self, rows: Training) -> Parameters:
        tuning = _Tuning(rows, self.scoring, self.class_weight)
        X, y, inputs = tuning.X, tuning.y, []
        for train, test in zip(tuning.trains, tuning.tests, strict=True):
            columns = self._columns(X[train], y[train])
            inputs.append((dense(X[train][:, columns]), dense(X[test][:, columns])))
        for leaves in LEAVES:
            # scikit-learn's 20 rows in a leaf would leave a small table no split to make.
            shape = {"max_leaf_nodes": leaves, "min_samples_leaf": min(20, 1 + len(y) // 20)}
            models, last = [self._trees() for _ in inputs], -np.inf
            for rounds in ROUNDS:  # the same trees grow on, for as long as their score rises
                setting = shape | {"max_iter": rounds}
                score = tuning.score(setting, [m.set_params(**setting) for m in models], inputs)
                if score <= last:
                    break
                last = score
        return tuning.best()

    def fit(self, X: Any, y: Any, groups: Any, sample_weight: Any = None) -> Self:
        rows = _fold_rows(self, X, y, groups, sample_weight)
        X, y, weights = _arrays(rows, self.class_weight)
        with threadpool_limits(1 if X.shape[0] * X.shape[1] < _THREADED_VALUES else None, "openmp"):
            with warnings.catch_warnings(action="ignore"):  # about classes that a fold lacks
                setting = self._search(_sample(rows, BASELINE_ROWS, self.random_state))
                self.columns_ = self._columns(X, y)
            self.model_ = (
                self._trees().set_params(**setting).fit(self._chosen(X), y, sample_weight=weights)
            )
        if is_classifier(self):
            self.classes_ = self.model_.classes_
        return self

    def _chosen(self, X: Any) -> Array:
        return dense(_real(X)[:, self.columns_])

    def predict(self, X: Any) -> Any:
        return self.model_.predict(self._chosen(X))


class PooledBoosting(ClassifierMixin, _Boosting):
    def predict_proba(self, X: Any) -> Any:
        return self.model_.predict_proba(self._chosen(X))


class PooledBoostingRegressor(RegressorMixin, _Boosting):
    pass
