"""What every estimator shares: scikit-learn's conventions, holding a model, and pipelines."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from .._base import Array, Rows
from .._base.checks import ShiftWarning, as_ids, encode, warn
from .._base.frames import is_dask, missing_in
from .._base.messages import Message, rescale
from .._base.native import threads_from
from .._base.rows import members_of
from .._base.text import position_names
from .._base.threads import blas_threads
from .._holdout.alarm import Alarm, check_batch
from .._model.answers import Answers
from .._model.fields import Writer
from .._model.model import Model
from .._model.predictor import Predictor
from .._model.record import Head, Step
from .._model.schema import MODEL
from .._model.seen import Seen
from .._model.steps import Expansion, Scale
from .._model.svm import Summand
from .distributed import lazily
from .inputs import fitted_columns, known_columns, read_rows

# What our estimators tell scikit-learn about themselves, and their promise about a failed fit.


class UsesDomains:
    """Asks scikit-learn's metadata routing for the domain ids, under both of their names."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True, "sample_domain": True}


class UsesDomainsAndWeights(UsesDomains):
    """Asks for the rows' weights too."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {
        "groups": True,
        "sample_domain": True,
        "sample_weight": True,
    }


@contextmanager
def all_or_nothing(estimator: Any, *, fresh: bool = True) -> Iterator[None]:
    """Put the estimator back as it was if the block fails or is interrupted.

    With `fresh`, the block starts without the fitted attributes of an earlier fit.
    """
    before = dict(vars(estimator))
    try:
        for name in before:
            if fresh and name.endswith("_") and not name.endswith("__"):
                delattr(estimator, name)
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


# Our estimators as the steps of a scikit-learn pipeline.


def steps_of(estimator: Any) -> Iterator[Any]:
    """The estimators that a row passes through, in order."""
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            yield from steps_of(step)
    elif estimator not in (None, "passthrough"):
        yield estimator


def parts_of(estimator: Any) -> Iterator[Any]:
    """The same, with each search replaced by its choice."""
    for step in steps_of(estimator):
        chosen = getattr(step, "best_estimator_", None)
        yield from [step] if chosen is None else parts_of(chosen)


def reaching_last(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The last step, and X as it reaches that step."""
    *before, last = parts_of(estimator)
    for step in before:
        if not hasattr(step, "fit_resample"):  # a resampler acts only in fit
            X = step.transform(X)
    return last, X


def input_names(estimator: Any) -> list[str]:
    """What the user would call the columns that reach the last step."""
    *before, last = parts_of(estimator)
    names = None
    # A step that cannot name its outputs leaves only their positions.
    with suppress(AttributeError, ValueError):
        for step in before:
            given = names if names is not None else fitted_columns(step)
            names = step.get_feature_names_out(
                given or position_names(step.n_features_in_)
            ).tolist()
        if names is not None:
            return list(map(str, names))
    return fitted_columns(last) or position_names(last.n_features_in_)


# An estimator as the scikit-learn front of a `Model`.


# With more rows than this, a head's small products would wake the BLAS's threads between the
# core's calls.
_SERIAL_BLAS_ABOVE = 256


def describe_inputs(estimator: Any, model: Model) -> Model:
    """The model, with the number and names of the columns that the estimator has recorded."""
    names = fitted_columns(estimator)
    columns = None if names is None else tuple(names)
    return replace(model, n_inputs=estimator.n_features_in_, columns=columns)


def shift_message(alarm: Alarm, names: Sequence[str]) -> Message:
    return Message(
        alarm.finding(names),
        python="kerneldg.shift_report shows every column.",
        command="`kerneldg check` shows every column.",
    )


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
        return self._on_rows(method, self._rows(X), groups)

    def _apply(
        self, name: str, method: Callable[[Model, Rows, int], Array], X: Any, groups: Any = None
    ) -> Array:
        """`_answer`, or a lazy one: Dask's workers run the caller, `name`, on their blocks."""
        if is_dask(X):
            return cast(Array, lazily(self, name, X))
        return self._answer(method, X, groups)

    def _rows(self, X: Any) -> Rows:
        """Validate X, and warn if it is unlike the training rows."""
        rows = read_rows(self, X)
        with blas_threads(1):
            if alarm := check_batch(self._model_.seen, rows, self._threads, missing_in(X)):
                names = known_columns(self, X) or position_names(rows.shape[1])
                warn(shift_message(alarm, names), ShiftWarning)
        return rows

    def _on_rows(
        self, method: Callable[[Model, Rows, int], Array], rows: Rows, groups: Any
    ) -> Array:
        """A model that looks at its batch gets each of the `groups` apart."""
        model, threads = self.model_, self._threads
        with blas_threads(self._blas_threads(rows.shape[0])):
            if groups is not None:
                codes = encode(as_ids(groups, "groups", rows.shape[0]), "groups")[1]
            if groups is None or not model.needs_batch:
                return method(model, rows, threads)
            batches = members_of(codes)
            answers = np.concatenate([method(model, rows[own], threads) for own in batches])
            return np.asarray(answers[np.argsort(np.concatenate(batches))])


def answers_of(estimator: HoldsModel, X: Any, groups: Any = None) -> Answers:
    """All that a fitted last step has to say of these rows."""
    rows, model = estimator._rows(X), estimator.model_
    sureness = model.sureness(rows, estimator._threads, missing_in(X))
    return model.answers(estimator._on_rows(Model.raw, rows, groups), sureness)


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
    writer = Writer(str)
    stages = [MODEL.write(_stage(part), writer) for part in parts]
    coder = deepcopy(parts[0].coder()) if hasattr(parts[0], "coder") else None
    return Predictor(stages, writer.arrays, threads_from(getattr(parts[-1], "n_jobs", None)), coder)


# One shift and one factor for all columns, for methods that are sensitive to scale.


def scale_to_radius(rows: Array, radius: float | None) -> Scale:
    """Centre the rows and make their root-mean-square length `radius`. None does neither.

    All columns share one factor, so that distances keep their proportions.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        origin = np.where((rows != rows[0]).any(axis=0), rows.mean(axis=0), rows[0])
        if radius is None:
            origin[:] = 0
        length = float(np.linalg.norm(rows - origin) / np.sqrt(len(rows)))
    if not 1e-150 < length < 1e150:
        raise ValueError(rescale("The lengths of the rows overflow or underflow."))
    return Scale(origin, np.full(len(origin), 1.0 if radius is None else length / radius))
