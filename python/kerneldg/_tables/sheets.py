"""What xls and xlsx workbooks share: merged cells, and the choice of a sheet."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from .._base.checks import warn
from .._base.text import NameIndex, as_text, listed, loose
from .chunks import ReadOptions, Row
from .empty_rows import is_blank
from .layout import SAMPLE_ROWS, Merged
from .limits import TableError, TableNote
from .sheet_marks import Place
from .spelling import is_word


class Sheet(NamedTuple):
    title: str
    visible: bool
    rows: Iterator[Row]


def _put(cells: list[Any], column: int, values: list[Any]) -> None:
    cells += [None] * (column - 1 - len(cells))
    cells[column - 1 : column - 1 + len(values)] = values


class Merges:
    """Gives each cell of a merged range the value of its first, a row at a time."""

    def __init__(self, ranges: dict[Place, Place]) -> None:
        self.ranges = ranges
        self.open: list[tuple[int, int, list[Any]]] = []  # last row, first column, values

    def fill(self, line: int, cells: list[Any]) -> bool:
        """Fill a row in place, and return whether any of its cells spans columns."""
        self.open = [span for span in self.open if span[0] >= line]
        for _, left, values in self.open:
            _put(cells, left, values)
        filled = [(j, cell) for j, cell in enumerate(cells, 1) if cell is not None]
        for left, value in filled:
            if (line, left) not in self.ranges:
                continue
            bottom, right = self.ranges[line, left]
            if right > left and len(filled) == 1 and is_word(as_text(value)):
                continue  # a title or a remark across the table, which is no record
            count = right - left + 1
            _put(cells, left, [value] * count)
            lower = Merged(value) if type(value) is str else value
            self.open.append((bottom, left, [lower] * count))
        return any(len(values) > 1 for _, _, values in self.open)


def choose_sheet(sheets: list[Sheet], path: Path, options: ReadOptions) -> int:
    """The position of the sheet that is named, or else of the one that has the wanted columns."""
    titles = [sheet.title for sheet in sheets]
    if options.sheet is not None:
        if not (found := NameIndex(titles).matches(options.sheet)):
            raise TableError(f"{path} has no sheet {options.sheet!r}, only {listed(titles)}.")
        return found[0]
    expected, scores = {loose(name) for name in options.expected}, {}
    for i, sheet in enumerate(sheets):
        if sheet.visible:
            if len(sheets) == 1:
                return i
            first = islice(sheet.rows, SAMPLE_ROWS)
            head = [row.cells for row in first if not is_blank(row.cells)]
            if head:
                rows = ({loose(as_text(cell)) for cell in cells} for cells in head[:20])
                scores[i] = max(len(expected & row) for row in rows)
    best = [i for i, score in scores.items() if score == max(scores.values())]
    if not best:
        raise TableError(f"{path} is empty.")
    if len(best) > 1:
        names = listed(titles[i] for i in best)
        raise TableError(f"{path} has data in the sheets {names}. Choose one with --sheet.")
    if len(scores) > 1:
        warn(f"{path}: reading the sheet {titles[best[0]]!r}. --sheet picks another.", TableNote)
    return best[0]
