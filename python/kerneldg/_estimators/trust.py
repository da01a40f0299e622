"""Prediction sets, intervals and novelty, as methods and as functions that take pipelines too."""

import warnings
from collections.abc import Iterator
from typing import Any, cast

from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from .._base import Array
from .._base.checks import check_number
from .._base.frames import is_dask
from .._base.messages import Message
from .._base.native import threads_from
from .._engine.weights import weight_keywords
from .._holdout.calibration import calibrated
from .._holdout.folds import Trial
from .._holdout.landmarks import Grouping, sample_for
from .._model.answers import Answers
from .._model.model import Model
from .._model.seen import ColumnSummaries, Neighbors, Seen
from . import distributed
from .base import answers_of, model_of, parts_of, reaching_last
from .inputs import Reading, how_to_pass_ids, read_rows, read_seed


def _without_ids(estimator: Any) -> NotFittedError:
    return NotFittedError(
        Message(
            f"This {type(estimator).__name__} was fitted without domain ids, so nothing tells how "
            "sure it may be at a new domain.",
            python=f"{how_to_pass_ids()} If all rows are from one domain, give that a name.",
            command="Fit it again with --domain.",
        )
    )


def seen_by(estimator: Any) -> Seen:
    """What a last step kept of its sources. The error says how to get that."""
    check_is_fitted(estimator)
    model = model_of(estimator)
    if model is not None and model.seen is not None:
        return model.seen
    remedy = "Refit it with this version of kerneldg, with `kerneldg fit` or as an AutoClassifier."
    if model is None or model.classes is None:
        remedy = "Refit with AutoClassifier, AutoRegressor or a calibrated projection classifier."
    elif "calibration" in estimator.get_params():
        remedy = "Refit it with calibration='domains'."
        if estimator.get_params()["calibration"] == "auto" and len(estimator.domains_) == 1:
            raise _without_ids(estimator)
    raise NotFittedError(
        f"This {type(estimator).__name__} kept nothing of held-out domains, which prediction sets, "
        f"novelty and the shift report need. {remedy}"
    )


def sources_of(estimator: Any) -> tuple[Neighbors, ColumnSummaries]:
    seen = seen_by(estimator)
    if seen.neighbors is None or seen.columns is None:
        raise ValueError(
            "Novelty and shift are measured on columns, between domains. This model has a "
            "precomputed kernel, or one domain, for which it needs calibration='domains', or was "
            "extended by partial_fit after it had lost its sample of rows."
        )
    return seen.neighbors, seen.columns


def require_coverage(last: Any, coverage: Any) -> None:
    """Refuse sets or intervals that this last step cannot give."""
    check_number("coverage", coverage, 0, 1, strict=True)
    if seen_by(last).without_ids:
        raise _without_ids(last)


def checked_answers(last: Any, X: Any, coverage: Any, groups: Any = None) -> Answers:
    require_coverage(last, coverage)
    return answers_of(last, X, groups)


def _answers_lazily(last: Any, X: Any) -> bool:
    return getattr(last, "takes_dask", False) and is_dask(X)


def novelty(model: Any, X: Any) -> Array:
    """Return how far each row lies from the training rows. See `AutoClassifier.novelty`.

    Parameters
    ----------
    model : estimator
        A calibrated model, or a pipeline or search that ends in one.
    X : array-like or table of shape (n_new, d)
        Rows as `predict` takes them.

    Returns
    -------
    ndarray of shape (n_new,)

    Notes
    -----
    A row's sureness falls from 1 to nearly 0 as its novelty goes from 1.5 to 3, or from 3 to 6 if
    no domain could be held out. After a `TableEncoder`, it also falls as the missing columns' share
    of the prediction goes from 50% to 90%. Probabilities flatten with it, and sets and intervals
    widen. At a sureness of 0.9 or less, ``kerneldg predict`` gives no answer.
    """
    last, X = reaching_last(model, X)
    neighbors, threads = sources_of(last)[0], threads_from(getattr(last, "n_jobs", None))
    if _answers_lazily(last, X):
        return cast(Array, distributed.lazily(last, "novelty", X))
    return Model(0, (neighbors,)).transform(read_rows(last, X), threads)


def predict_set(model: Any, X: Any, coverage: float = 0.9) -> Array:
    """Return the classes that each row may belong to. See `AutoClassifier.predict_set`.

    Parameters
    ----------
    model : estimator
        A calibrated classifier, or a pipeline or search that ends in one.
    X : array-like or table of shape (n_new, d)
        Rows as `predict` takes them.
    coverage : float in (0, 1]
        The share of rows whose set should hold their class.

    Returns
    -------
    ndarray of bool, of shape (n_new, n_classes)
    """
    last, X = reaching_last(model, X)
    require_coverage(last, coverage)
    if not hasattr(last, "classes_"):
        raise ValueError(f"{type(last).__name__} has no classes. Use its predict_interval.")
    if _answers_lazily(last, X):
        return cast(Array, distributed.lazily(last, "predict_set", X, coverage))
    return answers_of(last, X).sets(coverage)


def predict_interval(model: Any, X: Any, coverage: float = 0.9) -> Array:
    """Return bounds on each row's value. See `AutoRegressor.predict_interval`.

    Parameters
    ----------
    model : estimator
        An `AutoRegressor`, or a pipeline that ends in one.
    X : array-like or table of shape (n_new, d)
        Rows as `predict` takes them.
    coverage : float in (0, 1]
        The share of rows whose value should lie within their bounds.

    Returns
    -------
    ndarray of shape (n_new, 2)
    """
    last, X = reaching_last(model, X)
    if hasattr(last, "classes_"):
        raise ValueError(f"{type(last).__name__} predicts classes. Use its predict_set.")
    if _answers_lazily(last, X):
        return cast(Array, distributed.lazily(last, "predict_interval", X, coverage))
    return checked_answers(last, X, coverage).intervals(coverage)


class MeasuresNovelty:
    def novelty(self, X: Any) -> Array:
        """Return how far each row lies from the training rows, an array of shape (n_new,).

        Above 1, a row is further out than 99% of the rows of held-out source domains. Its answer
        is then a guess, however sure it looks.
        """
        return novelty(self, X)


class GivesSets(MeasuresNovelty):
    def predict_set(self, X: Any, coverage: float = 0.9) -> Array:
        """Return which classes each row may belong to: booleans of shape (n_new, n_classes).

        On held-out source domains, such sets held the share `coverage` of each class's
        rows. At a new domain that is an estimate, **not a guarantee**. A set always holds the
        predicted class.
        """
        return predict_set(self, X, coverage)


# Fitting any of our classifiers or regressors so that it keeps what it saw of held-out domains.


def fit_with_trust(estimator: Any, X: Any, y: Any, groups: Any, sample_weight: Any = None) -> None:
    """Fit an estimator, which then has prediction sets or intervals, novelty and the alarm.

    One that can calibrate itself does. Any other is fitted again on each fold, and its labels and
    probabilities stay as they are: only its sets use the temperature.
    """
    classifies = is_classifier(estimator)
    if classifies and "calibration" in estimator.get_params():
        estimator.set_params(calibration="domains")
    estimator.fit(X, y, groups=groups, **weight_keywords(sample_weight))
    (fitted,) = parts_of(estimator)
    if fitted.model_.seen is not None:
        return
    parameters = fitted.get_params()
    seed = read_seed(parameters.get("random_state", 0))
    threads = threads_from(parameters.get("n_jobs"))
    with warnings.catch_warnings(action="ignore"):  # the fit has given them
        reading = Reading("classes" if classifies else "continuous")
        training = reading.whole(clone(fitted), X, y, groups, None, sample_weight).training
    trial, grouping = Trial.of(training), Grouping.of(sample_for(training, seed), seed)
    with warnings.catch_warnings(action="ignore"):  # they would speak of a fold as of all rows
        answers = trial.answers(_refitted(fitted, trial), threads)
    class_weight = parameters.get("class_weight")
    fitted.model_ = calibrated(
        fitted.model_, trial, answers, grouping, class_weight, threads, keep_probabilities=True
    )


def _refitted(estimator: Any, trial: Trial) -> Iterator[Model]:
    for fold in trial.folds:
        part = trial.data.take(fold.train)
        weights = weight_keywords(part.weights)
        yield clone(estimator).fit(part.X[:], part.y, groups=part.domains, **weights).model_
