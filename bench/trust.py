"""Calibration, prediction sets, novelty and the alarm, at unseen domains of the real sets.

See real_data.py for the protocol.
"""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

import kerneldg as kdg
from harness import best_times, data_folder, report, run, sites
from kerneldg._estimators.base import answers_of
from kerneldg._holdout.alarm import TOO_UNSURE, check_batch
from real_data import classification_sets, load, splits


def _sets() -> list[Path]:
    if (folder := data_folder()) is None:
        raise SystemExit("Set KERNELDG_DATA to the folder of data sets.")
    return classification_sets(folder)


def _folds(path: Path, model: Any) -> Iterator[tuple[Any, np.ndarray, np.ndarray, np.ndarray]]:
    """The fitted model, and the held-out rows with their labels and domains."""
    raw, y, domain = load(path, 0)
    for X, train, test in splits(raw, domain, 0):
        yield model.fit(X[train], y[train], domain[train]), X[test], y[test], domain[test]


def _log_loss(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    right = (model.predict_proba(X) * (y[:, None] == model.classes_)).sum(axis=1)
    return float(-np.log(np.maximum(right, 1e-6)).mean())


def _alarm(encoder: Any, model: Any, X: np.ndarray) -> tuple[bool, bool]:
    """Whether a command refuses these rows, and whether it refuses them or warns."""
    try:
        Z = encoder.transform(X)
    except ValueError:  # screening has refused them
        return True, True
    alarm = check_batch(model.model_.seen, np.asarray(Z), 0, Z.missing)
    return bool(alarm and alarm.plain), bool(alarm)


def calibration() -> None:
    """MDA's log loss."""
    losses = []
    for path in _sets():
        models = kdg.MDA(calibration=None), kdg.MDA()
        losses.append([np.mean([_log_loss(*f[:3]) for f in _folds(path, m)]) for m in models])
        report(path.stem, losses[-1][1], note=f"uncalibrated {losses[-1][0]:.2f}")
    plain, calibrated = np.mean(losses, axis=0)
    report("mean", calibrated, most=0.75, note=f"uncalibrated {plain:.2f}")


def reliability() -> None:
    """Draw docs/reliability.png: MDA's accuracy against its confidence. Each set weighs alike."""
    figure = Figure(figsize=(4.8, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="gray", linewidth=1, linestyle=":")
    for model, marker in (kdg.MDA(calibration=None), "s"), (kdg.MDA(), "o"):
        sums = np.zeros((3, 10))  # rows, confidence and right answers, in ten bins of confidence
        for path in _sets():
            folds = [(m.predict_proba(X), m.classes_, y) for m, X, y, _ in _folds(path, model)]
            sure = np.concatenate([p.max(axis=1) for p, _, _ in folds])
            right = np.concatenate([classes[p.argmax(axis=1)] == y for p, classes, y in folds])
            for total, values in zip(sums, (np.ones(len(sure)), sure, right), strict=True):
                total += np.histogram(sure, 10, (0, 1), weights=values / len(sure))[0]
        error = 100 * np.abs(sums[1] - sums[2]).sum() / sums[0].sum()
        report(f"{model}: mean gap, in points", error)
        shown = sums[:, sums[0] > 0.005 * sums[0].sum()]
        axes.plot(*shown[1:] / shown[0], marker=marker, label=repr(model))
    axes.set(xlabel="probability of the predicted class", ylabel="share that is right")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left")
    figure.savefig(Path(__file__).parents[1] / "docs" / "reliability.png", dpi=100)


def sets() -> None:
    """Percent of rows that AutoClassifier's 90% sets cover."""
    results = []
    for path in _sets():
        by_fold = []
        for model, X, y, _ in _folds(path, kdg.AutoClassifier()):
            chosen = model.predict_set(X, 0.9)
            covered = (chosen & (y[:, None] == model.classes_)).any(axis=1)
            by_fold.append(
                [100 * covered.mean(), chosen.sum(axis=1).mean(), _log_loss(model, X, y)]
            )
        results.append(np.mean(by_fold, axis=0))
        report(
            path.stem, results[-1][0], note="size {1:.2f}, log loss {2:.3f}".format(*results[-1])
        )
    mean = np.mean(results, axis=0)
    report("mean", mean[0], least=89, note=f"size {mean[1]:.2f}, log loss {mean[2]:.3f}")
    report("mean", mean[0], most=94)
    report("worst set", np.min(results, axis=0)[0], least=85)


def novelty() -> None:
    """Novelty's AUROC for each withheld cell type of cytof_multicenter, and the share found."""
    (path,) = (path for path in _sets() if path.stem == "cytof_multicenter")
    raw, y, domain = load(path, 0, 6000)
    areas, note = [], "above 1: {1:.1%} of it, {2:.1%} of the others; no answer: {3:.1%} of it"
    for withheld in np.unique(y):
        by_fold = []
        for X, train, test in splits(raw, domain, 0):
            known = train[y[train] != withheld][::4]
            model = kdg.MDA().fit(X[known], y[known], domain[known])
            if (new := y[test] == withheld).any():
                far = model.novelty(X[test])
                unanswered = answers_of(model, X[test]).sureness <= TOO_UNSURE
                shares = np.mean(far[new] > 1), np.mean(far[~new] > 1), unanswered[new].mean()
                by_fold.append([roc_auc_score(new, far), *shares])
        areas.append(np.mean(by_fold, axis=0))
        report(str(withheld), areas[-1][0], note=note.format(*areas[-1]))
    mean = np.mean(areas, axis=0)
    report("mean", mean[0], least=0.92, note=note.format(*mean))


def alarms() -> None:
    """Percent of held-out domains that the commands refuse: as they are, and with a mistake.

    The rules were set on other seeds than 0. KERNELDG_SEED chooses one.
    """
    seed = int(os.environ.get("KERNELDG_SEED", "0"))
    names = "as is", "one class", "col x 1000", "col + 10 sd", "all + 3 sd", "col lacking"
    names += "warned", "rows blank"
    print(f"{'':<26}" + "".join(f"{name:>12}" for name in names))
    table, counts = [], []
    for path in _sets():
        (X, y, domain), rng, found = load(path, seed), np.random.default_rng(seed), []
        # A column that is mostly one value has no unit to speak of.
        measured = [j for j, c in enumerate(X.T) if len(np.unique(c)) > 20]
        for _, train, test in splits(X, domain, seed):
            encoder = kdg.TableEncoder()
            model = kdg.MDA().fit(encoder.fit_transform(X[train]), y[train], domain[train])
            spread, columns = np.nanstd(X[train], axis=0), np.arange(X.shape[1])
            chief = encoder.get_feature_names_out()[model.model_.seen.columns.reliance.argmax()]
            for name in np.unique(domain[test]):
                rows, labels = X[domain == name], y[domain == name]
                one = columns == rng.choice(measured or columns)
                batches = rows, rows[labels == labels[0]], rows * np.where(one, 1000, 1)
                batches += rows + 10 * spread * one, rows + 3 * spread
                batches += (np.where(np.array(encoder.columns_) == chief, np.nan, rows),)
                refused, warned = np.array([_alarm(encoder, model, b) for b in batches]).T
                blank = answers_of(model, encoder.transform(rows)).sureness <= TOO_UNSURE
                found.append(100 * np.r_[refused, warned[0], blank.mean()])
        table.append(np.mean(found, axis=0))
        counts.append(len(found))
        print(f"{path.stem:<26}" + "".join(f"{value:12.1f}" for value in table[-1]), flush=True)
    mean = np.mean(table, axis=0)
    print(f"{'mean':<26}" + "".join(f"{value:12.1f}" for value in mean))
    report("refused, mean of the sets", mean[0], most=2)
    overall = np.average(table, axis=0, weights=counts)[0]
    report(f"refused, of all {sum(counts)} domains", overall, most=2)
    report("rows with no answer", mean[-1], most=1)
    (path,) = (path for path in _sets() if path.stem == "cytof_multicenter")
    (X, y, domain), encoder = load(path, seed), kdg.TableEncoder()
    new = domain == domain[0]
    model = kdg.MDA().fit(encoder.fit_transform(X[~new]), y[~new], domain[~new])
    refused = _alarm(encoder, model, 5 * np.sinh(X[new]))[0]
    report("cytometry without its arcsinh", 100 * refused, least=100)


def cost() -> None:
    """Time, over that without calibration."""
    for n, d in (1000, 64), (4000, 64), (20_000, 64), (200_000, 16):
        X, y, domain = sites(n, d)
        models = kdg.MDA(calibration=None), kdg.MDA()
        plain, ours = best_times(
            *(lambda m=m, a=(X, y, domain): m.fit(*a) for m in models), repeats=3
        )
        report(f"fit, {n:,} rows", ours / plain, most=3, note=f"{ours:.2f} s")
    for n in 20_000, 200_000:
        plain, ours = best_times(*(lambda m=m, n=n: m.predict(X[:n]) for m in models))
        note = f"{ours * 1e3:.1f} ms against {plain * 1e3:.1f} ms"
        report(f"predict, {n:,} rows", ours / plain, most=1.1, note=note)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    run(__doc__, calibration, reliability, sets, novelty, alarms, cost)
