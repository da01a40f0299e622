"""Spreadsheets: xlsx through openpyxl, xls through xlrd, and ods through calamine.

Calamine reads Excel's formats too, but gives 7 for a cell shown as 007, and an empty cell for an
error. It and `pandas.read_excel` also build a whole sheet before any limit can be checked, and one
stray cell in the far corner makes that 17 billion cells. So a sheet's XML is scanned first, for its
size, its merged ranges and its formulas with no saved value.

Merged cells hold for their range. A formula gives its saved value; with none, it is refused in xlsx
if its column is used, and is missing in xls. In ods, a number has no leading zeros, however shown.
"""

import io
import re
import tempfile
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.parsers import expat

import numpy as np

from .._base.checks import warn
from .._base.system import require
from .._base.text import NameIndex, as_text, listed, loose
from .chunks import Chunk, ReadOptions, Row
from .layout import SAMPLE_ROWS, Merged, find_table, is_blank
from .limits import (
    MOST_SHEET_CELLS,
    TableError,
    TableNote,
    Unreadable,
    check_archive,
    check_limit,
    check_room,
    damaged_as_error,
)
from .spelling import is_word

_CELL_BYTES = 25  # the least that a cell with a reference and a value takes in a large sheet

Place = tuple[int, int]  # row and column, from 1


@dataclass(frozen=True)
class Marks:
    merged: dict[Place, Place] = field(default_factory=dict)  # a range's first and last cell
    unsaved: set[Place] = field(default_factory=set)


def _check_size(cells: int, path: Path) -> None:
    check_limit(cells, MOST_SHEET_CELLS, "cells in one sheet", path)


def read_marks(xml: IO[bytes], n_bytes: int, path: Path, *, recalculates: bool) -> Marks:
    """Scan a sheet, and refuse it if it is too large.

    `recalculates` says that the workbook asks to be computed when opened.
    """
    references = require("openpyxl.utils.cell", "excel")
    marks, zeros = Marks(), set[Place]()
    row = column = 0
    spanned = 0  # the cells above this row, up to the last of each row
    filled = last_filled = widest = 0  # how many rows have a value, and how far those reach
    cell: dict[str, str] = {}
    formula = computed = False
    value: list[str] | None = None
    parser = expat.ParserCreate(namespace_separator=" ")

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, cell, formula, value, spanned, filled, last_filled, widest
        tag = tag.rpartition(" ")[2]
        if tag == "c":
            cell, formula, value = attributes, False, None
            at = cell.get("r")
            column = references.coordinate_to_tuple(at)[1] if at else column + 1
        elif tag == "f":
            formula, parser.EndElementHandler = True, end
        elif formula and tag in ("v", "is"):
            value = []
            parser.CharacterDataHandler = value.append
        elif tag in ("v", "is"):
            filled, last_filled, widest = filled + (row != last_filled), row, max(widest, column)
        elif tag == "dimension" and n_bytes > _CELL_BYTES * MOST_SHEET_CELLS:
            # Some programs record a wrong size, so it counts only where the bytes bear it out.
            right, bottom = references.range_boundaries(attributes["ref"])[2:]
            _check_size((right or 0) * (bottom or 0), path)
        elif tag == "row":
            spanned += column
            _check_size(max(spanned, filled * widest), path)
            row, column = int(float(attributes.get("r", row + 1))), 0
        elif tag == "mergeCell":
            left, top, right, bottom = references.range_boundaries(attributes["ref"])
            marks.merged[top or 1, left or 1] = (bottom or row, right or column)

    def end(tag: str) -> None:
        nonlocal computed
        if tag.rpartition(" ")[2] != "c":
            return
        parser.EndElementHandler = parser.CharacterDataHandler = None
        text = "".join(value or ())
        if value is None or (not text and cell.get("t") not in ("str", "inlineStr")):
            marks.unsaved.add((row, column))
        elif text == "0":
            zeros.add((row, column))
        else:
            computed = True

    parser.StartElementHandler = start
    parser.ParseFile(xml)
    _check_size(max(spanned + column, filled * widest), path)
    if recalculates and not computed:  # XlsxWriter saves 0 for every formula
        marks.unsaved.update(zeros)
    return marks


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


_XLSX = "an xlsx workbook"
_MOST_ROWS = 2**20  # the format's own limit
_UNSAVED = "#N/A"
_ESCAPED = re.compile("_x(00[01][0-9A-Fa-f])_")  # a control character
_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(spreadsheetml|officeDocument)/")
_RECALCULATES = re.compile(rb"fullCalcOnLoad=.(1|true)")


class _Unsaved(str):
    """A formula with no saved value. While the table is being found, it passes for a gap."""

    refusal: Unreadable


def _unsaved(path: Path, row: int, column: int) -> _Unsaved:
    letter = ""
    while column:
        column, last = divmod(column - 1, 26)
        letter = chr(ord("A") + last) + letter
    cell = _Unsaved(_UNSAVED)
    cell.refusal = Unreadable(
        f"{path}, cell {letter}{row} has a formula with no saved value. Open the workbook in a "
        "spreadsheet program and save it, or write values in place of formulas."
    )
    return cell


def _xlsx_value(cell: Any) -> Any:
    value = cell.value
    if type(value) is str and "_x" in value:  # openpyxl leaves the format's escapes as they are
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), value)
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # 7, shown as 007
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value if value is None or type(value) in (str, int, float) else as_text(value)


def _xlsx_rows(sheet: Any, path: Path, marks: Marks) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record a wrong size
    size, merges = 0, Merges(marks.merged)
    with damaged_as_error(path, _XLSX):
        for line, row in enumerate(sheet.iter_rows(), 1):
            cells = [
                _unsaved(path, line, j) if (line, j) in marks.unsaved else _xlsx_value(cell)
                for j, cell in enumerate(row, 1)
            ]
            spans = bool(marks.merged) and merges.fill(line, cells)
            size += len(cells)
            check_limit(line, _MOST_ROWS, "rows", path)
            _check_size(size, path)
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


@contextmanager
def _transitional(path: Path) -> Iterator[IO[bytes]]:
    """The workbook; or, if it is Strict Open XML, a copy in the namespaces that openpyxl knows."""
    with damaged_as_error(path, _XLSX):
        check_archive(path)
        with zipfile.ZipFile(path) as archive:
            books = (name for name in archive.namelist() if name.endswith("workbook.xml"))
            strict = any(_STRICT.search(archive.read(name)) for name in books)
    with tempfile.TemporaryFile() if strict else path.open("rb") as file:
        if strict:
            usual = rb"http://schemas.openxmlformats.org/\1/2006/"
            with (
                damaged_as_error(path, _XLSX),
                zipfile.ZipFile(path) as archive,
                zipfile.ZipFile(file, "w") as copy,
            ):
                for name in archive.namelist():
                    copy.writestr(name, _STRICT.sub(usual, archive.read(name)))
        yield file


def _table(rows: Iterator[Row], marks: Marks, path: Path, options: ReadOptions) -> Iterator[Chunk]:
    for cells in find_table(islice(rows, options.skip_rows, None), str(path), options):
        if marks.unsaved and _UNSAVED in cells.names:
            raise TableError(_unsaved(path, *min(marks.unsaved)).refusal.problem)
        yield _refusing_unsaved(cells) if marks.unsaved else cells


def read_excel(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    """Read one sheet, with the values that its formulas had when it was saved."""
    excel = require("openpyxl.reader.excel", "excel")
    with _transitional(path) as file:
        with damaged_as_error(path, _XLSX), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which are not read
            reader = excel.ExcelReader(file, read_only=True, data_only=True, keep_links=False)
            reader.read()
        with closing(reader.wb) as book:
            sheets = [
                Sheet(str(own.title), own.sheet_state == "visible", _xlsx_rows(own, path, Marks()))
                for own in book.worksheets
            ]
            sheet = book.worksheets[choose_sheet(sheets, path, options)]
            with damaged_as_error(path, _XLSX):
                parts = {own.name: link.target for own, link in reader.parser.find_sheets()}
                settings = reader.archive.read(reader.parser.workbook_part_name)
                part = reader.archive.getinfo(parts[sheet.title])
                recalculates = bool(_RECALCULATES.search(settings))
                with reader.archive.open(part) as xml:
                    marks = read_marks(xml, part.file_size, path, recalculates=recalculates)
            yield from _table(_xlsx_rows(sheet, path, marks), marks, path, options)


_XLS = "an xls workbook without a password"
_SECONDS_PER_DAY = 86_400


def _xls_value(xlrd: Any, book: Any, cell: Any) -> Any:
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


def _xls_rows(xlrd: Any, sheet: Any, path: Path) -> Iterator[Row]:
    # xlrd counts from 0, and a range stops short of its second bound.
    spans = sheet.merged_cells
    merges = Merges({(top + 1, left + 1): (low, right) for top, low, left, right in spans})
    with damaged_as_error(path, _XLS):
        for line, row in enumerate(sheet.get_rows(), 1):
            cells = [_xls_value(xlrd, sheet.book, cell) for cell in row]
            sideways = bool(spans) and merges.fill(line, cells)
            while cells and cells[-1] is None:
                cells.pop()
            yield Row(line, cells, sideways)


def read_xls(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    """Read one sheet, with the values that its formulas had when it was saved."""
    xlrd = require("xlrd", "excel")
    check_room(20 * path.stat().st_size, path)
    with damaged_as_error(path, _XLS):
        # Its remarks would go to standard output, among the results.
        book = xlrd.open_workbook(path, logfile=io.StringIO(), formatting_info=True)
    sheets = [Sheet(s.name, not s.visibility, _xls_rows(xlrd, s, path)) for s in book.sheets()]
    rows = _xls_rows(xlrd, book.sheet_by_index(choose_sheet(sheets, path, options)), path)
    yield from _table(rows, Marks(), path, options)


_ODS = "an ods spreadsheet without a password"
_ODS_CELL_BYTES = 80  # in calamine's grid, and then in a list


def _scan_ods(xml: IO[bytes], path: Path) -> list[Marks]:
    """Each sheet's marks. Calamine builds every sheet at once, so their sizes count together."""
    sheets: list[Marks] = []
    sizes: Counter[int] = Counter()
    row = next_row = column = widest = 1

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, next_row, column, widest
        tag = tag.rpartition(":")[2]
        own = {name.rpartition(":")[2]: value for name, value in attributes.items()}
        if tag == "table":
            sheets.append(Marks())
            next_row = widest = 1
        elif tag == "table-row":
            row, column = next_row, 1
            next_row += int(own.get("number-rows-repeated", 1))
        elif tag in ("table-cell", "covered-table-cell"):
            place = row, column
            column += int(own.get("number-columns-repeated", 1))
            down, across = (int(own.get(f"number-{n}-spanned", 1)) for n in ("rows", "columns"))
            if down * across > 1:
                sheets[-1].merged[place] = (row + down - 1, place[1] + across - 1)
            if "formula" in own and "value-type" not in own:
                sheets[-1].unsaved.add(place)
            if "formula" in own or "value-type" in own:
                widest = max(widest, column - 1, place[1] + across - 1)
                sizes[len(sheets)] = (next_row - 1) * widest
                _check_size(sizes.total(), path)

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.ParseFile(xml)
    check_room(_ODS_CELL_BYTES * sizes.total(), path)
    return sheets


def _ods_value(value: Any) -> Any:
    if isinstance(value, timedelta):
        return value.total_seconds()
    return None if value == "" else value if type(value) in (str, int, float) else as_text(value)


def _ods_rows(book: Any, name: str, path: Path, marks: Marks) -> Iterator[Row]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)  # `marks` has them
    grid = [list(map(_ods_value, row)) for row in sheet.to_python(skip_empty_area=False)]
    for line, column in marks.unsaved:
        grid += [[] for _ in range(line - len(grid))]
        _put(grid[line - 1], column, [_unsaved(path, line, column)])
    merges = Merges(marks.merged)
    for line, cells in enumerate(grid, 1):
        sideways = bool(marks.merged) and merges.fill(line, cells)
        while cells and cells[-1] is None:
            cells.pop()
        yield Row(line, cells, sideways)


def read_ods(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    """Read one sheet, with the values that its formulas had when it was saved."""
    calamine = require("python_calamine", "ods")
    with damaged_as_error(path, _ODS), path.open("rb") as file:
        check_archive(path)
        with zipfile.ZipFile(path) as archive:
            if b"spreadsheet" not in archive.read("mimetype"):
                raise TableError(f"{path} is an OpenDocument file, but no spreadsheet.")
            with archive.open("content.xml") as xml:
                marks = _scan_ods(xml, path)
        book = calamine.CalamineWorkbook.from_filelike(file)
        sheets = [
            Sheet(
                about.name,
                about.visible == calamine.SheetVisibleEnum.Visible,
                _ods_rows(book, about.name, path, own),
            )
            for about, own in zip(book.sheets_metadata, marks, strict=True)
        ]
    i = choose_sheet(sheets, path, options)
    rows = _ods_rows(book, sheets[i].title, path, marks[i])
    yield from _table(rows, marks[i], path, options)
