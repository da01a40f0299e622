"""The table of domains by classes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..._base import Array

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
