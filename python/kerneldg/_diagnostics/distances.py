"""How far apart the domains' means lie in a kernel's feature space."""

from typing import Any

import numpy as np

from .._base import native
from .._base.checks import as_rows
from .._base.result_table import ResultTable
from .arguments import (
    kernel_notes,
    read_codes,
    read_kernel,
    sample_groups,
    settle_on_sample,
)
from .embeddings import Embedding, shares_in_group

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
    domains look far apart. Time is quadratic in the rows, and memory linear.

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
