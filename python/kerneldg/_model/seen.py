"""What a fit saw of the source domains, by which to judge rows and answers at a new one."""

from dataclasses import replace

import numpy as np

from .._base import Array, Rows
from .._base.native import nearest_neighbors
from .._base.rows import divided
from .record import Record, Step, record

# No summary is made of fewer rows than this.
GROUP_ROWS = 10
# Held-out values are kept as the means of at most this many bins.
_BINS, _FEW_BINS = 100, 6
# The coverage at which each held-out domain's own is kept.
REPORTED_COVERAGE = 0.9


@record
class HeldOut(Record):
    """How well the model foresaw rows that were held out of its fit: the steps of a distribution.

    `of` makes a summary. Files of earlier releases have a step for each row, and its domain.
    """

    # The true class's probability or, for values, minus the size of the error. They ascend.
    values: Array  # (k,)
    weights: Array  # (k,), whose running sum is each value's rank among the rows
    domains: Array | None  # (k,), codes; None in a summary
    whole_domains: bool  # False if there were too few, and rows were held out instead
    factor: float = 1.0  # turns the scores of a head that is not calibrated into log-probabilities
    n_rows: int | None = None  # None if each value is a row
    covered: Array | None = None  # a summary's `coverage_by_domain`, ascending
    free_of_rows: bool | None = None  # true in a summary

    @staticmethod
    def of(values: Array, weights: Array, domains: Array, whole_domains: bool) -> "HeldOut":
        """Summarise rows in any order."""
        n, none = len(values), np.empty(0)
        if n < GROUP_ROWS:
            return HeldOut(none, none, None, whole_domains, 1.0, n, none, True)
        order = np.lexsort((weights, values))
        values, weights = values[order].astype(np.float64), weights[order] / weights.mean()
        # Bins widen from the lowest values, among which the usual coverages have their cutoffs.
        k = min(_BINS, n // GROUP_ROWS)
        edges = GROUP_ROWS * np.arange(k + 1) + (n - GROUP_ROWS * k) * np.arange(k + 1) ** 2 // k**2
        means = np.add.reduceat(values, edges[:-1]) / np.diff(edges)
        means = means.clip(values[edges[:-1]], values[edges[1:] - 1])  # ties stay exact
        # By Samuelson's inequality this is below every row, so few rows still give a cutoff.
        deviation = (values[: edges[1]] - values[0]).std()
        floor = min(means[0] - np.sqrt(edges[1]) * deviation, values[0])
        # Among very few, the usual cutoffs lie within the first bin, and need steps there.
        within = means[0] - deviation * np.array([1.2, 0.8, 0.4] if k < _FEW_BINS else [])
        steps = np.r_[floor, within, means]
        # Each has the rank of the first row that reaches it, rounded up to hide that row's weight.
        ranks = np.maximum(np.ceil(np.cumsum(weights)[np.searchsorted(values, steps)] - 1e-9), 1)
        summary = HeldOut(steps, np.diff(ranks, prepend=0), None, whole_domains, 1.0, n, none, True)
        reached = values >= summary.cutoff(REPORTED_COVERAGE)
        shares, sizes = _shares_by_domain(reached, weights, domains[order])
        return replace(summary, covered=np.sort(shares[sizes >= GROUP_ROWS]))

    def cutoff(self, coverage: float) -> float:
        """What this share of such values reach; -inf if there are too few to tell."""
        n_rows = len(self.values) if self.n_rows is None else self.n_rows
        missed = (1 - coverage) * (n_rows + 1) * (1 + 1e-12)
        ranks = np.cumsum(self.weights)
        if not (count := int(np.searchsorted(ranks, missed, side="right"))):
            return -np.inf
        if self.n_rows is None or count == len(ranks):
            return float(self.values[count - 1])
        # Between two steps of a summary lie the rows that it does not keep.
        ends = slice(count - 1, count + 1)
        return float(np.interp(np.floor(missed), ranks[ends], self.values[ends]))

    def coverage_by_domain(self, coverage: float = REPORTED_COVERAGE) -> Array:
        """The share of each held-out domain that reaches the cutoff. A summary omits small ones."""
        if self.domains is not None:
            reached = self.values >= self.cutoff(coverage)
            return _shares_by_domain(reached, self.weights, self.domains)[0]
        if self.covered is None or coverage != REPORTED_COVERAGE:
            raise ValueError(f"Coverage by domain is kept only for {REPORTED_COVERAGE:.0%}.")
        return self.covered


def _shares_by_domain(reached: Array, weights: Array, domains: Array) -> tuple[Array, Array]:
    """Each domain's weighted share of the rows that `reached` marks, and its number of rows."""
    _, codes, sizes = np.unique(domains, return_inverse=True, return_counts=True)
    return np.bincount(codes, weights * reached) / np.bincount(codes, weights), sizes


@record
class Neighbors(Step):
    """A row's novelty: its mean distance to the `count` nearest of `rows`, over `unit`."""

    scale: Array  # (d,), divides the columns first
    rows: Rows  # (n, d), divided already
    count: int
    unit: float
    free_of_rows: bool | None = None  # true if no training row is among `rows`

    def __call__(self, X: Rows, threads: int = 0) -> Array:
        distances = nearest_neighbors(divided(X, self.scale), self.rows, self.count, threads)[1]
        return np.asarray(distances.mean(axis=1) / self.unit)


@record
class ColumnSummaries(Record):
    """The source rows' columns. Each field has a value for every one."""

    mean: Array
    deviation: Array  # 0 for a constant column
    kurtosis: Array
    lowest: Array  # this and `highest` are estimated from the most extreme rows together
    highest: Array
    farthest: Array  # of the domains' means from `mean`
    narrowest: Array  # of the domains' deviations
    widest: Array
    narrowest_class: Array  # of one class's deviations in one domain
    n_rows: int  # of the sources
    typical: Rows | None = None  # (d, k), ascending means of neighbouring values
    free_of_rows: bool | None = None  # true if every number summarises at least 10 rows
    # Only after an encoder: each column's share of the answers, and of missing values in the source
    # domain that has most.
    reliance: Array | None = None
    most_missing: Array | None = None

    def of_columns(self, columns: Array) -> "ColumnSummaries":
        arrays = {name: v[columns] for name, v in vars(self).items() if getattr(v, "ndim", 0)}
        return replace(self, **arrays)


@record
class Doubt(Record):
    """How sure the model may be of a row: 1 for an ordinary one, and `least` for a hopeless one.

    Sureness falls in a straight line as novelty grows, and again as the row lacks more of the
    columns that decide the answer.
    """

    far_from: float
    far_to: float
    reliance: Array | None  # (d,), the share of the answer lost with each; None without an encoder
    lacking_from: float
    lacking_to: float
    least: float

    def sureness(self, novelty: Array, missing: Array | None) -> Array:
        sure = np.clip((self.far_to - novelty) / (self.far_to - self.far_from), 0, 1)
        if self.reliance is not None and missing is not None:
            spare = self.lacking_to - missing @ self.reliance
            sure *= np.clip(spare / (self.lacking_to - self.lacking_from), 0, 1)
        return np.asarray(np.fmax(sure, self.least))


@record
class Prior(Record):
    """How far an update may move the model: variances in log odds, or over that of the noise."""

    bandwidth: float  # of its Laplacian kernel, on columns in the scale of `Neighbors`
    of_offsets: float
    of_function: float


@record
class SourceScore(Record):
    """A score on the held-out source domains, each on its own."""

    name: str
    median: float
    lowest: float
    highest: float


@record
class Seen(Record):
    """A precomputed kernel has no columns, and so only held-out scores."""

    held_out: HeldOut
    neighbors: Neighbors | None
    columns: ColumnSummaries | None
    by_class: tuple[HeldOut, ...] | None = None  # None for values, and in older files
    doubt: Doubt | None = None
    without_ids: bool | None = None  # true if the fit was given no domain ids
    prior: Prior | None = None
    scores: tuple[SourceScore, ...] | None = None

    def cutoffs(self, coverage: float) -> Array:
        """The probability that puts each class in a set; or one value for all."""
        return np.array([own.cutoff(coverage) for own in self.by_class or (self.held_out,)])
