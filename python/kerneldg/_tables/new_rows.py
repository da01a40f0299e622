"""Streaming the columns that a model needs from a file of new rows."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._base import Array
from .._base.checks import warn
from .._base.text import NameIndex, as_number, as_text, first_spellings, listed, position_names
from .chunks import Chunk, ReadOptions
from .columns import find_columns, is_position
from .fcs import with_names_of
from .files import read_cells
from .limits import TableError, TableNote
from .missing_option import with_column_names
from .values import Values, texts

# Of each chunk's rows, to tell whether a file has labels.
_LOOKED_AT = 1000


@dataclass(frozen=True)
class Schema:
    """The columns that a model reads, and the file that it was trained on."""

    numeric: list[str]
    categorical: list[str]
    columns: list[str]  # all those of the training file, in its order
    named: bool
    label: str | None = None
    domain: str | None = None
    markers: dict[str, str] = field(default_factory=dict)  # if it was an FCS file


@dataclass(frozen=True, eq=False)
class NewRows:
    """A chunk: the model's columns, the columns to copy, and the domains if the file has them."""

    X: Any
    kept: list[tuple[str, Array]]
    groups: Array | None
    labelled: bool = False  # whether the label's column is there, and not empty
    y: Array | None = None  # if asked for: text, or floats


def has_labels(cells: Chunk, index: NameIndex, label: str | None) -> bool:
    found = index.matches(label) if label else []
    return any(any(texts(cells.columns[j][:_LOOKED_AT])) for j in found)


def read_y(cells: Chunk, j: int, values: Values, y_as: type) -> Array:
    """A column of labels as `str`, with "" for a gap, or as `float`."""
    if y_as is str:
        return texts(cells.columns[j], values.missing[j])
    values.settle_mark([cells], [j])
    return values.numbers(cells, j)


def _starts_with_a_grid(cells: Chunk, schema: Schema) -> bool:
    """Whether the first row is wavelengths or the like, over the span of the model's own."""
    known = np.array([as_number(name) for name in schema.numeric], float)
    first = np.array([as_number(as_text(column[0])) for column in cells.columns], float)
    known, first = known[~np.isnan(known)], first[~np.isnan(first)]
    if min(len(known), len(first)) < 3 or not ((steps := np.diff(first)) * steps[0] > 0).all():
        return False
    return bool(first.min() <= known.max() and first.max() >= known.min())


def _names_by_position(cells: Chunk, schema: Schema, options: ReadOptions) -> list[str]:
    """Names for a file that has none, from the one layout of the training file that fits it."""
    width = len(cells.names) - len(cells.aside)
    if schema.named and options.header is not False:
        if _starts_with_a_grid(cells, schema):
            first = listed(as_text(column[0]) for column in cells.columns)
            raise TableError(
                f"{cells.source} has the columns {first}, but the model reads "
                f"{listed(schema.numeric)}. Resample the rows to the model's columns."
            )
        raise TableError(
            f"{cells.source} has no header with the model's columns, such as "
            f"{listed([*schema.numeric, *schema.categorical][:3])}. If its first line is data, "
            "in the order of the training file, pass --no-header. If it holds names, change them."
        )
    used = {*schema.numeric, *schema.categorical}
    layouts = [
        schema.columns,
        [name for name in schema.columns if name != schema.label],
        [name for name in schema.columns if name not in (schema.label, schema.domain)],
        [name for name in schema.columns if name in used],
    ]
    padded = not any(map(as_text, cells.columns[width - 1]))  # by a trailing separator
    for size in (width, width - 1) if padded else (width,):
        for names in layouts:
            if len(names) == size:
                if absent := sorted(set(schema.columns) - set(names)):
                    warn(
                        f"{cells.source} is read as the training columns without {listed(absent)}.",
                        TableNote,
                    )
                return [*names, *[""] * (width - size), *cells.names[width:]]
    sizes = " or ".join(map(str, sorted({len(names) for names in layouts})))
    raise TableError(f"{cells.source} has no header and {width} columns; the model takes {sizes}.")


def read_new_rows(
    path: Path,
    schema: Schema,
    options: ReadOptions,
    keep: Sequence[str] = (),
    *,
    ids: bool = False,
    also: Sequence[str] = (),
    y_as: type | None = None,
) -> Iterator[NewRows]:
    """Yield the file's rows in order.

    With `ids`, a domain column that cannot be read is refused. Those of the columns `also` that the
    file has join X, as text. With `y_as`, the file must have the label.
    """
    wanted = [*schema.numeric, *schema.categorical]
    expected = [*wanted, *(name for name in keep if not is_position(name))]
    chunks = read_cells(path, replace(options, expected=tuple(expected), every_record=True))
    head = next(chunks)
    names = head.names if head.named else _names_by_position(head, schema, options)
    renamed = with_names_of(replace(head, names=names), wanted, schema.markers)
    names = renamed.names
    if head.named and not schema.named and not set(names) & set(position_names(len(names))):
        raise TableError(
            f"{path} has a header, but the model knows its columns only by position. Pass "
            "--skip-rows 1 --no-header if they are in the order of the training file."
        )
    places = find_columns(renamed, wanted, positions=False)
    numeric = places[: len(schema.numeric)]
    worded = dict(zip(schema.categorical, places[len(numeric) :], strict=True))
    kept = find_columns(head, keep)
    label = find_columns(renamed, [schema.label or ""], positions=False)[0] if y_as else 0
    domain = None
    if schema.domain is not None and NameIndex(names).matches(schema.domain):
        with nullcontext() if ids else suppress(ValueError):
            (domain,) = find_columns(renamed, [schema.domain], positions=False)
    index = NameIndex(names)
    extra = {name: found[0] for name in also if len(found := index.matches(name)) == 1}
    missing = with_column_names(
        options.missing, [renamed], {*schema.columns, schema.label or "", schema.domain or ""}
    )
    values, seen = Values(options.decimal, missing, names), np.zeros(len(numeric), bool)
    sites: dict[str, str] = {}  # each spelling so far, and the first with its meaning
    for cells in chain([head], chunks):
        values.settle_mark([cells], numeric)
        numbers = values.many_numbers(cells, numeric)
        gaps = np.isnan(numbers)
        seen |= ~gaps.all(axis=1)
        words = {name: values.categories(cells, j) for name, j in (worded | extra).items()}
        X = pd.DataFrame(numbers.T, columns=schema.numeric, copy=False)
        X = pd.concat([X, pd.DataFrame(words)], axis=1) if words else X
        blank = np.logical_and.reduce([gaps.all(axis=0), *(words[name] == "" for name in worded)])
        if blank.any():
            warn(
                f"{path}, {cells.unit} {cells.lines[blank.argmax()]}: every column that the model "
                "reads is missing, so the answer for such a row says nothing about it."
            )
        groups = None
        if domain is not None:
            written = texts(cells.columns[domain])
            sites = first_spellings([chain(sites, written)])
            groups = np.array([sites[text] for text in written], object)
        copied = [(head.names[j], texts(cells.columns[j])) for j in kept]
        y = read_y(cells, label, values, y_as) if y_as else None
        yield NewRows(X, copied, groups, has_labels(cells, index, schema.label), y)
    if not seen.all():
        empty = listed(np.array(schema.numeric)[~seen])
        warn(f"{path} has no values in {empty}; every row gets the training median there.")
