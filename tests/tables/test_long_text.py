"""Text below the first rows, where records are read in bulk, and the numbers that Arrow handles."""

import csv
import io
import warnings

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from kerneldg._tables import layout, limits, text
from kerneldg._tables.chunks import ReadOptions
from kerneldg._tables.files import read_cells
from kerneldg._tables.limits import TableError
from kerneldg._tables.new_rows import Schema, read_new_rows
from kerneldg._tables.spelling import read_number, read_numbers
from kerneldg._tables.writing import write_csv

TOP = "name,x,z\n" + "".join(f"p{i % 3},{i}.5,{i}\n" for i in range(300))  # line 302 is next
REST = "p1,7.5,7\n" * 30


@pytest.fixture(autouse=True)
def _many_blocks_and_chunks(monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 50)
    monkeypatch.setattr(layout, "SAMPLE_ROWS", 20)
    monkeypatch.setattr(limits, "CHUNK_CELLS", 3 * 61)


def rows_by_line(path, content, **options):
    path.write_bytes(content.encode())
    return {
        line: list(cells)
        for chunk in read_cells(path, ReadOptions(encoding="utf-8", **options))
        for line, *cells in zip(chunk.lines.tolist(), *chunk.columns, strict=True)
    }


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("p1,2\n", "line 305 has 2 fields"),
        ("p1,2,3,4\n", "line 305 has 4 fields"),
        ('"p1,2,3\n', "line 305: a quote is not closed"),
        ('"p1,2,3\np2",4,5\n', "lines 305 to 306: quotes join"),
        ("p1,1_0,3\n", "line 305, column 'x': '1_0' is not a number"),
        ("p1,0x10,3\n", "line 305, column 'x': '0x10' is not a number"),
        ("p1,1e999,3\n", "line 305, column 'x': '1e999' is infinite"),
        ('p1,"1,5",3\n', "line 305, column 'x': '1,5' is not a number with the decimal mark"),
        ("p1,true,3\n", "line 305, column 'x': 'true' is not a number"),
    ],
)
def test_a_fault_is_reported_with_its_line(tmp_path, fault, message, end):
    path = tmp_path / "t.csv"
    path.write_bytes((TOP + '"two\nlines",1,1\n\n' + fault + REST).replace("\n", end).encode())
    with pytest.raises(TableError, match=message):
        list(read_new_rows(path, Schema(["x"], [], ["x"], True), ReadOptions()))


def test_a_file_cut_inside_a_quote_is_refused(tmp_path):
    with pytest.raises(TableError, match="line 302: a quote is not closed"):
        rows_by_line(tmp_path / "t.csv", TOP + 'p1,2,"3')


def test_rows_that_are_no_data_are_found_anywhere(tmp_path):
    content = TOP + '\ufeff"name", x,z\n,,\nMean,1,2\np1,3,4,\n" TOTAL:",5,6\n"From ward 3, east"\n'
    with warnings.catch_warnings(record=True, action="always") as said:
        rows = rows_by_line(tmp_path / "t.csv", content, every_record=True)
    assert list(rows.items())[300:] == [
        (303, ["", "", ""]),
        (304, ["Mean", "1", "2"]),
        (305, ["p1", "3", "4"]),
    ]
    assert [str(w.message).split(", line ")[1][:3] for w in said] == ["306", "307"]


@pytest.mark.parametrize("sep", ",\t §")
def test_fields_and_lines_are_those_of_the_csv_module(tmp_path, sep):
    field = st.text(f'a1é "\n\0{sep}', max_size=5).map(lambda s: '"' + s.replace('"', '""') + '"')
    field |= st.sampled_from(["a", '5"', 'a"b"', ' "a,b"', "é", "1"])

    @settings(max_examples=40)
    @given(st.lists(st.tuples(field, st.just("7"), field), min_size=1, max_size=8))
    def check(records):
        content = TOP[: TOP.index("p0,30.5")].replace(",", sep)
        content += "".join(sep.join(record) + "\n" for record in records)
        lines = [line.strip() if sep == " " else line for line in content.split("\n")[:-1]]
        reader = csv.reader((f"{line}\n" for line in lines), delimiter=sep, skipinitialspace=True)
        expected, line = {}, 1
        for cells in reader:
            expected[line], line = [cell.strip() for cell in cells], reader.line_num + 1
        del expected[1]
        rows = rows_by_line(tmp_path / "t.csv", content, sep=sep, quotes=True)
        assert {line: [cell.strip() for cell in row] for line, row in rows.items()} == expected

    check()


@pytest.mark.parametrize("mark", ".,")
@settings(max_examples=150)
@given(st.lists(st.text("0012359.,+-eE '", max_size=9) | st.floats().map(repr), max_size=4))
def test_numbers_in_bulk_are_those_read_one_by_one(mark, cells):
    cells = [*cells, "1'234", "9007199254740993", "2.2250738585072011e-308", "1e-999", ""]
    for part in (cells, *([cell] for cell in cells)):
        expected = np.array([read_number(cell.strip(), mark) for cell in part], float)
        texts = pa.array(["sliced off", *part], pa.large_string())[1:]
        assert_array_equal(read_numbers(texts, mark), expected)


def test_results_are_written_as_the_csv_module_writes_them():
    rng = np.random.default_rng(0)
    floats = rng.normal(size=3000) * 10.0 ** rng.integers(-9, 20, 3000)
    floats[:7] = [0, -0.0, 1, np.nan, np.inf, 1e-4, 5e-324]
    words = np.resize(np.array(["a", "", 'b"', "c,d", "e\nf", 1.0, True], object), 3000)
    for columns in ([floats, floats.astype("f4"), np.arange(3000), floats > 0, words], [words]):
        ours, theirs = io.StringIO(), io.StringIO()
        write_csv(ours, [[(f"c{j}", column) for j, column in enumerate(columns)]])
        rows = zip(*([f"c{j}", *c.tolist()] for j, c in enumerate(columns)), strict=True)
        csv.writer(theirs, lineterminator="\n").writerows(rows)
        assert ours.getvalue().split("\n") == theirs.getvalue().split("\n")
