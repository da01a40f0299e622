"""Speed and memory, each as a ratio to a peer timed in the same run. Use an idle machine."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.linalg
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import kerneldg as kdg
from harness import Seconds, best_times, data_folder, report, resident_peak, run, sites, traced_peak
from kerneldg import reference
from kerneldg._base import native
from kerneldg._estimators.search import PAPER_GRID


def gram() -> None:
    """Gram matrix of 4,000 rows: times faster than scikit-learn's rbf_kernel"""
    symmetric_targets = {16: 3.5, 128: 2.5, 800: 1.5}
    for dtype, d in product((np.float64, np.float32), (2, 16, 128, 800, 4096)):
        X, Y = np.split(sites(8000, d)[0].astype(dtype), 2)
        for kind, other in (("symmetric", None), ("cross", Y)):
            ours, peer = best_times(
                partial(kdg.gram, X, other, bandwidth=d**0.5),
                partial(rbf_kernel, X, other, gamma=0.5 / d),
                repeats=3,
            )
            target = symmetric_targets.get(d, 1) if other is None else 1
            name, note = f"{np.dtype(dtype)}, {kind}, d = {d}", f"{ours:.3f} s"
            report(name, peer / ours, least=2.5 if dtype is np.float32 else target, note=note)


def scatter() -> None:
    """Dense G, F, P and Q (n = 4,000, 10 classes, 4 domains)"""
    X, y, domain = sites(4000, 64)
    K = kdg.gram(X)
    ours, peer = best_times(
        partial(kdg.scatter_matrices, K, y, domain), partial(scipy.linalg.blas.dsyrk, 1.0, K.T)
    )
    report("time over one syrk", ours / peer, most=1.3, note=f"{ours:.2f} s")


def threads() -> None:
    """Large native kernels: two threads over one"""
    X, y, domain = sites(40_000, 128)
    few, K, kernel = X[:6000], kdg.gram(X[:3000]), native.Kernel("rbf", 12.0)
    moments = np.empty((len(X), 0)), y, np.zeros((1000, 1000)), np.zeros((10, 1000))
    for name, call in {
        "Gram matrix": lambda n: kernel.matrix(few, threads=n),
        "kernel product": lambda n: kernel.product(X, X[:2000], X[:2000, :9], n),
        "median distance": lambda n: native.median_bandwidth(few, "rbf", n),
        "nearest neighbour": lambda n: native.nearest_neighbor(X[:, :9], few[:, :9], n),
        "scatter matrices": lambda n: native.scatter_matrices(K, y[:3000], domain[:3000], n),
        "moments": lambda n: kernel.add_moments(X, X[:1000], np.zeros(1000), *moments, n),
    }.items():
        one, two = best_times(partial(call, 1), partial(call, 2), repeats=3)
        report(name, one / two, least=1.7)


def _cholesky(K: np.ndarray) -> Seconds:
    work = np.array(K.T, order="F")
    work[np.diag_indices_from(work)] += 1
    start = time.perf_counter()
    scipy.linalg.cholesky(work, lower=True, overwrite_a=True, check_finite=False)
    return Seconds(time.perf_counter() - start)


def fit() -> None:
    """Exact MDA.fit, uncalibrated (d = 64, 10 classes, 4 domains)"""
    for n, target in ((4000, 1), (12_000, 0.35)):
        X, y, domain = sites(n, 64)
        call = partial(kdg.MDA(n_landmarks=None, calibration=None).fit, X, y, domain)
        ours, peer = best_times(call, partial(_cholesky, kdg.gram(X)), repeats=5 if n < 5000 else 2)
        report(f"n = {n}: time in Choleskys", ours / peer, most=target, note=f"{ours:.2f} s")
        peak = max(resident_peak(call), traced_peak(call))
        report(f"n = {n}: peak memory in n x n matrices", peak / (8 * n * n), most=1.3)
        features = call().transform(X[:500] + 0.1)
        peer_model = kdg.MDA(n_landmarks=None, calibration=None, solver="direct").fit(X, y, domain)
        direct = peer_model.transform(X[:500] + 0.1)
        error = np.abs(features - direct).max() / np.abs(direct).max()
        report(f"n = {n}: relative distance from the direct solve", error, most=1e-6)

    X, y, domain = sites(200, 64)

    def many_fits(limit: int | None) -> None:
        with threadpool_limits(limit):
            for _ in range(50):
                kdg.MDA().fit(X, y, domain)

    default, serial = best_times(partial(many_fits, None), partial(many_fits, 1))
    note = f"{default / 50 * 1e3:.1f} ms"
    report(
        "n = 200, on landmarks: default threads over one thread",
        default / serial,
        most=1.5,
        note=note,
    )


def domains() -> None:
    """1,000 domains: time over that with 10 (n = 4,000, d = 16, 4 classes)"""
    few, many = sites(4000, 16, 4, 10), sites(4000, 16, 4, 1000)
    exact = [
        kdg.MDA(n_landmarks=None, calibration=None, solver=solver) for solver in ("auto", "direct")
    ]
    for model in kdg.MDA(), kdg.CIDG(), *exact:
        with warnings.catch_warnings(action="ignore"):  # about domains of a few rows
            base, ours = best_times(partial(model.fit, *few), partial(model.fit, *many))
        report(repr(model), ours / base, most=1.5, note=f"{ours:.2f} s")


def predict() -> None:
    """MDA.predict (2,000 training rows, d = 16)"""
    X, y, domain = sites(1_002_000, 16)
    model = kdg.MDA().fit(X[:2000], y[:2000], domain[:2000])
    for n in (100_000, 1_000_000):
        call = partial(model.predict, X[-n:])
        extra = max(resident_peak(call), traced_peak(call)) - n * y.itemsize
        report(f"{n:,} rows: MB beyond the output", extra / 1e6)


def search() -> None:
    """500 settings (n = 1,500, d = 64, 10 classes, 4 held-out domains)"""
    X, y, domain = sites(1500, 64)
    grid = {name: PAPER_GRID[name] for name in ("alpha", "beta", "gamma")}
    ours = kdg.MDACV(grid="paper", bandwidth_scales=[1.0], n_components=[None], calibration=None)
    peer = GridSearchCV(kdg.MDA(calibration=None), grid, cv=LeaveOneGroupOut())
    (fast,) = best_times(partial(ours.fit, X, y, domain), repeats=3)
    (slow,) = best_times(partial(peer.fit, X, y, groups=domain, sample_domain=domain), repeats=1)
    report(
        "MDACV, times faster than GridSearchCV(MDA)", slow / fast, least=20, note=f"{fast:.1f} s"
    )


def methods() -> None:
    """The other projection methods, fitted exactly (n = 4,000, d = 64, 10 classes, 4 domains)"""
    X, y, domain = sites(4000, 64)
    models = (m(n_landmarks=None, calibration=None) for m in (kdg.MDA, kdg.KFD, kdg.CIDG))
    fits = [partial(model.fit, X, y, domain) for model in models]
    mda, *others = best_times(*fits)
    for name, seconds in zip(("KFD", "CIDG"), others, strict=True):
        report(f"{name}: time over MDA's", seconds / mda, most=1.3)

    K, smooth = kdg.gram(X), {"ridge": 1.0, "epsilon": 1e-3}  # the peer gets its kernel for free
    for method, dense, labels, options in (
        (kdg.SCA, reference.sca, [y], {"beta": 0.5, "delta": 40.0}),
        (kdg.DICA, reference.dica, [y], {"delta": 1.0, **smooth}),
        (kdg.UDICA, reference.udica, [], {"ridge": 0.1, "delta": 1.0}),
        (kdg.StationaryCA, reference.stationary_ca, [None], smooth),
    ):
        with warnings.catch_warnings(action="ignore"):  # DICA has only 9 components
            model = method(10, n_landmarks=None, **options)
            if "calibration" in model.get_params():
                model.set_params(calibration=None)
            (ours,) = best_times(partial(model.fit, X, y, domain), repeats=2)
        (peer,) = best_times(
            partial(dense, K, *labels, domain, n_components=10, **options), repeats=1
        )
        name = f"{method.__name__}, 10 components: times faster than dense"
        report(name, peer / ours, least=3, note=f"{ours:.2f} s")


def _one_record(path: Path) -> None:
    """The default model on the heart table, against an SVC on that table's 13 columns."""
    table = pd.read_csv(path)
    y, site = table.pop("disease"), table.pop("hospital")
    encoder = kdg.TableEncoder(["cp", "restecg", "slope", "thal"])
    with warnings.catch_warnings(action="ignore"):
        model = make_pipeline(encoder, kdg.AutoClassifier(random_state=0))
        frozen = kdg.predictor(model.fit(table, y, autoclassifier__groups=site))
    numbers = ((table - table.mean()) / table.std()).fillna(0).to_numpy()
    svm, at = SVC().fit(numbers, y), int(table.isna().any(axis=1).argmax())

    def repeat(call: Callable[[object], object], row: object) -> None:
        for _ in range(1000):
            call(row)

    ours, peer = best_times(
        partial(repeat, frozen.predict, table.iloc[at].to_dict()),
        partial(repeat, svm.predict, numbers[at : at + 1]),
    )
    note = f"{ours * 1e3:.1f} us against {peer * 1e3:.0f}"
    report("one dict of heart.csv, with a missing value", peer / ours, least=3, note=note)


def _start(model: object) -> None:
    # An installed package has its bytecode, so the first run may write it.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryDirectory() as folder:
        kdg.save(model, Path(folder) / "model.kdg")
        start = partial(subprocess.run, check=True, cwd=folder, env=env)
        ours, peer = best_times(
            partial(
                start, [sys.executable, "-c", "import kerneldg as k; k.Predictor.load('model.kdg')"]
            ),
            partial(start, [sys.executable, "-c", "import numpy"]),
            repeats=10,
        )
    note = f"{ours * 1e3:.0f} ms against {peer * 1e3:.0f}"
    report(
        "a new process with Predictor.load: time over importing numpy",
        ours / peer,
        most=2,
        note=note,
    )


def serving() -> None:
    """Predicting (2,000 training rows, d = 16): times faster than SVC.predict"""
    X, y, domain = sites(102_000, 16)
    model, svm = kdg.MDA().fit(X[:2000], y[:2000], domain[:2000]), SVC().fit(X[:2000], y[:2000])

    def one_by_one(call: Callable[[np.ndarray], object]) -> None:
        for i in range(2000, 3000):
            call(X[i : i + 1])

    frozen = model.predictor()
    ours, peer = best_times(partial(one_by_one, frozen.predict), partial(one_by_one, svm.predict))
    report("one row through predictor()", peer / ours, least=8, note=f"{ours * 1e3:.1f} us")
    auto = kdg.AutoClassifier(random_state=0).fit(X[:2000], y[:2000], domain[:2000])
    blend, some = kdg.predictor(auto), X[2000:3000]
    gap = np.abs(blend.predict_proba(some) - auto.predict_proba(some)).max()
    ours, peer = best_times(partial(one_by_one, blend.predict), partial(one_by_one, svm.predict))
    note = f"{ours * 1e3:.1f} us; probabilities within {gap:.0e}"
    report("one row through AutoClassifier's predictor", peer / ours, least=10, note=note)
    rows = X[2000:]
    ours, peer = best_times(partial(model.predict, rows), partial(svm.predict, rows), repeats=2)
    report("100,000 rows through MDA.predict", peer / ours, least=10, note=f"{ours:.2f} s")
    if folder := data_folder():
        _one_record(folder / "files" / "heart.csv")
    else:
        print("The row for heart.csv needs KERNELDG_DATA.")
    _start(auto)


def soak() -> None:
    """10,000 fits and predicts, exact and on landmarks in turn"""
    X, y, domain = sites(100, 8, classes=3)

    def rounds(count: int) -> None:
        for i in range(count):
            model = kdg.MDA(n_landmarks=20 if i % 2 else None).fit(X, y, domain)
            model.predict(X)
            model.predictor().predict_proba(X)

    rounds(500)
    report(
        "MB of growth after 500 to warm up", resident_peak(partial(rounds, 10_000)) / 1e6, most=1
    )


if __name__ == "__main__":
    run(__doc__, gram, scatter, threads, fit, domains, methods, search, predict, serving, soak)
