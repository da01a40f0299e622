"""Warnings about training data that can be read, but are probably not what was meant."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from .._base import Array
from .._base.checks import warn
from .._base.text import listed, loose
from .limits import CHUNK_CELLS
from .spelling import is_word

# In a shorter table, a measurement is too often distinct in every row.
_FEWEST_ROWS = 20
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index|uuid|row))$|[a-z](Id|ID)$|^Unnamed: \d+$")
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}\b.*|\d\d?:\d\d\b.*")
_WITH_UNIT = re.compile(r"[-+(<>]?\s?[$\u20ac\u00a3\u00a5]?\s?-?\d[\d.,' ]{0,30}\D{0,8}")


def warn_of_twins(names: Iterable[str], what: str) -> None:
    """Warn of names that may be one and the same."""
    alike = defaultdict(list)
    for name in names:
        alike[loose(name)].append(name)
    if twins := [group for group in alike.values() if len(group) > 1]:
        more = f" So do {len(twins) - 1:,} more sets." if len(twins) > 1 else ""
        warn(
            f"The {what} {listed(twins[0])} differ only in case, spaces or spelling, and are "
            f"kept apart.{more}"
        )


def _is_counter(values: Array) -> Array:
    """Whether the last axis counts up by one, even if it restarts in each file."""
    steps = np.diff(values)
    return np.asarray(np.count_nonzero(steps == 1, axis=-1) > 0.9 * steps.shape[-1])


def _number_rows(names: Array, values: Array) -> Array:
    """Which of these features, a row of whole numbers each, look like ids."""
    n, ordered = values.shape[1], np.sort(values)
    distinct = 1 + np.count_nonzero(np.diff(ordered), axis=1)
    close = (np.ptp(values, axis=1) < 2 * n) | (values == ordered).all(axis=1)
    named = np.array([bool(ID_NAME.search(name)) for name in names], bool)
    return np.asarray(
        _is_counter(values) | np.where(named, distinct > n / 2, (distinct == n) & close)
    )


def _warn_of_id(name: str) -> None:
    warn(f"Column {name!r} looks like a row id, which says nothing of new rows. See --drop.")


def are_row_names(texts: Array) -> bool:
    """Whether cells count the rows, or give each a whole number or a word of its own."""
    distinct = len(set(texts)) == len(texts)
    if all(text.isdecimal() and len(text) < 19 for text in texts):
        return distinct or bool(_is_counter(texts.astype(np.int64)))
    return distinct and all(map(is_word, texts))


def check_numbers(names: Array, values: Array) -> None:
    """Warn of features, a row of floats each, that would mislead."""
    step = 1 + CHUNK_CELLS // values.shape[1]
    for start in range(0, len(names), step):
        own, block = names[start : start + step], values[start : start + step]
        for name in own[np.isnan(block).all(axis=1)]:
            warn(f"Column {name!r} has no values, so it is left out.")
        if block.shape[1] >= _FEWEST_ROWS:
            whole = (block == np.floor(block)).all(axis=1)
            for name in own[whole][_number_rows(own[whole], block[whole])]:
                _warn_of_id(name)


def check_categories(name: str, values: Array, *, chosen: bool) -> None:
    """Warn of a column of text that would mislead. `chosen` marks --categorical."""
    counts = Counter(filter(None, values))
    warn_of_twins(sorted(counts), f"categories of {name!r},")
    if chosen:
        return
    words = [text for text in counts if is_word(text)]
    if len(counts) - len(words) > max(2, len(words)):
        commonest = listed([max(words, key=counts.__getitem__, default="")])
        warn(
            f"Column {name!r} holds numbers, but more often words, and is read as categories. If "
            f"{commonest} marks a gap, pass --missing {commonest}; or name it in --categorical."
        )
        return
    for pattern, kind in ((_DATE, "dates or times"), (_WITH_UNIT, "numbers with a unit or sign")):
        alike = [text for text in counts if pattern.fullmatch(text)]
        if len(alike) > max(2, len(counts) / 2):
            warn(
                f"Column {name!r} holds {kind}, such as {listed(alike[:1])}, and is read as "
                "categories. Make them plain numbers, or name it in --drop or --categorical."
            )
            return
    if len(values) >= _FEWEST_ROWS and len(counts) > len(values) / 2:
        _warn_of_id(name)
