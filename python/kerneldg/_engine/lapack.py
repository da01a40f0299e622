"""Dense factorisations, through scipy's LAPACK."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg import cython_blas, cython_lapack

from .._base import Array
from .._base.messages import rescale
from .._base.threads import interruptibly

# scipy's Python wrappers hold the GIL, so Ctrl-C would have to wait for a large factorisation to
# end, and they copy a matrix whose rows are not adjacent. Where either matters, the same routines
# are called through `scipy.linalg.cython_lapack`. A long call runs on a helper thread, which after
# Ctrl-C finishes on its private arrays while the caller goes on.


# An eigenproblem of this size takes about a second.
_LONG_EIGENPROBLEM = 2000
# So does a Cholesky factorisation of this size.
_LONG_CHOLESKY = 5000
# And this many multiply-adds take a good part of one.
LONG_WORK = 5e9


# By the C type of `info`, every routine's last argument. scipy can be built with either width.
_INTEGERS: dict[str, Any] = {"int": np.intc, "int64_t": np.int64, "npy_int64": np.int64}


@cache
def _routine(name: str) -> tuple[int, type[np.signedinteger[Any]]]:
    """Its address, and the type of its integers."""
    capsule = cython_lapack.__pyx_capi__.get(name) or cython_blas.__pyx_capi__[name]
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = get_name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    integer = signature.decode().rpartition(", ")[2].removesuffix(" *)")
    if integer not in _INTEGERS:
        raise RuntimeError(
            f"The LAPACK of scipy {scipy.__version__} takes integers of type {integer}, which may "
            "be 32-bit or 64-bit (ILP64). Install a scipy wheel, or build it with 32-bit integers."
        )
    address = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature)
    return int(address), _INTEGERS[integer]


def _call(name: str, *arguments: bytes | int | float | Array, long: bool = True) -> int:
    """Call a LAPACK routine with all its arguments but `info`, and return `info`."""
    return _call_with(name, *arguments, 0, long=long)


def _call_with(name: str, *arguments: bytes | int | float | Array, long: bool) -> int:
    """The same with every argument, which for the BLAS includes no `info`. Return the last."""
    address, integer = _routine(name)
    held = [np.array(a, integer) if isinstance(a, int) else np.asarray(a) for a in arguments]
    routine = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(held))(address)

    def run() -> int:
        routine(*(a.ctypes.data for a in held))
        return int(held[-1])

    return interruptibly(run, long=long)


def _prefix_and_stride(A: Array) -> tuple[str, int]:
    return "s" if A.dtype == np.float32 else "d", A.strides[0] // A.itemsize


def cholesky_in_place(A: Array) -> bool:
    """Overwrite the upper triangle of the row-major A with its factor, if it has one."""
    prefix, stride = _prefix_and_stride(A)
    return _call(prefix + "potrf", b"L", len(A), A, stride, long=len(A) >= _LONG_CHOLESKY) == 0


def cholesky_solve(factor: Array, right: Array) -> Array:
    """Solve with the result of `cholesky_in_place`, and return float64."""
    prefix, stride = _prefix_and_stride(factor)
    solution, (n, k) = np.array(right, factor.dtype, order="F"), right.shape
    long = n >= _LONG_CHOLESKY or n * n * k > LONG_WORK
    _call(prefix + "potrs", b"L", n, k, factor, stride, solution, n, long=long)
    return solution.astype(np.float64, copy=False)


def symmetric_product(A: Array, Y: Array) -> Array:
    """``A @ Y`` from the lower triangle of the C-contiguous float64 A."""
    n, k = Y.shape
    if n * n * k <= LONG_WORK:
        return np.asarray(scipy.linalg.blas.dsymm(1.0, A.T, Y, lower=0))
    Y, out = np.asfortranarray(Y, np.float64), np.empty((n, k), order="F")
    _call_with("dsymm", b"L", b"U", n, k, 1.0, A, n, Y, n, 0.0, out, n, long=True)
    return out


def orthonormal(columns: Array) -> Array:
    """The Q of a thin QR factorisation."""
    if columns.size * min(columns.shape) <= LONG_WORK / 10:
        return np.asarray(scipy.linalg.qr(columns, mode="economic", check_finite=False)[0])
    n, k = len(columns), min(columns.shape)
    Q, tau, work = np.array(columns[:, :k], np.float64, order="F"), np.empty(k), np.empty(128 * k)
    _call("dgeqrf", n, k, Q, n, tau, work, len(work))
    _call("dorgqr", n, k, k, Q, n, tau, work, len(work))
    return Q


def eigh(A: Array) -> tuple[Array, Array]:
    """All eigenvalues, descending, and eigenvectors, from the lower triangle."""
    n = len(A)
    if n < _LONG_EIGENPROBLEM:
        values, vectors = scipy.linalg.eigh(A, driver="evd", check_finite=False)
    else:
        integer = _routine("dsyevd")[1]
        values, vectors = np.empty(n), np.array(A, order="F")
        work, indices = np.empty(64 * n + 2 * n * n), np.empty(3 + 5 * n, integer)
        if len(work) > np.iinfo(integer).max:
            raise ValueError(f"{n:,} rows are too many for a dense eigendecomposition.")
        arguments = (n, vectors, n, values, work, len(work), indices, len(indices))
        if _call("dsyevd", b"V", b"L", *arguments):
            raise ValueError(rescale("The eigendecomposition of the kernel failed."))
    return values[::-1], vectors[:, ::-1]


def _leading_pairs(a: Array, b: Array, count: int) -> tuple[Array, Array]:
    n = len(a)
    if n < _LONG_EIGENPROBLEM:
        subset = (n - count, n - 1) if count < n / 4 else None
        values, vectors = scipy.linalg.eigh(a, b, subset_by_index=subset, check_finite=False)
        if len(values) < count:  # bisection can lose members of a tight cluster
            values, vectors = scipy.linalg.eigh(a, b, check_finite=False)
        return values[-count:], vectors[:, -count:]
    integer = _routine("dsygvx")[1]
    values, vectors, found = np.empty(n), np.empty((n, count), order="F"), np.zeros(1, integer)
    work, indices, failed = np.empty(64 * n), np.empty(5 * n, integer), np.empty(n, integer)
    pencil = (1, b"V", b"I", b"L", n, a.copy(), n, b.copy(), n)
    subset_of = (0.0, 0.0, n - count + 1, n, 0.0, found, values, vectors, n)
    info = _call("dsygvx", *pencil, *subset_of, work, len(work), indices, failed)
    if info or found[0] < count:
        raise np.linalg.LinAlgError
    return values[:count], vectors


def _jittered(b: Array) -> Iterator[Array]:
    """Yield b, then b with its diagonal raised in place by more and more.

    It is positive definite in exact arithmetic, but extreme weights let rounding spoil that.
    """
    diagonal = np.abs(b.diagonal())
    if np.isfinite(diagonal).all():
        yield b
        for jitter in (1e-14, 1e-12, 1e-10, 1e-8):
            np.fill_diagonal(b, diagonal + jitter * diagonal)
            yield b
        for jitter in (1e-14, 1e-11, 1e-8):
            np.fill_diagonal(b, diagonal + jitter * (diagonal.max() or 1.0))
            yield b


_ILL_CONDITIONED = (
    "The eigenproblem is too ill-conditioned to solve. Scale the columns of X, or use less "
    "extreme weights."
)


def positive_factor(b: Array) -> Array:
    """The result of `cholesky_in_place` for a positive definite b."""
    for attempt in _jittered(b):
        if cholesky_in_place(factor := attempt.copy()):
            return factor
    raise ValueError(_ILL_CONDITIONED)


def solve_positive(b: Array, right: Array) -> Array:
    """``b^-1 right`` for a positive definite b."""
    return cholesky_solve(positive_factor(b), right)


def generalized_eigh(a: Array, b: Array, count: int) -> tuple[Array, Array]:
    """The `count` leading solutions of ``a v = g b v``, descending, with ``v' b v = 1``."""
    for attempt in _jittered(b) if np.isfinite(a.diagonal()).all() else ():
        with suppress(np.linalg.LinAlgError):
            values, vectors = _leading_pairs(a, attempt, min(count, len(a)))
            if np.isfinite(values).all() and np.isfinite(vectors).all():
                return values[::-1], vectors[:, ::-1]
    raise ValueError(_ILL_CONDITIONED)


# Solves with ``K + shift I`` in the memory of K itself.
#
# K is C-contiguous and symmetric, and only its lower triangle is ever read or kept. Factors are
# written over the upper one. They factor the matrix with its rows and columns reversed, because a
# row of that upper triangle is a row of K's lower triangle, backwards: no transposition is needed.


# A float32 factor takes half the time, but each refinement costs a product with K. That pays
# from about this many rows, and this many rows for each right-hand side.
_MIXED_FROM_ROWS = 1500
_MIXED_FROM_ROWS_PER_COLUMN = 50

# Refinement ends at this residual, relative to the right-hand side, and has stalled if a step
# gains less than this factor. Each step usually gains 1e-5.
_TOLERANCE = 1e-9
_LEAST_GAIN = 30


def times(K: Array, Y: Array) -> Array:
    """``K @ Y`` from the lower triangle of K."""
    return symmetric_product(K, Y)


def _factor(K: Array, diagonal: Array, shift: float, factor: Array) -> bool:
    n = len(K)
    for i in range(n - 1):
        factor[i, i + 1 :] = K[n - 1 - i, n - 2 - i :: -1]
    np.fill_diagonal(factor, diagonal[::-1] + shift)
    return cholesky_in_place(factor)


def _solve(factor: Array, right: Array) -> Array:
    return cholesky_solve(factor, right[::-1])[::-1]


def inverse(K: Array, shift: float) -> Callable[[Array], Array] | None:
    """``(K + shift I)^-1`` as a function, if it has a factor. It lasts until the next factor."""
    diagonal = K.diagonal().copy()
    factored, pivots = _factor(K, diagonal, shift, K), K.diagonal().copy()
    np.fill_diagonal(K, diagonal)

    def apply(right: Array) -> Array:
        np.fill_diagonal(K, pivots)
        solution = _solve(K, right)
        np.fill_diagonal(K, diagonal)
        return solution

    return apply if factored else None


def solve_directly(K: Array, shift: float, right: Array) -> Array | None:
    """``(K + shift I)^-1 right``, or None if that matrix is not positive definite."""
    apply = inverse(K, shift)
    return apply(right) if apply else None


def solve_by_refinement(K: Array, shift: float, right: Array) -> Array | None:
    """The same from a float32 factor, refined in float64; None if that stalls."""
    n, diagonal = len(K), K.diagonal().copy()
    if not 1e-20 < shift < 1e20 or diagonal.max() > 1e6 * shift:  # beyond float32
        return None
    # The factor borrows K's own bytes, and harms none that are read. Its entry (i, j) lies within
    # K[i, (n + j) // 2]. LAPACK touches only j >= i, and then (n + j) // 2 > i unless i = n - 1:
    # all but the last entry lie above K's diagonal, which no routine here reads. In that one
    # corner the two take turns. Each access is a separate call into numpy or LAPACK, so no
    # compiler sees both types, and none can reorder them.
    factor = K.view(np.float32)[:, n:]
    factored = _factor(K, diagonal, shift, factor)
    corner, K[-1, -1] = factor[-1, -1], diagonal[-1]
    solution, residual = np.zeros(right.shape), right
    size = target = float(np.abs(right).max())
    while factored:
        factor[-1, -1] = corner
        solution += size * _solve(factor, residual / size)
        K[-1, -1] = diagonal[-1]
        residual = right - shift * solution - times(K, solution)
        previous, size = size, float(np.abs(residual).max())
        if size <= _TOLERANCE * target:
            return solution
        if not size < previous / _LEAST_GAIN:
            break
    return None


def solve(K: Array, shift: float, right: Array) -> Array | None:
    """``(K + shift I)^-1 right`` by the faster of the two ways that works."""
    if len(K) >= max(_MIXED_FROM_ROWS, _MIXED_FROM_ROWS_PER_COLUMN * right.shape[1]):
        solution = solve_by_refinement(K, shift, right)
        if solution is not None:
            return solution
    return solve_directly(K, shift, right)
