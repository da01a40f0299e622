"""Scores of a head on features, without building an estimator for each setting."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from .._base import Array
from .._base.checks import DomainWarning, warn
from .._engine.weights import ClassWeight, weigh_classes, weight_keywords, weights_of
from .._estimators.fit_input import FitInput
from .._holdout.folds import Fold
from .._holdout.scoring import (
    UNSEEN,
    Judge,
    check_scorer,
    class_scorer,
    reads_only_predictions,
    takes_weights,
    value_scorer,
)
from .._model.heads import LinearHead
from .._model.record import Head
from .domain_scorer import per_domain


class _HeadAsClassifier(ClassifierMixin, BaseEstimator):
    """A fold's head, for scikit-learn's scorers. Classes that the fold lacks get probability 0."""

    def __init__(self, head: Head, seen: Array, classes: Array) -> None:
        self.head, self.seen, self.classes_ = head, seen, classes

    def predict(self, Z: Array) -> Array:
        return np.asarray(self.classes_[self.seen[self.head.predict(Z, 1)]])

    def predict_proba(self, Z: Array) -> Array:
        probabilities = np.zeros((len(Z), len(self.classes_)))
        probabilities[:, self.seen] = self.head.probabilities(Z, 1)
        return probabilities

    @available_if(lambda self: isinstance(self.head, LinearHead))
    def decision_function(self, Z: Array) -> Array:
        scores = np.full((len(Z), len(self.classes_)), UNSEEN["decision_function"])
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
    answers: Array  # of all the rows: class codes, or values
    weights: Array | None
    judge: Judge | None = None  # if predictions are to be kept and pooled, in place of scores

    @staticmethod
    def of(
        scoring: Any, given: FitInput, folds: list[Fold], class_weight: ClassWeight
    ) -> "Scoring":
        """Warns if the folds' tests cannot be scored one by one."""
        scoring, classes, training = per_domain(scoring), given.classes, given.training
        check_scorer(scoring)
        if scoring is None:  # the default score is the one that the fit aims at
            training = weigh_classes(training, class_weight)
        rows = training.answers, training.weights
        if training.values is not None:
            scorer = value_scorer(scoring, *rows)
        elif scoring in (None, "accuracy"):
            return Scoring(None, classes, *rows)
        else:
            scorer = class_scorer(scoring, classes)
        if training.weights is not None and not takes_weights(scorer):
            raise ValueError("scoring must take sample_weight, to weigh the held-out rows.")
        judge = Judge(scorer, training.X, training.y, classes, training.weights)
        pool, note = judge.ruling([t for fold in folds for t in fold.tests], "domains or folds")
        if note:
            warn(note, DomainWarning)
        return Scoring(scorer, classes, *rows, judge if pool else None)

    @property
    def dtype(self) -> type:
        """What a setting yields on a test: a score, or `Predictions`."""
        return float if self.judge is None else object

    @property
    def is_mean_over_rows(self) -> bool:
        return self.scorer is None

    @property
    def needs_estimator(self) -> bool:
        """Whether the scorer is a user's function, which may look at more than predictions."""
        return self.scorer is not None and not reads_only_predictions(self.scorer)

    def mass(self, rows: Array) -> float:
        return len(rows) if self.weights is None else float(self.weights[rows].sum())

    def of_head(self, head: Head, seen: Array, Z: Array, rows: Array) -> float:
        """Score a head that was fitted on the classes with the codes `seen`."""
        if self.scorer is None:
            return self.mass(rows[seen[head.predict(Z, 1)] == self.answers[rows]]) / self.mass(rows)
        return self.of_estimator(self.as_model(head, seen), Z, rows)

    def as_model(self, head: Head, seen: Array) -> Any:
        if not len(self.classes):
            return _HeadAsRegressor(head)
        return _HeadAsClassifier(head, seen, self.classes)

    def of_estimator(self, estimator: Any, X: Any, rows: Array) -> float:
        """NaN where the score is undefined because the rows lack a class."""
        labels = self.answers[rows]
        weights = weight_keywords(weights_of(self.weights, rows))
        if not len(self.classes):
            return float(self.scorer(estimator, X, labels, **weights))
        try:
            return float(self.scorer(estimator, X, self.classes[labels], **weights))
        except ValueError:
            if len(np.unique(labels)) == len(self.classes):
                raise
            return np.nan
