"""Scores of a head on features, without building an estimator for each setting."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import brier_score_loss, get_scorer, log_loss, make_scorer
from sklearn.utils.metaestimators import available_if

from .._engine.heads import Head, LeastSquaresHead, LinearHead
from .._estimators.validation import FitInput
from .._typing import Array


def class_scorer(scoring: Any, classes: Array) -> Any:
    """A scorer from its name. Losses are told the classes, as a held-out domain may lack one."""
    options = {"greater_is_better": False, "response_method": "predict_proba"}
    if scoring == "neg_log_loss":
        return make_scorer(log_loss, labels=classes, **options)
    if scoring == "neg_brier_score" and len(classes) == 2:  # either class gives the same loss
        return make_scorer(brier_score_loss, pos_label=classes.tolist()[1], **options)
    return get_scorer(scoring)


class _HeadAsClassifier(ClassifierMixin, BaseEstimator):
    """A fold's head, for scikit-learn's scorers. Classes that the fold lacks get probability 0."""

    def __init__(self, head: Head, seen: Array, classes: Array) -> None:
        self.head, self.seen, self.classes_ = head, seen, classes

    def predict(self, Z: Array) -> Array:
        return np.asarray(self.classes_[self.seen[self.head.predict(Z, 1)]])

    def predict_proba(self, Z: Array) -> Array:
        assert not isinstance(self.head, LeastSquaresHead)
        probabilities = np.zeros((len(Z), len(self.classes_)))
        probabilities[:, self.seen] = self.head.predict_proba(Z, 1)
        return probabilities

    @available_if(lambda self: isinstance(self.head, LinearHead))
    def decision_function(self, Z: Array) -> Array:
        assert isinstance(self.head, LinearHead)
        scores = np.full((len(Z), len(self.classes_)), -1e300)
        scores[:, self.seen] = self.head.scores(Z)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


class _HeadAsRegressor(RegressorMixin, BaseEstimator):
    def __init__(self, head: Head) -> None:
        self.head = head

    def predict(self, Z: Array) -> Array:
        return self.head.predict(Z, 1)


@dataclass(frozen=True, eq=False)
class Scoring:
    """A scikit-learn scorer, or plain accuracy if that is None."""

    scorer: Any
    classes: Array  # empty for a continuous target

    @staticmethod
    def of(scoring: Any, given: FitInput) -> "Scoring":
        classes = given.classes
        if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
            raise ValueError(f"scoring must be one scorer or its name; got {scoring!r}.")
        if given.training.values is not None:
            return Scoring(get_scorer(scoring or "r2"), classes)
        if scoring in (None, "accuracy"):
            return Scoring(None, classes)
        return Scoring(class_scorer(scoring, classes), classes)

    @property
    def is_mean_over_rows(self) -> bool:
        return self.scorer is None

    @property
    def needs_estimator(self) -> bool:
        """Whether the scorer is a user's function, which may look at more than predictions."""
        return self.scorer is not None and not isinstance(self.scorer, type(get_scorer("accuracy")))

    def of_head(self, head: Head, seen: Array, Z: Array, labels: Array) -> float:
        """Score a head that was fitted on the classes with the codes `seen`."""
        if self.scorer is None:
            return np.count_nonzero(seen[head.predict(Z, 1)] == labels) / len(labels)
        if not len(self.classes):
            return self.of_estimator(_HeadAsRegressor(head), Z, labels)
        return self.of_estimator(_HeadAsClassifier(head, seen, self.classes), Z, labels)

    def of_estimator(self, estimator: Any, X: Any, labels: Array) -> float:
        """NaN where the score is undefined because the rows lack a class."""
        if not len(self.classes):
            return float(self.scorer(estimator, X, labels))
        try:
            return float(self.scorer(estimator, X, self.classes[labels]))
        except ValueError:
            if len(np.unique(labels)) == len(self.classes):
                raise
            return np.nan
