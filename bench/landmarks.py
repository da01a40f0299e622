"""The default count of landmarks and its choice, many landmarks, and exact fits beyond memory."""

import importlib.util
import time
import warnings
from functools import partial

import numpy as np
from scipy.linalg.blas import dsyrk

import kerneldg as kdg
from harness import best_times, data_folder, report, resident_peak, run, sites
from real_data import load, splits


def _whole_set(name: str) -> tuple[np.ndarray, ...]:
    if (folder := data_folder()) is None:
        raise SystemExit(f"Set KERNELDG_DATA to a folder with {name}.npz.")
    return load(folder / f"{name}.npz", 0, None)


def choice() -> None:
    """Time to choose the count of landmarks, over that of a fit that is given the count"""
    for name in "myo_emg", "amazon_reviews", "cytof_multicenter":
        raw, y, domain = _whole_set(name)
        X, train, _ = next(iter(splits(raw, domain, 0)))
        source = X[train], y[train], domain[train]
        count = kdg.MDA().fit(*source).landmarks_.shape[0]
        fits = (partial(kdg.MDA(n_landmarks=own).fit, *source) for own in ("auto", count))
        chosen, given = best_times(*fits, repeats=3)
        note = f"{chosen:.2f} s against {given:.2f} s, L = {count}"
        report(name, chosen / given - 1, most=1, note=note)


def against_exact() -> None:
    """Points of accuracy behind the exact fit, on all rows"""
    for name in "myo_emg", "amazon_reviews":
        raw, y, domain = _whole_set(name)
        scores = []
        for X, train, test in splits(raw, domain, 0):
            models = [
                kdg.MDA(n_landmarks=count).fit(X[train], y[train], domain[train])
                for count in ("auto", None, 1000)
            ]
            scores.append([100 * model.score(X[test], y[test]) for model in models])
        ours, exact, thousand = np.mean(scores, axis=0)
        report(name, exact - ours, most=0.5, note=f"{ours:.2f}%; 1,000 landmarks {thousand:.2f}%")


def _bare_syrk(n: int, count: int) -> None:
    block = np.asfortranarray(np.random.default_rng(0).random((count, 4096)))
    total = np.zeros((count, count), order="F")
    for start in range(0, n, 4096):
        dsyrk(1.0, block[:, : n - start], 1.0, total, overwrite_c=True)


def _falkon(X: np.ndarray, y: np.ndarray, bandwidth: float) -> None:
    import falkon
    import torch

    options = falkon.FalkonOptions(use_cpu=True, keops_active="no")
    model = falkon.Falkon(
        falkon.kernels.GaussianKernel(bandwidth), 0.5 / len(X), 5000, options=options
    )
    model.fit(torch.from_numpy(X), torch.from_numpy(np.eye(y.max() + 1)[y]))


def many_landmarks() -> None:
    """5,000 landmarks on 20,000 rows (d = 64, 10 classes, 4 domains)"""
    X, y, domain = sites(20_000, 64)
    model = kdg.MDA(n_landmarks=5000)
    fit = partial(model.fit, X, y, domain)
    ours, bare = best_times(fit, partial(_bare_syrk, len(X), 5000), repeats=2)
    report("time over the bare syrk of the moments", ours / bare, most=2, note=f"{ours:.1f} s")
    if importlib.util.find_spec("falkon") is None:
        print("Falkon is not installed.")
        return
    (theirs,) = best_times(partial(_falkon, X, y, model.bandwidth_), repeats=2)
    report("time over Falkon's", ours / theirs)


def beyond_memory() -> None:
    """An exact fit of 50,000 rows (d = 16, 10 classes, 4 domains)"""
    fit, start = (
        partial(kdg.MDA(n_landmarks=None, calibration=None).fit, *sites(50_000, 16)),
        time.perf_counter(),
    )
    peak = resident_peak(fit)
    report("GB at the peak", peak / 1e9, most=2, note=f"{time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore", kdg.DomainWarning)
    run(__doc__, choice, against_exact, many_landmarks, beyond_memory)
