"""The noise in a domain's score, and where one new domain's score is likely to fall.

The latter is a random-effects prediction interval. On a scale that stretches the ends of the
score's range, domain i with n_i rows scores

    z_i = mu + (a real difference, of variance tau2) + (sampling noise, of variance unit / n_i).
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri, stdtr, stdtrit
from sklearn.metrics import get_scorer

from .._base import Array
from .._holdout.scoring import (
    ONE_SIDED,
    HeldOutScorer,
    Predictions,
    metric_module,
    metric_of,
    reads_only_predictions,
    score_or_reason,
)

# The interval has two degrees of freedom fewer than there are domains.
LEAST_DOMAINS = 3
# Below this, Student's multiplier for a 95% interval is over 2.7, against 2 for many domains.
FEW_DOMAINS = 6
# Only one number, `unit`, comes from the bootstrap, so the domains share the draws.
_DRAWS, _BOOTSTRAP_DOMAINS, _BOOTSTRAP_ROWS = 200, 40, 2_000
_RANGES = {
    "matthews_corrcoef": (-1, 1),
    "cohen_kappa": (-1, 1),
    "adjusted_rand": (-1, 1),
    "adjusted_mutual_info": (-1, 1),
    "r2": (-math.inf, 1),
    "explained_variance": (-math.inf, 1),
    "d2_": (-math.inf, 1),
    "positive_likelihood_ratio": (0, math.inf),
    "neg_": (-math.inf, 0),
    "neg_brier_score": (-1, 0),
}


class SiteInterval(NamedTuple):
    """The ends of the range in which one new domain's score is likely to fall."""

    low: float
    high: float


@dataclass(frozen=True)
class ScoreRange:
    """A score's limits, and a scale on which its noise depends little on its value.

    Between two limits that is the arcsine of the root, and beside one the cube root of the
    distance. Unlike the logit and the logarithm, both take a perfect score.
    """

    low: float
    high: float

    @classmethod
    def of(cls, name: str, scores: Array) -> Self:
        """The limits that go with the name, or else the usual ones that hold all the scores."""
        named = [_RANGES[start] for start in reversed(_RANGES) if name.startswith(start)]
        usual = [(0, 1), (-math.inf, 0), (-math.inf, math.inf)]
        known = scores[np.isfinite(scores)].round(12)
        return next(cls(a, b) for a, b in named + usual if ((a <= known) & (known <= b)).all())

    def stretch(self, scores: Any) -> Any:
        low, high = self.low, self.high
        scores = np.clip(scores, low, high)
        if math.isfinite(high - low):
            return np.arcsin(np.sqrt((scores - low) / (high - low)))
        if math.isfinite(high):
            return np.cbrt(scores - high)
        return np.cbrt(scores - low) if math.isfinite(low) else scores

    def restore(self, z: float) -> float:
        low, high = self.low, self.high
        if math.isfinite(high - low):
            return low + (high - low) * math.sin(min(max(z, 0), math.pi / 2)) ** 2
        if math.isfinite(high):
            return high + min(z, 0) ** 3
        return low + max(z, 0) ** 3 if math.isfinite(low) else z


def replayable(scorer: Any) -> Any:
    """The scorer if it is scikit-learn's. A user's own may keep a log, or fail to be pickled."""
    module = metric_module(scorer)
    return scorer if reads_only_predictions(scorer) and module.startswith("sklearn.") else None


def effective_rows(part: Predictions) -> float:
    """Kish's count of equally weighted rows that would be as noisy."""
    if part.weights is None:
        return len(part.y)
    shares = part.weights / part.weights.sum()
    return float(1 / (shares @ shares))


def unit_variance(scorer: Any, parts: Sequence[Predictions], scale: ScoreRange) -> float:
    """A stretched score's sampling variance times its rows, pooled over the domains' own rows."""
    if scorer is None:
        return 0.0
    if repr(scorer) == repr(get_scorer("accuracy")):
        return 0.25  # of a binomial share, on this scale
    rng, estimates, weights = np.random.default_rng(0), [], []
    parts = [part for part in parts if len(part.y) > 1]
    parts = [parts[i] for i in rng.permutation(len(parts))[:_BOOTSTRAP_DOMAINS]]
    for part in parts:
        score, n = HeldOutScorer(scorer, None, part.y, part.classes).score, len(part.y)
        size = min(n, _BOOTSTRAP_ROWS)
        draws = rng.integers(n, size=(_DRAWS // len(parts), size))
        with warnings.catch_warnings(action="ignore"):  # about classes that a draw lacks
            scores = np.array([score_or_reason(score, part.take(d))[0] for d in draws])
        if len(scores := scores[np.isfinite(scores)]) > 1:
            variance = scale.stretch(scores).var(ddof=1) * size / (n - 1)
            estimates.append(variance * effective_rows(part))
            weights.append(size - 1)
    return float(np.average(estimates, weights=weights)) if estimates else 0.0


def paired_error(scorer: Any, pairs: Sequence[tuple[Predictions, Predictions]]) -> float:
    """The standard error that the domains' rows alone give two methods' mean difference."""
    rng, squares = np.random.default_rng(0), []
    chosen = rng.permutation(len(pairs))[:_BOOTSTRAP_DOMAINS]
    for ours, theirs in (pairs[i] for i in chosen):
        score, n = HeldOutScorer(scorer, None, ours.y, ours.classes).score, len(ours.y)
        size = min(n, _BOOTSTRAP_ROWS)
        with warnings.catch_warnings(action="ignore"):  # about classes that a draw lacks
            scores = [
                [score_or_reason(score, part.take(draw))[0] for part in (ours, theirs)]
                for draw in rng.integers(n, size=(max(2, _DRAWS // 2 // len(chosen)), size))
            ]
        gaps = np.subtract(*np.transpose(scores))
        if len(gaps := gaps[np.isfinite(gaps)]) > 1:
            squares.append(gaps.var(ddof=1) * size / max(n - 1, 1))
    return math.sqrt(np.mean(squares) / len(pairs)) if squares else 0.0


def _trials(scorer: Any, part: Predictions, counts: Array) -> float:
    """The count of trials whose share of successes is about as noisy as this score of classes."""
    metric, options = metric_of(scorer).__name__, scorer._kwargs
    average = options.get("average", "binary")
    if metric in ("accuracy_score", "top_k_accuracy_score") or average in ("micro", "weighted"):
        return effective_rows(part)
    if metric == "balanced_accuracy_score" or average == "macro":
        return float(len(counts) ** 2 / (1 / counts).sum())
    if metric.removesuffix("_score") in ONE_SIDED:
        among = part.answers["predict"] if metric == "precision_score" else part.y
        if (positive := among == options.get("pos_label", 1)).any():
            return effective_rows(part.take(positive))
    return float(counts.min())


def own_interval(scorer: Any, part: Predictions, score: float, scale: ScoreRange) -> SiteInterval:
    """The 95% interval of one domain's score of classes, from its own class counts.

    As Wilson's does, it holds each true value under whose variance the score is no surprise. So it
    stays wide for a few rows that were all right. The score must have two limits.
    """
    counts = np.array([effective_rows(part.take(part.y == label)) for label in np.unique(part.y)])
    ranks, width = metric_of(scorer).__name__ == "roc_auc_score", scale.high - scale.low
    seen = min(max((score - scale.low) / width, 0), 1)
    m, n = counts.min(), counts.sum() - counts.min()
    trials = m * n if ranks else _trials(scorer, part, counts)

    def excess(p: float) -> float:
        # Hanley and McNeil's variance of an AUC, made symmetric in the two classes.
        shared = ((m + n) / 2 - 1) * ((1 - p) / (2 - p) + p / (1 + p)) if ranks else 0
        return float((p - seen) ** 2 - ndtri(0.975) ** 2 * p * (1 - p) * (1 + shared) / trials)

    inside = min(max(seen, 1e-12), 1 - 1e-12)
    ends = (end if abs(seen - end) < 1e-12 else brentq(excess, inside, end) for end in (0, 1))
    return SiteInterval(*(float(scale.low + width * end) for end in ends))


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """The domains' scores, split into a mean, real differences and sampling noise."""

    scale: ScoreRange
    mean: float
    mean_variance: float
    tau2: float
    unit: float
    sizes: Array

    @classmethod
    def fit(cls, scores: Array, sizes: Array, unit: float, scale: ScoreRange) -> Self:
        """Paule and Mandel's tau2, at which the weighted squares equal their degrees of freedom."""
        z = scale.stretch(scores)
        spread, noise = float(z.var(ddof=1)), unit / sizes
        if not unit:
            return cls(scale, float(z.mean()), spread / len(z), spread, unit, sizes)

        def excess(tau2: float) -> float:
            weights = 1 / (tau2 + noise)
            return float(weights @ (z - np.average(z, weights=weights)) ** 2 - (len(z) - 1))

        tau2 = brentq(excess, 0, 2 * spread, xtol=1e-12 * spread) if excess(0) > 0 else 0.0
        weights = 1 / (tau2 + noise)
        return cls(scale, np.average(z, weights=weights), 1 / weights.sum(), tau2, unit, sizes)

    def interval(self, level: float, n_rows: float | None) -> SiteInterval:
        """For a domain of `n_rows`; for None, of any one of these domains' sizes."""
        sizes = self.sizes if n_rows is None else np.array([n_rows])
        spreads = np.sqrt(self.tau2 + self.mean_variance + self.unit / sizes)
        freedom, quantile = len(self.sizes) - 2, (1 + level) / 2
        half = stdtrit(freedom, quantile) * spreads.max()
        if np.ptp(spreads):
            share = brentq(lambda s: stdtr(freedom, s * half / spreads).mean() - quantile, 0, 2)
            half *= share
        return SiteInterval(*(float(self.scale.restore(self.mean + h)) for h in (-half, half)))
