"""What a model keeps of scores and columns describes at least ten rows, and still serves."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kerneldg as kdg
from kerneldg._base.rows import dense
from kerneldg._engine import averages
from kerneldg._engine.training import Training
from kerneldg._estimators.ensemble.members import quantiles_of
from kerneldg._estimators.preprocessing.gene_encoder import GeneEncoder
from kerneldg._holdout.novelty import summarize
from kerneldg._model.seen import GROUP_ROWS, HeldOut


@pytest.mark.parametrize("n", [10, 19, 45, 300, 4000])
@pytest.mark.parametrize("kind", ["plain", "weighted", "tied"])
def test_a_summarys_cutoff_covers_what_the_rows_own_does_and_little_more(n, kind):
    rng = np.random.default_rng(n)
    values = np.sort(-rng.exponential(size=n)).round(1 if kind == "tied" else 15)
    weights = rng.uniform(0.5, 2, n) if kind == "weighted" else np.ones(n)
    rows = HeldOut(values, weights / weights.mean(), np.zeros(n, int), True)
    order = rng.permutation(n)
    summary = HeldOut.of(values[order], weights[order], np.zeros(n, int), True)
    assert len(summary.values) <= 101
    for coverage in 0.5, 0.8, 0.9, 0.95, 0.99, 1:
        found, exact = (np.mean(values >= own.cutoff(coverage)) for own in (summary, rows))
        # The cutoff is interpolated within a step, where a tie may end.
        assert found >= (coverage - summary.weights.max() / n if kind == "tied" else exact - 0.005)
        if kind == "plain":
            assert np.isinf(summary.cutoff(coverage)) == np.isinf(rows.cutoff(coverage))
            assert np.mean(values >= summary.cutoff(coverage)) <= coverage + 0.015 + 15 / n
    assert kind == "tied" or not np.isin(summary.values, values).any()


def test_under_ten_rows_leave_no_score_and_small_domains_no_coverage():
    few = HeldOut.of(np.arange(9.0), np.ones(9), np.zeros(9, int), True)
    assert (few.values.size, few.cutoff(0.5), few.free_of_rows) == (0, -np.inf, True)
    values, domains = np.arange(200.0), np.repeat([5, 3, 8], [9, 41, 150])
    summary = HeldOut.of(values, np.ones(200), domains, True)
    assert summary.cutoff(0.9) == 18.5  # the rows' own is 19
    assert_allclose(summary.coverage_by_domain(0.9), [31 / 41, 1])
    assert_array_equal(summary.values[1:], np.arange(4.5, 200, 10))


def columns(n):
    rng = np.random.default_rng(n)
    rare = rng.normal(size=n) * (np.arange(n) < 4)
    return np.c_[rng.lognormal(size=n), rng.normal(size=n), rare, np.full(n, 0.1)]


@pytest.mark.parametrize("n", [10, 11, 25, 40, 333, 2000])
def test_knots_and_ranges_hold_no_rows_value_dense_or_sparse(n):
    assert GROUP_ROWS == averages.GROUP_ROWS
    X, kept = columns(n), []
    for rows in X, X[::-1], sparse.csr_array(X):
        quantiles = quantiles_of(rows)
        summary = summarize(Training(rows, np.arange(n) % 2, np.arange(n)), n, 0)[1]
        assert quantiles.free_of_rows is summary.free_of_rows is True
        kept.append(
            np.c_[dense(quantiles.knots), dense(summary.typical), summary.lowest, summary.highest]
        )
        assert_array_equal(kept[-1], kept[0])
        assert_allclose(summary.farthest, 0, atol=1e-9)  # each domain is one row
    assert not np.isin(kept[0][:3], X[X != 0]).any()
    assert_array_equal(kept[0][3], 0.1)
    if n == 40:
        assert_allclose(quantiles_of(X).knots, np.sort(X.T).reshape(4, 4, 10).mean(axis=2))


def cycled(name, values):
    return pd.DataFrame({"x": np.arange(600) / 2, name: np.resize(values, 600)})


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("patient_id", ["a", "b"]),
        ("SubjectID", ["a", "b"]),
        ("MRN", ["a", "b"]),
        ("Last name", ["a", "b"]),
        ("patient", ["a", "b", "c"]),
        ("donor", ["D1", "D2"]),
        ("who", [f"P{i:04}" for i in range(30)]),
        ("who", [f"{i}@example.org" for i in range(3)]),
        ("who", [f"{i}fa3c09b17e24d5a8" for i in range(3)]),
    ],
)
def test_an_identifier_is_left_out_however_many_rows_each_has(name, values):
    encoder = kdg.TableEncoder().fit(cycled(name, values))
    assert encoder.categories_ == {}
    assert encoder.describe()[-1] == f"Left out as identifiers: {name!r}."


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("valid", ["yes", "no"]),
        ("fluid", ["blood", "urine"]),
        ("sample", ["blood", "urine", "saliva"]),
        ("donor", ["living", "deceased"]),
        ("drug_name", ["a", "b", "c"]),
        ("admission_type_id", ["t1", "t2", "t3"]),
        ("country", [a + b for a in "ABCDEF" for b in "KLMNO"]),
        ("icd", [f"{a}{i}" for a in "CEIJK" for i in range(100, 106)]),
    ],
)
def test_ordinary_categories_are_kept(name, values):
    assert kdg.TableEncoder().fit(cycled(name, values)).categories_ == {name: sorted(values)}


def test_rare_categories_are_unnamed_and_warn_only_in_excess():
    table = cycled("job", ["nurse"] * 581 + ["cook"] * 10 + ["mayor"] * 9)
    encoder = kdg.TableEncoder().fit(table.assign(note=[f"n {i} x" for i in range(600)]))
    assert encoder.categories_ == {"job": ["cook", "nurse"]}
    assert encoder.describe()[-1] == "Left out as having no category of 10 rows: 'note'."
    assert_array_equal(encoder.transform(table)[-9:, 1:], 0)
    with pytest.raises(ValueError, match="absent or rare in training: 'pilot'"):
        encoder.transform(table.assign(job="pilot"))
    with pytest.raises(ValueError, match=r"No column is left.*identifiers: 'mrn'"):
        kdg.TableEncoder().fit(cycled("mrn", ["a", "b"])[["mrn"]])


@pytest.mark.parametrize("n", [40, 41])
@pytest.mark.parametrize("encoder", [kdg.TableEncoder, GeneEncoder])
def test_a_fill_is_shared_or_a_mean_and_columns_of_few_values_are_left_out(encoder, n):
    place = np.arange(n)
    X = np.c_[place**3, place % 3, np.where(place < 9, place, np.nan), 7.3 * (place < 2)]
    fitted = encoder().fit(X)
    assert_allclose(fitted.fill_, [np.mean(place[15:-15] ** 3), 1])
    assert (fitted.unused_, fitted.n_samples_seen_) == (["column3", "column4"], n)


def test_the_domain_scaler_keeps_no_small_domains_mean():
    X, domain = columns(33), np.repeat([0, 1], [30, 3])
    scaler = kdg.DomainScaler()
    assert_allclose(
        scaler.fit_transform(X, groups=domain)[30:], X[30:] - X[30:].mean(0), atol=1e-12
    )
    assert_allclose(scaler.means_, [X[:30].mean(axis=0), np.full(4, np.nan)])
