"""Rows stay with their labels, whatever Dask's graph does to them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GroupKFold, KFold

import kerneldg as kdg
from helpers import sites

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

X, y, domain = sites(600, 3, separation=0.8)
X = X.round(6)  # so that every pandas reads them back from CSV unchanged
COLUMNS = list("abc")
FRAME = pd.DataFrame(X, columns=COLUMNS).assign(
    y=y, site=domain, key=np.arange(600) % 7, serial=np.random.default_rng(0).permutation(600)
)
EXPECTED = kdg.MDA(n_landmarks=25).fit(FRAME[COLUMNS], y, domain)


@pytest.fixture
def table():
    return dd.from_pandas(FRAME, npartitions=4)


def assert_right(rows, labels, groups):
    model = kdg.MDA(n_landmarks=25).fit(rows, labels, groups)
    assert_allclose(model.eigenvalues_, EXPECTED.eigenvalues_, rtol=1e-6)


def backwards(part):
    return part.iloc[::-1]


GRAPHS = {
    "shuffle": lambda t: t.shuffle("key"),
    "shuffle without the index": lambda t: t.shuffle("key", ignore_index=True),
    "shuffle and reset": lambda t: t.shuffle("key").reset_index(drop=True),
    "repeated index": lambda t: t.set_index("key"),
    "sort": lambda t: t.sort_values("key"),
    "repartition": lambda t: t.shuffle("key").repartition(npartitions=3),
    "filter": lambda t: (s := t.shuffle("key"))[s.serial >= 0],
    "persist": lambda t: t.set_index("key").persist(),
    "concat": lambda t: dd.concat([t[t.key < 3].shuffle("key"), t[t.key >= 3]]),
    "merge": lambda t: t.merge(
        dd.from_pandas(pd.DataFrame({"key": range(7)}), 4), on="key", broadcast=False
    ),
}


@pytest.mark.parametrize("graph", GRAPHS)
def test_columns_of_one_table(table, graph):
    table = GRAPHS[graph](table)
    assert_right(table[COLUMNS], table.y, table.site)
    assert EXPECTED.score(table[COLUMNS], table.y) == EXPECTED.score(FRAME[COLUMNS], y)


def test_columns_in_different_orders_are_aligned_by_index(table):
    assert_right(table[COLUMNS], table.y.map_partitions(backwards), table.site)
    for mixed in (table.shuffle("key"), table.set_index("serial")):
        assert_right(mixed[COLUMNS].persist(), mixed.y, mixed.site.persist())


def test_a_shuffle_that_dask_would_run_for_each_argument_is_run_once(table):
    mixed = table.shuffle("key").reset_index(drop=True)
    rows = mixed[COLUMNS].fillna(0).astype(float)
    assert_right(rows, mixed.rename(columns={"y": "label"}).dropna().label, mixed.site + 1)


def test_columns_of_a_file_may_be_transformed_but_not_persisted_apart(table, tmp_path):
    table.to_csv(tmp_path / "*.csv", index=False)
    read = dd.read_csv(tmp_path / "*.csv")  # Each partition's index counts from 0.
    assert_right(read[COLUMNS] - read[COLUMNS].mean(), read.y, read.site.astype(str))
    with pytest.raises(ValueError, match=r"cannot be paired with y.*reset.*table\.persist"):
        assert_right(read[COLUMNS].persist(), read.y.persist(), read.site.persist())


def test_separate_collections_are_paired_by_a_known_index_or_known_chunks(table):
    columns = table[COLUMNS], table.y, table.site
    assert_right(*(part.persist() for part in columns))
    assert_right(*(dd.from_pandas(FRAME[name], npartitions=4) for name in (COLUMNS, "y", "site")))
    rows, labels, _ = (part.to_dask_array(lengths=True) for part in columns)
    rows = (rows - rows.mean(axis=0)).rechunk((250, 2)).rechunk((70, 3))
    assert_right(rows, labels, FRAME.site)


def test_slices_of_one_shuffled_array_are_paired(table):
    data = table.shuffle("key")[[*COLUMNS, "y", "site"]].to_dask_array(lengths=True)
    assert_right(data[:, :3], data[:, 3], data[:, 4])


def test_rows_that_no_index_identifies_are_refused(table):
    repeated, reset = table.set_index("key"), table.shuffle("key").reset_index(drop=True)
    mixed = table.shuffle("key")
    even, odd = (table.map_partitions(lambda part, i: part.iloc[i::2], i) for i in (0, 1))
    for rows, labels, cause in [
        (repeated[COLUMNS].persist(), repeated.y, "repeated values"),
        (repeated[COLUMNS].persist(), repeated.y.persist(), "repeated values"),
        (reset[COLUMNS].persist(), reset.y, "reset"),
        (reset[COLUMNS].persist(), reset.y.persist(), "reset"),
        (table[table.key > 0][COLUMNS], table.y, "a partition has"),
        (even[COLUMNS], odd.y, "different index"),
        (mixed[COLUMNS].to_dask_array(lengths=True), y, "no index"),
        (mixed[COLUMNS].values, mixed.y.values, "no index"),
        (mixed[COLUMNS].values, mixed.y, "no index"),
        (mixed[COLUMNS].to_dask_array(lengths=True).rechunk(100), y, "not shuffled together"),
        (table[COLUMNS].values, table.y.values, "unknown size.*compute_chunk_sizes"),
        (table[COLUMNS], y, "no Dask series"),
        (table[COLUMNS], table.y.repartition(npartitions=2), "the 4 partitions"),
    ]:
        with pytest.raises(ValueError, match=f"cannot be paired with y.*{cause}"):
            kdg.KFD(n_landmarks=25).fit(rows, labels, labels)


def test_a_score_pairs_rows_as_a_fit_does(table):
    assert EXPECTED.score(table[COLUMNS], y) == EXPECTED.score(FRAME[COLUMNS], y)
    mixed = table.shuffle("key")
    with pytest.raises(ValueError, match="cannot be paired with y"):
        EXPECTED.score(mixed[COLUMNS], y)
    with pytest.raises(ValueError, match="cannot be paired with weights"):
        EXPECTED.score(mixed[COLUMNS].persist(), mixed.y.persist(), np.ones(600))


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_matrix])
def test_sparse_blocks(kind):
    rows = da.from_array(X, chunks=((250, 0, 350), (2, 1))).map_blocks(kind)
    assert_right(rows, y, domain)
    model = kdg.MDA(n_landmarks=25).fit(X, y, domain)
    assert_array_equal(model.predict(rows).compute(), model.predict(X))
    assert_allclose(model.transform(rows).compute(), model.transform(X), atol=1e-9)


@pytest.mark.parametrize("graph", [lambda t: t, lambda t: t[t.a < 99]], ids=["plain", "filtered"])
def test_each_pass_reads_a_parquet_file_once_and_only_its_columns(
    table, tmp_path, monkeypatch, graph
):
    from dask.dataframe.io.parquet.arrow import ArrowDatasetEngine

    table.to_parquet(tmp_path, write_index=False)
    read, reads = ArrowDatasetEngine.read_partition, []

    def spy(fs, pieces, columns, *args, **kwargs):
        reads.append(sorted(columns))
        return read(fs, pieces, columns, *args, **kwargs)

    monkeypatch.setattr(ArrowDatasetEngine, "read_partition", spy)
    table = graph(dd.read_parquet(tmp_path))
    assert_right(table[COLUMNS], table.y, table.site)
    assert reads == [[*COLUMNS, "site", "y"]] * (2 * 4)


def test_slices_of_one_array_share_its_blocks():
    loaded = []

    def load(block):
        loaded.append(len(block))
        return block

    whole = np.column_stack([X, y, domain])
    data = da.from_array(whole, chunks=(200, -1)).map_blocks(load, meta=whole[:0], dtype=float)
    assert_right(data[:, :3], data[:, 3], data[:, 4])
    assert loaded == [200] * (2 * 3)


def small_search(**options):
    return kdg.MDACV(bandwidth_scales=[0.1, 1], n_landmarks=25, **options)


@pytest.mark.parametrize(
    ("make", "target", "methods"),
    [
        (kdg.AutoClassifier, "y", ["predict_proba", "predict_set", "transform"]),
        (kdg.AutoRegressor, "a", ["predict_interval"]),
        (small_search, "y", ["predict_proba", "predict_set", "transform", "decision_function"]),
    ],
)
def test_ensembles_and_searches_pair_shuffled_rows_and_answer_lazily(make, target, methods):
    frame = FRAME[:150]
    table = dd.from_pandas(frame, npartitions=2)
    mixed = table.shuffle("key")
    model = make().fit(mixed[COLUMNS], mixed[target], mixed.site)
    expected = make().fit(frame[COLUMNS], frame[target], frame.site)
    for method in ["predict", "novelty", *methods]:
        answers = getattr(model, method)(table[COLUMNS]).compute().to_numpy(float)
        assert_allclose(answers, getattr(expected, method)(frame[COLUMNS]), atol=1e-6)
    score = expected.score(frame[COLUMNS], frame[target])
    assert model.score(mixed[COLUMNS], mixed[target]) == pytest.approx(score)


@pytest.mark.parametrize("weight", [None, 1 / 600])
def test_a_search_of_a_sample_has_the_penalties_and_the_fit_of_all_rows(monkeypatch, weight):
    monkeypatch.setattr("kerneldg._holdout.landmarks._SAMPLE_ROWS", (200, 200))
    weights = weight and np.full(600, weight)
    search, whole = (
        small_search(cv=GroupKFold(2)).fit(rows, y, domain, sample_weight=weights)
        for rows in (da.from_array(X, chunks=250), X)
    )
    assert_allclose(search.cv_results_["param_alpha"], whole.cv_results_["param_alpha"])
    alone = kdg.MDA(n_landmarks=25, **search.best_params_).fit(X, y, domain, sample_weight=weights)
    assert_allclose(search.predict_proba(X), alone.predict_proba(X), atol=1e-6)


def test_all_blocks_are_checked_together():
    rows = da.from_array(X, chunks=300)
    with pytest.raises(ValueError, match="at least two are needed"):
        kdg.AutoClassifier().fit(rows, 0 * y, domain)
    with pytest.raises(ValueError, match="All rows are identical"):
        kdg.AutoClassifier().fit(0 * rows, y, domain)
    with pytest.raises(ValueError, match="-999"):
        kdg.AutoRegressor().fit(rows, np.where(np.arange(600) == 77, -999, X[:, 0]), domain)


def test_what_has_no_dask_path_says_so(table):
    rows, frame = table[COLUMNS], FRAME[COLUMNS]
    adapting = kdg.AutoClassifier(use_target_batch=True).fit(frame[:60], y[:60], domain[:60])
    for call in [
        lambda: kdg.PooledLogisticClassifier().fit(rows, table.y, table.site),
        lambda: kdg.TableEncoder().fit(rows),
        lambda: kdg.DomainScaler().fit(rows, groups=table.site),
        lambda: kdg.compare({"MDA": kdg.MDA()}, rows, table.y, table.site),
        lambda: kdg.compare(None, rows, y, domain),
        lambda: kdg.update(EXPECTED, rows, table.y),
        lambda: kdg.update(EXPECTED, frame, table.y),
        lambda: kdg.evaluate(EXPECTED, rows, y),
        lambda: kdg.MDA().fit(frame, table.y, domain),
        lambda: kdg.MDA().fit(frame, y, table.site),
        lambda: kdg.MDA().fit(frame, y, domain, sample_weight=table.key),
        lambda: EXPECTED.score(frame, table.y),
        lambda: adapting.predict(rows),
        lambda: small_search(cv=KFold(2)).fit(rows, table.y, table.site),
        lambda: kdg.ProjectionCV(kdg.MDA(), {"head": ["1nn"]}).fit(rows, table.y, table.site),
    ]:
        with pytest.raises(ValueError, match="Dask"):
            call()
