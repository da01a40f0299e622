"""Kernel domain generalization: train on several sites, predict at one never seen.

Names load on first use, so the array functions need neither scikit-learn nor pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import datasets, reference
    from ._arrays import ScatterMatrices, center_gram, gram, median_bandwidth, scatter_matrices
    from ._checks import DomainWarning
    from ._config import show_config
    from ._estimators.mda import MDA

__version__ = "0.1.0"

__all__ = [
    "MDA",
    "DomainWarning",
    "ScatterMatrices",
    "center_gram",
    "datasets",
    "gram",
    "median_bandwidth",
    "reference",
    "scatter_matrices",
    "show_config",
]

_SUBMODULES = ("datasets", "reference")
_HOMES = {
    "._arrays": ("ScatterMatrices", "center_gram", "gram", "median_bandwidth", "scatter_matrices"),
    "._checks": ("DomainWarning",),
    "._config": ("show_config",),
    "._estimators.mda": ("MDA",),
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
