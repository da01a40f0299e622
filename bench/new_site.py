"""How often the 90% new-site interval holds the score of a site that was left out of the study.

Each real set with at least 10 domains gives 1,500 rows (see real_data.py), and its domains are
dealt into 10 groups. Each group in turn is left out. The study holds out each of the other nine in
turn, so that none of its models sees a left-out row. A model trained on those nine then scores the
left-out sites. The model without groups a and b serves both the study without a and the one
without b, so a set takes 55 fits.
"""

import warnings
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kerneldg as kdg
from harness import data_folder, report, run
from kerneldg._estimators.routing import fit_with_ids
from kerneldg._holdout.scoring import HeldOutScorer
from kerneldg._study.comparison import KeptAnswers
from real_data import load

GROUPS = 10


def _covered(path: Path, model: Any, scoring: str) -> list[bool]:
    """For each site, whether the interval of the study without it holds its score."""
    X, y, ids = load(path, 0)
    names, domain = np.unique(ids, return_inverse=True)
    group = np.random.default_rng(0).permutation(len(names)) % GROUPS
    classes = np.empty(0) if y.dtype.kind == "f" else np.unique(y)
    scorer = HeldOutScorer(get_scorer(scoring), X, y, classes)
    pipeline = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), model)
    kept = {}  # by the group that is left out of the study, and the site
    for a, b in combinations_with_replacement(range(GROUPS), 2):
        train = ~np.isin(group[domain], (a, b))
        fit_with_ids(pipeline, X[train], y[train], domain[train])
        for site in np.flatnonzero(np.isin(group, (a, b))):
            rows = np.flatnonzero(domain == site)
            kept[a + b - group[site], site] = scorer.keep(pipeline, X[rows], rows)
    covered = []
    for out in range(GROUPS):
        parts = [kept[out, site] for site in np.flatnonzero(group != out)]
        answers = {"model": dict(enumerate(parts))}
        # What compare returns, without the cost of its baselines.
        study = kdg.Comparison(
            ("model",),
            names[group != out],
            np.array([[scorer.score(part) for part in parts]]),
            np.zeros((1, GROUPS - 1)),
            scoring,
            (),
            held_out=KeptAnswers(answers, classes, ids, np.arange(len(y)), scorer.scorer),
        )
        low, high = study.new_site_interval("model")
        covered += [low <= scorer.score(kept[out, s]) <= high for s in np.flatnonzero(group == out)]
    return covered


def _report(name: str, share: float, note: str = "") -> None:
    """Beside the end of the target, 80 to 97%, that is on its side of 90%."""
    target = {"least": 80} if share < 0.9 else {"most": 97}
    report(f"{name}, % covered", 100 * share, note=note, **target)


def _coverage(continuous: bool, model: Any, scoring: str) -> None:
    if (folder := data_folder()) is None:
        raise SystemExit("Set KERNELDG_DATA to the folder of data sets.")
    sets = []
    for path in sorted(folder.glob("*.npz")):
        _, y, ids = load(path, 0)
        if (y.dtype.kind == "f") == continuous and len(set(ids)) >= GROUPS:
            sets.append(covered := _covered(path, model, scoring))
            _report(path.stem, np.mean(covered), f"{sum(covered)} of {len(covered)} sites")
    _report("mean over sets", np.mean([np.mean(one) for one in sets]))


def accuracy() -> None:
    """The accuracy of MDA."""
    _coverage(False, kdg.MDA(), "accuracy")


def rmse() -> None:
    """The RMSE of ridge regression."""
    _coverage(True, RidgeCV(np.logspace(-2, 4, 13)), "neg_root_mean_squared_error")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    run(__doc__, accuracy, rmse)
