"""The methods that the command line offers, by name."""

from importlib import import_module
from typing import Any

# Each name's class in the public API, which loads only when it is used.
METHODS = {
    "auto": "AutoClassifier",
    "mda": "MDA",
    "mdacv": "MDACV",
    "kfd": "KFD",
    "cidg": "CIDG",
    "sca": "SCA",
    "dica": "DICA",
    "marginal": "MarginalTransferClassifier",
    "multiple-kernel": "MultipleKernelClassifier",
    "exemplar-svm": "LowRankExemplarSVM",
    "ccsa": "CCSA",
}
DEFAULT_METHOD = "auto"
DEFAULT_COMPARED = ("mda",)


def make(name: str) -> Any:
    """The named estimator, with its default parameters."""
    return getattr(import_module("kerneldg"), METHODS[name])()
