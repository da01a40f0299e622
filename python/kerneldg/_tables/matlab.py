"""MATLAB files, converted in a child process.

scipy's reader trusts the type codes and sizes in a file, so a damaged one can crash the
interpreter or fill the memory. Here that ends only the child.
"""

import io
import os
import subprocess
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from .._memory import available_bytes
from .._typing import Array
from .limits import TableError, most_unpacked

_INTERPRETER_BYTES = 2**30  # address space for Python, numpy and scipy themselves
_SLOWEST_BYTES_PER_SECOND = 10**6


def load_matlab(path: Path) -> dict[str, Array]:
    """Return the file's numeric and text arrays by name."""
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
    if child.returncode:
        last = child.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise TableError(f"{path} is damaged, or is not a mat file: {last or 'the reader crashed'}")
    with np.load(io.BytesIO(child.stdout)) as archive:
        return {name[1:]: archive[name] for name in archive.files}


def _plain(value: Any) -> Any:
    """A variable as an array of numbers or text, or None."""
    value = value.toarray() if hasattr(value, "toarray") else value
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiubUO":
        return None
    if value.dtype != object:
        return value
    items = [np.asarray(item) for item in value.flat]  # a cell array
    if any(item.size > 1 or item.dtype.kind not in "fiubU" for item in items):
        return None
    return np.array([str(item.item()) if item.size else "" for item in items]).reshape(value.shape)


def _convert(path: str, room: int) -> None:
    from scipy.io import loadmat

    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (room, room))
    warnings.simplefilter("ignore")
    variables = loadmat(path, appendmat=False)
    # The prefix keeps a variable from being taken for a parameter of savez.
    arrays = {f"_{name}": _plain(value) for name, value in variables.items() if name[:2] != "__"}
    buffer = io.BytesIO()
    np.savez(buffer, **{name: array for name, array in arrays.items() if array is not None})
    sys.stdout.buffer.write(buffer.getbuffer())


if __name__ == "__main__":
    _convert(sys.argv[1], int(sys.argv[2]))
