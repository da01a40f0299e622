"""Excel workbooks.

`pandas.read_excel` builds the whole sheet before any limit can be checked, and one stray cell in
the far corner makes that 17 billion cells. So the rows come straight from its engine, openpyxl.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from .._base.system import require
from .._base.text import as_text
from .chunks import Chunk, ReadOptions, Row
from .layout import find_table
from .limits import (
    MOST_SHEET_CELLS,
    TableError,
    Unreadable,
    check_archive,
    check_limit,
    damaged_as_error,
)
from .sheet_marks import Marks, read_marks
from .sheets import Merges, Sheet, choose_sheet

_KIND = "an xlsx workbook"
_MOST_ROWS = 2**20  # the format's own limit
_UNSAVED = "#N/A"
_RECALCULATES = re.compile(rb"fullCalcOnLoad=.(1|true)")


class _Unsaved(str):
    """A formula with no saved value. While the table is being found, it passes for a gap."""

    refusal: Unreadable


def _unsaved(path: Path, row: int, column: int) -> _Unsaved:
    letter = require("openpyxl.utils", "excel").get_column_letter(column)
    cell = _Unsaved(_UNSAVED)
    cell.refusal = Unreadable(
        f"{path}, cell {letter}{row} has a formula with no saved value. Open the workbook in a "
        "spreadsheet program and save it, or write values in place of formulas."
    )
    return cell


def _value(cell: Any) -> Any:
    value = cell.value
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # 7, shown as 007
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value if value is None or type(value) in (str, int, float) else as_text(value)


def _rows(sheet: Any, path: Path, marks: Marks) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record a wrong size
    size, merges = 0, Merges(marks.merged)
    with damaged_as_error(path, _KIND):
        for line, row in enumerate(sheet.iter_rows(), 1):
            cells = [
                _unsaved(path, line, j) if (line, j) in marks.unsaved else _value(cell)
                for j, cell in enumerate(row, 1)
            ]
            spans = bool(marks.merged) and merges.fill(line, cells)
            size += len(cells)
            check_limit(line, _MOST_ROWS, "rows", path)
            check_limit(size, MOST_SHEET_CELLS, "cells in one sheet", path)
            while cells and cells[-1] is None:
                cells.pop()
            # pandas writes a gap as empty text; a row that is only formatted has none.
            if not cells and any(cell.data_type != "n" for cell in row):
                cells = [""]
            yield Row(line, cells, spans)


def _refusing_unsaved(cells: Chunk) -> Chunk:
    """Make formulas with no value fail where they are used; at once if they may be names."""
    columns = [
        np.array([cell.refusal if isinstance(cell, _Unsaved) else cell for cell in column], object)
        for column in cells.columns
    ]
    for column in () if cells.named else columns:
        if isinstance(column[0], Unreadable):
            raise TableError(column[0].problem)
    return replace(cells, columns=columns)


def read_excel(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    """Read one sheet, with the values that its formulas had when it was saved."""
    excel = require("openpyxl.reader.excel", "excel")
    with path.open("rb") as file:
        with damaged_as_error(path, _KIND), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which are not read
            check_archive(path)
            reader = excel.ExcelReader(file, read_only=True, data_only=True, keep_links=False)
            reader.read()
        with closing(reader.wb) as book:
            sheets = [
                Sheet(str(own.title), own.sheet_state == "visible", _rows(own, path, Marks()))
                for own in book.worksheets
            ]
            sheet = book.worksheets[choose_sheet(sheets, path, options)]
            with damaged_as_error(path, _KIND):
                parts = {own.name: link.target for own, link in reader.parser.find_sheets()}
                settings = reader.archive.read(reader.parser.workbook_part_name)
                with reader.archive.open(parts[sheet.title]) as xml:
                    marks = read_marks(xml, recalculates=bool(_RECALCULATES.search(settings)))
            rows = islice(_rows(sheet, path, marks), options.skip_rows, None)
            for cells in find_table(rows, str(path), options):
                if marks.unsaved and _UNSAVED in cells.names:
                    raise TableError(_unsaved(path, *min(marks.unsaved)).refusal.problem)
                yield _refusing_unsaved(cells) if marks.unsaved else cells
