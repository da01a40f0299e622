"""What a file holds of the training data, and what is refused without keep_training_data."""

import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kerneldg as kdg
from helpers import sites
from kerneldg._io.model import read
from stored_models import STORED

X, y, domain = sites(90, 3)
NAMES = np.array(["MRN-a", "MRN-b", "MRN-c"])[domain]
BOTH_REMEDIES = "averages.*keep_training_data=True"


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (kdg.MDA(n_landmarks=None), "points of its kernel"),
        (kdg.MDA(formulation="paper"), "points of its kernel"),
        (kdg.KFD(n_landmarks=X[:9]), "points of its kernel"),
        (kdg.MDA(head="1nn"), "1-NN"),
        (kdg.ProjectionCV(kdg.KFD(n_landmarks=None), {"mu": [1]}), "points of its kernel"),
        (kdg.PooledSVMClassifier(), "support vectors"),
        (kdg.MarginalTransferClassifier(), "support vectors"),
        (kdg.LowRankExemplarSVM(), "for each training row"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_model_that_needs_rows_is_written_only_on_request(model, cause, tmp_path):
    path = tmp_path / "m.kdg"
    model.fit(X, y, groups=NAMES)
    with pytest.raises(ValueError, match=f"{cause}.*{BOTH_REMEDIES}"):
        kdg.save(model, path)
    assert not list(tmp_path.iterdir())
    kdg.save(model, path, keep_training_data=True)
    assert kdg.load(path).domains_.tolist() == ["MRN-a", "MRN-b", "MRN-c"]
    assert cause in " ".join(read(path).training_data)


def test_onnx_is_refused_alike():
    pytest.importorskip("onnx")
    with pytest.raises(ValueError, match=BOTH_REMEDIES):
        kdg.to_onnx(kdg.MDA(n_landmarks=None).fit(X, y, domain))


def test_a_precomputed_kernel_and_a_few_rows_are_refused(tmp_path):
    with pytest.raises(ValueError, match="precomputed"):
        kdg.save(kdg.KFD(kernel="precomputed").fit(kdg.gram(X), y), tmp_path / "m.kdg")
    with pytest.raises(ValueError, match=f"fewer than 10.*{BOTH_REMEDIES}"):
        kdg.save(StandardScaler().fit(X[:9]), tmp_path / "m.kdg")
    kdg.save(StandardScaler().fit(X[:10]), tmp_path / "m.kdg")


@pytest.mark.parametrize("name", ["v1/mda", "v2/mda-landmarks", "v2/calibrated-auto", "v2/table"])
def test_an_old_file_says_what_it_holds_and_is_not_copied_unasked(name, tmp_path):
    stored = read(STORED / f"{name}.kdg")
    assert "training rows" in " ".join(stored.training_data)
    assert "the domains' names" in stored.training_data
    with pytest.raises(ValueError, match=BOTH_REMEDIES):
        kdg.save(stored.model, tmp_path / "m.kdg")


def test_an_old_encoder_may_name_people(tmp_path):
    with pytest.raises(ValueError, match="categories"):
        kdg.save(kdg.load(STORED / "v2" / "table.kdg")[0], tmp_path / "m.kdg")


def test_domains_are_numbered_and_the_state_is_left_out(tmp_path):
    path = tmp_path / "m.kdg"
    model = make_pipeline(kdg.DomainScaler().fit(X, y, groups=NAMES), kdg.MDA().fit(X, y, NAMES))
    kdg.save(model, path)
    scaler, mda = kdg.load(path)
    assert b"MRN" not in path.read_bytes()
    assert "MRN".encode("utf-32-le") not in path.read_bytes()
    assert mda.domains_.tolist() == scaler.domains_.tolist() == [0, 1, 2]
    assert_array_equal(mda.cell_counts_, model[-1].cell_counts_)
    assert not hasattr(scaler, "means_")
    assert getattr(mda, "fit_state_", None) is None
    assert read(path).training_data == []
    assert model[-1].domains_[0] == "MRN-a"


def test_rows_do_not_leave_as_parameters(tmp_path):
    path, means = tmp_path / "m.kdg", X.reshape(9, 10, 3).mean(axis=1)
    kdg.save(kdg.MDA(n_landmarks=means).fit(X, y, domain), path)
    for rows in (X[:9], X[:9].tolist()):
        with pytest.raises(ValueError, match="given as a parameter"):
            kdg.save(kdg.MDA().fit(X, y, domain).set_params(n_landmarks=rows), path)
    search = kdg.ProjectionCV(kdg.KFD(n_landmarks=X[:9]), {"mu": [1]}, refit=False)
    with pytest.raises(ValueError, match="given as a parameter"):
        kdg.save(search.fit(X, y, groups=domain), path)
    folds = [(np.flatnonzero(domain != d), np.flatnonzero(domain == d)) for d in range(3)]
    with pytest.warns(UserWarning, match="given as cv"):
        kdg.save(kdg.ProjectionCV(kdg.KFD(), {"mu": [1]}, cv=folds).fit(X, y, domain), path)
    assert kdg.load(path).cv is None


def test_save_replaces_only_a_model_or_an_empty_file(tmp_path):
    path, model = tmp_path / "m.kdg", StandardScaler().fit(X)
    old = [(STORED / version / "mda.kdg").read_bytes() for version in ("v1", "v2")]
    for before in (b"", *old, old[1][:500]):
        path.write_bytes(before)
        kdg.save(model, path)
        assert_array_equal(kdg.load(path).mean_, model.mean_)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", '{"format": "layers-model"}')
    for before in (path.read_bytes(), b"a,b\n1,2\n"):
        path.write_bytes(before)
        with pytest.raises(FileExistsError, match="overwrite=True"):
            kdg.save(model, path)
        assert path.read_bytes() == before
    kdg.save(model, path, overwrite=True)
    assert_array_equal(kdg.load(path).mean_, model.mean_)
