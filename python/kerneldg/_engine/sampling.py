"""Samples of the training rows.

`Sample` is the one that every fit uses. It depends on the rows' content and the seed alone: not on
their order or blocks, on the names of classes and domains, or on a column that never varies.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._base import Array, Rows
from .._base.rows import dense, divided, in_memory, is_sparse, precision, row_slices, values_per_row
from .._base.threads import blas_threads
from .training import UNLABELLED, Cells, Names, Source, Training

# A sample is copied, so wide rows make a smaller one, down to this many.
_MOST_VALUES, _FEWEST_ROWS = 2**25, 2000
# Rows with more columns than the first are sorted and grouped by this many principal components.
_MOST_COORDINATES, _COMPONENTS = 64, 32


@dataclass(frozen=True, eq=False)
class Census:
    """How many rows each class has in each domain, and which columns vary. They add up."""

    names: Names
    cells: Cells
    first: Array  # (d,), any one row
    varies: Array  # (d,)

    @staticmethod
    def of(training: Training) -> "Census":
        X = training.X
        first, varies = dense(X[:1])[0], np.zeros(X.shape[1], bool)
        for rows in row_slices(X):
            block = in_memory(X[rows])
            for ends in block.min(axis=0), block.max(axis=0):
                varies |= (ends.toarray() if is_sparse(ends) else ends).ravel() != first
            if varies.all():
                break
        cells = Cells.of(training.labels, training.domains, training.weights)[0]
        return Census(training.names, cells, first, varies)

    def __add__(self, other: "Census") -> "Census":
        names = self.names | other.names
        cells = Cells.merged([own.names.recode_cells(names, own.cells) for own in (self, other)])[0]
        varies = self.varies | other.varies | (self.first != other.first)
        return Census(names, cells, self.first, varies)

    def varying(self, X: Rows) -> Rows:
        return X if self.varies.all() else X[:, np.flatnonzero(self.varies)]

    def rarity(self, training: Training) -> Array:
        """A factor on each row's chance to be drawn, higher in a small class or domain."""
        labels, domains = training.names.recode(self.names, training.labels, training.domains)
        cells = self.cells
        of_class = np.bincount(cells.label - UNLABELLED, cells.count)[labels - UNLABELLED]
        return np.asarray((of_class * np.bincount(cells.domain, cells.count)[domains]) ** -0.5)


def generator(seed: int) -> np.random.Generator:
    """A stream of its own, or simulated data with the same seed would be the noise added to it."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0x6B6467,)))


def _mixed(bits: Array) -> Array:
    """SplitMix64's finaliser, in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


def row_hashes(X: Rows, seed: int, prepare: Callable[[Rows], Rows] = lambda block: block) -> Array:
    """The sum of each row's values' hashes. It wraps, so a sparse row's is that of the dense."""
    width = prepare(X[:1]).shape[1]
    keys = np.random.default_rng(seed).integers(2**64, size=width, dtype=np.uint64)

    def hashes(values: Array, of_columns: Array) -> Array:
        return _mixed((values + 0.0).view(np.uint64) + of_columns)  # adding 0 turns -0.0 into 0.0

    of_zeros, parts = hashes(np.zeros(width), keys), []
    for rows in row_slices(X):
        block = in_memory(prepare(X[rows]))
        if is_sparse(block):
            changes = hashes(block.data, keys[block.indices]) - of_zeros[block.indices]
            running = np.append(np.uint64(0), np.cumsum(changes))
            parts.append(np.diff(running[block.indptr]) + of_zeros.sum())
        else:
            parts.append(hashes(block, keys).sum(axis=1))
    return np.concatenate(parts)


def ranked_by_content(codes: Array, marks: Array) -> Array:
    """New codes from 0, by descending size and then by the sum of the rows' integer `marks`."""
    codes = codes - codes.min()
    sums = np.zeros(codes.max() + 1, marks.dtype)
    np.add.at(sums, codes, marks)
    return np.asarray(np.argsort(np.lexsort((sums, -np.bincount(codes))))[codes])


def _by_content(training: Training, marks: Array, rows: Array) -> Array:
    """`rows` by their marks, and those with equal marks by all else that is known of them."""
    keys = [ranked_by_content(own, marks) for own in (training.domains, training.labels)]
    given = [own for own in (training.weights, training.values) if own is not None]
    return np.asarray(rows[np.lexsort([key[rows] for key in (*given, *keys, marks)])])


def _lots(training: Training, hashes: Array) -> Array:
    """A number in [0, 1) for each row. Equal rows get different ones."""
    ascending = np.sort(hashes)
    if len(repeated := ascending[1:][ascending[1:] == ascending[:-1]]):
        found = repeated[np.minimum(np.searchsorted(repeated, hashes), len(repeated) - 1)]
        rows = _by_content(training, hashes, np.flatnonzero(found == hashes))
        copy = np.arange(len(rows)) - np.searchsorted(hashes[rows], hashes[rows])
        hashes[rows] += _mixed(copy.astype(np.uint64))
    return np.asarray(hashes / 2.0**64)


@dataclass(frozen=True, eq=False)
class _Drawn:
    """The rows with the lowest lots, and each class's lowest. They add up."""

    rows: Training
    lots: Array
    size: int

    @staticmethod
    def of(census: Census, size: int, seed: int, training: Training) -> "_Drawn":
        lots = np.zeros(len(training.labels))
        if census.cells.n_rows > size:
            lots = _lots(training, row_hashes(training.X, seed, census.varying))
            lots /= census.rarity(training)
        return _Drawn(training, lots, size).pruned()

    @property
    def threshold(self) -> float:
        last = min(self.size, len(self.lots)) - 1
        return float(np.partition(self.lots, last)[last])

    def pruned(self) -> "_Drawn":
        labels, lowest = self.rows.labels, np.full(self.rows.labels.max() + 2, np.inf)
        np.minimum.at(lowest, labels, self.lots)
        kept = np.flatnonzero(self.lots <= np.maximum(lowest, self.threshold)[labels])
        rows = self.rows.take(kept)
        return _Drawn(
            replace(rows, X=in_memory(rows.X, precision(rows.X))), self.lots[kept], self.size
        )

    def __add__(self, other: "_Drawn") -> "_Drawn":
        rows = Training.concatenate(self.rows, other.rows)
        return _Drawn(rows, np.append(self.lots, other.lots), self.size).pruned()


def _coordinates(X: Rows, rng: np.random.Generator) -> Array:
    """A few dense, centred columns of about unit size, which keep most of the rows' distances."""
    X = in_memory(X) if X.shape[1] > _MOST_COORDINATES else dense(X)
    X = X / max(X.max(), -X.min(), 1e-300) if X.shape[1] else X
    if not is_sparse(X):
        X -= X.mean(axis=0)
    if X.shape[1] > _MOST_COORDINATES:
        sketch = X @ rng.normal(size=(X.shape[1], _COMPONENTS))
        X = X @ np.linalg.qr(X.T @ (sketch - sketch.mean(axis=0)))[0]
        X -= X.mean(axis=0)
    return np.asarray(X / (np.abs(X).max(initial=0) or 1))


@dataclass(frozen=True, eq=False)
class Sample:
    """All rows or, of many, a sample in which each class has its true weight.

    The rows are sorted along one direction, so that every k-th of them is a fair sample too.
    """

    census: Census
    rows: Training  # in memory
    stands_for: Array  # (n,), how many rows of the data
    point: Array  # (n,), ascending from 0; equal rows have the same
    coordinates: Array  # of each point, to group by

    @staticmethod
    def of(
        source: Source, size: int, seed: int, units: Callable[[Rows], Array] | None = None
    ) -> "Sample":
        """`units` gives a scale for each column of some rows, in which to sort and group them."""
        census = source.total(Census.of)
        width = census.varies.sum()
        if isinstance(source, Training) and is_sparse(source.X[:1]):
            width = min(width, values_per_row(source.X))
        size = min(size, max(_FEWEST_ROWS, _MOST_VALUES // max(1, int(width))))
        drawn = source.total(partial(_Drawn.of, census, size, seed))
        rows, rng = drawn.rows, generator(seed)
        labels, domains = rows.names.recode(census.names, rows.labels, rows.domains)
        rows = replace(rows, labels=labels, domains=domains, names=census.names)

        # In the order of their hashes, the rows give the same sums to the last bit.
        hashes = row_hashes(rows.X, seed, census.varying)
        _, firsts, point = np.unique(hashes, return_index=True, return_inverse=True)
        with blas_threads(1):
            X = census.varying(rows.X[firsts])
            coordinates = _coordinates(divided(X, units(X)) if units else X, rng)
            along = np.argsort(coordinates @ rng.normal(size=coordinates.shape[1]), kind="stable")
        point = np.argsort(along)[point]
        order = _by_content(rows, point, np.arange(len(point)))
        rows = replace(rows.take(order), X=rows.X[order])
        sample = Sample(census, rows, np.ones(len(order)), point[order], coordinates[along])
        if sample.is_whole:
            return sample
        return sample.weighted(1 / np.minimum(1, drawn.threshold * census.rarity(rows)))

    @property
    def is_whole(self) -> bool:
        return len(self.point) == self.census.cells.n_rows

    def weighted(self, factors: Array) -> "Sample":
        cells, labels = self.census.cells, self.rows.labels - UNLABELLED
        weights = self.rows.masses * factors
        true = np.bincount(cells.label - UNLABELLED, cells.mass)
        weights *= true[labels] / np.bincount(labels, weights)[labels]
        rows = replace(self.rows, weights=weights)
        return replace(self, rows=rows, stands_for=self.stands_for * factors)

    def spread_evenly(self, size: int) -> Array:
        """Up to `size` rows that are like the data's, the first and the last among them."""
        if len(self.point) <= size:
            return np.arange(len(self.point))
        reached = np.cumsum(self.stands_for)
        return np.unique(np.searchsorted(reached, np.linspace(reached[0], reached[-1], size)))


def covering_sample(group: Array, size: int, seed: int) -> Array:
    """At most `size` rows at random, in order, but at least one of each group."""
    order = np.random.default_rng(seed).permutation(len(group))
    _, firsts = np.unique(group[order], return_index=True)
    return np.sort(np.concatenate([order[firsts], np.delete(order, firsts)])[:size])


def even_sample(group: Array, size: int, rng: np.random.Generator) -> Array:
    """At most `size` rows, ordered by group. Only the largest are thinned, all to one size."""
    sizes = np.bincount(group)
    ascending = np.sort(sizes)
    # The cap, if every group before this one is kept whole. The largest of them is the true one.
    caps = (size - (np.cumsum(ascending) - ascending)) // np.arange(len(sizes), 0, -1)
    order = np.lexsort((rng.random(len(group)), group))
    rank = np.arange(len(group)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.asarray(order[rank < caps.max()])
