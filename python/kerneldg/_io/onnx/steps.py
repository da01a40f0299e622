"""One case for each kind of step: from a tensor (n, d) to a tensor (n, q)."""

from collections.abc import Sequence
from functools import singledispatch

import numpy as np

from ..._base import Array
from ..._base.rows import is_sparse
from ..._model.record import Step
from ..._model.steps import (
    Arcsinh,
    Damp,
    Expansion,
    Impute,
    Layer,
    Quantiles,
    Scale,
    SparseQuantiles,
    Table,
)
from .graph import Graph
from .kernels import dense_rows, kernel_values

# Scaling and damping move a value by at most this many `eps` of itself, with its own rounding.
_ROUNDINGS = 3
# An arcsinh is right to 2 `eps` of itself, and is below 16 up to 4 million times its cofactor.
_ARCSINH_ROUNDINGS = 32


@singledispatch
def add_step(step: Step, g: Graph, x: str) -> str:
    raise ValueError(f"its step {type(step).__name__} has no form in ONNX")


def add_steps(steps: Sequence[Step], g: Graph, x: str) -> str:
    for step in steps:
        x = add_step(step, g, x)
    return x


@add_step.register
def _impute(step: Impute, g: Graph, x: str) -> str:
    out = g("Where", g("Equal", x, x), x, step.fill)  # older runtimes have no IsNaN in float64
    g.drift[out] = g.drift.get(x, 0.0)
    return out


@add_step.register
def _scale(step: Scale, g: Graph, x: str) -> str:
    out = g("Div", g.less(x, step.center), step.scale)
    g.drift[out] = (g.drift.get(x, 0.0) + g.eps / 2 * np.abs(step.center)) / step.scale
    return out


@add_step.register
def _arcsinh(step: Arcsinh, g: Graph, x: str) -> str:
    """onnxruntime has no Asinh in float64. This form neither overflows nor loses digits near 0."""
    size = g("Div", g("Abs", x), step.cofactor)
    inverse = g("Div", step.cofactor, g("Abs", x))
    root = g("Sqrt", g("Add", g("Mul", inverse, inverse), 1))
    u = g("Add", size, g("Div", size, g("Add", inverse, root)))  # size + sqrt(size^2 + 1) - 1
    w = g("Add", u, 1)
    log1p = g("Add", g("Log", w), g("Div", g("Sub", u, g("Sub", w, 1)), w))
    out = g("Mul", g("Sign", x), log1p)
    g.drift[out] = g.drift.get(x, 0.0) / step.cofactor + _ARCSINH_ROUNDINGS * g.eps
    return out


@add_step.register
def _damp(step: Damp, g: Graph, x: str) -> str:
    size = g("Abs", x)
    damped = g("Add", g("Log", g("Add", g("Sub", size, step.limit), 1)), step.limit)
    out = g("Where", g("Greater", size, step.limit), g("Mul", g("Sign", x), damped), x)
    g.drift[out] = g.drift.get(x, 0.0) + g.eps
    return out


@add_step.register
def _table(step: Table, g: Graph, x: str) -> str:
    parts, drift = [], np.zeros(step.n_outputs)
    if len(step.numeric):
        parts.append(add_steps(step.steps, g, g.take(x, step.numeric)))
        drift[: len(step.numeric)] = g.drift.get(parts[0], 0.0)
    if counts := [len(names) for names in step.categories]:
        codes = np.concatenate([np.arange(count) for count in counts])
        parts.append(g.as_float(g("Equal", g.take(x, np.repeat(step.categorical, counts)), codes)))
    out = g("Concat", *parts, axis=1)
    g.drift[out] = drift
    return out


def _search(g: Graph, x: str, edges: Array) -> str:
    """By bisection, the place in ``edges.ravel()`` of each value's last edge that is not above it.

    Row j of `edges` is for column j. It ascends from minus infinity.
    """
    d, k = edges.shape
    flat, place = edges.ravel(), g.integers(k * np.arange(d))
    while k > 1:
        ahead = g("Add", place, g.integers(k // 2))
        place = g("Where", g("Less", x, g("Gather", flat, ahead)), place, ahead)
        k -= k // 2
    return place


@add_step.register
def _quantiles(step: Quantiles, g: Graph, x: str) -> str:
    k = step.knots.shape[1]
    rise = (step.knots[:, :1] < step.knots[:, -1:]) / max(k - 1, 1)  # from a knot to the next
    first, last = (
        np.array([np.searchsorted(row, row, "left") for row in step.knots]),
        np.array([np.searchsorted(row, row, "right") for row in step.knots]) - 1,
    )
    # The level jumps at tied knots, so a value that only rounding keeps from them is on them.
    drift = np.reshape(g.drift.get(x, 0.0), (-1, 1))
    reach = (last > first) * (drift + _ROUNDINGS * g.eps * np.abs(step.knots))
    center = g.rounded(step.knots[:, k // 2])
    x, knots = g.less(x, center), step.knots - center[:, np.newaxis]
    widths = np.diff(knots, append=np.inf)
    slopes = np.divide(rise, widths, out=np.zeros_like(widths), where=widths > 0)

    def table(below: float, values: Array) -> Array:
        """With an entry for the values below all knots."""
        return np.pad(values, ((0, 0), (1, 0)), constant_values=below)

    edges = np.minimum.accumulate((knots - reach)[:, ::-1], axis=1)[:, ::-1]
    place = _search(g, x, table(-np.inf, edges))

    def at(below: float, values: Array) -> str:
        return g("Gather", table(below, values).ravel(), place)

    beyond = g("Sub", x, at(0, knots))
    between = g("Add", g("Mul", beyond, at(0, slopes)), at(0, rise * last))
    return g("Where", g("Greater", beyond, at(0, reach)), between, at(0, rise * (first + last) / 2))


@add_step.register
def _sparse_quantiles(step: SparseQuantiles, g: Graph, x: str) -> str:
    levels = Quantiles(dense_rows(g, step.knots))
    return g("Sub", add_step(levels, g, x), levels(np.zeros((1, len(levels.knots))))[0])


@add_step.register
def _expansion(step: Expansion, g: Graph, x: str) -> str:
    kernel, rows, weights = step.kernel, step.rows, step.weights
    if kernel.name != "linear":
        return g.affine(kernel_values(g, kernel, x, rows), weights, -step.offset)
    # A linear kernel's rows fold into the weights.
    origin = np.zeros(rows.shape[1]) if kernel.origin is None else kernel.origin
    if is_sparse(rows):
        folded = rows.T @ weights - np.outer(origin, weights.sum(axis=0))
    else:
        folded = (rows - origin).T @ weights
    center = g.rounded(np.asarray(rows.mean(axis=0)).ravel())
    return g.affine(g.less(x, center), folded, (center - origin) @ folded - step.offset)


@add_step.register
def _layer(step: Layer, g: Graph, x: str) -> str:
    return g("Max", g.affine(x, step.weights, step.bias), 0)
