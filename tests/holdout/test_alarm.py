"""ShiftWarning. Any warning that a test does not expect fails it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import kerneldg as kdg
from helpers import sites

NAMES = ["age", "weight", "glucose", "pulse", "CD4", "CD8", "sodium", "urea"]
ROWS, LABELS, IDS = sites(1500, 8, domains=15)
TABLE = pd.DataFrame(ROWS + 4, columns=NAMES)
X, Y, DOMAIN, NEW = TABLE[IDS < 6], LABELS[IDS < 6], IDS[IDS < 6], TABLE[IDS == 6]


def mda():
    return kdg.MDA(calibration="domains")


def fitted(*steps, rows=X):
    if len(steps) == 1:
        return steps[0].fit(rows, Y, DOMAIN)
    pipeline = make_pipeline(*steps)
    (name,) = {"mda", "autoclassifier"} & set(pipeline.named_steps)
    return pipeline.fit(rows, Y, **{f"{name}__sample_domain": DOMAIN})


MODELS = {
    "alone": [mda()],
    "search": [kdg.MDACV(alphas=[10], gammas=[1], bandwidth_scales=[1], calibration="domains")],
    "scaled": [StandardScaler().set_output(transform="pandas"), mda()],
    "encoded": [kdg.TableEncoder(), kdg.AutoClassifier()],
    "nested": [make_pipeline(kdg.GeneEncoder(), kdg.ArcsinhTransformer()), "passthrough", mda()],
    "reordered": [
        make_column_transformer((StandardScaler(), NAMES[::-1])).set_output(transform="pandas"),
        mda(),
    ],
    "in the middle": [kdg.TableEncoder(), mda(), LogisticRegression()],
}
MISTAKES = {
    "no transform": (np.exp(NEW), "|".join(NAMES)),
    "larger unit": (NEW.assign(glucose=NEW.glucose * 18), "glucose"),
    "smaller unit": (NEW.assign(urea=NEW.urea / 1000), "urea"),
    "one offset": (NEW.assign(pulse=NEW.pulse + 15), "pulse"),
    "all offset": (NEW + 5, "|".join(NAMES)),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return fitted(*MODELS[request.param])


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_warns_once_and_names_the_users_column(model, mistake):
    rows, name = MISTAKES[mistake]
    with pytest.warns(kdg.ShiftWarning, match=rf"Most shifted: \w*({name}) \(") as caught:
        model.predict(rows)
    assert len(caught) == 1


def test_ordinary_sites_single_classes_and_few_rows_are_quiet(model):
    for site in range(6, 15):
        here = site == IDS
        assert model.score(TABLE[here], LABELS[here]) > 0.8
        for rows in TABLE[here & (LABELS == 0)], TABLE[here][:1], TABLE[here].iloc[[1] * 50]:
            model.predict(rows)


def test_a_minority_of_novel_rows_is_quiet_wherever_it_stands():
    model, rows = fitted(mda()), TABLE[IDS >= 6].copy()
    rows.iloc[:200] += 6
    assert (model.novelty(rows)[:200] > 1).mean() > 0.95
    model.predict(rows)
    with pytest.warns(kdg.ShiftWarning):
        model.predict(rows[:300])


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function", "predict_set"])
def test_every_method_warns_at_the_callers_line(method):
    with pytest.warns(kdg.ShiftWarning, match="About 100% of these rows") as caught:
        getattr(fitted(mda()), method)(NEW + 50)
    assert [warning.filename for warning in caught] == [__file__]


def test_the_answers_do_not_change_and_the_predictor_never_warns():
    model, rows = fitted(mda()), NEW + 5
    with pytest.warns(kdg.ShiftWarning):
        labels, probabilities = model.predict(rows), model.predict_proba(rows)
    assert_array_equal(labels, model.predictor().predict(rows))
    assert_allclose(probabilities, model.predictor().predict_proba(rows), atol=1e-9)


@pytest.mark.parametrize("step", [PCA(3), StandardScaler(), FunctionTransformer(np.asarray)])
def test_columns_that_a_step_does_not_name_are_still_judged(step):
    with pytest.warns(kdg.ShiftWarning, match=r"Most shifted: column\d"):
        fitted(step, mda()).predict(NEW * 100)


def test_names_reach_a_search_and_pass_with_sparse_rows():
    rows = MISTAKES["larger unit"][0]
    search = make_pipeline(kdg.TableEncoder(), clone(MODELS["search"][0]))
    search.fit(X, Y, mdacv__sample_domain=DOMAIN)
    genes = fitted(kdg.GeneEncoder(NAMES), mda(), rows=sparse.csr_array(X.to_numpy()))
    for model, batch in (search, rows), (genes, sparse.csr_array(rows.to_numpy())):
        with pytest.warns(kdg.ShiftWarning, match="Most shifted: glucose "):
            model.predict(batch)


def test_sparse_rows_and_a_single_wild_row_warn():
    model = fitted(mda(), rows=sparse.csr_array(X.to_numpy()))
    for rows in sparse.csr_array(NEW.to_numpy() * 10), NEW.to_numpy()[:1] * 100:
        with pytest.warns(kdg.ShiftWarning):
            model.predict(rows)


def test_an_offset_that_stays_within_the_range_of_counts_warns():
    rng = np.random.default_rng(0)
    counts = rng.geometric(0.6, (len(IDS), 30)) * (rng.random((len(IDS), 30)) < 0.05)
    model, new = fitted(mda(), rows=counts[IDS < 6]), counts[IDS == 6]
    model.predict(new)
    with pytest.warns(kdg.ShiftWarning, match="Most shifted: column1 "):
        model.predict(new + 1.5 * (np.arange(30) == 0))


def test_a_rare_count_may_become_commoner_but_not_change_its_unit():
    counts = (np.random.default_rng(0).random(len(IDS)) < 0.004) * 1.0
    rows = np.column_stack([counts, ROWS])
    model, new = fitted(mda(), rows=rows[IDS < 6]), rows[IDS == 6]
    new[::5, 0] = 3
    model.predict(new)
    new[:, 0] *= 1000
    with pytest.warns(kdg.ShiftWarning, match="Most shifted: column1 "):
        model.predict(new)


def test_rows_of_equal_sums_are_not_taken_for_copies():
    counts = np.random.default_rng(0).multinomial(400, np.full(40, 1 / 40), len(IDS))
    model, new = fitted(mda(), rows=counts[IDS < 6]), counts[IDS == 6]
    model.predict(new)
    with pytest.warns(kdg.ShiftWarning, match="Most shifted: column1 "):
        model.predict(new + 20 * (np.arange(40) == 0))


def test_the_report_gives_numpys_moments_and_ranks_the_wrong_column_first():
    model, rows = fitted(StandardScaler(), mda()), MISTAKES["larger unit"][0]
    report = kdg.shift_report(model, rows)
    found = pd.DataFrame(report.values, report.index, report.columns)
    assert found.index[0] == "glucose"
    assert found["shift"].iloc[0] > 10
    assert_allclose(found.location[NAMES], (rows.mean() - X.mean()) / X.std(ddof=0))
    assert_allclose(found.spread[NAMES], rows.std(ddof=0) / X.std(ddof=0))
    assert kdg.shift_report(model, X).values[:, 0].max() < 1e-6
