"""Accuracy on unseen domains: every method on every .npz set in a folder, as Markdown tables.

See real_data.py for the protocol. LightGBM comes with the extra `bench`, and CCSA needs `torch`.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from scipy.spatial.distance import pdist
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import kerneldg as kdg
from harness import data_folder
from real_data import Fit, classification_sets, domain_scores


def _tuned_svm(X: np.ndarray, y: np.ndarray, domain: np.ndarray) -> GridSearchCV:
    widths = np.median(pdist(X, "sqeuclidean")) * np.array([0.5, 1, 4])
    grid = {"C": 10.0 ** np.arange(-1, 3), "gamma": 1 / widths}
    return GridSearchCV(SVC(), grid, cv=GroupKFold(3)).fit(X, y, groups=domain)


def _ours(make: Callable[..., Any], **params: Any) -> Fit:
    return lambda X, y, domain: make(**params).fit(X, y, domain)


_exact = partial(_ours, n_landmarks=None, calibration=None)


def _then_nearest(make: Callable[..., Any]) -> Fit:
    def fit(X: np.ndarray, y: np.ndarray, domain: np.ndarray) -> Any:
        projection = make(n_landmarks=None).fit(X, groups=domain)
        return make_pipeline(projection, KNeighborsClassifier(1).fit(projection.transform(X), y))

    return fit


# These are also shown set by set.
MAIN: dict[str, Fit] = {
    "logistic": lambda X, y, _: LogisticRegression(max_iter=1000).fit(X, y),
    "extra trees": lambda X, y, _: ExtraTreesClassifier(300, random_state=0).fit(X, y),
    "LightGBM": lambda X, y, _: LGBMClassifier(verbose=-1).fit(X, y),
    "tuned SVM": _tuned_svm,
    "MDA": _ours(kdg.MDA),
    "AutoClassifier": _ours(kdg.AutoClassifier),
}
METHODS: dict[str, Fit] = MAIN | {
    "1-NN": lambda X, y, _: KNeighborsClassifier(1).fit(X, y),
    "MDA, not calibrated": _ours(kdg.MDA, calibration=None),
    "MDA, exact": _exact(kdg.MDA),
    "MDA, gamma=0": _exact(kdg.MDA, gamma=0),
    "MDA, paper's setting": _exact(kdg.MDA, alpha=1, gamma=1, head="1nn"),
    "MDACV": _exact(kdg.MDACV),
    "KFD": _exact(kdg.KFD),
    "CIDG": _exact(kdg.CIDG),
    "SCA": _exact(kdg.SCA),
    "DICA": _exact(kdg.DICA),
    "StationaryCA, classes": _exact(kdg.StationaryCA, target="classes"),
    "UDICA, 1-NN": _then_nearest(kdg.UDICA),
    "MarginalTransfer": _ours(kdg.MarginalTransferClassifier),
    "MultipleKernel": _ours(kdg.MultipleKernelClassifier),
    "LowRankExemplarSVM": _ours(kdg.LowRankExemplarSVM),
    "CCSA": _ours(kdg.CCSA),
}


def _row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def _header(*cells: object) -> None:
    print()
    _row(*cells)
    print("|---" * len(cells) + "|")


def _timed(fit: Fit, times: list[float], *data: np.ndarray) -> Any:
    start = time.process_time()
    model = fit(*data)
    times.append(time.process_time() - start)
    return model


def _measure(fit: Fit, path: Path, seed: int) -> list[float]:
    times: list[float] = []
    scores = domain_scores(partial(_timed, fit, times), path, seed)
    return [scores.mean, min(scores.by_domain.values()), scores.log_loss, np.mean(times)]


def _shown(value: float, digits: int) -> str:
    return "" if np.isnan(value) else f"{value:.{digits}f}"


def classification(folder: Path, methods: list[str], seeds: list[int]) -> None:
    """Each method's means over the sets, and then the main methods' scores on each set."""
    sets, found = classification_sets(folder), {}
    _header("", "percent correct", "in the worst domain", "log loss", "CPU seconds to fit")
    for name in methods:
        runs = [[_measure(METHODS[name], path, seed) for seed in seeds] for path in sets]
        found[name] = np.mean(runs, axis=1)
        _row(name, *map(_shown, found[name].mean(axis=0), (1, 1, 2, 2)))
    if main := [name for name in MAIN if name in found]:
        _header("percent correct (log loss)", *main)
        for i, path in enumerate(sets):
            cells = (f"{found[name][i, 0]:.1f} ({_shown(found[name][i, 2], 2)})" for name in main)
            _row(path.stem, *(cell.removesuffix(" ()") for cell in cells))


def drifting_column() -> None:
    """A generated case where the domain term matters.

    Column 0 tells the class weakly, and the same way everywhere. Column 1 tells it well within a
    domain, but moves from one domain to the next, and further at the new one.
    """
    gammas, scores = {"0": 0, "default": "auto", "10 alpha": 12_000}, []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        y, domain = rng.integers(2, size=800), np.repeat(np.arange(4), 200)
        X = rng.normal(size=(800, 2)) * [1, 0.3] + 2 * y[:, np.newaxis]
        X[:, 1] += np.array([-0.5, 0, 0.5, 1.5])[domain]
        seen = domain < 3
        models = [kdg.MDA(gamma=g).fit(X[seen], y[seen], domain[seen]) for g in gammas.values()]
        scores.append([100 * model.score(X[~seen], y[~seen]) for model in models])
    _header("gamma", *gammas)
    _row("a drifting column, 20 draws", *(f"{score:.1f}" for score in np.mean(scores, axis=0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=data_folder())
    parser.add_argument("--methods", nargs="*", default=list(METHODS), choices=METHODS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[3, 4])
    arguments = parser.parse_args()
    if arguments.folder is None:
        parser.error("give a folder of .npz sets, or set KERNELDG_DATA")
    warnings.simplefilter("ignore")
    classification(arguments.folder, arguments.methods, arguments.seeds)
    drifting_column()
