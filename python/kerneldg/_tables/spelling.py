"""How numbers are written, and columns of text that are read without leaving Arrow's memory."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._base import Array
from .._base.text import MISSING as MISSING
from .._base.text import MISSING_NUMBER as MISSING_NUMBER


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    mark, group = re.escape(mark), f"[{other} '\u2019]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
    return re.compile(
        rf"[+-]?(?:(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?|inf|infinity)"
    )


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_GROUPING = {".": str.maketrans("", "", ", '\u2019"), ",": str.maketrans(",", ".", ". '\u2019")}
_SWAP_MARKS = bytes.maketrans(b",.", b".,")


def read_number(text: str, mark: str) -> float | None:
    """The number that stripped text spells with this decimal mark, if any."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    if len(text) > 400 or not _NUMBER[mark].fullmatch(text.lower()):
        return None
    return float(text.translate(_GROUPING[mark]))


def bytes_of(texts: Any) -> tuple[bytes, Array]:
    """An Arrow array of large strings as one text, with 0 and then the end of each string."""
    ends = np.frombuffer(texts.buffers()[1], np.int64)[texts.offset :][: len(texts) + 1]
    return texts.buffers()[2][ends[0] : ends[-1]].to_pybytes(), ends - ends[0]


def read_numbers(texts: Any, mark: str) -> Array:
    """`read_number` for an Arrow array of large strings, with NaN for None.

    Rare spellings also give NaN: other scripts' digits, "INF", and padding other than spaces.
    """
    data, ends = bytes_of(texts)
    if mark == ",":
        data = data.translate(_SWAP_MARKS)
        buffers = [None, pa.py_buffer(ends), pa.py_buffer(data)]
        texts = pa.Array.from_buffers(texts.type, len(texts), buffers)
    numbers, left = np.full(len(texts), np.nan), np.diff(ends) > 0
    # Arrow casts all cells or none, five times as fast as it matches a pattern. So it first gets
    # those that end in a digit, as gaps and most words do not.
    last = np.frombuffer(b" " + data, np.uint8)[ends[1:]]
    likely = left & (last >= ord("0")) & (last <= ord("9"))
    with suppress(pa.ArrowInvalid):
        numbers[likely] = pc.filter(texts, likely).cast(pa.float64()).to_numpy()
        left &= ~likely
    if left.any():
        found = pc.match_substring_regex(
            pc.filter(texts, left), f"^ *(?:{_NUMBER['.'].pattern}) *$"
        )
        left[np.flatnonzero(left)] = found.to_numpy(zero_copy_only=False)
        texts = pc.filter(texts, left)
        for sign in ["+", *map(chr, _GROUPING["."])]:
            if sign.encode() in data:
                texts = pc.replace_substring(texts, sign, "")
        numbers[left] = texts.cast(pa.float64()).to_numpy()
    return numbers


def is_number(text: str) -> bool:
    """Whether the text is a number with either decimal mark."""
    return read_number(text, ".") is not None or read_number(text, ",") is not None


def is_word(text: str) -> bool:
    """Whether the text is neither a number nor missing."""
    return text.lower() not in MISSING_NUMBER and not is_number(text)


_GROUP_CELLS = 10_000  # enough that the fixed cost of calling Arrow is small
USUAL_GAPS = ["", "NA", "NaN", "nan", "N/A", "NULL", "null", "?"]


class _Cells:
    """A long column, or several short ones in a row, which are read as numbers together."""

    def __init__(self, texts: Any) -> None:
        self.texts = texts
        self._numbers: dict[str, Array] = {}

    @cached_property
    def filled(self) -> Array:
        gaps = pc.is_in(self.texts, pa.array(USUAL_GAPS, self.texts.type))
        return ~np.asarray(gaps.to_numpy(zero_copy_only=False))

    @cached_property
    def may_have_marks(self) -> bool:
        data, _ = bytes_of(self.texts)
        return b"." in data or b"," in data or not data.isascii()

    def numbers(self, mark: str) -> Array:
        if mark not in self._numbers:
            self._numbers[mark] = read_numbers(self.texts, mark)
        return self._numbers[mark]


class _Floats(_Cells):
    """A column that was parsed as numbers with a point. Its text is parsed only if asked for."""

    def __init__(self, floats: Any, texts: Callable[[], Any]) -> None:
        self._texts = texts
        floats = floats.combine_chunks()
        self._numbers = {".": floats.to_numpy(zero_copy_only=False)}
        self.filled = floats.is_valid().to_numpy(zero_copy_only=False)

    @cached_property
    def texts(self) -> Any:
        return self._texts()


class Spelled:
    """Some of those cells, which index, iterate and convert as an array of str objects does."""

    dtype = np.dtype(object)

    def __init__(self, cells: _Cells, first: int, offsets: Array, *, whole: bool = True) -> None:
        self._cells, self._first, self._offsets, self._whole = cells, first, offsets, whole

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, rows: Any) -> Any:
        offsets = self._offsets[rows]
        if offsets.ndim:
            return Spelled(self._cells, self._first, offsets, whole=False)
        return self._cells.texts[self._first + int(offsets)].as_py()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.texts().to_numpy(zero_copy_only=False), dtype)

    def __iter__(self) -> Iterator[str]:
        return iter(np.asarray(self))

    def texts(self) -> Any:
        """The cells as an Arrow array."""
        return self._cells.texts.take(self._first + self._offsets)

    def filled(self) -> Array:
        """A mask of the cells that are not one of the commonest spellings of a gap."""
        return self._own(self._cells.filled)

    def may_have_marks(self) -> bool:
        """False only if no cell has a point or a comma."""
        return self._cells.may_have_marks

    def numbers(self, mark: str) -> Array:
        """What `read_numbers` gives. Copy it in order to change it."""
        return self._own(self._cells.numbers(mark))

    def _own(self, of_cells: Array) -> Array:
        if self._whole:  # a slice is several times as fast
            return of_cells[self._first : self._first + len(self)]
        return np.asarray(of_cells[self._first :][self._offsets])


def text_columns(texts: Any, rows: int, width: int) -> list[Array]:
    """A chunk's columns, from an Arrow array of strings that holds one after the other."""
    assert len(texts) == rows * width
    group, offsets = max(1, _GROUP_CELLS // rows), np.arange(rows)
    groups = [_Cells(texts.slice(j * rows, group * rows)) for j in range(0, width, group)]
    columns = [Spelled(groups[j // group], j % group * rows, offsets) for j in range(width)]
    return cast("list[Array]", columns)


def holds_fractions(column: Any) -> bool:
    """Whether one of `text_columns` has only gaps and numbers with a point, not all whole."""
    numbers = column.numbers(".")
    return bool(
        (numbers > np.floor(numbers)).any() and not np.isnan(numbers[column.filled()]).any()
    )


def parsed_columns(columns: list[Any], as_strings: Callable[[], list[Any]]) -> list[Array]:
    """A chunk's columns, from Arrow's floats and strings. `as_strings` parses them again."""
    strings, offsets = cache(as_strings), np.arange(len(columns[0]))

    def cells(j: int, column: Any) -> _Cells:
        is_text = column.type == pa.large_string()
        return _Cells(column) if is_text else _Floats(column, lambda: strings()[j])

    return cast("list[Array]", [Spelled(cells(*own), 0, offsets) for own in enumerate(columns)])


def rows_as_columns(texts: Any, rows: int) -> list[Array]:
    """The same, from an array that holds one row after the other."""
    order = np.arange(len(texts)).reshape(rows, -1).T
    return text_columns(texts.take(order.ravel()), rows, len(order))


def turned(columns: list[list[Array]]) -> list[Array]:
    """A table's rows, as columns. Each of its own columns comes in consecutive parts."""
    parts: list[Any] = [part for column in columns for part in column]
    if not all(isinstance(part, Spelled) for part in parts):
        kind = object if len({part.dtype for part in parts}) > 1 else None
        return list(np.concatenate(parts, dtype=kind).reshape(len(columns), -1).T)
    return rows_as_columns(pa.concat_arrays([part.texts() for part in parts]), len(columns))
