"""How the domains differ: their counts, and their distances in a kernel's feature space."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base import Array, Rows, native
from .._base.checks import (
    as_generator,
    as_ids,
    as_rows,
    check_kernel,
    check_number,
    check_symmetric,
    encode,
    is_continuous,
)
from .._base.result_table import ResultTable
from .._base.rows import dense
from .._base.system import require_memory
from .._engine.kernels import KernelSpec
from .._engine.sampling import even_sample
from .._engine.training import Cells
from .._estimators.projection.base import KernelProjection

# The arguments that the measures share: labels, a model, a kernel and a sample of the rows.


def read_codes(values: Any, name: str, n_rows: int) -> tuple[tuple[Any, ...], Array]:
    """Return the sorted distinct labels or ids, and each row's index among them."""
    if values is None:
        raise ValueError(f"{name} is None, but it must hold one entry for each row.")
    names, codes = encode(as_ids(values, name, n_rows), name)
    # tolist would turn dates in nanoseconds into integers.
    return tuple(names if names.dtype.kind in "mM" else names.tolist()), codes


def read_classes(y: Any, n_rows: int) -> tuple[tuple[Any, ...], Array]:
    """As `read_codes`, refusing a continuous target."""
    classes, labels = read_codes(y, "y", n_rows)
    if is_continuous(np.array(classes, object)):
        raise ValueError("y must hold class labels, but its values are continuous.")
    return classes, labels


def fitted_projection(model: Any) -> KernelProjection:
    """Return the fitted projection model that `model` is, or that a search chose."""
    if hasattr(model, "fit") and not isinstance(model, type):
        check_is_fitted(model)
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, KernelProjection):
        raise TypeError(
            "model must be a fitted projection such as MDA, or a refitted search over one; got "
            f"{type(model).__name__}. Of a pipeline, pass that step and the rows that reach it."
        )
    return model


def sample_groups(group: Array, max_rows: int | None, random_state: Any) -> Array:
    """Return at most `max_rows` row numbers, ordered by group.

    Only the largest groups are thinned, all to one size: each mean's error depends on its own rows.
    """
    check_number("max_rows", max_rows, 2, integer=True, also=[None])
    rng = as_generator(random_state)
    if max_rows is None or len(group) <= max_rows:
        return np.argsort(group, kind="stable")
    sizes = np.bincount(group)
    if max_rows < np.minimum(sizes, 2).sum():
        raise ValueError(
            f"max_rows={max_rows} cannot keep two rows from each of {len(sizes):,} groups. "
            f"Raise it to at least {2 * len(sizes):,}."
        )
    return even_sample(group, max_rows, rng)


def read_kernel(kernel: str, bandwidth: float | str, degree: int, coef0: float) -> KernelSpec:
    check_kernel(kernel, bandwidth, degree, coef0, native.KERNELS_OR_PRECOMPUTED)
    return KernelSpec(kernel, bandwidth, degree=degree, coef0=coef0)


def settle_on_sample(
    spec: KernelSpec, X: Rows, max_rows: int | None, random_state: Any, threads: int
) -> native.Kernel:
    """The median comes from a plain sample: one balanced over groups would move it."""
    if spec.name == "precomputed":
        return native.Kernel(spec.name)
    if max_rows is not None and X.shape[0] > max_rows:
        X = X[as_generator(random_state).choice(X.shape[0], max_rows, replace=False)]
    return spec.settle(dense(X), threads)


def kernel_notes(kernel: native.Kernel, used: int, n_rows: int) -> tuple[str, ...]:
    width = "" if kernel.width is None else f", bandwidth {kernel.width:.4g}"
    rows = f"{n_rows:,}" if used == n_rows else f"a sample of {used:,} from {n_rows:,}"
    return (f"Kernel: {kernel.name}{width}; {rows} rows.",)


# Inner products of groups' means in a kernel's feature space, with no kernel matrix stored.


def kernel_diagonal(kernel: native.Kernel, X: Array, threads: int = 0) -> Array:
    """k(x, x) for each row."""
    if kernel.name == "precomputed":
        return X.diagonal()
    if kernel.name in ("rbf", "laplacian"):
        return np.ones(X.shape[0])
    diagonal, step = np.empty(X.shape[0]), 128
    for start in range(0, X.shape[0], step):
        block = kernel.matrix(X[start : start + step], threads=threads)
        diagonal[start : start + step] = block.diagonal()
    return diagonal


def _runs(group: Array) -> Iterator[slice]:
    ends = [0, *(np.flatnonzero(np.diff(group)) + 1).tolist(), len(group)]
    return (slice(*pair) for pair in pairwise(ends))


@dataclass(frozen=True, eq=False)
class Embedding:
    """Rows in feature space. Its methods take groups whose rows are adjacent."""

    kernel: native.Kernel
    X: Array
    threads: int

    @staticmethod
    def of(kernel: native.Kernel, X: Rows, rows: Array, threads: int) -> "Embedding":
        """Of some rows of X, in that order."""
        if kernel.name != "precomputed":
            return Embedding(kernel, dense(X[rows]), threads)
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"With kernel='precomputed', X must be square; got shape {X.shape}.")
        K = dense(X[np.ix_(rows, rows)])
        check_symmetric(K, "With kernel='precomputed', X")
        return Embedding(kernel, K, threads)

    def _product(self, rows: slice, others: slice, weights: Array) -> Array:
        left = self.X[rows, others] if self.kernel.name == "precomputed" else self.X[rows]
        right = weights[others, np.newaxis]
        return self.kernel.product(left, self.X[others], right, self.threads)[:, 0]

    def squares(self) -> Array:
        """Each row's inner product with itself."""
        return kernel_diagonal(self.kernel, self.X, self.threads)

    def with_own(self, group: Array, weights: Array) -> Array:
        """Each row's inner product with the weighted sum of its own group."""
        return np.concatenate([self._product(own, own, weights) for own in _runs(group)])

    def among(self, group: Array, weights: Array) -> Array:
        """The inner products of the groups' weighted sums. The groups are 0, 1, ... in order."""
        k = int(group[-1]) + 1
        require_memory(48 * k * k, f"Comparing {k:,} groups of rows", "Merge some domains.")
        inner = np.empty((k, k))
        # One group at a time, against itself and the later ones: the work does not grow with k.
        for g, own in enumerate(_runs(group)):
            later = slice(own.start, None)
            values = weights[later] * self._product(later, own, weights)
            inner[g, g:] = inner[g:, g] = np.bincount(group[later] - g, values)
        return inner


def shares_in_group(group: Array) -> Array:
    """Each row's weight in its group's mean."""
    return np.asarray(1 / np.bincount(group)[group])


# How many rows each class has in each domain.


def count_table(y: Any, groups: Any) -> ResultTable:
    """Count the rows of each class in each domain.

    Parameters
    ----------
    y : array-like of shape (n,)
        Class labels.
    groups : array-like of shape (n,)
        Domain ids.

    Returns
    -------
    ResultTable
        Domains by classes, both sorted. It has `values`, `index`, `columns` and `to_frame()`.

    Examples
    --------
    >>> count_table(["ill", "well", "well"], ["Oslo", "Oslo", "Rome"])
    Rows by domain (down) and class (across)
          ill  well
    Oslo    1     1
    Rome    0     1
    Empty cells: 1 of 4.
    """
    n_rows = len(np.atleast_1d(y))
    if n_rows == 0:
        raise ValueError("y is empty.")
    classes, labels = read_classes(y, n_rows)
    names, domains = read_codes(groups, "groups", n_rows)
    counts = Cells.of(labels, domains)[0].table
    empty = np.count_nonzero(counts == 0)
    notes = (f"Empty cells: {empty:,} of {counts.size:,}.",) if empty else ()
    return ResultTable(counts, names, classes, "Rows by domain (down) and class (across)", notes)


# How far apart the domains' means lie in a kernel's feature space.


_PARTS = 16


def domain_mmd(
    X: Any,
    groups: Any,
    *,
    kernel: str = "rbf",
    bandwidth: float | str = "median",
    degree: int = 3,
    coef0: float = 1.0,
    max_rows: int | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> ResultTable:
    """Compute the maximum mean discrepancy (MMD) between each pair of domains.

    This is the distance, not squared, between the domains' mean rows in feature space. Sampling
    adds up to ``1/n_s + 1/n_t`` to its square on average under a kernel bounded by 1, so small
    domains look far apart. Differing class shares raise it too. Time is quadratic in the rows, and
    memory linear.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, d)
        The rows, or their (n, n) kernel if it is precomputed.
    groups : array-like of shape (n,)
        Domain ids.
    kernel, bandwidth, degree, coef0
        As in `gram`.
    max_rows : int, optional
        Use at most this many rows, thinning the largest domains at random.
    random_state : int, Generator, RandomState or None
        Seeds that sample.
    n_jobs : int, optional
        Threads. None uses every core.

    Returns
    -------
    ResultTable
        Domains by domains, sorted. It has `values`, `index`, `columns` and `to_frame()`.
    """
    spec, threads = read_kernel(kernel, bandwidth, degree, coef0), native.threads_from(n_jobs)
    X = as_rows(X)
    names, domains = read_codes(groups, "groups", X.shape[0])
    rows = sample_groups(domains, max_rows, random_state)
    settled = settle_on_sample(spec, X, max_rows, random_state, threads)
    inner = Embedding.of(settled, X, rows, threads).among(
        domains[rows], shares_in_group(domains[rows])
    )
    squared = np.add.outer(inner.diagonal(), inner.diagonal()) - 2 * inner
    notes = kernel_notes(settled, len(rows), X.shape[0])
    return ResultTable(np.sqrt(np.maximum(squared, 0)), names, names, "MMD between domains", notes)


def distributional_variance(
    X: Any,
    groups: Any,
    *,
    kernel: str = "rbf",
    bandwidth: float | str = "median",
    degree: int = 3,
    coef0: float = 1.0,
    max_rows: int | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> float:
    """Compute the variance of the domains' means in feature space (Muandet et al., 2013).

    Every domain counts equally, whatever its size. The estimate is too high by a term of order
    ``1/n_s``. Time is quadratic in the rows, and memory linear.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, d)
        The rows, or their (n, n) kernel if it is precomputed.
    groups : array-like of shape (n,)
        Domain ids.
    kernel, bandwidth, degree, coef0
        As in `gram`.
    max_rows : int, optional
        Use at most this many rows, thinning the largest domains at random.
    random_state : int, Generator, RandomState or None
        Seeds that sample.
    n_jobs : int, optional
        Threads. None uses every core.

    Returns
    -------
    float
        The sum of the squared MMD over pairs of domains, divided by the squared number of domains.
    """
    spec, threads = read_kernel(kernel, bandwidth, degree, coef0), native.threads_from(n_jobs)
    X = as_rows(X)
    names, domains = read_codes(groups, "groups", X.shape[0])
    rows = sample_groups(domains, max_rows, random_state)
    embedding = Embedding.of(
        settle_on_sample(spec, X, max_rows, random_state, threads), X, rows, threads
    )
    shares = shares_in_group(domains[rows])
    weights = shares / len(names)
    # The mean of all, summed in parts so that the kernel's symmetry halves the work.
    parts = np.arange(len(rows)) * min(_PARTS, len(rows)) // len(rows)
    mean_square = weights @ embedding.with_own(domains[rows], shares)
    variance = float(mean_square - embedding.among(parts, weights).sum())
    return max(variance, 0.0) if len(names) > 1 else 0.0
