"""From a fitted estimator to an ONNX graph, with one case for each kind of record."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce, singledispatch
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .. import __version__
from .._base import Array, Rows
from .._base.checks import check_choice
from .._base.native import Kernel
from .._base.rows import dense, is_sparse
from .._base.system import require
from .._base.text import position_names
from .._estimators.base import model_of, parts_of
from .._estimators.trust import require_coverage
from .._model.heads import (
    LEAST_PROBABILITY,
    Blend,
    Chain,
    ExemplarHead,
    LeastSquaresHead,
    LinearHead,
    NearestHead,
    Temperature,
    WeightedSum,
)
from .._model.model import Model
from .._model.record import Head, Step
from .._model.seen import REPORTED_COVERAGE, Doubt, Neighbors, Seen
from .._model.steps import (
    Arcsinh,
    Damp,
    Expansion,
    Impute,
    Layer,
    LogNormalize,
    Quantiles,
    Scale,
    SparseQuantiles,
    Table,
)
from .._model.svm import Machines, OddsHead
from .contents import refuse_rows, rows_held, rows_seen

# An ONNX graph under construction. A tensor is known by its name.


# From ONNX 1.8. It has every operator that is needed, so a later one would only lose runtimes.
OPSET = 13
# A protobuf message holds under 2 GiB. This leaves room for the nodes.
_MOST_BYTES = 2**31 - 2**24


class Graph:
    """Equal constants are stored once, and equal nodes computed once."""

    def __init__(self, dtype: type[np.floating[Any]]) -> None:
        self.onnx = require("onnx", "onnx")
        self.dtype = dtype
        self.eps = float(np.finfo(dtype).eps)
        # For a tensor: by how much rounding may have moved each column, besides a few `eps` of the
        # value itself. Steps that treat each column on its own pass it on, for `Quantiles`.
        self.drift: dict[str, Array | float] = {}
        # The training rows stored so far, by the tensor that they are compared with.
        self.pools: dict[str, Any] = {}
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._outputs: list[Any] = []
        self._names: dict[Any, str] = {}
        self._bytes = 0

    def check_room(self, n_bytes: int) -> None:
        if self._bytes + n_bytes > _MOST_BYTES:
            raise ValueError(
                "its arrays take more than the 2 GiB that an ONNX file holds, where sparse rows "
                "are stored dense. Fit it with fewer landmarks or columns"
            )

    def constant(self, values: Any) -> str:
        """Store an array in its own type."""
        array = np.asarray(values, order="C")
        content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        key = (array.dtype, array.shape, hashlib.sha256(content).digest())
        if key not in self._names:
            self.check_room(array.nbytes)
            self._bytes += array.nbytes
            self._names[key] = name = f"constant_{len(self._constants)}"
            self._constants.append(self.onnx.numpy_helper.from_array(array, name))
        return self._names[key]

    def rounded(self, values: Any) -> Array:
        """Numbers in the graph's precision."""
        with np.errstate(over="ignore"):
            array = np.asarray(values, self.dtype)
        if (np.isinf(array) & np.isfinite(values)).any():
            raise ValueError("it holds numbers too large for float32. Export it in float64")
        return array

    def integers(self, values: Any) -> str:
        return self.constant(np.asarray(values, np.int64))

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and name its first result. An input is a tensor, or numbers to store."""
        names = [x if isinstance(x, str) else self.constant(self.rounded(x)) for x in inputs]
        node = self.onnx.helper.make_node(operator, names, [], **attributes)
        key = node.SerializeToString()
        if key not in self._names:
            self._names[key] = name = f"{operator}_{len(self._nodes)}"
            node.output.extend([name, f"{name}_places"] if operator == "TopK" else [name])
            self._nodes.append(node)
        return self._names[key]

    def as_float(self, x: str) -> str:
        return self("Cast", x, to=self._element(self.dtype))

    def take(self, x: str, columns: Any) -> str:
        return self("Gather", x, self.integers(columns), axis=1)

    def sum(self, x: str, axis: int, *, keepdims: bool = False) -> str:
        return self("ReduceSum", x, self.integers([axis]), keepdims=int(keepdims))

    def affine(self, x: str, weights: Array, bias: Any = 0.0) -> str:
        """``x @ weights + bias``."""
        # Not MatMul: onnxruntime would fuse a neighbouring factor into it, rounded to float32.
        return self("Gemm", x, weights, bias)

    def less(self, x: str, center: Array) -> str:
        """``x - center``, with the digits of `center` that float32 lacks."""
        coarse = self.rounded(center)
        for part in (coarse, center - coarse):
            x = self("Sub", x, part) if part.any() else x
        return x

    def manhattan(self, x: str, rows: str) -> str:
        """The L1 distances (n, L). A row of x at a time, since broadcasting takes n L d numbers."""
        helper, element = self.onnx.helper, self._element(self.dtype)
        nodes = [
            helper.make_node("Sub", [rows, "row"], ["differences"]),
            helper.make_node("ReduceL1", ["differences"], ["distances"], axes=[1], keepdims=0),
        ]
        row, out = (helper.make_tensor_value_info(n, element, [None]) for n in ("row", "distances"))
        body = helper.make_graph(nodes, "manhattan", [row], [out])
        return self("Scan", x, body=body, num_scan_inputs=1)

    def _element(self, dtype: Any) -> int:
        return int(self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _port(self, name: str, dtype: Any, shape: list[int | str]) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self._element(dtype), shape)

    def output(self, name: str, x: str, dtype: Any, *width: int) -> None:
        self._nodes.append(self.onnx.helper.make_node("Identity", [x], [name]))
        self._outputs.append(self._port(name, dtype, ["rows", *width]))

    def finish(self, title: str, n_inputs: int, **fields: Any) -> Any:
        """The ModelProto, whose one input is "X"."""
        helper = self.onnx.helper
        inputs = [self._port("X", self.dtype, ["rows", n_inputs])]
        graph = helper.make_graph(self._nodes, title, inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model_gen_version(graph, opset_imports=opsets, **fields)


# Distances and kernels between a tensor's rows and training rows.


class RowPool:
    """The training rows that one tensor is compared with. Each is stored and measured once.

    An ensemble's members share many: an SVM's support vectors are among a projection's rows.
    """

    def __init__(self, g: Graph, x: str, center: Array) -> None:
        # Distances do not depend on the origin, but their rounding errors do.
        self._g, self._center, self._x = g, center, g.less(x, center)
        self._blocks: list[Array] = []
        self._places: dict[bytes, int] = {}

    def measure(self, rows: Array, distance: Callable[[Graph, str, Array], str]) -> str:
        known, keys = len(self._places), [row.tobytes() for row in rows]
        places = np.array([self._places.setdefault(key, len(self._places)) for key in keys])
        distinct, first = np.unique(places, return_index=True)
        if len(self._places) > known:
            self._blocks.append(rows[first[distinct >= known]] - self._center)
        parts = [distance(self._g, self._x, block) for block in self._blocks]
        every = parts[0] if len(parts) == 1 else self._g("Concat", *parts, axis=1)
        in_order = np.array_equal(places, np.arange(len(self._places)))
        return every if in_order else self._g.take(every, places)


def _squared(g: Graph, x: str, rows: Array) -> str:
    partial = g("Gemm", x, rows, np.square(rows).sum(axis=1), alpha=-2.0, transB=1)
    return g("Abs", g("Add", partial, g("ReduceSumSquare", x, axes=[1])))


def _manhattan(g: Graph, x: str, rows: Array) -> str:
    return g.manhattan(x, g.constant(g.rounded(rows)))


def dense_rows(g: Graph, rows: Rows) -> Array:
    g.check_room(rows.shape[0] * rows.shape[1] * np.dtype(g.dtype).itemsize)
    return dense(rows)


def distances(g: Graph, x: str, rows: Rows, *, manhattan: bool = False) -> str:
    """Squared Euclidean distances or L1 distances, of shape (n, L)."""
    rows = dense_rows(g, rows)
    if x not in g.pools:
        g.pools[x] = RowPool(g, x, g.rounded(rows.mean(axis=0)))
    pool: RowPool = g.pools[x]
    return pool.measure(rows, _manhattan if manhattan else _squared)


def kernel_values(g: Graph, kernel: Kernel, x: str, rows: Rows) -> str:
    """``k(x, rows)``, of shape (n, L)."""
    h = kernel.bandwidth
    if kernel.name == "rbf":
        return g("Exp", g("Mul", distances(g, x, rows), -0.5 / h / h))
    if kernel.name == "laplacian":
        return g("Exp", g("Mul", distances(g, x, rows, manhattan=True), -1 / h))
    rows = dense_rows(g, rows)
    if kernel.origin is not None:
        x, rows = g.less(x, kernel.origin), rows - kernel.origin
    products = g("Gemm", x, rows, transB=1)
    if kernel.name == "linear":
        return products
    if kernel.name == "polynomial":
        return g("Pow", g("Add", g("Mul", products, 0.5 / h / h), kernel.coef0), kernel.degree)
    raise ValueError(
        f"it has kernel={kernel.name!r}, and the graph computes its kernel from rows of columns"
    )


# One case for each kind of step: from a tensor (n, d) to a tensor (n, q).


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
def _log_normalize(step: LogNormalize, g: Graph, x: str) -> str:
    size = g("Abs", x)
    depth = g("ReduceSum", g("Where", g("Equal", x, x), size, 0), g.integers([1]))
    depth = g("Where", g("Greater", depth, 0), depth, 1)
    logs = g("Log", g("Add", g("Mul", g("Div", size, depth), step.total), 1))
    out = g("Mul", g("Sign", x), logs)
    g.drift[out] = _ARCSINH_ROUNDINGS * g.eps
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


# One case for each kind of head: from a tensor (n, d) to scores (n, c), or to values (n,).


@singledispatch
def add_head(head: Head, g: Graph, x: str) -> str:
    raise ValueError(f"its head {type(head).__name__} has no form in ONNX")


def probabilities(head: Head, g: Graph, scores: str) -> str:
    """As `Head.normalize`."""
    return scores if isinstance(head, NearestHead) else g("Softmax", scores, axis=1)


def _weighted_sum(g: Graph, parts: list[str], weights: list[float]) -> str:
    terms = [g("Mul", part, weight) for part, weight in zip(parts, weights, strict=True)]
    return reduce(partial(g, "Add"), terms)


@add_head.register
def _linear(head: LinearHead, g: Graph, x: str) -> str:
    return g.affine(x, head.weights, head.bias)


@add_head.register
def _least_squares(head: LeastSquaresHead, g: Graph, x: str) -> str:
    return g.take(g.affine(x, head.weights[:, np.newaxis], head.mean), 0)


@add_head.register
def _nearest(head: NearestHead, g: Graph, x: str) -> str:
    nearest = g("ArgMin", distances(g, x, head.features), axis=1, keepdims=int(head.n_classes > 0))
    if not head.n_classes:
        return g("Gather", head.labels, nearest)
    chosen = g("Gather", g.integers(head.labels), nearest)
    return g.as_float(g("Equal", chosen, g.integers(np.arange(head.n_classes))))


@add_head.register
def _exemplars(head: ExemplarHead, g: Graph, x: str) -> str:
    scores = []
    for code in range(head.labels.max() + 1):
        own = head.labels == code
        margins = g.affine(x, head.weights[own].T, head.bias[own])
        best = g("TopK", margins, g.integers([min(head.count, own.sum())]), axis=1)
        # onnxruntime's Sigmoid is an approximation, which loses small outputs.
        outputs = g("Div", 1, g("Add", g("Exp", g("Neg", best)), 1))
        scores.append(g("ReduceMean", outputs, axes=[1]))
    return g("Concat", *scores, axis=1)


def _margins(machines: Machines, g: Graph, x: str) -> str:
    """Of shape (n, c, c), as `Machines.margins`."""
    values = []
    for summand in machines.summands:
        own, rows = x, machines.rows
        if summand.columns is not None:
            own, rows = g.take(x, summand.columns), rows[:, summand.columns]
        values.append(kernel_values(g, summand.kernel, own, rows))
    K = _weighted_sum(g, values, [summand.weight for summand in machines.summands])
    pulls = []
    for code in range(len(machines.offset)):
        mine = machines.labels == code
        # A class without support vectors borrows a row, with no weight.
        places = np.flatnonzero(mine) if mine.any() else [0]
        pull = g.affine(g.take(K, places), machines.alpha[places] * mine.any())
        pulls.append(g("Unsqueeze", pull, g.integers([1])))
    pull = g("Concat", *pulls, axis=1)
    return g("Add", g("Sub", pull, g("Transpose", pull, perm=[0, 2, 1])), machines.offset)


@add_head.register
def _odds(head: OddsHead, g: Graph, x: str) -> str:
    against = g("Mul", _margins(head.machines, g, x), -head.log_odds_per_margin)
    top = g("ReduceMax", against, axes=[2])
    total = g.sum(g("Exp", g("Sub", against, top)), 2, keepdims=True)
    return g("Neg", g.sum(g("Add", top, g("Log", total)), 2))


@add_head.register
def _temperature(head: Temperature, g: Graph, x: str) -> str:
    scores = g("Mul", add_head(head.head, g, x), head.factor)
    return scores if head.offsets is None else g("Add", scores, head.offsets)


@add_head.register
def _chain(head: Chain, g: Graph, x: str) -> str:
    return add_head(head.head, g, add_steps(head.steps, g, x))


@add_head.register
def _blend(head: Blend, g: Graph, x: str) -> str:
    # In logarithms: a temperature can revive a probability that float32 would have lost.
    terms: list[str | float] = [np.log(LEAST_PROBABILITY)]
    for member, weight in zip(head.members, head.weights, strict=True):
        if weight > 0:
            logarithms = g("LogSoftmax", add_head(member, g, x), axis=1)
            terms.append(g("Add", logarithms, np.log(weight)))
    top = g("Max", *terms)
    total = reduce(partial(g, "Add"), [g("Exp", g("Sub", term, top)) for term in terms])
    return g("Add", top, g("Log", total))


@add_head.register
def _sum(head: WeightedSum, g: Graph, x: str) -> str:
    # There may be no members, so the constant takes its length from the rows.
    total = g("Add", g("Mul", g.take(x, 0), 0.0), head.constant)
    for member, weight in zip(head.members, head.weights.tolist(), strict=True):
        total = g("Add", total, g("Mul", add_head(member, g, x), weight))
    return total


# How sure the model is of a row, as in `Answers`. Novelty and sureness have the shape (n, 1).


# A 1-NN head's probabilities equal their cutoffs, and rounding must not drop such a class.
_TIES: dict[Any, float] = {np.float64: 1e-12, np.float32: 1e-5}


def _novelty(neighbors: Neighbors, g: Graph, x: str) -> str:
    rows = dense_rows(g, neighbors.rows)
    # float32 would lose a large offset's digits in the division. float64 rounds as numpy does.
    center = rows.mean(axis=0) * (g.dtype is np.float32)
    scaled = add_step(Scale(center * neighbors.scale, neighbors.scale), g, x)
    squared = distances(g, scaled, rows - center)
    least = g("TopK", squared, g.integers([neighbors.count]), axis=1, largest=0)
    return g("Div", g("ReduceMean", g("Sqrt", least), axes=[1]), neighbors.unit)


def _missing(table: Table, g: Graph, x: str) -> str:
    """As `Table.missing`, in zeros and ones."""
    known = []
    if len(table.numeric):
        numbers = g.take(x, table.numeric)
        known.append(g("Equal", numbers, numbers))
    if counts := [len(names) for names in table.categories]:
        codes = g.take(x, np.repeat(table.categorical, counts))
        within = g("And", g("Greater", codes, -1), g("Less", codes, np.repeat(counts, counts)))
        # Older runtimes have no Floor in float64.
        whole = g.as_float(g("Cast", g("Where", within, codes, 0), to=g.onnx.TensorProto.INT64))
        known.append(g("And", within, g("Equal", codes, whole)))
    return g.as_float(g("Not", g("Concat", *known, axis=1)))


def _sureness(doubt: Doubt, g: Graph, novelty: str, missing: str | None) -> str:
    def falling(x: str, start: float, end: float) -> str:
        line = g("Div", g("Sub", end, x), end - start)
        return g("Min", g("Where", g("Greater", line, 0), line, 0), 1)  # 0 after an overflow

    sure = falling(novelty, doubt.far_from, doubt.far_to)
    if doubt.reliance is not None and missing is not None:
        lacking = g.affine(missing, doubt.reliance[:, np.newaxis])
        sure = g("Mul", sure, falling(lacking, doubt.lacking_from, doubt.lacking_to))
    return g("Max", sure, doubt.least)


def _flattened(g: Graph, x: str, sureness: str, n_classes: int) -> str:
    return g("Add", g("Mul", x, sureness), g("Div", g("Sub", 1, sureness), n_classes))


def _reaching(seen: Seen, g: Graph, scores: str, sureness: str, coverage: float, c: int) -> str:
    """Which classes reach their cutoffs. In a row that is not finite, all do."""
    own = g("Softmax", g("Mul", scores, seen.held_out.factor), axis=1)
    cutoffs = g("Mul", sureness, seen.cutoffs(coverage) * (1 - _TIES[g.dtype]))
    return g("Not", g("Less", _flattened(g, own, sureness, c), cutoffs))


# From an estimator to a whole ONNX model.


_PRECISIONS: dict[Any, Any] = {"float64": np.float64, "float32": np.float32}
_PRECISIONS |= {np.dtype(name): dtype for name, dtype in _PRECISIONS.items()}
_PRECISIONS |= {np.float64: np.float64, np.float32: np.float32}


def _categories(model: Model) -> dict[int, tuple[str, ...]]:
    """By the position of their column."""
    return {
        int(column): names
        for step in model.steps
        if isinstance(step, Table)
        for column, names in zip(step.categorical, step.categories, strict=True)
    }


@contextmanager
def _naming(part: Any) -> Iterator[None]:
    try:
        yield
    except ValueError as reason:
        raise ValueError(f"{type(part).__name__} cannot be exported: {reason}.") from None


def _servable(part: Any, *, first: bool) -> Model:
    if (model := model_of(part)) is None:
        if getattr(part, "refit", True) is False:
            raise ValueError("it has refit=False, and so holds no model")
        raise ValueError(
            "the export takes kerneldg's estimators, and pipelines of them and StandardScaler; "
            "TableEncoder imputes, scales and encodes"
        )
    if model.needs_batch:
        raise ValueError(
            "its answer for a row depends on the other rows of the batch, and a server may put "
            "any rows together"
        )
    if not first and _categories(model):
        raise ValueError("it has categories, whose codes only a pipeline's first step can take")
    return model


def _labels(classes: Array) -> Array:
    """The classes in a type that every runtime has: bool, int64, float64, or else text."""
    values = np.array(classes.tolist()) if classes.dtype == object else classes
    for kinds, dtype in (("b", np.bool_), ("iu", np.int64), ("f", np.float64)):
        if values.dtype.kind in kinds and (values.astype(dtype) == values).all():
            return values.astype(dtype)
    return np.array([str(name) for name in classes], object)


def _add_outputs(
    g: Graph, x: str, model: Model, missing: str | None, coverage: float, *, has_probabilities: bool
) -> None:
    z = add_steps(model.steps, g, x)
    if model.head is None:
        g.output("features", z, g.dtype, model.transform(np.zeros((1, model.n_inputs))).shape[1])
        return
    raw, seen = add_head(model.head, g, z), model.seen  # every answer below follows from `raw`
    if correction := model.correction:
        added = add_steps(correction.steps, g, x)
        added = g.take(added, 0) if model.classes is None else added
        raw = g("Add", g("Mul", raw, correction.slope), added)
    # A graph cannot raise an error. This is NaN for a row that is not finite, and otherwise 0.
    flaw = g.sum(g("Sub", x, x), 1, keepdims=True)
    novelty, sureness = None, g("Add", flaw, 1)
    if seen is not None and seen.neighbors is not None:
        novelty = g("Add", _novelty(seen.neighbors, g, x), flaw)
        if seen.doubt is not None:
            sureness = g("Add", _sureness(seen.doubt, g, novelty, missing), flaw)
    covers = seen is not None and not seen.without_ids
    if model.classes is None:
        value = g("Add", g("Unsqueeze", raw, g.integers([1])), flaw)
        g.output("value", g.take(value, 0), g.dtype)
        if seen is not None and covers:
            reach = g("Div", seen.held_out.cutoff(coverage) * np.array([1, -1]), sureness)
            g.output("interval", g("Add", value, reach), g.dtype, 2)
    else:
        labels, c = _labels(model.classes), len(model.classes)
        chosen = g("ArgMax", raw, axis=1, keepdims=0)
        g.output("label", g("Gather", g.constant(labels), chosen), labels.dtype)
        if has_probabilities:
            flat = _flattened(g, probabilities(model.head, g, raw), sureness, c)
            g.output("probabilities", flat, g.dtype, c)
        else:
            g.output("scores", g("Add", raw, flaw), g.dtype, c)
        if seen is not None and covers:
            own = g("Equal", g("Unsqueeze", chosen, g.integers([1])), g.integers(np.arange(c)))
            g.output("set", g("Or", own, _reaching(seen, g, raw, sureness, coverage, c)), bool, c)
    if novelty is not None:
        g.output("novelty", g.take(novelty, 0), g.dtype)
        g.output("sureness", g.take(sureness, 0), g.dtype)


def _allowed(model: Model, *, asked: bool) -> Model:
    """Without `seen` if that holds rows. It is refused if an output cannot do without them."""
    if model.seen is None or not (findings := rows_seen(model.seen)):
        return model
    if asked or model.seen.doubt is not None:
        refuse_rows(findings)
    return replace(model, seen=None)


def _metadata(first: Model, last: Model, coverage: float) -> dict[str, str]:
    columns = first.columns or position_names(first.n_inputs)
    facts: dict[str, Any] = {
        "columns": columns,
        "categories": {columns[j]: names for j, names in _categories(first).items()},
        "ignored": [],
    }
    if first.steps and isinstance(table := first.steps[0], Table):
        read = {*table.numeric, *table.categorical}
        facts["ignored"] = [name for j, name in enumerate(columns) if j not in read]
    if last.head is not None and last.classes is not None:
        facts["classes"] = _labels(last.classes).tolist()
    if last.seen is not None and not last.seen.without_ids:
        facts["coverage"] = coverage
    return {key: json.dumps(value) for key, value in facts.items()}


def to_onnx(
    model: Any,
    *,
    dtype: Any = "float64",
    coverage: float | None = None,
    keep_training_data: bool = False,
) -> Any:
    """Convert a fitted model to ONNX, in standard operators. It needs the extra ``onnx``.

    The graph's input is "X". Its outputs are "label" and "probabilities" for a classifier, "value"
    for a regressor, and "features" for a transformer. A calibrated model also has "set" or
    "interval", "novelty" and "sureness". It holds no training row unless you ask.

    Parameters
    ----------
    model : estimator
        A fitted kerneldg estimator or search, or a ``Pipeline`` of them and ``StandardScaler``.
    dtype : {"float64", "float32"}
        The type of "X", of the arithmetic, and of the numbers that come out.
    coverage : float in (0, 1], optional
        The coverage of "set" or "interval". By default it is 0.9, and a model that cannot give
        them goes without. If it is given, such a model is refused.
    keep_training_data : bool
        Allow a model that holds training rows, as in `save`.

    Returns
    -------
    onnx.ModelProto
        Write it with ``onnx.save``. Its metadata describes the columns and names the classes.

    Raises
    ------
    ValueError
        If a row's answer depends on its batch, the kernel is precomputed, or a step is foreign;
        or if the graph would hold training rows.

    Notes
    -----
    For infinity, or a missing value that no encoder fills, the probabilities and values are NaN,
    and the label, set and features mean nothing. Other spellings of a category, and missing-value
    codes, are the caller's job.

    Results are tested to 1e-9 of Python's in float64, and to 1e-3 in float32, which is too coarse
    for timestamps or a weakly regularised model.

    A call holds a few matrices of rows by landmarks, so send a few thousand rows at a time. To
    compute only "label" or "value", cut the graph with ``onnx.utils.extract_model``.

    A graph over 2 GiB is refused, and so are categories after the first step.
    """
    if not isinstance(dtype, str | type | np.dtype) or dtype not in _PRECISIONS:
        raise ValueError(f"dtype must be 'float64' or 'float32'; got {dtype!r}.")
    check_choice("keep_training_data", keep_training_data, (False, True))
    g = Graph(_PRECISIONS[dtype])
    check_is_fitted(model)
    # A resampler acts only in fit.
    parts = [part for part in parts_of(model) if not hasattr(part, "fit_resample")]
    if not parts:
        raise ValueError("The pipeline has no step to export.")
    x, stages = "X", list[Model]()
    for part in parts:
        with _naming(part):
            stages.append(_servable(part, first=not stages))
    if coverage is not None:
        require_coverage(parts[-1], coverage)
    if not keep_training_data:
        refuse_rows(rows_held(model, answers_only=True))
        stages[-1] = _allowed(stages[-1], asked=coverage is not None)
    coverage = REPORTED_COVERAGE if coverage is None else float(coverage)
    doubt, missing = getattr(stages[-1].seen, "doubt", None), None
    for part, stage in zip(parts[:-1], stages, strict=False):
        with _naming(part):
            if doubt and doubt.reliance is not None and stage is stages[-2]:
                match stage:
                    case Model(steps=(Table() as table,), head=None):
                        missing = _missing(table, g, x)
            x = add_steps(stage.feature_steps, g, x)
    with _naming(parts[-1]):
        has_probabilities = hasattr(parts[-1], "predict_proba")
        _add_outputs(g, x, stages[-1], missing, coverage, has_probabilities=has_probabilities)
    title = type(parts[-1]).__name__
    out = g.finish(
        title, stages[0].n_inputs, producer_name="kerneldg", producer_version=__version__
    )
    g.onnx.helper.set_model_props(out, _metadata(stages[0], stages[-1], coverage))
    return out
