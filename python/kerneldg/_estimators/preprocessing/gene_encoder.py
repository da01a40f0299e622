"""`TableEncoder`'s treatment of numbers, for a wide matrix that may be sparse."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis, min_max_axis
from sklearn.utils.validation import check_array, check_is_fitted

from ..._base import Array, Rows
from ..._base.checks import check_choice, check_number
from ..._base.frames import as_pandas, column_names, refuse_dask, with_names
from ..._base.genes import FEWEST_GENES, are_counts, are_logarithms, find_genes, gather, unfiltered
from ..._base.messages import Message
from ..._base.rows import column_blocks, dense, is_sparse
from ..._base.text import LARGEST_NUMBER, NameIndex, listed, position_names
from ..._model.coding import Categories, Coder, GeneCoder
from ..._model.record import Step, through
from ..._model.steps import LogNormalize, Scale, Table
from ..base import all_or_nothing
from ..parameters import with_parameters
from . import disclosure
from .table_encoder import TableEncoder, read_columns

_VALUES_AT_ONCE = 2**18
_MOST_GROUPS = 200  # the largest classes, whose means are kept
_GROUP_CELLS = 10  # the fewest that a kept mean may be of
# Absent genes may move a class this far towards another. At 1/2 it is on the boundary between them.
_MOST_MOVED = 0.25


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
        X = X.to_memory().X if X.isbacked else X.X
    else:
        names = column_names(X := as_pandas(X))
    X = check_array(X, accept_sparse="csr", dtype=np.float64, ensure_all_finite="allow-nan")
    if is_sparse(X):
        X = sparse.csr_array(X, copy=not X.has_canonical_format)
        X.sum_duplicates()
    if (np.abs(X.data if is_sparse(X) else X) > LARGEST_NUMBER).any():
        raise ValueError(f"X holds a number beyond {LARGEST_NUMBER:g}.")
    return X, names


def _depths(X: Rows) -> Array:
    """Each cell's total, to which a missing value adds nothing."""
    if not is_sparse(X):
        return np.asarray(np.nansum(np.abs(X), axis=1))
    sizes = abs(X)
    np.nan_to_num(sizes.data, copy=False)
    return np.asarray(sizes.sum(axis=1))


def _log_normalize(X: Any, total: float) -> None:
    """`LogNormalize`, in place, for a CSR or CSC array of counts."""
    depths = _depths(X)
    depths[depths == 0] = 1
    X.data /= depths[X.indices] if X.format == "csc" else np.repeat(depths, np.diff(X.indptr))
    X.data *= total
    np.log1p(X.data, out=X.data)


def _groups(y: Any) -> tuple[Array, list[str]]:
    """Each cell's class or -1, and the classes' names. A continuous target is cut in three."""
    codes, values = pd.factorize(y)
    if values.dtype.kind == "f" and (len(values) > _MOST_GROUPS or (values % 1).any()):
        thirds = np.searchsorted(np.nanquantile(y, [1 / 3, 2 / 3]), y)
        return np.where(codes < 0, -1, thirds), ["low values", "middle values", "high values"]
    return codes, [str(value) for value in values]


@with_parameters
class GeneEncoder(TableEncoder):
    """Scale a cell-by-gene matrix and keep it sparse, with the genes matched by name.

    Raw counts are first normalised for depth and logged. Each column is then treated as by
    `TableEncoder`, and moved so that 0 stays 0, which changes no distance. X may be an ``AnnData``,
    a data frame, an array or a sparse matrix. If it names its genes, they may come in any order.
    One that it lacks or repeats gets the training median, with a warning. It is an error to lack
    most of them, or those that tell two classes apart; and to give counts where `fit` had
    logarithms, or the reverse.

    Parameters
    ----------
    genes : list of str, optional
        The columns' names, if `fit` is given a bare matrix.
    normalize : "auto" or bool
        Whether each cell's counts become ``log(1 + depth_ * x / sum(x))``. "auto" does so for 20
        or more columns of whole numbers from 0, unless all are 0 or 1, or `arcsinh` is given.

    Attributes
    ----------
    depth_ : float or None
        The training cells' median total, to two digits; None if they were not normalised.
    logged_ : bool
        Whether the training values were logged or scaled already.
    class_sizes_ : dict of str to int
        The classes of at least 10 cells, if `fit` was given y.
    class_means_ : ndarray of shape (len(class_sizes_), len(numeric_))
        Their means less `fill_`, in standard deviations. The other attributes are `TableEncoder`'s.

    Notes
    -----
    A cell's total is taken over the model's genes. A gene is left out if it is expressed in under 3
    training cells, or if its name is repeated in training. One that ``var.feature_is_filtered``
    marks in a new file counts as absent.

    References
    ----------
    The manual's page on single-cell data (docs/cytometry.md) shows it in use.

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
        normalize: bool | str = "auto",
    ) -> None:
        self.genes = genes
        self.with_scale = with_scale
        self.damp_beyond = damp_beyond
        self.arcsinh = arcsinh
        self.normalize = normalize

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each gene's statistics.

        Parameters
        ----------
        X : AnnData, DataFrame, array or sparse matrix of shape (n, n_genes)
            The training cells. NaN is missing.
        y : array-like of shape (n,), optional
            Shows which genes new cells must have. It changes no output.

        Returns
        -------
        self
        """
        check_choice("with_scale", self.with_scale, (False, True))
        check_number("damp_beyond", self.damp_beyond, also=[None])
        check_number("arcsinh", self.arcsinh, strict=True, also=[None])
        check_choice("normalize", self.normalize, ("auto", False, True))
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
        wide, normalize = X.shape[1] >= FEWEST_GENES, self.normalize
        if normalize == "auto":
            normalize = wide and not self.arcsinh and are_counts(X)
        elif normalize and (self.arcsinh or (lowest < 0).any() or are_logarithms(X)):
            raise ValueError("normalize=True takes counts, not logged or scaled, and no arcsinh.")
        with all_or_nothing(self):
            self.logged_ = wide and are_logarithms(X)
            self.n_features_in_, self.columns_ = len(names), names
            if given:
                self.feature_names_in_ = np.array(names, object)
            self.n_samples_seen_, self.withheld_ = X.shape[0], {}
            self.n_rare_, self.rare_share_, self.categories_ = {}, {}, {}
            kept = self._keep_numbers(names, highest > lowest, _describable(X))
            self._find_unused()
            X = X[:, np.flatnonzero(kept)]
            self.depth_: float | None = None
            if normalize:
                depths = _depths(X)
                self.depth_ = float(f"{np.median(depths[depths > 0]):.2g}")
                _log_normalize(X, self.depth_)
            self._fit_sparse(X)
            refuse_dask(y, "y")
            self._fit_classes(X, np.asarray(y))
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

    def _fit_classes(self, X: Any, y: Array) -> None:
        """X is as `_fit_sparse` leaves it."""
        n = X.shape[0]
        codes, names = _groups(y.ravel()) if y.size == n > 1 else (np.full(n, -1), [])
        sizes = np.bincount(codes[codes >= 0], minlength=len(names))
        kept = np.argsort(-sizes, kind="stable")[:_MOST_GROUPS]
        kept = kept[sizes[kept] >= _GROUP_CELLS]
        cells = np.flatnonzero(np.isin(codes, kept))
        shares = sparse.csr_array((1 / sizes[codes[cells]], (codes[cells], cells)), (len(names), n))
        deviation = np.sqrt(mean_variance_axis(X, 0)[1])
        means = (shares[kept] @ X).toarray() - self.fill_
        self.class_sizes_ = {names[k]: int(sizes[k]) for k in kept}
        self.class_means_ = means / np.where(deviation > 0, deviation, np.inf)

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
        if depth := _depth(self):
            _log_normalize(X, depth)
            steps = steps[1:]
        # The stored values pass as one long row, each with the parameters of its own column.
        for start in range(0, X.nnz, _VALUES_AT_ONCE):
            part = slice(start, start + _VALUES_AT_ONCE)
            own = tuple(_of_columns(step, X.indices[part]) for step in steps)
            X.data[part] = through(own, X.data[np.newaxis, part])[0]
        return with_names(X, self.numeric_)

    def describe(self) -> list[str]:
        """Say what is done to the genes.

        Returns
        -------
        list of str
            One sentence for each kind of step.
        """
        lines = super().describe()
        if depth := _depth(self):
            lines.insert(0, f"Raw counts: normalised to {depth:,g} in each cell, and logged.")
        return lines

    def coder(self) -> Coder:
        """:meta private:"""
        check_is_fitted(self)
        return GeneCoder(vars(self))

    def genes_of(self, X: Any) -> Array:
        """The columns `numeric_`, with their gaps.

        :meta private:
        """
        return dense(_in_use(self, X))

    @property
    def _first_steps(self) -> tuple[Step, ...]:
        return (LogNormalize(depth),) if (depth := _depth(self)) else super()._first_steps

    @property
    def _table(self) -> Table:
        table, d = super()._table, len(self.numeric_)
        zero = through(table.steps, np.zeros((1, d)))[0]
        return replace(table, steps=(*table.steps, Scale(zero, np.ones(d))))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.string = True, False
        return tags


def _depth(encoder: GeneEncoder) -> float | None:
    return getattr(encoder, "depth_", None)  # which files of earlier releases lack


def _relied_on(encoder: GeneEncoder, absent: Array) -> str:
    """Why these genes cannot be filled in, or "".

    The median moves class a's mean by -m[a] in the absent genes. What counts is the part of that
    which leads to another class b, beyond what the noise of the means would give.
    """
    if len(sizes := getattr(encoder, "class_sizes_", {})) < 2:
        return ""
    means, noise = encoder.class_means_, 1 / np.array(list(sizes.values()))[:, np.newaxis]

    def towards(m: Array) -> Array:  # m[a] @ (m[a] - m[b])
        products = m @ m.T
        return np.asarray(np.diag(products)[:, np.newaxis] - products - m.shape[1] * noise)

    moved, whole = towards(means[:, absent]), towards(means)
    chance = (8 + 4 * np.sqrt(2 * absent.sum())) * (noise + noise.T)  # a bound on chi-squared
    share = np.where(moved > chance, moved / np.maximum(whole + whole.T, chance), 0)
    if share.max() <= _MOST_MOVED:
        return ""
    a, b = np.unravel_index(share.argmax(), share.shape)
    weight = absent * means[a] * (means[a] - means[b])
    genes = [encoder.numeric_[j] for j in np.argsort(-weight)[:5] if weight[j] > weight.max() / 4]
    classes = list(sizes)
    return (
        f"It relies on them to tell {classes[a]!r} from {classes[b]!r}, above all on "
        f"{listed(genes)}. Give cells that have them, or fit again on the genes that both have."
    )


def places_of(encoder: GeneEncoder, names: Sequence[str], source: object) -> Array:
    """Where each gene of `numeric_` is among `names`, or -1 if the model can do without it."""
    return find_genes(names, encoder.numeric_, source, partial(_relied_on, encoder))


def _check_values(encoder: GeneEncoder, X: Rows, source: object) -> None:
    """Refuse logarithms for a model of counts, and the reverse."""
    if _depth(encoder) and (((X.data if is_sparse(X) else X) < 0).any() or are_logarithms(X)):
        raise ValueError(
            Message(
                f"{source} holds logged or scaled values, but the model takes raw counts, and "
                "normalises them itself.",
                python="Pass the counts.",
                command="If an h5ad file has the counts too, name them with --layer.",
            )
        )
    if getattr(encoder, "logged_", False) and are_counts(X):
        raise ValueError(
            f"{source} holds raw counts, but the model was fitted on logged or scaled values. "
            "Treat the new cells as the training cells were, or fit on raw counts."
        )


def genes_at(encoder: GeneEncoder, X: Rows, places: Array, source: object) -> Rows:
    """The columns at `places_of`, with the training median for the genes that are absent."""
    absent, fill = places < 0, encoder.fill_
    own = gather(X, places, np.zeros(len(places))) if absent.any() else X[:, places]
    _check_values(encoder, own, source)
    if not absent.any():
        return own
    if not (depth := _depth(encoder)):
        return gather(X, places, np.sinh(fill) * encoder.arcsinh if encoder.arcsinh else fill)
    # The counts that would be normalised to the medians, at each cell's own depth.
    fill = absent * np.expm1(fill)
    depths = _depths(own)[:, np.newaxis] / max(depth - fill.sum(), depth / 10)
    counts = (sparse.csr_array(depths) @ sparse.csr_array(fill[np.newaxis])).rint()
    return own + (counts if is_sparse(own) else counts.toarray())


def _in_use(encoder: GeneEncoder, X: Any) -> Rows:
    """The columns `numeric_`, with NaN for a gap."""
    check_is_fitted(encoder)
    var = X.var if hasattr(X, "var_names") else None
    X, names = _read(X)
    if names is not None and hasattr(encoder, "feature_names_in_"):
        held = np.arange(len(names)) if var is None else unfiltered(var)
        places = places_of(encoder, [names[j] for j in held], "X")
        return genes_at(encoder, X, np.where(places < 0, -1, held[places]), "X")
    if X.shape[1] != encoder.n_features_in_:
        raise ValueError(
            f"X has {X.shape[1]} features, but GeneEncoder is expecting "
            f"{encoder.n_features_in_} features as input."
        )
    place = {name: j for j, name in enumerate(encoder.columns_)}
    return genes_at(encoder, X, np.array([place[name] for name in encoder.numeric_]), "X")


@read_columns.register
def _read_genes(encoder: GeneEncoder, X: Any) -> tuple[Array, list[Categories]]:
    """The columns `numeric_` with their gaps, and no categories."""
    return encoder.genes_of(X), []


def gap_shares(encoder: GeneEncoder, X: Any) -> Array:
    """The share of NaN in each of the columns `numeric_`."""
    X = _in_use(encoder, X)
    if not is_sparse(X):
        return np.asarray(np.isnan(X).mean(axis=0))
    return np.asarray(np.bincount(X.indices[np.isnan(X.data)], None, X.shape[1]) / X.shape[0])
