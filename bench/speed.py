"""Speed and memory, each as a ratio to a peer timed in the same run. Use an idle machine."""

import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.linalg
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import kerneldg as kdg
from harness import Seconds, best_times, report, resident_peak, run, sites, traced_peak
from kerneldg import reference
from kerneldg._evaluation.mdacv import PAPER_GRID


def gram() -> None:
    """Gram matrix of 4,000 rows: times faster than scikit-learn's rbf_kernel"""
    for d, target in ((16, 3.5), (128, 2.5), (800, 1.5)):
        X = sites(4000, d)[0]
        ours, peer = best_times(
            partial(kdg.gram, X, bandwidth=d**0.5), partial(rbf_kernel, X, gamma=0.5 / d)
        )
        report(f"float64, symmetric, d = {d}", peer / ours, least=target, note=f"{ours:.3f} s")


def _cholesky(K: np.ndarray) -> Seconds:
    work = np.array(K.T, order="F")
    work[np.diag_indices_from(work)] += 1
    start = time.perf_counter()
    scipy.linalg.cholesky(work, lower=True, overwrite_a=True, check_finite=False)
    return Seconds(time.perf_counter() - start)


def fit() -> None:
    """Default MDA.fit (d = 64, 10 classes, 4 domains)"""
    for n, target in ((4000, 2.5),):
        X, y, domain = sites(n, 64)
        call = partial(kdg.MDA().fit, X, y, domain)
        ours, peer = best_times(call, partial(_cholesky, kdg.gram(X)))
        report(f"n = {n}: time in Choleskys", ours / peer, most=target, note=f"{ours:.2f} s")
        peak = max(resident_peak(call), traced_peak(call))
        report(f"n = {n}: peak memory in n x n matrices", peak / (8 * n * n), most=1.3)

    X, y, domain = sites(200, 64)

    def many_fits(limit: int | None) -> None:
        with threadpool_limits(limit):
            for _ in range(50):
                kdg.MDA().fit(X, y, domain)

    default, serial = best_times(partial(many_fits, None), partial(many_fits, 1))
    note = f"{default / 50 * 1e3:.1f} ms"
    report("n = 200: default threads over one thread", default / serial, most=1.5, note=note)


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
    ours = kdg.MDACV(grid="paper", bandwidth_scales=[1.0], n_components=[None])
    peer = GridSearchCV(kdg.MDA(), grid, cv=LeaveOneGroupOut())
    (fast,) = best_times(partial(ours.fit, X, y, domain), repeats=3)
    (slow,) = best_times(partial(peer.fit, X, y, groups=domain, sample_domain=domain), repeats=1)
    report(
        "MDACV, times faster than GridSearchCV(MDA)", slow / fast, least=20, note=f"{fast:.1f} s"
    )


def methods() -> None:
    """The other projection methods (n = 4,000, d = 64, 10 classes, 4 domains)"""
    X, y, domain = sites(4000, 64)
    fits = [partial(method().fit, X, y, domain) for method in (kdg.MDA, kdg.KFD, kdg.CIDG)]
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
            (ours,) = best_times(partial(method(10, **options).fit, X, y, domain), repeats=2)
        (peer,) = best_times(
            partial(dense, K, *labels, domain, n_components=10, **options), repeats=1
        )
        name = f"{method.__name__}, 10 components: times faster than dense"
        report(name, peer / ours, least=3, note=f"{ours:.2f} s")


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
    rows = X[2000:]
    ours, peer = best_times(partial(model.predict, rows), partial(svm.predict, rows), repeats=2)
    report("100,000 rows through MDA.predict", peer / ours, least=10, note=f"{ours:.2f} s")


if __name__ == "__main__":
    run(__doc__, gram, fit, predict, search, methods, serving)
