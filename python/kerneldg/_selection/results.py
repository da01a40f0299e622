"""From a search's held-out scores, or its kept predictions, to the columns of `cv_results_`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base import Array
from .._base.checks import DomainWarning, warn
from .._holdout.scoring import Judge

# The standard error only decides near-ties, and a grid may hold thousands of settings.
_JACKKNIFE_BLOCKS = 10


@dataclass(frozen=True, eq=False)
class GridScores:
    """Each array has a row for each setting."""

    splits: list[Array]
    mean: Array
    worst: Array
    samples: Array  # a column for each domain, or each pseudo-value; they measure the noise

    @staticmethod
    def averaged(by_fold: list[Array], n_settings: int) -> "GridScores":
        """From each fold's scores, which are settings by tests."""
        scores = _defined(every := np.hstack([np.empty((n_settings, 0)), *by_fold]))
        if np.isnan(scores).all():
            _warn_of_no_score()
        elif missing := every.shape[1] - scores.shape[1]:
            warn(
                f"The score is undefined on {missing} of {every.shape[1]} held-out domains or "
                "folds. They are left out.",
                DomainWarning,
            )
        splits = [_defined(fold).mean(axis=1) for fold in by_fold]
        return GridScores(splits, scores.mean(axis=1), scores.min(axis=1), scores)

    @staticmethod
    def pooled(by_fold: list[Array], judge: Judge) -> "GridScores":
        """From each fold's `Predictions`, which are settings by tests."""
        kept = np.hstack(by_fold)
        scores, pseudo_values = judge.pool(kept.tolist(), _JACKKNIFE_BLOCKS)
        if np.isnan(scores).all():
            _warn_of_no_score()
        held_out = [np.concatenate([part.rows for part in fold[0]]) for fold in by_fold]
        splits = [
            np.array([np.nan if lacking else judge.together(parts) for parts in fold])
            for fold, lacking in zip(by_fold, judge.lacking(held_out), strict=True)
        ]
        lacking = judge.lacking([part.rows for part in kept[0]])
        own = np.array([judge.apart(parts, lacking) for parts in kept])
        worst = np.fmin(scores, np.fmin.reduce(own, axis=1))
        return GridScores(splits, scores, worst, _defined(pseudo_values))

    def columns(self, settings: list[dict[str, Any]]) -> dict[str, Any]:
        results: dict[str, Any] = {"params": settings}
        for name in sorted({name for setting in settings for name in setting}):
            values = [setting.get(name) for setting in settings]
            plain = len(set(map(type, values))) == 1 and isinstance(values[0], int | float)
            results[f"param_{name}"] = np.fromiter(values, type(values[0]) if plain else object)
        scores = {f"split{i}": split for i, split in enumerate(self.splits)}
        scores |= {"mean": self.mean, "std": self.samples.std(axis=1), "worst": self.worst}
        return results | {f"{name}_test_score": values for name, values in scores.items()}


def _defined(scores: Array) -> Array:
    """The columns in which every setting has a score, or else one column of NaN."""
    defined = np.isfinite(scores).all(axis=0)
    return scores[:, defined] if defined.any() else np.full((len(scores), 1), np.nan)


def _warn_of_no_score() -> None:
    warn("No fold could be scored, so the setting nearest the default is taken.", DomainWarning)
