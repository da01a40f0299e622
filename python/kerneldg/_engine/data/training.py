"""Training rows, with the codes of their classes and domains."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

import numpy as np

from ..._base import Array, Rows
from ..._base.rows import in_memory, stack
from .names import Names

Total = TypeVar("Total")


class Source(Protocol):
    """Training rows, in memory or in blocks on other machines."""

    @property
    def n_columns(self) -> int: ...

    def total(self, work: Callable[["Training"], Total]) -> Total:
        """The sum of the results for all blocks."""


@dataclass(frozen=True, eq=False)
class RowView:
    """Some rows of X, read only when they are indexed. A memory map is thus never copied whole."""

    X: Rows
    rows: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.X.shape[1]

    @property
    def dtype(self) -> Any:
        return self.X.dtype

    def __getitem__(self, index: slice | Array) -> Rows:
        return self.X[self.rows[index]]


@dataclass(frozen=True, eq=False)
class Training:
    """Validated rows. Labels and domains are codes into `names`."""

    X: Rows  # (n, d), or (n, n) for a precomputed kernel; may be a RowView
    labels: Array  # (n,), or UNLABELLED
    domains: Array  # (n,)
    values: Array | None = None  # (n,), a continuous target; every label is then 0
    names: Names = field(default_factory=lambda: Names(np.empty(0), np.empty(0)))
    weights: Array | None = None  # (n,), positive; a row of weight 2 counts as two rows

    @property
    def n_columns(self) -> int:
        return int(self.X.shape[1])

    @property
    def masses(self) -> Array:
        """The weights, or ones."""
        return np.ones(len(self.labels)) if self.weights is None else self.weights

    @property
    def answers(self) -> Array:
        """What a model is to predict."""
        return self.labels if self.values is None else self.values

    @property
    def y(self) -> Array:
        """The same as the user gave it. An unlabelled row borrows the last class."""
        return self.names.classes[self.labels] if self.values is None else self.values

    def total(self, work: Callable[["Training"], Total]) -> Total:
        """As a `Source`, these rows are one block."""
        return work(self)

    def take(self, rows: slice | Array) -> "Training":
        """Some rows, with their codes as they are."""
        X = self.X[rows] if isinstance(rows, slice) else RowView(self.X, rows)
        values, weights = (None if a is None else a[rows] for a in (self.values, self.weights))
        return Training(X, self.labels[rows], self.domains[rows], values, self.names, weights)

    def with_mean_weight_one(self) -> "Training":
        """For a fit in which only the weights' ratios matter."""
        weights = self.weights
        return self if weights is None else replace(self, weights=weights / weights.mean())

    def in_memory(self) -> "Training":
        return replace(self, X=in_memory(self.X))

    def subset(self, rows: Array, *, pairwise: bool) -> tuple["Training", Array]:
        """Some rows, renumbered so that every code occurs, and the old code of each class."""
        part = self.take(rows)
        names, labels, domains = self.names.compact(part.labels, part.domains)
        X = self.X[rows][:, rows] if pairwise else part.X
        seen = np.searchsorted(self.names.classes, names.classes)
        return Training(X, labels, domains, part.values, names, part.weights), seen

    @staticmethod
    def concatenate(a: "Training", b: "Training") -> "Training":
        """Both must be in memory."""
        names = a.names | b.names
        codes = np.hstack([part.names.recode(names, part.labels, part.domains) for part in (a, b)])
        values = None if a.values is None or b.values is None else np.append(a.values, b.values)
        weights = None if a.weights is None and b.weights is None else np.append(a.masses, b.masses)
        return Training(stack([a.X, b.X]), codes[0], codes[1], values, names, weights)
