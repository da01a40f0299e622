"""The methods that the commands offer by name, and the estimators that the options make of them."""

import argparse
import shlex
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

from .options import did_you_mean

# Short names for classes of the public API. Any public classifier goes by its own name too.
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
    "svm": "PooledSVMClassifier",
    "logistic": "PooledLogisticClassifier",
}
DEFAULT_METHOD = "auto"
# For --task regression: the class, and the parameters that make it a regressor.
REGRESSORS: dict[str, tuple[str, dict[str, str]]] = {
    "auto": ("AutoRegressor", {}),
    "dica": ("DICA", {"target": "continuous"}),
    "ridge": ("PooledRidgeRegressor", {}),
}
NAMES = tuple(METHODS | REGRESSORS)
# The baselines of `compare` that `fit` can save.
_DEPLOYED = {"pooled SVM": "svm", "pooled logistic": "logistic", "pooled ridge": "ridge"}


def class_of(name: str) -> Any:
    """The classifier that a lower-case name stands for, or None."""
    from sklearn.base import BaseEstimator, is_classifier

    package = import_module("kerneldg")
    public = METHODS.get(name) or {own.lower(): own for own in package.__all__}.get(name)
    found = getattr(package, public) if public else None
    with suppress(TypeError):  # one that has no default for some parameter
        if isinstance(found, type) and issubclass(found, BaseEstimator) and is_classifier(found()):
            return found
    return None


def _regressor(name: str) -> Any:
    if name not in REGRESSORS:
        raise ValueError(
            f"The method {name} predicts classes. --task regression has {', '.join(REGRESSORS)}."
        )
    public, parameters = REGRESSORS[name]
    return getattr(import_module("kerneldg"), public)(**parameters)


def make(
    name: str,
    *,
    weighted: bool = False,
    class_weight: str | None = None,
    task: str = "classification",
) -> Any:
    """The named estimator, with its default parameters. It must take the weights asked for."""
    if task == "regression":
        if class_weight:
            raise ValueError("--class-weight needs classes, and --task regression has none.")
        return _regressor(name)
    if name in REGRESSORS.keys() - METHODS.keys():
        raise ValueError(f"The method {name} predicts an amount, so it needs --task regression.")
    estimator = class_of(name)()
    if (weighted or class_weight) and "class_weight" not in estimator.get_params():
        able = [other for other in METHODS if "class_weight" in class_of(other)().get_params()]
        raise ValueError(
            f"The method {name} takes no --weight or --class-weight. These do: {', '.join(able)}."
        )
    return estimator.set_params(class_weight=class_weight) if class_weight else estimator


def how_to_deploy(result: Any, scoring: str | None, positive: str | None) -> list[str]:
    """A line on fitting the winner of a comparison, if it is a baseline. `scoring` led it."""
    from .._files.contents import rows_foreseen
    from .._holdout.scoring import ONE_SIDED

    if result.best not in result.baselines:
        return []
    means = dict(zip(result.methods, result.mean, strict=True))
    able = [name for name in means if name in _DEPLOYED or name not in result.baselines]
    best = max(able, key=means.__getitem__)
    lead = f"To deploy {best},"
    if best != result.best:
        lead = f"{result.best} cannot be saved. To deploy {best}, the best that can,"
    options = ["--method", _DEPLOYED.get(best, best)]
    if (classifier := class_of(options[1])) and rows_foreseen(classifier()):
        options.append("--keep-training-data")
    if best in _DEPLOYED and options[1] != "logistic" and scoring is not None:
        options += ["--param", f"scoring={scoring}"]
        if scoring in ONE_SIDED and positive is not None:
            options += ["--param", f"pos_label={positive}"]
    return [f"{lead} run `kerneldg fit` on the same data with {shlex.join(options)}."]


def set_parameters(methods: Mapping[str, Any], given: Collection[tuple[str, Any]]) -> None:
    """Give each --param to all the methods that have it, which at least one must."""
    from sklearn.base import is_classifier

    for name, value in given:
        able = [method for method in methods.values() if name in method.get_params()]
        if not able:
            known = "; ".join(
                f"{own} has {', '.join(m.get_params())}" for own, m in methods.items()
            )
            raise ValueError(f"--param {name} is no parameter of that method: {known}.")
        for method in able:
            classified = is_classifier(method)
            if is_classifier(method.set_params(**{name: value})) != classified:
                raise ValueError(f"--param {name}={value} changes what is predicted. Use --task.")


def method_name(text: str) -> str:
    name = text.strip().lower().replace("_", "-")
    if name not in NAMES and class_of(name) is None:
        near = did_you_mean(name, NAMES)
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(NAMES)}.{near}")
    return name


def make_methods(names: Iterable[str], args: argparse.Namespace) -> dict[str, Any]:
    weights = {"weighted": args.weight is not None, "class_weight": args.class_weight}
    methods = {name: make(name, task=args.task, **weights) for name in names}
    set_parameters(methods, args.param)
    if args.use_target_batch:
        if not any("use_target_batch" in method.get_params() for method in methods.values()):
            raise ValueError("--use-target-batch is for the method auto, with classes.")
        set_parameters(methods, [("use_target_batch", True)])
    return methods
