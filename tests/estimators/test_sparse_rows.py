"""Sparse rows give the numbers of dense ones, and stay sparse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import kerneldg as kdg
from kerneldg._base import native
from kerneldg._base import sparse as _sparse
from kerneldg._estimators.ensemble.members import quantiles_of
from kerneldg._model.fields import SparseRows

pytestmark = pytest.mark.filterwarnings("ignore::kerneldg.ShiftWarning")


def counts(n=300, d=1500, seed=0):
    """With an empty row, equal rows and negative values."""
    rng = np.random.default_rng(seed)
    y, domain = np.arange(n) % 3, rng.integers(3, size=n)
    X = rng.normal(1, size=(n, d)) * (rng.random((n, d)) < 0.01)
    X[:, :3] += 4 * np.eye(3)[y]
    X[5], X[9] = 0, X[6]
    return X, y, domain


X, Y, DOMAIN = counts()
S, NEW = sparse.csr_array(X), counts(40, seed=1)[0]


@pytest.mark.parametrize("blocks", [False, True])
@pytest.mark.parametrize("name", native.KERNELS)
def test_kernels(name, blocks, monkeypatch):
    monkeypatch.setattr(_sparse, "dense_is_quicker", lambda _: blocks)
    monkeypatch.setattr(_sparse, "block_rows", lambda _: 70)
    rows = X + 1e7 * (np.arange(X.shape[1]) == 7) * (name != "polynomial")
    kernel = native.Kernel(name, 5.0, origin=rows.mean(axis=0) if name == "linear" else None)
    K, ours, coef = kernel.matrix(rows), sparse.csr_array(rows), np.cos(X[:, :2])
    assert_allclose(kernel.matrix(ours), K, atol=1e-9)
    assert_allclose(kernel.matrix(rows[:90], ours), K[:90], atol=1e-9)
    assert_allclose(kernel.matrix(ours, rows[:90]), K[:, :90], atol=1e-9)
    assert_allclose(kernel.gram_product(ours, coef), K @ coef, atol=1e-8)
    assert_allclose(kernel.stored_product(ours)(coef), K @ coef, atol=1e-8)
    assert_allclose(native.median_bandwidth(ours, name), native.median_bandwidth(rows, name))


MODELS = {
    **{name: kdg.MDA(kernel=name) for name in native.KERNELS},
    "iterative": kdg.MDA(solver="iterative", n_landmarks=None, calibration=None),
    "exact": kdg.MDA(n_landmarks=None, calibration=None),
    "landmarks": kdg.MDA(n_landmarks=50, class_weight={0: 2}),
    "given": kdg.KFD(n_landmarks=S[:30], head="1nn", calibration=None),
    "search": kdg.ProjectionCV(kdg.MDA(n_landmarks=40), {"gamma": [0, 1]}),
    "auto": kdg.AutoClassifier(),
}
HOLD_ROWS = ("iterative", "exact", "given")


@pytest.mark.parametrize("name", MODELS)
def test_fits_match_dense_ones_and_are_saved_small(name, tmp_path):
    expected = clone(MODELS[name]).fit(X, Y, DOMAIN)
    kdg.save(
        clone(MODELS[name]).fit(S, Y, DOMAIN),
        tmp_path / "m.kdg",
        keep_training_data=name in HOLD_ROWS,
    )
    size = X.nbytes / 4
    # 384 averages outnumber the rows, and an eighth of their values are not zero, at 16 bytes each.
    if name in (*native.KERNELS, "auto"):
        kdg.save(expected, tmp_path / "dense.kdg")
        size = (tmp_path / "dense.kdg").stat().st_size / 3
    assert (tmp_path / "m.kdg").stat().st_size < size
    model = kdg.load(tmp_path / "m.kdg")
    for rows in NEW, sparse.csr_matrix(NEW):
        assert_allclose(model.predict_proba(rows), expected.predict_proba(NEW), atol=1e-6)
    if name in ("rbf", "auto"):
        assert_allclose(model.novelty(sparse.csr_array(NEW)), expected.novelty(NEW), rtol=1e-5)
        for field, values in vars(expected.model_.seen.columns).items():
            own = getattr(model.model_.seen.columns, field)
            if values is None:  # only an encoder's columns have these
                assert own is None
                continue
            assert_allclose(own.toarray() if sparse.issparse(own) else own, values, 1e-7, 1e-7)
    if name == "landmarks":
        assert_array_equal(model.landmarks_, expected.landmarks_, strict=True)
        assert_allclose(model.predictor().transform(NEW), expected.transform(NEW), atol=1e-7)


def test_chunks_of_either_kind_follow_a_fit():
    ours, expected = (
        kdg.MDA().fit(rows[:150], Y[:150], DOMAIN[:150]).partial_fit(X[150:], Y[150:], DOMAIN[150:])
        for rows in (S, X)
    )
    assert sparse.issparse(ours.expansion_.rows)
    assert_allclose(ours.predict_proba(NEW), expected.predict_proba(NEW), atol=1e-7)


def test_quantiles_are_the_dense_ones_less_those_of_zero():
    rows = np.round(np.random.default_rng(0).normal(np.arange(-3, 4), size=(20, 7)))
    new, dense = np.vstack([rows, 1.7 * rows]), quantiles_of(rows)
    ours = quantiles_of(sparse.csr_array(rows))
    assert_array_equal(ours.knots.toarray(), dense.knots)
    assert_allclose(ours(new).toarray(), dense(new) - dense(0 * new), atol=1e-14)


@pytest.mark.parametrize(
    ("starts", "columns"),
    [([0, 3], [0, 1]), ([0, 3, 2], [0, 1]), ([], [0, 1]), ([0, 2], [0, 3]), ([0, 2], [1, 1])],
)
def test_malformed_sparse_rows_are_refused(starts, columns):
    with pytest.raises(ValueError, match="sparse rows"):
        SparseRows(3, np.array(starts, int), np.array(columns), np.ones(2)).matrix()
