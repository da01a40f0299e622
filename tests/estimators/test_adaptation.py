"""AutoClassifier with a new domain's unlabelled rows."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge

import kerneldg as kdg
from kerneldg._cli.main import main
from kerneldg._model import adaptation as batch_geometry
from kerneldg._model.adaptation import Batch, BatchGeometry, SharePull

pytestmark = pytest.mark.filterwarnings("ignore::kerneldg.ShiftWarning")


def offset_sites(offset, seed=0):
    """Sixteen sites of 60 rows with equal classes. The first eight are the sources."""
    rng = np.random.default_rng(seed)
    site, y = np.arange(960) // 60, np.arange(960) % 3
    X = 2 * np.eye(5)[y] + 0.7 * rng.normal(size=(960, 5)) + offset * rng.normal(size=(16, 5))[site]
    return X, y, site


X, y, site = offset_sites(0.6)
SOURCE, NEW, TRUTH, AT = (X[:480], y[:480], site[:480]), X[480:], y[480:], site[480:]


@pytest.fixture(scope="module")
def plain():
    return kdg.AutoClassifier().fit(*SOURCE)


@pytest.fixture(scope="module")
def model():
    return kdg.AutoClassifier(use_target_batch=True).fit(*SOURCE)


def test_it_gains_at_offset_sites_and_says_how(plain, model):
    assert np.mean(model.predict(NEW, AT) != TRUTH) < 0.8 * np.mean(plain.predict(NEW) != TRUTH)
    assert model.adaptation_["alignment"] > 0.01
    assert "alignment (+" in repr(model.summary())


def test_batches_of_one_class_lose_nothing(plain, model):
    assert np.mean(model.predict(NEW, 3 * AT + TRUTH) == TRUTH) > plain.score(NEW, TRUTH) - 0.01


def test_a_few_rows_are_left_as_they_are(plain, model):
    assert_allclose(model.predict_proba(NEW[:5]), plain.predict_proba(NEW[:5]))


def test_groups_are_adapted_apart_in_any_order(model):
    apart = np.vstack([model.predict_proba(NEW[own == AT]) for own in range(8, 16)])
    order = np.random.default_rng(0).permutation(480)
    assert_allclose(model.predict_proba(NEW[order], AT[order].astype(str)), apart[order], atol=1e-9)
    with pytest.raises(ValueError, match="groups has 3 entries"):
        model.predict(NEW, [1, 2, 3])


def test_probabilities_and_sets_stay_calibrated(model):
    P = model.predict_proba(NEW, AT)
    assert P.max(axis=1).mean() == pytest.approx(np.mean(P.argmax(axis=1) == TRUTH), abs=0.05)
    assert model.predict_set(NEW, 0.97, AT)[np.arange(480), TRUTH].mean() > 0.95


def test_where_each_site_has_its_own_classes_it_is_not_aligned():
    rows, labels, _ = offset_sites(0)
    ids = 3 * (np.arange(960) // 120) + labels
    fitted = kdg.AutoClassifier(use_target_batch=True).fit(rows[:480], labels[:480], ids[:480])
    assert "alignment" not in fitted.adaptation_
    assert np.mean(fitted.predict(rows[480:], ids[480:]) == labels[480:]) > 0.93


def test_the_promise_gains_more_and_is_wrong_for_one_class():
    rows, labels, ids = offset_sites(1.5)
    source = rows[:480], labels[:480], ids[:480]
    promised = kdg.AutoClassifier(use_target_batch=True, target_shares="sources").fit(*source)
    assert np.mean(promised.predict(rows[480:], AT) == TRUTH) > 0.9
    assert np.mean(promised.predict(rows[480:], 3 * AT + TRUTH) == TRUTH) < 0.8
    with pytest.raises(ValueError, match="needs use_target_batch"):
        kdg.AutoClassifier(target_shares="sources").fit(*source)


def test_with_one_domain_nothing_can_be_shown_to_pay():
    with pytest.warns(kdg.DomainWarning):
        fitted = kdg.AutoClassifier(use_target_batch=True).fit(X[:60], y[:60], site[:60])
    assert fitted.adaptation_ == {}


def test_sparse_rows_and_copies_of_one_row():
    fitted = kdg.AutoClassifier(use_target_batch=True).fit(
        sparse.csr_array(X[:240]), y[:240], site[:240]
    )
    assert_allclose(
        fitted.predict_proba(sparse.csr_array(NEW[:60])), fitted.predict_proba(NEW[:60]), atol=1e-6
    )
    assert len(set(fitted.predict(np.tile(NEW[0], (20, 1))))) == 1


def test_refitting_leaves_each_row_out_and_neighbours_leave_it_out_too():
    rows, P = NEW[:15], np.random.default_rng(0).dirichlet(np.ones(3), 15)
    K, geometry = kdg.gram(rows) + 1, BatchGeometry(rows, 1)
    others = np.arange(1, 15)
    by_hand = KernelRidge(0.3, kernel="precomputed").fit(K[1:, 1:], P[1:]).predict(K[:1, 1:])
    assert_allclose(geometry.refitted(P)[:1], by_hand)
    nearest = others[np.argsort(np.linalg.norm(rows[1:] - rows[0], axis=1))[:5]]
    assert_allclose(geometry.of_neighbors(P)[0], P[nearest].mean(axis=0))


def test_a_large_batch_goes_through_reference_rows(monkeypatch):
    P = np.eye(3)[TRUTH]
    monkeypatch.setattr(batch_geometry, "REFERENCE_ROWS", 150)
    order = np.random.default_rng(0).permutation(480)
    one, other = BatchGeometry(NEW, 1), BatchGeometry(NEW[order], 1)
    for name in "refitted", "of_neighbors":
        carried = getattr(one, name)(P)
        assert np.mean(carried.argmax(axis=1) == TRUTH) > 0.8
        assert_allclose(getattr(other, name)(P[order]), carried[order], atol=1e-9)


def test_a_pull_without_slack_meets_the_shares_unless_the_batch_is_a_mere_sample():
    P, shares = np.random.default_rng(0).dirichlet([5, 1, 1], 60), np.array([0.2, 0.3, 0.5])
    batch = Batch(NEW[:60], P, 1)
    assert_allclose(SharePull(shares, 0, 60)(batch, P).mean(axis=0), shares, atol=1e-4)
    assert SharePull(shares, 0, 600)(batch, P).mean(axis=0)[0] > 0.22


def test_the_command_line_saves_it_and_takes_each_site_as_a_batch(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X, columns=list("abcde")).assign(y=y, site=site)
    table[:480].to_csv("data.csv", index=False)
    table[480:].to_csv("new.csv", index=False)
    fit = ["fit", "data.csv", "--label=y", "--domain=site", "--use-target-batch", "-o", "m.kdg"]
    assert main([*fit, "--method=mda"]) == 1
    assert main(fit) == 0
    assert "Uses the batch by alignment" in capsys.readouterr().out
    assert main(["predict", "m.kdg", "new.csv"]) == 0
    written = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert_array_equal(
        written.prediction.astype(str), kdg.load("m.kdg").predict(table[480:], groups=AT)
    )


@pytest.mark.parametrize("value", [999, -1e9])
def test_one_wild_value_does_not_spoil_the_rest_of_its_batch(model, value):
    batch = NEW[:60].copy()
    expected = model.predict_proba(batch)
    batch[0, 0] = value
    found = model.predict_proba(batch)
    assert np.abs(found - expected)[1:].mean() < 0.01
    assert_allclose(found[0], 1 / 3, atol=0.02)
