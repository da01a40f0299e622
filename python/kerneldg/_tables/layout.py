"""Finding the table in a text or a sheet: titles, header, totals, empty rows, and its turn.

Up to 50 rows of titles are skipped, with a note. Up to five rows of units below the header, and
totals or remarks below the data, are skipped with a warning. Repeats of the header are ignored. A
first row 0,1,2 is refused as ambiguous, and a row with too few or too many fields is an error.

In new rows, a record whose values are all missing keeps its place: NA,NA, a line of separators, an
empty row of a sheet, or a blank line in a file of one column. Empty records below the last value,
or evenly between all rows, are padding and are skipped with a warning.
"""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, Protocol, cast, runtime_checkable

import numpy as np

from .._base import Array
from .._base.checks import warn
from .._base.text import as_text, counted, listed, loose, position_names
from .chunks import Chunk, ReadOptions, Row, Run
from .limits import (
    CHUNK_CELLS,
    MOST_CELLS,
    MOST_COLUMNS,
    TableError,
    TableNote,
    check_limit,
    check_room,
    chunk_rows,
)
from .spelling import is_number, is_word, turned

_FEWEST_SPACED_ROWS = 4  # fewer may well alternate with gaps by chance


def is_blank(cells: list[Any]) -> bool:
    return not any(map(as_text, cells))


class EmptyRows:
    """Takes empty rows out while the table is found, and puts back those that are records."""

    def __init__(self, where: str, *, sheet: bool) -> None:
        self.where, self.sheet = where, sheet
        self.runs: deque[tuple[range, int]] = deque()  # adjacent lines, and the fields in each

    def take_out(self, rows: Iterable[Row | Run]) -> Iterator[Row | Run]:
        for row in rows:
            if isinstance(row, Run) or not is_blank(row.cells):
                yield row
                continue
            first = row.line
            if self.runs and (self.runs[-1][0].stop, self.runs[-1][1]) == (first, len(row.cells)):
                first = self.runs.pop()[0].start
            self.runs.append((range(first, row.line + 1), len(row.cells)))

    def _before(self, line: float, width: int, *, inside: bool) -> Iterator[range]:
        """The runs above a line that may be records. In text, those have their separators."""
        while self.runs and self.runs[0][0].start < line:
            lines, fields = self.runs.popleft()
            if (inside or fields) if self.sheet else (fields > 1 or width == 1):
                yield lines

    def _report(self, skipped: list[range], what: str) -> None:
        if skipped:
            warn(
                f"{self.where} {skipped[0].start}: skipped "
                f"{counted(sum(map(len, skipped)), 'empty row')} as {what}. To get an answer for "
                "a record whose values are all missing, write NA in its cells."
            )

    def put_back(
        self, body: Iterable[Row | Run], head: list[Row], start: int, width: int
    ) -> Iterator[Row | Run]:
        """Yield the data with its empty records. `head[start]` is the first row of data."""
        above = list(self._before(head[max(start - 1, 0)].line, width, inside=False))
        self._report([] if start else above, "padding above the table")
        steps = {b.line - a.line for a, b in pairwise(head[start:])}
        spaced = len(head) - start >= _FEWEST_SPACED_ROWS and len(steps) == 1 and steps != {1}
        spacing: list[range] = []
        for row in body:
            for lines in self._before(row.line, width, inside=True):
                if spaced:
                    spacing.append(lines)
                else:
                    yield from (Row(line, [None] * width) for line in lines)
            yield row
        self._report(spacing, "spacing, since the rows of data are evenly apart")
        below = list(self._before(float("inf"), width, inside=False))
        self._report(below, "padding below the table")


SAMPLE_ROWS = 200
_MOST_TITLE_ROWS = 50
_MOST_FOOTER_ROWS = 20
_MOST_DESCRIPTION_ROWS = 5  # survey tools write two, and data loggers three
_SAMPLE_COLUMNS = 200  # half from each end; more would only slow the search for the header
_SAMPLE_LETTERS = 20  # of the header, by which a record may be the header again
_UNIT = re.compile(r"[-\u2013\u2014=]+|\[.*\]|\(.*\)")
_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|sum(me)?:?|gesamt|average|mean", re.IGNORECASE)


@runtime_checkable
class _Records(Protocol):
    """Rows that can come in bulk, as `text.Records` gives them."""

    def __iter__(self) -> Iterator[Row | Run]: ...

    def gather(self, starts: Iterable[str], *, lone: bool) -> None: ...

    def columns(
        self, rows: list[Row | Run], lines: Array, width: int, regular: Callable[[Row], list[Any]]
    ) -> list[Array]: ...


class Merged(str):
    """Text that a cell shows only because it is merged with the one above."""


def _as_texts(cells: list[Any]) -> list[str]:
    """`as_text` of each cell. Plain ASCII has only spaces to lose, which is far quicker."""
    plain = set(map(type, cells)) == {str} and (row := "".join(cells)).isascii()
    return list(map(str.strip if plain and row.isprintable() else as_text, cells))


class _Sample:
    """The first rows as text, and what their later half says about each column."""

    def __init__(self, rows: list[Row]) -> None:
        lengths = Counter(len(row.cells) for row in rows[len(rows) // 2 :])
        self.width = max(lengths, key=lambda length: (lengths[length], length))
        self.rows = [_as_texts(row.cells) for row in rows]
        self.rows = [row + [""] * (self.width - len(row)) for row in self.rows]
        self.merged = {
            (i, j)
            for i, row in enumerate(rows)
            if Merged in map(type, row.cells)
            for j, cell in enumerate(row.cells)
            if isinstance(cell, Merged)
        }
        self.spans = [row.spans for row in rows]
        self.lengths = [len(row.cells) for row in rows]
        self.numeric: list[int] = []
        self.textual: list[int] = []
        for j in range(self.width):
            if min(j, self.width - 1 - j) < _SAMPLE_COLUMNS // 2:
                cells = [row[j] for row in self.rows[len(rows) // 2 :]]
                numbers, words = sum(map(is_number, cells)), sum(map(is_word, cells))
                if numbers or words:
                    (self.numeric if numbers >= words else self.textual).append(j)

    def numbers(self, i: int) -> int:
        return sum(is_number(self.rows[i][j]) for j in self.numeric)

    def words(self, i: int) -> int:
        return sum(is_word(self.rows[i][j]) for j in self.numeric)

    def is_full(self, i: int) -> bool:
        """Whether the row fills more than half of the columns in use."""
        used = self.numeric + self.textual
        return 2 * sum(bool(self.rows[i][j]) for j in used) > len(used)

    def recurs(self, i: int) -> bool:
        """Whether a word of the row comes again lower in its column, as a value would."""
        own = self.rows[i]
        words = [j for j in self.textual if is_word(own[j])]
        lower = ((k, row) for k, row in enumerate(self.rows) if k > i and row != own)
        return any(
            row[j] == own[j] and (k, j) not in self.merged for k, row in lower for j in words
        )

    def is_data(self, i: int) -> bool:
        return self.is_full(i) and (self.recurs(i) or self.numbers(i) > self.words(i))

    def is_title(self, i: int) -> bool:
        """Whether a row above a table with no header is something other than data."""
        first = next(filter(None, self.rows[i]))
        if not is_word(first) or self.recurs(i):
            return False
        return self.lengths[i] < self.width or (not self.is_full(i) and not self.numbers(i))


def _find_header(sample: _Sample, options: ReadOptions) -> int | None:
    """The index of the row of names, if there is one."""
    expected = {loose(name) for name in options.expected}
    words = set(filter(is_word, expected))
    ranks = {}
    for i, row in enumerate(sample.rows[: _MOST_TITLE_ROWS if options.skip_rows is None else 1]):
        found = expected.intersection(map(loose, row))
        # Names that are numbers, such as wavelengths, count only if all of them are there.
        known = bool(found & words) or (len(expected) > 2 and found == expected)
        wordy = sample.words(i) > sample.numbers(i) or not sample.numeric
        complete = len(expected) > 1 and found == expected
        full = sample.is_full(i) or (known and len(row) == 2 and bool(row[1]))  # beside row names
        if (known or wordy) and full and (complete or not sample.recurs(i)):
            ranks[i] = (len(found) if known else 0, len(set(row) - {""}), -i)
        if sample.is_data(i) and sample.lengths[i] >= sample.width and not sample.spans[i]:
            break
    return max(ranks, key=ranks.__getitem__, default=None)


def _locate(
    sample: _Sample, rows: list[Row], where: str, options: ReadOptions
) -> tuple[int | None, int]:
    """The index of the header or None, and that of the first row of data."""
    if options.transpose:  # the first row may hold anything, and no row of words is units
        top = next(filter(sample.is_full, range(len(rows))), 0) if options.skip_rows is None else 0
        return top, top + 1
    header = None if options.header is False else _find_header(sample, options)
    top = header or 0
    if header is None and options.skip_rows is None:
        top = next((i for i in range(len(rows)) if not sample.is_title(i)), 0)
    if top:
        warn(
            f"{where} {rows[top].line}: the table starts here, and what is above is skipped as a "
            "title. --skip-rows sets where it starts.",
            TableNote,
        )
    if header is None and options.header:
        header = top
    if header is None:
        if options.header is None:
            _check_not_numbered(sample, top, f"{where} {rows[top].line}")
        return None, top
    start = header + 1
    last = min(len(rows) - 1, start + _MOST_DESCRIPTION_ROWS)
    while start < last and _describes(sample, start, first=start == header + 1):
        warn(
            f"{where} {rows[start].line} has no numbers where the rows below do, and is skipped "
            f"as a row of units or notes: {listed(filter(None, sample.rows[start]), 3)}."
        )
        start += 1
    return header, start


def _describes(sample: _Sample, i: int, *, first: bool) -> bool:
    """Whether a row below the header holds units, questions or other notes on the columns."""
    if sample.numbers(i) or sample.recurs(i):
        return False
    filled = list(filter(None, sample.rows[i]))
    if all(map(_UNIT.fullmatch, filled)):
        return True
    # One bare word may as well be a bad value, which is reported as such.
    if sample.words(i) < 2:
        phrases = all(" " in cell or cell[0] == "{" for cell in filled)
        return bool(sample.words(i)) and len(filled) > 1 and phrases
    return first or 2 * sample.words(i) > len(sample.numeric)


def _check_not_numbered(sample: _Sample, i: int, where: str) -> None:
    numbers = list(filter(is_number, sample.rows[i][:_SAMPLE_COLUMNS]))
    counts = ([str(first + k) for k in range(len(numbers))] for first in (0, 1))
    if len(numbers) > 2 and numbers in counts:
        raise TableError(
            f"{where} counts {', '.join(numbers[:3])}, so it may be the columns' names or a row "
            "of data. Pass --header or --no-header."
        )


def _names(sample: _Sample, header: int, start: int, source: str) -> tuple[list[str], int]:
    """The columns' names, and how many fields a row must have."""
    names = sample.rows[header]
    body = sample.rows[start:]
    if sample.lengths[header] == sample.width - 1 > 1 and any(row[-1] for row in body):
        if len({row[0] for row in body}) < len(body):
            raise TableError(
                f"{source} has {sample.width - 1} names in its header, but {sample.width} fields "
                "in its rows. Add the name, or check --sep."
            )
        warn(f"{source} has one name too few, which is taken for its first column's.", TableNote)
        names = ["", *names[:-1]]
    needed = max((j + 1 for j, name in enumerate(names) if name), default=0)
    if needed < len(names) - 1 and sample.lengths[header] < sample.width:
        names = names[: sample.lengths[header]]  # so that longer rows are reported
    fallback = position_names(len(names))
    return [name or other for name, other in zip(names, fallback, strict=True)], needed


def _without_footer(rows: Iterable[Row | Run], needed: int, where: str) -> Iterator[Row | Run]:
    """Hold back rows that look like totals or remarks, and drop them if no data follow."""
    held: list[Row] = []
    in_data: set[str] = set()  # words for a total that turned out to be ordinary values
    for row in rows:
        if isinstance(row, Row):
            first = next(filter(None, map(as_text, row.cells)))
            total = bool(_TOTAL.fullmatch(first))
            remark = needed > 2 and (len(row.cells) == 1 or " " in first) and is_word(first)
            remark = remark and sum(map(bool, map(as_text, row.cells))) == 1
            if total and any(first in map(as_text, earlier.cells) for earlier in held):
                in_data.add(first)
            if (remark or (total and first not in in_data)) and len(held) < _MOST_FOOTER_ROWS:
                held.append(row)
                continue
        for earlier in held:
            in_data.update(map(as_text, earlier.cells))
            yield earlier
        held.clear()
        yield row
    for row in held:
        text = listed(filter(None, map(as_text, row.cells)), 1)
        warn(f"{where} {row.line} is skipped as a total or a remark below the table: {text}.")


def _starts_of_other_rows(header: list[Any] | None) -> Iterator[str]:
    """Patterns for `Records.gather`, which a total and a repeated header are sure to match."""
    yield f"(?:{_TOTAL.pattern})(?:_|$)"
    if header is not None:
        letters = re.findall("[0-9A-Za-z]", "".join(header))
        yield "_*".join(letters[:_SAMPLE_LETTERS]) + ("_*$" * (len(letters) < _SAMPLE_LETTERS))


def _batches(rows: Iterable[Row | Run], size: int) -> Iterator[list[Row | Run]]:
    """Lists that each hold `size` rows in all, and then the rest."""
    batch: list[Row | Run] = []
    room = size
    for row in rows:
        while isinstance(row, Run) and len(row.records) > room:
            yield [*batch, row.part(0, room)]
            batch, room, row = [], size, row.part(room)
        batch.append(row)
        room -= len(row.records) if isinstance(row, Run) else 1
        if not room:
            yield batch
            batch, room = [], size
    if batch:
        yield batch


def find_table(
    rows: Iterable[Row] | _Records, source: str, options: ReadOptions, sep: str | None = None
) -> Iterator[Chunk]:
    """Yield the table in chunks. `sep` is None for a sheet, whose rows may stop short."""
    unit = "line" if sep else "row"
    where = f"{source}, {unit}"
    empty_rows = EmptyRows(where, sheet=sep is None)
    filled = empty_rows.take_out(rows)
    head, size = [], 0
    for row in islice(cast("Iterator[Row]", filled), SAMPLE_ROWS):
        head.append(row)
        if (size := size + len(row.cells)) > CHUNK_CELLS:
            break
    if not head:
        raise TableError(f"{source} is empty.")
    if not sep:
        longest = max(len(row.cells) for row in head)
        head = [Row(r.line, r.cells + [None] * (longest - len(r.cells)), r.spans) for r in head]
    sample = _Sample(head)
    header, start = _locate(sample, head, where, options)
    names, needed, repeated = position_names(sample.width), sample.width, None
    if header is not None:
        names, needed = _names(sample, header, start, source)
        repeated = head[header].cells
    width = len(names)

    def regular(row: Row) -> list[Any]:
        cells = row.cells
        if len(cells) == width:
            return cells
        if (sep and len(cells) < needed) or not is_blank(cells[width:]):
            raise TableError(
                f"{where} {row.line} has {counted(len(cells), 'field')}, but the table has "
                f"{width}. Mend the {unit}, or check --sep and --skip-rows."
            )
        return cells[:width] + [None] * (width - len(cells))

    if isinstance(rows, _Records):
        rows.gather(_starts_of_other_rows(repeated), lone=needed > 2)
    body = _without_footer(chain(head[start:], filled), needed, where)
    # The header comes again where files were joined.
    body = (row for row in body if isinstance(row, Run) or row.cells != repeated)
    if options.every_record:
        body = empty_rows.put_back(body, head, start, width)
    empty = True
    for batch in _batches(body, chunk_rows(width)):
        parts = (row.lines.tolist() if isinstance(row, Run) else [row.line] for row in batch)
        lines, empty = np.fromiter(chain.from_iterable(parts), int), False
        if isinstance(rows, _Records):
            columns = rows.columns(batch, lines, width, regular)
        else:
            columns = list(np.array(list(map(regular, cast("list[Row]", batch))), object).T)
        yield Chunk(source, names, columns, lines, unit, header is not None, sep)
    if empty:
        raise TableError(f"{source} has no rows of data below its header.")


_BYTES_PER_CELL = 100  # as Python objects


def _columns(chunks: Iterable[Chunk], path: Path) -> tuple[list[str], list[list[Array]]]:
    """The file's first row and its columns' parts, with a stored index in front."""
    held, rows = [], 0
    for cells in chunks:
        held.append(cells)
        rows += len(cells.lines)
        check_limit(rows, MOST_COLUMNS, "rows to turn into columns", path)
        check_limit(rows * len(cells.names), MOST_CELLS, "cells", path)
        check_room(_BYTES_PER_CELL * rows * len(cells.names), path)
    head = held[0]
    unnamed = position_names(len(head.names))
    top = ["" if name == other else name for name, other in zip(head.names, unnamed, strict=True)]
    order = sorted(range(len(top)), key=lambda j: head.names[j] not in head.aside)
    columns = [[cells.columns[j] for cells in held] for j in order]
    while len(columns) > 1 and not top[order[-1]] and not any(map(as_text, chain(*columns[-1]))):
        del columns[-1], order[-1]  # left by a trailing separator
    return [top[j] for j in order], columns


def _holds_names(top: list[str], first: list[str]) -> bool:
    """Whether the first column names the features. It may do so by numbers, such as wavelengths."""
    if not top[0] or 2 * sum(map(is_word, first)) > len(first):
        return True
    corner, *samples = (re.sub(r"\d+", "", name) for name in top)
    return is_word(top[0]) and corner not in samples and len(set(first)) == len(first)


def transposed(chunks: Iterable[Chunk], path: Path, options: ReadOptions) -> Iterator[Chunk]:
    """Turn a table whose first row was read as its names, whatever that row holds."""
    top, columns = _columns(chunks, path)
    first = [as_text(cell) for cell in chain(*columns[0])]
    named = _holds_names(top, first) if options.header is None else options.header
    names = position_names(len(first) + 1)
    if named:
        names = [name or other for name, other in zip([top[0], *first], names, strict=True)]
        top, columns = top[1:], columns[1:]
    if not columns:
        raise TableError(f"{path} has one column, so --transpose leaves no rows.")
    warn(
        f"{path} is read as {counted(len(top), 'sample')} with the columns {listed(names, 3)}.",
        TableNote,
    )
    lines = 1 + named + np.arange(len(top))
    samples = np.array(top, object)
    yield Chunk(str(path), names, [samples, *turned(columns)], lines, "file column", named)
