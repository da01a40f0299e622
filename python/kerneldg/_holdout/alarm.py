"""Whether a batch is plainly wrong or merely unlike the sources, and how its columns moved.

A batch of under ten rows raises the alarm only by a novelty above 3. Missing values are judged only
right after a `TableEncoder`. The alarm cannot see what an earlier step removes, such as an offset
after `DomainScaler`, or another unit in a damped column that is mostly zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._base import Array, Rows
from .._base.rows import column_blocks, dense, distinct_rows, in_memory, is_sparse
from .._base.text import listed
from .._model.seen import ColumnSummaries, Seen
from .novelty import FEWEST_ROWS

# How far each column of a batch has moved, against how far the source domains lie apart.


# However alike the sources are, a new domain may differ by this much: in its mean, counted in
# deviations, and in the logarithm of its deviation.
_USUAL_LOCATION = 0.25
_USUAL_SPREAD = 0.25
# And by this many standard errors, for its few rows.
_STANDARD_ERRORS = 3
# Deviations below this share of the sources' are all alike: next to none.
_LEAST_SPREAD = 0.05


@dataclass(frozen=True, eq=False)
class Shift:
    """Each field has a value for every column. Gaps are left out."""

    location: Array  # the mean less the sources', in their deviations
    spread: Array  # the deviation over the sources'
    of_location: Array  # above 1, more than any source domain or chance would show
    of_spread: Array

    @staticmethod
    def of(X: Rows, sources: ColumnSummaries, scale: Array) -> "Shift":
        """`scale` stands in for the deviation of a column that was constant."""
        counts, mean, deviation = map(
            np.concatenate, zip(*map(_moments, column_blocks(X)), strict=True)
        )
        varies = sources.deviation > 0
        unit, n = np.where(varies, sources.deviation, scale), np.maximum(counts, 1)

        def logarithm(deviations: Array) -> Array:
            return np.abs(np.log((deviations / unit + _LEAST_SPREAD) / (varies + _LEAST_SPREAD)))

        location = np.where(counts > 0, (mean - sources.mean) / unit, 0)
        usual = np.maximum(sources.farthest / unit, _USUAL_LOCATION)
        of_location = np.abs(location) / np.hypot(usual, _STANDARD_ERRORS / np.sqrt(n))
        usual = np.maximum(logarithm(sources.narrowest), logarithm(sources.widest))
        error = np.sqrt(np.maximum(sources.kurtosis - 1, 2) / (4 * np.maximum(n - 1, 0.1)))
        usual = np.hypot(np.maximum(usual, _USUAL_SPREAD), _STANDARD_ERRORS * error)
        spread = deviation / unit + ~varies
        return Shift(location, spread, of_location, logarithm(deviation) / usual)

    @property
    def size(self) -> Array:
        return np.asarray(np.maximum(self.of_location, self.of_spread))

    def describe(self, column: int) -> str:
        """What changed most about a column."""
        if self.of_location[column] >= self.of_spread[column]:
            return f"mean {self.location[column]:+.3g} deviations"
        return f"spread x{self.spread[column]:.2g}" if self.spread[column] else "constant"


def _moments(block: Array) -> tuple[Array, Array, Array]:
    """Count, mean and deviation. A constant column's is exactly 0."""
    present = ~np.isnan(block)
    counts, origin = present.sum(axis=0), np.nan_to_num(np.fmin.reduce(block))
    shifted = np.where(present, block - origin, 0)
    unit = np.maximum(shifted.max(axis=0), 1e-300)
    shifted /= unit
    mean = shifted.sum(axis=0) / np.maximum(counts, 1)
    variance = ((shifted - mean) ** 2 * present).sum(axis=0) / np.maximum(counts, 1)
    return counts, origin + mean * unit, np.sqrt(variance) * unit


# Whether a batch is plainly wrong, or most of it is novel. It looks at a small sample of the rows.


_SAMPLE_ROWS = 128
# One row in a hundred is novel by definition, so a few rows must be this far out.
_NOVEL_AMONG_FEW = 3.0

# One wrong column among many moves no row far, so each is also judged alone. It is wrong if most
# of its values lie this many deviations from all of the sources',
_OUTSIDE = 0.5
# or if it is this many times as wide as in any source domain and in all together,
_WIDER = 3.0
# (more if it owes that to a few of its values, as does a word that one domain favours),
_WIDER_IN_A_FEW = 15.0
# or this many times as narrow as any one class in one of them.
_NARROWER = 15.0
# A rarely seen gene may have one small value by chance, so this many must differ from the median.
_FEWEST_VARYING = 5
# A new domain may lie this many more deviations out, of those between the source domains.
_BETWEEN_DOMAINS = 2.0
# With this share of its rows at the sources' lowest value, a column has no offset.
_AT_FLOOR = 0.25
# A column of codes has at most this many.
_MOST_CODES = 10

# Another normalisation changes all columns of counts, and none by much. Of at least the first and
# at most the second of these numbers of columns,
_COUNT_COLUMNS = 20, 200
# this share must have changed the same way, by this factor.
_AGREEING, _RESCALED = 0.8, 1.5

# A column is lacking if its share of missing values exceeds every source domain's by this much,
_MORE_MISSING = 0.3
# and that matters if such columns together decide this share of the answers.
_MATTERS = 0.1
_NAMED = 3

# At this sureness or less a command gives no answer. That is a novelty of 1.65, which about 0.05%
# of ordinary held-out rows reach: an encoder damps far values, so even wild rows stay near 2.
TOO_UNSURE = 0.9


@dataclass(frozen=True, eq=False)
class Alarm:
    novel: float  # the share of the rows with a novelty above 1
    shift: Shift
    wrong: Array  # (d,), the columns whose values are plainly wrong
    lacking: Array  # the positions of those that are missing too often, weightiest first

    @property
    def plain(self) -> bool:
        """Whether a column is plainly wrong. Novel rows alone may be an honest new domain."""
        return bool(self.wrong.any() or len(self.lacking))

    def finding(self, names: Sequence[str]) -> str:
        findings = [self._of_values(names)] if self.wrong.any() or not self.plain else []
        if len(self.lacking):
            findings.append(
                f"The answers depend on {listed(names[j] for j in self.lacking)}, where far more "
                "values are missing or unknown than in any training domain."
            )
        return " ".join(findings)

    def _of_values(self, names: Sequence[str]) -> str:
        size = self.shift.size
        worst = np.lexsort((-size, ~self.wrong))[:_NAMED].tolist()
        worst = worst[:1] + [j for j in worst[1:] if self.wrong[j] or size[j] > 1]
        named = ", ".join(f"{names[j]} ({self.shift.describe(j)})" for j in worst)
        finding = (
            f"About {self.novel:.0%} of these rows are unlike the training rows"
            if self.novel > 0.5
            else "These rows have values unlike those of the training rows"
        )
        return (
            f"{finding}, so the answers may be wrong. Most shifted: {named}. Look for another "
            "unit or coding, an offset, or a missing transform or normalisation."
        )


def _count_distinct(rows: Rows) -> int:
    return distinct_rows(rows)[0].shape[0] if is_sparse(rows) else len({r.tobytes() for r in rows})


def _among_no_values(rows: Array, sources: ColumnSummaries) -> Array:
    """An offset to a count or a long-tailed column stays in its range, but falls between values."""
    found = np.abs(rows.mean(axis=0) - sources.mean) > sources.deviation + sources.farthest
    found &= sources.widest >= sources.deviation / 2  # else each domain has values of its own
    if sources.typical is None:
        return np.zeros(len(found), bool)
    for j in np.flatnonzero(found):
        known = np.r_[-np.inf, dense(sources.typical[j : j + 1])[0], np.inf]
        above = np.searchsorted(known, rows[:, j])
        gaps = np.minimum(known[above] - rows[:, j], rows[:, j] - known[above - 1])
        found[j] = np.mean(gaps > _OUTSIDE * sources.deviation[j]) > 0.5
    return np.asarray(found)


def _wrong_columns(rows: Array, sources: ColumnSummaries) -> Array:
    beyond = np.maximum(sources.lowest - rows, rows - sources.highest)
    # A column that is fixed within each domain has shown only a few of its values.
    width = np.maximum(sources.widest, sources.deviation)
    between = width * np.sqrt(1 - (sources.widest / width) ** 2)
    margin = _OUTSIDE * sources.deviation + _BETWEEN_DOMAINS * between
    outside = (beyond > margin).mean(axis=0) > 0.5
    wider, wider_in_a_few = (
        (np.abs(rows - middle) > np.maximum(factor * width, 2 * sources.farthest)).mean(0) > 0.5
        for middle, factor in ((np.median(rows, 0), _WIDER), (rows.mean(0), _WIDER_IN_A_FEW))
    )
    # A count that is still often at its floor has only become commoner.
    lifted = (np.abs(rows - sources.lowest) < 0.01 * sources.deviation).mean(axis=0) < _AT_FLOOR
    narrower = _NARROWER * rows.std(axis=0) < sources.narrowest_class
    narrower &= (rows != np.median(rows, axis=0)).sum(axis=0) >= _FEWEST_VARYING
    # A constant within the range is a column that was filled in, and no change of unit.
    within = (narrower | (_among_no_values(rows, sources) & lifted)) & (np.ptp(rows, axis=0) > 0)
    reshaped = (wider & lifted) | wider_in_a_few | within
    if sources.most_missing is not None:  # the sources' spread may be that of filled values
        reshaped &= sources.most_missing < 0.5
    return np.asarray((outside | reshaped) & (sources.deviation > 0))


def _wrong_sparse_columns(rows: Rows, sources: ColumnSummaries) -> Array:
    """A column of zeros is right wherever the sources reach zero, so most need no look."""
    wrong = (sources.lowest > 0) | (sources.highest < 0)
    wrong[rows.indices] = True
    doubtful = np.flatnonzero(wrong)
    for block in column_blocks(rows[:, doubtful]):
        own, doubtful = np.split(doubtful, [block.shape[1]])
        wrong[own] = _wrong_columns(block, sources.of_columns(own))
    return np.asarray(wrong)


def _tied_at(end: Array, rank: int, sources: ColumnSummaries) -> Array:
    """The columns in which many source rows share the lowest value (rank 0) or the highest (-1)."""
    assert sources.typical is not None
    typical = dense(sources.typical[:, [rank]])[:, 0]
    return np.asarray((np.abs(typical - end) < 1e-6 * sources.deviation) & (sources.deviation > 0))


def _recoded(rows: Rows, sources: ColumnSummaries) -> Array:
    """Codes that have moved by a step, as 1/2 for 0/1: one end is gone and the other is passed."""
    found = _tied_at(sources.lowest, 0, sources) & _tied_at(sources.highest, -1, sources)
    found &= sources.widest >= sources.deviation / 2
    own = np.flatnonzero(found)
    codes, slack = dense(rows[:, own]), 0.01 * sources.deviation[own]
    above, below = codes - sources.lowest[own], sources.highest[own] - codes
    moved = np.zeros(len(own), bool)
    for left, passed in (above, below), (below, above):
        moved |= (left > slack).all(axis=0) & ((passed < -slack).sum(axis=0) > 1)
    found[own] = moved
    for j in np.flatnonzero(moved):
        found[own[j]] = len(np.unique(codes[:, j])) <= _MOST_CODES
    return np.asarray(found)


def _renormalised(rows: Rows, sources: ColumnSummaries) -> Array:
    """Columns that are often at their floor, as counts are, and that all shrank or all grew.

    Both the mean and the size of the values above the floor must move. Another mix of classes
    moves only the first, and another depth of sequencing moves them apart.
    """
    found, height = np.zeros(rows.shape[1], bool), sources.mean - sources.lowest
    own = np.flatnonzero(_tied_at(sources.lowest, 0, sources))
    if len(own) < _COUNT_COLUMNS[0]:
        return found
    own = own[np.argsort(sources.deviation[own] / height[own], kind="stable")[: _COUNT_COLUMNS[1]]]
    above = np.maximum(dense(rows[:, own]) - sources.lowest[own], 0) / height[own]
    enough = (above > 1e-6).sum(axis=0) >= _FEWEST_VARYING
    own, above = own[enough], above[:, enough]
    mean = above.mean(axis=0)
    size = (above**2).mean(axis=0) / mean / (1 + (sources.deviation[own] / height[own]) ** 2)
    for moved in np.maximum(mean, size) < 1 / _RESCALED, np.minimum(mean, size) > _RESCALED:
        if len(own) >= _COUNT_COLUMNS[0] and moved.mean() >= _AGREEING:
            found[own[moved]] = True
    return found


def _lacking(missing: Array | None, sources: ColumnSummaries) -> Array:
    if missing is None or sources.reliance is None or sources.most_missing is None:
        return np.empty(0, np.intp)
    usual, n = sources.most_missing, len(missing)
    chance = _STANDARD_ERRORS * np.sqrt(usual * (1 - usual) / n)
    often = np.flatnonzero(missing.mean(axis=0) > usual + np.hypot(_MORE_MISSING, chance))
    if n < FEWEST_ROWS or sources.reliance[often].sum() < _MATTERS:
        return np.empty(0, np.intp)
    return np.asarray(often[np.argsort(-sources.reliance[often], kind="stable")])


def _wrong(rows: Rows, missing: Array | None, sources: ColumnSummaries, few: bool) -> Array:
    wrong, present = np.zeros(rows.shape[1], bool), np.full(rows.shape[1], rows.shape[0])
    if missing is not None and missing.any() and not is_sparse(rows):
        # Filled values would hide the measured ones, so those are repeated in their place.
        present = present - missing.sum(axis=0)
        turns = np.arange(len(rows))[:, np.newaxis] % np.maximum(present, 1)
        measured = np.take_along_axis(np.argsort(missing, axis=0, kind="stable"), turns, axis=0)
        rows = np.take_along_axis(rows, measured, axis=0)
    if not few:
        wrong |= (_wrong_sparse_columns if is_sparse(rows) else _wrong_columns)(rows, sources)
    if sources.typical is not None and rows.shape[0] >= FEWEST_ROWS:
        wrong |= _recoded(rows, sources)
        if not few:
            wrong |= _renormalised(rows, sources)
    return np.asarray(wrong & (present >= FEWEST_ROWS))


def check_batch(
    seen: Seen | None, X: Rows, threads: int, missing: Array | None = None
) -> Alarm | None:
    """None if all is well, or if there is nothing to judge by. `missing` marks filled values."""
    if seen is None or seen.neighbors is None or seen.columns is None:
        return None
    if (n := X.shape[0]) > _SAMPLE_ROWS:
        chosen = np.sort(np.random.default_rng(0).choice(n, _SAMPLE_ROWS, replace=False))
        X, missing = X[chosen], None if missing is None else missing[chosen]
    rows = in_memory(X)
    with np.errstate(all="ignore"):
        novelty = seen.neighbors(rows, threads)
        few = _count_distinct(rows) < FEWEST_ROWS  # copies of a row count once
        wrong, lacking = _wrong(rows, missing, seen.columns, few), _lacking(missing, seen.columns)
        mostly_novel = np.mean(novelty > (_NOVEL_AMONG_FEW if few else 1)) > 0.5
        if not (wrong.any() or len(lacking) or mostly_novel):
            return None
        shift = Shift.of(rows, seen.columns, seen.neighbors.scale)
    return Alarm(float(np.mean(novelty > 1)), shift, wrong, lacking)
