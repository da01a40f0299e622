"""The two SVMs on a product of kernels between distributions and between rows."""

from itertools import combinations

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from helpers import sites
from kerneldg import reference
from kerneldg._base import system as _memory
from kerneldg._estimators.distribution_svm import MarginalTransferClassifier
from kerneldg._estimators.multiple_kernel import MultipleKernelClassifier

both = pytest.mark.parametrize("make", [MarginalTransferClassifier, MultipleKernelClassifier])

X, Y, GROUPS = sites(90, separation=0.6)
NEW = X[:40] + np.random.default_rng(1).normal(0.3, 0.3, size=(40, 4))
WIDTH = reference.median_bandwidth(X)
KERNELS = [{"columns": [0, 1]}, {"kernel": "laplacian", "columns": [2, 3]}, "linear"]
# libsvm keeps the kernel in float32, which limits how well two of its solutions agree.
SVM_ERROR = 1e-4


def rbf(A, B):
    return reference.gram(A, B, bandwidth=WIDTH)


def domain_kernel(samples, name="rbf", pooling=0.5):
    """kP between each of the samples and each source, from means of kernel matrices."""
    sources = [X[s == GROUPS] for s in range(3)]

    def mmd(A, B):
        return np.sqrt(max(0, rbf(A, A).mean() + rbf(B, B).mean() - 2 * rbf(A, B).mean()))

    width = np.median([mmd(A, B) for A, B in combinations(sources, 2)])
    function = {
        "rbf": lambda A, B: np.exp(-(mmd(A, B) ** 2) / (2 * width**2)),
        "linear": lambda A, B: rbf(A, B).mean(),
        "polynomial": lambda A, B: ((1 + rbf(A, B).mean()) / 2) ** 2,
    }[name]
    values = np.array([[function(A, B) for B in sources] for A in samples or sources])
    return pooling + (1 - pooling) * values[:, GROUPS]


def base_kernels(rows):
    """KERNELS between rows and X, each scaled to unit variance on X."""

    def raw(A):
        width = reference.median_bandwidth(X[:, :2])
        yield reference.gram(A[:, :2], X[:, :2], bandwidth=width)
        width = reference.median_bandwidth(X[:, 2:], kernel="laplacian")
        yield reference.gram(A[:, 2:], X[:, 2:], kernel="laplacian", bandwidth=width)
        yield (A - X.mean(axis=0)) @ (X - X.mean(axis=0)).T

    scales = [np.trace(reference.center_gram(K)) / len(X) for K in raw(X)]
    return np.array([K / scale for K, scale in zip(raw(rows), scales, strict=True)])


BASE = base_kernels(X)
PRODUCTS = BASE * domain_kernel(None)[GROUPS]
SIZES = np.bincount(GROUPS)[GROUPS]
Q = (3 * (GROUPS[:, None] == GROUPS) - 1) / (9 * np.outer(SIZES, SIZES))
RHO = np.array([np.trace(K @ Q) for K in BASE])


def svms(d, C=1.0):
    """For fixed weights: the optimum of all pairs' SVMs, and u' K_m u summed over the pairs."""
    total, a = 0, 0
    for pair in combinations(range(3), 2):
        rows = np.flatnonzero(np.isin(Y, pair))
        K = np.tensordot(d, PRODUCTS, 1)[np.ix_(rows, rows)]
        svm = SVC(C=C, kernel="precomputed", tol=1e-9).fit(K, Y[rows])
        u = np.zeros(len(Y))
        u[rows[svm.support_]] = svm.dual_coef_[0]
        total, a = total + np.abs(u).sum(), a + PRODUCTS @ u @ u
    return total - d @ a / 2, a


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("name", "pooling"), [("rbf", 0), ("linear", 0), ("polynomial", 0.3)])
def test_marginal_transfer_is_an_svm_on_the_product_kernel(name, pooling, classes):
    model = MarginalTransferClassifier(2, domain_kernel=name, pooling=pooling, tol=1e-8)
    model.fit(X, Y % classes, GROUPS)
    svm = SVC(C=2, kernel="precomputed", tol=1e-8, break_ties=True)
    svm.fit(domain_kernel(None, name, pooling)[GROUPS] * rbf(X, X), Y % classes, 30 / SIZES)
    similarity = domain_kernel([NEW], name, pooling)
    K = similarity * rbf(NEW, X)
    assert_allclose(model.domain_similarity(NEW)[GROUPS], similarity[0], rtol=1e-9)
    assert_allclose(model.decision_function(NEW), svm.decision_function(K), atol=SVM_ERROR)
    assert_array_equal(model.predict(NEW), svm.predict(K))
    assert_array_equal(model.support_, svm.support_)


@pytest.mark.parametrize("parameters", [{"domain_bandwidth": 1e9, "pooling": 0}, {"pooling": 1}])
def test_a_wide_domain_kernel_pools_with_equal_weight_for_each_domain(parameters):
    model = MarginalTransferClassifier(2, tol=1e-8, **parameters).fit(X, Y, GROUPS)
    svm = SVC(C=2, gamma=0.5 / WIDTH**2, tol=1e-8).fit(X, Y, 30 / SIZES)
    assert_allclose(model.decision_function(NEW), svm.decision_function(NEW), atol=SVM_ERROR)


def test_a_narrow_domain_kernel_gives_each_domain_a_machine_and_all_one_offset():
    model = MarginalTransferClassifier(2, domain_bandwidth=1e-9, pooling=0, tol=1e-8)
    offset = model.fit(X, Y == 1, GROUPS).intercept_[1, 0]
    for s in range(3):
        rows, sign = X[s == GROUPS], np.where(Y[s == GROUPS] == 1, 1, -1)
        H, gain = np.outer(sign, sign) * rbf(rows, rows), 1 - sign * offset
        root = np.linalg.cholesky(H)  # this domain's dual, as bounded least squares
        bounds = (0, 2 * 30 / len(rows))
        alpha = scipy.optimize.lsq_linear(root.T, np.linalg.solve(root, gain), bounds, "bvls").x
        expected = rbf(rows, rows) @ (alpha * sign) + offset
        assert_allclose(model.decision_function(rows), expected, atol=SVM_ERROR)
    assert_array_equal(model.decision_function(NEW), offset)


@pytest.mark.parametrize("theta", [0, 10, 1000])
@pytest.mark.parametrize("p", [1, 1.33, 2, 4])
def test_the_duality_gap_brackets_the_optimum_of_a_general_solver(p, theta):
    def objective(d):
        (value, a), norm = svms(d), np.linalg.norm(d, p)
        gradient = 2 * theta * (RHO @ d) * RHO + 5 * norm ** (2 - p) * d ** (p - 1) - a / 2
        return value + theta * (RHO @ d) ** 2 + 2.5 * norm**2, gradient

    model = MultipleKernelClassifier(KERNELS, theta=theta, lam=5, p=p, tol=1e-4).fit(X, Y, GROUPS)
    best = scipy.optimize.minimize(objective, np.ones(3), jac=True, bounds=[(1e-12, None)] * 3)
    assert model.duality_gap_ <= 1e-4
    assert model.objective_ * (1 - model.duality_gap_) <= best.fun <= model.objective_
    assert_allclose(model.objective_, objective(model.kernel_weights_)[0], rtol=1e-5)
    assert_allclose(model.distributional_variances_, RHO, rtol=1e-9)


@pytest.mark.parametrize("p", [1.5, 2, 4])
def test_without_theta_the_weights_have_a_closed_form(p):
    model = MultipleKernelClassifier(KERNELS, theta=0, lam=5, p=p, tol=1e-5).fit(X, Y, GROUPS)
    a, t = svms(model.kernel_weights_)[1], p / (p - 1)
    expected = np.linalg.norm(a, t) ** (2 - t) * a ** (t - 1) / 10
    assert_allclose(model.kernel_weights_, expected, rtol=1e-3)


def test_predictions_are_those_of_an_svm_on_the_learned_kernel():
    model = MultipleKernelClassifier(KERNELS, C=2, tol=1e-5).fit(X, Y, GROUPS)
    d = model.kernel_weights_
    svm = SVC(C=2, kernel="precomputed", tol=1e-8).fit(np.tensordot(d, PRODUCTS, 1), Y)
    expected = svm.decision_function(domain_kernel([NEW]) * np.tensordot(d, base_kernels(NEW), 1))
    assert_allclose(model.decision_function(NEW), expected, atol=SVM_ERROR)


def test_one_kernel_is_an_svm_with_a_scaled_cost():
    model = MultipleKernelClassifier(["rbf"], C=2, pooling=1, tol=1e-5).fit(X, Y, GROUPS)
    cost = 2 * model.kernel_weights_[0] / (1 - rbf(X, X).mean())
    svm = SVC(C=cost, gamma=0.5 / WIDTH**2, tol=1e-8).fit(X, Y)
    assert_allclose(model.decision_function(NEW), svm.decision_function(NEW), atol=SVM_ERROR)


def test_theta_lowers_the_variance_and_switches_off_a_drifting_column():
    rows = np.random.default_rng(0).normal(np.c_[Y, Y + 3 * GROUPS], 0.4)
    kernels, variances = [{"columns": [0]}, {"columns": [1]}], []
    for theta in (0, 10, 100, 1e4):
        model = MultipleKernelClassifier(kernels, theta=theta, lam=1).fit(rows, Y, GROUPS)
        variances.append(model.distributional_variances_ @ model.kernel_weights_)
    assert (np.diff(variances) < 0).all()
    assert model.kernel_weights_[1] < 1e-3 * model.kernel_weights_[0]


def test_one_domain_makes_theta_inert():
    off, on = (MultipleKernelClassifier(theta=theta).fit(X, Y, 0 * Y) for theta in (0, 1e6))
    assert_allclose(on.kernel_weights_, off.kernel_weights_, rtol=1e-9)


def test_the_objective_falls_and_stopping_early_warns():
    objectives = []
    for max_iter in range(1, 5):
        with pytest.warns(ConvergenceWarning, match=f"after {max_iter} SVM solves. Raise max_iter"):
            model = MultipleKernelClassifier(KERNELS, lam=5, max_iter=max_iter).fit(X, Y, GROUPS)
        d = model.kernel_weights_
        expected = svms(d)[0] + 5 * (RHO @ d) ** 2 + 2.5 * d @ d
        assert_allclose(model.objective_, expected, rtol=1e-5)
        objectives.append(model.objective_)
    assert (np.diff(objectives) < 0).all()


def test_constant_kernels_get_no_weight():
    kernels = [{"columns": [4]}, {"bandwidth": 1e12}, "rbf"]
    rows, new = np.c_[X, np.ones(90)], np.c_[NEW, np.ones(40)]
    model = MultipleKernelClassifier(kernels).fit(rows, Y, GROUPS)
    alone = MultipleKernelClassifier(["rbf"]).fit(X, Y, GROUPS)
    assert_allclose(model.kernel_weights_, [0, 0, *alone.kernel_weights_], rtol=1e-5)
    assert_array_equal(model.predict(scipy.sparse.csr_array(new)), alone.predict(NEW))


@both
def test_groups_make_each_domain_a_batch_of_its_own(make):
    model, ids = make().fit(X, Y, GROUPS), np.array(["b", "a"])[1 * (NEW[:, 0] > 0)]
    together = model.decision_function(NEW, groups=ids)
    for name in "ab":
        assert_allclose(together[ids == name], model.decision_function(NEW[ids == name]))
    assert not np.allclose(together, model.decision_function(NEW))
    with pytest.raises(ValueError, match="groups has 39 entries"):
        model.predict(NEW, groups=ids[1:])


@both
def test_routing_hands_the_held_out_ids_to_score(make):
    rows, y, groups = sites(160, domains=4, separation=0.4)
    folds = GroupKFold(2)
    with sklearn.config_context(enable_metadata_routing=True):
        result = cross_validate(make(pooling=0), rows, y, cv=folds, params={"groups": groups})
    for score, (train, test) in zip(
        result["test_score"], folds.split(rows, y, groups), strict=True
    ):
        model = make(pooling=0).fit(rows[train], y[train], groups[train])
        right = [model.predict(rows[groups == s]) == y[groups == s] for s in set(groups[test])]
        assert score == np.concatenate(right).mean()


@both
def test_identical_domains_are_pooled(make):
    twice = np.r_[X, X[::-1]], np.r_[Y, Y[::-1]], np.repeat([0, 1], 90)
    actual, pooled = (make(pooling=share).fit(*twice).decision_function(NEW) for share in (0, 1))
    assert_allclose(actual, pooled)


@both
def test_support_counts_the_target_rows_too(make):
    source = np.flatnonzero(GROUPS != 0)
    expected = source[make().fit(X[source], Y[source], GROUPS[source]).support_]
    masked = np.where(GROUPS == 0, Y[0], Y)
    assert_array_equal(make().fit(X, masked, sample_domain=GROUPS - 1).support_, expected)


@both
def test_a_fit_that_is_too_large_is_refused(make, monkeypatch):
    monkeypatch.setattr(_memory, "available_bytes", lambda: 1e7)
    with pytest.raises(MemoryError, match=r"3,000 rows needs 0\.\d\d GB"):
        make().fit(*sites(3000))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (MarginalTransferClassifier(C=0), "C must be"),
        (MarginalTransferClassifier(kernel="precomputed"), "kernel must be one of"),
        (MarginalTransferClassifier(domain_kernel="laplacian"), "domain_kernel must be"),
        (MarginalTransferClassifier(domain_bandwidth=0), "domain_bandwidth must be"),
        (MarginalTransferClassifier(pooling=1.5), "pooling must be"),
        (MultipleKernelClassifier(lam=0), "lam must be"),
        (MultipleKernelClassifier(p=0.5), "p must be"),
        (MultipleKernelClassifier("rbf"), "non-empty list"),
        (MultipleKernelClassifier([]), "non-empty list"),
        (MultipleKernelClassifier(["rbf", "cosine"]), r"kernels\[1\].*must be one of"),
        (MultipleKernelClassifier([{"gamma": 1}]), "keys among kernel, bandwidth"),
        (MultipleKernelClassifier([{"columns": [4]}]), "positions from 0 to 3"),
        (MultipleKernelClassifier([{"columns": ["age"]}]), "positions from 0 to 3"),
        (MultipleKernelClassifier([{"bandwidth": 1e12}]), "Every kernel is constant"),
    ],
)
def test_bad_parameters_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y, GROUPS)


# The checks give no ids, and with one source domain no prediction depends on its batch.
@pytest.mark.filterwarnings("ignore::kerneldg.DomainWarning")
@parametrize_with_checks([MarginalTransferClassifier(), MultipleKernelClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)
