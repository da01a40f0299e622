"""`TableEncoder`'s treatment of numbers, for a wide matrix that may be sparse."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis, min_max_axis
from sklearn.utils.validation import check_array, check_is_fitted

from ..._base import Array, Rows
from ..._base.checks import check_choice, check_number
from ..._base.frames import as_pandas, column_names, with_names
from ..._base.genes import find_genes, gather
from ..._base.rows import column_blocks, dense, is_sparse
from ..._base.text import LARGEST_NUMBER, NameIndex, position_names
from ..._model.record import Step, through
from ..._model.steps import Scale, Table
from ..base import all_or_nothing
from ..parameters import with_parameters
from . import disclosure
from .table_encoder import Categories, TableEncoder, read_columns

_VALUES_AT_ONCE = 2**18


def _of_columns(step: Any, columns: Array) -> Step:
    """A step that treats each column on its own, for these columns."""
    values = {field.name: getattr(step, field.name) for field in fields(step)}
    own: Step = replace(step, **{name: v[columns] for name, v in values.items() if np.ndim(v)})
    return own


def _describable(X: Any) -> Array:
    """As `disclosure.describable`, for a CSC array."""
    n, stored = X.shape[0], np.diff(X.indptr)
    if disclosure.least_rows(n) == 1:
        return np.ones(X.shape[1], bool)
    nonzero, gaps = (
        np.diff(np.r_[0, np.cumsum(marked)][X.indptr])
        for marked in (np.abs(X.data) > 0, np.isnan(X.data))
    )
    found = (nonzero >= disclosure.FEWEST_DIFFERING) & (n - gaps >= disclosure.least_rows(n))
    if len(full := np.flatnonzero(2 * stored >= n)):  # the others are mostly 0
        found[full] = np.concatenate(list(map(disclosure.describable, column_blocks(X[:, full]))))
    return np.asarray(found)


def _read(X: Any) -> tuple[Rows, list[str] | None]:
    """The matrix, and its columns' names if it came with any."""
    if hasattr(X, "var_names"):
        names: list[str] | None = [str(name) for name in X.var_names]
        X = X.X
    else:
        names = column_names(X := as_pandas(X))
    X = check_array(X, accept_sparse="csr", dtype=np.float64, ensure_all_finite="allow-nan")
    if is_sparse(X):
        X = sparse.csr_array(X, copy=not X.has_canonical_format)
        X.sum_duplicates()
    if (np.abs(X.data if is_sparse(X) else X) > LARGEST_NUMBER).any():
        raise ValueError(f"X holds a number beyond {LARGEST_NUMBER:g}.")
    return X, names


@with_parameters
class GeneEncoder(TableEncoder):
    """Scale a cell-by-gene matrix and keep it sparse, with the genes matched by name.

    Each column is treated as by `TableEncoder`, and then moved so that 0 stays 0, which changes no
    distance. X may be an ``AnnData``, a data frame, an array or a sparse matrix. If it names its
    genes, they may come in any order. One that it lacks or repeats gets the training median, with a
    warning, and lacking most of them is an error. It has the fitted attributes of `TableEncoder`.

    Parameters
    ----------
    genes : list of str, optional
        The columns' names, if `fit` is given a bare matrix.

    References
    ----------
    The manual's page on single-cell data (docs/single-cell.md) shows it in use.

    Examples
    --------
    >>> from scipy.sparse import csr_array
    >>> counts = csr_array([[0, 4, 0], [2, 0, 0]])
    >>> GeneEncoder(["CD4", "CD8A", "XIST"]).fit_transform(counts).toarray().tolist()
    [[0.0, 2.0], [2.0, 0.0]]
    """

    def __init__(
        self,
        genes: Sequence[str] | None = None,
        *,
        with_scale: bool = True,
        damp_beyond: float | None = 2.0,
        arcsinh: float | None = None,
    ) -> None:
        self.genes = genes
        self.with_scale = with_scale
        self.damp_beyond = damp_beyond
        self.arcsinh = arcsinh

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each gene's statistics.

        Parameters
        ----------
        X : AnnData, DataFrame, array or sparse matrix of shape (n, n_genes)
            The training cells. NaN is missing.
        y : ignored

        Returns
        -------
        self
        """
        check_choice("with_scale", self.with_scale, (False, True))
        check_number("damp_beyond", self.damp_beyond, also=[None])
        check_number("arcsinh", self.arcsinh, strict=True, also=[None])
        X, given = _read(X)
        if given is None and self.genes is not None:
            given = [str(name) for name in self.genes]
        names = position_names(X.shape[1]) if given is None else given
        if len(names) != X.shape[1]:
            raise ValueError(f"genes has {len(names)} names, but X has {X.shape[1]} columns.")
        if len(set(names)) < len(names):
            NameIndex(names).columns(names, "X")
        X = sparse.csc_array(X)
        lowest, highest = min_max_axis(X, 0, ignore_nan=True)
        with all_or_nothing(self):
            self.n_features_in_, self.columns_ = len(names), names
            if given:
                self.feature_names_in_ = np.array(names, object)
            self.n_samples_seen_, self.withheld_ = X.shape[0], {}
            self.n_rare_, self.rare_share_, self.categories_ = {}, {}, {}
            kept = self._keep_numbers(names, highest > lowest, _describable(X))
            self._find_unused()
            self._fit_sparse(X[:, np.flatnonzero(kept)])
        return self

    def _fit_sparse(self, X: Any) -> None:
        n, d = X.shape
        if self.arcsinh:
            X.data = np.arcsinh(X.data / self.arcsinh)
        stored, gaps = np.diff(X.indptr), np.isnan(X.data)
        columns = np.searchsorted(X.indptr, np.flatnonzero(gaps), side="right") - 1
        n_gaps = np.bincount(columns, minlength=d)
        self.n_missing_ = {self.numeric_[j]: int(n_gaps[j]) for j in np.flatnonzero(n_gaps)}
        self.fill_ = np.zeros(d)
        if len(full := np.flatnonzero(2 * stored >= n)):  # the others are mostly 0
            middles = [disclosure.middles(block) for block in column_blocks(X[:, full])]
            self.fill_[full] = np.concatenate(middles)
        X.data[gaps] = self.fill_[columns]
        self.mean_, self.scale_ = np.zeros(d), np.ones(d)
        if self.with_scale:
            self.mean_, variance = mean_variance_axis(X, 0)
            self.scale_ = np.sqrt(np.where(variance > 0, variance, 1.0))

    def transform(self, X: Any) -> Any:
        """Encode cells.

        Parameters
        ----------
        X : AnnData, DataFrame, array or sparse matrix of shape (n, n_genes)
            A bare matrix must have the columns of `fit`, in their order.

        Returns
        -------
        array or sparse array of shape (n, len(numeric_))
            Sparse if X is.
        """
        X, steps = _in_use(self, X), self._table.steps
        if not is_sparse(X):
            return with_names(through(steps, X), self.numeric_)
        # The stored values pass as one long row, each with the parameters of its own column.
        for start in range(0, X.nnz, _VALUES_AT_ONCE):
            part = slice(start, start + _VALUES_AT_ONCE)
            own = tuple(_of_columns(step, X.indices[part]) for step in steps)
            X.data[part] = through(own, X.data[np.newaxis, part])[0]
        return with_names(X, self.numeric_)

    @property
    def _table(self) -> Table:
        table, d = super()._table, len(self.numeric_)
        zero = through(table.steps, np.zeros((1, d)))[0]
        return replace(table, steps=(*table.steps, Scale(zero, np.ones(d))))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.string = True, False
        return tags


def _in_use(encoder: GeneEncoder, X: Any) -> Rows:
    """The columns `numeric_`, with NaN for a gap."""
    check_is_fitted(encoder)
    X, names = _read(X)
    if names is not None and hasattr(encoder, "feature_names_in_"):
        return gather(X, find_genes(names, encoder.numeric_, "X"), medians(encoder))
    if X.shape[1] != encoder.n_features_in_:
        raise ValueError(
            f"X has {X.shape[1]} features, but GeneEncoder is expecting "
            f"{encoder.n_features_in_} features as input."
        )
    place = {name: j for j, name in enumerate(encoder.columns_)}
    return X[:, np.array([place[name] for name in encoder.numeric_])]


def medians(encoder: GeneEncoder) -> Array:
    """`fill_` in the units of the input."""
    return np.sinh(encoder.fill_) * encoder.arcsinh if encoder.arcsinh else encoder.fill_


@read_columns.register
def _read_genes(encoder: GeneEncoder, X: Any) -> tuple[Array, list[Categories]]:
    """The columns `numeric_` with their gaps, and no categories."""
    return dense(_in_use(encoder, X)), []


def gap_shares(encoder: GeneEncoder, X: Any) -> Array:
    """The share of NaN in each of the columns `numeric_`."""
    X = _in_use(encoder, X)
    if not is_sparse(X):
        return np.asarray(np.isnan(X).mean(axis=0))
    return np.asarray(np.bincount(X.indices[np.isnan(X.data)], None, X.shape[1]) / X.shape[0])
