"""Landmarks that are averages of rows, so that a model need hold no row.

The rows of each class are cut into groups, and a group's mean is a landmark. Where that gives too
few, the rest are copies of those means with Gaussian noise. A model must keep the means of only one
grouping: those of two groups that differ by a row would give that row away.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._base import Array, Rows, native
from .._base.rows import dense, in_memory, is_sparse, row_slices, stack
from .._model.seen import GROUP_ROWS
from .sampling import Sample, generator, ranked_by_content
from .training import group_sums

# A group's variance counts for at most this multiple of the groups' geometric mean, so that one
# wild value does not scatter every copy.
_WILD = 10


def _distinct(point: Array, codes: Array) -> Array:
    """The first of each set of equal rows that have one code."""
    return np.asarray(np.unique(point * (codes.max() + 1) + codes, return_index=True)[1])


def _sizes(point: Array, codes: Array) -> Array:
    """For each code, its distinct rows. Copies of one row hide nothing from one another."""
    return np.bincount(codes[_distinct(point, codes)], minlength=codes.max() + 1)


def _pooled_classes(sample: Sample, most: int) -> Array:
    """At most `most` codes. Small classes share one or, if that is too small, join another."""
    point = sample.point
    codes = ranked_by_content(sample.rows.labels, point)
    own = _sizes(point, codes) >= GROUP_ROWS
    if own.sum() + (~own[codes]).any() > most:
        own &= np.cumsum(own) < most
    codes = np.unique(np.where(own[codes], codes, len(own)), return_inverse=True)[1]
    if (last := codes.max()) and _sizes(point, codes)[last] < GROUP_ROWS:
        means = group_sums(sample.coordinates[point], codes, last + 1) / np.bincount(codes)[:, None]
        codes[codes == last] = np.linalg.norm(means[:last] - means[last], axis=1).argmin()
    return np.asarray(codes)


def _strata(sample: Sample, fold: Array, most: int) -> tuple[Array, Array]:
    """Each row's stratum, and each stratum's share of the landmarks, descending.

    A stratum is a class's rows in one fold or, if some fold has too few of them, in all folds.
    """
    classes = _pooled_classes(sample, most)
    cells = classes * (fold.max() + 1) + fold
    mixed = np.bincount(classes, _sizes(sample.point, cells)[cells] < GROUP_ROWS) > 0
    strata = np.where(mixed[classes], cells - fold, cells)
    if len(np.unique(strata)) > most:
        strata = classes
    _, firsts, strata = np.unique(strata, return_index=True, return_inverse=True)
    sizes, of_class = np.bincount(strata, sample.stands_for), classes[firsts]
    shares = np.sqrt(sizes * np.bincount(of_class, sizes)[of_class])
    shares /= np.bincount(of_class, np.sqrt(sizes))[of_class]
    order = np.argsort(-shares.round(9), kind="stable")
    return np.argsort(order)[strata], shares[order].round(9)


def _moments(X: Rows, rows: Array, group: Array) -> tuple[Rows, Rows]:
    """Each group's mean and variance. They are exact where a column is constant in it."""
    sizes = np.bincount(group)
    anchors = in_memory(X[rows[np.unique(group, return_index=True)[1]]])
    mean = square = 0 * anchors
    for part in row_slices(X if len(rows) == X.shape[0] else X[: len(rows)]):
        own = group[part]
        shares = sparse.csr_array(
            (1 / sizes[own], (own, np.arange(len(own)))), (len(sizes), len(own))
        )
        offsets = in_memory(X[rows[part]]) - anchors[own]
        mean, square = mean + shares @ offsets, square + shares @ (offsets * offsets)
    return anchors + mean, square - mean * mean


def _noise(variances: Rows, groups: Array, seed: int) -> Rows:
    """For copies of these groups' means: one deviation for each column, pooled over all groups.

    Noise made from a group's own residuals would span its rows. A column that is constant in a
    group gets none there, so sparse rows stay sparse.
    """
    variances = sparse.csr_array(variances)
    variances.data[~(variances.data > 0)] = 0
    variances.eliminate_zeros()
    variances.sort_indices()
    (count, d), columns, values = variances.shape, variances.indices, variances.data
    varying = np.maximum(np.bincount(columns, minlength=d), 1)
    usual = np.exp(np.bincount(columns, np.log(values), d) / varying)
    pooled = np.bincount(columns, np.minimum(values, _WILD * usual[columns]), d) / count
    noise = variances[groups]
    draws = generator(seed).normal(size=noise.nnz)
    noise.data = draws * np.sqrt(pooled)[noise.indices]
    return noise


@dataclass(frozen=True, eq=False)
class Averages:
    """Landmarks from coarse to fine: any first few of them cover all the rows."""

    rows: Rows  # (L, d)
    free_of_rows: bool  # false if there were too few rows for one group
    _X: Rows  # the sample
    _members: Array  # its rows that are in a group
    _group: Array  # of each of those
    _of_landmark: Array  # (L,), groups

    @staticmethod
    @np.errstate(over="ignore", invalid="ignore")  # the bandwidth reports an overflow
    def of(sample: Sample, fold: Array, count: int, seed: int) -> "Averages":
        """Where it can be done, no group has rows of two folds."""
        strata, shares = _strata(sample, fold, count)
        members, X = _distinct(sample.point, strata), sample.rows.X
        of_row, of_landmark = native.group_rows(
            sample.coordinates[sample.point[members]], strata[members], shares, GROUP_ROWS, count
        )
        own, group = np.unique(of_row, return_inverse=True)
        of_landmark, copies = np.searchsorted(own, of_landmark), np.setdiff1d(range(count), own)
        means, variances = _moments(X, members, group)
        noise = _noise(variances, of_landmark[copies], seed)
        rows = stack(
            [means, means[of_landmark[copies]] + (noise if is_sparse(X) else dense(noise))]
        )
        rows = rows[np.argsort(np.append(own, copies))]
        return Averages(
            rows, sample.census.cells.n_rows >= GROUP_ROWS, X, members, group, of_landmark
        )

    def _inside(self, train: Array) -> Array:
        """Which members are among `train`. If none is, each stood for its equals there."""
        inside = np.isin(self._members, train)
        return inside if inside.any() else ~inside

    def _means(self, train: Array) -> tuple[Array, Rows]:
        """The landmarks whose groups have rows among `train`, and for each the shares of those."""
        inside = self._inside(train)
        group, shape = self._group[inside], (self._group.max() + 1, self._X.shape[0])
        shares = sparse.csr_array(
            (1 / np.bincount(group)[group], (group, self._members[inside])), shape
        )
        kept = np.flatnonzero(np.isin(self._of_landmark, group))
        return kept, shares[self._of_landmark[kept]]

    def without(self, train: Array, shifts: Array | None = None) -> tuple[Array, Rows | None]:
        """The landmarks as they would be if the sample had only the rows `train`, plus `shifts`.

        Return which of them remain, and those themselves, or None if none of them has moved.
        """
        kept, shares = self._means(train)
        change = shares - self._means(self._members)[1][kept]
        if shifts is None and not change.nnz:
            return kept, None
        moved = self.rows[kept] + change @ self._X
        if change.nnz and len(self._of_landmark) > self._group.max() + 1:
            # Noise in a column where only held-out rows vary would show what class they are of.
            inside = self._inside(train)
            own, group = np.unique(self._group[inside], return_inverse=True)
            at = np.searchsorted(own, self._of_landmark[kept])
            means, variances = (m[at] for m in _moments(self._X, self._members[inside], group))
            moved = means + (moved - means) * (variances > 0)
        return kept, in_memory(moved if shifts is None else moved + shares[:, train] @ shifts)
