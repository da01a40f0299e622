"""Fitted models with the rows to ask them about, for both the predictor and ONNX."""

import dataclasses
import warnings
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kerneldg as kdg
from helpers import sites
from kerneldg._base.native import Kernel
from kerneldg._estimators.base import answers_of, model_of, reaching_last
from kerneldg._estimators.routing import fit_with_ids
from kerneldg._model import adaptation, heads, svm
from kerneldg._model import heads as combinations
from kerneldg._model import steps as batch
from kerneldg._model import steps as columns
from kerneldg._model import steps as features
from kerneldg._model.record import Step
from kerneldg._model.schema import HEAD, STEP
from stored_models import STORED

X, y, site = sites(180, 6, seed=2)
SEEN, NEW = slice(120), slice(120, None)


def thinned(rows):
    """Values of both signs, with most of them zero."""
    return sparse.csr_array(rows * (abs(rows) > 1.2))


def counts(rows):
    """Whole numbers, which tie. The last gene is on in most cells, so that its zeros are damped."""
    genes = np.floor(np.exp(rows / 2))
    genes[:, -1] = np.where(np.arange(len(rows)) % 9, 7 + genes[:, -1].clip(0, 2), 0)
    return sparse.csr_array(genes)


def with_gaps(rows):
    intensities = (20 * rows).round(-1)
    intensities[::7, 1] = np.nan
    return pd.DataFrame(intensities, columns=list("abcdef"))


def with_text(rows):
    return with_gaps(rows).assign(arm=np.where(rows[:, 2] > 0, "left", "right"))


# How the rows are made, and the pipeline's steps.
PIPELINES = {
    "sparse MDA": (thinned, kdg.MDA()),
    "sparse AutoClassifier": (thinned, kdg.AutoClassifier()),
    "sparse SVM": (thinned, kdg.PooledSVMClassifier()),
    "genes, MDA": (counts, kdg.GeneEncoder(), kdg.MDA()),
    "genes, AutoClassifier": (counts, kdg.GeneEncoder(), kdg.AutoClassifier()),
    "raw counts": (
        lambda rows: sparse.hstack([counts(rows)] * 4, "csr"),
        kdg.GeneEncoder(),
        kdg.MDA(),
    ),
    "table with arcsinh": (with_text, kdg.TableEncoder(arcsinh=5), kdg.AutoClassifier()),
    "arcsinh": (np.sinh, kdg.ArcsinhTransformer([1, 2, 5, 150, 1e-3, 1])),
    "sparse arcsinh": (thinned, kdg.ArcsinhTransformer(), kdg.KFD()),
    "arcsinh with gaps": (with_gaps, kdg.ArcsinhTransformer(), kdg.TableEncoder(), kdg.MDA()),
    "AutoRegressor": (with_text, kdg.TableEncoder(), kdg.AutoRegressor()),
    "SVM": (np.asarray, kdg.PooledSVMClassifier()),
    "logistic": (np.asarray, kdg.PooledLogisticClassifier()),
    "ridge": (np.asarray, kdg.PooledRidgeRegressor()),
}


@cache
def pipeline(name):
    make, *steps = PIPELINES[name]
    model = make_pipeline(*steps)
    target = X[:, 0] + np.sin(X[:, 3]) if "Regressor" in repr(steps[-1]) else y
    with warnings.catch_warnings(action="ignore", category=kdg.DomainWarning):
        fit_with_ids(model, make(X[SEEN]), target[SEEN], site[SEEN], None)
    return model, make(X[NEW])


def troubled(rows):
    """A table whose rows go from ordinary to far out, and lack more and more of its columns."""
    rng = np.random.default_rng(0)
    table = with_text(rows * np.geomspace(0.5, 30, len(rows))[:, np.newaxis])
    return table.mask(rng.random(table.shape) < rng.random((len(rows), 1)))


# The steps after a TableEncoder. Only one that directly follows it learns what was missing.
DOUBTING = {
    "classifier": lambda: [kdg.MDA()],
    "1-NN": lambda: [kdg.KFD(head="1nn")],
    "behind a scaler": lambda: [StandardScaler(), kdg.MDA()],
    "regressor": lambda: [kdg.AutoRegressor()],
    "updated classifier": lambda: [kdg.MDA()],
    "updated regressor": lambda: [kdg.AutoRegressor()],
}


@cache
def doubting(name):
    """A calibrated pipeline, and rows of which it is more and less sure."""
    model = make_pipeline(kdg.TableEncoder(), *DOUBTING[name]())
    target = X[:, 0] + X[:, 2] if "regressor" in name else y
    fit_with_ids(model, with_text(X), target, site, None)
    if "updated" in name:
        model = kdg.update(model, with_text(X[:40] + 0.5), target[:40])
    return model, troubled(X)


def trust_of(model, rows, coverage=0.9):
    """What numpy says of these rows beyond its predictions, by the names of the ONNX outputs."""
    last, reached = reaching_last(model, rows)
    seen, found = getattr(model_of(last), "seen", None), {}
    if seen is not None and not seen.without_ids:
        name = "set" if hasattr(last, "classes_") else "interval"
        found[name] = getattr(kdg, f"predict_{name}")(model, rows, coverage)
    if seen is not None and seen.neighbors is not None:
        found["novelty"] = kdg.novelty(model, rows)
        found["sureness"] = answers_of(last, reached).sureness
    return found


def _records():
    """One record of each kind, which takes four columns."""
    rng, ones, rows = np.random.default_rng(0), np.ones(4), X[:9, :4]
    weights, labels = rng.normal(size=(9, 3)), np.repeat(np.arange(3), 3)
    knots = np.sort(thinned(X[:20, :4]).toarray().T)
    linear = heads.LinearHead(weights[:4], weights[4])
    value = heads.LeastSquaresHead(rows[0], 2.0)
    chain = combinations.Chain((columns.Damp(0.5),), linear)
    summands = (svm.Summand(Kernel("rbf", 2.0), 1.0),)
    machines = svm.Machines(summands, rows, labels, abs(weights), weights[:3] - weights[:3].T)
    marginal = kdg.load(STORED / "v2" / "marginal.kdg").model_
    return [
        columns.Impute(ones),
        columns.Scale(rows[0], 2 * ones),
        columns.Arcsinh(np.arange(1.0, 5)),
        columns.LogNormalize(50.0),
        columns.Damp(0.5),
        columns.Quantiles(knots),
        columns.SparseQuantiles(sparse.csr_array(knots)),
        columns.Table(np.array([3, 0]), (columns.Damp(1.0),), np.array([1]), (("a", "b"),)),
        batch.CenterBatch(),
        batch.AlignBatch(ones, None, ones),
        batch.ScaleBatch(True, ones),
        features.Expansion(Kernel("rbf", 2.0), rows, weights, weights[0]),
        features.Layer(weights[:4], weights[4]),
        linear,
        value,
        chain,
        heads.NearestHead(rows, labels, 3),
        heads.ExemplarHead(rows, weights[:, 0], labels, 2),
        svm.OddsHead(machines, 2.0),
        next(part for part in marginal.walk() if isinstance(part, svm.VotingHead)),
        combinations.Temperature(linear, 0.5, weights[5]),
        combinations.WeightedSum((value, value), np.array([0.2, 0.5]), 1.0),
        combinations.Blend((chain, combinations.Chain((), linear)), np.array([0.3, 0.7]), 0),
        adaptation.Adapted(linear, (adaptation.Smoothing(0.5),), np.ones(1), 1.0),
    ]


KINDS = {kind: cls for kind, (cls, _) in (STEP.kinds | HEAD.kinds).items()}


def holding(kind):
    """An estimator whose model is one record of this kind, and rows for it."""
    (record,) = (record for record in _records() if type(record) is KINDS[kind])
    rows = np.vstack([thinned(X).toarray(), X.round()])[:, :4]
    if isinstance(record, Step):
        # The table after it makes sparse rows dense.
        width = record(rows).shape[1]
        every = columns.Table(np.arange(width), (), np.arange(0), ())
        model, parts = kdg.ArcsinhTransformer(), {"steps": (record, every)}
    else:
        model = kdg.PooledRidgeRegressor() if kind in ("least_squares", "sum") else kdg.KFD()
        parts = {"steps": (columns.Impute(np.ones(4)),), "head": record}
    fit_with_ids(model, X[:30, :4], y[:30], site[:30], None)
    model.model_ = dataclasses.replace(model.model_, seen=None, **parts)
    return model, rows
