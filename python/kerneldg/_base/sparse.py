"""What the core does for dense rows in tiles, for sparse rows in bands of their pairs' values."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import DTypeLike

from . import Array, Rows

# The values, such as distances, between some rows and the first so many rows of a basis.
Pairs = Callable[[Rows, int], Array]
Bands = Iterable[tuple[slice, Array]]

# A band holds about this many values (8 MB), and a block that is made dense this many (32 MB).
_BAND_VALUES = 2**20
_BLOCK_VALUES = 2**22
# With fewer rows in a block, making it dense would take as long as using it.
_FEWEST_ROWS = 256

# In the dense core's time for one column of one pair: a column that two sparse rows share, and
# finishing a pair. Both are estimates; `python bench/scale.py sparse` times the result.
_WORK_OF_A_SHARED_COLUMN = 30
_WORK_OF_A_PAIR = 100

# The median is first placed by the leading bits of the distances, to within 1 part in 256.
_DROPPED_BITS = 44


def canonical(X: Rows, dtype: DTypeLike = np.float64, *, copy: bool = False) -> Rows:
    """Any rows as a CSR array with ascending columns, none twice. X is left as it is."""
    from scipy.sparse import csr_array

    if isinstance(X, np.ndarray):
        return csr_array(X.astype(dtype, copy=False))
    X = csr_array(X)
    if not X.has_canonical_format:
        X, copy = X.copy(), False
        X.sum_duplicates()
    return X.astype(dtype, copy=copy)


def dense_is_quicker(Y: Rows) -> bool:
    """For pairs of rows like those of the sparse Y."""
    filled = np.bincount(Y.tocsr().indices) / max(Y.shape[0], 1)
    shared = float(np.square(filled).sum())
    return bool(_WORK_OF_A_SHARED_COLUMN * shared + _WORK_OF_A_PAIR > Y.shape[1])


def block_rows(X: Rows) -> int:
    """How many rows to make dense at once."""
    return max(_FEWEST_ROWS, _BLOCK_VALUES // int(X.shape[1]))


def slices(count: int, step: int) -> Iterator[slice]:
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def bands(pairs: Pairs, X: Rows, count: int, *, lower: bool = False) -> Bands:
    """Against `count` rows or, if `lower`, against those up to the band's own last row."""
    step = min(max(_FEWEST_ROWS, _BAND_VALUES // count), block_rows(X))
    for rows in slices(X.shape[0], step):
        yield rows, pairs(X[rows], rows.stop if lower else count)


def mirror(lower: Bands, out: Array) -> None:
    """Fill a symmetric matrix."""
    for rows, band in lower:
        before, own = band[:, : rows.start], band[:, rows]
        out[rows, : rows.start], out[: rows.start, rows] = before, before.T
        out[rows, rows] = np.tril(own) + np.tril(own, -1).T


def symmetric_product(lower: Bands, coef: Array) -> Array:
    out = np.zeros_like(coef)
    for rows, band in lower:
        out[rows] += band @ coef[: rows.stop]
        out[: rows.start] += band[:, : rows.start].T @ coef[rows]
    return out


def offsets_of(Y: Rows, origin: Array) -> Array:
    """`origin` in the columns that Y mostly fills. In the others it is too small to cost digits."""
    return np.where(2 * np.bincount(Y.indices, minlength=Y.shape[1]) > Y.shape[0], origin, 0)


def shifted(X: Rows, offsets: Array) -> Rows:
    """``X - offsets``, for offsets that are mostly zero."""
    return canonical(canonical(X) - canonical(np.ones((X.shape[0], 1))) @ canonical(offsets[None]))


def order_statistics(X: Rows, ranks: Array) -> Rows:
    """A sparse row for each column of X, of its values at these ascending ranks."""
    from scipy.sparse import csr_array

    (n, d), by_column = X.shape, canonical(X.T)
    counts = np.diff(by_column.indptr)
    column = np.repeat(np.arange(d), counts)
    values = by_column.data[np.lexsort((by_column.data, column))]
    # The zeros that are not stored come before the positive values.
    rank = np.arange(len(values)) - by_column.indptr[column] + (values > 0) * (n - counts[column])
    ordered = csr_array((values, rank, by_column.indptr), shape=(d, n))
    return canonical(ordered[:, ranks])


def means_of_runs(ordered: Rows, size: int) -> Rows:
    """For rows that ascend, the mean of each `size` values in turn. Ties stay exact."""
    from scipy.sparse import csr_array

    ordered = canonical(ordered, copy=True)
    ordered.eliminate_zeros()
    d, k = ordered.shape[0], ordered.shape[1] // size
    run = np.repeat(np.arange(d), np.diff(ordered.indptr)) * k + ordered.indices // size
    starts = np.flatnonzero(np.diff(run, prepend=-1))
    counts, values = np.diff(starts, append=len(run)), ordered.data
    means = np.add.reduceat(values / size, starts)
    means = np.where(counts == size, means.clip(values[starts], values[starts + counts - 1]), means)
    return canonical(csr_array((means, np.divmod(run[starts], k)), shape=(d, k)))


def decaying(distances: Pairs, unit: float) -> Pairs:
    """``exp(-distance / unit)``."""

    @np.errstate(over="ignore", under="ignore")
    def pairs(X: Rows, count: int) -> Array:
        band = distances(X, count)
        band /= -max(unit, 1e-308)
        return np.asarray(np.exp(band, out=band))

    return pairs


def powers(products: Pairs, unit: float, constant: float, degree: int) -> Pairs:
    """``(product / unit + constant) ** degree``."""

    @np.errstate(all="ignore")  # the caller reports an overflow
    def pairs(X: Rows, count: int) -> Array:
        return np.asarray((products(X, count) / unit + constant) ** degree)

    return pairs


def products_about(origin: Array | None, Y: Rows, products_with: Callable[[Rows], Pairs]) -> Pairs:
    """``(x - origin) @ (y - origin)``, without filling in the rows."""
    if origin is None:
        return products_with(Y)
    offsets = offsets_of(Y, origin)
    Y, rest = shifted(Y, offsets), origin - offsets
    products, of_basis = products_with(Y), Y @ rest - rest @ rest

    def pairs(X: Rows, count: int) -> Array:
        X = shifted(X, offsets)
        return np.asarray(products(X, count) - (X @ rest)[:, np.newaxis] - of_basis[:count])

    return pairs


def median_distance(distances: Pairs, X: Rows) -> float:
    """The exact median of the non-zero distances, in two passes that keep few of them."""

    def bits() -> Iterator[Array]:  # which ascend as the distances do
        for rows, band in bands(distances, X, X.shape[0], lower=True):
            band[:, rows] = np.tril(band[:, rows])
            yield band[band > 0].view(np.int64)

    size = 1 << (63 - _DROPPED_BITS)
    up_to = np.cumsum(sum(np.bincount(part >> _DROPPED_BITS, minlength=size) for part in bits()))
    if not up_to[-1]:
        return 0.0
    ranks = np.array([up_to[-1] - 1, up_to[-1]]) // 2
    first, last = np.searchsorted(up_to, ranks, side="right").tolist()
    low, high = first << _DROPPED_BITS, (last + 1) << _DROPPED_BITS
    found = [np.unique(part[(part >= low) & (part < high)], return_counts=True) for part in bits()]
    values, counts = map(np.concatenate, zip(*found, strict=True))
    order, below = np.argsort(values), up_to[first - 1] if first else 0
    middle = order[np.searchsorted(below + np.cumsum(counts[order]), ranks, side="right")]
    return float((values[middle].view(np.float64) / 2).sum())


def nearest(squared: Bands, indices: Array, least: Array) -> None:
    """Fill each row's least values and their places, least first; the earlier place on ties."""
    for rows, band in squared:
        every = np.arange(len(band))
        for rank in range(indices.shape[1]):
            indices[rows, rank] = best = band.argmin(axis=1)
            least[rows, rank], band[every, best] = band[every, best], np.inf


def add_moments(
    features: Array, cells: Array, weights: Array | None, second: Array, sums: Array
) -> None:
    """As `Kernel.add_moments`, from the features themselves. They are overwritten."""
    from scipy.sparse import csc_array

    roots = np.ones(len(cells)) if weights is None else np.sqrt(weights)
    features *= roots[:, np.newaxis]
    members = csc_array((roots, cells, np.arange(len(cells) + 1)), shape=(len(sums), len(cells)))
    sums += members @ features
    second += np.tril(features.T @ features)
