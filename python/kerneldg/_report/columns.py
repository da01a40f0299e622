"""The user's columns that differ most between domains, in their values or in their gaps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from heapq import nlargest
from typing import Any

import numpy as np

from .._base import Array
from .._base.rows import is_sparse
from .._diagnostics.user_columns import percent
from .._estimators.preprocessing.table_encoder import TableEncoder
from .markup import amount, aside, cell, escape, name, table
from .study import Study

_MOST_COLUMNS = 15
_MOST_CELLS = 20_000_000  # of a sparse matrix, which is read dense: 160 MB


@dataclass(frozen=True, eq=False)
class _Spread:
    """Sums of squares between domains and in all, and each domain's mean or NaN."""

    between: float
    total: float
    n_rows: int
    means: Array

    @property
    def explained(self) -> float:
        """Kelley's epsilon squared: the share between domains, less what chance gives."""
        k = np.count_nonzero(~np.isnan(self.means))
        if not self.total or self.n_rows <= k:
            return 0.0
        within = (1 - self.between / self.total) * (self.n_rows - 1) / (self.n_rows - k)
        return float(np.clip(1 - within, 0, 1))


def _of_numbers(values: Array, domains: Array, k: int) -> _Spread:
    sizes, unit = np.bincount(domains, minlength=k), float(np.ptp(values)) or 1.0
    means = np.bincount(domains, values, k) / np.where(sizes, sizes, np.nan)
    centred, apart = (values - values.mean()) / unit, (means - values.mean()) / unit
    return _Spread(float(np.nansum(sizes * apart**2)), float(centred @ centred), len(values), means)


def _of_categories(codes: Array, domains: Array, k: int) -> tuple[_Spread, int]:
    """Summed over a 0/1 column for each category. The means are of the one that differs most."""
    m, n = int(codes.max()) + 1, len(codes)
    counts = np.bincount(domains * m + codes, minlength=k * m).reshape(k, m)
    sizes, overall = counts.sum(axis=1, keepdims=True), counts.sum(axis=0) / n
    shares = counts / np.where(sizes, sizes, np.nan)
    between = np.nansum(sizes * (shares - overall) ** 2, axis=0)
    top = int(between.argmax())
    return _Spread(between.sum(), n * overall @ (1 - overall), n, shares[:, top]), top


Finding = tuple[str, str, _Spread, Callable[[float], str]]  # column, measure as markup, ...


def _share(value: float) -> str:
    return escape(percent(value))


def _findings(encoder: TableEncoder, X: Any, domains: Array, k: int) -> Iterator[Finding]:
    numbers, categories = encoder.read_columns(X)

    def of_gaps(column: str, gaps: Array) -> Iterator[Finding]:
        if gaps.any():
            yield column, "share missing", _of_numbers(gaps.astype(float), domains, k), _share

    for column, values in zip(encoder.numeric_, numbers.T, strict=True):
        gaps = np.isnan(values)
        if gaps.all():  # in a sample
            continue
        yield column, "mean", _of_numbers(values[~gaps], domains[~gaps], k), amount
        yield from of_gaps(column, gaps)
    for (column, known), cells in zip(encoder.categories_.items(), categories, strict=True):
        gaps = (np.array(cells.texts) == "")[cells.rows]
        codes = np.where(cells.codes < 0, len(known), cells.codes)[cells.rows]
        spread, top = _of_categories(codes[~gaps], domains[~gaps], k)
        which = f"<q>{name(known[top])}</q>" if top < len(known) else "rare categories"
        yield column, f"share of {which}", spread, _share
        yield from of_gaps(column, gaps)


def columns_section(encoder: TableEncoder, X: Any, study: Study) -> str:
    """`encoder` is fitted to the table X."""
    domains, sampled, rows = study.domain_of_row, "", []
    if is_sparse(X) and (most := _MOST_CELLS // X.shape[1]) < len(domains):
        drawn = np.random.default_rng(0).choice(len(domains), most, replace=False)
        X, domains, sampled = X[drawn], domains[drawn], f" These are a random {most:,} rows."
    findings = _findings(encoder, X, domains, len(study.domains))
    for column, measure, spread, spell in nlargest(
        _MOST_COLUMNS, findings, key=lambda finding: finding[2].explained
    ):
        if not spread.explained:
            break
        ends = np.nanargmin(spread.means), np.nanargmax(spread.means)
        bar = (
            f'<svg class="bar" width="100" height="10" aria-hidden="true"><rect class="c0" '
            f'width="{100 * spread.explained:.0f}" height="10"/></svg>'
        )
        cells = [
            cell(measure, "words"),
            cell(f"{_share(spread.explained)} {bar}"),
            *(cell(f"{spell(spread.means[j])} in {name(study.domains[j])}", "words") for j in ends),
        ]
        rows.append((name(column), cells))
    if not rows:
        return "<p>No column's mean differs between the domains by more than chance gives.</p>"
    return table(["Column", "Measure", "Due to the domain", "Lowest", "Highest"], rows) + aside(
        f"Up to {_MOST_COLUMNS} columns as they were read, before any scaling or filling, and "
        "without weights. The bar is the share of a column's variance that lies between domains, "
        "less what chance would give. A column's gaps are measured apart from its values. "
        "A difference may come from the way of measuring, or from a real difference in who was "
        f"measured.{sampled}"
    )
