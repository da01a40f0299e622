"""The matrices of h5ad files, as training features."""

from collections.abc import Sequence

import numpy as np

from .._base import Rows
from .._base.checks import warn
from .._base.genes import find_genes, single_names
from .._base.rows import stack
from .._base.text import counted, listed
from .chunks import ReadOptions
from .h5ad import open_matrix
from .limits import MOST_CELLS, TableError, check_limit, check_room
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
    names, size = [], 0
    for file in files:
        with open_matrix(file.path, options, len(file.head.lines)) as matrix:
            names.append(matrix.names)
            check_limit(size := size + matrix.size, MOST_CELLS, "stored values", "The input")
            check_room(36 * size, file.path)  # the bands, the whole and the features
    genes, parts = _shared_genes(files, names, drop), []
    for file, own in zip(files, names, strict=True):
        kept = np.zeros(len(file.head.lines), bool)
        kept[np.concatenate([cells.lines for cells in file.chunks]) - 1] = True
        places = find_genes(own, genes, file.path)
        with open_matrix(file.path, options, len(kept)) as matrix:
            parts += [X[np.flatnonzero(kept[rows])][:, places] for rows, X in matrix.bands()]
    return stack(parts), genes
