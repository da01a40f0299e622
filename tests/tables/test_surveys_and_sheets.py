"""Labelled codes, survey exports, and spreadsheets in their rarer forms."""

import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from kerneldg._tables import limits, workbooks
from kerneldg._tables.chunks import ReadOptions
from kerneldg._tables.files import read_cells
from kerneldg._tables.limits import TableError, TableNote
from kerneldg._tables.values import Values, texts

TABLE = pd.DataFrame({"age": [41.0, 90, 55, 99, 62, 70], "ill": [1.0, 2, 1, 2, 2, 1]})
LABELS = {"age": {90: "90 and over", 99: "Refused"}, "ill": {1: "no", 2: "yes"}}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


def read(path, **options):
    (cells,) = read_cells(path, ReadOptions(**options))
    return {n: texts(c).tolist() for n, c in zip(cells.names, cells.columns, strict=True)}


@pytest.mark.parametrize("kind", ["dta", "sav", "zsav"])
def test_labels_name_categories_but_leave_measurements_as_numbers(path, kind):
    if kind == "dta":
        TABLE.astype(int).to_stata(path, write_index=False, value_labels=LABELS)
    else:
        write = pytest.importorskip("pyreadstat").write_sav
        write(TABLE, str(path), variable_value_labels=LABELS, compress=kind == "zsav")
    with pytest.warns(TableNote, match="'Refused' is missing"):
        found = read(path)
    assert found["age"] == ["41", "90", "55", "", "62", "70"]
    assert found["ill"] == ["no", "yes", "no", "yes", "yes", "no"]


@pytest.mark.parametrize("version", [114, 117, 118, 119])
def test_stata_variables_may_share_a_set_of_labels_with_another_name(path, version):
    table = pd.DataFrame({"plain": [1, 2], "first": [1, 2], "other": [2, 1]})
    labels = {"first": {1: "no", 2: "yes"}, "other": {1: "x", 2: "y"}}
    table.to_stata(path, write_index=False, value_labels=labels, version=version)
    # A name comes three times: as a variable, as the set that it uses, and as that set's own.
    before, between, after = path.read_bytes().rsplit(b"other", 2)
    data = before + b"first" + between + b"plain" + after
    path.write_bytes(b"yesno".join(data.rsplit(b"first", 3)))
    assert read(path) == {"plain": ["1", "2"], "first": ["no", "yes"], "other": ["yes", "no"]}


def test_a_file_of_only_labelled_measurements_still_gives_numbers(path):
    TABLE.astype(int).iloc[[1, 3]].to_stata(path, write_index=False, value_labels=LABELS)
    (cells,) = read_cells(path, ReadOptions())
    assert_array_equal(Values(None, (), cells.names).numbers(cells, 0), [90, np.nan])


def test_declared_missing_codes_and_sas_transport(path):
    readstat = pytest.importorskip("pyreadstat")
    readstat.write_sav(TABLE, str(path), missing_ranges={"age": [41, {"lo": 90, "hi": 99}]})
    assert read(path)["age"] == ["", "", "55", "", "62", "70"]
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(TableError, match="damaged"):
        read(path)
    readstat.write_xport(TABLE, str(path))
    assert read(path)["age"] == ["41", "90", "55", "99", "62", "70"]


def write_ods(path, *rows):
    urn = "urn:oasis:names:tc:opendocument:xmlns"
    spaces = " ".join(f'xmlns:{name}="{urn}:{name}:1.0"' for name in ("office", "table", "text"))
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="data">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


def cell(value, more=""):
    kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
    text = f"<text:p>{value}</text:p>"
    return f"<table:table-cell office:value-type={kind} {more}>{text}</table:table-cell>"


def test_ods_with_merged_cells_formulas_and_too_many_cells(path):
    pytest.importorskip("python_calamine")
    top = [cell("ward") + cell("p"), cell("n", 'table:number-rows-spanned="2"') + cell(1.5)]
    write_ods(path, *top, "<table:covered-table-cell/>" + cell(2), cell("s") + cell(3))
    assert read(path) == {"ward": ["n", "n", "s"], "p": ["1.5", "2", "3"]}
    write_ods(path, *top, '<table:covered-table-cell/><table:table-cell table:formula="of:=1"/>')
    with pytest.raises(TableError, match="cell B3 has a formula with no saved value"):
        read(path)
    write_ods(path, *[cell(1, 'table:number-columns-repeated="16000"')] * 4000)
    with pytest.raises(TableError, match="cells in one sheet"):
        read(path)


def test_a_strict_workbook_with_an_escaped_character(path):
    pytest.importorskip("openpyxl")
    usual = path.with_suffix(".xlsx")
    pd.DataFrame({"p": [1, 2], "ill": ["a_x000D_", "b"]}).to_excel(usual, index=False)
    spaces = rb"http://schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006/"
    with zipfile.ZipFile(usual) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(spaces, rb"http://purl.oclc.org/ooxml/\1/", old.read(name)))
    assert read(path) == {"p": ["1", "2"], "ill": ["a", "b"]}


@pytest.mark.parametrize("far_rows", [1, 3200])
def test_a_sheet_past_the_limit_is_refused_before_a_row_is_built(path, monkeypatch, far_rows):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in range(1, 3201):
        book.active.cell(row, 16384 if row <= far_rows else 1, 1)
    book.save(path)
    monkeypatch.setattr(workbooks, "_xlsx_value", None)
    with pytest.raises(TableError, match="cells in one sheet"):
        read(path)


@pytest.mark.parametrize("width", [2, 3])
def test_rows_of_descriptions_are_skipped(path, width):
    rows = [
        ["ill", "p", "q"],
        ["Any illness?", "How old?", "How tall?"],
        ["{id1}", "{id2}", "{id3}"],
    ]
    rows += [["ab"[i % 2], str(i), "7"] for i in range(8)]
    path.write_text("\n".join(",".join(row[:width]) for row in rows))
    with pytest.warns(UserWarning, match="units or notes"):
        assert read(path, expected=("ill",))["p"] == list("01234567")


@pytest.mark.filterwarnings("ignore:.*ticked boxes")
@pytest.mark.parametrize(
    ("column", "other", "is_number"),
    [
        ("1 2,4 3 1,3", "7", False),
        ("1 2,4 3 1,3", "0.5", False),
        ("1 2,4 3 1,3", "0,5", True),
        ("1 2,5 3 1,5", "7", True),
        ("1 2,4 3 3,1", "7", True),
    ],
)
def test_ticked_boxes_are_told_from_decimal_commas(path, column, other, is_number):
    path.write_text("a;b\n" + "".join(f"{text};{other}\n" for text in column.split()))
    (cells,) = read_cells(path, ReadOptions())
    assert Values(None, (), cells.names).only_numbers(cells, [0, 1]).tolist() == [is_number, True]


@pytest.mark.parametrize("late", ["1.50", "NA", "None", '"1,234.5"'])
def test_later_chunks_of_fractions_keep_their_values_and_spelling(path, monkeypatch, late):
    monkeypatch.setattr(limits, "CHUNK_CELLS", 20)
    path.write_text("a,b\n" + "0.25,x\n" * 25 + f"{late},y\n")
    *_, cells = read_cells(path, ReadOptions())
    expected = {"1.50": 1.5, '"1,234.5"': 1234.5}.get(late, np.nan)
    assert_array_equal(
        Values(".", (), cells.names).many_numbers(cells, [0])[0, -2:], [0.25, expected]
    )
    assert cells.columns[0][len(cells.lines) - 1] == late.strip('"')
