"""From a file's cells to numbers and text.

The decimal mark is that of the first number that can be read only one way. A file is refused if it
mixes marks, or has only numbers like 1,234. A column such as 3 / 2,4 / 1,3, whose values all list
small whole numbers in rising order, holds ticked boxes and is read as categories, unless another
column has decimal commas.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base import Array
from .._base.checks import warn
from .._base.text import BOOLEANS, LARGEST_NUMBER, as_text, listed, meaning
from .chunks import Chunk, Labelled
from .limits import TableError, TableNote
from .missing_option import gaps_by_column
from .spelling import MISSING, MISSING_NUMBER, Spelled, read_number, read_numbers

_ERRORS = frozenset(word for word in MISSING if word[:1] == "#") - {"#n/a", "#nv"}
_OPTIONS = re.compile(r"[1-9]\d?(, ?[1-9]\d?)*")
_FLOATS = np.float16, np.float32, np.float64
_FEW_CELLS = 20  # so many are read one by one in the time that a call of Arrow takes


def _distinct(column: Array) -> tuple[Array, Array]:
    """The distinct cells, and each row's index among them."""
    if isinstance(column, Spelled):
        coded = column.texts().dictionary_encode()
        return coded.dictionary.to_numpy(zero_copy_only=False), coded.indices.to_numpy()
    if column.dtype != object:
        return np.unique(column, return_inverse=True)
    index: dict[Any, int] = {}  # pandas.factorize would cut text at a NUL
    codes = np.fromiter((index.setdefault(cell, len(index)) for cell in column), int, len(column))
    return np.fromiter(index, object, len(index)), codes


def texts(column: Array, missing: Collection[str] = ()) -> Array:
    """A column as text, with "" for empty cells and for `missing` in any case or spelling."""
    values, codes = _distinct(column)
    words = {word.lower() for word in missing}
    # A gap code of 0 does not make False a gap.
    keys = {meaning(word) for word in missing if word.lower() not in BOOLEANS}

    def is_gap(text: str) -> bool:
        return text.lower() in words or (text.lower() not in BOOLEANS and meaning(text) in keys)

    cleaned = ("" if missing and is_gap(text) else text for text in map(as_text, values))
    return np.fromiter(cleaned, object, len(values))[codes]


def _ticked_boxes(column: Array) -> bool:
    """Whether the cells list chosen options, as "3", "2,4" and "1,2,5" do, in rising order."""
    written = {text for text in texts(column) if text.lower() not in MISSING_NUMBER}
    if not all(map(_OPTIONS.fullmatch, written)):
        return False
    lists = [list(map(int, text.split(","))) for text in written]
    ends = {options[-1] for options in lists if len(options) > 1}
    # Halves, as in 1,5 and 2,5, rise too. And each option that is ticked first is a small number.
    rising = all(options == sorted(set(options)) for options in lists)
    return rising and len(ends) > 1 and not ends <= {5, 25, 75} and max(lists)[0] <= max(ends) + 1


def _may_have_marks(column: Array) -> bool:
    return (
        column.may_have_marks() if isinstance(column, Spelled) else column.dtype.kind not in "fiu"
    )


@dataclass(frozen=True, eq=False)
class _Readings:
    """A column's numbers under each decimal mark, NaN where a cell is not one."""

    point: Array
    comma: Array | None  # None where the file stores numbers rather than their spelling
    words: Array  # a mask of the cells that are no number with either mark, and not missing
    booleans: int = 0  # how many of the numbers are spelled as true or false
    error: str | None = None  # a spreadsheet's, among the gaps


class Values:
    """Converts the chunks of one file, and remembers its decimal mark between them."""

    def __init__(self, mark: str | None, missing: Sequence[str], names: Sequence[str]) -> None:
        self.mark = mark
        self.missing = gaps_by_column(missing, names)
        self._ticked: set[int] | None = None  # columns whose commas separate options

    def categories(self, cells: Chunk, j: int) -> Array:
        return texts(cells.columns[j], MISSING | self.missing[j])

    def _in_bulk(self, column: Array, j: int, *, both: bool) -> tuple[Array, Array, Array]:
        """The readings with a point and with a comma, and the rows that are left to read."""
        if not isinstance(column, Spelled):
            point, comma = np.full((2, len(column)), np.nan)
            return point, comma, np.arange(len(column))
        mark, other = ",." if self.mark == "," else ".,"
        first = column.numbers(mark).copy()
        second = column.numbers(other).copy() if both else np.full(len(column), np.nan)
        left = np.isnan(first) & np.isnan(second) & column.filled()
        if not both and np.count_nonzero(left) > _FEW_CELLS:
            second[left] = read_numbers(column[left].texts(), other)
            left &= np.isnan(second)
        for word in self.missing[j]:  # which is a gap as it is spelled, whatever the mark
            left |= (first == read_number(word, mark)) | (second == read_number(word, other))
        point, comma = (first, second) if mark == "." else (second, first)
        return point, comma, np.flatnonzero(left)

    def _read(self, cells: Chunk, j: int, *, both: bool) -> _Readings:
        """Without `both`, a cell that the settled mark can read may lack the other reading."""
        column, words = cells.columns[j], np.zeros(len(cells.columns[j]), bool)
        if column.dtype.kind in "fiu":
            with np.errstate(invalid="ignore"):  # signalling NaNs
                return _Readings(column.astype(np.float64), None, words)
        point, comma, left = self._in_bulk(column, j, both=both)
        if not len(left):
            return _Readings(point, comma, words)
        values, codes = _distinct(column[left])
        gaps = MISSING_NUMBER | {word.lower() for word in self.missing[j]}
        numbers = np.full((2, len(values)), np.nan)
        is_word, is_boolean = np.zeros((2, len(values)), bool)
        errors: set[str] = set()
        for i, value in enumerate(values):
            text = as_text(value)
            if text.lower() in gaps:
                errors |= _ERRORS & {text.lower()}
                continue
            is_boolean[i] = text.lower() in BOOLEANS
            text = BOOLEANS.get(text.lower(), text)
            first = read_number(text, ".")
            second = read_number(text, ",") if isinstance(value, str | bytes) else first
            numbers[:, i] = [np.nan if x is None else x for x in (first, second)]
            is_word[i] = first is None and second is None
        (point[left], comma[left]), words[left] = numbers[:, codes], is_word[codes]
        booleans = left[is_boolean[codes]]
        if len(booleans):
            either = np.where(np.isnan(point), comma, point)
            if not np.isin(either[~np.isnan(either)], [0, 1, *self._codes(j)]).all():
                # Among measurements, a boolean is a stray word.
                point[booleans] = comma[booleans] = np.nan
                words[booleans], booleans = True, booleans[:0]
        return _Readings(point, comma, words, len(booleans), min(errors, default=None))

    def _codes(self, j: int) -> list[float]:
        """The numbers that mark a gap in this column."""
        numbers = (read_number(word, self.mark or ".") for word in self.missing[j])
        return [number for number in numbers if number is not None]

    def _at_once(self, cells: Chunk, columns: Sequence[int], mark: str) -> tuple[Array, Array]:
        """A row of floats for each column, and a mask of those that need no closer look."""
        values = np.empty((len(columns), len(cells.lines)))
        filled = np.ones(values.shape, bool)
        with np.errstate(invalid="ignore", over="ignore"):  # signalling NaNs; codes beyond float32
            for i, j in enumerate(columns):
                if isinstance(column := cells.columns[j], Spelled):
                    values[i], filled[i] = column.numbers(mark), column.filled()
                elif column.dtype.kind in "fiu":
                    values[i], filled[i] = column, False
                else:
                    values[i] = np.nan
            odd = (np.isnan(values) & filled) | (values > LARGEST_NUMBER)
            odd |= values < -LARGEST_NUMBER
            read = (read_number(word, mark) for word in set().union(*self.missing))
            for code in {code for code in read if code is not None}:
                odd |= np.isin(values, [float(kind(code)) for kind in _FLOATS])
        return values, np.asarray(~odd.any(axis=1))

    def _find_ticked(self, cells: Chunk, columns: list[int]) -> set[int]:
        """The columns of ticked boxes, unless another column shows that commas are decimal."""
        if self._ticked is None:
            self._ticked = set()
            for j in columns:
                if not _may_have_marks(column := cells.columns[j]):
                    continue
                if _ticked_boxes(column):
                    self._ticked.add(j)
                    continue
                read = self._read(cells, j, both=True)
                if read.comma is not None and (np.isnan(read.point) > np.isnan(read.comma)).any():
                    self._ticked.clear()
                    break
            if self._ticked:
                warn(
                    f"{cells.source}: the commas in "
                    f"{listed(cells.names[j] for j in sorted(self._ticked))} seem to separate "
                    "ticked boxes, so each combination is a category. If they are decimal marks, "
                    "pass --decimal ,"
                )
        return self._ticked

    def only_numbers(self, cells: Chunk, columns: Sequence[int]) -> Array:
        """A mask of the columns in which `count` is sure to find no word and no boolean."""
        found = np.zeros(len(columns), bool)
        for mark in self.mark or ".,":
            left = np.flatnonzero(~found)
            if mark == "," and self.mark is None:
                ticked = self._find_ticked(cells, [columns[i] for i in left.tolist()])
                left = left[[columns[i] not in ticked for i in left.tolist()]]
            found[left] = self._at_once(cells, [columns[i] for i in left.tolist()], mark)[1]
        return found

    def many_numbers(self, cells: Chunk, columns: Sequence[int], remedy: str = "") -> Array:
        """What `numbers` gives for each column, as the rows of one array."""
        values, plain = self._at_once(cells, columns, self.mark or ".")
        for i in np.flatnonzero(~plain).tolist():
            values[i] = self.numbers(cells, columns[i], remedy)
        return values

    def count(self, cells: Chunk, j: int) -> tuple[int, int, int]:
        """How many of a column's cells are numbers, how many booleans, and how many words."""
        if j in (self._ticked or ()):
            return 0, 0, len(cells.lines)
        read = self._read(cells, j, both=False)
        known = ~np.isnan(read.point)
        if read.comma is not None:
            known |= ~np.isnan(read.comma)
        return int(known.sum()) - read.booleans, read.booleans, int(read.words.sum())

    def settle_mark(self, chunks: Iterable[Chunk], columns: list[int]) -> None:
        """Take the decimal mark from the first cell that can be read in only one way.

        A cell that needs the other mark is then refused by `numbers`.
        """
        if self.mark is not None:
            return
        doubt = None
        for cells in chunks:
            for j in columns:
                if not _may_have_marks(cells.columns[j]):
                    continue
                read = self._read(cells, j, both=True)
                assert read.comma is not None
                no_point, no_comma = np.isnan(read.point), np.isnan(read.comma)
                if (telling := no_point != no_comma).any():
                    self.mark = "," if no_point[telling.argmax()] else "."
                    return
                for i in np.flatnonzero(~no_point & (read.point != read.comma))[:1]:
                    text = as_text(cells.columns[j][i])
                    if doubt is None or "," in text:
                        doubt = text, cells.place(i, j), cells.sep
        if doubt is None:
            return
        text, place, sep = doubt
        if "," in text or sep == ";":
            raise TableError(
                f"{place}: {text!r} may have a decimal mark or a thousands mark, and no other "
                "number tells which. Pass --decimal . or --decimal ,"
            )
        self.mark = "."
        if sep != ",":
            warn(f"{place}: {text!r} is read with a decimal point; see --decimal.", TableNote)

    def numbers(self, cells: Chunk, j: int, remedy: str = "") -> Array:
        """A column as floats, NaN where missing. Call `settle_mark` on the chunk first."""
        column = cells.columns[j]
        read = self._read(cells, j, both=False)
        values, bad = read.point, read.words
        if bad.any() and not isinstance(column, Spelled):
            for row, cell in enumerate(column):
                if isinstance(cell, Labelled):
                    values[row], bad[row] = cell.code, False
                    if read.comma is not None:
                        read.comma[row] = cell.code
        if read.comma is not None:
            values, other = (read.comma, values) if self.mark == "," else (values, read.comma)
            if (clash := np.isnan(values) & ~np.isnan(other)).any():
                raise TableError(
                    f"{cells.place(int(clash.argmax()), j)}: {as_text(column[clash.argmax()])!r} "
                    f"is not a number with the decimal mark {self.mark!r}. Use one mark "
                    f"throughout, or set it with --decimal{remedy}."
                )
            if read.error:
                warn(
                    f"{cells.source}: column {cells.names[j]!r} has the spreadsheet error "
                    f"{read.error.upper()}, which is read as missing."
                )
        if codes := self._codes(j):
            with np.errstate(over="ignore"):  # float32 holds 999.9 as another number than float64
                stored = np.array(codes, column.dtype if column.dtype.kind == "f" else float)
            values = np.where(np.isin(values, stored), np.nan, values)
        bad = bad | (np.abs(values) > LARGEST_NUMBER)
        if bad.any():
            row = int(bad.argmax())
            text = listed([as_text(column[row])])
            problem = "not a number" if read.words[row] else "infinite or too large"
            raise TableError(
                f"{cells.place(row, j)}: {text} is {problem}. Mend it, or pass --missing {text} "
                f"if it marks a gap{remedy}."
            )
        return values
