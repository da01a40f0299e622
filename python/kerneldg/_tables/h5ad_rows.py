"""The cells of an h5ad file, as a model's new rows."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
import pandas as pd

from .._base import Array
from .._base.checks import warn
from .._base.genes import find_genes, gather, single_names
from .._base.rows import dense
from .._base.text import NameIndex, counted, first_spellings, listed
from .chunks import ReadOptions
from .columns import find_columns
from .h5ad import open_matrix, read_obs
from .limits import TableError
from .missing_option import with_column_names
from .new_rows import NewRows, Schema
from .values import Values, texts


def read_new_cells(
    path: Path,
    schema: Schema,
    options: ReadOptions,
    keep: Sequence[str] = (),
    *,
    ids: bool = False,
    fills_gaps: bool = False,
    medians: tuple[list[str], Array] | None = None,
) -> Iterator[NewRows]:
    """Yield the cells in order, as `read_new_rows` does, with their names as the first kept column.

    `medians` has all the columns of a model that takes a matrix, and a value for each that it
    reads. X is then that matrix, sparse if the file's is. Otherwise it is a data frame, and the
    columns that are not genes come from `obs`.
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
    with open_matrix(path, options, len(obs.lines)) as matrix:
        present = set(names := matrix.names_like(schema.numeric))
        beside: dict[str, Array] = {}
        if medians is None:
            known = {*schema.columns, schema.label or "", schema.domain or ""}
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
        elif not fills_gaps and (absent := set(genes) - set(single_names(names))):
            raise TableError(f"{path} lacks or repeats {listed(sorted(absent))}.")
        else:
            places = find_genes(names, genes, path)
        fill = np.full(len(genes), np.nan)
        if medians is not None:
            at = find_genes(medians[0], genes, "The model")
            own, places, fill = places, np.full(len(medians[0]), -1), np.zeros(len(medians[0]))
            places[at], fill[at] = own, medians[1]
        for rows, band in matrix.bands(len(genes) if medians is None else 0):
            if medians is None:
                X = np.where(places < 0, fill, dense(band[:, np.maximum(places, 0)]))
                others = pd.DataFrame({name: column[rows] for name, column in beside.items()})
                X = pd.concat([pd.DataFrame(X, columns=genes), others], axis=1)
            else:
                X = gather(band, places, fill)
            copied = [(name, column[rows]) for name, column in kept]
            yield NewRows(X, copied, None if groups is None else groups[rows])
