"""A fast search over the parameters of any projection method."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._base import Array
from .._base.checks import check_choice
from .._engine.problem import value_of
from .._engine.training import Cells
from .._engine.weights import weigh_classes, weight_keywords
from .._estimators.conventions import UsesDomainsAndWeights, all_or_nothing
from .._estimators.fit_input import FitInput, Reading
from .._estimators.projection.base import KernelProjection
from .._holdout.fitting import fit_as_specified
from .._model.model import Model
from .choice import choose, distance_from
from .domain_scorer import per_domain
from .folds import make_folds
from .grid import score_grid
from .results import GridScores
from .scoring import Scoring


def _if_model_has(name: str) -> Any:
    return available_if(
        lambda self: hasattr(getattr(self, "best_estimator_", None) or self._base(), name)
    )


class Search(UsesDomainsAndWeights, TransformerMixin, BaseEstimator):
    """What the searches share. A subclass supplies `_base` and `_settings`."""

    cv: Any
    scoring: Any
    aggregate: str
    selection: str
    refit: bool
    n_jobs: int | None
    progress: bool

    def _base(self) -> KernelProjection:
        """An unfitted estimator. Its parameters are the default that near-ties fall back to."""
        raise NotImplementedError

    def _settings(self, given: FitInput) -> list[dict[str, Any]]:
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        sample_domain: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Score every setting on held-out source rows, choose one, and refit on all rows.

        The arguments are those of `MDA.fit`. The ids serve both the folds and each fit, and the
        weights both the fits and the scores.
        """
        with all_or_nothing(self):
            check_choice("aggregate", self.aggregate, ("mean", "worst"))
            check_choice("selection", self.selection, ("cautious", "best"))
            check_choice("refit", self.refit, (True, False))
            model = self._base()
            spec = model.specification()
            reading = replace(Reading.of(spec), target=spec.target or "classes")
            given = reading.whole(model, X, y, groups, sample_domain, sample_weight)
            self._search(model, given)
            for name in ("n_features_in_", "feature_names_in_"):
                if hasattr(model, name):
                    setattr(self, name, getattr(model, name))
            self.domains_ = given.domains
            if spec.target == "classes":
                self.classes_ = given.classes
            if self.refit:
                chosen = model.set_params(**self.best_params_).specification()
                self.best_estimator_ = model.adopt(
                    fit_as_specified(chosen, given.training), given.kept
                )
        return self

    def _search(self, base: KernelProjection, given: FitInput) -> None:
        settings = self._settings(given)
        if not settings:
            raise ValueError("The grid has no settings.")
        if unknown := {name for setting in settings for name in setting} - set(base.get_params()):
            raise ValueError(f"{type(base).__name__} has no parameter {min(unknown)!r}.")
        folds = make_folds(given, self.cv)
        spec = base.specification()
        scoring = Scoring.of(self.scoring, given, folds, spec.class_weight)
        with warnings.catch_warnings():
            # A held-out domain may lack a class; that is reported once, elsewhere.
            warnings.simplefilter("ignore", UndefinedMetricWarning)
            warnings.filterwarnings("ignore", "y_pred contains|A single label|n_components=")
            settings, by_fold = score_grid(
                base,
                settings,
                given.training,
                folds,
                scoring,
                n_jobs=self.n_jobs,
                progress=self.progress,
            )
        if scoring.judge is None:
            scores = GridScores.averaged(by_fold, len(settings))
        else:
            scores = GridScores.pooled(by_fold, scoring.judge)

        results = scores.columns(settings)
        summary = results[f"{self.aggregate}_test_score"]
        results["rank_test_score"] = rankdata(-np.nan_to_num(summary).round(12), "min").astype(int)
        data = weigh_classes(given.training, spec.class_weight)
        cells = Cells.of(data.labels, data.domains, data.weights)[0]
        settled = {name: value_of(weight, cells) for name, weight in spec.method.settled.items()}
        default = base.get_params() | settled
        distances = np.array([distance_from(default, setting) for setting in settings])
        cautious = self.selection == "cautious"
        self.best_index_ = choose(
            np.nan_to_num(scores.samples), np.nan_to_num(summary), distances, cautious
        )
        self.best_params_ = settings[self.best_index_]
        self.best_score_ = float(summary[self.best_index_])
        self.cv_results_, self.n_splits_ = results, len(folds)

    @property
    def _model(self) -> Any:
        message = "This %(name)s has no fitted model. Call fit, with refit=True."
        check_is_fitted(self, "best_estimator_", msg=message)
        return self.best_estimator_

    @property
    def model_(self) -> Model:
        """The chosen model's records.

        :meta private:
        """
        model: Model = self._model.model_
        return model

    def transform(self, X: Any) -> Array:
        """Project rows with the chosen model."""
        return np.asarray(self._model.transform(X))

    def predictor(self) -> Any:
        """The chosen model, frozen for serving."""
        return self._model.predictor()

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The chosen model's feature names."""
        return np.asarray(self._model.get_feature_names_out(input_features))

    @_if_model_has("predict")
    def predict(self, X: Any) -> Array:
        """Predict with the chosen model."""
        return np.asarray(self._model.predict(X))

    @_if_model_has("predict_proba")
    def predict_proba(self, X: Any) -> Array:
        """The chosen model's class probabilities."""
        return np.asarray(self._model.predict_proba(X))

    @_if_model_has("predict_set")
    def predict_set(self, X: Any, coverage: float = 0.9) -> Array:
        """The chosen model's prediction sets."""
        return np.asarray(self._model.predict_set(X, coverage))

    @_if_model_has("novelty")
    def novelty(self, X: Any) -> Array:
        """The chosen model's novelty of each row."""
        return np.asarray(self._model.novelty(X))

    @_if_model_has("decision_function")
    def decision_function(self, X: Any) -> Array:
        """The chosen model's class scores."""
        return np.asarray(self._model.decision_function(X))

    @_if_model_has("score")
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the chosen model with `scoring`, as GridSearchCV does."""
        scorer = check_scoring(self._model, per_domain(self.scoring))
        return float(scorer(self._model, X, y, **weight_keywords(sample_weight)))

    def __sklearn_tags__(self) -> Any:
        tags = get_tags(self._base())
        tags.target_tags.required = True
        return tags


class ProjectionCV(Search):
    """Search the parameters of any projection method, on held-out source domains.

    It gives the scores that ``GridSearchCV`` would, from one kernel for each fold and bandwidth.
    For a continuous target the default score is R² against the variance of all of `y`, so that a
    domain with little spread does not decide the choice.

    Parameters
    ----------
    estimator : estimator
        One of this package's projection methods. Near-ties go to the setting nearest to its own
        parameters. A plain transformer is scored by 1-nearest neighbour on its features.
    param_grid : dict or list of dicts
        Lists of values by parameter name, as for ``GridSearchCV``.
    cv, scoring, aggregate, selection, refit, n_jobs, progress
        As for `MDACV`, whose fitted attributes it shares too.
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        cv: Any = None,
        scoring: Any = None,
        aggregate: str = "mean",
        selection: str = "cautious",
        refit: bool = True,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.scoring = scoring
        self.aggregate = aggregate
        self.selection = selection
        self.refit = refit
        self.n_jobs = n_jobs
        self.progress = progress

    def _base(self) -> KernelProjection:
        if not isinstance(self.estimator, KernelProjection):
            raise ValueError(
                f"estimator must be a projection method such as MDA; got {self.estimator!r}. "
                "Use scikit-learn's GridSearchCV for others."
            )
        base: KernelProjection = clone(self.estimator)
        if self.n_jobs is not None:
            base.n_jobs = self.n_jobs
        return base

    def _settings(self, given: FitInput) -> list[dict[str, Any]]:
        return list(ParameterGrid(self.param_grid))
