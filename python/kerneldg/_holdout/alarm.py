"""Whether most of a batch is unlike the sources, and how far each column has moved."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._base import Array, Rows
from .._base.rows import column_blocks, dense, distinct_rows, in_memory, is_sparse
from .._model.seen import ColumnSummaries, Seen
from .novelty import FEWEST_ROWS

# How far each column of a batch has moved, against how far the source domains lie apart.


# However alike the sources are, a new domain may differ by this much: in its mean, counted in
# deviations, and in the logarithm of its deviation.
_USUAL_LOCATION = 0.25
_USUAL_SPREAD = 0.25
# And by this many standard errors, for its few rows.
_STANDARD_ERRORS = 3
# Deviations below this share of the sources' are all alike: next to none.
_LEAST_SPREAD = 0.05


@dataclass(frozen=True, eq=False)
class Shift:
    """Each field has a value for every column. Gaps are left out."""

    location: Array  # the mean less the sources', in their deviations
    spread: Array  # the deviation over the sources'
    of_location: Array  # above 1, more than any source domain or chance would show
    of_spread: Array

    @staticmethod
    def of(X: Rows, sources: ColumnSummaries, scale: Array) -> "Shift":
        """`scale` stands in for the deviation of a column that was constant."""
        counts, mean, deviation = map(
            np.concatenate, zip(*map(_moments, column_blocks(X)), strict=True)
        )
        varies = sources.deviation > 0
        unit, n = np.where(varies, sources.deviation, scale), np.maximum(counts, 1)

        def logarithm(deviations: Array) -> Array:
            return np.abs(np.log((deviations / unit + _LEAST_SPREAD) / (varies + _LEAST_SPREAD)))

        location = np.where(counts > 0, (mean - sources.mean) / unit, 0)
        usual = np.maximum(sources.farthest / unit, _USUAL_LOCATION)
        of_location = np.abs(location) / np.hypot(usual, _STANDARD_ERRORS / np.sqrt(n))
        usual = np.maximum(logarithm(sources.narrowest), logarithm(sources.widest))
        error = np.sqrt(np.maximum(sources.kurtosis - 1, 2) / (4 * np.maximum(n - 1, 0.1)))
        usual = np.hypot(np.maximum(usual, _USUAL_SPREAD), _STANDARD_ERRORS * error)
        spread = deviation / unit + ~varies
        return Shift(location, spread, of_location, logarithm(deviation) / usual)

    @property
    def size(self) -> Array:
        return np.asarray(np.maximum(self.of_location, self.of_spread))

    def describe(self, column: int) -> str:
        """What changed most about a column."""
        if self.of_location[column] >= self.of_spread[column]:
            return f"mean {self.location[column]:+.3g} deviations"
        return f"spread x{self.spread[column]:.2g}" if self.spread[column] else "constant"


def _moments(block: Array) -> tuple[Array, Array, Array]:
    """Count, mean and deviation. A constant column's is exactly 0."""
    present = ~np.isnan(block)
    counts, origin = present.sum(axis=0), np.nan_to_num(np.fmin.reduce(block))
    shifted = np.where(present, block - origin, 0)
    unit = np.maximum(shifted.max(axis=0), 1e-300)
    shifted /= unit
    mean = shifted.sum(axis=0) / np.maximum(counts, 1)
    variance = ((shifted - mean) ** 2 * present).sum(axis=0) / np.maximum(counts, 1)
    return counts, origin + mean * unit, np.sqrt(variance) * unit


# Whether most of a batch is unlike the sources. It looks at a small sample of the rows.


_SAMPLE_ROWS = 128
# One row in a hundred is novel by definition, so a few rows must be this far out.
_NOVEL_AMONG_FEW = 3.0

# One wrong column among many moves no row far, so each is also judged alone. It is wrong if most
# of its values lie this many deviations from all of the sources',
_OUTSIDE = 0.5
# or if it is this many times as wide as in any source domain,
_WIDER = 3.0
# (more if it owes that to a few of its values, as does a word that one domain favours),
_WIDER_IN_A_FEW = 15.0
# or this many times as narrow as any one class in one of them.
_NARROWER = 15.0
# A rarely seen gene may have one small value by chance, so this many must differ from the median.
_FEWEST_VARYING = 5
_NAMED = 3


@dataclass(frozen=True, eq=False)
class Alarm:
    novel: float  # the share of the rows with a novelty above 1
    shift: Shift
    wrong: Array  # (d,), the columns that are wrong on their own

    def finding(self, names: Sequence[str]) -> str:
        size = self.shift.size
        worst = np.lexsort((-size, ~self.wrong))[:_NAMED].tolist()
        worst = worst[:1] + [j for j in worst[1:] if self.wrong[j] or size[j] > 1]
        named = ", ".join(f"{names[j]} ({self.shift.describe(j)})" for j in worst)
        finding = (
            f"About {self.novel:.0%} of these rows are unlike the training rows"
            if self.novel > 0.5
            else "Most of these rows have values unlike those of the training rows"
        )
        return (
            f"{finding}, so the answers may be wrong however sure they look. Most shifted: "
            f"{named}. Look for another unit, an offset or a missing transform."
        )


def _count_distinct(rows: Rows) -> int:
    return distinct_rows(rows)[0].shape[0] if is_sparse(rows) else len({r.tobytes() for r in rows})


def _among_no_values(rows: Array, sources: ColumnSummaries) -> Array:
    """An offset to a count or a long-tailed column stays in its range, but falls between values."""
    found = np.abs(rows.mean(axis=0) - sources.mean) > sources.deviation + sources.farthest
    if sources.typical is None:
        return np.zeros(len(found), bool)
    for j in np.flatnonzero(found):
        known = np.r_[-np.inf, dense(sources.typical[j : j + 1])[0], np.inf]
        above = np.searchsorted(known, rows[:, j])
        gaps = np.minimum(known[above] - rows[:, j], rows[:, j] - known[above - 1])
        found[j] = np.mean(gaps > _OUTSIDE * sources.deviation[j]) > 0.5
    return np.asarray(found)


def _wrong_columns(rows: Array, sources: ColumnSummaries) -> Array:
    beyond = np.maximum(sources.lowest - rows, rows - sources.highest)
    outside = (beyond > _OUTSIDE * sources.deviation).mean(axis=0) > 0.5
    wider = np.zeros_like(outside)
    for middle, factor in (np.median(rows, axis=0), _WIDER), (rows.mean(axis=0), _WIDER_IN_A_FEW):
        wider |= (np.abs(rows - middle) > factor * sources.widest).mean(axis=0) > 0.5
    narrower = _NARROWER * rows.std(axis=0) < sources.narrowest_class
    narrower &= (rows != np.median(rows, axis=0)).sum(axis=0) >= _FEWEST_VARYING
    # A constant within the range is a column that was filled in, and no change of unit.
    within = (narrower | _among_no_values(rows, sources)) & (np.ptp(rows, axis=0) > 0)
    return np.asarray((outside | wider | within) & (sources.deviation > 0))


def _wrong_sparse_columns(rows: Rows, sources: ColumnSummaries) -> Array:
    """A column of zeros is right wherever the sources reach zero, so most need no look."""
    wrong = (sources.lowest > 0) | (sources.highest < 0)
    wrong[rows.indices] = True
    doubtful = np.flatnonzero(wrong)
    for block in column_blocks(rows[:, doubtful]):
        own, doubtful = np.split(doubtful, [block.shape[1]])
        wrong[own] = _wrong_columns(block, sources.of_columns(own))
    return np.asarray(wrong)


def check_batch(seen: Seen | None, X: Rows, threads: int) -> Alarm | None:
    """None if all is well, or if the model has nothing to judge by."""
    if seen is None or seen.neighbors is None or seen.columns is None:
        return None
    n = X.shape[0]
    if n > _SAMPLE_ROWS:
        X = X[np.sort(np.random.default_rng(0).choice(n, _SAMPLE_ROWS, replace=False))]
    rows = in_memory(X)
    with np.errstate(all="ignore"):
        novelty = seen.neighbors(rows, threads)
        few = _count_distinct(rows) < FEWEST_ROWS  # copies of a row count once
        wrong = np.zeros(rows.shape[1], bool)
        if not few:
            judge = _wrong_sparse_columns if is_sparse(rows) else _wrong_columns
            wrong = judge(rows, seen.columns)
        if not wrong.any() and np.mean(novelty > (_NOVEL_AMONG_FEW if few else 1)) <= 0.5:
            return None
        shift = Shift.of(rows, seen.columns, seen.neighbors.scale)
    return Alarm(float(np.mean(novelty > 1)), shift, wrong)
