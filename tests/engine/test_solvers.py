"""Every way to an exact fit gives the same features."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kerneldg as kdg
from kerneldg._engine import exact, lapack, nystrom, terms
from kerneldg._engine import operators as iterative
from kerneldg._engine.terms import Term
from kerneldg._engine.training import Cells


def sites(n, domains=4, classes=3, d=5):
    rng = np.random.default_rng(0)
    y, site = rng.integers(classes, size=n), rng.integers(domains, size=n)
    centers, offsets = rng.normal(size=(classes, d)), 0.4 * rng.normal(size=(domains, d))
    return rng.normal(size=(n, d)) + centers[y] + offsets[site], y, site


X, y, site = sites(500)
NEW = X[:50] + 0.1


def assert_same_features(one, other, rows=NEW):
    expected = other.transform(rows)
    assert_allclose(one.transform(rows), expected, rtol=0, atol=1e-6 * np.abs(expected).max())


def forbid(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail(f"{name} was called"))


@pytest.mark.parametrize("stored", [True, False])
@pytest.mark.parametrize(
    "model",
    [
        *(
            kdg.MDA(kernel=name, n_landmarks=None)
            for name in ("rbf", "laplacian", "linear", "polynomial")
        ),
        kdg.MDA(gamma=1e5, class_weight="balanced", n_landmarks=None),
        kdg.MDA(alpha=0, n_landmarks=None),
        kdg.MDA(bandwidth_scale=100, n_landmarks=None),
        kdg.KFD(n_landmarks=None),
        kdg.CIDG(n_landmarks=None),
        kdg.DICA(n_landmarks=None),
        kdg.SCA(3, n_landmarks=None),
        kdg.UDICA(3, n_landmarks=None),
    ],
    ids=repr,
)
def test_iterating_equals_factorising(model, stored, monkeypatch):
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    direct = type(model)(**model.get_params() | {"solver": "direct"})
    direct.fit(X, y, site, sample_weight=weights)
    monkeypatch.setattr(iterative, "stores_matrix", lambda *_: stored)
    if not isinstance(model, kdg.SCA | kdg.UDICA):  # their space may be all of so small a kernel
        forbid(monkeypatch, exact, "StoredKernel")
    model.set_params(solver="iterative").fit(X, y, site, sample_weight=weights)
    assert_same_features(model, direct)


def test_a_large_offset_and_scale_do_not_reach_float32():
    far = 1e9 + 1e25 * X
    fits = (
        kdg.MDA(solver=way, n_landmarks=None).fit(far, y, site) for way in ("iterative", "direct")
    )
    assert_same_features(*fits, far[:50])


@pytest.mark.parametrize("solver", ["direct", "iterative"])
@pytest.mark.parametrize("method", [kdg.MDA, kdg.KFD, kdg.CIDG, kdg.DICA])
def test_many_domains_need_no_column_for_each_cell(method, solver, monkeypatch):
    data = sites(600, domains=90, classes=4)
    widths, space = [], exact.RowBasis.space
    with monkeypatch.context() as patch:
        patch.setattr(exact, "_FEW_CELLS", 10**6)
        by_cell = method(solver="direct", n_landmarks=None).fit(*data)
    monkeypatch.setattr(
        exact.RowBasis,
        "space",
        lambda own, Y, *rest: widths.append(Y.shape[1]) or space(own, Y, *rest),
    )
    assert_same_features(method(solver=solver, n_landmarks=None).fit(*data), by_cell)
    assert max(widths) <= (2 * (90 + 4) if method is kdg.DICA else 3)


@pytest.mark.parametrize(
    "term", [t for t in vars(terms).values() if isinstance(t, Term) and t.contrasts]
)
def test_backward_is_the_transpose_of_forward(term):
    cells = Cells.of(np.where(y[:25] == 2, -1, y[:25]), site[:25])[0]
    contrasts = term.contrasts(cells)
    forward, backward = (
        contrasts.forward(np.eye(len(cells))),
        contrasts.backward(np.eye(contrasts.size)),
    )
    assert_allclose(backward, forward.T, atol=1e-14)


def test_auto_iterates_on_many_rows_and_factorises_where_that_is_slow(monkeypatch):
    data, solve, calls = sites(2000), lapack.solve, []
    monkeypatch.setattr(lapack, "solve", lambda *a: calls.append(1) or solve(*a))
    kdg.MDA(n_landmarks=None, calibration=None).fit(*data)
    assert not calls
    hard = {"alpha": 1e8, "bandwidth_scale": 0.5, "calibration": None}
    model = kdg.MDA(n_landmarks=None, **hard).fit(*data)
    assert calls
    assert_same_features(model, kdg.MDA(n_landmarks=None, **hard, solver="direct").fit(*data))


def test_without_room_to_factorise_it_warns_with_the_residual(monkeypatch):
    for module in exact, iterative:
        monkeypatch.setattr(module, "has_room", lambda _: False)
    monkeypatch.setattr(iterative, "_MOST_STEPS", 2)
    with pytest.warns(UserWarning, match=r"relative residual of \d\.\de-0[1-4]"):
        model = kdg.MDA(n_landmarks=None).fit(X, y, site)
    assert model.score(X, y) > 0.8


def test_beyond_memory_the_kernel_is_never_stored(monkeypatch):
    monkeypatch.setattr(iterative, "_STORED_BYTES", 0)
    data = sites(6000, classes=2)
    tracemalloc.start()
    kdg.MDA(n_landmarks=None).fit(*data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2  # half of what the stored triangle takes


def test_iterating_shows_progress(capsys):
    kdg.MDA(solver="iterative", progress=True, n_landmarks=None).fit(X, y, site)
    assert "solving: 100%" in capsys.readouterr().err


def test_bad_solvers_and_kernels_are_refused():
    with pytest.raises(ValueError, match="solver must be one of"):
        kdg.MDA(solver="cg", n_landmarks=None).fit(X, y, site)
    with pytest.raises(ValueError, match="solved directly"):
        kdg.MDA(solver="iterative", formulation="paper", n_landmarks=None).fit(X, y, site)
    with pytest.raises(ValueError, match="same for all rows"):
        kdg.MDA(solver="iterative", bandwidth=1e12, n_landmarks=None).fit(X, y, site)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear"])
@pytest.mark.parametrize("method", [kdg.MDA, kdg.KFD, kdg.CIDG])
def test_repeated_and_dependent_landmarks_need_no_eigendecomposition(method, kernel, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(nystrom, "_narrow_space", lambda *_: None)
        distinct = method(kernel=kernel, bandwidth=3, n_landmarks=X[:60]).fit(X, y, site)
    forbid(monkeypatch, lapack, "eigh")
    repeated = np.vstack([X[:60], X[:30]])
    assert_same_features(
        method(kernel=kernel, bandwidth=3, n_landmarks=repeated).fit(X, y, site), distinct
    )
