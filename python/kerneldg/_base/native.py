"""Typed wrappers over the extension, and the only module that imports it.

They take validated rows in any numeric type and layout, and hand the core contiguous arrays.
`threads` is a count, or 0 for `default_threads`.
"""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import _core
from . import Array, Rows, sparse
from .messages import rescale
from .rows import dense, is_sparse, precision, require_different_rows, row_slices
from .system import CALLERS_OPENMP_LIMIT, usable_cores

KERNELS = ("rbf", "laplacian", "linear", "polynomial")
KERNELS_OR_PRECOMPUTED = (*KERNELS, "precomputed")


# The core gives less work than this, in multiply-adds, to one thread.
_SERIAL_WORK = 2e7
WORK_OF_A_KERNEL_VALUE = 32


def config() -> dict[str, Any]:
    """The instruction level, threads and libraries in use."""
    return _core.config()


def default_threads() -> int:
    """Every usable core, within the limits of OMP_NUM_THREADS and threadpoolctl."""
    built = config()
    if built["openmp"]:
        return min(CALLERS_OPENMP_LIMIT.get() or int(built["threads"]), usable_cores())
    asked = os.environ.get("OMP_NUM_THREADS", "")  # joblib sets it in its workers
    return min(int(asked), usable_cores()) if asked.isdecimal() and int(asked) else usable_cores()


def _granted(threads: int) -> int:
    """OpenMP itself knows of no CPU quota."""
    return min(threads, usable_cores()) if threads else default_threads()


def threads_from(n_jobs: Any) -> int:
    """Turn scikit-learn's `n_jobs` into `threads`. Unlike there, None means every core."""
    if n_jobs is None:
        return 0
    if not isinstance(n_jobs, Integral) or isinstance(n_jobs, bool) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer; got {n_jobs!r}.")
    count = int(n_jobs)
    return min(count, 2**15) if count > 0 else max(1, default_threads() + 1 + count)


def _in_bands(Y: Rows) -> bool:
    """Whether Y is sparse, and either slower or too large to be made dense for a call."""
    return is_sparse(Y) and (Y.shape[0] > sparse.block_rows(Y) or not sparse.dense_is_quicker(Y))


def _sparse_pairs(pairing: _core.Pairing, Y: Rows, threads: int) -> sparse.Pairs:
    def parts(rows: Rows) -> tuple[int, Array, Array, Array]:
        rows = sparse.canonical(rows)
        indices = dense(rows.indptr, np.int64), dense(rows.indices, np.int64)
        return rows.shape[1], *indices, dense(rows.data)

    basis = _core.SparseBasis(pairing, *parts(Y))

    def pairs(X: Rows, count: int) -> Array:
        out = np.empty((X.shape[0], count))
        basis.fill(*parts(X), out, _granted(threads))
        return out

    return pairs


@dataclass(frozen=True, eq=False)
class Kernel:
    """A kernel with its parameters settled, as an operator on rows.

    With the name "precomputed", X already holds the kernel values against Y.
    """

    name: str
    bandwidth: float = 1.0
    degree: int = 3
    coef0: float = 1.0
    origin: Array | None = None  # subtracted from every row first

    @property
    def width(self) -> float | None:
        """The bandwidth, if this kernel has one."""
        return None if self.name in ("linear", "precomputed") else self.bandwidth

    def compiled(self) -> _core.Kernel:
        """The core's description of this kernel."""
        origin = [] if self.origin is None else self.origin.tolist()
        return _core.Kernel(self.name, self.bandwidth, self.degree, self.coef0, origin)

    def matrix(
        self, X: Rows, Y: Rows | None = None, *, out: Array | None = None, threads: int = 0
    ) -> Array:
        """k(X, Y), or the symmetric k(X, X)."""
        other = X if Y is None else Y
        if out is None:
            out = np.empty((X.shape[0], other.shape[0]), precision(X, other))
        if Y is None and _in_bands(X):
            sparse.mirror(self._bands(X, X, out.dtype, threads, lower=True), out)
            return self._finite(out)
        if _in_bands(other) or _in_bands(X):
            for rows, band in self._bands(X, other, out.dtype, threads):
                out[rows] = band
            return self._finite(out)
        # A small matrix does not wait for the import of joblib, which counts the cores.
        if out.size * (X.shape[1] + WORK_OF_A_KERNEL_VALUE) > _SERIAL_WORK:
            threads = _granted(threads)
        if Y is None:
            _core.gram(self.compiled(), dense(X, out.dtype), out, threads)
        else:
            X, Y = dense(X, out.dtype), dense(Y, out.dtype)
            _core.cross_gram(self.compiled(), X, Y, out, threads)
        return self._finite(out)

    def product(self, X: Rows, Y: Rows, coef: Array, threads: int = 0) -> Array:
        """k(X, Y) @ coef in the precision of `coef`, without storing the kernel."""
        dtype = precision(coef)
        out = np.empty((X.shape[0], coef.shape[1]), dtype)
        if self.name == "precomputed":
            for rows in row_slices(X):
                out[rows] = X[rows] @ coef
            return out
        if _in_bands(Y):
            for rows, band in self._bands(X, Y, dtype, threads):
                out[rows] = matrix_product(band, coef, threads)
            return self._finite(out)
        kernel, Y, coef = self.compiled(), dense(Y, dtype), dense(coef, dtype)
        for rows in row_slices(X):
            _core.kernel_product(
                kernel, dense(X[rows], dtype), Y, coef, out[rows], _granted(threads)
            )
        return self._finite(out)

    def gram_product(self, X: Rows, coef: Array, threads: int = 0) -> Array:
        """k(X, X) @ coef in the precision of X, without storing the kernel."""
        if _in_bands(X):
            lower = self._bands(X, X, precision(X), threads, lower=True)
            return self._finite(sparse.symmetric_product(lower, dense(coef, precision(X))))
        X = dense(X, precision(X))
        out = np.empty(coef.shape, X.dtype)
        _core.gram_product(self.compiled(), X, dense(coef, X.dtype), out, _granted(threads))
        return self._finite(out)

    def stored_product(self, X: Rows, threads: int = 0) -> Callable[[Array], Array]:
        """The same as a function of `coef`, which keeps half of the kernel."""
        if _in_bands(X):
            lower = list(self._bands(X, X, precision(X), threads, lower=True))
            return lambda coef: sparse.symmetric_product(lower, dense(coef, precision(X)))
        X, threads = dense(X, precision(X)), _granted(threads)
        packed = np.empty(_core.packed_size(len(X)), X.dtype)
        _core.pack_gram(self.compiled(), X, packed, threads)

        def times(coef: Array) -> Array:
            out = np.empty(coef.shape, packed.dtype)
            _core.packed_product(packed, dense(coef, packed.dtype), out, threads)
            return out

        return times

    def add_moments(
        self,
        X: Rows,
        Y: Rows,
        shift: Array,
        extra: Array,
        cells: Array,
        second: Array,
        sums: Array,
        threads: int = 0,
        mix: Array | None = None,
        weights: Array | None = None,
    ) -> None:
        """Add up the features ``[k - k[:, :P] @ mix.T - shift, extra]``, in the precision of X.

        k is k(X, Y), and `mix`, if given, is L x P. The outer products go to the lower
        triangle of `second`, and the features themselves to the rows `cells` of `sums`. Each row
        counts by its weight.
        """
        dtype = precision(X)
        if _in_bands(Y):
            for rows, band in self._bands(X, Y, dtype, threads):
                if mix is not None and mix.size:
                    band = band - band[:, : mix.shape[1]] @ mix.T
                features = np.hstack([band - shift, extra[rows]])
                masses = None if weights is None else weights[rows]
                sparse.add_moments(features, cells[rows], masses, second, sums)
            self._finite(second.diagonal())
            return
        X, Y, shift, extra = (dense(array, dtype) for array in (X, Y, shift, extra))
        cells = dense(cells, np.int64)
        mix = np.empty((len(Y), 0), dtype) if mix is None else dense(mix, dtype)
        weights = None if weights is None else dense(weights)
        kernel = self.compiled()
        _core.add_moments(
            kernel, X, Y, shift, extra, cells, second, sums, mix, _granted(threads), weights
        )
        self._finite(second.diagonal())

    def _bands(
        self, X: Rows, Y: Rows, dtype: DTypeLike, threads: int, *, lower: bool = False
    ) -> sparse.Bands:
        """k(X, Y), some rows at a time, with neither made dense as a whole."""
        Y = sparse.canonical(Y)
        if sparse.dense_is_quicker(Y):
            pairs = self._by_dense_blocks(Y, dtype, threads)
        else:
            pairs = self._by_nonzeros(Y, threads)
        X = X.tocsr() if is_sparse(X) else X
        for rows, band in sparse.bands(pairs, X, Y.shape[0], lower=lower):
            yield rows, band.astype(dtype, copy=False)

    def _by_dense_blocks(self, Y: Rows, dtype: DTypeLike, threads: int) -> sparse.Pairs:
        def pairs(X: Rows, count: int) -> Array:
            X, blocks = dense(X, dtype), sparse.slices(count, sparse.block_rows(Y))
            return np.hstack([self.matrix(X, dense(Y[b], dtype), threads=threads) for b in blocks])

        return pairs

    def _by_nonzeros(self, Y: Rows, threads: int) -> sparse.Pairs:
        if self.name in ("rbf", "laplacian"):
            rbf, width = self.name == "rbf", self.bandwidth
            pairing = _core.Pairing.squared if rbf else _core.Pairing.manhattan
            distances = _sparse_pairs(pairing, Y, threads)
            return sparse.decaying(distances, 2 * width * width if rbf else width)
        products = sparse.products_about(
            self.origin, Y, lambda rows: _sparse_pairs(_core.Pairing.product, rows, threads)
        )
        if self.name == "linear":
            return products
        return sparse.powers(products, 2 * self.bandwidth * self.bandwidth, self.coef0, self.degree)

    def _finite(self, values: Array) -> Array:
        unbounded = self.name in ("linear", "polynomial") and values.size
        if unbounded and not (np.isfinite(values.min()) and np.isfinite(values.max())):
            raise ValueError(f"The {self.name} kernel overflowed. Scale the columns of X first.")
        return values


def matrix_product(A: Array, coef: Array, threads: int = 0) -> Array:
    """A @ coef in the precision of A, for a large A and few columns."""
    out = np.empty((len(A), coef.shape[1]), A.dtype)
    _core.matrix_product(A, dense(coef, A.dtype), out, _granted(threads))
    return out


def median_bandwidth(X: Rows, kernel: str, threads: int = 0) -> float:
    """The bandwidth at which rows the median non-zero distance apart have a kernel of 1/e."""
    manhattan = kernel == "laplacian"
    if _in_bands(X):
        pairing = _core.Pairing.manhattan if manhattan else _core.Pairing.squared
        median = sparse.median_distance(_sparse_pairs(pairing, X, threads), sparse.canonical(X))
    else:
        median = _core.median_distance(dense(X), manhattan, _granted(threads))
    if median == 0:
        require_different_rows(X)
    if not 1e-300 < median < math.inf:
        raise ValueError(rescale("The distances between rows overflow or underflow."))
    return median if manhattan else math.sqrt(median / 2)


def nearest_neighbor(X: Rows, Y: Rows, threads: int = 0) -> Array:
    """For each row of X, the index of the nearest row of Y; the first, on ties."""
    dtype = precision(X, Y)
    out = np.empty(X.shape[0], np.int64)
    _core.nearest_neighbor(dense(X, dtype), dense(Y, dtype), out, _granted(threads))
    return out


def nearest_neighbors(X: Rows, Y: Rows, count: int, threads: int = 0) -> tuple[Array, Array]:
    """For each row of X, its `count` nearest rows of Y, nearest first, and their distances."""
    dtype, shape = precision(X, Y), (X.shape[0], count)
    indices, squared = np.empty(shape, np.int64), np.empty(shape, dtype)
    if _in_bands(Y):
        pairs = _sparse_pairs(_core.Pairing.squared, Y, threads)
        sparse.nearest(sparse.bands(pairs, X, Y.shape[0]), indices, squared)
    else:
        Y = dense(Y, dtype)
        for rows in row_slices(X) if is_sparse(X) else (slice(None),):
            block = dense(X[rows], dtype)
            _core.nearest_neighbors(block, Y, indices[rows], squared[rows], _granted(threads))
    return indices, np.sqrt(squared)


def group_rows(
    X: Array, strata: Array, shares: Array, least: int, count: int
) -> tuple[Array, Array]:
    """The group of each row and of each of `count` landmarks. A group has its mean's number."""
    of_row, of_landmark = dense(strata, np.int64, copy=True), np.empty(count, np.int64)
    _core.group_rows(dense(X), shares.tolist(), least, of_row, of_landmark)
    return of_row, of_landmark


def center_gram(K: Array, threads: int = 0) -> Array:
    """Centre the symmetric K in place, and return the row means that it had."""
    means = np.empty(len(K))
    _core.center_gram(K, means, _granted(threads))
    return means


def center_rows(K: Array, means: Array, threads: int = 0) -> None:
    """Centre new rows' kernel in place, given the training kernel's row means."""
    _core.center_rows(K, dense(means), _granted(threads))


def scatter_matrices(
    K: Array, labels: Array, domains: Array, threads: int = 0
) -> tuple[Array, Array, Array, Array]:
    """The dense G, F, P and Q of a symmetric K, for integer labels and domains."""
    K = dense(K, precision(K))
    G, F, P, Q = (np.empty_like(K) for _ in range(4))
    labels, domains = dense(labels, np.int64), dense(domains, np.int64)
    _core.scatter_matrices(K, labels, domains, G, F, P, Q, _granted(threads))
    return G, F, P, Q


def compile_predictor(stages: list[Any], arrays: list[Array], threads: int) -> "_core.Predictor":
    """Pack a model, given as a file's `stages` and the arrays that they name."""
    if threads or usable_cores() < config()["threads"]:  # else it follows OpenMP from call to call
        threads = _granted(threads)
    return _core.Predictor(stages, arrays, threads)
