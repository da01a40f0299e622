"""Screening: what each column and value of a table is. docs/files.md gives the rules.

Where there is one right reading it is taken, with a warning. Where there are two, the table is
refused, and the message names the option for each.

Ids and copies of the label are looked for in tables of 20 rows or more. Age at yearly visits is no
row number, and a measurement whose threshold defines the classes is no copy of the label. In new
rows, a code is far if it is over 5 standard deviations from the training mean and a quarter of the
training range outside that range; in under 2% of the rows it is read as missing. Zero is far from
positive values whose mean is over 4 standard deviations above it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from ..._base import Array
from ..._base.checks import warn
from ..._base.messages import Message
from ..._base.mistakes import (
    CODES,
    FEWEST_LEVELS,
    LONG_CODES,
    SHORT_CODES,
    coded_classes,
    codes_apart,
    gap_names,
    is_measurement,
)
from ..._base.text import BOOLEANS, MISSING_NUMBER, as_number, listed, meaning
from ..._model.coding import missing_option, option, refuse, refuse_code, warn_of_code
from . import disclosure

# In a shorter table, a measurement is too often distinct in every row, or pure by chance.
_FEWEST_ROWS = 20
# Most columns are cleared on so many rows, and only the others are read whole.
_SAMPLE_ROWS = 256


def _sample(n: int, size: int = _SAMPLE_ROWS) -> Array:
    return np.sort(np.random.default_rng(0).choice(n, min(n, size), replace=False))


# Missing-value codes among numbers.


# A new value is far from the training rows beyond both of these: so many deviations from their
# mean, and this share of their range outside it.
_FAR_DEVIATIONS, _FAR_RANGE = 5, 0.25
# Zero is far from positive values whose mean is this many deviations above it. Blood pressure has
# 7 and cholesterol 4.2, and amounts that can be 0 have under 3.
_ZERO_DEVIATIONS = 4
_LIMITS = np.r_[-np.finfo(float).max, CODES, np.finfo(float).max]


def remove_codes(values: Array, names: Sequence[str], kept: Collection[str]) -> Array:
    """Put NaN for long codes in training rows, refuse short ones, and return those removed.

    The result has the innermost code below and above each column's values, or infinity.
    """
    ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    removed = np.repeat([[-np.inf], [np.inf]], len(names), axis=1)
    for j in np.flatnonzero(np.isin(ends, CODES).any(axis=0)).tolist():
        column = values[:, j]
        for code in [] if names[j] in kept else codes_apart(column):
            if code not in LONG_CODES:
                refuse_code(names[j], code, "its other values")
                continue
            warn_of_code(names[j], code)
            column[column == code] = np.nan
            below = code < np.nanmedian(column)
            removed[1 - below, j] = (max if below else min)(removed[1 - below, j], code)
    return removed


def code_limits(values: Array, removed: Array) -> Array:
    """For each column, the nearest code far below and far above its values; (2, d).

    The lower is 0 if zero is far too. Each is a code, and so no row's value.
    """
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    mean, deviation = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    margin, reach = _FAR_RANGE * (high - low), _FAR_DEVIATIONS * deviation
    bottom, top = np.minimum(low - margin, mean - reach), np.maximum(high + margin, mean + reach)
    bottom = np.where(low >= 0, np.maximum(bottom, -1), bottom)  # -1 may continue a scale
    if len(values) < _FEWEST_ROWS:  # which say too little of the range to judge a short code
        bottom, top = np.minimum(bottom, SHORT_CODES[0]), np.maximum(top, SHORT_CODES[-1])
    lower = _LIMITS[np.searchsorted(_LIMITS, bottom) - 1]
    upper = _LIMITS[np.searchsorted(_LIMITS, top, side="right")]
    for j in np.flatnonzero((low > 0) & (len(values) >= _FEWEST_ROWS)):
        if len(np.unique(values[_sample(len(values)), j])) >= FEWEST_LEVELS:
            far = mean[j] > _ZERO_DEVIATIONS * deviation[j] and low[j] > deviation[j]
            lower[j] = max(lower[j], 0 if far else -1)
    return np.array([np.maximum(lower, removed[0]), np.minimum(upper, removed[1])])


# Numbers that identify or count rows.


_COUNTS_ROWS = re.compile(
    r"(row|event|record|line|obs|serial|seq)( ?(no|nr|num|number|index|id))?|index|idx|unnamed \d+"
)
# These go up by one in a person's rows, and are measurements.
_TIME = re.compile(r"\b(age|year|month|week|day|hour|visit|dose)s?\b")
# Distinct whole numbers are a numbering if they fill this share of their range; if sorted, that.
_DENSE, _DENSE_SORTED = 0.5, 0.1


def counts_rows(name: str, column: Array) -> bool:
    """Whether whole numbers number the rows, in any order, or do so anew in each file."""
    words, n, steps = disclosure.words_of(name), len(column), np.diff(column)
    if _TIME.search(words):
        return False
    if np.mean(steps == 1) > 0.9 and np.isin(column[1:][steps < 0], [0, 1]).all():
        return True
    named = _COUNTS_ROWS.fullmatch(words)
    if named and np.mean(steps > 0) > 0.9:
        return True
    dense = _DENSE_SORTED if (steps > 0).all() else _DENSE
    return bool((named or n > dense * np.ptp(column)) and len(np.unique(column)) == n)


def numeric_ids(values: Array, names: Sequence[str], kept: Collection[str]) -> dict[str, str]:
    """The columns that identify people or count rows, each with the reason for leaving it out."""
    if len(values) < _FEWEST_ROWS:
        return {}
    first = values[:_SAMPLE_ROWS]
    whole = ~(first > np.floor(first)).any(axis=0)
    varied = np.mean(np.diff(first, axis=0) != 0, axis=0) > 0.9
    found = {}
    for j in np.flatnonzero(whole).tolist():
        if (name := names[j]) in kept or not (varied[j] or disclosure.may_name_an_id(name)):
            continue
        if (column := values[~np.isnan(values[:, j]), j]).size < 2 or (column % 1).any():
            continue
        if disclosure.is_numeric_identifier(name, column):
            found[name] = disclosure.IDENTIFIER
        elif len(column) >= _FEWEST_ROWS and counts_rows(name, column):
            found[name] = disclosure.COUNTER
    return found


def warn_of_ids(names: Collection[str]) -> None:
    for name in names:
        cause = f"Column {name!r} looks like a row id or a name, and is left out. To keep it,"
        warn(Message(cause, python="list it in features.", command="name it in --feature."))


# Columns of text.


_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}\b.*|\d\d?:\d\d\b.*")
_WITH_UNIT = re.compile(r"([-+(<>]?\s?[$\u20ac\u00a3\u00a5]?\s?-?)\d[\d.,' ]{0,30}(\D{0,8})")
# Fewer amounts than this, such as three doses, do well as categories. Codes have many endings.
_FEW_AMOUNTS, _FEW_UNITS = 8, 3
# Case is what tells apart the genotypes AA, Aa and aa, or the vowels in hid and hId.
_CASE_MATTERS = re.compile(r"([A-Z])(?=[a-z]$)(?i:\1)|[a-z][A-Z][a-z]?")


def one_spelling(counts: Mapping[str, int], what: str) -> dict[str, str]:
    """Map texts that differ only in case or spaces to the most frequent of them."""
    alike = defaultdict(list)
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        alike["".join(text.casefold().split())].append(text)
    twins = [group for group in alike.values() if len(group) > 1]
    twins = [group for group in twins if not any(map(_CASE_MATTERS.fullmatch, group))]
    if twins:
        more = f" So do {len(twins) - 1:,} more sets." if len(twins) > 1 else ""
        warn(f"The {what} {listed(twins[0])} differ only in case or spaces, and are one.{more}")
    return {text: text for text in counts} | {text: group[0] for group in twins for text in group}


def spells_numbers(texts: Collection[str]) -> bool:
    """Whether text is numbers and words for a gap, as pandas reads a column with a ? in it."""
    present = [text for text in texts if text.lower() not in MISSING_NUMBER]
    return len(present) > 2 and all(
        text.lower() not in BOOLEANS and "," not in text and as_number(text) is not None
        for text in present
    )


def are_dates(texts: Collection[str]) -> bool:
    dates = sum(bool(_DATE.fullmatch(meaning(text))) for text in texts)
    return dates > max(2, len(texts) / 2)


def refuse_amounts_as_text(name: str, counts: Mapping[str, int]) -> None:
    """Refuse dates, and numbers that have units or words among them. Categories would lose them."""
    python, command = "or list it in categorical.", "or name it in --drop or --categorical."
    words = [text for text in counts if as_number(text) is None and not text.isdecimal()]
    many = len(counts) >= min(_FEW_AMOUNTS, sum(counts.values()) / 2)
    units = [found for text in words if (found := _WITH_UNIT.fullmatch(text))]
    if are_dates(counts):
        cause = f"dates or times, such as {listed(words[:1])}. Make them plain numbers,"
    elif many and len(units) > max(2, len(counts) / 2):
        if len({found[2].strip().lower() for found in units}) > _FEW_UNITS:
            return
        cause = f"numbers with a unit or sign, such as {units[0][0]!r}. Make them plain numbers,"
    elif many and words and len(counts) - len(words) > max(2, len(words)):
        word = max(words, key=counts.__getitem__)
        cause = f"numbers, and words such as {listed([word])}. If that marks a gap,"
        python = f"replace it with NaN; {python}"
        command = f"pass {missing_option(name, word)}; {command}"
    else:
        return
    refuse(f"Column {name!r} holds {cause}", python=python, command=command)


# Labels and sites. Only the commands screen these, since an encoder leaves no row out.


def unlabelled(y: Array, name: str) -> Array:
    """A mask of the rows whose class, as text, or amount stands for a missing one."""
    if y.dtype.kind == "f":
        values = y[:, np.newaxis].copy()
        remove_codes(values, [name], ())
        return np.isnan(values[:, 0])
    classes = sorted(set(y))
    gaps, keep = gap_names(classes), f"If it is a class, pass {option('--categorical', name)}."
    for text, code in coded_classes([text for text in classes if text not in gaps]).items():
        if code not in LONG_CODES:
            cause = f"Column {name!r} has {text}, which lies far from its other classes."
            refuse(f"{cause} If it marks a gap, pass {missing_option(name, text)}. {keep}")
        gaps.append(text)
    if gaps:
        warn(f"Column {name!r} has {listed(gaps)}, which is read as missing. {keep}")
    return np.asarray(pd.Series(y, dtype=object).isin(gaps))


def respelled(texts: Array, what: str) -> Array:
    """Classes or sites, with one spelling for each."""
    codes, names = pd.factorize(texts)
    spelling = one_spelling(dict(zip(names, np.bincount(codes).tolist(), strict=True)), what)
    return np.asarray(np.array([spelling[name] for name in names], object)[codes])


def refuse_false_classes(y: Array, sites: Array, name: str) -> None:
    """Refuse a measurement as the class, and a site that writes its classes in another way."""
    keep = f"pass {option('--categorical', name)}."
    codes, classes = pd.factorize(y)
    if is_measurement(list(classes), np.bincount(codes)):
        refuse(
            f"Column {name!r} has {len(classes):,} different numbers, like a measurement. To "
            f"predict the amount, pass --task regression. If each is a class, {keep}"
        )
    pairs = pd.DataFrame({"site": sites, "y": y}).drop_duplicates()
    shared = pairs.y.duplicated(keep=False).groupby(pairs.site).agg(["any", "size"])
    # A site of one class may be a patient with a rare diagnosis. A tiny one differs by chance.
    for site in shared.index[~shared["any"] & (shared["size"] > 1) & (len(shared) > 1)]:
        if np.count_nonzero(sites == site) < _ROWS_PER_SITE:
            continue
        own = pairs.site == site
        refuse(
            f"Site {site!r} shares no class with the others: it has {listed(pairs.y[own])}, and "
            f"they have {listed(pairs.y[~own].unique())}. Write the classes in one way or, if they "
            f"do differ, {keep}"
        )


# Features beside the labels and sites.


# A column of more values than this, or than two for each class, is a measurement.
_FEW_VALUES, _ROWS_PER_VALUE = 10, 5
# A weight in pounds, rounded, has 0.99996 with that in kilograms; a good sensor has 0.999.
_COPY_CORRELATION = 0.9999
# Pounds are 2.2 kilograms. The sites must also be this many deviations apart, on a log scale.
_UNIT_RATIO, _UNIT_DEVIATIONS = 2, 4
_UNIT_ROWS, _ROWS_PER_SITE = 2000, 10
_UNIT_COLUMNS = 500  # the columns of a wider table share a unit, which the first ones show


def _gives_class(column: Array, labels: Array, few: int) -> bool:
    """Whether each of a column's few values has one class. A gap may go with any."""
    codes, levels = pd.factorize(column)
    if not 0 < len(levels) <= min(few, len(column) / _ROWS_PER_VALUE):
        return False
    present = codes >= 0
    class_of = np.zeros(len(levels), int)
    class_of[codes[present]] = labels[present]
    counts = np.bincount(labels[present])
    pure = (class_of[codes[present]] == labels[present]).all()
    return bool(pure and present.mean() > 0.5 and counts.sum() - counts.max() >= _ROWS_PER_VALUE)


def _copies_of_classes(numbers: pd.DataFrame, words: pd.DataFrame, y: Array) -> list[str]:
    labels, classes = pd.factorize(y)
    few, rows = max(_FEW_VALUES, 2 * len(classes)), _sample(len(y))
    sample = numbers.iloc[rows].to_numpy()
    order = np.argsort(sample, axis=0)
    steps = np.diff(np.take_along_axis(sample, order, axis=0), axis=0)
    mixed = ((steps == 0) & (np.diff(labels[rows][order], axis=0) != 0)).any(axis=0)
    doubtful = numbers.columns[~mixed & ((steps > 0).sum(axis=0) < few)]
    columns = {name: numbers[name] for name in doubtful}
    columns |= {name: column.mask(column == "") for name, column in words.items()}
    return [name for name, column in columns.items() if _gives_class(column, labels, few)]


def _copies_of_amounts(numbers: pd.DataFrame, y: Array) -> list[str]:
    def copies(block: Array, target: Array) -> Array:
        present = ~np.isnan(block)
        n = present.sum(axis=0)
        a, b = (np.where(present, v, 0) for v in (block, target[:, np.newaxis]))
        with np.errstate(all="ignore"):  # constant and empty columns
            a, b = ((v - v.sum(axis=0) / n) * present for v in (a, b))
            r = (a * b).sum(axis=0) / np.linalg.norm(a, axis=0) / np.linalg.norm(b, axis=0)
        return np.asarray((np.abs(r) > _COPY_CORRELATION) & (2 * n > len(block)))

    rows, found = _sample(len(y)), []
    for target in [y, np.log(y)] if y.min() > 0 else [y]:
        names = numbers.columns[copies(numbers.iloc[rows].to_numpy(), target[rows])]
        found += list(names[copies(numbers[names].to_numpy(), target)])
    return found


def _warn_of_units(numbers: pd.DataFrame, sites: Array) -> None:
    """Name the columns in which one site's values are a multiple of all the others'."""
    rows = _sample(len(sites), _UNIT_ROWS)
    sample = numbers.iloc[rows, :_UNIT_COLUMNS]
    sample = sample.loc[:, (sample > 0).sum() > 0.9 * sample.count()]
    by_site = np.log(sample.where(sample > 0)).groupby(sites[rows])
    centres = by_site.median().where(by_site.count() >= _ROWS_PER_SITE).dropna(how="all")
    if len(centres) < 2:
        return
    spread, named = by_site.std().median(), defaultdict(list)
    apart = (centres.max() - centres.min() > np.log(_UNIT_RATIO)) & (spread > 0)
    for name in centres.columns[apart]:
        own = centres[name].dropna()
        site = (own - own.median()).abs().idxmax()
        others = own.drop(site)
        gap, noise = abs(own[site] - others.median()), max(spread[name], np.ptp(others))
        if gap > max(np.log(_UNIT_RATIO), _UNIT_DEVIATIONS * noise):
            named[site].append((name, np.exp(own[site] - others.median())))
    for site, found in named.items():
        warn(
            f"Site {site!r} may use another unit in {listed(name for name, _ in found)}: its "
            f"{found[0][0]!r} is {found[0][1]:.3g} times the other sites'. If so, convert it."
        )


def screen_features(
    X: pd.DataFrame,
    y: Array,
    sites: Array,
    label: str,
    kept: Collection[str],
    categorical: Collection[str],
) -> pd.DataFrame:
    """What needs the whole table. Counters go here, as a fold's rows may not show them."""
    is_number = np.array([dtype.kind == "f" for dtype in X.dtypes], bool)
    numbers = X if is_number.all() else X.loc[:, is_number]
    ids = numeric_ids(numbers.to_numpy(), list(numbers.columns), kept)
    words = X.loc[:, ~is_number & ~X.columns.isin(kept)]
    for name in words.columns.difference(categorical, sort=False):
        counts = Counter(filter(None, words[name].tolist()))
        if disclosure.is_identifier(name, counts, chosen=False):
            continue  # which the encoder leaves out, and says so
        refuse_amounts_as_text(name, counts)
        if 2 * len(counts) > len(X) and max(counts.values()) < disclosure.least_rows(len(X)):
            ids[name] = disclosure.FEW_ROWS
    if len(X) >= _FEWEST_ROWS:
        warn_of_ids(ids)
        if skipped := [name for name in numbers.columns if name in ids or name in kept]:
            numbers = numbers.drop(columns=skipped)
        continuous = y.dtype.kind == "f"
        copies = (
            _copies_of_amounts(numbers, y) if continuous else _copies_of_classes(numbers, words, y)
        )
        for name in copies:
            how = "is a rescaled copy of" if continuous else "gives away every row's class in"
            refuse(
                f"Column {name!r} {how} {label!r}. If it comes from the label, pass "
                f"{option('--drop', name)}. If it is known before the label is, pass "
                f"{option('--feature', name)}."
            )
        _warn_of_units(numbers, sites)
    counters = [name for name, why in ids.items() if why == disclosure.COUNTER]
    return X.drop(columns=counters) if 0 < len(counters) < X.shape[1] else X
