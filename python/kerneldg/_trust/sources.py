"""What is kept of the source rows: each column's summary."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._base import Array, Rows, sparse
from .._base.rows import dense, is_sparse, ranked_means
from .._engine.sampling import even_sample
from .._engine.training import UNLABELLED, Cells, Training
from .._model.seen import GROUP_ROWS, ColumnSummaries
from .columns import Columns, columns_of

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
