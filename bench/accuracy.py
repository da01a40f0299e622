"""Accuracy on unseen domains: every method on every .npz set in a folder, as Markdown tables.

See real_data.py for the protocol.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import kerneldg as kdg
from harness import data_folder
from real_data import Fit, classification_sets, domain_scores, load, splits


def _tuned_svm(X: np.ndarray, y: np.ndarray, domain: np.ndarray) -> GridSearchCV:
    widths = np.median(pdist(X, "sqeuclidean")) * np.array([0.5, 1, 4])
    grid = {"C": 10.0 ** np.arange(-1, 3), "gamma": 1 / widths}
    return GridSearchCV(SVC(), grid, cv=GroupKFold(3), n_jobs=-1).fit(X, y, groups=domain)


def _ours(make: Callable[..., Any], **params: Any) -> Fit:
    return lambda X, y, domain: make(**params).fit(X, y, domain)


def _then_nearest(make: Callable[..., Any]) -> Fit:
    def fit(X: np.ndarray, y: np.ndarray, domain: np.ndarray) -> Any:
        projection = make().fit(X, groups=domain)
        return make_pipeline(projection, KNeighborsClassifier(1).fit(projection.transform(X), y))

    return fit


METHODS: dict[str, Fit] = {
    "pooled 1-NN": lambda X, y, _: KNeighborsClassifier(1).fit(X, y),
    "tuned SVM": _tuned_svm,
    "AutoClassifier": _ours(kdg.AutoClassifier),
    "AutoClassifier, batch": _ours(kdg.AutoClassifier, use_target_batch=True),
    "MDA": _ours(kdg.MDA),
    "MDA, gamma=0": _ours(kdg.MDA, gamma=0),
    "MDA, paper's setting": _ours(kdg.MDA, alpha=1, gamma=1, head="1nn"),
    "MDACV": _ours(kdg.MDACV),
    "MDACV, best": _ours(kdg.MDACV, selection="best"),
    "KFD": _ours(kdg.KFD),
    "CIDG": _ours(kdg.CIDG),
    "SCA": _ours(kdg.SCA),
    "DICA": _ours(kdg.DICA),
    "StationaryCA, classes": _ours(kdg.StationaryCA, target="classes"),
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
    start = time.perf_counter()
    model = fit(*data)
    times.append(time.perf_counter() - start)
    return model


def classification(folder: Path, methods: list[str], seeds: list[int]) -> None:
    """Mean percent correct, with the worst domain's in brackets; then seconds for each fit."""
    sets, seconds = classification_sets(folder), {}
    _header("method", *(path.stem for path in sets), "mean")
    for name in methods:
        table, seconds[name] = [], []
        for path in sets:
            times: list[float] = []
            runs = [domain_scores(partial(_timed, METHODS[name], times), path, s) for s in seeds]
            table.append(np.mean([(r.mean, min(r.by_domain.values())) for r in runs], axis=0))
            seconds[name].append(np.median(times))
        table.append(np.mean(table, axis=0))
        _row(name, *(f"{mean:.1f} ({worst:.0f})" for mean, worst in table))
    _header("seconds to fit", *(path.stem for path in sets))
    for name, medians in seconds.items():
        _row(name, *(f"{median:.2f}" for median in medians))


def regression(folder: Path, seeds: list[int]) -> None:
    """Root mean squared error on the sets with a continuous y."""
    fits: dict[str, Fit] = {
        "the sources' mean": lambda X, y, _: DummyRegressor().fit(X, y),
        "DICA": _ours(kdg.DICA, target="continuous"),
    }
    _header("RMSE", *fits)
    for path in sorted(set(folder.glob("*.npz")) - set(classification_sets(folder))):
        errors = []
        for seed in seeds:
            raw, y, domain = load(path, seed)
            for X, train, test in splits(raw, domain, seed):
                models = [fit(X[train], y[train], domain[train]) for fit in fits.values()]
                errors.append([np.mean((m.predict(X[test]) - y[test]) ** 2) ** 0.5 for m in models])
        _row(path.stem, *(f"{error:.2f}" for error in np.mean(errors, axis=0)))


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
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    if arguments.folder is None:
        parser.error("give a folder of .npz sets, or set KERNELDG_DATA")
    warnings.simplefilter("ignore", kdg.DomainWarning)
    classification(arguments.folder, arguments.methods, arguments.seeds)
    regression(arguments.folder, arguments.seeds)
    drifting_column()
