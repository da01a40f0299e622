"""MATLAB files, converted in a child process.

scipy's reader trusts the type codes and sizes in a file, so a damaged one can crash the
interpreter or fill the memory. Here that ends only the child.
"""

import io
import json
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._base.system import available_bytes, require
from .._base.text import as_text
from .limits import TableError, check_limit, most_unpacked

_INTEGERS = (f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
_ARRAYS = {"double", "single", "logical", "char", "cell", "canonical empty", *_INTEGERS}


class Unread(NamedTuple):
    """A variable that is no array, by MATLAB's name for its class."""

    kind: str


def _hdf5_bytes(path: str) -> int:
    """The size of all the arrays, from their headers."""
    sizes: list[int] = []
    with require("h5py", "matlab").File(path, "r") as file:
        file.visititems(lambda _, node: sizes.append(getattr(node, "nbytes", 0)))
    return sum(sizes)


def _hdf5_value(node: Any, depth: int = 0) -> Any:
    from scipy.sparse import csc_array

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
        items = (_hdf5_value(node.file[reference], depth + 1) for reference in array.flat)
        return np.fromiter(items, object, array.size).reshape(array.shape)
    return array


def _hdf5_variables(path: str) -> Iterator[tuple[str, Any]]:
    with require("h5py", "matlab").File(path, "r") as file:
        yield from ((name, _hdf5_value(file[name])) for name in file if name[0] != "#")


_INTERPRETER_BYTES = 2**30  # address space for Python, numpy and scipy themselves
_SLOWEST_BYTES_PER_SECOND = 10**6
_OUT_OF_MEMORY = 3  # the child's exit status
_REFUSED = 4  # likewise, with the message on standard error


def _is_hdf5(path: Path | str) -> bool:
    with open(path, "rb") as file:
        return file.read(128)[124:] in (b"\0\2IM", b"\2\0MI")


def load_matlab(path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the file's arrays, dense or sparse, by name; and what each other variable is.

    A cell array of matrices is a list of them.
    """
    from scipy.sparse import coo_array

    if _is_hdf5(path):
        require("h5py", "matlab")
    room = int(min(most_unpacked(path), available_bytes())) + _INTERPRETER_BYTES
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__, os.path.abspath(path), str(room)],
            capture_output=True,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            timeout=60 + path.stat().st_size / _SLOWEST_BYTES_PER_SECOND,
        )
    except subprocess.TimeoutExpired:
        raise TableError(f"{path} is damaged: reading it did not finish.") from None
    if child.returncode == _OUT_OF_MEMORY:
        raise TableError(f"{path} needs more memory than is available, or is damaged.")
    if child.returncode:
        last = child.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        if child.returncode == _REFUSED:
            raise TableError(f"{path}{last[1:]}")
        raise TableError(f"{path} is damaged, or is not a mat file: {last or 'the reader crashed'}")
    with np.load(io.BytesIO(child.stdout)) as archive:
        contents = json.loads(archive["contents"].item())
        arrays = {}
        for name, shape in contents["shapes"].items():
            values = archive[f"values_{name}"]
            if f"places_{name}" in archive:
                values = coo_array((values, tuple(archive[f"places_{name}"])), tuple(shape))
            arrays[name] = values
        for name, count in contents["cells"].items():
            arrays[name] = [arrays.pop(f"{name}.{i}") for i in range(count)]
        return arrays, contents["unread"]


def _plain(value: Any) -> Any:
    """A dense variable as an array of numbers or text, or None."""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiubUO":
        return None
    if value.dtype != object:
        return value
    items = list(value.flat)  # a cell array
    if any(
        not isinstance(item, np.ndarray) or item.size > 1 or item.dtype.kind not in "fiubU"
        for item in items
    ):
        return None
    texts = [as_text(item.item()) if item.size else "" for item in items]
    return np.array(texts).reshape(value.shape)


def _array(value: Any) -> Any:
    """A variable as an array, or None. A sparse one is kept so: it may never be used."""
    from scipy.sparse import issparse

    return value.tocoo() if issparse(value) and value.dtype.kind != "c" else _plain(value)


def _parts(value: Any) -> list[Any] | None:
    """The arrays in a row or column of cells, if that is what the variable is."""
    if isinstance(value, np.ndarray) and value.dtype == object and value.size in value.shape:
        parts = [_array(item) for item in value.flat]
        if all(part is not None and part.ndim <= 2 for part in parts):
            return parts
    return None


def _variables(path: str) -> Iterator[tuple[str, Any]]:
    from scipy.io.matlab import MatlabOpaque, loadmat, varmats_from_mat

    if _is_hdf5(path):
        size = _hdf5_bytes(path)
        check_limit(size, most_unpacked(Path(path)), "bytes of unpacked data", "")
        yield from _hdf5_variables(path)
        return
    variables = loadmat(path, appendmat=False)
    if isinstance(variables.get("None"), MatlabOpaque):
        # scipy calls every object "None" and keeps the last. Its name is in its first field.
        del variables["None"]
        with open(path, "rb") as file:
            objects = [loadmat(part)[key] for key, part in varmats_from_mat(file) if key == "None"]
        variables |= {as_text(value[0][0]): value for value in objects}
    yield from ((name, value) for name, value in variables.items() if name[:2] != "__")


def _kind(value: Any) -> str:
    """What MATLAB calls a variable that is not read."""
    from scipy.io.matlab import MatlabOpaque

    if isinstance(value, Unread):
        return value.kind
    dtype: Any = getattr(value, "dtype", np.dtype(str))
    if isinstance(value, MatlabOpaque):
        return as_text(value[0]["_Class" if "_Class" in dtype.names else "s2"])
    return {"V": "struct", "O": "nested cell array", "c": "complex"}.get(dtype.kind, "unknown")


def _convert(path: str, room: int) -> None:
    from scipy.sparse import issparse

    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (room, room))
    warnings.simplefilter("ignore")
    arrays: dict[str, Any] = {}
    shapes, cells, unread = {}, {}, {}

    def add(name: str, array: Any) -> None:
        shapes[name] = tuple(map(int, array.shape))
        arrays[f"values_{name}"] = array.data if issparse(array) else array
        if issparse(array):
            arrays[f"places_{name}"] = np.array([array.row, array.col])

    for name, value in _variables(path):
        if (array := _array(value)) is not None:
            add(name, array)
        elif parts := _parts(value):
            cells[name] = len(parts)
            for i, part in enumerate(parts):
                add(f"{name}.{i}", part)
        else:
            unread[name] = _kind(value)
    buffer = io.BytesIO()
    np.savez(
        buffer, contents=json.dumps({"shapes": shapes, "cells": cells, "unread": unread}), **arrays
    )
    sys.stdout.buffer.write(buffer.getbuffer())


if __name__ == "__main__":
    try:
        _convert(sys.argv[1], int(sys.argv[2]))
    except MemoryError:
        sys.exit(_OUT_OF_MEMORY)
    except TableError as error:
        print(f":{error}", file=sys.stderr)
        sys.exit(_REFUSED)
