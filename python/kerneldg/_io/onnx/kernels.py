"""Distances and kernels between a tensor's rows and training rows."""

from collections.abc import Callable

import numpy as np

from ..._base import Array, Rows
from ..._base.native import Kernel
from ..._base.rows import dense
from .graph import Graph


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
