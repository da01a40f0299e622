"""Excel workbooks in the format of 2003 and before, through xlrd."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from .._base.system import require
from .._base.text import as_text
from .chunks import Chunk, ReadOptions, Row
from .layout import find_table
from .limits import check_room, damaged_as_error
from .sheets import Merges, Sheet, choose_sheet

_KIND = "an xls workbook without a password"
_SECONDS_PER_DAY = 86_400


def _value(xlrd: Any, book: Any, cell: Any) -> Any:
    """A cell as the same one in an xlsx file is read."""
    if cell.ctype in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK):
        return None
    if cell.ctype == xlrd.XL_CELL_TEXT:
        return cell.value
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return str(bool(cell.value))
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return xlrd.error_text_from_code[cell.value]
    style = book.format_map.get(book.xf_list[cell.xf_index].format_key)
    shown = (style and style.format_str) or ""
    if re.match(r"\[(h+|m+|s+)\]", shown, re.IGNORECASE):
        return round(cell.value * _SECONDS_PER_DAY, 3)
    if cell.ctype == xlrd.XL_CELL_DATE:
        moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
        return as_text(moment.time() if 0 <= cell.value < 1 else moment)
    if re.fullmatch("00+", shown) and cell.value % 1 == 0:
        return str(int(cell.value)).zfill(len(shown))  # 7, shown as 007
    return cell.value


def _rows(xlrd: Any, sheet: Any, path: Path) -> Iterator[Row]:
    # xlrd counts from 0, and a range stops short of its second bound.
    spans = sheet.merged_cells
    merges = Merges({(top + 1, left + 1): (low, right) for top, low, left, right in spans})
    with damaged_as_error(path, _KIND):
        for line, row in enumerate(sheet.get_rows(), 1):
            cells = [_value(xlrd, sheet.book, cell) for cell in row]
            sideways = bool(spans) and merges.fill(line, cells)
            while cells and cells[-1] is None:
                cells.pop()
            yield Row(line, cells, sideways)


def read_xls(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    """Read one sheet, with the values that its formulas had when it was saved."""
    xlrd = require("xlrd", "excel")
    check_room(20 * path.stat().st_size, path)
    with damaged_as_error(path, _KIND):
        # Its remarks would go to standard output, among the results.
        book = xlrd.open_workbook(path, logfile=io.StringIO(), formatting_info=True)
    sheets = [Sheet(s.name, not s.visibility, _rows(xlrd, s, path)) for s in book.sheets()]
    rows = _rows(xlrd, book.sheet_by_index(choose_sheet(sheets, path, options)), path)
    yield from find_table(islice(rows, options.skip_rows, None), str(path), options)
