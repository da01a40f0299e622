"""Every library's data frame goes by its columns' names, and other containers are refused."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerneldg as kdg
from helpers import sites

X, y, domain = sites(separation=0.7)
COLUMNS = {"ph": X[:, 0], "mass": X[:, 1], "wet": X[:, 2] > 0, "depth": X[:, 3]}
TURNED = dict(reversed(COLUMNS.items()))
MAKERS = {
    "pandas": ("pandas", "DataFrame"),
    "polars": ("polars", "DataFrame"),
    "arrow": ("pyarrow", "table"),
    "arrow batch": ("pyarrow", "record_batch"),
}


@pytest.fixture(params=MAKERS)
def table(request):
    library, name = MAKERS[request.param]
    return getattr(pytest.importorskip(library), name)


def test_an_encoder_gives_the_same_for_every_library(table):
    columns = {"n": [3, None, 5, 4], "arm": ["l", "r", None, "l"], "ill": [True, None, False, True]}
    encoder = kdg.TableEncoder(with_scale=False).fit(table(columns))
    expected = [[3, 1, 0, 0, 1], [4, 0, 1, 0, 0], [5, 0, 0, 1, 0], [4, 1, 0, 0, 1]]
    assert_array_equal(encoder.transform(table(dict(reversed(columns.items())))), expected)
    assert_array_equal(encoder.transform(pd.DataFrame(columns)), expected)


@pytest.mark.parametrize("estimator", [kdg.KFD, kdg.DomainScaler])
def test_an_estimator_refuses_another_order(table, estimator):
    model = estimator().fit(table(COLUMNS), y, domain)
    assert_allclose(model.transform(table(COLUMNS)), model.transform(pd.DataFrame(COLUMNS)))
    with pytest.raises(ValueError, match="same order"):
        model.transform(table(TURNED))


def test_a_predictor_finds_columns_by_name(table):
    model = kdg.MDA().fit(pd.DataFrame(COLUMNS), y, domain)
    frozen = pickle.loads(pickle.dumps(model.predictor()))
    for method in ("transform", "predict_proba", "predict"):
        expected = getattr(model, method)(pd.DataFrame(COLUMNS))
        assert_allclose(getattr(frozen, method)(table(TURNED)), expected, atol=1e-12)
    with pytest.raises(ValueError, match="no column 'ph'"):
        frozen.predict(table({name.replace("ph", "salt"): v for name, v in COLUMNS.items()}))


@pytest.mark.parametrize("names", [[0, 1, 2, 3], [450.5, 500.0, 550.0, 600.0]])
def test_names_that_are_not_text_count_too(names, tmp_path):
    frame = pd.DataFrame(X, columns=names)
    kdg.save(kdg.MDA().fit(frame, y, domain), tmp_path / "model.kdg")
    model, turned = kdg.load(tmp_path / "model.kdg"), frame[names[::-1]]
    with pytest.raises(ValueError, match="same order"):
        model.predict(turned)
    assert_array_equal(model.predictor().predict(turned), model.predict(X))


def test_series_serve_as_labels_and_ids(table):
    names = np.array(["b", "a", "long"])[y]
    given = table({"y": names.tolist(), "site": [f"s{d}" for d in domain]})
    model = kdg.MDA().fit(X, given["y"], given["site"])
    assert_array_equal(model.predict(X), kdg.MDA().fit(X, names, domain).predict(X))


def test_a_gap_in_an_arrow_dictionary_is_no_category():
    arrow = pytest.importorskip("pyarrow")
    ids = arrow.chunked_array([[None, *map(str, domain[1:])]]).dictionary_encode()
    with pytest.raises(ValueError, match="groups contains NaN"):
        kdg.MDA().fit(X, y, ids)


class Annotated:
    """Like AnnData, each of whose rows is one too."""

    shape = X.shape

    def __len__(self):
        return len(X)

    def __getitem__(self, row):
        pytest.fail("The rows were walked.")

    def to_df(self):
        return pd.DataFrame(X)


@pytest.mark.parametrize(
    ("rows", "remedy"),
    [
        (Annotated(), "to_df"),
        ([Annotated()], "to_df"),
        (COLUMNS, "pandas.DataFrame"),
        (iter(X), "Gather"),
        ("rows.csv", "read_csv"),
        (Path("rows.csv"), "read_csv"),
    ],
)
def test_other_containers_are_refused_with_a_remedy(rows, remedy):
    model = kdg.MDA().fit(X, y, domain)
    entries = [model.predict, model.predictor().predict, kdg.gram, kdg.TableEncoder().fit]
    for entry in [*entries, lambda rows: kdg.SCA().fit(rows, y, domain)]:
        with pytest.raises(ValueError, match=remedy):
            entry(rows)


def test_masked_entries_are_refused_or_filled_and_an_empty_mask_is_no_matter():
    def masked(values):
        values = np.ma.masked_array(values, mask=False)
        values[3] = np.ma.masked
        return values

    model = kdg.MDA().fit(np.ma.masked_array(X, mask=False), y, domain)
    for entry in (model.predict, model.predictor().predict, kdg.gram):
        with pytest.raises(ValueError, match="X has masked"):
            entry(masked(X))
    assert set(kdg.TableEncoder().fit(masked(X)).n_missing_.values()) == {1}
    with pytest.raises(ValueError, match="y has masked"):
        kdg.MDA().fit(X, masked(y), domain)
    with pytest.raises(ValueError, match="groups has masked"):
        kdg.MDA().fit(X, y, masked(domain))


def test_a_lazy_frame_is_refused():
    with pytest.raises(ValueError, match="collect"):
        kdg.MDA().fit(pytest.importorskip("polars").LazyFrame(COLUMNS), y, domain)


def test_ids_of_another_length_point_to_a_resampler():
    with pytest.raises(ValueError, match="resampler"):
        kdg.MDA().fit(X, y, domain[:-7])
