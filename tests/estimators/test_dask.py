import os
import signal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerneldg as kdg
from helpers import sites

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

X, y, domain = sites(3000, 4, separation=0.8)
order = np.argsort(y, kind="stable")  # so that most blocks hold a single class
X, y, domain = X[order], y[order], domain[order]
EXPECTED = kdg.MDA(n_landmarks=80).fit(X, y, domain)
SAME_BASIS = {"n_landmarks": EXPECTED.landmarks_, "bandwidth": EXPECTED.bandwidth_}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        cluster.get_client() as client,
    ):
        yield client


def test_arrays_give_the_in_memory_fit_and_lazy_results(client):
    rows = da.from_array(X, chunks=(170, 3))
    model = kdg.MDA(n_landmarks=80).fit(rows, da.from_array(y, chunks=1000), domain)
    assert_array_equal(model.landmarks_, EXPECTED.landmarks_)
    for method in ("predict", "predict_proba", "transform"):
        lazy = getattr(model, method)(rows)
        assert isinstance(lazy, da.Array)
        assert_allclose(lazy.compute(), getattr(EXPECTED, method)(X), atol=1e-7)


def test_parquet_files_with_text_labels_and_an_empty_partition(client, tmp_path, capsys):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(
        label=np.array(list("uvw"))[y], site=domain
    )
    for i, rows in enumerate([slice(0, 900), slice(0, 0), slice(900, None)]):
        frame[rows].to_parquet(tmp_path / f"{i}.parquet")
    table = dd.read_parquet(tmp_path)
    model = kdg.MDA(n_landmarks=80, progress=True)
    model.fit(table[list("abcd")], table["label"], table["site"])
    assert "100%" in capsys.readouterr().err
    labels = model.predict(table[list("abcd")])
    assert isinstance(labels, dd.Series)
    assert_array_equal(labels.compute(), np.array(list("uvw"))[EXPECTED.predict(X)])
    assert list(model.predict_proba(table[list("abcd")]).compute().columns) == list("uvw")
    with pytest.raises(ValueError, match="feature names"):
        model.predict(table[list("bacd")])


def test_continuous_targets_and_more_chunks(client):
    values = X[:, 0] + np.sin(X[:, 1])
    make = lambda: kdg.DICA(3, target="continuous", n_landmarks=60)  # noqa: E731
    model = make().fit(da.from_array(X, chunks=700), values, domain)
    assert_allclose(model.predict(X), make().fit(X, values, domain).predict(X), atol=1e-7)
    model = kdg.MDA(**SAME_BASIS).partial_fit(X[::2], y[::2], domain[::2])
    model.partial_fit(da.from_array(X[1::2], chunks=400), y[1::2], domain[1::2])
    assert_allclose(model.transform(X), EXPECTED.transform(X), atol=1e-7)


def test_bad_input_is_named(client):
    rows = da.from_array(X, chunks=1000)
    with pytest.raises(ValueError, match="need landmarks"):
        kdg.MDA(n_landmarks=None).fit(rows, y, domain)
    with pytest.raises(ValueError, match="y has 2999 entries"):
        kdg.MDA().fit(rows, y[1:], domain)
    with pytest.raises(ValueError, match="groups contains NaN"):
        kdg.MDA().fit(rows, y, [np.nan] + ["a"] * 2999)
    with pytest.warns(kdg.DomainWarning, match="confounded"):
        kdg.MDA(n_landmarks=9, calibration=None).fit(rows, y, y)
    with pytest.raises(ValueError, match="NaN"):
        kdg.MDA().fit(da.where(rows > 3, np.nan, rows), y, domain)


def test_a_shuffle_between_workers_keeps_rows_with_their_labels(client):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(label=y, site=domain)
    table = dd.from_pandas(frame, npartitions=3).shuffle("a").reset_index(drop=True)
    rows = table[list("abcd")]
    model = kdg.MDA(n_landmarks=80).fit(rows, table.label, table.site)
    assert_allclose(model.eigenvalues_, EXPECTED.eigenvalues_, rtol=1e-6)
    for apart, labels, cause in [
        (rows.persist(), table.label, "computed apart"),
        (rows.to_dask_array(lengths=True), y, "not shuffled together"),
        (rows.values, table.label.values, "not shuffled together"),
    ]:
        with pytest.raises(ValueError, match=f"cannot be paired.*{cause}"):
            model.fit(apart, labels, labels)


@pytest.mark.slow
def test_a_worker_killed_during_the_fit_changes_nothing(client, tmp_path):
    marker = tmp_path / "killed"

    def die_once(block, block_id=None):
        if block_id[0] == 7 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        return block

    rows = da.from_array(X, chunks=(200, 4)).map_blocks(die_once, meta=X[:0])
    model = kdg.MDA(**SAME_BASIS).fit(rows, y, domain)
    assert marker.exists()
    assert_allclose(model.transform(X), EXPECTED.transform(X), atol=1e-7)
    client.wait_for_workers(2)


@pytest.mark.parametrize("make", [kdg.AutoClassifier, kdg.AutoRegressor])
@pytest.mark.slow
def test_an_ensemble_outlives_a_worker_and_is_that_of_memory(client, tmp_path, monkeypatch, make):
    monkeypatch.setattr("kerneldg._holdout.landmarks._SAMPLE_ROWS", (300, 300))
    monkeypatch.setattr("kerneldg._holdout.landmarks.USUAL", 48)
    reads = tmp_path / "reads"

    def die_in_the_moments(block, block_id=None):
        if block_id[0] == 2:
            with reads.open("a") as file:
                file.write(".")
            if reads.stat().st_size == 3 and make is kdg.AutoClassifier:
                os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        return block

    target = y if make is kdg.AutoClassifier else X[:, 0] + np.sin(2 * X[:, 1])
    weights, rows = 1 + np.arange(len(y)) % 3, da.from_array(X, chunks=(800, 4))
    fragile = rows.map_blocks(die_in_the_moments, meta=X[:0])
    model = make().fit(fragile, target, domain, sample_weight=weights)
    assert reads.stat().st_size == 4  # three passes, and one again or that for the mean
    expected = make().fit(X, target, domain, sample_weight=weights)
    method = "predict_proba" if make is kdg.AutoClassifier else "predict"
    lazy = getattr(model, method)(rows)
    assert isinstance(lazy, da.Array)
    assert_allclose(lazy.compute(), getattr(expected, method)(X), atol=1e-6)
