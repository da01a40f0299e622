"""What a model keeps in order to judge new rows: its columns' summaries, and novelty."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._base import Array, Rows, native, sparse
from .._base.rows import column_blocks, dense, divided, in_memory, is_sparse, ranked_means
from .._engine.sampling import Sample, even_sample
from .._engine.training import UNLABELLED, Cells, Training, group_means
from .._model.model import Model
from .._model.record import softmax
from .._model.seen import GROUP_ROWS, ColumnSummaries, Doubt, Neighbors
from .folds import domain_splits, evened, row_splits
from .landmarks import Grouping

# Whole columns of some rows, dense or sparse, under one kind of arithmetic.


# A sparse block has about this many means of groups (4 MB).
_MEANS_AT_ONCE = 2**19


class DenseColumns:
    """`values` holds every value, and the methods take arrays like it."""

    def __init__(self, block: Array) -> None:
        self.values, self.lowest, self.highest = block, block.min(axis=0), block.max(axis=0)

    def spread(self, by_column: Array) -> Array:
        """For each of `values`, its column's number."""
        return by_column

    def mean(self, values: Array, shares: Array) -> Array:
        return np.asarray(shares @ values)

    def means(self, values: Array, group: Array, weights: Array) -> Array:
        """A row for each group."""
        return group_means(values, group, group.max() + 1, weights)


class SparseColumns:
    """`values` holds the stored values, and then one for each column that stands for its zeros."""

    def __init__(self, block: Rows) -> None:
        self._block = block = in_memory(block)
        self.lowest, self.highest = (f(axis=0).toarray().ravel() for f in (block.min, block.max))
        # A column without zeros may lie far from 0, and any value of its own will do there.
        self.values = np.append(block.data, np.clip(0, self.lowest, self.highest))
        self._column = np.append(block.indices, np.arange(block.shape[1]))

    def spread(self, by_column: Array) -> Array:
        return np.asarray(by_column[self._column])

    def mean(self, values: Array, shares: Array) -> Array:
        return np.asarray(self.means(values, np.zeros(len(shares), np.intp), shares)[0])

    def means(self, values: Array, group: Array, weights: Array) -> Array:
        block, size = self._block, group.max() + 1
        stored, zeros = np.split(values, [block.nnz])
        row, d = np.repeat(np.arange(len(group)), np.diff(block.indptr)), len(zeros)
        shares = weights / np.bincount(group, weights)[group]
        excess = (stored - zeros[block.indices]) * shares[row]
        sums = np.bincount(group[row] * d + block.indices, excess, size * d)
        return np.asarray(zeros + sums.reshape(size, d))


Columns = DenseColumns | SparseColumns


def columns_of(X: Rows, n_groups: int) -> Iterator[Columns]:
    """Blocks of columns, from left to right."""
    if not is_sparse(X):
        return map(DenseColumns, column_blocks(X))
    X, step = X.tocsc(), max(1, _MEANS_AT_ONCE // max(n_groups, X.nnz // X.shape[1]))
    return (SparseColumns(X[:, start : start + step]) for start in range(0, X.shape[1], step))


# What is kept of the source rows: each column's summary.


_SUMMARY_ROWS = 4000
# Fewer rows than this have no mean or deviation worth comparing.
FEWEST_ROWS = 10
# The largest of 10 values in an exponential tail is about this many of their deviations above
# their mean.
_TAIL_REACH = 2.2
# A column's typical values are taken at up to this many ranks from either end.
_TYPICAL_RANKS = 16


def _even_sample(training: Training, seed: int) -> Training:
    """Labelled rows in which a rare class or small domain is whole. Weights undo the thinning."""
    rows = np.flatnonzero(training.labels != UNLABELLED)
    cells, cell = Cells.of(training.labels[rows], training.domains[rows], training.masses[rows])
    size = max(_SUMMARY_ROWS, len(cells))
    chosen = np.sort(even_sample(cell, size, np.random.default_rng(seed)))
    sample, cell = training.take(rows[chosen]), cell[chosen]
    weights = sample.masses * (cells.mass / np.bincount(cell, sample.masses))[cell]
    return replace(sample, X=sample.X[:], weights=weights)


def summarize(rows: Training, n_rows: int, seed: int) -> tuple[Array, ColumnSummaries]:
    """Each column's scale for novelty and its summary, from a sample of the `n_rows` sources."""
    sample = _even_sample(rows, seed)
    n_cells = len(Cells.of(sample.labels, sample.domains)[0])
    parts = [_summarize(block, sample) for block in columns_of(sample.X, n_cells)]
    fields: dict[str, Any] = {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}
    scale = fields.pop("scale")
    scale[scale == 0] = np.median(scale[scale > 0]) if scale.any() else 1
    fields["lowest"], fields["highest"] = _range(sample.X)
    free = len(sample.labels) >= GROUP_ROWS
    typical = _typical(sample.X) if free else None
    return scale, ColumnSummaries(**fields, n_rows=n_rows, typical=typical, free_of_rows=free)


def column_units(X: Rows) -> Array:
    """Each column's scale as novelty takes it, and 0 if it is constant."""
    shares, parts = np.full(X.shape[0], 1 / X.shape[0]), []
    for block in columns_of(X, 1):
        unit = np.where(block.highest > block.lowest, block.highest - block.lowest, 1)
        values = (block.values - block.spread(block.lowest)) / block.spread(unit)
        variance = block.mean((values - block.spread(block.mean(values, shares))) ** 2, shares)
        parts.append(
            unit * np.sqrt(variance / np.maximum(block.mean(1.0 * (values > 0), shares), 1e-12))
        )
    return np.concatenate(parts)


def _range(X: Rows) -> Array:
    """Estimates of each column's least and greatest value, from the rows at either end."""
    n, ends = X.shape[0], []
    # Tails that overlap would give away a row by their difference, so few rows are one tail.
    size = GROUP_ROWS if n >= 2 * GROUP_ROWS else n
    for sign, ranks in (-1, np.arange(size)), (1, np.arange(n - size, n)):
        tail = dense(sparse.order_statistics(X, ranks) if is_sparse(X) else np.sort(X.T)[:, ranks])
        above = tail - tail[:, :1]  # ties are exactly 0
        unit = np.maximum(above[:, -1], 1e-300)
        reach = _TAIL_REACH * (above / unit[:, np.newaxis]).std(axis=1) * unit
        ends.append(tail[:, 0] + above.mean(axis=1) + sign * reach)
    return np.array(ends)


def _typical(X: Rows) -> Rows:
    """Means of neighbouring values, close in rank in the tails, where values lie far apart."""
    n = X.shape[0]
    half = n // (2 * GROUP_ROWS)
    low = GROUP_ROWS * (np.unique(np.geomspace(1, max(half, 1), _TYPICAL_RANKS).astype(int)) - 1)
    return ranked_means(X, np.r_[low, n - GROUP_ROWS - low[::-1]] if half else low, GROUP_ROWS)


def _by_group(block: Columns, centered: Array, group: Array, weights: Array) -> tuple[Array, Array]:
    """The means and deviations of the groups that are large enough, or else of all the rows."""
    large = np.bincount(group) >= GROUP_ROWS
    if not large.any():
        group, large = np.zeros_like(group), np.ones(1, bool)
    means, squares = (block.means(v, group, weights) for v in (centered, centered**2))
    return means[large], np.sqrt(np.maximum(squares - means**2, 0))[large]


def _summarize(block: Columns, sample: Training) -> dict[str, Array]:
    """Each column's scale, and the moments of `ColumnSummaries`."""
    shares = sample.masses / sample.masses.sum()
    lowest, highest = block.lowest, block.highest
    # In units of the range, a constant column is exactly 0 and no power overflows.
    unit = np.where(highest > lowest, highest - lowest, 1)
    centered = (block.values - block.spread(lowest)) / block.spread(unit)
    # Most of a 0/1 or sparse column is at its lowest. Its rare values must not look far away.
    varying = np.maximum(block.mean(1.0 * (centered > 0), shares), 1e-12)
    centered -= block.spread(mean := block.mean(centered, shares))
    squares = centered**2
    variance = block.mean(squares, shares)
    deviation = np.sqrt(variance) * unit
    means, deviations = _by_group(block, centered, sample.domains, shares)
    cells, cell = Cells.of(sample.labels, sample.domains)
    classes = cell if cells.count.max() >= GROUP_ROWS else sample.labels
    of_cells = _by_group(block, centered, classes, shares)[1]
    return {
        "scale": deviation / np.sqrt(varying),
        "mean": lowest + mean * unit,
        "deviation": deviation,
        "kurtosis": block.mean(squares**2, shares) / np.maximum(variance, 1e-100) ** 2,
        "farthest": np.abs(means).max(axis=0) * unit,
        "narrowest": deviations.min(axis=0) * unit,
        "widest": deviations.max(axis=0) * unit,
        "narrowest_class": np.minimum(of_cells.min(axis=0), deviations.min(axis=0)) * unit,
    }


# A novelty of 1 is further out than this share of held-out rows.
ORDINARY = 0.99
# Each fold keeps nine tenths of the rows, so its distances are nearly the model's own.
_FOLDS = 10
# Where every held-out row is at a landmark, any other row is novel.
_LEAST_UNIT = 1e-6
# Among more rows than this, one has no say in a column's scale.
_FEW_ROWS = 500

# Sureness falls between these novelties. Where rows were held out in place of domains, any new
# domain looks further out, and they are this many times as large.
_FAR, _WITHOUT_DOMAINS = (1.5, 3.0), 2
# It also falls between these shares of the answer, for the columns that a row lacks.
_LACKING = 0.5, 0.9
# Of a column that this share of the sources lack, calibration has seen enough missing values.
OFTEN_MISSING = 0.1
_LEAST_SURENESS = 0.02
# Those shares come from this many rows, and as many blocks of columns.
_PROBED = 64


def observe(
    model: Model, grouping: Grouping, whole_domains: bool, threads: int
) -> tuple[Neighbors, ColumnSummaries, Doubt]:
    sample = grouping.sample
    scale, columns = summarize(sample.rows, sample.census.cells.labelled.n_rows, grouping.seed)
    far_from, far_to = (limit * (1 if whole_domains else _WITHOUT_DOMAINS) for limit in _FAR)
    reliance, missing = None, sample.rows.names.missing
    if missing is not None:
        shares = _reliance(model, sample, columns.mean, threads)
        columns = replace(columns, reliance=shares, most_missing=missing[1])
        reliance = shares * np.clip(1 - missing[0] / OFTEN_MISSING, 0, 1)
    doubt = Doubt(far_from, far_to, reliance, *_LACKING, _LEAST_SURENESS)
    return _neighbors(grouping, scale, whole_domains, threads), columns, doubt


def _reliance(model: Model, sample: Sample, mean: Array, threads: int) -> Array:
    """Each column's share of how far the answers move when it is filled in with its mean."""
    X, varying = dense(sample.rows.X[sample.spread_evenly(_PROBED)]), sample.census.varies
    blocks = np.array_split(np.flatnonzero(varying), min(_PROBED, varying.sum()))
    probes = np.repeat(X[np.newaxis], 1 + len(blocks), axis=0)
    for probe, block in zip(probes[1:], blocks, strict=True):
        probe[:, block] = mean[block]
    batches = probes if model.needs_batch else [probes.reshape(-1, X.shape[1])]
    raw = np.concatenate([model.raw(batch, threads) for batch in batches])
    answers = (raw if model.classes is None else softmax(raw)).reshape(len(probes), -1)
    shares = np.zeros(len(mean))
    for moved, block in zip(((answers[1:] - answers[0]) ** 2).sum(axis=1), blocks, strict=True):
        shares[block] = moved / len(block)
    return np.asarray(shares / shares.sum() if shares.any() else varying / varying.sum())


def _rescalings(X: Rows, tests: list[Array]) -> Array:
    """For each set of held-out rows, the columns' deviations without it over those with it.

    A row lies nearer in a scale that it helped to set, which tells where columns outnumber rows.
    """
    group = np.full(X.shape[0], len(tests))
    for number, test in enumerate(tests):
        group[test] = number
    sizes, ones, parts = np.bincount(group)[:, np.newaxis], np.ones(len(group)), []
    for block in columns_of(X, len(sizes)):
        unit = np.where(block.highest > block.lowest, block.highest - block.lowest, 1)
        values = (block.values - block.spread(block.lowest)) / block.spread(unit)
        first, second = (sizes * block.means(own, group, ones) for own in (values, values**2))
        rest = np.maximum(len(group) - sizes, 1)
        whole = second.sum(axis=0) / len(group) - (first.sum(axis=0) / len(group)) ** 2
        own = (second.sum(axis=0) - second) / rest - ((first.sum(axis=0) - first) / rest) ** 2
        parts.append(np.clip((own + 1e-12) / (whole + 1e-12), 0.25, 4))
    return np.asarray(np.sqrt(np.hstack(parts)))


def _neighbors(grouping: Grouping, scale: Array, whole_domains: bool, threads: int) -> Neighbors:
    """The unit is measured from averages that were made without the row's own domain."""
    sample, averages = grouping.sample, grouping.averages
    rows, n = evened(sample.rows, sample.point)[0], len(sample.point)
    scored = np.isin(np.arange(n), sample.spread_evenly(_SUMMARY_ROWS))
    splits = (domain_splits if whole_domains else row_splits)(rows, _FOLDS, sample.point)
    scales = scale * (
        _rescalings(rows.X, [test for _, test in splits])
        if n < _FEW_ROWS
        else np.ones((len(splits), 1))
    )
    distances, weights = np.zeros((2, n))
    for (train, test), own in zip(splits, scales, strict=False):
        if len(test := test[scored[test]]):
            kept, moved = averages.without(train)
            others = averages.rows[kept] if moved is None else moved
            found = native.nearest_neighbors(
                divided(rows.X[test], own), divided(others, own), 1, threads
            )
            distances[test] = found[1][:, 0]
            weights[test] = (rows.masses * grouping.trial.emphasis / sample.stands_for)[test]
    order = np.argsort(distances)
    unit = distances[order[np.searchsorted(np.cumsum(weights[order]), ORDINARY * weights.sum())]]
    landmarks = divided(averages.rows, scale)
    return Neighbors(scale, landmarks, 1, max(float(unit), _LEAST_UNIT), averages.free_of_rows)
