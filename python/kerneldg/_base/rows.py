"""Rows, dense or sparse: converting, cutting and comparing them."""

import sys
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import Array, Rows
from . import sparse as _sparse
from .messages import Message
from .system import require_memory

# Rows are converted this many values at a time (4 MB), so a large input is never copied whole.
_CHUNK_VALUES = 2**19
_CHUNK_ROWS = (768, 2**14)


def is_sparse(X: Any) -> bool:
    """Whether X is a scipy sparse matrix. It cannot be one unless scipy.sparse is loaded."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(X))


def row_slices(X: Rows) -> Iterator[slice]:
    """Cut the rows of X into chunks that are cheap to convert and worth a threaded call."""
    fewest, most = _CHUNK_ROWS
    step = min(max(_CHUNK_VALUES // max(X.shape[1], 1), fewest), most)
    return (slice(start, start + step) for start in range(0, X.shape[0], step))


def column_blocks(X: Rows) -> Iterator[Array]:
    """X as dense blocks of whole columns, from left to right."""
    X, step = X.tocsc() if is_sparse(X) else X, max(1, _CHUNK_VALUES // X.shape[0])
    return (dense(X[:, start : start + step]) for start in range(0, X.shape[1], step))


def precision(*arrays: Rows) -> type[np.floating[Any]]:
    """float32 if every array is, else float64."""
    return np.float32 if all(a.dtype == np.float32 for a in arrays) else np.float64


def dense(X: Rows, dtype: DTypeLike = np.float64, *, copy: bool = False) -> Array:
    """X as an aligned, C-contiguous array."""
    if is_sparse(X):
        require_memory(
            8 * X.shape[0] * X.shape[1],
            f"Making {X.shape[0]:,} sparse rows of {X.shape[1]:,} columns dense",
            "Reduce the columns first, for example with sklearn.decomposition.TruncatedSVD.",
            "Use fewer rows or columns.",
        )
        X, copy = X.toarray(), False
    if copy or not X.flags.aligned:
        return np.array(X, dtype, order="C")
    return np.ascontiguousarray(X, dtype)


def rows_differ(X: Rows) -> bool:
    """It stops at the first block that has a row unlike the first."""
    first = dense(X[:1])
    if is_sparse(X[:1]):
        blocks = (X[rows] for rows in _sparse.slices(X.shape[0], 256))
        return any(_sparse.shifted(block, first[0]).count_nonzero() for block in blocks)
    return any((dense(X[i : i + 256]) != first).any() for i in range(0, X.shape[0], 256))


def require_different_rows(X: Rows) -> None:
    if not rows_differ(X):
        cause = "All rows are identical. At least two different rows are needed."
        # scikit-learn's checks look for these words.
        raise ValueError(Message(cause, python=f"Got n_samples={X.shape[0]}."))


def in_memory(X: Rows, dtype: DTypeLike = np.float64, *, copy: bool = False) -> Rows:
    """X, which may be a view or a memory map, as a plain array or a canonical CSR array."""
    X = X if is_sparse(X) else X[:]
    return _sparse.canonical(X, dtype, copy=copy) if is_sparse(X) else dense(X, dtype, copy=copy)


def values_per_row(X: Rows) -> int:
    """The memory of a row in float64 values, judged from some rows throughout X."""
    if not is_sparse(X[:1]):
        return int(X.shape[1])
    some = X[:: 1 + X.shape[0] // 256]
    return int(1 + 2 * some.nnz // some.shape[0])


def stack(parts: Sequence[Rows]) -> Rows:
    """One below the other; sparse if any is."""
    if not any(map(is_sparse, parts)):
        return np.vstack(parts)
    from scipy.sparse import vstack

    return vstack([_sparse.canonical(part) for part in parts], format="csr")


def same_rows(X: Rows, Y: Rows) -> bool:
    if not (is_sparse(X) or is_sparse(Y)):
        return np.array_equal(X, Y)
    return bool(X.shape == Y.shape and not (_sparse.canonical(X) != _sparse.canonical(Y)).nnz)


def fingerprint(X: Rows) -> Hashable:
    """Equal for equal results of `in_memory`."""
    return tuple(a.tobytes() for a in ((X.indptr, X.indices, X.data) if is_sparse(X) else (X,)))


def distinct_rows(X: Rows) -> tuple[Rows, Array]:
    """Each different row once, and the place among those of every row of X."""
    if not is_sparse(X):
        rows, places = np.unique(X, axis=0, return_inverse=True)
        return rows, places.ravel()
    X = _sparse.canonical(X, copy=True)
    X.eliminate_zeros()
    parts = (np.split(array, X.indptr[1:-1]) for array in (X.indices, X.data))
    keys = np.array([c.tobytes() + v.tobytes() for c, v in zip(*parts, strict=True)], object)
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return X[firsts], places


def divided(X: Rows, scale: Array) -> Rows:
    """Each column over its scale."""
    if not is_sparse(X):
        return dense(X) / scale
    X = _sparse.canonical(X, copy=True)
    X.data /= scale[X.indices]
    return X


@np.errstate(over="ignore")
def near_origin(X: Rows, unit: float, center: Array | None = None) -> Rows:
    """X in float32 and in this unit, moved so that no offset costs the distances their digits.

    `center`, in float64, is the mean by default.
    """
    mean = X.mean(axis=0) if center is None else center
    if not is_sparse(X):
        moved = np.multiply(X - mean, 1 / unit, out=np.empty(X.shape, np.float32))
        return moved.clip(-1e15, 1e15, out=moved)
    X = _sparse.shifted(X, _sparse.offsets_of(X, mean))
    X.data = (X.data / unit).clip(-1e15, 1e15).astype(np.float32)
    return X


def ranked_means(X: Rows, starts: Array, size: int) -> Rows:
    """A row for each column of X: the means of `size` of its sorted values, from each of `starts`.

    It is sparse if X is.
    """
    ranks = (starts[:, np.newaxis] + np.arange(size)).ravel()
    if is_sparse(X):
        return _sparse.means_of_runs(_sparse.order_statistics(X, ranks), size)
    blocks = (np.sort(block.T)[:, ranks] for block in column_blocks(X))
    return np.vstack([dense(_sparse.means_of_runs(block, size)) for block in blocks])


def members_of(codes: Array) -> list[Array]:
    """The rows that hold each of the codes 0, 1, ..."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
