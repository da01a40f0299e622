"""A projection with a classifier or a regressor on its features."""

from dataclasses import replace
from typing import Any

from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if

from ..._base import Array, Target
from ..._base.checks import check_choice
from ..._engine.fit import Specification
from ..._engine.weights import check_class_weight
from ..._model.model import Model
from ..parameters import with_parameters
from ..trust import GivesSets
from . import distributed
from .base import KernelProjection

_if_supervised = available_if(lambda self: self._target is not None)
_if_classifier = available_if(lambda self: self._target == "classes")
_if_gaussian = available_if(lambda self: self._target == "classes" and self.head == "gaussian")


@with_parameters
class SupervisedProjection(GivesSets, KernelProjection):
    """`_target` decides whether this is a classifier, a regressor or a plain transformer."""

    head: str = "gaussian"
    class_weight: Any = None
    calibration: str | None = None

    @property
    def _target(self) -> Target:
        return "classes"

    def specification(self) -> Specification:
        """:meta private:"""
        spec = super().specification()
        check_choice("head", self.head, ("gaussian", "1nn"))
        if self.class_weight is not None and spec.target != "classes":
            raise ValueError("class_weight needs target='classes'. Use sample_weight.")
        check_choice("calibration", self.calibration, (None, "domains"))
        if self.calibration is not None and spec.target != "classes":
            raise ValueError("calibration needs target='classes'.")
        return replace(
            spec,
            head=None if spec.target is None else self.head,
            class_weight=check_class_weight(self.class_weight),
            calibrate=self.calibration is not None,
        )

    @_if_supervised
    def predict(self, X: Any) -> Array:
        """Return the class, or the value, of each row: an array of shape (n_new,)."""
        return self._apply("predict", Model.predict, X)

    @_if_classifier
    def predict_proba(self, X: Any) -> Array:
        """Return probabilities of shape (n_new, n_classes), in the order of `classes_`.

        Without ``calibration="domains"`` they are fitted to the training rows, so at a new domain
        they are too sure, and the 1-NN head gives only 0 and 1.
        """
        return self._apply("predict_proba", Model.probabilities, X)

    @_if_gaussian
    def decision_function(self, X: Any) -> Array:
        """Return the Gaussian head's score for each class; for two classes, the log odds."""
        return self._apply("decision_function", Model.decisions, X)

    @_if_supervised
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy or, for a continuous target, R^2."""
        metric = accuracy_score if self._target == "classes" else r2_score
        if distributed.is_dask(X):
            answers, given = distributed.answers_with(self, X, {"y": y, "weights": sample_weight})
            return float(metric(given["y"], answers, sample_weight=given["weights"]))
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._target is not None
        if self._target == "classes":
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        elif self._target == "continuous":
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
