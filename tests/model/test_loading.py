"""`Predictor.load`, and rows that come as dicts."""

import copy
import json
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.pipeline import make_pipeline

import kerneldg as kdg
from helpers import sites
from kerneldg._base import system
from stored_models import STORED

pytestmark = pytest.mark.filterwarnings("ignore::kerneldg.ShiftWarning")
X, y, domain = sites()
TABLE = pd.DataFrame({"a": X[:, 0], "pressure": 120 + 3 * X[:, 1], "flag": 1.0 * (X[:, 2] > 0)})
TABLE["arm"] = np.array(["left", "right", None])[np.arange(len(X)) % 3]
TABLE["grade"] = np.arange(len(X)) % 4
ROW = {"a": 0.5, "pressure": 121, "flag": 0, "arm": "left", "grade": 2}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    model = make_pipeline(kdg.TableEncoder(["grade"]), kdg.MDA()).fit(TABLE, y, mda__groups=domain)
    kdg.save(model, path := tmp_path_factory.mktemp("served") / "model.kdg")
    return path


def test_a_file_is_served_with_numpy_alone(path):
    sparse = STORED / "v3" / "calibrated-sparse.kdg"
    code = f"""
import sys, kerneldg, numpy
kerneldg.Predictor.load({str(sparse)!r}).predict(numpy.ones((1, 3)))
served, row = kerneldg.Predictor.load({str(path)!r}), {ROW}
served.predict_set([row | dict(a=-999, arm=float("nan"))] * 20)
served.novelty([list(row.values())])
print(served.predict_proba(row).tolist())
assert not {{"sklearn", "scipy", "pandas", "pyarrow", "joblib"}} & set(sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-W", "ignore", "-c", code])
    assert_allclose(json.loads(printed), kdg.load(path).predict_proba(pd.DataFrame([ROW])))


@pytest.mark.filterwarnings("ignore:Column")
@pytest.mark.parametrize("count", [1, 12])
def test_dicts_and_arrays_are_read_and_refused_as_the_pipeline_does(path, count):
    model, served = kdg.load(path), pickle.loads(pickle.dumps(kdg.Predictor.load(path)))
    changes = {
        "a": [None, np.nan, pd.NA, "?", " NA ", "1.5", np.float32(2), -999, -99, 40, np.inf, "x"],
        "pressure": [0, "9999", 1e200],
        "flag": [True, "TRUE", "false"],
        "arm": [" Left ", b"right", "", None, np.nan, "new"],
        "grade": ["2", 2.0, "2.0", np.int8(3), True, 7, pd.NA],
    }
    refused = 0
    for name, values in changes.items():
        for value in values:
            records = [ROW | {name: value}] * count
            frame = pd.DataFrame(records)
            forms = [records, frame, frame.to_numpy(object), *records[: count == 1]]
            forms.append([{key.upper(): row[key] for key in reversed(row)} for row in records])
            try:
                expected = model.predict_proba(frame)
            except ValueError as error:
                expected, refused = str(error), refused + 1
            for rows in forms:
                if isinstance(expected, str):
                    with pytest.raises(ValueError, match="Column") as caught:
                        served.predict_proba(rows)
                    assert str(caught.value) == expected
                else:
                    assert_allclose(served.predict_proba(rows), expected, atol=1e-10)
    assert refused == (5 if count == 1 else 7)


def test_what_is_no_row_is_refused(path):
    served = kdg.Predictor.load(path)
    for rows, message in [
        ({"a": 1}, "no column 'pressure'"),
        ({}, "no column"),
        (TABLE.to_dict("list"), "A dict is one row"),
        ([ROW, [1, 2]], "mixes dicts"),
        ([], "2-d"),
    ]:
        with pytest.raises(ValueError, match=message):
            served.predict(rows)


def test_a_model_with_no_encoder_takes_dicts_and_no_missing_value():
    frame = TABLE[["a", "pressure"]]
    model = kdg.KFD().fit(frame, y)
    assert_allclose(
        model.predictor().predict_proba(ROW), model.predict_proba(pd.DataFrame([ROW])[list(frame)])
    )
    with pytest.raises(ValueError, match="NaN"):
        model.predictor().predict(ROW | {"a": None})


def test_genes_are_found_by_name(tmp_path):
    counts = np.random.default_rng(0).poisson(3, (40, 25))
    cells = pd.DataFrame(counts).add_prefix("g")
    kdg.save(encoder := kdg.GeneEncoder().fit(cells), tmp_path / "genes.kdg")
    served = kdg.Predictor.load(tmp_path / "genes.kdg")
    for rows in (1.0 * counts, csr_array(counts), cells.iloc[:, ::-1], cells.to_dict("records")):
        assert_allclose(served.transform(rows), encoder.transform(cells), atol=1e-12)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "file", sorted(STORED.glob("v*/*.kdg")), ids=lambda p: p.parent.name + p.stem
)
def test_a_stored_file_is_served_or_refused_as_its_estimator_is(file):
    model = kdg.load(file)
    try:
        expected = model.predictor()
    except ValueError:
        with pytest.raises(ValueError, match=r"whole batch|CCSA"):
            kdg.Predictor.load(file)
        return
    served = kdg.Predictor.load(file)
    rows = np.random.default_rng(0).normal(size=(5, model.n_features_in_))
    method = "predict" if hasattr(model, "predict") else "transform"
    assert_array_equal(getattr(served, method)(rows), getattr(expected, method)(rows), strict=True)


def test_a_loaded_pipeline_has_a_predictor_and_saves_as_before(path, tmp_path):
    model = copy.deepcopy(kdg.load(path))
    assert_array_equal(model.predictor().predict(TABLE), model.predict(TABLE))
    kdg.save(model, tmp_path / "again.kdg")
    assert_array_equal(
        kdg.Predictor.load(tmp_path / "again.kdg").predict(TABLE), model.predict(TABLE)
    )


def test_a_damaged_file_is_refused(path, tmp_path):
    (cut := tmp_path / "cut.kdg").write_bytes(path.read_bytes().replace(b'"left"', b'"lift"'))
    with pytest.raises(ValueError, match="damaged"):
        kdg.Predictor.load(cut)


def test_cores_are_counted_as_joblib_does(tmp_path):
    assert system.count_cores() == joblib.cpu_count()
    (folder := tmp_path / "sys/fs/cgroup").mkdir(parents=True)
    for quota, cores in [("max", system.count_cores(tmp_path)), ("50000", 1)]:
        (folder / "cpu.max").write_text(f"{quota} 100000\n")
        assert system.count_cores(tmp_path) == cores
