"""Sums over rows of their kernel values against landmarks: all that any method needs.

They add up over chunks, workers and domains.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._base import Array, Rows, native, system
from .._base.messages import Message
from .._base.native import Kernel
from .._base.rows import in_memory, is_sparse, near_origin, row_slices
from .._base.system import require_memory
from .._base.threads import blas_threads
from .kernels import SUITS_FLOAT32, KernelSpec
from .training import Cells, Names, Training, group_sums

# Continuous targets, as a few columns whose inner products are their Gaussian kernel.


# A Gaussian kernel is the integral of the product of two Gaussian bumps. On a grid this fine, out
# to this distance, both in bandwidths, the trapezoid rule gives that integral to 1e-13.
_SPACING = 0.4
_REACH = 4.0

# Heavy tails could call for any number of bumps. Past this many the bandwidth is widened.
_MOST_BUMPS = 512
# The median distance comes from this many order statistics.
MOST_VALUES = 4000


@dataclass(frozen=True, eq=False)
class ResponseMap:
    """Maps y to J, with ``J J' = exp(-(y - y')^2 / (2 bandwidth^2))``, and y as a last column."""

    middle: float
    bandwidth: float
    centers: Array  # in bandwidths from the middle

    @staticmethod
    def of(y: Array) -> "ResponseMap":
        """The bandwidth is the median non-zero distance between values."""
        ranks = np.linspace(0, len(y) - 1, min(len(y), MOST_VALUES)).round().astype(np.intp)
        sample = np.sort(y)[ranks, np.newaxis]
        middle = float(np.median(sample))
        bandwidth = native.median_bandwidth(sample, "laplacian") if np.ptp(sample) else 1.0
        around = np.arange(-round(_REACH / _SPACING) - 1, round(_REACH / _SPACING) + 2)
        while True:
            nearest = np.unique(np.round((y - middle) / (_SPACING * bandwidth)))
            steps = np.unique(nearest[:, np.newaxis] + around)
            if len(steps) <= _MOST_BUMPS:
                return ResponseMap(middle, bandwidth, _SPACING * steps)
            bandwidth *= 2

    @staticmethod
    def plain(y: Array) -> "ResponseMap":
        """With no bumps, for least squares."""
        return ResponseMap(float(y.mean()), 1.0, np.empty(0))

    def __call__(self, y: Array) -> Array:
        shifted = np.asarray(y, np.float64)[:, np.newaxis] - self.middle
        bumps = np.exp(-np.minimum((shifted / self.bandwidth - self.centers) ** 2, 60))
        return np.hstack([bumps * math.sqrt(_SPACING * math.sqrt(2 / math.pi)), shifted])


@dataclass(frozen=True, eq=False)
class Response:
    """Products of the targets' p centred columns T with a space, whose directions are Y."""

    gram: Array  # (p, p), T'T
    on_features: Array  # (p, r), T'KY
    on_weights: Array  # (p, r), T'Y
    mean: float = 0.0  # of a continuous y


# Keeping float32 moments accurate.
#
# Kernel features are so alike that their weak directions lie far below the rounding of a float32
# sum. So a few pivot features are summed as they are, and each of the others less what the pivots
# predict of it. Those residuals are small, and so is their rounding. The change is undone in
# float64.


# With 1,000 landmarks, each pivot adds 0.2% to the pass.
_PIVOTS = 32
# Features that the pivots already predict this well, relative to the first, make poor pivots.
_LEAST_VARIANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Deflation:
    """Landmarks in the order that is summed, pivots first, and what to subtract."""

    order: Array  # (L,)
    mix: Array  # (L, P), zero for the pivots themselves

    @staticmethod
    def none(count: int) -> "Deflation":
        return Deflation(np.arange(count), np.empty((count, 0)))

    @staticmethod
    def of(kernel: Kernel, rows: Rows, shift: Array) -> "Deflation":
        """Greedy pivots, with the landmarks themselves as the sample of rows."""
        sample = kernel.matrix(rows, threads=1) - shift
        left = np.einsum("ij,ij->j", sample, sample)  # each feature's unexplained variance
        least, basis = _LEAST_VARIANCE * left.max(), np.empty((0, len(shift)))
        pivots: list[int] = []
        with blas_threads(1):
            while len(pivots) < _PIVOTS and left.max() > least:
                pivots.append(int(left.argmax()))
                direction = sample[:, pivots[-1]] - (basis @ sample[:, pivots[-1]]) @ basis
                basis = np.vstack([basis, direction / np.linalg.norm(direction)])
                left -= (basis[-1] @ sample) ** 2
            order = np.concatenate([pivots, np.setdiff1d(np.arange(len(shift)), pivots)]).astype(
                int
            )
            loadings = (basis @ sample)[:, order]
            mix = np.linalg.solve(loadings[:, : len(pivots)], loadings).T
        mix[: len(pivots)] = 0
        return Deflation(order, mix.astype(np.float32).astype(np.float64))

    def shift(self, shift: Array) -> Array:
        """The shift of the deflated features that matches `shift` of the plain ones."""
        ordered = shift[self.order]
        return np.asarray(ordered - self.mix @ ordered[: self.mix.shape[1]])

    def restore(self, values: Array) -> Array:
        """Turn rows of deflated features, and any extra columns, into the plain ones."""
        count, pivots = self.mix.shape
        plain = values.copy()
        plain[:, self.order] = values[:, :count] + values[:, :pivots] @ self.mix.T
        return plain

    def rounding(self, second: Array, n_rows: int) -> float:
        """The size of float32's rounding in the weak directions of a deflated second moment.

        Each slab of rows errs on its own, and so does each entry.
        """
        count, pivots = self.mix.shape
        residual = float(second.diagonal()[pivots:count].sum())
        slabs = max(1, n_rows / 1024)
        return float(np.finfo(np.float32).eps) * residual / math.sqrt(min(count, 100) * slabs)


# The moments, the landmarks' kernel, their eigenvectors and LAPACK's work space.
_MATRICES_IN_A_FIT = 12
# Of the cells' sums, while they are merged and then projected.
_COPIES_OF_THE_SUMS = 6

# A smaller pass takes a fraction of a second in float64, and might as well have its accuracy.
_FLOAT32_FROM_FLOPS = 2e10
# Farther than this many bandwidths from the centre, float32 has too few digits for a distance.
_FLOAT32_REACH = 30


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

    def float32_center(self, n_rows: int) -> Array | None:
        """The origin about which to sum in float32, which is twice as fast, if that will do."""
        if (
            n_rows * self.width**2 < _FLOAT32_FROM_FLOPS
            or self.kernel.name not in SUITS_FLOAT32
            or is_sparse(self.rows)
        ):
            return None
        center = np.median(self.rows, axis=0)
        reach = np.hypot.reduce(self.rows - center, axis=1, initial=0).max() / self.kernel.bandwidth
        return np.asarray(center) if reach <= _FLOAT32_REACH else None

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
        kernel, landmarks = features.kernel, features.rows
        unit, deflation = kernel.bandwidth, Deflation.none(len(features.shift))
        center = (
            None if is_sparse(training.X[:1]) else features.float32_center(len(training.labels))
        )
        if center is not None:
            deflation = Deflation.of(kernel, landmarks, features.shift)
            kernel, landmarks = replace(kernel, bandwidth=1.0), near_origin(landmarks, unit, center)
        landmarks, shift = landmarks[deflation.order], deflation.shift(features.shift)
        for rows in row_slices(training.X):
            chunk = training.take(rows)
            X = in_memory(chunk.X) if center is None else near_origin(chunk.X[:], unit, center)
            cells, cell = Cells.of(chunk.labels, chunk.domains, chunk.weights)
            _require_room_for(len(cells), width)
            sums, extra = np.zeros((len(cells), width)), np.empty((len(cell), 0))
            if features.response is not None and chunk.values is not None:
                extra = features.response(chunk.values)
            for labelled in np.unique(cells.is_labelled).tolist():
                if not seconds[labelled].size:
                    seconds[labelled] = np.zeros((width, width))
                part = cells.is_labelled[cell] == labelled
                part = slice(None) if part.all() else part
                kernel.add_moments(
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
            if center is not None and second.size:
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

    def lifted(self) -> "Moments":
        """As `weights.lifted`, had it been applied to the rows."""
        if (factor := self.cells.n_rows / self.cells.total_mass) <= 1:
            return self
        cells = replace(self.cells, mass=factor * self.cells.mass)
        arrays = (factor * own for own in (self.sums, self.second, self.unlabelled_second))
        sums, second, unlabelled = arrays
        return Moments(self.names, cells, sums, second, unlabelled, factor * self.rounding)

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
        raise MemoryError(Message(error, python=remedy, command="Free some memory.")) from None


@dataclass(frozen=True, eq=False)
class Stream:
    """What a landmark fit keeps, so that more rows can be added."""

    spec: KernelSpec
    features: FeatureMap
    moments: Moments
    sample: Training | None = None  # to calibrate on

    def __reduce__(self) -> tuple[type, tuple[KernelSpec, FeatureMap, Moments]]:
        """A pickle holds no rows either."""
        return Stream, (self.spec, self.features, self.moments)

    def __deepcopy__(self, _: object) -> "Stream":
        return self


def _require_room_for(n_cells: int, width: int) -> None:
    require_memory(
        _COPIES_OF_THE_SUMS * 8 * n_cells * width,
        f"A fit with {n_cells:,} (domain, class) pairs and {width:,} landmarks",
        "Use fewer landmarks, or check that the ids name domains rather than rows.",
        "Check that --domain names sites rather than rows.",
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
