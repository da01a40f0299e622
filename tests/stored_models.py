"""One small model of each kind that can be saved.

tests/stored/ holds them as each format version wrote them, with their outputs. Those files never
change. Run this module to add the kinds that the current version's folder lacks, giving a name for
the new file of their outputs: expected.npz in a new folder, and otherwise expected-*.npz.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kerneldg as kdg
from helpers import sites
from kerneldg._estimators.base import model_of, parts_of, steps_of
from kerneldg._estimators.routing import fit_with_ids
from kerneldg._files.contents import rows_held
from kerneldg._model.archive import FORMAT_VERSION

STORED = Path(__file__).parent / "stored"
METHODS = ("predict", "predict_proba", "decision_function", "transform")
CLASSES = ["007", "NA", "é"]
STREAMS = ("mda", "mda-landmarks", "cidg", "dica-continuous", "udica", "weighted-landmarks")

KINDS = {
    "auto": kdg.AutoClassifier,
    "auto-batch": lambda: kdg.AutoClassifier(use_target_batch=True),
    "mda": kdg.MDA,
    "mda-paper-1nn": lambda: kdg.MDA(formulation="paper", head="1nn", target_centering="batch"),
    "mda-landmarks": lambda: kdg.MDA(kernel="linear", n_landmarks=6),
    "mdacv": lambda: kdg.MDACV(alphas=[1, 9], gammas=np.array([1.0]), bandwidth_scales=(1,)),
    "search": lambda: kdg.ProjectionCV(kdg.KFD(), {"mu": [0.1, 1]}),
    "kfd": lambda: kdg.KFD(kernel="laplacian"),
    "cidg": lambda: kdg.CIDG(kernel="polynomial"),
    "sca": lambda: kdg.SCA(3),
    "dica": kdg.DICA,
    "dica-continuous": lambda: kdg.DICA(2, target="continuous", n_landmarks=6),
    "udica": lambda: kdg.UDICA(3),
    "stationary": lambda: kdg.StationaryCA(3),
    "marginal": kdg.MarginalTransferClassifier,
    "multiple-kernel": kdg.MultipleKernelClassifier,
    "lsvm": kdg.LowRankExemplarSVM,
    "ccsa": lambda: kdg.CCSA(hidden_layer_sizes=(4,), n_epochs=2),
    "scalers": lambda: make_pipeline(StandardScaler(), kdg.DomainScaler(), kdg.MDA()),
    "table": lambda: make_pipeline(kdg.TableEncoder(), kdg.MDA()),
    "weighted": lambda: kdg.MDA(bandwidth=2.0, class_weight={"é": 3}),
    "weighted-landmarks": lambda: kdg.MDA(n_landmarks=6, class_weight={"é": 3}),
    "calibrated": lambda: kdg.MDA(calibration="domains"),
    "calibrated-weighted-1nn": lambda: kdg.KFD(head="1nn", calibration="domains"),
    "calibrated-auto": kdg.AutoClassifier,
    "calibrated-sparse": lambda: kdg.MDA(n_landmarks=6, calibration="domains"),
    # From version 3.
    "auto-continuous": kdg.AutoRegressor,
    "logistic": kdg.PooledLogisticClassifier,
    "exact": lambda: kdg.MDA(n_landmarks=None),
    "table-auto": lambda: make_pipeline(kdg.TableEncoder(), kdg.AutoClassifier()),
    "updated": kdg.MDA,
    "updated-table-continuous": lambda: make_pipeline(kdg.TableEncoder(), kdg.AutoRegressor()),
}
FILES = sorted((int(path.parent.name[1:]), path.stem) for path in STORED.glob("v*/*.kdg"))


def as_input(kind, X):
    if "table" not in kind:
        return X
    frame = pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 1] > 1, np.nan, X[:, 1])})
    return frame.assign(c=np.where(X[:, 2] > 0, "high", "low"))


def training(kind, seed=0):
    """Rows, targets, domains and weights."""
    X, y, domain = sites(45, 3, seed=seed)
    y = X[:, 0] if "continuous" in kind else np.array(CLASSES)[y]
    X = sparse.csr_array(X * (abs(X) > 0.5)) if "sparse" in kind else X
    return as_input(kind, X), y, domain, np.arange(45) % 4 / 2 if "weighted" in kind else None


def fitted(kind):
    model = KINDS[kind]()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*'NA'")  # a class by that name must survive the file
        fit_with_ids(model, *training(kind))
        if "updated" in kind:
            model = kdg.update(model, *training(kind, seed=3)[:2])
    return model


def save(kind, model, path, **options):
    """As a user would by default, unless the kind needs rows or is to go on with partial_fit."""
    keep = kind in (*STREAMS, "weighted") or bool(rows_held(model))
    kdg.save(model, path, keep_training_data=keep, **options)


def outputs(kind, model, X):
    rows = as_input(kind, X)
    # The rows are of other classes than the training rows.
    with warnings.catch_warnings(action="ignore", category=kdg.ShiftWarning):
        found = {name: getattr(model, name)(rows) for name in METHODS if hasattr(model, name)}
        *_, last = parts_of(model)
        if model_of(last).seen is not None:
            bounds = kdg.predict_set if hasattr(last, "classes_") else kdg.predict_interval
            found |= {bounds.__name__: bounds(model, rows), "novelty": kdg.novelty(model, rows)}
    return found


def records_of(model):
    """The names of the classes of a model's records."""
    stages = [model_of(step) for step in steps_of(model)]
    return sorted({type(record).__name__ for stage in stages for record in stage.walk()})


def stored_outputs(version, kind):
    """The rows, and what the stored model answered, by the name of the method.

    From version 3, "records" has what `records_of` gave before the model was saved.
    """
    for path in (STORED / f"v{version}").glob("expected*.npz"):
        with np.load(path) as file:
            if found := {key.split()[1]: file[key] for key in file if key.startswith(f"{kind} ")}:
                return file["X"], found
    raise KeyError(kind)


if __name__ == "__main__":
    folder = STORED / f"v{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    expected = {"X": sites(30, 3, seed=1)[0]}
    expected["X"][-6:] *= np.arange(2.0, 8)[:, np.newaxis]  # further and further out
    for kind in [kind for kind in KINDS if not (folder / f"{kind}.kdg").exists()]:
        model = fitted(kind)
        save(kind, model, folder / f"{kind}.kdg", metadata={"kind": kind})
        for name, values in outputs(kind, model, expected["X"]).items():
            expected[f"{kind} {name}"] = values
        expected[f"{kind} records"] = records_of(model)
    with (folder / sys.argv[1]).open("xb") as file:
        np.savez_compressed(file, **expected)
