"""From a `scoring` parameter to a scikit-learn scorer."""

from inspect import signature
from typing import Any

import numpy as np
from sklearn.metrics import brier_score_loss, get_scorer, log_loss, make_scorer, mean_squared_error

from .._base import Array

RMSE = "neg_root_mean_squared_error"


def check_scorer(scoring: Any) -> None:
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must be one scorer or its name; got {scoring!r}.")
    from_sklearn = getattr(scoring, "__module__", "").startswith("sklearn.metrics")
    if from_sklearn and hasattr(scoring, "__name__"):
        raise ValueError("scoring is a metric. Wrap it in sklearn.metrics.make_scorer.")
    get_scorer(scoring)  # refuses an unknown name


def metric_of(scorer: Any) -> Any:
    """The function inside one of scikit-learn's scorers, or else the scorer itself."""
    return getattr(scorer, "_score_func", scorer)


def metric_module(scorer: Any) -> str:
    """Where the function inside one of scikit-learn's scorers is defined; else ""."""
    return getattr(getattr(scorer, "_score_func", None), "__module__", None) or ""


def takes_weights(scorer: Any) -> bool:
    """Whether the scorer's function can be given `sample_weight`."""
    parameters = signature(metric_of(scorer)).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)


def class_scorer(scoring: Any, classes: Array) -> Any:
    """A scorer from its name. Losses are told the classes, as a held-out domain may lack one."""
    options = {"greater_is_better": False, "response_method": "predict_proba"}
    if scoring == "neg_log_loss":
        return make_scorer(log_loss, labels=classes, **options)
    if scoring == "neg_brier_score" and len(classes) == 2:  # either class gives the same loss
        return make_scorer(brier_score_loss, pos_label=classes.tolist()[1], **options)
    return get_scorer(scoring)


def _shared_r2(y_true: Array, y_pred: Array, variance: float, sample_weight: Any = None) -> float:
    return 1 - float(mean_squared_error(y_true, y_pred, sample_weight=sample_weight)) / variance


def value_scorer(scoring: Any, y: Array, weights: Array | None = None) -> Any:
    """A scorer for a continuous target. None is R² against the variance of all of `y`.

    Against its own variance, a domain with little spread would outweigh all the others.
    """
    if scoring is None:
        variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
        return make_scorer(_shared_r2, variance=float(variance) or np.nan)
    return get_scorer(scoring)
