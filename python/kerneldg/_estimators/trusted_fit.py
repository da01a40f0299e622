"""Fitting any of our classifiers or regressors so that it keeps what it saw of held-out domains."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sklearn.base import clone, is_classifier

from .._base.native import threads_from
from .._engine.weights import weight_keywords
from .._holdout.calibration import temper
from .._holdout.folds import Trial
from .._holdout.landmarks import Grouping, sample_for
from .._holdout.novelty import observe
from .._model.model import Model
from .fit_input import Reading
from .pipelines import parts_of
from .validation import read_seed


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
    trial = Trial.of(training, seed).to_calibrate()
    with warnings.catch_warnings(action="ignore"):  # they would speak of a fold as of all rows
        models = _refitted(fitted, trial)
        if classifies:
            scores = trial.scores(models, threads)
            factor, held_out = temper(trial, scores, parameters.get("class_weight"))
            held_out = replace(held_out, factor=factor)
        else:
            held_out = trial.errors(models, threads)
    grouping = Grouping.of(sample_for(training, seed), seed)
    fitted.model_ = replace(fitted.model_, seen=observe(grouping, held_out, threads))


def _refitted(estimator: Any, trial: Trial) -> Iterator[Model]:
    for fold in trial.folds:
        part = trial.data.take(fold.train)
        weights = weight_keywords(part.weights)
        yield clone(estimator).fit(part.X[:], part.y, groups=part.domains, **weights).model_
