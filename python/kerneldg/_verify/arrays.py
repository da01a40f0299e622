"""Their arrays, as other programs shape them."""

from typing import Any

import numpy as np

from .._base import Array
from .._base.rows import dense, is_sparse
from .._base.text import LARGEST_NUMBER
from .stages import Stages

_IMAGINARY_ROUNDING = 1e-8  # what a general eigensolver leaves, as a share of the largest entry


class UnusableError(ValueError):
    """Their value cannot be compared. The message says why."""


def _numbers(array: Array) -> Array:
    if array.dtype.kind not in "fiubc":
        raise UnusableError(f"It holds {array.dtype.name} values, where numbers are expected.")
    if (bad := ~np.isfinite(array)).any():
        raise UnusableError(
            f"It holds NaN or infinity, in {bad.sum():,} of {bad.size:,} entries. Look for a "
            "division by zero, such as the mean of a class that a domain lacks."
        )
    if float(np.abs(array).max()) > LARGEST_NUMBER:
        raise UnusableError(f"It holds values beyond {LARGEST_NUMBER:g}. Look for an overflow.")
    if np.abs(array.imag).max() > _IMAGINARY_ROUNDING * np.abs(array).max():
        raise UnusableError("It holds complex numbers. Make the eigenproblem's matrices symmetric.")
    return array.real.astype(np.float64)


def _shaped(stage: str, array: Array, ours: Stages) -> Array:
    shape, given = ours[stage].shape, array.shape
    if stage == "eigenvalues" and array.ndim == 2 and given[0] == given[1] > 0:
        diagonal = array.diagonal()  # MATLAB's eig gives a diagonal matrix
        array = diagonal if np.count_nonzero(array) == np.count_nonzero(diagonal) else array
    if array.size == max(array.shape, default=1) and shape[1:] in ((), (1,)):
        array = array.reshape(-1, *shape[1:])
    # A dense solver gives all n eigenpairs.
    if stage == "eigenvalues" and array.ndim == 1 and len(array) > shape[0]:
        return array
    if stage == "eigenvectors" and array.ndim == 2:
        array = array[:, : shape[1]]
    if array.shape == shape:
        return array
    hint = ""
    if given == shape[::-1]:
        hint = " It is transposed."
    elif stage in ("features", "predictions") and array.shape[:1] != shape[:1]:
        hint = " It needs a row for each row of X_new or, without that, of X."
    elif stage in ("eigenvalues", "eigenvectors", "features") and array.shape[:-1] == shape[:-1]:
        hint = " The number of components is n_components, and never more than the rank."
    raise UnusableError(f"Its shape is {given}, where ours is {shape}.{hint}")


def read_stage(stage: str, value: Any, ours: Stages) -> Array:
    """Their value in the shape of ours, or `UnusableError`."""
    try:
        array = dense(value) if is_sparse(value) else np.asarray(value)
    except ValueError:
        raise UnusableError("It is not an array: its rows differ in length.") from None
    array = _shaped(stage, array, ours)
    return array if stage == "predictions" and array.dtype.kind != "f" else _numbers(array)
