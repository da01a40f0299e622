"""Our estimators as the steps of a scikit-learn pipeline."""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from sklearn.pipeline import Pipeline

from .._base.text import position_names
from .validation import fitted_columns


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
    return _names_reaching_last(parts_of(estimator))


def _names_reaching_last(parts: Iterable[Any]) -> list[str]:
    *before, last = parts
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


def names_in_this_call(estimator: Any) -> list[str]:
    """The same for a step, in the outermost pipeline whose call has reached it, if any.

    A pipeline hands its steps bare arrays, and has no way to pass the columns' names on.
    """
    found, frame = [estimator], inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__") == Pipeline.__module__:
            caller = frame.f_locals.get("self")
            parts = list(parts_of(caller)) if isinstance(caller, Pipeline) else []
            if estimator in parts:
                found = parts[: parts.index(estimator) + 1]
        frame = frame.f_back
    return _names_reaching_last(found)
