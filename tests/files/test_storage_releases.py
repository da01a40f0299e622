"""The files that earlier releases wrote open whole, and so do their copies in today's format."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone

import kerneldg as kdg
from kerneldg._cli.main import main
from kerneldg._estimators.base import model_of, steps_of
from kerneldg._files.model_file import read
from kerneldg._model.archive import FORMAT_VERSION
from stored_models import (
    CLASSES,
    FILES,
    KINDS,
    STORED,
    STREAMS,
    outputs,
    records_of,
    stored_outputs,
    training,
)

# The classes of each file's records. Later versions keep them with their outputs.
PROJECTION = "Model Expansion"
CLASSIFIER = f"{PROJECTION} LinearHead"
BLEND = f"{CLASSIFIER} Temperature Blend Chain Quantiles OddsHead Machines Summand"
VOTES = "Model VotingHead Machines Summand DistributionKernel"
V1 = {
    **dict.fromkeys(("mda", "mda-landmarks", "mdacv", "search"), CLASSIFIER),
    **dict.fromkeys(("kfd", "cidg", "sca", "dica"), CLASSIFIER),
    "mda-paper-1nn": f"{PROJECTION} CenterBatch NearestHead",
    "dica-continuous": f"{PROJECTION} LeastSquaresHead",
    "udica": PROJECTION,
    "stationary": PROJECTION,
    "auto": BLEND,
    "auto-batch": f"{BLEND} CenterBatch",
    "marginal": VOTES,
    "multiple-kernel": VOTES,
    "lsvm": "Model Scale ExemplarHead",
    "ccsa": "Model Scale Layer LinearHead",
    "scalers": f"{CLASSIFIER} Scale ScaleBatch",
    "table": f"{CLASSIFIER} Table Impute Scale Damp",
}
SEEN = "Temperature Seen HeldOut Neighbors ColumnSummaries"
V2 = V1 | {
    **dict.fromkeys(("weighted", "weighted-landmarks"), CLASSIFIER),
    "calibrated": f"{CLASSIFIER} {SEEN}",
    "calibrated-weighted-1nn": f"{PROJECTION} NearestHead {SEEN}",
    "calibrated-sparse": f"{CLASSIFIER} {SEEN}",
    "calibrated-auto": f"{BLEND} {SEEN}",
}
RECORDS = {1: V1, 2: V2}
ATTRIBUTES = json.loads((STORED / "attributes.json").read_text())  # that the first release had


def path_of(version, kind):
    return STORED / f"v{version}" / f"{kind}.kdg"


def as_made_by(version, kind):
    """Before version 3, the default was not to calibrate."""
    model = KINDS[kind]()
    unset = {
        name: None
        for name, value in model.get_params().items()
        if version < 3 and name.endswith("calibration") and value == "auto"
    }
    return model.set_params(**unset)


def fitted_attributes(model):
    return {f"{type(step).__name__}.{name}" for step in steps_of(model) for name in vars(step)}


def as_loaded_and_converted(version, kind, folder):
    model = kdg.load(path_of(version, kind))
    kdg.save(model, folder / "converted.kdg", keep_training_data=True)
    converted = read(folder / "converted.kdg")
    assert converted.format_version == FORMAT_VERSION
    return model, converted.model


def test_every_stored_file_is_named_here():
    kinds = RECORDS | {FORMAT_VERSION: KINDS}
    assert set(FILES) == {(version, kind) for version in kinds for kind in kinds[version]}


@pytest.mark.parametrize(("version", "kind"), FILES)
def test_records_classes_columns_and_outputs(version, kind, tmp_path):
    stored = read(path_of(version, kind))
    assert stored.format_version == version
    assert stored.metadata == ({} if version == 1 else {"kind": kind})
    X, expected = stored_outputs(version, kind)
    records = expected.pop("records") if version > 2 else RECORDS[version][kind].split()
    withheld = {"DomainScaler.means_", "DomainScaler.scales_"} if version > 2 else set()

    for model in as_loaded_and_converted(version, kind, tmp_path):
        assert repr(model) == repr(as_made_by(version, kind))
        stages = [model_of(step) for step in steps_of(model)]
        assert set(records_of(model)) == set(records)
        assert stages[0].n_inputs == 3
        assert stages[0].columns == (("a", "b", "c") if "table" in kind else None)
        if kind in ("udica", "stationary") or "continuous" in kind:
            assert stages[-1].classes is None
        else:
            assert stages[-1].classes.tolist() == model.classes_.tolist() == CLASSES
        assert set(ATTRIBUTES.get(kind, ())) - withheld <= fitted_attributes(model)
        found = outputs(kind, model, X)
        for name, values in expected.items():
            if values.dtype.kind in "Ub":
                assert_array_equal(found[name], values)
            else:
                assert_allclose(found[name], values, atol=1e-9)


def assert_holds(value, node, archive):
    """The value is what the node of a header says, in either version."""
    if isinstance(node, list):
        for item, part in zip(value, node, strict=True):
            assert_holds(item, part, archive)
    elif not isinstance(node, dict):
        assert value == node
    elif "array" in node:
        array = np.load(io.BytesIO(archive.read(f"{node['array']}.npy")))
        assert_array_equal(value, array, strict=True)
    elif node.get("kind") == "sparse_rows":
        rows = csr_array(value)
        assert rows.shape[1] == node["n_columns"]
        parts = [rows.indptr.astype("i8"), rows.indices.astype("i8"), rows.data]
        assert_holds(parts, [node["starts"], node["columns"], node["values"]], archive)
    elif "float" in node:
        assert repr(value) == node["float"]
    elif len(node) == 1:
        ((tag, items),) = node.items()
        assert type(value) is {"dict": dict, "tuple": tuple, "objects": np.ndarray}[tag]
        assert_holds(value.items() if tag == "dict" else value, items, archive)
    else:
        old = "type" in node
        keys = ("type", "params", "state") if old else ("class", "parameters", "attributes")
        name, parameters, attributes = (node[key] for key in keys)
        assert type(value).__name__ == name
        for key, part in (parameters | attributes).items():
            if key == "transform_input" and part is None:  # the default, which scikit-learn changed
                assert value.transform_input == type(value)([]).transform_input
            elif not key.startswith("_"):
                assert_holds(getattr(value, key), part, archive)


@pytest.mark.parametrize(("version", "kind"), FILES)
def test_every_parameter_and_public_attribute_has_its_stored_value(version, kind, tmp_path):
    with zipfile.ZipFile(path_of(version, kind)) as archive:
        node = json.loads(archive.read("model.json"))["model" if version == 1 else "estimator"]
        for model in as_loaded_and_converted(version, kind, tmp_path):
            assert_holds(model, node, archive)


@pytest.mark.filterwarnings("ignore:The classes include .NA.")
@pytest.mark.parametrize(("version", "kind"), [f for f in FILES if f[1] in (*STREAMS, "weighted")])
def test_partial_fit_goes_on_as_if_there_had_been_no_file(version, kind, tmp_path):
    *first, first_weights = training(kind)
    X, y, domain, weights = training(kind, seed=2)
    for model in as_loaded_and_converted(version, kind, tmp_path):
        fresh = clone(model)
        if model.landmarks_ is None:  # an exact fit, whose rows join the new ones as a first chunk
            both = map(np.concatenate, zip(first, (X, y, domain + 2), strict=True))
            joined = None if weights is None else np.r_[first_weights, weights]
            fresh.partial_fit(*both, sample_weight=joined)
        else:
            if version < 3:  # a count gave rows, not averages
                fresh.set_params(n_landmarks=model.landmarks_)
            fresh.fit(*first, sample_weight=first_weights)
            fresh.partial_fit(X, y, domain + 2, sample_weight=weights)
        model.partial_fit(X, y, domain + 2, sample_weight=weights)
        assert model.domains_.tolist() == [0, 1, 2, 3, 4]
        assert_allclose(model.eigenvalues_, fresh.eigenvalues_, rtol=1e-6)
        assert_allclose(abs(model.transform(X)), abs(fresh.transform(X)), atol=1e-6)


def test_a_version_1_file_from_the_command_line_keeps_its_metadata_and_answers(tmp_path):
    folder, converted = STORED / "command-43f3ff6", tmp_path / "converted.kdg"
    stored = read(folder / "model.kdg")
    assert stored.format_version == 1
    assert stored.metadata["table"] == {
        "label": "outcome",
        "domain": "site",
        "columns": ["age", "dose", "arm", "outcome", "site"],
        "named": True,
        "missing": ["-999"],
        "class_rows": {"007": 19, "NA": 13, "é": 13},
        "domain_rows": {"A": 7, "B": 19, "C": 19},
    }
    kdg.save(stored.model, converted, metadata=stored.metadata, keep_training_data=True)
    for path in (folder / "model.kdg", converted):
        out = tmp_path / f"{path.stem}.csv"
        assert main(["predict", str(path), str(folder / "new.csv"), "-o", str(out)]) == 0
        found, expected = (
            pd.read_csv(table, keep_default_na=False) for table in (out, folder / "predictions.csv")
        )
        pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-9)
