"""What a fit saw of the source domains, by which to judge rows and answers at a new one."""

from dataclasses import replace

import numpy as np

from .._base import Array, Rows
from .._base.native import nearest_neighbors
from .._base.rows import divided
from .record import Record, Step, record, softmax

# No summary is made of fewer rows than this.
GROUP_ROWS = 10
# Held-out values are kept as the means of at most this many bins.
_BINS = 100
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
        """Summarise rows in any order. No cutoff is above that of the rows themselves."""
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
        floor = means[0] - np.sqrt(edges[1]) * (values[: edges[1]] - values[0]).std()
        steps = np.r_[min(floor, values[0]), means]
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
        count = int(np.searchsorted(np.cumsum(self.weights), missed, side="right"))
        return float(self.values[count - 1]) if count else -np.inf

    def sets(self, scores: Array, coverage: float) -> Array:
        """Every class whose probability reaches the cutoff, and always the predicted one."""
        chosen = softmax(self.factor * scores) >= self.cutoff(coverage)
        chosen[np.arange(len(scores)), scores.argmax(axis=1)] = True
        return np.asarray(chosen)

    def intervals(self, values: Array, coverage: float) -> Array:
        """The lower and upper bounds around predicted values."""
        return np.asarray(values[:, np.newaxis] + self.cutoff(coverage) * np.array([1, -1]))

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

    def of_columns(self, columns: Array) -> "ColumnSummaries":
        arrays = {name: v[columns] for name, v in vars(self).items() if getattr(v, "ndim", 0)}
        return replace(self, **arrays)


@record
class Seen(Record):
    """A precomputed kernel has no columns, and so only `held_out`."""

    held_out: HeldOut
    neighbors: Neighbors | None
    columns: ColumnSummaries | None
