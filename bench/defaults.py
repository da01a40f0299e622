"""The default models' speed, each beside a peer timed in the same run. Use an idle machine."""

import warnings
from collections.abc import Iterator
from functools import partial
from importlib import import_module

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

import kerneldg as kdg
from harness import best_times, data_folder, report, resident_peak, run, sites
from speed import _cholesky

PEER_ROWS = 100_000  # Nystroem stores an n x 1,000 matrix, so it gets fewer rows.


def _large_sets() -> Iterator[tuple[str, tuple[np.ndarray, ...], tuple[np.ndarray, ...]]]:
    """A name, the sources' rows, labels and ids, and the rows and labels of the last quarter."""
    if (folder := data_folder()) is None:
        print("skipped: set KERNELDG_DATA")
        return
    for name in "cytof_multicenter", "myo_emg":
        stored, rng = np.load(folder / f"{name}.npz"), np.random.default_rng(0)
        X, y, domain = stored["X"], stored["y"], np.unique(stored["domain"], return_inverse=True)[1]
        if name == "myo_emg":
            rows = rng.integers(len(y), size=900_000)
            X, y, domain = ((X - X.mean(axis=0)) / X.std(axis=0))[rows], y[rows], domain[rows]
            X, name = X + 0.1 * rng.normal(size=X.shape), "myo_emg, resampled with noise"
        else:
            X = np.arcsinh(X / 5)
        seen = domain < 0.75 * (domain.max() + 1)
        yield name, (X[seen], y[seen], domain[seen]), (X[~seen], y[~seen])


def _behind(model: object, peer: object, new: tuple[np.ndarray, ...]) -> None:
    ours, theirs = (100 * own.score(*new) for own in (model, peer))
    report("  points behind it", theirs - ours, most=0.3, note=f"{ours:.2f}% against {theirs:.2f}%")


def nystroem() -> None:
    """Calibrated MDA: times faster for each row than Nystroem with 1,000 landmarks and ridge"""
    for name, (X, y, domain), new in _large_sets():
        model = kdg.MDA().fit(X, y, domain)
        some = np.random.default_rng(0).permutation(len(y))[:PEER_ROWS]
        features = Nystroem(gamma=0.5 / model.bandwidth_**2, n_components=1000, random_state=0)
        peer = make_pipeline(features, RidgeClassifier())
        ours, theirs = best_times(
            partial(model.fit, X, y, domain), partial(peer.fit, X[some], y[some]), repeats=2
        )
        note = f"{ours:.1f} s, {len(model.landmarks_)} landmarks"
        report(name, (theirs / PEER_ROWS) / (ours / len(y)), least=25, note=note)
        _behind(model, peer, new)


def lightgbm() -> None:
    """AutoClassifier: time over that of LightGBM, both with their defaults"""
    for name, (X, y, domain), new in _large_sets():
        model, peer = kdg.AutoClassifier(), import_module("lightgbm").LGBMClassifier(verbose=-1)
        ours, theirs = best_times(
            partial(model.fit, X, y, domain), partial(peer.fit, X, y), repeats=1
        )
        report(name, ours / theirs, most=1, note=f"{ours:.1f} s, {theirs:.1f} s")
        _behind(model, peer, new)


def small() -> None:
    """Calibrated MDA (n = 4,000, d = 64, 10 classes, 4 domains)"""
    X, y, domain = sites(4000, 64)
    ours, peer = best_times(partial(kdg.MDA().fit, X, y, domain), partial(_cholesky, kdg.gram(X)))
    report("time in Choleskys", ours / peer, most=0.4, note=f"{ours:.2f} s")


def classes() -> None:
    """AutoClassifier on classes of 6 rows (d = 16)"""
    rng, fits = np.random.default_rng(0), []
    for count in 100, 400:
        y = np.repeat(np.arange(count), 6)
        X = rng.normal(size=(len(y), 16)) + rng.normal(size=(count, 16))[y]
        fits.append(
            partial(
                kdg.AutoClassifier().fit, X, np.char.add("c", y.astype(str)), np.arange(len(y)) % 3
            )
        )
    few, many = best_times(*fits, repeats=1)
    report("400 classes over 100", many / few, note=f"{few:.1f} s, {many:.1f} s")


def patients() -> None:
    """30,000 rows from 3,000 patients (d = 16, 10 classes): peak MB above the input"""
    for model in kdg.MDA(), kdg.AutoClassifier():
        peak = resident_peak(partial(model.fit, *sites(30_000, 16, 10, 3000)))
        report(repr(model), peak / 1e6, most=800)  # the interpreter and its imports take the rest


if __name__ == "__main__":
    warnings.simplefilter("ignore", kdg.DomainWarning)
    run(__doc__, nystroem, lightgbm, small, classes, patients)
