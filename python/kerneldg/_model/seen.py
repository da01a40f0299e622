"""What a fit saw of the source domains, by which to judge rows and answers at a new one."""

import numpy as np

from .._native import nearest_neighbors
from .._rows import divided
from .._typing import Array, Rows
from .record import Record, Step, record, softmax


@record
class HeldOut(Record):
    """How well the model foresaw rows that were held out of its fit."""

    # The true class's probability or, for values, minus the size of the error. They ascend.
    values: Array  # (n,)
    weights: Array  # (n,), with a mean of 1
    domains: Array  # (n,), codes
    whole_domains: bool  # False if there were too few, and rows were held out instead
    factor: float = 1.0  # turns the scores of a head that is not calibrated into log-probabilities

    def cutoff(self, coverage: float) -> float:
        """What this share of such values reach; -inf if there are too few to tell."""
        missed = (1 - coverage) * (len(self.values) + 1) * (1 + 1e-12)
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

    def coverage_by_domain(self, coverage: float) -> Array:
        """The share of each held-out domain that reaches the cutoff."""
        domains = np.unique(self.domains, return_inverse=True)[1]
        reached = self.weights * (self.values >= self.cutoff(coverage))
        return np.asarray(np.bincount(domains, reached) / np.bincount(domains, self.weights))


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
    lowest: Array
    highest: Array
    farthest: Array  # of the domains' means from `mean`
    narrowest: Array  # of the domains' deviations
    widest: Array
    narrowest_class: Array  # of one class's deviations in one domain
    n_rows: int  # of the sources

    def of_columns(self, columns: Array) -> "ColumnSummaries":
        arrays = {name: value[columns] for name, value in vars(self).items() if name != "n_rows"}
        return ColumnSummaries(**arrays, n_rows=self.n_rows)


@record
class Seen(Record):
    """A precomputed kernel has no columns, and so only `held_out`."""

    held_out: HeldOut
    neighbors: Neighbors | None
    columns: ColumnSummaries | None
