"""An estimator as the scikit-learn front of a `Model`."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from .._base import Array, Rows
from .._base.checks import ShiftWarning, as_ids, encode, warn
from .._base.native import threads_from
from .._base.rows import members_of
from .._base.threads import blas_threads
from .._holdout.alarm import check_batch
from .._model.model import Model
from .._model.predictor import Encoder, Predictor
from .._model.record import Head, Step
from .._model.seen import Seen
from .._model.steps import Expansion, Scale
from .._model.svm import Summand
from .pipelines import names_in_this_call, parts_of
from .validation import fitted_columns, read_rows

# With more rows than this, a head's small products would wake the BLAS's threads between the
# core's calls.
_SERIAL_BLAS_ABOVE = 256


def describe_inputs(estimator: Any, model: Model) -> Model:
    """The model, with the number and names of the columns that the estimator has recorded."""
    names = fitted_columns(estimator)
    columns = None if names is None else tuple(names)
    return replace(model, n_inputs=estimator.n_features_in_, columns=columns)


class HoldsModel:
    """Keeps the fitted model, and passes validated rows to it, dense or sparse."""

    @property
    def model_(self) -> Model:
        """The fitted model, as the frozen records that a saved file holds.

        :meta private:
        """
        check_is_fitted(self)
        return self._as_now_set(self._model_)

    @model_.setter
    def model_(self, model: Model) -> None:
        self._model_ = describe_inputs(self, model)

    def predictor(self) -> Predictor:
        """Return a frozen, thread-safe copy of the fitted model, as `kerneldg.predictor` does."""
        return predictor(self)

    def _hold(self, steps: tuple[Step, ...], head: Head, seen: Seen | None = None) -> None:
        self.model_ = Model(0, steps, head, getattr(self, "classes_", None), seen=seen)

    def _as_now_set(self, model: Model) -> Model:
        """Apply the parameters that may be changed after a fit."""
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model_")

    @property
    def _threads(self) -> int:
        return threads_from(getattr(self, "n_jobs", None))

    def _blas_threads(self, n_rows: int) -> int:
        """Only a model that computes no kernel in the core has use for several."""
        in_core = any(
            isinstance(part, Expansion | Summand) and part.kernel.name != "precomputed"
            for part in self._model_.walk()
        )
        return int(n_rows > _SERIAL_BLAS_ABOVE) if in_core else self._threads

    def _answer(
        self, method: Callable[[Model, Rows, int], Array], X: Any, groups: Any = None
    ) -> Array:
        """A model that looks at its batch gets each of the `groups` apart."""
        rows, model, threads = read_rows(self, X), self.model_, self._threads
        with blas_threads(self._blas_threads(rows.shape[0])):
            self._warn_of_shift(rows)
            if groups is not None:
                codes = encode(as_ids(groups, "groups", rows.shape[0]), "groups")[1]
            if groups is None or not model.needs_batch:
                return method(model, rows, threads)
            batches = members_of(codes)
            answers = np.concatenate([method(model, rows[own], threads) for own in batches])
            return np.asarray(answers[np.argsort(np.concatenate(batches))])

    def class_scores(self, X: Any) -> Array:
        """A score for each class, from which its labels, probabilities and sets all follow.

        :meta private:
        """
        return self._answer(Model.scores, X)

    def _warn_of_shift(self, rows: Rows) -> None:
        if alarm := check_batch(self._model_.seen, rows, self._threads):
            warn(alarm.message(names_in_this_call(self)), ShiftWarning)


def model_of(step: Any) -> Model | None:
    """The model of one of our estimators or of a StandardScaler; None if it has none."""
    if type(step) is StandardScaler and hasattr(step, "scale_"):
        center = step.mean_ if step.with_mean else np.zeros(step.n_features_in_)
        scale = step.scale_ if step.with_std else np.ones(step.n_features_in_)
        return describe_inputs(step, Model(0, (Scale(center, scale),)))
    model = getattr(step, "model_", None)
    return model if isinstance(model, Model) else None


def _stage(part: Any) -> Model:
    name = type(part).__name__
    if hasattr(part, "fit"):
        check_is_fitted(part)
    if (model := model_of(part)) is None:
        raise ValueError(
            f"A {name} has no predictor. One serves kerneldg's estimators, and pipelines of them "
            "and StandardScaler; TableEncoder imputes, scales and encodes."
        )
    if model.needs_batch:
        options = {"target_centering": "batch", "use_target_batch": True}
        why = [f" with {k}={v!r}" for k, v in options.items() if getattr(part, k, None) == v]
        raise ValueError(
            f"A predictor treats each row on its own, but {name}{''.join(why)} needs a whole "
            "batch. Use the estimator's own methods."
        )
    return model


def predictor(model: Any) -> Predictor:
    """Return a frozen, thread-safe copy of a fitted model, for calls with low latency.

    Parameters
    ----------
    model : estimator
        A fitted kerneldg estimator, or a ``Pipeline`` of them and ``StandardScaler``.

    Returns
    -------
    Predictor

    Raises
    ------
    ValueError
        For a model that needs its batch, a precomputed kernel, or `CCSA`.
    """
    parts = [part for part in parts_of(model) if not hasattr(part, "fit_resample")]
    if not parts:
        raise ValueError(f"model must be a fitted estimator; got {model!r}.")
    stages = tuple(map(_stage, parts))
    encoder = deepcopy(parts[0]) if isinstance(parts[0], Encoder) else None
    return Predictor(stages, threads_from(getattr(parts[-1], "n_jobs", None)), encoder)
