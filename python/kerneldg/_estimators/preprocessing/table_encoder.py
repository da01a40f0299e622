"""From a table of numbers, text and missing values to rows of floats."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import singledispatch
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from ..._base import Array
from ..._base.checks import check_choice, check_number, warn
from ..._base.frames import as_pandas, column_names, with_names
from ..._base.messages import Message
from ..._base.text import (
    NameIndex,
    counted,
    first_spellings,
    listed,
    position_names,
)
from ..._model.coding import Categories, Coder, named_columns, numbers_of, texts_of, unmasked
from ..._model.model import Model
from ..._model.predictor import Predictor
from ..._model.record import Step, through
from ..._model.steps import Arcsinh, Damp, Impute, Scale, Table
from ..base import all_or_nothing, describe_inputs, predictor
from ..parameters import with_parameters
from . import disclosure, screening

# Reading a data frame's columns as numbers, or as categories.


def as_frame(X: Any) -> tuple[Any, list[str] | None]:
    """X as a DataFrame, and its columns' names if it came with any."""
    X = as_pandas(unmasked(X))
    if not isinstance(X, pd.DataFrame):
        X = np.asarray(X, object) if isinstance(X, list | tuple) else X
        return pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False)), None
    if 0 in X.shape:
        raise ValueError(f"X must have rows and columns; got shape {X.shape}.")
    return X, column_names(X)


def holds_numbers(column: Any, name: str) -> bool:
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind.startswith(("date", "time", "period", "complex")):
        raise ValueError(
            Message(
                f"Column {name!r} holds {kind} values.",
                python="Turn them into real numbers, leave the column out, or list it in "
                "categorical.",
                command="Turn them into real numbers, or name the column in --drop or "
                "--categorical.",
            )
        )
    if kind in ("string", "mixed", "mixed-integer"):
        return screening.spells_numbers(texts_of(column)[0])
    return kind in ("floating", "integer", "mixed-integer-float", "integer-na", "decimal")


# The encoder.


_MEDIAN_CELLS = 1_000_000
# A batch may have this much more of its rows in unknown categories than were in rare ones.
_MORE_UNKNOWN = 0.2


def _by_blocks(function: Callable[[Array], Array], values: Array) -> Array:
    """In blocks, since sorting copies its input, and a call for each column is slow."""
    blocks = np.array_split(values, 1 + values.size // _MEDIAN_CELLS, axis=1)
    return np.concatenate([function(block) for block in blocks])


@with_parameters
class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a data frame into floats: fill missing values, scale numbers and encode categories.

    A missing number becomes its column's median. Numbers are then standardised, and extreme ones
    damped. A column of text, booleans or pandas categories becomes one 0/1 feature for each
    category; a missing, rare or new category is 0 in all of them. A column that does not vary in
    the training rows is left out. The numbers come first in the output.

    Nothing that is kept describes one person. A median that under 10 rows share gives way to the
    mean of the middle 10 or 11 values, and a category of under 10 rows is rare. Also left out are
    categories that identify people or records, and a column of under 10 numbers, or in which under
    3 differ from the rest. A table of under 10 rows is exempt, and counts as training data.

    `transform` finds the columns of a pandas, polars or Arrow table by name, in any order or letter
    case, and ignores the others. A boolean, number or date is one category however it is spelled.

    Both screen the table. A masked entry, a ``?`` among numbers, and a long code such as -999 that
    lies apart are missing, and row ids are left out. What has two readings is refused: a short code
    such as -9, dates or units in text and, in new rows, far zeros or mostly unknown categories.

    Parameters
    ----------
    categorical : list of str, optional
        Columns to treat as categories although they hold numbers, or text that spells them.
    features : list of str, optional
        Columns to take as they are, which screening would change, leave out or refuse. `transform`
        reads this too, so it can be set on a fitted encoder.
    max_categories : int
        A column keeps at most this many categories, the most frequent ones.

    Attributes
    ----------
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The columns seen in `fit`, if X was a DataFrame.
    n_features_in_ : int
        Their number.
    columns_ : list of str
        Their names; those of an array are column1, column2 and so on.
    numeric_ : list of str
        The columns that are used as numbers.
    fill_, mean_, scale_ : ndarray of shape (len(numeric_),)
        For each of them: what replaces a missing value, what is subtracted, and the divisor.
    code_limits_ : ndarray of shape (2, len(numeric_))
        For each of them: a missing-value code at or beyond these lies far from the training values.
    categories_ : dict of str to list of str
        The other columns that are used, each with its categories in sorted order.
    n_missing_, n_rare_ : dict of str to int
        For columns that had any: the missing training cells, and the categories not kept.
    rare_share_ : dict of str to float
        For the columns of `n_rare_`: the share of the training rows in those categories.
    unused_ : list of str
        The columns that are left out.
    withheld_ : dict of str to str
        Those of them that do vary, each with the reason.
    n_samples_seen_ : int
        The number of training rows.

    Notes
    -----
    A column is numeric if at least half of its values are; text among them is then an error.

    ``TRUE`` and ``1.0`` are one category, as are ``2024-01-02`` and ``2 Jan 2024``. But ``007`` is
    not ``7``, and ``yes`` and ``01/02/2024`` match only themselves. Categories that differ only in
    case or spaces are merged, except genotypes.

    Identifiers are known by their column's name, such as ``patient_id`` or ``surname``, or by their
    form: hashes, mail addresses and serial numbers. If such a column is no identifier, list it in
    `categorical`, and rename it if its name misleads.

    References
    ----------
    The manual's page on files (docs/files.md) gives the rules of screening, and for what is kept.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"age": [30, None, 50], "arm": ["left", "right", "left"]})
    >>> TableEncoder(with_scale=False).fit_transform(table).tolist()
    [[30.0, 1.0, 0.0], [40.0, 0.0, 1.0], [50.0, 1.0, 0.0]]
    """

    def __init__(
        self,
        categorical: Sequence[str] | None = None,
        *,
        features: Sequence[str] | None = None,
        with_scale: bool = True,
        damp_beyond: float | None = 2.0,
        max_categories: int = 50,
        arcsinh: float | None = None,
    ) -> None:
        self.categorical = categorical
        self.features = features
        self.with_scale = with_scale
        self.damp_beyond = damp_beyond
        self.max_categories = max_categories
        self.arcsinh = arcsinh

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's kind, and its statistics or categories.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n, n_columns)
            The training rows. NaN, None and empty text are missing.
        y : ignored

        Returns
        -------
        self
        """
        check_choice("with_scale", self.with_scale, (False, True))
        check_number("damp_beyond", self.damp_beyond, also=[None])
        check_number("max_categories", self.max_categories, 1, integer=True)
        check_number("arcsinh", self.arcsinh, strict=True, also=[None])
        for name, value in (("categorical", self.categorical), ("features", self.features)):
            if isinstance(value, str):
                raise ValueError(f"{name} must be a list, such as [{value!r}].")
        frame, given = as_frame(X)
        names = given or position_names(frame.shape[1])
        index = NameIndex(names)
        index.columns(names, "X")
        chosen = [] if self.categorical is None else [str(name) for name in self.categorical]
        forced = set(index.columns(chosen, "X"))
        numeric = [
            j
            for j, dtype in enumerate(frame.dtypes)
            if j not in forced
            and (dtype.kind in "fiu" or holds_numbers(frame.iloc[:, j], names[j]))
        ]
        with all_or_nothing(self):
            self.n_features_in_, self.columns_ = len(names), names
            if given:
                self.feature_names_in_ = np.array(names, object)
            self.n_samples_seen_ = len(frame)
            self.withheld_: dict[str, str] = {}
            self.rare_share_: dict[str, float] = {}
            self.n_missing_: dict[str, int] = {}
            self.n_rare_: dict[str, int] = {}
            self.categories_: dict[str, list[str]] = {}
            numeric_names = [names[j] for j in numeric]
            values = numbers_of(frame, numeric, numeric_names)
            as_given = named_columns(names, self.features)
            if given and len(names) > 1:
                self.withheld_ |= screening.numeric_ids(values, numeric_names, as_given)
                screening.warn_of_ids(
                    [name for name, why in self.withheld_.items() if why == disclosure.COUNTER]
                )
            self._fit_numbers(values, numeric_names, as_given)
            for j in sorted(set(range(len(names))) - set(numeric)):
                kept = names[j] in as_given
                self._fit_categories(frame.iloc[:, j], names[j], chosen=j in forced, kept=kept)
            self._find_unused()
        return self

    def _find_unused(self) -> None:
        used = {*self.numeric_, *self.categories_}
        self.unused_ = [name for name in self.columns_ if name not in used]
        if not used and self.withheld_:
            raise ValueError(" ".join(["No column is left to learn from.", *self._left_out()]))
        if not used:
            raise ValueError(
                f"No column varies in the {self.n_samples_seen_} sample(s) for training."
            )

    def _left_out(self) -> list[str]:
        by_reason: dict[str, list[str]] = {}
        for name in self.unused_:
            reason = getattr(self, "withheld_", {}).get(name, disclosure.CONSTANT)
            by_reason.setdefault(reason, []).append(name)
        return [f"Left out as {reason}: {listed(names)}." for reason, names in by_reason.items()]

    def _keep_numbers(self, names: list[str], varies: Array, describable: Array) -> Array:
        """Set `numeric_`, and return its mask."""
        named = np.array(names, object)
        self.withheld_ |= dict.fromkeys(named[varies & ~describable], disclosure.FEW_VALUES)
        self.numeric_: list[str] = named[varies & describable].tolist()
        return np.asarray(varies & describable)

    def _fit_numbers(self, values: Array, names: list[str], as_given: set[str]) -> None:
        removed = screening.remove_codes(values, names, as_given | self.withheld_.keys())
        varies = np.fmax.reduce(values) > np.fmin.reduce(values)
        varies &= np.array([name not in self.withheld_ for name in names], bool)
        used = self._keep_numbers(names, varies, _by_blocks(disclosure.describable, values))
        values = values[:, used]
        self.code_limits_ = screening.code_limits(values, removed[:, used])
        values = through(self._first_steps, values)
        gaps = np.isnan(values)
        counts = zip(self.numeric_, gaps.sum(axis=0).tolist(), strict=True)
        self.n_missing_ |= {name: count for name, count in counts if count}
        self.fill_ = _by_blocks(disclosure.middles, values)
        np.copyto(values, self.fill_, where=gaps)
        self.mean_, self.scale_ = np.zeros_like(self.fill_), np.ones_like(self.fill_)
        if self.with_scale:
            self.mean_, spread = values.mean(axis=0), values.std(axis=0)
            self.scale_ = np.where(spread > 0, spread, 1.0)  # tiny squares underflow

    def _fit_categories(self, column: Any, name: str, *, chosen: bool, kept: bool) -> None:
        texts, codes = texts_of(column)
        counts: Counter[str] = Counter()
        spelling = first_spellings([texts])
        for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
            counts[spelling[text]] += count
        if len(counts) < 2:
            return
        missing, least = counts.pop("", 0), disclosure.least_rows(len(column))
        if least > 1 and not kept and disclosure.is_identifier(name, counts, chosen=chosen):
            self.withheld_[name] = disclosure.IDENTIFIER
            return
        if not (chosen or kept or isinstance(column.dtype, pd.CategoricalDtype)):
            screening.refuse_amounts_as_text(name, counts)
        for text, usual in screening.one_spelling(counts, f"categories of {name!r},").items():
            if text != usual:
                counts[usual] += counts.pop(text)
        ranked = sorted(counts, key=lambda text: (-counts[text], text))
        frequent = [text for text in ranked[: self.max_categories] if counts[text] >= least]
        if not frequent:
            self.withheld_[name] = disclosure.FEW_ROWS
            return
        self.categories_[name] = sorted(frequent)
        if missing:
            self.n_missing_[name] = missing
        if rare := ranked[len(frequent) :]:
            self.n_rare_[name] = len(rare)
            self.rare_share_[name] = sum(counts[text] for text in rare) / len(column)

    def transform(self, X: Any) -> Array:
        """Screen and encode rows, warning of categories that `fit` did not see.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n, n_columns)
            An array must have the columns of `fit`, in their order.

        Returns
        -------
        ndarray of shape (n, n_features_out)
        """
        values, categories = read_columns(self, X)
        codes = np.empty((len(values), len(categories)), np.int32)
        for j, (name, cells) in enumerate(zip(self.categories_, categories, strict=True)):
            codes[:, j] = cells.codes[cells.rows]
            unknown = (cells.codes < 0) & (np.array(cells.texts, object) != "")
            if unknown[cells.rows].mean() > usual_unknown(self, name):
                new = listed([cells.texts[i] for i in np.flatnonzero(unknown)])
                rare = ", or too rare there," if name in self.n_rare_ else ""
                warn(
                    f"Column {name!r} has {new}, not seen in training{rare} and so read as missing."
                )
        table = self._table
        encoded: Array = with_names(
            table.encode(values, codes), self._names_out(), table.missing(values, codes)
        )
        return encoded

    def coder(self) -> Coder:
        """What reads new rows, with no need of scikit-learn.

        :meta private:
        """
        check_is_fitted(self)
        return Coder(vars(self))

    def predictor(self) -> Predictor:
        """Return a frozen, thread-safe copy of the encoder, as `kerneldg.predictor` does."""
        return predictor(self)

    @property
    def _first_steps(self) -> tuple[Step, ...]:
        """What comes before the statistics are taken."""
        return (Arcsinh(np.full(len(self.numeric_), float(self.arcsinh))),) if self.arcsinh else ()

    @property
    def _table(self) -> Table:
        steps = (*self._first_steps, Impute(self.fill_), Scale(self.mean_, self.scale_))
        if self.with_scale and self.damp_beyond is not None:
            steps += (Damp(float(self.damp_beyond)),)
        place = {name: j for j, name in enumerate(self.columns_)}
        numeric, categorical = (
            np.array([place[name] for name in names], np.int64)
            for names in (self.numeric_, self.categories_)
        )
        return Table(numeric, steps, categorical, tuple(map(tuple, self.categories_.values())))

    @property
    def model_(self) -> Model:
        """What `transform` does, as the records that a saved file holds.

        :meta private:
        """
        check_is_fitted(self)
        return describe_inputs(self, Model(0, (self._table,)))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the features' names: a column's own, or ``column=category``.

        Parameters
        ----------
        input_features : array-like of str, optional
            Names for the columns of an array given to `fit`.

        Returns
        -------
        ndarray of str
        """
        check_is_fitted(self)
        names = self.columns_ if input_features is None else list(input_features)
        if len(names) != self.n_features_in_:
            raise ValueError(f"input_features should have length equal to {self.n_features_in_}.")
        if hasattr(self, "feature_names_in_") and names != self.columns_:
            raise ValueError("input_features is not equal to feature_names_in_.")
        return np.array(self._names_out(names), object)

    def _names_out(self, names: Sequence[str] | None = None) -> list[str]:
        shown = dict(zip(self.columns_, names or self.columns_, strict=True))
        pairs = [f"{shown[n]}={value}" for n, kept in self.categories_.items() for value in kept]
        return [*(shown[name] for name in self.numeric_), *pairs]

    def describe(self) -> list[str]:
        """Say what is done to the columns.

        Returns
        -------
        list of str
            One sentence for each kind of step.
        """
        check_is_fitted(self)
        lines = []
        if self.numeric_:
            done = "Scaled to mean 0 and variance 1" if self.with_scale else "Used as they are"
            if self.with_scale and self.damp_beyond is not None:
                done += f", and damped beyond {self.damp_beyond:g}"
            if self.arcsinh:
                then = f", then s{done[1:]}" if self.with_scale else ""
                done = f"Transformed by arcsinh(x / {self.arcsinh:g}){then}"
            lines.append(f"{done}: {counted(len(self.numeric_), 'column')} of numbers.")
        if filled := [name for name in self.numeric_ if name in self.n_missing_]:
            cells = counted(sum(self.n_missing_[name] for name in filled), "missing number")
            lines.append(f"Filled with the column's median: {cells}, in {listed(filled)}.")
        if self.categories_:
            features = counted(sum(map(len, self.categories_.values())), "0/1 feature")
            lines.append(f"Encoded as categories, in {features}: {listed(self.categories_, 20)}.")
        if blank := [n for n in self.categories_ if n in self.n_missing_ or n in self.n_rare_]:
            lines.append(f"Missing or rare categories are 0 in every feature of {listed(blank)}.")
        return lines + self._left_out()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def usual_unknown(encoder: TableEncoder, name: str) -> float:
    """The share of a batch's rows that may have a category which this column does not know."""
    if name not in encoder.n_rare_:
        return 0.0
    return float(getattr(encoder, "rare_share_", {}).get(name, 1) + _MORE_UNKNOWN)


@singledispatch
def read_columns(encoder: TableEncoder, X: Any) -> tuple[Array, list[Categories]]:
    """The columns `numeric_` with their gaps, and those of `categories_`."""
    return encoder.coder().read(*as_frame(X))
