import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import kerneldg as kdg
import served_models
from helpers import sites
from kerneldg._base import native
from kerneldg._model.fields import Writer
from kerneldg._model.schema import MODEL
from stored_models import STORED

pytestmark = pytest.mark.filterwarnings("ignore::kerneldg.ShiftWarning")
X, y, domain = sites(separation=0.7)
NAMES = np.array(["b", "a", "long"])[y]
NEW = sites(9000, seed=1)[0]  # more than one chunk


@pytest.mark.parametrize(
    "model",
    [
        kdg.MDA(),
        kdg.AutoClassifier(random_state=0),
        kdg.MDA(kernel="linear", head="1nn"),
        kdg.MDACV(kernel="laplacian", n_landmarks=20, alphas=[9], bandwidth_scales=[1]),
        kdg.UDICA(kernel="polynomial"),
        kdg.DICA(3, target="continuous"),
        kdg.DICA(3, target="continuous", head="1nn"),
    ],
    ids=repr,
)
def test_equals_the_estimator(model):
    model.fit(X, X[:, 0] if getattr(model, "target", None) == "continuous" else NAMES, domain)
    frozen = pickle.loads(pickle.dumps(model.predictor()))
    for method in ("transform", "predict_proba", "predict"):
        if not hasattr(model, method):
            with pytest.raises(ValueError, match="This model"):
                getattr(frozen, method)(NEW)
            continue
        expected = getattr(model, method)(NEW)
        out = np.empty_like(expected)
        assert getattr(frozen, method)(NEW, out=out) is out
        if expected.dtype.kind == "U":
            assert_array_equal(out, expected)
        else:
            assert_allclose(out, expected, atol=1e-12)
        assert_array_equal(getattr(frozen, method)(NEW[5:6].tolist()), out[5:6])


def assert_serves(model, rows, methods=("transform", "predict_proba", "predict")):
    frozen = kdg.predictor(model)
    methods = [method for method in methods if hasattr(model, method)]
    assert methods
    for method in methods:
        expected = native.dense(getattr(model, method)(rows))
        assert_allclose(getattr(frozen, method)(rows), expected, rtol=0, atol=1e-9)
    assert_same_trust(model, rows, 0.9)


def assert_same_trust(model, rows, coverage):
    frozen = kdg.predictor(model)
    for name, expected in served_models.trust_of(model, rows, coverage).items():
        if name in ("set", "interval"):
            found = getattr(frozen, f"predict_{name}")(rows, coverage)
        else:
            found = getattr(frozen, name)(rows)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        assert_allclose(found, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", served_models.DOUBTING)
def test_far_and_incomplete_rows_are_doubted_as_in_numpy(name):
    model, rows = served_models.doubting(name)
    assert_serves(model, rows)
    for coverage in (0.01, 0.5, 0.83, 1):
        assert_same_trust(model, rows, coverage)
    frozen, doubt = kdg.predictor(model), model[-1].model_.seen.doubt
    sureness, near = frozen.sureness(rows), frozen.novelty(rows) < doubt.far_from
    assert (sureness.min(), sureness.max()) == (doubt.least, 1)
    assert ((doubt.least < sureness) & (sureness < 1)).any()
    assert (sureness[near] < 1).any() == (name != "behind a scaler")


@pytest.mark.parametrize("kind", ["", "-auto", "-sparse", "-weighted-1nn"])
def test_an_old_file_has_its_sets_and_no_doubt(kind):
    model, rows = kdg.load(STORED / "v2" / f"calibrated{kind}.kdg"), 3 * sites(60, 3, seed=1)[0]
    for coverage in (0.5, 0.9, 1):
        assert_same_trust(model, rows, coverage)
    assert (model.predictor().sureness(rows) == 1).all()


@pytest.mark.filterwarnings("ignore::kerneldg.DomainWarning")
def test_sets_and_intervals_are_refused_with_their_cause():
    good = kdg.MDA().fit(X, y, domain).predictor()
    for call, coverage, message in [
        (good.predict_set, 0, "coverage"),
        (good.predict_set, np.nan, "coverage"),
        (good.predict_interval, 0.9, "not a regressor"),
        (kdg.MDA(calibration=None).fit(X, y, domain).predictor().predict_set, 0.9, "kept nothing"),
        (kdg.KFD(calibration="domains").fit(X, y).predictor().predict_set, 0.9, "without domain"),
        (kdg.PooledRidgeRegressor().fit(X, X[:, 0]).predictor().predict_set, 0.9, "classifier"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(X, coverage)


@pytest.mark.parametrize("name", served_models.PIPELINES)
def test_a_pipeline_equals_the_estimator(name):
    assert_serves(*served_models.pipeline(name))


@pytest.mark.parametrize("kind", served_models.KINDS)
def test_every_kind_in_the_schema_is_served_or_refused_by_name(kind):
    model, rows = served_models.holding(kind)
    if kind == "layer":
        with pytest.raises(ValueError, match="CCSA"):
            kdg.predictor(model)
    elif model.model_.needs_batch:
        with pytest.raises(ValueError, match=f"{type(model).__name__} needs a whole batch"):
            kdg.predictor(model)
        # A file reaches the core with no check in Python.
        writer = Writer(str)
        with pytest.raises(ValueError, match=f"'{kind}' needs a whole batch"):
            native.compile_predictor([MODEL.write(model.model_, writer)], writer.arrays, 1)
    elif kind == "exemplars":
        assert_serves(model, rows, ["predict"])
    else:
        assert_serves(model, rows)


def test_is_frozen_and_thread_safe():
    model = kdg.MDA().fit(X, NAMES, domain)
    frozen, expected = model.predictor(), model.predict(NEW)
    model.classes_[:] = "x"
    model.fit(-X, y, domain)
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(frozen.predict, np.array_split(NEW, 300)))
    assert_array_equal(np.concatenate(parts), expected)
    assert frozen.predict(NEW[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("rows", "out", "message"),
    [
        (X[0], None, "2-d"),
        (X[:, :2], None, "2 columns"),
        (X + 1j, None, "real numbers"),
        (np.full((1, 4), np.nan), None, "NaN"),
        (X, np.empty((3, 2)), "out must"),
        (X, np.empty((len(X), 2), np.float32), "out must"),
    ],
)
@pytest.mark.parametrize("method", ["transform", "predict_proba", "predict"])
def test_bad_arguments(method, rows, out, message):
    with pytest.raises(ValueError, match=message):
        getattr(kdg.MDA().fit(X, y, domain).predictor(), method)(rows, out=out)


def test_a_gap_that_no_step_fills_is_refused():
    alone = kdg.ArcsinhTransformer().fit(X)
    for model in (alone, make_pipeline(alone, kdg.KFD().fit(X, y))):
        with pytest.raises(ValueError, match="X contains NaN"):
            kdg.predictor(model).transform([[0, np.nan, 0, 0]])


def test_an_overflow_is_an_error():
    scaler, rows = StandardScaler().fit(X / 1e9), np.full((1, 4), 1e300)
    linear = kdg.PooledLogisticClassifier().fit(X / 1e9, y, domain).predictor()
    behind = kdg.predictor(make_pipeline(scaler, kdg.KFD().fit(X, y)))
    for call in (
        kdg.predictor(scaler).transform,
        kdg.predictor(kdg.ArcsinhTransformer(1e-9).fit(X)).transform,
        linear.predict,
        linear.predict_proba,
        behind.predict,
    ):
        with pytest.raises(ValueError, match="The model overflowed"):
            call(rows)


def test_a_pipeline_takes_gaps_and_text():
    table = pd.DataFrame(np.where(X > 1.5, np.nan, X), columns=list("abcd"))
    table["arm"] = np.array(["left", "right", None])[np.arange(len(X)) % 3]
    model = make_pipeline(kdg.TableEncoder(), StandardScaler(), kdg.MDA(calibration="domains"))
    model.fit(table, NAMES, mda__groups=domain)
    frozen, turned = pickle.loads(pickle.dumps(kdg.predictor(model))), table.iloc[:, ::-1]
    assert_allclose(frozen.predict_proba(turned), model.predict_proba(table), atol=1e-10)
    assert_allclose(frozen.novelty(turned), kdg.novelty(model, table), atol=1e-10)


def test_exemplars_give_labels_and_no_probabilities():
    model = kdg.LowRankExemplarSVM().fit(X[::3], y[::3])
    assert_array_equal(model.predictor().predict(NEW[:300]), model.predict(NEW[:300]))
    with pytest.raises(ValueError, match="no probabilities"):
        model.predictor().predict_proba(NEW)


def test_other_models_are_refused_by_name():
    adapting = kdg.AutoClassifier(use_target_batch=True).fit(X[:45], y[:45], domain[:45])
    for model, name in [
        (adapting, "AutoClassifier with use_target_batch=True"),
        (kdg.MDA(target_centering="batch").fit(X, y, domain), "MDA with target_centering='batch'"),
        (kdg.load(STORED / "v2" / "ccsa.kdg"), "CCSA"),
        (kdg.MDA(kernel="precomputed").fit(kdg.gram(X), y, domain), "precomputed"),
        (kdg.MarginalTransferClassifier().fit(X, y, domain), "MarginalTransferClassifier"),
        (make_pipeline(MinMaxScaler(), kdg.KFD()).fit(X, y), "MinMaxScaler"),
    ]:
        with pytest.raises(ValueError, match=name):
            kdg.predictor(model)
