"""Prediction sets, intervals and novelty, as methods and as functions that take pipelines too."""

from typing import Any, cast

from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from .._base import Array
from .._base.checks import check_number
from .._base.native import threads_from
from .._model.model import Model
from .._model.seen import ColumnSummaries, Neighbors, Seen
from .front import model_of
from .pipelines import reaching_last
from .projection import distributed
from .validation import read_rows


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
    raise NotFittedError(
        f"This {type(estimator).__name__} kept nothing of held-out domains, which prediction sets, "
        f"novelty and the shift report need. {remedy}"
    )


def sources_of(estimator: Any) -> tuple[Neighbors, ColumnSummaries]:
    seen = seen_by(estimator)
    if seen.neighbors is None or seen.columns is None:
        raise ValueError(
            "Novelty and shift are measured on columns; a precomputed kernel has none."
        )
    return seen.neighbors, seen.columns


def check_coverage(coverage: Any) -> None:
    check_number("coverage", coverage, 0, 1, strict=True)


def _answers_lazily(last: Any, X: Any) -> bool:
    return getattr(last, "takes_dask", False) and distributed.is_dask(X)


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
    check_coverage(coverage)
    last, X = reaching_last(model, X)
    held_out = seen_by(last).held_out
    if not hasattr(last, "classes_"):
        raise ValueError(f"{type(last).__name__} has no classes. Use its predict_interval.")
    if _answers_lazily(last, X):
        return cast(Array, distributed.lazily(last, "predict_set", X, coverage))
    return held_out.sets(last.class_scores(X), coverage)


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
    check_coverage(coverage)
    last, X = reaching_last(model, X)
    if hasattr(last, "classes_"):
        raise ValueError(f"{type(last).__name__} predicts classes. Use its predict_set.")
    return seen_by(last).held_out.intervals(last.predict(X), coverage)


class MeasuresNovelty:
    def novelty(self, X: Any) -> Array:
        """Return how far each row lies from the training rows, an array of shape (n_new,).

        Above 1, a row is further out than 99% of the rows of held-out source domains. Its answer
        is then a guess, however sure it looks. A projection needs ``calibration="domains"``.
        """
        return novelty(self, X)


class GivesSets(MeasuresNovelty):
    def predict_set(self, X: Any, coverage: float = 0.9) -> Array:
        """Return which classes each row may belong to: booleans of shape (n_new, n_classes).

        On held-out source domains, such sets held the true class for the share `coverage` of the
        rows. At a new domain that is an estimate, **not a guarantee**. A set always holds the
        predicted class. A projection needs ``calibration="domains"``.
        """
        return predict_set(self, X, coverage)
