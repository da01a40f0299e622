"""The scikit-learn objects around a file's models: their classes, parameters and attributes."""

from importlib import import_module
from typing import Any

import numpy as np
from sklearn import pipeline
from sklearn.base import BaseEstimator, clone
from sklearn.preprocessing import StandardScaler

from .._base import Array
from .._base.rows import is_sparse
from .._engine.kernels import KernelSpec
from .._engine.moments import FeatureMap, Moments, ResponseMap, Stream
from .._engine.training import Cells, Names, Training
from .._estimators.base import HoldsModel, model_of, predictor
from .._model.fields import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    TEXT,
    VALUE,
    AnyRows,
    Many,
    Maybe,
    OneOf,
    Reader,
    UnsupportedError,
    Writer,
    floats,
    integers,
    not_known,
)
from .._model.predictor import Predictor
from .._model.schema import ALL, KERNEL, MODEL, part

# The schema of what `partial_fit` goes on from.


ALL.append(FIT_STATE := OneOf("fit state"))
NAMES = part(
    "names",
    Names,
    classes=VALUE,
    domains=VALUE,
    without_ids=Maybe(BOOLEAN),
    missing=Maybe(floats("kd")),
)
CELLS = part(
    "cells", Cells, domain=integers("k"), label=integers("k"), count=integers("k"), mass=floats("k")
)
KERNEL_SPEC = part(
    "kernel_parameters",
    KernelSpec,
    name=TEXT,
    bandwidth=VALUE,
    scale=NUMBER,
    degree=INTEGER,
    coef0=NUMBER,
    centered=BOOLEAN,
)
RESPONSE_MAP = part("bumps", ResponseMap, middle=NUMBER, bandwidth=NUMBER, centers=floats("p"))
FEATURE_MAP = part(
    "feature_map",
    FeatureMap,
    kernel=KERNEL,
    rows=AnyRows("nd"),
    shift=floats("n"),
    response=Maybe(RESPONSE_MAP),
    free_of_rows=Maybe(BOOLEAN),
)
MOMENTS = part(
    "moments",
    Moments,
    names=NAMES,
    cells=CELLS,
    sums=floats("kw"),
    second=floats("aa"),
    unlabelled_second=floats("bb"),
    rounding=NUMBER,
)
FIT_STATE.add(
    "training",
    Training,
    X=AnyRows("nd"),
    labels=integers("n"),
    domains=integers("n"),
    values=Maybe(floats("n")),
    names=NAMES,
    weights=Maybe(floats("n")),
)
FIT_STATE.add(
    "stream",
    Stream,
    spec=KERNEL_SPEC,
    features=FEATURE_MAP,
    moments=MOMENTS,
    sample=Maybe(FIT_STATE),
)


_STAGES, _STATE, _ROWS = Many(Maybe(MODEL)), Maybe(FIT_STATE), AnyRows("nd")

# These serve only in fitting, and may be splitters, functions or generators. Those are not kept.
_FIT_ONLY_PARAMETERS = ("cv", "scoring", "random_state", "memory")
# These describe single domains, which may be patients, and no answer needs them.
_PRIVATE_ATTRIBUTES = ("fit_state_", "means_", "scales_")


class Pipeline(pipeline.Pipeline):
    """scikit-learn's pipeline, as `load` returns it: with the method that our estimators have."""

    def predictor(self) -> Predictor:
        """Return a frozen, thread-safe copy of the fitted model, as `kerneldg.predictor` does."""
        return predictor(self)


_FOREIGN = {"Pipeline": Pipeline, "StandardScaler": StandardScaler}
# Where scikit-learn keeps what `set_output` was told. It has no public way to read it.
_OUTPUT = "_sklearn_output_config"


def class_named(name: str) -> Any:
    """One of the package's public estimators, or one of two of scikit-learn's; otherwise None."""
    package = import_module("kerneldg")
    found = getattr(package, name) if name in package.__all__ else _FOREIGN.get(name)
    return found if isinstance(found, type) and issubclass(found, BaseEstimator) else None


def _is_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def build(
    name: str, parameters: dict[str, Any], attributes: dict[str, Any], output: dict[str, str] | None
) -> Any:
    """An estimator with its public fitted attributes."""
    if (cls := class_named(name)) is None:
        raise not_known(f"the estimator {name!r}")
    if unknown := parameters.keys() - cls.__init__.__code__.co_varnames:
        raise not_known(f"the parameter {min(unknown)!r} of {name}")
    if not all(map(_is_attribute, attributes)):
        raise ValueError(f"its {name} has an attribute that is not a fitted one")
    if cls is Pipeline and parameters.get("transform_input") in (None, ("X_val",)):
        # The defaults before and from scikit-learn 1.10. Either stands for the installed one's.
        parameters = {key: value for key, value in parameters.items() if key != "transform_input"}
    estimator = cls(**parameters)
    if "calibration" not in parameters and hasattr(estimator, "calibration"):
        estimator.calibration = None  # a file from before this parameter was not calibrated
    vars(estimator).update(attributes)
    return estimator.set_output(**output) if output else estimator


class Description:
    """An estimator as the keys "stages" and "estimator" of a header, and the arrays they name."""

    def __init__(self, estimator: Any, *, keep_training_data: bool) -> None:
        self._keep = keep_training_data
        self.writer = Writer(self._other)
        self.dropped: set[str] = set()
        self._models: list[Any] = []
        tree = self._estimator(estimator)
        self.header = {"stages": _STAGES.write(self._models, self.writer), "estimator": tree}

    def _other(self, value: Any) -> Any:
        return _ROWS.write(value, self.writer) if is_sparse(value) else self._estimator(value)

    def _estimator(self, estimator: Any) -> dict[str, Any]:
        name = type(estimator).__name__
        if type(estimator) not in (class_named(name), pipeline.Pipeline):
            raise UnsupportedError(
                f"A {name} cannot be saved. The format holds kerneldg's estimators, and pipelines "
                "of them and StandardScaler; TableEncoder imputes, scales and encodes."
            )
        own = {key: value for key, value in vars(estimator).items() if _is_attribute(key)}
        if not self._keep:
            own = {key: value for key, value in own.items() if key not in _PRIVATE_ATTRIBUTES}
            if "domains_" in own:
                own["domains_"] = np.arange(len(own["domains_"]))
        state, stage = own.pop("fit_state_", None), None
        if own and "best_estimator_" not in own:  # a search's stage is that of its choice
            stage = len(self._models)
            self._models.append(model_of(estimator))
        parameters = estimator.get_params(deep=False).items()
        return {
            "class": name,
            "parameters": {key: self._parameter(key, value) for key, value in parameters},
            "attributes": {key: self.writer.value(value) for key, value in own.items()},
            "output": vars(estimator).get(_OUTPUT),
            "stage": stage,
            "fit_state": _STATE.write(state, self.writer),
        }

    def _parameter(self, name: str, value: Any) -> Any:
        # Folds given as lists have an entry for each row, and `memory` names a folder.
        if name in ("cv", "memory") and not self._keep and hasattr(value, "__len__"):
            self.dropped.add(name)
            return None
        try:
            # The estimator that a search starts from is no stage, even if it was once fitted.
            return self.writer.value(clone(value) if isinstance(value, BaseEstimator) else value)
        except UnsupportedError:
            if name not in _FIT_ONLY_PARAMETERS:
                raise
            self.dropped.add(name)
            return None


def restore(header: dict[str, Any], arrays: list[Array]) -> Any:
    """The inverse of `Description`."""

    def read_estimator(node: dict[str, Any]) -> Any:
        parameters, attributes = map(reader.fields, (node["parameters"], node["attributes"]))
        estimator = build(node["class"], parameters, attributes, node["output"])
        if isinstance(estimator, HoldsModel) and node["stage"] is not None:
            estimator.model_ = stages[node["stage"]]
        if node["fit_state"] is not None:
            estimator.fit_state_ = _STATE.read(node["fit_state"], reader, {})
        return estimator

    def read_other(node: dict[str, Any]) -> Any:
        return _ROWS.read(node, reader, {}) if "kind" in node else read_estimator(node)

    reader = Reader(arrays, read_other)
    stages = _STAGES.read(header["stages"], reader, {})
    return read_estimator(header["estimator"])
