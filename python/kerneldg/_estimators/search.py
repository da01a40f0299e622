"""Searches over the parameters of a projection, on held-out source domains."""

import math
import warnings
from dataclasses import replace
from itertools import product
from numbers import Integral, Real
from typing import Any, Self, cast

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._base import Array
from .._base.checks import DomainWarning, check_choice, check_number, warn
from .._base.frames import is_dask, refuse_dask
from .._base.messages import Message
from .._engine.fit import Specification
from .._engine.problem import value_of
from .._engine.training import Cells, Source, Training
from .._engine.weights import lifted, weigh_classes, weight_keywords
from .._holdout.fitting import fit_as_specified
from .._holdout.folds import Fold, Splits, domain_splits, folds_of, row_splits
from .._holdout.landmarks import MOST, sample_for
from .._holdout.scoring import ScoreTable, defined
from .._model.model import Model
from .base import UsesDomainsAndWeights, all_or_nothing
from .distributed import read_source
from .domain_scorer import per_domain
from .inputs import FitInput, Reading
from .projection.base import CANNOT_STREAM, KernelProjection, adopt, specification_of
from .projection.mda import ALPHA_PER_ROW, GAMMA_PER_ALPHA, MDA
from .sweep import Scoring, score_grid

# Which rows a search trains on, and which it scores.


DEFAULT_FOLDS = 5


def _default_splits(training: Training, count: int) -> Splits:
    if splits := domain_splits(training, count):
        return splits
    splits = row_splits(training, count)
    warn(
        f"One domain is too few to hold one out, so tuning uses {len(splits)} folds of its rows. "
        "Their scores do not tell how the model does at a new domain.",
        DomainWarning,
    )
    return splits


def ignores_groups(splitter: Any) -> bool:
    """True for those of scikit-learn's splitters that warn about groups, as they use none."""
    return type(splitter).__module__.startswith("sklearn") and not (
        splitter.get_metadata_routing().consumes("split", ["groups"])
    )


def _given_splits(given: FitInput, cv: Any) -> Splits:
    """A splitter counts the rows as they were given, dropped target rows included."""
    training, n = given.training, given.n_given
    position = np.full(n, -1)
    position[slice(None) if given.kept is None else given.kept] = np.arange(len(training.labels))
    # It sees the user's own labels and ids. Target rows, which are never scored, borrow a label.
    labels, domains = training.y[position], given.domains[training.domains[position]]
    if given.kept is not None:
        domains = np.array(domains.tolist()) if domains.dtype == object else domains
        if domains.dtype.kind in "Ou":  # such ids cannot be sorted with a -1 among them
            domains = training.domains[position]
        domains[position < 0] = -1
    X = training.X if given.kept is None else position[:, np.newaxis]
    splitter = check_cv(cv)
    for split in splitter.split(X, labels, None if ignores_groups(splitter) else domains):
        try:
            train, test = (position[np.asarray(rows)] for rows in split)
        except IndexError:
            raise ValueError(f"cv gave indices that do not fit the {n} rows.") from None
        yield train[train >= 0], test[test >= 0]


def make_folds(given: FitInput, cv: Any) -> list[Fold]:
    """Split by `cv`: None, a number of folds of whole domains, a splitter, or index pairs."""
    training = given.training
    if cv is None or isinstance(cv, Integral):
        check_number("cv", cv, 2, integer=True, also=[None])
        splits = _default_splits(training, int(cv or DEFAULT_FOLDS))
    else:
        splits = _given_splits(given, cv)
    folds, skipped = folds_of(training, splits)
    if skipped:
        warn(
            f"{skipped} of the folds are left out: their training rows hold one class, or "
            "are all alike.",
            DomainWarning,
        )
    return folds


def _require_folds_of_domains(cv: Any) -> None:
    """A sample's rows have no positions in the data, which any other `cv` may go by."""
    by_groups = type(cv).__module__.startswith("sklearn") and not ignores_groups(cv)
    if not (cv is None or isinstance(cv, Integral) or by_groups):
        raise ValueError(
            Message(
                "A search scores a sample of Dask's rows, which cv cannot split by position.",
                python="Give cv a number, or one of scikit-learn's splitters by groups.",
            )
        )


def _sample_of(source: Source, spec: Specification) -> FitInput:
    """The largest sample. It weighs as much as all rows, so a penalty means the same for both."""
    sample = sample_for(source, spec.seed, MOST)
    rows = sample.rows.subset(np.arange(len(sample.point)), pairwise=False)[0].in_memory()
    if not sample.is_whole:
        mass = weigh_classes(rows, spec.class_weight).masses.sum()
        rows = replace(rows, weights=rows.masses * max(1, sample.census.cells.n_rows / mass))
    return FitInput(rows, None, len(rows.labels))


# From a search's held-out scores to the columns of `cv_results_`.


# The standard error only decides near-ties, and a grid may hold thousands of settings.
_JACKKNIFE_BLOCKS = 10


def _warn_of_missing_scores(table: ScoreTable) -> None:
    count = table.own.shape[1]
    if np.isnan(table.overall).all():
        warn("No fold could be scored, so the setting nearest the default is taken.", DomainWarning)
    elif table.pooled is None and (missing := count - defined(table.own).shape[1]):
        warn(
            f"The score is undefined on {missing} of {count} held-out domains or folds. They are "
            "left out.",
            DomainWarning,
        )


def _columns(
    settings: list[dict[str, Any]], table: ScoreTable, splits: list[Array]
) -> dict[str, Any]:
    results: dict[str, Any] = {"params": settings}
    for name in sorted({name for setting in settings for name in setting}):
        values = [setting.get(name) for setting in settings]
        plain = len(set(map(type, values))) == 1 and isinstance(values[0], int | float)
        results[f"param_{name}"] = np.fromiter(values, type(values[0]) if plain else object)
    scores = {f"split{i}": split for i, split in enumerate(splits)}
    scores |= {"mean": table.overall, "std": table.samples.std(axis=1), "worst": table.worst}
    return results | {f"{name}_test_score": values for name, values in scores.items()}


# The rule that picks a setting from noisy scores.


# A setting is nearly tied with the best if it trails by at most this many standard errors of
# their paired difference over the held-out domains.
NEAR_TIE = 1.0

# Scores that differ by less than this differ by rounding.
_ROUNDING = 1e-12


def _gap(name: str, default: Any, value: Any) -> float:
    if value is default or (np.ndim(value) == np.ndim(default) == 0 and value == default):
        return 0.0
    if name == "n_components" and default is None:  # more is nearer to all
        return 1 / int(value) if isinstance(value, Integral) else 1 - float(value)
    if not (isinstance(value, Real) and isinstance(default, Real)):
        return 0.0 if isinstance(value, str) and value == "auto" else 1.0
    low, high = sorted((float(value), float(default)))
    ratio = math.log10(high / low) if low > 0 else 1.0
    # A bandwidth enters the kernel squared, and matters more than any weight.
    return 4 * ratio if name.startswith("bandwidth") else ratio


def distance_from(default: dict[str, Any], setting: dict[str, Any]) -> float:
    """How far a setting is from the default: decades of each number, 1 for another change."""
    return sum(_gap(name, default[name], value) for name, value in setting.items())


def choose(scores: Array, summary: Array, distances: Array, cautious: bool) -> int:
    """The setting nearest the default among those tied, or nearly tied, with the best.

    `scores` is settings by held-out domains, and `summary` their mean or worst.
    """

    def nearest(eligible: Array) -> int:
        return int(np.lexsort((-summary, distances.round(9), ~eligible))[0])

    behind = summary.max() - summary - _ROUNDING
    best, count = nearest(behind <= 0), scores.shape[1]
    if not cautious or count < 2:
        return best
    standard_error = (scores - scores[best]).std(axis=1, ddof=1) / math.sqrt(count)
    return nearest(behind <= NEAR_TIE * standard_error)


# A fast search over the parameters of any projection method.


def _as_array(features: Any) -> Array:
    """The search has its own `set_output`. Dask's results stay lazy."""
    return cast(Array, features) if is_dask(features) else np.asarray(features)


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
        weights both the fits and the scores. Of Dask's rows, a sample of up to 48,000 is scored.
        """
        with all_or_nothing(self):
            check_choice("aggregate", self.aggregate, ("mean", "worst"))
            check_choice("selection", self.selection, ("cautious", "best"))
            check_choice("refit", self.refit, (True, False))
            model = self._base()
            spec = specification_of(model)
            reading = replace(Reading.of(spec), target=spec.target or "classes")
            per_row = y, groups, sample_domain, sample_weight
            if is_dask(X):
                _require_folds_of_domains(self.cv)
                if not spec.can_stream:
                    raise ValueError(CANNOT_STREAM)
                source, names, _ = read_source(model, reading, X, *per_row)
                given = _sample_of(source, spec)
            else:
                given = reading.whole(model, X, *per_row)
                source, names = given.training, given.training.names
            self._search(model, given, streams=is_dask(X))
            for name in ("n_features_in_", "feature_names_in_"):
                if hasattr(model, name):
                    setattr(self, name, getattr(model, name))
            self.domains_ = names.domains
            if spec.target == "classes":
                self.classes_ = names.classes
            if self.refit:
                chosen = specification_of(model.set_params(**self.best_params_))
                self.best_estimator_ = adopt(model, fit_as_specified(chosen, source), given.kept)
        return self

    def _search(self, base: KernelProjection, given: FitInput, *, streams: bool) -> None:
        settings = self._settings(given)
        if not settings:
            raise ValueError("The grid has no settings.")
        if unknown := {name for setting in settings for name in setting} - set(base.get_params()):
            raise ValueError(f"{type(base).__name__} has no parameter {min(unknown)!r}.")
        candidates = (type(base)(**base.get_params() | setting) for setting in settings)
        if streams and not all(specification_of(own).can_stream for own in candidates):
            raise ValueError(CANNOT_STREAM)
        folds = make_folds(given, self.cv)
        spec = specification_of(base)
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
        outcomes = np.hstack([np.empty((len(settings), 0)), *by_fold])
        scores = scoring.held_out.table(outcomes, _JACKKNIFE_BLOCKS)
        _warn_of_missing_scores(scores)

        results = _columns(settings, scores, scoring.held_out.by_fold(by_fold))
        summary = results[f"{self.aggregate}_test_score"]
        results["rank_test_score"] = rankdata(-np.nan_to_num(summary).round(12), "min").astype(int)
        data = lifted(weigh_classes(given.training, spec.class_weight))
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
        return _as_array(self._model.transform(X))

    def predictor(self) -> Any:
        """The chosen model, frozen for serving."""
        return self._model.predictor()

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The chosen model's feature names."""
        return np.asarray(self._model.get_feature_names_out(input_features))

    @_if_model_has("predict")
    def predict(self, X: Any) -> Array:
        """Predict with the chosen model."""
        return cast(Array, self._model.predict(X))

    @_if_model_has("predict_proba")
    def predict_proba(self, X: Any) -> Array:
        """The chosen model's class probabilities."""
        return cast(Array, self._model.predict_proba(X))

    @_if_model_has("predict_set")
    def predict_set(self, X: Any, coverage: float = 0.9) -> Array:
        """The chosen model's prediction sets."""
        return cast(Array, self._model.predict_set(X, coverage))

    @_if_model_has("novelty")
    def novelty(self, X: Any) -> Array:
        """The chosen model's novelty of each row."""
        return cast(Array, self._model.novelty(X))

    @_if_model_has("decision_function")
    def decision_function(self, X: Any) -> Array:
        """The chosen model's class scores."""
        return cast(Array, self._model.decision_function(X))

    @_if_model_has("score")
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the chosen model with `scoring`, as GridSearchCV does."""
        if self.scoring is not None:  # a scorer would collect each of them on its own
            for name, values in {"X": X, "y": y, "sample_weight": sample_weight}.items():
                refuse_dask(values, name)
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
    cv : int, splitter or iterable of (train, test) indices, optional
        None holds out whole domains: one at a time, or in five folds if there are more. An integer
        changes the five. A splitter gets the domain ids as its groups.
    scoring : str or callable, optional
        Any scikit-learn scorer; None is accuracy, or that R². Each held-out domain is scored on its
        own. A fold that splits domains is scored as a whole. If a domain lacks a class that the
        score needs, all held-out predictions are pooled and scored together, with a warning.
    aggregate : {"mean", "worst"}
        How the held-out scores are combined.
    selection : {"cautious", "best"}
        "cautious" takes the setting nearest to the estimator's own among those that trail the best
        by less than the noise between domains. "best" does so only among exact ties.
    refit : bool
        Whether to fit the chosen setting on all rows.
    n_jobs : int or None
        The most threads in all. None uses every core.
    progress : bool
        Whether to show a progress bar.

    Attributes
    ----------
    best_params_ : dict
        The chosen setting.
    best_estimator_ : estimator
        That setting, fitted on all rows.
    best_index_ : int
        Its place in `cv_results_`. Under the cautious rule its rank need not be 1.
    best_score_ : float
        Its held-out score. This took part in the choice, so it is optimistic: use `compare`.
    cv_results_ : dict
        Columns for ``pandas.DataFrame``: ``params``, ``param_*``, ``split*_test_score``, and the
        ``mean``, ``std``, ``worst`` and ``rank`` of ``_test_score``.
    n_splits_ : int
        The number of folds.

    References
    ----------
    S. Hu, K. Zhang, Z. Chen and L. Chan, "Domain Generalization via Multidomain Discriminant
    Analysis", UAI 2019. Its Appendix E lists grids for several of these methods.

    Examples
    --------
    >>> from kerneldg import SCA, ProjectionCV, datasets
    >>> X, y, site = datasets.make_synthetic(random_state=0)
    >>> search = ProjectionCV(SCA(), {"bandwidth_scale": [0.5, 1, 2]}).fit(X, y, groups=site)
    >>> search.cv_results_["mean_test_score"].shape
    (3,)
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


# MDA with its parameters chosen on held-out source domains.


# Appendix E of Hu et al. (2019). Its widths are multiples of the median squared distance.
PAPER_GRID: dict[str, list[Any]] = {
    "bandwidth_scale": [width**0.5 for width in (0.1, 0.2, 0.5, 1.0, 2.0, 5.0)],
    "alpha": [10.0**power for power in range(10)],
    "beta": [0.1, 0.3, 0.5, 0.7, 0.9],
    "gamma": [10.0**power for power in range(-3, 7)],
    "n_components": [0.2, 0.4, 0.6, 0.8, 0.92, 0.94, 0.96, 0.98],
}

# The default grid, in multiples of MDA's defaults. Beta is left alone: with every component kept,
# it cannot change what the Gaussian head predicts.
_BANDWIDTH_SCALES = (0.5, 1.0, 2.0)
_ALPHA_FACTORS = (0.25, 1.0, 4.0)
_GAMMA_FACTORS = (0.0, 1.0)


def _values(name: str, given: Any, otherwise: list[Any]) -> list[Any]:
    if given is None:
        return otherwise
    values = np.atleast_1d(np.asarray(given, dtype=object))
    if values.ndim != 1 or not len(values):
        raise ValueError(f"{name} must be a list with at least one value; got {given!r}.")
    return list(values)


class MDACV(Search):
    """`MDA` with its parameters chosen on held-out source domains.

    Each fold and bandwidth costs one kernel, each alpha one factorisation, and each beta, gamma
    and number of components only a problem the size of the domain-by-class table.

    Parameters
    ----------
    alphas, betas, gammas, bandwidth_scales, n_components : list, optional
        The values to try for each parameter of `MDA`. Those not given come from `grid`.
    grid : {"default", "paper"}
        "default" is a small grid around MDA's defaults, scaled with the number of rows. "paper"
        is Appendix E of Hu et al. (2019).
    cv : int, splitter or iterable of (train, test) indices, optional
        None holds out whole domains: one at a time, or in five folds if there are more. An integer
        changes the five. A splitter gets the domain ids as its groups.
    scoring : str or callable, optional
        Any scikit-learn scorer; None is accuracy. Each held-out domain is scored on its own. A
        fold that splits domains is scored as a whole. If a domain lacks a class that the score
        needs, all held-out predictions are pooled and scored together, with a warning.
    aggregate : {"mean", "worst"}
        How the held-out scores are combined.
    selection : {"cautious", "best"}
        "cautious" takes the setting nearest to MDA's defaults among those that trail the best by
        less than the noise between domains. "best" does so only among exact ties.
    refit : bool
        Whether to fit the chosen setting on all rows.
    kernel : {"auto", "rbf", "laplacian", "linear", "polynomial", "precomputed"}
        See `gram`. "auto" is "rbf", and where the bandwidths are left to the default grid, the
        Laplacian kernel too.
    bandwidth : float or "median"
        The kernel's width, which each of `bandwidth_scales` multiplies.
    degree : int
        Of the polynomial kernel.
    coef0 : float
        Of the polynomial kernel.
    head : {"gaussian", "1nn"}
        The classifier on the features: class means with one pooled covariance, or the paper's
        nearest neighbour.
    formulation : {"centered", "paper"}
        "paper" is Algorithm 1 to the letter, and many times slower.
    eps : float
        Added to the denominator's diagonal by the "paper" formulation.
    target_centering : {"source", "batch"}
        "source" treats each new row on its own. "batch" centres the rows of each call on their own
        mean: pass one whole domain at a time.
    n_landmarks : "auto", int, array-like of shape (L, d) or None
        How many averages of rows the fits use, or the landmarks themselves. None fits exactly.
    random_state : int, RandomState or None
        Seeds the landmarks.
    n_jobs : int or None
        The most threads in all. None uses every core.
    progress : bool
        Whether to show a progress bar.
    class_weight : dict, "balanced" or None
        Multiplies the weights of each class's rows; "balanced" gives every class the same total.
        With ``scoring=None`` it weighs the held-out rows too.
    calibration : "auto", "domains" or None
        Whether the chosen setting's probabilities are fitted to held-out domains, as in `MDA`.
        The search scores the settings without it.
    solver : {"auto", "direct", "iterative"}
        How an exact fit solves its linear system. "iterative" needs far less memory.

    Attributes
    ----------
    best_params_ : dict
        The chosen setting.
    best_estimator_ : MDA
        That setting, fitted on all rows.
    best_index_ : int
        Its place in `cv_results_`. Under the cautious rule its rank need not be 1.
    best_score_ : float
        Its held-out score. This took part in the choice, so it is optimistic: use `compare`.
    cv_results_ : dict
        Columns for ``pandas.DataFrame``: ``params``, ``param_*``, ``split*_test_score``, and the
        ``mean``, ``std``, ``worst`` and ``rank`` of ``_test_score``.
    n_splits_ : int
        The number of folds.

    Notes
    -----
    For n rows, the default grid has the RBF kernel at 0.5, 1 and 2 times the median bandwidth, and
    the Laplacian kernel; an alpha of n / 2, 2n and 8n; a beta of 0.5; a gamma of 0 and alpha / 10;
    and all components. It has no large gamma because, with few domains, those win mostly by luck.

    The paper's grid has the RBF kernel with 0.1 to 5 times the median squared distance, alphas from
    1 to 1e9, betas from 0.1 to 0.9, gammas from 1e-3 to 1e6, and components for 20% to 98% of the
    eigenvalues' sum.

    References
    ----------
    S. Hu, K. Zhang, Z. Chen and L. Chan, "Domain Generalization via Multidomain Discriminant
    Analysis", UAI 2019.

    Examples
    --------
    >>> from kerneldg import MDACV, datasets
    >>> X, y, site = datasets.make_synthetic(random_state=0)
    >>> search = MDACV(bandwidth_scales=[1, 2]).fit(X, y, groups=site)
    >>> sorted(search.best_params_)
    ['alpha', 'bandwidth_scale', 'beta', 'gamma', 'n_components']
    """

    def __init__(
        self,
        *,
        alphas: Any = None,
        betas: Any = None,
        gammas: Any = None,
        bandwidth_scales: Any = None,
        n_components: Any = None,
        grid: str = "default",
        cv: Any = None,
        scoring: Any = None,
        aggregate: str = "mean",
        selection: str = "cautious",
        refit: bool = True,
        kernel: str = "auto",
        bandwidth: float | str = "median",
        degree: int = 3,
        coef0: float = 1.0,
        head: str = "gaussian",
        formulation: str = "centered",
        eps: float = 1e-5,
        target_centering: str = "source",
        n_landmarks: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        progress: bool = False,
        class_weight: Any = None,
        calibration: str | None = "auto",
        solver: str = "auto",
    ) -> None:
        self.alphas = alphas
        self.betas = betas
        self.gammas = gammas
        self.bandwidth_scales = bandwidth_scales
        self.n_components = n_components
        self.grid = grid
        self.cv = cv
        self.scoring = scoring
        self.aggregate = aggregate
        self.selection = selection
        self.refit = refit
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.degree = degree
        self.coef0 = coef0
        self.head = head
        self.formulation = formulation
        self.eps = eps
        self.target_centering = target_centering
        self.n_landmarks = n_landmarks
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress
        self.class_weight = class_weight
        self.calibration = calibration
        self.solver = solver

    def _base(self) -> MDA:
        shared = (set(MDA().get_params()) & set(self._get_param_names())) - {"n_components"}
        base = MDA(**{name: getattr(self, name) for name in shared})
        base.kernel = "rbf" if self.kernel == "auto" else self.kernel
        return base

    def _settings(self, given: FitInput) -> list[dict[str, Any]]:
        check_choice("grid", self.grid, ("default", "paper"))
        alpha = ALPHA_PER_ROW * float(
            lifted(weigh_classes(given.training, self.class_weight)).masses.sum()
        )
        grid = PAPER_GRID
        if self.grid == "default":
            grid = {
                "bandwidth_scale": list(_BANDWIDTH_SCALES),
                "alpha": [factor * alpha for factor in _ALPHA_FACTORS],
                "beta": [0.5],
                "gamma": [],  # follows each alpha
                "n_components": [None],
            }
        if self.kernel in ("linear", "precomputed"):
            grid = grid | {"bandwidth_scale": [1.0]}
        own = {name: name if name == "n_components" else f"{name}s" for name in grid}
        grid = {name: _values(own[name], getattr(self, own[name]), grid[name]) for name in grid}

        settings = []
        for scale, value in product(grid["bandwidth_scale"], grid["alpha"]):
            check_number("Each of alphas", value, also=["auto"])
            gamma = GAMMA_PER_ALPHA * (alpha if value == "auto" else value)
            gammas = grid["gamma"] or [factor * gamma for factor in _GAMMA_FACTORS]
            rest = product([scale], [value], grid["beta"], gammas, grid["n_components"])
            settings += [dict(zip(grid, values, strict=True)) for values in rest]
        default_widths = self.grid == "default" and self.bandwidth_scales is None
        if self.kernel == "auto" and default_widths and self.bandwidth == "median":
            laplacian = [{"kernel": "laplacian"} | s for s in settings if s["bandwidth_scale"] == 1]
            return [{"kernel": "rbf"} | setting for setting in settings] + laplacian
        return settings
