"""Reading new rows as a fitted encoder expects them: names, categories and missing values.

`TableEncoder` and `Predictor` both read with this. Only a data frame makes it use pandas.
"""

import math
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from .._base import Array
from .._base.checks import warn
from .._base.frames import as_pandas, column_names
from .._base.messages import Message
from .._base.mistakes import CODES, LONG_CODES
from .._base.system import require_memory
from .._base.text import (
    BOOLEANS,
    LARGEST_NUMBER,
    MISSING_NUMBER,
    NameIndex,
    as_text,
    is_missing,
    listed,
    meaning,
)

# Screening new rows. Training rows are screened with the same messages.


# A value is unusual this many deviations from its column's mean.
_UNUSUAL = 3
# Far zeros or short codes in a smaller share of new rows are slips, and are read as missing.
# So is a single one, among more rows than the second number.
_SLIPS, _ROWS_FOR_A_SLIP = 0.02, 10
# Fewer rows of unknown categories are new kinds, and no sign of another coding.
_FEWEST_UNKNOWN = 10

_REFUSES = ContextVar("refuses", default=True)


@contextmanager
def never_refusing() -> Iterator[None]:
    """For code that measures how a site differs, and so must read one that differs a lot."""
    token = _REFUSES.set(False)
    try:
        yield
    finally:
        _REFUSES.reset(token)


def refuse(cause: str, *, python: str = "", command: str = "") -> None:
    if _REFUSES.get():
        raise ValueError(Message(cause, python=python, command=command))


def option(flag: str, name: str) -> str:
    return f"{flag} {shlex.quote(name.replace(',', chr(92) + ','))}"


def missing_option(name: str, value: str) -> str:
    return f"--missing {shlex.quote(f'{name}={value}')}"


def warn_of_code(name: str, code: float) -> None:
    cause = f"Column {name!r} has {as_text(code)}, which lies apart and is read as missing."
    python, command = "list the column in features.", f"pass {option('--feature', name)}."
    warn(Message(f"{cause} If it is a real value,", python=python, command=command))


def refuse_code(name: str, code: float, apart_from: str) -> None:
    refuse(
        f"Column {name!r} has {as_text(code)}, which lies far from {apart_from}.",
        python="If it marks a gap, replace it with NaN. If it is a real value, list the column in "
        "the encoder's features.",
        command=f"If it marks a gap, pass {missing_option(name, as_text(code))}. If it is a real "
        f"value, pass {option('--feature', name)}.",
    )


def screen_new_numbers(
    values: Array,
    names: Sequence[str],
    limits: Array,
    kept: Collection[str],
    standardised: Callable[[Array], Array],
) -> None:
    """Put NaN for the codes at or beyond `limits`, or refuse those that may be real."""
    beyond = (values <= limits[0]) | (values >= limits[1])
    for j in np.flatnonzero(beyond.any(axis=0)).tolist():
        if names[j] in kept:
            continue
        column = values[:, j]
        far = column[beyond[:, j]]
        # A positive short code below the training values is just a low value.
        coded = np.isin(far, CODES) & ((far < 0) | (far >= limits[1, j]) | np.isin(far, LONG_CODES))
        codes, counts = np.unique(far[coded | (far == 0)], return_counts=True)
        for code, count in zip(codes.tolist(), counts, strict=True):
            if code not in LONG_CODES:
                # Where other values lie as far out, the column has shifted, and has no code.
                others = far[~coded & (far != 0)]
                shifted = np.count_nonzero((others <= limits[0, j]) == (code <= limits[0, j]))
                if not _REFUSES.get() or shifted > count or (code == 0 and limits[0, j] < 0):
                    continue
                # Nor is it a code in rows of another kind, most of whose other values are far too.
                own = np.delete(standardised(rows := values[column == code]), j, axis=1)
                uncoded = ~np.isin(np.delete(rows, j, axis=1), [0, *CODES])
                if 2 * np.count_nonzero(uncoded & (np.abs(own) > _UNUSUAL)) > own.size:
                    continue
                if count >= _SLIPS * len(column) and (count > 1 or len(column) <= _ROWS_FOR_A_SLIP):
                    refuse_code(names[j], code, "every training value")
            warn_of_code(names[j], code)
            column[column == code] = np.nan


def refuse_unknown(
    name: str, texts: Sequence[str], counts: Array, known: Array, rare: float
) -> None:
    """Refuse a column that is mostly unknown categories. `rare` is their share in training."""
    present = np.array(texts, object) != ""
    unknown = present & ~known
    if counts[unknown].sum() >= max(_FEWEST_UNKNOWN, (1 + rare) / 2 * counts[present].sum() + 0.5):
        refuse(
            f"Column {name!r} has mostly values that were absent or rare in training: "
            f"{listed(np.array(texts, object)[unknown])}. Write them as in training, or fit "
            "without the column. To read them as missing,",
            python="list the column in the encoder's features.",
            command=f"pass {option('--feature', name)}.",
        )


# A table's columns as numbers, or as categories. A table is a pandas frame or a 2-d array.


Records = Sequence[Mapping[Any, Any]]
_PLAIN = {float, int, bool, np.float64, np.int64, type(None)}  # numpy reads None as NaN
_EXACT_DIGITS = 16  # a shorter whole number is spelled alike as an int and as a float


def unmasked(X: Any) -> Any:
    if isinstance(X, np.ma.MaskedArray):
        return np.ma.filled(X.astype(float if X.dtype.kind in "fiu" else object), np.nan)
    return X


def records_in(X: Any) -> Records | None:
    """A dict, or a list of them, as a list. None for rows of any other kind."""
    if isinstance(X, list | tuple):
        return X if X and isinstance(X[0], Mapping) else None
    return [X] if isinstance(X, Mapping) else None


def _table_of_records(records: Records) -> tuple[Array, list[str]]:
    """A key that only some of them have is missing in the others."""
    if not all(isinstance(record, Mapping) for record in records):
        raise ValueError("X mixes dicts with other rows. Give every row as a dict.")
    keys = list(dict.fromkeys(key for record in records for key in record))
    first = list(records[0].values())
    if first and all(np.iterable(cell) and not isinstance(cell, str | bytes) for cell in first):
        raise ValueError(
            "A dict is one row, with one value for each column. Pass a list of such dicts or, "
            "if this one holds whole columns, pass it through pandas.DataFrame."
        )
    cells = np.fromiter((record.get(key) for record in records for key in keys), object)
    return cells.reshape(len(records), len(keys)), [str(key) for key in keys]


def _table_of(X: Any) -> tuple[Any, list[str] | None]:
    """X as a table, and its columns' names if it came with any."""
    X = as_pandas(unmasked(X))
    if (names := column_names(X)) is None:
        X = np.asarray(X, object if isinstance(X, list | tuple) else None)
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"X must be dense and 2-d, with rows and columns; got shape {X.shape}.")
    if names is None and X.dtype.kind in "Mm":  # as objects, numpy's times would be integers
        X = import_module("pandas").DataFrame(X)
    return X, names


def _columns(table: Any, which: int | list[int]) -> Any:
    return table[:, which] if isinstance(table, np.ndarray) else table.iloc[:, which]


def _distinct(column: Any) -> tuple[Array, Sequence[Any]]:
    """Each row's index among a column's distinct values, and those values."""
    if not isinstance(column, np.ndarray):
        codes, values = column.factorize(use_na_sentinel=False)
        return codes, list(values)
    places: dict[Any, int] = {}
    cells = (None if is_missing(cell) else cell for cell in column.tolist())
    return np.array([places.setdefault(cell, len(places)) for cell in cells]), list(places)


def _as_numbers(column: Any) -> Array:
    """NaN for a missing value and, if the others are all 0 or 1, numbers for "true" and "false"."""
    codes, values = _distinct(column)
    texts = ["" if text.lower() in MISSING_NUMBER else text for text in map(as_text, values)]
    if all(meaning(text) in ("", *BOOLEANS.values()) for text in texts):
        values = [meaning(text) for text in texts]
    numbers = [float(value) if text else np.nan for value, text in zip(values, texts, strict=True)]
    return np.array(numbers)[codes]


def numbers_of(table: Any, positions: Sequence[int], names: Sequence[str]) -> Array:
    block = _columns(table, list(positions))
    bare = isinstance(block, np.ndarray)
    if all(dtype.kind in "fiub" for dtype in ([block.dtype] if bare else set(block.dtypes))):
        values = block.astype(np.float64) if bare else block.to_numpy(np.float64, na_value=np.nan)
    else:
        values = np.empty(block.shape)
        for j, name in enumerate(names):
            column = _columns(block, j)
            try:
                if not bare and column.dtype.kind in "fiub":
                    values[:, j] = column.to_numpy(np.float64, na_value=np.nan)
                elif set(map(type, cells := np.asarray(column, object))) <= _PLAIN:
                    values[:, j] = cells
                else:
                    values[:, j] = _as_numbers(column)
            except (TypeError, ValueError, OverflowError) as error:
                raise ValueError(f"Column {name!r} must hold numbers: {error}") from None
    if (huge := (np.abs(values) > LARGEST_NUMBER).any(axis=0)).any():
        raise ValueError(
            f"Column {names[huge.argmax()]!r} holds infinity or a number beyond "
            f"{LARGEST_NUMBER:g}. Replace it, with NaN if it is missing."
        )
    return np.array(values, order="F")  # a copy, whose sums do not depend on the frame's layout


def texts_of(column: Any) -> tuple[list[str], Array]:
    """A column's values as text, "" for missing, and each row's index among them."""
    codes, values = _distinct(column)
    return [as_text(value) for value in values], codes


def _place(text: str, known: NameIndex) -> int:
    """A category's place among the known ones, or -1."""
    found = known.matches(text) if text else []
    return found[0] if len(found) == 1 else -1


class Categories(NamedTuple):
    """A column of categories."""

    texts: list[str]  # its distinct values; "" is a gap
    codes: Array  # the place of each among the known categories, or -1
    rows: Array  # each row's index into both

    @staticmethod
    def of(column: Any, known: list[str]) -> "Categories":
        (texts, rows), index = texts_of(column), NameIndex(known)
        return Categories(texts, np.array([_place(text, index) for text in texts]), rows)


def named_columns(columns: Sequence[str], features: Sequence[str] | None) -> set[str]:
    """The columns that an encoder's `features` names."""
    if features is None:
        return set()
    places = NameIndex(columns).columns([str(name) for name in features], "The table")
    return {columns[j] for j in places}


# From a table to the rows that a model takes.


class Coder:
    """Reads rows for a `TableEncoder`, given its parameters and fitted attributes by name."""

    def __init__(self, state: Mapping[str, Any]) -> None:
        self.state = state
        self.columns: list[str] = state["columns_"]
        self.numeric: list[str] = state["numeric_"]
        self.categories: dict[str, list[str]] = state["categories_"]
        # An encoder from an earlier release has none, and screens nothing.
        self._code_limits: Array | None = state.get("code_limits_")

    def read(self, table: Any, names: list[str] | None) -> tuple[Array, list[Categories]]:
        """The columns `numeric` with their gaps, and those of `categories`."""
        if names is None or "feature_names_in_" not in self.state:
            if table.shape[1] == len(self.columns):
                names = self.columns
            elif names is None:
                raise ValueError(
                    f"X has {table.shape[1]} features, but TableEncoder is expecting "
                    f"{len(self.columns)} features as input."
                )
        return self._by_name(table, names)

    def _by_name(self, table: Any, names: list[str]) -> tuple[Array, list[Categories]]:
        positions = NameIndex(names).columns([*self.numeric, *self.categories], "X")
        start = len(self.numeric)
        require_memory(
            8 * len(table) * (start + sum(map(len, self.categories.values()))),
            "The encoded table",
            "Leave some columns out.",
            "Leave some columns out with --drop.",
        )
        pairs = zip(positions[start:], self.categories.values(), strict=True)
        categories = [Categories.of(_columns(table, j), known) for j, known in pairs]
        values = numbers_of(table, positions[:start], self.numeric)
        if (limits := self._code_limits) is not None:
            as_given = named_columns(self.columns, self.state.get("features"))
            screen_new_numbers(values, self.numeric, limits, as_given, self._standardised)
            for name, cells in zip(self.categories, categories, strict=True):
                if name not in as_given and (cells.codes < 0).any():
                    counts, rare = np.bincount(cells.rows), self.state["rare_share_"].get(name, 0)
                    refuse_unknown(name, cells.texts, counts, cells.codes >= 0, rare)
        return values, categories

    def _standardised(self, values: Array) -> Array:
        """In deviations from the training means, or zeros if those were not kept."""
        state = self.state
        if cofactor := state.get("arcsinh"):
            values = np.arcsinh(values / cofactor)
        return np.asarray((values - state["mean_"]) / state["scale_"] * bool(state["with_scale"]))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.columns)}

    @cached_property
    def limits(self) -> Array | None:
        """For all the training columns, (2, d). Rows within them need no screening."""
        if self._code_limits is None:
            return None
        limits = np.repeat([[-np.inf], [np.inf]], len(self.columns), axis=1)
        limits[:, [self._places[name] for name in self.numeric]] = self._code_limits
        return limits

    def _arranged(self, values: Array, categories: list[Categories]) -> Array:
        rows = np.zeros((len(values), len(self.columns)))
        rows[:, [self._places[name] for name in self.numeric]] = values
        for name, cells in zip(self.categories, categories, strict=True):
            rows[:, self._places[name]] = cells.codes[cells.rows]
        return rows

    def coded(self, X: Any) -> Array:
        """A table in the training columns' order, with each category as its place or -1."""
        return self._arranged(*self.read(*_table_of(X)))

    def coded_records(self, records: Records) -> Array:
        """The same for dicts. A few ordinary ones are read without numpy's cost for each call."""
        if len(records) < _FEWEST_UNKNOWN:
            try:
                return np.array([self._ordinary(record) for record in records])
            except (LookupError, TypeError, ValueError):
                pass
        return self._arranged(*self._by_name(*_table_of_records(records)))

    @cached_property
    def _number_fields(self) -> list[tuple[str, int, float, float]]:
        """Each number's name and place, and the limits between which it is ordinary."""
        ends = np.array([[-LARGEST_NUMBER], [LARGEST_NUMBER]])
        limits = ends.repeat(len(self.columns), axis=1) if self.limits is None else self.limits
        low, high = limits.clip(*ends).tolist()
        return [(name, j := self._places[name], low[j], high[j]) for name in self.numeric]

    @cached_property
    def _category_fields(self) -> list[tuple[str, int, dict[Any, int], NameIndex]]:
        """Each category's name and place, the codes of its usual spellings, and all the others'."""
        fields = []
        for name, known in self.categories.items():
            index, usual = NameIndex(known), [None, *known]
            whole = [int(text) for text in known if text.isdecimal() and len(text) < _EXACT_DIGITS]
            codes = {value: _place(as_text(value), index) for value in (*usual, *whole)}
            fields.append((name, self._places[name], codes, index))
        return fields

    def _ordinary(self, record: Mapping[Any, Any]) -> list[float]:
        """One row. It raises if a name is spelled in another way, or a value needs screening."""
        row = [0.0] * len(self.columns)
        for name, j, low, high in self._number_fields:
            value = record[name]
            if type(value) is str:
                value = None if value.lower() in MISSING_NUMBER else float(value)
            elif type(value) not in _PLAIN:
                raise TypeError(name)
            if value is None:
                value = math.nan
            elif value <= low or value >= high:
                raise ValueError(name)
            row[j] = value
        for name, j, codes, index in self._category_fields:
            code = codes.get(value := record[name])
            row[j] = _place(as_text(value), index) if code is None else code
        return row


class GeneCoder(Coder):
    """Finding genes by name takes scipy, so the `GeneEncoder` is rebuilt when first needed."""

    @cached_property
    def _encoder(self) -> Any:
        encoder = import_module("kerneldg").GeneEncoder()
        vars(encoder).update(self.state)
        return encoder

    def coded(self, X: Any) -> Array:
        return self._arranged(self._encoder.genes_of(X), [])

    def coded_records(self, records: Records) -> Array:
        cells, names = _table_of_records(records)
        values = numbers_of(cells, range(len(names)), names)
        return self.coded(import_module("pandas").DataFrame(values, columns=names))
