"""A table gives the same rows in every format and orientation."""

import sys
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from kerneldg._tables.chunks import ReadOptions
from kerneldg._tables.limits import TableError
from kerneldg._tables.new_rows import Schema, read_new_rows
from kerneldg._tables.training import Roles, read_training

pytestmark = pytest.mark.filterwarnings("ignore::kerneldg._tables.limits.TableNote")

DAYS = ["2024-01-02", "2024-03-04 05:06:07"] * 2
TABLE = pd.DataFrame(
    {"p": [1.5, np.nan, 2, 8], "q": [7, 3, 9, 5], "day": DAYS, "ill": list("abab"), "ward": "n"}
).assign(ward=["007", "007", "s/w 1", "s/w 1"])
DATED = TABLE.assign(day=list(map(datetime.fromisoformat, DAYS)))
X = TABLE[["p", "q"]].fillna(0).to_numpy()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


def read(path, label="ill", domain="ward", **options):
    return read_training([path], Roles(label, domain), ReadOptions(**options))


def assert_is_table(data):
    found = data.X.assign(ill=data.y, ward=data.groups)
    pd.testing.assert_frame_equal(found, TABLE, check_dtype=False)


@pytest.mark.parametrize("version", [114, 117, 118, 119])
def test_stata_gives_labels_gaps_and_dates(path, version):
    coded = DATED.assign(ill=[1, 2, 3, 2], p=TABLE.p.fillna(123.0))
    long = {"convert_strl": ["ward"]} if version > 114 else {}
    labels = {"ill": {1: "a", 2: "b", 3: "a"}}
    coded.to_stata(path, version=version, value_labels=labels, **long)
    extended = np.float64(float.fromhex("0x1.001p1023"))  # the gap .a
    path.write_bytes(path.read_bytes().replace(np.float64(123).tobytes(), extended.tobytes()))
    assert_is_table(read(path))
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(TableError, match="damaged"):
        read(path)


ARFF = """% a survey
@RELATION	the wards
@attribute	'p'	integer [0, 9]
@attribute q REAL % per litre
@attribute day date "dd/MM/yyyy HH:mm:ss"
@attribute ill{a, b}
@attribute ward string
@DATA
1.5,7,'02/01/2024 00:00:00',a,007 % the first
% checked
?, 3, "04/03/2024 05:06:07", b, 007
{0 2, 1 9, 2 '02/01/2024 00:00:00', 4 's/w 1'}
8,5,'04/03/2024 05:06:07',b,'s/w 1'
"""


def test_arff_dense_and_sparse(path):
    pytest.importorskip("arff")
    path.write_text("% history\n" * 300 + ARFF, newline="\r\n")
    assert_is_table(read(path))
    for right, wrong in ((",b,'s", ",c,'s"), ("8,5", "8"), ("8,5", "8,x")):
        path.write_text(ARFF.replace(right, wrong))
        with pytest.raises(TableError, match="line 13"):
            read(path)


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm_with_queries(path, zero_based):
    ids = [4, 4, 9, 9]
    dump_svmlight_file(X, [1, -1] * 2, str(path), zero_based=zero_based, query_id=ids, comment="x")
    data = read(path, "label", "qid")
    assert_array_equal(data.X, X)
    assert (list(data.y), list(data.groups)) == (["1", "-1"] * 2, list("4499"))
    with pytest.warns(UserWarning, match="--label label"):
        read(path, "last", "qid")


def test_libsvm_columns_that_a_file_never_mentions_are_zeros(tmp_path):
    files = [tmp_path / "north", tmp_path / "south"]
    files[0].write_text("+1 2:0.5\n-1\n")
    files[1].write_text("1 0:4 3:7\n-1 1:2\n")
    data = read_training(files, Roles("1"), ReadOptions())
    assert_array_equal(data.X, [[0, 0, 0.5, 0], [0, 0, 0, 0], [4, 0, 0, 7], [0, 2, 0, 0]])
    (rows,) = read_new_rows(files[0], Schema([*data.X], [], data.columns, True), ReadOptions())
    assert_array_equal(rows.X, data.X[:2])


@pytest.mark.parametrize(
    ("row", "message"), [("1 3:1 2:1", "line 3"), ("1,2 1:1", "line 3"), ("1 900000:1", "limit")]
)
def test_bad_libsvm_rows(path, row, message):
    path.write_text(f"# note\n1 1:2.5\n{row}\n0 1:1\n")
    with pytest.raises(TableError, match=message):
        read(path, "label", "2")


@pytest.mark.parametrize("since_1904", [False, True])
def test_xls_gives_what_the_sheet_shows(path, since_1904):
    xlwt = pytest.importorskip("xlwt")
    book = xlwt.Workbook()
    book.dates_1904 = since_1904
    book.add_sheet("notes").write(0, 0, "Spring survey")
    sheet = book.add_sheet("data")
    styles = {0: "[h]:mm:ss", 2: "dd/mm/yyyy hh:mm"}
    for j, name in enumerate(DATED):
        sheet.write(0, j, name)
    for (i, j), cell in np.ndenumerate(DATED.assign(p=TABLE.p / 86_400).to_numpy()[:, :4]):
        if not pd.isna(cell):
            sheet.write(i + 1, j, cell, xlwt.easyxf(num_format_str=styles.get(j, "General")))
    sheet.write_merge(1, 2, 4, 4, 7, xlwt.easyxf(num_format_str="000"))
    sheet.write_merge(3, 4, 4, 4, "s/w 1")
    book.save(str(path))
    assert_is_table(read(path))


def test_partitions_are_one_table(path):
    pytest.importorskip("pyarrow")
    DATED.to_parquet(path, partition_cols=["ward", "q"], index=False)
    (path / "_SUCCESS").touch()
    DATED[:0].drop(columns=["ward", "q"]).to_parquet(path / "ward=007" / "q=3" / "empty.parquet")
    data = read(path)
    found = data.X.assign(ill=data.y, ward=data.groups).set_index("q").loc[TABLE.q].reset_index()
    pd.testing.assert_frame_equal(found[[*TABLE]], TABLE, check_dtype=False)
    (path / "ward=007").rename(path / "ward=__HIVE_DEFAULT_PARTITION__")
    with pytest.warns(UserWarning, match="2 rows with no label or no domain"):
        assert set(read(path).groups) == {"s/w 1"}


def cells(*parts):
    return np.fromiter(parts, object).reshape(1, -1)


@pytest.fixture(params=["5", "7.3"])
def save_mat(request, path):
    def save(**variables):
        if request.param == "5":
            return scipy.io.savemat(path, variables, appendmat=False)
        return pytest.importorskip("hdf5storage").savemat(
            str(path), variables, appendmat=False, store_python_metadata=False
        )

    return save


def test_mat_variables(path, save_mat):
    ward, names = cells(*map(np.str_, ["Köln", "Köln", "s", "s"])), cells("p", "q")
    save_mat(X=X, ill=np.array([[True], [False]] * 2), ward=ward, feature_names=names, s={"a": 1})
    with pytest.warns(UserWarning, match=r"s \(struct\)"):
        data = read(path)
    assert data.X.to_dict("list") == {"p": list(X[:, 0]), "q": list(X[:, 1])}
    assert (list(data.y), list(data.groups)) == (list("1010"), ["Köln", "Köln", "s", "s"])


@pytest.mark.parametrize("layout", ["last", "beside", "turned"])
def test_each_cell_is_a_domain(path, save_mat, layout):
    rows, y = np.arange(14.0).reshape(7, 2) ** 2, np.array([[1.0, 2, 1, 2, 1, 2, 2]]).T
    parts, labels = (rows[:3], np.empty((0, 0)), rows[3:]), cells(y[:3], np.empty((0, 0)), y[3:])
    if layout == "last":
        save_mat(D=cells(*(np.c_[rows, y][at] for at in (slice(3), slice(0), slice(3, 7)))))
    else:
        save_mat(D=cells(*(p.T if layout == "turned" else p for p in parts)), Y=labels)
    data = read(path, "last" if layout == "last" else "Y", None)
    assert_array_equal(data.X, rows)
    assert ("".join(data.y), "".join(data.groups)) == ("1212122", "1113333")


def test_mat_73_sparse_and_too_large(path):
    h5py = pytest.importorskip("h5py")
    variables = {"ill": np.array([1.0, 2, 1, 2]), "ward": np.array([1.0, 1, 2, 2])}
    pytest.importorskip("hdf5storage").savemat(str(path), variables, appendmat=False)
    matrix = sparse.csc_array(X)
    with h5py.File(path, "a") as file:
        group = file.create_group("X")
        group.update(data=matrix.data, ir=matrix.indices, jc=matrix.indptr)
        group.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(4))
    assert_array_equal(read(path).X, X)
    with h5py.File(path, "a") as file:
        file.create_dataset("void", (10**5, 10**5), float, chunks=(10, 10))
    with pytest.raises(TableError, match=r"table has 80,.* bytes of unpacked data"):
        read(path)


@pytest.mark.parametrize(
    ("module", "extra", "content"),
    [
        ("arff", "arff", ARFF.encode()),
        ("xlrd", "excel", b"\xd0\xcf\x11\xe0"),
        ("h5py", "matlab", b"MATLAB 7.3".ljust(124) + b"\0\2IM"),
    ],
)
def test_a_missing_library_names_its_extra(path, monkeypatch, module, extra, content):
    monkeypatch.setitem(sys.modules, module, None)
    path.write_bytes(content)
    with pytest.raises(ImportError, match=f"extra '{extra}'"):
        read(path)


TURNED = TABLE.set_axis(["S1", "S2", "S3", "S4"]).T


@pytest.mark.parametrize(
    "text",
    [
        TURNED.to_csv(),
        TURNED.to_csv(index_label="gene"),
        TURNED.to_csv(index_label=False, sep="\t"),
        TURNED.to_csv(header=False),
        "# counted by hand\n" + TABLE.T.to_csv(),
    ],
)
def test_samples_in_columns(path, text):
    path.write_text(text)
    assert_is_table(read(path, transpose=True))
    schema = Schema(["q", "p"], [], [*TABLE], True)
    (rows,) = read_new_rows(path, schema, ReadOptions(transpose=True))
    assert_array_equal(rows.X, TABLE[["q", "p"]])


def test_a_row_of_words_below_the_samples_is_not_units(path):
    TURNED.loc[["ill", "ward", "p", "q", "day"]].to_csv(path)
    assert_is_table(read(path, transpose=True))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("nm,S1,S2\n400,1,2\n410,3,4\n", ["400", "410"]),
        ("S1,S2\n1,2\n3,4\n", ["column2", "column3"]),
        ("1,2\n3,4\n", ["column1", "column2"]),
    ],
)
def test_a_first_column_of_numbers_may_be_names_or_a_sample(path, text, names):
    path.write_text(text)
    schema = Schema(names, [], names, names[0] == "400")
    if text[0] == "S":
        schema = Schema(names, [], ["column1", *names], False)
    (rows,) = read_new_rows(path, schema, ReadOptions(transpose=True))
    assert_array_equal(rows.X, [[1, 3], [2, 4]])


def test_transposing_an_array_file_turns_only_its_matrix(path):
    square = np.arange(16.0).reshape(4, 4) ** 2
    with path.open("wb") as file:
        np.savez(file, X=square, ill=list("abab"), ward=list("nnss"))
    assert_array_equal(read(path, transpose=True).X, square.T)
