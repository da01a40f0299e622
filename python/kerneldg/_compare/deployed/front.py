"""Fitting a baseline as `compare` does, and keeping it as records."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.preprocessing import StandardScaler

from ..._base import Array
from ..._base.checks import check_choice, check_number
from ..._base.text import listed
from ..._engine.sampling import covering_sample
from ..._engine.training import Training
from ..._engine.weights import check_class_weight
from ..._estimators.conventions import UsesDomainsAndWeights, all_or_nothing
from ..._estimators.fit_input import Reading
from ..._estimators.front import HoldsModel, model_of
from ..._estimators.parameters import with_parameters
from ..._estimators.trust import GivesSets
from ..._estimators.validation import read_seed
from ..._holdout.calibration import temper
from ..._holdout.folds import Trial
from ..._holdout.landmarks import Grouping, sample_for
from ..._holdout.novelty import observe
from ..._holdout.scoring import ONE_SIDED, RMSE, scorer_about
from ..._model.model import Model
from ..._model.record import Head
from ..._model.seen import HeldOut

# Squares and reciprocals of such parameters stay finite.
_RANGE = (1e-100, 1e100)
_PROBED_ROWS = 200


def behind(scaler: StandardScaler, head: Head, classes: Array | None = None) -> Model:
    scaling = model_of(scaler)
    assert scaling is not None
    return replace(scaling, head=head, classes=classes)


def _fitted(baseline: Any, rows: Training) -> Any:
    return baseline.fit(rows.X[:], rows.y, rows.domains, rows.weights)


@with_parameters
class Deployed(UsesDomainsAndWeights, HoldsModel, BaseEstimator):
    """A subclass names its baseline, and turns a fitted one into a model."""

    standardize: bool | str = "auto"
    scoring: Any = None
    n_jobs: int | None = None
    random_state: Any = 0

    def _baseline(self, seed: int, scorer: Any) -> Any:
        raise NotImplementedError

    def _note_choice(self, baseline: Any) -> None:
        """Set the fitted attributes."""
        raise NotImplementedError

    def _as_model(self, baseline: Any) -> Model:
        raise NotImplementedError

    def _judged(self, head: Head, trial: Trial, models: Iterator[Model]) -> tuple[Head, HeldOut]:
        """The head to keep, and how the folds' models did on held-out domains."""
        return head, trial.errors(models, self._threads)

    def _given(self, *numbers: str) -> dict[str, Any]:
        """`standardize` and those of these parameters that are not left to the search."""
        check_choice("standardize", self.standardize, ("auto", False, True))
        for name in numbers:
            check_number(name, getattr(self, name), *_RANGE, also=["auto"])
        values = {name: getattr(self, name) for name in ("standardize", *numbers)}
        return {name: value for name, value in values.items() if value != "auto"}

    def _scorer(self) -> Any:
        if self.scoring is None:
            return get_scorer("accuracy" if is_classifier(self) else RMSE)
        if not callable(self.scoring) and self.scoring not in get_scorer_names():
            raise ValueError(
                f"scoring must be a scikit-learn scorer or its name; got {self.scoring!r}."
            )
        return get_scorer(self.scoring)

    def _reading(self) -> Reading:
        return Reading("continuous")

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
            seed, threads = read_seed(self.random_state), self._threads
            given = self._reading().whole(self, X, y, groups, sample_domain, sample_weight)
            training, self.domains_ = given.training, given.domains
            if is_classifier(self):
                self.classes_ = given.classes
            baseline = _fitted(self._baseline(seed, self._scorer()), training)
            self._note_choice(baseline)
            model, settled = self._as_model(baseline), clone(baseline)
            settled.set_params(given=baseline.choice_)
            grouping = Grouping.of(sample_for(training, seed), seed)
            trial = grouping.trial.to_calibrate()
            parts = (trial.data.take(fold.train) for fold in trial.folds)
            assert model.head is not None
            with warnings.catch_warnings(action="ignore"):  # they would speak of a fold as of all
                models = (self._as_model(_fitted(settled, part)) for part in parts)
                head, held_out = self._judged(model.head, trial, models)
            self._hold(model.steps, head, observe(grouping, held_out, threads))
            if self.scoring is not None:
                self._check_scoring(
                    training.take(covering_sample(training.labels, _PROBED_ROWS, seed))
                )
        return self

    def _check_scoring(self, rows: Training) -> None:
        """The search passes over folds that have no score, so it would hide an unfit scorer."""
        try:
            with warnings.catch_warnings(action="ignore"):
                self._scorer()(self, rows.X[:], rows.y)
        except (ValueError, AttributeError) as error:
            raise ValueError(f"scoring {self.scoring!r} cannot score this y: {error}") from None

    def predict(self, X: Any) -> Array:
        """Return the class, or the value, of each row: an array of shape (n_new,)."""
        return self._answer(Model.predict, X)


@with_parameters
class DeployedClassifier(GivesSets, ClassifierMixin, Deployed):
    pos_label: Any = None
    class_weight: Any = None

    def _reading(self) -> Reading:
        return Reading(class_weight=check_class_weight(self.class_weight))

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

    def _judged(self, head: Head, trial: Trial, models: Iterator[Model]) -> tuple[Head, HeldOut]:
        scores = trial.scores(models, self._threads)
        factor, held_out = temper(trial, scores, check_class_weight(self.class_weight))
        return head, replace(held_out, factor=factor)

    def predict_proba(self, X: Any) -> Array:
        """Return probabilities of shape (n_new, n_classes), in the order of `classes_`."""
        return self._answer(Model.probabilities, X)

    def decision_function(self, X: Any) -> Array:
        """Return each class's score; for two classes, the log odds of the second."""
        return self._answer(Model.decisions, X)
