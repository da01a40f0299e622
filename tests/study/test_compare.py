"""compare against scikit-learn's own cross-validation, and the delivery of domain ids."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.spatial.distance import pdist
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneGroupOut, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import kerneldg as kdg
from helpers import comparison_of, sites
from kerneldg._estimators import baselines
from kerneldg._estimators.routing import fit_with_ids
from kerneldg._study import compare as module

X, y, domain = sites(separation=0.7)
FITS, BATCHES = [], []


class Spy(ClassifierMixin, BaseEstimator):
    """Records what it is given, and has made no routing request."""

    def fit(self, X, y, sample_domain=None):
        FITS.append((X, y, sample_domain))
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        BATCHES.append(X)
        return np.full(len(X), self.classes_[0])


@pytest.fixture(autouse=True)
def nothing_recorded():
    FITS.clear()
    BATCHES.clear()


def held_out(estimator, X=X, y=y, **options):
    return cross_val_score(estimator, X, y, groups=domain, cv=LeaveOneGroupOut(), **options)


@pytest.mark.parametrize("scoring", [None, "f1_macro", "neg_log_loss"])
def test_scores_equal_cross_val_score(scoring):
    result = kdg.compare({"MDA": kdg.MDA()}, X, y, domain, scoring=scoring)
    assert result.methods == ("MDA", "pooled 1-NN", "pooled SVM", "pooled logistic")
    expected = held_out(kdg.MDA(), scoring=scoring, params={"sample_domain": domain})
    assert_allclose(result.scores[0], expected)
    assert_allclose(result.scores[1], held_out(KNeighborsClassifier(1), scoring=scoring))


def test_the_svm_equals_a_grid_search_and_survives_a_column_in_large_units(monkeypatch):
    monkeypatch.setattr(baselines, "COSTS", (0.1, 10.0))
    seen = domain != 0
    svm = SVC(gamma=1 / np.median(pdist(X[seen], "sqeuclidean")))
    search = GridSearchCV(svm, {"C": [0.1, 10]}, cv=GroupKFold(2))
    best = search.fit(X[seen], y[seen], groups=domain[seen]).best_params_
    ours = kdg.PooledSVMClassifier().fit(X[seen], y[seen], groups=domain[seen])
    assert_allclose([ours.C_, 0.5 / ours.bandwidth_**2], [best["C"], svm.gamma], rtol=0.02)
    assert kdg.compare({}, X, y, domain).scores[1, 0] == ours.score(X[~seen], y[~seen])
    monkeypatch.setattr(baselines, "STANDARDIZE", (False, True))
    noise = np.random.default_rng(1).normal(size=len(y))
    assert_array_equal(kdg.compare({}, np.c_[y, 1e4 * noise], y, domain).scores[1], 1)


def test_held_out_labels_never_reach_a_fit_and_each_domain_is_one_batch():
    _, labels, ids = sites(domains=5)
    rows = np.c_[np.arange(len(ids)), ids]
    result = kdg.compare({"spy": Spy()}, rows, labels, ids - 3, max_folds=2)
    assert [len(set(batch[:, 1])) for batch in BATCHES] == [1] * 5
    for (seen, given, codes), batches in zip(FITS, (BATCHES[:3], BATCHES[3:]), strict=True):
        assert sorted(np.vstack([seen, *batches])[:, 0]) == list(range(len(ids)))
        assert_array_equal(given, labels[seen[:, 0]])
        assert_array_equal(codes, stats.rankdata(seen[:, 1], "dense") - 1)
    assert_allclose(result.scores[0], [(labels[ids == s] == 0).mean() for s in range(5)])
    assert "2 folds" in str(result)


def test_a_preprocessor_handles_text_and_nan_for_every_method():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(kind=np.where(X[:, 0] > 0, "p", "q"))
    frame.loc[::7, "a"] = np.nan
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    steps = make_column_transformer((OneHotEncoder(), ["kind"]), remainder=numbers)
    labels, ids = np.array(list("uvw"))[y], pd.Categorical(np.array(list("ABC"))[domain])
    result = kdg.compare({"NB": GaussianNB()}, frame, labels, ids, preprocessor=steps)
    for row, model in enumerate([GaussianNB(), KNeighborsClassifier(1)]):
        assert_allclose(result.scores[row], held_out(make_pipeline(steps, model), frame))
    with pytest.raises(ValueError, match="preprocessor="):
        kdg.compare({}, frame, y, domain)


def test_a_preprocessor_gets_the_ids():
    result = kdg.compare({"NB": GaussianNB()}, X, y, domain, preprocessor=kdg.DomainScaler())
    model = make_pipeline(kdg.DomainScaler(), GaussianNB())
    assert_allclose(result.scores[0], held_out(model, params={"domainscaler__groups": domain}))


def test_sparse_rows_offsets_workers_and_in_place_steps_change_nothing(capsys):
    expected = kdg.compare({}, X, y, domain).scores
    assert_allclose(kdg.compare({}, sparse.coo_array(X), y, domain).scores, expected)
    in_place = {"NB": make_pipeline(StandardScaler(copy=False), GaussianNB())}
    assert_allclose(kdg.compare(in_place, X + 1e8, y, domain).scores[1:], expected)
    with parallel_config("threading"):
        result = kdg.compare({}, X, y, domain, n_jobs=2, progress=True)
    assert_allclose(result.scores, expected)
    assert "9/9" in capsys.readouterr().err


def test_large_input_subsamples_only_the_baselines_and_says_so(monkeypatch):
    monkeypatch.setattr(module, "BASELINE_ROWS", 30)
    assert "random 30 of" in str(kdg.compare({"spy": Spy()}, X, y, domain))
    assert [len(fit[1]) for fit in FITS] == [(domain != s).sum() for s in range(3)]
    rare = np.r_[y[1:], 9]
    model = baselines.PooledNearest(30, 0).fit(X, rare)
    assert (model.model_[-1].n_samples_fit_, model.classes_.tolist()) == (30, [0, 1, 2, 9])


def test_awkward_domains_are_noted_and_summaries_stay_paired():
    ids, labels = np.r_[3, 3, domain[2:]], np.r_[7, 7, y[2:]]
    result = kdg.compare(
        {"scaled": make_pipeline(kdg.DomainScaler(), GaussianNB())}, X, labels, ids
    )
    assert_array_equal(result.scores[:, 3], [np.nan, 0, 0, 0])
    assert_allclose(result.mean, result.scores[:, :3].mean(axis=1))
    assert "[3] hold a class" in result.notes[0]
    assert "min_rows=10" in result.notes[1]
    stored = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert stored["methods"]["scaled"]["scores"] == [*result.scores[0, :3], None]
    assert "one source domain" in kdg.compare({}, X, y, domain == 0).notes[0]


def test_summaries_and_verdicts():
    base, noise = np.array([0.6, 0.7, 0.5, 0.8]), np.array([0.01, -0.01, 0.02, 0])
    scores = np.array([base + 0.1 + noise, base + noise, base - 0.1 + noise, base - 0.2, base])
    names = ("up", "level", "down", "weak", "strong")
    result = comparison_of(names, np.array(list("abcd")), scores, np.ones((5, 4)), "f1", names[3:])
    interval = stats.ttest_rel(scores[0], base).confidence_interval()
    assert_allclose(result.difference("up"), [0.105, *interval])
    assert [line.partition(" (")[0] for line in result.verdict().splitlines()[:-1]] == [
        "up: better than strong",
        "level: no gain is shown over strong",
        "down: worse than strong",
    ]
    row = result.to_frame().loc["up"]
    assert row["worst_domain"] == "c"
    assert_allclose(list(row[["mean", "worst", "low", "score_d"]]), [0.755, 0.62, interval[0], 0.9])
    assert "strong 0.600 0.700 0.500 0.800 0.650 0.500 1.00" in " ".join(repr(result).split())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"estimators": [kdg.MDA()]}, "map names"),
        ({"estimators": {"a": kdg.MDA}}, "instance"),
        ({"estimators": {"pooled SVM": SVC()}}, "name of a baseline"),
        ({"estimators": {"a": SVC(kernel="precomputed")}}, "precomputed"),
        ({"estimators": {"a": kdg.MDA(beta=2)}}, "fitting 'a'"),
        ({"X": X * np.nan}, "preprocessor="),
        ({"y": X[:, 0]}, "continuous"),
        ({"y": y * 0}, "1 class"),
        ({"y": domain == 0}, "leaves one class"),
        ({"groups": domain * 0}, "one domain"),
        ({"groups": domain[1:]}, "119 entries"),
        ({"groups": domain * np.nan}, "NaN"),
        ({"scoring": accuracy_score}, "make_scorer"),
        ({"scoring": {"accuracy"}}, "one scorer"),
        ({"scoring": []}, "scoring is empty"),
        ({"scoring": ["accuracy", None]}, "Two scores are called 'accuracy'"),
        ({"scoring": "f1"}, "No domain has a score"),
        ({"estimators": {"a": SVC(), "b": kdg.DICA(target="continuous")}}, "one kind at a time"),
        ({"estimators": {"a": SVC()}, "task": "regression"}, "'a' is a classifier"),
        ({"task": "regression", "scoring": "accuracy"}, "needs classes"),
        ({"task": "regression", "class_weight": "balanced"}, "needs classes"),
        ({"task": "regression", "y": y * 0}, "nothing to predict"),
        ({"task": "regression", "y": y * np.nan}, "NaN"),
        ({"baselines": "every"}, "baselines must be one of"),
        ({"importances": "MDA"}, "importances must be one of"),
        ({"max_folds": 1}, "max_folds"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(ValueError, match=message):
        kdg.compare(**{"estimators": {}, "X": X, "y": y, "groups": domain} | change)


@pytest.mark.parametrize("kind", [kdg.MDA, kdg.MDACV])
def test_landmarks_that_memory_cannot_hold_are_refused_before_any_fit(kind):
    landmarks = np.broadcast_to(X[0], (3_000_000, X.shape[1]))
    methods = {"spy": Spy(), "big": make_pipeline(StandardScaler(), kind(n_landmarks=landmarks))}
    with pytest.raises(MemoryError, match="checking 'big'"):
        kdg.compare(methods, X, y, domain)
    assert not FITS


def test_a_fold_may_lack_a_class_that_has_a_weight():
    labels = np.where((domain == 0) & (y == 0), 7, y)
    result = kdg.compare({}, X, labels, domain, class_weight={7: 2}, baselines="all")
    assert result.scored.all()


def test_the_baselines_keep_wide_sparse_rows_sparse():
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((len(y), 100_000))], "csr")
    tracemalloc.start()
    try:
        result = kdg.compare({}, wide, y, domain)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(result.scores, kdg.compare({}, X, y, domain).scores)
    assert peak < 8 * np.prod(wide.shape) / 3


def search(estimator):
    return GridSearchCV(estimator, {}, cv=GroupKFold(2), error_score="raise")


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    ("build", "n_fits"),
    [
        (Spy, 1),
        (lambda: make_pipeline("passthrough", make_pipeline(Spy())), 1),
        (lambda: make_pipeline("passthrough", search(Spy())), 3),
        (lambda: search(search(make_pipeline("passthrough", Spy()))), 9),
    ],
)
def test_ids_reach_every_inner_fit(routing, build, n_fits):
    _, labels, ids = sites(domains=4)
    with sklearn.config_context(enable_metadata_routing=routing):
        fit_with_ids(build(), ids[:, None], labels, ids - 2)
    assert len(FITS) == n_fits
    for rows, _, given in FITS:
        assert_array_equal(given, rows[:, 0])
        assert len(rows) == np.isin(ids, given).sum()  # whole domains only


@pytest.mark.parametrize("routing", [False, True])
def test_ids_pass_by_parts_that_take_none_or_cannot_route(routing):
    expected = kdg.DomainScaler().fit(X, y, domain).means_
    boosted = make_pipeline(kdg.DomainScaler(), AdaBoostClassifier(n_estimators=2))
    with sklearn.config_context(enable_metadata_routing=routing):
        plain = fit_with_ids(make_pipeline(GaussianNB()), X, y, domain)
        tuned = fit_with_ids(search(boosted), X, y, domain)
        named = fit_with_ids(kdg.MDA(), X, y, domain - 1)
    assert_allclose(plain[0].theta_, GaussianNB().fit(X, y).theta_)
    assert_allclose(tuned.best_estimator_[0].means_, expected)
    assert_array_equal(named.domains_, [-1, 0, 1])


@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score"])
def test_losses_score_a_domain_that_lacks_a_class(scoring):
    X, y, groups = sites(n=90)
    y = np.where((y == 0) | (groups == 0), "ill", "well")
    result = kdg.compare({"NB": GaussianNB()}, X, y, groups, scoring=scoring)
    ill = GaussianNB().fit(X[groups != 0], y[groups != 0]).predict_proba(X[groups == 0])[:, 0]
    expected = np.log(ill) if scoring == "neg_log_loss" else -((1 - ill) ** 2)
    assert result.scored.all()
    assert_allclose(result.scores[0, 0], expected.mean())
