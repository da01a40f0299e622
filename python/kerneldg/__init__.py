"""Kernel domain generalization: train on several sites, predict at one never seen.

Names load on first use, so the array functions need neither scikit-learn nor pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import datasets, plot, reference
    from ._arrays import ScatterMatrices, center_gram, gram, median_bandwidth, scatter_matrices
    from ._checks import DomainWarning
    from ._config import show_config
    from ._engine.predictor import Predictor
    from ._estimators.ccsa import CCSA
    from ._estimators.cidg import CIDG
    from ._estimators.dica import DICA, UDICA
    from ._estimators.domain_scaler import DomainScaler
    from ._estimators.exemplar_svm import LowRankExemplarSVM
    from ._estimators.kfd import KFD
    from ._estimators.marginal_transfer import MarginalTransferClassifier
    from ._estimators.mda import MDA
    from ._estimators.multiple_kernel import MultipleKernelClassifier
    from ._estimators.sca import SCA
    from ._estimators.stationary import StationaryCA
    from ._estimators.table_encoder import TableEncoder
    from ._evaluation.auto import AutoClassifier
    from ._evaluation.bounds import RiskBounds, risk_bounds
    from ._evaluation.compare import compare
    from ._evaluation.comparison import Comparison, Difference
    from ._evaluation.diagnostics import (
        count_table,
        distributional_variance,
        domain_mmd,
        scatter_measures,
    )
    from ._evaluation.mdacv import MDACV
    from ._evaluation.search import ProjectionCV
    from ._evaluation.table import ResultTable
    from ._storage import load, load_metadata, save

__version__ = "0.1.0"

__all__ = [
    "CCSA",
    "CIDG",
    "DICA",
    "KFD",
    "MDA",
    "MDACV",
    "SCA",
    "UDICA",
    "AutoClassifier",
    "Comparison",
    "Difference",
    "DomainScaler",
    "DomainWarning",
    "LowRankExemplarSVM",
    "MarginalTransferClassifier",
    "MultipleKernelClassifier",
    "Predictor",
    "ProjectionCV",
    "ResultTable",
    "RiskBounds",
    "ScatterMatrices",
    "StationaryCA",
    "TableEncoder",
    "center_gram",
    "compare",
    "count_table",
    "datasets",
    "distributional_variance",
    "domain_mmd",
    "gram",
    "load",
    "load_metadata",
    "median_bandwidth",
    "plot",
    "reference",
    "risk_bounds",
    "save",
    "scatter_matrices",
    "scatter_measures",
    "show_config",
]

_SUBMODULES = ("datasets", "plot", "reference")
_HOMES = {
    "._arrays": ("ScatterMatrices", "center_gram", "gram", "median_bandwidth", "scatter_matrices"),
    "._checks": ("DomainWarning",),
    "._config": ("show_config",),
    "._engine.predictor": ("Predictor",),
    "._estimators.ccsa": ("CCSA",),
    "._estimators.cidg": ("CIDG",),
    "._estimators.dica": ("DICA", "UDICA"),
    "._estimators.domain_scaler": ("DomainScaler",),
    "._estimators.exemplar_svm": ("LowRankExemplarSVM",),
    "._estimators.kfd": ("KFD",),
    "._estimators.marginal_transfer": ("MarginalTransferClassifier",),
    "._estimators.mda": ("MDA",),
    "._estimators.multiple_kernel": ("MultipleKernelClassifier",),
    "._estimators.sca": ("SCA",),
    "._estimators.stationary": ("StationaryCA",),
    "._estimators.table_encoder": ("TableEncoder",),
    "._evaluation.auto": ("AutoClassifier",),
    "._evaluation.bounds": ("RiskBounds", "risk_bounds"),
    "._evaluation.compare": ("compare",),
    "._evaluation.comparison": ("Comparison", "Difference"),
    "._evaluation.diagnostics": (
        "count_table",
        "distributional_variance",
        "domain_mmd",
        "scatter_measures",
    ),
    "._evaluation.mdacv": ("MDACV",),
    "._evaluation.search": ("ProjectionCV",),
    "._evaluation.table": ("ResultTable",),
    "._storage": ("load", "load_metadata", "save"),
}

if not TYPE_CHECKING:  # Type checkers would otherwise accept every misspelt name.

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return import_module(f".{name}", __name__)
        for module, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(module, __name__), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
