"""Reading a data frame's columns as numbers, or as categories."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array

from ..._base import Array
from ..._base.checks import warn
from ..._base.frames import as_pandas, column_names
from ..._base.text import BOOLEANS, LARGEST_NUMBER, NameIndex, as_text, listed, meaning


def as_frame(X: Any) -> tuple[Any, list[str] | None]:
    """X as a DataFrame, and its columns' names if it came with any."""
    X = as_pandas(X)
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
            f"Column {name!r} holds {kind} values. Turn them into real numbers, leave the column "
            "out, or list it in categorical."
        )
    return kind in ("floating", "integer", "mixed-integer-float", "integer-na", "decimal")


def _without_words(cells: Array) -> Array:
    """The cells with NaN for empty text and, if the others are all 0 or 1, numbers for booleans."""
    codes, values = pd.factorize(cells, use_na_sentinel=False)
    texts = [as_text(value) for value in values]
    keys = [meaning(text) for text in texts]
    if set(keys) <= {"", *BOOLEANS.values()}:
        values = np.array(keys, object)
    return np.asarray(np.where(np.array(texts) == "", np.nan, values.astype(object))[codes])


def numbers_of(frame: Any, positions: Sequence[int], names: Sequence[str]) -> Array:
    block = frame.iloc[:, list(positions)]
    if all(dtype.kind in "fiub" for dtype in set(block.dtypes)):
        values = block.to_numpy(np.float64, na_value=np.nan)
    else:
        values = np.empty(block.shape)
        for j, name in enumerate(names):
            cells = block.iloc[:, j].to_numpy(object)
            cells = np.where(pd.isna(cells), np.nan, cells)
            try:
                spelled = any(isinstance(cell, str) for cell in cells)
                values[:, j] = _without_words(cells) if spelled else cells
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
    codes, values = pd.factorize(column, use_na_sentinel=False)
    return [as_text(value) for value in values], codes


class Categories(NamedTuple):
    """A column of categories."""

    texts: list[str]  # its distinct values; "" is a gap
    codes: Array  # the place of each among the known categories, or -1
    rows: Array  # each row's index into both

    @staticmethod
    def of(column: Any, known: list[str]) -> "Categories":
        (texts, rows), index = texts_of(column), NameIndex(known)
        found = [index.matches(text) if text else [] for text in texts]
        return Categories(texts, np.array([at[0] if len(at) == 1 else -1 for at in found]), rows)


def warn_if_numbers_as_text(texts: list[str], name: str) -> None:
    numbers = pd.to_numeric(pd.Series(texts), errors="coerce").notna().to_numpy()
    if numbers.sum() > max(2, len(texts) / 2):
        words = [text for text, number in zip(texts, numbers, strict=True) if text and not number]
        beside = f", beside {listed(words, 3)}" if words else ""
        warn(
            f"Column {name!r} holds numbers as text{beside}, and is read as categories. Convert "
            "it with pandas.to_numeric(errors='coerce'), or list it in categorical."
        )
