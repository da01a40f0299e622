"""One case for each kind of head: from a tensor (n, d) to scores (n, c), or to values (n,)."""

from functools import partial, reduce, singledispatch

import numpy as np

from ..._model.heads import (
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
from ..._model.record import Head
from ..._model.svm import Machines, OddsHead
from .graph import Graph
from .kernels import distances, kernel_values
from .steps import add_steps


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
    return g("Mul", add_head(head.head, g, x), head.factor)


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
