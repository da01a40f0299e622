# Arrays are C-contiguous and of one precision, float32 or float64; indices are int64.
# `threads` is a count, or 0 for OpenMP's default. See cpp/include/kerneldg/core.hpp.
from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

class Kernel:
    def __init__(
        self, name: str, bandwidth: float, degree: int, coef0: float, origin: Sequence[float], /
    ) -> None: ...

class Predictor:
    def __init__(self, stages: list[Any], arrays: list[_Array], threads: int, /) -> None: ...
    def novelty(self, X: Any, out: _Array | None, /) -> _Array: ...
    def transform(self, X: Any, out: _Array | None, /) -> _Array: ...
    def probabilities(self, X: Any, out: _Array | None, /) -> _Array: ...
    def choose(self, X: Any, /) -> _Array: ...
    def values(self, X: Any, out: _Array | None, /) -> _Array: ...

def config() -> dict[str, Any]: ...
def gram(kernel: Kernel, X: _Array, out: _Array, threads: int, /) -> None: ...
def cross_gram(kernel: Kernel, X: _Array, Y: _Array, out: _Array, threads: int, /) -> None: ...
def kernel_product(
    kernel: Kernel, X: _Array, Y: _Array, coef: _Array, out: _Array, threads: int, /
) -> None: ...
def gram_product(kernel: Kernel, X: _Array, coef: _Array, out: _Array, threads: int, /) -> None: ...
def packed_size(n: int, /) -> int: ...
def pack_gram(kernel: Kernel, X: _Array, packed: _Array, threads: int, /) -> None: ...
def packed_product(packed: _Array, coef: _Array, out: _Array, threads: int, /) -> None: ...
def matrix_product(A: _Array, coef: _Array, out: _Array, threads: int, /) -> None: ...
def median_distance(X: _Array, manhattan: bool, threads: int, /) -> float: ...
def nearest_neighbor(X: _Array, Y: _Array, out: _Array, threads: int, /) -> None: ...
def nearest_neighbors(
    X: _Array, Y: _Array, indices: _Array, squared: _Array, threads: int, /
) -> None: ...
def center_gram(K: _Array, means: _Array, threads: int, /) -> None: ...
def center_rows(K: _Array, means: _Array, threads: int, /) -> None: ...
def scatter_matrices(
    K: _Array,
    labels: _Array,
    domains: _Array,
    G: _Array,
    F: _Array,
    P: _Array,
    Q: _Array,
    threads: int,
    /,
) -> None: ...
def group_rows(
    X: _Array, shares: list[float], least: int, of_row: _Array, of_landmark: _Array, /
) -> None: ...
def add_moments(
    kernel: Kernel,
    X: _Array,
    Y: _Array,
    shift: _Array,
    extra: _Array,
    cells: _Array,
    second: _Array,
    sums: _Array,
    mix: _Array,
    threads: int,
    weights: _Array | None,
    /,
) -> None: ...

class Pairing:
    product: Pairing
    squared: Pairing
    manhattan: Pairing

class SparseBasis:
    def __init__(
        self, pairing: Pairing, cols: int, starts: _Array, columns: _Array, values: _Array, /
    ) -> None: ...
    def fill(
        self,
        cols: int,
        starts: _Array,
        columns: _Array,
        values: _Array,
        out: _Array,
        threads: int,
        /,
    ) -> None: ...
