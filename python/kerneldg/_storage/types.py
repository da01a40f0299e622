"""The only types that a model file can name.

The names, and the fields of each type, are part of the format. A class may move if its entry
follows it. Renaming or adding a field takes a new format version and a migration.
"""

from importlib import import_module
from typing import Any

_ESTIMATORS = {
    "MDA": "kerneldg._estimators.mda",
    "KFD": "kerneldg._estimators.kfd",
    "CIDG": "kerneldg._estimators.cidg",
    "SCA": "kerneldg._estimators.sca",
    "DICA": "kerneldg._estimators.dica",
    "UDICA": "kerneldg._estimators.dica",
    "StationaryCA": "kerneldg._estimators.stationary",
    "MarginalTransferClassifier": "kerneldg._estimators.marginal_transfer",
    "MultipleKernelClassifier": "kerneldg._estimators.multiple_kernel",
    "LowRankExemplarSVM": "kerneldg._estimators.exemplar_svm",
    "CCSA": "kerneldg._estimators.ccsa",
    "DomainScaler": "kerneldg._estimators.domain_scaler",
    "TableEncoder": "kerneldg._estimators.table_encoder",
    "AutoClassifier": "kerneldg._evaluation.auto",
    "MDACV": "kerneldg._evaluation.mdacv",
    "ProjectionCV": "kerneldg._evaluation.search",
    "Pipeline": "sklearn.pipeline",
    "StandardScaler": "sklearn.preprocessing",
}

_RECORDS = {
    "Kernel": "kerneldg._native",
    "Cells": "kerneldg._engine.cells",
    "LinearHead": "kerneldg._engine.heads",
    "NearestHead": "kerneldg._engine.heads",
    "LeastSquaresHead": "kerneldg._engine.heads",
    "FeatureMap": "kerneldg._engine.moments",
    "Moments": "kerneldg._engine.moments",
    "Names": "kerneldg._engine.names",
    "Projection": "kerneldg._engine.projection",
    "ResponseMap": "kerneldg._engine.response",
    "KernelSpec": "kerneldg._engine.training",
    "Training": "kerneldg._engine.training",
    "Stream": "kerneldg._estimators.streaming",
    "DistributionKernel": "kerneldg._estimators.distribution_kernel",
    "Summand": "kerneldg._estimators.svm",
    "Machines": "kerneldg._estimators.svm",
    "KernelSVM": "kerneldg._estimators.svm",
    "Discriminant": "kerneldg._evaluation.members",
    "Blend": "kerneldg._evaluation.blend",
    "RowScaling": "kerneldg._estimators.row_scaling",
}

_MODULES = _ESTIMATORS | _RECORDS


def is_record(name: str) -> bool:
    """Records are frozen dataclasses; the other types are estimators."""
    return name in _RECORDS


def type_named(name: str) -> Any:
    """The class of that name, or None."""
    return getattr(import_module(_MODULES[name]), name) if name in _MODULES else None
