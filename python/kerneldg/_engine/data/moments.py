"""Sums over rows of their kernel values against landmarks: all that any method needs.

They add up over chunks, workers and domains.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..._base import Array, Rows, native, system
from ..._base.rows import in_memory, row_slices, same_rows
from ..._base.system import require_memory
from .cells import Cells, group_sums
from .continuous_target import ResponseMap
from .deflation import Deflation
from .kernel_spec import KernelSpec
from .names import Names
from .training import Training

# The moments, the landmarks' kernel, their eigenvectors and LAPACK's work space.
_MATRICES_IN_A_FIT = 12
# Of the cells' sums, while they are merged and then projected.
_COPIES_OF_THE_SUMS = 6

# A smaller pass takes a fraction of a second in float64, and might as well have its accuracy.
_FLOAT32_FROM_FLOPS = 2e10


def is_long_pass(n_rows: int, width: int) -> bool:
    """Whether float32 rows are worth summing in float32."""
    return n_rows * width**2 >= _FLOAT32_FROM_FLOPS


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """``x -> k(x, rows) - shift``, followed by the columns of a continuous target."""

    kernel: native.Kernel
    rows: Rows  # (L, d)
    shift: Array  # (L,), near the features' mean, against cancellation in the second moment
    response: ResponseMap | None
    free_of_rows: bool | None = None  # true if no training row is among `rows`

    @staticmethod
    def of(
        kernel: native.Kernel,
        rows: Rows,
        response: ResponseMap | None,
        free_of_rows: bool,
        threads: int,
    ) -> "FeatureMap":
        require_room_for_landmarks(count := rows.shape[0])
        mean = kernel.product(rows, rows, np.full((count, 1), 1 / count), threads)[:, 0]
        shift = mean.astype(np.float32).astype(np.float64)  # the same in either precision
        return FeatureMap(kernel, rows, shift, response, free_of_rows)

    def select(self, landmarks: Array) -> tuple["FeatureMap", Array]:
        """The map of some landmarks, and its columns among this one's."""
        columns = np.r_[landmarks, len(self.shift) : self.width]
        return replace(self, rows=self.rows[landmarks], shift=self.shift[landmarks]), columns

    def suits_float32(self, training: Training) -> bool:
        """Whether to sum these rows' features in float32, which is twice as fast."""
        return (
            training.X.dtype == np.float32
            and is_long_pass(len(training.labels), self.width)
            and self.kernel.name in ("rbf", "laplacian")  # the others' values are unbounded
            and same_rows(self.rows.astype(np.float32), self.rows)
        )

    @property
    def width(self) -> int:
        return len(self.shift) + (0 if self.response is None else len(self.response.centers) + 1)


@dataclass(frozen=True, eq=False)
class Moments:
    """Of W features. Each row counts by its weight."""

    names: Names
    cells: Cells
    sums: Array  # (k, W)
    second: Array  # (W, W), the labelled rows' outer products; (0, 0) if there are none
    unlabelled_second: Array  # the same for the other rows
    rounding: float  # what summing in float32 has added to the two; 0 in float64

    @staticmethod
    def of(
        features: FeatureMap,
        training: Training,
        threads: int,
        advance: Callable[[int], object] = lambda _: None,
    ) -> "Moments":
        """One pass over the rows."""
        width = features.width
        pieces: list[tuple[Cells, Array]] = []
        seconds = {True: np.zeros((0, 0)), False: np.zeros((0, 0))}
        single, deflation = features.suits_float32(training), Deflation.none(len(features.shift))
        if single:
            deflation = Deflation.of(features.kernel, features.rows, features.shift)
        landmarks, shift = features.rows[deflation.order], deflation.shift(features.shift)
        for rows in row_slices(training.X):
            chunk = training.take(rows)
            X = in_memory(chunk.X, np.float32 if single else np.float64)
            cells, cell = Cells.of(chunk.labels, chunk.domains, chunk.weights)
            _require_room_for(len(cells), width)
            sums, extra = np.zeros((len(cells), width)), np.empty((len(cell), 0))
            if features.response is not None and chunk.values is not None:
                extra = features.response(chunk.values)
            for labelled in np.unique(cells.is_labelled).tolist():
                if not seconds[labelled].size:
                    seconds[labelled] = np.zeros((width, width))
                part = cells.is_labelled[cell] == labelled
                features.kernel.add_moments(
                    X[part],
                    landmarks,
                    shift,
                    extra[part],
                    cell[part],
                    seconds[labelled],
                    sums,
                    threads,
                    deflation.mix,
                    None if chunk.weights is None else chunk.weights[part],
                )
            pieces = [_merge_cells([*pieces, (cells, sums)])]
            advance(len(cell))
        (cells, sums), rounding = pieces[0], 0.0
        for labelled, lower in seconds.items():
            second = _mirrored(lower)
            if single and second.size:
                rounding += deflation.rounding(second, cells.n_rows)
                second = deflation.restore(deflation.restore(second).T)
            seconds[labelled] = second
        sums = deflation.restore(sums)
        return Moments(training.names, cells, sums, seconds[True], seconds[False], rounding)

    def __add__(self, other: "Moments") -> "Moments":
        names = self.names | other.names
        pieces = [(own.names.recode_cells(names, own.cells), own.sums) for own in (self, other)]
        cells, sums = _merge_cells(pieces)
        return Moments(
            names,
            cells,
            sums,
            _add(self.second, other.second),
            _add(self.unlabelled_second, other.unlabelled_second),
            math.hypot(self.rounding, other.rounding),
        )

    def mapped(self, T: Array) -> "Moments":
        """The moments of the features times T."""
        second, unlabelled = (
            T.T @ matrix @ T if matrix.size else matrix
            for matrix in (self.second, self.unlabelled_second)
        )
        return replace(self, sums=self.sums @ T, second=second, unlabelled_second=unlabelled)

    def select(self, columns: Array) -> "Moments":
        """The moments of some features, with only the classes and domains that have rows."""
        names, labels, domains = self.names.compact(self.cells.label, self.cells.domain)
        second, unlabelled = (
            matrix[np.ix_(columns, columns)] if matrix.size else matrix
            for matrix in (self.second, self.unlabelled_second)
        )
        cells = replace(self.cells, domain=domains, label=labels)
        return Moments(names, cells, self.sums[:, columns], second, unlabelled, self.rounding)


def most_landmarks() -> int:
    """How many landmarks a fit has the memory for."""
    return math.isqrt(int(min(system.available_bytes(), sys.maxsize)) // (_MATRICES_IN_A_FIT * 8))


def require_room_for_landmarks(count: int) -> None:
    """Refuse, with a count that would fit."""
    try:
        require_memory(_MATRICES_IN_A_FIT * 8 * count**2, f"A fit with {count:,} landmarks", "")
    except MemoryError as error:
        remedy = f"Use fewer: n_landmarks can be up to about {most_landmarks():,} here."
        raise MemoryError(f"{error}{remedy}") from None


@dataclass(frozen=True, eq=False)
class Stream:
    """What a landmark fit keeps, so that more rows can be added."""

    spec: KernelSpec
    features: FeatureMap
    moments: Moments


def _require_room_for(n_cells: int, width: int) -> None:
    require_memory(
        _COPIES_OF_THE_SUMS * 8 * n_cells * width,
        f"A fit with {n_cells:,} (domain, class) pairs and {width:,} landmarks",
        "Use fewer landmarks, or check that the ids name domains rather than rows.",
    )


def _mirrored(lower: Array) -> Array:
    """Fill the upper triangle in place, in bands that stay in cache."""
    for start in range(0, len(lower), 64):
        band = slice(start, start + 64)
        lower[band, band] += np.tril(lower[band, band], -1).T
        lower[:start, band] = lower[band, :start].T
    return lower


def _add(a: Array, b: Array) -> Array:
    return a + b if a.size and b.size else a if a.size else b


def _merge_cells(pieces: list[tuple[Cells, Array]]) -> tuple[Cells, Array]:
    merged, place = Cells.merged([cells for cells, _ in pieces])
    _require_room_for(len(merged), pieces[0][1].shape[1])
    return merged, group_sums(np.vstack([sums for _, sums in pieces]), place, len(merged))
