"""Reading users' tables, encoding them, and writing results."""

import csv
import io
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from kerneldg import TableEncoder
from kerneldg._base.messages import for_command_line
from kerneldg._tables import limits
from kerneldg._tables.chunks import ReadOptions
from kerneldg._tables.new_rows import Schema, read_new_rows
from kerneldg._tables.training import Roles, read_training
from kerneldg._tables.writing import write_csv

CLEAN = """\
site,age,dose,arm,outcome
Zürich,61,1.5,left,007
Zürich,47,,right,7a
Zürich,58,0.25,left,7a
Lyon,39,1200.75,right,007
Lyon,,-3,,7a
Lyon,70,2,left,007
"""
AGE, DOSE = [61, 47, 58, 39, np.nan, 70], [1.5, np.nan, 0.25, 1200.75, -3, 2]
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
ROLES = Roles("outcome", "site")
SCHEMA = Schema(["age", "dose"], ["arm"], HEADER.split(","), True, "outcome", "site")


def frame():
    return pd.read_csv(io.StringIO(CLEAN), dtype={"outcome": str})


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def read(*paths, roles=ROLES, **options):
    """The dataset, and all that the reader said."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        data = read_training(paths, roles, ReadOptions(**options))
    return data, " ".join(str(warning.message) for warning in said)


def read_new(path, schema=SCHEMA, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return pd.concat([rows.X for rows in read_new_rows(path, schema, ReadOptions(**options))])


def assert_clean(X):
    assert_array_equal(X.iloc[:, :2].to_numpy(float).T, [AGE, DOSE])
    assert X.iloc[:, 2].tolist() == ["left", "right", "left", "right", "", "left"]


def assert_read_as_clean(path, remark=None, **options):
    data, said = read(path, **options)
    assert_clean(data.X)
    assert_clean(read_new(path, **options))
    assert data.y.tolist() == ["007", "7a", "7a", "007", "7a", "007"]
    assert data.groups.tolist() == ["Zürich"] * 3 + ["Lyon"] * 3
    assert remark in said if remark else not said


SAVED_AS = {
    "clean": (CLEAN, None),
    "tabs": (CLEAN.replace(",", "\t"), None),
    "decimal commas": (GERMAN, None),
    "thousands": (GERMAN.replace("1200", "1.200"), None),
    "quoted thousands": (CLEAN.replace("1200.75", '"1,200.75"'), None),
    "byte-order mark": (CLEAN.encode("utf-8-sig"), None),
    "utf-16": (CLEAN.encode("utf-16"), None),
    "utf-16 without a mark": (CLEAN.encode("utf-16-be"), None),
    "windows": (CLEAN.replace("\n", "\r\n").encode("cp1252"), "Windows-1252"),
    "old mac": (CLEAN.replace("\n", "\r"), None),
    "loose accents": (CLEAN.replace("ü", "u\u0308", 1), None),
    "spaces": (CLEAN.replace(",", " , "), None),
    "blank rows": (CLEAN.replace("\n", "\n,,,,\n  \n"), None),
    "capitals": (f"{HEADER.upper()}\n{BODY}", None),
    "gaps": (CLEAN.replace(",,", ",NA,", 1).replace(",,", ",?,"), None),
    "error cell": (CLEAN.replace(",,", ",#DIV/0!,", 1), "spreadsheet error #DIV/0!"),
    "trailing separator": (CLEAN.replace("\n", ",\n"), None),
    "separator line": ("sep=;\n" + GERMAN, None),
    "title": ("Trial 4, final\n\n" + CLEAN, "line 3: the table starts"),
    "padded title": ("Rows,6,,,\nsite,all,,,\n" + CLEAN, "line 3: the table starts"),
    "units": (f"{HEADER}\n,years,mg,,\n{BODY}", "units"),
    "dashes for units": (f"{HEADER}\n,-,-,,\n{BODY}", "units"),
    "totals": (CLEAN + "Total,275,1201.5,,\nSource: ward 3\n", "line 8 is skipped"),
    "pandas index": (frame().to_csv(), "holds row names"),
    "pandas index, read and saved": (frame().to_csv(index_label="Unnamed: 0"), "holds row names"),
    "R row names": (frame().rename("r{}".format).to_csv(index_label=False), "holds row names"),
    "joined files": (CLEAN.replace("Lyon", f"{HEADER}\nLyon", 1), None),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(write, way):
    content, remark = SAVED_AS[way]
    assert_read_as_clean(write(content), remark)


REFUSED = {
    "word": (CLEAN.replace("47", "about 47"), "line 3, column 'age'.*--missing 'about 47'"),
    "underscore": (CLEAN.replace(",,", ",1,").replace("47", "4_7"), "'4_7' is not a number"),
    "infinity": (CLEAN.replace("47", "inf"), "line 3, column 'age'.*infinite"),
    "two marks": (GERMAN.replace("0,25", "0.25"), "line 4, column 'dose'.*--decimal"),
    "short row": (CLEAN.replace("58,", ""), "line 4 has 4 fields, but the table has 5"),
    "long row": (CLEAN.replace("0.25", "0,25"), "line 4 has 6 fields"),
    "open quote": (CLEAN.replace(",7a", ',"7a', 1), "line 3: a quote is not closed"),
    "misspelt": (CLEAN.replace("outcome", "outcomes"), "nearest name is 'outcomes'"),
    "same name": (CLEAN.replace("dose", "age"), "2 columns named 'age'"),
    "japanese": (CLEAN.replace("Zürich", "東京、港").encode("shift_jis"), "--encoding"),
    "no header": (BODY, "no header.*position from 1 to 5"),
    "only a header": (HEADER, "no rows of data"),
    "nothing": ("", "is empty"),
    "one class": (CLEAN.replace("7a", "007"), "1 distinct value in 6 rows"),
    "wide": ("1," * 200_000 + "1", "the limit is 200,000"),
    "long line": ("x" * 10_000_001, "the limit is 10,000,000"),
    "classes": (
        "site,x,outcome\n" + "".join(f"a,1,c{i // 3}\n" for i in range(3003)),
        "1,001 classes",
    ),
    "domains": (
        "site,x,outcome\n" + "".join(f"s{i},1,{i % 2}\n" for i in range(10_001)),
        "10,001 domains",
    ),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_refusal_names_the_cause(write, fault):
    content, message = REFUSED[fault]
    with pytest.raises(ValueError, match=message):
        read(write(content))


def test_options_settle_what_the_file_leaves_open(write):
    path = write("site;x;outcome\na;1,200;p\nb;3,400;q\n")
    with pytest.raises(ValueError, match=r"line 2, column 'x'.*--decimal"):
        read(path)
    assert read(path, decimal=",")[0].X["x"].tolist() == [1.2, 3.4]
    assert read(path, decimal=".")[0].X["x"].tolist() == [1200, 3400]

    path = write("0,1,2,3\na,5,6,p\nb,7,8,q\n".replace("a", "8").replace("b", "9"))
    with pytest.raises(ValueError, match="--header or --no-header"):
        read(path, roles=Roles("last", "column1"))
    assert len(read(path, roles=Roles("last", "0"), header=True)[0].y) == 2
    assert len(read(path, roles=Roles("last", "1"), header=False)[0].y) == 3

    assert_read_as_clean(write(CLEAN.replace(",,", ",-999.0,", 2)), missing=("-999",))
    assert_read_as_clean(write(CLEAN.encode("cp850")), encoding="cp850")
    assert_read_as_clean(write("a,b,c,d,e\n" * 60 + CLEAN), skip_rows=60)


def with_notes(*notes):
    rows = zip(CLEAN.splitlines(), ("note", *notes), strict=True)
    return "".join(f"{note},{row}\n" for row, note in rows)


@pytest.mark.parametrize("notes", [("ok", '"', '"', "", "", ""), ('"a', "b", '6ft 2"', "", "", "")])
@pytest.mark.parametrize("sep", ",\t")
def test_two_stray_quotes_do_not_swallow_rows(write, notes, sep):
    text = with_notes(*notes).replace(",", sep)
    with pytest.raises(ValueError, match=r"lines \d to 4: quotes join these.*--no-quotes"):
        read_new(write(text))
    assert_clean(read_new(write(text), quotes=False))
    assert len(read_new(write(text), quotes=True)) < 6


def test_a_quoted_field_may_span_lines(write):
    assert_clean(read_new(write(with_notes('"one, two\n\nthree"', *"bcdef"))))


def test_an_unnamed_first_column_of_measurements_is_kept(write):
    data, said = read(write(frame().set_axis(np.arange(6) + 0.5).to_csv()))
    assert data.X["column1"].tolist() == [0.5, 1.5, 2.5, 3.5, 4.5, 5.5]
    assert not said


def test_numbers_outnumbered_by_a_word_name_the_remedy(write):
    cells = ["23", "24", "25", *["unknown"] * 5]
    path = write("site,x,outcome\n" + "".join(f"a,{x},{i % 2}\n" for i, x in enumerate(cells)))
    with pytest.raises(ValueError, match="words such as 'unknown'") as refusal:
        read(path)
    assert "pass --missing x=unknown" in for_command_line(refusal.value)
    assert_array_equal(read(path, missing=("unknown",))[0].X["x"], [23, 24, 25, *[np.nan] * 5])


def test_sites_get_one_spelling_and_doubtful_ones_draw_a_warning(write):
    text = CLEAN.replace("Zürich", "NA").replace("Lyon", "lyon", 1).replace("2,left,007", "2,left,")
    data, said = read(write(text))
    assert data.groups.tolist() == ["NA", "NA", "NA", "Lyon", "Lyon"]
    assert "'Lyon', 'lyon' differ only in case" in said
    assert "--missing='NA'" in said
    assert "left out 1 row with no label, the first at line 7" in said


def test_a_site_called_total_is_data(write):
    assert read(write(CLEAN.replace("Lyon", "Total")))[0].groups.tolist().count("Total") == 3


def test_ids_dates_and_units_can_be_dropped(write):
    rows = [
        f"{i},P{i * 7},2024-01-{i + 1:02},{i % 9} kg,{i * i % 11},s{i % 2},{i % 3}"
        for i in range(24)
    ]
    path = write("\n".join(["n,code,day,mass,x,site,outcome", *rows]))
    with pytest.raises(ValueError, match="'day' holds dates"):
        read(path)
    data, said = read(path, roles=Roles("outcome", "site", ("N", "code", "3", "mass"), ("x",)))
    assert data.X.to_dict("list") == {"x": [str(i * i % 11) for i in range(24)]}
    assert not said


def test_a_folder_of_files_without_headers(write, tmp_path):
    write("1.5 2 0\n2.5   ? 1\n", "north.data")
    write("3,4,1\n5,6,0\n", "south.csv")
    write("About these files", "README.txt")
    data, said = read(tmp_path, roles=Roles("last"))
    assert_array_equal(data.X[["column1", "column2"]], [[1.5, 2], [2.5, np.nan], [3, 4], [5, 6]])
    assert data.y.tolist() == ["0", "1", "1", "0"]
    assert data.groups.tolist() == ["north", "north", "south", "south"]
    assert "skipped 'README.txt'" in said


def test_files_are_joined_by_column_name(write):
    first, second = write("a,b,y\n1,2,p\n", "1.csv"), write("Y;B;A\nq;4,5;3\n", "2.csv")
    assert read(first, second, roles=Roles("y"))[0].X.to_dict("list") == {
        "a": [1, 3],
        "b": [2, 4.5],
    }
    with pytest.raises(ValueError, match=r"has 'c', which .* lacks"):
        read(first, write("a,b,c,y\n1,2,3,q\n", "3.csv"), roles=Roles("y"))


def test_new_rows_without_a_header_are_matched_only_on_request(write):
    path = write("".join(line.rpartition(",")[0] + "\n" for line in BODY.splitlines()))
    with pytest.raises(ValueError, match="--no-header"):
        read_new(path)
    assert_clean(read_new(path, header=False))


def test_chunks_share_one_decimal_mark(write, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_CELLS", 20)
    path = write("x;z\n" + "1;1\n" * 10 + "1,5;1\n" + "2;1\n" * 20 + "1,250;1\n")
    X = read_new(path, Schema(["x"], [], ["x", "z"], True))
    assert X["x"].tolist() == [1] * 10 + [1.5] + [2] * 20 + [1.25]


def test_excel(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"about": ["a trial"]}).to_excel(book, sheet_name="notes")
        frame().to_excel(book, sheet_name="data", index=False, startrow=2)
        book.sheets["data"]["E4"] = 7
        book.sheets["data"]["E4"].number_format = "000"
    assert_read_as_clean(path, "the sheet 'data'")

    book = openpyxl.load_workbook(path)
    book.copy_worksheet(book["data"])["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(ValueError, match="--sheet"):
        read(path)
    assert_read_as_clean(path, sheet="Data")


def test_parquet(tmp_path):
    pytest.importorskip("pyarrow")
    table = frame().astype({"arm": "category", "age": "Int64"}).set_axis([9, 3, 4, 1, 0, 7])
    table.to_parquet(tmp_path / "table.parquet")
    assert_read_as_clean(tmp_path / "table.parquet")


@pytest.mark.parametrize("suffix", ["npz", "mat"])
def test_arrays(tmp_path, suffix):
    X, path = np.arange(12.0).reshape(4, 3) ** 2 / 7, tmp_path / f"arrays.{suffix}"
    arrays = {
        "y": np.array([1.0, 2, 1, 2]),
        "site": np.array(["a", "a", "bb", "bb"]),
        "id": X[:, 0],
    }
    if suffix == "npz":
        np.savez(path, X=X, **arrays)
    else:
        scipy.io.savemat(path, arrays | {"fts": X.T, "site": arrays["site"].astype(object)})
    data, _ = read(path, roles=Roles("y", "site"))
    assert_array_equal(data.X, X)
    assert (data.y.tolist(), data.groups.tolist()) == (list("1212"), ["a", "a", "bb", "bb"])


def test_arrays_that_are_unsafe_to_load_are_refused(tmp_path, write):
    path = tmp_path / "arrays.npz"
    np.savez(path, X=np.array([{}], object))
    with pytest.raises(ValueError, match="plain arrays"):
        read(path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("X.npy", bytes(65 * 2**20))
    with pytest.raises(ValueError, match="unpacked data"):
        read(path)

    buffer = io.BytesIO()
    scipy.io.savemat(buffer, {"X": np.ones((2, 2))})
    content = bytearray(buffer.getvalue())
    content[-40:-38] = b"\xff\x7f"  # the type code of the matrix's numbers
    with pytest.raises(ValueError, match="damaged"):
        read(write(bytes(content), "arrays.mat"))


def _sample_file(suffix):
    buffer = io.BytesIO()
    if suffix == "xlsx":
        pytest.importorskip("openpyxl")
        frame().to_excel(buffer, index=False)
    elif suffix == "parquet":
        pytest.importorskip("pyarrow")
        frame().to_parquet(buffer)
    elif suffix == "npz":
        np.savez(buffer, X=np.eye(4), site=list("aabb"), outcome=[0, 1, 0, 1])
    else:
        buffer.write(CLEAN.encode("utf-16" if suffix == "txt" else "utf-8"))
    return buffer.getvalue()


# Each edit: where, how many bytes go, and what comes in their place.
EDITS = st.lists(
    st.tuples(
        st.floats(0, 1),
        st.sampled_from([0, 1, 1, 4, 30, 10**6]),
        st.binary(max_size=4) | st.sampled_from([b'"', b",", b";", b"\n", b"\0", b"e999", b"\xff"]),
    ),
    min_size=1,
    max_size=4,
)


@pytest.mark.parametrize("suffix", ["csv", "txt", "xlsx", "parquet", "npz"])
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path, suffix):
    original, path = _sample_file(suffix), tmp_path / f"damaged.{suffix}"

    @settings(max_examples=60)
    @given(EDITS, st.booleans())
    def check(edits, in_place):
        content = bytearray(original)
        for place, removed, added in edits:
            start = int(place * len(content))
            content[start : start + (len(added) if in_place else removed)] = added
        path.write_bytes(content)
        try:
            data, _ = read(path)
        except ValueError as error:
            refusal = str(error)
        else:
            assert len(data.X) == len(data.y) == len(data.groups)
            assert not np.isinf(data.X.select_dtypes("number").to_numpy(float)).any()
            return
        assert path.name in refusal or "--label" in refusal

    check()


def test_the_encoder_agrees_with_scikit_learn():
    train = frame()[["age", "arm", "dose"]].assign(same=4.0, empty=np.nan)
    new = pd.DataFrame({"DOSE": [np.nan, 9], "extra": 0, "arm": ["Right", "both"], "age": [1, 2]})
    encoder = TableEncoder(damp_beyond=None).fit(train)
    imputer = SimpleImputer(strategy="median").fit(np.c_[AGE, DOSE])
    scaler = StandardScaler().fit(imputer.transform(np.c_[AGE, DOSE]))
    arms = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit([["left"], ["right"]])
    numbers = scaler.transform(imputer.transform([[1, np.nan], [2, 9]]))
    with pytest.warns(UserWarning, match="'both', not seen in training"):
        encoded = encoder.transform(new)
    assert_allclose(encoded, np.c_[numbers, arms.transform([["right"], ["both"]])], rtol=1e-14)
    assert encoder.get_feature_names_out().tolist() == ["age", "dose", "arm=left", "arm=right"]
    assert "2 missing numbers, in 'age', 'dose'" in encoder.describe()[1]
    assert encoder.unused_ == ["same", "empty"]
    with pytest.raises(ValueError, match=r"no column 'age'\. The nearest name is 'ages'"):
        encoder.transform(new.rename(columns={"age": "ages"}))


def test_the_encoder_damps_extreme_values_and_keeps_their_order():
    train, new = [[-1.0], [1.0]], [[-66.0], [-2.0], [0.5], [2.0], [3.0], [1e9]]
    expected = [-2 - np.log(65), -2, 0.5, 2, 2 + np.log(2), 2 + np.log(1e9 - 1)]
    assert_allclose(TableEncoder().fit(train).transform(new).ravel(), expected, rtol=1e-14)
    assert_array_equal(TableEncoder(with_scale=False).fit(train).transform(new), new)


def test_the_encoder_reads_numbers_held_as_text():
    table = pd.DataFrame({"a": ["1.5", 2.5, "?", "4", "5"]})
    encoded = TableEncoder(with_scale=False).fit_transform(table)
    assert encoded.ravel().tolist() == [1.5, 2.5, 3.25, 4, 5]
    for encoder in (TableEncoder(["a"]).fit(table), TableEncoder().fit(table.astype("category"))):
        assert encoder.categories_ == {"a": ["1.5", "2.5", "4", "5", "?"]}


def test_the_encoder_keeps_the_most_frequent_codes():
    encoder = TableEncoder(["code"], max_categories=2).fit(pd.DataFrame({"code": [3, 3, 1, 2, 2]}))
    encoded = encoder.transform(pd.DataFrame({"code": [2.0, 3.0, 1.0, None]}))
    assert encoded.tolist() == [[1, 0], [0, 1], [0, 0], [0, 0]]


def test_formulas_are_written_inert_and_numbers_exactly():
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "-1.5", "+1", "-", "a=b", 'x,"y"\n']
    numbers, file = -1 / np.arange(1.0, 11), io.StringIO()
    write_csv(file, [[("=name", np.array(texts, object)), ("p", numbers)]])
    header, *rows = csv.reader(io.StringIO(file.getvalue()))
    assert header == ["'=name", "p"]
    assert [row[0] for row in rows] == [f"'{text}" for text in texts[:5]] + texts[5:]
    assert [float(row[1]) for row in rows] == numbers.tolist()
