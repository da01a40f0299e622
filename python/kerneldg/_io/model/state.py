"""The schema of what `partial_fit` goes on from."""

from ..._engine.kernels import KernelSpec
from ..._engine.moments import FeatureMap, Moments, ResponseMap, Stream
from ..._engine.training import Cells, Names, Training
from ..._model.fields import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    TEXT,
    VALUE,
    AnyRows,
    Maybe,
    OneOf,
    floats,
    integers,
)
from ..._model.schema import ALL, KERNEL, part

ALL.append(FIT_STATE := OneOf("fit state"))
NAMES = part("names", Names, classes=VALUE, domains=VALUE)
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
FIT_STATE.add("stream", Stream, spec=KERNEL_SPEC, features=FEATURE_MAP, moments=MOMENTS)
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
