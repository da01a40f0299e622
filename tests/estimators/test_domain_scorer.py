"""domain_scorer, and the calls that bring ids through other libraries' searches."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score, log_loss, mean_squared_error, recall_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import kerneldg as kdg
from helpers import sites

X, y, site = sites(n=180, domains=6, separation=0.8)
X = X + 3 * np.random.default_rng(1).normal(size=(6, 4))[site]
BY_SITE = GroupKFold(2)
FOLDS = list(BY_SITE.split(X, y, site))
scaled = make_pipeline(kdg.DomainScaler(), kdg.MDA())


def by_hand(metric, method="predict"):
    scores = []
    for train, test in FOLDS:
        ids = {"domainscaler__groups": site[train], "mda__groups": site[train]}
        answer = getattr(sklearn.clone(scaled).fit(X[train], y[train], **ids), method)
        domains = [site == s for s in set(site[test])]
        scores.append(np.mean([metric(rows, answer(X[rows])) for rows in domains]))
    return scores


def accuracy(rows, predicted):
    return np.mean(y[rows] == predicted)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize(
    ("scoring", "metric", "method"),
    [
        (None, accuracy, "predict"),
        ("f1_macro", lambda rows, p: f1_score(y[rows], p, average="macro"), "predict"),
        ("neg_log_loss", lambda rows, p: -log_loss(y[rows], p), "predict_proba"),
        (lambda model, X, y: model.score(X, y), accuracy, "predict"),
    ],
)
def test_each_domain_of_a_fold_is_predicted_and_scored_apart(scoring, metric, method):
    expected = by_hand(metric, method)
    frame, labels = pd.DataFrame(X, index=-np.arange(len(y))), pd.Series(np.array(list("abc"))[y])
    search = GridSearchCV(scaled, {}, cv=FOLDS, scoring=kdg.domain_scorer(scoring))
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(frame, labels, groups=np.array(list("uvwxyz"))[site])
    assert_allclose([search.cv_results_[f"split{i}_test_score"][0] for i in (0, 1)], expected)


def test_routed_weights_count_within_each_domain(routing):
    weights = np.arange(len(y)) % 4
    model = GaussianNB().set_fit_request(sample_weight=False)
    options = {"params": {"groups": site, "sample_weight": weights}, "cv": BY_SITE}
    score = cross_val_score(model, X, y, scoring=kdg.domain_scorer(), **options)[0]
    train, test = FOLDS[0]
    hits = GaussianNB().fit(X[train], y[train]).predict(X) == y
    own = [np.average(hits[site == s], weights=weights[site == s]) for s in set(site[test])]
    assert_allclose(score, np.mean(own))


def test_domains_that_lack_a_class_are_pooled_and_a_fold_of_one_class_has_no_score():
    ill = site % 2
    model, scorer = GaussianNB().fit(X[:, :1], ill), kdg.domain_scorer("recall")
    with pytest.warns(kdg.DomainWarning, match="6 of 6 .* pooled"):
        score = scorer(model, X[:, :1], ill, groups=site)
    assert_allclose(score, recall_score(ill, model.predict(X[:, :1])))
    with pytest.warns(kdg.DomainWarning, match="StratifiedGroupKFold"):
        assert np.isnan(scorer(model, X[:, :1], ill * 0, groups=site))


def test_a_regressor_is_scored_against_the_variance_of_the_fold():
    target = np.where(site == 0, 1e-3, 1) * X[:, 0]
    model = Ridge().fit(X, target)
    errors = [mean_squared_error(target[site == s], model.predict(X[site == s])) for s in range(6)]
    expected = 1 - np.mean(errors) / target.var()
    assert_allclose(kdg.domain_scorer()(model, X, target, groups=site), expected)


def test_target_rows_are_not_scored_and_missing_ids_are_refused():
    model, scorer = GaussianNB().fit(X, y), kdg.domain_scorer()
    for ids in (-site, pd.Series(-site, dtype=object)):
        score = scorer(model, X, np.where(site, -1, y), sample_domain=ids)
        assert_allclose(score, model.score(X[site == 0], y[site == 0]))
    with pytest.raises(ValueError, match="enable_metadata_routing=True"):
        scorer(model, X, y)


def test_our_own_searches_take_it_without_routing():
    ours, plain = (
        kdg.ProjectionCV(kdg.KFD(), {}, scoring=scoring).fit(X, y, site)
        for scoring in (kdg.domain_scorer("f1_macro"), "f1_macro")
    )
    assert ours.best_score_ == plain.best_score_


@pytest.mark.parametrize("scoring", ["recall", "recall_macro"])
def test_a_search_pools_recall_over_domains_of_one_class(scoring):
    ill, predicted = site % 2, np.empty_like(y)
    for rows in site == np.arange(6)[:, None]:
        predicted[rows] = kdg.KFD().fit(X[~rows], ill[~rows]).predict(X[rows])
    with pytest.warns(kdg.DomainWarning, match="pooled"):
        search = kdg.ProjectionCV(kdg.KFD(), {}, scoring=scoring, cv=6).fit(X, ill, site)
    average = "binary" if scoring == "recall" else "macro"
    assert_allclose(search.best_score_, recall_score(ill, predicted, average=average))


def with_ids():
    """MDA's accuracy on each fold, when it is told the sites."""
    return [kdg.MDA().fit(X[a], y[a], site[a]).score(X[b], y[b]) for a, b in FOLDS]


SHIFTED_SITES = pytest.mark.filterwarnings("ignore::kerneldg.ShiftWarning")
IN_A_PIPELINE_OR_NOT = pytest.mark.parametrize(
    ("model", "step"), [(kdg.MDA(), ""), (make_pipeline("passthrough", kdg.MDA()), "mda__")]
)


@IN_A_PIPELINE_OR_NOT
@SHIFTED_SITES
def test_the_call_that_the_warning_gives_works_in_scikit_learn(model, step):
    search = GridSearchCV(model, {}, cv=BY_SITE)
    with pytest.warns(kdg.DomainWarning, match="sample_domain=ids .* the step's name"):
        search.fit(X, y, groups=site)
    ids = {f"{step}sample_domain": site}
    assert_allclose(search.fit(X, y, groups=site, **ids).best_score_, np.mean(with_ids()))
    scores = cross_validate(model, X, y, groups=site, cv=BY_SITE, params=ids)["test_score"]
    assert_allclose(scores, with_ids())


@IN_A_PIPELINE_OR_NOT
@SHIFTED_SITES
def test_with_routing_on_the_warning_gives_the_routed_call(model, step):
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.warns(kdg.DomainWarning, match="params={'groups': ids}"):
            sklearn.clone(model).fit(X, y)
        search = GridSearchCV(model, {}, cv=BY_SITE).fit(X, y, groups=site)
        scores = cross_val_score(model, X, y, cv=BY_SITE, params={"groups": site})
    assert_allclose(search.best_score_, np.mean(with_ids()))
    assert_allclose(scores, with_ids())


@IN_A_PIPELINE_OR_NOT
@SHIFTED_SITES
@pytest.mark.filterwarnings("ignore:OptunaSearchCV is experimental", "ignore:`optuna.terminator`")
def test_the_call_that_the_warning_gives_works_in_optuna(model, step):
    optuna = pytest.importorskip("optuna")
    integration = pytest.importorskip("optuna_integration")
    space = {f"{step}beta": optuna.distributions.CategoricalDistribution([0.5])}
    search = integration.OptunaSearchCV(model, space, cv=BY_SITE, n_trials=1)
    search.fit(X, y, groups=site, **{f"{step}sample_domain": site})
    assert_allclose(search.best_score_, np.mean(with_ids()))
    refitted = search.best_estimator_[-1] if step else search.best_estimator_
    assert_array_equal(refitted.domains_, range(6))


def test_an_optuna_objective_can_use_the_scorer():
    study = pytest.importorskip("optuna").create_study(direction="maximize")
    options = {"cv": BY_SITE, "params": {"groups": site}, "scoring": kdg.domain_scorer()}
    with sklearn.config_context(enable_metadata_routing=True):
        study.optimize(lambda trial: cross_val_score(scaled, X, y, **options).mean(), n_trials=1)
    assert_allclose(study.best_value, np.mean(by_hand(accuracy)))


@pytest.mark.parametrize("sampler", ["over_sampling.SMOTE", "under_sampling.RandomUnderSampler"])
def test_ids_that_a_resampler_left_behind_have_that_cause_named(sampler):
    imblearn = pytest.importorskip("imblearn")
    module, name = sampler.split(".")
    model = imblearn.pipeline.make_pipeline(getattr(getattr(imblearn, module), name)(), kdg.MDA())
    with pytest.raises(ValueError, match=r"180 entries.*resampler"):
        model.fit(X, y, mda__groups=site)


def test_a_held_out_domains_shift_shows_in_its_score_and_not_in_a_warning():
    seen = site > 0
    model = kdg.MDA().fit(X[seen], y[seen], groups=site[seen])
    far = X[~seen] + 30
    with pytest.warns(kdg.ShiftWarning):
        expected = model.score(far, y[~seen])
    assert kdg.domain_scorer()(model, far, y[~seen], groups=site[~seen]) == pytest.approx(expected)
