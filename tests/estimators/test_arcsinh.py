"""The arcsinh step, alone and in TableEncoder: computed, saved, served and exported."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import kerneldg as kdg
from helpers import sites

LOGS, Y, SITES = sites(d=3)
RAW = pd.DataFrame(150 * np.sinh(LOGS), columns=["CD3", "CD4", "CD8"])
FRONTS = {
    "transformer": lambda: [kdg.ArcsinhTransformer(150), kdg.TableEncoder()],
    "encoder": lambda: [kdg.TableEncoder(arcsinh=150)],
}


def fitted(front, X):
    return make_pipeline(*front, kdg.MDA(calibration="domains", n_landmarks=None)).fit(
        X, Y, mda__groups=SITES
    )


def with_gaps(frame):
    return frame.assign(CD4=frame.CD4.mask(frame.index % 10 == 0))


@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csr_array, scipy.sparse.csc_matrix])
def test_a_cofactor_for_each_column(kind):
    X = kind(np.sinh([[0, 1], [-2, np.nan]]) * [5, 150])
    Z = kdg.ArcsinhTransformer([5, 150]).fit_transform(X)
    assert scipy.sparse.issparse(Z) == scipy.sparse.issparse(X)
    assert_allclose(scipy.sparse.coo_array(Z).toarray(), [[0, 1], [-2, np.nan]])


@pytest.mark.parametrize("cofactor", [0, -5, np.inf, "5", [5, 5]])
def test_bad_cofactors(cofactor):
    with pytest.raises(ValueError, match="cofactor must be"):
        kdg.ArcsinhTransformer(cofactor).fit(RAW)
    with pytest.raises(ValueError, match="arcsinh must be"):
        kdg.TableEncoder(arcsinh=cofactor).fit(RAW)


@pytest.mark.parametrize("front", FRONTS)
def test_a_saved_model_takes_raw_values(front, tmp_path):
    raw, logs = with_gaps(RAW), with_gaps(np.arcsinh(RAW / 150))
    kdg.save(fitted(FRONTS[front](), raw), tmp_path / "m.kdg", keep_training_data=True)
    model, plain = kdg.load(tmp_path / "m.kdg"), fitted([kdg.TableEncoder()], logs)
    assert_allclose(model.predict_proba(raw), plain.predict_proba(logs), atol=1e-9)
    report = kdg.shift_report(model, raw.assign(CD8=1e6 + raw.CD8)).to_frame()
    assert report.index[0] == "CD8"
    assert report.gaps["CD4"] == pytest.approx(0.1)
    assert report["source gaps"]["CD4"] == pytest.approx(0.1)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_onnx_keeps_every_digit_at_every_size(dtype):
    pytest.importorskip("onnx")
    runtime = pytest.importorskip("onnxruntime")
    sizes = np.geomspace(1e-30, 1e30, 999)
    X = np.r_[0, np.nan, sizes, -sizes].astype(dtype)[:, np.newaxis]
    graph = kdg.to_onnx(kdg.ArcsinhTransformer(5).fit(X), dtype=dtype).SerializeToString()
    (Z,) = runtime.InferenceSession(graph).run(None, {"X": X})
    assert_allclose(Z, np.arcsinh(X.astype(float) / 5), rtol=4 * np.finfo(dtype).eps)
    assert_array_equal(Z[0], 0)
