"""The features of training files, as one data frame of floats and text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._base import Array
from .._base.checks import warn
from .._base.text import first_spellings, listed
from .._estimators.preprocessing.screening import are_dates
from .columns import find_columns
from .fcs import panel, with_names_of
from .limits import TableError, TableNote
from .whole_file import WholeFile


def _optional_columns(files: list[WholeFile], names: Sequence[str]) -> list[set[int]]:
    """Each file's columns among `names`, each of which must be in at least one file."""
    found: list[set[int]] = [set() for _ in files]
    for name in names:
        errors = []
        for file, own in zip(files, found, strict=True):
            try:
                own.update(find_columns(file.head, [name], repeats=True))
            except ValueError as error:
                errors.append(error)
        if len(errors) == len(files):
            raise errors[0]
    return found


def _has_dated_rows(file: WholeFile) -> bool:
    """Whether the first column has no name and holds dates, as pandas writes a time index."""
    unnamed = file.head.named and file.head.names[0] == "column1" and 0 not in file.taken
    return unnamed and are_dates(set(file.text(0)))


def _feature_columns(
    files: list[WholeFile], left_out: list[set[int]], forced: list[set[int]]
) -> list[list[int]]:
    """For each file, where the features are, in the first file's order."""
    first = files[0]
    names: list[str] = []
    places: list[list[int]] = []
    for file, dropped, chosen in zip(files, left_out, forced, strict=True):
        if 0 not in dropped | chosen and (file.has_row_names() or _has_dated_rows(file)):
            warn(f"{file.path}: the first column holds row names, and is left out.", TableNote)
            dropped.add(0)
        head, others = file.head, dropped | file.taken
        own = [j for j, n in enumerate(head.names) if j not in others and n not in head.aside]
        if head.sparse and 0 in own:
            warn(f"{file.path}: its labels are taken as a feature. Did you mean --label label?")
        if head.named != first.head.named:
            raise TableError(f"Only one of {first.path} and {file.path} has a header.")
        if not head.named and len(head.names) != len(first.head.names):
            raise TableError(
                f"{file.path} has {len(head.names)} columns, but {first.path} has "
                f"{len(first.head.names)}."
            )
        names = names if places else [head.names[j] for j in own]
        renamed = with_names_of(head, names, panel(first.head))
        places.append(find_columns(renamed, names, positions=False))
        if extra := sorted(set(own) - set(places[-1])):
            raise TableError(
                f"{file.path} has {listed(head.names[j] for j in extra)}, which {first.path} "
                "lacks. Leave that out with --drop."
            )
    if not names:
        raise TableError(f"{first.path} has no column left to learn from.")
    return places


def joined(parts: Sequence[Array]) -> Array:
    """The files' texts as one column, with each value spelled as where it first occurs."""
    spelling = first_spellings(parts)
    if all(text == first for text, first in spelling.items()):
        return np.concatenate(parts, dtype=object)
    return np.array([spelling[text] for part in parts for text in part], object)


def _are_numbers(files: list[WholeFile], places: Array) -> Array:
    """Which features hold numbers more than words. `places` has a row for each file."""
    parts = [(f, cells, own) for f, own in zip(files, places, strict=True) for cells in f.chunks]
    found = np.ones(places.shape[1], bool)
    for file, cells, own in parts:
        found[found] = file.values.only_numbers(cells, own[found].tolist())
    for i in np.flatnonzero(~found):
        counts = [file.values.count(cells, own[i]) for file, cells, own in parts]
        numbers, booleans, words = np.sum(counts, axis=0)
        # Booleans are categories, unless some are written as 0 or 1.
        found[i] = numbers >= booleans + words or (numbers and not words)
    return found


def _numbers(files: list[WholeFile], places: Array) -> Array:
    """A row of floats for each feature."""
    remedy = ", or name the column in --categorical or --drop"
    values, start = np.empty((places.shape[1], sum(map(len, files)))), 0
    for file, own in zip(files, places.tolist(), strict=True):
        file.values.settle_mark(file.chunks, own)
        for cells in file.chunks:
            rows = slice(start, start := start + len(cells.lines))
            values[:, rows] = file.values.many_numbers(cells, own, remedy)
    return values


def read_features(
    files: list[WholeFile], drop: Sequence[str], categorical: Sequence[str], kept: Sequence[str]
) -> tuple[Any, list[str], list[str]]:
    """Every column that has no other role, and the names of those in `categorical` and `kept`."""
    left_out, forced, keep = (_optional_columns(files, said) for said in (drop, categorical, kept))
    named = [a | b for a, b in zip(forced, keep, strict=True)]
    places = np.array(_feature_columns(files, left_out, named))
    names = np.array(files[0].head.names, object)[places[0]]
    chosen = np.isin(places[0], list(forced[0]))
    numeric = ~chosen
    numeric[numeric] = _are_numbers(files, places[:, numeric])
    values = _numbers(files, places[:, numeric])
    for name in names[numeric][np.isnan(np.fmax.reduce(values, axis=1))]:
        warn(f"Column {name!r} has no values, so it is left out.")
    X, words = pd.DataFrame(values.T, columns=names[numeric].tolist(), copy=False), {}
    for i in np.flatnonzero(~numeric):
        parts = [
            np.concatenate([file.values.categories(cells, j) for cells in file.chunks])
            for file, j in zip(files, places[:, i], strict=True)
        ]
        words[names[i]] = joined(parts)
    X = pd.concat([X, pd.DataFrame(words)], axis=1)[names.tolist()] if words else X
    return X, names[chosen].tolist(), names[np.isin(places[0], list(keep[0]))].tolist()
