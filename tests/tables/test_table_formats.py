"""No row or cell is dropped or invented in silence, and other formats are named."""

import bz2
import gzip
import io
import lzma
import pickle
import struct
import warnings
import zipfile
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from scipy import sparse

from kerneldg._tables import text
from kerneldg._tables.chunks import ReadOptions
from kerneldg._tables.new_rows import Schema, read_new_rows
from kerneldg._tables.training import Roles, read_training

GAP = np.nan
TABLE = pd.DataFrame(
    {"ward": list("nnss"), "p": [1.5, 4, 2, 8], "q": [7, 3, 9, 5], "ill": list("abab")}
)
ROLES = Roles("ill", "ward")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


def heard(call):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        return call(), " ".join(str(warning.message) for warning in said)


def training(*paths, roles=ROLES, **options):
    return heard(lambda: read_training(paths, roles, ReadOptions(**options)))


def new_rows(path, names="pq"):
    chunks = read_new_rows(path, Schema([*names], [], [*names], True), ReadOptions())
    return heard(lambda: pd.concat([chunk.X for chunk in chunks]))


def save_sheet(path, rows, merged=()):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)


def assert_is_table(data):
    assert_array_equal(data.X, TABLE[["p", "q"]])
    assert (data.y.tolist(), data.groups.tolist()) == (list("abab"), list("nnss"))


@pytest.mark.parametrize(
    ("content", "expected", "remark"),
    [
        ("p;q\n;\n1;2\n\n;\n;\n3;4\n\n", [GAP, 1, GAP, GAP, 3], "line 2: every column"),
        ("p\tq\n1\t2\n\t\n3\t4\n", [1, GAP, 3], "line 3: every column"),
        ("p,q\nNA,NA\n1,2\nNA,NA\n", [GAP, 1, GAP], "every column"),
        ('p\n1\n\n2\n""\n3\n', [1, GAP, 2, GAP, 3], "every column"),
        ("p\n1\n2\n\n", [1, 2], "line 4: skipped 1 empty row as padding"),
        ("p\r\r\n1\r\r\n2\r\r\n3\r\r\n4\r\r\n", [1, 2, 3, 4], "as spacing"),
        ("p,q\n1,2\n3,4\n,\n,\n", [1, 3], "line 4: skipped 2 empty rows as padding"),
        (",\np,q\n\n1,2\n  \n3,4\n\n\n", [1, 3], None),
    ],
)
def test_an_empty_record_keeps_its_place_and_spacing_does_not(path, content, expected, remark):
    path.write_bytes(content.encode())
    X, said = new_rows(path, "pq" if "q" in content else "p")
    assert_array_equal(X.p, expected)
    assert remark in said if remark else not said


def test_empty_rows_of_a_sheet(path):
    save_sheet(path, [[], ["p", "q"], [1, 2], [], [3, 4], [5, 6], ["", ""]])
    X, said = new_rows(path)
    assert_array_equal(X.p, [1, GAP, 3, 5])
    assert "row 7: skipped 1 empty row" in said


def test_merged_cells_hold_for_their_range_but_banners_are_no_records(path):
    rows = [
        ["Spring survey"],
        ["ward", "blood", None, "ill"],
        [None, "p", "q"],
        ["n", 1.5, 7, "a"],
        [None, 4, None, "b"],
        ["s", 2, None],
        [None, 8, 5, "a"],
        ["Typed in by hand"],
    ]
    merged = "A1:D1 A2:A3 B2:C2 D2:D3 A4:A5 A6:A7 C4:C5 B6:C6 D5:D6 A8:D8"
    save_sheet(path, rows, merged.split())
    data, _ = training(path)
    assert data.X.to_dict("list") == {"p": [1.5, 4, 2, 8], "q": [7, 7, 2, 5]}
    assert (data.y.tolist(), data.groups.tolist()) == (list("abba"), list("nnss"))


def test_merged_years_above_the_header_are_no_data(path):
    rows = [[2024], [None, 2023], [*TABLE], *TABLE.to_numpy().tolist()]
    save_sheet(path, rows, ["A1:D1", "B2:D2"])
    assert_is_table(training(path)[0])


def save_formula(path, cell):
    """A sheet whose B3 is a formula, stored as `cell` says."""
    save_sheet(buffer := io.BytesIO(), [["p", "q"], [1, 2], [3, 777]])
    with zipfile.ZipFile(buffer) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b't="n"><v>777</v>', cell))


@pytest.mark.parametrize("cell", [b"><f>A3</f>", b"><f>A3</f><v/>", b"><f>A3</f><v>0</v>"])
def test_a_formula_with_no_value_is_refused_where_it_is_used(path, cell):
    save_formula(path, cell)
    with pytest.raises(ValueError, match="cell B3 has a formula with no saved value"):
        new_rows(path)
    assert new_rows(path, "p")[0].p.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("cell", "value"), [(b"><f>A3</f><v>3</v>", 3), (b't="str"><f>""</f><v/>', GAP)]
)
def test_a_formula_gives_its_saved_value(path, cell, value):
    save_formula(path, cell)
    assert_array_equal(new_rows(path)[0].q, [2, value])


def test_durations_are_seconds(path):
    spans = [timedelta(hours=30), None, timedelta(seconds=1.5)]
    save_sheet(path, [["p", "q"], *([span, 1] for span in spans)])
    assert_array_equal(new_rows(path)[0].p, [108_000, GAP, 1.5])
    pytest.importorskip("pyarrow")
    pd.DataFrame({"p": spans, "q": 1}).to_parquet(path)
    assert_array_equal(new_rows(path)[0].p, [108_000, GAP, 1.5])


def test_a_stored_index_names_rows_and_is_no_feature(path):
    pytest.importorskip("pyarrow")
    TABLE.assign(visit=[4, 1, 9, 2]).set_index(["ward", "visit"]).to_parquet(path)
    data, said = training(path, roles=Roles("last", "ward"))
    assert_is_table(data)
    assert "stored index 'visit'" in said
    TABLE.set_axis(pd.RangeIndex(10, 18, 2, name="bed")).to_parquet(path)
    assert_is_table(training(path)[0])
    (rows,) = read_new_rows(path, Schema(["p"], [], ["p"], True), ReadOptions(), ["bed"])
    assert rows.kept[0][1].tolist() == ["10", "12", "14", "16"]


def test_lists_in_parquet_are_not_categories(path):
    pytest.importorskip("pyarrow")
    TABLE.assign(spectrum=[[1.0, 2.0]] * 4).to_parquet(path)
    with pytest.raises(ValueError, match="'spectrum' holds lists"):
        training(path)
    assert_is_table(training(path, roles=Roles("ill", "ward", ("spectrum",)))[0])


@pytest.mark.parametrize("name", ["part.{}.csv", "part-0000{}-5e1f-c000.csv", "{}.part"])
def test_part_files_are_not_sites(tmp_path, name):
    files = [tmp_path / ward / name.format(i) for i, ward in enumerate("nnss")]
    for i, file in enumerate(files):
        file.parent.mkdir(exist_ok=True)
        TABLE[i : i + 1].to_csv(file, index=False)
    by_file = Roles("ill", drop=("ward",))
    with pytest.raises(ValueError, match=r"parts of one table.*--domain"):
        training(*files[:2], roles=by_file)
    assert_is_table(training(*files)[0])
    assert_is_table(training(*files, roles=by_file)[0])


def matlab_object(name, kind):
    """A variable of a class such as string, as MATLAB stores it."""

    def element(code, data):
        return struct.pack("<II", code, len(data)) + data + bytes(-len(data) % 8)

    def flags(code):
        return element(6, struct.pack("<II", code, 0))

    ids = flags(13) + element(5, struct.pack("<ii", 1, 1)) + element(1, b"") + element(6, bytes(4))
    names = b"".join(element(1, word) for word in (name, b"MCOS", kind))
    return element(14, flags(17) + names + element(14, ids))


def test_mat_variables_that_are_not_read_are_named(path):
    variables = {"X": TABLE[["p", "q"]].to_numpy(), "ill": list("abab"), "ward": list("nnss")}
    scipy.io.savemat(buffer := io.BytesIO(), variables | {"setup": {"gain": 2}})
    objects = matlab_object(b"city", b"string") + matlab_object(b"T", b"table")
    path.write_bytes(buffer.getvalue() + objects)
    data, said = training(path)
    assert_is_table(data)
    assert "'setup (struct)', 'city (string)', 'T (table)'" in said
    with pytest.raises(ValueError, match=r"'city \(string\)'.*cellstr"):
        training(path, roles=Roles("ill", "city"))


def test_sparse_mat_variables_are_read_or_left_sparse(path):
    graph = sparse.csc_array(([1.0], ([5], [7])), shape=(90_000, 90_000))
    X = sparse.csc_array(TABLE[["p", "q"]].to_numpy())
    variables = {"X": X, "graph": graph, "ill": list("abab"), "ward": list("nnss")}
    scipy.io.savemat(path, variables, appendmat=False, do_compression=True)
    assert_is_table(training(path)[0])


def zipped(member):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(member, "")
    return buffer.getvalue()


FOREIGN = [
    ("JSON", TABLE.to_json(orient="records", indent=2).encode()),
    ("JSON", TABLE.to_json(orient="records", lines=True).encode("utf-16")),
    ("JSON", TABLE.to_json(orient="values").encode()),
    ("HTML", TABLE.to_html().encode()),
    ("XML", b"<rows>\n<row><p>1</p></row>\n</rows>"),
    ("Matrix Market", b"%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 2\n"),
    ("SPSS", b"$FL2@(#) IBM SPSS"),
    ("SAS", b"HEADER RECORD*******LIBRARY HEADER RECORD"),
    ("RDS", gzip.compress(b"X\n\0\0\0\3" + bytes(40))),
    ("Feather", b"ARROW1\0\0"),
    ("xlsb", zipped("xl/workbook.bin")),
    ("pickle", pickle.dumps(TABLE)),
    ("RDS", bz2.compress(b"X\n\0\0\0\3")),
    ("RDS", lzma.compress(b"X\n\0\0\0\3")),
    ("zstd", b"\x28\xb5\x2f\xfd\0"),
    ("SQLite", b"SQLite format 3\0"),
]


@pytest.mark.parametrize(("kind", "content"), FOREIGN, ids=[kind for kind, _ in FOREIGN])
def test_another_format_is_named_whatever_the_file_is_called(path, kind, content):
    if kind in ("SPSS", "SAS"):
        pytest.importorskip("pyreadstat")
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"table is .*{kind}"):
        training(path, roles=Roles("1", "2"))


@pytest.mark.parametrize(
    "first", ["[mg]", "<DATE>", "{id}", "FCS3.0", "ORC", "%", "@home", "µg/m³"]
)
def test_an_odd_header_is_not_another_format(path, first):
    TABLE.rename(columns={"ward": first}).to_csv(path, index=False)
    assert_is_table(training(path, roles=Roles("ill", first))[0])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-32", "cp1252"])
@pytest.mark.parametrize("block", [64, 68, 72])
def test_an_accent_far_into_a_file_settles_its_encoding(path, monkeypatch, encoding, block):
    monkeypatch.setattr(text, "_BLOCK", block)
    path.write_bytes(("ward,p,ill\n" + "n,1,a\n" * 21 + "Orléans€,1,b\n" * 9).encode(encoding))
    data, said = training(path)
    assert data.groups[-1] == "Orléans€"
    assert ("--encoding" in said) == (encoding == "cp1252")


@pytest.mark.parametrize(
    ("ward", "shown"), [("Orléans".encode(), "OrlÃ©ans"), ("Москва".encode("cp1251"), "Ìîñêâà")]
)
def test_text_wrongly_taken_for_windows_1252_is_shown_with_the_remedy(path, ward, shown):
    path.write_bytes(b"ward,p,ill\n" + (ward + b",2,b\n") * 9 + b"Orl\xe9ans,1,a\n")
    said = training(path)[1]
    assert shown in said
    assert "--encoding" in said
