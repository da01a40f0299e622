"""Labels in a second table reach the right rows, and what does not match is reported."""

import warnings

import numpy as np
import pandas as pd
import pytest

from kerneldg._tables.chunks import ReadOptions
from kerneldg._tables.limits import TableError
from kerneldg._tables.training import Roles, read_training

N = 24
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(N, 2)).round(3), columns=["a", "b"])
TABLE = TABLE.assign(
    sample=[f"S{i}" for i in range(N)],
    y=["ill", "well", "well"] * 8,
    site=np.repeat(["A", "B"], 12),
)
DATA, LABELS = TABLE[["sample", "a", "b"]], TABLE[["y", "sample", "site"]]
SHUFFLED = LABELS.sample(frac=1, random_state=0)


@pytest.fixture
def read(tmp_path):
    def saved(frames, prefix, header=True):
        frames = frames if isinstance(frames, list) else [frames]
        paths = [tmp_path / f"{prefix}{i}.csv" for i in range(len(frames))]
        for frame, path in zip(frames, paths, strict=True):
            frame.to_csv(path, index=False, header=header)
        return tuple(paths)

    def read(data, labels, label="y", domain="site", header=True, **roles):
        roles = Roles(label, domain, labels=saved(labels, "labels", header), **roles)
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            found = read_training(saved(data, "data"), roles, ReadOptions())
        return found, " ".join(str(warning.message) for warning in heard)

    return read


def assert_rows(data, table=TABLE):
    assert data.X.to_dict("list") == table[["a", "b"]].to_dict("list")
    assert (list(data.y), list(data.groups)) == (list(table.y), list(table.site))


@pytest.mark.parametrize(
    ("data", "labels"),
    [
        (DATA, SHUFFLED),
        (DATA[["a", "sample", "b"]], SHUFFLED.rename(columns={"sample": "patient"})),
        (DATA.rename(columns={"sample": ""}), SHUFFLED.assign(age=np.arange(N) / 7)),
        (DATA.assign(sample=DATA.index * 3), SHUFFLED.assign(sample=SHUFFLED.index * 3.0)),
        (DATA.assign(site=TABLE.site, y="stale"), SHUFFLED[["sample", "y"]]),
        ([DATA[:5], DATA[5:]], SHUFFLED),
        ([DATA[:12], DATA[12:]], [LABELS[:12][::-1], LABELS[12:]]),
    ],
)
def test_rows_are_joined_by_id(read, data, labels):
    assert_rows(read(data, labels)[0])


def test_row_numbers_do_not_outrank_ids(read):
    data, labels = (f.reset_index(drop=True).reset_index(names="") for f in (DATA, SHUFFLED))
    assert_rows(read(data, labels)[0])


def test_unmatched_and_repeated_ids_are_reported(read):
    labels = pd.concat([LABELS[2:], LABELS[5:6], LABELS[:1].assign(sample="S99")])
    data, said = read(pd.concat([DATA, DATA[7:8]]), labels)
    assert_rows(data, pd.concat([TABLE[2:], TABLE[7:8]]))
    for words in ("2 ids of the data: 'S0', 'S1'", "'S99'", "repeats 'S5'", "repeat the ids 'S7'"):
        assert words in said


def test_without_ids_rows_are_joined_by_order(read):
    data, said = read(TABLE[["a", "b", "site"]], TABLE[["y"]], "1", header=False)
    assert_rows(data)
    assert data.label == "label"
    assert "by order" in said


def test_a_sample_sheet_labels_whole_files(read):
    sheet = pd.DataFrame({"file": ["data1.csv", "data0.csv"], "y": ["well", "ill"]})
    data, _ = read([TABLE[["a"]][:10], TABLE[["a"]][10:]], sheet, domain=None)
    assert list(data.y) == ["ill"] * 10 + ["well"] * 14


def test_the_ids_can_be_named(read):
    data = DATA.assign(visit=[f"V{i}" for i in range(N)])
    labels = LABELS.assign(sample=list(LABELS["sample"][::-1]), visit=data.visit)
    assert_rows(read(data, labels, id="visit", drop=("sample",))[0])


@pytest.mark.parametrize(
    ("data", "labels", "message"),
    [
        (DATA, pd.concat([LABELS, LABELS[:1].assign(y="well")]), "different values: 'S0'"),
        (DATA, LABELS.assign(sample="X" + LABELS["sample"]), "No id in .*'S0'.*'XS0'"),
        (DATA[["a", "b"]], LABELS[1:], "23 rows for the 24"),
        (DATA, [LABELS, LABELS], "2 tables for 1 file"),
    ],
)
def test_a_join_in_doubt_is_refused(read, data, labels, message):
    with pytest.raises(TableError, match=message):
        read(data, labels)


def test_row_numbers_and_measurements_are_no_ids(read):
    labels = TABLE[["y", "site", "a"]].reset_index(names="")
    data, said = read(DATA, labels, drop=("sample",))
    assert_rows(data)
    assert "by order" in said
