"""The public functions on plain arrays, and `show_config`."""

import platform
from importlib import import_module, metadata
from typing import Any, NamedTuple

import numpy as np

from .. import __version__
from . import Array, native
from .checks import as_ids, as_rows, check_choice, check_kernel, check_symmetric, encode
from .rows import dense, precision
from .system import require_memory

# The public functions on plain arrays.


class ScatterMatrices(NamedTuple):
    """The four n x n matrices of Hu et al. (2019)."""

    G: Array
    """Average domain discrepancy, equation 8."""
    F: Array
    """Average class discrepancy, equation 10."""
    P: Array
    """Multidomain between-class scatter, equation 11."""
    Q: Array
    """Multidomain within-class scatter, equation 12."""


def gram(
    X: Any,
    Y: Any = None,
    *,
    kernel: str = "rbf",
    bandwidth: float | str = "median",
    degree: int = 3,
    coef0: float = 1.0,
    out: Array | None = None,
    n_jobs: int | None = None,
) -> Array:
    """Compute the kernel between every row of X and every row of Y.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, d)
        The rows of the result.
    Y : array-like or sparse matrix of shape (m, d), optional
        The columns of the result. Without it the result is exactly symmetric.
    kernel : {"rbf", "laplacian", "linear", "polynomial", "precomputed"}
        With s the bandwidth: ``exp(-|x - y|^2 / (2 s^2))``, ``exp(-|x - y|_1 / s)``, ``x . y``,
        ``(x . y / (2 s^2) + coef0) ** degree``, or a copy of X.
    bandwidth : float or "median"
        "median" is `median_bandwidth` of Y if it is given, else of X. So ``gram(X_new, X_train)``
        uses the same bandwidth as ``gram(X_train)``.
    degree : int
        Of the polynomial kernel.
    coef0 : float
        Of the polynomial kernel.
    out : ndarray of shape (n, m), optional
        A C-contiguous array of the result's type to write to.
    n_jobs : int, optional
        Threads. None uses every core.

    Returns
    -------
    ndarray of shape (n, m)
        float32 if the inputs are, else float64.
    """
    check_kernel(kernel, bandwidth, degree, coef0, native.KERNELS_OR_PRECOMPUTED)
    threads = native.threads_from(n_jobs)
    X = as_rows(X)
    Y = None if Y is None else as_rows(Y, "Y")
    training = X if Y is None else Y
    columns = training.shape[0 if kernel == "precomputed" else 1]
    if X.shape[1] != columns:
        raise ValueError(f"X has {X.shape[1]} columns, but the training rows call for {columns}.")

    shape, dtype = (X.shape[0], training.shape[0]), np.dtype(precision(X, training))
    if out is None:
        require_memory(
            dtype.itemsize * shape[0] * shape[1],
            f"A {shape[0]:,} x {shape[1]:,} kernel matrix",
            "Compute it a block of rows at a time.",
        )
        out = np.empty(shape, dtype)
    elif not (
        isinstance(out, np.ndarray)
        and (out.shape, out.dtype) == (shape, dtype)
        and out.flags.c_contiguous
        and out.flags.writeable
    ):
        raise ValueError(f"out must be a writeable, C-contiguous {dtype} array of shape {shape}.")

    if kernel == "precomputed":
        out[...] = dense(X, dtype)
        return out
    if isinstance(bandwidth, str):
        linear = kernel == "linear"
        bandwidth = 1.0 if linear else native.median_bandwidth(training, kernel, threads)
    settled = native.Kernel(kernel, float(bandwidth), int(degree), float(coef0))
    return settled.matrix(X, Y, out=out, threads=threads)


def median_bandwidth(X: Any, *, kernel: str = "rbf", n_jobs: int | None = None) -> float:
    """Compute the bandwidth s of the median rule.

    ``2 s^2`` is the median of the non-zero squared distances between rows. For the Laplacian
    kernel, s is the median non-zero L1 distance. The median is exact, so the time is quadratic
    in the rows: pass a sample of a very large X.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, d)
        At least two different rows.
    kernel : {"rbf", "laplacian", "polynomial"}
        The kernel that the bandwidth is for.
    n_jobs : int, optional
        Threads. None uses every core.

    Returns
    -------
    float
        The bandwidth.
    """
    check_choice("kernel", kernel, ("rbf", "laplacian", "polynomial"))
    return native.median_bandwidth(as_rows(X), kernel, native.threads_from(n_jobs))


def _as_kernel(K: Any, name: str, copies: int, *, copy: bool = False) -> Array:
    K = as_rows(K, name)
    dtype = np.dtype(precision(K))
    n_bytes = copies * dtype.itemsize * K.shape[0] * K.shape[1]
    require_memory(n_bytes, f"The result for {K.shape[0]:,} rows", "Use fewer rows.")
    return dense(K, dtype, copy=copy)


def center_gram(K: Any, K_train: Any = None, *, n_jobs: int | None = None) -> Array:
    """Centre a kernel matrix in feature space, on the mean of the training rows.

    Parameters
    ----------
    K : array-like of shape (n, n), or (n_new, n) with `K_train`
        The training rows' kernel, or that between new rows and the training rows.
    K_train : array-like of shape (n, n), optional
        The training rows' raw kernel, when K is for new rows.
    n_jobs : int, optional
        Threads. None uses every core.

    Returns
    -------
    ndarray
        A new array of K's shape.
    """
    threads = native.threads_from(n_jobs)
    centered = _as_kernel(K, "K", 1, copy=True)
    if K_train is None:
        check_symmetric(centered, "Without K_train, K")
        native.center_gram(centered, threads)
        return centered
    K_train = _as_kernel(K_train, "K_train", 0)
    check_symmetric(K_train, "K_train")
    if centered.shape[1] != len(K_train):
        raise ValueError(f"K has {centered.shape[1]} columns, but K_train has {len(K_train)} rows.")
    native.center_rows(centered, K_train.mean(axis=1, dtype=np.float64), threads)
    return centered


def scatter_matrices(K: Any, y: Any, groups: Any, *, n_jobs: int | None = None) -> ScatterMatrices:
    """Compute the dense G, F, P and Q of Hu et al. (2019).

    A class may be absent from some domains. G then averages over the pairs of domains that share
    a class, and is zero if there is no such pair.

    Parameters
    ----------
    K : array-like of shape (n, n)
        A symmetric kernel matrix, raw or centred.
    y : array-like of shape (n,)
        Class labels.
    groups : array-like of shape (n,)
        Domain ids.
    n_jobs : int, optional
        Threads. None uses every core.

    Returns
    -------
    ScatterMatrices
        G, F, P and Q, each of shape (n, n).
    """
    threads = native.threads_from(n_jobs)
    K = _as_kernel(K, "K", 4)
    check_symmetric(K, "K")
    _, labels = encode(as_ids(y, "y", len(K)), "y")
    _, domains = encode(as_ids(groups, "groups", len(K)), "groups")
    return ScatterMatrices(*native.scatter_matrices(K, labels, domains, threads))


# What runs on this machine.


def show_config() -> None:
    """Print the instruction level, the threads, and the libraries and BLAS kernels in use.

    The environment variable ``KERNELDG_SIMD`` (baseline, avx2 or avx512) caps the level.
    """
    from threadpoolctl import threadpool_info

    import_module("scipy.linalg")  # loads the BLAS that fits use
    built = native.config()
    lines = {
        "kerneldg": __version__,
        "platform": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "instruction level": f"{built['simd']} (available: {', '.join(built['simd_available'])})",
        "OpenMP": f"{native.default_threads()} threads" if built["openmp"] else "not built in",
        "Eigen": built["eigen"],
        **{name: metadata.version(name) for name in ("numpy", "scipy", "scikit-learn")},
        "BLAS": "; ".join(
            f"{pool['internal_api']} {pool['version']}, kernel "
            f"{pool.get('architecture', 'unknown')}, {pool['num_threads']} threads"
            for pool in threadpool_info()
            if pool["user_api"] == "blas"
        ),
    }
    print("\n".join(f"{name:<19}{value}" for name, value in lines.items()))
