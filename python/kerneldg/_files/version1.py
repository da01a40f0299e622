"""The migration from format version 1, which held each estimator's private attributes.

Every name in quotes here is one that those files have. None may follow a rename in the code.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._base import Array
from .._base.native import Kernel
from .._engine.kernels import KernelSpec
from .._engine.moments import FeatureMap, Moments, ResponseMap, Stream
from .._engine.training import Cells, Names, Training
from .._model.fields import Reader
from .._model.heads import (
    Blend,
    Chain,
    ExemplarHead,
    LeastSquaresHead,
    LinearHead,
    NearestHead,
    Temperature,
)
from .._model.model import Model
from .._model.record import Head, Step
from .._model.steps import CenterBatch, Expansion, Layer, Quantiles, Scale
from .._model.svm import DistributionKernel, Machines, OddsHead, Summand, VotingHead
from .estimators import build

State = dict[str, Any]
Parts = tuple[tuple[Step, ...], Head | None]


def _svm(kernel: Kernel, rows: Array, labels: Array, machines: Any) -> Chain:
    pairs = Machines((Summand(kernel),), rows, labels, machines.alpha, machines.offset)
    return Chain((), OddsHead(pairs, log_odds_per_margin=2.5))


def _nearest(features: Array, labels: Array, n_classes: int) -> NearestHead:
    return NearestHead(features, labels, 0 if labels.dtype.kind == "f" else n_classes)


# Each takes the fields of the old record as keywords.
_RECORDS: dict[str, Callable[..., Any]] = {
    "Kernel": Kernel,
    "Projection": Expansion,
    "LinearHead": LinearHead,
    "NearestHead": _nearest,
    "LeastSquaresHead": LeastSquaresHead,
    "RowScaling": lambda origin, factor: Scale(origin, np.full(len(origin), 1 / factor)),
    "Discriminant": lambda projection, head: Chain((projection,), head),
    "KernelSVM": _svm,
    "Summand": Summand,
    "DistributionKernel": DistributionKernel,
    "Machines": SimpleNamespace,
    "Blend": SimpleNamespace,
    "Cells": lambda domain, label, count: Cells(domain, label, count.astype(np.int64), count),
    "Names": Names,
    "KernelSpec": KernelSpec,
    "ResponseMap": ResponseMap,
    "FeatureMap": FeatureMap,
    "Moments": Moments,
    "Stream": Stream,
    "Training": Training,
}


def _projection(state: State) -> Parts:
    state["distortion_"], expansion = state["_distortion_"], state["_projection_"]
    if "_stream_" in state:
        state["fit_state_"] = state["_stream_"]
    if expansion.kernel.name == "precomputed":  # its empty rows left out the dropped target rows
        expansion = replace(expansion, rows=np.empty((len(expansion.weights), 0)))
    return (expansion,), state.get("_head_")


def _auto(state: State) -> Parts:
    blend, scalings, models = state["_blend_"], state["_scalings_"], state["_models_"]
    before = {"none": (), "quantile": (Quantiles(state["_knots_"]),), "domain": (CenterBatch(),)}
    members = tuple(
        Chain((*before[scaling], *model.steps), Temperature(model.head, float(factor)))
        for scaling, model, factor in zip(scalings, models, blend.factors, strict=True)
    )
    by_weight = np.argsort(-blend.weights, kind="stable").tolist()
    leading = next(i for i in by_weight if models[i].steps and scalings[i] != "domain")
    return (), Temperature(Blend(members, blend.weights, leading, smallest_batch=10), blend.factor)


def _distribution_svm(state: State) -> Parts:
    support = state["_training_"].take(state["_support_"]).in_memory()
    machines = Machines(
        tuple(state["_terms_"]), support.X, support.labels, state["dual_coef_"], state["intercept_"]
    )
    return (), VotingHead(machines, support.domains, state["_distributions_"])


def _exemplars(state: State) -> Parts:
    labels = np.empty(len(state["coef_"]), np.int64)
    for code, rows in enumerate(state["_members_"]):
        labels[rows] = code
    # The estimator's parameter sets the count.
    return (state["_scaling_"],), ExemplarHead(state["coef_"], state["intercept_"], labels, 1)


def _network(state: State) -> Parts:
    *hidden, last = zip(state["coefs_"], state["intercepts_"], strict=True)
    return (state["_scaling_"], *(Layer(*layer) for layer in hidden)), LinearHead(*last)


# By an attribute that only that family has. The other estimators had no private one.
_FAMILIES = {
    "_projection_": _projection,
    "_blend_": _auto,
    "_distributions_": _distribution_svm,
    "_members_": _exemplars,
    "coefs_": _network,
}


def _estimator(name: str, parameters: State, state: State) -> Any:
    parts = [migrate(state) for mark, migrate in _FAMILIES.items() if mark in state]
    public = {key: value for key, value in state.items() if not key.startswith("_")}
    estimator = build(name, parameters, public, state.get("_sklearn_output_config"))
    for steps, head in parts:
        estimator.model_ = Model(state["n_features_in_"], steps, head, state.get("classes_"))
    return estimator


def _digest(header: dict[str, Any], arrays: list[Array]) -> str:
    text = json.dumps([header["model"], header["metadata"]], sort_keys=True)
    digest = hashlib.sha256(text.encode())
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def migrate(header: dict[str, Any], arrays: list[Array]) -> Any:
    """The estimator that a version 1 file holds."""
    if _digest(header, arrays) != header["sha256"]:
        raise ValueError("its checksum does not match")

    def read_object(node: dict[str, Any]) -> Any:
        state = reader.fields(node["state"])
        if "params" in node:
            return _estimator(node["type"], reader.fields(node["params"]), state)
        return _RECORDS[node["type"]](**state)

    reader = Reader(arrays, read_object)
    return reader.value(header["model"])
