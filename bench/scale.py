"""The landmark path on many rows. The cytometry sections need KERNELDG_DATA."""

import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse as sp
from scipy.linalg import get_blas_funcs
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

import kerneldg as kdg
from harness import best_times, data_folder, report, resident_peak, run, sites

LANDMARKS = 1000
PEER_ROWS = 200_000  # The peer stores n x L matrices, so it gets fewer rows.


def _cytometry() -> tuple[np.ndarray, ...] | None:
    """X, y, domain, and a mask of the first 12 samples."""
    folder = data_folder()
    if folder is None:
        print("skipped: set KERNELDG_DATA to a folder with cytof_multicenter.npz")
        return None
    stored = np.load(folder / "cytof_multicenter.npz")
    domain = np.unique(stored["domain"], return_inverse=True)[1]
    return np.arcsinh(stored["X"] / 5), stored["y"], domain, domain < 12


def _bare_syrk(n: int, dtype: type) -> None:
    block = np.asfortranarray(np.random.default_rng(0).random((LANDMARKS, 4096), dtype))
    syrk, total = get_blas_funcs("syrk", [block]), np.zeros((LANDMARKS,) * 2, dtype, order="F")
    for start in range(0, n, 4096):
        syrk(1.0, block[:, : n - start], 1.0, total, overwrite_c=True)


def cytometry() -> None:
    """Cytometry: 12 samples to train, 4 held out, 1,000 landmarks"""
    if (data := _cytometry()) is None:
        return
    rows, y, domain, seen = data
    n, some = seen.sum(), np.random.default_rng(0).permutation(seen.sum())[:PEER_ROWS]
    for dtype in (np.float32, np.float64):
        X, name = rows.astype(dtype), np.dtype(dtype).name
        model = kdg.MDA(n_landmarks=LANDMARKS)
        fit = partial(model.fit, X[seen], y[seen], domain[seen])
        report(f"{name}: MB above the input ({n:,} rows)", resident_peak(fit) / 1e6, most=300)
        features = Nystroem(gamma=0.5 / model.bandwidth_**2, n_components=LANDMARKS, random_state=0)
        peer = make_pipeline(features, RidgeClassifier())
        peer_fit = partial(peer.fit, X[seen][some], y[seen][some])
        ours, theirs, bare = best_times(fit, peer_fit, partial(_bare_syrk, n, dtype), repeats=2)
        speed = (theirs / PEER_ROWS) / (ours / n)
        report(
            f"{name}: times faster per row than Nystroem + Ridge",
            speed,
            least=5,
            note=f"{ours:.1f} s",
        )
        report(f"{name}: time over the bare syrk calls", ours / bare, most=1.5)
        ours, theirs = (100 * m.score(X[~seen], y[~seen]) for m in (model, peer))
        note = f"{ours:.2f}% against {theirs:.2f}%"
        report(f"{name}: points of accuracy behind that peer", theirs - ours, most=0.3, note=note)


def alpha() -> None:
    """Cytometry: percent correct on the held-out samples, by alpha (the default is 2n)"""
    if (data := _cytometry()) is None:
        return
    X, y, domain, seen = data
    factors = (0.002, 0.02, 0.2, 2, 20)
    grid = {"alpha": [factor * seen.sum() for factor in factors]}
    split = [(np.flatnonzero(seen), np.flatnonzero(~seen))]
    search = kdg.ProjectionCV(kdg.MDA(), grid, cv=split, refit=False).fit(X, y, domain)
    for factor, score in zip(factors, search.cv_results_["mean_test_score"], strict=True):
        report(f"alpha = {factor} n", 100 * score)


def growth() -> None:
    """Generated float32 rows (d = 8, 1,000 landmarks)"""
    X, y, domain = sites(1_000_000, 8)
    X, model = X.astype(np.float32), kdg.MDA(n_landmarks=LANDMARKS)
    fits = [partial(model.fit, X[:n], y[:n], domain[:n]) for n in (100_000, 1_000_000)]
    few, many = best_times(*fits, repeats=2)
    report("1,000,000 rows over 100,000", many / few, most=11, note=f"{few:.1f} s, {many:.1f} s")


def _counts(n: int, d: int, share: float) -> tuple:
    """Sparse counts, in which each class favours a tenth of the columns."""
    rng, size = np.random.default_rng(0), round(n * d * share)
    y, row, column = (
        rng.integers(10, size=n),
        rng.integers(n, size=size),
        rng.integers(d, size=size),
    )
    counts = 1.0 + rng.poisson(1 + 2 * (column % 10 == y[row]))
    return sp.csr_array((counts, (row, column)), shape=(n, d)), y, rng.integers(4, size=n)


def sparse() -> None:
    """Sparse counts: the saved model and the peak memory of a fit, in MB"""
    for n, d, share in (5000, 100_000, 0.001), (5000, 2000, 0.1):
        X, y, domain = _counts(n, d, share)
        report(f"{n:,} x {d:,} at {share:.1%}: input", 12 * X.nnz / 1e6)
        for model in (
            kdg.MDA(),
            kdg.MDA(n_landmarks=LANDMARKS, calibration="domains"),
            kdg.MDA(n_landmarks=None, calibration=None),
        ):
            fit = partial(model.fit, X, y, domain)
            peak, (seconds,) = resident_peak(fit), best_times(fit, repeats=1)
            report(f"{model}: peak", peak / 1e6, note=f"{seconds:.1f} s")
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "model.kdg"
                kdg.save(model, path, keep_training_data=model.n_landmarks is None)
                report(f"{model}: file", path.stat().st_size / 1e6)
    for share in 0.02, 0.1, 0.16, 0.25:
        X = _counts(1500, 2000, share)[0]
        calls = (partial(kdg.gram, rows, bandwidth=50.0) for rows in (X, X.toarray()))
        ours, dense = best_times(*calls, repeats=3)
        report(f"kernel matrix at {share:.0%}: time over that of dense rows", ours / dense)


def _stream_under_cap() -> None:
    # The kernel enforces this on all private, writable memory, touched or not.
    resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
    rng, model = np.random.default_rng(0), kdg.MDA(n_landmarks=LANDMARKS)
    centers = rng.normal(size=(5, 8)).astype(np.float32)

    def stream() -> None:
        for site in range(20):
            y = rng.integers(5, size=500_000)
            X = centers[y] + rng.standard_normal((len(y), 8), np.float32) + rng.normal(scale=0.2)
            model.partial_fit(X, y, np.full(len(y), site))

    (seconds,) = best_times(stream, repeats=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    name = f"{model.cell_counts_.sum():,} rows: peak MB of the whole process"
    report(name, peak, most=1000, note=f"{seconds:.0f} s")


def streaming() -> None:
    """partial_fit in a fresh process, under a 1 GB cap"""
    code = "import scale; scale._stream_under_cap()"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True)


if __name__ == "__main__":
    run(__doc__, streaming, cytometry, alpha, growth, sparse)
