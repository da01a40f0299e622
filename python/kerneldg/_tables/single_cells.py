"""The cells of AnnData files, as training features and as a model's new rows."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
import pandas as pd

from .._base import Array, Rows
from .._base.checks import warn
from .._base.genes import FEWEST_GENES, are_counts, are_logarithms, find_genes, gather, single_names
from .._base.rows import dense, stack
from .._base.text import NameIndex, counted, first_spellings, listed
from .._estimators.preprocessing.gene_encoder import GeneEncoder, genes_at, places_of
from .._estimators.preprocessing.table_encoder import TableEncoder
from .chunks import ReadOptions
from .columns import find_columns
from .h5ad import open_matrix, read_obs
from .limits import MOST_CELLS, TableError, check_limit, check_room
from .missing_option import with_column_names
from .new_rows import NewRows, Schema, has_labels, read_y
from .values import Values, texts
from .whole_file import WholeFile


def _shared_genes(files: list[WholeFile], names: list[list[str]], drop: Sequence[str]) -> list[str]:
    singles = [single_names(own) for own in names]
    for file, own, single in zip(files, names, singles, strict=True):
        if repeated := sorted(set(own) - set(single)):
            warn(
                f"{file.path}: left out the genes whose names are repeated or empty: "
                f"{listed(repeated)}. AnnData's var_names_make_unique() would keep them."
            )
    known = set().union(*names, *(file.head.names for file in files))
    if unknown := [name for name in drop if name not in known]:
        raise TableError(f"--drop names {listed(unknown)}, which is in neither var nor obs.")
    shared = [name for name in singles[0] if all(name in single for single in singles)]
    if 2 * len(shared) < min(map(len, singles)):
        raise TableError(
            f"The files share only {counted(len(shared), 'gene')}. All must name genes in the "
            "same way, such as by symbol or by Ensembl id."
        )
    if partial := sorted(set().union(*singles) - set(shared)):
        warn(f"Left out {counted(len(partial), 'gene')} that some file lacks: {listed(partial)}.")
    if not (genes := [name for name in shared if name not in drop]):
        raise TableError(f"{files[0].path} has no column left to learn from.")
    return genes


def read_genes(
    files: list[WholeFile], drop: Sequence[str], categorical: Sequence[str], options: ReadOptions
) -> tuple[Rows, list[str]]:
    """The cells that are left in the files' `obs`, and the genes that all the files have."""
    if categorical:
        raise TableError("--categorical does not apply to h5ad, whose features are all amounts.")
    names, size, titles = [], 0, {}
    for file in files:
        with open_matrix(file.path, options, len(file.head.lines)) as matrix:
            names.append(matrix.names)
            titles[matrix.title] = file.path
            check_limit(size := size + matrix.size, MOST_CELLS, "stored values", "The input")
            check_room(36 * size, file.path)  # the bands, the whole and the features
    if len(titles) > 1:
        meanings = " and ".join(f"{title} in {path}" for title, path in titles.items())
        raise TableError(f"--layer {options.layer} is {meanings}. Give the files one layout.")
    genes, parts = _shared_genes(files, names, drop), []
    raw = logged = None
    for file, own in zip(files, names, strict=True):
        kept = np.zeros(len(file.head.lines), bool)
        kept[np.concatenate([cells.lines for cells in file.chunks]) - 1] = True
        places = find_genes(own, genes, file.path)
        with open_matrix(file.path, options, len(kept)) as matrix:
            bands = [X[np.flatnonzero(kept[rows])][:, places] for rows, X in matrix.bands()]
        parts += bands
        if len(files) > 1 and len(genes) >= FEWEST_GENES:
            raw = file.path if all(map(are_counts, bands)) else raw
            logged = file.path if any(map(are_logarithms, bands)) else logged
        if raw and logged:
            raise TableError(
                f"{raw} holds raw counts, but {logged} logged or scaled values. Give all the files "
                "the same treatment, or name a layer of counts with --layer."
            )
    return stack(parts), genes


def read_new_cells(
    path: Path,
    schema: Schema,
    options: ReadOptions,
    keep: Sequence[str] = (),
    *,
    ids: bool = False,
    encoder: TableEncoder | None = None,
    y_as: type | None = None,
) -> Iterator[NewRows]:
    """Yield the cells in order, as `read_new_rows` does, with their names as the first kept column.

    For a `GeneEncoder`, X is a matrix of all its columns, sparse if the file's is. Otherwise it is
    a data frame, and the columns that are not genes come from `obs`.
    """
    (obs,) = read_obs(path, options)
    index, copied_columns = NameIndex(obs.names), dict.fromkeys([0, *find_columns(obs, keep)])
    kept = [(obs.names[j], texts(obs.columns[j])) for j in copied_columns]
    groups = None
    if schema.domain is not None and index.matches(schema.domain):
        with nullcontext() if ids else suppress(ValueError):
            written = texts(obs.columns[find_columns(obs, [schema.domain], positions=False)[0]])
            sites = first_spellings([written])
            groups = np.array([sites[text] for text in written], object)
    known = {*schema.columns, schema.label or "", schema.domain or ""}
    labelled, y = has_labels(obs, index, schema.label), None
    if y_as:
        (label,) = find_columns(obs, [schema.label or ""], positions=False)
        missing = with_column_names(options.missing, [obs], known)
        y = read_y(obs, label, Values(".", missing, obs.names), y_as)
    with open_matrix(path, options, len(obs.lines)) as matrix:
        present = set(names := matrix.names_like(schema.numeric))
        beside: dict[str, Array] = {}
        if not isinstance(encoder, GeneEncoder):
            values = Values(".", with_column_names(options.missing, [obs], known), obs.names)
            amounts = [name for name in schema.numeric if name not in present and name in obs.names]
            for wanted, read in (amounts, values.numbers), (schema.categorical, values.categories):
                found = find_columns(obs, wanted, positions=False)
                beside |= {name: read(obs, j) for name, j in zip(wanted, found, strict=True)}
        genes = [name for name in schema.numeric if name not in beside]
        if not schema.named and not present & set(genes):
            if len(names) != len(schema.columns):
                raise TableError(
                    f"{path} has {counted(len(names), 'column')}, but the model takes "
                    f"{len(schema.columns):,}, which it knows only by position."
                )
            warn(f"The model has no names for its columns, so those of {path} go by position.")
            places = find_genes(schema.columns, genes, path)
        elif encoder is None and (absent := set(genes) - set(single_names(names))):
            raise TableError(f"{path} lacks or repeats {listed(sorted(absent))}.")
        elif isinstance(encoder, GeneEncoder):
            places = places_of(encoder, names, path)
        else:
            places = find_genes(names, genes, path)
        of_genes = isinstance(encoder, GeneEncoder)
        place = single_names(genes)
        spread = np.array([place.get(name, -1) for name in encoder.columns_] if encoder else [])
        for rows, band in matrix.bands(0 if of_genes else len(genes)):
            if isinstance(encoder, GeneEncoder):
                X = gather(genes_at(encoder, band, places, path), spread, np.zeros(len(spread)))
            else:
                X = np.where(places < 0, np.nan, dense(band[:, np.maximum(places, 0)]))
                others = pd.DataFrame({name: column[rows] for name, column in beside.items()})
                X = pd.concat([pd.DataFrame(X, columns=genes), others], axis=1)
            copied = [(name, column[rows]) for name, column in kept]
            own = None if groups is None else groups[rows]
            yield NewRows(X, copied, own, labelled, None if y is None else y[rows])
