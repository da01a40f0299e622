"""The transform that cytometrists apply to intensities."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin

from ..._base import Rows
from ..._base.checks import check_number
from ..._base.frames import with_names
from ..._base.rows import is_sparse
from ..._model.model import Model
from ..._model.steps import Arcsinh
from ..base import HoldsModel, all_or_nothing
from ..inputs import known_columns, read_rows


class ArcsinhTransformer(HoldsModel, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Map each value x to ``arcsinh(x / cofactor)``: linear near 0, and logarithmic far from it.

    Unlike a ``FunctionTransformer``, it is saved, served and exported with its pipeline. Gaps stay
    gaps, and sparse rows stay sparse. For a table with text, use ``TableEncoder(arcsinh=...)``.

    Parameters
    ----------
    cofactor : float or array-like of shape (d,)
        Where the linear part ends, for all columns or for each. 5 is usual for mass cytometry, and
        150 for fluorescence.

    Attributes
    ----------
    cofactor_ : ndarray of shape (d,)
        Each column's cofactor.
    feature_names_in_ : ndarray of shape (d,)
        The columns seen in `fit`, if X was a DataFrame.
    n_features_in_ : int
        Their number.

    References
    ----------
    The manual's page on cytometry (docs/cytometry.md) shows it in use.

    Examples
    --------
    >>> ArcsinhTransformer(5).fit_transform([[0, -5, 5000]]).round(2).tolist()
    [[0.0, -0.88, 7.6]]
    """

    def __init__(self, cofactor: Any = 5.0) -> None:
        self.cofactor = cofactor

    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the columns. Nothing is learned from their values.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : ignored

        Returns
        -------
        self
        """
        given = np.asarray(self.cofactor, object)
        for value in given.flat:
            check_number("cofactor", value, strict=True)
        with all_or_nothing(self):
            d = read_rows(self, X, reset=True, allow_gaps=True).shape[1]
            if given.shape not in ((), (d,)):
                raise ValueError(
                    f"cofactor must be one number, or one for each of the {d} columns; got shape "
                    f"{given.shape}."
                )
            self.cofactor_ = np.full(d, given, np.float64)
            self.model_ = Model(0, (Arcsinh(self.cofactor_),))
        return self

    def transform(self, X: Any) -> Rows:
        """Transform rows.

        Parameters
        ----------
        X : array-like of shape (n, d)

        Returns
        -------
        ndarray or sparse matrix of shape (n, d)
        """
        rows: Any = read_rows(self, X, allow_gaps=True)
        if not is_sparse(rows):
            return with_names(self.model_.transform(rows), known_columns(self, X))
        rows = rows.astype(np.float64)
        rows.sum_duplicates()
        rows.data = np.arcsinh(rows.data / self.cofactor_[rows.indices])
        return with_names(rows, known_columns(self, X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
