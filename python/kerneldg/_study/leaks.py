"""Refusing data in which one subject, or one row, would be on both sides of a fold."""

import re
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from scipy import sparse

from .._base import Array
from .._base.messages import Message
from .._base.rows import is_sparse, members_of
from .._base.text import MISSING, as_text, counted, listed, loose
from .._engine.training import group_means

# Rows are compared by their most varied columns, chosen on a sample.
_COLUMNS, _CANDIDATES, _SAMPLE = 32, 256, 500


def _codes(values: Array) -> Array:
    """Each value's place among the distinct ones, in sorted order."""
    if values.dtype != object:
        return np.unique(values, return_inverse=True)[1]
    items = values.tolist()  # sorting them all would take ten times as long
    places = {value: place for place, value in enumerate(sorted(set(items)))}
    return np.fromiter(map(places.__getitem__, items), np.intp, len(items))


def _numbers(column: Any) -> Array:
    """A column as floats, with a number for each distinct text."""
    values = np.asarray(column)
    try:
        return values.astype(np.float64) if values.dtype.kind != "c" else np.abs(values)
    except (TypeError, ValueError):
        seen: dict[str, int] = {}
        return np.array([seen.setdefault(str(value), len(seen)) for value in values], float)


def _telling_columns(X: Any, domains: Array) -> list[Array]:
    """The columns that best tell rows apart, without those that number the rows or the domains."""
    if is_sparse(X):
        X = X.tocsr()
        X = X[:, np.argsort(-np.bincount(X.indices, minlength=X.shape[1]))[:_COLUMNS]].toarray()
    elif not hasattr(X, "iloc"):
        X = np.asarray(X).reshape(len(domains), -1)
    cells, (n, width) = getattr(X, "iloc", X), X.shape
    sample = np.random.default_rng(0).choice(n, min(n, _SAMPLE), replace=False)
    variety = {}
    for j in np.unique(np.linspace(0, width - 1, min(width, _CANDIDATES)).astype(int)).tolist():
        codes = _codes(_numbers(cells[sample, j]))
        within = len(np.unique(codes * n + domains[sample])) - len(np.unique(domains[sample]))
        if within:
            variety[j] = codes.max()
    columns = (_numbers(cells[:, j]) for j in sorted(variety, key=lambda j: -variety[j])[:_COLUMNS])
    return [c for c in columns if (c != np.floor(c)).any() or len(np.unique(c)) < n]


# Rows that two domains share.


# Two domains are refused if they share this many rows beyond this many times what ties explain,
# and this share of the smaller one.
_FEWEST_COPIES, _TIMES_TIES, _SHARE = 5, 4, 0.05
# A row in more domains than this is a common value. Leaving it out keeps the time linear.
_MOST_HOLDERS = 32
_MOST_DECIMALS = 8


def _decimals(column: Array, samples: list[Array]) -> int:
    """The decimals that the domain with the fewest uses."""
    starts = np.cumsum([0, *map(len, samples[:-1])])
    values = np.nan_to_num(column[np.concatenate(samples)], posinf=0, neginf=0)
    varies = np.maximum.reduceat(values, starts) > np.minimum.reduceat(values, starts)
    for decimals in range(_MOST_DECIMALS):
        whole = np.isclose(values, values.round(decimals), rtol=1e-7, atol=0)
        if (np.logical_and.reduceat(whole, starts) & varies).any():
            return decimals
    return _MOST_DECIMALS


def _precisions(columns: list[Array], domains: Array) -> Iterator[list[Array]]:
    """The columns in single precision, and then as the coarsest domain rounds each of them."""
    yield (exact := [column.astype(np.float32) for column in columns])
    if samples := [rows[:50] for rows in members_of(domains) if len(rows) > _FEWEST_COPIES]:
        rounded = [c.round(_decimals(c, samples)).astype(np.float32) for c in columns]
        if not all(
            np.array_equal(*two, equal_nan=True) for two in zip(exact, rounded, strict=True)
        ):
            yield rounded


def _hashed(columns: list[Array], keys: Array) -> Array:
    """The rows' keys, with their values in these single-precision columns mixed in."""
    keys = keys.copy()
    for column in columns:
        keys ^= keys >> np.uint64(29)
        keys *= np.uint64(0x9E3779B97F4A7C15)
        # NaN has many patterns of bits, and zero has two.
        keys += np.where(np.isnan(column), np.float32("nan"), column + 0).view(np.uint32)
    return keys


def _versions(
    columns: list[Array], y: Array, domains: Array
) -> Iterator[tuple[Array, list[Array]]]:
    """Each way to compare rows: their keys, and the columns that those stand for."""
    label = _codes(y).astype(np.float32)
    for some in _precisions(columns, domains):
        # The label tells discrete rows apart, but a copy may have other labels.
        yield (keys := _hashed(some, np.zeros(len(y), np.uint64))), some
        yield _hashed([label], keys), [*some, label]


def _copies(
    keys: Array, columns: list[Array], domains: Array, subjects: Array | None
) -> list[tuple[int, int, int]]:
    """Each pair of domains that shares too many rows, after the number that it shares.

    Ties are judged by the rows that occur just twice in the two domains together. By chance, such
    a pair lies within one domain about as often as across the two, and in a copy it never does. Nor
    does it in a factorial design, but there the columns' own frequencies explain the matches.
    """
    if np.count_nonzero(np.diff(np.sort(keys)) == 0) < _FEWEST_COPIES:
        return []
    rows, sizes = _codes(keys), np.bincount(domains).astype(float)
    if subjects is not None:  # the folds keep one subject's copies together
        first = np.unique(rows * len(rows) + subjects, return_index=True)[1]
        rows, domains = rows[first], domains[first]
    table = sparse.csr_array((np.ones(len(rows)), (rows, domains)), (rows.max() + 1, len(sizes)))
    table = table[np.diff(table.indptr) <= _MOST_HOLDERS]
    once, twice, held = (part.astype(float) for part in (table == 1, table == 2, table > 0))
    pairs = sparse.triu(once.T @ once, 1).tocoo()
    enough = pairs.data >= _FEWEST_COPIES
    a, b, across = pairs.row[enough], pairs.col[enough], pairs.data[enough]
    if not len(a):
        return []
    doubles, also = twice.sum(axis=0), (twice.T @ held).tocsr()
    within = doubles[a] - also[a, b] + doubles[b] - also[b, a]
    n, m = sizes[a], sizes[b]
    shares = (np.unique(column, return_counts=True)[1] / len(column) for column in columns)
    chance = np.prod([np.square(own).sum() for own in shares])
    ties = np.maximum(within * 2 * n * m / (n**2 + m**2), n * m * chance)
    # Where some rows tie, a count of ties may be low by chance.
    ties += 2 * np.sqrt(np.minimum(ties, across))
    many = (across >= _FEWEST_COPIES + _TIMES_TIES * ties) & (across >= _SHARE * np.minimum(n, m))
    a, b = a[many], b[many]
    shared = (held.T @ held).tocsr()[a, b].astype(int).tolist() if len(a) else []
    return sorted(zip(shared, a.tolist(), b.tolist(), strict=True), reverse=True)


def refuse_shared_rows(X: Any, y: Array, groups: Array, subjects: Array | None = None) -> None:
    """Refuse domains with far more rows in common than ties explain, whatever their labels."""
    domains = _codes(groups)
    if not domains.any() or not (columns := _telling_columns(X, domains)):
        return
    with np.errstate(over="ignore", invalid="ignore"):
        found = (_copies(*version, domains, subjects) for version in _versions(columns, y, domains))
        pairs = next(filter(None, found), None)
    if pairs is None:
        return
    names = np.unique(groups)
    told = [f"{listed([names[a]])} and {listed([names[b]])} share {n:,}" for n, a, b in pairs[:4]]
    more = f"; and {counted(len(pairs) - 4, 'more pair')}" if len(pairs) > 4 else ""
    raise ValueError(
        Message(
            f"Domains share far more identical rows than ties explain: {'; '.join(told)}{more}. "
            "Held-out rows would be training rows too. Leave out the copied or merged data.",
            python="If the same subjects belong in several domains, pass their ids as subjects=.",
            command="If the same subjects belong at several sites, name their ids with --subject.",
        )
    )


# Ids that two domains share.


_NAMES_A_SUBJECT = re.compile(
    r"(.*[\W_])?((patient|participant|person|individual|subj(ect)?|donor|animal|mouse|speaker|"
    r"respondent|volunteer)[\W_]?(id|identifier|no|nr|num|number|code|key)?|(pt|pat|usubj)[\W_]?id|"
    r"mrn|ssn)",
    re.I,
)
# A column with fewer values, or with this many that are words, may be of kinds: school subjects.
_FEWEST_IDS, _FEWEST_NAMES = 5, 20
# Fewer shared ids than this cannot show that their rows are unlike.
_FEWEST_PAIRS = 8
# In standard errors: over all columns, and for the one column that is most alike.
_ALIKE, _ONE_ALIKE = 3.5, 4.5


def subject_codes(ids: Array) -> Array:
    """A number for each subject, in any spelling. A row without an id is a subject of its own."""
    seen: dict[Any, int] = {}
    keys = {value: loose(as_text(value)) for value in set(ids.tolist())}
    own = (keys.get(value, "") for value in ids.tolist())
    named = (row if not key or key in MISSING else key for row, key in enumerate(own))
    return np.array([seen.setdefault(key, len(seen)) for key in named], np.intp)


def names_subjects(name: str, ids: Any) -> bool:
    """Whether a column is plainly of subjects, and not of rows, samples or kinds."""
    found = _NAMES_A_SUBJECT.fullmatch(name)
    if not found or (found[1] and not name.lower().endswith(("id", "mrn"))):
        return False
    distinct = set(map(as_text, set(np.asarray(ids).tolist()))) - {""}
    numbered = sum(any(map(str.isdigit, text)) for text in distinct) > len(distinct) / 2
    return len(distinct) >= (_FEWEST_IDS if numbered else _FEWEST_NAMES)


def _pairs(subjects: Array, domains: Array) -> tuple[Array, Array]:
    """For each id that domains share, a row from each of two, in the order of the data."""
    rows = np.unique(subjects * len(domains) + domains, return_index=True)[1]
    places = np.flatnonzero(np.diff(subjects[rows]) == 0)
    places = places[np.unique(subjects[rows[places]], return_index=True)[1]]
    return rows[places], rows[places + 1]


def _numbered_by_each(ids: Array, domains: Array) -> bool:
    """Whether most domains count from the same start, with few gaps."""
    ends = {value: re.search(r"(\d{1,15})\D*$", as_text(value)) for value in set(ids.tolist())}
    numbers = np.array([float(end[1]) if (end := ends.get(v)) else np.nan for v in ids.tolist()])
    own = [np.unique(numbers[rows][~np.isnan(numbers[rows])]) for rows in members_of(domains)]
    start = np.fmin.reduce(numbers)
    counts = [len(o) > 0 and o[0] <= start + 3 and o[-1] - start < 3 * len(o) for o in own]
    return sum(counts) >= max(2, len(counts) / 2)


def _are_alike(X: Any, y: Array, domains: Array, first: Array, second: Array) -> bool:
    """Whether paired rows agree more than each does with the next pair's, as in a sorted file."""
    columns = _telling_columns(X, domains)
    if not columns or len(first) < _FEWEST_PAIRS:
        return False
    labels = np.zeros(len(y), int) if y.dtype.kind == "f" and (y % 1).any() else _codes(y)
    cells = domains if labels.max() > len(y) / 10 else _codes(domains * len(y) + labels)
    ranks = np.column_stack([_codes(column) for column in columns]).astype(float)
    ranks -= group_means(ranks, cells, cells.max() + 1, np.ones(len(y)))[cells]
    ranks /= np.maximum(ranks.std(axis=0), 1e-9)
    products = ranks[first] * ranks[second]
    gains = products - ranks[first] * ranks[np.roll(second, 1)]

    def errors(values: Array) -> Array:
        spread = np.maximum(values.std(axis=0, ddof=1), 1e-9) / np.sqrt(len(values))
        return np.asarray(values.mean(axis=0) / spread)

    overall = min(errors(products.mean(axis=1)), 1.5 * errors(gains.mean(axis=1)))
    single = np.minimum(errors(products), 1.5 * errors(gains)).max()
    return bool(overall > _ALIKE or (len(first) >= 3 * _FEWEST_PAIRS and single > _ONE_ALIKE))


Sharing = Literal["none", "numbered", "unclear", "same"]


def sharing(ids: Array, X: Any, y: Array, groups: Array) -> Sharing:
    """What it means that domains share these ids, if they do.

    They are the "same" subjects if their rows are alike. They are others if they are unlike and
    each domain has "numbered" its own.
    """
    domains = _codes(groups)
    first, second = _pairs(subject_codes(ids), domains)
    if not len(first):
        return "none"
    if _are_alike(X, y, domains, first, second):
        return "same"
    unlike = len(first) >= _FEWEST_PAIRS
    return "numbered" if unlike and _numbered_by_each(ids, domains) else "unclear"


def refuse_shared_ids(
    name: str, ids: Array, X: Any, y: Array, groups: Array, *, waived: bool = False
) -> None:
    """Refuse a column of ids that puts a subject in two domains.

    The user has `waived` it by dropping it. That settles a doubt, but not plain evidence.
    """
    plain = names_subjects(name, ids)
    if waived and not plain:
        return
    found = sharing(ids, X, y, groups)
    if found != "same" and (found != "unclear" or waived or not plain):
        return
    first, second = _pairs(subject_codes(ids), _codes(groups))
    cause = (
        f"Column {name!r} has {counted(len(first), 'id')} in more than one domain, as in "
        f"{listed([groups[first[0]]])} and {listed([groups[second[0]]])}"
        f"{', and rows with the same id are alike' * (found == 'same')}. A subject on both sides "
        "of a fold makes the scores too high."
    )
    python = f"To keep each subject on one side, pass subjects=X[{name!r}], and drop it from X."
    command = f"To keep each subject on one side, pass --subject {name!r}."
    if found == "unclear" or not plain:
        python += " If each domain numbers its own subjects, only drop it."
        command += f" If each site numbers its own subjects, pass --drop {name!r}."
    raise ValueError(Message(cause, python=python, command=command))


def refuse_leaks(X: Any, y: Array, groups: Array, subjects: Array | None) -> None:
    """Refuse shared rows and, unless `subjects` are given, a frame's column of shared subjects."""
    refuse_shared_rows(X, y, groups, subjects)
    names = list(getattr(X, "columns", ())) if subjects is None else []
    for name in names:
        named = isinstance(name, str) and _NAMES_A_SUBJECT.fullmatch(name)
        if named and names.count(name) == 1 and names_subjects(name, X[name]):
            refuse_shared_ids(name, np.asarray(X[name]), X, y, groups)
