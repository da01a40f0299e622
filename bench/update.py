"""What `update` gains from a new domain's first labels, on that domain's other rows.

See real_data.py for the protocol. Each fold's model is fitted once, and serves every count of
labels and every section. A domain is used at a count if 15 rows are left to score. Figures are
means over a set's domains and seeds, and then over the sets. KERNELDG_SEEDS is the number of seeds,
by default 2.
"""

import os
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

import kerneldg as kdg
from harness import data_folder, report, run
from real_data import classification_sets, load, log_losses, splits

COUNTS, FEWEST_SCORED = (10, 30, 100), 15
# The peer that refits costs a fit for each domain and count, so it gets this many domains a fold.
REFITTED = 2


class Site(NamedTuple):
    """A held-out domain, its rows in a random order, and the model that never saw it."""

    model: Any
    fit_time: float
    data: tuple[np.ndarray, ...]  # X, y and domain, of all rows
    train: np.ndarray
    rows: np.ndarray
    refitted: bool

    def labelled(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        return self.data[0][self.rows[:count]], self.data[1][self.rows[:count]]

    def others(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        return self.data[0][self.rows[count:]], self.data[1][self.rows[count:]]


def _sets(classes: bool = True) -> list[Path]:
    if (folder := data_folder()) is None:
        raise SystemExit("Set KERNELDG_DATA to the folder of data sets.")
    chosen = classification_sets(folder)
    return [path for path in sorted(folder.glob("*.npz")) if (path in chosen) == classes]


@cache
def _sites(path: Path) -> list[Site]:
    sites = []
    for seed in range(int(os.environ.get("KERNELDG_SEEDS", "2"))):
        (raw, y, domain), rng = load(path, seed), np.random.default_rng(seed)
        values = y.dtype.kind == "f"
        for X, train, test in splits(raw, domain, seed):
            model, start = (
                kdg.AutoRegressor() if values else kdg.AutoClassifier(),
                time.perf_counter(),
            )
            model.fit(X[train], y[train], domain[train])
            fitted = model, time.perf_counter() - start, (X, y, domain), train
            known = test if values else test[np.isin(y[test], model.classes_)]
            own = [
                rng.permutation(known[domain[known] == name]) for name in np.unique(domain[test])
            ]
            largest = np.argsort([-len(rows) for rows in own], kind="stable")[:REFITTED]
            sites += [Site(*fitted, rows, i in largest and not seed) for i, rows in enumerate(own)]
    return sites


@cache
def _updated(path: Path, count: int) -> list[tuple[Site, Any, float]]:
    """Each site that is large enough, its updated model, and the seconds that took."""
    found = []
    for site in _sites(path):
        if len(site.rows) >= count + FEWEST_SCORED:
            start = time.perf_counter()
            model = kdg.update(site.model, *site.labelled(count))
            found.append((site, model, time.perf_counter() - start))
    return found


def _by_set(
    count: int, measure: Callable[[Site, Any, float], Any], classes: bool = True
) -> Iterator[tuple[str, np.ndarray]]:
    """Each set's mean of a measure, which may pass over a site with None; then their mean."""
    means = []
    for path in _sets(classes):
        figures = [measure(*one) for one in _updated(path, count)]
        if figures := [figure for figure in figures if figure is not None]:
            means.append(np.mean(figures, axis=0))
            yield path.stem, means[-1]
    if means:
        yield f"mean of the sets ({len(means)})", np.mean(means, axis=0)


def _gain(model: Any, site: Site, count: int) -> np.ndarray:
    """Points of accuracy, and the fall in log loss, against the sources' model."""
    X, y = site.others(count)
    before, after = (
        np.array([100 * one.score(X, y), -log_losses(one, one.predict_proba(X), y).mean()])
        for one in (site.model, model)
    )
    return after - before


def _local(site: Site, count: int) -> Any:
    X, y = site.labelled(count)
    return (LogisticRegression(max_iter=1000) if len(set(y)) > 1 else DummyClassifier()).fit(X, y)


def _table(count: int, names: list[str], measure: Callable[..., Any]) -> list[np.ndarray]:
    print(f"\n| {count} labels | {' | '.join(names)} |\n{'|---' * (len(names) + 1)}|")
    rows = []
    for name, row in _by_set(count, measure):
        print(f"| {name} | {' | '.join(f'{a:+.1f}, {b:+.3f}' for a, b in row)} |", flush=True)
        rows.append(row)
    return rows


def gains() -> None:
    """AutoClassifier's gain in points of accuracy, and fall in log loss; and local rows alone."""
    for count in COUNTS:

        def measure(site: Site, model: Any, _: float, count: int = count) -> Any:
            return [_gain(one, site, count) for one in (model, _local(site, count))]

        rows = _table(count, ["update", "logistic on the local rows"], measure)
        if count == 30 and rows:
            report("mean gain, in points", rows[-1][0, 0], least=6)
            report("least gain of a set", min(row[0, 0] for row in rows), least=-1.5)


def refit() -> None:
    """The same beside a refit on sources and local rows, at seed 0's two largest domains a fold."""
    for count in COUNTS:

        def measure(site: Site, model: Any, _: float, count: int = count) -> Any:
            if not site.refitted:
                return None
            rows = np.r_[site.train, site.rows[:count]]
            again = kdg.AutoClassifier().fit(*(part[rows] for part in site.data))
            return [_gain(one, site, count) for one in (model, _local(site, count), again)]

        _table(count, ["update", "logistic on the local rows", "refit on all rows"], measure)


def sets() -> None:
    """Percent of rows that the 90% sets cover after 30 labels."""

    def measure(site: Site, model: Any, _: float) -> Any:
        (X, y), figures = site.others(30), []
        for one in model, site.model:
            chosen = one.predict_set(X, 0.9)
            covered = (chosen & (y[:, np.newaxis] == one.classes_)).any(axis=1)
            figures += [100 * covered.mean(), chosen.sum(axis=1).mean()]
        return figures

    for name, row in _by_set(30, measure):
        note = "size {1:.2f}; before, {2:.1f} and {3:.2f}".format(*row)
        report(name, row[0], least=87 if name.startswith("mean of") else None, note=note)


def regression() -> None:
    """AutoRegressor's RMSE after an update, over that before it."""
    for count in COUNTS:

        def measure(site: Site, model: Any, _: float, count: int = count) -> Any:
            X, y = site.others(count)
            after, before = (np.mean((one.predict(X) - y) ** 2) for one in (model, site.model))
            lower, upper = model.predict_interval(X, 0.9).T
            return np.sqrt(after / before), 100 * np.mean((lower <= y) & (y <= upper))

        for name, (ratio, covered) in _by_set(count, measure, classes=False):
            most = 1 if count == 30 and name.startswith("mean of") else None
            report(f"{count} labels, {name}", ratio, most=most, note=f"90% covers {covered:.1f}%")


def cost() -> None:
    """Time of an update on 100 rows, over that of the fit."""
    for classes in True, False:
        for name, (own, fit) in _by_set(100, lambda site, _, own: (own, site.fit_time), classes):
            report(name, own / fit, most=1, note=f"{own:.3f} s against {fit:.2f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    run(__doc__, gains, sets, regression, cost, refit)
