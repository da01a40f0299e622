"""The variables of a MATLAB 7.3 file, which is HDF5, as scipy gives those of older ones."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array

from .._base.system import require
from .._base.text import as_text

_INTEGERS = (f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
_ARRAYS = {"double", "single", "logical", "char", "cell", "canonical empty", *_INTEGERS}


class Unread(NamedTuple):
    """A variable that is no array, by MATLAB's name for its class."""

    kind: str


def unpacked_bytes(path: str) -> int:
    """The size of all the arrays, from their headers."""
    sizes: list[int] = []
    with require("h5py", "matlab").File(path, "r") as file:
        file.visititems(lambda _, node: sizes.append(getattr(node, "nbytes", 0)))
    return sum(sizes)


def _value(node: Any, depth: int = 0) -> Any:
    kind = as_text(node.attrs.get("MATLAB_class", "unknown"))
    if kind not in _ARRAYS or (kind == "cell" and depth > 1):
        return Unread(kind)
    if "MATLAB_sparse" in node.attrs:
        starts = node["jc"][()]
        values, rows = (node[key][()] if key in node else starts[:0] for key in ("data", "ir"))
        if values.dtype.names:
            return Unread("complex")
        matrix = csc_array((values, rows, starts), (node.attrs["MATLAB_sparse"], len(starts) - 1))
        matrix.check_format()
        return matrix
    if node.attrs.get("MATLAB_empty"):  # the data are then its shape
        return np.empty((0, 0))
    array = np.atleast_2d(node[()]).T  # MATLAB stores by columns
    if array.dtype.names:
        return Unread("complex")
    if kind == "char":
        codec = f"utf-{8 * array.itemsize}".replace("16", "16-le").replace("32", "32-le")
        return np.array([row.tobytes().decode(codec, "replace") for row in array])
    if kind == "cell":
        items = (_value(node.file[reference], depth + 1) for reference in array.flat)
        return np.fromiter(items, object, array.size).reshape(array.shape)
    return array


def variables(path: str) -> Iterator[tuple[str, Any]]:
    with require("h5py", "matlab").File(path, "r") as file:
        yield from ((name, _value(file[name])) for name in file if name[0] != "#")
