"""The sections on how the domains differ: counts, columns, distances and a projection."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from heapq import nlargest
from typing import Any

import numpy as np

from ..._base import Array
from ..._base.checks import DomainWarning
from ..._base.rows import is_sparse
from ..._estimators.preprocessing.table_encoder import TableEncoder, read_columns
from ..._estimators.projection.mda import MDA
from ..distances import domain_mmd, sample_groups
from ..site_check import percent
from .charts import Colouring, scatter, strips
from .data import Study, largest
from .html import SHADES, amount, aside, bullets, cell, crowded, escape, name, table, text

# The table of rows by domain and class.


# A table of this size is about 300 kB.
_MOST_DOMAINS, _MOST_CLASSES = 200, 100


def counts_section(study: Study) -> str:
    counts = study.counts
    by_domain, by_class = counts.sum(axis=1), counts.sum(axis=0)
    domains, classes = largest(by_domain, _MOST_DOMAINS), largest(by_class, _MOST_CLASSES)
    rows = [("All domains", [cell(f"{n:,}", "top") for n in (counts.sum(), *by_class[classes])])]
    for i in domains:
        cells = [cell(f"{n:,}", "" if n else "nil") for n in counts[i, classes].tolist()]
        rows.append((name(study.domains[i]), [cell(f"{by_domain[i]:,}", "top"), *cells]))
    names = [study.classes[j] for j in classes]
    headings = [name(study.domain_column), "All", *map(name, names)]

    caption = (
        f"Each column is a value of {text(study.label_column)}. A domain with an unusual mix of "
        "classes can score high or low for that reason alone."
    )
    if empty := np.count_nonzero(counts == 0):
        caption += f" Empty cells, shaded: {empty:,} of {counts.size:,}."
    if (len(domains), len(classes)) != counts.shape:
        caption += (
            f" Shown are the largest {len(domains)} domains and {len(classes)} classes; the totals "
            "count every row."
        )
    return table(headings, rows, "grid upright" if crowded(names) else "grid") + aside(caption)


# The user's columns that differ most between domains, in their values or in their gaps.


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
    numbers, categories = read_columns(encoder, X)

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


# The map of the maximum mean discrepancy between domains.


_SAMPLE_ROWS = 6000  # time is quadratic in them
_MOST_DRAWN = 40  # as many labelled cells as fit across the page
_MOST_NUMBERED = 12


def distances_section(study: Study) -> str:
    k = len(study.domains)
    max_rows = max(_SAMPLE_ROWS, 2 * k)
    try:
        mmd = domain_mmd(study.X, study.domain_of_row, max_rows=max_rows)
    except (ValueError, MemoryError) as error:
        return f"<p>The distances could not be computed: {escape(error)}</p>"
    remoteness = mmd.values.sum(axis=1) / (k - 1)
    order = np.argsort(-remoteness, kind="stable")
    drawn = order[np.linspace(0, k - 1, min(k, _MOST_DRAWN)).round().astype(int)]

    finding = ""
    if k > 2 and np.ptp(remoteness) > 0:
        finding = (
            f"<p>The domain least like the others is <b>{text(study.domains[order[0]])}</b>, at a "
            f"mean distance of {remoteness[order[0]]:.2f}. The median domain is at "
            f"{np.median(remoteness):.2f}.</p>"
        )
    # Under the RBF kernel, sampling adds at most 1/n + 1/n to the expected square.
    typical = int(min(np.median(study.sizes), max_rows / k))
    chance = np.sqrt(2 / typical)
    caption = (
        "The maximum mean discrepancy (MMD) between the features of each pair of domains, the most "
        "remote first. It is 0 for identical domains. A different mix of outcomes sets domains "
        f"apart, and so does chance: between samples of {typical:,} rows, by up to about "
        f"{chance:.2f}. {escape(' '.join(mmd.notes))}"
    )
    if len(drawn) < k:
        caption += f" Drawn are {len(drawn)} of {k:,} domains, evenly spaced in that order."
    names = [study.domains[i] for i in drawn]
    return finding + _heat_map(mmd.values[np.ix_(drawn, drawn)], names, chance) + aside(caption)


def _heat_map(values: Array, names: list[object], chance: float) -> str:
    """The shades go to at least twice what chance gives, so that chance alone is not dark."""
    numbered, top = len(names) <= _MOST_NUMBERED, max(values.max(), 2 * chance)
    shades = np.rint(values / top * (len(SHADES) - 1)).astype(int)
    form = '<td class="s{}">{:.2f}</td>' if numbered else '<td class="s{}" title="{:.2f}"></td>'
    rows = [(name(each), map(form.format, shades[i], values[i])) for i, each in enumerate(names)]
    kind = "map" if numbered else "map dense"
    if not numbered or crowded(names):
        kind += " upright"
    ramp = "".join(f'<i class="s{shade}"></i>' for shade in range(len(SHADES)))
    key = f'<p class="ramp">0 {ramp} {top:.2f}</p>'
    return table(["", *map(name, names)], rows, kind) + key


# MDA's features for a sample of the rows.


_PROJECTED_ROWS = 2000  # the fit is cubic in them, and more dots would only hide each other
_MOST_STRIPS = 40


def projection_section(study: Study) -> str:
    rows = _sample(study)
    X, labels, domains = study.X[rows], study.outcome[rows], study.domain_of_row[rows]
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("ignore", UserWarning)  # of the labels, which compare has read
            warnings.simplefilter("always", DomainWarning)
            Z = np.asarray(MDA(calibration=None).fit(X, labels, groups=domains).transform(X))
    except (ValueError, MemoryError) as error:
        return f"<p>MDA could not be fitted to these rows: {escape(error)}</p>"

    n = study.X.shape[0]
    used = f"all {n:,} rows"
    if len(rows) < n:
        used = f"a sample of {len(rows):,} from {n:,} rows, thinning the largest groups most"
    lead = (
        f"<p>MDA, with its default settings, was fitted to {used}. <b>These are its training "
        "rows</b>, so the classes lie further apart than they will in a new domain.</p>"
    )
    remarks = bullets(str(each.message) for each in caught if each.category is DomainWarning)
    return lead + _figure(study, Z, labels, domains) + remarks


def _sample(study: Study) -> Array:
    """Rows from every cell or, if those are too many, from every class."""
    group = study.outcome
    if 2 * np.count_nonzero(study.counts) <= _PROJECTED_ROWS:
        group = study.domain_of_row * len(study.classes) + group
    rows = sample_groups(group, max(_PROJECTED_ROWS, 2 * len(study.classes)), 0)
    # Shuffled, or the last class would cover the others.
    return np.random.default_rng(0).permutation(rows)


def _figure(study: Study, Z: Array, labels: Array, domains: Array) -> str:
    by_class = Colouring.of(study.label_column, study.classes, study.counts.sum(axis=0), labels)
    sizes = study.sizes
    if Z.shape[1] > 1:
        by_domain = Colouring.of(study.domain_column, study.domains, sizes, domains)
        return f'<div class="pair">{scatter(Z, by_class)}{scatter(Z, by_domain)}</div>' + aside(
            f"The first two of {Z.shape[1]} components, coloured by class and then by domain. "
            "MDA aims to set the classes apart and to mix the domains within each."
        )
    shown = largest(sizes, _MOST_STRIPS)
    caption = (
        "Two classes give one component" if len(study.classes) == 2 else "MDA found one component"
    )
    caption += (
        ", so each domain has a strip, and height within it means nothing. MDA aims to put each "
        "class at the same place in every strip."
    )
    if len(shown) < len(sizes):
        caption += f" Drawn are the largest {len(shown)} of {len(sizes):,} domains."
    members = [(study.domains[i], np.flatnonzero(domains == i)) for i in shown]
    return strips(Z[:, 0], members, by_class) + aside(caption)
