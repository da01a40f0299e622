"""onnxruntime gives the answers that the estimators give."""

import dataclasses
import functools
import json
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kerneldg as kdg
import served_models
from helpers import sites
from kerneldg._base.native import KERNELS, Kernel, dense
from kerneldg._cli.main import main
from kerneldg._estimators.routing import fit_with_ids
from kerneldg._files import onnx as graph
from kerneldg._model.heads import Blend, Chain, LinearHead, Temperature
from kerneldg._model.steps import Expansion, Quantiles, Scale
from kerneldg._model.svm import Machines, OddsHead, Summand
from stored_models import FILES, STORED, as_input

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

pytestmark = pytest.mark.filterwarnings("ignore::kerneldg.ShiftWarning")
TOLERANCES = {"float64": 1e-9, "float32": 1e-3}
both_precisions = pytest.mark.parametrize("dtype", TOLERANCES)
X, y, site = sites(150, 4, seed=0)
NEW = X + np.random.default_rng(0).normal(0, 0.7, X.shape)


def metadata(exported):
    return {entry.key: json.loads(entry.value) for entry in exported.metadata_props}


to_onnx = functools.partial(kdg.to_onnx, keep_training_data=True)


def run(exported, rows, dtype="float64"):
    """The outputs by name. A frame becomes a tensor by the metadata alone."""
    onnx.checker.check_model(exported, full_check=True)
    assert {node.domain for node in exported.graph.node} == {""}
    if isinstance(rows, pd.DataFrame):
        facts = metadata(exported)
        codes = {
            name: [known.index(cell) if cell in known else -1 for cell in rows[name]]
            for name, known in facts["categories"].items()
        }
        rows = rows.assign(**codes)[facts["columns"]].to_numpy(float)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"X": np.asarray(dense(rows), dtype)}), strict=True))


def assert_matches(model, rows, dtype="float64", **coverage):
    got = run(to_onnx(model, dtype=dtype, **coverage), rows, dtype)
    for name, expected in served_models.trust_of(model, rows, **coverage).items():
        values, limit = got.pop(name), TOLERANCES[dtype]
        assert values.dtype == (bool if name == "set" else dtype)
        # Novelty and intervals have no upper bound.
        np.testing.assert_allclose(values, expected, rtol=limit, atol=limit)
    if "label" in got:
        assert got.pop("label").tolist() == model.predict(rows).tolist()
    ((name, values),) = got.items()
    method = {"probabilities": "predict_proba", "scores": "decision_function", "value": "predict"}
    expected = dense(getattr(model, method.get(name, "transform"))(rows))
    assert (values.dtype, values.shape) == (dtype, expected.shape)
    np.testing.assert_allclose(values, expected, rtol=0, atol=TOLERANCES[dtype])


def with_head(head):
    model = kdg.MDA().fit(X, y, groups=site)
    unchanged = Scale(np.zeros(X.shape[1]), np.ones(X.shape[1]))
    model.model_ = dataclasses.replace(model.model_, steps=(unchanged,), head=head, seen=None)
    return model


@pytest.mark.parametrize("kind", served_models.KINDS)
def test_every_kind_in_the_schema_is_exported_or_refused_by_name(kind):
    model, rows = served_models.holding(kind)
    if model.model_.needs_batch:
        with pytest.raises(ValueError, match=f"^{type(model).__name__} cannot be .* of the batch"):
            to_onnx(model)
    else:
        assert_matches(model, rows)


@both_precisions
@pytest.mark.parametrize("name", served_models.PIPELINES)
def test_a_pipeline_equals_the_estimator(name, dtype):
    assert_matches(*served_models.pipeline(name), dtype)


@both_precisions
@pytest.mark.parametrize("name", served_models.DOUBTING)
def test_far_and_incomplete_rows_are_doubted_as_in_numpy(name, dtype):
    for coverage in (0.5, 0.9, 1):
        assert_matches(*served_models.doubting(name), dtype, coverage=coverage)


def test_labels_need_no_novelty():
    exported = onnx.shape_inference.infer_shapes(to_onnx(served_models.doubting("classifier")[0]))
    for name, measures in [("label", False), ("probabilities", True)]:
        part = onnx.utils.Extractor(exported).extract_model(["X"], [name])
        assert any(node.op_type == "TopK" for node in part.graph.node) == measures


def test_an_old_files_neighbours_and_scores_are_exported_only_on_request():
    model = kdg.PooledLogisticClassifier().fit(X[:, :3], y, site)
    seen = kdg.load(STORED / "v2" / "calibrated.kdg").model_.seen
    bare = dataclasses.replace(model.model_, seen=None)
    model.model_ = bare
    without = kdg.to_onnx(model)
    model.model_ = dataclasses.replace(bare, seen=seen)
    assert kdg.to_onnx(model) == without
    with pytest.raises(ValueError, match=r"each held-out training row.*to measure novelty"):
        kdg.to_onnx(model, coverage=0.9)
    assert_matches(model, NEW[:, :3])


@pytest.mark.filterwarnings("ignore::kerneldg.DomainWarning")
def test_a_coverage_that_cannot_be_given_is_refused():
    with pytest.raises(ValueError, match="without domain ids"):
        to_onnx(kdg.MDA().fit(X, y), coverage=0.9)
    with pytest.raises(ValueError, match="coverage"):
        to_onnx(on_table("rbf"), coverage=90)


NEED_BATCH = {
    "auto-batch": "AutoClassifier",
    "mda-paper-1nn": "MDA",
    "marginal": "MarginalTransferClassifier",
    "multiple-kernel": "MultipleKernelClassifier",
    "scalers": "DomainScaler",
}


@both_precisions
@pytest.mark.parametrize(("version", "kind"), [file for file in FILES if file[0] > 1])
def test_every_stored_model_matches_or_is_refused_by_name(version, kind, dtype):
    model = kdg.load(STORED / f"v{version}" / f"{kind}.kdg")
    if kind in NEED_BATCH:
        with pytest.raises(ValueError, match=f"^{NEED_BATCH[kind]} cannot be .* of the batch"):
            to_onnx(model, dtype=dtype)
    else:
        assert_matches(model, as_input(kind, sites(30, 3, seed=1)[0]), dtype)


def table(rows):
    """With gaps, text, a constant, and ratings whose few values tie, some of them far out."""
    frame = pd.DataFrame(rows, columns=list("abcd"))
    frame.loc[::5, "b"] = np.nan
    frame.insert(1, "arm", np.where(rows[:, 2] > 0, "left", "right"))
    frame.loc[::7, "arm"] = None
    rating = np.where(np.arange(len(rows)) % 12, 36.6 + rows[:, 0].round().clip(-1, 1) / 10, 39.1)
    return frame.assign(same=1.0, rating=rating)


@cache
def on_table(name):
    last = kdg.MDA(kernel=name) if name in KERNELS else getattr(kdg, name)()
    model = make_pipeline(kdg.TableEncoder(), last)
    fit_with_ids(model, table(X), y, site, None)
    return model


@both_precisions
@pytest.mark.parametrize("name", [*KERNELS, "KFD", "AutoClassifier"])
def test_a_table_with_gaps_and_text(name, dtype):
    assert_matches(on_table(name), table(NEW), dtype)
    assert_matches(on_table(name), table(NEW)[:1], dtype)


def test_the_metadata_and_the_ports():
    exported = to_onnx(on_table("rbf"))
    assert metadata(exported) == {
        "columns": ["a", "arm", "b", "c", "d", "same", "rating"],
        "categories": {"arm": ["left", "right"]},
        "ignored": ["same"],
        "classes": [0, 1, 2],
        "coverage": 0.9,
    }
    ports = [*exported.graph.input, *exported.graph.output]
    assert " ".join(port.name for port in ports) == "X label probabilities set novelty sureness"


@both_precisions
def test_tied_quantiles_survive_the_rounding_of_the_steps_before(dtype):
    frame = table(X)
    encoder = kdg.TableEncoder().fit(frame)
    knots = np.quantile(encoder.transform(frame), np.linspace(0, 1, 50), axis=0).T
    knots[0] = 1.0
    last = kdg.UDICA(2).fit(encoder.transform(frame), groups=site)
    last.model_ = dataclasses.replace(last.model_, steps=(Quantiles(knots),))
    assert_matches(make_pipeline(encoder, last), pd.concat([frame, table(3 * NEW)]), dtype)


@pytest.mark.parametrize(("dtype", "offset"), [("float64", 1e9), ("float32", 1e5)])
@pytest.mark.parametrize("name", ["rbf", "laplacian", "linear", "scaled", "auto"])
def test_a_large_offset(name, dtype, offset):
    model = {"scaled": make_pipeline(StandardScaler(), kdg.MDA()), "auto": kdg.AutoClassifier()}
    model = model.get(name, kdg.MDA(kernel=name))
    fit_with_ids(model, X + offset, y, site, None)
    assert_matches(model, (NEW + offset).astype(dtype).astype(float), dtype)


@pytest.mark.parametrize(
    "model",
    [
        kdg.KFD(head="1nn"),
        make_pipeline(kdg.MDA(), "passthrough", make_pipeline(StandardScaler(), kdg.KFD())),
        make_pipeline(kdg.UDICA(1), StandardScaler(), kdg.KFD(kernel="linear")),
        kdg.TableEncoder(with_scale=False),
    ],
    ids=["1nn", "nested", "one feature", "encoder"],
)
def test_other_shapes_of_model(model):
    fit_with_ids(model, X, y, site, None)
    assert_matches(model, NEW)


def test_the_nearest_rows_value():
    assert_matches(kdg.DICA(2, target="continuous", head="1nn").fit(X, X[:, 0], groups=site), NEW)


@pytest.mark.parametrize("kernel", KERNELS)
def test_sparse_training_rows(kernel):
    model = kdg.MDA(kernel=kernel).fit(sparse.csr_array(X * (X > 0)), y, groups=site)
    assert_matches(model, NEW)


def test_machines_with_several_kernels_and_a_class_without_rows():
    rng = np.random.default_rng(0)
    summands = (Summand(Kernel("laplacian"), 0.3, np.array([2, 0])), Summand(Kernel("linear"), 0.1))
    offset = rng.normal(size=(3, 3))
    labels, alpha = np.repeat([0, 2], 5), rng.random((10, 3))
    head = OddsHead(Machines(summands, X[:10], labels, alpha, offset - offset.T), 2.0)
    assert_matches(with_head(head), NEW)


@pytest.mark.parametrize(
    "classes", [[-5, 7, 2**40], ["007", "b", "é"], [1.0, 2.0, 3.0], [False, True, True]], ids=str
)
def test_labels_keep_their_type(classes):
    model = kdg.MDA().fit(X, np.array(classes)[y], groups=site)
    assert type(run(to_onnx(model), NEW)["label"].tolist()[0]) is type(classes[0])
    assert_matches(model, NEW)


def test_members_store_the_rows_that_they_share_once():
    rng = np.random.default_rng(0)
    head = LinearHead(rng.normal(0, 0.2, (2, 3)), np.zeros(3))  # mild, so that votes do not tie

    def member(name, rows):
        weights = rng.normal(size=(len(rows), 2))
        return Chain((Expansion(Kernel(name, 3.0), rows, weights, np.zeros(2)),), head)

    members = (member("rbf", X[90:10:-1]), member("laplacian", X), member("rbf", X[::2]))
    model = with_head(Blend(members, np.full(3, 1 / 3), 0))
    shapes = [array.dims for array in to_onnx(model).graph.initializer]
    assert sum(shape[0] for shape in shapes if shape[1:] == [X.shape[1]]) == len(X)
    assert_matches(model, NEW)


@both_precisions
def test_a_temperature_revives_a_blends_smallest_probabilities(dtype):
    member = Chain((), LinearHead(np.zeros((X.shape[1], 3)), np.array([0.0, -200, -900])))
    head = Temperature(Blend((member, member), np.array([1.0, 0]), 0), 0.005)
    assert_matches(with_head(head), NEW, dtype)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_the_laplacian_kernel_does_not_hold_every_difference(tmp_path):
    wide = np.tile(X, 125)  # 150 x 500, so the differences from 1,500 rows take 900 MB
    onnx.save(to_onnx(kdg.KFD(kernel="laplacian").fit(wide, y)), tmp_path / "m.onnx")
    code = """
import numpy, onnxruntime
onnxruntime.InferenceSession("m.onnx").run(None, {"X": numpy.ones((1500, 500))})
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    assert int(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)) < 300_000


@pytest.mark.parametrize("flaw", [np.nan, np.inf])
@pytest.mark.parametrize("model", [kdg.KFD(head="1nn"), kdg.KFD(kernel="laplacian")], ids=str)
def test_a_row_that_is_not_finite_has_no_probabilities(model, flaw):
    rows = NEW[:3].copy()
    rows[1, 2] = flaw
    got = run(to_onnx(model.fit(X, y)), rows)["probabilities"]
    assert np.isnan(got[1]).all()
    np.testing.assert_allclose(got[::2], model.predict_proba(rows[::2]), atol=1e-9)


def test_refusals_name_their_cause(monkeypatch):
    search = kdg.ProjectionCV(kdg.KFD(), {"mu": [1]}, refit=False).fit(X, y, groups=site)
    late = make_pipeline(StandardScaler(), kdg.TableEncoder(["column1"])).fit(X.round())
    for model, message in [
        (kdg.KFD(kernel="precomputed").fit(kdg.gram(X), y), "KFD .*kernel='precomputed'"),
        (make_pipeline(PCA(), kdg.KFD()).fit(X, y), "PCA cannot be exported"),
        (search, "ProjectionCV .*refit=False"),
        (late, "TableEncoder .*first step"),
    ]:
        with pytest.raises(ValueError, match=message):
            to_onnx(model)
    with pytest.raises(NotFittedError):
        to_onnx(kdg.MDA())
    model = kdg.KFD().fit(X * 1e30, y)
    with pytest.raises(ValueError, match="dtype must be"):
        to_onnx(model, dtype="float16")
    with pytest.raises(ValueError, match="too large for float32"):
        to_onnx(model, dtype=np.float32)
    monkeypatch.setattr(graph, "_MOST_BYTES", X.nbytes - 1)
    with pytest.raises(ValueError, match="2 GiB"):
        to_onnx(model)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match="the extra 'onnx'"):
        to_onnx(model)


@both_precisions
def test_the_command_matches_predict(dtype, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table(X).assign(kind=np.array(list("xyz"))[y], site=site).to_csv("train.csv", index=False)
    table(NEW).to_csv("new.csv", index=False)
    for command in (
        "fit train.csv --label kind --domain site --method mda -o m.kdg",
        "predict m.kdg new.csv -o out.csv",
        f"export m.kdg -o m.onnx --dtype {dtype} --coverage 0.7",
    ):
        assert main(command.split()) == 0
    assert f"7 columns of {dtype}, and gives label, probabilities, set" in capsys.readouterr().err
    got = run(onnx.load("m.onnx"), table(NEW), dtype)
    assert got["label"].tolist() == pd.read_csv("out.csv")["prediction"].tolist()
    assert (got["set"] == kdg.predict_set(kdg.load("m.kdg"), table(NEW), 0.7)).all()
    expected = kdg.load("m.kdg").predict_proba(table(NEW))
    np.testing.assert_allclose(got["probabilities"], expected, rtol=0, atol=TOLERANCES[dtype])


def test_a_refused_export_writes_nothing(tmp_path, capsys):
    for kind, name, cause in [("marginal", "m.onnx", "the batch"), ("mda", "m.kdg", "is ONNX")]:
        assert main(["export", str(STORED / "v2" / f"{kind}.kdg"), "-o", str(tmp_path / name)]) == 1
        assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
