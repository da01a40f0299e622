"""Training rows, the codes of their classes and domains, and the table of both."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np
from scipy import sparse

from .._base import Array, Rows
from .._base.rows import in_memory, stack

# The table of domains by classes.


UNLABELLED = -1


def group_sums(values: Array, group: Array, size: int, weights: Array | None = None) -> Array:
    """Sum the rows of `values` in each of `size` groups, optionally weighted."""
    n = len(group)
    weights = np.ones(n) if weights is None else weights
    sums: Array = sparse.csc_array((weights, group, np.arange(n + 1)), shape=(size, n)) @ values
    return sums


def group_means(values: Array, group: Array, size: int, weights: Array) -> Array:
    """Weighted means of the rows of `values` in each group; zero for an empty group."""
    return group_sums(values, group, size, weights / np.bincount(group, weights, size)[group])


@dataclass(frozen=True, eq=False)
class Cells:
    """The k (domain, class) pairs that have rows. Classes and domains are codes from 0."""

    domain: Array  # (k,)
    label: Array  # (k,), or UNLABELLED
    count: Array  # (k,), of rows
    mass: Array  # (k,), the sum of their weights, which is n_sj in the equations

    @staticmethod
    def of(labels: Array, domains: Array, weights: Array | None = None) -> tuple["Cells", Array]:
        """Return the cells, and the cell of each row."""
        width = int(labels.max()) + 2
        codes = domains * width + (labels + 1)
        if codes.max() < 4 * len(codes):  # counting is faster than sorting
            counts = np.bincount(codes)
            keys, of_row = np.flatnonzero(counts), (np.cumsum(counts > 0) - 1)[codes]
            count = counts[keys]
        else:
            keys, of_row, count = np.unique(codes, return_inverse=True, return_counts=True)
        mass = count.astype(np.float64) if weights is None else np.bincount(of_row, weights)
        return Cells(keys // width, keys % width - 1, count, mass), of_row

    @staticmethod
    def merged(parts: list["Cells"]) -> tuple["Cells", Array]:
        """Return the cells of all parts' rows, and the place among them of each part's cells."""
        label, domain, count, mass = (
            np.concatenate([getattr(cells, name) for cells in parts])
            for name in ("label", "domain", "count", "mass")
        )
        merged, place = Cells.of(label, domain, mass)
        return replace(merged, count=np.bincount(place, count).astype(np.int64)), place

    def __len__(self) -> int:
        return len(self.count)

    @cached_property
    def n_rows(self) -> int:
        return int(self.count.sum())

    @cached_property
    def total_mass(self) -> float:
        """n."""
        return float(self.mass.sum())

    @cached_property
    def n_classes(self) -> int:
        return int(self.label.max()) + 1

    @cached_property
    def n_domains(self) -> int:
        return int(self.domain.max()) + 1

    @cached_property
    def is_labelled(self) -> Array:
        return self.label >= 0

    @cached_property
    def labelled(self) -> "Cells":
        keep = self.is_labelled
        return Cells(self.domain[keep], self.label[keep], self.count[keep], self.mass[keep])

    @cached_property
    def class_mass(self) -> Array:
        """n_j."""
        return np.bincount(self.labelled.label, self.labelled.mass, self.n_classes)

    @cached_property
    def class_domains(self) -> Array:
        """m_j: how many domains hold each class."""
        return np.bincount(self.labelled.label, minlength=self.n_classes)

    @cached_property
    def share(self) -> Array:
        """n_sj / n_s: each cell's share of its domain."""
        shares: Array = self.mass / np.bincount(self.domain, self.mass)[self.domain]
        return shares

    @cached_property
    def table(self) -> Array:
        """The rows of each class in each domain, domains x classes."""
        table = np.zeros((self.n_domains, self.n_classes), np.int64)
        table[self.labelled.domain, self.labelled.label] = self.labelled.count
        return table


# What the class and domain codes stand for.


def _union(a: Array, b: Array, what: str) -> Array:
    if a is b or not len(b):
        return a
    if not len(a):
        return b
    if isinstance(a[0], str) == isinstance(b[0], str):  # numpy would turn the numbers into text
        with suppress(TypeError):
            return np.union1d(a, b)
    raise ValueError(f"The {what} mix types: {a.tolist()[0]!r} and {b.tolist()[0]!r}.")


@dataclass(frozen=True, eq=False)
class Names:
    """Both are sorted. There are no classes for a continuous target, or without one."""

    classes: Array
    domains: Array
    without_ids: bool = False  # whether the one domain only stands in for ids that were not given
    # (2, d), if the columns come from an encoder: the share of each that it filled in, overall and
    # in the worst domain.
    missing: Array | None = None

    def __or__(self, other: "Names") -> "Names":
        return Names(
            _union(self.classes, other.classes, "labels"),
            _union(self.domains, other.domains, "domain ids"),
            self.without_ids and other.without_ids,
            self.missing,
        )

    def recode(self, wider: "Names", labels: Array, domains: Array) -> tuple[Array, Array]:
        """Turn codes of these names into codes of `wider`, which includes them."""
        if len(self.classes):
            labels = np.append(np.searchsorted(wider.classes, self.classes), UNLABELLED)[labels]
        return labels, np.searchsorted(wider.domains, self.domains)[domains]

    def recode_cells(self, wider: "Names", cells: Cells) -> Cells:
        labels, domains = self.recode(wider, cells.label, cells.domain)
        return replace(cells, domain=domains, label=labels)

    def compact(self, labels: Array, domains: Array) -> tuple["Names", Array, Array]:
        """The names that occur among these codes, and the codes renumbered to match."""
        present, domains = np.unique(domains, return_inverse=True)
        classes = self.classes
        if len(classes):
            seen = np.unique(labels[labels != UNLABELLED])
            labels = np.where(labels == UNLABELLED, UNLABELLED, np.searchsorted(seen, labels))
            classes = classes[seen]
        return replace(self, classes=classes, domains=self.domains[present]), labels, domains


# Training rows, with the codes of their classes and domains.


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
