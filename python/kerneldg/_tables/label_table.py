"""Joining a second table, which holds the labels, to the rows of the data.

The id 7 matches 7.0, but not 007. Ids that only one table has draw a warning, as do repeats; an id
that the second table repeats with different values is an error. --domain and --weight are looked
for in the second table first. Only --decimal, --encoding and --missing apply to reading it.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._base import Array
from .._base.checks import warn
from .._base.text import NameIndex, as_text, counted, listed, meaning
from .chunks import ReadOptions
from .columns import find_columns, is_position
from .likely_mistakes import ID_NAME, are_row_names
from .limits import TableError, TableNote
from .spelling import is_word
from .whole_file import WholeFile


class _Ids(NamedTuple):
    """What may name the rows of the data."""

    name: str
    keys: Array  # for the rows of all the files
    places: list[int]  # the column in each file; none if the ids are the files' names
    sure: bool  # whether these are ids even if the other table has none of them


def has_column(table: WholeFile, name: str) -> bool:
    return is_position(name) or bool(NameIndex(table.head.names).matches(as_text(name)))


def read_label_table(path: Path, wanted: list[str], options: ReadOptions) -> WholeFile:
    """Read the table that has the label, `wanted[0]`. Options on layout are about the data only."""
    own = ReadOptions(
        decimal=options.decimal,
        encoding=options.encoding,
        expected=tuple(name for name in wanted if not is_position(name)),
        every_record=True,
    )
    table = WholeFile(path, [], own, 0)
    if table.head.sep == " " and path.suffix.lower() == ".csv":  # one column, as in: B cells
        table = WholeFile(path, [], own := replace(own, sep=","), 0)
    by_name = has_column(table, wanted[0]) and not is_position(wanted[0])
    if len(table.head.names) == 1 and table.head.named and not by_name:
        bare = WholeFile(path, [], replace(own, header=False), 0)
        if len(bare) > len(table) + 1:  # the first word comes again, so it is a label
            table = bare
    find_columns(table.head, wanted[:1])
    return table


def _keys(file: WholeFile, j: int) -> Array:
    """A column's ids, with one spelling for 7 and 7.0."""
    texts = file.text(j)
    keys = {text: meaning(text) for text in set(texts)}
    return np.array([keys[text] for text in texts], object)


def _are_amounts(keys: Array) -> bool:
    numbers = pd.to_numeric(keys, errors="coerce")
    return bool((numbers % 1 > 0).mean() > 0.5)


def _column(files: list[WholeFile], j: int, *, sure: bool) -> _Ids:
    name = files[0].head.names[j]
    places = [j, *(find_columns(file.head, [name], positions=False)[0] for file in files[1:])]
    keys = np.concatenate([_keys(file, at) for file, at in zip(files, places, strict=True)])
    return _Ids(name, keys, places, sure)


def _candidates(files: list[WholeFile], table: WholeFile, keys: dict[int, Array]) -> Iterator[_Ids]:
    """The columns that may hold ids, and the files' names, as a sample sheet lists them."""
    head, known = files[0].head, set().union(*keys.values())
    shared = NameIndex(table.head.names[j] for j in keys if table.head.named and head.named)
    for j, name in enumerate(head.names):
        if shared.matches(name) and name != "column1":
            yield _column(files, j, sure=bool(ID_NAME.search(name)) or not j)
        elif not j or name in head.aside or ID_NAME.search(name):
            if are_row_names(texts := files[0].text(j)):
                yield _column(files, j, sure=is_word(texts[0]) or bool(ID_NAME.search(name)))
        elif isinstance(cell := head.columns[j][0], str) and cell in known and is_word(cell):
            yield _column(files, j, sure=False)
    if len(files) > 1:
        for part in ("name", "stem"):
            names = np.array([meaning(as_text(getattr(file.path, part))) for file in files], object)
            yield _Ids("the file's name", np.repeat(names, list(map(len, files))), [], False)


def _choose(
    files: list[WholeFile], table: WholeFile, used: list[int], chosen: str | None
) -> tuple[_Ids, int] | None:
    """The data's ids and the table's column that holds most of them, if both have ids."""
    keys = {j: _keys(table, j) for j in range(len(table.head.names)) if j != used[0]}
    if chosen is not None and has_column(table, chosen):
        (j,) = find_columns(table.head, [chosen])
        keys = {j: _keys(table, j)}
    else:
        keys = {
            j: own
            for j, own in keys.items()
            if (2 * len(set(own)) > len(own) and not _are_amounts(own))
            or (j not in used and ID_NAME.search(table.head.names[j]))
        }
    if chosen is not None and (has_column(files[0], chosen) or not has_column(table, chosen)):
        candidates = [_column(files, find_columns(files[0].head, [chosen])[0], sure=True)]
    else:
        candidates = list(_candidates(files, table, keys)) if keys else []
    pairs = []
    for ids, j in product(candidates, keys):
        shared = (set(ids.keys) & set(keys[j])) - {""}
        if ids.sure or 2 * len(shared) > min(len(set(ids.keys)), len(set(keys[j]))):
            same_name = NameIndex([ids.name]).matches(table.head.names[j]) and ids.name != "column1"
            # Row numbers match one another whatever the rows are, so real ids come first.
            real = bool(shared) and (ids.sure or bool(same_name))
            pairs.append(((real, len(shared), bool(same_name)), ids, j))
    if not pairs:
        if chosen is not None:
            raise TableError(f"{files[0].path} and {table.path} do not both have ids {chosen!r}.")
        return None
    (_, count, _), ids, j = max(pairs, key=lambda pair: pair[0])
    if not count:
        counts_up = (np.diff(pd.to_numeric(keys[j], errors="coerce")) == 1).all()
        if chosen is None and [*keys] == [0] and counts_up and table.has_row_names():
            return None  # the table only numbers its rows, as R and pandas do by default
        raise TableError(
            f"No id in {files[0].path}, such as {listed(ids.keys[:2])}, is in {table.path}, which "
            f"has {listed(keys[j][:2])}. Spell them alike, or name their column with --id."
        )
    return ids, j


def _by_id(ids: _Ids, table: WholeFile, j: int, used: list[int]) -> Array:
    """The table's row for each row of the data, or -1."""
    frame = pd.DataFrame({k: _keys(table, k) for k in {j, *used}})
    frame = frame[frame[j] != ""]
    distinct = frame.drop_duplicates()
    if len(clashing := distinct[j][distinct[j].duplicated()].unique()):
        raise TableError(
            f"{table.path} repeats {counted(len(clashing), 'id')} with different values: "
            f"{listed(clashing)}. Keep one row for each, or name other ids with --id."
        )
    if len(repeated := frame[j][frame[j].duplicated()].unique()):
        warn(f"{table.path} repeats {listed(repeated)}, with the same values.")
    warn(f"{table.path}: {table.head.names[j]!r} is matched with {ids.name!r}.", TableNote)
    found = pd.Index(distinct[j]).get_indexer(ids.keys)
    if len(absent := pd.unique(ids.keys[found < 0])):
        warn(f"{table.path} lacks {counted(len(absent), 'id')} of the data: {listed(absent)}.")
    if len(unused := distinct[j][~distinct[j].isin(ids.keys)]):
        warn(f"The data lack {counted(len(unused), 'id')} of {table.path}: {listed(unused)}.")
    matched = pd.Series(ids.keys[found >= 0])
    if ids.places and len(repeated := matched[matched.duplicated()].unique()):
        warn(f"The data repeat the ids {listed(repeated)}. Rows with one id get one label.")
    return np.where(found < 0, -1, distinct.index.to_numpy()[found])


def _join(
    files: list[WholeFile], table: WholeFile, wanted: list[str], chosen: str | None
) -> Iterator[WholeFile]:
    used = find_columns(table.head, [name for name in wanted if has_column(table, name)])
    sizes = list(map(len, files))
    if pair := _choose(files, table, used, chosen):
        rows = _by_id(pair[0], table, pair[1], used)
        for file, place in zip(files, pair[0].places, strict=False):
            file.taken.add(place)
    else:
        names = listed((file.path.name for file in files), 3)
        if any(file.path.is_dir() for file in files):
            raise TableError(f"Partitions change the order of rows, so {table.path} needs ids.")
        if sum(sizes) != len(table):
            raise TableError(
                f"{table.path} has {counted(len(table), 'row')} for the {sum(sizes):,} of {names}, "
                "and they share no ids. Name the ids with --id, or give one row for each, in order."
            )
        warn(f"{table.path} shares no ids with {names}, so rows are matched by order.", TableNote)
        rows = np.arange(len(table))
    for file, own in zip(files, np.split(rows, np.cumsum(sizes)[:-1]), strict=True):
        file.report_left_out(own >= 0, f"an id that {table.path} lacks")
        file.keep_rows(own >= 0)
        yield table.at(own[own >= 0])


def join(
    files: list[WholeFile], tables: list[WholeFile], wanted: list[str], chosen: str | None
) -> list[WholeFile]:
    """For each file, the tables' rows in its order. Rows that have none are taken out of the file.

    `wanted` are the columns to look for, with the label first; `chosen` is that of the ids.
    """
    if len(tables) == 1:
        return list(_join(files, tables[0], wanted, chosen))
    if len(tables) != len(files):
        raise TableError(
            f"--labels gives {len(tables):,} tables for {counted(len(files), 'file')}. Give one "
            "for all, or one for each in the same order."
        )
    pairs = zip(files, tables, strict=True)
    return [rows for file, table in pairs for rows in _join([file], table, wanted, chosen)]
