"""Awkward input: each classifier handles it correctly, or refuses it with a clear error."""

import pickle
from functools import cache, partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneGroupOut, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import kerneldg as kdg
from kerneldg import MDA, DomainWarning, reference

CLASSIFIERS = [
    pytest.param(MDA, id="MDA"),
    pytest.param(partial(MDA, head="1nn"), id="MDA-1nn"),
    pytest.param(partial(MDA, formulation="paper"), id="MDA-paper"),
    pytest.param(kdg.AutoClassifier, id="Auto"),
    pytest.param(partial(kdg.MDACV, alphas=[30, 120], bandwidth_scales=[1]), id="MDACV"),
    pytest.param(kdg.KFD, id="KFD"),
    pytest.param(kdg.CIDG, id="CIDG"),
    pytest.param(kdg.SCA, id="SCA"),
    pytest.param(kdg.DICA, id="DICA"),
    pytest.param(partial(kdg.StationaryCA, target="classes"), id="StationaryCA"),
    pytest.param(partial(MDA, n_landmarks=None), id="MDA-exact"),
    pytest.param(kdg.MarginalTransferClassifier, id="marginal"),
    pytest.param(kdg.MultipleKernelClassifier, id="multiple-kernel"),
    pytest.param(kdg.LowRankExemplarSVM, id="L-SVM"),
    pytest.param(
        partial(kdg.CCSA, hidden_layer_sizes=(64,), n_epochs=15, batch_size=32),
        id="CCSA",
        marks=pytest.mark.skipif(not find_spec("torch"), reason="needs the extra 'torch'"),
    ),
]

# These leave all reading of their arguments to the code that MDA uses.
LIKE_MDA = {"MDA-1nn", "MDA-paper", "KFD", "CIDG", "DICA", "StationaryCA"}
each_reader = pytest.mark.parametrize("make", [c for c in CLASSIFIERS if c.id not in LIKE_MDA])

# Estimators that tune themselves say so when the folds they want cannot be had.
few_domains = pytest.mark.filterwarnings("ignore:One domain is too few|.* folds are left out")

IGNORES_IDS = (kdg.KFD, kdg.LowRankExemplarSVM)

CENTRES = np.array([[0.0, 0, 0], [6, 0, 0], [0, 6, 0]])


def blobs(table):
    """Shuffled rows of classes that lie far apart, `table[s][j]` of class j in domain s."""
    rng, table = np.random.default_rng(0), np.array(table)
    cells = rng.permutation(np.repeat(np.arange(table.size), table.ravel()))
    groups, y = np.divmod(cells, table.shape[1])
    return CENTRES[y] + 0.1 * groups[:, None] + 0.5 * rng.normal(size=(len(y), 3)), y, groups


X, Y, GROUPS = blobs([[8, 6, 7], [5, 9, 6], [7, 7, 5]])
# These cross the class boundaries, so that a slightly different model predicts otherwise.
PROBES = np.random.default_rng(1).uniform([-1, -1, -1], [7, 7, 1], size=(200, 3))


@pytest.fixture(params=CLASSIFIERS)
def make(request):
    return request.param


@cache
def fitted(make, whole_numbers=False):
    return make().fit((10 * X).round() if whole_numbers else X, Y, groups=GROUPS)


@pytest.fixture
def model(make):
    return fitted(make)


def make_with(make, **parameters):
    if missing := parameters.keys() - make().get_params().keys():
        pytest.skip(f"has no {', '.join(sorted(missing))}")
    return make(**parameters)


def assert_finds_the_classes(model, centres=CENTRES):
    assert_array_equal(model.predict(centres), np.arange(len(centres)))
    if hasattr(model, "predict_proba"):
        assert_allclose(model.predict_proba(centres).sum(axis=1), 1, rtol=1e-12)


def replaced(values, new, dtype=float):
    values = values.astype(dtype)
    values.flat[4] = new
    return values


@pytest.mark.parametrize(
    "table",
    [
        pytest.param([[8, 8, 0], [0, 8, 8], [8, 0, 8]], id="absent classes"),
        pytest.param([[8, 8, 8], [8, 8, 8], [0, 1, 0]], id="one-row domain"),
        pytest.param([[8, 1, 8], [1, 8, 8]], id="one-row cells"),
        pytest.param([[3, 3]] * 7, id="more domains than classes"),
    ],
)
def test_ragged_tables(make, table):
    rows, y, groups = blobs(table)
    assert_finds_the_classes(make().fit(rows, y, groups=groups), CENTRES[: len(table[0])])


@few_domains
def test_one_domain_has_no_domain_term(make):
    one = np.zeros(len(Y))
    assert_finds_the_classes(make().fit(X, Y, groups=one))
    off, on = (make_with(make, gamma=gamma).fit(X, Y, groups=one) for gamma in (0, 1e6))
    assert_allclose(on.transform(PROBES), off.transform(PROBES), rtol=0, atol=1e-10)


@few_domains
def test_no_ids_means_one_domain_and_a_warning(make):
    if isinstance(make(), IGNORES_IDS):  # It has no reason to warn.
        expected = fitted(make).predict(PROBES)
        assert_array_equal(make().fit(X, Y).predict(PROBES), expected)
        return
    with pytest.warns(DomainWarning, match=r"fit\(X, y, groups=ids\)") as caught:
        model = make().fit(X, Y)
    assert [warning.filename for warning in caught][:1] == [__file__]
    one_domain = make().fit(X, Y, groups=np.zeros(len(Y)))
    assert_array_equal(model.predict(PROBES), one_domain.predict(PROBES))


@pytest.mark.filterwarnings("ignore:No domain can be held out")  # AutoClassifier says this too
def test_confounded_classes_and_domains_warn(make):
    if make is kdg.LowRankExemplarSVM:
        pytest.skip("looks for domains of its own")
    with pytest.warns(DomainWarning, match="confounded"):
        assert_finds_the_classes(make().fit(X, Y, groups=Y))


NAMES = np.array(["cat", "ant", "bee"])
BAD_FITS = {
    "one class": (X, 0 * Y, GROUPS, "1 class"),
    "no rows": (X[:0], Y[:0], GROUPS[:0], "0 sample"),
    "short y": (X, Y[1:], GROUPS, "y has 59 entries.*60 rows"),
    "short ids": (X, Y, GROUPS[1:], "groups has 59 entries.*60 rows"),
    "continuous y": (X, X[:, 0], GROUPS, "continuous"),
    "continuous y as objects": (X, X[:, 0].astype(object), GROUPS, "continuous"),
    "NaN label": (X, replaced(Y, np.nan), GROUPS, "y contains NaN"),
    "NaN among names": (X, [np.nan, *NAMES[Y[1:]].tolist()], GROUPS, "y contains NaN"),
    "NaN id": (X, Y, replaced(GROUPS, np.nan), "groups contains NaN"),
    "None id": (X, Y, replaced(NAMES[GROUPS], None, object), "groups contains NaN"),
    "NA id": (X, Y, pd.array([None, *NAMES[GROUPS[1:]]], "string"), "groups contains NaN"),
    "NaN in X": (replaced(X, np.nan), Y, GROUPS, "Imputer"),
    "infinity in X": (replaced(X, -np.inf), Y, GROUPS, "Imputer"),
    "NaN in sparse X": (scipy.sparse.csr_array(replaced(X, np.nan)), Y, GROUPS, "Imputer"),
    "identical rows": (np.ones((60, 5)), Y, GROUPS, "identical"),
}


@pytest.mark.parametrize("case", BAD_FITS)
def test_a_refused_fit_changes_neither_the_model_nor_the_arrays(model, case):
    rows, y, groups, message = BAD_FITS[case]
    scores = getattr(model, "predict_proba", None) or model.decision_function
    expected, attributes = scores(PROBES), dict(vars(model))
    arrays = pickle.dumps((rows, y, groups))
    with pytest.raises(ValueError, match=message):
        model.fit(rows, y, groups=groups)
    assert pickle.dumps((rows, y, groups)) == arrays
    assert vars(model).keys() == attributes.keys()
    assert all(vars(model)[name] is value for name, value in attributes.items())
    assert_array_equal(scores(PROBES), expected)


def test_a_refused_first_fit_leaves_no_model(make):
    model = make()
    with pytest.raises(ValueError, match="1 class"):
        model.fit(X, 0 * Y, groups=GROUPS)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_new_rows_must_be_finite(model, value):
    with pytest.raises(ValueError, match="Imputer"):
        model.predict(replaced(PROBES, value))


SPELLINGS = {
    "strings": lambda codes: NAMES[codes],
    "list of strings": lambda codes: NAMES[codes].tolist(),
    "series of strings": lambda codes: pd.Series(NAMES[codes]),
    "categorical": lambda codes: pd.Categorical.from_codes(codes, [*NAMES, "unused"]),
    "from one": lambda codes: codes + 1,
    "signed": lambda codes: codes - 1,
    "reversed floats": lambda codes: 10.0 - codes,
}


@each_reader
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_labels_and_ids_in_any_spelling(make, model, spelling):
    spell = SPELLINGS[spelling]
    actual = make().fit(X, spell(Y), groups=spell(GROUPS)).predict(PROBES)
    assert actual.tolist() == list(spell(model.predict(PROBES)))


@each_reader
def test_boolean_labels_and_ids(make):
    y, groups = Y == 1, GROUPS == 1
    actual = make().fit(X, y, groups=groups).predict(PROBES)
    expected = make().fit(X, 1 * y, groups=1 * groups).predict(PROBES)
    assert_array_equal(actual, expected == 1, strict=True)


def test_shuffled_rows_and_renamed_domains(make, model):
    rng = np.random.default_rng(2)
    order, probe_order = rng.permutation(len(X)), rng.permutation(len(PROBES))
    other = make().fit(X[order], Y[order], groups=np.array([70, 5, 12])[GROUPS[order]])
    assert_array_equal(other.predict(PROBES[probe_order]), model.predict(PROBES)[probe_order])


def test_a_prediction_does_not_depend_on_its_batch(make):
    pooled = {"pooling": 1} if "pooling" in make().get_params() else {}  # else it is meant to
    model = make(**pooled).fit(X, Y, groups=GROUPS)
    mixed = model.predict(PROBES)
    assert [model.predict([row])[0] for row in PROBES[:30]] == mixed[:30].tolist()
    for label in range(3):
        assert_array_equal(model.predict(PROBES[mixed == label]), label)


def test_mostly_duplicate_rows(make):
    rows = np.r_[np.arange(60), np.zeros(240, int)]
    assert_finds_the_classes(make().fit(X[rows], Y[rows], groups=GROUPS[rows]))


def test_a_constant_column_changes_nothing(make, model):
    def widen(rows):
        return np.c_[rows, np.full(len(rows), 7.0)]

    actual = make().fit(widen(X), Y, groups=GROUPS).predict(widen(PROBES))
    assert_array_equal(actual, model.predict(PROBES))


def test_a_column_that_is_constant_in_one_domain(make):
    rows = X.copy()
    rows[GROUPS == 0, 2] = 0
    assert_finds_the_classes(make().fit(rows, Y, groups=GROUPS))


@pytest.mark.parametrize("groups", [[0, 0, 0], [0, 0, 1]])
@few_domains
def test_no_spread_within_a_class(make, groups):
    rows, y = [[0], [1], [1]], [0, 1, 1]
    assert_array_equal(make().fit(rows, y, groups=groups).predict(rows), y)


@pytest.mark.parametrize(("factor", "offset"), [(1, 1e8), (1, 1.7e9), (1e-6, 0), (1e6, 0)])
def test_offsets_and_scales(make, model, factor, offset):
    shift = np.array([offset, 0, 0])
    moved = make().fit(factor * X + shift, Y, groups=GROUPS)
    assert_array_equal(moved.predict(factor * PROBES + shift), model.predict(PROBES))


CONTAINERS = {
    "float64": np.array,
    "float32": lambda rows: rows.astype(np.float32),
    "integer": lambda rows: rows.astype(np.int16),
    "Fortran": np.asfortranarray,
    "strided": lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
    "read-only": lambda rows: np.frombuffer(rows.tobytes()).reshape(rows.shape),
    "csr": scipy.sparse.csr_matrix,
    "csc": scipy.sparse.csc_array,
    "coo": scipy.sparse.coo_array,
    "DataFrame": pd.DataFrame,
}


@each_reader
@pytest.mark.parametrize("container", CONTAINERS)
def test_types_and_layouts(make, container):
    rows, probes = (10 * X).round(), (10 * PROBES).round()  # exact in every type
    expected = fitted(make, whole_numbers=True).predict(probes)
    given = CONTAINERS[container](rows), CONTAINERS[container](probes)
    y, groups = Y.copy(), GROUPS.copy()
    assert_array_equal(make().fit(given[0], y, groups=groups).predict(given[1]), expected)
    for after, before in zip((*given, y, groups), (rows, probes, Y, GROUPS), strict=True):
        assert_array_equal(after.toarray() if scipy.sparse.issparse(after) else after, before)


def test_memory_mapped_rows(make, model, tmp_path):
    np.save(tmp_path / "rows.npy", X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    actual = make().fit(mapped, Y, groups=GROUPS)
    assert_array_equal(actual.predict(PROBES), model.predict(PROBES))
    assert_array_equal(actual.predict(mapped), Y)


def test_the_model_outlives_the_callers_arrays(make, model):
    rows, y = X.copy(), Y.copy()
    other = make().fit(rows, y, groups=GROUPS)
    rows[:], y[:] = 0, 0
    assert_array_equal(other.predict(PROBES), model.predict(PROBES))


@each_reader
@pytest.mark.parametrize(("columns", "message"), [("bac", "same order"), ("ab", "missing")])
def test_columns_must_match_those_of_the_fit(make, columns, message):
    frame = pd.DataFrame(X, columns=list("abc"))
    model = make().fit(frame, Y, groups=GROUPS)
    with pytest.raises(ValueError, match=message):
        model.predict(frame[list(columns)])


@pytest.mark.parametrize(("kernel", "columns", "rank"), [("rbf", 3, 2), ("linear", 1, 1)])
def test_more_components_than_the_rank(make, kernel, columns, rank):
    model, rows = make_with(make, n_components=10, kernel=kernel), X[:, :columns]
    if isinstance(model, kdg.SCA):
        model.set_params(beta=1)  # any less, and its numerator has full rank
    with pytest.warns(UserWarning, match=f"more than the rank, {rank}"):
        features = model.fit_transform(rows, Y, groups=GROUPS)
    assert features.shape[1] == np.linalg.matrix_rank(features) == rank
    assert_array_equal(features, model.transform(rows))


def test_a_linear_kernel_with_more_classes_than_columns(make):
    # Features beyond the second could hold only rounding errors, which a head must not trust.
    y = np.arange(60) % 6
    centres = 8 * np.c_[np.cos(np.arange(6)), np.sin(np.arange(6))]
    rows = centres[y] + np.random.default_rng(0).normal(scale=0.5, size=(60, 2))
    model = make_with(make, kernel="linear").fit(rows, y, groups=GROUPS)
    assert_finds_the_classes(model, centres)
    assert not hasattr(model, "transform") or model.transform(rows).shape == (60, 2)


@pytest.mark.filterwarnings("ignore::kerneldg.ShiftWarning")  # most probes lie between the classes
@pytest.mark.parametrize("alpha", [1, 1e9])
@pytest.mark.parametrize("beta", [0.1, 0.9])
@pytest.mark.parametrize("gamma", [1e-3, 1e6])
def test_corners_of_the_papers_grid(make, alpha, beta, gamma):
    corner = {"alpha": alpha, "beta": beta, "gamma": gamma, "delta": gamma, "mu": 1 / alpha}
    if "n_components" not in make().get_params():
        pytest.skip("is not a projection method")
    own = {name: value for name, value in corner.items() if name in make().get_params()}
    model = make(**own).fit(X[:, :2], Y, groups=GROUPS)
    assert np.isfinite(model.transform(PROBES[:, :2])).all()
    assert_finds_the_classes(model, CENTRES[:, :2])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(lambda K: K[:, 1:], "square"), (np.tril, "symmetric"), (lambda K: 1 - K, "semidefinite")],
)
def test_precomputed_kernels(make, spoil, message):
    K, model = reference.gram(X), make_with(make, n_landmarks=None).fit(X, Y, groups=GROUPS)
    precomputed = make_with(make, kernel="precomputed", n_landmarks=None).fit(K, Y, groups=GROUPS)
    assert_array_equal(K, reference.gram(X))
    bad = spoil(K)
    with pytest.raises(ValueError, match=message):
        precomputed.fit(bad, Y, groups=GROUPS)
    assert_array_equal(bad, spoil(K))
    assert_array_equal(precomputed.predict(reference.gram(PROBES, X)), model.predict(PROBES))


@each_reader
def test_one_and_two_threads_predict_the_same(make):
    # Enough rows and columns for both the core and the BLAS to use a second thread.
    rows, y, groups = blobs([[135] * 3] * 2)
    rows, probes = np.tile(rows, 40), np.tile(PROBES, 40)
    one, two = (
        make_with(make, n_jobs=n).fit(rows, y, groups=groups).predict(probes) for n in (1, 2)
    )
    assert_array_equal(one, two)


@each_reader
@pytest.mark.parametrize("routing", [False, True])
@few_domains
def test_ids_reach_the_inner_fits_of_nested_cross_validation(make, routing):
    # An inner fit without ids would warn, which is an error here.
    pipeline = Pipeline([("scale", StandardScaler()), ("model", make())])
    search = GridSearchCV(pipeline, {}, cv=GroupKFold(2), error_score="raise")
    outer = [next(LeaveOneGroupOut().split(X, Y, GROUPS))]
    ids = {"params": {"groups": GROUPS}}
    if not routing:
        ids = {"groups": GROUPS, "params": {"groups": GROUPS, "model__sample_domain": GROUPS}}
    with sklearn.config_context(enable_metadata_routing=routing):
        result = cross_validate(
            search, X, Y, cv=outer, return_estimator=True, error_score="raise", **ids
        )
    assert result["estimator"][0].best_estimator_["model"].domains_.tolist() == [1, 2]


@pytest.mark.parametrize("dtype", [int, float, object])
def test_labels_of_target_rows_are_never_read(make, dtype):
    source = GROUPS != 2
    if isinstance(make(), kdg.SCA):  # It uses the rows, without their labels.
        expected = make().fit(X, Y, sample_domain=np.where(source, GROUPS, -1)).predict(PROBES)
    else:
        expected = make().fit(X[source], Y[source], groups=GROUPS[source]).predict(PROBES)
    model = make().fit(
        X, np.where(source, Y, np.nan), sample_domain=np.where(source, GROUPS, -1).astype(dtype)
    )
    assert_array_equal(model.predict(PROBES), expected)
