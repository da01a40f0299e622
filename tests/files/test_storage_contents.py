"""What a file holds of the training data, and what is refused without keep_training_data."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kerneldg as kdg
from helpers import sites
from kerneldg._cli.main import main
from kerneldg._estimators.routing import fit_with_ids
from kerneldg._files.model_file import read
from stored_models import STORED

X, y, domain = sites(90, 3)
NAMES = np.array(["MRN-a", "MRN-b", "MRN-c"])[domain]
BOTH_REMEDIES = "averages.*keep_training_data=True"


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (kdg.MDA(n_landmarks=None), "points of its kernel"),
        (kdg.MDA(formulation="paper"), "points of its kernel"),
        (kdg.KFD(n_landmarks=X[:9]), "points of its kernel"),
        (kdg.MDA(head="1nn"), "1-NN"),
        (kdg.ProjectionCV(kdg.KFD(n_landmarks=None), {"mu": [1]}), "points of its kernel"),
        (kdg.PooledSVMClassifier(), "support vectors"),
        (kdg.MarginalTransferClassifier(), "support vectors"),
        (kdg.LowRankExemplarSVM(), "for each training row"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_model_that_needs_rows_is_written_only_on_request(model, cause, tmp_path):
    path = tmp_path / "m.kdg"
    model.fit(X, y, groups=NAMES)
    with pytest.raises(ValueError, match=f"{cause}.*{BOTH_REMEDIES}"):
        kdg.save(model, path)
    assert not list(tmp_path.iterdir())
    kdg.save(model, path, keep_training_data=True)
    assert kdg.load(path).domains_.tolist() == ["MRN-a", "MRN-b", "MRN-c"]
    assert cause in " ".join(read(path).training_data)


def test_onnx_is_refused_alike():
    pytest.importorskip("onnx")
    with pytest.raises(ValueError, match=BOTH_REMEDIES):
        kdg.to_onnx(kdg.MDA(n_landmarks=None).fit(X, y, domain))


def test_a_precomputed_kernel_and_a_few_rows_are_refused(tmp_path):
    with pytest.raises(ValueError, match="precomputed"):
        kdg.save(kdg.KFD(kernel="precomputed").fit(kdg.gram(X), y), tmp_path / "m.kdg")
    with pytest.raises(ValueError, match=f"fewer than 10.*{BOTH_REMEDIES}"):
        kdg.save(StandardScaler().fit(X[:9]), tmp_path / "m.kdg")
    kdg.save(StandardScaler().fit(X[:10]), tmp_path / "m.kdg")


@pytest.mark.parametrize("name", ["v1/mda", "v2/mda-landmarks", "v2/calibrated-auto", "v2/table"])
def test_an_old_file_says_what_it_holds_and_is_not_copied_unasked(name, tmp_path):
    stored = read(STORED / f"{name}.kdg")
    assert "training rows" in " ".join(stored.training_data)
    assert "the domains' names" in stored.training_data
    with pytest.raises(ValueError, match=BOTH_REMEDIES):
        kdg.save(stored.model, tmp_path / "m.kdg")


def test_an_old_encoder_may_name_people(tmp_path):
    with pytest.raises(ValueError, match="categories"):
        kdg.save(kdg.load(STORED / "v2" / "table.kdg")[0], tmp_path / "m.kdg")


def test_domains_are_numbered_and_the_state_is_left_out(tmp_path):
    path = tmp_path / "m.kdg"
    model = make_pipeline(kdg.DomainScaler().fit(X, y, groups=NAMES), kdg.MDA().fit(X, y, NAMES))
    kdg.save(model, path)
    scaler, mda = kdg.load(path)
    assert b"MRN" not in path.read_bytes()
    assert "MRN".encode("utf-32-le") not in path.read_bytes()
    assert mda.domains_.tolist() == scaler.domains_.tolist() == [0, 1, 2]
    assert_array_equal(mda.cell_counts_, model[-1].cell_counts_)
    assert not hasattr(scaler, "means_")
    assert getattr(mda, "fit_state_", None) is None
    assert read(path).training_data == []
    assert model[-1].domains_[0] == "MRN-a"


def test_rows_do_not_leave_as_parameters(tmp_path):
    path, means = tmp_path / "m.kdg", X.reshape(9, 10, 3).mean(axis=1)
    kdg.save(kdg.MDA(n_landmarks=means).fit(X, y, domain), path)
    for rows in (X[:9], X[:9].tolist()):
        with pytest.raises(ValueError, match="given as a parameter"):
            kdg.save(kdg.MDA().fit(X, y, domain).set_params(n_landmarks=rows), path)
    search = kdg.ProjectionCV(kdg.KFD(n_landmarks=X[:9]), {"mu": [1]}, refit=False)
    with pytest.raises(ValueError, match="given as a parameter"):
        kdg.save(search.fit(X, y, groups=domain), path)
    folds = [(np.flatnonzero(domain != d), np.flatnonzero(domain == d)) for d in range(3)]
    with pytest.warns(UserWarning, match="given as cv"):
        kdg.save(kdg.ProjectionCV(kdg.KFD(), {"mu": [1]}, cv=folds).fit(X, y, domain), path)
    assert kdg.load(path).cv is None


def test_save_replaces_only_a_model_or_an_empty_file(tmp_path):
    path, model = tmp_path / "m.kdg", StandardScaler().fit(X)
    old = [(STORED / version / "mda.kdg").read_bytes() for version in ("v1", "v2")]
    for before in (b"", *old, old[1][:500]):
        path.write_bytes(before)
        kdg.save(model, path)
        assert_array_equal(kdg.load(path).mean_, model.mean_)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", '{"format": "layers-model"}')
    for before in (path.read_bytes(), b"a,b\n1,2\n"):
        path.write_bytes(before)
        with pytest.raises(FileExistsError, match="overwrite=True"):
            kdg.save(model, path)
        assert path.read_bytes() == before
    kdg.save(model, path, overwrite=True)
    assert_array_equal(kdg.load(path).mean_, model.mean_)


# Each class, domain and fold of these has more rows than a model has landmarks.
N_ROWS, LANDMARKS = 1500, 384
ROWS, LABELS, CODES = sites(N_ROWS, 5)
ROWS = ROWS * [1, 2, 3, 1, 2] + [50, -20, 0, 7, 100]
TARGET = ROWS[:, 0] + np.sin(ROWS[:, 1])
PATIENTS = np.char.add("MRN-", CODES.astype(str))

METHODS = {
    "auto": kdg.AutoClassifier(),
    "auto-batch": kdg.AutoClassifier(use_target_batch=True),
    "auto-continuous": kdg.AutoRegressor(),
    "mda": kdg.MDA(calibration="domains"),
    "mda-sparse": kdg.MDA(calibration="domains"),
    "mda-streamed": kdg.MDA(),
    "mdacv": kdg.MDACV(alphas=[1, 9], gammas=[1.0], bandwidth_scales=[1]),
    "search": kdg.ProjectionCV(kdg.KFD(n_landmarks=40), {"mu": [0.1, 1]}),
    "kfd": kdg.KFD(kernel="laplacian"),
    "cidg": kdg.CIDG(kernel="polynomial"),
    "sca": kdg.SCA(3, kernel="linear"),
    "dica": kdg.DICA(),
    "dica-continuous": kdg.DICA(2, target="continuous"),
    "udica": kdg.UDICA(3),
    "stationary": kdg.StationaryCA(3),
    "logistic": kdg.PooledLogisticClassifier(),
    "ridge-continuous": kdg.PooledRidgeRegressor(),
    "ccsa": kdg.CCSA(hidden_layer_sizes=(4,), n_epochs=1),
    "scaler-batch": kdg.DomainScaler(),
}


def numbers_in(node):
    if isinstance(node, dict | list):
        for item in node.values() if isinstance(node, dict) else node:
            yield from numbers_in(item)
    elif isinstance(node, float):
        yield node


def tensors_in(graph):
    yield from graph.initializer
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.HasField("t"):
            yield attribute.t
        if attribute.HasField("g"):
            yield from tensors_in(attribute.g)


def arrays_in(path):
    """Read without kerneldg. The numbers in a model's header are one more array."""
    if path.suffix == ".onnx":
        import onnx

        return [onnx.numpy_helper.to_array(tensor) for tensor in tensors_in(onnx.load(path).graph)]
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    stored = {name: np.load(io.BytesIO(data)) for name, data in entries.items() if "npy" in name}
    arrays = dict(stored)

    def with_sparse_rows_dense(node):
        if node.get("kind") == "sparse_rows":
            names = [f"{node[key]['array']}.npy" for key in ("values", "columns", "starts")]
            matrix = sparse.csr_array(tuple(stored[name] for name in names)).toarray()
            arrays.update(dict.fromkeys(names, matrix))
        return node

    header = json.loads(entries["model.json"], object_hook=with_sparse_rows_dense)
    return [np.array([*numbers_in(header)]), *arrays.values()]


def leaks(path, tables, extremes, words):
    """Rows are sought in each of `tables`, also less or over any vector that the file holds."""
    arrays, data, found = arrays_in(path), path.read_bytes(), set()
    if any(word.encode(code) in data for word in words for code in ("utf-8", "utf-32-le")):
        found.add("id")
    if any(max(array.shape, default=0) > LANDMARKS for array in arrays):
        found.add("length")
    floats = [array for array in arrays if array.dtype.kind == "f"]
    numbers = np.concatenate([array.ravel() for array in floats])
    if any(np.isclose(numbers, value, rtol=1e-10, atol=0).any() for value in extremes):
        found.add("extreme")
    for table in tables:
        d = table.shape[1]
        parts = [side for a in floats for side in (a, a.T) if side.shape[-1:] == (d,)]
        points = np.vstack([np.zeros(d), *(part.reshape(-1, d) for part in parts)])
        points = points[np.isfinite(points).all(axis=1)]
        vectors = [a.ravel() for a in floats if a.size == d and np.isfinite(a).all()]
        views = [points, *(points + v for v in vectors), *(points * v for v in vectors)]
        if KDTree(table).query(np.vstack(views), distance_upper_bound=1e-4)[0].min() < np.inf:
            found.add("row")
    return found


def written(model, folder, *, onnx=True, **options):
    kdg.save(model, folder / "m.kdg", **options)
    yield folder / "m.kdg"
    if onnx:
        pytest.importorskip("onnx")
        (folder / "m.onnx").write_bytes(kdg.to_onnx(model, **options).SerializeToString())
        yield folder / "m.onnx"


EXTREMES = np.r_[ROWS.min(axis=0), ROWS.max(axis=0), TARGET.min(), TARGET.max()]


@pytest.mark.parametrize("name", METHODS)
def test_no_method_writes_a_row_an_extreme_an_id_or_a_number_for_each_row(name, tmp_path):
    model, target = clone(METHODS[name]), TARGET if "continuous" in name else LABELS
    if name == "ccsa":
        pytest.importorskip("torch")
    if "streamed" in name:
        for part in np.array_split(np.arange(N_ROWS), 2):
            model.partial_fit(ROWS[part], target[part], PATIENTS[part])
    else:
        rows = sparse.csr_array(ROWS) if "sparse" in name else ROWS
        fit_with_ids(model, rows, target, PATIENTS, None)
    for path in written(model, tmp_path, onnx="batch" not in name):
        assert leaks(path, [ROWS], EXTREMES, ["MRN"]) == set(), path.name


def test_that_search_finds_the_rows_of_an_exact_fit(tmp_path):
    model = kdg.MDA(n_landmarks=None).fit(ROWS[:400], LABELS[:400], PATIENTS[:400])
    files = written(model, tmp_path, keep_training_data=True)
    extremes = ROWS[:400].max(axis=0)
    assert leaks(next(files), [ROWS], extremes, ["MRN"]) == {"row", "extreme", "id", "length"}
    assert {"row", "length"} <= leaks(next(files), [ROWS], extremes, ["MRN"])


@pytest.mark.parametrize("method", ["auto", "mda", "logistic"])
def test_the_commands_write_nothing_of_one_patient(method, tmp_path):
    pytest.importorskip("onnx")
    rng = np.random.default_rng(0)
    table = pd.DataFrame(ROWS, columns=["age", "chol", "oldpeak", "trestbps", "thalach"]).assign(
        hospital=PATIENTS,
        disease=np.where(LABELS > 0, "yes", "no"),
        record=[f"REC{i:05}" for i in range(N_ROWS)],
        name=[f"Surname{i % 50}" for i in range(N_ROWS)],
        job=["astronaut"] * 9 + [*rng.choice(["clerk", "nurse"], N_ROWS - 9)],
    )
    table.loc[rng.random(N_ROWS) < 0.05, "chol"] = np.nan
    data, model, graph = (tmp_path / name for name in ("t.csv", "m.kdg", "m.onnx"))
    table.to_csv(data, index=False)
    roles = ["--label", "disease", "--domain", "hospital", "--method", method]
    assert main(["fit", str(data), *roles, "-o", str(model)]) == 0
    assert main(["export", str(model), "-o", str(graph)]) == 0
    encoder = kdg.load(model)[0]
    encoded = np.asarray(encoder.transform(table[encoder.columns_]))
    words = ["MRN", "REC0", "Surname", "astronaut", tmp_path.name]
    for path in (model, graph):
        assert b"nurse" in path.read_bytes()
        assert leaks(path, [ROWS, encoded], EXTREMES, words) == set(), path.name
