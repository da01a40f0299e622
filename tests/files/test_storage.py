import datetime
import io
import pickle
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import kerneldg as kdg
from helpers import sites
from stored_models import KINDS, STORED, fitted, outputs, save

X, y, domain = sites(45, 3)
NEW = sites(30, 3, seed=1)[0]


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_model_equals_the_saved_one(kind, tmp_path):
    if kind == "ccsa":
        pytest.importorskip("torch")
    model = fitted(kind)
    save(kind, model, tmp_path / "a.kdg")
    loaded = kdg.load(tmp_path / "a.kdg")
    np.testing.assert_equal(outputs(kind, loaded, NEW), outputs(kind, model, NEW))
    assert repr(loaded) == repr(model)
    with zipfile.ZipFile(tmp_path / "a.kdg") as archive:
        assert b'"_' not in archive.read("model.json")  # no private name
    save(kind, loaded, tmp_path / "b.kdg")
    assert (tmp_path / "b.kdg").read_bytes() == (tmp_path / "a.kdg").read_bytes()


def test_a_fresh_process_predicts_the_same_bits(tmp_path):
    model = kdg.MDA().fit(X, y, domain)
    kdg.save(model, tmp_path / "m.kdg", metadata={"label": "é"})
    np.save(tmp_path / "X.npy", NEW)
    code = "import kerneldg as k, numpy as n\n"
    code += "n.save('p', k.load('m.kdg').predict_proba(n.load('X.npy')))"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "p.npy"), model.predict_proba(NEW))
    assert kdg.load_metadata(tmp_path / "m.kdg") == {"label": "é"}


def test_a_loaded_model_takes_more_rows(tmp_path):
    first = kdg.MDA(n_landmarks=X[:9]).fit(X[:30], y[:30], domain[:30])
    kdg.save(first, tmp_path / "m.kdg", keep_training_data=True)
    model = kdg.load(tmp_path / "m.kdg").partial_fit(X[30:], y[30:], domain[30:])
    assert_allclose(model.transform(X), kdg.MDA(n_landmarks=X[:9]).fit(X, y, domain).transform(X))


@pytest.mark.filterwarnings("ignore::kerneldg.DomainWarning")
def test_a_loaded_stream_still_knows_that_it_had_no_ids(tmp_path):
    first = kdg.KFD(calibration="domains").partial_fit(X, y)
    kdg.save(first, tmp_path / "m.kdg", keep_training_data=True)
    with pytest.raises(ValueError, match="without domain ids"):
        kdg.load(tmp_path / "m.kdg").partial_fit(X, y).predict_set(X)


def test_an_interrupted_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    path = tmp_path / "m.kdg"
    kdg.save(fitted("mda"), path)
    before = path.read_bytes()

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        kdg.save(fitted("kfd"), path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_what_cannot_be_saved_is_named(tmp_path):
    path = tmp_path / "m.kdg"
    with pytest.raises(NotFittedError):
        kdg.save(kdg.MDA(), path)
    with pytest.raises(ValueError, match="SVC cannot be saved"):
        kdg.save(make_pipeline(kdg.KFD(), SVC()).fit(X, y), path)
    assert not path.exists()
    with pytest.warns(UserWarning, match="given as cv"):
        kdg.save(kdg.MDACV(cv=GroupKFold(2)).fit(X, y, domain), path)
    assert kdg.load(path).cv is None


in_each_version = pytest.mark.parametrize(
    "good", [STORED / version / "mda.kdg" for version in ("v1", "v2")], ids=("v1", "v2")
)


def rewritten(good, change, compression=zipfile.ZIP_STORED):
    out = io.BytesIO()
    with zipfile.ZipFile(good) as source, zipfile.ZipFile(out, "w", compression) as target:
        for name in source.namelist():
            target.writestr(name, change(source.read(name)))
    return out.getvalue()


@in_each_version
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda good: b"", "not a kerneldg model"),
        (lambda good: pickle.dumps(kdg.MDA()), "not a kerneldg model"),
        (lambda good: (STORED / "v1" / "expected.npz").read_bytes(), "not a kerneldg model"),
        (lambda good: good.read_bytes()[:-30], "truncated or damaged"),
        (
            lambda good: rewritten(good, lambda b: b.replace(b'version": ', b'version": 9')),
            "upgrade",
        ),
        (lambda good: rewritten(good, lambda b: b.replace(b'"rbf"', b'"abc"')), "checksum"),
        (
            lambda good: rewritten(
                good, lambda b: b.replace(b"(45, 3), }" + 9 * b" ", b"(45000000000, 3), }")
            ),
            "claims|checksum of",
        ),
        (lambda good: rewritten(good, bytes, zipfile.ZIP_DEFLATED), "compressed"),
    ],
)
def test_bad_files_get_a_clear_error(good, content, message, tmp_path):
    (tmp_path / "bad.kdg").write_bytes(content(good))
    with pytest.raises(ValueError, match=message):
        kdg.load(tmp_path / "bad.kdg")


@in_each_version
@given(st.floats(0, 1), st.integers(0, 40), st.binary(max_size=8), st.booleans())
def test_damage_is_refused_or_harmless_in_bounded_memory(
    tmp_path_factory, good, at, cut, patch, inside
):
    def damage(data):
        start = int(at * len(data))
        return data[:start] + patch + data[start + (cut or len(patch)) :]

    path = tmp_path_factory.getbasetemp() / "damaged.kdg"
    path.write_bytes(rewritten(good, damage) if inside else damage(good.read_bytes()))
    expected, message = kdg.load(good).predict_proba(NEW), None
    tracemalloc.start()
    try:
        assert_array_equal(kdg.load(path).predict_proba(NEW), expected)
    except ValueError as error:
        message = str(error)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert message is None or message.startswith(str(path))
    assert peak < 2**21


def test_ids_such_as_dates_are_saved_as_text(tmp_path):
    days = np.array([datetime.date(2024, 1, 1 + int(day)) for day in domain])
    model = kdg.MDA().fit(X, y, days)
    with pytest.warns(UserWarning, match="as text"):
        kdg.save(model, tmp_path / "m.kdg", keep_training_data=True)
    loaded = kdg.load(tmp_path / "m.kdg")
    assert loaded.domains_[0] == "2024-01-01"
    assert_array_equal(loaded.predict_proba(NEW), model.predict_proba(NEW))


@pytest.mark.parametrize("saved", [None, ("X_val",), ["weights"]])
def test_a_pipelines_default_is_that_of_the_installed_scikit_learn(saved, tmp_path):
    X = np.random.default_rng(0).normal(size=(30, 2))
    model = make_pipeline(StandardScaler()).fit(X)
    default = model.transform_input
    kdg.save(model.set_params(transform_input=saved), tmp_path / "m.kdg")
    expected = saved if saved == ["weights"] else default
    assert kdg.load(tmp_path / "m.kdg").transform_input == expected
