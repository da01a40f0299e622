"""What a model answered on held-out rows, kept so that it can be scored afterwards."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from .._base import Array
from .._base.rows import same_rows
from .._engine.weights import weights_of

# What each method with a column per class answers for a class that the model never saw.
UNSEEN = {"predict_proba": 0.0, "predict_log_proba": -np.inf, "decision_function": -1e300}
METHODS = ("predict", *UNSEEN)


@dataclass(frozen=True, eq=False)
class Predictions:
    """The answers of a model's methods for some rows, and the truth."""

    rows: Array  # positions in the data
    y: Array
    classes: Array  # those the model knew; empty for a continuous target
    answers: dict[str, Array]  # by the method's name
    weights: Array | None = None  # of `rows`

    def take(self, chosen: Array) -> "Predictions":
        answers = {method: values[chosen] for method, values in self.answers.items()}
        weights = weights_of(self.weights, chosen)
        return Predictions(self.rows[chosen], self.y[chosen], self.classes, answers, weights)

    def widened(self, classes: Array) -> "Predictions":
        """With a column for each of `classes`, which are sorted and include the model's."""
        if np.array_equal(classes, self.classes):
            return self
        answers = dict(self.answers)
        for method in answers.keys() & UNSEEN.keys():
            known = answers[method]
            wide = np.full((len(known), len(classes)), UNSEEN[method])
            columns = np.searchsorted(classes, self.classes)
            wide[:, columns] = np.column_stack([-known, known]) if known.ndim == 1 else known
            answers[method] = wide
        return replace(self, classes=classes, answers=answers)

    def as_model(self, X: Any) -> Any:
        """A stand-in for the model, which gives a scorer these answers when asked about `X`."""
        return (_KeptClassifier if len(self.classes) else _KeptRegressor)(self, X)


def ask(model: Any, methods: Iterable[str], X: Any) -> dict[str, Array]:
    """The answers of those of `methods` that the model has."""
    # Copies, as a step with copy=False would otherwise change the rows for the next method.
    with np.errstate(divide="ignore"):  # the logarithm of a probability of 0
        return {
            method: np.asarray(getattr(model, method)(copy_of(X)))
            for method in methods
            if hasattr(model, method)
        }


def copy_of(X: Any) -> Any:
    return X.copy() if hasattr(X, "copy") else X


def joined(parts: Sequence[Predictions], classes: Array) -> Predictions:
    """The predictions of several models as one, with the methods that all of them have."""
    parts = [part.widened(classes) for part in parts]
    methods = set.intersection(*(set(part.answers) for part in parts))
    weights = [part.weights for part in parts if part.weights is not None]
    return Predictions(
        np.concatenate([part.rows for part in parts]),
        np.concatenate([part.y for part in parts]),
        classes,
        {method: np.concatenate([part.answers[method] for part in parts]) for method in methods},
        np.concatenate(weights) if weights else None,
    )


def _if_kept(method: str) -> Any:
    return available_if(lambda model: method in model.kept.answers)


class _Kept(BaseEstimator):
    def __init__(self, kept: Predictions, X: Any) -> None:
        self.kept, self.X = kept, X

    def _answer(self, method: str, X: Any) -> Array:
        if X is not self.X and not same_rows(X, self.X):
            raise ValueError("The scorer asks about other rows than those it was given.")
        return self.kept.answers[method].copy()

    def predict(self, X: Any) -> Array:
        return self._answer("predict", X)


class _KeptRegressor(RegressorMixin, _Kept):
    pass


class _KeptClassifier(ClassifierMixin, _Kept):
    @property
    def classes_(self) -> Array:
        return self.kept.classes

    @_if_kept("predict_proba")
    def predict_proba(self, X: Any) -> Array:
        return self._answer("predict_proba", X)

    @_if_kept("predict_log_proba")
    def predict_log_proba(self, X: Any) -> Array:
        return self._answer("predict_log_proba", X)

    @_if_kept("decision_function")
    def decision_function(self, X: Any) -> Array:
        return self._answer("decision_function", X)
