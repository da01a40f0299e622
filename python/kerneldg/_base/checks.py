"""Checks of parameters, rows and ids that every public entry shares. Needs only numpy."""

import math
import os
import sys
import warnings
from collections.abc import Collection
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from . import Array, Rows
from .frames import check_container, refuse_unreadable, series_values
from .messages import Message
from .native import KERNELS
from .rows import is_sparse, row_slices
from .text import is_missing

_RESAMPLED = (
    " A resampler in a pipeline, such as those of imbalanced-learn, adds or drops rows but not "
    "their ids. If there is one, resample each domain before the fit, and its ids with it."
)


class DomainWarning(UserWarning):
    """The domain ids are missing, or cannot support what was asked for."""


class ShiftWarning(UserWarning):
    """Most of a batch is unlike the training rows, so the answers for it may be wrong."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, pointing at the first caller outside this package. A `Message` marks it as ours."""
    package, level = str(Path(__file__).parents[1]) + os.sep, 1
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(Message(message), category, stacklevel=level)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a value that is not one of `choices`."""
    if not (value is None or isinstance(value, str | bool | np.bool_)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_number(
    name: str,
    value: Any,
    low: float = 0,
    high: float = math.inf,
    *,
    strict: bool = False,
    integer: bool = False,
    also: Collection[str | None] = (),
) -> None:
    """Refuse all but a finite number from `low` (excluded if `strict`) to `high`, or `also`."""
    if (value is None or isinstance(value, str)) and value in also:
        return
    if isinstance(value, Integral if integer else Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and low <= number <= high and not (strict and number == low):
            return
    wanted = "an integer" if integer else "a finite number"
    if low > -math.inf:
        wanted += f" {'>' if strict else '>='} {low:g}"
    if high < math.inf:
        wanted += f" and <= {high:g}"
    raise ValueError(f"{name} must be {' or '.join([wanted, *map(repr, also)])}; got {value!r}.")


def check_kernel(
    kernel: Any, bandwidth: Any, degree: Any, coef0: Any, names: Collection[str] = KERNELS
) -> None:
    """Refuse parameters that do not give a positive semidefinite kernel."""
    check_choice("kernel", kernel, names)
    check_number("bandwidth", bandwidth, strict=True, also=["median"])
    check_number("degree", degree, 1, 100, integer=True)
    check_number("coef0", coef0)


def check_finite(X: Rows, name: str = "X", *, allow_gaps: bool = False) -> None:
    """Refuse NaN and infinity, without a temporary the size of X."""
    if X.dtype.kind != "f":
        return
    for rows in row_slices(X):
        block = X[rows]
        values = block.data if is_sparse(block) else block
        if np.isinf(values).any() if allow_gaps else not np.isfinite(values).all():
            raise ValueError(
                Message(
                    f"{name} contains NaN or infinity.",
                    python="Fill such values first, for example with kerneldg.TableEncoder or "
                    "sklearn.impute.SimpleImputer in a pipeline.",
                    command="This model does not fill gaps. Fill them in the file, or make a "
                    "model with `kerneldg fit`.",
                )
            )


def as_rows(X: Any, name: str = "X") -> Rows:
    """Return X as a finite, numeric, non-empty 2-d array or CSR matrix."""
    check_container(X, name)
    if not is_sparse(X):
        X = np.asarray(X)
        if X.dtype == object:
            try:
                X = X.astype(np.float64)
            except (TypeError, ValueError) as error:
                raise ValueError(f"{name} must hold real numbers: {error}") from None
    if X.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers; got values of type {X.dtype}.")
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"{name} must be 2-d, with rows and columns; got shape {X.shape}.")
    X = X.tocsr() if is_sparse(X) else X
    check_finite(X, name)
    return X


def check_symmetric(K: Array, name: str) -> None:
    """Refuse a matrix that is not square, or not symmetric to within float32 rounding."""
    if K.shape[0] != K.shape[1]:
        raise ValueError(f"{name} must be a square kernel matrix; got shape {K.shape}.")
    side, gap, size = 256, 0.0, float(np.abs(K.diagonal()).max())
    for i in range(0, len(K), side):
        for j in range(0, i + 1, side):
            difference = K[i : i + side, j : j + side] - K[j : j + side, i : i + side].T
            gap = max(gap, float(np.abs(difference, out=difference).max()))
    if gap > 1e-5 * size:
        raise ValueError(
            f"{name} must be a symmetric kernel matrix, but it differs from its transpose by up "
            f"to {gap:.3g}. Pass the kernel between the training rows."
        )


def as_ids(values: Any, name: str, n_rows: int) -> Array:
    """Return labels or domain ids as a 1-d array with one entry for each row."""
    refuse_unreadable(values, name)
    ids = np.asarray(series_values(values))
    if ids.dtype.kind == "T":  # numpy's variable-width strings
        ids = ids.astype(object)
    if ids.dtype.kind in "US" and not isinstance(values, np.ndarray):
        # numpy spells a NaN among strings as "nan", which would pass for a name.
        originals = np.asarray(values, dtype=object)
        if any(is_missing(value) for value in originals.flat):
            ids = originals
    if ids.ndim == 2 and ids.shape[1] == 1:
        ids = ids[:, 0]
    if ids.ndim != 1:
        raise ValueError(f"{name} must be 1-d, one entry for each row; got shape {ids.shape}.")
    if len(ids) != n_rows:
        cause = "" if name == "y" else _RESAMPLED
        raise ValueError(f"{name} has {len(ids)} entries, but there are {n_rows} rows.{cause}")
    return ids


def is_continuous(y: Array) -> bool:
    """Whether a target holds fractions, and so cannot be classes. Nothing else decides that."""
    if y.dtype == object:
        return any(isinstance(value, float) and value % 1 > 0 for value in y)
    return y.dtype.kind == "f" and bool((y[np.isfinite(y)] % 1).any())


def encode(ids: Array, name: str) -> tuple[Array, Array]:
    """Return the sorted distinct ids, and each row's index among them."""
    slices = list(row_slices(ids[:, None]))
    if ids.dtype == object:
        distinct = set(ids)
        missing = any(map(is_missing, distinct))
    else:
        names = np.unique(np.concatenate([ids[:0], *(np.unique(ids[rows]) for rows in slices)]))
        missing = names.dtype.kind in "fmM" and not np.isfinite(names).all()
    if missing:
        raise ValueError(f"{name} contains NaN, infinity or None. Drop those rows or fill them in.")
    if ids.dtype == object:
        try:
            names = np.fromiter(sorted(distinct), object, len(distinct))
        except TypeError:
            raise ValueError(f"{name} mixes types. Use all strings or all numbers.") from None
        index = {value: code for code, value in enumerate(names)}
        return names, np.fromiter(map(index.__getitem__, ids), np.int64, len(ids))
    codes = np.empty(len(ids), np.int64)
    for rows in slices:
        codes[rows] = np.searchsorted(names, ids[rows])
    return names, codes


def as_generator(random_state: Any) -> "np.random.Generator":
    """A `random_state` as numpy's Generator."""
    if isinstance(random_state, np.random.RandomState):
        # Older numpy versions cannot wrap a RandomState.
        return np.random.default_rng(random_state.randint(2**31 - 1))
    is_seed = isinstance(random_state, Integral) and int(random_state) >= 0
    if not (is_seed or random_state is None or isinstance(random_state, np.random.Generator)):
        raise ValueError(
            "random_state must be None, a non-negative integer, or a numpy Generator or "
            f"RandomState, got {random_state!r}."
        )
    return np.random.default_rng(random_state)
