"""FCS files, against FlowIO and against bytes laid out by hand."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kerneldg._tables import fcs
from kerneldg._tables.chunks import Chunk, ReadOptions
from kerneldg._tables.columns import find_columns
from kerneldg._tables.fcs import with_names_of
from kerneldg._tables.files import read_cells
from kerneldg._tables.limits import TableError

flowio = pytest.importorskip("flowio")

REAL = Path(os.environ.get("KERNELDG_DATA", "absent")) / "files" / "fcs"
COUNTS = np.random.default_rng(0).integers(0, 256, (50, 3))
FLOATS = COUNTS.astype("<f4").tobytes()
START = 1000  # of the events


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tube.001"  # as a FACSCalibur names it


def laid_out(
    data=FLOATS, *, version="3.1", bits=(32, 32, 32), header=None, mark="/", cut=0, **changes
):
    keywords = {"BYTEORD": "1,2,3,4", "DATATYPE": "F", "MODE": "L", "NEXTDATA": 0, "PAR": 3}
    keywords |= {"TOT": 50, "BEGINDATA": START, "ENDDATA": START + len(data) - 1}
    for n, width in enumerate(bits, 1):
        own = {"S": f"CD{n}", "E": "0,0", "N": f"FL{n}", "B": width, "R": 256}
        keywords |= {f"P{n}{key}": value for key, value in own.items()}
    pairs = (keywords | changes).items()
    text = mark + "".join(f"${k}{mark}{v}{mark}" for k, v in pairs if v is not None)
    offsets = 58, 57 + len(text) - cut, *(header or (START, START + len(data) - 1)), 0, 0
    start = f"FCS{version}    " + "".join(f"{offset:8}" for offset in offsets)
    return (start + text).ljust(START).encode("latin-1") + data


def integers(bits, order, values=COUNTS):
    cells = (zip(row, bits, strict=True) for row in values.tolist())
    return b"".join(value.to_bytes(width // 8, order) for row in cells for value, width in row)


def read(path, content=None, **options):
    if content is not None:
        path.write_bytes(content)
    chunks = read_cells(path, ReadOptions(every_record=True, **options))
    return np.vstack([np.column_stack(chunk.columns) for chunk in chunks])


@pytest.mark.filterwarnings("ignore:FCS file .* incorrect data offset", "ignore:Non-standard bit")
@pytest.mark.parametrize("file", sorted(REAL.glob("*.fcs")), ids=lambda file: file.name)
def test_real_files_give_flowios_values(file):
    flow, values = flowio.FlowData(file, ignore_offset_error=True), read(file)
    if flow.events is not None:
        assert_array_equal(values, flow.as_array())
    else:  # it has 24-bit integers
        assert values.shape == (flow.event_count, flow.channel_count)
        assert (np.diff(values[:, flow.time_index]) >= 0).all()


@pytest.mark.parametrize(("order", "keyword"), [("little", "1,2,3,4"), ("big", "4,3,2,1")])
@pytest.mark.parametrize("bits", [(8, 8, 8), (16, 16, 16), (32, 8, 16), (24, 24, 64)])
def test_integers_are_masked_and_scaled(path, bits, order, keyword, monkeypatch):
    monkeypatch.setattr(fcs, "CHUNK_CELLS", 60)
    flagged = COUNTS + np.array([0, 0, 512 * (bits[2] > 8)])
    scales = {"P1E": "4,0", "P1G": 4, "P2G": 2, "P3N": "Time", "P3G": 8, "TIMESTEP": 0.01}
    data = integers(bits, order, flagged)
    values = read(path, laid_out(data, bits=bits, DATATYPE="I", BYTEORD=keyword, **scales))
    a, b, time = COUNTS.T
    assert_allclose(values, np.c_[10 ** (a / 64), b / 2, time / 100])
    if 24 not in bits:
        assert_array_equal(values, flowio.FlowData(path).as_array() * [4, 1, 1])  # it has a gain


END = START + len(FLOATS) - 1
QUIRKS = {
    "version 2": laid_out(version="2.0", BEGINDATA=None, ENDDATA=None, mark="\\"),
    "no offsets among the keywords": laid_out(BEGINDATA=None, ENDDATA=None),
    "none in the header": laid_out(header=(0, 0)),
    "one byte too many": laid_out(header=(START, END + 1), ENDDATA=END + 1),
    "a wrong start among the keywords": laid_out(BEGINDATA=START - 1),
    "a wrong start in the header": laid_out(header=(START - 1, END)),
    "padding": laid_out(FLOATS + bytes(4)),
    "doubles": laid_out(COUNTS.astype(">f8").tobytes(), bits=[64] * 3, DATATYPE="D", BYTEORD="2,1"),
    "a padded byte order": laid_out(COUNTS.astype(">f4").tobytes(), BYTEORD="4,3,2,1 "),
    "blank offsets in the header": laid_out(header=("", "")),
    "the header's largest offset": laid_out(header=(START, 99_999_999)),
    "blank numbers": laid_out(P1G="", P2G=" ", P2E="", NEXTDATA=" "),
    "decimal commas": laid_out((COUNTS * [1.5, 1, 1]).astype("<f4").tobytes(), P1G="1,5"),
    "an analysis that is not there": laid_out(BEGINANALYSIS=5000, ENDANALYSIS=6000),
    "no last delimiter": laid_out((COUNTS * [1, 1, 16]).astype("<f4").tobytes(), P3G=16, cut=1),
    "floats that claim to be logarithms": laid_out(P1E="4,1"),
    "a value that ends in the delimiter": laid_out(
        (COUNTS * [16, 1, 1]).astype("<f4").tobytes(), SRC="data//", P1G=16
    ),
    "Latin-1": laid_out(P1S="\xb5m", mark="\x0c"),
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_makers_quirks(path, quirk):
    assert_array_equal(read(path, QUIRKS[quirk]), COUNTS)


@pytest.mark.parametrize("mark", "/\\|")
def test_an_empty_value_does_not_hide_the_next_keyword(path, mark):
    values = read(path, content := laid_out(SRC="", P1G=2, COM="", P2G=4, mark=mark))
    assert_allclose(values, COUNTS / [2, 4, 1])
    assert path.read_bytes() == content


def test_several_data_sets(path):
    path.write_bytes(laid_out(NEXTDATA=END + 1) + laid_out(P1G=2))
    with pytest.warns(UserWarning, match="several data sets"):
        assert_array_equal(read(path), COUNTS)
    assert_array_equal(read(path, sheet="1"), COUNTS)
    assert_array_equal(read(path, sheet="2"), COUNTS / [2, 1, 1])
    with pytest.raises(TableError, match="data sets 1 to 2"):
        read(path, sheet="3")


FAULTS = {
    "damaged": laid_out()[:100],
    "before its last event": laid_out()[:-20],
    "ends before its last event": laid_out(header=(0, 0))[:-1],
    "size of the 49 events": laid_out(TOT=49),
    "size of the 1,000,000,000,000 events": laid_out(TOT=10**12),
    "disagree": laid_out(FLOATS + b" ", header=(START, END), BEGINDATA=START + 1),
    "no events": laid_out(b"", TOT=0),
    "lacks the keyword .P2R": laid_out(P2R=None),
    "names 2 of its 3": laid_out(P2N=None),
    "histograms": laid_out(MODE="U"),
    "mixed byte order": laid_out(BYTEORD="3,4,1,2"),
    "DATATYPE A": laid_out(DATATYPE="A"),
    "P1B 10": laid_out(DATATYPE="I", bits=[10] * 3),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_refusals_name_the_file_and_the_cause(path, cause):
    with pytest.raises(TableError, match=f"tube.001 .*{cause}"):
        read(path, FAULTS[cause])


@pytest.mark.parametrize("keyword", ["SPILLOVER", "SPILL"])
@pytest.mark.parametrize("names", ["FL3,FL1", "3,1", "CD3, CD1"])
def test_compensation_recovers_the_dyes(path, keyword, names):
    a, b, c = COUNTS.T
    seen = np.c_[a + 0.25 * c, b, c + 0.5 * a].astype("<f4")
    path.write_bytes(laid_out(seen.tobytes(), **{keyword: f"2,{names},1,0.25,0.5,1"}))
    assert_array_equal(read(path), seen)
    assert_allclose(read(path, compensate=True), COUNTS, atol=1e-12)


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (None, "no spillover matrix"),
        ("0", "no spillover matrix"),
        ("2,FL1,FL2", "does not hold 4 numbers"),
        ("2,FL1,FL9,1,0,0,1", "'FL9'"),
        ("2,FL1,FL1,1,0,0,1", "'FL1'"),
        ("2,FL1,FL2,1,1,1,1", "no inverse"),
    ],
)
def test_a_matrix_that_cannot_serve(path, matrix, cause):
    with pytest.raises(TableError, match=f"tube.001 cannot be compensated: .*{cause}"):
        read(path, laid_out(SPILLOVER=matrix), compensate=True)


def test_a_repeated_detector_goes_by_its_markers(path):
    path.write_bytes(laid_out(P2N="FL1"))
    (cells,) = read_cells(path, ReadOptions())
    assert cells.names == ["CD1", "CD2", "FL3"]
    assert find_columns(cells, ["cd3", "CD2", "last"]) == [2, 1, 2]
    with pytest.raises(TableError, match="'FL1' is ambiguous"):
        find_columns(cells, ["FL1"])


def places(file, trained, wanted=None):
    names, markers = zip(*(channel.partition("=")[::2] for channel in file.split()), strict=True)
    cells = Chunk("new.fcs", list(names), [], np.arange(0), markers=markers)
    panel = dict(channel.partition("=")[::2] for channel in trained.split())
    wanted = wanted or list(panel)
    return find_columns(with_names_of(cells, wanted, panel), wanted, positions=False)


def test_channels_match_by_marker_and_then_by_detector():
    assert places("B A", "A=CD3 B=CD4") == [1, 0]
    assert places("X=cd4 Y=CD3", "A=CD3 B=CD4") == [1, 0]
    assert places("CD4 CD3", "A=CD3 B=CD4") == [1, 0]
    assert places("B=empty A=empty", "A=empty B=empty") == [1, 0]
    assert places("X=CD4 Y=CD3", "", ["CD3", "X"]) == [1, 0]
    with pytest.warns(UserWarning, match="is read from"):
        assert places("A=CD4 B=CD3", "A=CD3 B=CD4") == [1, 0]
    with pytest.warns(UserWarning, match="'CD3' is read from 'C'"):
        assert places("A=CD19 C=CD3", "A=CD3") == [1]


@pytest.mark.parametrize("pair", ["CD19 CD3", "CD45-RA CD45", "IL-17A IL-17F", "CD-117 CD-127"])
def test_another_marker_is_refused(pair):
    new, old = pair.split()
    with pytest.raises(TableError, match=f"marker '{new}', but had '{old}'"):
        places(f"FL1={new}", f"FL1={old}")


@pytest.mark.parametrize("marker", ["CD4-FITC", "145Nd_CD4", "CD4_PerCP-Cy5.5", "FL1-Height"])
def test_a_dye_is_no_other_marker(marker):
    with pytest.warns(UserWarning, match="taken for 'CD4'"):
        assert places(f"FL1={marker}", "FL1=CD4") == [0]


@pytest.mark.parametrize(
    ("old", "new"), [("Comp-FL1", "FL1"), ("<FL1>", "FL1"), ("FL1", "Comp-FL1")]
)
@pytest.mark.parametrize("marker", ["CD1", ""])
def test_raw_and_compensated_channels_are_not_mixed_unasked(path, old, new, marker):
    path.write_bytes(laid_out(P1N=new, P1S=marker, SPILLOVER=f"2,{new},FL2,1,0.25,0,1"))

    def first(**options):
        return with_names_of(next(read_cells(path, ReadOptions(**options))), [old], {old: marker})

    with pytest.raises(TableError, match="only one is compensated"):
        first()
    assert first(compensate=False).names[0] == old
    if new == "FL1":
        assert first(compensate=True).names[0] == old
    else:
        with pytest.raises(TableError, match="cannot be compensated"):
            first(compensate=True)


def test_supplemental_text_adds_keywords(path):
    more = b"/$P1S/CD45//RA/$P2G/2/$P3N/other/"
    offsets = {"BEGINSTEXT": END + 1, "ENDSTEXT": END + len(more)}
    assert_array_equal(read(path, laid_out(P1S=None, **offsets) + more), COUNTS / [1, 2, 1])
    (cells,) = read_cells(path, ReadOptions())
    assert (cells.markers[0], cells.names[2]) == ("CD45/RA", "FL3")


def test_event_counters_are_no_features(path):
    path.write_bytes(laid_out(P1N="HDR-CE"))
    with pytest.warns(UserWarning, match="HDR-CE"):
        assert next(read_cells(path, ReadOptions())).aside == {"HDR-CE"}


@pytest.mark.parametrize(
    "case", [("X=CD3 Y=CD3", "A=CD3"), ("A=B B=C", "", ["B"]), ("A=CD3", "", ["A", "CD3"])]
)
def test_an_ambiguous_channel_is_refused(case):
    with pytest.raises(TableError, match="ambiguous"):
        places(*case)
